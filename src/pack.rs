//! Gathers and scatters rows × columns between arrays, copying or adding.

use num_complex::Complex64;

use crate::index::{Span, Stride};
use crate::scalar::{Kind, Scalar, with_kind};
use crate::view::Array;

/// Which numbers of a [`Span`] address an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// Positions in a tile.
    Tile,
    /// Positions in the owner's local array.
    Local,
    /// None: the indices lie side by side, in the order of the spans.
    Packed,
}

impl Numbering {
    /// Where `span` lies, given the number of indices in the spans before it.
    pub fn stride(self, span: &Span, before: usize) -> Stride {
        match self {
            Numbering::Tile => span.tile,
            Numbering::Local => span.local,
            Numbering::Packed => Stride { start: before, step: span.len },
        }
    }
}

/// `to = alpha * from + beta * to` on rows × columns. With `beta = 0`, `to` is not read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Move<'a> {
    pub kind: Kind,
    /// The rows and the columns of `from`.
    pub spans: [&'a [Span]; 2],
    pub from: (Array, Numbering),
    pub to: (Array, Numbering),
    /// Rows of `from` become columns of `to`.
    pub transpose: bool,
    pub conjugate: bool,
    pub alpha: Complex64,
    pub beta: Complex64,
}

// SAFETY: a `Move` is only addresses; whoever runs it answers for the accesses.
unsafe impl Sync for Move<'_> {}

/// Columns that are transposed together, so that both arrays are touched in whole cache lines.
const BAND: usize = 16;

impl Move<'_> {
    /// The numbers of rows and columns of `from` that move.
    pub fn shape(&self) -> [usize; 2] {
        self.spans.map(|spans| spans.iter().map(Span::size).sum())
    }

    /// Calls `visit(from, to, len)` for each run of rows (side 0) or columns (side 1).
    #[inline(always)]
    pub fn for_each_run(&self, side: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let mut before = 0;
        for span in self.spans[side] {
            let (from, to) = (self.from.1.stride(span, before), self.to.1.stride(span, before));
            if span.len == 1 {
                // The same loop, but the constant length lets block size 1 compile to a plain strided copy.
                (0..span.count).for_each(|run| visit(from.start + run * from.step, to.start + run * to.step, 1));
            } else {
                (0..span.count).for_each(|run| visit(from.start + run * from.step, to.start + run * to.step, span.len));
            }
            before += span.size();
        }
    }

    /// Moves the columns whose ordinal numbers lie in `columns`.
    ///
    /// # Safety
    /// The addressed elements are host memory, valid, and distinct between `from` and `to`.
    pub unsafe fn run(&self, columns: std::ops::Range<usize>) {
        // SAFETY: the caller's promise.
        with_kind!(self.kind, T => unsafe { self.run_as::<T>(columns) });
    }

    unsafe fn run_as<T: Scalar>(&self, columns: std::ops::Range<usize>) {
        let (alpha, beta, conjugate) = (T::narrow(self.alpha), T::narrow(self.beta), self.conjugate);
        let plain = self.alpha == Complex64::ONE && !conjugate;
        let term = move |x: T| match (conjugate, self.alpha == Complex64::ONE) {
            (true, true) => x.conjugate(),
            (true, false) => alpha * x.conjugate(),
            (false, _) => alpha * x,
        };
        // SAFETY: the caller's promise; `to` is read only where beta is not zero.
        unsafe {
            match (plain, self.beta == Complex64::ZERO) {
                (true, true) => self.walk::<T, true>(columns, |x, to| to.write(x)),
                (true, false) if self.beta == Complex64::ONE => self.walk::<T, false>(columns, |x, to| *to = *to + x),
                (true, false) => self.walk::<T, false>(columns, |x, to| *to = beta * *to + x),
                (false, true) => self.walk::<T, false>(columns, |x, to| to.write(term(x))),
                (false, false) => self.walk::<T, false>(columns, |x, to| *to = beta * *to + term(x)),
            }
        }
    }

    /// Applies `put` to each element. `VERBATIM` says that it only copies.
    unsafe fn walk<T: Scalar, const VERBATIM: bool>(&self, columns: std::ops::Range<usize>, put: impl Fn(T, *mut T)) {
        let (from, to) = (self.from.0, self.to.0);
        let (source, target) = (from.ptr.cast::<T>().cast_const(), to.ptr.cast::<T>());
        let transposed = |band: &[(usize, usize)]| {
            self.for_each_run(0, |row, to_col, len| {
                for i in 0..len {
                    for &(col, to_row) in band {
                        // SAFETY: both are addressed elements.
                        unsafe { put(*source.add(col * from.ld + row + i), target.add((to_col + i) * to.ld + to_row)) }
                    }
                }
            });
        };
        let straight = |col: usize, to_col: usize| {
            // SAFETY: the runs consist of addressed elements, which do not overlap.
            self.for_each_run(0, |row, to_row, len| unsafe {
                let (source, target) = (source.add(col * from.ld + row), target.add(to_col * to.ld + to_row));
                if VERBATIM && len > 4 {
                    source.copy_to_nonoverlapping(target, len);
                } else {
                    (0..len).for_each(|i| put(*source.add(i), target.add(i)));
                }
            });
        };
        let (mut band, mut filled, mut ordinal) = ([(0, 0); BAND], 0, 0);
        self.for_each_run(1, |col, to_col, len| {
            for j in columns.start.saturating_sub(ordinal)..columns.end.saturating_sub(ordinal).min(len) {
                if !self.transpose {
                    straight(col + j, to_col + j);
                    continue;
                }
                band[filled] = (col + j, to_col + j);
                filled += 1;
                if filled == BAND {
                    transposed(&band);
                    filled = 0;
                }
            }
            ordinal += len;
        });
        if filled > 0 {
            transposed(&band[..filled]);
        }
    }
}

/// Multiplies an array by `factor`. Zero overwrites, so NaN does not survive it.
///
/// # Safety
/// `array` is writable host memory of `shape`, and initialised unless `factor` is zero.
pub(crate) unsafe fn scale(kind: Kind, array: Array, [rows, cols]: [usize; 2], factor: Complex64) {
    for col in 0..cols {
        let column = array.at([0, col], kind.bytes()).ptr;
        // SAFETY: one column's elements are contiguous and the caller's to write; zero bytes are zero.
        unsafe {
            if factor == Complex64::ZERO {
                column.write_bytes(0, rows * kind.bytes());
            } else {
                with_kind!(kind, T => {
                    let factor = T::narrow(factor);
                    std::slice::from_raw_parts_mut(column.cast::<T>(), rows).iter_mut().for_each(|x| *x *= factor);
                });
            }
        }
    }
}
