//! What a context holds, and when it gives it back.

use std::mem::MaybeUninit;

use cogemm::{Context, Error, Kind, Layout, Matrix, Op, Options, Problem};

use crate::cases::{Case, entry, first_wrong};
use crate::{on_threads, options, square};

fn problem(layout: &Layout) -> Problem {
    Problem::new(Kind::F64, (layout, Op::Plain), (layout, Op::Plain), layout).unwrap()
}

/// `C = A A` for an A of ones, in a workspace if one is given.
fn square_ones(
    context: &mut Context,
    layout: &Layout,
    workspace: Option<&mut [MaybeUninit<u8>]>,
) -> cogemm::Result<()> {
    let a = Matrix::from_fn(context, layout, |_, _| 1.0)?;
    let mut c = Matrix::<f64>::from_fn(context, layout, |i, j| entry(0, i, j))?;
    let outcome = match workspace {
        Some(workspace) => context.gemm_with_workspace(1.0, &a, &a, 0.0, &mut c, workspace),
        None => context.gemm(1.0, &a, &a, 0.0, &mut c),
    };
    first_wrong(&c, |i, j| if outcome.is_ok() { layout.shape().0 as f64 } else { entry(0, i, j) }).unwrap();
    outcome
}

#[test]
fn the_stated_peak_is_held_reused_and_given_back() {
    let (large, small) = (square(1100, 32, 2), square(40, 8, 2));
    on_threads(2, Options::default(), |context| {
        let peak = context.plan(&problem(&large)).unwrap().workspace_bytes();
        assert!(peak > 4 << 20);
        for _ in 0..3 {
            square_ones(context, &small, None).unwrap();
            square_ones(context, &large, None).unwrap();
            Case { kind: Kind::C32, ..Case::of(&[small.clone(), small.clone(), small.clone()]) }
                .multiply(context)
                .unwrap();
        }
        let stats = context.stats();
        assert_eq!((stats.bytes_held, stats.peak_bytes_held, stats.allocations, stats.calls), (peak, peak, 1, 9));
        assert_eq!(stats.plans_made, 1, "asking for a plan stores it, and small products need no search");
        assert!(!stats.computing.is_zero() && !stats.waiting.is_zero() && !stats.packing.is_zero());
        // One rank alone may release.
        if context.rank() == 1 {
            context.release();
            context.release();
            assert_eq!(
                (context.stats().bytes_held, context.stats().plans_cached, context.stats().peak_bytes_held),
                (0, 0, peak)
            );
        }
        square_ones(context, &large, None).unwrap();
        assert_eq!(context.stats().allocations, 1 + context.rank() as u64);
    });
}

#[test]
fn the_plan_cache_is_bounded() {
    // Products on custom layouts have no plan by formula.
    on_threads(1, Options::default(), |context| {
        for rows in 1..600 {
            Case::of(&[(rows, 1), (1, 1), (rows, 1)].map(|shape| Layout::on_rank(shape, 0))).multiply(context).unwrap();
        }
        assert!((200..=256).contains(&context.stats().plans_cached), "{:?}", context.stats());
    });
}

#[test]
fn if_nothing_fits_all_ranks_get_one_error_and_c_is_unchanged() {
    let errors = on_threads(4, options(&[("max_memory", "1K")]), |context| {
        let error = square_ones(context, &square(200, 16, 4), None).unwrap_err();
        square_ones(context, &square(2, 1, 4), None).unwrap();
        error
    });
    assert!(
        matches!(errors[0], Error::Budget { needed: 1025.., allowed: 1024, .. })
            && errors.iter().all(|error| *error == errors[0])
    );
    assert!(errors[0].to_string().contains("COGEMM_MAX_MEMORY"));
}

#[test]
fn a_workspace_that_is_asked_for_is_within_the_budget() {
    for budget in (20_000..30_000).step_by(320) {
        on_threads(2, options(&[("max_memory", &format!("{budget}B"))]), |context| {
            assert!(context.workspace_bytes(&problem(&square(300, 16, 2))).unwrap() <= budget);
        });
    }
}

#[test]
fn a_lent_workspace_may_move_between_calls() {
    let layout = square(300, 16, 3);
    on_threads(3, Options::default(), |context| {
        let bytes = context.workspace_bytes(&problem(&layout)).unwrap();
        for shift in [0, 1, 13] {
            let mut memory = vec![MaybeUninit::new(0xff); shift + bytes];
            square_ones(context, &layout, Some(&mut memory[shift..])).unwrap();
        }
        assert_eq!(context.stats().peak_bytes_held, 0);
    });
}

#[test]
fn one_rank_with_too_small_a_workspace_ends_a_large_call_on_all() {
    let layout = square(1100, 32, 2);
    on_threads(2, Options::default(), |context| {
        let bytes = context.workspace_bytes(&problem(&layout)).unwrap();
        let mut memory = vec![MaybeUninit::uninit(); if context.rank() == 1 { 1000 } else { bytes }];
        let error = square_ones(context, &layout, Some(&mut memory)).unwrap_err();
        assert!(matches!(error, Error::Budget { needed, allowed: 1000, .. } if needed == bytes), "{error}");
        square_ones(context, &square(30, 4, 2), None).unwrap();
    });
}
