//! The layouts that suit a product best, for callers who are free to choose.

use super::bounds::{for_each_grid, surface};
use super::cost::{NEAR_TIE, Rates};
use super::problem::{K, M, N};
use crate::error::{Error, Result};
use crate::index::mul_div;
use crate::layout::{Layout, MAX_RANKS, check_len};
use crate::scalar::Kind;

/// Of the grids that are nearly the fastest, the one whose bricks have the least surface.
pub(super) fn grid(sizes: [usize; 3], ranks: usize) -> Result<[usize; 3]> {
    if !(1..=MAX_RANKS).contains(&ranks) {
        return Err(Error::argument("ranks", format!("{ranks} is not within 1 to {MAX_RANKS}")));
    }
    sizes.into_iter().zip(["m", "n", "k"]).try_for_each(|(size, name)| check_len(name, size))?;
    let rates = Rates::cpu(Kind::F64, 1);
    let mut all: Vec<(f64, f64, [usize; 3])> = Vec::new();
    for_each_grid(sizes, ranks, |grid, brick| {
        all.push((rates.brick(brick) + surface(brick) * rates.wire, surface(brick), grid))
    });
    let fastest = all.iter().map(|entry| entry.0).fold(f64::INFINITY, f64::min);
    let near = all.iter().filter(|entry| entry.0 <= fastest * NEAR_TIE);
    // Between equals, prefer the shorter reduction.
    Ok(near.min_by(|a, b| a.1.total_cmp(&b.1).then(a.2[K].cmp(&b.2[K]))).map_or([1; 3], |entry| entry.2))
}

/// Each face of a brick is shared out among the ranks that use it.
pub(super) fn layouts(sizes: [usize; 3], grid: [usize; 3]) -> Result<[Layout; 3]> {
    let cuts =
        |dim: usize, parts: usize| (0..=parts).map(|part| mul_div(sizes[dim], part, parts)).collect::<Vec<usize>>();
    let layout = |rows: usize, cols: usize, across: usize| {
        let width = grid[cols] * grid[across];
        let owner = |place: usize| {
            let mut brick = [0; 3];
            (brick[rows], brick[cols], brick[across]) =
                (place / width, place % width / grid[across], place % grid[across]);
            (brick[M] * grid[N] + brick[N]) * grid[K] + brick[K]
        };
        Layout::blocks(
            &cuts(rows, grid[rows]),
            &cuts(cols, width),
            &(0..grid[rows] * width).map(owner).collect::<Vec<usize>>(),
        )
    };
    let b = || {
        // B is shared out along k as well, so that its columns tell the parts of n, as A's rows tell those of m.
        let height = grid[K] * grid[M];
        let owner = |place: usize| {
            (place / grid[N] % grid[M] * grid[N] + place % grid[N]) * grid[K] + place / grid[N] / grid[M]
        };
        Layout::blocks(&cuts(K, height), &cuts(N, grid[N]), &(0..height * grid[N]).map(owner).collect::<Vec<usize>>())
    };
    Ok([layout(M, K, N)?, b()?, layout(M, N, K)?])
}

impl Layout {
    /// The layouts of A (m × k), B (k × n) and C (m × n) that make their product on `ranks` ranks move least.
    /// Each rank has at most one local block of each.
    pub fn native(m: usize, n: usize, k: usize, ranks: usize) -> Result<[Layout; 3]> {
        layouts([m, n, k], grid([m, n, k], ranks)?)
    }
}
