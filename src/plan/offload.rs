//! What planning for a GPU changes: faster arithmetic, dearer tiles, and a second budget.

use super::cost::Rates;
use crate::scalar::Kind;

/// Steps by which the GPU may trail the schedule.
pub(crate) const LAG: usize = 1;
/// Only a tight budget calls for smaller blocks than this.
pub(crate) const EFFICIENT: usize = 1024;

/// The device memory for blocks of this size: two tiles of C, and three each of A and B.
pub(crate) fn device_bytes(kind: Kind, [m, n, k]: [usize; 3]) -> usize {
    let elements = (2 * m).saturating_mul(n).saturating_add((3 * (m + n)).saturating_mul(k));
    elements.saturating_mul(kind.bytes())
}

pub(crate) fn rates(kind: Kind, cpu: Rates) -> Rates {
    const FLOPS: f64 = 30e12;
    const LINK_RATE: f64 = 25e9;
    Rates { multiply: kind.flops() as f64 / FLOPS, feed: kind.bytes() as f64 / LINK_RATE, step: 30e-6, ..cpu }
}
