//! One process's account of its calls, over all its contexts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display};
use std::time::Duration;

use super::shape::CallShape;
use super::stopwatch;
use super::verify::CheckVerdict;
use crate::data::error::{Bytes, Result};
use crate::system::stats::Stats;

/// A factorisation has a new shape in every call, so only this many are told apart, and fewer are shown.
const KEPT_SHAPES: usize = 1 << 14;
const SHOWN_SHAPES: usize = 10;
/// Size classes: a name, and the operations that its calls stay below.
const CLASSES: [(&str, f64); 3] =
    [("all below 1 Mflop", 1e6), ("all from 1 Mflop to 1 Gflop", 1e9), ("all from 1 Gflop", f64::INFINITY)];

#[derive(Clone, Copy, Default)]
struct CallTally {
    calls: u64,
    time: Duration,
    flops: f64,
}

impl CallTally {
    fn plus(self, other: &CallTally) -> CallTally {
        CallTally { calls: self.calls + other.calls, time: self.time + other.time, flops: self.flops + other.flops }
    }

    fn row(&self, name: &str, wall: Duration) -> String {
        let speed = self.flops / self.time.as_nanos().max(1) as f64;
        let speed = if self.flops > 0.0 { format!("{speed:.1}") } else { "-".into() };
        format!("\n  {name:<40}{:>9}{:>12}{:>8.1}%{speed:>10}", self.calls, show(self.time), percent(self.time, wall))
    }
}

#[derive(Default)]
pub(super) struct Summary {
    /// The contexts that may still add to it.
    live: usize,
    contexts: usize,
    rank: usize,
    /// A process that has shared a context with a lower rank leaves the talking to it.
    silent: bool,
    kernels: BTreeSet<String>,
    shapes: HashMap<CallShape, CallTally>,
    classes: [CallTally; 3],
    routines: BTreeMap<&'static str, CallTally>,
    handed_back: BTreeMap<String, u64>,
    /// Sums of times and counts, and maxima of peaks.
    totals: Stats,
    /// Calls that passed, passed in part, were skipped, were doubtful, and failed.
    verdicts: [u64; 5],
    /// The age of the process at its last summary, and the time from there to this one.
    began: Duration,
    wall: Duration,
    /// The lines on what stayed in ScaLAPACK in that time.
    left: String,
}

pub(super) fn show(time: Duration) -> String {
    format!("{time:.2?}").replace('µ', "u")
}

pub(super) fn percent(part: Duration, whole: Duration) -> f64 {
    100.0 * part.as_nanos() as f64 / whole.as_nanos().max(1) as f64
}

impl Summary {
    /// A context has begun, in which this process is `rank` of the job, and perhaps the `lowest` such rank.
    pub fn join(&mut self, rank: usize, lowest: bool, kernel: String) {
        (self.live, self.contexts, self.rank) = (self.live + 1, self.contexts + 1, rank);
        self.silent |= !lowest;
        self.kernels.insert(kernel);
    }

    pub fn leave(&mut self) {
        self.live -= 1;
    }

    pub fn is_complete(&self) -> bool {
        self.live == 0
    }

    /// Adds a call, and its context's figures around it.
    pub fn add_call(&mut self, shape: CallShape, time: Duration, before: &Stats, after: &Stats) {
        let call = CallTally { calls: 1, time, flops: shape.flops() };
        let add = |tally: &mut CallTally| *tally = tally.plus(&call);
        add(&mut self.classes[CLASSES.iter().take_while(|class| call.flops >= class.1).count()]);
        add(self.routines.entry(shape.name()).or_default());
        if self.shapes.len() < KEPT_SHAPES || self.shapes.contains_key(&shape) {
            add(self.shapes.entry(shape).or_default());
        }
        let totals = &mut self.totals;
        totals.planning += after.planning - before.planning;
        totals.computing += after.computing - before.computing;
        totals.packing += after.packing - before.packing;
        totals.waiting += after.waiting - before.waiting;
        totals.bytes_sent += after.bytes_sent - before.bytes_sent;
        totals.bytes_received += after.bytes_received - before.bytes_received;
        totals.bytes_sent_to_other_nodes += after.bytes_sent_to_other_nodes - before.bytes_sent_to_other_nodes;
        totals.bytes_received_from_other_nodes +=
            after.bytes_received_from_other_nodes - before.bytes_received_from_other_nodes;
        totals.overlapping_calls += after.overlapping_calls - before.overlapping_calls;
        totals.messages_sent += after.messages_sent - before.messages_sent;
        totals.plans_made += after.plans_made - before.plans_made;
        totals.peak_bytes_held = totals.peak_bytes_held.max(after.peak_bytes_held);
        totals.peak_gpu_bytes_held = totals.peak_gpu_bytes_held.max(after.peak_gpu_bytes_held);
    }

