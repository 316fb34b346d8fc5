//! Turns a schedule's products into uploads, cuBLAS calls and downloads, ordered by events.
//!
//! A product waits for its uploads, and for the download of the tile that had its C slot before.
//! An upload waits for the last product that read its slot. A download waits for its tile's last
//! product. The host waits only for pinned memory, so it runs some steps ahead of the device.

use std::collections::{HashSet, VecDeque};
use std::ffi::c_void;
use std::sync::Arc;

use num_complex::Complex64;

use super::cache::{Lookup, NEVER, TileCache};
use super::cublas::CublasHandle;
use super::device::PrimaryContext;
use super::driver::Outcome;
use super::link::{Download, Host, Link};
use super::stream::{Mark, Patch, Stream, StreamEvent, Timeline};
use super::warm_up::Class;
use crate::data::dims::{Operand, PerOperand};
use crate::data::view::{Array, Location};
use crate::planning::plan::{Nest, offload};
use crate::system::backend::{Gemm, Job, Memory};
use crate::system::stats;

/// No schedule releases inputs this many steps late; older records are merged.
const MOST_READS: usize = 64;

/// How one call divides the device memory: equal slots for A, then for B, then for C.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GpuTiling {
    /// The largest m, n and k of a product.
    pub block: [usize; 3],
    pub bytes: PerOperand<usize>,
    pub slots: PerOperand<usize>,
    /// The order of the products, if it is known.
    pub nest: Option<Nest>,
}

impl GpuTiling {
    pub fn arena_bytes(&self) -> usize {
        offload::arena_bytes(self.bytes, self.slots)
    }
}

pub(super) fn is_resident(memory: Memory) -> bool {
    matches!(memory, Memory::Caller(Location::Device(_)))
}

pub(super) struct GpuQueue {
    /// Declared first, so that it is destroyed before its stream.
    blas: CublasHandle,
    pub link: Link,
    compute: Stream,
    /// For packing and unpacking device operands, which must not queue behind whole tiles.
    pub side: Stream,
    /// For waits that are issued at once.
    pub passed: StreamEvent,
    uploads: Timeline,
    products: Timeline,
    last_product: Option<Mark>,
    /// Steps whose uploads read the workspace itself.
    reads: VecDeque<(usize, Mark)>,
    arena: *mut u8,
    pub tiling: GpuTiling,
    caches: [TileCache; 2],
    /// The slot of the C tile being summed, and the beta that its host array will get.
    sum: (usize, Complex64),
    /// The products whose kernels cuBLAS has loaded.
    pub warmed: HashSet<Class>,
}

impl GpuQueue {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<GpuQueue> {
        let (link, compute, side) = (Link::new(device)?, Stream::new(device)?, Stream::new(device)?);
        Ok(GpuQueue {
            passed: StreamEvent::new(device)?,
            uploads: Timeline::new(device)?,
            products: Timeline::new(device)?,
            blas: CublasHandle::new(device, &compute)?,
            link,
            compute,
            side,
            last_product: None,
            reads: VecDeque::with_capacity(MOST_READS),
            arena: std::ptr::null_mut(),
            tiling: GpuTiling::default(),
            caches: Default::default(),
            sum: (0, Complex64::ZERO),
            warmed: HashSet::new(),
        })
    }

    /// Starts a call. `arena` is device memory of the tiling's size.
    pub fn begin(&mut self, arena: *mut u8, tiling: GpuTiling) {
        (self.arena, self.tiling, self.sum.0) = (arena, tiling, 0);
        self.caches.iter_mut().zip(tiling.slots.0).for_each(|(cache, slots)| cache.reset(slots));
    }

