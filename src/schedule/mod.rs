//! Turns a plan into one rank's steps: plain data, which the pipeline runs without deciding anything.
//!
//! Steps are handed over as they are written, so a schedule takes no memory but its index tables.
#![forbid(unsafe_code)]

mod census;
mod product;
mod script;
mod step;
mod stream;
mod tables;
#[cfg(test)]
mod tests;
mod transfer;
mod writer;

pub use census::{Action, Census};
pub(crate) use script::{Book, Script};
pub(crate) use step::{Blend, Multiply, Place, Step};
pub(crate) use tables::Tables;
use writer::Writer;
pub(crate) use writer::{Local, Storage};

use crate::plan::{Machine, Plan, Transfer};

/// Below this, forgetting tables would save no memory that matters, and cost time in every step.
const LEAST_TABLE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Schedule<'a> {
    Product(&'a Plan),
    Transfer(&'a Transfer<'a>, &'a Machine),
    /// Either of those, as this rank has written it down before.
    Script(&'a Script, &'a Book),
}

impl<'a> Schedule<'a> {
    /// Hands each of a rank's steps to `sink`, with the index sets that it refers to.
    pub fn write(self, local: Local, storage: &mut Storage, sink: &mut dyn FnMut(&Step, &Tables)) {
        let (kind, machine, steps) = match self {
            Schedule::Script(script, book) => return book.read(script, sink),
            Schedule::Product(plan) => (plan.problem.kind, &plan.machine, plan.steps()),
            Schedule::Transfer(transfer, machine) => {
                (transfer.kind, machine, transfer.tiling.as_ref().map_or(1, |tiling| tiling.rounds))
            }
        };
        let (chunked, tables) = (steps == 1, machine.budget.for_tables());
        let mut out = Writer::new(local, storage, sink, (kind.bytes(), chunked, tables.max(LEAST_TABLE_BYTES)));
        match self {
            Schedule::Product(plan) => product::Product::new(plan, local.rank).write(&mut out),
            Schedule::Transfer(transfer, machine) => transfer::write(transfer, &machine.nodes, &mut out),
            Schedule::Script(..) => {}
        }
        out.finish();
    }

    /// The plan, if this is a product.
    pub fn plan(self) -> Option<&'a Plan> {
        match self {
            Schedule::Product(plan) => Some(plan),
            Schedule::Transfer(..) => None,
            Schedule::Script(script, _) => script.plan.as_ref(),
        }
    }

    /// The same on every rank.
    pub fn workspace_bytes(self) -> usize {
        match self {
            Schedule::Product(plan) => plan.workspace_bytes(),
            Schedule::Transfer(transfer, _) => transfer.workspace_bytes(),
            Schedule::Script(script, _) => script.workspace,
        }
    }
}
