//! The steps of a product: fetch tiles ahead, multiply, and reduce finished tiles behind.

use std::ops::Range;
use std::sync::Arc;

use super::matrix::{Matrix, Portion};
use super::step::{Blend, Multiply, Place, Step};
use super::tables::Tables;
use super::walk::Counters;
use super::writer::{Order, Purpose, Writer, group};
use crate::index::{even_part, mul_div};
use crate::plan::{Brick, DIMS, K, Operand, Plan};

/// One rank's part in a plan.
#[derive(Debug)]
pub(crate) struct Product {
    pub plan: Arc<Plan>,
    pub(super) rank: usize,
    pub(super) brick: Option<Brick>,
    pub(super) matrices: [Matrix; 3],
    pub(super) tables: Tables,
    /// The k counters of the first and last blocks that are not empty.
    terms: Option<(usize, usize)>,
}

impl Product {
    pub(super) fn new(plan: Arc<Plan>, rank: usize) -> Product {
        let (brick, mut tables, mut base) = (plan.brick_of(rank), Tables::new(), 0);
        let matrices = Operand::ALL.map(|operand| {
            let (dims, buffers) = (plan.problem.dims(operand), plan.buffers[operand]);
            let reads = dims.map(|dim| brick.as_ref().map_or(&[][..], |brick| &brick[dim..=dim]));
            base += buffers.total();
            Matrix::new(
                operand,
                &plan.problem.layouts[operand],
                rank,
                dims.map(|dim| &plan.splits[dim]),
                reads,
                (buffers, base - buffers.total()),
                &mut tables,
            )
        });
        let terms = brick.and_then(|brick| {
            let mut filled = (0..plan.splits[K].blocks)
                .filter(|&counter| !plan.splits[K].slot(plan.slot(brick, K, [0, 0, counter])).is_empty());
            filled.next().map(|first| (first, filled.next_back().unwrap_or(first)))
        });
        Product { plan, rank, brick, matrices, tables, terms }
    }

    pub(super) fn ticks(&self) -> usize {
        self.plan.steps()
            + self.plan.strategy.nest.depth
            + self.plan.lag
            + usize::from(self.plan.strategy.staged[Operand::C])
    }

    /// One turn of the pipeline. Each stage works on the step that lies `behind` the newest.
    pub(super) fn tick(&self, tick: usize, out: &mut Writer) {
        let (plan, inputs) = (&*self.plan, [Operand::A, Operand::B]);
        let (depth, staged) = (plan.strategy.nest.depth, plan.strategy.staged);
        let at = |behind: usize| {
            tick.checked_sub(behind).filter(|&step| step < plan.steps()).map(|step| (step, plan.counters(step)))
        };
        let ends_tile = |(_, counters): &(usize, Counters)| counters[K] + 1 == plan.splits[K].blocks;
        if let Some((step, counters)) = at(0) {
            inputs.into_iter().for_each(|operand| self.request(operand, step, counters, out));
            inputs.into_iter().for_each(|operand| self.supply(operand, step, counters, out));
        }
        if tick + 1 == depth && self.is_prescaled() {
            self.prescale(out);
        }
        if let Some((step, counters)) = at(depth - 1) {
            inputs
                .into_iter()
                .filter(|&operand| staged[operand])
                .for_each(|operand| self.forward(operand, step, counters, out));
        }
        if let Some(((step, counters), brick)) = at(depth).zip(self.brick) {
            self.multiply(brick, step, counters, out);
        }
        if let Some((step, counters)) = at(depth + plan.lag + 1).filter(|at| staged[Operand::C] && ends_tile(at)) {
            self.deliver_slice(step, counters, out);
        }
        if let Some((step, counters)) = at(depth + plan.lag).filter(ends_tile) {
            self.reduce(step, counters, out);
        }
    }

