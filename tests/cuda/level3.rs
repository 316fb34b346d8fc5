//! Level 3 and Cholesky on the GPU, against the cores' results, which are exact.

use cogemm::{Complex32, Complex64, Context, Error, Grid, Layout, Matrix, Result, Scalar, Uplo};
use fastrand::Rng;

use crate::case::{Place, Verdict, on_ranks, options};
use crate::random;
use crate::stand_in::{Application, StandIn};
use trial::{ROUTINES, Trial, are_alike};

#[path = "../../examples/gpu-check/trial.rs"]
mod trial;

const PLACES: [Place; 3] = [Place::Pageable, Place::Pinned, Place::Device];

/// The outcome, and this rank's part of the output before and after.
fn run<T: Scalar>(
    context: &mut Context,
    trial: Trial,
    layouts: &[Layout; 3],
    places: [Place; 3],
) -> (Result<()>, [Vec<T>; 2]) {
    let mut application = (places != [Place::Pageable; 3]).then(|| Application::on(0));
    let mut matrices = trial.matrices::<T>(context, layouts).unwrap().map(Matrix::into_local);
    let before = matrices[2].clone();
    let arrays = [0, 1, 2].map(|x| match &mut application {
        Some(it) => (it.place(&mut matrices[x], places[x]), (places[x] == Place::Device).then_some(it.stream.cast())),
        None => (matrices[x].as_mut_ptr(), None),
    });
    // SAFETY: the arrays were made for these layouts.
    let outcome = unsafe { trial.call(context, layouts, arrays) };
    let [.., mut after] = matrices;
    application.inspect(|application| application.fetch(arrays[2].0, &mut after, places[2]));
    (outcome, [before, after])
}

fn on_grid(trial: Trial, ranks: usize) -> [Layout; 3] {
    trial.shapes().map(|shape| Layout::block_cyclic(shape, (8, 8), &Grid::squarest(ranks)).unwrap())
}

/// Random calls, whose operands each rank has in places of its own choice.
fn random_calls(ranks: usize, settings: &str, seed: u64, longest: usize) {
    fn widened<T: Scalar>(
        context: &mut Context,
        trial: Trial,
        layouts: &[Layout; 3],
        places: [Place; 3],
    ) -> Vec<Complex64> {
        let (outcome, [_, after]) = run::<T>(context, trial, layouts, places);
        outcome.unwrap();
        after.into_iter().map(T::widen).collect()
    }
    let calls = |settings: &str, places: &[Place]| {
        let nodes = random::nodes(&mut Rng::with_seed(seed), ranks);
        let results = Context::on_threads_in_nodes(&nodes, options(settings), |context| {
            let [rng, own] = &mut [0, 1 + context.rank() as u64].map(|salt| Rng::with_seed(100 * seed + salt));
            let call = |number: usize| {
                let trial = Trial::new(20 * seed as usize + number, rng.usize(1..longest), rng.usize(1..longest));
                let layouts = trial.shapes().map(|shape| random::layout(rng, shape, ranks));
                let layouts = if rng.u8(..3) == 0 { on_grid(trial, ranks) } else { layouts };
                let typed =
                    [widened::<f32>, widened::<f64>, widened::<Complex32>, widened::<Complex64>][rng.usize(..4)];
                (trial, typed(context, trial, &layouts, [(); 3].map(|()| places[own.usize(..places.len())])))
            };
            (0..20).map(call).collect::<Vec<_>>()
        });
        results.unwrap().into_iter().flatten()
    };
    for ((trial, found), (_, wanted)) in calls(settings, &PLACES).zip(calls("device=cpu", &PLACES[..1])) {
        assert!(are_alike(&found, &wanted), "{trial:?} on {ranks} rank(s) with {settings}, seed {seed}");
    }
}

#[test]
fn every_routine_is_right_in_any_layouts_and_places() {
    let stand_in = StandIn::new("order=1");
    for (seed, ranks) in [1, 2, 4, 6].into_iter().enumerate() {
        random_calls(ranks, "", seed as u64, 400);
    }
    assert!(stand_in.count("triangulars") > 100 && stand_in.count("syrks") > 20);
}

#[test]
fn tight_budgets_and_small_calls_take_other_ways_to_the_same_result() {
    let _stand_in = StandIn::new("order=2");
    let settings = ["gpu_max_memory=900K", "gpu_max_memory=24K", "max_memory=64K", "device=auto"];
    for (seed, (settings, (ranks, longest))) in
        settings.into_iter().zip([(2, 330), (3, 80), (4, 60), (4, 200)]).enumerate()
    {
        random_calls(ranks, settings, 10 + seed as u64, longest);
    }
}

