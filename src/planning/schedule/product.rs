//! The tasks of a product: three streams and a loop nest. Tiles of A and B are gathered ahead of the
//! multiplication, and finished tiles of C are added back behind it.
//!
//! No rank waits for ever, even if it runs these tasks strictly in order and MPI buffers nothing. All ranks write the
//! same phases in the same order. In each phase a rank first starts the transfers of its own tile, which depend only
//! on earlier phases, and then serves the others. So the earliest phase that is open on any rank can always end.

use std::ops::Range;

use smallvec::SmallVec;

use super::offload::{Offload, Term};
use super::stream::{Direction, Relays, TileStream};
use super::task::{Address, Blend, Buffer, Multiply, Queue, Task, Work};
use super::writer::{Local, Writer};
use crate::data::dims::Dim::{K, N};
use crate::data::dims::Operand::C;
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::layout::Layout;
use crate::planning::plan::{Brick, Plan, Tile};

/// A C of this size is still in cache when GEMM comes to it.
const CACHED_ELEMENTS: usize = 1 << 14;

/// A step, and its loop counters of m, n and k. If C leaves in slabs, each has a step of its own after the last product.
type At = (usize, PerDim<usize>);

/// One rank's part in a plan.
pub(super) struct Product<'a> {
    plan: &'a Plan,
    brick: Option<Brick>,
    streams: PerOperand<TileStream<'a>>,
    /// How a term meets the caller's C. If that is by adding, beta has been applied before any term.
    blend: Blend,
    slabs: usize,
}

/// Multiplies this rank's part of C by beta.
pub(super) fn scale(layout: &Layout, out: &mut Writer) {
    for (array, cell) in layout.cells(out.local.rank).into_iter().enumerate() {
        let target = out.local.array(C, array, [0, 0]);
        let scale = Work::Scale { target, shape: layout.cell_shape(cell), zero: false };
        out.push(Task::new(Queue::Copies(C), [target.buffer().write()], scale));
    }
}

impl<'a> Product<'a> {
    #[inline]
    pub fn new(plan: &'a Plan, local: &Local) -> Self {
        let (division, mut end) = (&plan.division, [0, 0]);
        let streams = PerOperand::new(
            #[inline(always)]
            |x| {
                let (direction, base) = (if x == C { Direction::AddBack } else { Direction::Gather }, end);
                end = [end[0] + plan.buffers[x].total(), end[1] + plan.buffers[x].count()];
                let [rows, cols] = division.fits[x].dims;
                TileStream::new(
                    (x, direction),
                    (plan.problem.layout(x), local),
                    ([&division.splits[rows], &division.splits[cols]], plan.nest.turns(rows) * plan.nest.turns(cols)),
                    (&plan.buffers[x], base, division.is_relayed(x)),
                )
            },
        );
        // Beta must come first if an element of C gets several terms. And a small product that
        // has to wait for its inputs gets this pass done meanwhile, for nothing.
        let waits =
            plan.steps() == 1 && !division.for_gpus && Operand::INPUTS.iter().any(|&x| plan.buffers[x].lanes > 0);
        let cached = division.brick().real().face(C) <= CACHED_ELEMENTS as f64 && !division.triangular;
        let blend = if division.groups(C) > 1 || waits && cached { Blend::Add } else { Blend::Beta };
        Product {
            plan,
            brick: plan.brick_of(local.rank).map(PerDim),
            streams,
            blend,
            slabs: division.slabs(&plan.nest),
        }
    }

