//! `cogemm run`: becomes the program, with the drop-in preloaded.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use cogemm::Options;

use crate::elf::{self, Elf};
use crate::{Fault, output, team};

pub const DROP_IN: &str = "libcogemm_pxgemm.so";
const REDIST: &str = "libcogemm_redist.so";

const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 cogemm run -- cp2k.psmp -i water.inp
  mpirun -n 4 cogemm run --summary --verify -- ./program

The exit status is the program's; 127 if it is not found, and 126 if it cannot be started.";

/// Run an unmodified program with cogemm in place of ScaLAPACK's p?gemm
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Take over p?gemr2d, p?tran and p?geadd too
    #[arg(long)]
    redist: bool,
    /// Print a summary of the calls at the end (COGEMM_SUMMARY)
    #[arg(long)]
    summary: bool,
    /// Check each product (COGEMM_VERIFY)
    #[arg(long)]
    verify: bool,
    /// Write a timeline for Perfetto (COGEMM_TRACE)
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Record the calls for cogemm replay (COGEMM_RECORD)
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// The folder of the drop-in [default: the lib folder beside this command's bin]
    #[arg(long, value_name = "FOLDER")]
    lib_dir: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Finds one of our libraries in `folder`, or else beside this command or on the library path.
pub fn find_library(name: &str, folder: Option<&Path>) -> Result<PathBuf, String> {
    let usual = || {
        let prefix = std::env::current_exe().ok().and_then(|command| Some(command.parent()?.parent()?.to_owned()));
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let installed = prefix.iter().flat_map(|prefix| ["lib", "lib64", &multiarch].map(|lib| prefix.join(lib)));
        let path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        installed.chain(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).collect()
    };
    let folders: Vec<PathBuf> = folder.map_or_else(usual, |folder| vec![folder.into()]);
    let found =
        folders.iter().filter_map(|folder| std::path::absolute(folder.join(name)).ok()).find(|file| file.is_file());
    found.ok_or_else(|| {
        format!("{name} is not in {}", folders.first().map_or(Path::new("sight"), |folder| folder).display())
    })
}

pub fn run(args: &Args) -> Result<ExitCode, Fault> {
    Options::from_env()?;
    let mut command = Command::new(&args.command[0]);
    let mut preload = OsString::new();
    for name in &[DROP_IN, REDIST][..1 + usize::from(args.redist)] {
        let library = find_library(name, args.lib_dir.as_deref())
            .map_err(|why| format!("{why}; build it with make, or give its folder with --lib-dir"))?;
        let has = |letter: u8| library.as_os_str().as_encoded_bytes().contains(&letter);
        match library.parent() {
            _ if has(b':') => {
                return Err(format!("the loader cannot take the colon in {}; move it", library.display()).into());
            }
            // The loader splits LD_PRELOAD at spaces, but not its search path.
            Some(folder) if has(b' ') => {
                command.env("LD_LIBRARY_PATH", before(folder.into(), "LD_LIBRARY_PATH"));
                preload.push(name);
            }
            _ => preload.push(&library),
        }
        preload.push(if args.redist && *name == DROP_IN { ":" } else { "" });
    }
    command.args(&args.command[1..]).env("LD_PRELOAD", before(preload, "LD_PRELOAD"));
    for (name, _) in [("COGEMM_SUMMARY", args.summary), ("COGEMM_VERIFY", args.verify)].iter().filter(|flag| flag.1) {
        command.env(name, "on");
    }
    for (name, path) in [("COGEMM_TRACE", &args.trace), ("COGEMM_RECORD", &args.record)] {
        command.envs(path.as_ref().map(std::path::absolute).transpose()?.map(|path| (name, path)));
    }
    let program = Path::new(&args.command[0]);
    if team::launched_rank() == 0
        && let Some(why) = elf::which(program).and_then(|path| Elf::read(&path).ok()?.why_preloading_fails())
    {
        eprintln!("cogemm: warning: the drop-in will not be used: {0} {why}; see cogemm doctor {0}", program.display());
    }
    let error = command.exec();
    output::complain(&format!("cannot run {}: {error}", program.display()).into(), false);
    Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

/// Puts `first` in front of the list that a variable holds.
fn before(mut first: OsString, variable: &str) -> OsString {
    if let Some(rest) = std::env::var_os(variable).filter(|rest| !rest.is_empty()) {
        first.push(":");
        first.push(rest);
    }
    first
}
