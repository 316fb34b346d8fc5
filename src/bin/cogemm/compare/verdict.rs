//! From the runs to one table and one sentence.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::job::JobRun;
use super::reports::Spent;
use crate::drop_in::DropIn;
use crate::measured::Measured;
use crate::output::{self, count, row, seconds};
use crate::preload::DropInSet;

/// With fewer runs, chance alone passes for a clear difference too often.
const FEWEST_RUNS: usize = 3;

/// The job without cogemm, or with one set of drop-ins.
pub struct Variant {
    pub set: Option<DropInSet>,
    pub runs: Vec<JobRun>,
}

impl Variant {
    pub fn new(set: Option<DropInSet>) -> Variant {
        Variant { set, runs: Vec::new() }
    }

    pub fn name(&self) -> String {
        self.set.map_or("without cogemm".into(), |set| set.to_string())
    }

    fn heading(&self) -> String {
        let flags = self.set.map_or("without".into(), |set| set.flags().join(" "));
        if flags.is_empty() { "no flag".into() } else { flags }
    }

    fn wall(&self) -> Measured {
        Measured::of(&Vec::from_iter(self.runs.iter().map(|run| run.seconds)))
    }

    /// For each run, the sum of a `figure` over the routines `names`.
    fn sums(&self, names: &[&str], figure: fn(&Spent) -> f64) -> Vec<f64> {
        let sum = |run: &JobRun| {
            names.iter().filter_map(|&name| run.routines.spent.get(name)).map(figure).fold(0.0, |a, b| a + b)
        };
        self.runs.iter().map(sum).collect()
    }

    fn time_in(&self, names: &[&str]) -> Measured {
        Measured::of(&self.sums(names, |spent| spent.seconds))
    }

    fn calls_of(&self, names: &[&str]) -> f64 {
        Measured::of(&self.sums(names, |spent| spent.calls)).median
    }
}

pub struct Comparison {
    /// The first is the job without cogemm, and there is at least one more. All have as many runs.
    variants: Vec<Variant>,
}

impl Comparison {
    pub fn new(variants: Vec<Variant>) -> Comparison {
        Comparison { variants }
    }

    fn plain(&self) -> &Variant {
        &self.variants[0]
    }

    /// The routines that a drop-in has, or else the solvers; those that take longest without cogemm come first.
    fn routines(&self, replaceable: bool) -> Vec<&str> {
        let spent = self.variants.iter().flat_map(|variant| &variant.runs).flat_map(|run| &run.routines.spent);
        let called = spent.filter(|(name, spent)| spent.calls > 0.0 && DropIn::of(name).is_some() == replaceable);
        let mut names = Vec::from_iter(called.map(|(name, _)| name.as_str()).collect::<BTreeSet<_>>());
        names.sort_by(|a, b| self.plain().time_in(&[b]).median.total_cmp(&self.plain().time_in(&[a]).median));
        names
    }

    fn differ(&self, a: Measured, b: Measured) -> bool {
        self.plain().runs.len() >= FEWEST_RUNS && a.clearly_differs_from(b)
    }

    /// 1 if `variant` is clearly faster than the job without cogemm, -1 if it is clearly slower, and otherwise 0.
    fn gain(&self, variant: &Variant) -> i8 {
        let (plain, wall) = (self.plain().wall(), variant.wall());
        i8::from(self.differ(plain, wall)) * if wall.median < plain.median { 1 } else { -1 }
    }

    /// The rest of a program blurs its wall time. So among sets that this cannot tell apart, the routines decide.
    fn best(&self) -> &Variant {
        let (sets, routines) = (&self.variants[1..], self.routines(true));
        let top = sets.iter().map(|it| self.gain(it)).max();
        let leading = || sets.iter().filter(|it| Some(self.gain(it)) == top);
        let is_beaten = |it: &Variant| {
            leading().any(|other| other.wall().median < it.wall().median && self.differ(other.wall(), it.wall()))
        };
        let time = |it: &Variant| it.time_in(&routines).median;
        leading().filter(|it| !is_beaten(it)).min_by(|a, b| time(a).total_cmp(&time(b))).unwrap_or(&sets[0])
    }

    fn verdict(&self) -> String {
        let (best, runs) = (self.best(), self.plain().runs.len());
        let (name, before, after) = (best.name(), self.plain().wall(), best.wall());
        let times = format!("{} against {}", seconds(after.median), seconds(before.median));
        let percent = 100.0 * (after.median / before.median - 1.0).abs();
        match self.gain(best) {
            1 => format!("Keep it: under `{name}` the job takes {percent:.1}% less time, {times}."),
            -1 => format!("Do not keep it: at best, under `{name}`, the job takes {percent:.1}% more time, {times}."),
            _ if runs < FEWEST_RUNS => {
                format!(
                    "There is no clear difference after {} of each; give --repeat {FEWEST_RUNS} or more.",
                    count(runs, "run")
                )
            }
            _ => {
                let [theirs, ours] = [self.plain(), best].map(|it| it.time_in(&self.routines(true)));
                let change = (theirs.median - ours.median).abs();
                let routines = match self.differ(theirs, ours) {
                    true => format!(
                        ", but it clearly {} {} in the replaceable routines, {:.1}% of the run",
                        if ours.median < theirs.median { "saves" } else { "loses" },
                        seconds(change),
                        100.0 * change / before.median
                    ),
                    false => String::new(),
                };
                format!(
                    "There is no clear difference: under `{name}` the job takes {times}, within the spread{routines}."
                )
            }
        }
    }