#[test]
fn a_matrix_that_fits_crosses_the_link_once() {
    let stand_in = StandIn::new("dry=1");
    let (trial, whole) = (Trial::new(1, 3000, 3000), 8.0 * 3000.0 * 3000.0);
    on_ranks(1, "", |context| {
        let [mut a, mut b] = [(); 2]
            .map(|()| Matrix::from_fn(context, &Layout::on_rank((3000, 3000), 0), |i, j| f64::from(i == j)).unwrap());
        context.trsm(trial.side, trial.uplo, trial.diag, 1.0, &a, &mut b).unwrap();
        let crossed = ["uploaded", "downloaded"].map(|name| stand_in.value(name) / whole);
        assert!(crossed[0] < 1.6 && crossed[1] == 1.0, "{crossed:?}");
        stand_in.configure("dry=1");
        context.lauum(Uplo::Upper, &mut a).unwrap();
        assert_eq!(["uploaded", "downloaded"].map(|name| stand_in.count(name)), [4 * 3000 * 3001; 2]);
    });
}

#[test]
fn a_matrix_that_is_not_positive_definite_keeps_its_leading_minor() {
    let _stand_in = StandIn::new("order=1");
    on_ranks(4, "", |context| {
        let layout = Layout::block_cyclic((400, 400), (8, 8), &Grid::new(2, 2)).unwrap();
        let mut a =
            Matrix::from_fn(context, &layout, |i, j| f64::from(i == j) * if i == 290 { -4.0 } else { 4.0 }).unwrap();
        assert!(matches!(context.potrf(Uplo::Lower, &mut a), Err(Error::NotPositiveDefinite { order: 291, .. })));
        assert!(a.entries().all(|(i, j, value)| i.max(j) >= 290 || value == 2.0 * f64::from(i == j)));
    });
}

/// Injects `failure` at each `step`th point in turn. Returns what became of the output in each run that reported an error.
fn sweep(trial: Trial, failure: &str, step: usize) -> Vec<Verdict> {
    let (stand_in, layouts, places) = (StandIn::new(""), on_grid(trial, 2), [Place::Pageable; 3]);
    let wanted = on_ranks(2, "device=cpu", |context| run::<f64>(context, trial, &layouts, places).1[1].clone());
    let mut failed = Vec::new();
    for point in (1..).step_by(step) {
        stand_in.configure(&format!("{failure}={point} order={}", point % 3));
        let results = Context::on_threads(2, options(""), |context| run::<f64>(context, trial, &layouts, places));
        stand_in.assert_nothing_held();
        let Ok(results) = results else { continue };
        assert_eq!(results[0].0, results[1].0, "{failure}={point}");
        for ((outcome, [before, after]), wanted) in results.iter().zip(&wanted) {
            match outcome {
                Ok(()) => assert!(are_alike(after, wanted), "{failure}={point}"),
                Err(Error::Device(_)) if are_alike(after, before) => failed.push(Verdict::Unchanged),
                Err(Error::Device(_)) => failed.push(Verdict::Wrong),
                Err(other) => panic!("{failure}={point} gave {other}"),
            }
        }
        if stand_in.count("injected") == 0 {
            break;
        }
    }
    failed
}

#[test]
fn a_refused_allocation_is_worked_around_or_leaves_the_matrix_unchanged() {
    for routine in ["her2k", "potri"].map(|name| ROUTINES.iter().position(|&it| it == name).unwrap()) {
        let failed = sweep(Trial::new(routine, 170, 170), "fail_allocation", 5);
        assert!(failed.len() > 10 && failed.iter().all(|&verdict| verdict == Verdict::Unchanged), "{failed:?}");
    }
}

#[test]
fn a_failed_call_or_a_dead_device_ends_the_routine_on_all_ranks() {
    for (routine, order, failure) in [(0, 400, "fail_call"), (5, 170, "fault_call")] {
        let failed = sweep(Trial::new(routine, order, 0), failure, 23);
        assert!(failed.contains(&Verdict::Wrong), "no {failure} came half-way: {failed:?}");
    }
}

#[test]
fn a_full_gpu_is_an_error_before_anything_changes() {
    let (_stand_in, trial) = (StandIn::new("memory=3000"), Trial::new(0, 300, 300));
    on_ranks(2, "", |context| {
        let (outcome, [before, after]) = run::<f64>(context, trial, &on_grid(trial, 2), [Place::Pageable; 3]);
        assert!(outcome.unwrap_err().to_string().contains("bytes free") && are_alike(&after, &before));
    });
}
