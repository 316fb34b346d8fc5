//! Level 3, Gram products and the Cholesky family, against their definitions.
//!
//! Whatever a routine must not read is NaN, and must be NaN afterwards.

use cogemm::{Complex32, Complex64, Context, Diag, Error, Form, Grid, Layout, Matrix, Op, Options, Scalar, Side, Uplo};
use fastrand::Rng;

use crate::cases::{OPS, entry, first_wrong};
use crate::orders::ORDERS;
use crate::{in_nodes, on_threads, options, random, square};

/// The number of `trmm` and `trsm` in [`one_call`].
const TRIANGULAR: usize = 3;
const NAN: Complex64 = Complex64::new(f64::NAN, f64::NAN);

/// A whole matrix, column-major.
#[derive(Clone)]
struct Dense(usize, usize, Vec<Complex64>);

impl Dense {
    fn new(rows: usize, cols: usize, at: impl Fn(usize, usize) -> Complex64) -> Dense {
        Dense(rows, cols, (0..rows * cols).map(|index| at(index % rows, index / rows)).collect())
    }

    fn of<T: Scalar>(seed: usize, rows: usize, cols: usize) -> Dense {
        Dense::new(rows, cols, |i, j| entry::<T>(seed, i, j).widen())
    }

    /// A well-conditioned triangular matrix with a real diagonal.
    fn triangular<T: Scalar>(seed: usize, n: usize, uplo: Uplo, diag: Diag) -> Dense {
        let size = 0.125 / n.next_power_of_two() as f64;
        let diagonal = |i: usize| if diag == Diag::Unit { 1.0 } else { 1.0 + (i % 3) as f64 / 2.0 };
        Dense::new(n, n, |i, j| {
            if i == j {
                diagonal(i).into()
            } else {
                entry::<T>(seed, i, j).widen() * size * f64::from(stored(uplo, i, j))
            }
        })
    }

    fn at(&self, i: usize, j: usize) -> Complex64 {
        self.2[j * self.0 + i]
    }

    fn op(&self, op: Op) -> Dense {
        let turned = |i, j| if op == Op::ConjTranspose { self.at(j, i).conj() } else { self.at(j, i) };
        if op == Op::Plain { self.clone() } else { Dense::new(self.1, self.0, turned) }
    }

    fn times(&self, other: &Dense) -> Dense {
        Dense::new(self.0, other.1, |i, j| (0..self.1).map(|l| self.at(i, l) * other.at(l, j)).sum())
    }

    fn from(&self, side: Side, other: &Dense) -> Dense {
        if side == Side::Left { self.times(other) } else { other.times(self) }
    }

    fn plus(&self, alpha: Complex64, other: &Dense, beta: Complex64) -> Dense {
        Dense::new(self.0, self.1, |i, j| alpha * self.at(i, j) + beta * other.at(i, j))
    }

    /// What is stored of a triangle, with NaN elsewhere.
    fn only(&self, uplo: Uplo, diag: Diag) -> Dense {
        Dense::new(self.0, self.1, |i, j| {
            if stored(uplo, i, j) && (i != j || diag == Diag::NonUnit) { self.at(i, j) } else { NAN }
        })
    }

    fn with_spoilt_diagonal(&self, spoil: bool) -> Dense {
        Dense::new(self.0, self.1, |i, j| {
            if spoil && i == j { Complex64::new(self.at(i, j).re, f64::NAN) } else { self.at(i, j) }
        })
    }
}

fn stored(uplo: Uplo, i: usize, j: usize) -> bool {
    if uplo == Uplo::Upper { i <= j } else { i >= j }
}

fn spread<T: Scalar>(context: &Context, rng: &mut Rng, whole: &Dense) -> Matrix<T> {
    let layout = random::layout(rng, (whole.0, whole.1), context.ranks()).with_order(ORDERS[rng.clone().usize(..2)]);
    Matrix::from_fn(context, &layout, |i, j| T::narrow(whole.at(i, j))).unwrap()
}

