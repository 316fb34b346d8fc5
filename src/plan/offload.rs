//! What planning for a GPU changes: faster arithmetic, a link to cross, and a second budget.
//!
//! The planner and the CUDA back end both go by the sizes here, so a plan that is admitted fits.

use super::division::Nest;
use super::machine::{GPU_FLOPS, GPU_LINK_RATE, GPU_MEMORY_RATE, Machine};
use crate::dims::Dim::{K, M, N};
use crate::dims::{Operand, PerDim, PerOperand};
use crate::scalar::Kind;

/// Only a tight budget calls for smaller blocks than this.
pub(crate) const EFFICIENT: usize = 1024;

/// Tiles of A, B and C that keep the pipeline full.
pub(crate) const PIPELINE_SLOTS: PerOperand<usize> = PerOperand([3, 3, 2]);
/// Finding a tile scans the slots, so their number is bounded.
const MOST_SLOTS: usize = 1024;

/// A product's last wave of thread blocks leaves about this many elements of C unworked.
const IDLE_ELEMENTS: f64 = 1e6;

/// The steps by which the back end may trail the schedule.
pub(super) fn lag(machine: &Machine) -> usize {
    usize::from(machine.budget.device.is_some())
}

/// The leading dimension of a tile on the device. Aligned columns are faster, and are worth up to 1/32 of padding.
#[cfg(any(feature = "cuda", test))]
pub(crate) fn device_ld(kind: Kind, rows: usize) -> usize {
    let bytes = rows * kind.bytes();
    let alignment = [128, 16].into_iter().find(|alignment| bytes >= 32 * alignment).unwrap_or(1);
    bytes.next_multiple_of(alignment) / kind.bytes()
}

/// The size of one slot for A, B and C.
pub(crate) fn slot_bytes(kind: Kind, block: PerDim<usize>) -> PerOperand<usize> {
    PerOperand::new(|x| {
        let [rows, cols] = x.dims().map(|dim| block[dim]);
        let bytes = rows.saturating_mul(cols).saturating_mul(kind.bytes());
        bytes.saturating_add(bytes / 32 + 255) / 256 * 256
    })
}

pub(crate) fn arena_bytes(bytes: PerOperand<usize>, slots: PerOperand<usize>) -> usize {
    Operand::ALL.into_iter().fold(0, |sum, x| bytes[x].saturating_mul(slots[x]).saturating_add(sum))
}

/// The device memory for blocks of this size: two tiles of C, and three each of A and B.
pub(crate) fn device_bytes(kind: Kind, block: PerDim<usize>) -> usize {
    arena_bytes(slot_bytes(kind, block), PIPELINE_SLOTS)
}

/// The inputs, first the one whose tiles come round again sooner, each with the tiles in its cycle.
fn cycles(nest: &Nest) -> [(Operand, usize); 2] {
    let terms = nest.blocks[K];
    [(nest.inner().lacking(), terms), (nest.outer.lacking(), terms.saturating_mul(nest.blocks[nest.inner()]))]
}

/// The slots for A, B and C: those of the pipeline, and as many for tiles that are read again as `budget` allows.
pub(crate) fn slots(bytes: PerOperand<usize>, nest: &Nest, budget: usize) -> PerOperand<usize> {
    let tiles = PerOperand::new(|operand| nest.steps() / nest.blocks[operand.across()]);
    let mut slots = PerOperand::new(|x| PIPELINE_SLOTS[x].min(tiles[x]));
    for (operand, cycle) in cycles(nest).into_iter().filter(|(operand, _)| nest.blocks[operand.across()] > 1) {
        // Two more than a cycle, so that the next cycle's uploads need not wait for this one's products.
        let wanted = cycle.saturating_add(2).min(tiles[operand]).min(MOST_SLOTS);
        let affordable = budget.saturating_sub(arena_bytes(bytes, slots)) / bytes[operand].max(1);
        slots[operand] = wanted.min(slots[operand].saturating_add(affordable));
    }
    slots
}

