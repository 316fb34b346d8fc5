//! Which GPU a rank would take, and how fast it is. None of this starts a CUDA context, which costs
//! each process a good part of a second and some hundred megabytes of the GPU's memory.

use std::ffi::{CStr, c_int};

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::{CUdevice, CUuuid};

use super::current;
use super::driver::{self, CudaFault, Outcome, cu};

/// One of the GPUs that the process sees.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Card {
    pub ordinal: usize,
    /// How many GPUs the process sees.
    pub visible: usize,
    /// How many GPUs it was chosen from: those that are visible, or only itself if a setting named it.
    pub alternatives: usize,
    /// Not zero, and equal for all processes on this GPU, whatever `CUDA_VISIBLE_DEVICES` calls it.
    pub identity: u64,
    pub(super) handle: CUdevice,
}

impl Card {
    /// The GPU named, or else the caller's current one, or else this rank's turn on its node.
    pub fn choose(named: Option<usize>, rank_on_node: usize) -> Outcome<Card> {
        let visible = driver::start()?;
        let ordinal = match named {
            Some(ordinal) => ordinal,
            None => current::ordinal()?.unwrap_or(rank_on_node % visible),
        };
        if ordinal >= visible {
            return Err(CudaFault::new(format!("there is no GPU {ordinal}: the process sees {visible}")));
        }
        let (mut handle, mut uuid) = (0, CUuuid { bytes: [0; 16] });
        // SAFETY: both results outlive the calls.
        unsafe {
            cu!(cuDeviceGet(&mut handle, ordinal as c_int))?;
            cu!(cuDeviceGetUuid_v2(&mut uuid, handle))?;
        }
        let uuid = u128::from_ne_bytes(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
        let identity = ((uuid >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(uuid as u64).max(1);
        Ok(Card { ordinal, visible, alternatives: if named.is_some() { 1 } else { visible }, identity, handle })
    }

    pub(super) fn name(&self) -> Outcome<String> {
        let mut name = [0u8; 256];
        // SAFETY: the driver writes at most the given length.
        unsafe { cu!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, self.handle))? };
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub(super) fn attribute(&self, attribute: CUdevice_attribute) -> Outcome<u64> {
        let mut value = 0;
        // SAFETY: `value` outlives the call.
        unsafe { cu!(cuDeviceGetAttribute(&mut value, attribute, self.handle))? };
        Ok(value.max(0) as u64)
    }

    /// Whether it reads pageable memory through the host's page tables, as in Grace Hopper.
    pub(super) fn is_coherent(&self) -> Outcome<bool> {
        Ok(self.attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)? != 0)
    }

    /// The peak operations per second in f32 and in f64, and the bytes per second that its link is taken to carry.
    pub fn rates(&self) -> Outcome<[u64; 3]> {
        let major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        // The f32 multiply-adds that one multiprocessor does in a cycle.
        let lanes = if matches!((major, minor), (6 | 8, 0) | (7, _)) { 64 } else { 128 };
        let hertz = 1000 * self.attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let single = 2 * lanes * hertz * self.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        // The driver's ratio leaves out the tensor cores that double the f64 rate of the A100 and the H100.
        let tensor_gain = if matches!((major, minor), (8 | 9, 0)) { 2 } else { 1 };
        let ratio = self.attribute(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO)?.max(1);
        // Nor does it tell the link, so that is the usual one of the generation: NVLink-C2C, or PCIe 5, 4 or 3.
        let gigabytes = match (self.is_coherent()?, major) {
            (true, 9..) => 300,
            (_, 9..) => 50,
            (_, 8) => 25,
            _ => 12,
        };
        Ok([single, tensor_gain * single / ratio, gigabytes * 1_000_000_000])
    }
}
