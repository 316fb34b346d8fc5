//! `cogemm doctor`: what a job would run on, and what is wrong with that.

mod machine;
mod program;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use crate::output::{self, count};
use crate::team::{FAMILY, Team};
use crate::{Fault, run};

const EXAMPLES: &str = "\
Examples:
  cogemm doctor
  mpirun -n 8 cogemm doctor cp2k.psmp

Start it as you start the job, with the same launcher and settings. The exit status is 1 if there is a problem.";

/// Check MPI, the kernel, threads, GPUs and settings, and whether a program can take the drop-in
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A program to examine. It is not run, but its BLAS is loaded and timed
    program: Option<PathBuf>,
    /// The folder of the drop-in [default: the lib folder beside this command's bin]
    #[arg(long, value_name = "FOLDER")]
    lib_dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Findings {
    /// A topic, and what was found.
    facts: Vec<(&'static str, String)>,
    /// What is wrong, and its cure.
    problems: Vec<[String; 2]>,
}

impl Findings {
    fn fact(&mut self, topic: &'static str, text: impl Into<String>) {
        self.facts.push((topic, text.into()));
    }

    fn problem(&mut self, problem: impl Into<String>, cure: impl Into<String>) {
        let entry = [problem.into(), cure.into()];
        if !self.problems.contains(&entry) {
            self.problems.push(entry);
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode, Fault> {
    let (team, mut findings) = (Team::start(1)?, Findings::default());
    findings.fact("cogemm", env!("CARGO_PKG_VERSION"));
    findings.fact("MPI", describe_mpi());
    match run::find_library(run::DROP_IN, args.lib_dir.as_deref()) {
        Ok(library) => findings.fact("drop-in", library.display().to_string()),
        Err(why) if args.program.is_some() => {
            findings.problem(why, "build it with make, or give its folder with --lib-dir")
        }
        Err(why) => findings.fact("drop-in", why),
    }
    let blas = args.program.as_ref().map(|path| program::examine(path, &mut findings));
    let blas = team.agree(blas.transpose())?.flatten();
    let Some(ranks) = machine::examine(&team, blas.as_deref(), &mut findings)? else { return Ok(ExitCode::SUCCESS) };
    output::print(if args.json { format!("{:#}", findings.json(&ranks)) } else { findings.text(&ranks) })?;
    Ok(if findings.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe_mpi() -> String {
    let Some(family) = FAMILY else { return "none in this build".into() };
    #[cfg(feature = "mpi")]
    if let Ok(version) = cogemm::mpi::environment::library_version() {
        let name: Vec<&str> = version.split([',', '\n', '\0']).next().unwrap_or_default().split_whitespace().collect();
        return format!("built for {family}, running {}", name.join(" "));
    }
    format!("built for {family}")
}

impl Findings {
    fn text(&self, ranks: &[machine::Rank]) -> String {
        let mut lines: Vec<String> = self.facts.iter().map(|(topic, text)| format!("{topic:<11}{text}")).collect();
        lines.push(format!("\n{}\n", machine::table(ranks)));
        lines.extend(self.problems.iter().map(|[problem, cure]| format!("problem    {problem}\n  cure     {cure}\n")));
        lines.push(if self.problems.is_empty() {
            "No problem found.".into()
        } else {
            format!("{} found.", count(self.problems.len(), "problem"))
        });
        lines.join("\n")
    }

    fn json(&self, ranks: &[machine::Rank]) -> Value {
        let facts: Map<String, Value> =
            self.facts.iter().map(|(topic, text)| (topic.to_lowercase(), json!(text))).collect();
        let problems = self.problems.iter().map(|[problem, cure]| json!({ "problem": problem, "cure": cure }));
        json!({
            "version": 1,
            "ok": self.problems.is_empty(),
            "mpi_family": FAMILY,
            "facts": facts,
            "ranks": ranks.iter().map(machine::Rank::json).collect::<Vec<Value>>(),
            "problems": problems.collect::<Vec<Value>>(),
        })
    }
}
