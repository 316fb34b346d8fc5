//! Gathers and scatters rows × columns between arrays, copying or adding.

use std::mem::MaybeUninit;
use std::ops::Range;

use num_complex::Complex64;

use crate::data::index::{Span, Stride, overlap};
use crate::data::layout::Stairs;
use crate::data::scalar::{Kind, Scalar, with_kind};
use crate::data::view::Array;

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

    /// One more than the highest index of any of the spans.
    #[inline]
    pub fn extent(self, spans: &[Span]) -> usize {
        let widen = |(extent, before): (usize, usize), span: &Span| {
            let Stride { start, step } = self.stride(span, before);
            (extent.max(start + span.count.saturating_sub(1) * step + span.len), before + span.size())
        };
        spans.iter().fold((0, 0), widen).0
    }
}

/// Keeps a move to a triangle of one of its arrays.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mask<'a> {
    /// Only for a move that does not transpose.
    Source(&'a Stairs<'a>),
    Target(&'a Stairs<'a>),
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
    pub mask: Option<Mask<'a>>,
}

// SAFETY: a `Move` is only addresses; whoever runs it answers for the accesses.
unsafe impl Sync for Move<'_> {}

/// Columns that move together. In a transposition, that touches both arrays in runs of whole cache lines.
const BAND: usize = 64;
/// A transposition moves squares of this size where it can, which become a few vector instructions.
const SQUARE: usize = 4;

