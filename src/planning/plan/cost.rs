//! Counts what a plan asks of its busiest rank and its busiest node: multiply-adds, elements copied and sent,
//! messages, and how the transfers are spread over the steps. `price.rs` turns the counts into seconds.

use super::Place;
use super::buffers::{Buffers, Cut};
use super::card::Walk;
use super::division::{Division, Nest};
use super::machine::Machine;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};

/// The depth of product after which a BLAS updates C in any case.
const KERNEL_DEPTH: f64 = 320.0;

/// How likely it is that the first blocks are not at home after all, because the matrices start on different ranks.
const MISALIGNED: f64 = 0.2;

/// Amounts are in elements, unless their name says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cost {
    /// Multiply-adds.
    pub terms: f64,
    /// What the local GEMM reads and writes.
    pub fed: f64,
    /// What is packed, unpacked or added.
    pub copied: f64,
    /// What is multiplied where the caller has it.
    pub in_place: PerOperand<f64>,
    /// What the busiest rank, and the busiest node, sends or receives, whichever is more.
    pub rank_words: f64,
    pub node_words: f64,
    pub overlap: Overlap,
    pub messages: f64,
    pub peers: f64,
    pub steps: f64,
    /// The bytes that are used of it.
    pub workspace: f64,
    /// What goes to a GPU and comes from it, at least; and how, once the blocks are known.
    pub crossing: [f64; 2],
    pub walk: Option<Walk>,
}

/// How far transfers run beside the products.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Overlap {
    /// As far as they ever could. This gives a lower bound, before the blocks are known.
    #[default]
    Ideal,
    None,
    Pipeline(Pipeline),
}

impl Overlap {
    /// The share of the words that travels before the first product or after the last.
    pub fn exposed_share(&self) -> f64 {
        match self {
            Overlap::Ideal => 0.0,
            Overlap::None => 1.0,
            Overlap::Pipeline(it) => [it.head, it.tail].iter().map(|edge| edge.odds * edge.words * edge.first).sum(),
        }
    }
}

/// "Words" here are shares of all that the busiest node moves; or on one node, the busiest rank.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pipeline {
    /// A step's tiles of A and B, and a tile of C.
    pub head: Edge,
    pub tail: Edge,
    /// How the words of A and of B are spread over the steps.
    pub bursts: [Burst; 2],
    pub depth: f64,
    /// Tiles of A or B go through a relay group.
    pub is_relayed: bool,
    /// The elements of the last tile of C, if that travels; and whether a relay group sums it.
    pub last_tile: f64,
    pub is_summed: bool,
    pub has_slabs: bool,
    /// What the owners whose turn it is serve beyond their even share: for blocks of m and n, and for those of k.
    pub crowding: [f64; 2],
}

/// The start or the end of a call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    /// The words of a whole block, and its share of the work.
    pub words: f64,
    pub work: f64,
    /// The share of those words that travels with no product beside it at all.
    pub first: f64,
    /// Whole blocks lie next to the tapered one.
    pub has_more: bool,
    /// How likely it is that anything travels at this end.
    pub odds: f64,
}

/// Tiles that are kept all travel in the steps that first use them, and the link rests in the others.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Burst {
    /// The operand's share of the words, and the share of the steps in which none of them travel.
    pub words: f64,
    pub rest: f64,
}

/// The elements of one operand that a rank or a node exchanges with others, in one pass.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flow {
    pub received: f64,
    pub sent: f64,
}

impl Flow {
    /// Tiles of A and B come from their owners, and tiles of C go to them.
    pub fn new(operand: Operand, for_tiles: f64, as_owner: f64) -> Flow {
        let (received, sent) = if operand == Operand::C { (as_owner, for_tiles) } else { (for_tiles, as_owner) };
        Flow { received, sent }
    }

    /// For each direction, the flows of the rank or node that has most of it.
    pub fn busiest(all: impl Iterator<Item = PerOperand<Flow>>) -> PerOperand<Flow> {
        let (mut most, mut totals) = (PerOperand::<Flow>::default(), Flow::default());
        for flows in all {
            let total = Flow::total(&flows, &PerOperand([1.0; 3]));
            for x in Operand::ALL {
                most[x].received = if total.received > totals.received { flows[x].received } else { most[x].received };
                most[x].sent = if total.sent > totals.sent { flows[x].sent } else { most[x].sent };
            }
            totals = Flow { received: totals.received.max(total.received), sent: totals.sent.max(total.sent) };
        }
        most
    }

    fn total(flows: &PerOperand<Flow>, passes: &PerOperand<f64>) -> Flow {
        Operand::ALL.iter().fold(Flow::default(), |sum, &x| Flow {
            received: sum.received + flows[x].received * passes[x],
            sent: sum.sent + flows[x].sent * passes[x],
        })
    }

    /// What an owner of A or B packs. A relay passes its slice on as it is.
    fn packed(&self, relay: usize) -> f64 {
        (self.sent - self.received * (1.0 - 1.0 / relay as f64)).max(0.0)
    }

