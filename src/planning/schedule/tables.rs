//! How a block of one dimension falls into an operand's classes: the index sets that pieces are made of.
//!
//! Sender and receiver derive a set from the same block by the same walk, so they agree on the order of its
//! indices. Sets are made when they are first needed, and all are forgotten when they outgrow their budget.

use std::collections::HashMap;
use std::ops::Range;

use super::task::Indices;
use crate::data::dims::{Operand, PerOperand};
use crate::data::index::{Span, overlap};
use crate::data::layout::Axis;
use crate::planning::plan::Order;

/// The stored rows (0) or columns (1) of an operand, against the order of their dimension.
#[derive(Clone, Copy, Debug)]
pub(super) struct AxisOrder<'a> {
    pub name: (Operand, u8),
    pub axis: &'a Axis,
    pub order: &'a Order,
    /// The axis is the one that sorts the dimension.
    pub follows: bool,
}

/// The indices of one block that belong to one class.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub class: usize,
    pub indices: Indices,
    /// The block's indices in earlier classes.
    pub before: usize,
}

/// A side, a block, and the one class that is wanted of it, if not all.
type Key = ((Operand, u8), Range<usize>, Option<usize>);

type Latest = (Range<usize>, Range<usize>);

#[derive(Debug, Default)]
pub(crate) struct Tables {
    spans: Vec<Span>,
    shares: Vec<Share>,
    /// The shares that took a walk to find.
    known: HashMap<Key, Range<usize>, lru::DefaultHasher>,
    /// For each side, the block that was last asked for, and its shares.
    latest: PerOperand<[Option<Latest>; 2]>,
    found: Vec<(usize, Span)>,
}

impl Tables {
    pub(super) fn with_room_for(spans: usize) -> Option<Tables> {
        let mut tables = Tables::default();
        tables.spans.try_reserve_exact(spans).ok().map(|()| tables)
    }

    pub(super) fn span_count(&self) -> usize {
        self.spans.len()
    }

    /// A copy of an index set of `other`.
    pub(super) fn adopt(&mut self, other: &Tables, indices: Indices) -> Indices {
        let first = self.spans.len() as u32;
        self.spans.extend_from_slice(other.spans(indices));
        Indices { first, end: self.spans.len() as u32, ..indices }
    }

    pub(super) fn clear(&mut self) {
        self.spans.clear();
        self.shares.clear();
        self.known.clear();
        self.latest = PerOperand::default();
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.spans[..])
            + size_of_val(&self.shares[..])
            + self.known.len() * size_of::<(Key, Range<usize>)>()
    }

    /// One run of indices.
    pub(super) fn run(&mut self, span: Span) -> Indices {
        self.spans.push(span);
        Indices { first: self.spans.len() as u32 - 1, end: self.spans.len() as u32, len: span.len }
    }

    /// All rows and columns of an array.
    pub(super) fn whole(&mut self, shape: [usize; 2]) -> [Indices; 2] {
        shape.map(|len| self.run(Span::run(0, 0, len)))
    }

    /// The numbers of all shares of a block.
    #[inline]
    pub(super) fn shares(&mut self, side: &AxisOrder, block: &Range<usize>) -> Range<usize> {
        let (operand, which) = (side.name.0, usize::from(side.name.1));
        if self.latest[operand][which].as_ref().is_none_or(|latest| latest.0 != *block) {
            self.latest[operand][which] = Some((block.clone(), self.find_shares(side, block)));
        }
        self.latest[operand][which].as_ref().map_or(0..0, |latest| latest.1.clone())
    }

    fn find_shares(&mut self, side: &AxisOrder, block: &Range<usize>) -> Range<usize> {
        if !side.follows {
            return self.walk(side, block, None);
        }
        let start = self.shares.len();
        side.order.for_each_class(block, |class, locals, before| {
            let indices = self.run(Span::run(before, locals.start, locals.len()));
            self.shares.push(Share { class, indices, before });
        });
        start..self.shares.len()
    }

    /// What a block has of one class. `alone` says that the rank will ask for no other class of this block.
    pub(super) fn share_of(
        &mut self,
        side: &AxisOrder,
        block: &Range<usize>,
        class: usize,
        alone: bool,
    ) -> Option<Share> {
        let latest = self.latest[side.name.0][usize::from(side.name.1)].clone().filter(|latest| latest.0 == *block);
        if latest.is_some() || !side.follows {
            let numbers = latest.map_or_else(|| self.walk(side, block, alone.then_some(class)), |latest| latest.1);
            let shares = &self.shares[numbers];
            let seat = |class: usize| if side.follows { side.order.seat(class) } else { class };
            return shares.binary_search_by_key(&seat(class), |share| seat(share.class)).ok().map(|at| shares[at]);
        }
        let positions = side.order.positions(class);
        let common = Some(overlap(&positions, block)).filter(|common| !common.is_empty())?;
        let before = common.start - block.start;
        Some(Share {
            class,
            indices: self.run(Span::run(before, common.start - positions.start, common.len())),
            before,
        })
    }

    fn walk(&mut self, side: &AxisOrder, block: &Range<usize>, only: Option<usize>) -> Range<usize> {
        let key = (side.name, block.clone(), only);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let (start, mut before) = (self.shares.len(), 0);
        self.found.clear();
        side.order.intersect(block, side.axis, |class, span| match only {
            Some(wanted) if class != wanted => before += if class < wanted { span.size() } else { 0 },
            _ => self.found.push((class, span)),
        });
        self.found.sort_unstable_by_key(|(class, span)| (*class, span.tile.start));
        for group in self.found.chunk_by(|a, b| a.0 == b.0) {
            let (first, len) = (self.spans.len(), group.iter().map(|entry| entry.1.size()).sum());
            for (_, span) in group {
                if !self.spans[first..].last_mut().is_some_and(|last| last.absorb(span)) {
                    self.spans.push(*span);
                }
            }
            let indices = Indices { first: first as u32, end: self.spans.len() as u32, len };
            self.shares.push(Share { class: group[0].0, indices, before });
            before += len;
        }
        self.known.entry(key).or_insert(start..self.shares.len()).clone()
    }

    pub(super) fn share(&self, number: usize) -> Share {
        self.shares[number]
    }

    pub fn spans(&self, indices: Indices) -> &[Span] {
        &self.spans[indices.first as usize..indices.end as usize]
    }

    /// The first local index, if the indices are one run.
    pub(super) fn run_start(&self, indices: Indices) -> Option<usize> {
        match self.spans(indices) {
            [span] if span.count == 1 => Some(span.local.start),
            _ => None,
        }
    }
}
