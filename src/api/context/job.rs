//! Runs a program's part on MPI ranks so that a failure of one rank ends the job.
//!
//! A rank that merely returns from `main` drops its `Universe`, and then waits in `MPI_Finalize` for ranks that are
//! waiting for it. Rust would print its error only after that.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::Context;
use crate::data::error::{Error, Result};
use crate::system::config::Options;
use crate::system::say;
use crate::system::transport::mpi::abort;

/// How long a rank that only saw another fail leaves it to that one to give the cause.
const PATIENCE: Duration = Duration::from_secs(5);

impl Context {
    /// Collective: makes a context on the ranks of `comm`, runs `body` with it, finalizes it, and returns the result.
    ///
    /// If `body` returns an error or panics on any rank, that rank prints the cause and ends the whole job with
    /// `MPI_Abort`. So does an error in making or finalizing the context. `body` may thus use `?` and `assert!` on
    /// things that only one rank sees, without leaving the others waiting.
    pub fn on_mpi<R, E: Into<Box<dyn std::error::Error>>>(
        comm: &impl mpi::topology::Communicator,
        options: impl Into<Result<Options>>,
        body: impl FnOnce(&mut Context) -> Result<R, E>,
    ) -> R {
        let mut context = Context::with_options(comm, options).unwrap_or_else(|error| end_job(&error));
        let fault: Box<dyn std::error::Error> = match catch_unwind(AssertUnwindSafe(|| body(&mut context))) {
            Ok(Ok(result)) => return context.finalize().map_or_else(|error| end_job(&error), |()| result),
            Ok(Err(error)) => error.into(),
            Err(_) => "it panicked".into(),
        };
        // The calls before a failure are what the timeline and the recording are read for.
        context.observer.take().map(|observer| observer.finish());
        if let Some(Error::PeerFailed) = fault.downcast_ref() {
            std::thread::sleep(PATIENCE);
        }
        end_job(&format_args!("rank {} ends the job: {fault}", context.rank))
    }
}

fn end_job(message: &dyn std::fmt::Display) -> ! {
    say(format_args!("{message}"));
    abort()
}
