//! Turns a schedule's tasks into copies and cuBLAS calls on a rank's streams.

use std::collections::HashSet;
use std::sync::Arc;

use num_complex::Complex64;

use super::blocks::Block;
use super::cublas::{CublasHandle, Term};
use super::device::PrimaryContext;
use super::driver::Outcome;
use super::memory::Allocation;
use super::ring::{CHUNKS, Passage, Ring};
use super::stairs::for_each_block_within;
use super::stream::CopyDirection;
use super::tracks::{Track, Tracks};
use super::warm_up::Class;
use crate::data::index::Span;
use crate::data::layout::Stairs;
use crate::data::pack::{Move, Numbering};
use crate::data::scalar::{Kind, Op};
use crate::data::view::Array;
use crate::planning::plan::Place;
use crate::planning::schedule::{Address, Buffer, Queue, Task};
use crate::system::backend::{Host, Order};

/// A move with more blocks than this waits until the first have been staged.
const MOST_WAITING: usize = 256;

/// A block's target becomes `alpha` times its source, plus `beta` times itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Factors {
    pub kind: Kind,
    alpha: Complex64,
    beta: Complex64,
}

impl Factors {
    pub fn copying(kind: Kind) -> Factors {
        Factors { kind, alpha: Complex64::ONE, beta: Complex64::ZERO }
    }

    /// `is_final` says that nothing will read the target soon.
    ///
    /// # Safety
    /// Both ends of the block are host memory, and nothing else uses its target.
    pub unsafe fn apply_on_host(self, Block { from, to, op }: Block, is_final: bool) {
        let (Factors { kind, alpha, beta }, [rows, cols]) = (self, from.shape.map(|len| [Span::run(0, 0, len)]));
        let copy = Move::copy(kind, [&rows, &cols], (from.array, Numbering::Tile), (to, Numbering::Tile));
        let job = Move { transpose: op.transposes(), conjugate: op == Op::ConjTranspose, alpha, beta, ..copy };
        // SAFETY: the caller's promise.
        unsafe { if is_final { job.run_past_cache(0..usize::MAX) } else { job.run(0..usize::MAX) } }
    }
}

/// A rank's streams, and the cuBLAS handles that work in them. Those come first, to be destroyed before their streams.
pub(super) struct Streams {
    pub blas: CublasHandle,
    /// That of [`Track::Bulk`], once level 3 has run. On a shared handle, two streams would not repeat their results.
    pub bulk: Option<CublasHandle>,
    pub tracks: Tracks,
}

impl Streams {
    /// Queues a block: in the compute stream as arithmetic, and in any other as a plain copy.
    ///
    /// # Safety
    /// The GPU can reach both its ends until the stream has passed it, and nothing else uses its target.
    pub unsafe fn apply(&mut self, track: Track, direction: CopyDirection, block: Block, factors: Factors) -> Outcome {
        let (Block { from, to, op }, Factors { kind, alpha, beta }) = (block, factors);
        let terms = [Term(alpha, op, from.array), Term(beta, Op::Plain, to)];
        // SAFETY: the caller's promise.
        unsafe {
            match track {
                Track::Compute => self.blas.geam(kind, op.orient(from.shape), terms, to),
                _ => self.tracks.stream(track).copy(direction, from, to),
            }
        }
    }

    /// # Safety
    /// The arrays are device memory until the stream has passed the work.
    pub unsafe fn compute(&mut self, track: Track, order: &Order) -> Outcome {
        let blas = if track == Track::Bulk { self.bulk.as_ref().expect("level 3 has made it") } else { &self.blas };
        let [one, zero] = [Complex64::ONE, Complex64::ZERO];
        // SAFETY: the caller's promise.
        unsafe {
            match *order {
                Order::Multiply(ref gemm, None) => blas.gemm(gemm),
                Order::Multiply(ref gemm, Some(uplo)) => blas.syrk(gemm, uplo),
                Order::Apply(apply, t, b) => blas.apply(apply, t, b),
                Order::Scale { kind, target, shape, factor, ref stairs } => {
                    let ([rows, cols], end) = (shape.map(|len| [Span::run(0, 0, len)]), (target, Numbering::Tile));
                    for_each_block_within(
                        &Move::copy(kind, [&rows, &cols], end, end),
                        stairs,
                        |Block { from, to, .. }| {
                            blas.geam(kind, from.shape, [factor, zero].map(|factor| Term(factor, Op::Plain, to)), to)
                        },
                    )
                }
                Order::Mirror { kind, op, from, to, order } => {
                    blas.geam(kind, [order; 2], [Term(one, Op::Plain, from), Term(one, op, from)], to)?;
                    let [from, to] = [from, to].map(|array| Array { ld: array.ld + 1, ..array });
                    blas.geam(kind, [1, order], [Term(one, Op::Plain, from), Term(zero, Op::Plain, to)], to)
                }
                Order::Copy(..) => unreachable!("a copy is cut into blocks"),
            }
        }
    }
}

pub(super) struct GpuQueue {
    pub streams: Streams,
    /// Up, then down; and their chunks, in that order.
    rings: [Ring; 2],
    chunks: Option<Allocation>,
    /// The work whose kernels cuBLAS has loaded.
    pub warmed: HashSet<Class>,
}

