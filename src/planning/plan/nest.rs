//! Chooses how a brick is walked: the fastest blocks, tapers and look-ahead that fit the budget.

use smallvec::SmallVec;

use super::buffers::{Buffers, Cut};
use super::card::Walk;
use super::cost::{Cost, Load};
use super::division::{Division, MAX_DEPTH, MAX_TAPER, Nest};
use super::machine::Machine;
use super::offload;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};

/// One core's GEMM is near its peak from this size on, and that of 16 cores from twice it. So only a tight budget calls for smaller blocks.
const EFFICIENT: usize = 256;
/// No budget makes blocks smaller than this.
pub(super) const SMALLEST: usize = 8;
/// Wider panels make GEMM no faster.
const WIDEST_PANEL: usize = 4096;
/// The best nest is varied one choice at a time, at most this often.
const MOST_CLIMBS: usize = 12;
/// The program has other uses for its memory: above this size for each core, twice the workspace must save this share of the time.
const MODEST_BYTES: f64 = 32.0 * 1048576.0;
const GAIN_FOR_DOUBLING: f64 = 0.015;
/// A GPU needs large tiles, and its host has memory to spare, so there a part of that gain is enough, for either memory.
const WITH_GPU: f64 = 0.5;
/// Another job may crowd a link. So a nest in which over this share of the bytes between nodes has no product to
/// hide behind must be faster by this factor.
const EXPOSED: (f64, f64) = (0.1, 1.01);

#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub nest: Nest,
    /// Seconds, with surcharges for a large workspace and for exposed transfers.
    pub score: f64,
    /// The elements that the busiest node sends or receives; or on one node, the busiest rank.
    pub words: f64,
    /// The share of the time in which the busiest link works.
    pub link_share: f64,
    is_exposed: bool,
    workspace: usize,
}

impl Choice {
    pub fn charged_for_exposure(self) -> Choice {
        Choice { score: self.score * if self.is_exposed { EXPOSED.1 } else { 1.0 }, ..self }
    }
}

/// The outcome of a search over nests.
pub(super) struct NestTally {
    pub best: Option<Choice>,
    /// The least workspace that any nest needs.
    pub least: usize,
    /// How many nests were weighed.
    pub tried: usize,
}

struct NestSearch<'a> {
    machine: &'a Machine,
    division: &'a Division,
    load: &'a Load,
    /// The factor on the score of a nest that is exposed.
    exposure: f64,
    tally: NestTally,
}

type Cuts = SmallVec<[Cut; 16]>;

impl Division {
    pub(super) fn cost(
        &self,
        machine: &Machine,
        load: &Load,
        nest: &Nest,
        cuts: &PerDim<Cut>,
        buffers: &PerOperand<Buffers>,
    ) -> Cost {
        let mut cost = Cost::new(self, load, nest, cuts, buffers);
        if let Some(device) = machine.budget.device {
            let in_place = PerOperand::new(|x| cost.in_place[x] / self.brick().real().face(x).max(1.0));
            cost.walk = Some(Walk::new(self, nest, PerDim::new(|dim| cuts[dim].longest), device, in_place));
        }
        cost
    }
}

/// How often `bytes` doubles `MODEST_BYTES`, joined by straight lines so that all ranks round alike.
fn doublings(bytes: f64) -> f64 {
    let ratio = (bytes / MODEST_BYTES).max(1.0);
    (ratio.to_bits() - 1f64.to_bits()) as f64 / (1u64 << 52) as f64
}

