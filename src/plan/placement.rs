//! Which rank computes which brick.

use std::cell::OnceCell;

use super::problem::{DIMS, Dim, Operand, Problem};
use super::strategy::Shape;
use crate::layout::Layout;

/// A brick's part of m, n and k.
pub(crate) type Brick = [usize; 3];

#[derive(Clone, Debug)]
pub(crate) enum Placement {
    /// Each brick goes to the rank that holds its face of one operand, whose axes are `dims`.
    Stationary { layout: Layout, dims: [Dim; 2] },
    /// The ranks of the bricks, in the order of `strides`.
    Listed { ranks: Vec<u32>, strides: [usize; 3], grid: [usize; 3] },
}

/// The ranks, and how many of them hold a class at all.
type Lineup = (Vec<u32>, usize);

/// The ranks sorted by the class that they hold, for each side of each operand. Made on demand.
pub(crate) struct Lineups<'a> {
    problem: &'a Problem,
    ranks: usize,
    sorted: [[OnceCell<Lineup>; 2]; 3],
}

impl<'a> Lineups<'a> {
    pub fn new(problem: &'a Problem, ranks: usize) -> Self {
        Lineups { problem, ranks, sorted: Default::default() }
    }

    fn get(&self, operand: Operand, dim: Dim) -> &Lineup {
        let (layout, side) = (&self.problem.layouts[operand], self.problem.side(operand, dim));
        self.sorted[operand][side].get_or_init(|| {
            // A counting sort, with one more key for the ranks that hold nothing of this axis.
            let classes = layout.axes[side].classes();
            let keys: Vec<usize> =
                (0..self.ranks).map(|rank| layout.home(rank).map_or(classes, |cell| cell[side].min(classes))).collect();
            let mut next = vec![0; classes + 2];
            keys.iter().for_each(|&key| next[key + 1] += 1);
            (0..=classes).for_each(|key| next[key + 1] += next[key]);
            let (holders, mut sorted) = (next[classes], vec![0; self.ranks]);
            for (rank, &key) in keys.iter().enumerate() {
                sorted[next[key]] = rank as u32;
                next[key] += 1;
            }
            (sorted, holders)
        })
    }
}

impl Placement {
    /// Sorts the ranks by the class they hold along the first axis of `shape.nesting` and deals them
    /// to its parts; then the same within each part, for the second and third axes. So bricks land
    /// on ranks that already hold their data. Ranks that are left over stay idle.
    pub fn new(shape: &Shape, lineups: &Lineups) -> Placement {
        let problem = lineups.problem;
        if let Some(operand) = shape.stationary(problem) {
            return Placement::Stationary { layout: problem.layouts[operand].clone(), dims: problem.dims(operand) };
        }
        const IDLE: u32 = u32::MAX;
        let used: usize = shape.grid.iter().product();
        let mut group = vec![IDLE; lineups.ranks];
        let mut sizes: Vec<u32> = Vec::new();
        let mut ranks = vec![0; used];
        for (level, dim) in shape.nesting.into_iter().enumerate() {
            let (sorted, holders) = lineups.get(shape.order[dim], dim);
            if level == 0 {
                sizes.push(used.max(*holders) as u32);
                sorted[..sizes[0] as usize].iter().for_each(|&rank| group[rank as usize] = 0);
            }
            let parts = shape.grid[dim] as u32;
            let mut next_sizes = vec![0; sizes.len() * parts as usize];
            // For each group, the part being filled and a remainder, as in drawing a line on a raster.
            let mut cursors = vec![(0, 0); sizes.len()];
            for &rank in sorted {
                let old = group[rank as usize];
                if old == IDLE {
                    continue;
                }
                let (part, remainder) = &mut cursors[old as usize];
                let new = (old * parts + *part) as usize;
                *remainder += parts;
                if *remainder >= sizes[old as usize] {
                    (*part, *remainder) = (*part + 1, *remainder - sizes[old as usize]);
                }
                if level == 2 && next_sizes[new] == 0 {
                    ranks[new] = rank;
                }
                next_sizes[new] += 1;
                group[rank as usize] = new as u32;
            }
            sizes = next_sizes;
        }
        let [outer, middle, inner] = shape.nesting;
        let mut strides = [1; 3];
        strides[middle] = shape.grid[inner];
        strides[outer] = shape.grid[inner] * shape.grid[middle];
        Placement::Listed { ranks, strides, grid: shape.grid }
    }

    pub fn rank(&self, brick: Brick) -> usize {
        match self {
            Placement::Stationary { layout, dims } => layout.supplier(dims.map(|dim| brick[dim]), 0),
            Placement::Listed { ranks, strides, .. } => {
                ranks[DIMS.iter().map(|&dim| brick[dim] * strides[dim]).sum::<usize>()] as usize
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Placement::Stationary { .. } => 0,
            Placement::Listed { ranks, .. } => size_of_val(&ranks[..]),
        }
    }

    /// A rank's brick; `None` if it is idle. Takes time in proportion to the number of ranks.
    pub fn brick(&self, rank: usize) -> Option<Brick> {
        match self {
            Placement::Stationary { layout, dims } => layout.cells(rank).first().map(|cell| {
                let mut brick = [0; 3];
                (brick[dims[0]], brick[dims[1]]) = (cell[0], cell[1]);
                brick
            }),
            Placement::Listed { ranks, strides, grid } => ranks
                .iter()
                .position(|&other| other as usize == rank)
                .map(|place| DIMS.map(|dim| place / strides[dim] % grid[dim])),
        }
    }
}

/// Every brick of a grid.
pub(crate) fn bricks(grid: [usize; 3]) -> impl Iterator<Item = Brick> {
    (0..grid[0]).flat_map(move |i| (0..grid[1]).flat_map(move |j| (0..grid[2]).map(move |l| [i, j, l])))
}
