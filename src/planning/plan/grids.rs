//! Lists the grids that are worth a closer look.
//!
//! A formula prices each grid twice: as if every brick held as much of its data as its layouts allow, and as if it
//! held none. The best by either are kept, since hope alone would fill the list with one family of grids.

use std::collections::BTreeSet;

use super::bounds::for_each_grid;
use super::division::Shape;
use super::formula::{Reach, even_brick, grid_seconds, stationary_shape, words};
use super::machine::Machine;
use super::placement::Dealer;
use super::problem::Problem;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::layout::Layout;

/// How many grids of teams are kept by each price, and how many grids within each of those.
const OUTER_GRIDS: usize = 12;
const INNER_GRIDS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub team: usize,
    pub grid: PerDim<usize>,
    pub inner: PerDim<usize>,
    /// Seconds, with hope and without.
    pub seconds: [f64; 2],
}

/// A size of team, and a grid of teams. Shapes of one family differ little in what crosses the network.
pub(super) type Family = (usize, PerDim<usize>);

impl Candidate {
    pub fn family(&self) -> Family {
        (self.team, PerDim::new(|dim| self.grid[dim] / self.inner[dim]))
    }
}

/// The best `count` by each price, in turns.
pub(super) fn shortlist(mut all: Vec<Candidate>, count: usize) -> Vec<Candidate> {
    let [hopeful, plain] = [0, 1].map(|price| {
        let faster = |a: &Candidate, b: &Candidate| {
            (a.seconds[price].total_cmp(&b.seconds[price]).then(a.seconds[1].total_cmp(&b.seconds[1])))
                .then((a.grid[Dim::K], a.grid.0, a.inner.0).cmp(&(b.grid[Dim::K], b.grid.0, b.inner.0)))
        };
        let count = count.min(all.len());
        if count < all.len() {
            all.select_nth_unstable_by(count, faster);
        }
        all[..count].sort_by(faster);
        all[..count].to_vec()
    });
    let mut list: Vec<Candidate> = Vec::new();
    for new in hopeful.into_iter().zip(plain).flat_map(|(a, b)| [a, b]) {
        if list.iter().all(|old| (old.team, old.grid, old.inner) != (new.team, new.grid, new.inner)) {
            list.push(new);
        }
    }
    list
}

/// The classes of rows, and of columns, of which some ranks hold a cell.
fn classes_held(layout: &Layout, ranks: &[u32]) -> [BTreeSet<usize>; 2] {
    [0, 1].map(|side| ranks.iter().flat_map(|&rank| layout.cells(rank as usize)).map(|cell| cell[side]).collect())
}

/// The shape in which an operand on a plain grid stays where it is, if the teams hold whole blocks of that grid.
pub(super) fn stationary_in_teams(problem: &Problem, dealer: &Dealer, still: Operand) -> Option<Shape> {
    let (layout, mut shape) = (problem.layout(still), Shape { team: dealer.team, ..stationary_shape(problem, still) });
    let held = classes_held(layout, dealer.members(dealer.team_of(layout.supplier([0, 0], 0))));
    (0..2).for_each(|side| shape.inner[problem.dims(still)[side]] = held[side].len().max(1));
    let divides = Dim::ALL.into_iter().all(|dim| shape.grid[dim].is_multiple_of(shape.inner[dim]));
    (divides && shape.inner.product() <= shape.team && shape.outer().product() <= dealer.teams()).then_some(shape)
}

/// What the owners of each matrix's first cell hold, where `ranks` gives a rank's team.
fn reach(problem: &Problem, ranks: impl Fn(usize) -> Vec<u32>) -> Reach {
    PerOperand::new(|x| {
        let (layout, mut reach) = (problem.layout(x), PerDim::default());
        let held = classes_held(layout, &ranks(layout.supplier([0, 0], 0)));
        for (side, dim) in problem.dims(x).into_iter().enumerate() {
            reach[dim] = held[side].iter().map(|&class| layout.axes[side].class_len(class) as f64).sum();
        }
        reach
    })
}

