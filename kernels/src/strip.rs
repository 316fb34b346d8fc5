//! A strip: a few right-hand sides on the stack, one in each vector lane, and what a lower triangle does to them.
//!
//! Every lane does exactly the operations of plain substitution, with true division. A lane that has no right-hand
//! side of its own repeats another, or holds zeros. So nothing leaves the range, and no floating-point flag is
//! raised, unless plain substitution would do the same.
//!
//! Everything here is inlined, so that it is compiled for the instructions that the caller was dispatched to.

use std::mem::MaybeUninit;
use std::ops::Range;

use num_complex::Complex64;
use pulp::Simd;

use crate::lanes::Real;
use crate::strided::Strided;

/// The largest order that a leaf takes. A strip of this height is 10 KiB with AVX2.
pub const LARGEST_LEAF: usize = 160;
/// Rows that are computed together. Their eight sums fill the pipelines, and fit in the registers.
pub const TILE: usize = 4;

/// One row of a strip: two vectors of real numbers, or the real and the imaginary parts of one vector.
type Row<S, R> = [<R as Real>::Vector<S>; 2];

/// A diagonal element `d`, in the form `1 / d = turn / size`.
///
/// `size` is the larger part of `d`, and `|turn|` lies between 0.7 and 1. So neither step of a division leaves the
/// range of normal numbers unless the dividend or the quotient does, and flush-to-zero changes nothing.
#[derive(Clone, Copy)]
pub struct Divisor<R> {
    /// `None` if `d` is real.
    turn: Option<[R; 2]>,
    size: R,
}

impl<R: Real> Divisor<R> {
    #[inline(always)]
    pub fn new(d: Complex64) -> Self {
        if d.im == 0.0 {
            return Divisor { turn: None, size: R::nearest(d.re) };
        }
        let is_flat = d.re.abs() >= d.im.abs();
        let (size, less) = if is_flat { (d.re, d.im) } else { (d.im, d.re) };
        let ratio = less / size;
        let major = 1.0 / (1.0 + ratio * ratio);
        let (re, im) = if is_flat { (major, -ratio * major) } else { (ratio * major, -major) };
        Divisor { turn: Some([R::nearest(re), R::nearest(im)]), size: R::nearest(size) }
    }
}

/// In all unsafe methods, the rows named are below [`LARGEST_LEAF`], those that are read have been filled, and the
/// matrices given have the elements named.
pub struct Strip<'a, S: Simd, R: Real, const COMPLEX: bool> {
    simd: S,
    rows: &'a mut [MaybeUninit<Row<S, R>>; LARGEST_LEAF],
}

impl<'a, S: Simd, R: Real, const COMPLEX: bool> Strip<'a, S, R, COMPLEX> {
    const LANES: usize = size_of::<R::Vector<S>>() / size_of::<R>();
    /// The right-hand sides that it holds.
    pub const WIDTH: usize = if COMPLEX { Self::LANES } else { 2 * Self::LANES };

    #[inline(always)]
    pub fn new(simd: S, rows: &'a mut [MaybeUninit<Row<S, R>>; LARGEST_LEAF]) -> Self {
        Strip { simd, rows }
    }

