//! Finds a call's host memory. This is local; the ranks agree on the outcome afterwards, if the call is large.

use std::mem::MaybeUninit;

use super::Engine;
use crate::error::{Error, Result};
use crate::memory::{RESERVE, room};
use crate::plan::ALIGN;

/// Memory that the caller lends for one call.
pub(crate) type Lent<'a> = Option<&'a mut [MaybeUninit<u8>]>;

impl Engine {
    /// Collective: runs `attempt`, and again with ever smaller budgets while the system refuses a rank its memory.
    #[inline]
    pub(super) fn in_the_memory_there_is(&mut self, mut attempt: impl FnMut(&mut Engine) -> Result<()>) -> Result<()> {
        let outcome = attempt(self);
        match outcome {
            Err(refusal) if self.refused.is_some() => self.retry(refusal, &mut attempt),
            outcome => outcome,
        }
    }

    #[cold]
    fn retry(&mut self, refusal: Error, attempt: &mut dyn FnMut(&mut Engine) -> Result<()>) -> Result<()> {
        let (whole, mut outcome) = (self.limit, Err(refusal.clone()));
        // What fits the reserve needs no new memory, so a budget below that would not help.
        while let Some(bytes) = self.refused.take().map(|bytes| bytes.min(self.limit)).filter(|&bytes| bytes > RESERVE)
        {
            self.pool.release();
            self.scratch.release();
            // A rank without any room could not even keep its books, or let MPI keep its own.
            if self.agree(if room::is_exhausted() { Err(refusal.clone()) } else { Ok(()) }).is_err() {
                break;
            }
            (self.limit, self.machine.budget.host) = (bytes / 2, bytes / 2);
            outcome = attempt(self);
        }
        (self.limit, self.machine.budget.host) = (whole, whole);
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

    /// Takes note of an error on which the ranks have agreed while they reserved memory.
    pub(super) fn note_refusal(&mut self, error: &Error) {
        // A driver's earlier steps have already written to its output.
        if let (&Error::OutOfMemory { needed, .. }, false) = (error, self.lending) {
            self.refused = Some(needed);
        }
    }

    /// The workspace: the caller's if it is lent, else the pool's.
    pub(super) fn reserve(&mut self, needed: usize, lent: &mut Lent) -> Result<*mut u8> {
        let allowed = self.limit;
        if !self.lending && self.scratch.held() + needed.max(self.pool.held()) > allowed {
            self.scratch.release();
        }
        let Some(lent) = lent.as_deref_mut().filter(|_| needed > 0) else {
            self.accelerator.keep_pinned_below(allowed.saturating_sub(needed.max(self.pool.held())));
            return self.pool.take(needed).ok_or_else(|| Error::OutOfMemory {
                rank: self.transport.rank(),
                needed,
                allowed,
            });
        };
        let start = lent.as_mut_ptr().cast::<u8>();
        match start.align_offset(ALIGN) {
            skipped if skipped + needed <= lent.len() => Ok(start.wrapping_add(skipped)),
            _ => Err(Error::Budget { needed: needed + ALIGN, allowed: lent.len() }),
        }
    }

    /// Collective: runs a routine that is made of several products and sums. All its memory is reserved first, so
    /// that it cannot fail for lack of any once it has begun to write. `body` gets `scratch` bytes of its own, and
    /// its calls are planned for at most `workspace` more.
    ///
    /// A routine that `can_go_on` after a fault needs no agreement if it is small. `body` then gets `ready`.
    pub fn with_scratch<T>(
        &mut self,
        [scratch, workspace]: [usize; 2],
        (ready, can_go_on): (Result<()>, bool),
        body: impl FnOnce(&mut Engine, *mut u8, Option<Result<()>>) -> Result<T>,
    ) -> Result<T> {
        let (whole, rank, needed) = (self.limit, self.transport.rank(), scratch + workspace);
        debug_assert!(needed <= whole);
        if self.pool.held().max(workspace) + self.scratch.held().max(scratch) > whole {
            self.pool.release();
            self.scratch.release();
        }
        let memory = match &mut self.rehearsal {
            Some(rehearsal) => {
                rehearsal.reserve(scratch, workspace);
                Some(std::ptr::null_mut())
            }
            None => {
                self.cpu.warm_up();
                self.pool.take(workspace).and(self.scratch.take(scratch))
            }
        };
        let memory = memory.ok_or(Error::OutOfMemory { rank, needed, allowed: whole });
        let (memory, unagreed) = match can_go_on && scratch.max(workspace) <= RESERVE && !self.wary {
            true => (memory?, Some(ready)),
            false => (self.transport.agree(ready.and(memory)).inspect_err(|error| self.note_refusal(error))?, None),
        };
        // A plan that the user has forced is meant for a whole product, and need not fit these.
        let recipe = self.machine.recipe.take();
        (self.limit, self.machine.budget.host, self.assured) = (whole - scratch, workspace, workspace.max(RESERVE));
        self.lending = true;
        self.note_peak();
        let outcome = body(self, memory, unagreed);
        (self.limit, self.machine.budget.host, self.assured) = (whole, whole, RESERVE);
        (self.machine.recipe, self.lending) = (recipe, false);
        outcome
    }

    /// The bytes of host memory and of GPU memory that are held.
    pub(super) fn held(&self) -> (usize, usize) {
        let (pinned, on_gpu) = self.accelerator.held();
        (self.pool.held() + self.scratch.held() + pinned, on_gpu)
    }

    pub(super) fn note_peak(&mut self) {
        let ((host, gpu), stats) = (self.held(), &mut self.meter.stats);
        (stats.peak_bytes_held, stats.peak_gpu_bytes_held) =
            (stats.peak_bytes_held.max(host), stats.peak_gpu_bytes_held.max(gpu));
    }
}
