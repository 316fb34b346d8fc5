//! One triangle of a square matrix, and the staircase that it makes in a local array.

use std::ops::Range;

use super::Axis;

/// The triangle in which a symmetric, Hermitian or triangular matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Uplo {
    /// On and above the diagonal.
    Upper,
    /// On and below the diagonal.
    Lower,
}

impl Uplo {
    /// The BLAS letter.
    pub const fn letter(self) -> char {
        ['U', 'L'][self as usize]
    }

    pub(crate) fn mirrored(self) -> Uplo {
        if self == Uplo::Upper { Uplo::Lower } else { Uplo::Upper }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Triangle {
    pub uplo: Uplo,
    /// The diagonal is left out.
    pub strict: bool,
}

impl Triangle {
    pub fn of(uplo: Uplo) -> Triangle {
        Triangle { uplo, strict: false }
    }

    pub fn mirrored(self) -> Triangle {
        Triangle { uplo: self.uplo.mirrored(), ..self }
    }
}

/// A triangle as it falls on some rows of one class and some columns of another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stairs<'a> {
    pub triangle: Triangle,
    pub axes: [&'a Axis; 2],
    pub classes: [usize; 2],
    /// The local row and column that count as 0.
    pub origin: [usize; 2],
}

impl Stairs<'_> {
    /// The rows of a column that lie in the triangle. Those of a lower triangle have no end.
    pub fn rows(&self, col: usize) -> Range<usize> {
        let Triangle { uplo, strict } = self.triangle;
        let diagonal = self.axes[1].global(self.classes[1], self.origin[1] + col).0;
        let edge = diagonal + usize::from(strict == (uplo == Uplo::Lower));
        let edge = self.axes[0].count_below(self.classes[0], edge).saturating_sub(self.origin[0]);
        if uplo == Uplo::Upper { 0..edge } else { edge..usize::MAX }
    }

    /// Of `rows`, those in the triangle for some of `cols`, and those in it for all. There is at least one column.
    pub fn reach(&self, rows: &Range<usize>, cols: &Range<usize>) -> [Range<usize>; 2] {
        let within = |col: usize| {
            let Range { start, end } = self.rows(col);
            start.clamp(rows.start, rows.end)..end.clamp(rows.start, rows.end)
        };
        let (first, last) = (within(cols.start), within(cols.end - 1));
        if self.triangle.uplo == Uplo::Upper { [last, first] } else { [first, last] }
    }
}
