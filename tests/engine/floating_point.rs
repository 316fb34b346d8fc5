//! cogemm as a guest in its host's floating-point environment: flags, flush-to-zero, and ranks that round differently.

use std::arch::asm;
use std::hint::black_box;

use cogemm::{Complex32, Complex64, Context, Diag, Form, Layout, Matrix, Op, Options, Scalar, Side, Uplo};
use fastrand::Rng;

use crate::accuracy::{UPLOS, cholesky_residual, gaussian, is_single, whole};
use crate::cases::OPS;
use crate::{in_nodes, on_threads, options, random, square};

/// Bits of the MXCSR register. The flags are those that hosts trap: invalid, divide-by-zero and overflow.
const DEFAULT: u32 = 0x1f80;
const FLAGS: u32 = 0b1101;
const FLUSH_TO_ZERO: u32 = 0x8040;
const ROUND_TO_ZERO: u32 = 0x6000;

/// Runs `body` in a mode, checks that it leaves the mode alone, and also returns the flags that it raised.
fn in_mode<R>(mode: u32, body: impl FnOnce() -> R) -> (R, u32) {
    let exchange = |new: u32| {
        let mut old = 0u32;
        // SAFETY: both are valid words, and no reserved bit is set.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack)) };
        old
    };
    exchange(DEFAULT | mode);
    let result = black_box(black_box(body)());
    let after = exchange(DEFAULT);
    assert_eq!(after & !0x3f, DEFAULT | mode, "the mode has changed");
    (result, after & FLAGS)
}

/// A matrix of NaNs that raise the invalid flag in any arithmetic.
fn signalling<T: Scalar>(context: &Context, layout: &Layout) -> Matrix<T> {
    let words: [u64; 2] = [if is_single::<T>() { 0x7fa0_0000_7fa0_0000 } else { 0x7ff4 << 48 }; 2];
    // SAFETY: an element has at most 16 bytes, and any bits are a value of it.
    Matrix::from_fn(context, layout, |_, _| unsafe { words.as_ptr().cast::<T>().read() }).unwrap()
}

/// Leaves signalling NaNs in the workspace and in the kernel's buffers.
fn dirty<T: Scalar>(context: &mut Context) {
    let [slabs, blocks] = [Layout::row_slabs((150, 150), context.ranks()).unwrap(), square(150, 7, context.ranks())];
    let [a, mut c] = [slabs, blocks].map(|layout| signalling::<T>(context, &layout));
    context.gemm(T::narrow(1.0.into()), a.op(Op::Transpose), &a, T::default(), &mut c).unwrap();
    context.redistribute(&a, &mut c).unwrap();
}

/// One call on harmless numbers. Whatever it must not read would raise a flag.
fn raises_no_flag<T: Scalar>(context: &mut Context, rng: &mut Rng, routine: usize) {
    let longest = [6, 40, 180][rng.usize(..3)];
    let ([m, n, k], uplo) = ([(); 3].map(|()| rng.usize(1..longest)), UPLOS[rng.usize(..2)]);
    let (ops, diag) = ([(); 2].map(|()| OPS[rng.usize(..3)]), [Diag::Unit, Diag::NonUnit][rng.usize(..2)]);
    let (side, form) = ([Side::Left, Side::Right][rng.usize(..2)], [Form::Inverse, Form::Product][rng.usize(..2)]);
    let (alpha, beta) = (T::narrow(Complex64::new(0.5, 1.0)), T::narrow([0.0, 1.0, -2.0][rng.usize(..3)].into()));
    let mut make = |(rows, cols): (usize, usize), op: Op, is_read: &dyn Fn(usize, usize) -> bool| {
        let shape = if op.transposes() { (cols, rows) } else { (rows, cols) };
        let mut matrix = signalling::<T>(context, &random::layout(rng, shape, context.ranks()));
        let places: Vec<_> = matrix.entries().map(|(i, j, _)| (i, j)).collect();
        for (value, (i, j)) in matrix.local_mut().iter_mut().zip(places).filter(|(_, (i, j))| is_read(*i, *j)) {
            let small = Complex64::new((i + 2 * j) as f64 % 3.0 - 1.0, (i * j % 2) as f64) / 512.0;
            *value = T::narrow(if i == j { 2.0.into() } else { small });
        }
        matrix
    };
    let stored = |i: usize, j: usize| if uplo == Uplo::Upper { i <= j } else { i >= j };
    let (keeps, order) = (beta != T::default(), if side == Side::Left { m } else { n });
    let (a, b) = (make((m, k), ops[0], &|_, _| true), make((k, n), ops[1], &|_, _| true));
    let [mut full, other] = [(); 2].map(|()| make((m, n), Op::Plain, &|_, _| true));
    let (mut c, mut update) =
        (make((m, n), Op::Plain, &|_, _| keeps), make((m, m), Op::Plain, &|i, j| keeps && stored(i, j)));
    let [mut half, factor] = [(); 2].map(|()| make((order, order), Op::Plain, &stored));
    let mut t = make((order, order), Op::Plain, &|i, j| stored(i, j) && (i != j || diag == Diag::NonUnit));
    dirty::<T>(context);
    let (outcome, flags) = in_mode(0, || match routine {
        0 => context.gemm(alpha, a.op(ops[0]), b.op(ops[1]), beta, &mut c),
        1 => context.add(alpha, &full, beta, &mut c),
        2 => context.hemm(side, uplo, alpha, &half, &full, beta, &mut c),
        3 => context.syrk(uplo, alpha, &full, beta, &mut update),
        4 => context.her2k(uplo, alpha, &full, &other, beta.widen().re, &mut update),
        5 => context.trmm(side, uplo, diag, alpha, t.op(ops[0]), &mut full),
        6 => context.trsm(side, uplo, diag, alpha, t.op(ops[0]), &mut full),
        7 => context.trtri(uplo, diag, &mut t),
        8 => context.potrf(uplo, &mut half).and_then(|()| context.potri(uplo, &mut half)),
        9 => context.hegst(form, uplo, &mut half, &factor),
        _ => context.norm(&full).and(context.dot(&full, &other)).map(drop),
    });
    assert_eq!((outcome, flags), (Ok(()), 0), "routine {routine} on {} of {m} x {n} x {k} with {ops:?}", T::KIND);
}