impl NestSearch<'_> {
    /// The ways to cut a dimension into blocks of at most these sizes, along class boundaries where blocks fit between them.
    fn cuts(&self, dim: Dim, sizes: impl Iterator<Item = usize>) -> Cuts {
        let split = &self.division.splits[dim];
        let (part, classes) = (split.longest_part.max(1), split.classes_per_part());
        let class = part.div_ceil(classes);
        let mut counts: SmallVec<[usize; 16]> = sizes
            .map(|size| if size <= class { classes * class.div_ceil(size) } else { part.div_ceil(size) })
            .collect();
        counts.sort_unstable();
        counts.dedup();
        counts.into_iter().map(|blocks| self.division.cut(dim, blocks)).collect()
    }

    /// Powers of two from `smallest` to `largest`; and one class or the whole part as a block.
    fn coarse_cuts(&self, dim: Dim, smallest: usize, largest: usize) -> Cuts {
        let split = &self.division.splits[dim];
        let (part, class) = (split.longest_part.max(1), split.longest_part.div_ceil(split.classes_per_part()).max(1));
        let powers = std::iter::successors(Some(smallest), |size| Some(2 * size)).take_while(|&size| size < part);
        let natural = [part, if class >= smallest / 4 { class } else { part }];
        self.cuts(dim, powers.chain(natural).filter(|&size| size <= largest))
    }

    /// Weighs one nest, and says which operands need buffers in it.
    fn offer(&mut self, cuts: &PerDim<Cut>, nest: Nest) -> PerOperand<bool> {
        let (division, tally) = (self.division, &mut self.tally);
        let buffers = PerOperand::new(|x| division.buffers(x, cuts, &nest));
        let workspace = division.workspace(cuts, &buffers);
        (tally.least, tally.tried) = (tally.least.min(workspace), tally.tried + 1);
        if workspace <= self.machine.budget.for_workspace() {
            let cost = division.cost(self.machine, self.load, &nest, cuts, &buffers);
            let for_a_core = cost.workspace / self.machine.rates.threads;
            let with_gpu = |walk: Walk| WITH_GPU * (doublings(for_a_core) + doublings(walk.device_bytes as f64));
            let surcharge = GAIN_FOR_DOUBLING * cost.walk.map_or_else(|| doublings(for_a_core), with_gpu);
            let is_exposed = cost.node_words > 0.0 && cost.overlap.exposed_share() > EXPOSED.0;
            let price = self.machine.price(division.kind, &cost);
            let score = price.seconds * (1.0 + surcharge) * if is_exposed { self.exposure } else { 1.0 };
            if tally.best.is_none_or(|best| score < best.score) {
                let words = if self.machine.nodes.count() > 1 { cost.node_words } else { cost.rank_words };
                tally.best = Some(Choice {
                    nest,
                    score,
                    words,
                    link_share: price.network_seconds / score,
                    is_exposed,
                    workspace,
                });
            }
        }
        PerOperand::new(|x| buffers[x].bytes > 0)
    }

    /// Weighs a nest with each useful way of keeping tiles, unless its tiles do not fit the GPU.
    fn offer_keeping(&mut self, cuts: &PerDim<Cut>, nest: Nest) {
        let needed = || offload::device_bytes(self.division.kind, PerDim::new(|dim| cuts[dim].longest));
        if self.machine.budget.device.is_some_and(|device| needed() > device) {
            return;
        }
        let streamed = Nest { blocks: PerDim::new(|dim| cuts[dim].blocks), keep: PerOperand([false; 3]), ..nest };
        let streamed = Nest { depth: nest.depth.min(streamed.steps() - 1).max(1), ..streamed };
        let buffered = self.offer(cuts, streamed);
        let again = PerOperand::new(|x| buffered[x] && self.division.passes(&streamed, x) > 1);
        for (outer, near, far) in [(Dim::M, Operand::A, Operand::B), (Dim::N, Operand::B, Operand::A)] {
            // The tiles of `near` come round again sooner, so keeping `far` is of use only with those kept too.
            let mut nest = Nest { outer, ..streamed };
            for x in [near, far].into_iter().filter(|&x| again[x]) {
                nest.keep[x] = true;
                self.offer(cuts, nest);
            }
        }
    }

    /// Weighs every combination of these cuts, with the tapers and the look-ahead of `nest`.
    fn sweep(&mut self, choices: &PerDim<Cuts>, nest: Nest) {
        for at in PerDim::new(|dim| choices[dim].len()).range() {
            self.offer_keeping(&PerDim::new(|dim| choices[dim][at[dim]]), nest);
        }
    }

    /// Varies the best nest, one choice at a time, for as long as that makes it better.
    fn climb(&mut self, smallest: usize) {
        let (mut last, narrowest) = (None, (smallest / 8).max(SMALLEST));
        // The model knows too little of cuBLAS to be trusted with narrow blocks, other than a taper's few.
        let least_block = if self.machine.budget.device.is_some() { smallest } else { narrowest };
        for _ in 0..MOST_CLIMBS {
            let Some(nest) = self.tally.best.map(|best| best.nest).filter(|&nest| last.replace(nest) != Some(nest))
            else {
                return;
            };
            let cuts = self.division.cuts(&nest);
            let around = |value: usize, range: std::ops::RangeInclusive<usize>| {
                [value.wrapping_sub(1), value + 1, value + 2].into_iter().filter(move |it| range.contains(it))
            };
            for dim in Dim::ALL {
                for times in
                    around(nest.taper[dim], 0..=MAX_TAPER).filter(|times| cuts[dim].longest >> times >= narrowest)
                {
                    let mut taper = nest.taper;
                    taper[dim] = times;
                    self.offer_keeping(&cuts, Nest { taper, ..nest });
                }
                // Where a budget binds, sizes between the powers of two make better use of it. Smaller blocks
                // may leave room to look further ahead.
                let sizes = [4, 6, 11, 16].map(|eighths| (cuts[dim].longest * eighths / 8).max(least_block));
                for cut in self.cuts(dim, sizes.into_iter()).into_iter().filter(|cut| cut.blocks != nest.blocks[dim]) {
                    let other = PerDim::new(|it| if it == dim { cut } else { cuts[it] });
                    self.offer_keeping(&other, nest);
                    let depth = if cut.blocks > nest.blocks[dim] { nest.depth + 1 } else { nest.depth - 1 };
                    if (1..=MAX_DEPTH).contains(&depth) {
                        self.offer_keeping(&other, Nest { depth, ..nest });
                    }
                }
            }
            for depth in around(nest.depth, 1..=MAX_DEPTH.min(nest.steps() - 1)) {
                self.offer(&cuts, Nest { depth, ..nest });
            }
        }
    }
}

