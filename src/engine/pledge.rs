//! Settles, before a routine of many steps changes anything, whether it has GPUs, and takes all that it needs of them.

use super::Engine;
use super::performer::Wish;
use crate::data::call::Call;
use crate::data::error::Result;

/// What the steps of the running routine may use.
#[derive(Clone, Copy, Default)]
pub(super) enum Pledge {
    /// No such routine is running, and each product reserves for itself.
    #[default]
    None,
    Cores,
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    Gpus(Gpus),
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(super) struct Gpus {
    /// The memory on this rank's GPU. Every rank that has one has so many bytes.
    pub start: *mut u8,
    pub bytes: usize,
    /// As many, or none if some rank has no GPU.
    pub common: usize,
    /// The workspace of all steps, if the system has pinned it.
    pub pinned: Option<*mut u8>,
}

impl Pledge {
    #[inline]
    pub fn gpus(&self) -> Option<&Gpus> {
        if let Pledge::Gpus(gpus) = self { Some(gpus) } else { None }
    }
}

impl Engine {
    /// Collective: runs a routine whose larger products have these `sizes`. If it has no GPUs, it gets host copies of
    /// this rank's operands that lie on one. `wish` says what it would reserve beside GPUs.
    pub fn pledging(
        &mut self,
        (call, sizes): (&Call, [usize; 3]),
        wish: impl FnOnce(&Engine) -> Result<Wish>,
        ready: Result<()>,
        body: impl FnOnce(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let gpus =
            if self.finds_gpus_for(call.kind, sizes)? { self.pledge_gpus(call, wish(self)?, &ready)? } else { None };
        self.pledge = gpus.map_or(Pledge::Cores, Pledge::Gpus);
        let outcome = match gpus.is_none() && ready.is_ok() && call.is_resident() {
            true => self.with_host_copies(call, body),
            false => body(self, call, ready),
        };
        self.pledge = Pledge::None;
        outcome
    }
}
