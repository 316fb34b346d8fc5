//! The buffers that a strategy needs. The planner and the schedule both go by this, so the stated
//! peak is the true one.

use super::division::Division;
use super::problem::{K, Operand};
use super::strategy::Nest;

/// Buffers start on cache lines.
pub(crate) const ALIGN: usize = 64;

/// One operand's share of the workspace: three rings of equal buffers, each large enough for a tile.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Buffers {
    /// The size of one buffer.
    pub bytes: usize,
    /// Tiles that GEMM reads or writes.
    pub tiles: usize,
    /// Tiles as packed pieces, on their way in (A, B) or out (C).
    pub transit: usize,
    /// Pieces of this rank's own data, on their way out (A, B) or in (C).
    pub lanes: usize,
    /// Other ranks' terms of this rank's slice of a staged C tile: none or one.
    pub relay: usize,
    /// A tile's packed pieces, side by side, are the tile itself; so it needs no transit buffer.
    pub landing: bool,
    /// Every tile lies within one cell.
    pub whole: bool,
    /// A tile that this rank holds may be used where it is.
    pub may_borrow: bool,
}

impl Buffers {
    pub fn total(&self) -> usize {
        self.bytes.saturating_mul(self.tiles.saturating_add(self.transit + self.lanes + self.relay))
    }
}

/// The whole workspace.
pub(crate) fn total(buffers: &[Buffers; 3]) -> usize {
    buffers.iter().fold(0, |sum, buffers| sum.saturating_add(buffers.total()))
}

/// What the block count of one axis means for the operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub blocks: usize,
    pub longest: usize,
    pub pure: bool,
}

impl Division<'_> {
    pub fn cut(&self, dim: usize, blocks: usize) -> Cut {
        Cut { blocks, longest: self.splits[dim].longest_block(blocks), pure: self.splits[dim].is_pure(blocks) }
    }

    /// `lag` is the number of steps by which the back end may trail the schedule.
    pub fn buffers(&self, operand: Operand, cuts: &[Cut; 3], nest: &Nest, staged: bool, lag: usize) -> Buffers {
        let fit = &self.fits[operand];
        let [rows, cols] = fit.dims.map(|dim| cuts[dim]);
        let one_class = [0, 1].map(|side| fit.single[side] || fit.follows[side] && [rows, cols][side].pure);
        let whole = one_class == [true; 2];
        let reduced = self.shape.grid[K] > 1;
        // Copies of a replicated C must add their terms in one order; and a back end that trails
        // must not write where other ranks' terms are being added.
        let may_borrow = !(staged || operand == Operand::C && (fit.replicated || reduced && lag > 0));
        let travels = fit.travels || staged;
        if !travels && whole && fit.follows == [true; 2] && may_borrow {
            return Buffers { landing: true, whole, may_borrow, ..Buffers::default() };
        }
        let landing = travels && !staged && one_class[0] && (fit.single[1] || fit.follows[1]);
        let padding = if staged { self.shape.grid[operand.across()] } else { 0 };
        let elements = rows.longest.saturating_mul(cols.longest).saturating_add(padding);
        let bytes = elements.saturating_mul(self.problem.kind.bytes()).saturating_add(ALIGN - 1) / ALIGN * ALIGN;
        let moves = rows.blocks.saturating_mul(cols.blocks).saturating_mul(nest.passes(operand));
        let (tiles, ring) = if operand == Operand::C {
            (1 + lag.div_ceil(cuts[K].blocks) + usize::from(landing), 2)
        } else {
            let kept = match (nest.keep[operand], operand.across() == nest.outer) {
                (false, _) => 0,
                (true, false) => cuts[K].blocks,
                (true, true) => moves,
            };
            (kept.max(1 + lag + if landing { nest.depth } else { 0 }), nest.depth + 1)
        };
        Buffers {
            bytes,
            tiles: tiles.min(moves),
            transit: if travels && !landing { ring.min(moves) } else { 0 },
            lanes: if travels { ring.min(moves.saturating_add(1)) } else { 0 },
            relay: usize::from(staged && operand == Operand::C),
            landing,
            whole,
            may_borrow,
        }
    }
}
