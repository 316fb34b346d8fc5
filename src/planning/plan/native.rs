//! The layouts that suit a product best, for callers who are free to choose.

use super::bounds::for_each_grid;
use super::cost::Cost;
use super::division::Brick;
use super::formula::{even_brick, words};
use super::machine::{Budget, Machine};
use super::rates::Rates;
use super::recipe::Recipe;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::error::Result;
use crate::data::index::mul_div;
use crate::data::layout::{Layout, check_len};
use crate::data::nodes::Nodes;
use crate::data::scalar::Kind;

/// Of the grids that are nearly the fastest, the one whose bricks have the least surface.
fn best_grid(size: PerDim<usize>, ranks: usize) -> PerDim<usize> {
    let (rates, budget) = (Rates::new(1, 1, None), Budget { host: 0, device: None });
    let (machine, mut all) = (Machine { nodes: Nodes::even(1, 1), rates, budget, recipe: None }, Vec::new());
    for_each_grid(size, ranks, |grid| {
        let brick = even_brick(size, grid).real();
        let cost = Cost { rank_words: words(brick, &PerOperand::default()), ..Cost::of_brick(brick, 1.0) };
        all.push((machine.price(Kind::F64, &cost).seconds, cost.rank_words, grid));
    });
    let fastest = all.iter().map(|entry| entry.0).fold(f64::INFINITY, f64::min);
    let near = all.iter().filter(|entry| entry.0 <= fastest * 1.03);
    // Between equals, prefer the shorter reduction.
    near.min_by(|a, b| a.1.total_cmp(&b.1).then(a.2[Dim::K].cmp(&b.2[Dim::K]))).map_or(PerDim::ONES, |entry| entry.2)
}

/// Each node takes a block of bricks, and each face of a brick is shared out among the ranks that use it.
pub(super) fn layouts(
    size: PerDim<usize>,
    nodes: &Nodes,
    recipe: Option<Recipe>,
) -> Result<([Layout; 3], PerDim<usize>)> {
    size.0.into_iter().zip(["m", "n", "k"]).try_for_each(|(size, name)| check_len(name, size))?;
    let (team, outer, inner) = match recipe {
        Some(recipe) => {
            recipe.shape().map_or((1, PerDim(recipe.grid()), PerDim::ONES), |it| (it.team, it.outer(), it.inner))
        }
        None => {
            // A size of team that leaves many ranks over is passed over.
            let fills = |team: &usize| nodes.ranks() % team * 20 <= nodes.ranks();
            let team = nodes.team_sizes().into_iter().find(fills).unwrap_or(1);
            let outer = best_grid(size, nodes.ranks() / team);
            (team, outer, best_grid(even_brick(size, outer), team))
        }
    };
    let (grid, members) = (PerDim::new(|dim| outer[dim] * inner[dim]), nodes.teams(team));
    let rank = |brick: Brick| {
        let (place, within) = (Brick::new(|dim| brick[dim] / inner[dim]), Brick::new(|dim| brick[dim] % inner[dim]));
        members[outer.offset(place) * team + inner.offset(within)] as usize
    };
    // A and B are shared out along k, so that A's rows and B's columns tell the parts of m and n; and C along n.
    let layout = |x: Operand, shared: Dim| {
        let (dims, sharers) = (x.dims(), grid[x.across()]);
        let [height, width] = dims.map(|dim| grid[dim] * if dim == shared { sharers } else { 1 });
        let cuts =
            |dim: Dim, parts: usize| (0..=parts).map(|part| mul_div(size[dim], part, parts)).collect::<Vec<usize>>();
        let owner = |place: usize| {
            let mut brick = Brick::default();
            (brick[dims[0]], brick[dims[1]]) = (place / width, place % width);
            (brick[shared], brick[x.across()]) = (brick[shared] / sharers, brick[shared] % sharers);
            rank(brick)
        };
        Layout::blocks(
            &cuts(dims[0], height),
            &cuts(dims[1], width),
            &(0..height * width).map(owner).collect::<Vec<usize>>(),
        )
    };
    Ok(([layout(Operand::A, Dim::K)?, layout(Operand::B, Dim::K)?, layout(Operand::C, Dim::N)?], grid))
}
