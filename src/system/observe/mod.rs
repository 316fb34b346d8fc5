//! Optional views of what a context does: a check of each result, a summary, a timeline and a recording.
//!
//! A context that wants none has no [`Observer`]. A program may have many contexts, which end in any
//! order or never. So the summary and the files belong to the process, and ending a context is local.
//! An observer is told of each call before and after it, and calls nothing back.

mod journal;
mod process;
mod record;
mod shape;
pub mod stopwatch;
mod summary;
mod trace;
mod verify;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Instant;

use journal::{Format, Journal};
pub(crate) use process::report;
use process::{FileId, Process};
use shape::CallShape;
use trace::RankTimeline;
use verify::{Check, CheckVerdict};

use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::routine::Routine;
use crate::system::config::Options;
use crate::system::say;
use crate::system::stats::{Event, Stats};
use crate::system::transport::Transport;

pub(crate) struct Observer {
    /// How many calls of each routine this context has checked, if it verifies.
    checked: Option<BTreeMap<&'static str, u64>>,
    /// Whether this rank's calls go into the process's summary.
    tallies: bool,
    trace: Option<(FileId, RankTimeline)>,
    /// Only on rank 0.
    record: Option<FileId>,
}

/// What is kept from before a call.
pub(crate) struct Watch {
    start: Instant,
    stats: Stats,
    /// With the call's number among those of its routine.
    check: Option<(Check, u64)>,
}

