//! `cogemm replay`: times each distinct call of a recording, and adds up what the program would gain.

mod recording;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use cogemm::Options;
use serde_json::{Value, json};

use crate::output::{self, count, row, seconds};
use crate::team::Team;
use crate::trial::{Effort, Outcome, Trial};
use crate::{Fault, product, scalapack};
use recording::{Entry, Recording};

/// Without a launcher, each recorded rank becomes a thread.
const MAX_THREADS: usize = 256;
const SHOWN: usize = 10;

const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 cogemm run --record calls.txt -- ./program input
  mpirun -n 4 cogemm replay calls.txt

Use as many ranks as the program had. Without mpirun, ranks are threads and ScaLAPACK does not run.";

/// Rerun a program's recorded calls beside ScaLAPACK, and say what it would gain
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file that COGEMM_RECORD wrote
    file: PathBuf,
    /// Timed samples of each distinct call
    #[arg(long, default_value_t = 3, value_name = "COUNT", value_parser = product::positive)]
    repeat: usize,
    /// Only read the file and list its calls
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    rival: scalapack::Choice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Recorded calls and their seconds in all, as far as they were measured.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    flops: f64,
    ours: Option<f64>,
    /// ScaLAPACK's time and cogemm's, for the calls that both ran.
    both: Option<[f64; 2]>,
}

impl Total {
    fn of(entry: &Entry, outcome: Option<&Outcome>) -> Total {
        let calls = entry.calls as f64;
        // The first call of a shape also pays for its plan.
        let ours = outcome.map(|outcome| outcome.ours.median() * calls + outcome.planning);
        let theirs = outcome.and_then(|outcome| outcome.theirs.as_ref().ok()).map(|theirs| theirs.median() * calls);
        Total {
            calls: entry.calls,
            flops: entry.case.problem.flops() * calls,
            ours,
            both: theirs.zip(ours).map(Into::into),
        }
    }

    fn plus(self, other: Total) -> Total {
        Total {
            calls: self.calls + other.calls,
            flops: self.flops + other.flops,
            ours: self.ours.into_iter().chain(other.ours).reduce(|a, b| a + b),
            both: self.both.into_iter().chain(other.both).reduce(|a, b| [a[0] + b[0], a[1] + b[1]]),
        }
    }

    fn speedup(&self) -> Option<f64> {
        self.both.map(|[theirs, ours]| theirs / ours)
    }

    fn row(&self, name: &str) -> Vec<String> {
        let mut cells = row![name, self.calls, format!("{:.1}", self.flops * 1e-6)];
        cells.extend(self.ours.map(seconds));
        cells.extend(self.both.iter().flat_map(|[theirs, ours]| [seconds(*theirs), format!("{:.2}", theirs / ours)]));
        cells
    }
}

