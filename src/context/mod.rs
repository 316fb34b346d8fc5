//! The [`Context`]: how it is made, what it owns, and how it gives that back.

mod cache;
mod call;
mod compare;
mod device;
mod gemm;
mod redistribute;

use std::hash::{DefaultHasher, Hash, Hasher};

use cache::Cache;
pub(crate) use call::Lent;
use device::Accelerator;

use crate::backend::cpu::{self, Cpu};
use crate::config::{self, Options};
use crate::error::{Error, Result};
use crate::layout::MAX_RANKS;
use crate::memory::{Pool, RESERVE, limits};
use crate::observe::Observer;
use crate::plan::Planner;
use crate::stats::{Meter, Stats};
use crate::transport::Transport;
use crate::transport::threads::Threads;

/// One rank's handle on a group of ranks. It owns every resource: a private communicator, the
/// workspace, threads, GPU state and cached plans. One context serves all four element types.
///
/// Calls marked *collective* are made by all its ranks, in the same order and with the same global
/// arguments. A context stays on the thread that made it, which is the only one to call MPI.
pub struct Context {
    pub(crate) transport: Box<dyn Transport>,
    /// As agreed between the ranks, with the defaults filled in.
    pub(crate) options: Options,
    planner: Planner,
    cpu: Cpu,
    accelerator: Accelerator,
    pool: Pool,
    cache: Cache,
    pub(crate) meter: Meter,
    /// Present only if a setting asks for it.
    pub(crate) observer: Option<Box<Observer>>,
}

#[cfg(feature = "mpi")]
impl Context {
    /// Collective: a context on the ranks of `comm`, with settings from the environment.
    pub fn new(comm: &impl mpi::topology::Communicator) -> Result<Context> {
        Context::with_options(comm, Options::from_env())
    }

    /// Collective: a context with the given settings. If `options` is an error on any rank, all return it.
    pub fn with_options(
        comm: &impl mpi::topology::Communicator,
        options: impl Into<Result<Options>>,
    ) -> Result<Context> {
        crate::transport::mpi::check_running()?;
        // SAFETY: MPI is running, and a `Communicator` holds a live handle.
        let transport = unsafe { crate::transport::mpi::Mpi::duplicate(comm.as_raw()) }?;
        Context::start(Box::new(transport), options.into())
    }

    /// Like [`Context::with_options`], on the communicator that Fortran knows as `handle`.
    ///
    /// # Safety
    /// `handle` stands for a live communicator, or for `MPI_COMM_NULL`.
    pub unsafe fn from_fortran_handle(handle: i32, options: impl Into<Result<Options>>) -> Result<Context> {
        crate::transport::mpi::check_running()?;
        // SAFETY: MPI is running, and the caller answers for the handle.
        let transport = unsafe { crate::transport::mpi::Mpi::duplicate(mpi::ffi::RSMPI_Comm_f2c(handle)) }?;
        Context::start(Box::new(transport), options.into())
    }
}

impl Context {
    /// Runs `body` on `ranks` threads of this process, each as one rank, and returns their results in
    /// rank order. It needs no MPI. A rank that returns early makes the others' calls fail, not hang.
    pub fn on_threads<R: Send>(
        ranks: usize,
        options: Options,
        body: impl Fn(&mut Context) -> R + Sync,
    ) -> Result<Vec<R>> {
        if !(1..=MAX_RANKS.min(1 << 16)).contains(&ranks) {
            return Err(Error::argument("ranks", format!("{ranks} is not within 1 to {}", 1 << 16)));
        }
        let run = |transport: Threads| {
            let mut context = Context::start(Box::new(transport), Ok(options.clone()))?;
            let result = body(&mut context);
            context.finalize().map(|()| result)
        };
        std::thread::scope(|scope| {
            let spawn = |transport: Threads| {
                std::thread::Builder::new()
                    .name(format!("rank-{}", transport.rank()))
                    .spawn_scoped(scope, || run(transport))
            };
            let threads: std::io::Result<Vec<_>> = Threads::connect(ranks).into_iter().map(spawn).collect();
            let threads =
                threads.map_err(|error| Error::argument("ranks", format!("cannot start {ranks} threads: {error}")))?;
            let results: Vec<Result<R>> = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect();
            results.into_iter().collect()
        })
    }