    fn multiply(&self, brick: Brick, step: usize, counters: Counters, out: &mut Writer) {
        let (plan, c) = (&*self.plan, &self.matrices[Operand::C]);
        let [a, b] = [Operand::A, Operand::B].map(|operand| self.assemble(operand, brick, step, counters, out));
        self.matrices[..2].iter().for_each(|input| out.settle(input, step));
        let slots = DIMS.map(|dim| plan.slot(brick, dim, counters));
        let [m, n] = c.shape(&self.tables, [slots[0], slots[1]]);
        if m == 0 || n == 0 {
            return;
        }
        let round = step / plan.splits[K].blocks;
        let borrowed = c.borrowed(&self.tables, [slots[0], slots[1]]);
        let target = borrowed.unwrap_or_else(|| Place::Work { offset: c.tile(round), ld: m });
        if counters[K] == 0 && c.buffers.landing && (1..=round).contains(&c.buffers.tiles) {
            // The tile that had this buffer must have left, and the other bricks' terms of that round have come.
            out.wait(group(Operand::C, Purpose::Tile, round % c.buffers.tiles));
            out.settle(c, (round - c.buffers.tiles + 1) * plan.splits[K].blocks - 1);
        }
        let opening = match borrowed {
            None => Blend::Replace,
            Some(_) => self.final_blend(),
        };
        match (self.terms, a.zip(b)) {
            (Some((first, last)), Some((a, b))) => out.steps.push(Step::Multiply(Multiply {
                step,
                tiles: [a, b, target],
                slots,
                sizes: [m, n, plan.splits[K].slot(slots[K]).len()],
                blend: if counters[K] == first { opening } else { Blend::Add },
                first: counters[K] == first,
                last: counters[K] == last,
                overlapped: out.is_busy(),
            })),
            // A brick with no k at all still owes its term, which is zero.
            (None, _) if counters[K] == 0 && opening != Blend::Add => {
                out.steps.push(Step::Scale { target, shape: [m, n], zero: borrowed.is_none() })
            }
            _ => {}
        }
    }

    /// The rank that shares a brick's face of `operand` and has part `part` of the remaining axis.
    pub(super) fn sharer(&self, operand: Operand, mut brick: Brick, part: usize) -> usize {
        brick[operand.across()] = part;
        self.plan.placement.rank(brick)
    }

    /// Lists in `out.orders` what the bricks exchange with this rank's cells of `operand` at one step.
    pub(super) fn list_orders(&self, operand: Operand, counters: Counters, out: &mut Writer) {
        let (plan, matrix) = (&*self.plan, &self.matrices[operand]);
        let (layout, dims, across) = (&plan.problem.layouts[operand], plan.problem.dims(operand), operand.across());
        let (sharers, staged, replicated) = (plan.grid()[across], plan.strategy.staged[operand], layout.replicas() > 1);
        for (cell, held) in matrix.held.iter().enumerate() {
            for face in held.faces() {
                let mut brick = [0; 3];
                (brick[dims[0]], brick[dims[1]]) = (face[0], face[1]);
                for part in 0..if staged { 1 } else { sharers } {
                    brick[across] = part;
                    let Some(portion) = matrix.portion(&self.tables, plan.slots(operand, brick, counters), held.cell)
                    else {
                        continue;
                    };
                    let (piece, range) = (portion.piece, portion.range());
                    if staged {
                        for (part, slice) in slices(&portion, sharers) {
                            let peer = self.sharer(operand, brick, part);
                            out.orders.push(Order {
                                cell,
                                piece,
                                term: 0,
                                peer,
                                start: slice.start - range.start,
                                len: slice.len(),
                            });
                        }
                        continue;
                    }
                    let peer = plan.placement.rank(brick);
                    let wanted = match operand {
                        Operand::C => replicated || peer != self.rank,
                        _ => peer != self.rank && (!replicated || layout.supplier(held.cell, peer) == self.rank),
                    };
                    if wanted {
                        out.orders.push(Order {
                            cell,
                            piece,
                            term: if operand == Operand::C { part } else { 0 },
                            peer,
                            start: 0,
                            len: range.len(),
                        });
                    }
                }
            }
        }
    }
}

/// The common part of two ranges.
pub(super) fn overlap(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.max(b.start)..a.end.min(b.end)
}

/// The relays whose slices of a packed tile meet a portion, and where.
fn slices(portion: &Portion, relays: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let (range, total) = (portion.range(), portion.total);
    let end = range.end;
    (mul_div(range.start, relays, total)..relays)
        .map(move |relay| (relay, even_part(total, relay, relays)))
        .take_while(move |(_, slice)| slice.start < end)
        .map(move |(relay, slice)| (relay, overlap(slice, range.clone())))
        .filter(|(_, slice)| !slice.is_empty())
}
