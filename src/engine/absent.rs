//! What stands in for the GPU state in a build without the `cuda` feature.

use std::rc::Rc;

use super::Engine;
use super::performer::Wish;
use super::pledge::Gpus;
use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::scalar::Kind;
use crate::planning::plan::{Plan, Problem};
use crate::planning::schedule::Schedule;
use crate::system::backend::Offloader;
use crate::system::config::{Device, Options};
use crate::system::stats::Meter;
use crate::system::transport::Transport;

const REASON: &str = "this build lacks the cuda feature";

pub(crate) struct Accelerator;

impl Accelerator {
    pub fn new(transport: &mut dyn Transport, options: &Options, _node: (usize, usize)) -> Result<Accelerator> {
        let wanted = matches!(options.device, Device::Cuda(_));
        transport.agree(if wanted { Err(Error::Device(REASON.into())) } else { Ok(()) }).map(|()| Accelerator)
    }

    pub fn describe(&self) -> Result<String, String> {
        Err(REASON.into())
    }

    pub fn held(&self) -> (usize, usize) {
        (0, 0)
    }

    pub fn release(&mut self) {}

    pub fn end_call(&mut self) {}

    pub fn park(&mut self) {}

    pub fn release_parked() {}

    pub fn keep_pinned_below(&mut self, _bytes: usize) {}

    pub fn in_use(&self) -> Option<String> {
        None
    }

    pub fn take_for_resident(&mut self, _: &Call) -> Result<()> {
        Err(Error::Device(REASON.into()))
    }

    pub fn prepare_program(&mut self, _workspace: *mut u8) {}

    pub fn drive(
        &mut self,
        meter: &mut Meter,
        _on_gpu: Option<&Call>,
        ready: Result<()>,
        body: impl FnOnce(Option<&mut dyn Offloader>, &mut Meter, Result<()>) -> Result<()>,
    ) -> Result<()> {
        body(None, meter, ready)
    }
}

impl Engine {
    pub fn may_offload(&self, _: Kind, _: [usize; 3]) -> bool {
        false
    }

    pub fn finds_gpus_for(&mut self, _: Kind, _: [usize; 3]) -> Result<bool> {
        Ok(false)
    }

    pub fn plan_for_gpus(&mut self, _: &Problem, _: &Call, _: &Result<()>, _: usize) -> Result<Option<Rc<Plan>>> {
        Ok(None)
    }

    pub(super) fn pledge_gpus(&mut self, _: &Call, _: Wish, _: &Result<()>) -> Result<Option<Gpus>> {
        Ok(None)
    }

    pub(super) fn reserve_gpu(&mut self, _: Schedule, _: &Call, _workspace: *mut u8) -> Result<bool> {
        Ok(true)
    }

    pub(super) fn fall_back(&mut self, error: Error) -> Result<()> {
        Err(error)
    }

    pub(super) fn pinned_workspace(&mut self, _bytes: usize) -> Option<*mut u8> {
        None
    }
}
