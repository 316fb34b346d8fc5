//! An exact check of a call's result on the test matrices.
//!
//! Every routine's result C is β C₀ plus α times some products of matrices whose elements are known. The check
//! compares uᵀCv with what those give for random u and v, such as (uᵀA)(Bv), modulo 2⁶⁴. It multiplies nothing with
//! the library, and its O(n²) work is shared by the ranks.

mod patterns;

use std::num::Wrapping;

use cogemm::{Complex64, Context, Form, Layout, Matrix, Op, Result, Scalar, Side};
use num_complex::Complex;
use patterns::{TestMatrix, TestPattern, hash};

use crate::case::TrialCase;
use crate::routine::RoutineName::*;
use crate::team;

type Residue = Complex<Wrapping<u64>>;

/// Elements of the known matrices are multiples of 1 / `GRAIN`, and a product has at most three of them.
const GRAIN: f64 = 4.0;
const RESULT_GRAIN: f64 = GRAIN * GRAIN * GRAIN;

/// This rank's part of matrix `x`, as it is before the call.
pub fn matrix<T: Scalar>(context: &Context, case: &TrialCase, x: usize) -> Result<Matrix<T>> {
    let whole = TestMatrix::of(case, x);
    Matrix::from_fn(context, &case.layouts[x], |i, j| T::narrow(whole.stored(i, j)))
}

fn residue(value: Complex64, grain: f64) -> Residue {
    Complex::new(Wrapping((value.re * grain) as i64 as u64), Wrapping((value.im * grain) as i64 as u64))
}

fn weight(side: u64, index: usize) -> Wrapping<u64> {
    Wrapping(hash(4 + side, index, 0) | 1)
}

/// The products, of one to three matrices, that α multiplies.
fn products(case: &TrialCase) -> Vec<Vec<TestMatrix<'_>>> {
    let ([a, b], mirror) = ([0, 1].map(|x| TestMatrix::of(case, x).op(case.op(x))), case.routine.mirror());
    let [l, inverse] = [TestPattern::Factor, TestPattern::Inverse].map(|pattern| TestMatrix::lower(case, pattern));
    let [l_adjoint, inverse_adjoint] = [l, inverse].map(|lower| lower.op(Op::ConjTranspose));
    let beside_b = |square| if case.side == Side::Left { vec![square, b] } else { vec![b, square] };
    vec![match case.routine {
        Syr2k | Her2k => return vec![vec![a, b.op(mirror)], vec![b, a.op(mirror)]],
        Gemm => vec![a, b],
        Symm | Hemm | Trmm => beside_b(a),
        Syrk | Herk => vec![a, a.op(mirror)],
        Trsm => beside_b(inverse.in_its_triangle().op(case.op(0))),
        Potrf => vec![l.in_its_triangle()],
        Trtri => vec![inverse.in_its_triangle()],
        Potri => vec![inverse_adjoint, inverse],
        Lauum => vec![l_adjoint, l],
        Hegst if case.form == Form::Inverse => vec![inverse, a, inverse_adjoint],
        Hegst => vec![l_adjoint, a, l],
        Add | Redistribute => vec![a],
    }]
}

/// Collective: v, or a square matrix times v, on every rank.
fn right_weights(context: &mut Context, n: usize, matrix: Option<&TestMatrix>) -> Result<Vec<Residue>> {
    let Some(matrix) = matrix else {
        return Ok((0..n).map(|j| residue(Complex64::ONE, GRAIN) * weight(1, j)).collect());
    };
    let row = |i: usize, _| {
        let sum: Residue = (0..n).map(|j| residue(matrix.at(i, j), GRAIN) * weight(1, j)).sum();
        Complex64::new(f64::from_bits(sum.re.0), f64::from_bits(sum.im.0))
    };
    let mine = Matrix::from_fn(context, &Layout::row_slabs((n, 1), context.ranks())?, row)?;
    let mut all = Matrix::zeros(context, &Layout::replicated((n, 1), context.ranks())?)?;
    context.unobserved(|context| context.redistribute(&mine, &mut all))?;
    Ok(all.local().iter().map(|sum| Complex::new(Wrapping(sum.re.to_bits()), Wrapping(sum.im.to_bits()))).collect())
}

