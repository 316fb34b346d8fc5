//! For a random x, C x must equal α A (B x) + β C₀ x, row by row, within rounding.
//!
//! A, B and the old C are read before the call starts, so they may be parts of one array. All sums are scaled by
//! powers of two ([`Scales`]), so they cannot overflow, and a small column is checked as closely as a large one.

use num_complex::Complex64;

use super::elements::{Copies, UsedTerms, for_each};
use super::powers::{exponent, random, scale};
use super::scales::Scales;
use super::verdict::{CheckVerdict, unexplained, wrong_rows};
use crate::data::call::Call;
use crate::data::dims::Operand::{A, B, C};
use crate::data::error::Result;
use crate::system::transport::Transport;

/// A sum with random signs passes this many times its terms' 2-norm with a chance below 10⁻¹³ (Hoeffding).
const SPREAD: f64 = 8.0;

/// One rank's part of the sums for each row of C.
pub(in crate::system::observe) struct Sums {
    scales: Scales,
    x: Vec<f64>,
    /// For each row, the entries named below.
    rows: Vec<[f64; 6]>,
    /// A bit for each local element of C, in the order of visiting: it was not finite before. Empty if none was.
    holes: Vec<u64>,
}

/// After the two parts of the residual: a bound on the 2-norm of α |A| |B| in that row, the squared 2-norms
/// of β C₀ and of C, and a count of elements that are not finite for a good reason.
const PRODUCT_NORM: usize = 2;
const OLD_SQUARES: usize = 3;
const NEW_SQUARES: usize = 4;
const EXCUSED: usize = 5;

fn add(sum: &mut [f64], value: Complex64) {
    sum[0] += value.re;
    sum[1] += value.im;
}

impl Sums {
    /// Collective: reads the inputs.
    pub fn before(transport: &mut dyn Transport, call: &Call, seed: u64) -> Result<Sums> {
        let (terms, [m, n]) = (UsedTerms::of(call), call.views[C].shape());
        let scales = Scales::measure(transport, call)?;
        let x = (0..n).map(|j| random(seed, j)).collect();
        let mut sums = Sums { scales, x, rows: vec![[0.0; 6]; m], holes: Vec::new() };
        if terms.product {
            sums.subtract_product(transport, call)?;
        }
        if terms.old {
            sums.subtract_old(call);
        }
        Ok(sums)
    }

    /// Collective: reads the result.
    pub fn after(mut self, transport: &mut dyn Transport, call: &Call) -> Result<CheckVerdict> {
        let finite = self.add_result(call);
        transport.sum(self.rows.as_flattened_mut())?;
        transport.agree(finite)?;
        self.judge(call, transport.ranks())
    }

    fn subtract_product(&mut self, transport: &mut dyn Transport, call: &Call) -> Result<()> {
        let (scales, shift) = (&self.scales, exponent(call.alpha));
        // For each row of B: its product with x, and its squared 2-norm.
        let mut inner = vec![[0.0; 3]; scales.inner.len()];
        for_each(call, B, Copies::First, |l, j, value| {
            if scales.col_is_finite(j) {
                let term = scale(value, scales.inner[l] + shift - scales.cols[j]) * self.x[j];
                add(&mut inner[l], term);
                inner[l][2] += term.norm_sqr();
            }
        });
        transport.sum(inner.as_flattened_mut())?;
        // Squares that underflowed are made up for.
        inner.iter_mut().for_each(|sums| sums[2] = (sums[2] + self.x.len() as f64 * f64::MIN_POSITIVE).sqrt());
        // The copies of a replicated C are added up, so that a fault in any of them shows.
        let alpha = scale(call.alpha, -shift) * call.views[C].layout.replicas() as f64;
        for_each(call, A, Copies::First, |i, l, value| {
            if scales.row_is_finite(i) {
                let (value, [re, im, norm]) = (scale(value, -scales.inner[l]) * alpha, inner[l]);
                add(&mut self.rows[i], -value * Complex64::new(re, im));
                self.rows[i][PRODUCT_NORM] += value.l1_norm() * norm;
            }
        });
        Ok(())
    }

