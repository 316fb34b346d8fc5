//! The steps of a product: three streams and a loop nest. Tiles of A and B are gathered ahead of the
//! multiplication, and finished tiles of C are added back behind it.
//!
//! All ranks run the same nest, so an owner can tell what any brick needs at any step.

use std::ops::Range;

use smallvec::SmallVec;

use super::step::{Blend, Multiply, Place, Step};
use super::stream::{Direction, Relays, Stream, Tile};
use super::writer::Writer;
use crate::dims::Dim::{K, M, N};
use crate::dims::Operand::C;
use crate::dims::{Dim, Operand, PerDim, PerOperand};
use crate::layout::Stairs;
use crate::plan::{Brick, Plan};

/// A C of this size is still in cache when GEMM comes to it.
const CACHED_ELEMENTS: usize = 1 << 14;

/// A step, and its loop counters of m, n and k.
type At = (usize, PerDim<usize>);

/// One rank's part in a plan.
pub(super) struct Product<'a> {
    plan: &'a Plan,
    brick: Option<Brick>,
    streams: PerOperand<Stream<'a>>,
    /// How a term meets the caller's C. If that is by adding, beta has been applied before any term.
    blend: Blend,
}

impl Plan {
    fn counters(&self, step: usize) -> PerDim<usize> {
        let (nest, mut counters) = (&self.nest, PerDim::default());
        if step > 0 {
            let (round, across) = (step / nest.blocks[K], nest.blocks[nest.inner()]);
            (counters[K], counters[nest.inner()], counters[nest.outer]) =
                (step % nest.blocks[K], round % across, round / across);
        }
        counters
    }

    /// The positions of `dim` that a brick works on.
    ///
    /// Bricks that share a face start at different blocks, as in Cannon's algorithm, so that all owners send at
    /// once: inputs start with local data, and C ends with it. If a part has several classes, they take turns,
    /// so that the link is evenly loaded. The bricks of a relay group stay in step.
    #[inline(always)]
    fn positions(&self, brick: Brick, dim: Dim, counters: PerDim<usize>) -> Range<usize> {
        let split = &self.division.splits[dim];
        if split.blocks == 1 { split.part(brick[dim]) } else { self.shifted(brick, dim, counters) }
    }

    fn shifted(&self, brick: Brick, dim: Dim, counters: PerDim<usize>) -> Range<usize> {
        let (division, split) = (&self.division, &self.division.splits[dim]);
        // A triangle's tiles differ in work, so ranks at different places in it would wait for each other.
        if division.triangular && dim != K {
            return split.block(brick[dim], counters[dim]);
        }
        let classes = split.classes_per_part();
        let turns = if classes > 1 && split.blocks.is_multiple_of(classes) { classes } else { split.blocks };
        let shift = |other: Dim| match division.groups(other.lacking()) {
            groups if other == dim || groups == 1 => 0,
            groups => (brick[other] / division.relays[other.lacking()] + usize::from(other == K)) * turns / groups,
        };
        let turn = (counters[dim] + shift(M) + shift(N) + shift(K)) % turns;
        split.block(brick[dim], turn * (split.blocks / turns) + counters[dim] / turns)
    }

    /// A brick's tile of an operand; `None` if it is empty, or lies outside the triangle of C.
    fn tile(&self, operand: Operand, brick: Brick, counters: PerDim<usize>) -> Option<Tile> {
        let [rows, cols] = self.division.fits[operand].dims;
        let tile = [self.positions(brick, rows, counters), self.positions(brick, cols, counters)];
        let outside = |stairs: Stairs| stairs.reach(&(0..tile[0].len()), &(0..tile[1].len()))[0].is_empty();
        let skipped = tile[0].is_empty()
            || tile[1].is_empty()
            || operand == C && self.stairs(tile[0].start, tile[1].start).is_some_and(outside);
        (!skipped).then_some(tile)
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
    fn turn(&self, operand: Operand, (step, counters): At) -> (usize, bool) {
        let (nest, own) = (&self.nest, if operand == Operand::A { M } else { N });
        match operand {
            C => (if step == 0 { 0 } else { step / nest.blocks[K] }, counters[K] + 1 == nest.blocks[K]),
            _ if nest.keep[operand] => (counters[own] * nest.blocks[K] + counters[K], counters[operand.across()] == 0),
            _ => (step, true),
        }
    }

    /// Runs `body` with the relay group of a brick.
    #[inline]
    fn with_relays(&self, operand: Operand, brick: Brick, body: impl FnOnce(Relays)) {
        let (part, size) = (brick[operand.across()], self.division.relays[operand]);
        let members = if size == 1 { part..part + 1 } else { self.division.members(operand, part / size) };
        let rank = |member: usize| {
            self.rank_of(PerDim::new(|dim| if dim == operand.across() { members.start + member } else { brick[dim] }))
        };
        body(Relays { len: members.len(), own: part - members.start, rank: &rank });
    }
}

impl<'a> Product<'a> {
    #[inline]
    pub fn new(plan: &'a Plan, rank: usize) -> Self {
        let (division, mut end) = (&plan.division, 0);
        let streams = PerOperand::new(
            #[inline(always)]
            |x| {
                let (direction, base) = (if x == C { Direction::AddBack } else { Direction::Gather }, end);
                end += plan.buffers[x].total();
                let [rows, cols] = division.fits[x].dims;
                let splits = [&division.splits[rows], &division.splits[cols]];
                Stream::new(
                    (x, direction),
                    (plan.problem.layout(x), rank),
                    splits,
                    (&plan.buffers[x], base, division.is_relayed(x)),
                )
            },
        );
        // Beta must come first if an element of C gets several terms. And a small product that
        // has to wait for its inputs gets this pass done meanwhile, for nothing.
        let waits =
            plan.steps() == 1 && division.lag == 0 && Operand::INPUTS.iter().any(|&x| plan.buffers[x].lanes > 0);
        let cached = division.brick().real().face(C) <= CACHED_ELEMENTS as f64 && !division.triangular;
        let blend = if division.groups(C) > 1 || waits && cached { Blend::Add } else { Blend::Beta };
        Product { plan, brick: plan.brick_of(rank).map(PerDim), streams, blend }
    }

