//! cogemm's own threads. They belong to the process, and serve all its contexts.
//!
//! A job borrows a whole pool and gives it back, so contexts that take turns share one. A second pool starts only
//! when two of the host's threads compute at once. All pools end when no context has a claim on them.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{JoinHandle, Thread};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::builtin;
use super::cores::Cores;
use super::float_mode::FloatMode;
use crate::system::backend::Poll;
use crate::system::fork::{self, Lock};
use crate::system::memory::room;

/// The caller sleeps this long between two polls. It has no core of its own, and each poll takes one from a worker.
const POLL_PAUSE: Duration = Duration::from_micros(200);

struct Pools {
    idle: Vec<SharedPool>,
    claims: usize,
}

static POOLS: Lock<Pools> = Lock::new(Pools { idle: Vec::new(), claims: 0 });

struct SharedPool {
    threads: ManuallyDrop<ThreadPool>,
    handles: Vec<JoinHandle<()>>,
    /// The threads exist only in the process of this [`fork::generation`].
    generation: u32,
    /// What the threads were last given.
    setting: Option<(FloatMode, Cores)>,
    /// The first thread has the built-in kernel's buffer.
    is_warm: bool,
}

impl SharedPool {
    /// `None` if the system refuses that many threads.
    fn start(count: usize) -> Option<SharedPool> {
        let mut handles = Vec::new();
        let spawn = |worker: rayon::ThreadBuilder| {
            let builder = std::thread::Builder::new().name(format!("cogemm-{}", worker.index()));
            builder.stack_size(room::STACK).spawn(|| worker.run()).map(|handle| handles.push(handle))
        };
        let mut threads = None;
        room::take(count * room::STACK, || {
            // Waiting until all have started keeps them from allocating in room that was found for something else.
            let built = ThreadPoolBuilder::new().num_threads(count).spawn_handler(spawn).build();
            threads = built.ok().inspect(|threads| drop(threads.broadcast(|_| ())));
        });
        let (threads, generation) = (ManuallyDrop::new(threads?), fork::generation());
        Some(SharedPool { threads, handles, generation, setting: None, is_warm: false })
    }

    fn is_ours(&self) -> bool {
        self.generation == fork::generation()
    }
}

impl Drop for SharedPool {
    fn drop(&mut self) {
        if !self.is_ours() {
            // The parent's threads cannot be woken or joined.
            return std::mem::forget(std::mem::take(&mut self.handles));
        }
        // SAFETY: this is the only place that drops it.
        unsafe { ManuallyDrop::drop(&mut self.threads) };
        self.handles.drain(..).for_each(|handle| drop(handle.join()));
    }
}

/// Keeps the process's pools alive between the jobs of one context.
pub(super) struct Claim(());

impl Claim {
    pub fn new() -> Claim {
        POOLS.lock().claims += 1;
        Claim(())
    }

    /// `count` threads that run on `cores` in the calling thread's floating-point mode.
    /// `None` if the system refuses them.
    pub fn borrow(&self, count: usize, cores: &Cores) -> Option<Workers> {
        // The pool that was used last comes first. One of another size ends before its successor starts.
        let idle = POOLS.lock().idle.pop();
        let mut pool =
            idle.filter(|pool| pool.is_ours() && pool.handles.len() == count).or_else(|| SharedPool::start(count))?;
        let mode = FloatMode::of_this_thread();
        if pool.setting.as_ref().is_none_or(|last| last.0 != mode || last.1 != *cores) {
            pool.threads.broadcast(|_| {
                mode.apply();
                cores.occupy();
            });
            pool.setting = Some((mode, cores.clone()));
        }
        Some(Workers(Some(pool)))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut pools = POOLS.lock();
        pools.claims -= 1;
        if pools.claims == 0 {
            pools.idle.clear();
        }
    }
}

/// A pool that one job has to itself. It is `None` only while it is given back.
pub(super) struct Workers(Option<SharedPool>);

impl Deref for Workers {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        &self.0.as_ref().expect("it has not been given back").threads
    }
}

impl Workers {
    /// Runs `job` on each thread, with the thread's number. Meanwhile the caller runs `poll` again and again, or sleeps.
    pub fn run(&self, job: impl Fn(usize) + Sync, poll: Option<Poll>) {
        let Some(poll) = poll else { return drop(self.broadcast(|thread| job(thread.index()))) };
        /// Counts a thread as done even if its job panics, which the scope then passes on.
        struct Done<'a>(&'a AtomicUsize, &'a Thread);
        impl Drop for Done<'_> {
            fn drop(&mut self) {
                if self.0.fetch_sub(1, Relaxed) == 1 {
                    self.1.unpark();
                }
            }
        }
        let (running, caller) = (AtomicUsize::new(self.current_num_threads()), std::thread::current());
        self.in_place_scope(|scope| {
            scope.spawn_broadcast(|_, thread| {
                let _done = Done(&running, &caller);
                job(thread.index())
            });
            while running.load(Relaxed) > 0 {
                poll();
                std::thread::park_timeout(POLL_PAUSE);
            }
        });
    }

    /// Runs `job` on the first thread, from which it may spread over the others. The built-in kernel maps its buffer
    /// on the thread that calls it, so with a fixed thread a pool needs only one.
    pub fn lead(&self, job: impl Fn() + Sync, poll: Option<Poll>) {
        self.run(|thread| (thread == 0).then(&job).unwrap_or_default(), poll);
    }

    /// Makes the first thread map the built-in kernel's buffer, if it has not and there is room. Says whether it has one.
    pub fn warm_up(&mut self) -> bool {
        let is_warm = AtomicBool::new(self.0.as_ref().is_some_and(|pool| pool.is_warm));
        if !is_warm.load(Relaxed) {
            self.lead(|| is_warm.store(builtin::warm_up(), Relaxed), None);
        }
        let is_warm = is_warm.into_inner();
        self.0.iter_mut().for_each(|pool| pool.is_warm = is_warm);
        is_warm
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        POOLS.lock().idle.extend(self.0.take());
    }
}
