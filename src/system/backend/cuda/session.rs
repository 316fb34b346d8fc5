//! The [`Offloader`] of one call.

use super::Gpu;
use super::device::Bound;
use super::driver::Outcome;
use super::memory::Allocation;
use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::error::Result;
use crate::planning::plan::{Arena, Place};
use crate::planning::schedule::{Buffer, Task};
use crate::system::backend::{Host, Offloader, Order};

/// Keeps the device's context current, and leaves nothing in flight when it is dropped.
pub(crate) struct Session<'a> {
    pub(super) gpu: &'a mut Gpu,
    pub(super) is_finished: bool,
    pub(super) _bound: Bound,
}

impl Session<'_> {
    /// After a fault the schedule goes on receiving into the workspace, so the device must let go of it at once.
    fn checked<T>(&mut self, outcome: Outcome<T>) -> Result<T> {
        Ok(outcome.inspect_err(|_| drop(self.gpu.queue.drain()))?)
    }
}

impl Offloader for Session<'_> {
    fn arena(&self) -> (Arena, *mut u8) {
        (self.gpu.arena, self.gpu.tiles.as_ref().map_or(std::ptr::dangling_mut(), Allocation::ptr))
    }

    fn places(&self, call: &Call) -> Result<PerOperand<Place>> {
        Ok(self.gpu.places(call)?)
    }

    unsafe fn start(&mut self, task: &Task, order: &Order, host: &mut Host) -> Result<()> {
        // SAFETY: the caller's promise.
        let outcome = unsafe { self.gpu.queue.start(task, order, host) };
        self.checked(outcome)
    }

    fn advance(&mut self, host: &mut Host) -> Result<bool> {
        let outcome = self.gpu.queue.advance(host);
        self.checked(outcome)
    }

    fn freed(&mut self) -> &mut Vec<Buffer> {
        &mut self.gpu.queue.streams.tracks.freed
    }

    fn is_busy(&self) -> bool {
        self.is_staging() || self.gpu.queue.streams.tracks.holds_buffers()
    }

    fn is_staging(&self) -> bool {
        self.gpu.queue.is_staging()
    }

    fn finish(&mut self) -> Result<()> {
        self.is_finished = true;
        Ok(self.gpu.queue.drain()?)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.is_finished {
            let _ = self.finish();
        }
        self.freed().clear();
    }
}
