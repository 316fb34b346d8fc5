//! The [`Context`]: how it is made, what it owns, and how it gives that back.

mod agreement;
mod forecast;
#[cfg(feature = "mpi")]
mod job;
mod operations;
mod row_major;
mod slabs;
mod structured;

use agreement::agree_on_settings;
pub(super) use agreement::fingerprint;

use crate::data::error::{Error, Result};
use crate::data::layout::MAX_RANKS;
use crate::data::nodes::Nodes;
use crate::engine::{Accelerator, Engine, HostMemory};
use crate::planning::plan::Rates;
use crate::system::backend::cpu::{self, Cpu};
use crate::system::config::{self, Options};
use crate::system::memory::{RESERVE, limits};
use crate::system::observe::Observer;
use crate::system::stats::Stats;
use crate::system::transport::Transport;
use crate::system::transport::threads::Threads;

/// One rank's handle on a group of ranks. It owns every resource: a private communicator, the
/// workspace, GPU state, cached plans and a claim on the threads. One context serves all four element types.
///
/// Calls marked *collective* are made by all its ranks, in the same order and with the same global
/// arguments. A context stays on the thread that made it, which is the only one to call MPI.
pub struct Context {
    pub(crate) engine: Engine,
    rank: usize,
    /// As agreed between the ranks, with the defaults filled in.
    options: Options,
    /// Present only if a setting asks for it.
    observer: Option<Box<Observer>>,
}

#[cfg(feature = "mpi")]
impl Context {
    /// Collective: a context on the ranks of `comm`, with settings from the environment.
    ///
    /// A rank that leaves `main` early with an error of its own waits in `MPI_Finalize`, and the others wait for it.
    /// [`Context::on_mpi`] guards against that.
    pub fn new(comm: &impl mpi::topology::Communicator) -> Result<Context> {
        Context::with_options(comm, Options::from_env())
    }

    /// Collective: a context with the given settings. If `options` is an error on any rank, all return it.
    pub fn with_options(
        comm: &impl mpi::topology::Communicator,
        options: impl Into<Result<Options>>,
    ) -> Result<Context> {
        crate::system::transport::mpi::check_running()?;
        // SAFETY: MPI is running, and a `Communicator` holds a live handle.
        let transport = unsafe {
            crate::system::transport::mpi::abort_if_a_panic_finalizes();
            crate::system::transport::mpi::Mpi::duplicate(comm.as_raw())
        }?;
        Context::start(Box::new(transport), options.into())
    }

    /// Like [`Context::with_options`], on the communicator that Fortran knows as `handle`.
    ///
    /// # Safety
    /// `handle` stands for a live communicator, or for `MPI_COMM_NULL`.
    pub unsafe fn from_fortran_handle(handle: i32, options: impl Into<Result<Options>>) -> Result<Context> {
        crate::system::transport::mpi::check_running()?;
        // SAFETY: MPI is running, and the caller answers for the handle.
        let transport = unsafe { crate::system::transport::mpi::Mpi::duplicate(mpi::ffi::RSMPI_Comm_f2c(handle)) }?;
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
        Context::spawn(Nodes::even(ranks, ranks), options, body)
    }

    /// Like [`Context::on_threads`], with a rank for each entry of `nodes`. Ranks with equal entries
    /// plan, and count their traffic, as if they shared a node of a cluster.
    pub fn on_threads_in_nodes<R: Send>(
        nodes: &[usize],
        options: Options,
        body: impl Fn(&mut Context) -> R + Sync,
    ) -> Result<Vec<R>> {
        Context::spawn(Nodes::from_labels(nodes.iter().copied()), options, body)
    }

