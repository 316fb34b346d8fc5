//! Test matrices, and an exact check of their product.
//!
//! Elements are small integers that depend only on their place, so a product has no rounding error.
//! The check compares uᵀCv with α(uᵀA)(Bv) + βuᵀC₀v for random u and v, modulo 2⁶⁴. It multiplies
//! nothing with the library, and its O(n²) work is shared by the ranks.

use std::num::Wrapping;

use cogemm::{Complex64, Context, Matrix, Op, Problem, Scalar};
use num_complex::Complex;

use crate::team;

type Residue = Complex<Wrapping<u64>>;

/// A call without its data. The factors are integers, so that the result is exact.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Case {
    pub problem: Problem,
    pub alpha: i8,
    pub beta: i8,
}

/// The output function of SplitMix64, on a seed and two indices.
fn hash(seed: u64, i: usize, j: usize) -> u64 {
    let x = (i as u64 * 8 + seed).wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ (j as u64).wrapping_mul(0xD1B5_4A32_D192_ED03);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

/// Element (i, j) of A (0), B (1) or C (2) as stored. Its parts are -3, -1, 1 or 3: sums stay small, as the mean is 0.
pub fn element<T: Scalar>(operand: usize, i: usize, j: usize) -> T {
    let bits = hash(operand as u64 + 1, i, j);
    let part = |bits: u64| (bits & 3) as f64 * 2.0 - 3.0;
    T::narrow(Complex64::new(part(bits), part(bits >> 2)))
}

fn residue(value: Complex64) -> Residue {
    Complex::new(Wrapping(value.re as i64 as u64), Wrapping(value.im as i64 as u64))
}

/// Collective: whether `c` is the result of one call of `case` on the test matrices.
pub fn is_right<T: Scalar>(context: &mut Context, case: &Case, c: &Matrix<T>) -> cogemm::Result<bool> {
    let ([m, n, k], ops, rank) = (case.problem.sizes(), case.problem.ops(), context.rank());
    let weight = |side: u64, index: usize| Wrapping(hash(4 + side, index, 0) | 1);
    let operand = |x: usize, i: usize, j: usize| {
        residue(match ops[x] {
            Op::Plain => element::<T>(x, i, j).widen(),
            Op::Transpose => element::<T>(x, j, i).widen(),
            Op::ConjTranspose => element::<T>(x, j, i).widen().conj(),
        })
    };
    let [alpha, beta] = [case.alpha, case.beta].map(|factor| Wrapping(i64::from(factor) as u64));
    let (mut difference, mut fractions) = (Residue::default(), 0);
    // If C is empty, no matrix need be as long as k, so it can be any number.
    let depth = if m == 0 || n == 0 { 0 } else { k };
    for l in (rank..depth).step_by(context.ranks()) {
        let left: Residue = (0..m).map(|i| operand(0, i, l) * weight(0, i)).sum();
        let right: Residue = (0..n).map(|j| operand(1, l, j) * weight(1, j)).sum();
        difference -= left * right * alpha;
    }
    let mut values = c.local().iter().map(|value| value.widen());
    for block in c.layout().local_blocks(rank) {
        let rows: Vec<usize> = block.rows().collect();
        for j in block.cols() {
            // Of a replicated matrix, the first copy counts.
            let counts = c.layout().owner(rows[0], j) == Some(rank);
            for (&i, value) in rows.iter().zip(&mut values).filter(|_| counts) {
                fractions += u64::from(value.re.fract() != 0.0 || value.im.fract() != 0.0);
                let change = residue(value) - residue(element::<T>(2, i, j).widen()) * beta;
                difference += change * (weight(0, i) * weight(1, j));
            }
        }
    }
    Ok(team::reduce(context, [difference.re.0, difference.im.0, fractions], u64::wrapping_add)? == [0; 3])
}

#[cfg(test)]
mod tests {
    use cogemm::{Complex32, Grid, Kind, Layout, Options};

    use super::*;

    #[test]
    fn one_wrong_element_on_one_rank_fails_the_check() {
        let layout = Layout::block_cyclic((9, 9), (2, 2), &Grid::new(1, 2)).unwrap();
        let problem = Problem::new(Kind::C32, (&layout, Op::ConjTranspose), (&layout, Op::Plain), &layout).unwrap();
        let case = Case { problem, alpha: 1, beta: -1 };
        let verdicts = Context::on_threads(2, Options::default(), |context| {
            let [a, b, mut c] = [0, 1, 2].map(|x| Matrix::from_fn(context, &layout, |i, j| element(x, i, j)).unwrap());
            context.gemm(Complex32::ONE, a.op(Op::ConjTranspose), &b, -Complex32::ONE, &mut c).unwrap();
            [Complex32::ZERO, Complex32::ONE, Complex32::I, 0.25.into(), f32::NAN.into()].map(|error| {
                let mut c = c.clone();
                c.local_mut()[5] += if context.rank() == 1 { error } else { Complex32::ZERO };
                is_right(context, &case, &c).unwrap()
            })
        });
        assert_eq!(verdicts.unwrap(), [[true, false, false, false, false]; 2]);
    }
}