    pub fn words(&self) -> f64 {
        self.received.max(self.sent)
    }
}

/// How one operand reaches the bricks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Route {
    /// The ranks in a relay group; 1 if pieces go directly.
    pub relay: usize,
    /// The ranks that share a face.
    pub sharers: usize,
    /// For the stored rows and columns: the classes that a part meets, and the indices in a run of one class.
    pub classes: [f64; 2],
    pub grain: [f64; 2],
}

impl Route {
    /// The messages that a rank exchanges for a tile of its own.
    fn messages(&self, tile: [f64; 2]) -> f64 {
        let pieces: f64 = (0..2).map(|side| (tile[side] / self.grain[side]).clamp(1.0, self.classes[side])).product();
        (pieces / self.relay as f64).max(1.0) + (self.relay - 1) as f64
    }

    /// The ranks that a rank meets: as many owners as readers, and its relay group.
    pub fn peers(&self) -> f64 {
        let [rows, cols] = self.classes;
        let owners = (rows * cols / self.relay as f64).max(self.sharers.div_ceil(self.relay) as f64);
        owners + (self.relay - 1) as f64
    }
}

/// What a division moves, however its bricks are walked. It is filled by estimate or by exact count.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Load {
    pub rank: PerOperand<Flow>,
    pub node: PerOperand<Flow>,
    pub routes: PerOperand<Route>,
}

impl Cost {
    /// A brick that is multiplied in one call, of which `share` is wanted, and nothing else.
    pub fn of_brick(brick: PerDim<f64>, share: f64) -> Cost {
        let [m, n, k] = brick.0;
        let fed = m * k + k * n + 0.5 * m * n * share * (k * (1.0 / KERNEL_DEPTH)).max(1.0);
        Cost { terms: m * n * k * share, fed, steps: 1.0, crossing: [m * k + k * n, m * n * share], ..Cost::default() }
    }

    /// Adds what `load` moves if each operand travels `passes` times. With one pass each, no nest costs less.
    pub fn moving(mut self, load: &Load, passes: &PerOperand<f64>) -> Cost {
        (self.rank_words, self.node_words) =
            (Flow::total(&load.rank, passes).words(), Flow::total(&load.node, passes).words());
        for x in Operand::ALL.into_iter().filter(|&x| passes[x] * load.rank[x].words() > 0.0) {
            // Every term of C is added.
            let (flow, relay) = (load.rank[x], load.routes[x].relay);
            self.copied += passes[x] * if x == Operand::C { flow.received } else { flow.packed(relay) };
            self.peers += load.routes[x].peers();
        }
        self
    }

    /// What a division costs in every nest.
    pub fn floor(machine: &Machine, division: &Division, load: &Load) -> Cost {
        let (brick, passes) =
            (division.brick().real(), PerOperand([1.0, f64::from(!division.has_twins), division.share]));
        let share = if division.has_twins && division.for_gpus { 0.5 } else { division.share };
        let mut cost = Cost::of_brick(brick, share).moving(load, &passes);
        cost.crossing[0] -= (1.0 - passes[Operand::B]) * brick.face(Operand::B);
        if division.place == Place::Device {
            cost.crossing = [0.0; 2];
        }
        for x in Operand::ALL {
            let (fit, remote) =
                (&division.fits[x], if x == Operand::C { load.rank[x].sent } else { load.rank[x].received });
            let pure = |side: usize| fit.single[side] || fit.nested[side] && division.splits[fit.dims[side]].aligned;
            let (lands, borrows) =
                (pure(0) && (pure(1) || fit.follows[1]), pure(0) && pure(1) && fit.follows == [true; 2]);
            cost.copied +=
                passes[x] * (f64::from(!lands) * remote + f64::from(!borrows) * (brick.face(x) - remote).max(0.0));
            // A pipeline's blocks of k are seldom as tall as a class. That matters where packing holds up many threads.
            let is_cut = fit.dims[0] == Dim::K && machine.polls_beside();
            if x != Operand::C && !is_cut && division.has_whole_columns(x, usize::MAX) {
                cost.copied -= passes[x] * load.rank[x].packed(load.routes[x].relay);
            }
        }
        cost
    }