    pub fn add_handed_back(&mut self, routine: &str) {
        *self.handed_back.entry(routine.to_lowercase()).or_default() += 1;
    }

    pub fn add_verdict(&mut self, verdict: &Result<CheckVerdict>) {
        self.verdicts[match verdict {
            Ok(CheckVerdict::Passed) => 0,
            Ok(CheckVerdict::PassedInPart) => 1,
            Ok(CheckVerdict::OnDevice | CheckVerdict::Unchecked) => 2,
            Ok(CheckVerdict::Doubtful(_)) => 3,
            Err(_) => 4,
        }] += 1;
    }

    /// The text, if this process, which is `age` old, has something to say. Later contexts begin a new account.
    pub fn take_report(&mut self, age: Duration) -> Option<String> {
        self.wall = age.saturating_sub(self.began);
        let report = (self.contexts > 0 && !self.silent).then(|| {
            self.left = stopwatch::lines(self.wall);
            self.to_string()
        });
        let began = if self.contexts > 0 { age } else { self.began };
        *self = Summary { live: self.live, began, ..Summary::default() };
        report
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (totals, whole) = (&self.totals, self.classes.iter().fold(CallTally::default(), CallTally::plus).time);
        let share = |name: &str, time: Duration| format!("{name} {} ({:.0}%)", show(time), percent(time, whole));
        let tally = |name: &str| self.routines.get(name).copied().unwrap_or_default();
        let (products, moves) = (tally("gemm"), tally("redistribute").plus(&tally("add")));
        let [sent, received, peak, gpu_peak] = [
            totals.bytes_sent,
            totals.bytes_received,
            totals.peak_bytes_held as u64,
            totals.peak_gpu_bytes_held as u64,
        ];
        writeln!(f, "summary of rank {}, over {} context(s)", self.rank, self.contexts)?;
        let since = if self.began.is_zero() { "the process started" } else { "the last summary" };
        let (wall, ours) = (show(self.wall), percent(whole, self.wall));
        writeln!(f, "  wall time  {wall} since {since}, of which {} ({ours:.1}%) in cogemm{}", show(whole), self.left)?;
        writeln!(
            f,
            "  products   {} in {}, with {} plans made",
            products.calls,
            show(products.time),
            totals.plans_made
        )?;
        if moves.calls > 0 {
            writeln!(f, "  moves      {} redistributions in {}", moves.calls, show(moves.time))?;
        }
        for (routine, calls) in &self.handed_back {
            writeln!(f, "  not taken  {calls} call(s) of {routine} went to ScaLAPACK")?;
        }
        if totals.overlapping_calls > 0 {
            let calls = totals.overlapping_calls;
            writeln!(f, "  overlaps   {calls} call(s) wrote over an input, which was copied first")?;
        }
        let phases = [
            share("computing", totals.computing),
            share("waiting", totals.waiting),
            share("packing", totals.packing),
            share("planning", totals.planning),
        ];
        writeln!(f, "  time       {}", phases.join(", "))?;
        writeln!(
            f,
            "  traffic    {} sent in {} messages, {} received",
            Bytes(sent),
            totals.messages_sent,
            Bytes(received)
        )?;
        let [left, entered] = [totals.bytes_sent_to_other_nodes, totals.bytes_received_from_other_nodes].map(Bytes);
        writeln!(f, "  network    {left} of that sent to other nodes, {entered} received from them")?;
        writeln!(f, "  memory     at most {} of workspace, and {} on a GPU", Bytes(peak), Bytes(gpu_peak))?;
        let kernels = self.kernels.iter().map(String::as_str).chain((gpu_peak > 0).then_some("cuBLAS on the GPU"));
        write!(f, "  kernel     {}", kernels.collect::<Vec<_>>().join("; "))?;
        if self.verdicts != [0; 5] {
            let [passed, partly, skipped, doubtful, failed] = self.verdicts;
            write!(
                f,
                "\n  verified   {passed} passed, {partly} passed in part, {skipped} skipped, \
                 {doubtful} doubtful, {failed} failed"
            )?;
        }
        if self.routines.is_empty() { Ok(()) } else { self.tables(f) }
    }
}

