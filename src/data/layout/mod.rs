//! Who owns what. Every layout is two axes and an owner for each pair of axis classes.
#![forbid(unsafe_code)]

mod axis;
mod grid;
mod order;
mod owners;
mod shapes;
#[cfg(test)]
mod tests;
mod triangle;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use axis::Axis;
use grid::RankList;
pub use grid::{Cyclic, Grid};
pub use order::Order;
pub(crate) use owners::Cell;
use owners::{Owners, wrap};
pub use triangle::Uplo;
pub(crate) use triangle::{Stairs, Triangle};

use crate::data::error::{Error, Result};

/// The longest axis. It leaves room for sums of indices and block sizes.
pub(crate) const MAX_LEN: usize = usize::MAX >> 8;
/// MPI counts ranks in an `int`.
pub(crate) const MAX_RANKS: usize = i32::MAX as usize;
const SIDES: [&str; 2] = ["rows", "cols"];

/// How the elements of a matrix are spread over ranks. Cloning is cheap.
///
/// A rank stores its share as [local blocks](Layout::local_blocks), each an array in the layout's [`Order`].
/// In a block-cyclic layout it has at most one, exactly as in ScaLAPACK.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(crate) axes: [Axis; 2],
    owners: Owners,
    /// Only the API sees layouts that are not column-major.
    order: Order,
}

impl Layout {
    /// A matrix of `shape` (rows, columns), dealt over `grid` in blocks of `block`.
    pub fn block_cyclic(shape: (usize, usize), block: (usize, usize), grid: &Grid) -> Result<Layout> {
        Layout::cyclic(Cyclic::new(shape.0, block.0), Cyclic::new(shape.1, block.1), grid)
    }

    /// Any layout that a ScaLAPACK descriptor can express.
    #[inline(always)]
    pub fn cyclic(rows: Cyclic, cols: Cyclic, grid: &Grid) -> Result<Layout> {
        let [grid_rows, grid_cols] = grid.shape;
        if !(1..=MAX_RANKS).contains(&grid_rows.saturating_mul(grid_cols)) {
            return Err(refusal("grid", format_args!("{grid_rows} x {grid_cols} must have 1 to {MAX_RANKS} ranks")));
        }
        rows.check(SIDES[0], grid_rows)?;
        cols.check(SIDES[1], grid_cols)?;
        let owners = Owners::Grid { grid: grid.clone(), source: [rows.source, cols.source] };
        Ok(Layout::of([rows.axis(grid_rows), cols.axis(grid_cols)], owners))
    }

    /// Custom blocks. Each list of cuts starts at 0, never decreases and ends at the length of its axis.
    /// `owners` has a rank for each block, row after row. Empty blocks are not stored.
    pub fn blocks(row_cuts: &[usize], col_cuts: &[usize], owners: &[usize]) -> Result<Layout> {
        let filled = |name: &str, cuts: &[usize]| {
            if cuts.first() != Some(&0) {
                return Err(Error::argument(name, format!("the first cut is {:?}; it must be 0", cuts.first())));
            }
            if let Some(pair) = cuts.windows(2).find(|pair| pair[0] > pair[1]) {
                return Err(Error::argument(name, format!("{} follows {}; cuts must not decrease", pair[1], pair[0])));
            }
            check_len(name, cuts[cuts.len() - 1])?;
            let blocks: Vec<usize> = (0..cuts.len() - 1).filter(|&block| cuts[block] < cuts[block + 1]).collect();
            Ok((Axis::cuts([0].into_iter().chain(blocks.iter().map(|block| cuts[block + 1])).collect()), blocks))
        };
        let ((row_axis, rows), (col_axis, cols)) = (filled("row_cuts", row_cuts)?, filled("col_cuts", col_cuts)?);
        let (height, width) = (row_cuts.len() - 1, col_cuts.len() - 1);
        if height.checked_mul(width) != Some(owners.len()) {
            return Err(Error::argument(
                "owners",
                format!("{} ranks are given for {height} x {width} blocks", owners.len()),
            ));
        }
        if rows.is_empty() || cols.is_empty() {
            return Ok(Layout::on_rank((row_axis.len(), col_axis.len()), 0));
        }
        let ranks = rows.iter().flat_map(|row| cols.iter().map(move |col| owners[row * width + col]));
        Ok(Layout::table([row_axis, col_axis], ranks.collect()))
    }

    /// The whole matrix on one rank.
    pub fn on_rank(shape: (usize, usize), rank: usize) -> Layout {
        Layout::table([Axis::whole(shape.0), Axis::whole(shape.1)], vec![rank])
    }

    #[inline(always)]
    fn of(axes: [Axis; 2], owners: Owners) -> Layout {
        Layout { axes, owners, order: Order::ColumnMajor }
    }

    fn table(axes: [Axis; 2], ranks: Vec<usize>) -> Layout {
        Layout::of(axes, Owners::Table(Arc::new(RankList::new(ranks))))
    }