    /// A division that is walked in `nest`.
    pub fn new(
        division: &Division,
        load: &Load,
        nest: &Nest,
        cuts: &PerDim<Cut>,
        buffers: &PerOperand<Buffers>,
    ) -> Cost {
        let (brick, blocks, turns) =
            (division.brick().real(), nest.blocks.real(), PerDim::new(|dim| nest.turns(dim)).real());
        let mut passes = PerOperand::new(|x| division.passes(nest, x) as f64);
        // Tiles of C that lie outside its triangle are skipped.
        passes[Operand::C] = division.share.max(0.5 + 0.5 / blocks[Dim::M].min(blocks[Dim::N]));
        let share = division.share;
        let mut cost = Cost::of_brick(brick, share).moving(load, &passes);
        // Feeding a tile again costs more than the first time, when it is often still in cache.
        let updates = blocks[Dim::K].max(brick[Dim::K] / KERNEL_DEPTH) + nest.taper[Dim::K] as f64;
        cost.fed =
            Operand::INPUTS.iter().map(|&x| brick.face(x) * (1.5 * share * turns[x.across()] - 0.5)).sum::<f64>()
                + 0.5 * share * brick.face(Operand::C) * updates;
        (cost.steps, cost.workspace) = (nest.steps() as f64, division.workspace(cuts, buffers) as f64);
        let (mut words, mut all) = (PerOperand([0.0; 3]), 0.0);
        cost.in_place = PerOperand::new(|x| brick.face(x));
        for x in Operand::ALL.into_iter().filter(|&x| buffers[x].bytes > 0) {
            let (fit, route, flow) = (&division.fits[x], &load.routes[x], load.rank[x]);
            let remote = if x == Operand::C { flow.sent } else { flow.received };
            let local = (brick.face(x) - remote).max(0.0);
            let in_place = buffers[x].whole && buffers[x].may_borrow && fit.follows == [true; 2];
            cost.in_place[x] = f64::from(in_place) * local;
            cost.copied += passes[x] * (f64::from(!buffers[x].landing) * remote + f64::from(!in_place) * local);
            if x != Operand::C && division.has_whole_columns(x, cuts[fit.dims[0]].longest >> nest.taper[fit.dims[0]]) {
                // The lanes are there for arrays with padding, which few callers have.
                cost.copied -= passes[x] * flow.packed(route.relay);
                cost.workspace -= (buffers[x].lanes * buffers[x].bytes) as f64;
            }
            if flow.words() > 0.0 {
                cost.messages +=
                    passes[x] * turns.face(x) * route.messages(fit.dims.map(|dim| cuts[dim].longest as f64));
            }
            words[x] = if cost.node_words > 0.0 { load.node[x].words() } else { flow.words() };
            all += words[x] * passes[x];
        }
        if all > 0.0 {
            cost.overlap = Overlap::Pipeline(Pipeline::new(division, nest, cuts, PerOperand::new(|x| words[x] / all)));
        }
        cost
    }
}

impl Pipeline {
    /// `words` are those of one pass over each operand.
    fn new(division: &Division, nest: &Nest, cuts: &PerDim<Cut>, words: PerOperand<f64>) -> Pipeline {
        let (blocks, taper) = (nest.blocks.real(), nest.taper);
        let [a, b, c] = Operand::ALL.map(|x| words[x] / blocks.face(x));
        let halved = |times: usize| 1.0 / (1u64 << times) as f64;
        // The transfers of the first two steps start together, and share the link.
        let together = if nest.steps() > 1 { 2.0 } else { 1.0 };
        let first = together * halved(taper[Dim::K]);
        let is_at_home = cuts[Dim::K].pure && division.starts_at_home(|x| words[x] > 0.0);
        // A block that is tapered at the end of a loop starts with its larger half.
        let [height, width] =
            [Dim::M, Dim::N].map(|dim| if nest.blocks[dim] == 1 && taper[dim] > 0 { 0.5 } else { 1.0 });
        let rounds = blocks.face(Operand::C);
        let head = Edge {
            words: a * height + b * width,
            work: height * width / (rounds * blocks[Dim::K]),
            first,
            has_more: nest.blocks[Dim::K] > 1,
            odds: if is_at_home { MISALIGNED } else { 1.0 },
        };
        let first = halved(taper[Dim::M] + taper[Dim::N]);
        let tail = Edge { words: c, work: 1.0 / rounds, first, has_more: rounds > 1.0, odds: 1.0 };
        let bursts = Operand::INPUTS.map(|x| {
            let across = x.across();
            let steps = blocks[Dim::K] * if across == nest.outer { blocks[nest.inner()] } else { 1.0 };
            // After the first, a burst is lengthened by a step of look-ahead.
            let lead = if across == nest.outer { 0.0 } else { 1.0 - 1.0 / blocks[nest.outer] };
            let busy = (1.0 + lead / steps) / blocks[across] * if across == Dim::M { height } else { width };
            Burst { words: words[x], rest: if nest.keep[x] { (1.0 - busy).max(0.0) } else { 0.0 } }
        });
        let is_relayed = Operand::INPUTS.into_iter().any(|x| division.is_relayed(x));
        let last_tile = f64::from(c > 0.0) * cuts[Dim::M].longest as f64 * cuts[Dim::N].longest as f64 * tail.first;
        let is_summed = division.is_relayed(Operand::C);
        let mut crowding = [0.0; 2];
        for x in Operand::ALL.into_iter().filter(|_| division.for_gpus) {
            for (dim, times) in division.fits[x].dims.into_iter().zip(division.crowding(x, nest)) {
                crowding[usize::from(dim == Dim::K)] += words[x] * division.passes(nest, x) as f64 * (times - 1.0);
            }
        }
        let has_slabs = division.slabs(nest) > 1;
        Pipeline { head, tail, bursts, depth: nest.depth as f64, is_relayed, last_tile, is_summed, has_slabs, crowding }
    }
}
