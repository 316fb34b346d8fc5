//! One process's account of its calls, over all its contexts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{self, Display};
use std::time::Duration;

use super::verify::Verdict;
use crate::call::Call;
use crate::dims::Operand;
use crate::error::{Bytes, Result};
use crate::scalar::{Kind, Op};
use crate::stats::Stats;

/// A factorisation has a new shape in every call, so only this many are told apart, and fewer are shown.
const KEPT_SHAPES: usize = 1 << 14;
const SHOWN_SHAPES: usize = 10;
/// Size classes: a name, and the operations that its products stay below.
const CLASSES: [(&str, f64); 3] =
    [("all below 1 Mflop", 1e6), ("all from 1 Mflop to 1 Gflop", 1e9), ("all from 1 Gflop", f64::INFINITY)];

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Shape {
    kind: Kind,
    ops: [Op; 2],
    sizes: [usize; 3],
}

impl Shape {
    pub fn of(call: &Call) -> Shape {
        Shape { kind: call.kind, ops: Operand::INPUTS.map(|x| call.views[x].op), sizes: call.sizes() }
    }

    fn flops(&self) -> f64 {
        self.sizes.iter().fold(self.kind.flops() as f64, |flops, &size| flops * size as f64)
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([m, n, k], [a, b]) = (self.sizes, self.ops.map(Op::letter));
        write!(f, "{} {a}{b} {m} x {n} x {k}", self.kind)
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    time: Duration,
    flops: f64,
}

impl Tally {
    fn plus(self, other: &Tally) -> Tally {
        Tally { calls: self.calls + other.calls, time: self.time + other.time, flops: self.flops + other.flops }
    }

    fn row(&self, name: &str) -> String {
        let speed = self.flops / self.time.as_nanos().max(1) as f64;
        format!("  {name:<36}{:>9}{:>12}{speed:>10.1}", self.calls, show(self.time))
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
    shapes: HashMap<Shape, Tally>,
    classes: [Tally; 3],
    transfers: Tally,
    handed_back: BTreeMap<String, u64>,
    /// Sums of times and counts, and maxima of peaks.
    totals: Stats,
    /// Products that passed, passed in part, were skipped, were doubtful, and failed.
    verdicts: [u64; 5],
}

fn show(time: Duration) -> String {
    format!("{time:.2?}").replace('µ', "u")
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

    /// Adds a product, or without a shape a redistribution, and its context's figures around it.
    pub fn add_call(&mut self, shape: Option<Shape>, time: Duration, before: &Stats, after: &Stats) {
        let call = Tally { calls: 1, time, flops: shape.map_or(0.0, |shape| shape.flops()) };
        let class = CLASSES.iter().take_while(|class| call.flops >= class.1).count();
        let total = if shape.is_some() { &mut self.classes[class] } else { &mut self.transfers };
        *total = total.plus(&call);
        if let Some(shape) = shape.filter(|shape| self.shapes.len() < KEPT_SHAPES || self.shapes.contains_key(shape)) {
            self.shapes.entry(shape).and_modify(|tally| *tally = tally.plus(&call)).or_insert(call);
        }
        let totals = &mut self.totals;
        totals.planning += after.planning - before.planning;
        totals.computing += after.computing - before.computing;
        totals.packing += after.packing - before.packing;
        totals.waiting += after.waiting - before.waiting;
        totals.bytes_sent += after.bytes_sent - before.bytes_sent;
        totals.bytes_received += after.bytes_received - before.bytes_received;
        totals.messages_sent += after.messages_sent - before.messages_sent;
        totals.plans_made += after.plans_made - before.plans_made;
        totals.peak_bytes_held = totals.peak_bytes_held.max(after.peak_bytes_held);
        totals.peak_gpu_bytes_held = totals.peak_gpu_bytes_held.max(after.peak_gpu_bytes_held);
    }

    pub fn add_handed_back(&mut self, routine: &str) {
        *self.handed_back.entry(routine.to_lowercase()).or_default() += 1;
    }

    pub fn add_verdict(&mut self, verdict: &Result<Verdict>) {
        self.verdicts[match verdict {
            Ok(Verdict::Passed) => 0,
            Ok(Verdict::PassedInPart) => 1,
            Ok(Verdict::OnDevice | Verdict::Unchecked) => 2,
            Ok(Verdict::Doubtful(_)) => 3,
            Err(_) => 4,
        }] += 1;
    }

    /// The text, if this process has something to say. Later contexts begin a new account.
    pub fn take_report(&mut self) -> Option<String> {
        let report = (self.contexts > 0 && !self.silent).then(|| self.to_string());
        *self = Summary { live: self.live, ..Summary::default() };
        report
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (totals, products) = (&self.totals, self.classes.iter().fold(Tally::default(), Tally::plus));
        let whole = products.time + self.transfers.time;
        let share = |name: &str, time: Duration| {
            format!("{name} {} ({:.0}%)", show(time), 100.0 * time.as_nanos() as f64 / whole.as_nanos().max(1) as f64)
        };
        let [sent, received, peak, gpu_peak] = [
            totals.bytes_sent,
            totals.bytes_received,
            totals.peak_bytes_held as u64,
            totals.peak_gpu_bytes_held as u64,
        ];
        writeln!(f, "summary of rank {}, over {} context(s)", self.rank, self.contexts)?;
        writeln!(
            f,
            "  products   {} in {}, with {} plans made",
            products.calls,
            show(products.time),
            totals.plans_made
        )?;
        if self.transfers.calls > 0 {
            writeln!(f, "  moves      {} redistributions in {}", self.transfers.calls, show(self.transfers.time))?;
        }
        for (routine, calls) in &self.handed_back {
            writeln!(f, "  not taken  {calls} call(s) of {routine} went to ScaLAPACK")?;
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
        writeln!(f, "  memory     at most {} of workspace, and {} on a GPU", Bytes(peak), Bytes(gpu_peak))?;
        let kernels = self.kernels.iter().map(String::as_str).chain((gpu_peak > 0).then_some("cuBLAS on the GPU"));
        write!(f, "  kernel     {}", kernels.collect::<Vec<_>>().join("; "))?;
        if self.verdicts != [0; 5] {
            let [passed, partly, skipped, doubtful, failed] = self.verdicts;
            write!(
                f,
                "\n  verified   {passed} passed, {partly} passed where finite, {skipped} skipped, \
                 {doubtful} doubtful, {failed} failed"
            )?;
        }
        if products.calls == 0 {
            return Ok(());
        }
        write!(f, "\n  {:<36}{:>9}{:>12}{:>10}", "type, op, m x n x k", "calls", "time", "GFLOP/s")?;
        let mut shapes: Vec<(&Shape, &Tally)> = self.shapes.iter().collect();
        shapes.sort_by_key(|(shape, tally)| (std::cmp::Reverse(tally.time), **shape));
        shapes
            .iter()
            .take(SHOWN_SHAPES)
            .try_for_each(|(shape, tally)| write!(f, "\n{}", tally.row(&shape.to_string())))?;
        if shapes.len() > SHOWN_SHAPES {
            let bound = if shapes.len() == KEPT_SHAPES { "at least " } else { "" };
            write!(f, "\n  ({bound}{} shapes that took less time)", shapes.len() - SHOWN_SHAPES)?;
            for ((name, _), tally) in CLASSES.iter().zip(&self.classes).filter(|(_, tally)| tally.calls > 0) {
                write!(f, "\n{}", tally.row(name))?;
            }
        }
        Ok(())
    }
}
