//! The CPU back end: a tuned BLAS if the process has one, otherwise the built-in kernel.

mod blas;
mod builtin;

use num_complex::Complex64;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use self::blas::Blas;
use super::{Backend, Gemm, Job, Memory, Poll};
use crate::config::Kernel;
use crate::error::Result;
use crate::index::even_part;
use crate::pack::{self, Move};
use crate::scalar::Kind;
use crate::view::Array;

/// While transfers are open, each thread does about this many f64 operations between polls.
const SLICE_FLOPS: f64 = 400e6;
/// Each slice packs one operand anew, so slices are not made narrower than this.
const NARROWEST_SLICE: usize = 384;
/// Below these sizes, waking threads takes longer than the work.
const PARALLEL_FLOPS: f64 = 4e6;
const PARALLEL_BYTES: usize = 1 << 20;

pub(crate) struct Cpu {
    blas: Option<Blas>,
    threads: usize,
    /// Started when first needed.
    pool: Option<ThreadPool>,
    /// No size or leading dimension above this reaches the BLAS.
    count_limit: usize,
    /// Transfers advance only a little at each poll.
    pub over_network: bool,
}

impl Cpu {
    pub fn new(kernel: Kernel, threads: usize, count_limit: usize) -> Result<Cpu> {
        let blas = match kernel {
            Kernel::Auto => Blas::of_process().filter(|blas| blas.is_fast_with(threads)),
            Kernel::Blas => Some(Blas::any()?),
            Kernel::Builtin => None,
        };
        Ok(Cpu { blas, threads, pool: None, count_limit, over_network: true })
    }

    /// The kernel in use, for people.
    pub fn describe(&self) -> String {
        self.blas.as_ref().map_or_else(|| "built-in (faer)".into(), Blas::describe)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Ends the worker threads.
    pub fn release(&mut self) {
        self.pool = None;
    }

    /// The workers, if there should be and can be more than one.
    fn workers(&mut self) -> Option<&ThreadPool> {
        if self.threads > 1 && self.pool.is_none() {
            self.pool =
                ThreadPoolBuilder::new().num_threads(self.threads).thread_name(|i| format!("cogemm-{i}")).build().ok();
        }
        self.pool.as_ref()
    }

    /// # Safety
    /// The arrays are host memory and valid for the product.
    pub unsafe fn gemm(&mut self, gemm: &Gemm) {
        if let Some(dim) = gemm.sizes.iter().position(|&size| size > self.count_limit) {
            let (size, limit) = (gemm.sizes[dim], self.count_limit);
            // SAFETY: parts of a valid product are valid.
            return (0..size)
                .step_by(limit)
                .for_each(|start| unsafe { self.gemm(&gemm.part(dim, start..size.min(start + limit))) });
        }
        // SAFETY: the caller's promise.
        unsafe {
            match &self.blas {
                Some(blas) if gemm.arrays.iter().all(|array| array.ld <= self.count_limit) => {
                    blas.gemm(gemm, self.threads)
                }
                _ => builtin::gemm(gemm, if flops(gemm) >= PARALLEL_FLOPS { self.workers() } else { None }),
            }
        }
    }
}

/// The work of a product, in operations that each take as long as one in f64.
fn flops(gemm: &Gemm) -> f64 {
    let weight = gemm.kind.bytes() as f64 * if gemm.kind.is_complex() { 0.5 } else { 0.25 };
    gemm.sizes.iter().fold(weight, |flops, &size| flops * size as f64)
}

impl Backend for Cpu {
    unsafe fn multiply(&mut self, job: &Job, poll: Poll) -> Result<()> {
        let gemm = &job.gemm;
        // Slices depend on the schedule alone, never on timing, so that results repeat bit for bit.
        let dim = if gemm.sizes[2] > 2 * gemm.sizes[0].max(gemm.sizes[1]) {
            2
        } else {
            usize::from(gemm.sizes[1] > gemm.sizes[0])
        };
        let wanted = if job.overlapped { (flops(gemm) / (SLICE_FLOPS * self.threads as f64)) as usize } else { 1 };
        let slices = if self.over_network { wanted.min(gemm.sizes[dim] / NARROWEST_SLICE) } else { 1 };
        if wanted >= 1 && job.overlapped {
            poll();
        }
        if slices <= 1 {
            // SAFETY: the caller's promise.
            unsafe { self.gemm(gemm) };
            return Ok(());
        }
        let width = gemm.sizes[dim].div_ceil(slices).next_multiple_of(48);
        for start in (0..gemm.sizes[dim]).step_by(width) {
            // SAFETY: parts of a valid product are valid.
            unsafe { self.gemm(&gemm.part(dim, start..gemm.sizes[dim].min(start + width))) };
            poll();
        }
        Ok(())
    }

    unsafe fn copy(&mut self, job: &Move, _: [Memory; 2]) -> Result<()> {
        let large = self.threads > 1 && job.shape().iter().product::<usize>() * job.kind.bytes() >= PARALLEL_BYTES;
        match if large { self.workers() } else { None } {
            Some(pool) => {
                let (cols, parts) = (job.shape()[1], pool.current_num_threads());
                // SAFETY: the caller's promise; the workers take distinct columns.
                let run = |part: usize| unsafe { job.run(even_part(cols, part, parts)) };
                pool.install(|| (0..parts).into_par_iter().for_each(run));
            }
            // SAFETY: the caller's promise.
            None => unsafe { job.run(0..usize::MAX) },
        }
        Ok(())
    }

    unsafe fn scale(
        &mut self,
        kind: Kind,
        array: Array,
        _: Memory,
        shape: [usize; 2],
        factor: Complex64,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { pack::scale(kind, array, shape, factor) };
        Ok(())
    }
}
