//! `cogemm run`: becomes the program, with the drop-ins preloaded.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use cogemm::Options;

use crate::drop_in::{DropIn, IntegerModel};
use crate::elf::{self, Elf, ElfKind};
use crate::preload::{self, DropInSet};
use crate::{CommandFault, output, team};

const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 cogemm run --all -- cp2k.psmp -i water.inp
  mpirun -n 4 cogemm run --summary --verify -- ./program

The exit status is the program's; 127 if it is not found, and 126 if it cannot be started.";

/// Run an unmodified program with cogemm in place of ScaLAPACK's and COSMA's p?gemm
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RunArgs {
    #[command(flatten)]
    drop_ins: DropInSet,
    /// The program's ScaLAPACK has 64-bit integers [default: if the program names such a library]
    #[arg(long)]
    ilp64: bool,
    /// Print a summary of the calls at the end (COGEMM_SUMMARY)
    #[arg(long)]
    summary: bool,
    /// Check each result (COGEMM_VERIFY)
    #[arg(long)]
    verify: bool,
    /// Write a timeline for Perfetto (COGEMM_TRACE)
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Record the calls for cogemm replay (COGEMM_RECORD)
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The folder of the drop-ins [default: the lib folder beside this command's bin]
    #[arg(long, value_name = "FOLDER")]
    lib_dir: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: &RunArgs) -> Result<ExitCode, CommandFault> {
    if std::env::var_os(preload::REPORTS).is_some() {
        return Err("cogemm compare loads the drop-ins itself; leave cogemm run out of the job that it is given".into());
    }
    let mut options = Options::from_env()?;
    let program = Path::new(&args.command[0]);
    let file = elf::which(program);
    let needed = file.as_ref().and_then(|file| elf::needed(file).ok()).unwrap_or_default();
    let width = if args.ilp64 { IntegerModel::Ilp64 } else { IntegerModel::of_needed(&needed) };

    let mut command = Command::new(program);
    command.args(&args.command[1..]);
    let mut libraries = args.drop_ins.files(width, args.lib_dir.as_deref())?;
    if args.summary || options.summary {
        // The summary is worth having without it.
        libraries.splice(..0, preload::stopwatch(libraries[0].parent()).ok());
    }
    command.envs(preload::variables(&libraries)?);
    for (name, _) in [("COGEMM_SUMMARY", args.summary), ("COGEMM_VERIFY", args.verify)].iter().filter(|flag| flag.1) {
        command.env(name, "on");
    }
    for (name, path) in [("COGEMM_TRACE", &args.trace), ("COGEMM_RECORD", &args.record)] {
        command.envs(path.as_ref().map(std::path::absolute).transpose()?.map(|path| (name, path)));
    }
    if team::launched_rank() == 0 && file.as_deref().is_some_and(is_executable) {
        // The program may make no call, and the files of an earlier run must not pass for its own.
        options.trace = args.trace.clone().or(options.trace);
        options.record = args.record.clone().or(options.record);
        options.begin_files().unwrap_or_else(|error| eprintln!("cogemm: warning: {error}"));
    }
    if team::launched_rank() == 0
        && let Some(why) = file.and_then(|file| what_is_missed(&Elf::read(&file).ok()?))
    {
        eprintln!("cogemm: warning: the drop-in will not be used: {0} {why}; see cogemm doctor {0}", program.display());
    }
    let error = command.exec();
    output::complain(&format!("cannot run {}: {error}", program.display()).into(), false);
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

fn is_executable(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0)
}

/// Why preloading misses the products of `program`, as a predicate: "is linked statically".
fn what_is_missed(program: &Elf) -> Option<&'static str> {
    let has_own = |drop_in| program.defines(drop_in).is_some_and(|routine| !program.forwards(routine));
    match program {
        _ if has_own(DropIn::Cosma) => Some("has COSMA linked into it"),
        _ if has_own(DropIn::Pxgemm) => Some("has p?gemm linked into it"),
        _ if program.uses_cogemm() => None,
        Elf { kind: ElfKind::StaticProgram, .. } => Some("is linked statically"),
        Elf { is_privileged: true, .. } => Some("is set-user-ID or set-group-ID"),
        _ => None,
    }
}