struct Report<'a> {
    recording: &'a Recording,
    /// By the line of the entry. Empty for a listing.
    outcomes: BTreeMap<usize, Outcome>,
    kernel: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode, Fault> {
    let team = Team::start(1)?;
    let recording = team.agree(recording::read(&args.file))?;
    let mut report = Report { recording: &recording, outcomes: BTreeMap::new(), kernel: None };
    if !args.list {
        measure(args, &team, &mut report)?;
    }
    if !team.leads() {
        return Ok(ExitCode::SUCCESS);
    }
    output::print(if args.json { format!("{:#}", report.json()) } else { report.text() })?;
    match report.outcomes.iter().find(|(_, outcome)| !outcome.ours.right) {
        Some((line, _)) => Err(format!("the product of line {line} is wrong").into()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn measure(args: &Args, team: &Team, report: &mut Report) -> Result<(), Fault> {
    let mut groups: BTreeMap<usize, Vec<&Entry>> = BTreeMap::new();
    report.recording.entries.iter().for_each(|entry| groups.entry(entry.ranks).or_default().push(entry));
    let available = if team.is_mpi() { team.ranks() } else { MAX_THREADS };
    if let Some((ranks, entries)) = groups.last_key_value().filter(|(ranks, _)| **ranks > available) {
        let (file, line) = (args.file.display(), entries[0].line);
        return Err(format!("{file}: line {line} was recorded on {ranks} ranks; replay with mpirun -n {ranks}").into());
    }
    let scalapack = team.agree(args.rival.load(team))?;
    let effort = Effort { samples: args.repeat, sample_seconds: 5e-4 };
    let bar = output::progress(team.leads(), report.recording.entries.len());
    for (ranks, entries) in groups {
        // A setting that is still exported must not overwrite the recording.
        let options = Options::from_env().map(|mut options| {
            options.record = None;
            options
        });
        let results = team.run(ranks, options, |context, comm| {
            let mut outcomes = Vec::new();
            for entry in &entries {
                let outcome = Trial { case: &entry.case, effort, scalapack: &scalapack, comm }.run(context, &|| ());
                outcomes.push((entry.line, outcome.map_err(|fault| format!("line {}: {fault}", entry.line))?));
                bar.inc(u64::from(context.rank() == 0));
            }
            Ok((outcomes, context.kernel()))
        })?;
        if let Some((outcomes, kernel)) = results {
            report.outcomes.extend(outcomes);
            report.kernel = Some(kernel);
        }
    }
    Ok(())
}

impl Report<'_> {
    /// The entries that cost most come first.
    fn totals(&self) -> (Vec<(&Entry, Total)>, Total) {
        let total = |entry| (entry, Total::of(entry, self.outcomes.get(&entry.line)));
        let mut totals: Vec<(&Entry, Total)> = self.recording.entries.iter().map(total).collect();
        let weight = |total: &Total| total.both.map(|both| both[0].max(both[1])).or(total.ours).unwrap_or(total.flops);
        totals.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
        let all = totals.iter().map(|entry| entry.1).fold(Total::default(), Total::plus);
        (totals, all)
    }

    fn text(&self) -> String {
        let (totals, all) = self.totals();
        let mut lines = vec![format!("recording  {}, {} distinct", count(all.calls as usize, "call"), totals.len())];
        lines.extend(self.recording.cut_off.map(|line| format!("cut off    line {line} is left out")));
        lines.extend(self.kernel.iter().map(|kernel| format!("kernel     {kernel}")));
        if totals.is_empty() {
            return lines.join("\n");
        }
        let mut heading = row!["line: product on ranks", "calls", "Mflop", "cogemm", "ScaLAPACK", "speedup"];
        heading.truncate(all.row("").len());
        let (shown, rest) =
            totals.split_at(if self.outcomes.is_empty() { totals.len() } else { totals.len().min(SHOWN) });
        let name =
            |entry: &Entry| format!("{}: {} on {}", entry.line, product::title(&entry.case.problem), entry.ranks);
        let mut rows = vec![heading];
        rows.extend(shown.iter().map(|(entry, total)| total.row(&name(entry))));
        rows.extend(
            rest.iter().map(|entry| entry.1).reduce(Total::plus).map(|total| total.row(&count(rest.len(), "other"))),
        );
        rows.push(all.row("all"));
        lines.push(format!("\n{}\n", output::table(&rows)));
        let mut skipped = self.outcomes.values().filter_map(|outcome| outcome.theirs.as_ref().err());
        if let Some(why) = skipped.next() {
            lines.push(format!(
                "ScaLAPACK did not run {} of the {} distinct calls: {why}",
                1 + skipped.count(),
                totals.len()
            ));
        }
        lines.extend(all.both.map(|[theirs, ours]| {
            let verb = if ours <= theirs { "save" } else { "lose" };
            let (change, whole) = (seconds((theirs - ours).abs()), seconds(theirs));
            format!("With cogemm, the program would {verb} about {change}; ScaLAPACK needs {whole} for these calls.")
        }));
        lines.join("\n").trim_end().to_owned()
    }

    fn json(&self) -> Value {
        let (totals, all) = self.totals();
        let product = |(entry, total): &(&Entry, Total)| {
            let outcome = self.outcomes.get(&entry.line);
            let theirs = outcome.and_then(|outcome| outcome.theirs.as_ref().ok());
            let figures = json!({
                "ranks": entry.ranks,
                "calls": total.calls,
                "correct": outcome.map(|outcome| outcome.ours.right),
                "seconds": total.ours,
                "scalapack_correct": theirs.map(|theirs| theirs.right),
                "scalapack_seconds": total.both.map(|both| both[0]),
                "speedup": total.speedup(),
            });
            output::join([json!({ "line": entry.line }), product::json(&entry.case.problem), figures])
        };
        json!({
            "version": 1,
            "calls": all.calls,
            "flops": all.flops,
            "cut_off_line": self.recording.cut_off,
            "kernel": self.kernel,
            "seconds": all.ours,
            "scalapack_seconds": all.both.map(|both| both[0]),
            "saved_seconds": all.both.map(|[theirs, ours]| theirs - ours),
            "speedup": all.speedup(),
            "products": totals.iter().map(product).collect::<Vec<Value>>(),
        })
    }
}
