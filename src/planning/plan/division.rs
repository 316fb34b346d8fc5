//! The choices that make up a plan, and how they divide one problem.

use super::Place;
use super::problem::Problem;
use super::split::{Order, Split};
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::scalar::Kind;

/// A brick's part of m, n and k.
pub(crate) type Brick = PerDim<usize>;

/// How the volume is cut into bricks, and how ranks are dealt to them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shape {
    /// The parts of each dimension.
    pub grid: PerDim<usize>,
    /// The ranks in a team, and the block of the grid that a team takes. With teams of 1, nodes play no part.
    pub team: usize,
    pub inner: PerDim<usize>,
    /// The operand whose owners sort each dimension.
    pub order: PerDim<Operand>,
    /// Whether each dimension is cut at the boundaries between those owners, rather than evenly.
    pub aligned: PerDim<bool>,
    /// The order in which the dimensions choose their ranks.
    pub nesting: [Dim; 3],
}

impl Shape {
    /// The grid of teams.
    pub fn outer(&self) -> PerDim<usize> {
        PerDim::new(|dim| self.grid[dim] / self.inner[dim])
    }

    /// The operand whose cells are exactly the bricks' faces, if any.
    pub fn stationary(&self, problem: &Problem) -> Option<Operand> {
        let operand = self.nesting[2].lacking();
        let follows = |dim: Dim| {
            self.order[dim] == operand && self.aligned[dim] && self.grid[dim] == problem.axis(operand, dim).classes()
        };
        let alone = self.team == 1 && self.grid[operand.across()] == 1;
        (alone && problem.layout(operand).is_plain_grid() && operand.dims().into_iter().all(follows)).then_some(operand)
    }
}

/// How a brick is walked: `outer`, then the other of m and n, then k.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Nest {
    pub blocks: PerDim<usize>,
    /// How often the first block of k, and the last of m and of n, is halved. The first transfer and the last
    /// reduction have no product to hide behind, so they should be small.
    pub taper: PerDim<usize>,
    pub outer: Dim,
    /// Whether tiles of A and B are kept until their last use, rather than fetched for each. Never set for C.
    pub keep: PerOperand<bool>,
    /// How many steps transfers run ahead of the multiplication.
    pub depth: usize,
}

pub(crate) const MAX_DEPTH: usize = 6;
pub(crate) const MAX_TAPER: usize = 6;

impl Nest {
    pub const ONE_STEP: Nest =
        Nest { blocks: PerDim::ONES, taper: PerDim([0; 3]), outer: Dim::M, keep: PerOperand([false; 3]), depth: 1 };

    pub fn inner(&self) -> Dim {
        if self.outer == Dim::M { Dim::N } else { Dim::M }
    }

    /// The turns of the loop over a dimension.
    #[inline(always)]
    pub fn turns(&self, dim: Dim) -> usize {
        self.blocks[dim] + self.taper[dim]
    }

    #[inline]
    pub fn steps(&self) -> usize {
        PerDim::new(|dim| self.turns(dim)).product()
    }
}

/// A [`Shape`] applied to a problem.
#[derive(Clone, Debug)]
pub(crate) struct Division {
    pub kind: Kind,
    pub shape: Shape,
    pub splits: PerDim<Split>,
    pub fits: PerOperand<Fit>,
    /// How many ranks that share a face relay its tiles to each other; 1 if pieces go directly.
    pub relays: PerOperand<usize>,
    /// The share of a brick that is multiplied. It is below 1 for a triangle.
    pub share: f64,
    pub triangular: bool,
    pub for_gpus: bool,
    pub place: Place,
    /// It is a Gram product, and only k is cut. So equal blocks of m and n stand for the same tile of A and of B.
    pub has_twins: bool,
}

/// How an operand's layout relates to the bricks. Pairs are for its stored rows and columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fit {
    pub dims: [Dim; 2],
    /// The side has one class.
    pub single: [bool; 2],
    /// The side's classes are those that sort the dimension.
    pub follows: [bool; 2],
    /// Each class that sorts the dimension lies within one of the side's.
    pub nested: [bool; 2],
    pub classes: [usize; 2],
    pub replicated: bool,
    /// False only if every brick's face is on the brick's own rank alone.
    pub travels: bool,
}