    fn spawn<R: Send>(nodes: Nodes, options: Options, body: impl Fn(&mut Context) -> R + Sync) -> Result<Vec<R>> {
        let ranks = nodes.ranks();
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
            let threads: std::io::Result<Vec<_>> = Threads::connect(nodes).into_iter().map(spawn).collect();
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
            let allowed =
                *options.max_memory.get_or_insert_with(|| limits::default_budget(node.1, options.memory_share));
            let cpu = Cpu::new(options.kernel, threads, *options.count_limit.get_or_insert(i32::MAX as usize))?;
            Ok((options, cpu, HostMemory::new().ok_or(Error::OutOfMemory { rank, needed: RESERVE, allowed })?))
        });
        let (mut options, mut cpu, memory) = transport.agree(local)?;
        let machine = agree_on_settings(&mut *transport, &mut options)?;
        cpu.over_network = machine.nodes.count() > 1;
        if rank == 0 {
            let _fork_waits = crate::system::fork::delay();
            static WARNED: std::sync::Once = std::sync::Once::new();
            WARNED.call_once(|| {
                Options::warnings().iter().for_each(|warning| crate::system::say(format_args!("warning: {warning}")))
            });
        }
        let accelerator = Accelerator::new(&mut *transport, &options, node)?;
        let observer = Observer::start(&mut *transport, &mut options, cpu.describe())?;
        let mut engine = Engine::new(transport, machine, (cpu, accelerator, memory), &options);
        engine.meter.observe(observer.is_some(), options.trace.is_some());
        Ok(Context { engine, rank, options, observer })
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.engine.machine.ranks()
    }

    /// The number of nodes that its plans are made for.
    pub fn nodes(&self) -> usize {
        self.engine.machine.nodes.count()
    }

    /// The settings in force: agreed between the ranks, with the budget and thread count filled in.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// What its plans assume of the machine, and where each rate came from. A GPU's own rates are read when the
    /// first product is worth offloading.
    pub fn rates(&self) -> &Rates {
        &self.engine.machine.rates
    }

    /// Names the CPU kernel in use, and for a BLAS its file.
    pub fn kernel(&self) -> String {
        self.engine.cpu.describe()
    }

    /// Names the GPU that this rank takes, with its free memory; or says `none: ` and why.
    /// This is local. It starts CUDA, unless the settings ask for the CPU.
    pub fn device(&self) -> String {
        self.engine.accelerator.describe().unwrap_or_else(|reason| format!("none: {reason}"))
    }

    /// Frees this context's GPU and pinned memory, but keeps its CUDA context, streams and cuBLAS handle for the next
    /// context of the process that takes that GPU. It spares short-lived contexts the start of CUDA. This is local.
    pub fn park_gpu(&mut self) {
        self.engine.accelerator.park();
    }

    /// Gives back what [`Context::park_gpu`] has kept and no context has taken.
    pub fn release_parked_gpus() {
        Accelerator::release_parked();
    }

    /// What this rank has done and holds.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Counts, for the summary, a call of `routine` that a layer above gave to another library. This is local.
    pub fn note_handed_back(&mut self, routine: &str) {
        self.observer.as_mut().into_iter().for_each(|observer| observer.handed_back(routine));
    }

    /// Collective: runs `body`, whose calls are neither verified nor shown in the summary, the timeline or the
    /// recording. It keeps a tool's own bookkeeping apart from the work that it measures.
    pub fn unobserved<R>(&mut self, body: impl FnOnce(&mut Context) -> R) -> R {
        let observer = self.observer.take();
        let result = body(self);
        self.engine.meter.take_events();
        self.observer = observer;
        result
    }

    /// Collective: if `outcome` is an error on any rank, all return the error of the lowest such rank.
    /// It lets a fault that one rank finds end an operation on all.
    pub fn agree(&mut self, outcome: Result<()>) -> Result<()> {
        self.agree_on(outcome)
    }

    /// Collective: the same for a `value` that each rank has found for itself and all must share, such as the
    /// [`Order`](crate::Order) of its arrays. If it differs, all return an [`Error::Mismatch`] that names `argument`.
    /// It costs no more than [`Context::agree`].
    pub fn agree_alike(&mut self, argument: &str, value: Result<u64>) -> Result<()> {
        self.engine.transport.check_alive()?;
        let mut extremes = value.as_ref().map_or([1, 0, 0], |&value| [0, value, !value]);
        self.engine.transport.max(&mut extremes)?;
        match extremes {
            [0, most, least] if most == !least => Ok(()),
            [0, ..] => Err(Error::Mismatch { argument: argument.into() }),
            _ => self.agree(value.map(drop)),
        }
    }

    pub(crate) fn agree_on<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.engine.transport.check_alive()?;
        self.engine.transport.agree(outcome)
    }

    /// Gives all workspace, GPU memory and cached plans back. The context stays usable. The threads, which all
    /// contexts of the process share, end when each context that used them has been released or ended.
    /// This is local: ranks may release at different times.
    pub fn release(&mut self) {
        self.engine.release();
    }

    /// Collective: ends the context, as dropping it does, and reports a summary or trace that could not be written.
    /// After `MPI_Finalize` it frees the memory and makes no MPI call.
    pub fn finalize(mut self) -> Result<()> {
        let outcome = self.end();
        crate::system::observe::report();
        outcome
    }

    fn end(&mut self) -> Result<()> {
        let outcome = self.observer.take().map_or(Ok(()), |observer| observer.finish());
        self.engine.accelerator.release();
        outcome
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            crate::system::say(format_args!("warning: {error}"));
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
