//! Optional views of what a context does.

use crate::context::{Context, Lent};
use crate::error::Result;
use crate::pipeline::Call;
use crate::plan::Problem;

pub(crate) struct Observer;

impl Observer {
    /// Collective: an observer, on all ranks or on none.
    pub fn start(_context: &mut Context) -> Result<Option<Box<Observer>>> {
        Ok(None)
    }

    /// Runs a product of a context that has an observer.
    pub fn watch(context: &mut Context, problem: Problem, call: &Call, lent: Lent) -> Result<()> {
        context.multiply(problem, call, lent)
    }

    /// Runs a redistribution of a context that has an observer.
    pub fn watch_transfer(
        context: &mut Context,
        call: &Call,
        run: fn(&mut Context, &Call) -> Result<()>,
    ) -> Result<()> {
        run(context, call)
    }

    /// Called once, when the context ends. MPI may have ended before.
    pub fn finish(self: Box<Self>, _context: &mut Context) -> Result<()> {
        Ok(())
    }
}

/// Prints the summary, unless a context may still add to it.
pub(crate) fn report() {}
