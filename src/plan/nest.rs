//! Chooses how a brick is walked: the fastest blocks that fit the budget.

use smallvec::SmallVec;

use super::buffers::{Buffers, Cut, total};
use super::cost::{CACHED_BYTES, Rates};
use super::division::Division;
use super::load::Load;
use super::problem::{DIMS, Dim, K, M, N, Operand};
use super::strategy::Nest;
use super::{Planner, offload};

/// GEMM is near its peak from this size on, so only a tight budget calls for smaller blocks.
const EFFICIENT: usize = 256;
/// No budget makes blocks smaller than this.
pub(crate) const SMALLEST: usize = 8;
/// On one node a deeper pipeline gains about 2%, which pays for this much workspace for each second of the product.
const SLACK_BYTES_PER_SECOND: f64 = 90e6;
/// Wider panels make GEMM no faster.
const WIDEST_PANEL: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub nest: Nest,
    pub seconds: f64,
    /// The elements that the busiest rank sends or receives.
    pub words: f64,
}

/// The outcome of a search over nests.
pub(crate) struct Tally {
    pub best: Option<Choice>,
    /// The least workspace that any nest needs.
    pub least: usize,
    /// How many nests were weighed.
    pub tried: usize,
}

struct Search<'a> {
    planner: &'a Planner,
    division: &'a Division<'a>,
    load: &'a Load,
    rates: Rates,
    tally: Tally,
}

type Cuts = SmallVec<[Cut; 16]>;

impl Search<'_> {
    /// The ways to cut an axis into blocks of at most these sizes, along class boundaries where blocks fit between them.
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
        let powers = std::iter::successors(Some(smallest), |size| Some(2 * size))
            .take_while(|&size| size < part && size <= largest);
        self.cuts(
            dim,
            powers.chain(
                [part, if class >= smallest / 4 { class } else { part }].into_iter().filter(|&size| size <= largest),
            ),
        )
    }

    fn buffers(&self, cuts: &[Cut; 3], nest: &Nest) -> [Buffers; 3] {
        Operand::ALL.map(|operand| {
            self.division.buffers(operand, cuts, nest, self.load.flows[operand].staged, self.planner.lag())
        })
    }

    /// Weighs one nest, and says which operands need buffers in it.
    fn offer(&mut self, cuts: &[Cut; 3], nest: Nest) -> [bool; 3] {
        let (buffers, tally) = (self.buffers(cuts, &nest), &mut self.tally);
        (tally.least, tally.tried) = (tally.least.min(total(&buffers)), tally.tried + 1);
        if total(&buffers) <= self.planner.budget {
            let (mut seconds, words) = self.rates.time(self.load, &nest, cuts, &buffers);
            if let Some(device) = self.planner.device {
                seconds +=
                    offload::idle_seconds(self.division.problem.kind, device, cuts.map(|cut| cut.longest), &nest);
            }
            if tally.best.is_none_or(|best| seconds < best.seconds) {
                tally.best = Some(Choice { nest, seconds, words });
            }
        }
        buffers.map(|buffers| buffers.bytes > 0)
    }

    /// Weighs every combination of these cuts, with each useful way of keeping tiles.
    fn sweep(&mut self, [rows, cols, panels]: [Cuts; 3]) {
        let kind = self.division.problem.kind;
        for cuts in rows
            .iter()
            .flat_map(|&m| cols.iter().map(move |&n| (m, n)))
            .flat_map(|(m, n)| panels.iter().map(move |&k| [m, n, k]))
        {
            if self
                .planner
                .device
                .is_some_and(|device| offload::device_bytes(kind, cuts.map(|cut| cut.longest)) > device)
            {
                continue;
            }
            let streamed = Nest { blocks: cuts.map(|cut| cut.blocks), outer: M, keep: [false; 3], depth: 1 };
            let buffered = self.offer(&cuts, streamed);
            let [a, b] = [Operand::A, Operand::B].map(|operand| buffered[operand] && streamed.passes(operand) > 1);
            for (outer, keep) in [
                (M, [true, false]),
                (N, [false, true]),
                (M, [true, true]),
                (N, [true, true]),
                (M, [false, true]),
                (N, [true, false]),
            ] {
                // Keeping all of the inner loop's operand is an option of its own only if the other needs no keeping.
                let inner_alone = keep[1 - outer] && !keep[outer];
                if (a || !keep[0]) && (b || !keep[1]) && !(inner_alone && [a, b][outer]) {
                    self.offer(&cuts, Nest { outer, keep: [keep[0], keep[1], false], ..streamed });
                }
            }
        }
    }
}

pub(crate) fn choose(planner: &Planner, division: &Division, load: &Load) -> Tally {
    let kind = division.problem.kind;
    let mut search = Search {
        planner,
        division,
        load,
        rates: planner.rates(kind),
        tally: Tally { best: None, least: usize::MAX, tried: 0 },
    };
    let room = planner.budget.min(planner.device.unwrap_or(usize::MAX)) / kind.bytes();
    // At most 32 buffers are in use, so square tiles of this size fit.
    let smallest = ((room / 32).isqrt() / 2)
        .next_power_of_two()
        .clamp(SMALLEST, planner.device.map_or(EFFICIENT, |_| offload::EFFICIENT).next_power_of_two());
    let largest = room / smallest + smallest;
    search.sweep(
        DIMS.map(|dim| search.coarse_cuts(dim, smallest, if dim == K { WIDEST_PANEL.max(smallest) } else { largest })),
    );
    if planner.device.is_none() {
        // With everything in place, the whole brick is one call.
        search.sweep(DIMS.map(|dim| [division.cut(dim, 1)].into_iter().collect()));
    }
    // Where a budget binds, sizes between the powers of two make better use of it.
    let binds = |nest: &Nest| {
        planner.device.is_some()
            || total(&search.buffers(&DIMS.map(|dim| division.cut(dim, nest.blocks[dim])), nest)) > planner.budget / 4
    };
    if let Some(Choice { nest, .. }) = search.tally.best.filter(|best| binds(&best.nest)) {
        search.sweep(DIMS.map(|dim| {
            let size = division.cut(dim, nest.blocks[dim]).longest;
            let eighths: &[usize] = if dim == K { &[4, 6, 8, 12] } else { &[5, 6, 8, 10, 12, 14] };
            search.cuts(dim, eighths.iter().map(|eighths| (size * eighths / 8).max(SMALLEST)))
        }));
    }
    // Running further ahead evens out jitter, and gives a relay time for its second hop.
    if let Some(best) = search.tally.best.filter(|best| best.nest.steps() > 2) {
        let worthwhile = CACHED_BYTES.max((best.seconds * SLACK_BYTES_PER_SECOND) as usize);
        let limit =
            if planner.one_node && planner.device.is_none() { planner.budget.min(worthwhile) } else { planner.budget };
        let nest = Nest { depth: 2, ..best.nest };
        if total(&search.buffers(&DIMS.map(|dim| division.cut(dim, nest.blocks[dim])), &nest)) <= limit {
            search.tally.best = Some(Choice { nest, ..best });
        }
    }
    search.tally
}
