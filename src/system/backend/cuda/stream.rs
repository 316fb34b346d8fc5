//! Streams, events, and copies between host and device. The device's context must be bound.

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
}

/// A stream that does not order itself against the null stream.
pub(super) struct Stream {
    device: Arc<PrimaryContext>,
    raw: sys::CUstream,
}

// SAFETY: CUDA streams are not tied to a thread.
unsafe impl Send for Stream {}

impl Stream {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: `raw` outlives the call.
        unsafe { cu!(cuStreamCreate(&mut raw, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))? };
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

    /// Queues a copy between two patches of one shape.
    ///
    /// # Safety
    /// Both stay valid, and the target is otherwise unused, until the stream has passed the copy.
    pub unsafe fn copy(&self, direction: CopyDirection, host: Patch, device: Patch) -> Outcome {
        let [rows, cols] = host.shape;
        let (width, host_pitch, device_pitch) =
            (rows * host.element, host.array.ld * host.element, device.array.ld * host.element);
        let linear = |col: usize, bytes: usize| {
            let [host, device] = [host, device].map(|patch| patch.array.at([0, col], patch.element).ptr);
            // SAFETY: the caller's promise.
            unsafe {
                match direction {
                    CopyDirection::Up => cu!(cuMemcpyHtoDAsync_v2(device as u64, host.cast(), bytes, self.raw)),
                    CopyDirection::Down => cu!(cuMemcpyDtoHAsync_v2(host.cast(), device as u64, bytes, self.raw)),
                }
            }
        };
        if cols == 1 || (host_pitch == width && device_pitch == width) {
            return linear(0, width * cols);
        }
        if host_pitch.max(device_pitch) > self.device.max_pitch() {
            return (0..cols).try_for_each(|col| linear(col, width));
        }
        let host = (CUmemorytype::CU_MEMORYTYPE_HOST, host.array.ptr.cast::<c_void>(), 0, host_pitch);
        let device = (CUmemorytype::CU_MEMORYTYPE_DEVICE, ptr::null_mut(), device.array.ptr as u64, device_pitch);
        let (from, to) = if direction == CopyDirection::Up { (host, device) } else { (device, host) };
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 0,
            srcY: 0,
            srcMemoryType: from.0,
            srcHost: from.1,
            srcDevice: from.2,
            srcArray: ptr::null_mut(),
            srcPitch: from.3,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: to.0,
            dstHost: to.1,
            dstDevice: to.2,
            dstArray: ptr::null_mut(),
            dstPitch: to.3,
            WidthInBytes: width,
            Height: cols,
        };
        // SAFETY: the caller's promise.
        unsafe { cu!(cuMemcpy2DAsync_v2(&copy, self.raw)) }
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

/// Marks any number of points in one stream with a fixed number of events.
pub(super) struct Timeline {
    events: Vec<StreamEvent>,
    marks: usize,
}

/// A point on a [`Timeline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Mark(usize);

impl Timeline {
    const EVENTS: usize = 8;

    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<Self> {
        Ok(Self { events: (0..Self::EVENTS).map(|_| StreamEvent::new(device)).collect::<Outcome<_>>()?, marks: 0 })
    }

    pub fn mark(&mut self, stream: &Stream) -> Outcome<Mark> {
        self.events[self.marks % Self::EVENTS].record(stream)?;
        self.marks += 1;
        Ok(Mark(self.marks - 1))
    }

    /// The event of `mark`, or if that has been reused, the oldest one, which comes after it.
    pub fn event(&self, mark: Mark) -> &StreamEvent {
        &self.events[mark.0.max(self.marks.saturating_sub(Self::EVENTS)) % Self::EVENTS]
    }
}
