use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Shell, number};

/// A slice's name, start and end.
pub type Slice = (String, f64, f64);

/// The slices of each rank's named tracks. A viewer drops slices that overlap in part, so there are none.
pub fn tracks(text: &str) -> BTreeMap<(u64, String), Vec<Slice>> {
    let trace: Value = serde_json::from_str(text).unwrap();
    assert_eq!(trace["otherData"]["version"], 1);
    let events = trace["traceEvents"].as_array().unwrap();
    let place = |event: &Value| (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap());
    let named = events.iter().filter(|event| event["name"] == "thread_name");
    let names: BTreeMap<_, _> = named.map(|event| (place(event), event["args"]["name"].as_str().unwrap())).collect();
    let mut tracks: BTreeMap<_, Vec<Slice>> = BTreeMap::new();
    for event in events.iter().filter(|event| event["ph"] == "X") {
        let (start, name) = (number(&event["ts"]), event["name"].as_str().unwrap());
        let track = tracks.entry((place(event).0, names[&place(event)].to_owned())).or_default();
        track.push((name.into(), start, start + number(&event["dur"])));
    }
    for slices in tracks.values() {
        let crosses = |a: &Slice, b: &Slice| a.1 < b.1 && b.1 + 1e-4 < a.2 && a.2 + 1e-4 < b.2;
        assert_eq!(slices.iter().find(|a| slices.iter().any(|b| crosses(a, b))), None);
    }
    tracks
}

const BENCH: &str = "cogemm bench -m 200 -n 160 -k 120 --ranks 2 --block 16 --repeat 1";

#[test]
fn the_timeline_shows_messages_in_flight_while_each_rank_computes() {
    let shell = Shell::new();
    let plan = "grid=1x2x1,order=CCA,aligned=mnk,place=mnk,blocks=2x1x4,outer=m,keep=-,depth=2";
    shell.ok(&format!("COGEMM_TRACE=trace.json {BENCH} --plan {plan}"));
    let tracks = tracks(&shell.read("trace.json"));
    for rank in 0..2 {
        let host = &tracks[&(rank, "host".into())];
        assert!(host.iter().any(|slice| slice.0 == "gemm f64 NN 200 x 160 x 120"));
        let computing = || host.iter().filter(|slice| slice.0 == "compute");
        let covers = |flight: &Slice| computing().any(|slice| flight.1 < slice.1 && slice.2 < flight.2);
        assert!(tracks[&(rank, "messages 1".into())].iter().any(|flight| flight.0 == "A in flight" && covers(flight)));
    }
}

#[test]
fn the_summary_and_the_recording_count_the_same_calls_and_a_new_run_starts_anew() {
    let shell = Shell::new();
    shell.ok("COGEMM_RECORD=calls.txt cogemm bench -m 7");
    let summary = shell.ok(&format!("COGEMM_SUMMARY=on COGEMM_VERIFY=on COGEMM_RECORD=calls.txt {BENCH}")).err;
    let listing = shell.json("cogemm replay --list calls.txt");
    let calls = &listing["calls"];
    assert_eq!(listing["products"].as_array().unwrap().len(), 1);
    assert_eq!(summary.matches("summary of rank").count(), 1, "{summary}");
    assert!(summary.contains(&format!("products   {calls} in ")), "{summary}");
    assert!(summary.contains(&format!("verified   {calls} passed, 0 passed in part, 0 skipped, 0 doubtful")));
    assert!(summary.contains("f64 NN 200 x 160 x 120"), "{summary}");
}

#[test]
fn the_wall_time_counts_from_the_start_of_the_process() {
    let shell = Shell::new();
    let summary = shell.ok(&format!("sleep 1; COGEMM_SUMMARY=on COGEMM_RECORD=calls.txt exec {BENCH}")).err;
    assert!((1.0..3600.0).contains(&number(&shell.json("cogemm replay --list calls.txt")["wall_seconds"])));
    let wall = summary.split_once("wall time  ").unwrap().1.split_once("s since the process started").unwrap().0;
    assert!((1.0..3600.0).contains(&wall.parse::<f64>().unwrap()), "{summary}");
    assert!(summary.contains("network    0 B of that sent"), "{summary}");
}

