//! The stand-in can ignore the waits between two streams. Each kind of wait must then be missed.

use crate::case::{Case, Place, Verdict, on_ranks, plan};
use crate::stand_in::{Application, StandIn};

/// Streams in the order of their creation, after the application's.
const HOST: i32 = -1;
const CALLER: i32 = 1;
const UPLOAD: i32 = 2;
const DOWNLOAD: i32 = 3;
const COMPUTE: i32 = 4;
const SIDE: i32 = 5;
const STAGED: i32 = 6;

/// Whether any of a few orders gives a wrong answer.
fn goes_wrong(stand_in: &StandIn, settings: &str, ranks: usize, places: [Place; 3], beta: f64) -> bool {
    (0..8).any(|order| {
        stand_in.configure(&format!("order={order} {settings}"));
        let plan = plan(&format!("{ranks}x1x1"), [3, 3, 5], 'm');
        let verdicts = on_ranks(ranks, &format!("gpu_max_memory=6K {plan}"), |context| {
            let case = Case { beta, places, block: 1, ..Case::new([24, 24, 40]) };
            let mut application = Application::on(0);
            // Loading a kernel waits for the whole device, which would hide a missing wait for the caller's stream.
            case.run_in(context, Some(&mut application)).0.unwrap();
            let (outcome, verdict) = case.run_in(context, Some(&mut application));
            outcome.map(|()| verdict).unwrap()
        });
        verdicts.contains(&Verdict::Wrong)
    })
}

#[test]
fn removing_any_kind_of_wait_gives_a_wrong_answer() {
    use Place::{Device, Pageable, Pinned};
    let stand_in = StandIn::new("");
    let waits = [
        ("a product for its upload", COMPUTE, UPLOAD, 1, [Pinned; 3]),
        ("an upload for the last reader of its slot", UPLOAD, COMPUTE, 1, [Pinned; 3]),
        ("a product for its staged upload", COMPUTE, STAGED, 1, [Pageable; 3]),
        ("a staged upload for the last reader of its slot", STAGED, COMPUTE, 1, [Pageable; 3]),
        ("a download for its product", DOWNLOAD, COMPUTE, 1, [Pageable; 3]),
        ("a product for the download from its slot", COMPUTE, DOWNLOAD, 1, [Pinned; 3]),
        ("the host for a chunk to be uploaded", HOST, STAGED, 1, [Pageable; 3]),
        ("the host for the workspace to be uploaded", HOST, UPLOAD, 2, [Pinned; 3]),
        ("the host for a download", HOST, DOWNLOAD, 1, [Pageable; 3]),
        ("a product for the caller's stream", COMPUTE, CALLER, 1, [Device; 3]),
        ("packing for the caller's stream", SIDE, CALLER, 2, [Device; 3]),
        ("the host for packing", HOST, SIDE, 2, [Device; 3]),
    ];
    let old_c = [
        ("a product for the upload of old C", COMPUTE, UPLOAD, 1, [Device, Device, Pinned]),
        ("the upload of old C for the download from its slot", UPLOAD, DOWNLOAD, 1, [Pinned; 3]),
    ];
    let waits = waits.map(|wait| (wait, 0.0)).into_iter().chain(old_c.map(|wait| (wait, 3.0)));
    for ((name, waiter, signaller, ranks, places), beta) in waits {
        assert!(!goes_wrong(&stand_in, "", ranks, places, beta), "wrong with the wait of {name}");
        let without = format!("drop_waiter={waiter} drop_signaller={signaller}");
        assert!(goes_wrong(&stand_in, &without, ranks, places, beta), "right without the wait of {name}");
    }
}
