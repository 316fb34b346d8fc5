//! Status codes, and the message that goes with this thread's latest failure.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};

use cogemm::{Error, Result};

use super::args;
use crate::guard;

const SUCCESS: c_int = 0;
const INTERNAL: c_int = 10;

/// By status code.
const TEXTS: [&CStr; 13] = [
    c"success",
    c"bad argument",
    c"bad setting",
    c"workspace limit too small",
    c"out of memory",
    c"ranks passed different arguments",
    c"another rank failed",
    c"MPI error",
    c"GPU error",
    c"verification failed",
    c"internal error",
    c"not positive definite",
    c"singular matrix",
];

const LONGEST: usize = 1023;

thread_local! {
    /// NUL-terminated. It has no destructor, so it still works in the host's exit handlers.
    static LAST_ERROR: Cell<[u8; LONGEST + 1]> = const { Cell::new([0; LONGEST + 1]) };
}

fn code_of(error: &Error) -> c_int {
    match error {
        Error::Argument { .. } => 1,
        Error::Setting { .. } => 2,
        Error::Budget { .. } => 3,
        Error::OutOfMemory { .. } => 4,
        Error::Mismatch { .. } => 5,
        Error::PeerFailed => 6,
        Error::Mpi(_) => 7,
        Error::Device(_) => 8,
        Error::Verification(_) => 9,
        Error::NotPositiveDefinite { .. } => 11,
        Error::Singular { .. } => 12,
        _ => INTERNAL,
    }
}

/// Runs the body of the C function `routine`, and turns an error or a panic into a status.
pub fn status_of(routine: &str, body: impl FnOnce() -> Result<()>) -> c_int {
    let (code, cause) = match guard::catch_panic(body) {
        Ok(Ok(())) => return SUCCESS,
        Ok(Err(error)) => (code_of(&error), error.to_string()),
        Err(panic) => (INTERNAL, panic),
    };
    let (message, mut kept) = (format!("{routine}: {cause}").replace('\0', " "), [0; LONGEST + 1]);
    kept[..LONGEST].iter_mut().zip(message.bytes()).for_each(|(slot, byte)| *slot = byte);
    LAST_ERROR.set(kept);
    code
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_status_text(status: c_int) -> *const c_char {
    let known = usize::try_from(status).ok().and_then(|code| TEXTS.get(code));
    known.unwrap_or(&c"unknown status").as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_last_error() -> *const c_char {
    LAST_ERROR.with(Cell::as_ptr).cast()
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_check(status: c_int) {
    if status != SUCCESS {
        // SAFETY: both functions return a NUL-terminated string that lives until the next failure.
        let [text, last] = [cogemm_status_text(status), cogemm_last_error()]
            .map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
        let (routine, cause) = last.split_once(": ").unwrap_or(("cogemm_check", &text));
        guard::abort(routine, &cause, 1);
    }
}

/// For the Fortran module alone: reports a fault in an array's shape, which C cannot see.
#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_internal_refuse(
    routine: *const c_char,
    name: *const c_char,
    problem: *const c_char,
) -> c_int {
    // SAFETY: the module passes three C strings.
    let [routine, name, problem] =
        [routine, name, problem].map(|text| unsafe { args::text("", text) }.unwrap_or_default());
    status_of(&routine, || Err(Error::argument(name, problem)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(status_of("cogemm_x", || panic!("a\0b")), INTERNAL);
        assert_eq!(CStr::from_bytes_until_nul(&LAST_ERROR.get()), Ok(c"cogemm_x: internal error: a b"));
    }

    #[test]
    fn a_long_message_is_cut_and_still_ends() {
        assert_eq!(status_of("cogemm_x", || Err(Error::argument("name", "x".repeat(5000)))), 1);
        assert_eq!(CStr::from_bytes_until_nul(&LAST_ERROR.get()).map(CStr::count_bytes), Ok(LONGEST));
    }
}
