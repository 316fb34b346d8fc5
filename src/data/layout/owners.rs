//! Which ranks hold each pair of a row class and a column class.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Layout;
use super::grid::{Grid, RankList};

/// A row class and a column class. A rank stores each cell that it holds as one column-major array.
pub(crate) type Cell = [usize; 2];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Owners {
    /// Class `c` lives at grid coordinate `source + c`, cyclically; or at all of them.
    Grid { grid: Grid, source: [Option<usize>; 2] },
    /// One rank for each cell, row after row.
    Table(Arc<RankList>),
}

impl Layout {
    /// The rank that `reader` gets a cell from: of several copies, the one in its own grid row or column.
    #[inline]
    pub(crate) fn supplier(&self, cell: Cell, reader: usize) -> usize {
        match &self.owners {
            Owners::Grid { grid, source: [Some(row), Some(col)] } => {
                grid.rank([wrap(row + cell[0], grid.shape[0]), wrap(col + cell[1], grid.shape[1])])
            }
            _ => self.choose_supplier(cell, reader),
        }
    }

    /// As [`Layout::supplier`], but readers in one grid row or column turn to different copies.
    pub(crate) fn skewed_supplier(&self, cell: Cell, reader: usize) -> usize {
        let Owners::Grid { grid, .. } = &self.owners else { return self.supplier(cell, reader) };
        let steps = grid.position(reader).map_or(reader, |(row, col)| row + col);
        self.supplier(cell, grid.rank(grid.shape.map(|len| steps % len)))
    }

    fn choose_supplier(&self, cell: Cell, reader: usize) -> usize {
        match &self.owners {
            Owners::Table(table) => table.rank(cell[0] * self.axes[1].classes() + cell[1]),
            Owners::Grid { grid, source } => grid.rank([0, 1].map(|side| match source[side] {
                Some(source) => wrap(source + cell[side], grid.shape[side]),
                None => grid.position(reader).map_or(reader % grid.shape[side], |at| <[usize; 2]>::from(at)[side]),
            })),
        }
    }

    /// How many grid rows and columns hold each cell.
    fn copies(&self) -> [usize; 2] {
        match &self.owners {
            Owners::Grid { grid, source } => {
                [0, 1].map(|side| if source[side].is_some() { 1 } else { grid.shape[side] })
            }
            Owners::Table(_) => [1, 1],
        }
    }

    /// How many ranks hold each element.
    pub(crate) fn replicas(&self) -> usize {
        self.copies().iter().product()
    }

    /// Every rank that holds a cell.
    pub(crate) fn holders(&self, cell: Cell) -> impl Iterator<Item = usize> {
        let [rows, cols] = self.copies();
        (0..rows * cols).map(move |copy| match &self.owners {
            Owners::Grid { grid, .. } if rows * cols > 1 => self.supplier(cell, grid.rank([copy / cols, copy % cols])),
            _ => self.supplier(cell, 0),
        })
    }

    /// The cells that a rank holds, row after row.
    #[inline]
    pub(crate) fn cells(&self, rank: usize) -> SmallVec<[Cell; 1]> {
        match (self.first_cell(rank), &self.owners) {
            (None, _) => SmallVec::new(),
            (Some(cell), Owners::Grid { .. }) => SmallVec::from_buf([cell]),
            (_, Owners::Table(table)) => table.places(rank).iter().map(|&place| self.cell_at(place)).collect(),
        }
    }

    /// The first of those.
    #[inline]
    pub(crate) fn first_cell(&self, rank: usize) -> Option<Cell> {
        let exists = |side: usize, class: usize| class < self.axes[side].classes() && self.axes[side].len() > 0;
        self.home(rank).filter(|&[row, col]| exists(0, row) && exists(1, col))
    }

    fn cell_at(&self, place: usize) -> Cell {
        [place / self.axes[1].classes(), place % self.axes[1].classes()]
    }

    /// A rank's first cell. On a grid that is larger than the matrix, its classes may not exist.
    #[inline(always)]
    pub(crate) fn home(&self, rank: usize) -> Option<Cell> {
        match &self.owners {
            Owners::Table(table) => table.places(rank).first().map(|&place| self.cell_at(place)),
            Owners::Grid { grid, source } => {
                let class = |side: usize, at: usize| {
                    source[side].map_or(0, |source| wrap(at + grid.shape[side] - source, grid.shape[side]))
                };
                grid.position(rank).map(|(row, col)| [class(0, row), class(1, col)])
            }
        }
    }

    /// Where a cell stands among the [`Layout::cells`] of its holders.
    pub(crate) fn ordinal(&self, cell: Cell) -> usize {
        match &self.owners {
            Owners::Grid { .. } => 0,
            Owners::Table(table) => {
                let place = cell[0] * self.axes[1].classes() + cell[1];
                table.places(table.rank(place)).partition_point(|&other| other < place)
            }
        }
    }

    /// The most cells that one rank holds.
    pub(crate) fn most_cells(&self) -> usize {
        match &self.owners {
            Owners::Grid { .. } => 1,
            Owners::Table(table) => table.groups().map(<[usize]>::len).max().unwrap_or(0),
        }
    }

    /// Whether cells and the ranks that hold them pair off one to one, by a closed formula.
    #[inline]
    pub(crate) fn is_plain_grid(&self) -> bool {
        matches!(self.owners, Owners::Grid { .. }) && self.replicas() == 1
    }

    /// The fewest ranks that a communicator needs for this layout.
    #[inline]
    pub fn ranks(&self) -> usize {
        match &self.owners {
            Owners::Grid { grid, .. } => grid.extent(),
            Owners::Table(table) => table.extent(),
        }
    }
}

/// `value % modulus` for a value below twice the modulus, without a division.
#[inline]
pub(super) fn wrap(value: usize, modulus: usize) -> usize {
    if value >= modulus { value - modulus } else { value }
}
