//! Checks a routine that solves, by its backward error: the result is put back into the equation, and both sides
//! are applied to a random x.
//!
//! | routine | equation | its terms' size |
//! |---|---|---|
//! | `trsm` | T X = α B₀, or X T = α B₀ | the same with absolute values |
//! | `potrf` | L Lᴴ = A₀ | the same |
//! | `hegst` | L A Lᴴ = A₀, or A = Lᴴ A₀ L | the same |
//! | `trtri` | T₀ X = I | (\|T₀\| \|X\|)² |
//! | `potri` | L₀ᴴ Z L₀ = I | s sᵀ, where s = \|L₀\|ᵀ √diag(Z) |
//!
//! The first three hold to the rounding of their terms whatever the condition. No way of inverting has so small a
//! residual, so the last two sizes grow with the condition, as the error does.

use num_complex::Complex64;

use super::elements::{Copies, Structure, Whole, by_side, lower_factor};
use super::growth::inverse_bound;
use super::powers::{Limits, random};
use super::verdict::{CheckVerdict, unexplained, wrong_rows};
use crate::data::call::Call;
use crate::data::dims::Operand::{A, C};
use crate::data::error::Result;
use crate::data::layout::Uplo;
use crate::data::routine::{Form, Routine, Symmetry};
use crate::system::transport::Transport;

/// For each element: its two parts, and the sum of the sizes of the terms that made it.
type SizedVector = Vec<[f64; 3]>;

pub(in crate::system::observe) struct Residual {
    x: SizedVector,
    /// The side of the equation that the old matrix gives, applied to x.
    target: SizedVector,
    /// This rank's part of the triangular input, if the result may overwrite it.
    saved: Option<Vec<Complex64>>,
    /// The largest size in the old matrix.
    largest: f64,
}

/// What a call's operands stand for.
struct Operands<'a> {
    /// The triangular input, which for `potrf` is the result.
    factor: Whole<'a>,
    old: Whole<'a>,
    new: Whole<'a>,
}

impl<'a> Operands<'a> {
    fn of(call: &Call<'a>) -> Self {
        let hermitian = |uplo| Whole::new(call, C, Structure::Mirrored(Symmetry::Hermitian, uplo));
        let triangular = |x, uplo, diag| Whole::new(call, x, Structure::Triangular(uplo, diag));
        let general = Whole::new(call, C, Structure::General);
        let [factor, old, new] = match call.routine {
            Routine::Trsm(_, uplo, diag) => [triangular(A, uplo, diag), general, general],
            Routine::Potrf(uplo) => [lower_factor(call, C, uplo), hermitian(uplo), lower_factor(call, C, uplo)],
            Routine::Hegst(_, uplo) => [lower_factor(call, A, uplo), hermitian(uplo), hermitian(uplo)],
            Routine::Trtri(uplo, diag) => [triangular(C, uplo, diag); 3],
            Routine::Potri(uplo) => [lower_factor(call, C, uplo), lower_factor(call, C, uplo), hermitian(uplo)],
            routine => unreachable!("{routine} solves nothing"),
        };
        Operands { factor, old, new }
    }
}

/// Collective: the product of `factors` and `x`.
fn apply(transport: &mut dyn Transport, call: &Call, factors: &[Whole], x: &SizedVector) -> Result<SizedVector> {
    // Whatever underflows is no larger than the rounding error of a number of this size.
    let limits = Limits::of(call.kind);
    let least = limits.range()[0] / limits.epsilon;
    factors.iter().rev().try_fold(x.clone(), |x, factor| {
        let mut y = vec![[0.0; 3]; factor.rows()];
        factor.for_each(Copies::First, |i, j, value| {
            let ([re, im, size], sums) = (x[j], &mut y[i]);
            let term = value * Complex64::new(re, im);
            *sums = [sums[0] + term.re, sums[1] + term.im, sums[2] + (value.l1_norm() + least) * size + least];
        });
        transport.sum(y.as_flattened_mut())?;
        Ok(y)
    })
}

