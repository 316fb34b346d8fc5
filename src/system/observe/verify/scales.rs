//! The sizes of a call's rows and columns, as powers of two.

use num_complex::Complex64;

use super::elements::{Copies, UsedTerms, depth, for_each};
use super::powers::{Limits, NOT_FINITE, NOTHING, exponent, scale};
use crate::data::call::Call;
use crate::data::dims::Operand::{A, B, C};
use crate::data::error::Result;
use crate::system::transport::Transport;

/// The same on all ranks. All but `underflow` are exponents.
pub(super) struct Scales {
    pub limits: Limits,
    /// The largest finite element in each column of A.
    pub inner: Vec<i32>,
    /// What each column of C is divided by: about its largest term.
    pub cols: Vec<i32>,
    /// The most that underflow in the product can change a scaled row's sum by.
    pub underflow: f64,
    /// The largest element in each row of A, and in each column of B.
    a_rows: Vec<i32>,
    b_cols: Vec<i32>,
    /// The largest term of A B in each column.
    terms: Vec<i32>,
    /// The largest finite element of β C₀ in each row, and in each column.
    old: [Vec<i32>; 2],
    /// What α, and the length of a sum, can add.
    gain: i32,
    growth: i32,
}

fn raise(slot: &mut i32, to: i32) {
    *slot = to.max(*slot);
}

/// Collective: replaces each exponent by the largest that any rank has.
fn share<const N: usize>(transport: &mut dyn Transport, lists: [&mut Vec<i32>; N]) -> Result<()> {
    let mut all: Vec<u64> = lists.iter().flat_map(|list| list.iter()).map(|&power| (power - NOTHING) as u64).collect();
    transport.max(&mut all)?;
    lists.into_iter().flatten().zip(all).for_each(|(power, shared)| *power = shared as i32 + NOTHING);
    Ok(())
}

impl Scales {
    /// Collective. α and β are finite.
    pub fn measure(transport: &mut dyn Transport, call: &Call) -> Result<Scales> {
        let (used, [m, n], limits) = (UsedTerms::of(call), call.views[C].shape(), Limits::of(call.kind));
        let k = if used.product { depth(call) } else { 0 };
        let [mut a_rows, mut old_rows, mut inner, mut b_cols, mut terms, mut old_cols] =
            [m, m, k, n, n, n].map(|len| vec![NOTHING; len]);
        let [alpha, beta] = [call.alpha, call.beta].map(exponent);
        let finite = |power: i32| if power == NOT_FINITE { NOTHING } else { power };
        if used.product {
            for_each(call, A, Copies::First, |i, l, value| {
                raise(&mut a_rows[i], exponent(value));
                raise(&mut inner[l], finite(exponent(value)));
            });
            share(transport, [&mut inner])?;
            for_each(call, B, Copies::First, |l, j, value| {
                raise(&mut b_cols[j], exponent(value));
                raise(&mut terms[j], finite(exponent(value)) + inner[l]);
            });
        }
        if used.old {
            for_each(call, C, Copies::All, |i, j, value| {
                raise(&mut old_rows[i], finite(exponent(value)) + beta);
                raise(&mut old_cols[j], finite(exponent(value)) + beta);
            });
        }
        share(transport, [&mut a_rows, &mut old_rows, &mut b_cols, &mut terms, &mut old_cols])?;

        let (gain, growth) = (alpha.max(0), (k + 1).ilog2() as i32 + 5);
        let largest_a = inner.iter().copied().fold(0, i32::max);
        // A kernel may flush small numbers to zero, before or after it applies a factor or the other operand.
        let lost = |j: usize| limits.min + growth + (gain + largest_a.max(finite(b_cols[j]))).max(beta);
        let cols: Vec<i32> = (0..n).map(|j| (terms[j] + alpha).max(old_cols[j]).max(lost(j) + limits.digits)).collect();
        let underflow = (0..n).map(|j| scale(Complex64::ONE, lost(j) - cols[j]).re).sum();
        Ok(Scales { limits, inner, cols, underflow, a_rows, b_cols, terms, old: [old_rows, old_cols], gain, growth })
    }

    /// Whether all of this row of A is finite.
    pub fn row_is_finite(&self, i: usize) -> bool {
        self.a_rows[i] != NOT_FINITE
    }

    /// Whether all of this column of B is finite.
    pub fn col_is_finite(&self, j: usize) -> bool {
        self.b_cols[j] != NOT_FINITE
    }

    pub fn all_finite(&self) -> bool {
        !self.a_rows.contains(&NOT_FINITE) && !self.b_cols.contains(&NOT_FINITE)
    }

    /// Whether some order of the operations for element (i, j) could pass the type's range.
    pub fn may_overflow(&self, i: usize, j: usize) -> bool {
        let (a, b) = (self.a_rows[i], self.b_cols[j]);
        let product = (a + b).min(self.terms[j]).max(a).max(b) + self.gain;
        product.max(self.old[0][i].min(self.old[1][j])) + self.growth > self.limits.max
    }
}
