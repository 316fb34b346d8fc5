//! What outlives contexts: the summary and the open files. Nothing here calls MPI or CUDA.

use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::journal::{Format, Journal};
use super::record;
use super::summary::Summary;
use crate::data::error::Result;
use crate::system::fork::{self, Lock, Locked};
use crate::system::say;

pub(super) struct Process {
    pub summary: Summary,
    /// Never closed: a file that no process holds open counts as an earlier run's.
    files: Vec<Journal>,
    /// A moment, and how old the process was then.
    age: (Instant, Duration),
}

#[derive(Clone, Copy)]
pub(super) struct FileId(usize);

/// The state, and the process that it belongs to. A child made by `fork` has only a copy.
static PROCESS: OnceLock<(Lock<Process>, u32)> = OnceLock::new();

impl Process {
    pub fn lock() -> Locked<'static, Process> {
        let (process, _) = fork::once(&PROCESS, || {
            // SAFETY: the handler is a plain function, and does not unwind.
            unsafe { libc::atexit(at_exit) };
            let age = (Instant::now(), age().unwrap_or_default());
            (Lock::new(Process { summary: Summary::default(), files: Vec::new(), age }), std::process::id())
        });
        process.lock()
    }

    pub fn open(&mut self, path: &Path, format: &'static Format) -> Result<FileId> {
        if let Some(index) = self.files.iter().position(|file| file.is(path, format)) {
            return Ok(FileId(index));
        }
        self.files.push(Journal::open(path, format)?);
        Ok(FileId(self.files.len() - 1))
    }

    pub fn file(&mut self, FileId(index): FileId) -> &mut Journal {
        &mut self.files[index]
    }

    pub fn flush(&mut self) {
        self.files.iter_mut().for_each(Journal::flush);
    }

    fn age(&self) -> Duration {
        self.age.1 + self.age.0.elapsed()
    }

    /// Ends this process's part of each recording that it has added to.
    fn record_wall_time(&mut self) {
        let line = record::wall_line(self.age());
        self.files
            .iter_mut()
            .filter(|file| file.has(&record::FORMAT) && !file.is_unused())
            .for_each(|it| it.append(&line));
    }

    fn print_summary(&mut self) {
        self.summary.take_report(self.age()).into_iter().for_each(|report| say(format_args!("{report}")));
    }
}

/// The time since the process started, to a clock tick. The library may have been loaded much later.
#[cfg(target_os = "linux")]
pub(super) fn age() -> Option<Duration> {
    // The start is field 22, in ticks since the machine booted. Field 2 is a name in brackets, which may hold anything.
    let stat = std::fs::read("/proc/self/stat").ok()?;
    let ticks: f64 = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the one pointer is to a live `timespec`.
    let (_, rate) = unsafe { (libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now), libc::sysconf(libc::_SC_CLK_TCK)) };
    Duration::try_from_secs_f64(now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9 - ticks / rate as f64).ok()
}

#[cfg(not(target_os = "linux"))]
pub(super) fn age() -> Option<Duration> {
    None
}

/// Prints the summary, unless a context may still add to it.
pub(crate) fn report() {
    if PROCESS.get().is_some() {
        let mut process = Process::lock();
        if process.summary.is_complete() {
            process.print_summary();
        }
    }
}

extern "C" fn at_exit() {
    let ours = PROCESS.get().filter(|(_, owner)| *owner == std::process::id());
    // Waiting for the lock could stop the process from ending.
    if let Some(mut process) = ours.and_then(|(process, _)| process.try_lock()) {
        process.record_wall_time();
        for error in process.files.iter_mut().filter_map(|file| file.finish().err()) {
            say(format_args!("warning: {error}"));
        }
        process.print_summary();
    }
}
