use crate::{Shell, number};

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
fn a_scalapack_that_is_named_and_missing_is_an_error() {
    Shell::new().fails("mpirun -n 2 cogemm bench -m 9 --scalapack ./missing.so", 1, "cannot use ScaLAPACK");
}