/// Varies a shape's best nest, one choice at a time.
pub(super) fn refine(machine: &Machine, division: &Division, load: &Load, choice: Choice) -> NestTally {
    let mut search = NestSearch {
        machine,
        division,
        load,
        exposure: 1.0,
        tally: NestTally { best: Some(choice), least: usize::MAX, tried: 0 },
    };
    let smallest = sizes(machine, division).0;
    search.climb(smallest);
    // The surcharge comes last, because it would keep the climb from passing through exposed nests.
    if let Some(best) = search.tally.best.as_mut().filter(|best| best.is_exposed) {
        (*best, search.exposure) = (best.charged_for_exposure(), EXPOSED.1);
        search.climb(smallest);
    }
    search.tally
}

/// The smallest block that is worth trying, and the elements that the workspace and the GPU both have room for.
fn sizes(machine: &Machine, division: &Division) -> (usize, usize) {
    let (budget, device) = (machine.budget.for_workspace(), machine.budget.device);
    let room = budget.min(device.unwrap_or(usize::MAX)) / division.kind.bytes();
    let efficient = device.map_or(EFFICIENT << ((machine.rates.threads as usize).ilog2() / 4), |_| offload::EFFICIENT);
    // With one step of look-ahead at most 32 buffers are in use, so square tiles of this size fit.
    (((room / 32).isqrt() / 2).next_power_of_two().clamp(SMALLEST, efficient), room)
}

/// The best nest of a shape among those whose blocks are powers of two.
pub(super) fn choose(machine: &Machine, division: &Division, load: &Load) -> NestTally {
    let mut search = NestSearch {
        machine,
        division,
        load,
        exposure: 1.0,
        tally: NestTally { best: None, least: usize::MAX, tried: 0 },
    };
    let (smallest, room) = sizes(machine, division);
    let largest = |dim: Dim| if dim == Dim::K { WIDEST_PANEL } else { room / smallest + smallest };
    let choices = PerDim::new(|dim| search.coarse_cuts(dim, smallest, largest(dim)));
    if machine.nodes.count() > 1 {
        let crosses = |x: Operand| load.node[x].words() > 0.0;
        let is_worth = |dim: Dim, crosses: bool| if crosses && division.brick()[dim] >= smallest { 2 } else { 0 };
        let taper =
            [0, is_worth(Dim::N, crosses(Operand::C)), is_worth(Dim::K, crosses(Operand::A) || crosses(Operand::B))];
        search.sweep(&choices, Nest { taper: PerDim(taper), depth: 3, ..Nest::ONE_STEP });
    }
    // Across nodes, the plainest nests matter only under a budget that leaves little choice.
    let is_tight = |best: Choice| 2 * best.workspace > machine.budget.for_workspace();
    if machine.nodes.count() == 1 || search.tally.best.is_none_or(is_tight) {
        search.sweep(&choices, Nest::ONE_STEP);
    }
    if division.has_twins {
        let whole = |dim: Dim| if dim == Dim::K { choices[dim].clone() } else { [division.cut(dim, 1)][..].into() };
        search.sweep(&PerDim::new(whole), Nest { depth: 2, ..Nest::ONE_STEP });
    }
    // With everything in place, the whole brick is one call.
    search.offer_keeping(&division.cuts(&Nest::ONE_STEP), Nest::ONE_STEP);
    search.tally
}
