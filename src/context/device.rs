//! Decides which products go to a GPU, and runs them there.

use super::Context;
use super::call::Lent;
use crate::config::{Device, Options};
use crate::error::{Error, Result};
use crate::pipeline::Call;
use crate::plan::Problem;
use crate::transport::Transport;

/// A context's GPU state.
pub(super) struct Accelerator;

fn unavailable() -> Error {
    Error::Device("this build has no GPU back end".into())
}

impl Accelerator {
    /// Collective. `node` is this rank's number on its node, and how many ranks that has.
    pub fn new(transport: &mut dyn Transport, options: &Options, _node: (usize, usize)) -> Result<Accelerator> {
        transport.agree(if matches!(options.device, Device::Cuda(_)) { Err(unavailable()) } else { Ok(()) })?;
        Ok(Accelerator)
    }

    /// The bytes of pinned host memory and of GPU memory that are held.
    pub fn held(&self) -> (usize, usize) {
        (0, 0)
    }

    pub fn release(&mut self) {}
}

impl Context {
    /// Collective: runs the product on the GPUs, or returns `None` on all ranks if it stays on the CPU.
    pub(super) fn offload(&mut self, _problem: &Problem, _call: &Call, _lent: &mut Lent) -> Option<Result<()>> {
        None
    }

    /// Multiplies a C that lies in GPU memory by beta.
    pub(super) fn scale_on_device(&mut self, _call: &Call) -> Result<()> {
        Err(unavailable())
    }
}