    pub fn write(&self, out: &mut Writer) {
        let (plan, lag, relayed) = (self.plan, self.plan.division.lag, self.plan.division.is_relayed(C));
        let (depth, steps) = (plan.nest.depth, plan.steps());
        // In each turn of the pipeline, a phase works on the step that lies some way behind the newest.
        for tick in 0..steps + depth + lag + usize::from(relayed) {
            let at = |behind: usize| {
                tick.checked_sub(behind).filter(|&step| step < steps).map(|step| (step, plan.counters(step)))
            };
            if let Some(at) = at(0) {
                Operand::INPUTS.into_iter().for_each(|x| self.request(x, at, out));
                Operand::INPUTS.into_iter().for_each(|x| self.serve(x, at, out));
            }
            if tick + 1 == depth && self.blend == Blend::Add {
                self.prescale(out);
            }
            for x in Operand::INPUTS.into_iter().filter(|&x| plan.division.is_relayed(x)) {
                self.with_own_tile(x, at(depth - 1), |tile, turn, relays| {
                    self.streams[x].forward(tile, turn, relays, out)
                });
            }
            if let Some((at, brick)) = at(depth).zip(self.brick) {
                self.multiply(brick, at, out);
            }
            if let Some(at) = at(depth + lag + 1).filter(|_| relayed) {
                self.with_own_tile(C, Some(at), |tile, turn, relays| self.streams[C].deliver(tile, turn, relays, out));
                self.serve(C, at, out);
            }
            if let Some(at) = at(depth + lag).filter(|_| plan.buffers[C].bytes > 0) {
                self.dispatch(at, out);
            }
            out.trim();
        }
    }

    /// Runs `body` if this rank moves a tile of an operand for a step.
    #[inline]
    fn with_own_tile(&self, operand: Operand, at: Option<At>, body: impl FnOnce(&Tile, usize, Relays)) {
        if let Some((brick, at)) = self.brick.zip(at)
            && let (turn, true) = self.plan.turn(operand, at)
            && let Some(tile) = self.plan.tile(operand, brick, at.1)
        {
            self.plan.with_relays(operand, brick, |relays| body(&tile, turn, relays));
        }
    }

    fn request(&self, operand: Operand, at: At, out: &mut Writer) {
        let (stream, (turn, fresh)) = (&self.streams[operand], self.plan.turn(operand, at));
        if fresh && self.plan.division.is_relayed(operand) {
            // Also for an empty tile, since a later one that takes the buffer may wait for another group.
            stream.await_buffer(turn, out);
        }
        self.with_own_tile(operand, (stream.buffers.lanes > 0).then_some(at), |tile, turn, relays| {
            if stream.buffers.landing {
                self.release_buffer(operand, turn, at.0, out);
            }
            stream.request(tile, turn, relays, out);
        });
    }

    /// Waits until a back end that trails has read the tile that `turn` replaces.
    fn release_buffer(&self, operand: Operand, turn: usize, step: usize, out: &mut Writer) {
        let tiles = self.plan.buffers[operand].tiles;
        if self.plan.division.lag > 0 && turn >= tiles {
            out.push(Step::ReleaseInputs(step - tiles));
        }
    }