    #[inline(always)]
    unsafe fn row(&self, row: usize) -> Row<S, R> {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked(row).assume_init() }
    }

    #[inline(always)]
    unsafe fn put(&mut self, row: usize, values: Row<S, R>) {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked_mut(row).write(values) };
    }

    #[inline(always)]
    fn zeros(&self) -> Row<S, R> {
        [R::default().splat(self.simd); 2]
    }

    #[inline(always)]
    fn conjugated(&self, row: Row<S, R>, conjugates: bool) -> Row<S, R> {
        if COMPLEX && conjugates { [row[0], R::negate(self.simd, row[1])] } else { row }
    }

    #[inline(always)]
    pub unsafe fn clear(&mut self, rows: Range<usize>) {
        for row in rows {
            // SAFETY: the caller's promise.
            unsafe { self.put(row, self.zeros()) };
        }
    }

    /// One element. `col` is below [`Self::WIDTH`].
    #[inline(always)]
    pub unsafe fn get(&self, row: usize, col: usize) -> Complex64 {
        // SAFETY: the caller's promise, and a row is an array of `R`.
        unsafe {
            let lane = self.rows.get_unchecked(row).as_ptr().cast::<R>().add(col);
            Complex64::new((*lane).into(), if COMPLEX { (*lane.add(Self::LANES)).into() } else { 0.0 })
        }
    }

    #[inline(always)]
    pub unsafe fn set(&mut self, row: usize, col: usize, value: Complex64) {
        // SAFETY: as above.
        unsafe {
            let lane = self.rows.get_unchecked_mut(row).as_mut_ptr().cast::<R>().add(col);
            *lane = R::nearest(value.re);
            if COMPLEX {
                *lane.add(Self::LANES) = R::nearest(value.im);
            }
        }
    }

    /// Fills `rows` from the same rows of `b`, which has `width` columns. Lanes beyond those repeat the last.
    #[inline(always)]
    pub unsafe fn load(&mut self, b: Strided<R, COMPLEX>, rows: Range<usize>, width: usize, conjugates: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            if width == Self::WIDTH && b.has_contiguous_rows() {
                for row in rows {
                    self.load_row(row, conjugates, |lane| b.at(row, 0).add(lane << usize::from(COMPLEX)));
                }
            } else {
                for row in rows {
                    self.load_row(row, conjugates, |lane| b.at(row, lane.min(width - 1)));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn load_row(&mut self, row: usize, conjugates: bool, element: impl Fn(usize) -> *mut R) {
        let mut values = self.zeros();
        let lanes = (&raw mut values).cast::<R>();
        // SAFETY: the caller's promise, and a row is an array of `R`.
        unsafe {
            for lane in 0..Self::WIDTH {
                *lanes.add(lane) = *element(lane);
                if COMPLEX {
                    *lanes.add(Self::LANES + lane) = *element(lane).add(1);
                }
            }
            self.put(row, self.conjugated(values, conjugates));
        }
    }

    /// The reverse of [`Self::load`]. Lanes beyond `width` must still equal the last.
    #[inline(always)]
    pub unsafe fn store(&self, b: Strided<R, COMPLEX>, rows: Range<usize>, width: usize, conjugates: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            if width == Self::WIDTH && b.has_contiguous_rows() {
                for row in rows {
                    self.store_row(row, conjugates, |lane| b.at(row, 0).add(lane << usize::from(COMPLEX)));
                }
            } else {
                for row in rows {
                    self.store_row(row, conjugates, |lane| b.at(row, lane.min(width - 1)));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store_row(&self, row: usize, conjugates: bool, element: impl Fn(usize) -> *mut R) {
        // SAFETY: the caller's promise, and a row is an array of `R`.
        unsafe {
            let values = self.conjugated(self.row(row), conjugates);
            let lanes = (&raw const values).cast::<R>();
            for lane in 0..Self::WIDTH {
                *element(lane) = *lanes.add(lane);
                if COMPLEX {
                    *element(lane).add(1) = *lanes.add(Self::LANES + lane);
                }
            }
        }
    }

    /// `sum + factor x`, or `sum − factor x` if it `subtracts`.
    #[inline(always)]
    fn add_multiple(&self, sum: Row<S, R>, subtracts: bool, factor: [R; 2], x: Row<S, R>) -> Row<S, R> {
        let (simd, re) = (self.simd, factor[0].splat(self.simd));
        let sum =
            [R::add_product(simd, sum[0], subtracts, [re, x[0]]), R::add_product(simd, sum[1], subtracts, [re, x[1]])];
        if !COMPLEX {
            return sum;
        }
        let im = factor[1].splat(simd);
        [R::add_product(simd, sum[0], !subtracts, [im, x[1]]), R::add_product(simd, sum[1], subtracts, [im, x[0]])]
    }

    #[inline(always)]
    fn times(&self, factor: [R; 2], x: Row<S, R>) -> Row<S, R> {
        let (simd, re) = (self.simd, factor[0].splat(self.simd));
        let product = [R::multiply(simd, re, x[0]), R::multiply(simd, re, x[1])];
        if !COMPLEX {
            return product;
        }
        let im = factor[1].splat(simd);
        [R::add_product(simd, product[0], true, [im, x[1]]), R::add_product(simd, product[1], false, [im, x[0]])]
    }

    #[inline(always)]
    fn divided(&self, x: Row<S, R>, by: Divisor<R>) -> Row<S, R> {
        let x = match by.turn {
            Some(turn) if COMPLEX => self.times(turn, x),
            _ => x,
        };
        let size = by.size.splat(self.simd);
        [R::divide(self.simd, x[0], size), R::divide(self.simd, x[1], size)]
    }

    /// Adds to `sums`, or subtracts from them, `N` rows of `t` from `top` on times the strip's first `depth` rows.
    #[inline(always)]
    unsafe fn accumulate<const N: usize>(
        &self,
        sums: &mut [Row<S, R>; N],
        subtracts: bool,
        (t, top): (Strided<R, COMPLEX>, usize),
        depth: usize,
    ) {
        for k in 0..depth {
            // SAFETY: the caller's promise.
            unsafe {
                let x = self.row(k);
                for (i, sum) in sums.iter_mut().enumerate() {
                    *sum = self.add_multiple(*sum, subtracts, t.parts(top + i, k), x);
                }
            }
        }
    }

    /// `strip := t⁻¹ strip` for a lower `t`, whose diagonal is given apart unless it is one.
    #[inline(always)]
    pub unsafe fn solve(&mut self, t: Strided<R, COMPLEX>, order: usize, diagonal: Option<&[Divisor<R>]>) {
        // The rows that fill no tile come first, where they are short.
        // SAFETY: the caller's promise.
        unsafe {
            for top in 0..order % TILE {
                self.solve_rows::<1>(t, top, diagonal);
            }
            for tile in 0..order / TILE {
                self.solve_rows::<TILE>(t, order % TILE + tile * TILE, diagonal);
            }
        }
    }

    #[inline(always)]
    unsafe fn solve_rows<const N: usize>(
        &mut self,
        t: Strided<R, COMPLEX>,
        top: usize,
        diagonal: Option<&[Divisor<R>]>,
    ) {
        let mut sums = [self.zeros(); N];
        // SAFETY: the caller's promise.
        unsafe {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = self.row(top + i);
            }
            self.accumulate(&mut sums, true, (t, top), top);
            for i in 0..N {
                for k in 0..i {
                    sums[i] = self.add_multiple(sums[i], true, t.parts(top + i, top + k), sums[k]);
                }
                if let Some(diagonal) = diagonal {
                    sums[i] = self.divided(sums[i], *diagonal.get_unchecked(top + i));
                }
                self.put(top + i, sums[i]);
            }
        }
    }

    /// `strip := t strip` for a lower `t`, whose diagonal may be `unit`.
    #[inline(always)]
    pub unsafe fn multiply(&mut self, t: Strided<R, COMPLEX>, order: usize, unit: bool) {
        // From the bottom up, each row needs only rows that have not changed yet.
        // SAFETY: the caller's promise.
        unsafe {
            for tile in (0..order / TILE).rev() {
                self.multiply_rows::<TILE>(t, order % TILE + tile * TILE, unit);
            }
            for top in (0..order % TILE).rev() {
                self.multiply_rows::<1>(t, top, unit);
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply_rows<const N: usize>(&mut self, t: Strided<R, COMPLEX>, top: usize, unit: bool) {
        let mut sums = [self.zeros(); N];
        // SAFETY: the caller's promise.
        unsafe {
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = if unit { self.row(top + i) } else { self.times(t.parts(top + i, top + i), self.row(top + i)) };
                for k in 0..i {
                    *sum = self.add_multiple(*sum, false, t.parts(top + i, top + k), self.row(top + k));
                }
            }
            self.accumulate(&mut sums, false, (t, top), top);
            for (i, sum) in sums.iter().enumerate() {
                self.put(top + i, *sum);
            }
        }
    }

    /// Sets `N` rows from `top` on to the same rows of `a` times the strip's first `depth` rows, which lie above them.
    #[inline(always)]
    pub unsafe fn append_product<const N: usize>(&mut self, a: Strided<R, COMPLEX>, top: usize, depth: usize) {
        let mut sums = [self.zeros(); N];
        // SAFETY: the caller's promise.
        unsafe {
            self.accumulate(&mut sums, false, (a, top), depth);
            for (i, sum) in sums.iter().enumerate() {
                self.put(top + i, *sum);
            }
        }
    }
}
