//! Chooses how a brick is walked: the fastest blocks that fit the budget.

use smallvec::SmallVec;

use super::buffers::{Buffers, Cut};
use super::cost::{Cost, Load};
use super::division::{Division, Nest};
use super::machine::{CACHED_BYTES, Machine};
use super::offload;
use crate::dims::{Dim, Operand, PerDim, PerOperand};

/// GEMM is near its peak from this size on, so only a tight budget calls for smaller blocks.
const EFFICIENT: usize = 256;
/// No budget makes blocks smaller than this.
pub(super) const SMALLEST: usize = 8;
/// Wider panels make GEMM no faster.
const WIDEST_PANEL: usize = 4096;
/// On one node a deeper pipeline gains about 2%, which pays for this much workspace for each second of the product.
const SLACK_BYTES_PER_SECOND: f64 = 90e6;
/// The program has other uses for its memory: above this size, twice the workspace must save this share of the time.
const MODEST_BYTES: usize = 32 << 20;
const GAIN_FOR_DOUBLING: f64 = 0.015;

#[derive(Clone, Copy, Debug)]
pub(super) struct Choice {
    pub nest: Nest,
    /// Seconds, with a surcharge for a large workspace.
    pub score: f64,
    /// The elements that the busiest node sends or receives; or on one node, the busiest rank.
    pub words: f64,
    workspace: usize,
}

/// The outcome of a search over nests.
pub(super) struct Tally {
    pub best: Option<Choice>,
    /// The least workspace that any nest needs.
    pub least: usize,
    /// How many nests were weighed.
    pub tried: usize,
}

struct Search<'a> {
    machine: &'a Machine,
    division: &'a Division,
    load: &'a Load,
    tally: Tally,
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
        let idle = |device| offload::idle_seconds(self.kind, device, PerDim::new(|dim| cuts[dim].longest), nest);
        Cost { gpu_idle_seconds: machine.budget.device.map_or(0.0, idle), ..Cost::new(self, load, nest, cuts, buffers) }
    }
}

/// How often `bytes` doubles `MODEST_BYTES`, joined by straight lines so that all ranks round alike.
fn doublings(bytes: usize) -> f64 {
    let ratio = (bytes as f64 / MODEST_BYTES as f64).max(1.0);
    (ratio.to_bits() - 1f64.to_bits()) as f64 / (1u64 << 52) as f64
}

impl Search<'_> {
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
            let surcharge = if division.lag == 0 { GAIN_FOR_DOUBLING * doublings(workspace) } else { 0.0 };
            let score = self.machine.price(division.kind, &cost).seconds * (1.0 + surcharge);
            if tally.best.is_none_or(|best| score < best.score) {
                let words = if self.machine.nodes.count() > 1 { cost.node_words } else { cost.rank_words };
                tally.best = Some(Choice { nest, score, words, workspace });
            }
        }
        PerOperand::new(|x| buffers[x].bytes > 0)
    }

    /// Weighs every combination of these cuts, with each useful way of keeping tiles.
    fn sweep(&mut self, choices: PerDim<Cuts>) {
        let (kind, device) = (self.division.kind, self.machine.budget.device);
        for at in PerDim::new(|dim| choices[dim].len()).range() {
            let cuts = PerDim::new(|dim| choices[dim][at[dim]]);
            if device.is_some_and(|device| offload::device_bytes(kind, PerDim::new(|dim| cuts[dim].longest)) > device) {
                continue;
            }
            let streamed = Nest { blocks: PerDim::new(|dim| cuts[dim].blocks), ..Nest::ONE_STEP };
            let buffered = self.offer(&cuts, streamed);
            let again = PerOperand::new(|x| buffered[x] && streamed.passes(x) > 1);
            for (outer, near, far) in [(Dim::M, Operand::A, Operand::B), (Dim::N, Operand::B, Operand::A)] {
                // The tiles of `near` come round again sooner, so keeping `far` is of use only with those kept too.
                let mut nest = Nest { outer, ..streamed };
                for x in [near, far].into_iter().filter(|&x| again[x]) {
                    nest.keep[x] = true;
                    self.offer(&cuts, nest);
                }
            }
        }
    }
}

pub(super) fn choose(machine: &Machine, division: &Division, load: &Load) -> Tally {
    let (budget, device) = (machine.budget.for_workspace(), machine.budget.device);
    let mut search = Search { machine, division, load, tally: Tally { best: None, least: usize::MAX, tried: 0 } };
    let room = budget.min(device.unwrap_or(usize::MAX)) / division.kind.bytes();
    // At most 32 buffers are in use, so square tiles of this size fit.
    let efficient = device.map_or(EFFICIENT, |_| offload::EFFICIENT);
    let smallest = ((room / 32).isqrt() / 2).next_power_of_two().clamp(SMALLEST, efficient);
    let largest = |dim: Dim| if dim == Dim::K { WIDEST_PANEL } else { room / smallest + smallest };
    search.sweep(PerDim::new(|dim| search.coarse_cuts(dim, smallest, largest(dim))));
    if device.is_none() {
        // With everything in place, the whole brick is one call.
        search.sweep(PerDim::new(|dim| [division.cut(dim, 1)].into_iter().collect()));
    }
    // Where a budget binds, sizes between the powers of two make better use of it.
    if let Some(Choice { nest, .. }) = search.tally.best.filter(|best| device.is_some() || best.workspace > budget / 4)
    {
        search.sweep(PerDim::new(|dim| {
            let size = division.cut(dim, nest.blocks[dim]).longest;
            let eighths: &[usize] = if dim == Dim::K { &[4, 6, 8, 12] } else { &[5, 6, 8, 10, 12, 14] };
            search.cuts(dim, eighths.iter().map(|eighths| (size * eighths / 8).max(SMALLEST)))
        }));
    }
    // Running further ahead evens out jitter, and gives a relay time for its second hop.
    if let Some(best) = search.tally.best.as_mut().filter(|best| best.nest.steps() > 2) {
        let (nest, cuts) = (Nest { depth: 2, ..best.nest }, division.cuts(&best.nest));
        let worthwhile = match machine.nodes.count() {
            _ if device.is_some() => budget,
            1 => ((best.score * SLACK_BYTES_PER_SECOND) as usize).clamp(CACHED_BYTES, 3 * MODEST_BYTES),
            _ => 3 * MODEST_BYTES,
        };
        if division.workspace(&cuts, &PerOperand::new(|x| division.buffers(x, &cuts, &nest))) <= budget.min(worthwhile)
        {
            best.nest = nest;
        }
    }
    search.tally
}
