//! What a solver does between products: scaling, norms of columns, the diagonal, shifting and mirroring.

use cogemm::{Complex32, Complex64, Context, Error, Layout, MatMut, Matrix, Op, Options, Scalar, Symmetry, Uplo};
use fastrand::Rng;

use crate::cases::{OPS, entry};
use crate::orders::{ORDERS, after, spread};
use crate::{in_nodes, on_threads, options, square};

#[cfg(feature = "mpi")]
#[allow(dead_code, reason = "its main function starts MPI")]
#[path = "../../examples/subspace.rs"]
mod subspace;

fn vectors<T: Scalar>(context: &mut Context, rng: &mut Rng) {
    let (m, n, op) = (rng.usize(..20), rng.usize(..20), OPS[rng.usize(..3)]);
    let a = spread::<T>(context, rng, 0, (m + 1, n + 2), op);
    let (window, at) = (a.op(op).sub(1..m + 1, 2..n + 2).unwrap(), |i, j| after::<T>(0, op, i + 1, j + 2));
    let norm = |j| (0..m).fold(0.0, |sum, i| sum + at(i, j).widen().norm_sqr()).sqrt();
    assert_eq!(context.column_norms(&window), Ok((0..n).map(norm).collect()));
    assert_eq!(context.diagonal(&window), Ok((0..m.min(n)).map(|i| at(i, i)).collect()));
}

fn changes<T: Scalar>(context: &mut Context, rng: &mut Rng) {
    let (m, n, shift) = (rng.usize(..20), rng.usize(..20), entry::<T>(5, 1, 2));
    let mut a = spread::<T>(context, rng, 0, (m + 1, n + 2), Op::Plain);
    let [left, right] = [m, n].map(|len| Vec::from_iter((0..len).map(|i| entry::<T>(3, i, len))));
    let mut window = a.view_mut().sub(1..m + 1, 2..n + 2).unwrap();
    context.scale_rows(&left, &mut window).unwrap();
    context.add_identity(shift, &mut window).unwrap();
    context.scale_columns(&right, &mut window).unwrap();
    for (i, j, value) in a.entries() {
        let new = || (entry::<T>(0, i, j) * left[i - 1] + if i + 1 == j { shift } else { T::default() }) * right[j - 2];
        assert_eq!(value, if i >= 1 && j >= 2 { new() } else { entry(0, i, j) }, "({i}, {j})");
    }
}

fn mirror<T: Scalar>(context: &mut Context, rng: &mut Rng, n: usize) {
    let uplo = [Uplo::Upper, Uplo::Lower][rng.usize(..2)];
    let (symmetry, op) = [(Symmetry::Symmetric, OPS[1]), (Symmetry::Hermitian, OPS[2])][rng.usize(..2)];
    let mut a = spread::<T>(context, rng, 0, (n, n), Op::Plain);
    let is_kept = |i, j| i == j || (i < j) == (uplo == Uplo::Upper);
    a.view_mut().fill(|i, j| if is_kept(i, j) { entry(0, i, j) } else { T::narrow(f64::NAN.into()) }).unwrap();
    context.mirror(symmetry, uplo, &mut a).unwrap();
    for (i, j, value) in a.entries() {
        let wanted = after::<T>(0, if is_kept(i, j) { Op::Plain } else { op }, i, j);
        let is_real = i == j && symmetry == Symmetry::Hermitian;
        assert_eq!(value, if is_real { T::narrow(wanted.widen().re.into()) } else { wanted }, "({i}, {j})");
    }
    assert_eq!(context.stats().overlapping_calls, 0);
}

#[test]
fn all_are_exact_in_any_layout_and_order() {
    for (nodes, budget) in [(&[0][..], "1G"), (&[0, 0, 1, 1], "1G"), (&[0, 1, 0, 1, 2, 2], "32K")] {
        in_nodes(nodes, options(&[("max_memory", budget)]), |context| {
            let rng = &mut Rng::with_seed(nodes.len() as u64);
            for turn in 0..30 {
                vectors::<f32>(context, rng);
                vectors::<Complex64>(context, rng);
                changes::<f64>(context, rng);
                changes::<Complex32>(context, rng);
                mirror::<f32>(context, rng, turn);
                mirror::<Complex64>(context, rng, 4 * turn);
            }
        });
    }
}