#[test]
fn no_routine_raises_a_flag_on_harmless_numbers() {
    for (seed, ranks) in (0..8).zip([1, 2, 4, 6].into_iter().cycle()) {
        let settings = [
            ("kernel", "builtin"),
            ("threads", "1"),
            ("network", "10MB"),
            ("max_memory", if seed < 4 { "1G" } else { "96K" }),
        ];
        in_nodes(&random::nodes(&mut Rng::with_seed(seed), ranks), options(&settings), |context| {
            let rng = &mut Rng::with_seed(seed);
            let types = [
                raises_no_flag::<f32>,
                raises_no_flag::<f64>,
                raises_no_flag::<Complex32>,
                raises_no_flag::<Complex64>,
            ];
            (0..44).for_each(|call| types[call % 4](context, rng, call % 11));
        });
    }
}

/// A tile that the diagonal cuts is computed only in part, but a plan may send and sum all of it.
#[test]
fn planning_raises_no_flag_on_any_number_of_ranks() {
    let rng = &mut Rng::with_seed(7);
    let mut cases = vec![([1000; 3], 128, (7, 14), 1)];
    for _ in 0..150 {
        let (sizes, grid) =
            ([(); 3].map(|()| [0, 1, 300, 1000, 5000, 40_000][rng.usize(..6)]), (rng.usize(1..20), rng.usize(1..30)));
        cases.push((sizes, [1, 32, 128, 2000][rng.usize(..4)], grid, [1, 4, 7, 128][rng.usize(..4)]));
    }
    for (sizes, block, (rows, cols), per_node) in cases {
        let problem = crate::planner::cyclic(sizes, Op::Plain, block, &cogemm::Grid::new(rows, cols));
        let planner = cogemm::Planner::new(rows * cols).ranks_per_node(per_node);
        let (_, flags) = in_mode(0, || {
            let native = planner.plan_native(cogemm::Kind::F64, sizes);
            [planner.plan(&problem), planner.gpu_memory(1 << 30).plan(&problem), native]
                .map(|plan| plan.unwrap().prediction())
        });
        assert_eq!(flags, 0, "{sizes:?} in blocks of {block} on {rows} x {cols}, {per_node} a node");
    }
}

#[test]
fn no_plan_for_a_triangle_raises_a_flag() {
    for seed in 0..24 {
        let recipe = random::recipe(&mut Rng::with_seed(seed), 6).to_string();
        on_threads(6, options(&[("plan", &recipe), ("threads", "1")]), |context| {
            raises_no_flag::<f64>(context, &mut Rng::with_seed(seed), 3)
        });
    }
}

