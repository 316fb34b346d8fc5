//! What a plan is held against: 2D SUMMA and the lower bound, both by formula.

use cogemm::{Layout, Plan};

/// SUMMA holds one panel of A and one of B, of this width.
const PANEL: f64 = 256.0;

/// The busiest rank's figures. Sizes are in bytes.
pub struct Figures {
    pub received: f64,
    /// Matrices and workspace.
    pub memory: f64,
    /// The elements of A, B and C that it touches, over the lower bound.
    pub ratio: f64,
}

/// The bytes of A, B and C that each of `holders` has if they are spread evenly. A replicated matrix stays whole.
fn even_share(plan: &Plan, holders: usize) -> f64 {
    let share = |layout: &Layout| {
        let whole = |rank| layout.local_blocks(rank).first().is_some_and(|block| block.shape() == layout.shape());
        let (rows, cols) = layout.shape();
        rows as f64 * cols as f64 / if whole(0) && whole(plan.ranks() - 1) { 1.0 } else { holders as f64 }
    };
    plan.problem().layouts().iter().map(share).sum::<f64>() * plan.problem().kind().bytes() as f64
}

/// A rank that holds an even share must be sent, or must send away, the rest of what it touches.
pub fn bound(plan: &Plan) -> Figures {
    let memory = even_share(plan, plan.ranks());
    Figures { received: (plan.bound_bytes() - memory).max(0.0), memory, ratio: 1.0 }
}

/// The same for a node: the least that the busiest one exchanges with others.
pub fn node_bound(plan: &Plan) -> f64 {
    (plan.node_bound_bytes() - even_share(plan, plan.nodes())).max(0.0)
}

/// SUMMA with C in place, at its best: on the grid that moves least, of those that idle at most 5% of the
/// ranks, and with the matrices already spread evenly over that grid.
pub fn summa(plan: &Plan) -> ([usize; 2], Figures) {
    let ([m, n, k], ranks) = (plan.problem().sizes().map(|size| size as f64), plan.ranks());
    let element = plan.problem().kind().bytes() as f64;
    let cost = |grid: [usize; 2]| {
        let [rows, cols] = grid.map(|parts| parts as f64);
        let (height, width) = (m / rows, n / cols);
        Figures {
            received: element * k * (height * (1.0 - 1.0 / cols) + width * (1.0 - 1.0 / rows)),
            memory: element * ((m * n + m * k + k * n) / (rows * cols) + k.min(PANEL) * (height + width)),
            ratio: element * (height * width + k * (height + width)) / plan.bound_bytes(),
        }
    };
    let grids = (1..=ranks.isqrt()).flat_map(|short| [[short, ranks / short], [ranks / short, short]]);
    let full = grids.filter(|[rows, cols]| 20 * rows * cols >= 19 * ranks);
    let best = full.min_by(|a, b| cost(*a).received.total_cmp(&cost(*b).received)).unwrap_or([1, ranks]);
    (best, cost(best))
}