#[test]
fn a_norm_overflows_or_underflows_only_if_its_value_does() {
    on_threads(2, Options::default(), |context| {
        let sizes = [2f64.powi(1020), 2f64.powi(-1000), f64::from_bits(1), 0.0, 1.0, 2f64.powi(510), 2f64.powi(-530)];
        let (inf, nan) = (f64::INFINITY, f64::NAN);
        let mut columns = sizes.map(|size| ([3.0 * size, -4.0 * size], 5.0 * size)).to_vec();
        columns.extend([([1.0, -inf], inf), ([f64::MAX; 2], inf), ([nan, 0.0], nan), ([inf, nan], nan)]);
        columns.extend([([1e300, 1e-300], 1e300), ([1e-300, nan], nan)]);
        for order in ORDERS {
            let layout = Layout::row_slabs((2, columns.len()), 2).unwrap().with_order(order);
            let a = Matrix::from_fn(context, &layout, |i, j| Complex64::new(0.0, columns[j].0[i])).unwrap();
            for (norm, &(column, wanted)) in context.column_norms(&a).unwrap().into_iter().zip(&columns) {
                assert!(norm == wanted || norm.is_nan() && wanted.is_nan(), "{column:?} gave {norm}");
            }
        }
        let single = Matrix::from_fn(context, &square(4, 1, 2), |_, _| f32::MAX).unwrap();
        assert_eq!(context.column_norms(&single), Ok(vec![2.0 * f64::from(f32::MAX); 4]));
    });
}

#[test]
fn the_diagonal_keeps_its_bits() {
    on_threads(2, Options::default(), |context| {
        let values = [-0.0, f64::NEG_INFINITY, -f64::NAN, f64::from_bits(1)];
        let a = Matrix::from_fn(context, &square(4, 1, 2), |i, _| values[i]).unwrap();
        assert!(context.diagonal(&a).unwrap().into_iter().map(f64::to_bits).eq(values.map(f64::to_bits)));
    });
}

#[test]
fn a_fault_on_one_rank_reaches_all_and_changes_nothing() {
    on_threads(2, Options::default(), |context| {
        let (rank, layout, message) = (context.rank(), square(4, 1, 2), |error: Error| error.to_string());
        let mut a = Matrix::from_fn(context, &layout, |i, j| (i + 2 * j) as f64).unwrap();
        let before = a.clone();
        let error = context.scale_rows(&vec![2.0; 4 - rank], &mut a).map_err(message).unwrap_err();
        assert!(error.contains("factors: on rank 1, there are 3 for 4 rows"), "{error}");
        let wide = a.view_mut().sub(0..2, 0..4).unwrap();
        assert!(context.mirror(Symmetry::Symmetric, Uplo::Lower, wide).map_err(message).unwrap_err().contains("2 x 4"));
        let start = if rank == 1 { std::ptr::null_mut() } else { a.local_mut().as_mut_ptr() };
        // SAFETY: the pointer is null, or that of a matrix in this layout.
        let mut broken = unsafe { MatMut::from_raw_parts(&layout, rank, start, 4) };
        for outcome in [
            context.add_identity(1.0, &mut broken),
            context.scale_columns(&[2.0; 4], &mut broken),
            context.mirror(Symmetry::Symmetric, Uplo::Lower, &mut broken),
            context.diagonal(&broken).map(drop),
            context.column_norms(&broken).map(drop),
        ] {
            assert!(outcome.map_err(message).unwrap_err().contains("on rank 1, the pointer is null"));
        }
        assert_eq!(a, before);
    });
    on_threads(2, options(&[("check_arguments", "on")]), |context| {
        let mut a = Matrix::zeros(context, &square(4, 1, 2)).unwrap();
        assert!(matches!(context.scale_rows(&[context.rank() as f64; 4], &mut a), Err(Error::Mismatch { .. })));
    });
}

#[cfg(feature = "mpi")]
#[test]
fn the_subspace_example_finds_the_exact_eigenvalues() {
    let results = on_threads(3, Options::default(), |context| {
        let a = subspace::correlations(context, 112).unwrap();
        subspace::largest_eigenvalues(context, &a, 4).unwrap()
    });
    let (values, steps) = &results[0];
    let is_exact = |which: usize| (values[which] - subspace::exact_eigenvalue(112, which)).abs() < 1e-10;
    assert!((0..4).all(is_exact) && *steps < 100, "{values:?} after {steps} steps");
    assert!(results.iter().all(|other| *other == results[0]));
}
