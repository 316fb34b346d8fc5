//! Whichever CUDA call fails, all ranks end alike, nothing leaks, and the next call works.

use cogemm::{Context, Error, Op};

use crate::case::{Case, Verdict, options, plan};
use crate::stand_in::StandIn;

/// Injects `failure` at each `step`th point in turn. Returns what became of C in each run that reported an error.
fn sweep(failure: &str, step: usize, settings: &str) -> Vec<Vec<Verdict>> {
    sweep_of(Case::new([24, 20, 22]), failure, step, settings)
}

fn sweep_of(case: Case, failure: &str, step: usize, settings: &str) -> Vec<Vec<Verdict>> {
    let stand_in = StandIn::new("");
    let mut failed = Vec::new();
    for point in (1..).step_by(step) {
        stand_in.configure(&format!("{failure}={point} order={}", point % 3));
        let results = Context::on_threads(2, options(&format!("gpu_max_memory=8K {settings}")), |context| {
            let (outcome, verdict) = case.run(context);
            let injected = stand_in.count("injected");
            context.agree(Ok(())).unwrap();
            if context.rank() == 0 {
                stand_in.configure("");
            }
            context.agree(Ok(())).unwrap();
            case.check(context);
            (outcome, verdict, injected)
        });
        stand_in.assert_nothing_held();
        let Ok(results) = results else {
            assert!(matches!(results, Err(Error::Device(_))));
            continue;
        };
        assert_eq!(results[0].0, results[1].0, "{failure}={point}");
        let verdicts = vec![results[0].1, results[1].1];
        match &results[0].0 {
            Ok(()) => assert_eq!(verdicts, [Verdict::Right; 2], "{failure}={point}"),
            Err(Error::Device(_)) => failed.push(verdicts),
            Err(other) => panic!("{failure}={point} gave {other}"),
        }
        if results.iter().all(|result| result.2 == 0) {
            break;
        }
    }
    failed
}

/// A plan that writes to C long before it ends, so that many failures come after that.
fn in_several_tiles() -> String {
    plan("1x2x1", [3, 1, 2], 'm')
}

#[test]
fn a_refused_allocation_is_worked_around_or_leaves_c_unchanged() {
    let failed = sweep("fail_allocation", 1, "");
    assert!(failed.len() > 10 && failed.iter().all(|verdicts| verdicts == &[Verdict::Unchanged; 2]), "{failed:?}");
}

#[test]
fn a_failed_call_ends_the_product_on_all_ranks() {
    let failed = sweep("fail_call", 3, &in_several_tiles());
    assert!(failed.iter().any(|verdicts| verdicts.contains(&Verdict::Wrong)), "no failure came in mid-product");
}

#[test]
fn a_fault_that_kills_the_device_ends_the_product_on_all_ranks() {
    let failed = sweep("fault_call", 7, &in_several_tiles());
    assert!(failed.iter().any(|verdicts| verdicts.contains(&Verdict::Wrong)), "no fault came in mid-product");
}

#[test]
fn a_failure_in_a_gram_product_ends_it_on_all_ranks() {
    let case = Case::new([10, 10, 60]).gram(Op::Transpose, Op::Plain);
    let failed = sweep_of(case, "fail_call", 3, &plan("1x1x2", [1, 1, 3], 'm'));
    assert!(failed.len() > 20, "{failed:?}");
}
