//! Steps that have been written down, so that a short call can be repeated without working them out again.

use std::ops::Range;

use super::step::Step;
use super::tables::Tables;
use super::writer::{Local, Storage};
use super::{Plan, Schedule};

/// The room for all scripts together, and for one, in steps and also in spans.
const ROOM: usize = 1024;
const LONGEST: usize = 128;

/// Holds many scripts in memory that it takes once.
#[derive(Debug)]
pub(crate) struct Book {
    steps: Vec<Step>,
    tables: Tables,
}

/// One rank's steps for one call, as they stand in a [`Book`].
#[derive(Debug)]
pub(crate) struct Script {
    steps: Range<usize>,
    pub(super) plan: Option<Plan>,
    pub(super) workspace: usize,
}

impl Book {
    /// `None` if the system refuses the memory.
    pub fn new() -> Option<Book> {
        let mut steps = Vec::new();
        steps.try_reserve_exact(ROOM).ok()?;
        Some(Book { steps, tables: Tables::with_room_for(ROOM)? })
    }

    pub fn is_full(&self) -> bool {
        self.steps.len().max(self.tables.span_count()) + LONGEST > ROOM
    }

    /// Ends all its scripts.
    pub fn clear(&mut self) {
        self.steps.clear();
        self.tables.clear();
    }

    /// Writes a schedule into a book that is not full. `None` if it is too long.
    pub fn record(&mut self, schedule: Schedule, local: Local, storage: &mut Storage) -> Option<Script> {
        let (start, mut steps, mut spans) = (self.steps.len(), 0, 0);
        schedule.write(local, storage, &mut |step, tables| {
            let mut step = *step;
            let sets = if let Step::Copy { indices, .. } = &mut step { &mut indices[..] } else { &mut [] };
            (steps, spans) = (steps + 1, sets.iter().fold(spans, |sum, &set| sum + tables.spans(set).len()));
            if steps.max(spans) <= LONGEST {
                sets.iter_mut().for_each(|set| *set = self.tables.adopt(tables, *set));
                self.steps.push(step);
            }
        });
        let (plan, workspace) = (schedule.plan().cloned(), schedule.workspace_bytes());
        (steps.max(spans) <= LONGEST).then_some(Script { steps: start..self.steps.len(), plan, workspace })
    }

    pub(super) fn read(&self, script: &Script, sink: &mut dyn FnMut(&Step, &Tables)) {
        self.steps[script.steps.clone()].iter().for_each(|step| sink(step, &self.tables));
    }
}
