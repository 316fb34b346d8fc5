//! Turns a plan into one rank's tasks, and says which of them may start.
//!
//! Tasks are plain data, and are written a step at a time as the executor asks for them. So however long a schedule
//! is, it takes only the memory of its [`Window`] and its index tables.
#![forbid(unsafe_code)]

mod census;
mod listing;
mod offload;
mod product;
mod program;
mod runner;
mod script;
mod slots;
mod stream;
mod tables;
mod task;
#[cfg(test)]
mod tests;
mod transfer;
mod window;
mod writer;

pub use census::{Action, Census};
pub(crate) use listing::write_task;
pub(crate) use program::{PROGRAM_BUFFERS, Seat, Seated};
pub(crate) use runner::{Paced, Runner};
pub(crate) use script::{Book, Script};
pub(crate) use tables::Tables;
pub(crate) use task::{Address, Blend, Buffer, Message, Multiply, Queue, STREAMS, Task, Work};
pub(crate) use window::Window;
use writer::Writer;
pub(crate) use writer::{Local, Sink, Storage};

use crate::data::layout::Layout;
use crate::planning::plan::{Plan, Transfer};

/// Below this, forgetting tables would save no memory that matters, and cost time in every step.
const LEAST_TABLE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Schedule<'a> {
    Product(&'a Plan),
    Transfer(&'a Transfer<'a>),
    /// Either of those, as this rank has written it down before.
    Script(&'a Script, &'a Book),
    /// Multiplies a C of this layout by beta.
    Scale(&'a Layout),
}

impl<'a> Schedule<'a> {
    /// Hands each of a rank's tasks to `sink`, with the index sets that it refers to.
    pub fn write(self, local: Local, storage: &mut Storage, sink: &mut dyn Sink) {
        let (element, steps) = match self {
            Schedule::Script(script, book) => return book.read(script, sink),
            Schedule::Product(plan) => (plan.problem.kind.bytes(), plan.steps()),
            Schedule::Transfer(it) => (it.kind.bytes(), it.tiling.as_ref().map_or(1, |tiling| tiling.rounds)),
            Schedule::Scale(_) => (0, 0),
        };
        let mut out = Writer::new(local, storage, sink, (element, steps == 1, self.table_bytes()));
        match self {
            Schedule::Product(plan) => product::Product::new(plan, &local).write(&mut out),
            Schedule::Transfer(transfer) => transfer::write(transfer, &mut out),
            Schedule::Scale(layout) => product::scale(layout, &mut out),
            Schedule::Script(..) => {}
        }
        out.end();
    }

    /// The memory for the index tables, and as much again for the window.
    #[inline]
    pub fn table_bytes(self) -> usize {
        let budget = match self {
            Schedule::Product(plan) => plan.machine.budget.for_tables(),
            Schedule::Transfer(transfer) => transfer.budget.for_tables(),
            Schedule::Script(..) | Schedule::Scale(_) => 0,
        };
        (budget / 2).max(LEAST_TABLE_BYTES)
    }

    /// The most tasks that a window may hold. A small call is over sooner if it takes its tasks as they come.
    #[inline]
    pub fn window_tasks(self) -> usize {
        let is_small = match self {
            Schedule::Product(plan) => plan.is_small,
            Schedule::Transfer(transfer) => transfer.is_small,
            Schedule::Script(..) | Schedule::Scale(_) => true,
        };
        if is_small { 0 } else { self.table_bytes() / Window::TASK_BYTES }
    }

    /// The plan, if this is a product.
    #[inline]
    pub fn plan(self) -> Option<&'a Plan> {
        match self {
            Schedule::Product(plan) => Some(plan),
            Schedule::Script(script, _) => script.plan.as_ref(),
            Schedule::Transfer(_) | Schedule::Scale(_) => None,
        }
    }

    /// The same on every rank.
    #[inline]
    pub fn workspace_bytes(self) -> usize {
        match self {
            Schedule::Product(plan) => plan.workspace_bytes(),
            Schedule::Transfer(transfer) => transfer.workspace_bytes(),
            Schedule::Script(script, _) => script.workspace,
            Schedule::Scale(_) => 0,
        }
    }
}
