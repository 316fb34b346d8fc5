//! `cogemm compare`: runs a job with and without the drop-ins, in turn, and says whether to keep them.

mod input;
mod job;
mod reports;
mod verdict;

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use cogemm::Options;

use crate::drop_in::{DropIn, IntegerModel};
use crate::output::{self, count, seconds};
use crate::preload::{self, DropInSet};
use crate::{CommandFault, product, team};
use job::{Job, JobRun};
use verdict::{Comparison, Variant};

/// The order in which drop-ins join the sets that are tried: those that are least likely to lose come first.
const STEPS: [DropIn; 4] = [DropIn::Pxgemm, DropIn::Redist, DropIn::Pblas, DropIn::Cholesky];

const EXAMPLES: &str = "\
Examples:
  cogemm compare -- mpirun -n 4 cp2k.psmp -i water.inp
  cogemm compare --all --repeat 5 -- srun ./program

The job runs many times, so choose a short input that does the same work each time. With any of --all, --pblas,
--cholesky and --redist, only that set of drop-ins is tried; otherwise up to four sets are.";

/// Run a job several times with and without the drop-ins, and say whether to keep them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CompareArgs {
    #[command(flatten)]
    drop_ins: DropInSet,
    /// Timed runs without cogemm, and with each set of drop-ins
    #[arg(long, default_value_t = 3, value_name = "COUNT", value_parser = product::positive)]
    repeat: usize,
    /// Where to make the folder for the job's output and times. All nodes must see it
    #[arg(long, default_value = ".", value_name = "FOLDER")]
    output_dir: PathBuf,
    /// The program's ScaLAPACK has 64-bit integers [default: if its file's name says so]
    #[arg(long)]
    ilp64: bool,
    /// The folder of the drop-ins [default: the lib folder beside this command's bin]
    #[arg(long, value_name = "FOLDER")]
    lib_dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The job as you start it without cogemm: the launcher, the program and their arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "JOB")]
    command: Vec<OsString>,
}

pub fn run(args: &CompareArgs) -> Result<ExitCode, CommandFault> {
    // An interactive shell that srun has started has a launcher's variables too.
    let is_one_of_many = team::launched().is_some_and(|(rank, size)| rank > 0 || size > Some(1));
    if is_one_of_many && !std::io::stdin().is_terminal() {
        return Err("compare starts the job itself, so the launcher goes after it: cogemm compare -- mpirun ...".into());
    }
    // What would stop a later run is found before the first one costs any time.
    Options::from_env()?;
    let (folder, chosen) = (args.lib_dir.as_deref(), Some(args.drop_ins).filter(|&set| set != DropInSet::default()));
    let stopwatch = preload::stopwatch(folder)?;
    args.drop_ins.files(IntegerModel::Lp64, folder)?;
    let mut job = Job::new(&args.command, stopwatch, &args.output_dir)?;

    let (runs, repeat) = (|sets: usize| args.repeat.saturating_mul(sets + 1).saturating_add(1), args.repeat);
    let (most, sets) = match chosen {
        Some(set) => (runs(1).to_string(), format!("as under `{set}`")),
        None => {
            (format!("up to {}", runs(STEPS.len())), format!("with each of up to {} sets of drop-ins", STEPS.len()))
        }
    };
    say(&format!(
        "The job will run {most} times in this folder: once to see what it calls, and then in turn {} without cogemm and \
         {0} {sets}.\nIts output goes to {}.\n",
        count(repeat, "time"),
        job.folder().display()
    ));
    // This run also fills the caches, so it is not counted.
    let first = timed(&mut job, "run 1, to see what it calls", None, &[])?;
    let sets = chosen.map_or_else(|| sets_for(|drop_in| first.routines.reach(drop_in)), |set| vec![set]);
    if !STEPS.iter().any(|&drop_in| first.routines.reach(drop_in) && sets.iter().any(|set| set.has(drop_in))) {
        return Err(first.routines.why_nothing_is_taken().into());
    }

    let width = if args.ilp64 { IntegerModel::Ilp64 } else { first.routines.width() };
    let mut variants = vec![(Variant::new(None), Vec::new())];
    for &set in &sets {
        variants.push((Variant::new(Some(set)), set.files(width, folder)?));
    }
    let (total, len, mut spent) = (runs(sets.len()), variants.len(), first.seconds);
    for done in 1..total {
        // Each round begins one place later, so that a machine that slows down favours no variant.
        let (variant, files) = &mut variants[(done + (done - 1) / len) % len];
        let left = match spent / done as f64 * (total - done) as f64 {
            left @ ..120.0 => format!("{} s", left.ceil()),
            left => format!("{:.0} min", left / 60.0),
        };
        let title = format!("run {} of {total}, about {left} to go: {}", done + 1, variant.name());
        let run = timed(&mut job, &title, variant.set, files)?;
        spent += run.seconds;
        variant.runs.push(run);
    }

    let comparison = Comparison::new(variants.into_iter().map(|variant| variant.0).collect());
    say("\n");
    output::print(if args.json { format!("{:#}", comparison.json(job.folder())) } else { comparison.text() })?;
    Ok(ExitCode::SUCCESS)
}

/// Progress is written as lines, since a batch job has no terminal.
fn say(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

fn timed(job: &mut Job, title: &str, set: Option<DropInSet>, files: &[PathBuf]) -> Result<JobRun, CommandFault> {
    say(&format!("{title} ... "));
    let run = job.run(set, files);
    say(&run.as_ref().map_or("failed\n".into(), |run| seconds(run.seconds) + "\n"));
    run
}

/// A set for each drop-in that the job would `reach`, which also has those before it.
fn sets_for(reach: impl Fn(DropIn) -> bool) -> Vec<DropInSet> {
    let grow = |set: &mut DropInSet, drop_in| {
        *set = set.with(drop_in);
        Some(*set)
    };
    STEPS.into_iter().filter(|&drop_in| reach(drop_in)).scan(DropInSet::default(), grow).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drop_in_whose_routines_are_never_called_costs_no_run() {
        let flags =
            |reach: fn(DropIn) -> bool| sets_for(reach).iter().map(|set| set.flags().join(" ")).collect::<Vec<_>>();
        assert_eq!(flags(|_| true), ["", "--redist", "--pblas --redist", "--all"]);
        assert_eq!(flags(|it| it == DropIn::Pblas || it == DropIn::Cholesky), ["--pblas", "--pblas --cholesky"]);
    }
}