    pub fn write(&self, out: &mut Writer) {
        let (plan, is_whole) = (self.plan, self.slabs == 1);
        let relayed = is_whole && plan.division.is_relayed(C);
        let mut offload = out.local.arena.map(|arena| Offload::new(plan, arena));
        let (depth, steps) = (plan.nest.depth, plan.steps());
        let at = |step: Option<usize>| step.filter(|&step| step < steps).map(|step| (step, plan.counters(step)));
        let mut fetched = 0;
        let mut fetch_through = |last: usize, out: &mut Writer| {
            while let Some(at) = at(Some(fetched).filter(|&step| step <= last)) {
                Operand::INPUTS.into_iter().for_each(|x| self.request(x, at, out));
                Operand::INPUTS.into_iter().for_each(|x| self.serve(x, at, out));
                fetched += 1;
            }
        };
        fetch_through(1, out);
        if self.blend == Blend::Add {
            scale(plan.problem.layout(C), out);
        }
        // In the schedule's order, a relay's second hop has one step of the look-ahead and its first hop the rest.
        let lead = usize::from(depth > 1);
        self.forward(at(lead.checked_sub(1)), out);
        for step in 0..steps + usize::from(relayed) {
            // Transfers share a link evenly, so later tiles would hold up the first. So the look-ahead starts at one
            // step, and grows by another with every two.
            let ramps_up = plan.nodes() > 1 && 2 + step / 2 < depth;
            if !ramps_up {
                fetch_through(step + depth, out);
            }
            self.forward(at(Some(step + lead)), out);
            let own = at(Some(step)).zip(self.brick);
            let inputs = own.and_then(|(at, brick)| {
                let a = self.assemble(Operand::A, brick, at, out);
                a.zip(if plan.division.is_folded(&plan.nest) { a } else { self.assemble(Operand::B, brick, at, out) })
            });
            if ramps_up {
                inputs.inspect(|&tiles| self.hold_receives_for(tiles, out));
                fetch_through(step + 2 + step.div_ceil(2), out);
            }
            if let Some((at, brick)) = own {
                self.multiply(brick, at, inputs, offload.as_mut(), out);
            }
            if let Some(at) = at(step.checked_sub(1)).filter(|_| relayed) {
                self.deliver(at, out);
            }
            if let Some(at) = at(Some(step)).filter(|_| is_whole && plan.buffers[C].bytes > 0) {
                self.dispatch(at, out);
            }
            out.pause(depth);
        }
        if !is_whole {
            self.write_slabs(offload.as_ref(), out);
        }
    }

    /// Sends off the one tile of C. Each slab has a buffer of its own, so all downloads are queued at once.
    fn write_slabs(&self, offload: Option<&Offload>, out: &mut Writer) {
        let (plan, relayed) = (self.plan, self.plan.division.is_relayed(C));
        let at = |turn: usize| (plan.steps() + turn, PerDim::default());
        if let Some((offload, brick)) = offload.zip(self.brick) {
            self.slabs_of(brick).for_each(|(slab, target)| offload.write_slab(&slab, target, out));
        }
        for turn in 0..self.slabs + usize::from(relayed) {
            if relayed && turn > 0 {
                // Packing is more urgent than adding, so without this an owner would run ahead and keep its lanes full.
                out.push(Task::new(Queue::Tiles(C), [Buffer::OUTPUT.read()], Work::Fence));
                self.deliver(at(turn - 1), out);
            }
            if turn < self.slabs {
                self.dispatch(at(turn), out);
            }
            out.pause(plan.nest.depth);
        }
    }

    /// This rank's slabs of C in their order, each with its buffer.
    fn slabs_of(&self, brick: Brick) -> impl Iterator<Item = (Tile, Address)> {
        (0..self.slabs).map(move |turn| {
            let slab = self.plan.slab(brick, turn);
            (slab.clone(), self.streams[C].tile_buffer(&slab, turn))
        })
    }

    /// The number of an operand's tile or slab among those that a rank moves, and whether this step moves it.
    #[inline]
    fn turn(&self, operand: Operand, at: At) -> (usize, bool) {
        if operand == C && self.slabs > 1 { (at.0 - self.plan.steps(), true) } else { self.plan.turn(operand, at) }
    }

    /// The tile or slab that a brick moves for a step.
    #[inline]
    fn moved(&self, operand: Operand, brick: Brick, at: At) -> Option<Tile> {
        match operand == C && self.slabs > 1 {
            true => Some(self.plan.slab(brick, self.turn(C, at).0)),
            false => self.plan.tile(operand, brick, at.1),
        }
    }

    /// Runs `body` with the relay group of a brick.
    #[inline]
    fn with_relays(&self, operand: Operand, brick: Brick, body: impl FnOnce(Relays)) {
        let (plan, across) = (self.plan, operand.across());
        let (part, size) = (brick[across], plan.division.relays[operand]);
        let members = if size == 1 { part..part + 1 } else { plan.division.members(operand, part / size) };
        let rank = |member: usize| {
            plan.rank_of(PerDim::new(|dim| if dim == across { members.start + member } else { brick[dim] }))
        };
        body(Relays { len: members.len(), slices: members.len(), own: part - members.start, rank: &rank });
    }

    /// Runs `body` if this rank moves a tile of an operand for a step.
    #[inline]
    fn with_own_tile(&self, operand: Operand, at: Option<At>, body: impl FnOnce(&Tile, usize, Relays)) {
        if let Some((brick, at)) = self.brick.zip(at)
            && let (turn, true) = self.turn(operand, at)
            && let Some(tile) = self.moved(operand, brick, at)
        {
            self.with_relays(operand, brick, |relays| body(&tile, turn, relays));
        }
    }

