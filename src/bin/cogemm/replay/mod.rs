//! `cogemm replay`: times each distinct call of a recording, and adds up what the program would gain.

mod recording;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use cogemm::Options;
use serde_json::{Value, json};

use crate::measured::Measured;
use crate::output::{self, count, row, seconds};
use crate::routine::RoutineName;
use crate::team::Team;
use crate::trial::{Effort, Trial, TrialOutcome};
use crate::{CommandFault, product, scalapack};
use recording::{RecordedCall, Recording};

/// Without a launcher, each recorded rank becomes a thread.
const MAX_THREADS: usize = 256;
const SHOWN: usize = 10;

const NO_CALLS: &str = "\
There is nothing to replay: in the run that wrote this file, no call reached cogemm.
cogemm doctor PROGRAM tells which of a program's routines it takes.";

const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 cogemm run --record calls.txt -- ./program input
  mpirun -n 4 cogemm replay calls.txt

Use as many ranks as the program had. Without mpirun, ranks are threads and ScaLAPACK does not run.";

/// Rerun a program's recorded calls beside ScaLAPACK, and say what it would gain
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ReplayArgs {
    /// A file that COGEMM_RECORD wrote
    file: PathBuf,
    /// Timed samples of each distinct call
    #[arg(long, default_value_t = 5, value_name = "COUNT", value_parser = product::positive)]
    repeat: usize,
    /// Only read the file and list its calls
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    rival: scalapack::RivalChoice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Recorded calls and their seconds in all, as far as they were measured.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    flops: f64,
    ours: Option<Measured>,
    /// ScaLAPACK's time and cogemm's, for the calls that both ran.
    both: Option<[Measured; 2]>,
}

impl Total {
    fn of(entry: &RecordedCall, outcome: Option<&TrialOutcome>) -> Total {
        let calls = entry.calls as f64;
        // The first call of a shape also pays for its plan.
        let ours = outcome.map(|outcome| outcome.ours.seconds().times(calls) + Measured::exact(outcome.planning));
        let theirs =
            outcome.and_then(|outcome| outcome.theirs.as_ref().ok()).map(|theirs| theirs.seconds().times(calls));
        Total { calls: entry.calls, flops: entry.case.flops() * calls, ours, both: theirs.zip(ours).map(Into::into) }
    }

    fn plus(self, other: Total) -> Total {
        Total {
            calls: self.calls + other.calls,
            flops: self.flops + other.flops,
            ours: self.ours.into_iter().chain(other.ours).reduce(|a, b| a + b),
            both: self.both.into_iter().chain(other.both).reduce(|a, b| [a[0] + b[0], a[1] + b[1]]),
        }
    }

    /// What orders the rows of a table.
    fn weight(&self) -> f64 {
        self.both
            .map(|both| both[0].median.max(both[1].median))
            .or(self.ours.map(|ours| ours.median))
            .unwrap_or(self.flops)
    }

    fn speedup(&self) -> Option<f64> {
        self.both.map(|[theirs, ours]| theirs.median / ours.median)
    }

    fn is_clear(&self) -> Option<bool> {
        self.both.map(|[theirs, ours]| theirs.clearly_differs_from(ours))
    }

    fn row(&self, name: &str) -> Vec<String> {
        let mut cells = row![name, self.calls, format!("{:.1}", self.flops * 1e-6)];
        let times = self.ours.into_iter().chain(self.both.map(|both| both[0]));
        cells.extend(times.flat_map(|time| [seconds(time.median), time.show_spread(seconds)]));
        let is_clear = self.is_clear() == Some(true);
        cells.extend(
            self.speedup().map(|ratio| if is_clear { format!("{ratio:.2}") } else { "no clear difference".into() }),
        );
        cells
    }

    /// How long the run would take without cogemm, given its `wall` time with it. Calls that take longer here than
    /// the whole run did, as on a slower machine, say nothing about that run.
    fn plain_run(&self, wall: Option<f64>) -> Option<f64> {
        let ([theirs, ours], wall) = (self.both?, wall?);
        (self.ours?.median <= wall).then_some(wall - ours.median + theirs.median)
    }

