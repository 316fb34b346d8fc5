use crate::{Shell, number};

/// Each routine but gemm, with choices that are not the default.
pub const CALLS: [&str; 15] = [
    "symm -m 21 -n 34 --type c --side R --alpha 2 --beta -1",
    "hemm -m 21 -n 34 --type z --uplo U --beta 1",
    "syrk -m 21 -k 34 --type z --op T --uplo U",
    "herk -m 21 -k 9 --type c --op C --alpha -3 --beta 1",
    "syr2k -m 21 -k 34 --type s --beta -1",
    "her2k -m 21 -k 34 --type z --op C --uplo upper",
    "trmm -m 21 -n 34 --type z --side R --op C --diag U",
    "trsm -m 21 -n 34 --type c --uplo U --op T --alpha -2",
    "potrf -m 21 --type z --uplo U",
    "potri -m 21 --type c",
    "trtri -m 21 --type s --uplo U --diag U",
    "lauum -m 21",
    "hegst -m 21 --type z --form 2 --uplo U",
    "add -m 21 -n 34 --type c --op C --alpha 2 --beta 1",
    "redistribute -m 21 -n 34 --layout-c rows",
];

#[test]
fn the_other_routines_are_exact_in_single_precision_at_sizes_that_are_halved() {
    let shell = Shell::new();
    for call in
        ["hemm -n 20", "her2k -k 20", "trmm -n 40", "trsm --side R", "potrf", "potri", "trtri", "lauum", "sygst"]
    {
        let run = shell.json(&format!("cogemm bench --routine {call} -m 333 --type c --block 24 --ranks 3 --repeat 2"));
        assert!(run["correct"] == true && number(&run["gflops"]) > 0.0 && run["recipe"].is_null(), "{run}");
    }
}

#[test]
fn an_option_that_a_routine_does_not_take_is_named() {
    for (call, status, words) in [
        ("potrf --side R", 1, "potrf does not take --side"),
        ("gemm --uplo U", 1, "gemm does not take --uplo"),
        ("trsm -k 4", 1, "trsm does not take -k"),
        ("trsm --beta 1", 1, "trsm does not take --beta"),
        ("trsm --op NT", 1, "takes one letter for --op"),
        ("syrk -n 4", 1, "is square, not 9 x 4"),
        ("herk --type z --op T", 1, "herk takes N or C"),
        ("symm --layout native", 1, "only gemm has native layouts"),
        ("trsm --diag X", 2, "N for non-unit or U for unit"),
        ("getrf", 2, "possible values: gemm, symm"),
    ] {
        Shell::new().fails(&format!("cogemm bench -m 9 --routine {call}"), status, words);
    }
}

#[test]
fn every_type_operation_and_layout_is_exact_and_moves_what_plan_says() {
    let shell = Shell::new();
    for (kind, op, layout) in [
        ("s", "NN", "native"),
        ("f64", "TT", "native"),
        ("c", "CN", "cyclic:7x3:2x2"),
        ("c64", "NC", "rows --layout-b columns"),
        ("d", "TN", "single --layout-c native"),
    ] {
        let product = format!("-m 91 -n 67 -k 130 --type {kind} --op {op} --layout {layout} --ranks 5");
        let run = shell.json(&format!("cogemm bench {product} --alpha -2 --beta 1 --repeat 1"));
        let plan = shell.json(&format!("cogemm plan {product} --plan {}", run["recipe"]));
        assert!(run["correct"] == true && number(&run["gflops"]) > 0.0, "{run}");
        assert_eq!(run["bytes_received"], plan["bytes_received"], "{product}");
    }
}

#[test]
fn workers_that_stand_in_for_a_serial_blas_are_exact_in_every_type_and_operation() {
    let shell = Shell::new();
    for (kind, op, threads) in [("s", "NT", 2), ("d", "TN", 6), ("c", "CT", 4), ("z", "NC", 7)] {
        let product = format!("-m 203 -n 177 -k 310 --type {kind} --op {op} --threads {threads} --alpha 2 --beta -1");
        let run = shell.json(&format!("OPENBLAS_NUM_THREADS=1 COGEMM_KERNEL=blas cogemm bench {product} --repeat 1"));
        assert!(run["correct"] == true && run["threads"] == threads, "{run}");
    }
}

#[test]
fn a_faulty_blas_fails_the_benchmark_and_is_caught_by_verify() {
    let shell = Shell::new();
    shell.ok(r#"cc -Wall -Wextra -Werror -shared -fPIC "$ROOT/tests/command/faulty_blas.c" -o libfaulty.so"#);
    let bench = "LD_PRELOAD=./libfaulty.so COGEMM_KERNEL=blas cogemm bench -m 40 -n 30 -k 20 --block 8 --ranks 2";
    shell.ok(&format!("FAULT=0 COGEMM_VERIFY=1 {bench}"));
    shell.fails(&format!("FAULT=1 {bench}"), 1, "the product is wrong");
    let call = "product number 1 on these 2 rank(s) (f64 NN 40 x 30 x 20, alpha 1, beta 0)";
    shell.fails(&format!("FAULT=1e-6 COGEMM_VERIFY=1 {bench}"), 1, call);
    shell.fails(&format!("FAULT=nan COGEMM_VERIFY=1 {bench}"), 1, "is NaN, which the inputs do not explain");
}

#[test]
fn matrices_beyond_the_memory_are_refused() {
    Shell::new().fails("cogemm bench -m 10000000", 1, "see cogemm plan --fit");
}

#[cfg(feature = "mpi")]
#[test]
#[ignore = "needs ScaLAPACK; run make test"]
fn under_mpirun_one_rank_reports_and_scalapack_runs_too() {
    let run =
        Shell::new().json("mpirun -n 3 cogemm bench -m 90 -n 70 -k 50 --type z --op CT --layout cyclic:8:1x2 --beta 1");
    assert!(run["ranks"] == 3 && run["correct"] == true && run["scalapack"]["correct"] == true, "{run}");
}

#[cfg(feature = "mpi")]
#[test]
#[ignore = "needs ScaLAPACK; run make test"]
fn scalapack_gets_every_routine_right_or_is_told_why_it_cannot_run() {
    let shell = Shell::new();
    let record = |options: &str| {
        format!("COGEMM_RECORD=one.txt cogemm bench --repeat 1 --routine {options}; uniq one.txt >>calls.txt;")
    };
    let scripts = ["--block 4 --ranks 4", "--block 5 --ranks 3 --grid 1x2"]
        .map(|grid| CALLS.map(|call| record(&format!("{call} {grid}"))));
    shell.ok(&scripts.as_flattened().concat());
    shell.ok(&record("redistribute -m 9 -n 7 --ranks 4 --block 2 --op T"));
    let replay = shell.json("mpirun -n 4 cogemm replay calls.txt --repeat 1");
    let calls = replay["products"].as_array().unwrap();
    assert_eq!(calls.len(), 31);
    calls.iter().for_each(|call| assert!(call["correct"] == true && call["scalapack_correct"] == true, "{call}"));

    let run = shell.json("mpirun -n 4 cogemm bench --routine potrf -m 30 --block 4x8 --repeat 1");
    assert!(run["correct"] == true && run["scalapack_skipped"].as_str().unwrap().contains("square blocks"), "{run}");
}

#[cfg(feature = "mpi")]
#[test]
fn a_scalapack_that_is_named_and_missing_is_an_error() {
    Shell::new().fails("mpirun -n 2 cogemm bench -m 9 --scalapack ./missing.so", 1, "cannot use ScaLAPACK");
}
