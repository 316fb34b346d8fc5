//! The time that stays in ScaLAPACK, as the preloaded library of `capi/stopwatch` has taken it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::time::Duration;

use super::summary::{percent, show};

/// The one function that the library has besides ScaLAPACK's.
pub const MARKER: &CStr = c"cogemm_stopwatch_take";

/// Calls and their time, by whether a drop-in has the routine, and by its name.
type Timers = BTreeMap<(bool, String), (u64, Duration)>;
type Visitor = unsafe extern "C" fn(&mut Timers, *const c_char, c_int, u64, u64);

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: `name` is NUL-terminated.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}

/// What has been timed since the last time; `None` if the library is not loaded.
fn take() -> Option<Timers> {
    unsafe extern "C" fn add(timers: &mut Timers, name: *const c_char, is_replaceable: c_int, calls: u64, nanos: u64) {
        // SAFETY: the library passes a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned();
        let total = timers.entry((is_replaceable != 0, name)).or_default();
        *total = (total.0 + calls, total.1 + Duration::from_nanos(nanos));
    }
    let mut timers = Timers::new();
    // SAFETY: this is the function's signature, and it uses both arguments only until it returns.
    unsafe {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn(Visitor, &mut Timers)>(symbol(MARKER)?)(
            add,
            &mut timers,
        )
    };
    Some(timers)
}

/// The summary's lines for the last `wall` of the run, each after a line feed. A program without ScaLAPACK has none.
pub(super) fn lines(wall: Duration) -> String {
    let Some(timers) = take() else {
        let hint = "\n  solvers    not timed; cogemm run --summary also times ScaLAPACK's eigensolvers and LU";
        return symbol(c"pdgetrf_").map_or("", |_| hint).into();
    };
    let mut timers: Vec<_> = timers.into_iter().collect();
    timers.sort_by_key(|((is_replaceable, _), (_, time))| (*is_replaceable, Reverse(*time)));
    let share = |time| format!("{} ({:.1}%)", show(time), percent(time, wall));
    let solvers = timers.iter().filter(|(routine, _)| !routine.0).map(|(_, tally)| tally.1).reduce(|a, b| a + b);
    let mut text = match solvers {
        Some(time) => format!("\n  solvers    {} stayed in ScaLAPACK's eigensolvers and LU", share(time)),
        None => "\n  solvers    no call of a shared ScaLAPACK's eigensolvers or LU".into(),
    };
    for ((is_replaceable, name), (calls, time)) in timers {
        let (topic, cure) = if is_replaceable { ("not loaded", ", which cogemm run --all takes") } else { ("", "") };
        text += &format!("\n  {topic:<11}{} in {calls} call(s) of {name}{cure}", share(time));
    }
    text
}

/// The same lines for a process that has no summary, because it made no context. `None` if the library is not loaded.
pub fn report() -> Option<String> {
    symbol(MARKER).map(|_| lines(super::process::age().unwrap_or_default()))
}
