//! The solvers on graded, nearly singular and indefinite matrices whose answers are known.
//! `capi/tests/dropin/compare_accuracy.c` holds random ones against ScaLAPACK.

use cogemm::{Complex32, Complex64, Context, Diag, Error, Layout, Matrix, Op, Options, Scalar, Side, Uplo};

use crate::{in_nodes, on_threads, options, square};

pub const UPLOS: [Uplo; 2] = [Uplo::Lower, Uplo::Upper];

pub fn is_single<T: Scalar>() -> bool {
    size_of::<T>() == 4 * (1 + usize::from(T::KIND.is_complex()))
}

/// An overlap matrix whose condition number is about 10¹¹.
pub fn gaussian(i: usize, j: usize) -> f64 {
    (-(i.abs_diff(j).pow(2) as f64) / 16.0).exp() + 1e-10 * f64::from(i == j)
}

/// All the columns of a square matrix, on every rank.
pub fn whole<T: Scalar>(context: &mut Context, a: &Matrix<T>) -> Vec<Vec<Complex64>> {
    let mut copy = Matrix::zeros(context, &Layout::replicated(a.view().shape(), context.ranks()).unwrap()).unwrap();
    context.redistribute(a, &mut copy).unwrap();
    copy.local().chunks(a.view().shape().0).map(|column| column.iter().map(|x: &T| x.widen()).collect()).collect()
}

/// An element of the lower triangle that a stored triangle stands for.
fn lower(columns: &[Vec<Complex64>], uplo: Uplo, i: usize, j: usize) -> Complex64 {
    if uplo == Uplo::Lower { columns[j][i] } else { columns[i][j].conj() }
}

/// The largest size, or infinity if there is a NaN.
fn largest(values: impl Iterator<Item = Complex64>) -> f64 {
    values.map(|value| if value.is_nan() { f64::INFINITY } else { value.norm() }).fold(0.0, f64::max)
}

/// The largest element of `l lᴴ − a`, within the leading minor of `order`.
pub fn cholesky_residual(
    factor: &[Vec<Complex64>],
    uplo: Uplo,
    order: usize,
    a: impl Fn(usize, usize) -> Complex64,
) -> f64 {
    let product =
        |i, j| (0..=j).map(|k| lower(factor, uplo, i, k) * lower(factor, uplo, j, k).conj()).sum::<Complex64>();
    largest((0..order).flat_map(|i| (0..=i).map(move |j| (i, j))).map(|(i, j)| product(i, j) - a(i, j)))
}

#[test]
fn a_graded_triangle_is_solved_and_inverted_within_the_range() {
    fn graded<T: Scalar>(context: &mut Context) {
        let (scales, tolerance) =
            if is_single::<T>() { ([1e20, 1e-25, 1e36], 1e-6) } else { ([1e160, 1e-170, 1e300], 1e-15) };
        let make = |context: &Context, rows: [[f64; 2]; 2], op: Op| {
            let at = |i: usize, j: usize| if op.transposes() { rows[j][i] } else { rows[i][j] };
            Matrix::from_fn(context, &square(2, 1, context.ranks()), |i, j| T::narrow(at(i, j).into())).unwrap()
        };
        let check = |found: &Matrix<T>, wanted: Matrix<T>| {
            let is_near = |(x, y): (&T, &T)| (x.widen() - y.widen()).norm() <= tolerance * y.widen().norm();
            assert!(found.local().iter().zip(wanted.local()).all(is_near), "{found:?} is not {wanted:?}");
        };
        for (s, (uplo, op)) in
            scales.into_iter().flat_map(|s| [(s, (Uplo::Lower, Op::Plain)), (s, (Uplo::Upper, Op::Transpose))])
        {
            let t = make(context, [[s, 0.0], [s, 1.0 / s]], op);
            for (side, turn) in [(Side::Left, Op::Plain), (Side::Right, Op::Transpose)] {
                let (mut x, op) =
                    (make(context, [[1.0, 0.0], [2.0, 0.0]], turn), if op == turn { Op::Plain } else { Op::Transpose });
                context.trsm(side, uplo, Diag::NonUnit, T::narrow(1.0.into()), t.op(op), &mut x).unwrap();
                check(&x, make(context, [[1.0 / s, 0.0], [s, 0.0]], turn));
            }
            // Substitution by rows overflows on one of these, and by columns on the other.
            for first in [s, 1.0 / s] {
                let mut t = make(context, [[first, 0.0], [s, 1.0 / first]], op);
                context.trtri(uplo, Diag::NonUnit, &mut t).unwrap();
                check(&t, make(context, [[1.0 / first, 0.0], [-s, first]], op));
            }
        }
    }
    for ranks in [1, 4] {
        on_threads(ranks, Options::default(), |context| {
            [graded::<f32>, graded::<f64>, graded::<Complex32>, graded::<Complex64>].map(|run| run(context))
        });
    }
}

