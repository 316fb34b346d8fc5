//! Exact counts of the bytes that a plan moves, for every rank, without building any schedule.

use std::collections::BTreeMap;

use super::Plan;
use super::placement::bricks;
use super::problem::Operand;
use super::split::Split;
use crate::index::even_part;
use crate::layout::Axis;

/// What one rank sends and receives in one product. A relay's messages to itself count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes sent.
    pub sent: u64,
    /// Bytes received.
    pub received: u64,
}

/// For each part: the classes of `axis` that it meets, and in how many indices.
fn shares(split: &Split, axis: &Axis) -> Vec<Vec<(usize, u64)>> {
    let part = |part: usize| {
        let mut sizes: BTreeMap<usize, u64> = BTreeMap::new();
        split
            .order
            .intersect(split.part(part), axis, |class, span| *sizes.entry(class).or_default() += span.size() as u64);
        sizes.into_iter().collect()
    };
    (0..split.parts).map(part).collect()
}

/// For each part: the sizes of its blocks, and how many have each.
fn block_sizes(split: &Split) -> Vec<BTreeMap<usize, u64>> {
    let mut parts = vec![BTreeMap::new(); split.parts];
    (0..split.slots()).for_each(|slot| *parts[slot / split.blocks].entry(split.slot(slot).len()).or_default() += 1);
    parts
}

impl Plan {
    /// The exact traffic of each rank.
    pub fn traffic(&self) -> Vec<Traffic> {
        let mut traffic = vec![Traffic::default(); self.ranks];
        for operand in Operand::ALL {
            let (layout, [rows, cols]) = (&self.problem.layouts[operand], self.problem.dims(operand));
            let bytes = (self.problem.kind.bytes() * self.strategy.nest.passes(operand)) as u64;
            // Counts `inward` elements towards a rank's brick and `outward` away from it. For C the roles are mirrored.
            let mut count = |rank: usize, inward: u64, outward: u64| {
                let (received, sent) = if operand == Operand::C { (outward, inward) } else { (inward, outward) };
                let entry = &mut traffic[rank];
                entry.received = entry.received.saturating_add(received.saturating_mul(bytes));
                entry.sent = entry.sent.saturating_add(sent.saturating_mul(bytes));
            };
            let copies = if operand == Operand::C { layout.replicas() as u64 } else { 1 };
            let grid = self.strategy.shape.grid;
            if self.strategy.staged[operand] {
                let (sizes, sharers) = ([rows, cols].map(|dim| block_sizes(&self.splits[dim])), grid[operand.across()]);
                for brick in bricks(grid) {
                    let (mut face, mut slices) = (0u64, 0u64);
                    for ((&height, a), (&width, b)) in sizes[0][brick[rows]]
                        .iter()
                        .flat_map(|row| sizes[1][brick[cols]].iter().map(move |col| (row, col)))
                    {
                        face = face.saturating_add(((height * width) as u64).saturating_mul(a * b));
                        slices = slices.saturating_add(
                            (even_part(height * width, brick[operand.across()], sharers).len() as u64)
                                .saturating_mul(a * b),
                        );
                    }
                    count(
                        self.placement.rank(brick),
                        face.saturating_add(slices * (copies - 1)),
                        slices.saturating_mul(sharers as u64 - 1),
                    );
                }
                let [classes, others] = [0, 1].map(|side| layout.axes[side].classes());
                for cell in (0..classes).flat_map(|row| (0..others).map(move |col| [row, col])) {
                    let size = layout.cell_shape(cell).iter().fold(1u64, |size, &len| size.saturating_mul(len as u64));
                    layout.holders(cell).take(copies as usize).for_each(|owner| count(owner, 0, size));
                }
                continue;
            }
            let shares = [0, 1].map(|side| shares(&self.splits[[rows, cols][side]], &layout.axes[side]));
            for brick in bricks(grid) {
                let rank = self.placement.rank(brick);
                for (&(row, height), &(col, width)) in shares[0][brick[rows]]
                    .iter()
                    .flat_map(|row| shares[1][brick[cols]].iter().map(move |col| (row, col)))
                {
                    let mut exchange = |owner: usize| {
                        count(rank, height.saturating_mul(width), 0);
                        count(owner, 0, height.saturating_mul(width));
                    };
                    match layout.supplier([row, col], rank) {
                        _ if copies > 1 => layout.holders([row, col]).for_each(exchange),
                        owner if owner != rank => exchange(owner),
                        _ => {}
                    }
                }
            }
        }
        traffic
    }
}
