mod routines;

use num_complex::{Complex32, Complex64};

use super::powers::{random, scale};
use super::*;
use crate::data::error::Error;
use crate::data::routine::Routine;
use crate::{Context, Cyclic, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar};

type Change = fn(Complex64) -> Complex64;

/// A product on four ranks, whose result can be damaged before it is checked.
#[derive(Clone, Copy)]
struct ProductTrial<'a> {
    sizes: [usize; 3],
    alpha: Complex64,
    beta: Complex64,
    op: Op,
    replicated: bool,
    /// Changes element (i, j) of op(A), B or C.
    input: &'a (dyn Fn(usize, usize, usize, Complex64) -> Complex64 + Sync),
    /// The element of the result to change, and how. Of several copies, only rank 3's is.
    damage: Option<([usize; 2], Change)>,
}

const PLAIN: ProductTrial = ProductTrial {
    sizes: [23, 19, 31],
    alpha: Complex64::new(0.7, -0.2),
    beta: Complex64::new(-1.3, 0.4),
    op: Op::Plain,
    replicated: false,
    input: &|_, _, _, value| value,
    damage: None,
};

impl ProductTrial<'_> {
    fn run<T: Scalar>(self) -> Result<CheckVerdict> {
        let ([m, n, k], op) = (self.sizes, self.op);
        let verdicts = Context::on_threads(4, Options::default(), |context| {
            let [a, b, mut c] =
                [(0, op, [m, k]), (1, Op::Plain, [k, n]), (2, Op::Plain, [m, n])].map(|(x, op, shape)| {
                    let [rows, cols] = op.orient(shape).map(|len| Cyclic::new(len, 3 + x).first(2));
                    let [rows, cols] = [rows, cols].map(|axis| if self.replicated { axis.replicated() } else { axis });
                    let element = |i: usize, j: usize| {
                        let [i, j] = op.orient([i, j]);
                        let value =
                            Complex64::new(random(x as u64 + 10, i * 99 + j), random(x as u64 + 20, i * 99 + j));
                        T::narrow((self.input)(x, i, j, value))
                    };
                    Matrix::from_fn(context, &Layout::cyclic(rows, cols, &Grid::new(2, 2)).unwrap(), element).unwrap()
                });
            let (alpha, beta) = (T::narrow(self.alpha), T::narrow(self.beta));
            let with_call = |c: &Matrix<T>, work: &mut dyn FnMut(&Call)| {
                let views = [&a.op(op).view, &b.view().view, &c.view().view];
                work(&Call::new(Routine::Gemm, alpha, beta, views));
            };
            let (mut check, mut verdict) = (None, Err(Error::PeerFailed));
            with_call(&c, &mut |call| check = Check::before(&mut *context.engine.transport, call, 1).ok());
            context.gemm(alpha, a.op(op), &b, beta, &mut c).unwrap();
            if let Some((place, change)) = self.damage.filter(|_| !self.replicated || context.rank() == 3) {
                let index = c.entries().position(|(i, j, _)| [i, j] == place);
                index.into_iter().for_each(|index| c.local_mut()[index] = T::narrow(change(c.local()[index].widen())));
            }
            with_call(&c, &mut |call| {
                verdict = check.take().unwrap().after(&mut *context.engine.transport, call, true)
            });
            verdict
        })?;
        assert!(verdicts.iter().all(|verdict| *verdict == verdicts[0]), "the ranks disagree: {verdicts:?}");
        verdicts[0].clone()
    }

    fn in_all_types(self) -> [Result<CheckVerdict>; 4] {
        [self.run::<f32>(), self.run::<f64>(), self.run::<Complex32>(), self.run::<Complex64>()]
    }

    fn damaged(self, place: [usize; 2], change: Change) -> Self {
        ProductTrial { damage: Some((place, change)), ..self }
    }
}

