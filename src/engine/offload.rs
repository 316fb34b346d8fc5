//! Decides whether a product goes to the GPUs, and plans it for the memory that all of them have.
//!
//! Every branch that leads to or past a collective depends only on agreed values. A rank without
//! a GPU runs the same plan on its CPU.

use std::rc::Rc;

use super::Engine;
use super::accelerator::{Accelerator, Policy, unusable, warn_once};
use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::scalar::Kind;
use crate::planning::plan::{Budget, Place, Plan, Problem, offload};
use crate::system::config::Device;

/// Under `auto`, a GPU with less room than this is not worth using.
const LEAST_USEFUL_BUDGET: usize = 8 << 20;

impl Engine {
    /// Whether a product of these sizes is worth offloading, by what is known of the GPUs so far. It is the same on all ranks.
    #[inline]
    pub fn may_offload(&self, kind: Kind, sizes: [usize; 3]) -> bool {
        match self.accelerator.policy {
            Policy::IfItPays => offload::pays(&self.machine, kind, sizes),
            policy => policy == Policy::Always,
        }
    }

    /// The same, after asking the cards if that has not been done and may matter. It is then collective.
    #[inline]
    pub fn finds_gpus_for(&mut self, kind: Kind, sizes: [usize; 3]) -> Result<bool> {
        if !self.may_offload(kind, sizes) {
            return Ok(false);
        }
        if !self.is_rehearsing() {
            self.accelerator.agree_on_rates(&mut *self.transport, &mut self.machine.rates)?;
        }
        Ok(self.may_offload(kind, sizes))
    }

    /// Collective: the plan for at most `cap` bytes of this rank's GPU, or `None` on all ranks if the product stays
    /// on the cores. CUDA is not touched for a product that even a typical card of its own would not speed up.
    #[inline]
    pub fn plan_for_gpus(
        &mut self,
        problem: &Problem,
        call: &Call,
        ready: &Result<()>,
        cap: usize,
    ) -> Result<Option<Rc<Plan>>> {
        if !self.finds_gpus_for(problem.kind, problem.sizes())? {
            return Ok(None);
        }
        self.meter.begin(false);
        let place = ready.clone().and_then(|()| self.take_gpu(call));
        self.plan_for_least_budget(problem, place, cap).or_else(|error| self.fall_back(error).map(|()| None))
    }

    /// Whether the cores take over after an error on which the ranks have agreed. If not, it is returned.
    pub(super) fn fall_back(&mut self, error: Error) -> Result<()> {
        match error {
            // The cores' plan needs no pinned ring and fewer buffers, so it may fit where this one does not.
            Error::Budget { .. } if self.accelerator.policy == Policy::IfItPays => {}
            Error::Device(reason) if self.accelerator.policy == Policy::IfItPays => {
                if self.transport.rank() == 0 {
                    warn_once(&reason);
                }
            }
            error => return Err(error),
        }
        Ok(())
    }

    /// Collective. `None` means that no rank has a GPU.
    fn plan_for_least_budget(
        &mut self,
        problem: &Problem,
        place: Result<Place>,
        cap: usize,
    ) -> Result<Option<Rc<Plan>>> {
        let distance = Place::Device as u64 - *place.as_ref().unwrap_or(&Place::Device) as u64;
        loop {
            let own = place.clone().and_then(|_| self.accelerator.budget()).map(|budget| budget.min(cap));
            let has_gpu = self.accelerator.gpu.is_some();
            let uncounted = has_gpu && self.accelerator.sharers.is_none();
            let [least, any_gpu, any_uncounted, distance] =
                self.exchange(&own, [!*own.as_ref().unwrap_or(&0) as u64, has_gpu.into(), uncounted.into(), distance])?;
            if any_gpu == 0 {
                self.accelerator.policy = Policy::Never;
                return Ok(None);
            }
            if any_uncounted == 0 {
                let place = [Place::Device, Place::Pinned, Place::Pageable][distance as usize];
                return self
                    .plan_for(&Problem { place, ..problem.clone() }, !least as usize, own == Ok(!least as usize))
                    .map(Some);
            }
            self.accelerator.count_sharers(&mut *self.transport)?;
        }
    }

    /// Opens this rank's GPU. Having none is an error only if the setting or an operand needs it.
    /// Returns the furthest place from it that an operand has.
    fn take_gpu(&mut self, call: &Call) -> Result<Place> {
        let (rank, choice) = (self.transport.rank(), self.accelerator.choice);
        let has_resident = call.is_resident();
        match (self.accelerator.acquire(has_resident), choice) {
            (Ok(gpu), _) => {
                Accelerator::check_resident(gpu, call)?;
                Ok(gpu.places(call)?.0.into_iter().fold(Place::Device, Place::min))
            }
            (Err(Error::Device(reason)), Device::Cuda(_)) => Err(unusable(rank, &reason)),
            (Err(Error::Device(reason)), _) if has_resident => {
                Err(Error::Device(format!("an operand of rank {rank} lies in GPU memory, but {reason}")))
            }
            (Err(_), _) => Ok(Place::Pageable),
        }
    }

    /// Collective only if the device budget is too small, which all ranks find alike. The `tightest` explains.
    fn plan_for(&mut self, problem: &Problem, device: usize, tightest: bool) -> Result<Rc<Plan>> {
        let (allowed, ring) = (self.memory.limit, self.accelerator.largest_ring);
        let plan = if self.accelerator.policy == Policy::IfItPays && device < LEAST_USEFUL_BUDGET {
            let wanted = LEAST_USEFUL_BUDGET;
            Err(Error::Device(format!("useful tiles need {wanted} bytes of GPU memory, but {device} are available")))
        } else {
            let budget = Budget { host: allowed.saturating_sub(ring), device: Some(device) };
            // The workspace of operands on the device should fit there too. If none does, they go through the host.
            let at_home = (problem.place == Place::Device && self.machine.recipe.is_none())
                .then(|| self.search(problem, Budget { host: budget.host.min(device), ..budget }));
            at_home.and_then(Result::ok).map_or_else(|| self.search(problem, budget), Ok)
        };
        match plan {
            Err(Error::Device(complaint)) => {
                let explained = self.accelerator.explain_shortage(self.transport.rank(), &complaint).and_then(Err);
                self.transport.agree(if tightest { explained } else { Ok(()) })?;
                Err(Error::Device(complaint))
            }
            // The ring takes an eighth of whatever is allowed.
            Err(Error::Budget { needed, .. }) => {
                Err(Error::Budget { needed: needed.saturating_add(needed / 7 + 1), allowed })
            }
            other => other,
        }
    }

    /// A workspace from which tiles are uploaded where they land. If this rank has no GPU, or the system will not
    /// pin that much, there is none, and pageable memory goes through the ring.
    pub(super) fn pinned_workspace(&mut self, bytes: usize) -> Option<*mut u8> {
        let (gpu, memory) = (self.accelerator.gpu.as_mut()?, &mut self.memory);
        if memory.pool.held() + gpu.pinned_bytes().max(bytes) + self.accelerator.largest_ring > memory.limit {
            memory.pool.release();
        }
        gpu.reserve_workspace(bytes).ok()
    }
}
