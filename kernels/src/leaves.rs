//! The leaves of level 3: what is done to a small triangle, one [strip](crate::strip) at a time.
//!
//! They work in place, read and write only the triangle, and need no memory but about 16 KiB of stack.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use num_complex::Complex64;
use pulp::{Arch, Simd, WithSimd};

use crate::lanes::Real;
use crate::strided::Strided;
use crate::strip::{Divisor, LARGEST_LEAF, Strip, TILE};
use crate::{Block, Element};

/// The part of a square block that counts.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    /// It lies above the diagonal.
    pub upper: bool,
    /// It has ones on the diagonal, which is then neither read nor written.
    pub unit: bool,
}

/// What is done with a triangle `t`.
#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    /// `b := t⁻¹ b` for this `b`, by substitution.
    Solve(Block),
    /// `b := t b` for this `b`.
    Multiply(Block),
    /// `t := x`, where `x t = 1`. Each row of `x` comes from substitution, so that `x t − 1` is small, as in LAPACK.
    Invert,
    /// `t := l`, where `t` is a lower triangle of the Hermitian `l lᴴ`.
    Cholesky,
    /// `t := tᴴ t`, for a lower `t`.
    Gram,
}

/// Runs a leaf. If [`Leaf::Cholesky`] meets a pivot that is not positive, or NaN, this returns the order of that
/// minor, and the minor before it is factorised.
///
/// # Panics
/// If the order of `t` is above [`LARGEST_LEAF`].
#[inline(never)]
pub unsafe fn run_leaf(element: Element, leaf: Leaf, t: Block, triangle: Triangle) -> Option<usize> {
    assert!(t.shape[0] <= LARGEST_LEAF, "a triangle of order {} is too large for a leaf", t.shape[0]);
    // Each type has a function of its own, so that their strips do not share a stack frame.
    #[inline(never)]
    fn dispatch<R: Real, const COMPLEX: bool>(leaf: Leaf, t: Block, triangle: Triangle) -> Option<usize> {
        Arch::new().dispatch(Job::<R, COMPLEX> { leaf, t, triangle, real: PhantomData })
    }
    match element {
        _ if t.shape[0] == 0 => None,
        Element::F32 => dispatch::<f32, false>(leaf, t, triangle),
        Element::F64 => dispatch::<f64, false>(leaf, t, triangle),
        Element::C32 => dispatch::<f32, true>(leaf, t, triangle),
        Element::C64 => dispatch::<f64, true>(leaf, t, triangle),
    }
}

/// The arguments of [`run_leaf`], which alone makes one. So its blocks are valid, and the order is 1 to `LARGEST_LEAF`.
struct Job<R, const COMPLEX: bool> {
    leaf: Leaf,
    t: Block,
    triangle: Triangle,
    real: PhantomData<R>,
}

impl<R: Real, const COMPLEX: bool> WithSimd for Job<R, COMPLEX> {
    type Output = Option<usize>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Option<usize> {
        let (Triangle { upper, unit }, order) = (self.triangle, self.t.shape[0]);
        let (t, mut rows) = (Strided::new(&self.t), [MaybeUninit::uninit(); LARGEST_LEAF]);
        let mut divisors = [MaybeUninit::uninit(); LARGEST_LEAF];
        let mut work = Work::<S, R, COMPLEX> { strip: Strip::new(simd, &mut rows), order, unit };
        // SAFETY: a job's blocks are valid, and turning a block keeps its elements.
        unsafe {
            match self.leaf {
                Leaf::Solve(block) | Leaf::Multiply(block) => {
                    let b = Strided::new(&block);
                    let (t, b) = if upper { (t.reversed(order), b.upside_down(order)) } else { (t, b) };
                    // conj(t) b = conj(t conj(b))
                    let sides = (b, block.shape[1], self.t.conjugated != block.conjugated);
                    match self.leaf {
                        Leaf::Solve(_) => work.solve(t, sides, &mut divisors),
                        _ => work.multiply(t, sides),
                    }
                }
                // x t = 1 is tᵀ xᵀ = 1.
                Leaf::Invert if upper => work.invert(t.transposed(), &mut divisors),
                Leaf::Invert => work.invert(t.transposed().reversed(order), &mut divisors),
                Leaf::Cholesky => return work.cholesky(t, &mut divisors),
                Leaf::Gram => work.gram(t),
            }
        }
        None
    }
}