    fn request(&self, operand: Operand, at: At, out: &mut Writer) {
        let stream = &self.streams[operand];
        self.with_own_tile(operand, (stream.buffers.lanes > 0).then_some(at), |tile, turn, relays| {
            stream.request(tile, turn, relays, out);
            if let Some(address) = self.staged(operand, tile, turn, out) {
                stream.unpack(tile, turn, address, Blend::Replace, out);
            }
        });
    }

    /// The buffer of a tile that this rank has at hand, if it serves its GPU and the other readers from there.
    #[inline]
    fn staged(&self, operand: Operand, tile: &Tile, turn: usize, out: &mut Writer) -> Option<Address> {
        let (plan, stream) = (self.plan, &self.streams[operand]);
        let has_readers = || plan.is_in_step() && operand != C && plan.division.groups(operand) > 1;
        (out.local.arena.is_some() && has_readers() && stream.is_worth_staging(tile, out))
            .then(|| stream.tile_buffer(tile, turn))
    }

    #[inline]
    fn forward(&self, at: Option<At>, out: &mut Writer) {
        for x in Operand::INPUTS.into_iter().filter(|&x| self.plan.division.is_relayed(x)) {
            self.with_own_tile(x, at, |tile, turn, relays| self.streams[x].forward(tile, turn, relays, out));
        }
    }

    /// Makes this rank's later receives wait until it is about to multiply these tiles. The owners may already
    /// announce them, which puts nothing on the link.
    fn hold_receives_for(&self, (a, b): (Address, Address), out: &mut Writer) {
        out.push(Task::new(Queue::Products, [a.buffer().read(), b.buffer().read(), Buffer::PACE.write()], Work::Fence));
        for x in Operand::INPUTS {
            out.push(Task::new(Queue::Tiles(x), [Buffer::PACE.read()], Work::Fence));
        }
    }

    /// Exchanges with all bricks what their tiles for a step have of this rank's cells.
    fn serve(&self, operand: Operand, at: At, out: &mut Writer) {
        let (plan, stream) = (self.plan, &self.streams[operand]);
        if stream.buffers.lanes == 0 || !self.turn(operand, at).1 {
            return;
        }
        let ([rows, cols], groups) = (plan.division.fits[operand].dims, plan.division.groups(operand));
        // Each owner starts with the group after its own, to spread the load.
        let own = self.brick.map_or(0, |brick| brick[operand.across()] / plan.division.relays[operand]);
        let mut staged = None;
        self.with_own_tile(operand, out.local.arena.and(Some(at)), |tile, turn, _| {
            staged = self.staged(operand, tile, turn, out).map(|address| (tile.clone(), address));
        });
        for array in 0..stream.cells.len() {
            let (mut brick, mut offer, mut parts) = (Brick::default(), None, SmallVec::<[usize; 16]>::new());
            stream.parts_meeting(array, 1, |part| parts.push(part));
            stream.parts_meeting(array, 0, |row| {
                for &col in &parts {
                    for group in (own + 1..=own + groups).map(|turn| if turn < groups { turn } else { turn - groups }) {
                        (brick[rows], brick[cols], brick[operand.across()]) =
                            (row, col, group * plan.division.relays[operand]);
                        if let Some(tile) = self.moved(operand, brick, at) {
                            self.with_relays(operand, brick, |relays| {
                                stream.serve(array, &tile, relays, (at.0, self.blend, staged.as_ref()), &mut offer, out)
                            });
                        }
                    }
                }
            });
        }
        out.write_held(operand);
        // No product waits for these additions, since a GPU's terms for such a C go through buffers.
        if out.local.arena.is_some() && plan.is_for_gpus() {
            out.write_deferred(|_| true);
        }
    }

    /// Makes a step's tile of A or B ready for GEMM, and says where it is; `None` if it is empty.
    fn assemble(&self, operand: Operand, brick: Brick, at: At, out: &mut Writer) -> Option<Address> {
        let (stream, tile) = (&self.streams[operand], self.plan.tile(operand, brick, at.1)?);
        let (turn, fresh) = self.plan.turn(operand, at);
        self.staged(operand, &tile, turn, out).or_else(|| stream.borrowed(&tile, out)).or_else(|| {
            let address = stream.tile_buffer(&tile, turn);
            if fresh && out.local.arena.is_some() && (!stream.buffers.landing || address.buffer().on_device()) {
                // If the last tile here was never read, the GPU may still be writing it.
                out.push(Task::new(Queue::Copies(operand), [address.buffer().write()], Work::Fence));
            }
            if fresh {
                stream.unpack(&tile, turn, address, Blend::Replace, out);
            }
            Some(address)
        })
    }

