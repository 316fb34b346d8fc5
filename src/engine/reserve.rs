//! Finds a call's memory on this rank, and makes sure that all ranks have theirs before anything is written.

use std::mem::MaybeUninit;

use super::Engine;
use super::performer::{Body, Wish};
use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::planning::plan::{ALIGN, Plan};
use crate::planning::schedule::Schedule;
use crate::system::memory::{Pool, RESERVE, room};
use crate::system::stats::Phase;

/// Memory that the caller lends for one call.
pub(crate) type Lent<'a> = Option<&'a mut [MaybeUninit<u8>]>;

/// The pageable memory of a rank: the workspace of its schedules, and the temporary matrices of level 3.
pub(crate) struct HostMemory {
    pub(super) pool: Pool,
    pub(super) scratch: Pool,
    /// A driver is using the scratch memory now.
    in_driver: bool,
    /// The host memory that a product may hold: the budget, less what a driver is using.
    pub(super) limit: usize,
    /// What every rank is known to have, so that a call within it needs no agreement.
    assured: usize,
    /// Every call is agreed on, whatever its size.
    is_wary: bool,
    /// The bytes that a rank was refused, if the ranks have agreed on that before the call wrote anything.
    refused: Option<usize>,
}

impl HostMemory {
    /// `None` if the system refuses even the reserve for small calls.
    pub fn new() -> Option<HostMemory> {
        let (pool, scratch) = (Pool::new()?, Pool::new()?);
        Some(HostMemory { pool, scratch, in_driver: false, limit: 0, assured: RESERVE, is_wary: false, refused: None })
    }

    pub(super) fn under(self, limit: usize, is_wary: bool) -> HostMemory {
        HostMemory { limit, is_wary, ..self }
    }

    pub(super) fn allocations(&self) -> u64 {
        self.pool.allocations + self.scratch.allocations
    }

    pub(super) fn release(&mut self) {
        self.pool.release();
        self.scratch.release();
    }
}

/// What a schedule, or a driver with all its schedules, must have.
pub(super) struct Need<'a> {
    pub workspace: usize,
    scratch: usize,
    pub plan: Option<&'a Plan>,
    /// A schedule and its call. A driver has none.
    call: Option<(Schedule<'a>, &'a Call<'a>)>,
    /// A rank with a fault can still take its part in all messages.
    can_go_on: bool,
}

impl<'a> Need<'a> {
    #[inline]
    pub fn of(schedule: Schedule<'a>, call: &'a Call<'a>) -> Self {
        Need {
            workspace: schedule.workspace_bytes(),
            scratch: 0,
            plan: schedule.plan(),
            call: Some((schedule, call)),
            can_go_on: true,
        }
    }
}

pub(super) enum Reserved {
    /// If the ranks have not agreed, some may have a fault.
    Memory { workspace: *mut u8, scratch: *mut u8, is_agreed: bool },
    /// The product must be planned again: for at most `cap` bytes of this rank's GPU, or for the cores.
    NotOnGpus { cap: Option<usize> },
}

impl Engine {
    /// Collective, unless the call is small. A small call runs on every rank, so a fault here only goes into `ready`.
    #[inline]
    pub(super) fn reserve(&mut self, need: &Need, ready: &mut Result<()>, lent: &mut Lent) -> Result<Reserved> {
        let for_gpus = need.plan.filter(|plan| plan.is_for_gpus());
        let here = self.reserve_here(need, ready.is_ok(), lent);
        self.note_peak();
        let is_assured = need.workspace.max(need.scratch) <= self.memory.assured && !self.memory.is_wary;
        if is_assured && need.can_go_on && for_gpus.is_none() {
            let [workspace, scratch] = match here {
                Ok(Some(memory)) => memory,
                outcome => {
                    *ready = ready.clone().and(outcome.map(drop));
                    self.take_from_pools(need)?
                }
            };
            return Ok(Reserved::Memory { workspace, scratch, is_agreed: false });
        }
        let here = ready.clone().and(here);
        let is_refused = matches!(here, Ok(None));
        match (self.exchange(&here, [is_refused.into()]), here, for_gpus) {
            (Ok([0]), Ok(Some([workspace, scratch])), _) => {
                Ok(Reserved::Memory { workspace, scratch, is_agreed: true })
            }
            // A GPU has refused memory that it seemed to have.
            (Ok(_), _, plan) => {
                let halved = plan.filter(|_| is_refused).map(|plan| plan.device_bytes() / 2);
                Ok(Reserved::NotOnGpus { cap: halved.or(Some(usize::MAX)) })
            }
            (Err(error), ..) => {
                // A driver's earlier steps have already written to its output, so it cannot start again.
                if let (&Error::OutOfMemory { needed, .. }, false) = (&error, self.memory.in_driver) {
                    self.memory.refused = Some(needed);
                }
                if for_gpus.is_some() {
                    self.fall_back(error).map(|()| Reserved::NotOnGpus { cap: None })
                } else {
                    Err(error)
                }
            }
        }
    }

