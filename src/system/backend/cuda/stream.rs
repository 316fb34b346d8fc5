//! Streams, events, and copies. The device's context must be bound.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::sys::{self, CUmemorytype, CUresult};

use super::device::PrimaryContext;
use super::driver::{Outcome, check, cu, driver};
use crate::data::view::Array;

/// A column-major array with its extent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Patch {
    pub array: Array,
    pub shape: [usize; 2],
    /// Bytes in one element.
    pub element: usize,
}

impl Patch {
    /// An array without padding.
    pub fn dense(ptr: *mut u8, shape: [usize; 2], element: usize) -> Patch {
        Patch { array: Array { ptr, ld: shape[0] }, shape, element }
    }

    pub fn part(self, origin: [usize; 2], shape: [usize; 2]) -> Patch {
        Patch { array: self.array.at(origin, self.element), shape, ..self }
    }

    /// Bytes from the first element to the end of the last.
    pub fn span(self) -> usize {
        ((self.shape[1] - 1) * self.array.ld + self.shape[0]) * self.element
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CopyDirection {
    Up,
    Down,
    Within,
}

/// A stream that does not order itself against the null stream.
pub(super) struct Stream {
    device: Arc<PrimaryContext>,
    raw: sys::CUstream,
}

// SAFETY: CUDA streams are not tied to a thread.
unsafe impl Send for Stream {}

impl Stream {
    /// A multiprocessor that becomes free takes the work of an urgent stream first.
    pub fn new(device: &Arc<PrimaryContext>, is_urgent: bool) -> Outcome<Self> {
        let (mut raw, flags) = (ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: `raw` outlives the call.
        unsafe { cu!(cuStreamCreateWithPriority(&mut raw, flags, -i32::from(is_urgent)))? };
        Ok(Self { device: device.clone(), raw })
    }

    pub fn raw(&self) -> *mut c_void {
        self.raw.cast()
    }

    /// Later work waits for what `event` has captured by now.
    pub fn wait(&self, event: &StreamEvent) -> Outcome {
        // SAFETY: both handles are alive.
        unsafe { cu!(cuStreamWaitEvent(self.raw, event.raw, 0)) }
    }

    pub fn synchronize(&self) -> Outcome {
        // SAFETY: the handle is alive.
        unsafe { cu!(cuStreamSynchronize(self.raw)) }
    }

    /// Queues a copy.
    ///
    /// # Safety
    /// Both ends stay valid, and the target is otherwise unused, until the stream has passed the copy.
    pub unsafe fn copy(&self, direction: CopyDirection, from: Patch, to: Array) -> Outcome {
        let (Patch { shape: [rows, cols], element, .. }, ends) = (from, [from.array, to]);
        let (width, pitches) = (rows * element, ends.map(|array| array.ld * element));
        let linear = |col: usize, bytes: usize| {
            let [from, to] = ends.map(|array| array.at([0, col], element).ptr);
            // SAFETY: the caller's promise.
            unsafe {
                match direction {
                    CopyDirection::Up => cu!(cuMemcpyHtoDAsync_v2(to as u64, from.cast(), bytes, self.raw)),
                    CopyDirection::Down => cu!(cuMemcpyDtoHAsync_v2(to.cast(), from as u64, bytes, self.raw)),
                    CopyDirection::Within => cu!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, self.raw)),
                }
            }
        };
        if cols == 1 || pitches == [width; 2] {
            return linear(0, width * cols);
        }
        if pitches.iter().all(|&pitch| pitch <= self.device.max_pitch()) {
            let on_host = [direction == CopyDirection::Up, direction == CopyDirection::Down];
            let [from, to] = [0, 1].map(|end| match on_host[end] {
                true => (CUmemorytype::CU_MEMORYTYPE_HOST, ends[end].ptr.cast::<c_void>(), 0),
                false => (CUmemorytype::CU_MEMORYTYPE_DEVICE, ptr::null_mut(), ends[end].ptr as u64),
            });
            let copy = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: from.0,
                srcHost: from.1,
                srcDevice: from.2,
                srcArray: ptr::null_mut(),
                srcPitch: pitches[0],
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: to.0,
                dstHost: to.1,
                dstDevice: to.2,
                dstArray: ptr::null_mut(),
                dstPitch: pitches[1],
                WidthInBytes: width,
                Height: cols,
            };
            // SAFETY: the caller's promise.
            let status = unsafe { (driver().cuMemcpy2DAsync_v2)(&copy, self.raw) };
            // Within a device, the driver may refuse pitches that it has not chosen itself.
            if direction != CopyDirection::Within || status != CUresult::CUDA_ERROR_INVALID_VALUE as u32 {
                return check("cuMemcpy2DAsync_v2", status);
            }
        }
        (0..cols).try_for_each(|col| linear(col, width))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and this is its only release.
        self.device.give_back(|| unsafe { cu!(cuStreamDestroy_v2(self.raw)) });
    }
}

/// A point in a stream. One that was never recorded counts as passed.
pub(super) struct StreamEvent {
    device: Arc<PrimaryContext>,
    raw: sys::CUevent,
}

// SAFETY: CUDA events are not tied to a thread.
unsafe impl Send for StreamEvent {}

impl StreamEvent {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<Self> {
        Self::with_flags(device, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// An event that also notes when it is passed.
    pub fn timed(device: &Arc<PrimaryContext>) -> Outcome<Self> {
        Self::with_flags(device, sys::CUevent_flags::CU_EVENT_DEFAULT)
    }

    fn with_flags(device: &Arc<PrimaryContext>, flags: sys::CUevent_flags) -> Outcome<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cu!(cuEventCreate(&mut raw, flags as u32))? };
        Ok(Self { device: device.clone(), raw })
    }

    pub fn record(&self, stream: &Stream) -> Outcome {
        // SAFETY: the stream is alive.
        unsafe { self.record_foreign(stream.raw()) }
    }

    /// # Safety
    /// `stream` is null or a live stream of this context.
    pub unsafe fn record_foreign(&self, stream: *mut c_void) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { cu!(cuEventRecord(self.raw, stream.cast())) }
    }

    /// Both events are timed, and have passed.
    pub fn since(&self, earlier: &StreamEvent) -> Outcome<Duration> {
        let mut milliseconds = 0.0;
        // SAFETY: both handles are alive.
        unsafe { cu!(cuEventElapsedTime(&mut milliseconds, earlier.raw, self.raw))? };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    pub fn passed(&self) -> Outcome<bool> {
        // SAFETY: the handle is alive.
        match unsafe { (driver().cuEventQuery)(self.raw) } {
            status if status == CUresult::CUDA_ERROR_NOT_READY as u32 => Ok(false),
            status => check("cuEventQuery", status).map(|()| true),
        }
    }
}

impl Drop for StreamEvent {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and this is its only release.
        self.device.give_back(|| unsafe { cu!(cuEventDestroy_v2(self.raw)) });
    }
}