    /// What these calls mean for the program, if both libraries ran them.
    fn conclusion(&self, wall: Option<f64>) -> Option<String> {
        let ([theirs, ours], run) = (self.both?, self.plain_run(wall));
        let [change, whole] = [(theirs.median - ours.median).abs(), theirs.median].map(|time| match run {
            Some(run) => format!("{} ({:.1}% of its run)", seconds(time), 100.0 * time / run),
            None => seconds(time),
        });
        let verb = if ours.median <= theirs.median { "save" } else { "lose" };
        let finding = match (theirs + ours).spread.map(seconds) {
            None => "There is no clear difference: one sample shows no spread, so raise --repeat".into(),
            Some(spread) if theirs.clearly_differs_from(ours) => {
                format!("With cogemm, the program would {verb} about {change}, with a spread of {spread}")
            }
            Some(spread) => format!("There is no clear difference: {change} is within the spread of {spread}"),
        };
        let note = match (wall, run) {
            (None, _) => "\nThe recording has no wall time, so the share of the run is not known.",
            (_, None) => "\nThe calls take longer here than the whole recorded run, so their share of it is not known.",
            _ => "",
        };
        Some(format!("{finding}; ScaLAPACK needs {whole} for these calls.{note}"))
    }

    fn json(&self) -> Value {
        let theirs = self.both.map(|both| both[0]);
        json!({
            "seconds": self.ours.map(|ours| ours.median),
            "spread_seconds": self.ours.and_then(|ours| ours.spread),
            "scalapack_seconds": theirs.map(|theirs| theirs.median),
            "scalapack_spread_seconds": theirs.and_then(|theirs| theirs.spread),
            "speedup": self.speedup(),
            "clear_difference": self.is_clear(),
        })
    }
}

struct ReplayReport<'a> {
    recording: &'a Recording,
    /// By the line of the entry. Empty for a listing.
    outcomes: BTreeMap<usize, TrialOutcome>,
    kernel: Option<String>,
}

pub fn run(args: &ReplayArgs) -> Result<ExitCode, CommandFault> {
    // A setting that is still exported must not overwrite the recording, even through a preloaded drop-in.
    // SAFETY: no other thread has been started.
    unsafe { std::env::remove_var("COGEMM_RECORD") };
    let team = Team::start(1)?;
    let recording = team.agree(recording::read(&args.file))?;
    let mut report = ReplayReport { recording: &recording, outcomes: BTreeMap::new(), kernel: None };
    if !args.list {
        measure(args, &team, &mut report)?;
    }
    if !team.leads() {
        return Ok(ExitCode::SUCCESS);
    }
    output::print(if args.json { format!("{:#}", report.json()) } else { report.text() })?;
    let is_wrong = |entry: &&RecordedCall| report.outcomes.get(&entry.line).is_some_and(|outcome| !outcome.ours.right);
    match recording.entries.iter().find(is_wrong) {
        Some(entry) => Err(format!("the {} of line {} is wrong", entry.case.result(), entry.line).into()),
        None => Ok(ExitCode::SUCCESS),
    }
}