#[track_caller]
fn assert_near<T: Scalar>(name: &str, found: &Matrix<T>, wanted: &Dense) {
    let largest = wanted.2.iter().map(|value| value.norm()).fold(1.0, f64::max);
    let tolerance = largest * if size_of::<T>() == 4 * (1 + usize::from(T::KIND.is_complex())) { 2e-5 } else { 1e-13 };
    for (i, j, value) in found.entries() {
        let (value, wanted) = (value.widen(), wanted.at(i, j));
        assert!(
            if wanted.is_nan() { value.is_nan() } else { (value - wanted).norm() <= tolerance },
            "{name} {}: ({i}, {j}) is {value}, not {wanted}",
            T::KIND
        );
    }
}

fn one_call<T: Scalar>(context: &mut Context, rng: &mut Rng, routine: usize, sizes: [usize; 2]) {
    let (side, uplo) = ([Side::Left, Side::Right][rng.usize(..2)], [Uplo::Upper, Uplo::Lower][rng.usize(..2)]);
    let [m, n] = if side == Side::Right && routine == TRIANGULAR { [sizes[1], sizes[0]] } else { sizes };
    let (diag, hermitian, order) =
        ([Diag::Unit, Diag::NonUnit][rng.usize(..2)], rng.bool(), if side == Side::Left { m } else { n });
    let [alpha, beta] = [(); 2].map(|()| {
        T::narrow(
            [Complex64::ZERO, Complex64::ONE, Complex64::new(-2.0, 0.5), Complex64::new(0.5, 1.0)][rng.usize(..4)],
        )
    });
    let ([x, y], one, half) = ([alpha, beta].map(T::widen), Complex64::ONE, Diag::NonUnit);
    let (mirror, adjoint) =
        (if hermitian { Op::ConjTranspose } else { Op::Transpose }, |a: &Dense| a.op(Op::ConjTranspose));
    let symmetric = |n: usize, mirror: Op| Dense::of::<T>(2, n, n).plus(one, &Dense::of::<T>(2, n, n).op(mirror), one);
    let unless_zero = |factor: Complex64, a: &Dense| {
        if factor == Complex64::ZERO { Dense::new(a.0, a.1, |_, _| NAN) } else { a.clone() }
    };
    let (b, spoil) = (Dense::of::<T>(1, m, n), hermitian && T::KIND.is_complex());
    let factor = Dense::triangular::<T>(0, m, uplo, half);
    let lower = if uplo == Uplo::Lower { factor.clone() } else { adjoint(&factor) };
    match routine {
        0 => {
            let (a, old) = (symmetric(order, mirror), Dense::of::<T>(3, m, n));
            let inputs = [a.with_spoilt_diagonal(spoil).only(uplo, half), b.clone()]
                .map(|it| spread::<T>(context, rng, &unless_zero(x, &it)));
            let mut c = spread(context, rng, &unless_zero(y, &old));
            let routine = if hermitian { Context::hemm } else { Context::symm };
            routine(context, side, uplo, alpha, &inputs[0], &inputs[1], beta, &mut c).unwrap();
            assert_near("symm", &c, &a.from(side, &b).plus(x, &old, y));
        }
        1 | 2 => {
            let (op, other, old) = ([Op::Plain, mirror][rng.usize(..2)], Dense::of::<T>(3, m, n), symmetric(m, mirror));
            let (x, y) =
                (if hermitian && routine == 1 { x.re.into() } else { x }, if hermitian { y.re.into() } else { y });
            let [a, second] = [&b, &other].map(|it| spread::<T>(context, rng, &unless_zero(x, it).op(op)));
            let mut c =
                spread(context, rng, &unless_zero(y, &old.with_spoilt_diagonal(spoil && y != one)).only(uplo, half));
            let (a, second) = (a.op(op), second.op(op));
            match (routine, hermitian) {
                (1, false) => context.syrk(uplo, alpha, a, beta, &mut c),
                (1, true) => context.herk(uplo, x.re, a, y.re, &mut c),
                (_, false) => context.syr2k(uplo, alpha, a, second, beta, &mut c),
                (_, true) => context.her2k(uplo, alpha, a, second, y.re, &mut c),
            }
            .unwrap();
            let term = b.times(&if routine == 1 { &b } else { &other }.op(mirror)).plus(x, &old, Complex64::ZERO);
            let terms = term.plus(one, &term.op(mirror), f64::from(routine == 2).into());
            assert_near("syrk or syr2k", &c, &terms.plus(one, &old, y).only(uplo, half));
        }
        3 | 4 => {
            let (t, op) = (Dense::triangular::<T>(0, order, uplo, diag), OPS[rng.usize(..3)]);
            let (a, product) =
                (spread::<T>(context, rng, &unless_zero(x, &t.only(uplo, diag))), t.op(op).from(side, &b));
            let (given, wanted) = if routine == 3 { (&b, &product) } else { (&product, &b) };
            let mut c = spread(context, rng, &unless_zero(x, given));
            let apply = if routine == 3 { Context::trmm } else { Context::trsm };
            apply(context, side, uplo, diag, alpha, a.op(op), &mut c).unwrap();
            assert_near("trmm or trsm", &c, &wanted.plus(x, wanted, Complex64::ZERO));
        }
        5 => {
            let whole = lower.times(&adjoint(&lower));
            let mut a = spread::<T>(context, rng, &whole.with_spoilt_diagonal(spoil).only(uplo, half));
            context.potrf(uplo, &mut a).unwrap();
            assert_near("potrf", &a, &factor.only(uplo, half));
            context.potri(uplo, &mut a).unwrap();
            let mut identity = spread::<T>(context, rng, &Dense::new(m, m, |_, _| NAN));
            let whole = spread::<T>(context, rng, &whole);
            context.hemm(side, uplo, T::narrow(one), &a, &whole, T::default(), &mut identity).unwrap();
            assert_near("potri", &identity, &Dense::new(m, m, |i, j| f64::from(i == j).into()));
        }
        6 => {
            let t = Dense::triangular::<T>(0, m, uplo, diag);
            let (mut a, mut identity) = (spread::<T>(context, rng, &t.only(uplo, diag)), spread::<T>(context, rng, &t));
            context.trtri(uplo, diag, &mut a).unwrap();
            context.trmm(side, uplo, diag, T::narrow(one), &a, &mut identity).unwrap();
            assert_near("trtri", &identity, &Dense::new(m, m, |i, j| f64::from(i == j).into()));
            assert!(
                a.entries()
                    .all(|(i, j, value)| value.widen().is_nan() != (stored(uplo, i, j) && (i != j || diag == half)))
            );
            let mut a = spread::<T>(context, rng, &factor.only(uplo, half));
            context.lauum(uplo, &mut a).unwrap();
            assert_near("lauum", &a, &adjoint(&lower).times(&lower).only(uplo, half));
        }
        _ => {
            let (form, plain) = ([Form::Inverse, Form::Product][rng.usize(..2)], symmetric(m, Op::ConjTranspose));
            let left = if form == Form::Inverse { lower } else { adjoint(&lower) };
            let wrapped = left.times(&plain).times(&adjoint(&left));
            let (given, wanted) = if form == Form::Inverse { (wrapped, plain) } else { (plain, wrapped) };
            let [mut a, b] = [given, factor].map(|it| spread::<T>(context, rng, &it.only(uplo, half)));
            context.hegst(form, uplo, &mut a, &b).unwrap();
            assert_near("hegst", &a, &wanted.only(uplo, half));
        }
    }
}

