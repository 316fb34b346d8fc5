//! The edge between Rust and C: no panic crosses it, and a fault that no status can carry ends
//! the whole job rather than one rank, which would leave the others waiting.

use std::any::Any;
use std::fmt::Display;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use mpi::topology::{Communicator, SimpleCommunicator};

use crate::host;

/// Why a routine failed: an error of the engine, or a sentence about the caller's arguments.
pub type Fault = Box<dyn std::error::Error>;

/// How long the other ranks leave it to rank 0 to report a fault that all may have met.
const PATIENCE: Duration = Duration::from_secs(3);

/// If our MPI came before the program's in the order of loading, the program's own MPI calls would
/// reach the wrong library and crash before it ever called us. So that case is refused on loading.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn refuse_to_hide_the_programs_mpi() {
        if let Err(mismatch) = host::check_load_order() {
            report("loading", &mismatch);
            // SAFETY: the program has not started, so there is nothing to flush.
            unsafe { libc::_exit(1) }
        }
    }
    refuse_to_hide_the_programs_mpi
};

/// Runs `body`, and turns a panic into its message.
#[inline]
pub fn catch_panic<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|payload| describe(&*payload))
}

/// Runs the body of a routine that has no status to return. An error or a panic ends the job.
#[inline]
pub fn or_abort<E: Into<Fault>>(routine: &str, body: impl FnOnce() -> Result<(), E>) {
    match catch_panic(body) {
        Ok(Ok(())) => {}
        Ok(Err(error)) => fail(routine, &error.into()),
        Err(panic) => abort(routine, &panic, 1),
    }
}

#[cold]
fn fail(routine: &str, fault: &Fault) -> ! {
    // The rank that knows the cause must get its turn to speak.
    if let Some(cogemm::Error::PeerFailed) = fault.downcast_ref() {
        std::thread::sleep(3 * PATIENCE);
    }
    abort(routine, fault, 1)
}

/// [`or_abort`] for a body that returns no error.
pub fn infallible(routine: &str, body: impl FnOnce()) {
    if let Err(panic) = catch_panic(body) {
        abort(routine, &panic, 1);
    }
}

/// Prints `message` and ends every rank of the job with the status `code`. A child of `fork` ends only itself.
#[cold]
pub fn abort(routine: &str, message: &dyn Display, code: i32) -> ! {
    if cogemm::fork::MPI.is_inherited() {
        report(routine, message);
        // SAFETY: `_exit` takes any status. The exit handlers and the buffered output are the parent's.
        unsafe { libc::_exit(code) }
    }
    let running = host::check_mpi().is_ok();
    if running && SimpleCommunicator::world().rank() != 0 {
        std::thread::sleep(PATIENCE);
    }
    report(routine, message);
    if running {
        // SAFETY: a null stream means all streams. MPI_Abort would lose the host's output.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        // SAFETY: MPI is running and is the family that this library was built for.
        unsafe { mpi::ffi::MPI_Abort(mpi::ffi::RSMPI_COMM_WORLD, code) };
    }
    // SAFETY: `exit` takes any status. It flushes the host's output, which `_exit` would lose.
    unsafe { libc::exit(code) }
}

/// Prints one line in one write, so that the lines of several ranks do not mix.
#[cold]
pub fn report(routine: &str, message: &dyn Display) {
    let line = format!("cogemm: {routine}: {message}\n");
    let _fork_waits = cogemm::fork::delay();
    // With stderr closed there is nobody left to tell.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

#[cold]
fn describe(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    format!("internal error: {}", text.unwrap_or("unknown panic"))
}

#[cfg(test)]
mod tests {
    use super::catch_panic;

    #[test]
    fn a_panic_becomes_its_message() {
        assert_eq!(catch_panic(|| 7), Ok(7));
        let index = 3;
        let caught = catch_panic(|| -> u8 { panic!("index {index}") });
        assert_eq!(caught, Err("internal error: index 3".into()));
    }
}