#[test]
fn a_recording_keeps_custom_layouts_and_replaying_leaves_it_alone() {
    let shell = Shell::new();
    let product = "-m 6 -n 4 -k 2 --ranks 2 --layout native --plan 2x1x1 --op NT --type c --beta -1";
    shell.ok(&format!("COGEMM_RECORD=calls.txt cogemm bench {product}"));
    let recording = shell.read("calls.txt");
    let call = "gemm type=c32 m=6 n=4 k=2 alpha=1 beta=other ranks=2 a=blocks/0,3,6/0,2/0,1 b=blocks/0,4/0,1,2/0,1 \
                c=blocks/0,3,6/0,4/0,1 op=NT";
    assert_eq!(recording.lines().take(2).collect::<Vec<_>>(), ["cogemm-record 3", call]);
    assert_eq!(shell.json("COGEMM_RECORD=calls.txt cogemm replay calls.txt")["products"][0]["correct"], true);
    shell.run("COGEMM_RECORD=calls.txt cogemm doctor");
    assert_eq!(shell.read("calls.txt"), recording);
}

#[test]
fn every_routine_is_recorded_and_verified_and_replays_as_the_same_call() {
    let shell = Shell::new();
    for call in crate::bench::CALLS {
        let settings = "COGEMM_SUMMARY=on COGEMM_VERIFY=on COGEMM_RECORD=calls.txt";
        let ran = shell.ok(&format!("{settings} cogemm bench --routine {call} --block 4 --ranks 2 --repeat 1 --json"));
        let (run, replay) = (serde_json::from_str::<Value>(&ran.out).unwrap(), shell.json("cogemm replay calls.txt"));
        let [replayed] = &replay["products"].as_array().unwrap()[..] else { panic!("{replay}") };
        for field in ["routine", "m", "n", "k", "type", "op", "side", "uplo", "diag", "form", "ranks", "correct"] {
            assert_eq!(replayed.get(field), Some(&run[field]), "{field} of {call}");
        }
        let verified = format!("verified   {} passed, 0 passed in part, 0 skipped, 0 doubtful", replay["calls"]);
        assert_eq!(ran.err.contains(&verified), number(&replay["flops"]) > 0.0, "{call}: {}", ran.err);
        // The summary and the listing name a call alike.
        let listing = shell.ok("cogemm replay --list calls.txt; cat calls.txt >>all.txt").out;
        let name = listing.split_once("\n2: ").unwrap().1.split_once(" on 2").unwrap().0;
        assert!(ran.err.contains(name), "{name}: {}", ran.err);
    }
    let all = shell.json("cogemm replay --list all.txt");
    let routines = all["routines"].as_array().unwrap();
    assert_eq!((routines.len(), routines.iter().map(|it| number(&it["calls"])).sum()), (15, number(&all["calls"])));
}

#[test]
fn a_run_without_calls_leaves_no_earlier_recording_but_a_run_that_never_starts_does() {
    let shell = Shell::new();
    shell.ok("mkdir lib; cc -shared -x c /dev/null -o lib/libcogemm_pxgemm.so; echo precious >input; echo : >script");
    shell.ok(&format!("COGEMM_RECORD=calls.txt COGEMM_TRACE=trace.json {BENCH}"));
    let (recording, run) = (shell.read("calls.txt"), "cogemm run --lib-dir lib --trace trace.json --record");
    shell.fails(&format!("{run} calls.txt ./missing"), 127, "cannot run");
    shell.fails(&format!("{run} calls.txt ./script"), 126, "cannot run");
    assert_eq!(shell.read("calls.txt"), recording);

    shell.ok(&format!("{run} calls.txt true"));
    assert!(shell.ok("cogemm replay calls.txt").out.contains("nothing to replay"));
    assert_eq!(shell.json("cogemm replay calls.txt")["calls"], 0);
    assert!(tracks(&shell.read("trace.json")).is_empty());
    assert!(shell.ok(&format!("{run} input true")).err.contains("it holds something else"));
    assert_eq!(shell.read("input"), "precious\n");
}