    /// Exchanges with all bricks what their tiles for a step have of this rank's cells.
    fn serve(&self, operand: Operand, at: At, out: &mut Writer) {
        let (plan, stream) = (self.plan, &self.streams[operand]);
        if stream.buffers.lanes == 0 || !plan.turn(operand, at).1 {
            return;
        }
        let ([rows, cols], groups) = (plan.division.fits[operand].dims, plan.division.groups(operand));
        // Each owner starts with the group after its own, to spread the load.
        let own = self.brick.map_or(0, |brick| brick[operand.across()] / plan.division.relays[operand]);
        for array in 0..stream.cells.len() {
            let (mut brick, mut offer, mut parts) = (Brick::default(), None, SmallVec::<[usize; 16]>::new());
            stream.parts_meeting(array, 1, |part| parts.push(part));
            stream.parts_meeting(array, 0, |row| {
                for &col in &parts {
                    for group in (own + 1..=own + groups).map(|turn| if turn < groups { turn } else { turn - groups }) {
                        (brick[rows], brick[cols], brick[operand.across()]) =
                            (row, col, group * plan.division.relays[operand]);
                        if let Some(tile) = plan.tile(operand, brick, at.1) {
                            plan.with_relays(operand, brick, |relays| {
                                stream.serve(array, &tile, relays, (at.0, self.blend), &mut offer, out)
                            });
                        }
                    }
                }
            });
        }
    }

    fn prescale(&self, out: &mut Writer) {
        for (array, &cell) in self.streams[C].cells.iter().enumerate() {
            let target = Place::Caller { operand: C, array, origin: [0, 0] };
            out.push(Step::Scale { target, shape: self.plan.problem.layout(C).cell_shape(cell), zero: false });
        }
    }

    /// Makes a step's tile of A or B ready for GEMM, and says where it is; `None` if it is empty.
    fn assemble(&self, operand: Operand, brick: Brick, at: At, out: &mut Writer) -> Option<Place> {
        let (stream, tile) = (&self.streams[operand], self.plan.tile(operand, brick, at.1)?);
        stream.borrowed(&tile, out).or_else(|| {
            let (turn, fresh) = self.plan.turn(operand, at);
            let place = stream.tile_buffer(&tile, turn);
            if fresh && !stream.buffers.landing {
                self.release_buffer(operand, turn, at.0, out);
            }
            if fresh {
                stream.unpack(&tile, turn, place, Blend::Replace, out);
            }
            Some(place)
        })
    }

    fn multiply(&self, brick: Brick, at @ (step, counters): At, out: &mut Writer) {
        let (plan, c, terms) = (self.plan, &self.streams[C], self.plan.nest.blocks[K]);
        let inputs = self.assemble(Operand::A, brick, at, out).zip(self.assemble(Operand::B, brick, at, out));
        Operand::INPUTS.into_iter().for_each(|x| out.settle(x, plan.buffers[x].lanes, step));
        let Some(tile) = plan.tile(C, brick, counters) else { return };
        let (turn, borrowed) = (plan.turn(C, at).0, c.borrowed(&tile, out));
        let target = borrowed.unwrap_or_else(|| c.tile_buffer(&tile, turn));
        if counters[K] == 0 && c.buffers.landing && (1..=turn).contains(&c.buffers.tiles) {
            // The tile that had this buffer must have left, and the other bricks' terms of its round have come.
            c.await_buffer(turn, out);
            out.settle(C, c.buffers.lanes, (turn - c.buffers.tiles + 1) * terms - 1);
        }
        let opening = if borrowed.is_some() { self.blend } else { Blend::Replace };
        let depth = |counter: usize| plan.positions(brick, K, PerDim([0, 0, counter]));
        let none_in = |mut counters: Range<usize>| counters.all(|counter| depth(counter).is_empty());
        if let Some((a, b)) = inputs {
            let (own, first) = (depth(counters[K]), (0..counters[K]).rev().all(|counter| depth(counter).is_empty()));
            out.push(Step::Multiply(Multiply {
                step,
                tiles: PerOperand([a, b, target]),
                start: PerDim([tile[0].start, tile[1].start, own.start]),
                size: PerDim([tile[0].len(), tile[1].len(), own.len()]),
                blend: if first { opening } else { Blend::Add },
                first,
                last: none_in(counters[K] + 1..terms),
                overlapped: out.is_busy(),
            }));
        } else if counters[K] == 0 && opening != Blend::Add && none_in(0..terms) {
            // A brick with no k at all still owes its term, which is zero.
            out.push(Step::Scale { target, shape: tile.map(|side| side.len()), zero: borrowed.is_none() });
        }
    }

    /// Sends off the tile of C that ended with a step. On the direct route, also receives the other bricks' terms.
    fn dispatch(&self, at: At, out: &mut Writer) {
        let stream = &self.streams[C];
        self.with_own_tile(C, Some(at), |tile, turn, relays| {
            if stream.borrowed(tile, out).is_none() {
                if self.plan.division.lag > 0 {
                    out.push(Step::Collect(at.0));
                }
                stream.dispatch(tile, turn, relays, self.blend, out);
            }
        });
        if !self.plan.division.is_relayed(C) {
            self.serve(C, at, out);
        }
    }
}
