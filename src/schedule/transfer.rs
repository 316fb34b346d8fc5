//! The steps of a redistribution: a fetch with no GEMM, whose tiles are the target's own cells.

use smallvec::SmallVec;

use super::matrix::{Matrix, classes};
use super::step::{Blend, Place, Step};
use super::tables::Tables;
use super::writer::{Hop, Order, Purpose, Writer, group};
use crate::error::{Error, Result};
use crate::layout::{Cell, Layout};
use crate::pack::Numbering;
use crate::plan::{ALIGN, Buffers, Operand, Split};
use crate::scalar::{Kind, Op};

/// A tile of this size stays in cache from packing to unpacking.
const TILE_BYTES: usize = 256 << 10;
/// Tiles grow until their pieces are this large, so that messages stay efficient.
const PIECE_BYTES: usize = 128 << 10;
const SMALLEST_TILE: usize = 64;
const DEPTH: usize = 2;

/// What all ranks share of `to = op(from)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Redistribution {
    pub kind: Kind,
    pub from: Layout,
    pub op: Op,
    pub to: Layout,
}

#[derive(Debug)]
pub(crate) struct Transfer {
    problem: Redistribution,
    rank: usize,
    /// The target's rows and columns: a part for each class.
    splits: [Split; 2],
    targets: SmallVec<[Cell; 1]>,
    rounds: usize,
    source: Matrix,
    pub(super) tables: Tables,
}

impl Transfer {
    pub(super) fn new(problem: &Redistribution, rank: usize, budget: usize) -> Result<Transfer> {
        let (element, ring) = (problem.kind.bytes(), DEPTH + 1);
        let mut splits = problem.to.axes.clone().map(|axis| Split::new(axis.clone(), axis.classes(), true));
        let [rows, cols] = [0, 1].map(|side| splits[side].longest_part.max(1));
        let sources =
            problem.from.axes[0].classes().saturating_mul(problem.from.axes[1].classes()).min(problem.from.ranks());
        let room = (TILE_BYTES.max(sources * PIECE_BYTES).min(budget / (2 * ring) / ALIGN * ALIGN) / element)
            .max(SMALLEST_TILE);
        // Whole columns copy fastest, but a transposition needs long runs both ways.
        let height = rows.min(if problem.op.transposes() { room.isqrt().max(room / cols) } else { room });
        splits[0].blocks = rows.div_ceil(height);
        splits[1].blocks = cols.div_ceil(room / rows.div_ceil(splits[0].blocks));
        let tile: usize = splits.iter().map(|split| split.longest_block(split.blocks)).product();
        let rounds = problem.to.most_cells() * splits[0].blocks * splits[1].blocks;
        let buffers = Buffers {
            bytes: (tile * element).next_multiple_of(ALIGN),
            transit: ring.min(rounds),
            lanes: ring.min(rounds + 1),
            ..Buffers::default()
        };
        if buffers.total() > budget {
            return Err(Error::Budget { needed: buffers.total(), allowed: budget });
        }
        let (targets, mut tables) = (problem.to.cells(rank), Tables::new());
        let reads = [0, 1].map(|side| classes(&targets, side));
        let (stored, reads) =
            (problem.op.orient([&splits[0], &splits[1]]), problem.op.orient([&reads[0][..], &reads[1][..]]));
        let source = Matrix::new(Operand::A, &problem.from, rank, stored, reads, (buffers, 0), &mut tables);
        Ok(Transfer { problem: problem.clone(), rank, splits, targets, rounds, source, tables })
    }

    pub(super) fn workspace_bytes(&self) -> usize {
        self.source.buffers.total()
    }

    pub(super) fn ticks(&self) -> usize {
        self.rounds + DEPTH
    }

    /// Which of its cells each rank fills in a round.
    fn ordinal(&self, round: usize) -> usize {
        round / (self.splits[0].blocks * self.splits[1].blocks)
    }

    /// The row and column slots of a cell's tile in a round.
    fn slots(&self, cell: Cell, round: usize) -> [usize; 2] {
        let [rows, cols] = [0, 1].map(|side| self.splits[side].blocks);
        [cell[0] * rows + round % rows, cell[1] * cols + round / rows % cols]
    }

    pub(super) fn tick(&self, tick: usize, out: &mut Writer) {
        if tick < self.rounds {
            self.exchange(tick, out);
        }
        if let Some(round) = tick.checked_sub(DEPTH) {
            self.unpack(round, out);
        }
    }

    fn exchange(&self, round: usize, out: &mut Writer) {
        let (Redistribution { from, op, to, .. }, source) = (&self.problem, &self.source);
        if let Some(&target) = self.targets.get(self.ordinal(round)) {
            for portion in source
                .portions(&self.tables, op.orient(self.slots(target, round)))
                .filter(|portion| source.local(portion.cell).is_none())
            {
                let (owner, arrivals) =
                    (from.supplier(portion.cell, self.rank), group(Operand::A, Purpose::Tile, round));
                out.post(
                    Step::Receive,
                    (Operand::A, Hop::Owner),
                    owner,
                    arrivals,
                    source.transit(round),
                    portion.range(),
                );
            }
        }
        for (cell, held) in source.held.iter().enumerate() {
            for target in
                held.faces().map(|face| op.orient(face)).filter(|&target| to.ordinal(target) == self.ordinal(round))
            {
                let Some(portion) = source.portion(&self.tables, op.orient(self.slots(target, round)), held.cell)
                else {
                    continue;
                };
                let readers =
                    to.holders(target).filter(|&peer| peer != self.rank && from.supplier(held.cell, peer) == self.rank);
                out.orders.extend(readers.map(|peer| Order {
                    cell,
                    piece: portion.piece,
                    term: 0,
                    peer,
                    start: 0,
                    len: portion.range().len(),
                }));
            }
        }
        out.serve(source, self.rank, round, None);
    }

    fn unpack(&self, round: usize, out: &mut Writer) {
        let (cell, source) = (self.ordinal(round), &self.source);
        let Some(&target) = self.targets.get(cell) else { return };
        let slots = self.slots(target, round);
        let origin = [0, 1]
            .map(|side| self.splits[side].slot(slots[side]).start - self.splits[side].order.class_start(target[side]));
        let (to, blend) = ((Place::Caller { operand: Operand::C, cell, origin }, Numbering::Tile), Blend::Transform);
        let portions = || source.portions(&self.tables, self.problem.op.orient(slots));
        for portion in portions() {
            out.steps.extend(source.local(portion.cell).map(|array| Step::Copy {
                piece: portion.piece,
                from: (array, Numbering::Local),
                to,
                blend,
            }));
        }
        out.wait(group(Operand::A, Purpose::Tile, round));
        for portion in portions().filter(|portion| source.local(portion.cell).is_none()) {
            let from = out.packed(source.transit(round), portion.start, &portion.piece);
            out.steps.push(Step::Copy { piece: portion.piece, from, to, blend });
        }
    }
}