    fn subtract_old(&mut self, call: &Call) {
        let (shift, mut place) = (exponent(call.beta), 0);
        let beta = scale(call.beta, -shift);
        for_each(call, C, Copies::All, |i, j, value| {
            if !value.is_finite() {
                self.holes.resize(place / 64 + 1, 0);
                self.holes[place / 64] |= 1 << (place % 64);
                self.rows[i][EXCUSED] += 1.0;
            } else if self.scales.col_is_finite(j) {
                let term = scale(value, shift - self.scales.cols[j]) * beta * self.x[j];
                add(&mut self.rows[i], -term);
                self.rows[i][OLD_SQUARES] += term.norm_sqr();
            }
            place += 1;
        });
    }

    /// Fails if this rank has an element that is not finite, and that the inputs do not explain.
    fn add_result(&mut self, call: &Call) -> Result<()> {
        let (scales, mut place, mut outcome) = (&self.scales, 0, Ok(()));
        for_each(call, C, Copies::All, |i, j, value| {
            let was_hole = || self.holes.get(place / 64).is_some_and(|bits| bits >> (place % 64) & 1 == 1);
            if !(scales.row_is_finite(i) && scales.col_is_finite(j)) {
                // A or B may have put anything here.
            } else if value.is_finite() {
                let term = scale(value, -scales.cols[j]) * self.x[j];
                add(&mut self.rows[i], term);
                self.rows[i][NEW_SQUARES] += term.norm_sqr();
            } else if was_hole() || scales.may_overflow(i, j) {
                self.rows[i][EXCUSED] += 1.0;
            } else if outcome.is_ok() {
                outcome = Err(unexplained(call, [i, j], value));
            }
            place += 1;
        });
        outcome
    }

    /// Holds each row's residual against what rounding can do, in the product and in the check.
    fn judge(&self, call: &Call, ranks: usize) -> Result<CheckVerdict> {
        let (n, k) = (self.x.len() as f64, self.scales.inner.len() as f64);
        let (copies, parts) = (call.views[C].layout.replicas() as f64, if call.kind.is_complex() { 3.0 } else { 1.0 });
        let per_operation = parts * self.scales.limits.epsilon / 2.0 * n.sqrt().min(SPREAD);
        let in_check = parts * (n + k + ranks as f64 + 8.0) * f64::EPSILON * n.sqrt();
        let floor = copies * 2.0 * self.scales.underflow + (n + k) * 1e-290;
        let norm = |squares: f64| (copies * (squares + n * f64::MIN_POSITIVE)).sqrt();
        // At worst, all k errors of a sum have one sign and the size of its largest terms together. That is likely
        // only if the terms have one sign too, and then the result shows their size. Otherwise errors grow as √k.
        let excess = |row: &[f64; 6]| {
            let (terms, old) = (row[PRODUCT_NORM], norm(row[OLD_SQUARES]));
            let worst = (k + 8.0) * (terms + old);
            let likely = (k.sqrt() + 8.0) * terms + (k + 8.0) * (old + norm(row[NEW_SQUARES]));
            let ratio = |size: f64| row[0].hypot(row[1]) / (per_operation * size + in_check * (terms + old) + floor);
            [worst, likely].map(ratio).map(|ratio| if ratio.is_nan() { f64::INFINITY } else { ratio })
        };
        let is_checked = |i: &usize| self.scales.row_is_finite(*i) && self.rows[*i][EXCUSED] == 0.0;
        let checked: Vec<(usize, [f64; 2])> =
            (0..self.rows.len()).filter(is_checked).map(|i| (i, excess(&self.rows[i]))).collect();
        let beyond =
            |bound: usize| checked.iter().map(move |(i, excess)| (*i, excess[bound])).filter(|row| row.1 > 1.0);
        match [0, 1].map(|bound| beyond(bound).max_by(|a, b| a.1.total_cmp(&b.1))) {
            [Some(worst), _] => Err(wrong_rows(call, beyond(0).count(), worst)),
            [_, Some((row, _))] => Ok(CheckVerdict::Doubtful(row)),
            _ if checked.len() == self.rows.len() && self.scales.all_finite() => Ok(CheckVerdict::Passed),
            _ => Ok(CheckVerdict::PassedInPart),
        }
    }
}
