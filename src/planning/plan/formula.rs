//! Costs in closed form: of leaving one operand where it is, and of a grid before any rank is placed in it.

use super::cost::{Cost, Overlap};
use super::division::Shape;
use super::machine::Machine;
use super::problem::Problem;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand, larger, real};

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

/// For each operand on a plain grid, C first: the seconds of leaving it where it is.
#[inline]
pub(super) fn stationary(machine: &Machine, problem: &Problem) -> impl Iterator<Item = (f64, Operand)> {
    let (size, share) = (problem.size().real(), share(problem));
    let dealt =
        PerOperand([Dealt::new(problem, Operand::A), Dealt::new(problem, Operand::B), Dealt::new(problem, Operand::C)]);
    // Inlined, each of the three has its dimensions as constants.
    let estimate = std::convert::identity(
        #[inline(always)]
        |still: Operand| {
            let (across, [first, second], mut brick) = (still.across(), still.dims(), size);
            (brick[first], brick[second]) = (dealt[still].longest[first], dealt[still].longest[second]);
            let mut cost = Cost { overlap: Overlap::None, ..Cost::of_brick(brick, share) };
            for (shared, spread) in [(first, second), (second, first)] {
                let (other, readers) = (spread.lacking(), dealt[still].classes[spread]);
                let Dealt { classes, longest } = &dealt[other];
                // If both operands deal the shared dimension to the same side of the grid, owners keep their own part.
                let in_line = problem.axis(other, shared) == problem.axis(still, shared)
                    && (classes[shared] == 1.0 || problem.side(other, shared) == problem.side(still, shared));
                let owned = longest[shared] * longest[across];
                let words = larger(brick.face(other), owned * readers) - if in_line { owned } else { 0.0 };
                if words > 0.0 {
                    cost.rank_words += words;
                    cost.messages += larger(classes[across] * if in_line { 1.0 } else { classes[shared] }, readers);
                }
            }
            (cost.copied, cost.node_words) = (cost.rank_words, cost.rank_words * machine.nodes.largest() as f64);
            machine.price(problem.kind, &cost).seconds
        },
    );
    let all =
        [(estimate(Operand::C), Operand::C), (estimate(Operand::A), Operand::A), (estimate(Operand::B), Operand::B)];
    all.into_iter().filter(|it| problem.layout(it.1).is_plain_grid())
}

/// How an operand's layout deals each of its two dimensions.
#[derive(Default)]
struct Dealt {
    classes: PerDim<f64>,
    longest: PerDim<f64>,
}

impl Dealt {
    #[inline(always)]
    fn new(problem: &Problem, operand: Operand) -> Dealt {
        let mut dealt = Dealt::default();
        for dim in operand.dims() {
            let axis = problem.axis(operand, dim);
            (dealt.classes[dim], dealt.longest[dim]) = (real(axis.classes()), real(axis.longest_class()));
        }
        dealt
    }
}

/// The shape in which an operand on a plain grid stays where it is.
#[inline]
pub(super) fn stationary_shape(problem: &Problem, still: Operand) -> Shape {
    let (across, [rows, cols]) = (still.across(), problem.dims(still));
    let (mut grid, mut brick, mut order) = (PerDim::ONES, problem.size(), PerDim([still; 3]));
    for (dim, axis) in [rows, cols].into_iter().zip(&problem.layout(still).axes) {
        (grid[dim], brick[dim]) = (axis.classes(), axis.longest_class());
    }
    order[across] = natural_order(problem, across, brick.real());
    Shape { grid, team: 1, inner: PerDim::ONES, order, aligned: PerDim([true; 3]), nesting: [rows, cols, across] }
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