/// The grids of at most `count` that keep to the owners of the operands in two dimensions, however many stay idle.
fn for_each_owners_grid(size: PerDim<usize>, count: usize, reach: &Reach, mut visit: impl FnMut(PerDim<usize>)) {
    let owners = |x: Operand, dim: Dim| ((size[dim] as f64 / reach[x][dim].max(1.0)).round() as usize).max(1);
    for x in Operand::ALL {
        let mut grid = PerDim::new(|dim| if dim == x.across() { 1 } else { owners(x, dim) });
        let rest = (count / grid.product()).min(size[x.across()]);
        for parts in [1, rest].into_iter().filter(|_| rest > 0) {
            grid[x.across()] = parts;
            visit(grid);
        }
    }
}

/// The candidates for one size of team. With a `forced` grid, they are its ways of falling into teams.
pub(super) fn candidates(
    machine: &Machine,
    problem: &Problem,
    dealer: &Dealer,
    forced: Option<PerDim<usize>>,
) -> Vec<Candidate> {
    let (size, team, teams) = (problem.size(), dealer.team, dealer.teams());
    let ranks = reach(problem, |rank| vec![rank as u32]);
    let nodes = if team == 1 { ranks } else { reach(problem, |rank| dealer.members(dealer.team_of(rank)).to_vec()) };
    let sharing = (machine.nodes.largest() as f64 / team as f64).max(1.0);
    let price = |outer: PerDim<usize>, inner: PerDim<usize>| {
        let (grid, block) = (PerDim::new(|dim| outer[dim] * inner[dim]), even_brick(size, outer));
        let (brick, nothing) = (if team == 1 { block } else { even_brick(block, inner) }.real(), Reach::default());
        let seconds = [(&ranks, &nodes), (&nothing, &nothing)].map(|(ranks, nodes)| {
            grid_seconds(machine, problem, brick, [words(brick, ranks), sharing * words(block.real(), nodes)])
        });
        Candidate { team, grid, inner, seconds }
    };
    let mut all = Vec::new();
    if let Some(grid) = forced {
        let divisors = |dim: Dim| (1..=team.min(grid[dim])).filter(move |&part| grid[dim].is_multiple_of(part));
        for (m, n) in divisors(Dim::M).flat_map(|m| divisors(Dim::N).map(move |n| (m, n))) {
            for inner in divisors(Dim::K).take_while(|k| m * n * k <= team).map(|k| PerDim([m, n, k])) {
                let outer = PerDim::new(|dim| grid[dim] / inner[dim]);
                all.extend((outer.product() <= teams).then(|| price(outer, inner)));
            }
        }
        return all;
    }
    // Nodes first. Until a team's brick is cut, a cube of about its size stands for the grid within it.
    let side = (1..).take_while(|side| side * side * side <= team).count();
    let cube = PerDim([side, team.div_ceil(side * side), side]);
    let mut add = |outer: PerDim<usize>| all.push(Candidate { grid: outer, inner: PerDim::ONES, ..price(outer, cube) });
    for_each_grid(size, teams, &mut add);
    for_each_owners_grid(size, teams, &nodes, &mut add);
    let outers = shortlist(all, OUTER_GRIDS);
    let within = |outer: &Candidate| {
        let (block, mut all) = (even_brick(size, outer.grid), Vec::new());
        for_each_grid(block, team, |inner| all.push(price(outer.grid, inner)));
        for_each_owners_grid(block, team, &ranks, |inner| all.push(price(outer.grid, inner)));
        shortlist(all, INNER_GRIDS)
    };
    if team == 1 { outers } else { outers.iter().flat_map(within).collect() }
}

/// A shape with the same grid of teams, in which a team does not cut `dim`. Its ranks then each have a face of their
/// own, and can relay it evenly with the other teams: that relieves nodes that own more than their share.
pub(super) fn uncut(machine: &Machine, problem: &Problem, shape: &Shape, dim: Dim) -> Shape {
    let (outer, [first, second], mut best) = (shape.outer(), dim.lacking().dims(), (f64::INFINITY, *shape));
    for parts in 1..=shape.team {
        let mut other = Shape { inner: PerDim::ONES, ..*shape };
        (other.inner[first], other.inner[second]) = (parts, shape.team / parts);
        other.grid = PerDim::new(|dim| outer[dim] * other.inner[dim]);
        other.aligned = PerDim::new(|dim| shape.aligned[dim] && outer[dim] > 1);
        let brick = even_brick(problem.size(), other.grid).real();
        let seconds = grid_seconds(machine, problem, brick, [words(brick, &Reach::default()), 0.0]);
        best = if seconds < best.0 { (seconds, other) } else { best };
    }
    best.1
}
