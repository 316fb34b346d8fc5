//! The `cogemm` command and the diagnostic settings, as a user meets them: each test starts processes.
#![cfg(all(feature = "cli", target_os = "linux"))]

mod bench;
#[cfg(feature = "mpi")]
mod compare;
mod diagnostics;
mod docs;
mod fixtures;
mod plan;
#[cfg(feature = "mpi")]
mod programs;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// A scratch folder, and a shell in it that knows `cogemm` and `mpirun -n RANKS`.
struct Shell {
    folder: tempfile::TempDir,
}

#[derive(Debug)]
struct Ran {
    status: i32,
    out: String,
    err: String,
}

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PRELUDE: &str = "set -e -o pipefail";

/// The built libraries, which `make test` names. Plain `cargo test` has none, so the tests that need them are
/// marked `#[ignore]`, and `make test` includes them.
#[cfg(feature = "mpi")]
fn libraries() -> std::path::PathBuf {
    std::env::var_os("TEST_LIB_DIR").expect("TEST_LIB_DIR names the built libraries; run make test").into()
}

impl Shell {
    fn new() -> Shell {
        Shell { folder: tempfile::tempdir().unwrap() }
    }

    fn run(&self, script: &str) -> Ran {
        let bin = Path::new(env!("CARGO_BIN_EXE_cogemm")).parent().unwrap();
        let mut command = Command::new("bash");
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"COGEMM_")) {
            command.env_remove(name);
        }
        command
            .env("PATH", format!("{ROOT}/tests/command/bin:{}:{}", bin.display(), std::env::var("PATH").unwrap()))
            .env("ROOT", ROOT);
        command.env("COGEMM_DEVICE", "cpu").env("OMP_NUM_THREADS", "1").env("OMPI_MCA_mpi_yield_when_idle", "1");
        command.envs(std::env::var_os("TEST_LIB_DIR").map(|folder| ("LD_LIBRARY_PATH", folder)));
        let output = command.current_dir(&self.folder).arg("-c").arg(format!("{PRELUDE}\n{script}")).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { status: output.status.code().unwrap_or(-1), out, err }
    }

    #[track_caller]
    fn ok(&self, script: &str) -> Ran {
        let ran = self.run(script);
        assert_eq!(ran.status, 0, "{script}\n{}\n{}", ran.out, ran.err);
        ran
    }

    /// Standard output must be one object, so it also shows that one rank spoke.
    #[track_caller]
    fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{script} --json")).out).unwrap()
    }

    /// The script ends with `status`, and says `words` once.
    #[track_caller]
    fn fails(&self, script: &str, status: i32, words: &str) {
        let ran = self.run(script);
        let said = [ran.out.as_str(), &ran.err].concat().matches(words).count();
        assert_eq!((ran.status, said), (status, 1), "{script}\n{}\n{}", ran.out, ran.err);
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    /// Builds `./program`, a ScaLAPACK program with several grids.
    #[cfg(feature = "mpi")]
    fn build_program(&self) {
        self.build("grids.c");
    }

    /// Builds `./program` from a file of this folder.
    #[cfg(feature = "mpi")]
    fn build(&self, source: &str) {
        let scalapack = r#"${SCALAPACK_LIBS:-$("$ROOT/scripts/find-scalapack" libs)}"#;
        self.ok(&format!(
            r#"${{MPICC:-mpicc}} -Wall -Wextra -Werror "$ROOT/tests/command/{source}" -o program {scalapack}"#
        ));
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
