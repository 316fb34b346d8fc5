//! Turns a plan into one rank's steps: plain data, which the pipeline runs without deciding anything.
//!
//! A short schedule is stored. A long one is written anew while it runs, from tables whose size
//! follows the lengths of the axes and not the number of steps.
#![forbid(unsafe_code)]

mod census;
mod fetch;
mod matrix;
mod product;
mod reduce;
mod step;
mod tables;
#[cfg(test)]
mod tests;
mod transfer;
mod walk;
mod writer;

use std::sync::Arc;

pub use census::Census;
use product::Product;
pub(crate) use step::{Blend, Group, Message, Multiply, Piece, Place, Step};
pub(crate) use tables::Tables;
pub(crate) use transfer::Redistribution;
use transfer::Transfer;
pub(crate) use writer::GROUPS;
use writer::Writer;

use crate::error::Result;
use crate::plan::Plan;

/// Schedules of up to this many pipeline turns are stored.
const STORED_TICKS: usize = 16;

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a schedule is built once, and then shared")]
enum Source {
    Product(Product),
    Transfer(Transfer),
}

#[derive(Debug)]
pub(crate) struct Schedule {
    source: Source,
    element: usize,
    stored: Option<Vec<Step>>,
}

impl Schedule {
    pub fn product(plan: Arc<Plan>, rank: usize) -> Schedule {
        let element = plan.problem.kind.bytes();
        Schedule::new(Source::Product(Product::new(plan, rank)), element)
    }

    pub fn transfer(problem: &Redistribution, rank: usize, budget: usize) -> Result<Schedule> {
        Ok(Schedule::new(Source::Transfer(Transfer::new(problem, rank, budget)?), problem.kind.bytes()))
    }

    fn new(source: Source, element: usize) -> Schedule {
        let mut schedule = Schedule { source, element, stored: None };
        if schedule.ticks() <= STORED_TICKS {
            schedule.stored = Some(schedule.write(|_| {}));
        }
        schedule
    }

    fn ticks(&self) -> usize {
        match &self.source {
            Source::Product(product) => product.ticks(),
            Source::Transfer(transfer) => transfer.ticks(),
        }
    }

    /// Writes all steps. `take` may remove those written so far; the rest are returned.
    fn write(&self, mut take: impl FnMut(&mut Vec<Step>)) -> Vec<Step> {
        let mut out = Writer::new(self.element);
        for tick in 0..self.ticks() {
            match &self.source {
                Source::Product(product) => product.tick(tick, &mut out),
                Source::Transfer(transfer) => transfer.tick(tick, &mut out),
            }
            take(&mut out.steps);
        }
        out.finish();
        out.steps
    }

    pub fn for_each_step(&self, mut visit: impl FnMut(&Step)) {
        match &self.stored {
            Some(steps) => steps.iter().for_each(visit),
            None => self.write(|steps| steps.drain(..).for_each(|step| visit(&step))).iter().for_each(visit),
        }
    }

    /// Whether making it again would take only microseconds.
    pub fn is_cheap(&self) -> bool {
        self.plan().is_none_or(|plan| plan.by_formula) && self.stored.as_ref().is_some_and(|steps| steps.len() <= 64)
    }

    /// The plan, if this is a product.
    pub fn plan(&self) -> Option<&Arc<Plan>> {
        match &self.source {
            Source::Product(product) => Some(&product.plan),
            Source::Transfer(_) => None,
        }
    }

    /// The index sets that the steps refer to.
    pub fn tables(&self) -> &Tables {
        match &self.source {
            Source::Product(product) => &product.tables,
            Source::Transfer(transfer) => &transfer.tables,
        }
    }

    /// The same on every rank.
    pub fn workspace_bytes(&self) -> usize {
        match &self.source {
            Source::Product(product) => product.plan.workspace_bytes(),
            Source::Transfer(transfer) => transfer.workspace_bytes(),
        }
    }

    /// About how much memory the schedule itself takes.
    pub fn heap_bytes(&self) -> usize {
        let plan = self.plan().map_or(0, |plan| size_of::<Plan>() + plan.placement.heap_bytes());
        size_of::<Schedule>() + plan + self.tables().heap_bytes() + self.stored.as_deref().map_or(0, size_of_val)
    }
}
