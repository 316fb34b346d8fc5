//! Level 3 and the Cholesky family. Whatever a routine must not read holds NaN.

use num_complex::{Complex32, Complex64};

use super::{Change, assert_fails};
use crate::data::call::Call;
use crate::data::error::Result;
use crate::data::routine::Routine::{self, *};
use crate::data::routine::Symmetry::{Hermitian, Symmetric};
use crate::system::observe::verify::powers::random;
use crate::system::observe::verify::{Check, CheckVerdict};
use crate::{
    Context, Cyclic, Diag, Form, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Scalar, Side, Uplo, level3,
};

/// Each routine with each of its choices.
fn routines() -> Vec<(Routine, Uplo, Op)> {
    let mut all = Vec::new();
    for uplo in [Uplo::Lower, Uplo::Upper] {
        let mut add = |routine: Routine, ops: &[Op]| all.extend(ops.iter().map(|&op| (routine, uplo, op)));
        for symmetry in [Symmetric, Hermitian] {
            add(Syrk(symmetry, uplo), &[Op::Plain, symmetry.mirror()]);
            add(Syr2k(symmetry, uplo), &[Op::Plain, symmetry.mirror()]);
            add(Symm(symmetry, Side::Left, uplo), &[Op::Plain]);
            add(Symm(symmetry, Side::Right, uplo), &[Op::Plain]);
        }
        for diag in [Diag::NonUnit, Diag::Unit] {
            for side in [Side::Left, Side::Right] {
                add(Trmm(side, uplo, diag), &[Op::Plain, Op::Transpose, Op::ConjTranspose]);
                add(Trsm(side, uplo, diag), &[Op::Plain, Op::Transpose, Op::ConjTranspose]);
            }
            add(Trtri(uplo, diag), &[Op::Plain]);
        }
        for routine in [Potrf(uplo), Potri(uplo), Lauum(uplo), Hegst(Form::Inverse, uplo), Hegst(Form::Product, uplo)] {
            add(routine, &[Op::Plain]);
        }
    }
    all
}

fn noise(seed: u64, i: usize, j: usize) -> Complex64 {
    Complex64::new(random(seed, i << 16 | j), random(seed + 50, i << 16 | j))
}

/// Element (i, j), where i ≥ j, of a triangular or positive definite input.
type Lower<'a> = &'a (dyn Fn(usize, usize) -> Complex64 + Sync);

fn dominant(i: usize, j: usize) -> Complex64 {
    if i == j { (1.0 + random(3, i).abs()).into() } else { noise(4, i, j) * 0.01 }
}

/// A call on two ranks, whose result can be damaged before it is checked.
#[derive(Clone, Copy)]
struct RoutineTrial<'a> {
    call: (Routine, Uplo, Op),
    order: usize,
    lower: Lower<'a>,
    /// The triangular input is the Cholesky factor of `lower`.
    factorised: bool,
    /// Changes the result's element (5, 2), or (2, 5) of an upper triangle.
    damage: Option<Change>,
}