impl Observer {
    /// Collective: an observer, on all ranks or on none.
    pub fn start(
        transport: &mut dyn Transport,
        options: &mut Options,
        kernel: String,
    ) -> Result<Option<Box<Observer>>> {
        let (rank, world_rank) = (transport.rank(), transport.world_rank());
        let name = world_rank.unwrap_or(rank);
        // A launcher may pass a variable to some nodes only. The lowest rank that has a path decides.
        let claim = |path: &Option<PathBuf>| if path.is_some() { !(rank as u64) } else { 0 };
        let mut lowest = [claim(&options.trace), claim(&options.record), !(name as u64)];
        transport.max(&mut lowest)?;
        for (path, claim) in [&mut options.trace, &mut options.record].into_iter().zip(lowest) {
            if claim != 0 {
                *path = Some(broadcast(transport, path.take().filter(|_| !claim == rank as u64))?);
            }
        }
        if !(options.verify || options.summary || options.trace.is_some() || options.record.is_some()) {
            return Ok(None);
        }

        let open = |path: Option<&PathBuf>, format: &'static Format| {
            path.map(|path| Process::lock().open(path, format)).transpose()
        };
        let files = open(options.trace.as_ref(), &trace::FORMAT)
            .and_then(|trace| Ok((trace, open(options.record.as_ref().filter(|_| rank == 0), &record::FORMAT)?)));
        let (trace, record) = transport.agree(files)?;
        let tallies = options.summary && (world_rank.is_some() || rank == 0);
        let mut process = Process::lock();
        if tallies {
            process.summary.join(name, !lowest[2] == name as u64, kernel);
        }
        let trace = trace.map(|file| (file, RankTimeline::new(name, process.file(file).trailer())));
        Ok(Some(Box::new(Observer { checked: options.verify.then(BTreeMap::new), tallies, trace, record })))
    }

    /// Collective: a call is about to run, and these are the figures so far.
    pub fn before(&mut self, stats: Stats, transport: &mut dyn Transport, call: &Call) -> Result<Watch> {
        if let Some(file) = self.record {
            let mut process = Process::lock();
            let (file, line) = (process.file(file), record::line(call, transport.ranks()));
            let first = file.is_unused();
            file.append(&line);
            // A job that is killed early must not look like one that made no call.
            if first {
                file.flush();
            }
        }
        let check = self.checked.as_mut().filter(|_| call.routine != Routine::Add).map(|checked| {
            let number = checked.entry(call.routine.name()).or_default();
            *number += 1;
            Check::before(transport, call, *number).map(|check| (check, *number))
        });
        let check = check.transpose()?;
        Ok(Watch { start: Instant::now(), stats, check })
    }

    /// Collective: the call has ended with this outcome, these figures and these stretches of the timeline.
    pub fn after(
        &mut self,
        watch: Watch,
        (stats, events): (Stats, Vec<Event>),
        transport: &mut dyn Transport,
        call: &Call,
        outcome: Result<()>,
    ) -> Result<()> {
        let (span, shape) = (watch.start..Instant::now(), CallShape::of(call));
        if self.tallies {
            Process::lock().summary.add_call(shape, span.end - span.start, &watch.stats, &stats);
        }
        if let Some((file, timeline)) = &mut self.trace {
            Process::lock().file(*file).append(&timeline.call(&shape.to_string(), span, events));
        }
        let verified = watch.check.map_or(Ok(()), |check| self.verify(check, transport, call, outcome.is_ok()));
        // After an error the caller may abort, and the last calls are the ones that matter.
        outcome.and(verified).inspect_err(|_| Process::lock().flush())
    }

    fn verify(
        &self,
        (check, number): (Check, u64),
        transport: &mut dyn Transport,
        call: &Call,
        sound: bool,
    ) -> Result<()> {
        let ranks = transport.ranks();
        let name = || {
            let [alpha, beta] = [call.alpha, call.beta].map(|factor| verify::show(call.kind, factor));
            let routine = if call.routine == Routine::Gemm { "product" } else { call.routine.name() };
            let (shape, factors) = (CallShape::of(call), [format!(", alpha {alpha}"), format!(", beta {beta}")]);
            let (shape, factors) = (shape.arguments(), factors[..shape.factors()].concat());
            format!("{routine} number {number} on these {ranks} rank(s) ({shape}{factors})")
        };
        let verdict = check.after(transport, call, sound).map_err(|error| match error {
            Error::Verification(fault) => Error::Verification(format!("{}: {fault}", name())),
            other => other,
        });
        static SKIPPED: Once = Once::new();
        match verdict {
            _ if transport.rank() != 0 => {}
            Ok(CheckVerdict::OnDevice) => SKIPPED.call_once(|| {
                say(format_args!("warning: COGEMM_VERIFY skips products whose matrices lie in GPU memory"))
            }),
            Ok(CheckVerdict::Doubtful(row)) => say(format_args!(
                "warning: {} is doubtful: row {row}, counted from 0, is off by more than rounding is likely to cause",
                name()
            )),
            _ => {}
        }
        if self.tallies {
            Process::lock().summary.add_verdict(&verdict);
        }
        verdict.map(drop)
    }

    /// A call went to another library.
    pub fn handed_back(&mut self, routine: &str) {
        if self.tallies {
            Process::lock().summary.add_handed_back(routine);
        }
    }

    /// Called once, when the context ends. It is local, and makes no MPI call.
    pub fn finish(self) -> Result<()> {
        let mut process = Process::lock();
        if self.tallies {
            process.summary.leave();
        }
        let files = [self.trace.map(|trace| trace.0), self.record];
        files.map(|file| file.map_or(Ok(()), |file| process.file(file).finish())).into_iter().collect()
    }
}

impl Options {
    /// Empties the timeline and the recording that these settings name, as the first context of a run does.
    /// It is for a run that may make no context, whose files would otherwise be those of an earlier one.
    ///
    /// A file that a live process is writing is left alone. So is one that holds anything else, which is an error.
    pub fn begin_files(&self) -> Result<()> {
        let files = [(&self.trace, &trace::FORMAT), (&self.record, &record::FORMAT)];
        let begun =
            files.map(|(path, format)| path.as_ref().map_or(Ok(()), |path| Journal::open(path, format).map(drop)));
        begun.into_iter().collect()
    }
}

/// Collective: the path that exactly one rank has. It is made absolute there, since ranks may differ in their folder.
fn broadcast(transport: &mut dyn Transport, path: Option<PathBuf>) -> Result<PathBuf> {
    let path = path.map(|path| std::path::absolute(&path).unwrap_or(path)).unwrap_or_default();
    let mut bytes: Vec<u64> = path.as_os_str().as_bytes().iter().map(|&byte| byte.into()).collect();
    let mut len = [bytes.len() as u64];
    transport.max(&mut len)?;
    bytes.resize(len[0] as usize, 0);
    transport.max(&mut bytes)?;
    Ok(OsStr::from_bytes(&bytes.iter().map(|&byte| byte as u8).collect::<Vec<u8>>()).into())
}
