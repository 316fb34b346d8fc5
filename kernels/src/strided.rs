//! A matrix with signed strides. Transposing and reversing one turns every case of a routine into the lower triangle.

use num_complex::Complex64;

use crate::Block;
use crate::lanes::Real;

/// A matrix of `R`, or with `COMPLEX` of pairs of them. Whoever uses it knows its shape.
#[derive(Clone, Copy)]
pub struct Strided<R, const COMPLEX: bool> {
    first: *mut R,
    /// From one row, and from one column, to the next, counted in `R`.
    strides: [isize; 2],
}

impl<R: Real, const COMPLEX: bool> Strided<R, COMPLEX> {
    /// The `R` in one element.
    pub const PARTS: isize = 1 + COMPLEX as isize;

    #[inline(always)]
    pub fn new(block: &Block) -> Self {
        Strided { first: block.ptr.cast(), strides: [block.strides[0] * Self::PARTS, block.strides[1] * Self::PARTS] }
    }

    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut R {
        self.first.wrapping_offset(row as isize * self.strides[0] + col as isize * self.strides[1])
    }

    #[inline(always)]
    pub fn has_contiguous_rows(self) -> bool {
        self.strides[1] == Self::PARTS
    }

    /// The submatrix that starts at an element.
    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Self {
        Strided { first: self.at(row, col), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Strided { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// Its first `rows` rows, from the last to the first.
    #[inline(always)]
    pub fn upside_down(self, rows: usize) -> Self {
        Strided { first: self.at(rows - 1, 0), strides: [-self.strides[0], self.strides[1]] }
    }

    /// Both the rows and the columns of a square in reverse, which exchanges its triangles.
    #[inline(always)]
    pub fn reversed(self, order: usize) -> Self {
        self.upside_down(order).transposed().upside_down(order).transposed()
    }

    /// The real and imaginary parts of an element.
    ///
    /// # Safety
    /// The element is readable.
    #[inline(always)]
    pub unsafe fn parts(self, row: usize, col: usize) -> [R; 2] {
        let element = self.at(row, col);
        // SAFETY: the caller's promise.
        unsafe { [*element, if COMPLEX { *element.add(1) } else { R::default() }] }
    }

    /// An element, exactly. Scalar arithmetic is in `f64`, because the compiler puts a pair of `f32` into a register
    /// of four, and the two spare lanes could raise a floating-point flag.
    ///
    /// # Safety
    /// The element is readable.
    #[inline(always)]
    pub unsafe fn get(self, row: usize, col: usize) -> Complex64 {
        // SAFETY: the caller's promise.
        let [re, im] = unsafe { self.parts(row, col) };
        Complex64::new(re.into(), im.into())
    }

    /// # Safety
    /// The element is writable.
    #[inline(always)]
    pub unsafe fn set(self, row: usize, col: usize, value: Complex64) {
        let element = self.at(row, col);
        // SAFETY: the caller's promise.
        unsafe {
            *element = R::nearest(value.re);
            if COMPLEX {
                *element.add(1) = R::nearest(value.im);
            }
        }
    }
}
