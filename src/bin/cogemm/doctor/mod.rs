//! `cogemm doctor`: what a job would run on, and what is wrong with that.

mod files;
mod machine;
mod program;
mod python;
mod routines;

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Map, Value, json};

use crate::CommandFault;
use crate::drop_in::{DropIn, IntegerModel};
use crate::output::{self, count};
use crate::team::{FAMILY, Team};

const EXAMPLES: &str = "\
Examples:
  cogemm doctor
  mpirun -n 8 cogemm doctor cp2k.psmp
  cogemm doctor python3 script.py

Start it as you start the job, with the same launcher and settings. The exit status is 1 if there is a problem.";

/// Check MPI, the kernel, threads, GPUs and settings, and which routines of a program cogemm would take
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DoctorArgs {
    /// A program, shared object or Python script to examine. It is not run, but its BLAS is loaded and timed
    program: Option<PathBuf>,
    /// If PROGRAM is Python itself: the script, or the name of a module
    script: Option<PathBuf>,
    /// The folder of the drop-ins [default: the lib folder beside this command's bin]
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
    routines: Vec<routines::RoutineGroup>,
    rates: Option<cogemm::Rates>,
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

pub fn run(args: &DoctorArgs) -> Result<ExitCode, CommandFault> {
    let (team, mut findings) = (Team::start(1)?, Findings::default());
    findings.fact("cogemm", env!("CARGO_PKG_VERSION"));
    findings.fact("MPI", describe_mpi());
    let drop_in = DropIn::Pxgemm.find(IntegerModel::Lp64, args.lib_dir.as_deref());
    findings.fact("drop-in", drop_in.map_or_else(|why| why, |library| library.display().to_string()));
    let blas = args.program.as_ref().map(|path| program::examine(path, args, &mut findings));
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
    fn text(&self, ranks: &[machine::RankReport]) -> String {
        let mut lines: Vec<String> = self.facts.iter().map(|(topic, text)| format!("{topic:<11}{text}")).collect();
        lines.extend(self.rates.iter().map(|rates| format!("rates      {}", output::rates_text(rates))));
        if !self.routines.is_empty() {
            lines.push(String::new());
            lines.extend(self.routines.iter().map(routines::RoutineGroup::text));
        }
        lines.push(format!("\n{}\n", machine::table(ranks)));
        lines.extend(self.problems.iter().map(|[problem, cure]| format!("problem    {problem}\n  cure     {cure}\n")));
        lines.push(if self.problems.is_empty() {
            "No problem found.".into()
        } else {
            format!("{} found.", count(self.problems.len(), "problem"))
        });
        lines.join("\n")
    }

    fn json(&self, ranks: &[machine::RankReport]) -> Value {
        let facts: Map<String, Value> =
            self.facts.iter().map(|(topic, text)| (topic.to_lowercase(), json!(text))).collect();
        let problems = self.problems.iter().map(|[problem, cure]| json!({ "problem": problem, "cure": cure }));
        json!({
            "version": 1,
            "ok": self.problems.is_empty(),
            "mpi_family": FAMILY,
            "facts": facts,
            "rates": self.rates.as_ref().map(output::rates_json),
            "routines": self.routines.iter().flat_map(routines::RoutineGroup::json).collect::<Vec<Value>>(),
            "ranks": ranks.iter().map(machine::RankReport::json).collect::<Vec<Value>>(),
            "problems": problems.collect::<Vec<Value>>(),
        })
    }
}
