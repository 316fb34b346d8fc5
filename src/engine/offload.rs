//! Decides whether a product goes to the GPUs, and plans it for the memory that all of them have.
//!
//! Every branch that leads to or past a collective depends only on agreed values. A rank without
//! a GPU runs the same plan on its CPU.

use std::rc::Rc;

use super::Engine;
use super::accelerator::{Accelerator, Policy, unusable, warn_once};
use super::performer::Wish;
use super::pledge::{Gpus, Pledge};
use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::scalar::Kind;
use crate::planning::plan::{Budget, Place, Plan, Problem, offload};
use crate::planning::schedule::Schedule;
use crate::system::config::Device;

/// Under `auto`, a GPU with less room than this is not worth using.
const LEAST_USEFUL_BUDGET: usize = 8 << 20;

/// What the ranks have found of their GPUs.
struct Survey {
    /// The least memory that any may hold, and whether that is this rank's.
    bytes: usize,
    is_tightest: bool,
    /// The furthest place from its GPU that any operand has.
    place: Place,
    all_have_one: bool,
}

impl Engine {
    /// Whether a product of these sizes is worth offloading, by what is known of the GPUs so far. It is the same on all ranks.
    #[inline]
    pub fn may_offload(&self, kind: Kind, sizes: [usize; 3]) -> bool {
        match self.accelerator.policy {
            _ if matches!(self.pledge, Pledge::Cores) => false,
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
        self.accelerator.agree_on_rates(&mut *self.transport, &mut self.machine.rates)?;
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
        let plan = self.survey(&place, cap).and_then(|it| it.map(|survey| self.plan_for(problem, &survey)).transpose());
        plan.or_else(|error| self.fall_back(error).map(|()| None))
    }

    /// Collective: takes what a routine needs of the GPUs. `None` on all ranks if it stays on the cores.
    pub(super) fn pledge_gpus(&mut self, call: &Call, wish: Wish, ready: &Result<()>) -> Result<Option<Gpus>> {
        self.meter.begin(false);
        let (place, ring) = (ready.clone().and_then(|()| self.take_gpu(call)), self.accelerator.largest_ring);
        let (pinned, memory) = (self.accelerator.held().0.max(wish.workspace) + ring, &mut self.memory);
        if memory.pool.held() + memory.scratch.held().max(wish.scratch) + pinned > memory.limit {
            memory.release();
            self.accelerator.keep_pinned_below(memory.limit - wish.scratch - ring);
        }
        let mut cap = wish.device.max(self.least_useful());
        let mut take = || loop {
            let Some(survey @ Survey { bytes, .. }) = self.survey(&place, cap)? else { return Ok(None) };
            self.demand(offload::least_bytes(call.kind).max(self.least_useful()), &survey)?;
            let taken = self.accelerator.pledge(call, bytes, self.cpu.threads());
            if let ([0], Ok(Some(start))) = (self.exchange(&taken, [(taken == Ok(None)).into()])?, taken) {
                let (common, pinned) =
                    (bytes * usize::from(survey.all_have_one), self.pinned_workspace(wish.workspace));
                return Ok(Some(Gpus { start, bytes, common, pinned }));
            }
            cap = bytes / 2;
        };
        take().or_else(|error| self.fall_back(error).map(|()| None))
    }

    /// Reserves what a schedule needs of this rank's GPU. False if that refuses the memory of a plan for GPUs.
    pub(super) fn reserve_gpu(&mut self, schedule: Schedule, call: &Call, workspace: *mut u8) -> Result<bool> {
        self.accelerator.reserve((schedule, call), workspace, self.cpu.threads(), self.pledge.gpus().map(|it| it.bytes))
    }

    /// Whether the cores take over after an error on which the ranks have agreed. If not, it is returned.
    pub(super) fn fall_back(&mut self, error: Error) -> Result<()> {
        match error {
            // The cores' plan needs no pinned ring and fewer buffers, so it may fit where this one does not.
            Error::Budget { .. } if self.accelerator.policy == Policy::IfItPays || self.pledge.gpus().is_some() => {}
            Error::Device(reason) if self.accelerator.policy == Policy::IfItPays => {
                if self.transport.rank() == 0 {
                    warn_once(&reason);
                }
            }
            error => return Err(error),
        }
        Ok(())
    }

    /// Collective, for at most `cap` bytes of this rank's GPU. `None` means that no rank has a GPU.
    fn survey(&mut self, place: &Result<Place>, cap: usize) -> Result<Option<Survey>> {
        let distance = Place::Device as u64 - *place.as_ref().unwrap_or(&Place::Device) as u64;
        loop {
            let budget = || self.pledge.gpus().map_or_else(|| self.accelerator.budget(), |gpus| Ok(gpus.bytes));
            let own = place.clone().and_then(|_| budget()).map(|budget| budget.min(cap));
            let has_gpu = self.accelerator.gpu.is_some();
            let uncounted = has_gpu && self.accelerator.sharers.is_none();
            let values =
                [!*own.as_ref().unwrap_or(&0) as u64, has_gpu.into(), (!has_gpu).into(), uncounted.into(), distance];
            let [least, any_gpu, any_without, any_uncounted, distance] = self.exchange(&own, values)?;
            if any_gpu == 0 {
                self.accelerator.policy = Policy::Never;
                return Ok(None);
            }
            if any_uncounted == 0 {
                let (bytes, place) =
                    (!least as usize, [Place::Device, Place::Pinned, Place::Pageable][distance as usize]);
                return Ok(Some(Survey {
                    bytes,
                    is_tightest: own == Ok(bytes),
                    place,
                    all_have_one: any_without == 0,
                }));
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

    fn least_useful(&self) -> usize {
        if self.accelerator.policy == Policy::IfItPays { LEAST_USEFUL_BUDGET } else { 0 }
    }

    /// Collective only if the GPUs have less than is `wanted`, which all ranks find alike.
    fn demand(&mut self, wanted: usize, survey @ &Survey { bytes, .. }: &Survey) -> Result<()> {
        if bytes >= wanted {
            return Ok(());
        }
        Err(self.shortage(format!("useful tiles need {wanted} bytes of GPU memory, but {bytes} are available"), survey))
    }

    /// Collective: the rank with the least memory explains.
    fn shortage(&mut self, complaint: String, survey: &Survey) -> Error {
        let explained = self.accelerator.explain_shortage(self.transport.rank(), &complaint).and_then(Err);
        let agreed = self.transport.agree(if survey.is_tightest { explained } else { Ok(()) });
        agreed.err().unwrap_or(Error::Device(complaint))
    }

    /// Collective only if the device budget is too small.
    fn plan_for(&mut self, problem: &Problem, survey @ &Survey { bytes, place, .. }: &Survey) -> Result<Rc<Plan>> {
        self.demand(self.least_useful(), survey)?;
        let (allowed, problem) = (self.memory.limit, &Problem { place, ..problem.clone() });
        let beside_ring = allowed.saturating_sub(self.accelerator.largest_ring);
        let host = if self.pledge.gpus().is_some() { self.machine.budget.host } else { beside_ring };
        let budget = Budget { host, device: Some(bytes) };
        // The workspace of operands on the device should fit there too. If none does, they go through the host.
        let at_home = (place == Place::Device && self.machine.recipe.is_none())
            .then(|| self.search(problem, Budget { host: host.min(bytes), ..budget }));
        match at_home.and_then(Result::ok).map_or_else(|| self.search(problem, budget), Ok) {
            Err(Error::Device(complaint)) => Err(self.shortage(complaint, survey)),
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
        if let Some(gpus) = self.pledge.gpus() {
            return gpus.pinned;
        }
        let (gpu, memory) = (self.accelerator.gpu.as_mut()?, &mut self.memory);
        if memory.pool.held() + gpu.pinned_bytes().max(bytes) + self.accelerator.largest_ring > memory.limit {
            memory.pool.release();
        }
        gpu.reserve_workspace(bytes).ok()
    }
}
