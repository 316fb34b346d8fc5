//! How the slots of a split fall into an operand's classes: the index sets that pieces are made of.
//!
//! Sender and receiver derive a share from the same slot by the same walk, so they agree on the
//! order of its indices.

use std::ops::Range;

use smallvec::SmallVec;

use super::step::Indices;
use crate::index::Span;
use crate::layout::Axis;
use crate::plan::Split;

/// The indices of one slot that belong to one class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub slot: usize,
    pub class: usize,
    pub indices: Indices,
    /// The slot's indices in lower classes, and in all.
    pub before: usize,
    pub total: usize,
}

/// The shares of one side of one operand, sorted by slot and class.
#[derive(Clone, Debug, Default)]
pub(super) struct Table(Range<usize>);

#[derive(Debug, Default)]
pub(crate) struct Tables {
    spans: Vec<Span>,
    shares: Vec<Share>,
}

impl Tables {
    pub(super) fn new() -> Tables {
        Tables { spans: Vec::with_capacity(12), shares: Vec::with_capacity(12) }
    }

    /// Keeps what one rank needs: all shares of the parts it `reads`, and any share of the classes it `holds`.
    pub(super) fn add(&mut self, split: &Split, axis: &Axis, reads: &[usize], holds: &[usize]) -> Table {
        let start = self.shares.len();
        let mut found: SmallVec<[(usize, Span); 8]> = SmallVec::new();
        let slots = match reads {
            [] if holds.is_empty() => 0..0,
            [part] if holds.is_empty() => part * split.blocks..(part + 1) * split.blocks,
            _ => 0..split.slots(),
        };
        for slot in slots {
            let (positions, whole) = (split.slot(slot), reads.binary_search(&(slot / split.blocks)).is_ok());
            let total = positions.len();
            // A rank with one class needs only the size of the lower ones.
            let (only, mut before) = (holds.first().filter(|_| !whole && holds.len() == 1), 0);
            found.clear();
            split.order.intersect(positions, axis, |class, span| match only {
                Some(&mine) if class != mine => before += if class < mine { span.size() } else { 0 },
                _ => found.push((class, span)),
            });
            found.sort_by_key(|entry| entry.0);
            for group in found.chunk_by(|a, b| a.0 == b.0) {
                let (class, len) = (group[0].0, group.iter().map(|entry| entry.1.size()).sum());
                if whole || holds.binary_search(&class).is_ok() {
                    let first = self.spans.len();
                    for (_, span) in group {
                        if !self.spans[first..].last_mut().is_some_and(|last| last.absorb(span)) {
                            self.spans.push(*span);
                        }
                    }
                    let indices = Indices { first: first as u32, end: self.spans.len() as u32, len };
                    self.shares.push(Share { slot, class, indices, before, total });
                }
                before += len;
            }
        }
        Table(start..self.shares.len())
    }

    pub(super) fn of_slot(&self, table: &Table, slot: usize) -> &[Share] {
        let shares = &self.shares[table.0.clone()];
        let shares = &shares[shares.partition_point(|share| share.slot < slot)..];
        &shares[..shares.partition_point(|share| share.slot == slot)]
    }

    pub(super) fn get(&self, table: &Table, slot: usize, class: usize) -> Option<&Share> {
        let shares = &self.shares[table.0.clone()];
        shares.binary_search_by_key(&(slot, class), |share| (share.slot, share.class)).ok().map(|at| &shares[at])
    }

    /// The parts, of `blocks` slots each, that have indices of a class.
    pub(super) fn parts_meeting(&self, table: &Table, class: usize, blocks: usize) -> SmallVec<[usize; 4]> {
        let mut parts: SmallVec<[usize; 4]> = self.shares[table.0.clone()]
            .iter()
            .filter(|share| share.class == class)
            .map(|share| share.slot / blocks)
            .collect();
        parts.dedup();
        parts
    }

    pub fn spans(&self, indices: Indices) -> &[Span] {
        &self.spans[indices.first as usize..indices.end as usize]
    }

    /// The first local index, if the indices are one run.
    pub fn run_start(&self, indices: Indices) -> Option<usize> {
        match self.spans(indices) {
            [span] if span.count == 1 => Some(span.local.start),
            _ => None,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&self.spans[..]) + size_of_val(&self.shares[..])
    }
}