    /// This rank's workspace and scratch memory; `None` if its GPU has refused the tiles of a plan for GPUs.
    #[inline]
    fn reserve_here(&mut self, need: &Need, is_ready: bool, lent: &mut Lent) -> Result<Option<[*mut u8; 2]>> {
        let is_offloaded = need.plan.is_some_and(Plan::is_for_gpus);
        let on_gpu = need.call.filter(|(_, call)| is_offloaded || is_ready && call.is_resident());
        let Some((schedule, call)) = on_gpu else {
            // The kernel comes first, since a smaller workspace costs less time than a kernel without its buffer.
            if need.plan.is_some() || need.call.is_none() {
                self.cpu.warm_up();
            }
            return match lent.as_deref_mut().filter(|_| need.workspace > 0) {
                Some(lent) => Ok(Some([aligned_within(lent, need.workspace)?, std::ptr::null_mut()])),
                None => self.take_from_pools(need).map(Some),
            };
        };
        if is_offloaded {
            // The pools may have to make way for pinned memory.
            self.memory.assured = RESERVE;
            if !self.memory.in_driver {
                self.memory.scratch.release();
            }
        } else {
            self.accelerator.take_for_resident(call)?;
        }
        // What is lent was sized for the cores' plan, and is out of reach for the copies of operands on the device.
        let fits = |lent: &&mut [MaybeUninit<u8>]| lent.len() >= need.workspace + ALIGN && !call.is_resident();
        let workspace = match lent.as_deref_mut().filter(|lent| need.workspace > 0 && fits(lent)) {
            Some(lent) => aligned_within(lent, need.workspace)?,
            None => {
                self.pinned_workspace(need.workspace).map_or_else(|| self.take_from_pools(need).map(|it| it[0]), Ok)?
            }
        };
        let is_granted = self.reserve_gpu(schedule, call, workspace)?;
        Ok(is_granted.then_some([workspace, std::ptr::null_mut()]))
    }

    #[inline]
    fn take_from_pools(&mut self, &Need { workspace, scratch, .. }: &Need) -> Result<[*mut u8; 2]> {
        let (allowed, memory, gpus) = (self.memory.limit, &mut self.memory, self.pledge.gpus());
        let pinned = gpus.and_then(|gpus| gpus.pinned);
        let workspace = if pinned.is_some() { 0 } else { workspace };
        if !memory.in_driver && memory.pool.held().max(workspace) + memory.scratch.held().max(scratch) > allowed {
            memory.scratch.release();
            if memory.pool.held() + scratch > allowed {
                memory.pool.release();
            }
        }
        if gpus.is_none() {
            self.accelerator.keep_pinned_below(allowed.saturating_sub(workspace.max(memory.pool.held()) + scratch));
        }
        let taken = pinned
            .or_else(|| memory.pool.take(workspace))
            .and_then(|workspace| Some([workspace, memory.scratch.take(scratch)?]));
        taken.ok_or_else(|| Error::OutOfMemory { rank: self.transport.rank(), needed: workspace + scratch, allowed })
    }

    /// Some of the workspace that a driver has reserved.
    pub(super) fn reserved_workspace(&mut self, workspace: usize) -> Result<*mut u8> {
        let memory = self.take_from_pools(&Need { workspace, scratch: 0, plan: None, call: None, can_go_on: true })?;
        self.note_peak();
        Ok(memory[0])
    }

    /// Collective: the maxima of at most five `values`, or else the error of the lowest rank that has one.
    pub(super) fn exchange<T, const COUNT: usize>(
        &mut self,
        own: &Result<T>,
        values: [u64; COUNT],
    ) -> Result<[u64; COUNT]> {
        let mut all = [0; 6];
        all[0] = own.is_err().into();
        all[1..=COUNT].copy_from_slice(&values);
        self.meter.enter(Some(Phase::Waiting));
        let outcome = self.transport.max(&mut all[..=COUNT]);
        self.meter.enter(None);
        if outcome.map(|()| all[0])? != 0 {
            self.agree(own.as_ref().map_err(Error::clone))?;
        }
        Ok(std::array::from_fn(|i| all[i + 1]))
    }