    /// The numbers of rows and columns.
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        (self.axes[0].len(), self.axes[1].len())
    }

    /// The layout of a submatrix.
    pub fn sub(&self, rows: Range<usize>, cols: Range<usize>) -> Result<Layout> {
        for (side, range) in [&rows, &cols].into_iter().enumerate() {
            let len = self.axes[side].len();
            if range.start > range.end || range.end > len {
                return Err(Error::argument(SIDES[side], format!("{range:?} is not a range within 0..{len}")));
            }
        }
        if (rows.len(), cols.len()) == self.shape() {
            return Ok(self.clone());
        }
        let cut =
            |axis: &Axis, range: Range<usize>| if range.is_empty() { (Axis::whole(0), 0) } else { axis.sub(range) };
        let ((rows, top), (cols, left)) = (cut(&self.axes[0], rows), cut(&self.axes[1], cols));
        Ok(match &self.owners {
            Owners::Grid { grid, source } => {
                let source =
                    [0, 1].map(|side| source[side].map(|source| wrap(source + [top, left][side], grid.shape[side])));
                Layout { axes: [rows, cols], owners: Owners::Grid { grid: grid.clone(), source }, order: self.order }
            }
            Owners::Table(_) => {
                let cells =
                    (0..rows.classes()).flat_map(|row| (0..cols.classes()).map(move |col| [top + row, left + col]));
                let ranks = cells.map(|cell| self.supplier(cell, 0)).collect();
                Layout::table([rows, cols], ranks).with_order(self.order)
            }
        })
    }

    /// The arguments of [`Layout::cyclic`] that give an equal distribution; `None` for custom blocks.
    pub fn as_cyclic(&self) -> Option<(Cyclic, Cyclic, &Grid)> {
        let Owners::Grid { grid, source } = &self.owners else { return None };
        let axis = |side: usize| {
            let (first, block) = self.axes[side].block_sizes()?;
            Some(Cyclic { len: self.axes[side].len(), first, block, source: source[side] })
        };
        Some((axis(0)?, axis(1)?, grid))
    }

    /// The non-empty arrays that a rank stores, row after row.
    pub fn local_blocks(&self, rank: usize) -> Vec<LocalBlock> {
        self.cells(rank).into_iter().map(|cell| self.block_of(cell)).collect()
    }

    pub(crate) fn block_of(&self, cell: Cell) -> LocalBlock {
        LocalBlock { axes: self.axes.clone(), cell }
    }

    /// The rank that holds an element (the first, if it is replicated); `None` outside the matrix.
    pub fn owner(&self, row: usize, col: usize) -> Option<usize> {
        let inside = row < self.axes[0].len() && col < self.axes[1].len();
        inside.then(|| self.holders([self.axes[0].locate(row).class, self.axes[1].locate(col).class]).next())?
    }

    #[inline]
    pub(crate) fn cell_shape(&self, cell: Cell) -> [usize; 2] {
        [self.axes[0].class_len(cell[0]), self.axes[1].class_len(cell[1])]
    }

    /// The number of elements that a rank stores, or `usize::MAX` if they are more.
    pub(crate) fn local_len(&self, rank: usize) -> usize {
        let shapes = self.cells(rank).into_iter().map(|cell| self.cell_shape(cell));
        shapes.fold(0, |len, [rows, cols]| len.saturating_add(rows.saturating_mul(cols)))
    }

    /// The offset and leading dimension of each of a rank's blocks, if they follow each other without padding.
    #[inline]
    pub(crate) fn packed(&self, rank: usize) -> impl Iterator<Item = (usize, usize)> {
        self.cells(rank).into_iter().scan(0, |end, cell| {
            let [run, runs] = self.order.orient(self.cell_shape(cell));
            Some((std::mem::replace(end, *end + run * runs), run))
        })
    }

    /// A quick number that tells most windows of one matrix apart.
    #[inline]
    pub(crate) fn fingerprint(&self) -> usize {
        let side = |side: usize| {
            let source = if let Owners::Grid { source, .. } = &self.owners { source[side].unwrap_or(7) } else { 0 };
            self.axes[side].len() ^ self.axes[side].block_sizes().map_or(0, |sizes| sizes.0) << 9 ^ source << 15
        };
        side(0) ^ side(1).rotate_left(19)
    }

    /// A triangle of this matrix in the array of a cell, seen from the local element `origin`.
    pub(crate) fn stairs(&self, triangle: Triangle, cell: Cell, origin: [usize; 2]) -> Stairs<'_> {
        Stairs { triangle, axes: self.axes.each_ref(), classes: cell, origin }
    }

    /// Checks that the layout can be used on a communicator of `ranks` ranks.
    #[inline]
    pub(crate) fn check_fits(&self, name: &str, ranks: usize) -> Result<()> {
        check_len(name, self.axes[0].len().max(self.axes[1].len()))?;
        if self.ranks() > ranks {
            let last = self.ranks() - 1;
            return Err(refusal(name, format_args!("its layout uses rank {last}, but there are {ranks} ranks")));
        }
        Ok(())
    }
}

/// Out of line, so that the checks of a small call stay short.
#[cold]
#[inline(never)]
pub(crate) fn refusal(name: &str, problem: std::fmt::Arguments) -> Error {
    Error::argument(name, problem.to_string())
}

#[inline]
pub(crate) fn check_len(name: &str, len: usize) -> Result<()> {
    if len > MAX_LEN {
        Err(refusal(name, format_args!("the length {len} is above the limit of {MAX_LEN}")))
    } else {
        Ok(())
    }
}

/// One array that a rank stores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalBlock {
    axes: [Axis; 2],
    cell: Cell,
}

impl LocalBlock {
    /// The numbers of local rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows().len(), self.cols().len())
    }

    /// The global index of each local row.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.indices(0)
    }

    /// The global index of each local column.
    pub fn cols(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.indices(1)
    }

    pub(crate) fn indices(&self, side: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        let (axis, class) = (&self.axes[side], self.cell[side]);
        (0..axis.class_len(class)).map(move |local| axis.global(class, local).0)
    }
}
