//! The plan of a redistribution, `to = op(from)`: one stream, whose tiles are blocks of the target's own cells.

use super::buffers::{ALIGN, Buffers, aligned};
use super::machine::{Budget, Machine};
use super::split::{Order, Split};
use crate::data::error::Result;
use crate::data::layout::{Layout, Triangle};
use crate::data::nodes::Nodes;
use crate::data::scalar::{Kind, Op};

/// A tile of this size stays in cache from packing to unpacking.
const TILE_BYTES: usize = 256 << 10;
/// Tiles grow until their pieces are this large, so that messages stay efficient.
const PIECE_BYTES: usize = 128 << 10;
const SMALLEST_TILE: usize = 64;
/// Tiles are rectangles. Between nodes a triangle goes in strips, so that little of the rest goes with it.
const STRIPS: usize = 8;
const NARROWEST_STRIP: usize = 40;
/// How many tiles the messages run ahead of the unpacking.
pub(crate) const TRANSFER_DEPTH: usize = 2;

#[derive(Debug)]
pub(crate) struct Transfer<'a> {
    pub kind: Kind,
    pub from: &'a Layout,
    pub op: Op,
    pub to: &'a Layout,
    /// The part of the target that is written, if not all.
    pub triangle: Option<Triangle>,
    pub nodes: Nodes,
    pub budget: Budget,
    /// It is over too soon to be timed.
    pub is_small: bool,
    /// `None` if every element is on its rank already.
    pub tiling: Option<Tiling>,
}

#[derive(Debug)]
pub(crate) struct Tiling {
    /// The target's rows and columns, with a part for each class.
    pub splits: [Split; 2],
    /// In each round every rank fills one tile.
    pub rounds: usize,
    pub buffers: Buffers,
    /// The ranks of one node that hold copies of a cell relay its tiles to each other.
    pub relayed: bool,
    /// Each of them unpacks only some columns, and passes those on from its target to the others' targets.
    pub in_place: bool,
}

impl<'a> Transfer<'a> {
    pub fn new(
        machine: &Machine,
        kind: Kind,
        (from, op): (&'a Layout, Op),
        to: &'a Layout,
        triangle: Option<Triangle>,
    ) -> Result<Self> {
        let (rows, cols) = to.shape();
        let is_small = machine.is_quick_to_copy(kind, rows as f64 * cols as f64);
        let (nodes, budget) = (machine.nodes.clone(), machine.budget);
        let mut transfer = Transfer { kind, from, op, to, triangle, nodes, budget, is_small, tiling: None };
        if op == Op::Plain && from == to {
            return Ok(transfer);
        }
        let (element, ring, budget) = (kind.bytes(), TRANSFER_DEPTH + 1, machine.budget.for_workspace());
        let mut splits = to.axes.each_ref().map(|axis| Split::new(Order::new(axis.clone()), axis.classes(), true));
        let [rows, cols] = splits.each_ref().map(|split| split.longest_part.max(1));
        let sources = from.axes[0].classes().saturating_mul(from.axes[1].classes()).min(from.ranks());
        // For a GPU each piece is a call, and no cache holds it. Alone, it needs no buffers either.
        let wanted = if machine.has_gpus() { usize::MAX } else { TILE_BYTES.max(sources * PIECE_BYTES) };
        let is_alone = machine.has_gpus() && machine.ranks() == 1;
        let room = if is_alone { wanted } else { wanted.min(budget / (2 * ring) / ALIGN * ALIGN) / element };
        let room = room.max(SMALLEST_TILE);
        if rows.saturating_mul(cols) > room {
            // Whole columns copy fastest, but a transposition needs long runs both ways.
            let height = rows.min(if op.transposes() { room.isqrt().max(room / cols) } else { room });
            splits[0].blocks = rows.div_ceil(height);
            splits[1].blocks = cols.div_ceil(room / rows.div_ceil(splits[0].blocks));
        }
        if triangle.is_some() && machine.nodes.count() > 1 {
            splits[1].blocks = splits[1].blocks.max(STRIPS.min(cols / NARROWEST_STRIP));
        }
        let tile = splits.iter().map(|split| split.longest_block(split.blocks)).product();
        let rounds = to.most_cells() * splits[0].blocks * splits[1].blocks;
        let buffers = Buffers {
            bytes: aligned(tile, element),
            packed: ring.min(rounds),
            lanes: ring.min(rounds + 1),
            ..Buffers::default()
        };
        let buffers = if is_alone { Buffers::default() } else { buffers };
        if buffers.total() > budget {
            return Err(machine.budget.too_small(buffers.total()));
        }
        let relayed = transfer.can_relay() && machine.nodes.count() > 1;
        transfer.tiling = Some(Tiling { splits, rounds, buffers, relayed, in_place: false });
        Ok(transfer)
    }

    /// Whether ranks of one node may want the same tiles.
    fn can_relay(&self) -> bool {
        self.to.replicas() > self.from.replicas() && self.nodes.largest() > 1
    }

    /// For a plain copy whose target has no gaps between its columns. Says whether the tiles are now relayed in place.
    pub fn relay_in_place(&mut self) -> bool {
        let can_relay = self.can_relay();
        let tiling = self.tiling.as_mut().filter(|it| can_relay && self.op == Op::Plain && it.splits[0].blocks == 1);
        tiling.map(|it| (it.relayed, it.in_place) = (true, true)).is_some()
    }

    /// Joins the tiles of a cell into at most so many strips, which take less time to count. Returns how many each stands for.
    pub fn coarsen(&mut self, strips: usize) -> usize {
        let Some(Tiling { splits, rounds, buffers, .. }) = &mut self.tiling else { return 1 };
        let tiles = splits[0].blocks.saturating_mul(splits[1].blocks);
        if tiles <= strips {
            return 1;
        }
        (splits[0].blocks, splits[1].blocks, *rounds) = (1, strips, self.to.most_cells() * strips);
        buffers.bytes = aligned(splits[0].longest_block(1) * splits[1].longest_block(strips), self.kind.bytes());
        tiles.div_ceil(strips)
    }

    pub fn workspace_bytes(&self) -> usize {
        self.tiling.as_ref().map_or(0, |tiling| tiling.buffers.total())
    }
}
