//! The order in which a rank takes the tasks of its window, and how far it reads its schedule ahead.

use super::tables::Tables;
use super::task::{Task, Work};
use super::window::Window;
use super::writer::Sink;

/// Whoever runs tasks: the executor, or a model of it.
pub(crate) trait Runner {
    fn window(&mut self) -> &mut Window;

    /// Starts a task that is ready. Its buffers are released in the window when it ends, which may be at once.
    fn start(&mut self, task: &Task, tables: &Tables);

    /// Returns when a task that runs in the background may have ended.
    fn wait(&mut self);
}

/// Feeds a runner from a schedule, through a window of at most `capacity` tasks.
pub(crate) struct Paced<R> {
    pub runner: R,
    pub capacity: usize,
}

impl<R: Runner> Paced<R> {
    /// Starts the most urgent task that is ready, or else waits.
    pub fn advance(&mut self, tables: &Tables) {
        let window = self.runner.window();
        // Only a product that is overlapped polls, and so starts the receives that have been put off.
        let polls = |task: &Task| !matches!(task.work, Work::Multiply(multiply) if !multiply.overlapped);
        let first = if window.receives_last { window.take_due(polls) } else { None };
        match first.or_else(|| window.take(|_| true)) {
            Some(task) => self.runner.start(&task, tables),
            None => self.runner.wait(),
        }
    }
}

impl<R: Runner> Sink for Paced<R> {
    #[inline]
    fn push(&mut self, task: &Task, tables: &Tables) {
        if self.capacity == 0 {
            let tickets = self.runner.window().tickets(task);
            while !self.runner.window().is_ready(task, &tickets) {
                self.runner.wait();
            }
            return self.runner.start(task, tables);
        }
        if self.runner.window().admit(task) {
            self.runner.start(task, tables);
        }
        while self.runner.window().len() > self.capacity {
            self.advance(tables);
        }
    }

    /// The window stays as many products ahead as the transfers do, so that it has the second hop of each open one.
    fn pause(&mut self, depth: usize, tables: &Tables) {
        while self.runner.window().products() > depth {
            self.advance(tables);
        }
        while let Some(task) = self.runner.window().take_due(|task| !task.is_long()) {
            self.runner.start(&task, tables);
        }
    }

    fn flush(&mut self, tables: &Tables) {
        while self.runner.window().len() > 0 {
            self.advance(tables);
        }
    }
}
