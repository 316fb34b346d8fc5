//! The workspace that a plan needs. The planner and the schedule both go by this.

use super::division::{Division, Nest};
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};

/// Buffers start on cache lines.
pub(crate) const ALIGN: usize = 64;
/// Where the diagonal cuts a tile of C, up to this many elements at a time are computed apart and then added.
pub(crate) const CORNER: usize = 8192;
/// A tile of C leaves in at most this many slabs, which are at least this wide.
const MOST_SLABS: usize = 32;
const NARROWEST_SLAB: usize = if cfg!(test) { 4 } else { 128 };

/// One operand's share of the workspace: rings of equal buffers, each large enough for a tile.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Buffers {
    /// The size of one buffer.
    pub bytes: usize,
    /// Tiles that GEMM reads or writes.
    pub tiles: usize,
    /// Tiles as packed pieces, on their way in (A, B) or out (C).
    pub packed: usize,
    /// Pieces of this rank's own data, on their way out (A, B) or in (C).
    pub lanes: usize,
    /// The relay group's terms of this rank's slice of a C tile: none or one.
    pub terms: usize,
    /// A tile's packed pieces, side by side, are the tile itself; so it needs no packed copy.
    pub landing: bool,
    /// Every tile lies within one cell.
    pub whole: bool,
    /// A tile that this rank holds may be used where it is.
    pub may_borrow: bool,
}

impl Buffers {
    pub fn count(&self) -> usize {
        self.tiles.saturating_add(self.packed + self.lanes + self.terms)
    }

    pub fn total(&self) -> usize {
        self.bytes.saturating_mul(self.count())
    }
}

pub(super) fn aligned(elements: usize, element: usize) -> usize {
    elements.saturating_mul(element).saturating_add(ALIGN - 1) / ALIGN * ALIGN
}

/// What the block count of one dimension means for the operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub blocks: usize,
    pub longest: usize,
    pub pure: bool,
}

impl Division {
    pub(super) fn cut(&self, dim: Dim, blocks: usize) -> Cut {
        Cut { blocks, longest: self.splits[dim].longest_block(blocks), pure: self.splits[dim].is_pure(blocks) }
    }

    #[inline(always)]
    pub(super) fn cuts(&self, nest: &Nest) -> PerDim<Cut> {
        PerDim::new(|dim| self.cut(dim, nest.blocks[dim]))
    }

    /// The slabs of columns in which a tile of C goes to its owners. Where a GPU sums all of C as one tile, no product
    /// is left to hide that behind. Slabs let its download, its messages and its sums overlap, and need small buffers.
    #[inline]
    pub fn slabs(&self, nest: &Nest) -> usize {
        match self.for_gpus && self.is_folded(nest) && self.shape.grid[Dim::K] > 1 {
            true => (self.splits[Dim::N].longest_part / NARROWEST_SLAB).clamp(1, MOST_SLABS),
            false => 1,
        }
    }

    /// The bytes of all buffers, and of the corner that follows them.
    pub(super) fn workspace(&self, cuts: &PerDim<Cut>, buffers: &PerOperand<Buffers>) -> usize {
        let tile = cuts[Dim::M].longest.saturating_mul(cuts[Dim::N].longest);
        let corner = if self.triangular && !self.for_gpus { aligned(tile.min(CORNER), self.kind.bytes()) } else { 0 };
        buffers.0.iter().fold(corner, |sum, buffers| sum.saturating_add(buffers.total()))
    }

    #[inline(always)]
    pub(super) fn buffers(&self, operand: Operand, cuts: &PerDim<Cut>, nest: &Nest) -> Buffers {
        let passes = self.passes(nest, operand);
        if passes == 0 {
            return Buffers::default();
        }
        // With a GPU, one more tile is on its way to it or from it.
        let (fit, relayed, lag) = (&self.fits[operand], self.is_relayed(operand), usize::from(self.for_gpus));
        let (rows, cols) = (cuts[fit.dims[0]], cuts[fit.dims[1]]);
        let one_class = [fit.single[0] || fit.nested[0] && rows.pure, fit.single[1] || fit.nested[1] && cols.pure];
        let whole = one_class == [true; 2];
        // Copies of a replicated C must add their terms in one order. A GPU must not write where
        // other ranks' terms are being added, and it computes whole tiles, of which only a triangle may be wanted.
        let shielded = fit.replicated || self.for_gpus && (self.shape.grid[Dim::K] > 1 || self.triangular);
        let may_borrow = !(relayed || operand == Operand::C && shielded);
        let travels = fit.travels || relayed;
        if !travels && whole && fit.follows == [true; 2] && may_borrow {
            return Buffers { landing: true, whole, may_borrow, ..Buffers::default() };
        }
        let landing = travels && one_class[0] && (one_class[1] || fit.follows[1]);
        // Slices of a tile differ by one element, and the terms of the longest must fit.
        let padding = if relayed { self.relays[operand] } else { 0 };
        let slabs = if operand == Operand::C { self.slabs(nest) } else { 1 };
        let width = if slabs > 1 { cols.longest.div_ceil(slabs) } else { cols.longest };
        let bytes = aligned(rows.longest.saturating_mul(width).saturating_add(padding), self.kind.bytes());
        let moves = nest.turns(fit.dims[0]).saturating_mul(nest.turns(fit.dims[1])).saturating_mul(passes * slabs);
        let (tiles, ring) = if slabs > 1 {
            (slabs, 2)
        } else if operand == Operand::C {
            (1 + lag.div_ceil(nest.turns(Dim::K)) + usize::from(landing), 2)
        } else {
            let kept = match (nest.keep[operand], operand.across() == nest.outer) {
                (false, _) => 0,
                (true, false) => nest.turns(Dim::K),
                (true, true) => moves,
            };
            (kept.max(1 + lag + if landing { nest.depth } else { 0 }), nest.depth + 1)
        };
        Buffers {
            bytes,
            tiles: tiles.min(moves),
            packed: if travels && !landing { ring.min(moves) } else { 0 },
            lanes: if travels { ring.min(moves.saturating_add(1)) } else { 0 },
            terms: usize::from(relayed && operand == Operand::C),
            landing,
            whole,
            may_borrow,
        }
    }
}