impl RoutineTrial<'_> {
    fn of(call: (Routine, Uplo, Op)) -> Self {
        RoutineTrial { call, order: 13, lower: &dominant, factorised: false, damage: None }
    }

    fn run<T: Scalar>(self) -> Result<CheckVerdict> {
        let ((routine, uplo, op), n) = (self.call, self.order);
        let unit = matches!(routine, Trmm(.., Diag::Unit) | Trsm(.., Diag::Unit) | Trtri(_, Diag::Unit));
        let verdicts = Context::on_threads(2, Options::default(), |context| {
            let make = |context: &Context, [rows, cols]: [usize; 2], element: &dyn Fn(usize, usize) -> Complex64| {
                let layout = Layout::cyclic(Cyclic::new(rows, 3), Cyclic::new(cols, 4).first(1), &Grid::new(2, 1));
                Matrix::from_fn(context, &layout.unwrap(), |i, j| T::narrow(element(i, j))).unwrap()
            };
            let triangle = |context: &Context, lower: Lower| {
                make(context, [n, n], &|i, j| match uplo {
                    _ if i == j && unit => f64::NAN.into(),
                    Uplo::Lower if i >= j => lower(i, j),
                    Uplo::Upper if i <= j => lower(j, i).conj(),
                    _ => f64::NAN.into(),
                })
            };
            let mut factor = triangle(context, self.lower);
            if self.factorised && !unit && !matches!(routine, Potrf(_)) {
                context.potrf(uplo, &mut factor)?;
            }
            let general = |seed: u64, shape| make(context, shape, &|i, j| noise(seed, i, j));
            let symmetric = triangle(context, &|i, j| noise(7, i, j));
            let beside = |side: Side| if side == Side::Left { [n, 9] } else { [9, n] };
            let (alpha, beta) = (Complex64::new(0.7, -0.2), Complex64::new(-1.3, 0.4));
            let ([a, b, mut c], alpha, beta) = match routine {
                Symm(_, side, _) => ([symmetric, general(8, beside(side)), general(9, beside(side))], alpha, beta),
                Syrk(symmetry, _) | Syr2k(symmetry, _) => {
                    let real = |factor: Complex64| if symmetry == Hermitian { factor.re.into() } else { factor };
                    let (shape, alpha) =
                        (op.orient([n, 9]), if matches!(routine, Syrk(..)) { real(alpha) } else { alpha });
                    let b = general(if matches!(routine, Syrk(..)) { 8 } else { 9 }, shape);
                    ([general(8, shape), b, symmetric], alpha, real(beta))
                }
                Trmm(side, ..) | Trsm(side, ..) => {
                    ([factor.clone(), factor, general(8, beside(side))], alpha, Complex64::ZERO)
                }
                Hegst(..) => ([factor.clone(), factor, symmetric], Complex64::ONE, Complex64::ZERO),
                _ => ([factor.clone(), factor.clone(), factor], Complex64::ONE, Complex64::ZERO),
            };
            let (a, b, written) = (a.op(op).view, b.op(op).view, c.view_mut().view);
            let views = if routine.inputs().is_empty() { [&written; 3] } else { [&a, &b, &written] };
            let call = &Call::new(routine, T::narrow(alpha), T::narrow(beta), views);
            let check = Check::before(&mut *context.engine.transport, call, 1)?;
            level3::run(&mut context.engine, call, Ok(()))?;
            let place = if uplo == Uplo::Lower { (5, 2) } else { (2, 5) };
            if let Some((index, change)) = c.entries().position(|(i, j, _)| (i, j) == place).zip(self.damage) {
                // SAFETY: the rank's one array has this element, and nothing else is using it.
                let element = unsafe { &mut *written.arrays[0].ptr.cast::<T>().add(index) };
                *element = T::narrow(change(element.widen()));
            }
            check.after(&mut *context.engine.transport, call, true)
        })?;
        assert_eq!(verdicts[0], verdicts[1], "{:?}", self.call);
        verdicts[0].clone()
    }

    fn damaged(self, change: Change) -> Self {
        RoutineTrial { damage: Some(change), ..self }
    }
}

#[test]
fn every_routine_passes_and_one_wrong_element_fails_it() {
    for call in routines() {
        let trial = RoutineTrial::of(call);
        let verdicts = [trial.run::<f32>(), trial.run::<f64>(), trial.run::<Complex32>(), trial.run::<Complex64>()];
        assert_eq!(verdicts, [const { Ok(CheckVerdict::Passed) }; 4], "{call:?}");
        assert_fails(&trial.damaged(|value| value + 0.05).run::<f32>(), "times what rounding allows");
        assert_fails(
            &trial.damaged(|value| value + Complex64::I * 1e-9).run::<Complex64>(),
            "times what rounding allows",
        );
    }
}

#[test]
fn nan_in_the_result_of_any_routine_fails() {
    for call in routines().into_iter().filter(|call| call.2 == Op::Plain) {
        let trial = RoutineTrial::of(call).damaged(|_| f64::NAN.into());
        let place = if call.1 == Uplo::Lower { "(5, 2)" } else { "(2, 5)" };
        for verdict in [trial.run::<f32>(), trial.run::<f64>(), trial.run::<Complex32>(), trial.run::<Complex64>()] {
            assert_fails(&verdict, &format!("{place}, counted from 0, is NaN"));
        }
    }
}

#[test]
fn neither_a_bad_condition_nor_bad_scaling_excuses_nan_where_nothing_can_overflow() {
    let graded = |i: usize, j: usize| dominant(i, j) * 10f64.powi((i % 7 + j % 7) as i32 * 10 - 60);
    for call in solvers().filter(|call| call.2 == Op::Plain) {
        // The larger order has more than one band of the substitution.
        for (order, lower) in [(300, &smooth(1e-10) as Lower), (30, &graded)] {
            let is_unit = matches!(call.0, Trsm(.., Diag::Unit) | Trtri(_, Diag::Unit));
            let trial = RoutineTrial { order, lower, factorised: true, ..RoutineTrial::of(call) };
            if !is_unit {
                assert_fails(&trial.damaged(|_| f64::NAN.into()).run::<f64>(), "which the inputs do not explain");
            }
        }
    }
}

#[test]
fn an_inverse_that_truly_overflows_is_skipped() {
    // The inverse's elements grow by half from row to row, and so pass the range of f32 after 220 rows.
    let growing = |i: usize, j: usize| Complex64::from(if i == j { 1.0 } else { -0.5 });
    for uplo in [Uplo::Lower, Uplo::Upper] {
        for routine in [Trtri(uplo, Diag::NonUnit), Potri(uplo), Hegst(Form::Inverse, uplo)] {
            let trial = RoutineTrial { order: 270, lower: &growing, ..RoutineTrial::of((routine, uplo, Op::Plain)) };
            assert_eq!(trial.run::<f32>(), Ok(CheckVerdict::Unchecked), "{routine}");
        }
    }
}