fn measure(args: &ReplayArgs, team: &Team, report: &mut ReplayReport) -> Result<(), CommandFault> {
    let mut groups: BTreeMap<usize, Vec<&RecordedCall>> = BTreeMap::new();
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
        let results = team.run(ranks, Options::from_env(), |context, comm| {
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

/// The totals of each routine, those that cost most first.
fn by_routine(totals: &[(&RecordedCall, Total)]) -> Vec<(RoutineName, Total)> {
    let mut routines: BTreeMap<RoutineName, Total> = BTreeMap::new();
    for (entry, total) in totals {
        routines.entry(entry.case.routine).and_modify(|sum| *sum = sum.plus(*total)).or_insert(*total);
    }
    let mut routines: Vec<(RoutineName, Total)> = routines.into_iter().collect();
    routines.sort_by(|a, b| b.1.weight().total_cmp(&a.1.weight()));
    routines
}

impl ReplayReport<'_> {
    /// The entries that cost most come first.
    fn totals(&self) -> (Vec<(&RecordedCall, Total)>, Total) {
        let total = |entry| (entry, Total::of(entry, self.outcomes.get(&entry.line)));
        let mut totals: Vec<(&RecordedCall, Total)> = self.recording.entries.iter().map(total).collect();
        totals.sort_by(|a, b| b.1.weight().total_cmp(&a.1.weight()));
        let all = totals.iter().map(|entry| entry.1).fold(Total::default(), Total::plus);
        (totals, all)
    }

    fn text(&self) -> String {
        let (totals, all) = self.totals();
        let mut lines = vec![format!("recording  {}, {} distinct", count(all.calls as usize, "call"), totals.len())];
        lines.extend(self.recording.wall_seconds.map(|wall| format!("wall time  {}, with cogemm", seconds(wall))));
        lines.extend(self.recording.cut_off.map(|line| format!("cut off    line {line} is left out")));
        lines.extend(self.kernel.iter().map(|kernel| format!("kernel     {kernel}")));
        if totals.is_empty() {
            lines.push(NO_CALLS.into());
            return lines.join("\n");
        }
        let mut heading =
            row!["line: call on ranks", "calls", "Mflop", "cogemm", "spread", "ScaLAPACK", "spread", "speedup"];
        heading.truncate(all.row("").len());
        let (shown, rest) =
            totals.split_at(if self.outcomes.is_empty() { totals.len() } else { totals.len().min(SHOWN) });
        let name = |RecordedCall { line, case, ranks, .. }: &RecordedCall| {
            format!("{line}: {} {} on {ranks}", case.routine, case.title())
        };
        let mut rows = vec![heading];
        rows.extend(shown.iter().map(|(entry, total)| total.row(&name(entry))));
        rows.extend(
            rest.iter().map(|entry| entry.1).reduce(Total::plus).map(|total| total.row(&count(rest.len(), "other"))),
        );
        let routines = by_routine(&totals);
        if routines.len() > 1 {
            rows.push(Vec::new());
            rows.extend(routines.iter().map(|(routine, total)| total.row(&format!("all of {routine}"))));
        }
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
        lines.extend(all.conclusion(self.recording.wall_seconds));
        lines.join("\n").trim_end().to_owned()
    }

    fn json(&self) -> Value {
        let (totals, all) = self.totals();
        let product = |(entry, total): &(&RecordedCall, Total)| {
            let outcome = self.outcomes.get(&entry.line);
            let theirs = outcome.and_then(|outcome| outcome.theirs.as_ref().ok());
            let figures = json!({
                "ranks": entry.ranks,
                "calls": total.calls,
                "correct": outcome.map(|outcome| outcome.ours.right),
                "scalapack_correct": theirs.map(|theirs| theirs.right),
            });
            output::join([json!({ "line": entry.line }), entry.case.json(), figures, total.json()])
        };
        let routine = |(routine, total): (RoutineName, Total)| {
            let name = json!({ "routine": routine.to_string(), "calls": total.calls, "flops": total.flops });
            output::join([name, total.json()])
        };
        let heading = json!({
            "version": 1,
            "calls": all.calls,
            "flops": all.flops,
            "cut_off_line": self.recording.cut_off,
            "kernel": self.kernel,
            "wall_seconds": self.recording.wall_seconds,
        });
        let saved = all.both.map(|[theirs, ours]| theirs.median - ours.median);
        let details = json!({
            "saved_seconds": saved,
            "saved_share": saved.zip(all.plain_run(self.recording.wall_seconds)).map(|(saved, run)| saved / run),
            "routines": by_routine(&totals).into_iter().map(routine).collect::<Vec<Value>>(),
            "products": totals.iter().map(product).collect::<Vec<Value>>(),
        });
        output::join([heading, all.json(), details])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last cell of a call's row, and the conclusion, for these samples of ScaLAPACK and of cogemm.
    fn verdicts(samples: [&[f64]; 2]) -> [String; 2] {
        let both = samples.map(Measured::of);
        let total = Total { ours: Some(both[1]), both: Some(both), ..Total::default() };
        [total.row("").pop().unwrap(), total.conclusion(None).unwrap()]
    }

    #[test]
    fn a_gain_or_a_loss_is_claimed_only_beyond_the_spread() {
        let [cell, conclusion] = verdicts([&[4.0, 6.0, 7.0], &[4.0, 5.0, 6.0]]);
        assert_eq!(cell, "no clear difference");
        assert!(conclusion.starts_with("There is no clear difference: 1.00 s is within the spread of 5.00 s;"));
        let [cell, conclusion] = verdicts([&[9.0, 10.0, 11.0], &[4.0, 5.0, 6.0]]);
        assert_eq!(cell, "2.00");
        assert!(conclusion.contains("would save about 5.00 s, with a spread of 4.00 s;"));
        assert!(verdicts([&[4.0, 5.0, 6.0], &[9.0, 10.0, 11.0]])[1].contains("would lose about 5.00 s"));
    }

    #[test]
    fn the_gain_is_a_share_of_the_run_as_it_would_be_without_cogemm() {
        let both = [10.0, 5.0].map(Measured::exact);
        let conclusion =
            |wall| Total { ours: Some(both[1]), both: Some(both), ..Total::default() }.conclusion(wall).unwrap();
        assert!(conclusion(Some(45.0)).contains("save about 5.00 s (10.0% of its run)"));
        assert!(conclusion(Some(45.0)).contains("needs 10.00 s (20.0% of its run)"));
        for wall in [None, Some(4.0)] {
            assert!(!conclusion(wall).contains('%') && conclusion(wall).ends_with("is not known."));
        }
    }
}