fn calls(context: &mut Context, seed: u64, count: usize, longest: usize) {
    let rng = &mut Rng::with_seed(seed);
    for routine in (0..8).cycle().take(count) {
        let sizes = [(); 2].map(|()| if rng.u8(..12) == 0 { rng.usize(..2) } else { rng.usize(1..longest) });
        in_any_type(context, rng, routine, sizes);
    }
}

fn in_any_type(context: &mut Context, rng: &mut Rng, routine: usize, sizes: [usize; 2]) {
    let types = [one_call::<f32>, one_call::<f64>, one_call::<Complex32>, one_call::<Complex64>];
    types[rng.usize(..4)](context, rng, routine, sizes);
}

/// Slow links make panels low. A call that goes by panels alone plans no product.
#[test]
fn routines_by_panels_are_right_on_any_layouts_and_nodes() {
    for (seed, nodes) in
        [&[0, 0, 1, 1][..], &[0, 1, 2, 3], &[0, 1, 0, 1, 2, 2], &[0, 0, 1, 1, 2, 2, 3, 3, 4]].into_iter().enumerate()
    {
        let settings = [("max_memory", ["1G", "3M"][seed % 2]), ("network", "1MB"), ("count_limit", "5000")];
        let by_panels = in_nodes(nodes, options(&settings), |context| {
            let rng = &mut Rng::with_seed(seed as u64);
            let mut is_by_panels = |routine: usize, wide: usize| {
                let (before, sizes) = (context.stats().plans_made, [rng.usize(40..120), wide + rng.usize(20..80)]);
                in_any_type(context, rng, routine, sizes);
                context.stats().plans_made == before
            };
            // So many right-hand sides stay where they are.
            let calls = (TRIANGULAR..8).map(|routine| (routine, 0)).chain([(TRIANGULAR, 64 * nodes.len()); 2]);
            calls.cycle().take(42).filter(|&(routine, wide)| is_by_panels(routine, wide)).count()
        });
        assert!(by_panels[0] >= 10, "{by_panels:?}");
    }
}

