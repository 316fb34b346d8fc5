//! How large a triangular matrix's inverse is, which tells whether overflow can explain NaN in a result.
//!
//! The triangle is solved for a random vector, by plain substitution. That passes over the matrix once for each
//! [`BAND`] rows, which is too slow for every call, so it is done only after a result has proved not to be finite.

use num_complex::Complex64;

use super::elements::{Copies, Whole};
use super::powers::random;
use crate::data::error::Result;
use crate::data::layout::Uplo;
use crate::system::transport::Transport;

/// So many rows are solved after each sum over the ranks.
const BAND: usize = 256;
/// A sum with random factors is this many times smaller than its largest term with a chance of about one in this many.
const BAD_LUCK: f64 = 1e6;

/// Collective: a bound on the elements of the inverse of `triangle`, as arithmetic with this `epsilon` finds it.
/// It is infinite if the triangle is singular, or so nearly that rounding errors can grow without bound.
pub(super) fn inverse_bound(transport: &mut dyn Transport, triangle: Whole, uplo: Uplo, epsilon: f64) -> Result<f64> {
    // Scaling the rows or the columns does no harm to substitution, so the better of the two conditions counts.
    let opposite = if uplo == Uplo::Lower { Uplo::Upper } else { Uplo::Lower };
    let conditions = [condition(transport, triangle, uplo)?, condition(transport, triangle.adjoint(), opposite)?];
    if conditions.iter().all(|condition| condition * epsilon > 1.0) {
        return Ok(f64::INFINITY);
    }
    Ok(BAD_LUCK * largest_of_solution(transport, triangle, uplo, &vec![1.0; triangle.rows()])?)
}

/// Collective: an estimate of Skeel's condition number, the norm of |T⁻¹| |T|.
fn condition(transport: &mut dyn Transport, triangle: Whole, uplo: Uplo) -> Result<f64> {
    let mut row_sums = vec![0.0; triangle.rows()];
    triangle.for_each(Copies::First, |i, _, value| row_sums[i] += value.l1_norm());
    transport.sum(&mut row_sums)?;
    largest_of_solution(transport, triangle, uplo, &row_sums)
}

/// Collective: the largest element of y in T y = x, where x is random with about these `sizes`. NaN counts as infinity.
fn largest_of_solution(transport: &mut dyn Transport, triangle: Whole, uplo: Uplo, sizes: &[f64]) -> Result<f64> {
    // An upper triangle is a lower one whose rows and columns count from the end.
    let (n, mut y) = (sizes.len(), Vec::<Complex64>::new());
    let place = |index: usize| if uplo == Uplo::Lower { index } else { n - 1 - index };
    for first in (0..n).step_by(BAND) {
        // Each row of the band has its part of the diagonal block, and then its product with the y that is known.
        let height = BAND.min(n - first);
        let mut band = vec![[0.0; 2]; height * (height + 1)];
        triangle.for_each(Copies::First, |i, j, value| {
            let (i, j) = (place(i), place(j));
            if (first..first + height).contains(&i) {
                let (col, term) = if j < first { (height, value * y[j]) } else { (j - first, value) };
                let sum = &mut band[(i - first) * (height + 1) + col];
                *sum = [sum[0] + term.re, sum[1] + term.im];
            }
        });
        transport.sum(band.as_flattened_mut())?;
        for (i, row) in band.chunks(height + 1).enumerate() {
            let at = |col: usize| Complex64::new(row[col][0], row[col][1]);
            let known = (0..i).fold(at(height), |sum, col| sum + at(col) * y[first + col]);
            // Dividing by the size and by the phase in turn squares nothing, so a tiny pivot does not underflow.
            let (x, size) = (random(0, first + i) * sizes[place(first + i)], at(i).norm());
            y.push((x - known) / size * (at(i) / size).conj());
        }
    }
    // The ranks may round differently, and must all go the same way. Bits of sizes sort as the sizes, with NaN last.
    let mut bits = [y.iter().map(|value| value.l1_norm().abs().to_bits()).max().unwrap_or(0)];
    transport.max(&mut bits)?;
    Ok(f64::from_bits(bits[0].min(f64::INFINITY.to_bits())))
}
