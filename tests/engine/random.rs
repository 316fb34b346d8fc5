//! Seeded random layouts and plans. The tests of schedules use them too.

use fastrand::Rng;

use crate::{Cyclic, Grid, Layout, Recipe};

pub fn layout(rng: &mut Rng, (rows, cols): (usize, usize), ranks: usize) -> Layout {
    if rng.u8(..5) == 0 {
        let mut cuts = |len: usize| {
            let mut cuts: Vec<usize> = (0..rng.usize(..5)).map(|_| rng.usize(..=len)).chain([0, len]).collect();
            cuts.sort();
            cuts
        };
        let (row_cuts, col_cuts) = (cuts(rows), cuts(cols));
        let owners: Vec<usize> = (0..(row_cuts.len() - 1) * (col_cuts.len() - 1)).map(|_| rng.usize(..ranks)).collect();
        return Layout::blocks(&row_cuts, &col_cuts, &owners).unwrap();
    }
    let used = if rng.bool() { ranks } else { rng.usize(1..=ranks) };
    let height = rng.choice((1..=used).filter(|&height| used.is_multiple_of(height)).collect::<Vec<_>>()).unwrap();
    let mut listed: Vec<usize> = (0..ranks).collect();
    rng.shuffle(&mut listed);
    let grid = match rng.u8(..3) {
        0 => Grid::new(height, used / height),
        1 => Grid::column_major(height, used / height),
        _ => Grid::with_ranks(height, used / height, &listed[..used]).unwrap(),
    };
    let mut axis = |len: usize, procs: usize| {
        let mut block = || [1, 2, 4, rng.usize(1..8), rng.usize(1..len + 3)][rng.usize(..5)];
        let (axis, first) = (Cyclic::new(len, block()), block());
        let axis = if rng.u8(..4) == 0 { axis.first(first) } else { axis };
        if rng.u8(..10) == 0 { axis.replicated() } else { axis.source(rng.usize(..procs) * rng.usize(..2)) }
    };
    Layout::cyclic(axis(rows, height), axis(cols, used / height), &grid).unwrap()
}

/// A node for each rank: one for all, blocks, round-robin, or anything.
pub fn nodes(rng: &mut Rng, ranks: usize) -> Vec<usize> {
    let (kind, size) = (rng.u8(..5), rng.usize(1..=ranks.div_ceil(2)));
    (0..ranks).map(|rank| [0, rank / size, rank / size, rank % size, rng.usize(..size)][kind as usize]).collect()
}

/// Any valid plan for at most `ranks` ranks, however bad.
pub fn recipe(rng: &mut Rng, ranks: usize) -> Recipe {
    let first = rng.usize(1..=ranks.min(6));
    let second = rng.usize(1..=(ranks / first).min(6));
    let mut grid = [first, second, rng.usize(1..=ranks / first / second)];
    rng.shuffle(&mut grid);
    let mut place = ['m', 'n', 'k'];
    rng.shuffle(&mut place);
    let mut within = grid
        .map(|parts| rng.choice((1..=parts).filter(|&part| parts.is_multiple_of(part)).collect::<Vec<_>>()).unwrap());
    let teams = grid.iter().product::<usize>() / within.iter().product::<usize>();
    let mut team = rng.usize(within.iter().product()..=ranks / teams);
    if rng.u8(..3) == 0 {
        (team, within) = (1, [1; 3]);
    }
    let relays = [1, 0, 2].map(|dim| [within[dim], grid[dim], rng.usize(1..=grid[dim]), 1, 1, 1][rng.usize(..6)]);
    let taper = [(); 3].map(|()| [0, 0, 0, 1, 3][rng.usize(..5)]);
    let [within, relays, taper] = [within, relays, taper].map(|[a, b, c]| format!("{a}x{b}x{c}"));
    let mut subset = |letters: &str| letters.chars().filter(|_| rng.bool()).chain(['-']).collect::<String>();
    let (aligned, keep) = (subset("mnk"), subset("AB"));
    let mut one = |letters: &str| letters.as_bytes()[rng.usize(..letters.len())] as char;
    format!(
        "grid={}x{}x{} order={}{}{} aligned={aligned} place={} taper={taper} blocks={}x{}x{} outer={} keep={keep} depth={} team={team} within={within} relays={relays}",
        grid[0], grid[1], grid[2], one("AC"), one("BC"), one("AB"), String::from_iter(place), one("1123"), one("1124"), one("11237"), one("mn"), one("112346"),
    )
    .parse()
    .unwrap()
}