impl Division {
    /// `sort` gives the order of a dimension by an operand's owners. At first all pieces go directly.
    #[inline(always)]
    pub fn new(problem: &Problem, shape: Shape, for_gpus: bool, sort: impl Fn(Operand, Dim) -> Order) -> Division {
        let triangular = problem.triangle.is_some();
        let has_twins = problem.is_gram && shape.grid[Dim::M] == 1 && shape.grid[Dim::N] == 1;
        let splits = PerDim::new(
            #[inline(always)]
            |dim| {
                let dim = if has_twins && dim == Dim::N { Dim::M } else { dim };
                let (order, parts, aligned) = (sort(shape.order[dim], dim), shape.grid[dim], shape.aligned[dim]);
                let split = match triangular && dim != Dim::K {
                    true => Split::new(order.dealt(parts, aligned), parts, true),
                    false => Split::new(order, parts, aligned),
                };
                Split { is_round: for_gpus, ..split }
            },
        );
        let stationary = shape.stationary(problem);
        let fits = PerOperand::new(
            #[inline(always)]
            |operand| {
                let (layout, dims) = (problem.layout(operand), problem.dims(operand));
                let [rows, cols] = &layout.axes;
                let single = [rows.classes() == 1, cols.classes() == 1];
                let follows = [*rows == splits[dims[0]].order.axis, *cols == splits[dims[1]].order.axis];
                let nested =
                    [0, 1].map(|side| follows[side] || splits[dims[side]].order.axis.refines(&layout.axes[side]));
                Fit {
                    dims,
                    single,
                    follows,
                    nested,
                    classes: [rows.classes(), cols.classes()],
                    replicated: layout.replicas() > 1,
                    travels: stationary != Some(operand),
                }
            },
        );
        // Each dimension's blocks make the steps of the staircase, and the unluckiest brick has the upper edges.
        let step = |split: &Split| {
            let axis = &split.order.axis;
            (axis.grain() * (axis.classes() - 1)) as f64 / axis.len().max(1) as f64
        };
        let share =
            if triangular { (0.5 + 0.5 * (step(&splits[Dim::M]) + step(&splits[Dim::N]))).min(1.0) } else { 1.0 };
        let relays = PerOperand([1; 3]);
        Division {
            kind: problem.kind,
            shape,
            splits,
            fits,
            relays,
            share,
            triangular,
            for_gpus,
            place: problem.place,
            has_twins,
        }
    }

    /// Whether each step's tile of A is also its tile of B, so that B does not move at all.
    #[inline]
    pub fn is_folded(&self, nest: &Nest) -> bool {
        self.has_twins && nest.turns(Dim::M) == 1 && nest.turns(Dim::N) == 1
    }

    /// How often each tile of an operand moves.
    #[inline]
    pub fn passes(&self, nest: &Nest, operand: Operand) -> usize {
        match operand {
            Operand::B if self.is_folded(nest) => 0,
            _ if operand == Operand::C || nest.keep[operand] => 1,
            _ => nest.turns(operand.across()),
        }
    }

    /// Finds the operands that need not travel, going by these bricks and their ranks.
    pub fn settle<I: Iterator<Item = (Brick, usize)>>(&mut self, problem: &Problem, bricks: impl Fn() -> I) {
        let stationary = self.shape.stationary(problem);
        for operand in Operand::ALL.into_iter().filter(|&operand| stationary != Some(operand)) {
            let (layout, fit) = (problem.layout(operand), self.fits[operand]);
            let splits = [&self.splits[fit.dims[0]], &self.splits[fit.dims[1]]];
            let pure = (0..2).all(|side| fit.single[side] || fit.follows[side] && splits[side].is_pure(1));
            let at_home = |(brick, rank): (Brick, usize)| {
                let class =
                    |side: usize| if fit.single[side] { 0 } else { splits[side].class_of(brick[fit.dims[side]]) };
                let cell = [class(0), class(1)];
                (0..2).all(|side| cell[side] < layout.axes[side].classes()) && layout.supplier(cell, rank) == rank
            };
            self.fits[operand].travels = !pure || fit.replicated && operand == Operand::C || !bricks().all(at_home);
        }
    }