/// Collective: whether `c` is the result of one call of `case` on the test matrices, and is unchanged where the
/// routine must not write.
pub fn is_right<T: Scalar>(context: &mut Context, case: &TrialCase, c: &Matrix<T>) -> Result<bool> {
    let ([m, n, k], rank, products) = (case.sizes, context.rank(), products(case));
    // If C is empty, no matrix need be as long as its other side or k, so they can be any number.
    if m == 0 || n == 0 {
        return Ok(true);
    }
    let (mut difference, mut flaws, mut alone) = (Residue::default(), 0, None);
    for product in &products {
        let [left, right, rest @ ..] = &product[..] else {
            alone = product.first();
            continue;
        };
        let v = right_weights(context, n, rest.first())?;
        for l in (rank..k).step_by(context.ranks()) {
            let left: Residue = (0..m).map(|i| residue(left.at(i, l), GRAIN) * weight(0, i)).sum();
            let right: Residue = v.iter().enumerate().map(|(j, v)| residue(right.at(l, j), GRAIN) * v).sum();
            difference -= left * right * Wrapping(i64::from(case.alpha) as u64);
        }
    }

    let (old, [alpha, beta]) = (TestMatrix::of(case, case.routine.output()), [case.alpha, case.beta].map(f64::from));
    let is_mirrored = old.pattern != TestPattern::Noise && alone.is_none();
    let mut values = c.local().iter().map(|value| value.widen());
    for block in c.layout().local_blocks(rank) {
        let rows: Vec<usize> = block.rows().collect();
        for j in block.cols() {
            // Of a replicated matrix, the first copy counts.
            let counts = c.layout().owner(rows[0], j) == Some(rank);
            for (&i, value) in rows.iter().zip(&mut values).filter(|_| counts) {
                if !old.is_referenced(i, j) {
                    flaws += u64::from(value != old.stored(i, j));
                    continue;
                }
                let change = value - old.at(i, j) * beta - alone.map_or(Complex64::ZERO, |x| x.at(i, j) * alpha);
                flaws += u64::from([value.re, value.im].iter().any(|part| (part * RESULT_GRAIN).fract() != 0.0));
                difference += residue(change, RESULT_GRAIN) * (weight(0, i) * weight(1, j));
                if is_mirrored && i != j {
                    let image = if case.routine.mirror() == Op::Transpose { change } else { change.conj() };
                    difference += residue(image, RESULT_GRAIN) * (weight(0, j) * weight(1, i));
                }
            }
        }
    }
    Ok(team::reduce(context, [difference.re.0, difference.im.0, flaws], u64::wrapping_add)? == [0; 3])
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;
    use cogemm::{Complex32, Diag, Grid, Kind, Options, Uplo};

    use super::*;
    use crate::routine::RoutineName;

    /// With each choice that the routine takes set by one bit of `choices`.
    fn case(routine: RoutineName, choices: usize, sizes: [usize; 3]) -> TrialCase {
        let mut case = TrialCase::new(routine, Kind::C32);
        let is_set = |name: &str, bit: usize| routine.takes(name) && choices >> bit & 1 == 1;
        case.uplo = if is_set("uplo", 0) { Uplo::Upper } else { Uplo::Lower };
        case.ops = [if is_set("op", 1) { routine.mirror() } else { Op::Plain }; 2];
        case.form = if is_set("form", 1) { Form::Product } else { Form::Inverse };
        case.side = if is_set("side", 2) { Side::Right } else { Side::Left };
        case.diag = if is_set("diag", 3) { Diag::Unit } else { Diag::NonUnit };
        (case.alpha, case.beta) = (if routine.takes("alpha") { -2 } else { 1 }, -i8::from(routine.takes("beta")));
        case.lay_out(sizes, |_, shape| Ok(Layout::block_cyclic(shape, (2, 2), &Grid::new(1, 2))?)).unwrap()
    }

    #[test]
    fn one_wrong_element_on_one_rank_fails_the_check_of_every_routine_in_either_triangle() {
        for (&routine, choices) in
            RoutineName::value_variants().iter().flat_map(|it| (0..16).map(move |bits| (it, bits)))
        {
            let case = case(routine, choices, [9, 11, 7]);
            let verdicts = Context::on_threads(2, Options::default(), |context| {
                let mut matrices = [0, 1, 2].map(|x| matrix::<Complex32>(context, &case, x).unwrap());
                case.run(context, &mut matrices).unwrap();
                // Rank 1 begins with column 2, so these are above, on and below the diagonal.
                [1, 2, 5].map(|row| {
                    [Complex32::ZERO, Complex32::ONE, Complex32::I, 0.25.into(), 0.001.into(), f32::NAN.into()].map(
                        |error| {
                            let mut c = matrices[routine.output()].clone();
                            c.local_mut()[row] += if context.rank() == 1 { error } else { Complex32::ZERO };
                            is_right(context, &case, &c).unwrap()
                        },
                    )
                })
            });
            let expected = [true, false, false, false, false, false];
            assert_eq!(verdicts.unwrap(), [[expected; 3]; 2], "{routine} {}", case.title());
        }
    }
}
