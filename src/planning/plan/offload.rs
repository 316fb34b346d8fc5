//! What planning for a GPU changes: faster arithmetic, a link to cross, and a second budget.
//!
//! The planner and a rank's [`Arena`](super::Arena) both go by the sizes here, so a plan that is admitted fits.

use super::division::{Division, Nest};
use crate::data::dims::Dim::{K, M, N};
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::scalar::Kind;

/// Only a tight budget calls for smaller blocks than this.
pub(crate) const EFFICIENT: usize = 1024;

/// Tiles of A, B and C that keep the pipeline full.
pub(crate) const PIPELINE_SLOTS: PerOperand<usize> = PerOperand([3, 3, 2]);
/// Finding a tile scans the slots, so their number is bounded.
const MOST_SLOTS: usize = 1024;

/// The leading dimension of a tile on the device. Aligned columns are faster, and are worth up to 1/32 of padding.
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

/// The least with which any product can be planned.
#[cfg(feature = "cuda")]
pub(crate) fn least_bytes(kind: Kind) -> usize {
    device_bytes(kind, PerDim([super::nest::SMALLEST; 3]))
}

/// The inputs, first the one whose tiles come round again sooner, each with the tiles in its cycle.
pub(super) fn cycles(nest: &Nest) -> [(Operand, usize); 2] {
    let terms = nest.turns(K);
    [(nest.inner().lacking(), terms), (nest.outer.lacking(), terms.saturating_mul(nest.turns(nest.inner())))]
}

/// The slots for A, B and C: those of the pipeline, and as many for tiles that are read again as `budget` allows.
pub(crate) fn slots(bytes: PerOperand<usize>, nest: &Nest, budget: usize) -> PerOperand<usize> {
    let tiles = PerOperand::new(|operand| nest.steps() / nest.turns(operand.across()));
    let mut slots = PerOperand::new(|x| PIPELINE_SLOTS[x].min(tiles[x]));
    for (operand, cycle) in cycles(nest).into_iter().filter(|(operand, _)| nest.turns(operand.across()) > 1) {
        // Two more than a cycle, so that the next cycle's uploads need not wait for this one's products.
        let wanted = cycle.saturating_add(2).min(tiles[operand]).min(MOST_SLOTS);
        let affordable = budget.saturating_sub(arena_bytes(bytes, slots)) / bytes[operand].max(1);
        slots[operand] = wanted.min(slots[operand].saturating_add(affordable));
    }
    slots
}

/// The next step that reads the tile of A or B that `step` reads.
pub(crate) fn next_use(nest: &Nest, operand: Operand, step: usize) -> Option<usize> {
    let (_, cycle) = cycles(nest).into_iter().find(|entry| entry.0 == operand)?;
    let passes = nest.turns(operand.across());
    (step / cycle % passes + 1 < passes).then_some(step + cycle)
}

/// Whether a tile of C whose tiles of A and B are the same is multiplied by half. Its other half is not wanted, or is
/// mirrored into the second slot of C; that is free only if there is one tile.
pub(crate) fn halves_twins(division: &Division, nest: &Nest) -> bool {
    division.is_folded(nest) || division.triangular && pools_inputs(division, nest)
}

/// Whether A and B have the same tiles, and so share their slots.
pub(crate) fn pools_inputs(division: &Division, nest: &Nest) -> bool {
    division.has_twins && nest.blocks[M] == nest.blocks[N] && nest.taper[M] == nest.taper[N]
}

/// Whether a product of `[m, n, k]` is faster on the ranks' GPUs than on their cores.
#[cfg(feature = "cuda")]
pub(crate) fn pays(machine: &super::Machine, kind: Kind, sizes: [usize; 3]) -> bool {
    use super::{Budget, Machine, cost::Cost};
    /// A product with fewer operations for each rank is never worth starting CUDA for.
    const LEAST_FLOPS: f64 = 1e9;
    let ([m, n, k], ranks) = (sizes.map(|size| size as f64), machine.ranks());
    let on_cores = Cost { terms: m * n * k / ranks as f64, ..Cost::default() };
    if on_cores.terms * (kind.flops() as f64) < LEAST_FLOPS {
        return false;
    }
    // Cubic bricks, in integers so that all ranks round alike. The host copies all that crosses the link.
    let side = (1..).take_while(|side| side * side * side <= ranks).count();
    let moved = (m * k + k * n + m * n) * side as f64 / ranks as f64;
    let on_gpu = Cost { copied: moved, crossing: [moved, 0.0], ..on_cores };
    let seconds = |device: Option<usize>, cost: &Cost| {
        Machine { budget: Budget { device, ..machine.budget }, ..machine.clone() }.price(kind, cost).seconds
    };
    seconds(Some(usize::MAX), &on_gpu) < seconds(None, &on_cores)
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