/// A Gaussian kernel plus a small shift, whose condition number is about 10 over that shift.
fn smooth(shift: f64) -> impl Fn(usize, usize) -> Complex64 + Sync {
    move |i, j| ((-((i - j) as f64 / 6.0).powi(2)).exp() + if i == j { shift } else { 0.0 }).into()
}

fn solvers() -> impl Iterator<Item = (Routine, Uplo, Op)> {
    let solves = |routine| matches!(routine, Trsm(..) | Potrf(_) | Potri(_) | Trtri(..) | Hegst(..));
    routines().into_iter().filter(move |call| solves(call.0) && call.2 != Op::Transpose)
}

#[test]
fn neither_a_bad_condition_nor_bad_scaling_raises_a_false_alarm() {
    let graded = |i: usize, j: usize| dominant(i, j) * 10f64.powi((i % 7 + j % 7) as i32 * 2 - 12);
    // A random triangle's condition number grows exponentially, until its inverse overflows.
    let wild = |i: usize, j: usize| noise(5, i, j) * if i == j { 0.5 } else { 1.0 };
    let tiny = |i: usize, j: usize| dominant(i, j) * 1e-37;
    let singular = |i: usize, j: usize| if (i, j) == (4, 4) { Complex64::ZERO } else { dominant(i, j) };
    let poisoned = |i: usize, j: usize| if (i, j) == (6, 3) { f64::NAN.into() } else { dominant(i, j) };
    let halved = solvers().filter(|call| call.2 == Op::Plain).map(|call| (call, 170));
    for (call, order) in solvers().map(|call| (call, 30)).chain(halved) {
        let (trial, definite) = (
            RoutineTrial { order, ..RoutineTrial::of(call) },
            RoutineTrial { order, factorised: true, ..RoutineTrial::of(call) },
        );
        let mut verdicts = vec![
            RoutineTrial { lower: &smooth(1e-13), ..definite }.run::<f64>(),
            RoutineTrial { lower: &smooth(1e-7), ..definite }.run::<Complex64>(),
            RoutineTrial { lower: &smooth(1e-4), ..definite }.run::<f32>(),
            RoutineTrial { lower: &graded, ..definite }.run::<f32>(),
            RoutineTrial { lower: &tiny, ..definite }.run::<f32>(),
        ];
        if !matches!(call.0, Potrf(_)) {
            let inputs: [Lower; 3] = [&wild, &tiny, &poisoned];
            verdicts.extend(inputs.map(|lower| RoutineTrial { lower, ..trial }.run::<Complex32>()));
            verdicts.push(RoutineTrial { lower: &wild, ..trial }.run::<f64>());
        }
        verdicts.extend(matches!(call.0, Trsm(..)).then(|| RoutineTrial { lower: &singular, ..trial }.run::<f64>()));
        assert!(verdicts.iter().all(Result::is_ok), "{call:?} of order {order}: {verdicts:?}");
    }
}

#[test]
fn a_solve_or_a_factor_is_held_to_rounding_however_bad_the_condition() {
    for routine in [Potrf(Uplo::Lower), Trsm(Side::Left, Uplo::Lower, Diag::NonUnit)] {
        let lower = &smooth(1e-13);
        let trial =
            RoutineTrial { order: 40, lower, factorised: true, ..RoutineTrial::of((routine, Uplo::Lower, Op::Plain)) };
        assert_eq!(trial.run::<f64>(), Ok(CheckVerdict::Passed));
        assert_fails(&trial.damaged(|value| value * (1.0 + 1e-8)).run::<f64>(), "rows of the residual are wrong");
    }
}

#[test]
fn a_solve_that_overwrites_its_own_triangle_is_checked_too() {
    let layout = Layout::on_rank((12, 12), 0);
    let verdicts = Context::on_threads(1, Options::default(), |context| {
        [1.0, f64::NAN].map(|damage| {
            let mut array: Vec<f64> = (0..144).map(|index| dominant(index % 12, index / 12).re).collect();
            let start = array.as_mut_ptr();
            // SAFETY: the array holds the layout, and the views of one call may overlap.
            let (a, b) = unsafe {
                (MatRef::from_raw_parts(&layout, 0, start, 12), MatMut::from_raw_parts(&layout, 0, start, 12))
            };
            let views = [a.view.clone(), b.view.clone()];
            let routine = Trsm(Side::Left, Uplo::Lower, Diag::NonUnit);
            let call = &Call::new(routine, 1.0, 0.0, [&views[0], &views[0], &views[1]]);
            let check = Check::before(&mut *context.engine.transport, call, 1)?;
            context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, a, b)?;
            // SAFETY: the array has this element, and the call is over.
            unsafe { *start.add(5) *= damage };
            check.after(&mut *context.engine.transport, call, true)
        })
    });
    let [sound, damaged] = verdicts.unwrap().remove(0);
    assert_eq!(sound, Ok(CheckVerdict::Passed));
    assert_fails(&damaged, "B(5, 0), counted from 0, is NaN");
}