#[test]
fn every_routine_is_right_on_any_layouts_and_nodes() {
    // The least budget makes blocks so small that these sizes recurse.
    for (seed, ranks) in (0..18).zip([1, 2, 3, 4, 6, 7].into_iter().cycle()) {
        let budget = if seed < 12 { "64K" } else { "1G" };
        in_nodes(
            &random::nodes(&mut Rng::with_seed(seed), ranks),
            options(&[("max_memory", budget), ("network", "10MB"), ("verify", if seed < 12 { "off" } else { "on" })]),
            |context| {
                calls(context, seed, 24, 90);
                assert!(seed >= 12 || context.stats().peak_bytes_held <= 64 << 10);
            },
        );
    }
    // Small calls that come again run from stored steps.
    on_threads(4, Options::default(), |context| (0..12).for_each(|round| calls(context, round / 3, 8, 40)));
    on_threads(2, options(&[("threads", "2")]), |context| calls(context, 99, 8, 330));
}

/// Local kernels have a path for each vector width and remainder.
#[test]
fn an_update_and_a_factorisation_of_every_small_order_keep_to_their_triangle() {
    fn orders<T: Scalar>(context: &mut Context) {
        for (n, uplo) in (1..35).chain(65..78).flat_map(|n| [(n, Uplo::Upper), (n, Uplo::Lower)]) {
            let factor = Dense::triangular::<T>(0, n, uplo, Diag::NonUnit);
            let lower = if uplo == Uplo::Lower { factor.clone() } else { factor.op(Op::ConjTranspose) };
            let square = lower.times(&lower.op(Op::ConjTranspose));
            let layout = Layout::on_rank((n, n), 0);
            let a = Matrix::from_fn(context, &layout, |i, j| T::narrow(lower.at(i, j))).unwrap();
            let mut c = Matrix::from_fn(context, &layout, |_, _| T::narrow(NAN)).unwrap();
            context.herk(uplo, 1.0, &a, 0.0, &mut c).unwrap();
            assert_near("herk", &c, &square.only(uplo, Diag::NonUnit));
            context.potrf(uplo, &mut c).unwrap();
            assert_near("potrf", &c, &factor.only(uplo, Diag::NonUnit));
        }
    }
    on_threads(1, Options::default(), |context| {
        [orders::<f32>, orders::<f64>, orders::<Complex32>, orders::<Complex64>].map(|run| run(context))
    });
}

#[test]
fn a_failed_factorisation_or_inversion_gives_all_ranks_the_same_order() {
    // Panels are the blocks themselves if those are long.
    for (budget, uplo, nodes, block) in [
        ("64K", Uplo::Upper, [0; 4], 8),
        ("1G", Uplo::Lower, [0; 4], 8),
        ("1G", Uplo::Upper, [0, 1, 2, 3], 8),
        ("1G", Uplo::Lower, [0, 1, 2, 3], 32),
        ("1G", Uplo::Upper, [0; 4], 64),
    ] {
        in_nodes(&nodes, options(&[("max_memory", budget), ("network", "1MB")]), |context| {
            for (bad, value) in [(0, 0.0), (37, -1.0), (199, f64::NAN)] {
                let with = |value: f64| {
                    Matrix::from_fn(context, &square(200, block, 4), |i, j| {
                        if i != j {
                            0.001
                        } else if i < bad {
                            2.0
                        } else {
                            value
                        }
                    })
                    .unwrap()
                };
                let (mut indefinite, mut singular, before) = (with(value), with(0.0), with(0.0));
                assert!(
                    matches!(context.potrf(uplo, &mut indefinite), Err(Error::NotPositiveDefinite { order, .. }) if order == bad + 1)
                );
                assert!(
                    matches!(context.potri(uplo, &mut singular), Err(Error::Singular { order, .. }) if order == bad + 1)
                );
                assert_eq!(singular, before);
                context.trtri(uplo, Diag::Unit, &mut singular).unwrap();
            }
        });
    }
}