#[test]
fn the_factor_of_nearly_dependent_vectors_has_a_real_diagonal_and_a_small_residual() {
    let noise = |l: usize, j: usize| {
        Complex64::new((l * 13 + j * j * 78 + l * j) as f64, (l * l * 39 + j * 11 + 3 * l * j) as f64)
    };
    let noise = |l, j| Complex64::new(noise(l, j).re.sin(), noise(l, j).im.sin());
    let vector = |l, j| {
        if j == 53 { 1e-6 * noise(l, j) + noise(l, 1) + Complex64::new(0.6, 0.7) * noise(l, 52) } else { noise(l, j) }
    };
    let overlap = |i, j| (0..200).map(|l| vector(l, i).conj() * vector(l, j) / 200.0).sum::<Complex64>();
    let overlaps: Vec<Vec<_>> = (0..100).map(|i| (0..100).map(|j| overlap(i, j)).collect()).collect();
    on_threads(2, Options::default(), |context| {
        for uplo in UPLOS {
            let mut a = Matrix::from_fn(context, &square(100, 8, 2), |i, j| overlaps[i][j]).unwrap();
            context.potrf(uplo, &mut a).unwrap();
            assert!(a.entries().all(|(i, j, value)| i != j || value.im == 0.0));
            assert!(cholesky_residual(&whole(context, &a), uplo, 100, |i, j| overlaps[i][j]) < 1e-14);
        }
    });
}

#[test]
fn the_inverse_of_a_nearly_singular_overlap_matrix_is_as_good_from_either_triangle() {
    on_threads(2, Options::default(), |context| {
        for (n, uplo) in [40, 300].into_iter().flat_map(|n| UPLOS.map(|uplo| (n, uplo))) {
            let [a, mut x, mut product] =
                [(); 3].map(|()| Matrix::from_fn(context, &square(n, 16, 2), gaussian).unwrap());
            context.potrf(uplo, &mut x).and_then(|()| context.potri(uplo, &mut x)).unwrap();
            context.symm(Side::Right, uplo, 1.0, &x, &a, 0.0, &mut product).unwrap();
            let residual = largest(product.entries().map(|(i, j, value)| (value - f64::from(i == j)).into()));
            assert!(residual < 2e-5, "order {n}, {uplo:?}: {residual:e}");
        }
    });
}

#[test]
fn the_minor_before_a_negative_or_nan_pivot_is_factorised() {
    fn failures<T: Scalar>(context: &mut Context) {
        let cases = [(1, -1.0), (21, f64::NAN), (99, -1.0), (100, 0.0), (199, -1.0), (199, f64::NAN)];
        for ((bad, pivot), uplo) in cases.into_iter().flat_map(|case| UPLOS.map(|uplo| (case, uplo))) {
            let off_diagonal =
                |i: usize, j: usize| Complex64::new((i * j % 3) as f64, (i as f64 - j as f64) / 128.0) / 512.0;
            let entry = |i, j| {
                T::narrow(if i != j {
                    off_diagonal(i, j)
                } else if i == bad {
                    pivot.into()
                } else {
                    2.0.into()
                })
            };
            let mut a = Matrix::from_fn(context, &square(200, 8, context.ranks()), entry).unwrap();
            let outcome = context.potrf(uplo, &mut a);
            assert!(
                matches!(outcome, Err(Error::NotPositiveDefinite { order, .. }) if order == bad + 1),
                "{outcome:?}"
            );
            let residual = cholesky_residual(&whole(context, &a), uplo, bad, |i, j| entry(i, j).widen());
            assert!(
                residual < if is_single::<T>() { 1e-5 } else { 1e-14 },
                "{} before pivot {bad}: {residual:e}",
                T::KIND
            );
        }
    }
    // The last goes by panels, which a slow link makes low.
    for (nodes, budget) in [(&[0][..], "1G"), (&[0; 4], "64K"), (&[0, 1, 2, 3], "1G")] {
        in_nodes(nodes, options(&[("max_memory", budget), ("network", "1MB")]), |context| {
            [failures::<f32>, failures::<f64>, failures::<Complex32>, failures::<Complex64>].map(|run| run(context))
        });
    }
}

#[test]
fn threads_that_share_the_right_hand_sides_change_no_bit() {
    let [alone, shared] = ["1", "3"].map(|threads| {
        on_threads(1, options(&[("threads", threads)]), |context| {
            let make =
                |shape| Matrix::from_fn(context, &Layout::on_rank(shape, 0), |i, j| gaussian(i % 60, j % 60)).unwrap();
            let [t, mut wide, mut tall] = [(60, 60), (60, 2001), (2001, 60)].map(make);
            context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut wide).unwrap();
            context.trmm(Side::Right, Uplo::Upper, Diag::Unit, 1.0, &t, &mut tall).unwrap();
            [wide, tall].map(Matrix::into_local)
        })
    });
    assert!(alone == shared);
}
