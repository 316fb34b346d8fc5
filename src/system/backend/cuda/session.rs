//! The [`Backend`] of one call on a GPU.

use num_complex::Complex64;

use super::device::Bound;
use super::driver::Outcome;
use super::link::Host;
use super::queue::{GpuQueue, is_resident};
use super::stream::Patch;
use crate::data::error::Result;
use crate::data::pack::Move;
use crate::data::scalar::Kind;
use crate::data::view::Array;
use crate::system::backend::cpu::Cpu;
use crate::system::backend::{Backend, Job, Memory, Poll};

/// Keeps the device's context current, and leaves nothing in flight when it is dropped.
pub(crate) struct Session<'a> {
    queue: &'a mut GpuQueue,
    cpu: &'a mut Cpu,
    failed: bool,
    finished: bool,
    /// Counts the parts that products were cut into.
    parts: usize,
    _bound: Bound,
}

impl<'a> Session<'a> {
    pub(super) fn new(queue: &'a mut GpuQueue, cpu: &'a mut Cpu, bound: Bound) -> Self {
        Session { queue, cpu, failed: false, finished: false, parts: 0, _bound: bound }
    }

    fn attempt(&mut self, poll: Poll, work: impl FnOnce(&mut GpuQueue, &mut Host) -> Outcome) -> Result<()> {
        let outcome = work(self.queue, &mut Host { poll, cpu: self.cpu });
        if outcome.is_err() {
            // The schedule goes on receiving into the workspace, so the device must let go of it now.
            self.failed = true;
            let _ = self.queue.drain();
        }
        Ok(outcome?)
    }

    /// Runs a product of a plan that was made for the CPU, and so expects any size to work and each step to be complete on return.
    unsafe fn multiply_now(&mut self, job: &Job, poll: Poll) -> Result<()> {
        const M: usize = 0;
        const N: usize = 1;
        const K: usize = 2;
        let (sizes, block) = (job.gemm.sizes, self.queue.tiling.block);
        let cuts = |dim: usize| {
            (0..sizes[dim]).step_by(block[dim]).map(move |start| start..sizes[dim].min(start + block[dim]))
        };
        for (rows, cols) in cuts(M).flat_map(|rows| cuts(N).map(move |cols| (rows.clone(), cols))) {
            for terms in cuts(K) {
                self.parts += 1;
                let (first, last) = (terms.start == 0, terms.end == sizes[K]);
                let gemm = job.gemm.part(M, rows.clone()).part(N, cols.clone()).part(K, terms);
                let part = Job { gemm, blocks: [self.parts; 3], first, last, ..*job };
                // SAFETY: parts of a valid product are valid.
                self.attempt(poll, |queue, host| unsafe { queue.multiply(&part, host) })?;
            }
        }
        self.release_inputs(job.step, poll)?;
        self.collect(job.step, poll)
    }
}

impl Backend for Session<'_> {
    unsafe fn multiply(&mut self, job: &Job, poll: Poll) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.queue.tiling.nest {
                Some(_) => self.attempt(poll, |queue, host| queue.multiply(job, host)),
                None => self.multiply_now(job, poll),
            }
        }
    }

    fn release_inputs(&mut self, step: usize, poll: Poll) -> Result<()> {
        self.attempt(poll, |queue, host| queue.release_inputs(step, host))
    }

    fn collect(&mut self, step: usize, poll: Poll) -> Result<()> {
        self.attempt(poll, |queue, host| queue.link.collect(step, host))
    }

    unsafe fn copy(&mut self, job: &Move, memory: [Memory; 2], poll: Option<Poll>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match memory.map(is_resident) {
                [false, false] => self.cpu.copy(job, memory, poll),
                on_device => self.attempt(&mut || {}, |queue, host| queue.move_resident(job, on_device, host)),
            }
        }
    }

    unsafe fn scale(
        &mut self,
        kind: Kind,
        array: Array,
        memory: Memory,
        shape: [usize; 2],
        factor: Complex64,
    ) -> Result<()> {
        let target = Patch { array, shape, element: kind.bytes() };
        // SAFETY: the caller's promise.
        unsafe {
            match is_resident(memory) && !shape.contains(&0) {
                true => self.attempt(&mut || {}, |queue, host| queue.scale_resident(kind, target, factor, host)),
                false => self.cpu.scale(kind, array, memory, shape, factor),
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        let collected = if self.failed { Ok(()) } else { self.collect(usize::MAX, &mut || {}) };
        self.finished = true;
        collected.and(self.queue.drain().map_err(Into::into))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !self.finished {
            let _ = self.queue.drain();
        }
    }
}
