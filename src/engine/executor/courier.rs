//! Starts and ends the transfers of a call. It stays on the caller's thread, which is the only one to call MPI.

use std::cell::Cell;

use super::arrays::Arrays;
use crate::data::error::{Error, Result};
use crate::planning::schedule::{Address, Buffer, Message, Queue, Task, Window, Work};
use crate::system::stats::{Meter, Phase};
use crate::system::transport::{Token, Transport};

pub(super) struct Courier<'a> {
    transport: &'a mut dyn Transport,
    pub meter: &'a mut Meter,
    pub window: &'a mut Window,
    pub arrays: Arrays<'a>,
    /// In a program, where the target of each seat starts. Its messages touch no other of its arrays.
    pub targets: &'a [Cell<*mut u8>],
    pub rank: usize,
    /// The first fault.
    pub outcome: Result<()>,
    /// The queue of the local task that is running. The tasks behind it must not overtake it.
    pub busy: Option<Queue>,
    /// The transfers that have started and not ended.
    open: usize,
    is_finished: bool,
}

impl<'a> Courier<'a> {
    pub fn new(
        (transport, meter, window): (&'a mut dyn Transport, &'a mut Meter, &'a mut Window),
        arrays: Arrays<'a>,
        outcome: Result<()>,
    ) -> Self {
        let rank = transport.rank();
        Courier {
            transport,
            meter,
            window,
            arrays,
            targets: &[],
            rank,
            outcome,
            busy: None,
            open: 0,
            is_finished: false,
        }
    }

    /// Starts a ready task if it is a transfer or a fence, and says whether it is.
    #[inline(always)]
    pub fn start(&mut self, task: &Task) -> bool {
        let token = [task.accesses[0].buffer.0, task.accesses[1].buffer.0];
        match task.work {
            Work::Fence => self.release(task),
            Work::Send { message, from, skip } => {
                let data = self.outcome.is_ok().then(|| self.bytes(task, from, skip, message.bytes));
                self.count(&message, token, true);
                // SAFETY: the bytes are ours or a checked view's, and the window keeps writers away from
                // them until the token comes back.
                unsafe { self.transport.send(message, data.map(<*mut u8>::cast_const), token) };
            }
            Work::Receive { message, to, skip } => {
                // A GPU that has failed may have taken its memory with it.
                let to = if self.outcome.is_ok() { to } else { self.arrays.on_host(message.operand, to) };
                let data = self.bytes(task, to, skip, message.bytes);
                self.count(&message, token, false);
                // SAFETY: as above, for readers too.
                unsafe { self.transport.receive(message, data, token) };
            }
            _ => return false,
        }
        true
    }

    #[inline]
    fn bytes(&self, task: &Task, address: Address, skip: usize, bytes: usize) -> *mut u8 {
        match (address, self.targets.get(usize::from(task.seat))) {
            (Address::Caller { .. }, Some(target)) => target.get().wrapping_add(skip),
            _ => self.arrays.bytes(address, skip, bytes),
        }
    }

    fn count(&mut self, message: &Message, token: Token, sends: bool) {
        if self.busy.is_none() {
            self.meter.enter(Some(Phase::Waiting));
        }
        self.meter.posted(message, token, sends, self.transport.nodes().are_apart(self.rank, message.peer));
        self.open += 1;
    }

    /// A task that is no transfer has ended.
    #[inline]
    pub fn release(&mut self, task: &Task) {
        task.accesses.iter().for_each(|access| self.window.release(access.buffer));
    }

    pub fn note(&mut self, outcome: Result<()>) {
        if outcome.is_err() && self.outcome.is_ok() {
            self.outcome = outcome;
        }
    }

    fn end_transfers(&mut self, waits: bool) {
        let mut all_intact = true;
        self.transport.advance(waits, &mut |token, intact| {
            token.into_iter().for_each(|buffer| self.window.release(Buffer(buffer)));
            self.meter.landed(token);
            (self.open, all_intact) = (self.open - 1, all_intact && intact);
        });
        if !all_intact {
            self.note(Err(Error::PeerFailed));
        }
    }

    /// Blocks until a transfer may have ended.
    pub fn wait(&mut self) {
        assert!(self.open > 0, "a task waits for a transfer, but none is open");
        self.meter.enter(Some(Phase::Waiting));
        self.end_transfers(true);
    }

    /// Ends and starts what transfers it can, without blocking.
    pub fn poll(&mut self) {
        if self.open > 0 {
            self.end_transfers(false);
        }
        let busy = self.busy;
        let can_start = |task: &Task| Some(task.queue) != busy && (task.is_transfer() || task.work == Work::Fence);
        let is_multiplying = busy == Some(Queue::Products);
        while let Some(task) =
            if is_multiplying { self.window.take(can_start) } else { self.window.take_due(can_start) }
        {
            self.start(&task);
        }
    }

    pub fn has_open(&self) -> bool {
        self.open > 0
    }

    /// Ends the call, after all tasks have ended.
    pub fn finish(&mut self) -> Result<()> {
        self.meter.enter(None);
        self.is_finished = true;
        std::mem::replace(&mut self.outcome, Ok(()))
    }
}

impl Drop for Courier<'_> {
    /// Only a panic leaves a call unfinished. Open transfers may then point into memory that is about to be freed, and
    /// the peers may never complete them. Neither leaving nor waiting is safe, so the process ends.
    fn drop(&mut self) {
        if !self.is_finished {
            if self.transport.ranks() > 1 || self.open > 0 {
                std::process::abort();
            }
            *self.window = Window::default();
        }
    }
}
