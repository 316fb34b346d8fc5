//! Optional views of what a context does: a check of each product, a summary, a timeline and a recording.
//!
//! A context that wants none has no [`Observer`]. A program may have many contexts, which end in any
//! order or never. So the summary and the files belong to the process, and ending a context is local.

mod journal;
mod process;
mod record;
mod summary;
mod trace;
mod verify;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Instant;

use journal::Format;
pub(crate) use process::report;
use process::{FileId, Process};
use trace::Timeline;
use verify::{Check, Verdict};

use crate::context::{Context, Lent};
use crate::error::{Error, Result, say};
use crate::pipeline::Call;
use crate::plan::Problem;
use crate::stats::Stats;
use crate::transport::Transport;

pub(crate) struct Observer {
    /// How many products this context has begun.
    products: u64,
    /// Whether this rank's calls go into the process's summary.
    tallies: bool,
    trace: Option<(FileId, Timeline)>,
    /// Only on rank 0.
    record: Option<FileId>,
}

/// When a call began, and the figures then.
struct Beginning(Instant, Stats);

impl Observer {
    /// Collective: an observer, on all ranks or on none.
    pub fn start(context: &mut Context) -> Result<Option<Box<Observer>>> {
        let (transport, options) = (&mut *context.transport, &mut context.options);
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
        transport.agree(files.as_ref().map(drop).map_err(Error::clone))?;
        let (trace, record) = files?;
        let tallies = options.summary && (world_rank.is_some() || rank == 0);
        let mut process = Process::lock();
        if tallies {
            process.summary.join(name, !lowest[2] == name as u64, context.kernel());
        }
        let trace = trace.map(|file| (file, Timeline::new(name, process.file(file).trailer())));
        context.meter.events = trace.as_ref().map(|_| Vec::new());
        Ok(Some(Box::new(Observer { products: 0, tallies, trace, record })))
    }

    /// Runs a product of a context that has an observer.
    pub fn watch(context: &mut Context, problem: Problem, call: &Call, lent: Lent) -> Result<()> {
        let Some(mut observer) = context.observer.take() else { return context.multiply(problem, call, lent) };
        let outcome = observer.product(context, problem, call, lent);
        context.observer = Some(observer);
        if outcome.is_err() {
            // The caller may abort, and the last calls are the ones that matter.
            Process::lock().flush();
        }
        outcome
    }

    fn product(&mut self, context: &mut Context, problem: Problem, call: &Call, lent: Lent) -> Result<()> {
        self.products += 1;
        if let Some(file) = self.record {
            Process::lock().file(file).append(&record::line(&problem, call, context.ranks()));
        }
        let check = context.options.verify.then(|| Check::before(&mut *context.transport, call, self.products));
        let check = check.transpose()?;
        let (shape, beginning) = (summary::Shape::of(&problem), Beginning(Instant::now(), context.meter.stats));
        let outcome = context.multiply(problem, call, lent);
        self.note(context, Some(shape), beginning);
        let Some(check) = check else { return outcome };
        let ranks = context.ranks();
        let name = || {
            let [alpha, beta] = [call.alpha, call.beta].map(|factor| verify::show(call.kind, factor));
            format!("product number {} on these {ranks} rank(s) ({shape}, alpha {alpha}, beta {beta})", self.products)
        };
        let verdict = check.after(&mut *context.transport, call, outcome.is_ok()).map_err(|error| match error {
            Error::Verification(fault) => Error::Verification(format!("{}: {fault}", name())),
            other => other,
        });
        static SKIPPED: Once = Once::new();
        match verdict {
            _ if context.rank() != 0 => {}
            Ok(Verdict::OnDevice) => SKIPPED.call_once(|| {
                say(format_args!("warning: COGEMM_VERIFY skips products whose matrices lie in GPU memory"))
            }),
            Ok(Verdict::Doubtful(row)) => say(format_args!(
                "warning: {} is doubtful: row {row}, counted from 0, is off by more than rounding is likely to cause",
                name()
            )),
            _ => {}
        }
        if self.tallies {
            Process::lock().summary.add_verdict(&verdict);
        }
        outcome.and(verdict.map(drop))
    }

    /// Runs a redistribution of a context that has an observer.
    pub fn watch_transfer(
        context: &mut Context,
        call: &Call,
        run: fn(&mut Context, &Call) -> Result<()>,
    ) -> Result<()> {
        let beginning = Beginning(Instant::now(), context.meter.stats);
        let outcome = run(context, call);
        if let Some(mut observer) = context.observer.take() {
            observer.note(context, None, beginning);
            context.observer = Some(observer);
        }
        outcome
    }

    /// Adds a call that has just ended to the summary and the timeline. A redistribution has no shape.
    fn note(&mut self, context: &mut Context, shape: Option<summary::Shape>, Beginning(start, before): Beginning) {
        let end = Instant::now();
        if self.tallies {
            Process::lock().summary.add_call(shape, end - start, &before, &context.meter.stats);
        }
        if let (Some((file, timeline)), Some(events)) = (&mut self.trace, &mut context.meter.events) {
            let name = shape.map_or_else(|| "redistribute".into(), |shape| format!("gemm {shape}"));
            let text = timeline.call(&name, start..end, std::mem::take(events));
            Process::lock().file(*file).append(&text);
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
