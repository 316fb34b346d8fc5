//! Tasks that have been written down, so that a short call can be repeated without working them out again.

use std::ops::Range;

use super::tables::Tables;
use super::task::{Task, Work};
use super::writer::{Local, Sink, Storage};
use super::{Plan, Schedule};

/// The room for all scripts together, and for one, in tasks and also in spans.
const ROOM: usize = 1024;
const LONGEST: usize = 128;

/// Holds many scripts in memory that it takes once.
#[derive(Debug)]
pub(crate) struct Book {
    tasks: Vec<Task>,
    tables: Tables,
}

/// One rank's tasks for one call, as they stand in a [`Book`].
#[derive(Debug)]
pub(crate) struct Script {
    tasks: Range<usize>,
    pub(super) plan: Option<Plan>,
    pub(super) workspace: usize,
}

impl Book {
    /// `None` if the system refuses the memory.
    pub fn new() -> Option<Book> {
        let mut tasks = Vec::new();
        tasks.try_reserve_exact(ROOM).ok()?;
        Some(Book { tasks, tables: Tables::with_room_for(ROOM)? })
    }

    pub fn is_full(&self) -> bool {
        self.tasks.len().max(self.tables.span_count()) + LONGEST > ROOM
    }

    /// Ends all its scripts.
    pub fn clear(&mut self) {
        self.tasks.clear();
        self.tables.clear();
    }

    /// Writes a schedule into a book that is not full. `None` if it is too long.
    pub fn record(&mut self, schedule: Schedule, local: Local, storage: &mut Storage) -> Option<Script> {
        let (start, mut tasks, mut spans) = (self.tasks.len(), 0, 0);
        schedule.write(local, storage, &mut |task: &Task, tables: &Tables| {
            let mut task = *task;
            let sets = if let Work::Copy { indices, .. } = &mut task.work { &mut indices[..] } else { &mut [] };
            (tasks, spans) = (tasks + 1, sets.iter().fold(spans, |sum, &set| sum + tables.spans(set).len()));
            if tasks.max(spans) <= LONGEST {
                sets.iter_mut().for_each(|set| *set = self.tables.adopt(tables, *set));
                self.tasks.push(task);
            }
        });
        let (plan, workspace) = (schedule.plan().cloned(), schedule.workspace_bytes());
        (tasks.max(spans) <= LONGEST).then_some(Script { tasks: start..self.tasks.len(), plan, workspace })
    }

    pub(super) fn read(&self, script: &Script, sink: &mut dyn Sink) {
        self.tasks[script.tasks.clone()].iter().for_each(|task| sink.push(task, &self.tables));
        sink.flush(&self.tables);
    }
}