    /// A job that restarts from the files of its last run, or whose iterations vary, is not compared fairly.
    fn did_the_same_work(&self) -> bool {
        let names = [self.routines(true), self.routines(false)].concat();
        let calls: Vec<f64> = self.variants.iter().flat_map(|it| it.sums(&names, |spent| spent.calls)).collect();
        calls.iter().all(|&other| other == calls[0])
    }

    pub fn text(&self) -> String {
        let across = |mut start: Vec<String>, cell: &dyn Fn(&Variant) -> String| {
            start.extend(self.variants.iter().map(cell));
            start
        };
        let with_spread = |name: &str, time: &dyn Fn(&Variant) -> Measured| {
            let medians = across(row![name, ""], &|it| seconds(time(it).median));
            [medians, across(row!["  spread", ""], &|it| time(it).show_spread(seconds))]
        };
        let routine = |name: &&str| {
            let calls = self.plain().calls_of(&[name]).ceil();
            across(row![format!("  {name}"), calls], &|it| seconds(it.time_in(&[name]).median))
        };
        let mut rows = vec![across(row!["", "calls"], &Variant::heading)];
        rows.extend(with_spread("wall time", &Variant::wall));
        for (title, names) in
            [("replaceable routines", self.routines(true)), ("eigensolvers and LU", self.routines(false))]
        {
            if !names.is_empty() {
                rows.extend(with_spread(title, &|it| it.time_in(&names)));
                rows.extend(names.iter().map(routine));
            }
        }
        let warning = match self.did_the_same_work() {
            true => "",
            false => {
                "warning    the runs made different numbers of calls; does the job restart from an earlier run's files?\n"
            }
        };
        format!("{}\n\n{warning}best set   {}\n{}", output::table(&rows), self.best().name(), self.verdict())
    }

    pub fn json(&self, folder: &Path) -> Value {
        let timing = |time: Measured| json!({ "seconds": time.median, "spread_seconds": time.spread });
        let variant = |it: &Variant| {
            let routine = |name| {
                output::join([json!({ "name": name, "calls": it.calls_of(&[name]) }), timing(it.time_in(&[name]))])
            };
            let [routines, solvers] =
                [true, false].map(|kind| self.routines(kind).into_iter().map(routine).collect::<Value>());
            let samples: Value = it.runs.iter().map(|run| run.seconds).collect();
            let details = json!({ "samples": samples, "routines": routines, "solvers": solvers });
            output::join([json!({ "flags": it.set.map(DropInSet::flags) }), timing(it.wall()), details])
        };
        let (best, gain) = (self.best(), self.gain(self.best()));
        json!({
            "version": 1,
            "verdict": self.verdict(),
            "clear_difference": gain != 0,
            "best_flags": best.set.map(DropInSet::flags),
            "speedup": self.plain().wall().median / best.wall().median,
            "same_calls": self.did_the_same_work(),
            "output_folder": folder.to_string_lossy(),
            "variants": self.variants.iter().map(variant).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::reports::RoutineTimes;
    use super::*;

    /// The wall times and the time in `pdgemm` of the plain job, of `cogemm run`, and of `cogemm run --pblas`.
    fn verdict(samples: [(&[f64], f64); 3]) -> String {
        let sets = [None, Some(DropInSet::default()), Some(DropInSet::default().with(DropIn::Pblas))];
        let variant = |(set, (walls, inside)): (_, (&[f64], f64))| {
            let run = |&seconds: &f64| {
                let mut routines = RoutineTimes::default();
                routines.spent.insert("pdgemm".into(), Spent { calls: 1.0, seconds: inside });
                JobRun { seconds, routines }
            };
            Variant { set, runs: walls.iter().map(run).collect() }
        };
        Comparison::new(sets.into_iter().zip(samples).map(variant).collect()).verdict()
    }

    const PLAIN: (&[f64], f64) = (&[99.0, 100.0, 101.0], 50.0);

    #[test]
    fn only_a_difference_beyond_the_spread_decides() {
        let with = |walls| verdict([PLAIN, (walls, 49.0), (&[150.0, 151.0, 152.0], 90.0)]);
        assert_eq!(
            with(&[89.0, 90.0, 91.0]),
            "Keep it: under `cogemm run` the job takes 10.0% less time, 90.00 s against 100.00 s."
        );
        assert!(
            with(&[109.0, 110.0, 111.0])
                .starts_with("Do not keep it: at best, under `cogemm run`, the job takes 10.0% more")
        );
        let unclear = with(&[80.0, 90.0, 100.0]);
        assert!(
            unclear.starts_with("There is no clear difference")
                && unclear.ends_with("saves 1.00 s in the replaceable routines, 1.0% of the run.")
        );
        let few = verdict([(&[100.0, 100.0], 50.0), (&[1.0, 1.0], 0.5), (&[2.0, 2.0], 0.5)]);
        assert!(few.starts_with("There is no clear difference after 2 runs"), "{few}");
    }

    #[test]
    fn the_routines_choose_between_sets_only_if_the_wall_time_cannot() {
        let best_has_pblas = |walls| verdict([PLAIN, (&[79.0, 80.0, 81.0], 30.0), (walls, 29.0)]).contains("--pblas");
        assert!(best_has_pblas(&[80.0, 81.0, 82.0]));
        assert!(!best_has_pblas(&[89.0, 90.0, 91.0]));
        // A set that is not clearly faster than the plain job does not hide one that is.
        assert!(!best_has_pblas(&[60.0, 75.0, 99.0]));
    }
}