/// Collective: the largest of `size` over a matrix. NaN counts as infinity.
fn largest(transport: &mut dyn Transport, matrix: Whole, size: impl Fn(usize, usize, Complex64) -> f64) -> Result<f64> {
    // The bits of numbers that are not negative are in the order of the numbers, with NaN last.
    let mut bits = [0];
    matrix.for_each(Copies::First, |i, j, value| bits[0] = size(i, j, value).abs().to_bits().max(bits[0]));
    transport.max(&mut bits)?;
    Ok(f64::from_bits(bits[0].min(f64::INFINITY.to_bits())))
}

impl Residual {
    /// Collective: reads the matrix that the call overwrites.
    pub fn before(transport: &mut dyn Transport, call: &Call, seed: u64) -> Result<Residual> {
        let (Operands { factor, old, .. }, n) = (Operands::of(call), call.views[C].shape()[1]);
        let x: SizedVector = (0..n).map(|j| random(seed, j)).map(|x| [x, 0.0, x.abs()]).collect();
        let factors: &[Whole] = match call.routine {
            Routine::Trtri(..) | Routine::Potri(_) => &[],
            Routine::Hegst(Form::Product, _) => &[factor.adjoint(), old, factor],
            _ => &[old],
        };
        let saved = (!matches!(call.routine, Routine::Potrf(_)) && factor.may_meet(&old)).then(|| factor.save());
        let target = apply(transport, call, factors, &x)?;
        Ok(Residual { x, target, saved, largest: largest(transport, old, |_, _, value| value.l1_norm())? })
    }

    /// Collective: reads the result, and the triangular input.
    pub fn after(self, transport: &mut dyn Transport, call: &Call) -> Result<CheckVerdict> {
        let mut finite = Ok(());
        Operands::of(call).new.for_each(Copies::All, |i, j, value| {
            if !value.is_finite() && finite.is_ok() {
                let place = if call.routine == Routine::Potrf(Uplo::Upper) { [j, i] } else { [i, j] };
                finite = Err(unexplained(call, place, value));
            }
        });
        if let Err(fault) = transport.agree(finite) {
            return if self.may_overflow(transport, call)? { Ok(CheckVerdict::Unchecked) } else { Err(fault) };
        }
        self.judge(call, &self.other_side(transport, call)?, transport.ranks())
    }

