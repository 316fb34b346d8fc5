//! The inverse `x` of a triangular `t`, in the order of operations that keeps `x t − 1` small, as LAPACK's does.
//!
//! The other residual, `t x − 1`, cannot be kept as small at the same time. `potri` needs this one: with the other,
//! the inverse of a nearly singular matrix loses several more digits.

use num_complex::Complex64;

use super::driver::{Driver, halves};
use super::elements::{map_triangle, visit_diagonal};
use super::sweeps::INVERT;
use super::triangular::Factor;
use super::{ONE, ZERO};
use crate::data::error::{Error, Result};
use crate::data::layout::Uplo;
use crate::data::routine::Side::{Left, Right};
use crate::data::scalar::Kind;
use crate::data::view::View;
use crate::system::backend::cpu::Apply::{Multiply, Solve};
use crate::system::backend::cpu::{Cpu, Transform};

/// What an `f64` adds to its exponent.
const BIAS: u64 = 1023;

/// The biased exponent of the larger part of a number. That of infinity and NaN counts as that of one.
fn exponent(value: Complex64) -> u64 {
    let of = |part: f64| part.abs().to_bits() >> 52;
    Some(of(value.re).max(of(value.im))).filter(|&exponent| exponent <= 2 * BIAS).unwrap_or(BIAS)
}

/// Whether a number is more than a quarter of the way from one to an end of its type's range.
fn is_extreme(kind: Kind, value: Complex64) -> bool {
    let range = if matches!(kind, Kind::F32 | Kind::C32) { f32::MAX_EXP } else { f64::MAX_EXP };
    exponent(value).abs_diff(BIAS) > range as u64 / 4
}

impl Driver<'_> {
    /// `t := t⁻¹`, unless it is singular.
    ///
    /// # Safety
    /// The view of `t` is the call's output, perhaps flipped, and has passed its check.
    pub unsafe fn invert(&mut self, t: &Factor) -> Result<()> {
        if t.triangle.strict {
            return self.trtri(t);
        }
        // The complement of the first zero's place is the largest, and so one reduction finds both of these.
        let (mut zero, mut extreme) = (0, false);
        let inspect = |index: usize, value: Complex64| {
            zero = if value == ZERO { zero.max(!(index as u64 + 1)) } else { zero };
            extreme |= is_extreme(self.frame.kind, value);
            None
        };
        // SAFETY: the caller's promise.
        unsafe { visit_diagonal(self.engine, self.frame.kind, &t.view, inspect)? };
        let mut found = [zero, extreme.into()];
        self.engine.max(&mut found)?;
        match found {
            [0, 0] => self.trtri(t),
            // SAFETY: the caller's promise.
            [0, _] => unsafe { self.invert_balanced(t) },
            [zero, _] => Err(Error::Singular { order: !zero as usize }),
        }
    }

    /// `t⁻¹ = s (s t s)⁻¹ s`, for the diagonal `s` of powers of two that brings the diagonal of `t` near one.
    ///
    /// That changes no rounding. But the terms of an element of the inverse are that element times one of the diagonal,
    /// and without `s` they could leave the range although `t` and its inverse lie well within it.
    ///
    /// # Safety
    /// As for [`Driver::invert`].
    #[cold]
    unsafe fn invert_balanced(&mut self, t: &Factor) -> Result<()> {
        let (kind, order, mut exponents) = (self.frame.kind, t.view.shape()[0], Vec::new());
        let (rank, allowed) = (self.engine.rank(), self.engine.machine().budget.host);
        let lack = |_| Error::OutOfMemory { rank, needed: order * size_of::<u64>(), allowed };
        self.engine.agree(exponents.try_reserve_exact(order).map_err(lack))?;
        exponents.resize(order, 0);
        let note = |index: usize, value: Complex64| {
            exponents[index] = exponent(value);
            None
        };
        // SAFETY: the caller's promise.
        unsafe { visit_diagonal(self.engine, kind, &t.view, note)? };
        self.engine.max(&mut exponents)?;
        let scale = |[i, j]: [usize; 2], value: Complex64| {
            // The factor may itself be out of range, so it is applied in two halves.
            let power = BIAS as i64 - (exponents[i] / 2 + exponents[j] / 2) as i64 - 1;
            let factor = |power: i64| f64::from_bits(((power + BIAS as i64) as u64) << 52);
            value * factor(power / 2) * factor(power - power / 2)
        };
        let stored = if t.view.op.transposes() { t.triangle.mirrored() } else { t.triangle };
        // SAFETY: the caller's promise.
        let balance = &mut |_: &mut Cpu, view: &View| unsafe { map_triangle(kind, view, stored, scale) };
        self.engine.locally((kind, &t.view), 0.0, balance)?;
        self.trtri(t)?;
        self.engine.locally((kind, &t.view), 0.0, balance)
    }

    fn trtri(&mut self, t: &Factor) -> Result<()> {
        if self.is_small(&t.view) {
            return self.transform_on_one_rank(Transform::Inverse, t).map(drop);
        }
        let flipped = self.frame.flip_factor(t);
        if let Some(panels) = self.panels_for(&flipped.view, flipped.view.op, INVERT) {
            return self
                .by_panels(&panels, (&flipped.view, Some(flipped.triangle)), |list, sweep| {
                    list.invert(sweep, flipped.triangle)
                })
                .map(drop);
        }
        // The halves are numbered so that T12 is zero.
        let [top, bottom] = halves(t.view.shape()[0]);
        let [one, two] = &if t.triangle.uplo == Uplo::Lower { [top, bottom] } else { [bottom, top] };
        let [t11, t22] = [one, two].map(|half| Factor { view: self.frame.sub(&t.view, half, half), ..*t });
        let t21 = self.frame.sub(&t.view, two, one);
        // X22 := T22⁻¹;  X21 := −X22 T21 T11⁻¹;  X11 := T11⁻¹
        self.trtri(&t22)?;
        self.triangular(Multiply, Left, ONE, &t22, &t21)?;
        self.triangular(Solve, Right, -ONE, &t11, &t21)?;
        self.trtri(&t11)
    }
}
