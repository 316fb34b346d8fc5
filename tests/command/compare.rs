//! `cogemm compare`, and the stopwatch that it shares with the summary.

use serde_json::{Value, json};

use crate::programs::build;
use crate::{Shell, libraries, number};

/// The names of a variant's `routines` or `solvers`, with their calls.
fn calls(variant: &Value, kind: &str) -> Vec<String> {
    let line = |routine: &Value| format!("{} {}", routine["name"].as_str().unwrap(), number(&routine["calls"]));
    let mut lines: Vec<String> = variant[kind].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn with_solvers() -> Shell {
    libraries();
    let shell = Shell::new();
    shell.build("solvers.c");
    shell
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn a_real_job_runs_without_cogemm_and_with_each_set_and_the_stopwatch_changes_no_bit() {
    let shell = with_solvers();
    let ran = shell.ok("cogemm compare --json --repeat 1 -- mpirun -n 2 ./program");
    assert!(ran.err.starts_with("The job will run up to 6 times") && ran.err.contains("run 6 of 6"), "{ran:?}");
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let variants = report["variants"].as_array().unwrap();
    let flags: Value = variants.iter().map(|variant| variant["flags"].clone()).collect();
    assert_eq!(flags, json!([null, [], ["--redist"], ["--pblas", "--redist"], ["--all"]]));
    for variant in variants {
        assert_eq!(calls(variant, "solvers"), ["pdgesv 1", "pdsygvx 1"]);
        let routines = calls(variant, "routines");
        assert!(
            ["pdpotrf 1", "pdsyngst 1", "pdtran 1"].iter().all(|it| routines.contains(&it.to_string())),
            "{variant}"
        );
    }
    assert!(report["clear_difference"] == false && report["same_calls"] == true, "{report}");
    assert_eq!(shell.read("cogemm-compare-1/01-plain.log"), shell.ok("mpirun -n 2 ./program 2>&1").out);
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn the_summary_shows_what_stays_in_scalapack_or_says_how_to_see_it() {
    let shell = with_solvers();
    // Some calls are handed back, which must reach ScaLAPACK and not the stopwatch again.
    let summary = shell.ok("COGEMM_SCALAPACK_BELOW=5 mpirun -n 2 cogemm run --pblas --summary ./program").err;
    for words in [
        "stayed in ScaLAPACK's eigensolvers and LU",
        "in 1 call(s) of pdsygvx\n",
        "in 1 call(s) of pdgesv\n",
        "in 1 call(s) of pdpotrf, which cogemm run --all takes",
        "of pdgemm went to ScaLAPACK",
    ] {
        assert!(summary.contains(words), "{words}: {summary}");
    }
    assert!(!summary.contains("of pdtrsm, which") && !summary.contains("pdgetrf"), "{summary}");
    let preloaded = shell.ok("mpirun -n 2 COGEMM_SUMMARY=1 LD_PRELOAD=libcogemm_pxgemm.so ./program").err;
    assert!(preloaded.contains("solvers    not timed; cogemm run --summary"), "{preloaded}");
}

/// `./job` calls a `pdgetrf` that calls `pdgemm`, and `./srun` starts two ranks one after the other, as Slurm names them.
fn with_stand_ins() -> Shell {
    libraries();
    let shell = Shell::new();
    build(
        &shell,
        r#"cp "$TEST_LIB_DIR/libcogemm-stopwatch.so" lib
        library lib/libcogemm_pxgemm.so 'void pdgemm_() { puts("narrow"); }'
        library lib/libcogemm_pxgemm_ilp64.so 'void pdgemm_() { puts("wide"); }'
        program job 'int main() { pdgetrf_(); return 0; }' -lscalapack
        printf '#!/bin/sh\nfor n in 0 1; do SLURM_PROCID=$n SLURM_STEP_NUM_TASKS=2 "$@" || exit; done\n' >srun
        chmod +x srun"#,
    );
    shell
}

const COMPARE: &str = "cogemm compare --lib-dir lib";

#[test]
#[ignore = "needs the built libraries; run make test"]
fn times_are_means_over_the_ranks_and_a_solvers_leave_out_what_a_drop_in_can_take() {
    let shell = with_stand_ins();
    // The stopwatch reads this program's clock, which only the routines advance.
    build(
        &shell,
        r#"library libscalapack.so 'long ticks; void pdgemm_() { ticks += 5; } void pdgetrf_() { ticks += 2; pdgemm_(); }'
        program job 'extern long ticks; int clock_gettime(int id, long *time) { time[0] = ticks; return time[1] = 0; }
            int main() { pdgetrf_(); if (!fork()) exit(0); wait(0); return 0; }' -rdynamic -lscalapack"#,
    );
    let table = shell.ok(&format!("{COMPARE} -- ./srun ./job")).out.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in
        ["calls without no flag wall time", "pdgemm 1 5.00 s 0.0 us", "pdgetrf 1 2.00 s 2.00 s", "best set cogemm run"]
    {
        assert!(table.contains(words), "{words}: {table}");
    }
    let logs = shell.ok("cd cogemm-compare-1; echo *").out;
    assert_eq!(logs, "01-plain.log 02-cogemm.log 03-plain.log 04-plain.log 05-cogemm.log 06-cogemm.log 07-plain.log\n");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn every_run_gets_the_same_arguments_and_input_and_earlier_output_is_kept() {
    let shell = with_stand_ins();
    let compare = format!(r#"{COMPARE} --repeat 1 sh -c 'echo "$1"; head -n 30000 | tail -n 1; ./job' sh '$x; *'"#);
    shell.ok(&format!("seq 40000 >input; {compare} <input; {compare} < <(seq inf)"));
    for folder in ["cogemm-compare-1", "cogemm-compare-2"] {
        assert_eq!(shell.read(&format!("{folder}/02-cogemm.log")), "$x; *\n30000\nnarrow\n");
        assert_eq!(shell.read(&format!("{folder}/03-plain.log")), "$x; *\n30000\n");
    }
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn the_jobs_scalapack_chooses_the_width_and_open_mpi_is_told_to_pass_the_variables_on() {
    let shell = with_stand_ins();
    build(
        &shell,
        r#"library libscalapack64.so "$scalapack"; cp empty.so libopen-rte.so
        program mpirun 'int main(int n, char **words) { while (*++words) puts(*words); pdgemm_(); return 0; }' \
            -lscalapack64 -lopen-rte"#,
    );
    shell.ok(&format!("{COMPARE} --repeat 1 timeout 60 ./mpirun -n"));
    assert_eq!(shell.read("cogemm-compare-1/02-cogemm.log"), "-x\nLD_PRELOAD\n-x\n_COGEMM_STOPWATCH\n-n\nwide\n");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn a_comparison_that_would_mean_nothing_stops_with_its_cause() {
    let shell = with_stand_ins();
    let fails = |job: &str, words| shell.fails(&format!("{COMPARE} {job}"), 1, words);
    fails("./missing", "cannot run ./missing");
    fails("--output-dir job ./job", "name another with --output-dir");
    fails("true", "no call of ScaLAPACK or COSMA was seen");
    fails("sh -c 'echo out of disk; exit 3'", "  out of disk");
    fails("sh -c '! ./job | grep narrow'", "the job failed as under `cogemm run` (exit status: 1)");
    fails("./srun cogemm run ./job", "leave cogemm run out");
    fails("env SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 ./job", "rank 1 of 2 left no report");
    fails("--redist sh -c 'LD_PRELOAD=${LD_PRELOAD%%:*} ./job'", "no call reached cogemm");
    shell.fails(
        &format!("LD_PRELOAD=$PWD/lib/libcogemm_pxgemm.so {COMPARE} ./job"),
        1,
        "uses libcogemm_pxgemm.so already",
    );
    shell.fails(&format!("./srun {COMPARE} ./job"), 1, "the launcher goes after it");
    let restarting = shell
        .ok(&format!("{COMPARE} sh -c './job; [ -e restart ] || ./job; [ ! -e once ] || touch restart; touch once'"));
    assert!(restarting.out.contains("different numbers of calls"), "{restarting:?}");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn the_stopwatch_hands_each_call_to_the_library_that_would_have_had_it() {
    let shell = with_stand_ins();
    build(
        &shell,
        r#"for n in 1 2; do
            library libown$n.so "long pdgesv(double x, long y) { return $n * x + y; }"
            library module$n.so 'long pdgesv(double, long); long work() { return pdgesv(100, 5); }' -lown$n
        done
        library tail.so 'long pdgesv(double, long); long work() { return pdgesv(100, 7); }' -lown2 -O2
        program host 'void *dlopen(), *dlsym(); int main(int n, char **files) {
            while (*++files) printf("%ld ", ((long (*)())dlsym(dlopen(*files, 2), "work"))()); return 0; }' -ldl"#,
    );
    let ran = shell.ok("LD_PRELOAD=libcogemm-stopwatch.so ./host ./module{1,2,1}.so ./tail.so");
    assert_eq!(ran.out, "105 205 105 207 ");
    let ran = shell.ok("SLURM_PROCID=0 cogemm run --summary ./host ./module1.so");
    assert!(ran.err.contains("never called: either") && ran.err.contains("in 1 call(s) of pdgesv"), "{ran:?}");

    // It has every name that a drop-in has.
    let names = r#"sed 's/#.*//' $(ls "$ROOT"/capi/exports/*.txt | grep -v '/cogemm[^/]*$') | xargs -n 1"#;
    let missing = format!("{names} | sort -u | comm -23 - <(nm -Dj --defined-only lib/libcogemm-stopwatch.so | sort)");
    assert_eq!(shell.ok(&missing).out, "");
}