    /// The triangular input as it was before the call, and the result.
    fn factor_and_result<'a>(&'a self, call: &Call<'a>) -> [Whole<'a>; 2] {
        let Operands { factor, new, .. } = Operands::of(call);
        [self.saved.as_ref().map_or(factor, |saved| factor.reading(saved)), new]
    }

    /// Collective: the side of the equation that the result gives, applied to x.
    fn other_side(&self, transport: &mut dyn Transport, call: &Call) -> Result<SizedVector> {
        let [factor, new] = self.factor_and_result(call);
        let factors: &[Whole] = match call.routine {
            Routine::Trsm(side, ..) => &by_side(side, factor, new),
            Routine::Potrf(_) => &[new, new.adjoint()],
            Routine::Hegst(Form::Inverse, _) => &[factor, new, factor.adjoint()],
            Routine::Hegst(Form::Product, _) => &[new],
            Routine::Trtri(..) => &[factor, new],
            _ => &[factor.adjoint(), new, factor],
        };
        let mut found = apply(transport, call, factors, &self.x)?;
        match call.routine {
            Routine::Trtri(..) => {
                let squared = apply(transport, call, factors, &found)?;
                found.iter_mut().zip(squared).for_each(|(found, squared)| found[2] = squared[2]);
            }
            Routine::Potri(_) => {
                let mut roots = vec![[0.0; 3]; self.x.len()];
                new.for_each(Copies::First, |i, j, value| {
                    roots[i][2] += if i == j { value.re.abs().sqrt() } else { 0.0 }
                });
                transport.sum(roots.as_flattened_mut())?;
                let s = apply(transport, call, &[factor.adjoint()], &roots)?;
                let total: f64 = s.iter().zip(&self.x).map(|(s, x)| s[2] * x[2]).sum();
                let size = total * s.iter().map(|s| s[2]).fold(0.0, f64::max);
                found.iter_mut().for_each(|found| found[2] += size);
            }
            _ => {}
        }
        Ok(found)
    }

    /// Holds each row's difference against what rounding can do, in the call and in the check.
    fn judge(&self, call: &Call, found: &SizedVector, ranks: usize) -> Result<CheckVerdict> {
        let (order, limits) = (Operands::of(call).factor.rows() as f64, Limits::of(call.kind));
        let inverts = matches!(call.routine, Routine::Trtri(..) | Routine::Potri(_));
        // An inverse's size is generous already, so its errors may add up at random. Others may all have one sign.
        let roundings = |count: f64| 8.0 + if inverts { count.sqrt() } else { count };
        let in_check = roundings(2.0 * order + (self.x.len() + ranks) as f64) * f64::EPSILON;
        let unit = if call.kind.is_complex() { 3.0 } else { 1.0 } * (roundings(order) * limits.epsilon + in_check);
        let excesses = found.iter().zip(&self.target).enumerate().filter_map(|(row, (found, target))| {
            let error = Complex64::new(found[0], found[1]) - call.alpha * Complex64::new(target[0], target[1]);
            let allowed = unit * (found[2] + call.alpha.l1_norm() * target[2]);
            // Where any matrix would pass for an inverse, nothing has been checked.
            let tells = allowed.is_finite() && !(inverts && allowed > target[2] && error.norm() <= allowed);
            tells.then(|| (row, error.norm() / allowed))
        });
        let checked: Vec<(usize, f64)> = excesses.collect();
        let wrong = || checked.iter().copied().filter(|row| row.1 > 1.0);
        match wrong().max_by(|a, b| a.1.total_cmp(&b.1)) {
            Some(worst) => Err(wrong_rows(call, wrong().count(), worst)),
            None if checked.len() == found.len() => Ok(CheckVerdict::Passed),
            None => Ok(if checked.is_empty() { CheckVerdict::Unchecked } else { CheckVerdict::PassedInPart }),
        }
    }

    /// Collective: whether the inputs can explain a result that is not finite, being so themselves or by overflow.
    fn may_overflow(&self, transport: &mut dyn Transport, call: &Call) -> Result<bool> {
        let ([factor, new], limits) = (self.factor_and_result(call), Limits::of(call.kind));
        let (order, old) = (factor.rows() as f64, self.largest);
        let triangle = largest(transport, factor, |_, _, value| value.l1_norm())?;
        let mut inverse = |uplo| inverse_bound(transport, factor, uplo, limits.epsilon);
        // Bounds on the terms of the routine's sums. Those of a product of three matrices are sums themselves.
        let terms: &[f64] = match call.routine {
            // A factor's elements are no larger than the root of the diagonal.
            Routine::Potrf(_) => &[old],
            Routine::Trtri(uplo, _) => {
                let inverse = inverse(uplo)?;
                &[inverse, inverse * triangle, inverse * triangle * inverse * order]
            }
            Routine::Potri(_) => {
                let inverse = inverse(Uplo::Lower)?;
                &[inverse * inverse, inverse * triangle, inverse * triangle * inverse * order]
            }
            // Substitution also multiplies what it has found so far by the triangle.
            Routine::Hegst(Form::Inverse, _) => {
                let inverse = inverse(Uplo::Lower)?;
                let found = (old * inverse * order).max(old * inverse * inverse * order * order);
                &[old, inverse, found * triangle.max(1.0) * triangle.max(1.0)]
            }
            Routine::Hegst(Form::Product, _) => &[old, old * triangle, old * triangle * triangle * order],
            // The first element of `trsm` to overflow is made from the right-hand side, the triangle, and finite elements.
            _ => {
                let pivot = largest(transport, factor, |i, j, value| if i == j { value.norm().recip() } else { 1.0 })?;
                let solved = largest(transport, new, |_, _, x| if x.is_finite() { x.l1_norm() } else { 1.0 })?;
                let sum = old * call.alpha.l1_norm().max(1.0) + triangle * solved.max(1.0);
                &[sum.max(1.0) * pivot.max(1.0)]
            }
        };
        Ok(terms.iter().any(|term| term.is_nan() || 16.0 * order * term > limits.range()[1]))
    }
}
