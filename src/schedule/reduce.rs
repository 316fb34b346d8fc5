//! Takes finished tiles of C from a brick to their owners. Old C never travels.
//!
//! On the direct route an owner adds every brick's term itself. On the staged route the bricks that
//! share a tile each sum one slice of it, and send only the sum. Either way the order of the
//! additions is fixed by the schedule, so a run repeats bit for bit.

use super::product::{Product, overlap};
use super::step::{Blend, Group, Place, Step};
use super::walk::Counters;
use super::writer::{Hop, Purpose, Writer, group};
use crate::index::even_part;
use crate::pack::Numbering;
use crate::plan::K;
use crate::plan::Operand::C;

/// A C of this size is still in cache when GEMM comes to it.
const CACHED_ELEMENTS: usize = 1 << 14;

impl Product {
    /// Whether beta is applied before any term. It must be if an element of C gets several. And a small
    /// product that has to wait for its inputs gets this pass done meanwhile, for nothing.
    pub(super) fn is_prescaled(&self) -> bool {
        let (plan, [m, n, _]) = (&*self.plan, self.plan.brick());
        let waits = plan.steps() == 1 && plan.lag == 0 && plan.buffers[..2].iter().any(|buffers| buffers.lanes > 0);
        plan.grid()[K] > 1 && !plan.strategy.staged[C] || waits && m.saturating_mul(n) <= CACHED_ELEMENTS
    }

    /// How a term meets the caller's C.
    pub(super) fn final_blend(&self) -> Blend {
        if self.is_prescaled() { Blend::Add } else { Blend::Beta }
    }

    pub(super) fn prescale(&self, out: &mut Writer) {
        for (cell, held) in self.matrices[C].held.iter().enumerate() {
            let shape = self.plan.problem.layouts[C].cell_shape(held.cell);
            out.steps.push(Step::Scale {
                target: Place::Caller { operand: C, cell, origin: [0, 0] },
                shape,
                zero: false,
            });
        }
    }

    /// The number of the tile that ends with a step, and the group of the sends from its buffer.
    fn round(&self, step: usize) -> (usize, Group) {
        let (round, buffers) = (step / self.plan.splits[K].blocks, &self.matrices[C].buffers);
        (round, group(C, Purpose::Tile, round % if buffers.landing { buffers.tiles } else { buffers.transit }.max(1)))
    }

    /// Sends off the tile that ended with `step`, and receives other bricks' terms.
    pub(super) fn reduce(&self, step: usize, counters: Counters, out: &mut Writer) {
        let (plan, matrix) = (&*self.plan, &self.matrices[C]);
        let (layout, staged) = (&plan.problem.layouts[C], plan.strategy.staged[C]);
        let buffered = self
            .brick
            .map(|brick| (brick, plan.slots(C, brick, counters)))
            .filter(|(_, slots)| matrix.borrowed(&self.tables, *slots).is_none());
        if let Some((brick, slots, [rows @ (1..), cols @ (1..)])) =
            buffered.map(|(brick, slots)| (brick, slots, matrix.shape(&self.tables, slots)))
        {
            let (round, sends) = self.round(step);
            let from = (Place::Work { offset: matrix.tile(round), ld: rows }, Numbering::Tile);
            let local = |cell| matrix.local(cell).filter(|_| !staged && layout.replicas() == 1);
            if plan.lag > 0 {
                out.steps.push(Step::Collect(step));
            }
            out.wait(sends);
            for portion in matrix.portions(&self.tables, slots).filter(|portion| local(portion.cell).is_none()) {
                let (piece, buffer) = (portion.piece, matrix.transit(round));
                if !matrix.buffers.landing {
                    out.steps.push(Step::Copy {
                        piece,
                        from,
                        to: out.packed(buffer, portion.start, &piece),
                        blend: Blend::Replace,
                    });
                }
                for owner in layout.holders(portion.cell).filter(|_| !staged) {
                    out.post(Step::Send, (C, Hop::Owner), owner, sends, buffer, portion.range());
                }
            }
            for portion in matrix.portions(&self.tables, slots) {
                out.steps.extend(local(portion.cell).map(|array| Step::Copy {
                    piece: portion.piece,
                    from,
                    to: (array, Numbering::Local),
                    blend: self.final_blend(),
                }));
            }
            let sharers = plan.grid()[K];
            let slice = |part: usize| even_part(rows * cols, part, sharers);
            for part in (brick[K] + 1..sharers).chain(0..brick[K]).filter(|_| staged) {
                let (peer, len) = (self.sharer(C, brick, part), slice(brick[K]).len());
                out.post(
                    Step::Receive,
                    (C, Hop::Relay),
                    peer,
                    group(C, Purpose::Slice, 0),
                    matrix.relay(),
                    part * len..(part + 1) * len,
                );
                out.post(Step::Send, (C, Hop::Relay), peer, sends, matrix.transit(round), slice(part));
            }
        }
        if !staged {
            self.accept(step, counters, out);
        }
    }

    /// Sums this brick's slice of the staged tile that ended with `step`, and sends it to its owners.
    pub(super) fn deliver_slice(&self, step: usize, counters: Counters, out: &mut Writer) {
        let (plan, matrix) = (&*self.plan, &self.matrices[C]);
        if let Some(brick) = self.brick {
            let (slots, (round, sends)) = (plan.slots(C, brick, counters), self.round(step));
            let [rows, cols] = matrix.shape(&self.tables, slots);
            let (slice, buffer) = (even_part(rows * cols, brick[K], plan.grid()[K]), matrix.transit(round));
            out.wait(group(C, Purpose::Slice, 0));
            for part in (0..plan.grid()[K]).filter(|&part| part != brick[K] && !slice.is_empty()) {
                let (from, to) =
                    (matrix.relay() + part * slice.len() * out.element, buffer + slice.start * out.element);
                out.steps.push(Step::Sum { from, to, len: slice.len() });
            }
            for portion in matrix.portions(&self.tables, slots) {
                for owner in plan.problem.layouts[C].holders(portion.cell) {
                    out.post(
                        Step::Send,
                        (C, Hop::Owner),
                        owner,
                        sends,
                        buffer,
                        overlap(portion.range(), slice.clone()),
                    );
                }
            }
        }
        self.accept(step, counters, out);
    }

    /// Receives the terms that the bricks have for this rank's cells.
    fn accept(&self, step: usize, counters: Counters, out: &mut Writer) {
        self.list_orders(C, counters, out);
        out.serve(&self.matrices[C], self.rank, step, Some(self.final_blend()));
    }
}
