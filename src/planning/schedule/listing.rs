//! Writes down all that a rank's window is given, so that a simulator can follow the executor. `docs/scaling.md` has
//! the format.

use std::io::{self, Write};

use super::task::Mode;
use super::{Blend, Buffer, STREAMS, Schedule, Sink, Tables, Task, Work};
use crate::data::dims::PerOperand;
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
        let mut listing = Listing { rank, element: self.problem.kind.bytes(), out, outcome };
        self.write_schedule(rank, arena.as_ref(), &mut listing);
        listing.outcome
    }
}

struct Listing<W> {
    rank: usize,
    element: usize,
    out: W,
    /// The first fault, after which nothing is written.
    outcome: io::Result<()>,
}

impl<W: Write> Listing<W> {
    fn line(&mut self, rest: impl FnOnce(&mut W) -> io::Result<()>) {
        if self.outcome.is_ok() {
            let out = &mut self.out;
            self.outcome = write!(out, "{} ", self.rank).and_then(|()| rest(out)).and_then(|()| writeln!(out));
        }
    }
}

impl<W: Write> Sink for Listing<W> {
    fn push(&mut self, task: &Task, _: &Tables) {
        let element = self.element;
        self.line(|out| {
            write_work(out, task, element)?;
            // A product has one stream, with three operands.
            write!(out, " q{}", task.queue_number() / STREAMS * 3 + task.queue_number() % STREAMS)?;
            task.accesses.iter().filter(|access| access.buffer != Buffer::INPUTS).try_for_each(|access| {
                let letter = match access.mode {
                    Mode::Read => 'r',
                    Mode::Part => 'p',
                    Mode::Write => 'w',
                };
                let letter = if access.buffer.on_device() { letter.to_ascii_uppercase() } else { letter };
                write!(out, " {letter}{}", access.buffer.0)
            })
        });
    }

    fn pause(&mut self, depth: usize, _: &Tables) {
        self.line(|out| write!(out, "pause {depth}"));
    }

    fn flush(&mut self, _: &Tables) {
        self.line(|out| write!(out, "flush"));
    }
}

fn write_work(out: &mut impl Write, task: &Task, element: usize) -> io::Result<()> {
    let bytes = |[rows, cols]: [usize; 2]| rows.saturating_mul(cols).saturating_mul(element);
    let on = if task.is_offloaded() { "gpu-" } else { "" };
    match task.work {
        Work::Send { message: it, .. } => write!(out, "send {} {} {}", it.peer, it.tag(), it.bytes),
        Work::Receive { message: it, .. } => write!(out, "receive {} {} {}", it.peer, it.tag(), it.bytes),
        Work::Multiply(multiply) => {
            let [m, n, k] = multiply.size.0;
            write!(out, "{on}{} {m} {n} {k}", if multiply.half.is_some() { "half" } else { "multiply" })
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
            write!(out, "{verb} {}", bytes(indices.map(|set| set.len)))
        }
        Work::Scale { shape, .. } => write!(out, "{on}copy {}", bytes(shape)),
        Work::Mirror { order, .. } => write!(out, "gpu-copy {}", bytes([order; 2])),
        Work::Fence | Work::Kernel => write!(out, "fence"),
    }
}
