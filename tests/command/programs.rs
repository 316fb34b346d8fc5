//! Whole ScaLAPACK programs, under the drop-in.

use crate::diagnostics::tracks;
use crate::{Shell, libraries, number};

#[test]
#[ignore = "needs the built libraries; run make test"]
fn a_program_with_several_grids_gives_one_whole_summary_timeline_and_recording() {
    libraries();
    let shell = Shell::new();
    shell.build_program();
    // The second run must replace the files of the first.
    let run = "mpirun -n 3 cogemm run --redist --verify --summary --trace trace.json --record calls.txt -- ./program";
    let summary = [run; 2].map(|run| shell.ok(run).err)[1].clone();
    assert_eq!(summary.matches("summary of rank").count(), 1, "{summary}");
    assert!(summary.contains("products   5 in") && summary.contains("verified   5 passed"), "{summary}");

    let tracks = tracks(&shell.read("trace.json"));
    let products =
        |rank: u64| tracks[&(rank, "host".into())].iter().filter(|slice| slice.0.starts_with("gemm")).count();
    assert_eq!([0, 1, 2].map(products), [5, 6, 8]);

    let replay = shell.json("mpirun -n 3 cogemm replay calls.txt");
    let mut calls = Vec::new();
    for product in replay["products"].as_array().unwrap() {
        assert!(product["correct"] == true && product["scalapack_correct"] == true, "{product}");
        calls.push(["m", "ranks", "calls"].map(|field| number(&product[field]) as usize));
    }
    calls.sort_unstable();
    assert_eq!(calls, [[20, 2, 2], [30, 2, 3], [40, 3, 3]]);
    let saved = number(&replay["scalapack_seconds"]) - number(&replay["seconds"]);
    assert!((number(&replay["saved_seconds"]) - saved).abs() < 1e-9);
    shell.fails("mpirun -n 2 cogemm replay calls.txt", 1, "replay with mpirun -n 3");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn a_path_that_only_some_ranks_have_reaches_all_and_a_forgotten_finalize_loses_nothing() {
    libraries();
    let shell = Shell::new();
    shell.build_program();
    let on_rank_1 =
        r#"[ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" != 1 ] || export COGEMM_RECORD=calls.txt COGEMM_SUMMARY=1"#;
    let ran = shell.run(&format!("mpirun -n 2 sh -c '{on_rank_1}; cogemm run ./program forget; sleep 1'"));
    assert!(ran.err.contains("products   3 in"), "{ran:?}");
    assert_eq!(shell.json("cogemm replay --list calls.txt")["calls"], 3);
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn run_passes_arguments_status_and_other_preloads_through() {
    let libraries = libraries();
    let shell = Shell::new();
    let ran = shell.run(r#"LD_PRELOAD=libm.so.6 cogemm run sh -c 'echo "$1 $LD_PRELOAD"; exit 7' sh --summary"#);
    assert_eq!(
        (ran.status, ran.out),
        (7, format!("--summary {}/libcogemm_pxgemm.so:libm.so.6\n", libraries.display()))
    );
    shell.ok(
        r#"ln -s "$TEST_LIB_DIR" 'my lib'; cogemm run --lib-dir 'my lib' grep -q libcogemm_pxgemm /proc/self/maps"#,
    );
    shell.fails("cogemm run ./missing", 127, "cannot run ./missing");
    shell.fails("cogemm run --lib-dir . true", 1, "libcogemm_pxgemm.so is not in .");
    shell.fails("PMI_RANK=3 cogemm run ./missing", 127, "on rank 3: cannot run ./missing");
    shell.fails("COGEMM_THREADS=many cogemm run true", 1, "bad setting COGEMM_THREADS");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn doctor_tells_which_programs_can_take_the_drop_in() {
    libraries();
    let shell = Shell::new();
    shell.build_program();
    let report = shell.run("mpirun -n 2 cogemm doctor ./program").out;
    assert_eq!(report.matches("`cogemm run` takes over the program's calls").count(), 1, "{report}");
    assert!(report.contains("2 ranks on 1 node"), "{report}");

    shell.ok("echo 'void pdgemm_(void) {} int main(void) { return 0; }' | cc -x c - -o built-in");
    shell.fails("cogemm doctor ./built-in", 1, "the program has p?gemm linked into it");
    assert!(shell.ok("cogemm run ./built-in").err.contains("the drop-in will not be used"));
    shell.fails("cogemm doctor true", 1, "no p?gemm is found");

    let (marker, name) = match size_of::<cogemm::mpi::ffi::MPI_Comm>() {
        4 => ("ompi_mpi_comm_world", "Open MPI"),
        _ => ("MPIR_Dup_fn", "MPICH"),
    };
    shell.ok(&format!("echo 'int {marker}, PMPI_Init; int main(void) {{ return 0; }}' | cc -x c - -o foreign"));
    shell.fails("cogemm doctor ./foreign", 1, &format!("the program uses {name}"));

    shell.ok(r#"${MPICC:-mpicc} "$ROOT/tests/command/grids.c" -o hidden -Wl,--no-as-needed \
        ${SCALAPACK_LIBS:-$("$ROOT/scripts/find-scalapack" libs)} -L"$TEST_LIB_DIR" -lcogemm_pxgemm"#);
    shell.fails("cogemm doctor ./hidden", 1, "comes first and hides it");
}