impl<'a> Move<'a> {
    /// A move that only copies.
    #[inline]
    pub fn copy(kind: Kind, spans: [&'a [Span]; 2], from: (Array, Numbering), to: (Array, Numbering)) -> Self {
        Move {
            kind,
            spans,
            from,
            to,
            transpose: false,
            conjugate: false,
            alpha: Complex64::ONE,
            beta: Complex64::ZERO,
            mask: None,
        }
    }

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
                for run in 0..span.count {
                    visit(from.start + run * from.step, to.start + run * to.step, 1);
                }
            } else {
                for run in 0..span.count {
                    visit(from.start + run * from.step, to.start + run * to.step, span.len);
                }
            }
            before += span.size();
        }
    }

    /// Moves the columns whose ordinal numbers lie in `columns`.
    ///
    /// # Safety
    /// The addressed elements are host memory, valid, and distinct between `from` and `to`.
    pub unsafe fn run(&self, columns: Range<usize>) {
        // SAFETY: the caller's promise.
        with_kind!(self.kind, T => unsafe { self.run_as::<T>(columns) });
    }

    unsafe fn run_as<T: Scalar>(&self, columns: Range<usize>) {
        let (alpha, beta, conjugate) = (T::narrow(self.alpha), T::narrow(self.beta), self.conjugate);
        let (unscaled, overwrites) = (self.alpha == Complex64::ONE, self.beta == Complex64::ZERO);
        let conjugated = move |x: T| if T::KIND.is_complex() && conjugate { x.conjugate() } else { x };
        // SAFETY: the caller's promise; `to` is read only where beta is not zero.
        unsafe {
            match (unscaled, overwrites) {
                (true, true) if !conjugate => self.walk::<T, true>(columns, |x, to| to.write(x)),
                (true, true) => self.walk::<T, false>(columns, move |x, to| to.write(conjugated(x))),
                (true, false) if self.beta == Complex64::ONE => {
                    self.walk::<T, false>(columns, move |x, to| *to = *to + conjugated(x))
                }
                (true, false) => self.walk::<T, false>(columns, move |x, to| *to = beta * *to + conjugated(x)),
                (false, true) => self.walk::<T, false>(columns, move |x, to| to.write(alpha * conjugated(x))),
                (false, false) => self.walk::<T, false>(columns, move |x, to| *to = beta * *to + alpha * conjugated(x)),
            }
        }
    }

    /// Applies `put` to each element. `VERBATIM` says that it only copies.
    unsafe fn walk<T: Scalar, const VERBATIM: bool>(&self, columns: Range<usize>, put: impl Fn(T, *mut T) + Copy) {
        if let ([rows @ Span { count: 1, .. }], None, false) = (self.spans[0], self.mask, self.transpose) {
            // SAFETY: the caller's promise.
            unsafe {
                #[cfg(target_arch = "x86_64")]
                if std::arch::is_x86_feature_detected!("avx2") {
                    return self.strips_with_avx2::<T, VERBATIM>(rows, columns, put);
                }
                return self.strips::<T, VERBATIM>(rows, columns, put);
            }
        }
        let (mut band, mut filled, mut ordinal) = ([MaybeUninit::uninit(); BAND], 0, 0);
        let flush = |band: &[MaybeUninit<(usize, usize)>]| {
            // SAFETY: these entries have been written, and name addressed columns.
            unsafe {
                let band = std::slice::from_raw_parts(band.as_ptr().cast(), band.len());
                #[cfg(target_arch = "x86_64")]
                if std::arch::is_x86_feature_detected!("avx2") {
                    return self.band_with_avx2::<T, VERBATIM>(band, put);
                }
                self.band::<T, VERBATIM>(band, put);
            }
        };
        self.for_each_run(1, |col, to_col, len| {
            for j in columns.start.saturating_sub(ordinal)..columns.end.saturating_sub(ordinal).min(len) {
                band[filled].write((col + j, to_col + j));
                filled += 1;
                if filled == BAND {
                    flush(&band);
                    filled = 0;
                }
            }
            ordinal += len;
        });
        flush(&band[..filled]);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn band_with_avx2<T: Scalar, const VERBATIM: bool>(&self, band: &[(usize, usize)], put: impl Fn(T, *mut T)) {
        // SAFETY: the caller's promise.
        unsafe { self.band::<T, VERBATIM>(band, put) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn strips_with_avx2<T: Scalar, const VERBATIM: bool>(
        &self,
        rows: &Span,
        columns: Range<usize>,
        put: impl Fn(T, *mut T),
    ) {
        // SAFETY: the caller's promise.
        unsafe { self.strips::<T, VERBATIM>(rows, columns, put) }
    }

    /// Moves columns whose rows are one run. Columns with no gap between them in either array go as one.
    #[inline(always)]
    unsafe fn strips<T: Scalar, const VERBATIM: bool>(
        &self,
        rows: &Span,
        columns: Range<usize>,
        put: impl Fn(T, *mut T),
    ) {
        let ((from, to), mut ordinal) = ((self.from.0, self.to.0), 0);
        let source = from.ptr.cast::<T>().wrapping_add(self.from.1.stride(rows, 0).start);
        let target = to.ptr.cast::<T>().wrapping_add(self.to.1.stride(rows, 0).start);
        self.for_each_run(
            1,
            #[inline(always)]
            |col, to_col, len| {
                let wanted = columns.start.saturating_sub(ordinal)..columns.end.saturating_sub(ordinal).min(len);
                let joined = if from.ld == rows.len && to.ld == rows.len { wanted.len().max(1) } else { 1 };
                let mut j = wanted.start;
                while j < wanted.end {
                    // SAFETY: these are addressed elements, which do not overlap.
                    unsafe {
                        run::<T, VERBATIM>(
                            source.add((col + j) * from.ld),
                            target.add((to_col + j) * to.ld),
                            joined * rows.len,
                            &put,
                        )
                    };
                    j += joined;
                }
                ordinal += len;
            },
        );
    }

    /// Moves some columns, each given by its index in `from` and in `to`.
    #[inline(always)]
    unsafe fn band<T: Scalar, const VERBATIM: bool>(&self, band: &[(usize, usize)], put: impl Fn(T, *mut T)) {
        let (from, to) = (self.from.0, self.to.0);
        let (source, target) = (from.ptr.cast::<T>().cast_const(), to.ptr.cast::<T>());
        if self.transpose {
            // SAFETY: the caller's promise.
            return unsafe { self.turn_band(band, put) };
        }
        for &(col, to_col) in band {
            // SAFETY: the runs consist of addressed elements, which do not overlap.
            let down = std::convert::identity(
                #[inline(always)]
                |row: usize, to_row: usize, len: usize| unsafe {
                    let (source, target) = (source.add(col * from.ld + row), target.add(to_col * to.ld + to_row));
                    run::<T, VERBATIM>(source, target, len, &put);
                },
            );
            let (wanted, of_source) = match self.mask {
                None => {
                    self.for_each_run(0, down);
                    continue;
                }
                Some(Mask::Source(stairs)) => (stairs.rows(col), true),
                Some(Mask::Target(stairs)) => (stairs.rows(to_col), false),
            };
            self.for_each_run(0, |row, to_row, len| {
                let first = if of_source { row } else { to_row };
                let kept = overlap(&(first..first + len), &wanted);
                if !kept.is_empty() {
                    down(row + kept.start - first, to_row + kept.start - first, kept.len());
                }
            });
        }
    }

    /// Moves some columns of `from` to rows of `to`.
    #[inline(always)]
    unsafe fn turn_band<T: Scalar>(&self, band: &[(usize, usize)], put: impl Fn(T, *mut T)) {
        let (from, to) = (self.from.0, self.to.0);
        let (source, target) = (from.ptr.cast::<T>().cast_const(), to.ptr.cast::<T>());
        let stairs = self.mask.map(|(Mask::Source(stairs) | Mask::Target(stairs))| stairs);
        let wanted = |to_col: usize| stairs.map_or(0..usize::MAX, |stairs| stairs.rows(to_col));
        let is_run = |it: &[(usize, usize)]| it.iter().zip(0..).all(|(at, nth)| *at == (it[0].0 + nth, it[0].1 + nth));
        let has_squares = band.windows(SQUARE).any(is_run);
        self.for_each_run(
            0,
            #[inline(always)]
            |row, to_col, len| {
                let ends = |i: usize, (col, to_row): (usize, usize)| {
                    (source.wrapping_add(col * from.ld + row + i), target.wrapping_add((to_col + i) * to.ld + to_row))
                };
                let squared = if has_squares { len - len % SQUARE } else { 0 };
                for i in (0..squared).step_by(SQUARE) {
                    let wanted: [_; SQUARE] = std::array::from_fn(|nth| wanted(to_col + i + nth));
                    let (common, mut rest) = (overlap(&wanted[0], &wanted[SQUARE - 1]), band);
                    while let Some(&first @ (_, to_row)) = rest.first() {
                        let (source, target) = ends(i, first);
                        let is_square = common.start <= to_row
                            && to_row + SQUARE <= common.end
                            && rest.get(..SQUARE).is_some_and(is_run);
                        if is_square {
                            // SAFETY: the square consists of addressed elements.
                            unsafe { turn_square((source, from.ld), (target, to.ld), &put) };
                        } else {
                            for nth in (0..SQUARE).filter(|&nth| wanted[nth].contains(&to_row)) {
                                // SAFETY: both are addressed elements.
                                unsafe { put(*source.add(nth), target.add(nth * to.ld)) };
                            }
                        }
                        rest = &rest[if is_square { SQUARE } else { 1 }..];
                    }
                }
                for i in squared..len {
                    let wanted = wanted(to_col + i);
                    for (source, target) in band.iter().filter(|it| wanted.contains(&it.1)).map(|&it| ends(i, it)) {
                        // SAFETY: as above.
                        put(unsafe { *source }, target);
                    }
                }
            },
        );
    }
}

/// Applies `put` to a valid square, and its mirror image. Each comes with its leading dimension.
#[inline(always)]
unsafe fn turn_square<T: Scalar>(from: (*const T, usize), to: (*mut T, usize), put: &impl Fn(T, *mut T)) {
    // SAFETY: the caller's promise.
    unsafe {
        let columns: [[T; SQUARE]; SQUARE] =
            std::array::from_fn(|col| from.0.add(col * from.1).cast::<[T; SQUARE]>().read());
        for row in 0..SQUARE {
            for (col, column) in columns.iter().enumerate() {
                put(column[row], to.0.add(row * to.1 + col));
            }
        }
    }
}

/// Applies `put` to `len` valid elements, which do not overlap their targets.
#[inline(always)]
unsafe fn run<T: Scalar, const VERBATIM: bool>(source: *const T, target: *mut T, len: usize, put: &impl Fn(T, *mut T)) {
    // SAFETY: the caller's promise.
    unsafe {
        if VERBATIM && len > 4 {
            source.copy_to_nonoverlapping(target, len);
        } else {
            for i in 0..len {
                put(*source.add(i), target.add(i));
            }
        }
    }
}

/// Multiplies an array by `factor`. Zero overwrites, so NaN does not survive it.
///
/// # Safety
/// `array` is writable host memory of `shape`, and initialised unless `factor` is zero.
pub(crate) unsafe fn scale(kind: Kind, array: Array, [rows, cols]: [usize; 2], factor: Complex64) {
    let [rows, cols] = if array.ld == rows { [rows * cols, cols.min(1)] } else { [rows, cols] };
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