impl GpuQueue {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<GpuQueue> {
        let tracks = Tracks::new(device)?;
        let streams = Streams { blas: CublasHandle::new(device, tracks.stream(Track::Compute))?, bulk: None, tracks };
        let rings = [CopyDirection::Up, CopyDirection::Down].map(Ring::new);
        Ok(GpuQueue { streams, rings, chunks: None, warmed: HashSet::new() })
    }

    pub fn pinned_bytes(&self) -> usize {
        self.chunks.as_ref().map_or(0, Allocation::len)
    }

    /// Grows the two rings to about `bytes` in all. Nothing may be in flight.
    pub fn reserve_rings(&mut self, device: &Arc<PrimaryContext>, bytes: usize) -> Outcome {
        let bytes = (bytes / (2 * CHUNKS * 256)).max(1) * (2 * CHUNKS * 256);
        super::grow(&mut self.chunks, bytes, |bytes| Allocation::pinned(device, bytes)).map(drop)
    }

    /// Nothing may be in flight.
    pub fn free_rings(&mut self) {
        self.chunks = None;
    }

    /// # Safety
    /// As for [`Offloader::start`](crate::system::backend::Offloader::start).
    pub unsafe fn start(&mut self, task: &Task, order: &Order, host: &mut Host) -> Outcome {
        let buffers = task.accesses.map(|access| access.buffer);
        // SAFETY: the caller's promise.
        unsafe {
            if let Order::Copy(job, ends, stairs) = order {
                return self.copy((job, stairs), ends, (task.queue, buffers), host);
            }
            let track = if task.can_be_put_off() { Track::Bulk } else { Track::Compute };
            let started = self.streams.tracks.begin(track, buffers)?;
            self.streams.compute(track, order)?;
            self.streams.tracks.end(track, started, &buffers)
        }
    }

    unsafe fn copy(
        &mut self,
        (job, stairs): (&Move, &Option<Stairs>),
        ends: &[Address; 2],
        (queue, buffers): (Queue, [Buffer; 3]),
        host: &mut Host,
    ) -> Outcome {
        let factors = Factors { kind: job.kind, alpha: job.alpha, beta: job.beta };
        let is_plain = factors == Factors::copying(job.kind) && !job.transpose;
        let (direction, is_direct) = match ends.each_ref().map(Address::place) {
            [Place::Device, Place::Device] => (CopyDirection::Within, true),
            // cuBLAS can read the pinned memory that we have allocated, but perhaps not what the caller has registered.
            [from, Place::Device] => {
                let is_readable = is_plain || matches!(ends[0], Address::Workspace { .. });
                (CopyDirection::Up, from == Place::Pinned && is_readable)
            }
            [_, to] => (CopyDirection::Down, to == Place::Pinned && is_plain),
        };
        let track = match direction {
            CopyDirection::Down if is_direct && matches!(queue, Queue::Owner(_)) => Track::Side,
            CopyDirection::Down => Track::Down,
            _ if !is_plain => Track::Compute,
            CopyDirection::Up if is_direct => Track::Up,
            CopyDirection::Up => Track::Staged,
            CopyDirection::Within => Track::Side,
        };
        if is_direct {
            let started = self.streams.tracks.begin(track, buffers)?;
            // SAFETY: the promise made to `start`.
            for_each_block_within(job, stairs, |block| unsafe {
                self.streams.apply(track, direction, block, factors)
            })?;
            return self.streams.tracks.end(track, started, &buffers);
        }
        let (ring, mut is_empty) = (usize::from(direction == CopyDirection::Down), true);
        for_each_block_within(job, stairs, |block| {
            is_empty = false;
            while self.rings[ring].waiting.len() >= MOST_WAITING {
                self.advance(host)?;
                (host.poll)();
            }
            self.rings[ring].waiting.push_back(Passage { block, factors, track, buffers, is_last: false });
            Ok(())
        })?;
        match self.rings[ring].waiting.back_mut().filter(|_| !is_empty) {
            Some(last) => last.is_last = true,
            None => self.streams.tracks.freed.extend(buffers),
        }
        Ok(())
    }

    pub fn advance(&mut self, host: &mut Host) -> Outcome<bool> {
        let chunks = self.chunks.as_ref().expect("the rings are reserved before a call starts");
        let (bytes, mut has_moved) = (chunks.len() / (2 * CHUNKS), false);
        for (number, ring) in self.rings.iter_mut().enumerate() {
            let memory = (chunks.ptr().wrapping_add(number * CHUNKS * bytes), bytes);
            // SAFETY: the promises made to `start`; and the rings change only between calls.
            has_moved |= unsafe { ring.advance(memory, &mut self.streams, host)? };
        }
        self.streams.tracks.collect()?;
        Ok(has_moved || !self.streams.tracks.freed.is_empty())
    }

    pub fn is_staging(&self) -> bool {
        self.rings.iter().any(|ring| !ring.waiting.is_empty())
    }

    /// Waits for all that has been queued, forgets what has not, and frees all buffers.
    pub fn drain(&mut self) -> Outcome {
        self.rings.iter_mut().for_each(|ring| ring.abandon(&mut self.streams.tracks.freed));
        self.streams.tracks.drain()
    }
}
