//! Starts the user's job once, with the stopwatch and perhaps some drop-ins preloaded.
//!
//! Only the launcher knows where its own options end, so the libraries are not put in front of the program.
//! They are put in the launcher's environment, which srun and MPICH's launcher pass on to all ranks.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use super::input;
use super::reports::{self, RoutineTimes};
use crate::preload::{self, DropInSet};
use crate::{CommandFault, elf};

/// How much of a failed run's output is shown.
const TAIL_BYTES: u64 = 4096;
const TAIL_LINES: usize = 20;

pub struct Job<'a> {
    command: &'a [OsString],
    stopwatch: PathBuf,
    folder: PathBuf,
    started: usize,
}

pub struct JobRun {
    /// From the launcher's start to its end.
    pub seconds: f64,
    pub routines: RoutineTimes,
}

impl<'a> Job<'a> {
    /// Makes a new folder in `parent`, so that no earlier comparison is overwritten.
    pub fn new(command: &'a [OsString], stopwatch: PathBuf, parent: &Path) -> Result<Job<'a>, CommandFault> {
        let launcher = Path::new(&command[0]);
        elf::which(launcher).ok_or_else(|| format!("cannot run {}: there is no such program", launcher.display()))?;
        let folder = new_folder(parent).map_err(|error| {
            format!("cannot make a folder in {}: {error}; name another with --output-dir", parent.display())
        })?;
        Ok(Job { command, stopwatch, folder, started: 0 })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `files` are the drop-ins of `set`.
    pub fn run(&mut self, set: Option<DropInSet>, files: &[PathBuf]) -> Result<JobRun, CommandFault> {
        self.started += 1;
        let name = set.map_or("plain".into(), |set| format!("cogemm{}", set.flags().concat().replace("--", "-")));
        let [log, times] = ["log", "times"].map(|end| self.folder.join(format!("{:02}-{name}.{end}", self.started)));
        let output = fs::create_dir(&times).and_then(|()| File::create(&log));
        let output = output.map_err(|error| format!("cannot write in {}: {error}", self.folder.display()))?;
        let mut variables = preload::variables(&[std::slice::from_ref(&self.stopwatch), files].concat())?;
        variables.push((preload::REPORTS, times.clone().into()));
        let mut command = self.command(variables);
        command.stdin(if io::stdin().is_terminal() { Stdio::null() } else { Stdio::piped() });
        command.stdout(output.try_clone()?).stderr(output);

        let start = Instant::now();
        let mut child =
            command.spawn().map_err(|error| format!("cannot run {}: {error}", self.command[0].display()))?;
        child.stdin.take().into_iter().for_each(input::feed);
        let (status, seconds) = (child.wait()?, start.elapsed().as_secs_f64());

        if !status.success() {
            let how = set.map_or("without cogemm".into(), |set| format!("as under `{set}`"));
            let tail = tail(&log).unwrap_or_default();
            return Err(format!("the job failed {how} ({status}); {} ends with:\n{tail}", log.display()).into());
        }
        let routines = reports::read(&times)?;
        routines.check_servers(set)?;
        // A large job leaves a file for each rank.
        let _ = fs::remove_dir_all(times);
        Ok(JobRun { seconds, routines })
    }

    fn command(&self, variables: Vec<(&'static str, OsString)>) -> Command {
        let after_launcher = self.command.iter().position(is_open_mpis_launcher).map(|index| index + 1);
        let (launcher, rest) = self.command.split_at(after_launcher.unwrap_or(1));
        let mut command = Command::new(&launcher[0]);
        command.args(&launcher[1..]);
        if after_launcher.is_some() {
            // Over ssh, it passes on only the variables that it is told to.
            command.args(variables.iter().flat_map(|variable| ["-x", variable.0]));
        }
        command.args(rest).envs(variables);
        command
    }
}

fn is_open_mpis_launcher(word: &OsString) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    let needed = || elf::needed(&elf::which(Path::new(word))?).ok();
    ["mpirun", "mpiexec", "orterun"].iter().any(|launcher| name.starts_with(launcher))
        && needed().is_some_and(|libraries| libraries.iter().any(|library| library.starts_with("libopen-")))
}

fn new_folder(parent: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut number = 1;
    loop {
        let folder = std::path::absolute(parent)?.join(format!("cogemm-compare-{number}"));
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            outcome => return outcome.map(|()| folder),
        }
    }
}

fn tail(log: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<String> = text.lines().map(|line| format!("  {line}")).collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}