#[track_caller]
fn assert_fails(verdict: &Result<CheckVerdict>, words: &str) {
    assert!(matches!(verdict, Err(Error::Verification(text)) if text.contains(words)), "{verdict:?}");
}

#[test]
fn one_wrong_element_is_caught_and_its_row_named() {
    for (op, replicated) in [(Op::Plain, false), (Op::Transpose, true), (Op::ConjTranspose, false)] {
        let trial = ProductTrial { op, replicated, ..PLAIN };
        assert_eq!(trial.in_all_types(), [const { Ok(CheckVerdict::Passed) }; 4]);
        for verdict in trial.damaged([17, 4], |value| value + 1.0).in_all_types() {
            assert_fails(&verdict, "1 of the 23 rows of C are wrong; row 17,");
        }
    }
    assert_fails(&PLAIN.damaged([0, 18], |value| value + 1e-8).run::<f64>(), "row 0,");
}

#[test]
fn a_fault_in_the_smallest_row_and_column_of_badly_scaled_input_is_caught() {
    let input = |x: usize, i: usize, j: usize, value: Complex64| {
        let (i, j) = (i as i32, j as i32);
        value * 10f64.powi([3 * i + 4 * j - 90, 5 * j - 4 * i, 3 * i + 5 * j - 90][x])
    };
    let trial = ProductTrial { input: &input, ..PLAIN };
    assert_eq!(trial.run::<Complex64>(), Ok(CheckVerdict::Passed));
    assert_fails(&trial.damaged([0, 0], |value| value * 1.000_001).run::<Complex64>(), "row 0,");
}

#[test]
fn no_scaling_raises_a_false_alarm() {
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let range = [30, 140, 1060][seed as usize % 3];
        let mut power = || if rng.bool() { rng.i32(-range..range * 9 / 10) } else { 0 };
        let (whole, alpha, beta) = ([power(), power(), power()], power(), power());
        let jitter = f64::from(range) * [0.0, 0.1, 1.0][seed as usize / 3 % 3];
        let input = |x: usize, i: usize, j: usize, value: Complex64| {
            scale(value, whole[x] + (jitter * (random(seed + x as u64, i * 99 + j).abs() - 1.8)) as i32)
        };
        let trial =
            ProductTrial { alpha: scale(PLAIN.alpha, alpha), beta: scale(PLAIN.beta, beta), input: &input, ..PLAIN };
        let verdicts = trial.in_all_types();
        assert!(
            verdicts.iter().all(|verdict| !matches!(verdict, Err(_) | Ok(CheckVerdict::Doubtful(_)))),
            "seed {seed}: {verdicts:?}"
        );
    }
}

#[test]
fn nan_passes_only_where_the_inputs_explain_it() {
    let nan = |_| Complex64::from(f64::NAN);
    let poisoned = |x: usize, i: usize, j: usize, value: Complex64| match (x, i, j) {
        (0, 2, 5) | (2, 9, 9) => f64::NAN.into(),
        (1, 7, 3) => f64::INFINITY.into(),
        _ => value,
    };
    let trial = ProductTrial { input: &poisoned, ..PLAIN };
    assert_eq!(trial.in_all_types(), [const { Ok(CheckVerdict::PassedInPart) }; 4]);
    assert_fails(&trial.damaged([9, 10], nan).run::<f64>(), "C(9, 10), counted from 0, is NaN");
    assert_fails(&trial.damaged([11, 10], |value| value + 1.0).run::<f64>(), "row 11,");
    assert_fails(&PLAIN.damaged([1, 1], |_| f64::INFINITY.into()).run::<f32>(), "C(1, 1), counted from 0, is inf");
}

