//! What products and redistributions share: finding a schedule, reserving memory, and running.

use std::mem::MaybeUninit;
use std::rc::Rc;

use num_complex::Complex64;

use super::Context;
use super::cache::Key;
use super::device::is_resident;
use crate::backend::{Backend, Memory};
use crate::error::{Error, Result};
use crate::memory::RESERVE;
use crate::pipeline::{Call, Pipeline};
use crate::plan::{ALIGN, Planner};
use crate::schedule::Schedule;
use crate::stats::Phase;

/// Memory that the caller lends for one call.
pub(crate) type Lent<'a> = Option<&'a mut [MaybeUninit<u8>]>;

impl Context {
    /// Finds the faults that only this rank can see, in the operands from `first` on.
    pub(super) fn check_views(&self, call: &Call, first: usize) -> Result<()> {
        (first..3).try_for_each(|x| call.views[x].check(["a", "b", "c"][x], self.rank()))
    }

    /// Handles the calls that move nothing: C is empty, or only scaled. `vanishes` says that the term in alpha is zero.
    pub(super) fn scale_only(&mut self, call: &Call, vanishes: bool) -> Option<Result<()>> {
        let c = call.views[2];
        if c.shape().contains(&0) || vanishes && call.beta == Complex64::ONE {
            return Some(Ok(()));
        }
        vanishes.then(|| {
            self.check_views(call, 2)?;
            if !is_resident(c) {
                return scale_view(&mut self.cpu, call);
            }
            self.accelerator.reserve_for_resident(call, 2, None)?;
            self.accelerator.drive(&mut self.cpu, &mut self.meter, Some(&[c]), Ok(()), |backend, _, ready| {
                ready.and_then(|()| scale_view(backend, call))
            })
        })
    }

    pub(super) fn schedule(&mut self, key: Key) -> Result<Rc<Schedule>> {
        if let Some(schedule) = self.cache.get(&key) {
            return Ok(schedule);
        }
        self.meter.enter(Some(Phase::Planning));
        let schedule = match &key {
            &Key::Product { ref problem, budget, device } => Planner { budget, device, ..self.planner }
                .plan(problem)
                .map(|plan| Schedule::product(plan.into(), self.rank())),
            Key::Transfer(problem) => Schedule::transfer(problem, self.rank(), self.planner.budget),
        };
        self.meter.enter(None);
        let schedule = Rc::new(schedule?);
        self.meter.stats.plans_made += 1;
        self.cache.insert(key, schedule.clone());
        Ok(schedule)
    }

    /// Host workspace: the caller's if it is lent, else the pool's.
    pub(super) fn reserve(&mut self, needed: usize, lent: Lent) -> Result<*mut u8> {
        let Some(lent) = lent.filter(|_| needed > 0) else {
            self.accelerator.keep_pinned_below(self.planner.budget.saturating_sub(needed.max(self.pool.held())));
            return self.pool.take(needed).ok_or(Error::OutOfMemory {
                rank: self.rank(),
                needed,
                allowed: self.planner.budget,
            });
        };
        let start = lent.as_mut_ptr().cast::<u8>();
        match start.align_offset(ALIGN) {
            skipped if skipped + needed <= lent.len() => Ok(start.wrapping_add(skipped)),
            _ => Err(Error::Budget { needed: needed + ALIGN, allowed: lent.len() }),
        }
    }

    /// Reserves memory, makes sure that all ranks have it, and runs a schedule that was made for the CPU.
    /// A rank whose operands lie in GPU memory does its share there.
    pub(super) fn run(&mut self, schedule: &Schedule, call: &Call, lent: Lent) -> Result<()> {
        let needed = schedule.workspace_bytes();
        let workspace = self.reserve(needed, lent);
        let on_gpu = call.views.into_iter().any(is_resident);
        let mut ready = self.check_views(call, 0).and(workspace.as_ref().map(drop).map_err(Error::clone));
        if on_gpu && ready.is_ok() {
            ready = self.accelerator.reserve_for_resident(call, 0, schedule.plan().map(AsRef::as_ref));
        } else if schedule.plan().is_some() && ready.is_ok() {
            ready = self.cpu.prepare(false, self.rank(), self.planner.budget);
        }
        if needed > RESERVE || self.options.check_arguments {
            self.meter.enter(Some(Phase::Waiting));
            self.transport.agree(ready.clone()).inspect_err(|_| self.meter.enter(None))?;
        }
        // A small call has no agreement. A rank with a fault still runs it, in the reserve, so that the others do not hang.
        let workspace = workspace.or_else(|_| self.reserve(needed, None))?;
        // SAFETY: the workspace has the size needed, and `ready` tells whether the views passed their check.
        unsafe { self.execute(schedule, call, workspace, on_gpu, ready) }
    }

    /// Runs a schedule: on this rank's GPU if `on_gpu` is set and it has one.
    ///
    /// # Safety
    /// As for [`Pipeline::run`]. For the GPU, its memory has been reserved too.
    pub(super) unsafe fn execute(
        &mut self,
        schedule: &Schedule,
        call: &Call,
        workspace: *mut u8,
        on_gpu: bool,
        ready: Result<()>,
    ) -> Result<()> {
        self.note_peak();
        let (message_limit, transport) = (self.message_limit(), &mut *self.transport);
        let views = on_gpu.then_some(&call.views[..]);
        self.accelerator.drive(&mut self.cpu, &mut self.meter, views, ready, |backend, meter, ready| {
            // SAFETY: the caller's promise.
            unsafe { Pipeline { transport, backend, meter, workspace, message_limit }.run(schedule, call, ready) }
        })
    }

    pub(super) fn message_limit(&self) -> usize {
        self.options.count_limit.unwrap_or(i32::MAX as usize)
    }

    pub(super) fn note_peak(&mut self) {
        let (now, stats) = (self.stats(), &mut self.meter.stats);
        stats.peak_bytes_held = stats.peak_bytes_held.max(now.bytes_held);
        stats.peak_gpu_bytes_held = stats.peak_gpu_bytes_held.max(now.gpu_bytes_held);
    }
}

/// Multiplies C by beta. Its view has been checked.
fn scale_view(backend: &mut dyn Backend, call: &Call) -> Result<()> {
    let c = call.views[2];
    let scaled = c.layout.cells(c.rank).iter().zip(&c.arrays).try_for_each(|(&cell, &array)| {
        // SAFETY: the view's maker answers for the memory.
        unsafe { backend.scale(call.kind, array, Memory::Caller(c.location), c.layout.cell_shape(cell), call.beta) }
    });
    scaled.and(backend.finish())
}