impl Summary {
    /// The routines and the shapes, those that took longest first.
    fn tables(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading =
            |name: &str| format!("\n  {name:<40}{:>9}{:>12}{:>9}{:>10}", "calls", "time", "of wall", "GFLOP/s");
        let mut routines: Vec<(&&str, &CallTally)> = self.routines.iter().collect();
        routines.sort_by_key(|(_, tally)| Reverse(tally.time));
        f.write_str(&heading("routine"))?;
        routines.iter().try_for_each(|(name, tally)| f.write_str(&tally.row(name, self.wall)))?;

        let mut shapes: Vec<(&CallShape, &CallTally)> = self.shapes.iter().collect();
        shapes.sort_by_key(|(shape, tally)| (Reverse(tally.time), **shape));
        f.write_str(&heading("routine, type, letters, sizes"))?;
        for (shape, tally) in shapes.iter().take(SHOWN_SHAPES) {
            f.write_str(&tally.row(&shape.to_string(), self.wall))?;
        }
        if shapes.len() > SHOWN_SHAPES {
            let bound = if shapes.len() == KEPT_SHAPES { "at least " } else { "" };
            write!(f, "\n  ({bound}{} shapes that took less time)", shapes.len() - SHOWN_SHAPES)?;
            for ((name, _), tally) in CLASSES.iter().zip(&self.classes).filter(|(_, tally)| tally.calls > 0) {
                f.write_str(&tally.row(name, self.wall))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::call::Call;
    use crate::data::routine::{Diag, Routine, Side};
    use crate::data::view::View;
    use crate::{Layout, Uplo};

    fn words(report: Option<String>) -> String {
        report.unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_routine_has_its_calls_time_and_share_of_the_wall_time() {
        let view = View::single::<f64>(&Layout::on_rank((3000, 3000), 0), 0, std::ptr::null(), 0);
        let (mut summary, idle) = (Summary::default(), Stats::default());
        let busy =
            Stats { overlapping_calls: 1, bytes_sent_to_other_nodes: 100, bytes_received_from_other_nodes: 7, ..idle };
        summary.join(0, true, "kernel".into());
        for (routine, alpha, seconds) in [
            (Routine::Potrf(Uplo::Lower), 1.0, 1),
            (Routine::Potrf(Uplo::Upper), 1.0, 2),
            (Routine::Trsm(Side::Right, Uplo::Upper, Diag::Unit), 1.0, 9),
            (Routine::Add, 1.0, 2),
            (Routine::Add, 2.0, 1),
        ] {
            let shape = CallShape::of(&Call::new(routine, alpha, 0.0, [&view; 3]));
            summary.add_call(shape, Duration::from_secs(seconds), &idle, &busy);
        }
        summary.add_handed_back("PDTRSM");
        let report = words(summary.take_report(Duration::from_secs(50)));
        for expected in [
            "50.00s since the process started, of which 15.00s (30.0%) in cogemm",
            "products 0 in",
            "moves 2 redistributions in 3.00s",
            "1 call(s) of pdtrsm went to ScaLAPACK",
            "5 call(s) wrote over an input",
            "500 B of that sent to other nodes, 35 B received from them",
            "trsm 1 9.00s 18.0% 3.0 potrf 2 3.00s 6.0% 6.0 redistribute 1 2.00s 4.0% - add 1 1.00s 2.0% -",
            "trsm f64 RUNU 3000 x 3000 1 9.00s",
            "potrf f64 U 3000 1 2.00s",
        ] {
            assert!(report.contains(expected), "{expected}: {report}");
        }
        summary.join(0, true, "kernel".into());
        assert!(words(summary.take_report(Duration::from_secs(70))).contains("20.00s since the last summary"));
    }
}