    fn multiply(
        &self,
        brick: Brick,
        at @ (step, counters): At,
        inputs: Option<(Address, Address)>,
        offload: Option<&mut Offload>,
        out: &mut Writer,
    ) {
        let (plan, c, terms) = (self.plan, &self.streams[C], self.plan.nest.turns(K));
        Operand::INPUTS.into_iter().for_each(|x| out.settle(x, plan.buffers[x].lanes, step));
        let Some(tile) = plan.tile(C, brick, counters) else { return };
        let (turn, borrowed) = (plan.turn(C, at).0, c.borrowed(&tile, out));
        let target = borrowed.unwrap_or_else(|| c.tile_buffer(&tile, turn));
        if counters[K] == 0 && c.buffers.landing && (1..=turn).contains(&c.buffers.tiles) {
            // The other bricks need the buffers of their terms in the round that last had this one.
            out.settle(C, c.buffers.lanes, (turn - c.buffers.tiles + 1) * terms - 1);
        }
        let opening = if borrowed.is_some() { self.blend } else { Blend::Replace };
        let none_in = |mut counters: Range<usize>| counters.all(|counter| plan.positions(brick, K, counter).is_empty());
        if let Some((a, b)) = inputs {
            let own = plan.positions(brick, K, counters[K]);
            let first = (0..counters[K]).rev().all(|counter| plan.positions(brick, K, counter).is_empty());
            let travels = |x: Operand| plan.buffers[x].lanes > 0;
            let multiply = Multiply {
                tiles: PerOperand([a, b, target]),
                start: PerDim([tile[0].start, tile[1].start, own.start]),
                size: PerDim([tile[0].len(), tile[1].len(), own.len()]),
                blend: if first { opening } else { Blend::Add },
                half: None,
                overlapped: step + 1 < plan.steps() && Operand::INPUTS.into_iter().any(travels)
                    || turn > 0 && travels(C),
            };
            match offload {
                Some(it) => {
                    it.write(Term { multiply, step, opening, first, last: none_in(counters[K] + 1..terms) }, out)
                }
                None if self.slabs > 1 => self.multiply_slabs(brick, multiply, out),
                None => out.push(Task::multiply(multiply)),
            }
        } else if counters[K] == 0 && opening != Blend::Add && none_in(0..terms) {
            // A brick with no k at all still owes its term, which is zero.
            let mut clear = |(tile, target): (Tile, Address)| {
                let scale = Work::Scale { target, shape: tile.map(|side| side.len()), zero: borrowed.is_none() };
                out.push(Task::new(Queue::Products, [target.buffer().write()], scale));
            };
            if self.slabs > 1 { self.slabs_of(brick).for_each(clear) } else { clear((tile, target)) }
        }
    }

    /// A rank without a GPU sums its slabs in their buffers.
    fn multiply_slabs(&self, brick: Brick, whole: Multiply, out: &mut Writer) {
        for ([_, cols], target) in self.slabs_of(brick) {
            let origin = self.plan.problem.dims(Operand::B).map(|dim| if dim == N { cols.start } else { 0 });
            let mut part = whole;
            (part.tiles[Operand::B], part.tiles[C]) = (whole.tiles[Operand::B].at(origin, out.element), target);
            (part.start[N], part.size[N]) = (cols.start, cols.len());
            out.push(Task::multiply(part));
        }
    }

    /// The second hop of a relayed tile of C.
    fn deliver(&self, at: At, out: &mut Writer) {
        self.with_own_tile(C, Some(at), |tile, turn, relays| self.streams[C].deliver(tile, turn, relays, out));
        self.serve(C, at, out);
    }

    /// Sends off the tile of C that ended with a step. On the direct route, also receives the other bricks' terms.
    fn dispatch(&self, at: At, out: &mut Writer) {
        let stream = &self.streams[C];
        self.with_own_tile(C, Some(at), |tile, turn, relays| {
            if stream.borrowed(tile, out).is_none() {
                stream.dispatch(tile, turn, relays, self.blend, out);
            }
        });
        if !self.plan.division.is_relayed(C) {
            self.serve(C, at, out);
        }
    }
}