    fn start(mut transport: Box<dyn Transport>, options: Result<Options>) -> Result<Context> {
        let rank = transport.rank();
        let node =
            config::launcher_node().filter(|launched| launched.1 > transport.node().1).unwrap_or(transport.node());
        let own_cpus = cpu::own_cpus(node.1, transport.node().1, |values| transport.max(values))?;
        let local = options.and_then(|mut options| {
            options.check()?;
            let threads = *options.threads.get_or_insert_with(|| cpu::default_threads(options.kernel, own_cpus));
            let allowed = *options.max_memory.get_or_insert_with(|| limits::default_budget(node.1));
            let cpu = Cpu::new(options.kernel, threads, *options.count_limit.get_or_insert(i32::MAX as usize))?;
            Ok((options, cpu, Pool::new().ok_or(Error::OutOfMemory { rank, needed: RESERVE, allowed })?))
        });
        transport.agree(local.as_ref().map(drop).map_err(Error::clone))?;
        let (mut options, mut cpu, pool) = local?;
        let planner = agree_on_settings(&mut *transport, &mut options)?;
        cpu.over_network = !planner.one_node;
        if rank == 0 {
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| {
                Options::warnings().iter().for_each(|warning| crate::error::say(format_args!("warning: {warning}")))
            });
        }
        let accelerator = Accelerator::new(&mut *transport, &options, node)?;
        let mut context = Context {
            transport,
            options,
            planner,
            cpu,
            accelerator,
            pool,
            cache: Cache::new(),
            meter: Meter::default(),
            observer: None,
        };
        context.observer = Observer::start(&mut context)?;
        Ok(context)
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.transport.rank()
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.transport.ranks()
    }

    /// The settings in force: agreed between the ranks, with the budget and thread count filled in.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Names the CPU kernel in use, and for a BLAS its file.
    pub fn kernel(&self) -> String {
        self.cpu.describe()
    }

    /// What this rank has done and holds.
    pub fn stats(&self) -> Stats {
        let (pinned, gpu_bytes_held) = self.accelerator.held();
        Stats {
            bytes_held: self.pool.held() + pinned,
            gpu_bytes_held,
            allocations: self.pool.allocations,
            plans_cached: self.cache.len(),
            ..self.meter.stats
        }
    }

    /// Collective: if `outcome` is an error on any rank, all return the error of the lowest such rank.
    /// It lets a fault that one rank finds end an operation on all.
    pub fn agree(&mut self, outcome: Result<()>) -> Result<()> {
        self.transport.check_alive()?;
        self.transport.agree(outcome)
    }

    /// Gives all workspace, GPU memory, threads and cached plans back. The context stays usable.
    /// This is local: ranks may release at different times.
    pub fn release(&mut self) {
        self.pool.release();
        self.accelerator.release();
        self.cpu.release();
        self.cache = Cache::new();
    }

    /// Collective: ends the context, as dropping it does, and reports a summary or trace that could not be written.
    /// After `MPI_Finalize` it frees the memory and makes no MPI call.
    pub fn finalize(mut self) -> Result<()> {
        let outcome = self.end();
        crate::observe::report();
        outcome
    }

    fn end(&mut self) -> Result<()> {
        let outcome = self.observer.take().map_or(Ok(()), |observer| observer.finish());
        self.accelerator.release();
        outcome
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            crate::error::say(format_args!("warning: {error}"));
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context")
            .field("rank", &self.rank())
            .field("ranks", &self.ranks())
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

/// Makes the settings that shape plans or collectives equal on all ranks: the least of each limit, and a switch that any rank has on.
fn agree_on_settings(transport: &mut dyn Transport, options: &mut Options) -> Result<Planner> {
    let least = |limit: Option<usize>| !limit.unwrap_or(usize::MAX) as u64;
    let recipe = options.plan.map_or(0, |recipe| fingerprint(&recipe));
    let switches = [options.verify, options.check_arguments, options.summary, options.log].map(u64::from);
    let limits = [options.max_memory, options.threads, options.count_limit, Some(options.scalapack_below.unwrap_or(0))]
        .map(least);
    let apart = options.shared_memory == Some(false) || transport.node().1 < transport.ranks();
    let mut values = [switches, limits, [recipe, !recipe, apart.into(), 0]];
    transport.max(values.as_flattened_mut())?;
    [options.verify, options.check_arguments, options.summary, options.log] = values[0].map(|on| on != 0);
    let [budget, threads, count_limit, scalapack_below] = values[1].map(|limit| !limit as usize);
    (options.max_memory, options.count_limit, options.scalapack_below) =
        (Some(budget), Some(count_limit), Some(scalapack_below).filter(|&size| size > 0));
    if values[2][0] != !values[2][1] {
        return Err(Error::setting("COGEMM_PLAN", "it is not the same on all ranks"));
    }
    Ok(Planner {
        recipe: options.plan,
        one_node: values[2][2] == 0,
        ..Planner::new(transport.ranks()).max_memory(budget).threads(threads)
    })
}

/// A hash that is the same in every process of one build.
fn fingerprint(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
