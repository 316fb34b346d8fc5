//! Shows and counts what one rank's schedule does, without running it.

use std::collections::BTreeMap;

use super::task::Access;
use super::{Buffer, Local, Schedule, Sink, Storage, Tables, Task, Work};
use crate::planning::plan::{Arena, Plan};

/// One rank's messages in one product.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Messages sent.
    pub messages_sent: u64,
    /// Messages received.
    pub messages_received: u64,
    /// Bytes sent to each peer.
    pub sent_to: BTreeMap<usize, u64>,
    /// Bytes received from each peer.
    pub received_from: BTreeMap<usize, u64>,
    /// The memory that the schedule itself takes, in bytes.
    pub schedule_bytes: usize,
}

impl Census {
    /// The number of distinct ranks sent to or received from.
    pub fn peers(&self) -> usize {
        self.sent_to.len() + self.received_from.keys().filter(|peer| !self.sent_to.contains_key(peer)).count()
    }
}

/// One thing that a rank does in a product. A `group` is a set of messages that are waited for together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are what their names say")]
pub enum Action {
    /// Starts to send a message. Messages with the same ends and tag match in order.
    #[non_exhaustive]
    Send { peer: usize, tag: u8, group: usize, bytes: usize },
    /// Starts to receive one.
    #[non_exhaustive]
    Receive { peer: usize, tag: u8, group: usize, bytes: usize },
    /// Waits for the open messages of a group.
    #[non_exhaustive]
    Wait { group: usize },
    /// Packs, unpacks, adds or scales.
    #[non_exhaustive]
    Copy { bytes: usize },
    /// Runs a local GEMM of these sizes: m, n and k.
    #[non_exhaustive]
    Multiply { sizes: [usize; 3] },
}

impl Plan {
    /// Hands `sink` the tasks of a rank whose local arrays have no padding. Returns the most bytes that its tables take.
    pub(super) fn write_schedule(&self, rank: usize, arena: Option<&Arena>, sink: &mut dyn Sink) -> usize {
        let stride = |x, array: usize| {
            let layout = self.problem.layout(x);
            Some(layout.cell_shape(layout.cells(rank)[array])[0])
        };
        let (local, mut storage) =
            (Local { rank, message_limit: i32::MAX as usize, stride: &stride, arena }, Storage::default());
        Schedule::Product(self).write(local, &mut storage, sink);
        storage.peak_bytes
    }

    /// Visits what a rank does, without doing it. Returns the most bytes that its index tables take.
    ///
    /// The actions come in the schedule's order, each after the waits that it needs. A real run starts some of them
    /// sooner, as their messages arrive, and one on a GPU also uploads and downloads; [`Plan::list_tasks`] shows both.
    /// The rank's local arrays are taken to have no padding.
    pub fn walk(&self, rank: usize, mut visit: impl FnMut(Action)) -> usize {
        let copy = |elements: usize| Action::Copy { bytes: elements.saturating_mul(self.problem.kind.bytes()) };
        // What the open transfers use, and their groups. A group is named after the last of its buffers.
        let mut open: Vec<(Access, usize)> = Vec::new();
        let table_bytes = self.write_schedule(rank, None, &mut |task: &Task, _: &Tables| {
            let accesses = || task.accesses.into_iter().filter(|access| access.buffer != Buffer::INPUTS);
            let blocks = |held: &Access| accesses().any(|it| it.buffer == held.buffer && it.mode.excludes(held.mode));
            while let Some(&(_, group)) = open.iter().find(|entry| blocks(&entry.0)) {
                visit(Action::Wait { group });
                open.retain(|entry| entry.1 != group);
            }
            let group = accesses().next_back().map_or(0, |access| access.buffer.0 as usize);
            for entry in accesses().filter(|_| task.is_transfer()).map(|access| (access, group)) {
                open.extend((!open.contains(&entry)).then_some(entry));
            }
            visit(match task.work {
                Work::Send { message: it, .. } => Action::Send { peer: it.peer, tag: it.tag(), group, bytes: it.bytes },
                Work::Receive { message: it, .. } => {
                    Action::Receive { peer: it.peer, tag: it.tag(), group, bytes: it.bytes }
                }
                Work::Multiply(multiply) => Action::Multiply { sizes: multiply.size.0 },
                Work::Copy { indices: [rows, cols], .. } => copy(rows.len * cols.len),
                Work::Scale { shape: [rows, cols], .. } => copy(rows.saturating_mul(cols)),
                Work::Mirror { .. } | Work::Kernel | Work::Fence => return,
            })
        });
        while let Some(&(_, group)) = open.first() {
            visit(Action::Wait { group });
            open.retain(|entry| entry.1 != group);
        }
        table_bytes
    }

    /// Walks a rank's schedule and counts its messages, in time proportional to their number.
    pub fn census(&self, rank: usize) -> Census {
        let mut census = Census::default();
        census.schedule_bytes = self.walk(rank, |action| {
            let (count, sums, peer, bytes) = match action {
                Action::Send { peer, bytes, .. } => (&mut census.messages_sent, &mut census.sent_to, peer, bytes),
                Action::Receive { peer, bytes, .. } => {
                    (&mut census.messages_received, &mut census.received_from, peer, bytes)
                }
                _ => return,
            };
            *count += 1;
            *sums.entry(peer).or_default() += bytes as u64;
        });
        census
    }
}