#[test]
fn bad_shapes_operations_and_budgets_are_named_and_change_nothing() {
    on_threads(2, options(&[("max_memory", "20K")]), |context| {
        let make =
            |rows, cols| Matrix::from_fn(context, &Layout::on_rank((rows, cols), 1), |_, _| Complex64::ONE).unwrap();
        let (a, mut wide, mut small, one) = (make(3, 3), make(3, 5), make(3, 3), Complex64::ONE);
        for (outcome, words) in [
            (
                context.trsm(Side::Right, Uplo::Lower, Diag::Unit, one, &a, &mut wide),
                "a: it is 3 x 3, but trsm needs 5 x 5",
            ),
            (context.potrf(Uplo::Lower, &mut wide), "a: it is 3 x 5, but potrf needs 3 x 3"),
            (
                context.herk(Uplo::Lower, 1.0, a.op(Op::Transpose), 1.0, &mut small),
                "herk does not take it with the operation T",
            ),
            (context.trsm(Side::Left, Uplo::Lower, Diag::Unit, one, &a, &mut wide), "needs at least 65536 bytes"),
        ] {
            assert!(outcome.as_ref().unwrap_err().to_string().contains(words), "{outcome:?}");
        }
        first_wrong(&wide, |_, _| one).unwrap();
    });
}

#[test]
fn a_gram_product_is_exact_and_needs_one_array_on_all_ranks() {
    let layout = |rows, cols| Layout::block_cyclic((rows, cols), (16, 16), &Grid::new(2, 1)).unwrap();
    let whole = Dense::of::<Complex64>(0, 260, 200);
    let wanted = [Op::Transpose, Op::ConjTranspose].map(|op| (op, whole.op(op).times(&whole)));
    on_threads(2, options(&[("max_memory", "900K")]), |context| {
        let a = Matrix::from_fn(context, &layout(260, 200), |i, j| whole.at(i, j)).unwrap();
        for ((op, product), [alpha, beta]) in wanted.iter().flat_map(|it| {
            [[2.0.into(), 0.0.into()], [Complex64::I, 0.0.into()], [Complex64::I; 2]].map(|factors| (it, factors))
        }) {
            // One rank with an array of its own is enough to rule the short cut out.
            let twin = a.clone();
            let messages = [&a, if context.rank() == 1 { &twin } else { &a }].map(|b| {
                let (mut c, before) =
                    (Matrix::from_fn(context, &layout(200, 200), |i, j| entry(1, i, j)).unwrap(), context.stats());
                context.gemm(alpha, a.op(*op), b, beta, &mut c).unwrap();
                first_wrong(&c, |i, j| alpha * product.at(i, j) + beta * entry::<Complex64>(1, i, j)).unwrap();
                context.stats().messages_sent - before.messages_sent
            });
            assert_ne!(messages[0], messages[1], "both took the same way");
        }
    });
}

#[test]
fn substitution_is_backward_stable_however_ill_conditioned_the_matrix() {
    // Each row nearly cancels the one before, so the condition number is about 10¹⁴.
    let n = 300;
    let lower = Dense::new(n, n, |i, j| {
        if i == j {
            1.0
        } else if i > j {
            -0.052 * (1.5 + ((i * 7 + j) as f64).sin() / 2.0) * 1.3
        } else {
            0.0
        }
        .into()
    });
    let sides = lower.times(&Dense::new(n, 40, |i, j| ((i * j) as f64).cos().into()));
    on_threads(4, Options::default(), |context| {
        let make = |it: &Dense| {
            Matrix::from_fn(context, &Layout::block_cyclic((it.0, it.1), (8, 8), &Grid::new(2, 2)).unwrap(), |i, j| {
                it.at(i, j).re
            })
            .unwrap()
        };
        let (t, mut x) = (make(&lower), make(&sides));
        context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut x).unwrap();
        context.trmm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &t, &mut x).unwrap();
        assert_near("the residual", &x, &sides);
    });
}