#[test]
fn operands_that_a_call_must_not_read_explain_nothing() {
    let old_is_nan = |x: usize, _, _, value: Complex64| if x == 2 { f64::NAN.into() } else { value };
    let trial = ProductTrial { beta: Complex64::ZERO, input: &old_is_nan, ..PLAIN };
    assert_eq!(trial.run::<f64>(), Ok(CheckVerdict::Passed));
    assert_fails(&trial.damaged([4, 4], |_| f64::NAN.into()).run::<f64>(), "C(4, 4)");
    let factors_are_nan = |x: usize, _, _, value: Complex64| if x < 2 { f64::NAN.into() } else { value };
    let trial = ProductTrial { alpha: Complex64::ZERO, input: &factors_are_nan, ..PLAIN };
    assert_eq!(trial.run::<f64>(), Ok(CheckVerdict::Passed));
    assert_fails(&trial.damaged([4, 4], |value| value * 2.0).run::<f64>(), "row 4,");
}

#[test]
fn overflow_excuses_only_its_own_elements() {
    let huge = |x: usize, i: usize, j: usize, value: Complex64| match (x, i, j) {
        (0, 6, _) | (1, _, 8) => value * 1e200,
        _ => value,
    };
    let trial = ProductTrial { input: &huge, ..PLAIN };
    assert_eq!(trial.run::<f64>(), Ok(CheckVerdict::PassedInPart));
    assert_fails(&trial.damaged([6, 9], |_| f64::INFINITY.into()).run::<f64>(), "C(6, 9)");
}

#[test]
fn in_a_long_f32_sum_a_fault_within_the_worst_rounding_is_still_noticed() {
    let trial = ProductTrial { sizes: [4, 8, 50_000], ..PLAIN };
    assert_eq!(trial.run::<f32>(), Ok(CheckVerdict::Passed));
    assert_eq!(trial.damaged([2, 5], |value| value + 200.0).run::<f32>(), Ok(CheckVerdict::Doubtful(2)));
    assert_eq!(ProductTrial { input: &|_, _, _, _| 0.1.into(), ..trial }.run::<f32>(), Ok(CheckVerdict::Passed));
}

#[test]
fn a_view_that_one_rank_cannot_read_skips_the_check_on_all() {
    let layout = Layout::block_cyclic((4, 4), (2, 2), &Grid::new(1, 2)).unwrap();
    let verdicts = Context::on_threads(2, Options::default(), |context| {
        let (good, rank) = (Matrix::<f64>::zeros(context, &layout).unwrap(), context.rank());
        // SAFETY: no product runs, and the test is that the check reads neither.
        let bad = unsafe {
            let view = |ptr| MatRef::<f64>::from_raw_parts(&layout, rank, ptr, 4);
            [view(std::ptr::dangling()).on_device(std::ptr::null_mut()), view(std::ptr::null())]
        };
        bad.map(|bad| {
            let (good, b) = (good.view(), if rank == 1 { bad } else { good.view() });
            let views = [&good.view, &b.view, &good.view];
            let call = Call::new(Routine::Gemm, 1.0, 0.0, views);
            Check::before(&mut *context.engine.transport, &call, 1)?.after(&mut *context.engine.transport, &call, true)
        })
    });
    assert_eq!(verdicts.unwrap(), [const { [Ok(CheckVerdict::OnDevice), Ok(CheckVerdict::Unchecked)] }; 2]);
}

#[test]
fn interleaved_windows_of_one_array_pass() {
    let layout = Layout::on_rank((12, 12), 0);
    let outcomes = Context::on_threads(1, Options { verify: true, ..Options::default() }, |context| {
        let mut array: Vec<f64> = (0..144).map(|index| random(1, index)).collect();
        let start = array.as_mut_ptr();
        // SAFETY: the array holds the layout, and the three windows have no element in common.
        let (whole, c) =
            unsafe { (MatRef::from_raw_parts(&layout, 0, start, 12), MatMut::from_raw_parts(&layout, 0, start, 12)) };
        context.gemm(-1.0, whole.clone().sub(4..12, 0..4)?, whole.sub(0..4, 4..12)?, 1.0, c.sub(4..12, 4..12)?)
    });
    assert_eq!(outcomes, Ok(vec![Ok(())]));
}
