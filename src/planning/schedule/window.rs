//! The tasks of a schedule that have been written but have not started, and which of them are ready.
//!
//! The uses of a buffer are counted as they are admitted and as they end. Uses that may run side by side get the
//! same *ticket*: the number of uses before the first of them. A task is ready when, for each of its buffers, that
//! many have ended. So admitting a task and finding a ready one take constant time, however many peers a rank has.
//!
//! A task only ever waits for earlier ones. So a schedule that ends when it is run in order ends in a window of any size.

use std::collections::VecDeque;

use super::task::{Buffer, Mode, QUEUES, Task, Work};

#[derive(Clone, Copy, Debug, Default)]
struct Uses {
    admitted: u64,
    ended: u64,
    /// Those of the last use.
    ticket: u64,
    mode: Mode,
}

#[derive(Debug, Default)]
pub(crate) struct Window {
    buffers: Vec<Uses>,
    queues: [VecDeque<(Task, [u64; 3])>; QUEUES],
    /// A bit for each queue that has a task.
    occupied: u32,
    len: usize,
    products: usize,
    /// Receives wait for a product to start, or for a time when nothing else can. MPI may copy a whole message from
    /// within the node as its receive starts, and workers that have not been given their product would idle meanwhile.
    pub receives_last: bool,
}

impl Window {
    /// The memory that a task takes here, with the slack of a growing queue.
    pub const TASK_BYTES: usize = 2 * size_of::<(Task, [u64; 3])>();

    /// Takes the next task of a schedule. True if it should start at once, and has not been kept.
    ///
    /// A product on the cores is always kept, so that the transfers which follow it in the schedule can start before it.
    #[inline]
    pub fn admit(&mut self, task: &Task) -> bool {
        let tickets = self.tickets(task);
        let queue = task.queue_number();
        if self.occupied & 1 << queue == 0 && !task.is_long() && !self.puts_off(task) && self.is_ready(task, &tickets) {
            return true;
        }
        self.queues[queue].push_back((*task, tickets));
        self.occupied |= 1 << queue;
        self.count(task, 1);
        false
    }

    #[inline]
    fn puts_off(&self, task: &Task) -> bool {
        self.receives_last && matches!(task.work, Work::Receive { .. })
    }

    /// Counts the next task's uses of its buffers, without keeping it.
    #[inline(always)]
    pub fn tickets(&mut self, task: &Task) -> [u64; 3] {
        let mut tickets = [0; 3];
        // The inputs are only ever read, so their ticket is always 0.
        for (access, ticket) in task.accesses.iter().zip(&mut tickets).filter(|it| it.0.buffer != Buffer::INPUTS) {
            let number = access.buffer.0 as usize;
            if number >= self.buffers.len() {
                self.buffers.resize(number + 1, Uses::default());
            }
            let uses = &mut self.buffers[number];
            *ticket = if uses.mode.excludes(access.mode) { uses.admitted } else { uses.ticket };
            (uses.ticket, uses.mode, uses.admitted) = (*ticket, access.mode, uses.admitted + 1);
        }
        tickets
    }

    #[inline]
    pub fn is_ready(&self, task: &Task, tickets: &[u64; 3]) -> bool {
        task.accesses
            .iter()
            .zip(tickets)
            .all(|(access, &ticket)| ticket == 0 || self.buffers[access.buffer.0 as usize].ended >= ticket)
    }

    #[inline]
    fn count(&mut self, task: &Task, change: isize) {
        self.len = self.len.wrapping_add_signed(change);
        if matches!(task.work, Work::Multiply(_)) {
            self.products = self.products.wrapping_add_signed(change);
        }
    }

    /// Removes the most urgent of the ready tasks that the caller `can_start`.
    #[inline]
    pub fn take(&mut self, mut can_start: impl FnMut(&Task) -> bool) -> Option<Task> {
        let mut rest = self.occupied;
        while rest != 0 {
            let queue = rest.trailing_zeros() as usize;
            rest &= rest - 1;
            if self.queues[queue].front().is_some_and(|(task, tickets)| self.is_ready(task, tickets) && can_start(task))
            {
                let (task, _) = self.queues[queue].pop_front()?;
                self.occupied &= !(u32::from(self.queues[queue].is_empty()) << queue);
                self.count(&task, -1);
                return Some(task);
            }
        }
        None
    }

    /// The same, but never a receive that is put off.
    #[inline]
    pub fn take_due(&mut self, mut can_start: impl FnMut(&Task) -> bool) -> Option<Task> {
        let all = !self.receives_last;
        self.take(|task| (all || !matches!(task.work, Work::Receive { .. })) && can_start(task))
    }

    /// A task that used this buffer has ended.
    #[inline]
    pub fn release(&mut self, buffer: Buffer) {
        if buffer != Buffer::INPUTS {
            self.buffers[buffer.0 as usize].ended += 1;
        }
    }

    /// Whether all tasks that use a buffer have ended.
    pub fn is_idle(&self, buffer: Buffer) -> bool {
        self.buffers.get(buffer.0 as usize).is_none_or(|uses| uses.admitted == uses.ended)
    }

    /// The tasks that have not started.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The local products among them.
    pub fn products(&self) -> usize {
        self.products
    }
}
