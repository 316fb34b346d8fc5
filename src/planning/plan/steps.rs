//! The way that a rank takes through its brick: which blocks it multiplies at each step.
//!
//! All ranks run the same loop nest, so an owner can tell what any brick needs at any step.

use std::ops::Range;

use super::split::round_size;
use super::{Brick, Plan};
use crate::data::dims::Dim::{K, M, N};
use crate::data::dims::{Dim, Operand, PerDim};
use crate::data::index::even_part;
use crate::data::layout::Stairs;

/// The positions of a tile's stored rows and columns.
pub(crate) type Tile = [Range<usize>; 2];

impl Plan {
    /// The loop counters of m, n and k at a step.
    pub(crate) fn counters(&self, step: usize) -> PerDim<usize> {
        let (nest, mut counters) = (&self.nest, PerDim::default());
        if step > 0 {
            let (terms, across) = (nest.turns(K), nest.turns(nest.inner()));
            (counters[K], counters[nest.inner()], counters[nest.outer]) =
                (step % terms, step / terms % across, step / terms / across);
        }
        counters
    }

    /// The positions of `dim` that a brick works on when the loop over `dim` is at `counter`.
    #[inline(always)]
    pub(crate) fn positions(&self, brick: Brick, dim: Dim, counter: usize) -> Range<usize> {
        let split = &self.division.splits[dim];
        if self.nest.turns(dim) == 1 { split.part(brick[dim]) } else { self.tapered(brick, dim, counter) }
    }

    /// The first block of k is taken in parts that double in size. The last of m or n is taken in parts that halve.
    fn tapered(&self, brick: Brick, dim: Dim, counter: usize) -> Range<usize> {
        let (last, taper) = (self.nest.blocks[dim] - 1, self.nest.taper[dim]);
        let (block, from_end) = match dim {
            K => (counter.saturating_sub(taper), counter),
            _ => (counter.min(last), last + taper - counter),
        };
        let block = self.shifted(brick, dim, block);
        let edge = |part: usize| if part == 0 { 0 } else { block.len() >> (taper + 1 - part) };
        let size = if self.division.for_gpus { round_size(block.len() >> taper) } else { 1 };
        let at = |offset: usize| if offset == block.len() { block.end } else { block.start + (offset & !(size - 1)) };
        match dim {
            _ if from_end > taper => block,
            K => at(edge(from_end))..at(edge(from_end + 1)),
            _ => at(block.len() - edge(from_end + 1))..at(block.len() - edge(from_end)),
        }
    }

    /// Whether bricks that need the same tiles of A or B need them at the same steps. An owner then copies a tile out
    /// of its array once, for its GPU and for all readers. Within a node no link suffers from that.
    pub(crate) fn is_in_step(&self) -> bool {
        self.division.for_gpus && self.nodes() == 1
    }

    /// The block of `dim` that a brick takes after `before` others.
    ///
    /// Bricks that need the same tiles start at different blocks, as in Cannon's algorithm, so that all owners send
    /// at once: inputs start with local data, and C ends with it. If a part has several classes, they take turns,
    /// so that the link is evenly loaded. The bricks of a relay group stay in step.
    fn shifted(&self, brick: Brick, dim: Dim, before: usize) -> Range<usize> {
        let (division, split) = (&self.division, &self.division.splits[dim]);
        // A triangle's tiles differ in work, so ranks at different places in it would wait for each other.
        if division.triangular && dim != K {
            return split.block(brick[dim], before);
        }
        let classes = split.classes_per_part();
        let turns = if classes > 1 && split.blocks.is_multiple_of(classes) { classes } else { split.blocks };
        let shift = |other: Dim| match division.groups(other.lacking()) {
            groups if other == dim || groups == 1 || other != K && self.is_in_step() => 0,
            groups => {
                // The owners of an operand with fewer classes come round again sooner.
                let period = division.period(other.lacking(), dim).filter(|_| turns == classes).unwrap_or(turns);
                (brick[other] / division.relays[other.lacking()] + usize::from(other == K)) * period / groups
            }
        };
        let turn = (before + shift(M) + shift(N) + shift(K)) % turns;
        split.block(brick[dim], turn * (split.blocks / turns) + before / turns)
    }

    /// A brick's tile of an operand; `None` if it is empty, or lies outside the triangle of C.
    pub(crate) fn tile(&self, operand: Operand, brick: Brick, counters: PerDim<usize>) -> Option<Tile> {
        let [rows, cols] = self.division.fits[operand].dims;
        let tile = [self.positions(brick, rows, counters[rows]), self.positions(brick, cols, counters[cols])];
        let outside = |stairs: Stairs| stairs.reach(&(0..tile[0].len()), &(0..tile[1].len()))[0].is_empty();
        let skipped = tile[0].is_empty()
            || tile[1].is_empty()
            || operand == Operand::C && self.stairs(tile[0].start, tile[1].start).is_some_and(outside);
        (!skipped).then_some(tile)
    }

    /// The slab of its one tile of C that a brick sends off after `before` others. Relay groups start at different
    /// slabs, so that all owners receive at once.
    pub(crate) fn slab(&self, brick: Brick, before: usize) -> Tile {
        let (division, slabs) = (&self.division, self.division.slabs(&self.nest));
        let first = brick[K] / division.relays[Operand::C] * slabs / division.groups(Operand::C);
        let [rows, cols] = [M, N].map(|dim| division.splits[dim].part(brick[dim]));
        let own = even_part(cols.len(), (first + before) % slabs, slabs);
        [rows, cols.start + own.start..cols.start + own.end]
    }

    /// The triangle of C, if there is one, as it falls on the tile that starts at these positions.
    pub(crate) fn stairs(&self, row: usize, col: usize) -> Option<Stairs<'_>> {
        let (triangle, orders) = (self.problem.triangle?, [M, N].map(|dim| &self.division.splits[dim].order));
        let ((row_class, top), (col_class, left)) = (orders[0].locate(row), orders[1].locate(col));
        Some(Stairs {
            triangle,
            axes: orders.map(|order| &order.axis),
            classes: [row_class, col_class],
            origin: [top, left],
        })
    }

    /// The number of an operand's tile among those that a rank moves, and whether this step moves it.
    pub(crate) fn turn(&self, operand: Operand, (step, counters): (usize, PerDim<usize>)) -> (usize, bool) {
        let (terms, own) = (self.nest.turns(K), if operand == Operand::A { M } else { N });
        match operand {
            Operand::C => (if step == 0 { 0 } else { step / terms }, counters[K] + 1 == terms),
            _ if self.nest.keep[operand] => (counters[own] * terms + counters[K], counters[operand.across()] == 0),
            _ => (step, true),
        }
    }
}
