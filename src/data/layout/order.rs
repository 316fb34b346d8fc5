//! The order in which a rank stores its local blocks.

use super::Layout;
use super::owners::Owners;

/// How the elements of a local block follow each other in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Column after column, as in Fortran. The leading dimension is the distance between two columns.
    #[default]
    ColumnMajor,
    /// Row after row, as in C. The leading dimension is the distance between two rows.
    RowMajor,
}

impl Order {
    /// Puts first what belongs to the index that varies fastest in memory, of a (rows, columns) pair.
    #[inline]
    pub(crate) fn orient<T>(self, [rows, cols]: [T; 2]) -> [T; 2] {
        if self == Order::RowMajor { [cols, rows] } else { [rows, cols] }
    }

    /// What the leading dimension must not be less than the number of.
    pub(crate) fn counted(self) -> &'static str {
        self.orient(["rows", "columns"])[0]
    }
}

impl std::fmt::Display for Order {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.orient(["column-major", "row-major"])[0])
    }
}

impl Layout {
    /// The same distribution, with local blocks that are stored in `order`. A layout is column-major unless this says
    /// otherwise. Shapes, indices, triangles and sides are always those of the matrix, whatever its order.
    ///
    /// Like the rest of a layout, the order is the same on all ranks. The operands of a call may differ in it.
    #[must_use]
    pub fn with_order(self, order: Order) -> Layout {
        Layout { order, ..self }
    }

    /// The order in which the local blocks are stored.
    #[inline]
    pub fn order(&self) -> Order {
        self.order
    }

    /// The column-major layout in which each element of the transposed matrix stays on its ranks.
    pub(crate) fn transposed(&self) -> Layout {
        let [rows, cols] = self.axes.clone();
        match &self.owners {
            Owners::Grid { grid, source: [row, col] } => {
                Layout::of([cols, rows], Owners::Grid { grid: grid.transposed(), source: [*col, *row] })
            }
            Owners::Table(_) => {
                let cells = (0..cols.classes()).flat_map(|col| (0..rows.classes()).map(move |row| [row, col]));
                let ranks = cells.map(|cell| self.supplier(cell, 0)).collect();
                Layout::table([cols, rows], ranks)
            }
        }
    }

    /// The column-major layout of the same memory: that of the transposed matrix, if this one is row-major.
    pub(crate) fn stored(&self) -> Layout {
        if self.order == Order::RowMajor { self.transposed() } else { self.clone() }
    }
}
