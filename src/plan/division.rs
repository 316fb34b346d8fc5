//! A [`Shape`] applied to a problem: the cuts, the ranks, and how each operand fits them.

use super::placement::{Lineups, Placement, bricks};
use super::problem::{DIMS, Dim, Operand, Problem};
use super::split::Split;
use super::strategy::Shape;

pub(crate) struct Division<'a> {
    pub problem: &'a Problem,
    pub shape: Shape,
    pub splits: [Split; 3],
    pub placement: Placement,
    pub fits: [Fit; 3],
}

/// How an operand's layout relates to the bricks. Pairs are for its stored rows and columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fit {
    pub dims: [Dim; 2],
    /// The side has one class.
    pub single: [bool; 2],
    /// The side's classes are those that sort the axis.
    pub follows: [bool; 2],
    pub replicated: bool,
    /// False only if every brick's face is certain to be on the brick's own rank alone.
    pub travels: bool,
}

impl<'a> Division<'a> {
    pub fn new(problem: &'a Problem, shape: Shape, lineups: &Lineups) -> Self {
        let splits = DIMS
            .map(|dim| Split::new(problem.axis(shape.order[dim], dim).clone(), shape.grid[dim], shape.aligned[dim]));
        let placement = Placement::new(&shape, lineups);
        let stationary = shape.stationary(problem);
        let fits = Operand::ALL.map(|operand| {
            let (layout, dims) = (&problem.layouts[operand], problem.dims(operand));
            let single = [0, 1].map(|side| layout.axes[side].classes() == 1);
            let follows = [0, 1].map(|side| layout.axes[side] == splits[dims[side]].order);
            let replicated = layout.replicas() > 1;
            let at_home = || {
                let pure = (0..2).all(|side| single[side] || follows[side] && splits[dims[side]].is_pure(1));
                pure && !(replicated && operand == Operand::C)
                    && bricks(shape.grid).all(|brick| {
                        let cell =
                            [0, 1].map(|side| brick[dims[side]] * layout.axes[side].classes() / shape.grid[dims[side]]);
                        let rank = placement.rank(brick);
                        layout.supplier(cell, rank) == rank
                    })
            };
            Fit { dims, single, follows, replicated, travels: stationary != Some(operand) && !at_home() }
        });
        Division { problem, shape, splits, placement, fits }
    }
}