#[test]
fn worker_threads_flush_to_zero_whenever_their_caller_does() {
    on_threads(1, options(&[("kernel", "builtin"), ("threads", "2")]), |context| {
        let make = |shape, value: f64| Matrix::from_fn(context, &Layout::on_rank(shape, 0), |_, _| value).unwrap();
        let (tiny, small, large) = (make((64, 2000), 1e-300), make((64, 64), 1e-15), make((64, 64), 1e15));
        for mode in [0, FLUSH_TO_ZERO, 0] {
            let (mut product, mut solution) = (tiny.clone(), tiny.clone());
            let run = || {
                context.gemm(1.0, &small, &tiny, 0.0, &mut product)?;
                context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &large, &mut solution)
            };
            in_mode(mode, run).0.unwrap();
            for result in [product, solution] {
                assert!(result.entries().all(|(i, _, value)| i > 0 || (value == 0.0) == (mode == FLUSH_TO_ZERO)));
            }
        }
    });
}

/// Kernels have a path for each remainder of their tiles, and work on lanes past the edge in some.
#[test]
fn the_built_in_kernel_raises_no_flag_at_any_edge() {
    fn edges<T: Scalar>(context: &mut Context) {
        let (one, rng) = (T::narrow(1.0.into()), &mut Rng::with_seed(1));
        let on_rank = |n: usize| Layout::on_rank((n, n), 0);
        let ones = Matrix::from_fn(context, &on_rank(70), |_, _| one).unwrap();
        for _ in 0..300 {
            let [m, n, k] = [(); 3].map(|()| [1, rng.usize(1..17), rng.usize(1..70), rng.usize(1..70)][rng.usize(..4)]);
            let ([op_a, op_b], adds) = ([(); 2].map(|()| OPS[rng.usize(..3)]), rng.bool());
            // Each operand is a window among signalling NaNs.
            let [mut a, mut b, mut c] = [(); 3].map(|()| signalling::<T>(context, &on_rank(72)));
            let stored = |op: Op, shape: (usize, usize)| if op.transposes() { (shape.1, shape.0) } else { shape };
            for (x, (rows, cols)) in [
                (&mut a, stored(op_a, (m, k))),
                (&mut b, stored(op_b, (k, n))),
                (&mut c, if adds { (m, n) } else { (0, 0) }),
            ] {
                context
                    .redistribute(
                        ones.view().sub(0..rows, 0..cols).unwrap(),
                        x.view_mut().sub(1..1 + rows, 1..1 + cols).unwrap(),
                    )
                    .unwrap();
            }
            let (a, b) = (a.op(op_a).sub(1..1 + m, 1..1 + k).unwrap(), b.op(op_b).sub(1..1 + k, 1..1 + n).unwrap());
            let (c, beta) = (c.view_mut().sub(1..1 + m, 1..1 + n).unwrap(), if adds { one } else { T::default() });
            let [nans, mut spoilt] = [(); 2].map(|()| signalling::<T>(context, &on_rank(72)));
            context.gemm(one, nans.op(op_a), nans.op(op_b), beta, &mut spoilt).unwrap();
            let outcome = in_mode(0, || context.gemm(one, a, b, beta, c));
            assert_eq!(outcome, (Ok(()), 0), "{} of {m} x {n} x {k} with {op_a:?}, {op_b:?} and {beta:?}", T::KIND);
        }
    }
    on_threads(1, options(&[("kernel", "builtin"), ("threads", "1")]), |context| {
        [edges::<f32>, edges::<f64>, edges::<Complex32>, edges::<Complex64>].map(|run| run(context))
    });
}

#[test]
fn a_matrix_that_is_not_positive_definite_raises_no_flag() {
    on_threads(2, Options::default(), |context| {
        for (bad, value) in [(0, -1.0), (13, 0.0), (170, -3.0)] {
            let diagonal = |i: usize| if i == bad { value } else { 2.0f32 };
            let mut a =
                Matrix::from_fn(context, &square(200, 8, 2), |i, j| if i == j { diagonal(i) } else { 0.0 }).unwrap();
            assert_eq!(in_mode(0, || context.potrf(Uplo::Lower, &mut a).is_err()), (true, 0));
        }
    });
}