/// The next step that reads the tile of A or B that `step` reads.
#[cfg(feature = "cuda")]
pub(crate) fn next_use(nest: &Nest, operand: Operand, step: usize) -> Option<usize> {
    let (_, cycle) = cycles(nest).into_iter().find(|entry| entry.0 == operand)?;
    let passes = nest.blocks[operand.across()];
    (step / cycle % passes + 1 < passes).then_some(step + cycle)
}

/// The time for which the GPU waits for the link, or is not full, while it walks a brick.
pub(crate) fn idle_seconds(kind: Kind, budget: usize, block: PerDim<usize>, nest: &Nest) -> f64 {
    let (multiply, link) = (kind.flops() as f64 / GPU_FLOPS, kind.bytes() as f64 / GPU_LINK_RATE);
    let (size, count) = (block.real(), nest.blocks.real());
    let slots = slots(slot_bytes(kind, block), nest, budget);
    let (depth, area) = (size[K] * count[K], size[M] * size[N]);
    // For each input, the elements that one C tile uploads on the first pass and on later ones.
    let [inner, outer] = cycles(nest).map(|(operand, cycle)| {
        let kept = if slots[operand] >= cycle {
            1.0
        } else {
            slots[operand].saturating_sub(PIPELINE_SLOTS[operand]) as f64 / cycle as f64
        };
        let (elements, passes) = (area / size[operand.across()] * depth, count[operand.across()]);
        [(1.0, elements), (passes - 1.0, elements * (1.0 - kept))]
    });
    let kinds_of_tile = inner.into_iter().flat_map(|a| outer.map(|b| (a.0 * b.0, a.1 + b.1)));
    let stalls: f64 = kinds_of_tile
        .map(|(tiles, uploaded)| tiles * ((uploaded + area) * link - area * depth * multiply).max(0.0))
        .sum();
    let first_upload_and_last_download = ((size[M] + size[N]) * size[K] + area) * link;
    // Each product also passes over its C tile, which half hides behind the arithmetic.
    let per_tile = depth * IDLE_ELEMENTS * multiply + 0.5 * count[K] * area * kind.bytes() as f64 / GPU_MEMORY_RATE;
    stalls + first_upload_and_last_download + count[M] * count[N] * per_tile
}

/// Whether a product of `[m, n, k]` repays the trip to the GPUs.
#[cfg(feature = "cuda")]
pub(crate) fn pays(machine: &Machine, kind: Kind, sizes: [usize; 3]) -> bool {
    /// Operations per rank below which starting CUDA and agreeing on a call cost too much.
    const LEAST_FLOPS: f64 = 1e9;
    /// Bytes per second that one thread stages through pinned memory.
    const STAGING_RATE: f64 = 8e9;
    let ([m, n, k], ranks, threads) = (sizes.map(|size| size as f64), machine.ranks(), machine.threads);
    let terms = m * n * k / ranks as f64;
    if terms * (kind.flops() as f64) < LEAST_FLOPS {
        return false;
    }
    // Cubic bricks, in integers so that all ranks round alike.
    let side = (1..).take_while(|side| side * side * side <= ranks).count();
    let bytes = (m * k + k * n + m * n) * kind.bytes() as f64 * side as f64 / ranks as f64;
    terms * machine.cpu_term_seconds(kind) > 2.0 * bytes / GPU_LINK_RATE.min(STAGING_RATE * threads as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_tile_fits_its_slot() {
        for (&kind, rows) in Kind::ALL.iter().flat_map(|kind| (1..3000).map(move |rows| (kind, rows))) {
            let ld = device_ld(kind, rows);
            assert!(
                ld >= rows && ld * 1000 * kind.bytes() <= slot_bytes(kind, PerDim([rows, 1000, 1]))[Operand::C],
                "{kind}, {rows} rows"
            );
        }
    }
}