    /// Collective: runs a routine that is made of several products and sums. All its host memory is reserved first, so
    /// that it cannot fail for lack of any once it has begun to write.
    pub(super) fn run_driver(&mut self, wish: Wish, mut ready: Result<()>, body: Body) -> Result<()> {
        let (Wish { scratch, workspace, can_go_on, .. }, whole) = (wish, self.memory.limit);
        let need = Need { workspace, scratch, plan: None, call: None, can_go_on };
        let (memory, unagreed) = match self.reserve(&need, &mut ready, &mut None)? {
            Reserved::Memory { scratch, is_agreed, .. } => (scratch, (!is_agreed).then_some(ready)),
            Reserved::NotOnGpus { .. } => unreachable!("a driver has its GPU already"),
        };
        // A plan that the user has forced is meant for a whole product, and need not fit these.
        let (recipe, own) = (self.machine.recipe.take(), &mut self.memory);
        (own.limit, self.machine.budget.host, own.assured, own.in_driver) =
            (whole - scratch, workspace, workspace.max(RESERVE), true);
        let outcome = body(self, memory, unagreed);
        let own = &mut self.memory;
        (own.limit, self.machine.budget.host, own.assured, own.in_driver) = (whole, whole, RESERVE, false);
        self.machine.recipe = recipe;
        outcome
    }

    /// Collective: runs `attempt`, and again with ever smaller budgets while the system refuses a rank its memory.
    #[inline]
    pub(super) fn in_the_memory_there_is(&mut self, mut attempt: impl FnMut(&mut Engine) -> Result<()>) -> Result<()> {
        let outcome = attempt(self);
        match outcome {
            Err(refusal) if self.memory.refused.is_some() => self.retry(refusal, &mut attempt),
            outcome => outcome,
        }
    }

    #[cold]
    fn retry(&mut self, refusal: Error, attempt: &mut dyn FnMut(&mut Engine) -> Result<()>) -> Result<()> {
        let (whole, mut outcome) = (self.memory.limit, Err(refusal.clone()));
        // What fits the reserve needs no new memory, so a budget below that would not help.
        while let Some(bytes) =
            self.memory.refused.take().map(|bytes| bytes.min(self.memory.limit)).filter(|&bytes| bytes > RESERVE)
        {
            self.memory.release();
            // A rank without any room could not even keep its books, or let MPI keep its own.
            if self.agree(if room::is_exhausted() { Err(refusal.clone()) } else { Ok(()) }).is_err() {
                break;
            }
            (self.memory.limit, self.machine.budget.host) = (bytes / 2, bytes / 2);
            outcome = attempt(self);
        }
        (self.memory.limit, self.machine.budget.host) = (whole, whole);
        match outcome {
            // A forced plan may not fit the smaller budget, which is not one that the user has set.
            Err(Error::Budget { .. }) => return Err(refusal),
            Ok(()) if matches!(refusal, Error::OutOfMemory { rank, .. } if rank == self.transport.rank()) => {
                room::warn()
            }
            _ => {}
        }
        outcome
    }

    /// The bytes of host memory and of GPU memory that are held.
    pub(super) fn held(&self) -> (usize, usize) {
        let (pinned, on_gpu) = self.accelerator.held();
        (self.memory.pool.held() + self.memory.scratch.held() + pinned, on_gpu)
    }

    #[inline]
    fn note_peak(&mut self) {
        let ((host, gpu), stats) = (self.held(), &mut self.meter.stats);
        (stats.peak_bytes_held, stats.peak_gpu_bytes_held) =
            (stats.peak_bytes_held.max(host), stats.peak_gpu_bytes_held.max(gpu));
    }
}

fn aligned_within(lent: &mut [MaybeUninit<u8>], needed: usize) -> Result<*mut u8> {
    let start = lent.as_mut_ptr().cast::<u8>();
    match start.align_offset(ALIGN) {
        skipped if skipped + needed <= lent.len() => Ok(start.wrapping_add(skipped)),
        _ => Err(Error::Budget { needed: needed + ALIGN, allowed: lent.len() }),
    }
}
