//! The collective side of an offloaded product: agree on a budget, plan, reserve, run, agree on the outcome.
//!
//! Every branch that leads to or past a collective depends only on agreed values. A rank without
//! a GPU runs the same plan on its CPU.

use std::rc::Rc;

use super::accelerator::{Accelerator, Policy, largest_array, unusable, warn_once};
use super::{Engine, Lent};
use crate::call::Call;
use crate::config::Device;
use crate::dims::PerDim;
use crate::error::{Bytes, Error, Result};
use crate::memory::RESERVE;
use crate::plan::{ALIGN, Budget, Plan, Problem, offload};
use crate::schedule::Schedule;
use crate::stats::Phase;

/// Under `auto`, a GPU with less room than this is not worth using.
const LEAST_USEFUL_BUDGET: usize = 8 << 20;

/// A product for which all ranks have their memory.
struct Reserved {
    plan: Rc<Plan>,
    workspace: *mut u8,
}

impl Engine {
    /// Whether large products are known to run on GPUs. It is the same on all ranks.
    pub fn prefers_gpu(&self) -> bool {
        self.accelerator.policy == Policy::Always || self.accelerator.policy == Policy::IfItPays && self.has_offloaded
    }

    /// Collective: runs the product on the GPUs, or returns `None` on all ranks if it stays on the CPU.
    #[inline]
    pub(super) fn offload(
        &mut self,
        problem: &Problem,
        call: &Call,
        ready: &Result<()>,
        lent: &mut Lent,
    ) -> Option<Result<()>> {
        let policy = self.accelerator.policy;
        let pays = || offload::pays(&self.machine, problem.kind, problem.sizes());
        if policy == Policy::Never || policy == Policy::IfItPays && !pays() {
            return None;
        }
        let term = self.machine.rates.term_seconds(problem.kind, false);
        match self.accelerator.loses_to_cpu(&mut *self.transport, problem.kind, problem.sizes(), term) {
            Ok(false) => {}
            outcome => return outcome.err().map(Err),
        }
        self.meter.begin(false);
        // The pool may have to make way for pinned memory.
        self.assured = RESERVE;
        if !self.lending {
            self.scratch.release();
        }
        let reserved =
            self.reserve_everywhere(problem, call, ready.clone(), lent).inspect_err(|error| self.note_refusal(error));
        self.meter.enter(None);
        match reserved {
            Ok(reserved) => reserved.map(|reserved| self.run_offloaded(&reserved, call)),
            // The CPU's plan needs no pinned ring and fewer buffers, so it may fit where this one does not.
            Err(Error::Budget { .. }) if policy == Policy::IfItPays => None,
            Err(Error::Device(reason)) if policy == Policy::IfItPays => {
                if self.transport.rank() == 0 {
                    warn_once(&reason);
                }
                None
            }
            Err(error) => Some(Err(error)),
        }
    }

    fn run_offloaded(&mut self, Reserved { plan, workspace }: &Reserved, call: &Call) -> Result<()> {
        let schedule = Schedule::Product(plan);
        self.has_offloaded = true;
        self.log(schedule, |engine| match &engine.accelerator.gpu {
            Some(gpu) => format!("cuBLAS on {}, in {}", gpu.describe(), Bytes(gpu.device_bytes() as u64)),
            None => format!("other ranks' GPUs, and here kernel {}", engine.cpu.describe()),
        });
        // SAFETY: the workspace was reserved for this schedule, and the views were checked.
        let outcome = unsafe { self.execute(schedule, call, *workspace, true, Ok(())) };
        // The rank that met the fault speaks, not those that only saw it fail.
        let cause = match outcome.clone() {
            Err(Error::PeerFailed) => Ok(()),
            Err(Error::Device(text)) => Err(Error::Device(format!("on rank {}, {text}", self.transport.rank()))),
            other => other,
        };
        self.agree(cause).and(outcome)
    }