#[test]
fn a_job_that_is_killed_in_its_first_call_has_recorded_it() {
    let shell = Shell::new();
    shell.ok(r#"cc -shared -fPIC "$ROOT/tests/command/faulty_blas.c" -o libfaulty.so"#);
    let bench =
        "LD_PRELOAD=./libfaulty.so FAULT=0 COGEMM_KERNEL=blas COGEMM_RECORD=calls.txt cogemm bench -m 40 --op TT";
    assert_eq!(shell.run(&format!("ulimit -c 0; {bench} || exit")).status, 128 + libc::SIGABRT);
    assert_eq!(shell.json("cogemm replay --list calls.txt")["calls"], 1);
}

#[test]
fn nothing_is_said_or_written_unless_asked_for() {
    let shell = Shell::new();
    assert_eq!(shell.ok(BENCH).err, "");
    assert_eq!(shell.ok("ls -A").out, "");
}

#[test]
fn a_file_that_cannot_or_must_not_be_written_is_named_and_kept() {
    let shell = Shell::new();
    shell.fails(&format!("COGEMM_TRACE=missing/trace.json {BENCH}"), 1, "COGEMM_TRACE: cannot write");
    shell.fails(&format!("COGEMM_RECORD=. {BENCH}"), 1, "not a regular file");
    shell.fails(&format!("echo precious >input; COGEMM_RECORD=input {BENCH}"), 1, "it holds something else");
    assert_eq!(shell.read("input"), "precious\n");
}

#[test]
fn a_full_disk_is_reported_and_leaves_the_timeline_whole() {
    let shell = Shell::new();
    shell.fails(
        &format!("trap '' XFSZ; ulimit -f 1; COGEMM_TRACE=trace.json {BENCH}"),
        1,
        "COGEMM_TRACE: cannot write",
    );
    assert!(tracks(&shell.read("trace.json")).is_empty());
}

#[test]
fn replay_refuses_what_is_no_recording() {
    let shell = Shell::new();
    shell.fails("cogemm replay missing.txt", 1, "missing.txt: No such file");
    shell.fails(": >empty; cogemm replay empty", 1, "it is empty");
    shell.fails("truncate -s 2G huge; cogemm replay huge", 1, "above the limit of 1.0 GiB");
    shell.fails(r"printf 'cogemm-record 1\n\ngemm m=x\n' >bad; cogemm replay bad", 1, "bad: line 3: m is \"x\"");
}

/// A recording of one product on two ranks, which hold equal parts of each matrix.
fn recording([m, n, k]: [usize; 3]) -> String {
    let layout = "cyclic/1x2/R/64,64,0/64,64,0";
    let call = format!("gemm type=f64 m={m} n={n} k={k} alpha=1 beta=0 ranks=2 a={layout} b={layout} c={layout} op=NN");
    format!("printf 'cogemm-record 1\\n{call}\\n' >calls.txt")
}

#[test]
fn an_empty_product_replays_however_long_its_other_side() {
    const LONG: usize = 70_000_000_000_000_000;
    for sizes in [[0, 0, LONG], [0, LONG, 0], [LONG, 0, 0]] {
        let replay = Shell::new().json(&format!("{}; timeout 100 cogemm replay calls.txt", recording(sizes)));
        assert_eq!(replay["products"][0]["correct"], true, "{sizes:?}");
    }
}

#[test]
fn other_routines_of_absurd_sizes_are_answered_at_once() {
    let (long, layout) = ("70000000000000000", "cyclic/1x2/R/64,64,0/64,64,0");
    let replay = |call: &str| {
        let call = call.replace("LONG", long).replace('@', layout);
        format!("printf 'cogemm-record 2\\n{call} type=f64 ranks=2\\n' >calls.txt; timeout 100 cogemm replay calls.txt")
    };
    for call in [
        "redistribute m=0 n=LONG a=@ c=@ op=T",
        "syrk n=0 k=LONG alpha=1 beta=0 a=@ c=@ uplo=L op=N",
        "trsm m=0 n=LONG alpha=1 a=@ b=@ side=L uplo=L diag=N op=N",
        "symm m=LONG n=0 alpha=1 beta=1 a=@ b=@ c=@ side=R uplo=U",
    ] {
        assert_eq!(
            Shell::new().json(&format!("export COGEMM_VERIFY=on; {}", replay(call)))["products"][0]["correct"],
            true,
            "{call}"
        );
    }
    for call in ["potrf n=LONG a=@ uplo=L", "trsm m=0 n=LONG alpha=1 a=@ b=@ side=R uplo=L diag=N op=N"] {
        Shell::new().fails(&replay(call), 1, "line 2: bad argument size");
    }
}

#[test]
fn replay_refuses_ranks_that_fit_their_node_singly_but_not_together() {
    // Each rank's three halves take 0.6 of the memory. Should the check miss that, `ulimit` spares the machine.
    let side = (cogemm::node_memory() as f64 * 1.2 / 24.0).sqrt() as usize;
    let limited = format!("{}; ulimit -v {}", recording([side; 3]), (cogemm::node_memory() >> 12).max(1 << 20));
    let words = "line 2: bad argument size: the 2 ranks on the node of rank 0 would hold";
    Shell::new().fails(&format!("{limited}; cogemm replay calls.txt"), 1, words);
    #[cfg(feature = "mpi")]
    Shell::new().fails(&format!("{limited}; mpirun -n 2 cogemm replay calls.txt --no-scalapack"), 1, words);
}

#[test]
fn a_variable_of_cosmas_gets_one_line_that_names_its_counterpart_until_that_is_set() {
    let cosma = "COSMA_CPU_MAX_MEMORY=500 COSMA_GPU_MAX_TILE_K=2000 COSMA_DIM_THRESHOLD=big COSMA_ADAPT_STRATEGY=ON";
    let lines = [
        "cogemm: warning: COSMA_CPU_MAX_MEMORY is ignored: its counterpart here is COGEMM_MAX_MEMORY=500M\n",
        "cogemm: warning: COSMA_GPU_MAX_TILE_K is ignored: its counterpart here is COGEMM_GPU_MAX_MEMORY\n",
        "cogemm: warning: COSMA_DIM_THRESHOLD is ignored: its counterpart here is COGEMM_SCALAPACK_BELOW\n",
    ];
    assert_eq!(Shell::new().ok(&format!("{cosma} {BENCH}")).err, lines.concat());
    assert_eq!(Shell::new().ok(&format!("{cosma} COGEMM_MAX_MEMORY=auto {BENCH}")).err, lines[1..].concat());
}

#[test]
fn doctor_shows_a_share_of_the_memory_in_bytes_and_each_ranks_gpus_and_mps() {
    let shell = Shell::new();
    let rank = |settings: &str| {
        let ran = shell.run(&format!("CUDA_MPS_PIPE_DIRECTORY=. {settings} cogemm doctor --json"));
        serde_json::from_str::<Value>(&ran.out).unwrap()["ranks"][0].clone()
    };
    let first = rank("COGEMM_MAX_MEMORY='12.5 %' CUDA_VISIBLE_DEVICES=2");
    assert!(first["max_memory"] == cogemm::node_memory() / 8 && first["visible_gpus"] == "2" && first["mps"] == false);
    assert_eq!(rank("touch nvidia-cuda-mps-control.pid; CUDA_MPS_PIPE_DIRECTORY=.")["mps"], true);
}

#[test]
fn doctor_gives_a_cure_for_each_bad_setting() {
    let ran = Shell::new().run("COGEMM_MAX_MEMROY=1G COGEMM_KERNEL=fast cogemm doctor --json");
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let problems = report["problems"].as_array().unwrap();
    assert_eq!((ran.status, problems.len()), (1, 2), "{report}");
    for (entry, words) in problems.iter().zip(["did you mean COGEMM_MAX_MEMORY", "use auto, blas or builtin"]) {
        assert!(
            entry["problem"].as_str().unwrap().contains(words) && entry["cure"].as_str().unwrap().contains("unset")
        );
    }
    assert!(number(&report["ranks"][0]["gflops_per_thread"]) > 0.0 && report["ranks"][0]["gflops_spread"].is_number());
}
