//! The CPU back end: a tuned BLAS if the process has one, otherwise the built-in kernel.

mod blas;
mod buffer;
mod builtin;
mod callers;
mod cores;
mod float_mode;
mod loaded;
mod pool;
mod threading;
mod tiles;
mod triangular;
mod vectors;

use num_complex::Complex64;

use self::blas::Blas;
use self::cores::Cores;
pub(crate) use self::cores::own_cpus;
use self::pool::{Claim, Workers};
pub(crate) use self::triangular::{Apply, Block, LARGEST_TRANSFORM, Transform};
use super::{Gemm, Poll};
use crate::data::error::Result;
use crate::data::index::{even_part, overlap};
use crate::data::layout::Stairs;
use crate::data::pack::{self, Move};
use crate::data::scalar::Kind;
use crate::data::traps::untrapped;
use crate::data::view::Array;
use crate::planning::plan::POLL_FLOPS;
use crate::system::config::{self, Kernel};
use crate::system::fork;
use crate::system::memory::room;

/// Each slice packs one operand anew, so slices are not made narrower than this.
const NARROWEST_SLICE: usize = 240;
/// A call starts by polling this many times as often.
const EARLY_POLLS: f64 = 4.0;
/// Below these sizes, waking threads takes longer than the work.
const PARALLEL_FLOPS: f64 = 4e6;
const PARALLEL_BYTES: usize = 1 << 20;
/// A product of up to this many terms goes straight to the BLAS, which does not spread it over threads.
const TINY_TERMS: f64 = 32768.0;

/// The threads of a rank that has `own_cpus` to itself, if `COGEMM_THREADS` is not set.
pub(crate) fn default_threads(kernel: Kernel, own_cpus: usize) -> usize {
    let blas = if kernel == Kernel::Builtin { None } else { Blas::of_process() };
    let given = || Cores::of_rank().count();
    config::host_threads(blas.and_then(|blas| blas.threading.variable), given).unwrap_or(own_cpus)
}

pub(crate) struct Cpu {
    blas: Option<&'static Blas>,
    threads: usize,
    cores: Cores,
    /// Made when the process's workers are first needed.
    claim: Option<Claim>,
    /// There has been room for the BLAS's own threads, which it keeps.
    blas_threads_fit: bool,
    /// No size or leading dimension above this reaches the BLAS.
    count_limit: usize,
    /// Transfers advance only a little at each poll.
    pub over_network: bool,
    /// What each thread has done of the products that this call has sliced.
    flops_in_call: f64,
}

impl Cpu {
    pub fn new(kernel: Kernel, threads: usize, count_limit: usize) -> Result<Cpu> {
        let blas = match kernel {
            Kernel::Auto => Blas::of_process().filter(|blas| blas.is_fast_with(threads)),
            Kernel::Blas => Some(Blas::any()?),
            Kernel::Builtin => None,
        };
        let cores = Cores::of_rank();
        Ok(Cpu {
            blas,
            threads,
            cores,
            claim: None,
            blas_threads_fit: false,
            count_limit,
            over_network: true,
            flops_in_call: 0.0,
        })
    }

    /// Makes the kernel map its buffers now, before the first message; after the first time, that costs a load or two.
    ///
    /// A kernel that finds no room takes a slower way, which needs no buffer.
    #[inline]
    pub fn warm_up(&self) {
        if !self.blas.is_some_and(Blas::warm_up) {
            builtin::warm_up();
        }
    }