    /// The size of the largest brick.
    pub fn brick(&self) -> PerDim<usize> {
        PerDim::new(|dim| self.splits[dim].longest_part)
    }

    /// Whether blocks of `height` rows can make each piece of an operand a run of whole columns of its owner's array.
    /// MPI then takes it from there, with no packing.
    pub fn has_whole_columns(&self, operand: Operand, height: usize) -> bool {
        let fit = &self.fits[operand];
        let rows = &self.splits[fit.dims[0]];
        let is_whole = if fit.single[0] {
            rows.parts == 1 && rows.order.axis.classes() == 1
        } else {
            fit.follows[0] && rows.aligned
        };
        is_whole && fit.follows[1] && height.min(rows.longest_part) >= rows.order.axis.longest_class()
    }

    /// After how many of a part's classes along `dim` the same owners of an operand come round again; `None` if a
    /// class has several owners.
    pub fn period(&self, operand: Operand, dim: Dim) -> Option<usize> {
        let (fit, classes) = (&self.fits[operand], self.splits[dim].classes_per_part());
        let side = usize::from(fit.dims[1] == dim);
        fit.nested[side].then(|| classes.min(fit.classes[side]))
    }

    /// Whether each brick can start at a class of k that lies in its own rank or relay group, in A and in B.
    /// `moves` says which of the two has anything to fetch from further away.
    pub fn starts_at_home(&self, moves: impl Fn(Operand) -> bool) -> bool {
        let [a, b] = Operand::INPUTS.map(|x| (self.period(x, Dim::K).unwrap_or(0), self.groups(x), self.relays[x]));
        let has_a_class_each = |(period, groups, relay): (usize, usize, usize)| period == groups * relay;
        // The shift for one operand must go past whole periods of the other.
        let leaves_alone = |one: (usize, usize, usize), other: (usize, usize, usize)| {
            one.1 == 1 || one.0 >= one.1 && other.0 > 0 && (one.0 / one.1).is_multiple_of(other.0)
        };
        (!moves(Operand::A) || has_a_class_each(a))
            && (!moves(Operand::B) || has_a_class_each(b))
            && (moves(Operand::B) && leaves_alone(a, b) || moves(Operand::A) && leaves_alone(b, a))
    }

    /// For each side of an operand, how many times its even share an owner serves while it is its turn. A block lies
    /// with few owners, unless the bricks that need it start at different blocks.
    pub fn crowding(&self, operand: Operand, nest: &Nest) -> [f64; 2] {
        let fit = &self.fits[operand];
        [0, 1].map(|side| {
            let (dim, other) = (fit.dims[side], fit.dims[1 - side]);
            // Bricks that differ along the other side have the same owners, unless those sort it.
            let alike = if dim == Dim::K || fit.follows[1 - side] { 1 } else { self.groups(other.lacking()) };
            let starts = if self.triangular && dim != Dim::K { 1 } else { self.groups(operand) * alike };
            let (classes, blocks) = (self.splits[dim].classes_per_part().min(fit.classes[side]), nest.blocks[dim]);
            // The parts of a tapered block lie with ever fewer owners, who each take as long as for the whole.
            let halvings = nest.taper[dim].min((classes / blocks).max(1).ilog2() as usize);
            let times = (blocks.min(classes) as f64 / starts as f64).max(1.0) * (1.0 + halvings as f64 / blocks as f64);
            if fit.nested[side] { times } else { 1.0 }
        })
    }

    pub fn is_relayed(&self, operand: Operand) -> bool {
        self.relays[operand] > 1
    }

    /// The relay groups that share a face. Without relays, each rank counts as one.
    pub fn groups(&self, operand: Operand) -> usize {
        let sharers = self.shape.grid[operand.across()];
        if self.is_relayed(operand) { sharers.div_ceil(self.relays[operand]) } else { sharers }
    }

    /// The parts, along the dimension that an operand lacks, of the bricks in one of its relay groups.
    pub fn members(&self, operand: Operand, group: usize) -> std::ops::Range<usize> {
        let size = self.relays[operand];
        group * size..((group + 1) * size).min(self.shape.grid[operand.across()])
    }
}
