//! Writes down all that a rank's window is given, so that a simulator can follow the executor. `docs/scaling.md` has
//! the format.

use std::fmt::Display;
use std::io::{self, Write};

use super::task::Mode;
use super::{Blend, Buffer, STREAMS, Schedule, Sink, Tables, Task, Work};
use crate::data::dims::PerOperand;
use crate::data::scalar::Kind;
use crate::planning::plan::{Arena, Place, Plan, Site};

impl Plan {
    /// Writes a rank's tasks, each with its queue and its buffers, as the lines of `cogemm plan --actions`.
    ///
    /// The rank's local arrays are taken to lie in pageable memory and to have no padding, and beta to be zero.
    /// A plan for GPUs also has its uploads and downloads.
    pub fn list_tasks(&self, rank: usize, mut out: impl Write) -> io::Result<()> {
        let site = Site { operands: PerOperand([Place::Pageable; 3]), workspace: Place::Pinned, ..Site::default() };
        let arena = self.machine.budget.device.map(|budget| Arena::for_product(self, site, budget));
        let outcome = writeln!(out, "{rank} window {}", Schedule::Product(self).window_tasks());
        let mut listing = Listing { rank, kind: self.problem.kind, out, outcome };
        self.write_schedule(rank, arena.as_ref(), &mut listing);
        listing.outcome
    }
}

struct Listing<W> {
    rank: usize,
    kind: Kind,
    out: W,
    /// The first fault, after which nothing is written.
    outcome: io::Result<()>,
}

impl<W: Write> Listing<W> {
    fn line(&mut self, rest: impl Display) {
        if self.outcome.is_ok() {
            self.outcome = writeln!(self.out, "{} {rest}", self.rank);
        }
    }
}

impl<W: Write> Sink for Listing<W> {
    fn push(&mut self, task: &Task, _: &Tables) {
        // A product has one stream, with three operands.
        let queue = task.queue_number() / STREAMS * 3 + task.queue_number() % STREAMS;
        self.line(write_task(task, queue, self.kind, None));
    }

    fn pause(&mut self, depth: usize, _: &Tables) {
        self.line(format_args!("pause {depth}"));
    }

    fn flush(&mut self, _: &Tables) {
        self.line("flush");
    }
}

/// A task's line, after its rank. With `terms`, it is so many multiply-adds of the cores.
pub(crate) fn write_task(task: &Task, queue: usize, kind: Kind, terms: Option<usize>) -> String {
    let mut line = terms.map_or_else(|| write_work(task, kind.bytes()), |terms| format!("multiply {terms} 1 1"));
    line += &format!(" q{queue}");
    for access in task.accesses.iter().filter(|access| access.buffer != Buffer::INPUTS) {
        let letter = match access.mode {
            Mode::Read => 'r',
            Mode::Part => 'p',
            Mode::Write => 'w',
        };
        line += &format!(
            " {}{}",
            if access.buffer.on_device() { letter.to_ascii_uppercase() } else { letter },
            access.buffer.0
        );
    }
    line
}

fn write_work(task: &Task, element: usize) -> String {
    let bytes = |[rows, cols]: [usize; 2]| rows.saturating_mul(cols).saturating_mul(element);
    let on = if task.is_offloaded() { "gpu-" } else { "" };
    match task.work {
        Work::Send { message: it, .. } => format!("send {} {} {}", it.peer, it.tag(), it.bytes),
        Work::Receive { message: it, .. } => format!("receive {} {} {}", it.peer, it.tag(), it.bytes),
        Work::Multiply(multiply) => {
            let [m, n, k] = multiply.size.0;
            format!("{on}{} {m} {n} {k}", if multiply.half.is_some() { "half" } else { "multiply" })
        }
        Work::Copy { indices, from, to, blend } => {
            let verb = match [from.0.place(), to.0.place()] {
                [Place::Device, Place::Device] => "gpu-copy",
                [Place::Pinned, Place::Device] => "upload",
                [Place::Pageable, Place::Device] => "staged-upload",
                // Only the host can add to what it holds.
                [Place::Device, Place::Pinned] if blend != Blend::Add => "download",
                [Place::Device, _] => "staged-download",
                _ => "copy",
            };
            format!("{verb} {}", bytes(indices.map(|set| set.len)))
        }
        Work::Scale { shape, .. } => format!("{on}copy {}", bytes(shape)),
        Work::Mirror { order, .. } => format!("gpu-copy {}", bytes([order; 2])),
        Work::Fence | Work::Kernel => "fence".into(),
    }
}
