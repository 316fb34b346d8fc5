//! Decides which products go to a GPU, and runs them there.

#[cfg(not(feature = "cuda"))]
mod absent;
#[cfg(feature = "cuda")]
mod accelerator;
#[cfg(feature = "cuda")]
mod offload;

#[cfg(not(feature = "cuda"))]
pub(super) use absent::Accelerator;
#[cfg(feature = "cuda")]
pub(super) use accelerator::Accelerator;

use super::Context;
use crate::view::{Location, View};

/// Whether this rank has elements of the view in GPU memory.
pub(super) fn is_resident(view: &View) -> bool {
    view.location != Location::Host && !view.arrays.is_empty()
}

impl Context {
    /// Names the GPU that this rank takes, with its free memory; or says `none: ` and why.
    /// This is local. It starts CUDA, unless the settings ask for the CPU.
    pub fn device(&self) -> String {
        self.accelerator.describe().unwrap_or_else(|reason| format!("none: {reason}"))
    }

    /// Frees this context's GPU and pinned memory, but keeps its CUDA context, streams and cuBLAS handle for the next
    /// context of the process that takes that GPU. It spares short-lived contexts the start of CUDA. This is local.
    pub fn park_gpu(&mut self) {
        self.accelerator.park();
    }

    /// Gives back what [`Context::park_gpu`] has kept and no context has taken.
    pub fn release_parked_gpus() {
        Accelerator::release_parked();
    }
}
