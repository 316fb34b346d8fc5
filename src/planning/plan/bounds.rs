//! The lower bound on communication, and the grids that come near it.

use crate::data::dims::PerDim;

/// The fewest elements of A, B and C that some rank must touch, when `ranks` ranks share a product evenly.
///
/// This is the memory-independent bound of Al Daas, Ballard, Grigori, Kumar and Rouse (SPAA 2022).
pub(super) fn words_touched(sizes: [usize; 3], ranks: usize) -> f64 {
    let mut sorted = sizes.map(|size| size as f64);
    sorted.sort_by(f64::total_cmp);
    let ([d3, d2, d1], p) = (sorted, ranks as f64);
    if d3 == 0.0 {
        0.0
    } else if p <= d1 / d2 {
        (d1 * d2 + d1 * d3) / p + d2 * d3
    } else if p <= d1 * d2 / (d3 * d3) {
        2.0 * d3 * (d1 * d2 / p).sqrt() + d1 * d2 / p
    } else {
        3.0 * (d1 * d2 * d3 / p).powf(2.0 / 3.0)
    }
}

/// From this many ranks on there is always a good grid that leaves at most 5% of them idle.
const MANY_RANKS: usize = 64;

/// Visits the grids whose longest side cannot grow within `ranks`. No dimension gets more parts than it has indices.
pub(super) fn for_each_grid(size: PerDim<usize>, ranks: usize, mut visit: impl FnMut(PerDim<usize>)) {
    for a in (1..).take_while(|a| a * a * a <= ranks) {
        for b in (a..).take_while(|b| a * b * b <= ranks) {
            let c = ranks / (a * b);
            if ranks >= MANY_RANKS && 20 * a * b * c < 19 * ranks {
                continue;
            }
            let grids = [[a, b, c], [a, c, b], [b, a, c], [b, c, a], [c, a, b], [c, b, a]];
            for (_, grid) in grids.iter().enumerate().filter(|(at, grid)| !grids[..*at].contains(grid)) {
                visit(PerDim::new(|dim| PerDim(*grid)[dim].min(size[dim].max(1))));
            }
        }
    }
}