#[test]
fn a_reduction_whose_result_is_in_range_raises_no_flag() {
    on_threads(2, Options::default(), |context| {
        let (layout, huge) = (Layout::column_slabs((4, 4), 2).unwrap(), 2f64.powi(1023));
        let diagonal =
            |values: [f64; 4]| Matrix::from_fn(context, &layout, |i, j| if i == j { values[i] } else { 0.0 }).unwrap();
        let [large, cancelling, ones] =
            [[0.375 * huge, 0.0, 0.5 * huge, 0.0], [huge, huge, -huge, -huge / 2.0], [1.0; 4]].map(diagonal);
        for mode in [0, FLUSH_TO_ZERO] {
            assert_eq!(in_mode(mode, || context.norm(&large)), (Ok(0.625 * huge), 0));
            assert_eq!(in_mode(mode, || context.trace(&cancelling)), (Ok(huge / 2.0), 0));
            assert_eq!(in_mode(mode, || context.dot(&cancelling, &ones)), (Ok(huge / 2.0), 0));
        }
    });
}

#[test]
fn complex_division_is_right_at_any_scale_with_or_without_flush_to_zero() {
    fn divisions<T: Scalar>(context: &mut Context) {
        let (most, tolerance) = if is_single::<T>() { (120, 1e-6) } else { (1016, 1e-15) };
        let quotients = [(0.8, 0.8), (1.9, -1.9), (-1.0, 0.125), (0.25, 1.5), (0.0, -1.0), (1.5, 0.0)];
        for ((re, im), power) in
            quotients.into_iter().flat_map(|d| [-most, -most / 2, 0, most / 2, most].map(|power| (d, power)))
        {
            let (d, scale, one) = (Complex64::new(re, im), 2f64.powi(power), T::narrow(1.0.into()));
            let single = |context: &Context, value: Complex64| {
                Matrix::from_fn(context, &Layout::on_rank((1, 1), 0), |_, _| T::narrow(value)).unwrap()
            };
            for mode in [0, FLUSH_TO_ZERO] {
                let [mut t, mut x] = [d * scale, scale.into()].map(|value| single(context, value));
                let outcome = in_mode(mode, || {
                    context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, one, &t, &mut x)?;
                    context.trtri(Uplo::Upper, Diag::NonUnit, &mut t)
                });
                assert_eq!(outcome, (Ok(()), 0));
                for found in [x.local()[0].widen(), t.local()[0].widen() * scale] {
                    assert!((found * d - 1.0).norm() < tolerance, "{}: 1 / {d} at 2^{power} is {found}", T::KIND);
                }
            }
        }
    }
    on_threads(1, Options::default(), |context| {
        [divisions::<Complex32>, divisions::<Complex64>].map(|run| run(context))
    });
}

/// Another rounding mode stands in for a processor without FMA.
fn as_unlike_rank<R>(context: &mut Context, body: impl FnOnce(&mut Context) -> R) -> R {
    in_mode(if context.rank() == 1 { ROUND_TO_ZERO } else { 0 }, || body(context)).0
}

#[test]
fn a_rank_that_rounds_differently_does_not_spoil_a_factor() {
    on_threads(4, Options::default(), |context| {
        for (n, uplo) in [(120, Uplo::Lower), (300, Uplo::Upper)] {
            let mut a = Matrix::from_fn(context, &square(n, 8, 4), gaussian).unwrap();
            as_unlike_rank(context, |context| context.potrf(uplo, &mut a)).unwrap();
            let residual = cholesky_residual(&whole(context, &a), uplo, n, |i, j| gaussian(i, j).into());
            assert!(residual < 1e-14, "order {n}: {residual:e}");
        }
    });
}

#[test]
fn the_copies_of_a_replicated_result_are_equal_although_ranks_round_differently() {
    let results = on_threads(2, Options::default(), |context| {
        let layout = Layout::replicated((40, 40), 2).unwrap();
        let make = || Matrix::from_fn(context, &layout, |i, j| gaussian(i, j) + f64::from(i == j)).unwrap();
        let (t, mut x) = (make(), [(); 6].map(|()| make()));
        as_unlike_rank(context, |context| {
            context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut x[0])?;
            context.trmm(Side::Right, Uplo::Upper, Diag::NonUnit, 1.0, &t, &mut x[1])?;
            context.potrf(Uplo::Lower, &mut x[2])?;
            context.trtri(Uplo::Upper, Diag::NonUnit, &mut x[3])?;
            context.lauum(Uplo::Lower, &mut x[4])?;
            context.gemm(1.0, &t, &t, 0.0, &mut x[5])
        })
        .unwrap();
        x.map(Matrix::into_local)
    });
    for (routine, (first, second)) in results[0].iter().zip(&results[1]).enumerate() {
        assert!(first == second, "routine {routine}");
    }
}
