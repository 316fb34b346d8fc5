//! Whole ScaLAPACK programs, under the drop-in.

use serde_json::Value;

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
    let spread = number(&replay["spread_seconds"]) + number(&replay["scalapack_spread_seconds"]);
    assert_eq!(replay["clear_difference"], saved.abs() > spread, "{replay}");
    let share = number(&replay["saved_seconds"]) / (number(&replay["wall_seconds"]) + saved);
    assert!((number(&replay["saved_share"]) - share).abs() < 1e-9, "{replay}");
    let single = shell.ok("mpirun -n 3 cogemm replay calls.txt --repeat 1").out;
    assert!(single.contains("There is no clear difference") && !single.contains("would"), "{single}");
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
fn the_summary_counts_the_calls_that_are_handed_back_and_the_recording_leaves_them_out() {
    libraries();
    let shell = Shell::new();
    shell.build_program();
    let run = "COGEMM_SCALAPACK_BELOW=21 mpirun -n 3 cogemm run --summary --record calls.txt ./program";
    let summary = shell.ok(run).err;
    assert!(summary.contains("products   3 in"), "{summary}");
    assert!(summary.contains("not taken  2 call(s) of pdgemm went to ScaLAPACK"), "{summary}");
    assert_eq!(shell.json("cogemm replay --list calls.txt")["calls"], 6);
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn a_preloaded_drop_in_that_is_never_called_empties_only_the_recording_of_an_earlier_run() {
    libraries();
    let shell = Shell::new();
    shell.build_program();
    let calls = |script: &str| {
        let settings = r#"export COGEMM_RECORD=calls.txt LD_PRELOAD="$TEST_LIB_DIR/libcogemm_pxgemm.so""#;
        shell.ok(&format!("{settings}; {script}"));
        shell.json("cogemm replay --list calls.txt")["calls"].clone()
    };
    assert_eq!(calls("mpirun -n 3 ./program without-rank-0"), 3);
    assert_eq!(calls("mpirun -n 2 ./program help; mpirun -n 2 true; mpirun -n 2 cogemm replay calls.txt"), 3);
    assert_eq!(calls("mpirun -n 2 ./program without-rank-0"), 0);
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn run_passes_arguments_status_and_other_preloads_through() {
    let libraries = libraries();
    let shell = Shell::new();
    let ran = shell.run(r#"LD_PRELOAD=libm.so.6 cogemm run sh -c 'echo "$1 $LD_PRELOAD"; exit 7' sh --summary"#);
    let preloaded = format!("{0}/libcogemm_pxgemm.so:{0}/libcogemm_cosma.so", libraries.display());
    assert_eq!((ran.status, ran.out), (7, format!("--summary {preloaded}:libm.so.6\n")));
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

/// `library FILE SOURCE [FLAGS...]` and `program FILE SOURCE [FLAGS...]` compile C. `lib` has an empty file for each
/// drop-in, and `libscalapack.so` is a ScaLAPACK whose `pdgetrf` calls its `pdgemm`.
const STAND_INS: &str = r#"
    program() { echo "$2" | cc -w -x c - -x none -o "$1" -L. -Wl,-rpath,"$PWD",--no-as-needed "${@:3}"; }
    library() { program "$@" -shared -fPIC; }
    scalapack='void pdgemm_() {} void pdtrsm_() {} void pdpotrf_() {} void pdgetrf_() { pdgemm_(); }'
    if [ ! -d lib ]; then
        mkdir lib
        library empty.so ''
        for name in {pxgemm,pblas,cholesky,redist}{,_ilp64} cosma; do cp empty.so "lib/libcogemm_$name.so"; done
        library libscalapack.so "$scalapack"
    fi
"#;

pub fn build(shell: &Shell, script: &str) {
    shell.ok(&format!("{STAND_INS}{script}"));
}

/// The report of `doctor`. Its status is left out, since the machine too can make a problem.
struct DoctorReport(Value);

impl DoctorReport {
    fn of(shell: &Shell, arguments: &str) -> DoctorReport {
        let ran = shell.run(&format!("cogemm doctor --json --lib-dir lib {arguments}"));
        DoctorReport(serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}")))
    }

    /// Each as `NAME is taken REASON` or `NAME is left REASON`.
    fn routines(&self) -> Vec<String> {
        let line = |routine: &Value| {
            let [name, reason] = ["name", "reason"].map(|field| routine[field].as_str().unwrap());
            format!("{name} is {} {reason}", if routine["taken"] == true { "taken" } else { "left" })
        };
        self.0["routines"].as_array().unwrap().iter().map(line).collect()
    }

    /// Without those of the machine, which all speak of ranks or of the kernel.
    fn problems(&self) -> Vec<&str> {
        let all = self.0["problems"].as_array().unwrap().iter().map(|entry| entry["problem"].as_str().unwrap());
        all.filter(|problem| !problem.contains("rank") && !problem.contains("GFLOP/s")).collect()
    }
}

#[test]
fn the_flags_of_run_choose_the_drop_ins_and_the_program_their_width() {
    let shell = Shell::new();
    build(
        &shell,
        r#"library libmkl_scalapack_ilp64.so "$scalapack"
        source='char *getenv(); int main() { puts(getenv("LD_PRELOAD")); return 0; }'
        program narrow "$source" -lscalapack; program wide "$source" -lmkl_scalapack_ilp64"#,
    );
    for (arguments, expected) in [
        ("./narrow", "pxgemm cosma"),
        ("--pblas ./narrow", "pblas cosma"),
        ("--cholesky --redist ./narrow", "pxgemm cholesky redist cosma"),
        ("--all --pblas ./narrow", "pblas cholesky redist cosma"),
        ("--ilp64 ./narrow", "pxgemm_ilp64"),
        ("--all ./wide", "pblas_ilp64 cholesky_ilp64 redist_ilp64"),
    ] {
        let out = shell.ok(&format!("cogemm run --lib-dir lib {arguments}")).out;
        let names = out.trim().split(':').map(|file| file.rsplit("libcogemm_").next().unwrap().trim_end_matches(".so"));
        assert_eq!(names.collect::<Vec<_>>().join(" "), expected, "{arguments}");
    }
    shell.ok("rm lib/libcogemm_{cosma,cholesky}.so; cogemm run --lib-dir lib ./narrow");
    shell.fails("cogemm run --lib-dir lib --all ./narrow", 1, "libcogemm_cholesky.so is not in lib");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn run_takes_the_products_of_a_program_that_was_built_for_cosma() {
    libraries();
    let shell = Shell::new();
    build(
        &shell,
        r#"library libcosma_prefixed_pxgemm.so 'void cosma_pdgemm() { exit(9); }'
        ${MPICC:-mpicc} "$ROOT"/capi/tests/dropin/{named,support}.c -DROUTINE=cosma_pdgemm -o program \
            -L. -Wl,-rpath,"$PWD" -lcosma_prefixed_pxgemm ${SCALAPACK_LIBS:-$("$ROOT/scripts/find-scalapack" libs)}
        program built-in 'void cosma_pdgemm() {} int main() { cosma_pdgemm(); return 0; }' -lscalapack"#,
    );
    let log = shell.ok("COGEMM_LOG=1 mpirun -n 2 cogemm run ./program").err;
    assert!(log.contains("kernel"), "{log}");
    let routines = DoctorReport::of(&shell, "./program").routines();
    assert_eq!(routines, ["cosma_pdgemm is taken by `cogemm run`"]);

    assert!(shell.ok("cogemm run ./built-in").err.contains("has COSMA linked into it"));
    let problem = "COSMA cannot be taken over by preloading: the program has COSMA linked into it";
    assert_eq!(DoctorReport::of(&shell, "./built-in").problems(), [problem]);
}

#[test]
fn doctor_says_of_each_routine_how_it_is_taken_or_why_not() {
    let shell = Shell::new();
    build(
        &shell,
        r#"library libsolver.so 'void solve() { pdtrsm_(); pdgetrf_(); }' -lscalapack
        program user 'void pdtran_() {} int main() { pdgemm_(); pdpotrf_(); pdtran_(); solve(); }' -lsolver -lscalapack
        rm lib/libcogemm_cholesky.so"#,
    );
    let report = DoctorReport::of(&shell, "./user");
    let expected = [
        "pdgemm is taken by `cogemm run`",
        "pdtrsm is taken by `cogemm run --pblas`",
        "pdpotrf is left because libcogemm_cholesky.so is not in lib",
        "pdtran is left because ./user is bound to a copy of its own",
        "pdgetrf is left because cogemm has no such routine",
    ];
    assert_eq!((report.routines(), report.problems()), (expected.map(String::from).into(), vec![]));
}

#[test]
fn doctor_knows_every_name_that_a_drop_in_exports() {
    let shell = Shell::new();
    let lists = shell.ok(r#"cd "$ROOT/capi/exports"; ls *.txt | grep -v '^cogemm'"#).out;
    assert!(lists.lines().count() >= 3);
    for name in lists.lines().map(|list| list.trim_end_matches(".txt")) {
        let symbols = shell.ok(&format!(r#"sed 's/#.*//' "$ROOT/capi/exports/{name}.txt""#)).out;
        let calls: String = symbols.split_whitespace().map(|symbol| format!("{symbol}();")).collect();
        build(&shell, &format!("library user.so 'void all() {{ {calls} }}'"));
        let routines = DoctorReport::of(&shell, "./user.so").routines();
        for symbol in symbols.split_whitespace() {
            let routine = symbol.replace("Cp", "p").to_lowercase();
            let taken = format!("{} is taken by `cogemm run", routine.trim_end_matches('_'));
            let ways = [format!("{taken}`"), format!("{taken} --{name}`")];
            assert!(ways.iter().any(|way| routines.contains(way)), "{symbol} of {name}: {routines:?}");
        }
    }
}

#[test]
fn doctor_is_right_about_shared_objects_and_wide_integers() {
    let shell = Shell::new();
    build(
        &shell,
        r#"library plugin.so 'void work() { pdgemm_(); }' -lscalapack
        library open.so "$scalapack"; library closed.so "$scalapack" -fvisibility=hidden
        library libscalapack64.so "$scalapack"; library libwide.so 'void work() { pdtrsm_(); }' -lscalapack64
        program wide 'int main() { work(); }' -lwide
        library libcogemm_pxgemm.so 'void pdgemm_() {}'
        program mixed 'int main() { pdgemm_(); }' -lcogemm_pxgemm -lscalapack64
        program static 'int main() {}' -static"#,
    );
    for file in ["./plugin.so", "./open.so"] {
        let report = DoctorReport::of(&shell, file);
        assert_eq!((&report.routines()[0][..], report.problems()), ("pdgemm is taken by `cogemm run`", vec![]));
    }
    assert!(DoctorReport::of(&shell, "./closed.so").problems()[0].contains("has p?gemm linked into it"));
    assert!(DoctorReport::of(&shell, "./static").problems()[0].contains("linked statically"));
    let report = DoctorReport::of(&shell, "./wide");
    assert_eq!(report.routines(), ["pdtrsm is taken by `cogemm run --pblas --ilp64`"]);
    assert_eq!(report.problems(), [""; 0]);
    assert!(
        DoctorReport::of(&shell, "./mixed").problems()[0].contains("64-bit integers, and libcogemm_pxgemm.so 32-bit")
    );
}

#[test]
fn doctor_follows_the_imports_of_a_python_program_and_runs_none_of_them() {
    let shell = Shell::new();
    build(
        &shell,
        r#"mkdir -p site/solver site/solver-1.dist-info
        library site/_kernel.so 'void work() { pdgemm_(); }' -lscalapack
        echo 'open("ran", "w")' >site/solver/__init__.py
        printf 'def lazy():\n    import os, _kernel as k\n' >site/solver/lazy.py
        printf '[console_scripts]\nsolve = solver.cli:main\n' >site/solver-1.dist-info/entry_points.txt
        printf 'open("ran", "w")\nfrom solver.lazy import lazy\n' >script.py
        echo '#!/usr/bin/env python3' >solve
        echo 'import json' >plain.py"#,
    );
    for program in ["python3 script.py", "script.py", "python3 solver.cli", "./solve"] {
        let ran = shell.run(&format!("PYTHONPATH=site cogemm doctor --lib-dir lib {program}"));
        assert!(ran.out.contains("site/_kernel.so") && ran.out.contains("by `cogemm run`: pdgemm"), "{ran:?}");
    }
    shell.ok("[ ! -e ran ]");
    assert!(DoctorReport::of(&shell, "plain.py").problems()[0].starts_with("no module that the program imports"));
    shell.fails("cogemm doctor python3 missing.py", 1, "there is no such script or module");
    shell.fails("cogemm doctor python3", 1, "name the script or the module too");
}

#[test]
#[ignore = "needs the built libraries; run make test"]
fn doctor_tells_a_program_that_calls_cogemm_itself_from_one_that_has_a_drop_in() {
    libraries();
    let shell = Shell::new();
    build(
        &shell,
        r#"link() { echo "$2" | ${MPICC:-mpicc} -w -x c - -x none -o "$1" -L"$TEST_LIB_DIR" "${@:3}" -ldl -lm; }
        link shared 'int main() { cogemm_finalize(); }' -lcogemm
        link mixed 'void pdgemm_() {} int main() { cogemm_finalize(); }' -lcogemm
        link drop-in 'void Cblacs_gridinfo() {} void blacs_get_() {} int main() { pdgemm_(); }' \
            -l:libcogemm_pxgemm.a -lcogemm"#,
    );
    let report = DoctorReport::of(&shell, "./shared");
    assert!(report.0["facts"]["direct"].is_string() && report.problems().is_empty(), "{}", report.0);
    assert!(DoctorReport::of(&shell, "./mixed").problems()[0].contains("has p?gemm linked into it"));
    let report = DoctorReport::of(&shell, "./drop-in");
    assert!(report.routines().contains(&"pdgemm is taken already, by ./drop-in".into()), "{}", report.0);
    assert!(report.0["facts"]["direct"].is_null() && report.problems().is_empty(), "{}", report.0);
}
