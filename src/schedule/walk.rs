//! The order in which a brick's blocks are visited.
//!
//! All ranks run the same loop nest, so an owner can tell what any brick needs at any step.

use crate::plan::{Brick, DIMS, Dim, K, Operand, Plan};

/// The loop counters of m, n and k at one step.
pub(super) type Counters = [usize; 3];

impl Plan {
    pub(super) fn counters(&self, step: usize) -> Counters {
        let nest = &self.strategy.nest;
        let (mut counters, round) = ([0; 3], step / nest.blocks[K]);
        counters[K] = step % nest.blocks[K];
        counters[nest.inner()] = round % nest.blocks[nest.inner()];
        counters[nest.outer] = round / nest.blocks[nest.inner()];
        counters
    }

    /// The slot of `dim` that a brick works on.
    ///
    /// Bricks that share a face start at different blocks, as in Cannon's algorithm, so that all
    /// owners send at once: inputs start with local data, and C ends with it. If a part has several
    /// classes, they take turns, so that the link is evenly loaded. Bricks that relay for each
    /// other stay in step.
    pub(super) fn slot(&self, brick: Brick, dim: Dim, counters: Counters) -> usize {
        let (split, grid) = (&self.splits[dim], self.grid());
        if split.blocks == 1 {
            return brick[dim];
        }
        let classes = split.classes_per_part();
        let turns = if classes > 1 && split.blocks.is_multiple_of(classes) { classes } else { split.blocks };
        let apart = DIMS
            .into_iter()
            .filter(|&other| other != dim && grid[other] > 1 && !self.strategy.staged[Operand::lacking(other)]);
        let shift: usize = apart.map(|other| (brick[other] + usize::from(other == K)) * turns / grid[other]).sum();
        brick[dim] * split.blocks + (counters[dim] + shift) % turns * (split.blocks / turns) + counters[dim] / turns
    }

    /// The slots of an operand's stored rows and columns.
    pub(super) fn slots(&self, operand: Operand, brick: Brick, counters: Counters) -> [usize; 2] {
        self.problem.dims(operand).map(|dim| self.slot(brick, dim, counters))
    }

    /// Which of its fetches brought the tile of A or B that a step uses, and whether that fetch is this step's.
    pub(super) fn fetch(&self, operand: Operand, step: usize, counters: Counters) -> (usize, bool) {
        let (nest, across) = (&self.strategy.nest, operand.across());
        if nest.keep[operand] {
            (counters[1 - across] * nest.blocks[K] + counters[K], counters[across] == 0)
        } else {
            (step, true)
        }
    }
}
