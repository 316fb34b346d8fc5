//! Brings tiles of A and B from their owners to a brick.
//!
//! On the direct route each piece goes straight to each brick that needs it. On the staged route
//! the packed tile is cut into equal slices: owners send each slice to one of the bricks that share
//! the tile, and those pass their slices to each other.

use super::product::{Product, overlap};
use super::step::{Blend, Place, Step};
use super::walk::Counters;
use super::writer::{Hop, Purpose, Writer, group};
use crate::index::even_part;
use crate::pack::Numbering;
use crate::plan::{Brick, Operand};

impl Product {
    /// Posts the receives for a step's tile.
    pub(super) fn request(&self, operand: Operand, step: usize, counters: Counters, out: &mut Writer) {
        let (plan, matrix) = (&*self.plan, &self.matrices[operand]);
        let (Some(brick), (turn, true), 1..) = (self.brick, plan.fetch(operand, step, counters), matrix.buffers.lanes)
        else {
            return;
        };
        let (layout, slots) = (&plan.problem.layouts[operand], plan.slots(operand, brick, counters));
        let (buffer, arrivals) = (matrix.transit(turn), group(operand, Purpose::Tile, turn));
        if matrix.buffers.landing {
            self.release_tile(operand, turn, step, out);
        }
        if !plan.strategy.staged[operand] {
            for portion in matrix.portions(&self.tables, slots).filter(|portion| matrix.local(portion.cell).is_none()) {
                out.post(
                    Step::Receive,
                    (operand, Hop::Owner),
                    layout.supplier(portion.cell, self.rank),
                    arrivals,
                    buffer,
                    portion.range(),
                );
            }
            return;
        }
        out.wait(group(operand, Purpose::Forward, turn % matrix.buffers.transit));
        let ([rows, cols], sharers, mine) =
            (matrix.shape(&self.tables, slots), plan.grid()[operand.across()], brick[operand.across()]);
        let slice = |part: usize| even_part(rows * cols, part, sharers);
        for portion in matrix.portions(&self.tables, slots) {
            let owner = layout.supplier(portion.cell, self.rank);
            out.post(
                Step::Receive,
                (operand, Hop::Owner),
                owner,
                group(operand, Purpose::Slice, turn),
                buffer,
                overlap(portion.range(), slice(mine)),
            );
        }
        for part in (0..sharers).filter(|&part| part != mine) {
            out.post(
                Step::Receive,
                (operand, Hop::Relay),
                self.sharer(operand, brick, part),
                arrivals,
                buffer,
                slice(part),
            );
        }
    }

    /// Sends what the other bricks need of this rank's cells for a step.
    pub(super) fn supply(&self, operand: Operand, step: usize, counters: Counters, out: &mut Writer) {
        if self.plan.fetch(operand, step, counters).1 {
            self.list_orders(operand, counters, out);
            out.serve(&self.matrices[operand], self.rank, step, None);
        }
    }

    /// Passes this brick's slice of a staged tile to the bricks that share it.
    pub(super) fn forward(&self, operand: Operand, step: usize, counters: Counters, out: &mut Writer) {
        let (plan, matrix) = (&*self.plan, &self.matrices[operand]);
        let (Some(brick), (turn, true)) = (self.brick, plan.fetch(operand, step, counters)) else { return };
        let [rows, cols] = matrix.shape(&self.tables, plan.slots(operand, brick, counters));
        let (sharers, mine) = (plan.grid()[operand.across()], brick[operand.across()]);
        out.wait(group(operand, Purpose::Slice, turn));
        for part in (mine + 1..sharers).chain(0..mine) {
            let (peer, sends) =
                (self.sharer(operand, brick, part), group(operand, Purpose::Forward, turn % matrix.buffers.transit));
            out.post(
                Step::Send,
                (operand, Hop::Relay),
                peer,
                sends,
                matrix.transit(turn),
                even_part(rows * cols, mine, sharers),
            );
        }
    }

    /// Makes a step's tile ready for GEMM, and says where it is; `None` if it is empty.
    pub(super) fn assemble(
        &self,
        operand: Operand,
        brick: Brick,
        step: usize,
        counters: Counters,
        out: &mut Writer,
    ) -> Option<Place> {
        let (plan, matrix) = (&*self.plan, &self.matrices[operand]);
        let slots = plan.slots(operand, brick, counters);
        if let Some(place) = matrix.borrowed(&self.tables, slots) {
            return Some(place);
        }
        let [rows @ (1..), (1..)] = matrix.shape(&self.tables, slots) else { return None };
        let (turn, fresh) = plan.fetch(operand, step, counters);
        let tile = Place::Work { offset: matrix.tile(turn), ld: rows };
        if !fresh {
            return Some(tile);
        }
        if !matrix.buffers.landing {
            self.release_tile(operand, turn, step, out);
        }
        let (to, blend) = ((tile, Numbering::Tile), Blend::Replace);
        let local = |cell| matrix.local(cell).filter(|_| !plan.strategy.staged[operand]);
        for portion in matrix.portions(&self.tables, slots) {
            out.steps.extend(local(portion.cell).map(|array| Step::Copy {
                piece: portion.piece,
                from: (array, Numbering::Local),
                to,
                blend,
            }));
        }
        out.wait(group(operand, Purpose::Tile, turn));
        for portion in matrix
            .portions(&self.tables, slots)
            .filter(|portion| !matrix.buffers.landing && local(portion.cell).is_none())
        {
            let from = out.packed(matrix.transit(turn), portion.start, &portion.piece);
            out.steps.push(Step::Copy { piece: portion.piece, from, to, blend });
        }
        Some(tile)
    }

    /// Waits until a back end that trails has read the tile that `turn` replaces.
    fn release_tile(&self, operand: Operand, turn: usize, step: usize, out: &mut Writer) {
        let tiles = self.matrices[operand].buffers.tiles;
        if self.plan.lag > 0 && turn >= tiles {
            out.steps.push(Step::ReleaseInputs(step - tiles));
        }
    }
}