    /// Makes all use of device operands wait for the work now in the caller's stream.
    ///
    /// # Safety
    /// `stream` is null or a stream of this context.
    pub unsafe fn follow(&mut self, stream: *mut c_void) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.passed.record_foreign(stream)? };
        self.compute.wait(&self.passed)?;
        self.side.wait(&self.passed)
    }

    /// The place of a tile of the same shape as `tile` in one of an operand's slots.
    fn slot(&self, gemm: &Gemm, operand: usize, index: usize, tile: Patch) -> Patch {
        let GpuTiling { bytes: PerOperand(bytes), slots: PerOperand(slots), .. } = self.tiling;
        let ld = offload::device_ld(gemm.kind, tile.shape[0]);
        assert!(
            index < slots[operand] && ld * tile.shape[1] * tile.element <= bytes[operand],
            "a tile exceeds its slot"
        );
        let offset = (0..operand).map(|x| bytes[x] * slots[x]).sum::<usize>() + index * bytes[operand];
        Patch { array: Array { ptr: self.arena.wrapping_add(offset), ld }, ..tile }
    }

    /// # Safety
    /// As for [`Backend::multiply`](crate::system::backend::Backend::multiply).
    pub unsafe fn multiply(&mut self, job: &Job, host: &mut Host) -> Outcome {
        let (mut gemm, [m, n, k]) = (job.gemm, job.gemm.sizes);
        let shapes = [gemm.ops[0].orient([m, k]), gemm.ops[1].orient([k, n]), [m, n]];
        let tiles = [0, 1, 2].map(|x| Patch { array: gemm.arrays[x], shape: shapes[x], element: gemm.kind.bytes() });
        let mut summed = None;
        if !is_resident(job.memory[2]) {
            if job.first {
                // SAFETY: the caller's promise.
                unsafe { self.start_sum(&mut gemm, tiles[2], host)? };
            }
            gemm.arrays[2] = summed.insert(self.slot(&gemm, 2, self.sum.0, tiles[2])).array;
        }
        // SAFETY: the caller's promise.
        let inputs = unsafe { self.upload_inputs(job, &tiles, &mut gemm, host)? };

        let started = self.link.stopwatch.start(stats::GpuTrack::Compute, &self.compute)?;
        // SAFETY: each array is now the caller's device memory or a slot that the events protect.
        unsafe { self.blas.gemm(&gemm)? };
        self.link.stopwatch.stop(started, &self.compute)?;
        let product = *self.last_product.insert(self.products.mark(&self.compute)?);
        for (cache, index) in self.caches.iter_mut().zip(inputs) {
            index.inspect(|&index| cache.note_reader(index, product));
        }

        if let Some(device) = summed.filter(|_| job.last) {
            let (slot, beta) = self.sum;
            let download = Download { kind: gemm.kind, step: job.step, slot, device, host: tiles[2], beta };
            // SAFETY: the schedule leaves the tile alone until it has collected it.
            unsafe { self.link.download(download, &self.compute)? };
        }
        (host.poll)();
        Ok(())
    }

    /// Takes the next C slot. Old C goes there only if it is pinned, because the sum can then come back without
    /// the host's help. Otherwise the host applies beta while it copies the sum out of the ring.
    unsafe fn start_sum(&mut self, gemm: &mut Gemm, old: Patch, host: &mut Host) -> Outcome {
        let slot = (self.sum.0 + 1) % self.tiling.slots[Operand::C];
        self.link.claim_slot(slot, &self.compute, host)?;
        if gemm.beta == Complex64::ZERO || !old.is_pinned()? {
            self.sum = (slot, std::mem::take(&mut gemm.beta));
            return Ok(());
        }
        self.sum = (slot, Complex64::ZERO);
        // SAFETY: the schedule leaves the tile alone until it has collected it, and the slot is claimed.
        unsafe { self.link.refill_slot(slot, old, self.slot(gemm, 2, slot, old))? };
        let mark = self.uploads.mark(&self.link.up)?;
        self.compute.wait(self.uploads.event(mark))
    }

    /// Runs a product outside any call.
    ///
    /// # Safety
    /// Its arrays are device memory that nothing else uses.
    pub unsafe fn multiply_and_wait(&mut self, gemm: &Gemm) -> Outcome {
        // SAFETY: the caller's promise; the product has ended when this returns.
        unsafe { self.blas.gemm(gemm) }.and(self.compute.synchronize())
    }

    /// Points `gemm` at A and B on the device, and returns the slots that they took.
    unsafe fn upload_inputs(
        &mut self,
        job: &Job,
        tiles: &[Patch; 3],
        gemm: &mut Gemm,
        host: &mut Host,
    ) -> Outcome<[Option<usize>; 2]> {
        let (mut indices, mut uploaded, mut reads_workspace) = ([None; 2], false, false);
        // A is x = 0 and spans m, which is axis 0; B and n are 1.
        for x in (0..2).filter(|&x| !is_resident(job.memory[x])) {
            let next_use = self.tiling.nest.and_then(|nest| offload::next_use(&nest, Operand::ALL[x], job.step));
            let (index, lookup) = self.caches[x].find([job.blocks[x], job.blocks[2]], next_use.unwrap_or(NEVER));
            let slot = self.slot(gemm, x, index, tiles[x]);
            (indices[x], gemm.arrays[x]) = (Some(index), slot.array);
            if let Lookup::Missing(last_reader) = lookup {
                last_reader.map_or(Ok(()), |product| self.link.up.wait(self.products.event(product)))?;
                let started = self.link.stopwatch.start(stats::GpuTrack::Upload, &self.link.up)?;
                // SAFETY: the job's tile is valid, and the slot's last reader comes first.
                let direct = unsafe { self.link.upload(gemm.kind, tiles[x], slot, host)? };
                self.link.stopwatch.stop(started, &self.link.up)?;
                reads_workspace |= direct && job.memory[x] == Memory::Workspace;
                uploaded = true;
            }
        }
        if uploaded {
            let mark = self.uploads.mark(&self.link.up)?;
            self.compute.wait(self.uploads.event(mark))?;
            if reads_workspace {
                self.note_read(job.step, mark);
            }
        }
        Ok(indices)
    }

    fn note_read(&mut self, step: usize, mark: Mark) {
        if self.reads.len() == MOST_READS {
            self.reads[1].0 = self.reads[0].0;
            self.reads.pop_front();
        }
        self.reads.push_back((step, mark));
    }

    pub fn release_inputs(&mut self, step: usize, host: &mut Host) -> Outcome {
        let count = self.reads.iter().take_while(|read| read.0 <= step).count();
        let newest = self.reads.drain(..count).next_back();
        newest.map_or(Ok(()), |(_, mark)| self.link.wait(self.uploads.event(mark), host))
    }

    pub fn wait_for_products(&mut self, host: &mut Host) -> Outcome {
        self.last_product.take().map_or(Ok(()), |product| self.link.wait(self.products.event(product), host))
    }

    /// Ends a call. Whatever fails, every stream is waited for, because they hold the caller's addresses.
    pub fn drain(&mut self) -> Outcome {
        self.link.abandon();
        self.reads.clear();
        self.last_product = None;
        [&self.link.up, &self.compute, &self.link.down, &self.side].map(Stream::synchronize).into_iter().collect()
    }
}
