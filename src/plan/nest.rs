//! Chooses how a brick is walked: the fastest blocks that fit the budget.

use smallvec::SmallVec;

use super::buffers::{Buffers, Cut, total};
use super::division::Division;
use super::load::Load;
use super::problem::{DIMS, Dim, K, M, N, Operand};
use super::strategy::Nest;
use super::{Planner, offload};

/// GEMM is near its peak from this size on, so only a tight budget calls for smaller blocks.
const EFFICIENT: usize = 180;
/// No budget makes blocks smaller than this.
pub(crate) const SMALLEST: usize = 8;
/// Wider panels make GEMM no faster.
const WIDEST_PANEL: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub nest: Nest,
    pub seconds: f64,
    /// The elements that the busiest rank sends or receives.
    pub words: f64,
}

/// Block counts for one axis, in a geometric series of block sizes from `largest` down to `smallest`.
fn cuts(division: &Division, dim: Dim, largest: usize, smallest: usize) -> SmallVec<[Cut; 24]> {
    let split = &division.splits[dim];
    let classes = split.classes_per_part();
    let (part, class) = (split.longest_part, split.longest_part.div_ceil(classes));
    let mut counts: SmallVec<[usize; 24]> = SmallVec::new();
    if part <= largest {
        counts.push(1);
    }
    if class <= largest && class >= smallest / 4 {
        counts.push(classes);
    }
    // Kernels work through k in powers of two, so panels do too.
    let next = |&size: &usize| Some(if dim == K { 2 * size } else { size + size.div_ceil(3) });
    let first = if dim == K { smallest.next_power_of_two() } else { smallest };
    for size in std::iter::successors(Some(first), next).take_while(|&size| size < part && size <= largest) {
        counts.push(if size <= class { classes * class.div_ceil(size) } else { part.div_ceil(size) });
    }
    counts.sort_unstable();
    counts.dedup();
    counts.into_iter().map(|blocks| division.cut(dim, blocks)).collect()
}

/// The best nest; or, if none fits, the least workspace that any needs.
pub(crate) fn choose(planner: &Planner, division: &Division, load: &Load) -> Result<Choice, usize> {
    let kind = division.problem.kind;
    let (rates, lag) = (planner.rates(kind), planner.lag());
    let room = planner.budget.min(planner.device.unwrap_or(usize::MAX)) / kind.bytes();
    // At most 32 buffers are in use, so square tiles of this size fit.
    let smallest = ((room / 32).isqrt() / 2).clamp(SMALLEST, planner.device.map_or(EFFICIENT, |_| offload::EFFICIENT));
    let largest = room.max(SMALLEST) / smallest + smallest;
    let [rows, cols, panels] =
        DIMS.map(|dim| cuts(division, dim, if dim == K { WIDEST_PANEL } else { largest }, smallest));
    let (mut best, mut least): (Option<Choice>, usize) = (None, usize::MAX);
    let mut offer = |cuts: &[Cut; 3], nest: Nest| {
        let buffers: [Buffers; 3] =
            Operand::ALL.map(|operand| division.buffers(operand, cuts, &nest, load.flows[operand].staged, lag));
        let bytes = total(&buffers);
        least = least.min(bytes);
        if bytes <= planner.budget {
            let (seconds, words) = rates.time(load, &nest, cuts, &buffers);
            if best.is_none_or(|best| seconds < best.seconds) {
                best = Some(Choice { nest, seconds, words });
            }
        }
        buffers.map(|buffers| buffers.bytes > 0)
    };
    for cuts in rows
        .iter()
        .flat_map(|&m| cols.iter().map(move |&n| (m, n)))
        .flat_map(|(m, n)| panels.iter().map(move |&k| [m, n, k]))
    {
        if planner.device.is_some_and(|device| offload::device_bytes(kind, cuts.map(|cut| cut.longest)) > device) {
            continue;
        }
        let streamed = Nest { blocks: cuts.map(|cut| cut.blocks), outer: M, keep: [false; 3], depth: 1 };
        let buffered = offer(&cuts, streamed);
        let [a, b] = [Operand::A, Operand::B].map(|operand| buffered[operand] && streamed.passes(operand) > 1);
        for (outer, keep) in [(M, [true, false]), (N, [false, true]), (M, [true, true]), (N, [true, true])] {
            if (a || !keep[0]) && (b || !keep[1]) {
                offer(&cuts, Nest { outer, keep: [keep[0], keep[1], false], ..streamed });
            }
        }
    }
    // With everything in place, the whole brick is one call.
    let whole = DIMS.map(|dim| division.cut(dim, 1));
    if planner.device.is_none() {
        offer(&whole, Nest { blocks: [1; 3], outer: M, keep: [false; 3], depth: 1 });
    }
    let mut choice = best.ok_or(least)?;
    // Running further ahead evens out jitter, and gives a relay time for its second hop.
    let deeper = Nest { depth: 2, ..choice.nest };
    let cuts = DIMS.map(|dim| division.cut(dim, deeper.blocks[dim]));
    let buffers =
        Operand::ALL.map(|operand| division.buffers(operand, &cuts, &deeper, load.flows[operand].staged, lag));
    if deeper.steps() > 2 && total(&buffers) <= planner.budget {
        choice.nest = deeper;
    }
    Ok(choice)
}
