//! Costs in closed form: of leaving one operand where it is, and of a grid before any rank is placed in it.

use super::cost::Cost;
use super::division::Shape;
use super::machine::Machine;
use super::problem::Problem;
use crate::dims::{Dim, Operand, PerDim, PerOperand};

/// The operand to sort a dimension by when nothing else decides. Sorting scrambles the other operand, so the
/// larger face keeps its order if it has one owner along the dimension. Otherwise it is the operand with
/// more owners, or else the one whose pieces then land as whole columns.
pub(super) fn natural_order(problem: &Problem, dim: Dim, brick: PerDim<f64>) -> Operand {
    let [first, second] = dim.operands();
    let merit = |operand: Operand, other: Operand| {
        let classes = problem.axis(operand, dim).classes();
        (classes == 1 && brick.face(operand) > brick.face(other), classes, problem.side(operand, dim))
    };
    if merit(second, first) > merit(first, second) { second } else { first }
}

fn share(problem: &Problem) -> f64 {
    if problem.triangle.is_some() { 0.5 } else { 1.0 }
}

/// For each operand on a plain grid, C first: the seconds and the shape of leaving it where it is.
pub(super) fn stationary(machine: &Machine, problem: &Problem) -> impl Iterator<Item = (f64, Shape)> {
    let longest = PerOperand::new(|x| problem.layout(x).axes.each_ref().map(|axis| axis.longest_class() as f64));
    let longest = move |x: Operand, dim: Dim| longest[x][problem.side(x, dim)];
    let estimate = move |still: Operand| {
        let (across, [rows, cols]) = (still.across(), problem.dims(still));
        let (mut grid, mut brick) = (PerDim::ONES, problem.size().real());
        for dim in [rows, cols] {
            (grid[dim], brick[dim]) = (problem.axis(still, dim).classes(), longest(still, dim));
        }
        let mut cost = Cost { exposed: 1.0, ..Cost::of_brick(brick, share(problem)) };
        for (shared, spread) in [(rows, cols), (cols, rows)] {
            let other = spread.lacking();
            let (along, over) = (problem.axis(other, shared), problem.axis(other, across));
            let owned = longest(other, shared) * longest(other, across);
            // If both operands deal the shared dimension to the same side of the grid, owners keep their own part.
            let in_line = along == problem.axis(still, shared)
                && (along.classes() == 1 || problem.side(other, shared) == problem.side(still, shared));
            let words = brick.face(other).max(owned * grid[spread] as f64) - if in_line { owned } else { 0.0 };
            if words > 0.0 {
                cost.rank_words += words;
                cost.messages += (over.classes() * if in_line { 1 } else { along.classes() }).max(grid[spread]) as f64;
            }
        }
        (cost.copied, cost.node_words) = (cost.rank_words, cost.rank_words * machine.nodes.largest() as f64);
        let mut order = PerDim([still; 3]);
        order[across] = natural_order(problem, across, brick);
        let shape = Shape {
            grid,
            team: 1,
            inner: PerDim::ONES,
            order,
            aligned: PerDim([true; 3]),
            nesting: [rows, cols, across],
        };
        (machine.price(problem.kind, &cost).seconds, shape)
    };
    [Operand::C, Operand::A, Operand::B].into_iter().filter(|&x| problem.layout(x).is_plain_grid()).map(estimate)
}

/// The most indices of each dimension that a rank, or a team, holds of each operand.
pub(super) type Reach = PerOperand<PerDim<f64>>;

/// The elements that a brick exchanges if it holds as much of its faces as `reach` allows.
pub(super) fn words(brick: PerDim<f64>, reach: &Reach) -> f64 {
    let lacking = |x: Operand| brick.face(x) - PerDim::new(|dim| brick[dim].min(reach[x][dim])).face(x);
    Operand::ALL.map(lacking).iter().sum()
}

/// The largest brick of an even cut.
pub(super) fn even_brick(size: PerDim<usize>, grid: PerDim<usize>) -> PerDim<usize> {
    PerDim::new(|dim| size[dim].div_ceil(grid[dim]))
}

/// The seconds of a grid whose largest brick is `brick`, given what the busiest rank and node exchange.
pub(super) fn grid_seconds(
    machine: &Machine,
    problem: &Problem,
    brick: PerDim<f64>,
    [rank_words, node_words]: [f64; 2],
) -> f64 {
    let cost = Cost { rank_words, node_words, ..Cost::of_brick(brick, share(problem)) };
    machine.price(problem.kind, &cost).seconds
}