    /// The kernel in use, for people.
    pub fn describe(&self) -> String {
        self.blas.map_or_else(|| "built-in (faer)".into(), Blas::describe)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Ends the worker threads, unless another context has used them and may again.
    pub fn release(&mut self) {
        self.claim = None;
    }

    /// The workers, for one job, if there should be and can be more than one.
    fn workers(&mut self) -> Option<Workers> {
        if self.threads == 1 {
            return None;
        }
        self.claim.get_or_insert_with(Claim::new).borrow(self.threads, &self.cores)
    }

    /// # Safety
    /// The arrays are host memory and valid for the product.
    pub unsafe fn gemm(&mut self, gemm: &Gemm) {
        // SAFETY: the caller's promise.
        unsafe { self.gemm_beside(gemm, None) }
    }

    /// With a `poll`, the product goes to our workers if it can, and the caller polls meanwhile.
    ///
    /// # Safety
    /// The arrays are host memory and valid for the product.
    unsafe fn gemm_beside(&mut self, gemm: &Gemm, poll: Option<Poll>) {
        let limit = self.count_limit;
        let blas = self.blas.filter(|_| gemm.arrays.iter().all(|array| array.ld <= limit));
        // SAFETY: the caller's promise, and the BLAS gets no count above the limit.
        unsafe {
            match blas {
                _ if gemm.sizes.iter().any(|&size| size > limit) => in_tiles(gemm, limit, &mut |tile| self.gemm(tile)),
                Some(blas) if blas.warm_up() => {
                    if terms(gemm) <= TINY_TERMS {
                        blas.gemm(gemm)
                    } else {
                        self.on_blas(blas, gemm, poll)
                    }
                }
                Some(_) => {
                    room::warn();
                    self.on_builtin(gemm, poll)
                }
                None => self.on_builtin(gemm, poll),
            }
        }
    }

    /// On the BLAS's own threads if it has enough and they can spread out, and otherwise on ours. Its own team
    /// would include the caller, so with a `poll` it is ours too.
    ///
    /// # Safety
    /// As for [`Blas::gemm`].
    unsafe fn on_blas(&mut self, blas: &Blas, gemm: &Gemm, poll: Option<Poll>) {
        let (threading, threads) = (&blas.threading, self.threads);
        // SAFETY: the caller's promise.
        let on = |threads| threading.within(threads, || unsafe { blas.gemm(gemm) });
        // In a child of fork, GNU's OpenMP runtime waits for ever for the threads that it had in the parent.
        let has_lost_threads = threading.by_openmp && fork::generation() > 0;
        let Some(count) = threading.count().filter(|_| threads > 1) else {
            return on(if has_lost_threads { 1 } else { threads });
        };
        if poll.is_none()
            && count >= threads
            && !has_lost_threads
            && self.cores.are_open_to(threads, threading.by_openmp)
        {
            // An OpenMP runtime ends the process if it cannot start a thread.
            self.blas_threads_fit = self.blas_threads_fit || room::exists_for(threads * room::STACK);
            if self.blas_threads_fit {
                return on(threads);
            }
        } else {
            let callers = threading.most_callers.map_or(threads, |most| most.min(threads));
            let shares = callers.min((2.0 * flops(gemm) / PARALLEL_FLOPS) as usize);
            if shares <= 1 {
                return on(1);
            }
            // A buffer is mapped only when that many threads meet in the library, so there is no warming up for them.
            if let Some(pool) = self.workers().filter(|_| room::exists_for((shares - 1) * blas::BUFFER_BYTES)) {
                // SAFETY: the caller's promise, and a library that tells its count is reentrant.
                return unsafe { tiles::divide((&pool, &self.cores), blas, gemm, shares, poll) };
            }
        }
        room::warn();
        on(1)
    }

    /// The workers, if the built-in kernel has this many operations to share and they have its buffer.
    fn warm_workers(&mut self, flops: f64) -> Option<Workers> {
        if self.threads == 1 || flops < PARALLEL_FLOPS {
            return None;
        }
        let workers = self.workers().and_then(|mut workers| workers.warm_up().then_some(workers));
        if workers.is_none() {
            room::warn();
        }
        workers
    }

    /// # Safety
    /// The arrays are host memory and valid for the product.
    unsafe fn on_builtin(&mut self, gemm: &Gemm, poll: Option<Poll>) {
        // At an edge, faer also computes on whatever its buffer holds beyond it. Workers take this mode too.
        // SAFETY: the caller's promise.
        untrapped(|| unsafe { self.on_faer(gemm, poll) })
    }

    /// # Safety
    /// The arrays are host memory and valid for the product.
    unsafe fn on_faer(&mut self, gemm: &Gemm, poll: Option<Poll>) {
        let pool = self.warm_workers(flops(gemm));
        // SAFETY: the caller's promise. Either the threads have warmed up, or the tiles need no buffer.
        unsafe {
            if pool.is_some() || builtin::warm_up() {
                return builtin::gemm(gemm, pool.as_ref().map(|pool| (pool, poll)));
            }
            room::warn();
            in_tiles(gemm, builtin::UNBUFFERED, &mut |tile| builtin::gemm(tile, None));
        }
    }
}

/// Cuts a product into parts with no size above `limit`.
fn in_tiles(gemm: &Gemm, limit: usize, multiply: &mut dyn FnMut(&Gemm)) {
    let Some(dim) = gemm.sizes.iter().position(|&size| size > limit) else { return multiply(gemm) };
    let size = gemm.sizes[dim];
    for start in (0..size).step_by(limit) {
        in_tiles(&gemm.part(dim, start..size.min(start + limit)), limit, multiply);
    }
}

fn terms(gemm: &Gemm) -> f64 {
    gemm.sizes.iter().map(|&size| size as f64).product()
}

/// The work of a product, in operations that each take as long as one in f64.
fn flops(gemm: &Gemm) -> f64 {
    let weight = gemm.kind.bytes() as f64 * if gemm.kind.is_complex() { 0.5 } else { 0.25 };
    weight * terms(gemm)
}

/// A product of a schedule.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Job {
    pub gemm: Gemm,
    /// Transfers may be under way.
    pub overlapped: bool,
    /// It is a small block along the diagonal of C.
    pub diagonal: bool,
}

