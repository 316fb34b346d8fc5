//! Finds a call's host memory. This is local; the ranks agree on the outcome afterwards, if the call is large.

use std::mem::MaybeUninit;

use super::Engine;
use crate::error::{Error, Result};
use crate::memory::RESERVE;
use crate::plan::ALIGN;

/// Memory that the caller lends for one call.
pub(crate) type Lent<'a> = Option<&'a mut [MaybeUninit<u8>]>;

impl Engine {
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
        let (memory, ready) = match &mut self.rehearsal {
            Some(rehearsal) => {
                rehearsal.reserve(scratch, workspace);
                (Some(std::ptr::null_mut()), ready)
            }
            None => {
                let ready = ready.and_then(|()| self.cpu.prepare(true, rank, whole));
                (self.pool.take(workspace).and(self.scratch.take(scratch)), ready)
            }
        };
        let memory = memory.ok_or(Error::OutOfMemory { rank, needed, allowed: whole });
        let (memory, unagreed) = match can_go_on && scratch.max(workspace) <= RESERVE && self.faer_assured && !self.wary
        {
            true => (memory?, Some(ready)),
            false => (self.transport.agree(ready.and(memory))?, None),
        };
        self.faer_assured = self.rehearsal.is_none();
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