    /// Collective. `None` means that no rank has a GPU.
    fn reserve_everywhere(
        &mut self,
        problem: &Problem,
        call: &Call,
        ready: Result<()>,
        lent: &mut Lent,
    ) -> Result<Option<Reserved>> {
        let ready = ready.and_then(|()| self.take_gpu(call));
        // Halved each time the device refuses memory that it seemed to have.
        let mut cap = usize::MAX;
        loop {
            let own = ready.clone().and_then(|()| self.accelerator.budget()).map(|budget| budget.min(cap));
            let has_gpu = self.accelerator.gpu.is_some();
            let uncounted = has_gpu && self.accelerator.sharers.is_none();
            let [least, any_gpu, any_uncounted] =
                self.exchange(&own, [!*own.as_ref().unwrap_or(&0) as u64, has_gpu.into(), uncounted.into()])?;
            if any_gpu == 0 {
                self.accelerator.policy = Policy::Never;
                return Ok(None);
            }
            if any_uncounted != 0 {
                self.accelerator.count_sharers(&mut *self.transport)?;
                continue;
            }
            let budget = !least as usize;
            let plan = self.plan_for(problem, budget, own == Ok(budget))?;
            let workspace = self.reserve_here(&plan, call, budget, lent);
            let refused = matches!(workspace, Ok(None));
            match (self.exchange(&workspace, [refused.into()])?, workspace?) {
                ([0], Some(workspace)) => return Ok(Some(Reserved { plan, workspace })),
                _ if refused => cap = offload::device_bytes(call.kind, PerDim(plan.block())) / 2,
                _ => {}
            }
        }
    }

    /// Collective: the maxima of `values`, or else the error of the lowest rank that has one.
    fn exchange<T: Clone, const COUNT: usize>(
        &mut self,
        local: &Result<T>,
        values: [u64; COUNT],
    ) -> Result<[u64; COUNT]> {
        let mut all = [0; 4];
        all[0] = local.is_err().into();
        all[1..=COUNT].copy_from_slice(&values);
        self.meter.enter(Some(Phase::Waiting));
        self.transport.max(&mut all)?;
        if all[0] != 0 {
            self.transport.agree(local.clone())?;
        }
        Ok(std::array::from_fn(|i| all[i + 1]))
    }

    /// Opens this rank's GPU. Having none is an error only if the setting or an operand needs it.
    fn take_gpu(&mut self, call: &Call) -> Result<()> {
        let (rank, choice) = (self.transport.rank(), self.accelerator.choice);
        let has_resident = call.is_resident();
        match (self.accelerator.acquire(has_resident), choice) {
            (Ok(gpu), _) => Accelerator::check_resident(gpu, call),
            (Err(Error::Device(reason)), Device::Cuda(_)) => Err(unusable(rank, &reason)),
            (Err(Error::Device(reason)), _) if has_resident => {
                Err(Error::Device(format!("an operand of rank {rank} lies in GPU memory, but {reason}")))
            }
            (Err(_), _) => Ok(()),
        }
    }

    /// Collective only if the device budget is too small, which all ranks find alike. The `tightest` explains.
    fn plan_for(&mut self, problem: &Problem, device: usize, tightest: bool) -> Result<Rc<Plan>> {
        let (allowed, ring) = (self.limit, self.accelerator.largest_ring);
        let plan = if self.accelerator.policy == Policy::IfItPays && device < LEAST_USEFUL_BUDGET {
            let wanted = LEAST_USEFUL_BUDGET;
            Err(Error::Device(format!("useful tiles need {wanted} bytes of GPU memory, but {device} are available")))
        } else {
            self.search(problem, Budget { host: allowed.saturating_sub(ring), device: Some(device) })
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

    /// This rank's workspace, with its ring and tiles reserved; or `None` if the device refused the tiles.
    fn reserve_here(&mut self, plan: &Plan, call: &Call, budget: usize, lent: &mut Lent) -> Result<Option<*mut u8>> {
        let (needed, most_ring) = (plan.workspace_bytes(), self.accelerator.largest_ring);
        // What is lent was sized for the CPU's plan.
        let mut lent = lent.as_deref_mut().filter(|lent| lent.len() >= needed + ALIGN);
        let pinned = self.accelerator.gpu.as_mut().filter(|_| lent.is_none()).and_then(|gpu| {
            if self.pool.held() + gpu.pinned_bytes().max(needed) + most_ring > self.limit {
                self.pool.release();
            }
            // If the system will not pin that much, ordinary memory goes through the ring.
            gpu.reserve_workspace(needed).ok()
        });
        let workspace = pinned.map_or_else(|| self.reserve(needed, &mut lent), Ok)?;
        let Some(gpu) = &mut self.accelerator.gpu else { return Ok(Some(workspace)) };
        let largest =
            offload::slot_bytes(call.kind, PerDim(plan.block())).0.into_iter().fold(largest_array(call), usize::max);
        gpu.reserve_ring(largest, most_ring)?;
        match gpu.reserve_for_plan(plan, call.views, budget) {
            Err(fault) if fault.out_of_memory => Ok(None),
            outcome => outcome.map(|()| Some(workspace)).map_err(Error::from),
        }
    }
}