impl Cpu {
    /// Whether workers run an overlapped product while the caller polls.
    #[inline]
    pub fn multiplies_beside(&self) -> bool {
        self.over_network && self.threads > 1 && self.blas.is_none_or(|blas| blas.threading.count().is_some())
    }

    /// # Safety
    /// The arrays are host memory and valid for the product.
    pub unsafe fn multiply(&mut self, job: &Job, poll: Poll) {
        let gemm = &job.gemm;
        // A BLAS would pack both operands for each of these narrow products.
        if job.diagonal && builtin::warm_up() {
            // SAFETY: the caller's promise.
            return unsafe { self.on_builtin(gemm, None) };
        }
        if job.overlapped && self.multiplies_beside() {
            // SAFETY: the caller's promise.
            return unsafe { self.gemm_beside(gemm, Some(poll)) };
        }
        if !(job.overlapped && self.over_network) {
            // SAFETY: the caller's promise.
            return unsafe { self.gemm(gemm) };
        }
        // Slices depend on the schedule alone, never on timing, so that results repeat bit for bit.
        let [m, n, k] = gemm.sizes;
        let dim = if k > 2 * m.max(n) { 2 } else { usize::from(n > m) };
        let (size, per_index, mut start) = (gemm.sizes[dim], flops(gemm) / (gemm.sizes[dim] * self.threads) as f64, 0);
        while start < size {
            // At first the look-ahead is still short, so a handshake that waits for a poll soon holds up a rank.
            let between_polls = (self.flops_in_call / EARLY_POLLS).clamp(POLL_FLOPS / EARLY_POLLS, POLL_FLOPS);
            let slices = (size - start) / ((between_polls / per_index) as usize).max(NARROWEST_SLICE);
            let end = size.min(start + (size - start).div_ceil(slices.max(1)).next_multiple_of(48));
            if start > 0 {
                poll();
            }
            // SAFETY: parts of a valid product are valid.
            unsafe { self.gemm(&gemm.part(dim, start..end)) };
            (self.flops_in_call, start) = (self.flops_in_call + per_index * (end - start) as f64, end);
        }
    }

    pub fn end_call(&mut self) {
        self.flops_in_call = 0.0;
    }

    /// # Safety
    /// As for [`Move::run`].
    pub unsafe fn copy(&mut self, job: &Move, poll: Option<Poll>) {
        let large = self.threads > 1 && job.shape().iter().product::<usize>() * job.kind.bytes() >= PARALLEL_BYTES;
        match if large { self.workers() } else { None } {
            Some(pool) => {
                let (cols, parts) = (job.shape()[1], pool.current_num_threads());
                // SAFETY: the caller's promise; the workers take distinct columns.
                let run = |part: usize| unsafe { job.run(even_part(cols, part, parts)) };
                pool.run(run, poll.filter(|_| self.over_network));
            }
            // SAFETY: the caller's promise.
            None => unsafe { job.run(0..usize::MAX) },
        }
    }

    /// Runs `own` on the caller's thread, and meanwhile `job` on up to `count` workers.
    #[cfg(feature = "cuda")]
    pub fn beside_workers<R>(&mut self, count: usize, job: &(dyn Fn() + Sync), own: impl FnOnce() -> R) -> R {
        let Some(pool) = (count > 0).then(|| self.workers()).flatten() else { return own() };
        pool.in_place_scope(|scope| {
            (0..count).for_each(|_| scope.spawn(|_| job()));
            own()
        })
    }
}

/// Multiplies an array by `factor`, but only within `stairs` if there are any. Zero overwrites.
///
/// # Safety
/// As for [`pack::scale`].
pub(crate) unsafe fn scale(kind: Kind, array: Array, shape: [usize; 2], stairs: Option<Stairs>, factor: Complex64) {
    // SAFETY: the caller's promise, which covers parts of columns too.
    unsafe {
        let Some(stairs) = stairs else { return pack::scale(kind, array, shape, factor) };
        for (rows, col) in (0..shape[1]).map(|col| (overlap(&stairs.rows(col), &(0..shape[0])), col)) {
            pack::scale(kind, array.at([rows.start, col], kind.bytes()), [rows.len(), 1], factor);
        }
    }
}