type Divisors<R> = [MaybeUninit<Divisor<R>>; LARGEST_LEAF];

/// Right-hand sides: a matrix, its number of columns, and whether it is taken conjugated.
type Sides<R, const COMPLEX: bool> = (Strided<R, COMPLEX>, usize, bool);

/// Its unsafe methods take a valid lower triangle of `order`, and valid right-hand sides with as many rows.
struct Work<'a, S: Simd, R: Real, const COMPLEX: bool> {
    strip: Strip<'a, S, R, COMPLEX>,
    order: usize,
    unit: bool,
}

impl<S: Simd, R: Real, const COMPLEX: bool> Work<'_, S, R, COMPLEX> {
    const WIDTH: usize = Strip::<S, R, COMPLEX>::WIDTH;

    /// The diagonal of `t`, unless it is one.
    #[inline(always)]
    unsafe fn diagonal<'d>(&self, t: Strided<R, COMPLEX>, room: &'d mut Divisors<R>) -> Option<&'d [Divisor<R>]> {
        if self.unit {
            return None;
        }
        // SAFETY: the caller's promise, and the loop fills the slice.
        unsafe {
            for (i, divisor) in room[..self.order].iter_mut().enumerate() {
                divisor.write(Divisor::new(t.get(i, i)));
            }
            Some(std::slice::from_raw_parts(room.as_ptr().cast(), self.order))
        }
    }

    #[inline(always)]
    unsafe fn solve(
        &mut self,
        t: Strided<R, COMPLEX>,
        (b, cols, conjugated): Sides<R, COMPLEX>,
        room: &mut Divisors<R>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let diagonal = self.diagonal(t, room);
            for left in (0..cols).step_by(Self::WIDTH) {
                let (b, width) = (b.from(0, left), Self::WIDTH.min(cols - left));
                self.strip.load(b, 0..self.order, width, conjugated);
                self.strip.solve(t, self.order, diagonal);
                self.strip.store(b, 0..self.order, width, conjugated);
            }
        }
    }

    #[inline(always)]
    unsafe fn multiply(&mut self, t: Strided<R, COMPLEX>, (b, cols, conjugated): Sides<R, COMPLEX>) {
        for left in (0..cols).step_by(Self::WIDTH) {
            let (b, width) = (b.from(0, left), Self::WIDTH.min(cols - left));
            // SAFETY: the caller's promise.
            unsafe {
                self.strip.load(b, 0..self.order, width, conjugated);
                self.strip.multiply(t, self.order, self.unit);
                self.strip.store(b, 0..self.order, width, conjugated);
            }
        }
    }

    /// Solves `t x = 1` from left to right. Columns of `x` need no columns of `t` to their left, so they replace them.
    #[inline(always)]
    unsafe fn invert(&mut self, t: Strided<R, COMPLEX>, room: &mut Divisors<R>) {
        // SAFETY: the caller's promise. A strip that is not full has no rows below its triangle.
        unsafe {
            let diagonal = self.diagonal(t, room);
            for left in (0..self.order).step_by(Self::WIDTH) {
                let (t, height) = (t.from(left, left), self.order - left);
                let width = Self::WIDTH.min(height);
                self.strip.clear(0..height);
                for i in 0..width {
                    self.strip.set(i, i, Complex64::ONE);
                }
                self.strip.solve(t, height, diagonal.map(|diagonal| &diagonal[left..]));
                for i in 0..width {
                    for j in 0..i + usize::from(!self.unit) {
                        t.set(i, j, self.strip.get(i, j));
                    }
                }
                self.strip.store(t, width..height, width, false);
            }
        }
    }

    /// Multiplies columns of `l` by `lᴴ`, from left to right and in place, as [`Self::invert`] does.
    #[inline(always)]
    unsafe fn gram(&mut self, l: Strided<R, COMPLEX>) {
        for left in (0..self.order).step_by(Self::WIDTH) {
            let (l, height) = (l.from(left, left), self.order - left);
            let width = Self::WIDTH.min(height);
            // lᴴ b = conj(lᵀ conj(b)), and lᵀ is lower if the rows are counted from the bottom.
            let (b, full) = (l.upside_down(height), height - width);
            // SAFETY: the caller's promise.
            unsafe {
                self.strip.load(b, 0..full, width, true);
                self.strip.clear(full..height);
                for i in full..height {
                    for j in 0..height - i {
                        self.strip.set(i, j, b.get(i, j).conj());
                    }
                }
                self.strip.multiply(l.transposed().reversed(height), height, false);
                self.strip.store(b, 0..full, width, true);
                for i in full..height {
                    for j in 0..height - i {
                        b.set(i, j, self.strip.get(i, j).conj());
                    }
                }
            }
        }
    }

    /// Factorises a few rows at a time, from the top down.
    #[inline(always)]
    unsafe fn cholesky(&mut self, a: Strided<R, COMPLEX>, divisors: &mut Divisors<R>) -> Option<usize> {
        // The rows that fill no strip come first, where they are short.
        let (mut top, mut width) = (0, (self.order - 1) % Self::WIDTH + 1);
        while top < self.order {
            let (a21, a22) = (a.from(top, 0).transposed(), a.from(top, top));
            // SAFETY: the caller's promise, and the divisors of the rows above have been written.
            unsafe {
                // L21ᴴ := L11⁻¹ A21ᴴ
                self.strip.load(a21, 0..top, width, true);
                self.strip.solve(a, top, Some(std::slice::from_raw_parts(divisors.as_ptr().cast(), top)));
                self.strip.store(a21, 0..top, width, true);
                // A22 := A22 − L21 L21ᴴ
                for tile in 0..width / TILE {
                    self.strip.append_product::<TILE>(a, top + tile * TILE, top);
                }
                for i in width / TILE * TILE..width {
                    self.strip.append_product::<1>(a, top + i, top);
                }
                for j in 0..width {
                    a22.set(j, j, (a22.parts(j, j)[0].into() - self.strip.get(top + j, j).re).into());
                    for i in j + 1..width {
                        a22.set(i, j, a22.get(i, j) - self.strip.get(top + i, j));
                    }
                }
                // A22 := L22
                if let Some(order) = Self::factorise_corner(a22, width) {
                    return Some(top + order);
                }
                for i in 0..width {
                    divisors[top + i].write(Divisor::new(a22.get(i, i)));
                }
            }
            (top, width) = (top + width, Self::WIDTH);
        }
        None
    }

    /// The textbook factorisation, for a few rows whose diagonal is real.
    #[inline(always)]
    unsafe fn factorise_corner(a: Strided<R, COMPLEX>, order: usize) -> Option<usize> {
        // SAFETY: the caller's promise.
        unsafe {
            let remainder = |i: usize, j: usize| {
                let mut sum = a.get(i, j);
                for k in 0..j {
                    let (x, y) = (a.get(i, k), a.get(j, k));
                    sum -= if COMPLEX { x * y.conj() } else { (x.re * y.re).into() };
                }
                sum
            };
            for j in 0..order {
                let pivot = remainder(j, j).re;
                if pivot.is_nan() || pivot <= 0.0 {
                    a.set(j, j, pivot.into());
                    return Some(j + 1);
                }
                a.set(j, j, pivot.sqrt().into());
                let root = a.get(j, j).re;
                for i in j + 1..order {
                    a.set(i, j, remainder(i, j) / root);
                }
            }
        }
        None
    }
}
