//! Copies tiles from the host to the GPU and back, on one CUDA stream for each direction.
//!
//! The GPU can copy in the background only from and to pinned host memory. So cogemm owns a pinned *ring*: four chunks
//! for uploads and four for downloads, which are used in turn. A tile that passes through it is cut into *pieces*
//! of at most one chunk.
//!
//! - A tile that lies in pinned memory is uploaded from where it is. Of any other, the CPU copies each piece into a
//!   chunk, after an event has shown that the GPU has read what the chunk held before.
//! - A finished tile of C is downloaded straight into its array only if that is pinned and the old values are not
//!   needed. Otherwise each piece arrives in a chunk, and the CPU adds it to beta times the old values.
//!
//! No thread watches the downloads. The caller's thread delivers the pieces that have arrived, and starts the next
//! ones, whenever it has to wait in this module for anything. While it waits it also calls [`Host::poll`], so that
//! the messages of a product keep moving.

use std::collections::VecDeque;
use std::sync::Arc;

use num_complex::Complex64;

use super::device::PrimaryContext;
use super::driver::Outcome;
use super::memory::{Allocation, Residence, residence};
use super::stopwatch::{Started, Stopwatch};
use super::stream::{CopyDirection, Patch, Stream, StreamEvent};
use crate::data::index::Span;
use crate::data::pack::{Move, Numbering};
use crate::data::scalar::Kind;
use crate::system::backend::cpu::Cpu;
use crate::system::backend::{Backend, Memory};
use crate::system::stats;

/// Chunks in each direction.
const CHUNKS: usize = 4;

/// C tiles on the device: one is computed while the other is downloaded.
pub(super) const C_SLOTS: usize = 2;

/// What a transfer needs from the CPU.
pub(super) struct Host<'a> {
    /// Lets MPI progress.
    pub poll: &'a mut dyn FnMut(),
    pub cpu: &'a mut Cpu,
}

impl Host<'_> {
    /// Runs a move between host arrays on the rank's threads.
    ///
    /// # Safety
    /// As for [`Move::run`].
    pub unsafe fn run(&mut self, job: &Move) {
        // SAFETY: the caller's promise. A copy on the CPU cannot fail.
        let _ = unsafe { self.cpu.copy(job, [Memory::Workspace; 2], None) };
    }

    /// `to = from + beta * to`.
    ///
    /// # Safety
    /// Both are host memory of one shape, with elements of `kind`. They do not overlap, and nothing else uses `to`.
    unsafe fn add(&mut self, kind: Kind, from: Patch, beta: Complex64, to: Patch) {
        let [rows, cols] = from.shape.map(|len| [Span::run(0, 0, len)]);
        let (from, to) = ((from.array, Numbering::Tile), (to.array, Numbering::Tile));
        let job = Move {
            kind,
            spans: [&rows, &cols],
            from,
            to,
            transpose: false,
            conjugate: false,
            alpha: Complex64::ONE,
            beta,
            mask: None,
        };
        // SAFETY: the caller's promise.
        unsafe { self.run(&job) };
        (self.poll)();
    }

    fn idle(&mut self) {
        (self.poll)();
        std::thread::yield_now();
    }
}

/// Part `index` of `shape` cut into parts of at most `capacity` elements, as origin and shape.
fn piece([rows, cols]: [usize; 2], capacity: usize, index: usize) -> Option<([usize; 2], [usize; 2])> {
    let height = rows.min(capacity);
    let (width, per_column) = (capacity / height, rows.div_ceil(height));
    let (row, col) = (index % per_column * height, (index / per_column).checked_mul(width)?);
    (col < cols).then(|| ([row, col], [height.min(rows - row), width.min(cols - col)]))
}

impl Patch {
    /// Whether the device can copy it directly.
    pub fn is_pinned(self) -> Outcome<bool> {
        Ok(residence(self.array.ptr, self.span())? == Residence::Pinned)
    }

    /// The origins and shapes of parts of at most `bytes`.
    pub fn pieces(self, bytes: usize) -> impl Iterator<Item = ([usize; 2], [usize; 2])> {
        (0..).map_while(move |index| piece(self.shape, bytes / self.element, index))
    }
}

/// A finished C tile on its way to the host: `host = device + beta * host`.
#[derive(Clone, Copy)]
pub(super) struct Download {
    pub kind: Kind,
    pub step: usize,
    pub slot: usize,
    pub device: Patch,
    pub host: Patch,
    pub beta: Complex64,
}

struct Waiting {
    download: Download,
    direct: bool,
    next_piece: usize,
}

struct Flying {
    download: Download,
    chunk: usize,
    /// The chunk's content and its place on the host, unless it goes there directly.
    staged: Option<(Patch, Patch)>,
}

pub(super) struct Link {
    pub up: Stream,
    pub down: Stream,
    /// The upload chunks, then the download chunks.
    ring: Option<Allocation>,
    chunk_passed: Vec<StreamEvent>,
    /// For each C slot: its tile is complete; its tile has left the device.
    filled: Vec<StreamEvent>,
    emptied: Vec<StreamEvent>,
    next_up: usize,
    next_down: usize,
    waiting: VecDeque<Waiting>,
    flying: VecDeque<Flying>,
    pub stopwatch: Stopwatch,
    downloading: Started,
}

impl Link {
    pub fn new(device: &Arc<PrimaryContext>) -> Outcome<Self> {
        let events = |count: usize| (0..count).map(|_| StreamEvent::new(device)).collect::<Outcome<Vec<_>>>();
        Ok(Self {
            up: Stream::new(device)?,
            down: Stream::new(device)?,
            ring: None,
            chunk_passed: events(2 * CHUNKS)?,
            filled: events(C_SLOTS)?,
            emptied: events(C_SLOTS)?,
            next_up: 0,
            next_down: 0,
            waiting: VecDeque::with_capacity(C_SLOTS),
            flying: VecDeque::with_capacity(CHUNKS),
            stopwatch: Stopwatch::default(),
            downloading: Started::default(),
        })
    }

    pub fn pinned_bytes(&self) -> usize {
        self.ring.as_ref().map_or(0, Allocation::len)
    }

    /// Grows the ring to about `bytes` in all. Nothing may be in flight.
    pub fn reserve(&mut self, device: &Arc<PrimaryContext>, bytes: usize) -> Outcome {
        let bytes = (bytes / (2 * CHUNKS * 256)).max(1) * (2 * CHUNKS * 256);
        if self.pinned_bytes() < bytes {
            self.ring = None;
            self.ring = Some(Allocation::pinned(device, bytes)?);
        }
        Ok(())
    }

    /// Nothing may be in flight.
    pub fn free_ring(&mut self) {
        self.ring = None;
    }

    pub fn chunk_bytes(&self) -> usize {
        self.pinned_bytes() / (2 * CHUNKS)
    }

    fn chunk(&self, index: usize) -> *mut u8 {
        self.ring
            .as_ref()
            .expect("the ring is reserved before a call starts")
            .ptr()
            .wrapping_add(index * self.chunk_bytes())
    }

    /// Waits on the host until `event` has passed.
    pub fn wait(&mut self, event: &StreamEvent, host: &mut Host) -> Outcome {
        self.advance_until(host, |_| event.passed())
    }

    fn advance_until(&mut self, host: &mut Host, done: impl Fn(&Self) -> Outcome<bool>) -> Outcome {
        while !done(self)? {
            if !self.land_piece(host)? {
                host.idle();
            }
        }
        Ok(())
    }

    /// The next upload chunk, once its last content has left it.
    pub fn take_chunk(&mut self, host: &mut Host) -> Outcome<(usize, *mut u8)> {
        let index = self.next_up;
        self.next_up = (index + 1) % CHUNKS;
        self.advance_until(host, |link| link.chunk_passed[index].passed())?;
        Ok((index, self.chunk(index)))
    }

    /// Queues an upload. Returns whether the device reads `from` itself, and so may do so later.
    ///
    /// # Safety
    /// `from` is readable host memory, and `to` is device memory that nothing else uses meanwhile.
    pub unsafe fn upload(&mut self, kind: Kind, from: Patch, to: Patch, host: &mut Host) -> Outcome<bool> {
        if from.is_pinned()? {
            // SAFETY: the caller's promise.
            return unsafe { self.up.copy(CopyDirection::Up, from, to) }.map(|()| true);
        }
        for (origin, shape) in from.pieces(self.chunk_bytes()) {
            let (index, chunk) = self.take_chunk(host)?;
            let staged = Patch::dense(chunk, shape, from.element);
            // SAFETY: the caller vouches for `from`, and the chunk is free and holds a piece.
            unsafe { host.add(kind, from.part(origin, shape), Complex64::ZERO, staged) };
            // SAFETY: the chunk stays untouched until its event has passed.
            unsafe { self.up.copy(CopyDirection::Up, staged, to.part(origin, shape))? };
            self.chunk_passed[index].record(&self.up)?;
        }
        Ok(false)
    }

    /// Makes later work in `compute` wait until the last tile in a C slot has been downloaded.
    pub fn claim_slot(&mut self, slot: usize, compute: &Stream, host: &mut Host) -> Outcome {
        self.advance_until(host, |link| Ok(link.waiting.iter().all(|waiting| waiting.download.slot != slot)))?;
        compute.wait(&self.emptied[slot])
    }

    /// Queues the upload of a pinned C tile into a slot that has just been claimed.
    ///
    /// # Safety
    /// `from` stays unchanged until the upload stream has passed it, and `to` lies in the slot.
    pub unsafe fn refill_slot(&mut self, slot: usize, from: Patch, to: Patch) -> Outcome {
        self.up.wait(&self.emptied[slot])?;
        let started = self.stopwatch.start(stats::GpuTrack::Upload, &self.up)?;
        // SAFETY: the caller's promise; the slot's last tile has left it by then.
        unsafe { self.up.copy(CopyDirection::Up, from, to)? };
        self.stopwatch.stop(started, &self.up)
    }

    /// Starts to download a tile that the work now in `compute` completes.
    ///
    /// # Safety
    /// Its host patch is writable, and otherwise unused, until it has been collected.
    pub unsafe fn download(&mut self, download: Download, compute: &Stream) -> Outcome {
        let Download { host, beta, slot, .. } = download;
        self.filled[slot].record(compute)?;
        let direct = beta == Complex64::ZERO && host.is_pinned()?;
        self.waiting.push_back(Waiting { download, direct, next_piece: 0 });
        self.launch_pieces()
    }

    fn launch_pieces(&mut self) -> Outcome {
        while self.flying.len() < CHUNKS {
            let Some(&Waiting { download, direct, next_piece }) = self.waiting.front() else { break };
            let Download { device, host, slot, .. } = download;
            let capacity = if direct { usize::MAX } else { self.chunk_bytes() / host.element };
            let (origin, shape) =
                piece(host.shape, capacity, next_piece).expect("a tile waits only while it has pieces");
            if next_piece == 0 {
                self.down.wait(&self.filled[slot])?;
                self.downloading = self.stopwatch.start(stats::GpuTrack::Download, &self.down)?;
            }
            let chunk = CHUNKS + self.next_down;
            self.next_down = (self.next_down + 1) % CHUNKS;
            let target = if direct { host } else { Patch::dense(self.chunk(chunk), shape, host.element) };
            // SAFETY: the promise made to `download`; and the chunk is free, as fewer than `CHUNKS` are flying.
            unsafe { self.down.copy(CopyDirection::Down, target, device.part(origin, shape))? };
            self.chunk_passed[chunk].record(&self.down)?;
            self.flying.push_back(Flying {
                download,
                chunk,
                staged: (!direct).then(|| (target, host.part(origin, shape))),
            });
            if piece(host.shape, capacity, next_piece + 1).is_some() {
                self.waiting[0].next_piece += 1;
            } else {
                self.stopwatch.stop(self.downloading, &self.down)?;
                self.emptied[slot].record(&self.down)?;
                self.waiting.pop_front();
            }
        }
        Ok(())
    }

    /// Delivers the oldest flying piece if it has arrived, and says whether it had.
    fn land_piece(&mut self, host: &mut Host) -> Outcome<bool> {
        let Some(&Flying { download, chunk, staged }) = self.flying.front() else { return Ok(false) };
        if !self.chunk_passed[chunk].passed()? {
            return Ok(false);
        }
        if let Some((from, to)) = staged {
            // SAFETY: the piece has arrived in its chunk, and the caller of `download` vouched for its place.
            unsafe { host.add(download.kind, from, download.beta, to) };
        }
        self.flying.pop_front();
        self.launch_pieces().map(|()| true)
    }

    /// Waits until the tiles that steps up to `step` finished are on the host.
    pub fn collect(&mut self, step: usize, host: &mut Host) -> Outcome {
        // Pieces fly in order, and none waits unless another flies.
        self.advance_until(host, |link| Ok(link.flying.front().is_none_or(|flying| flying.download.step > step)))
    }

    /// Forgets the downloads of a call that failed.
    pub fn abandon(&mut self) {
        self.waiting.clear();
        self.flying.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::piece;

    #[test]
    fn pieces_cover_each_element_once_and_fit_a_chunk() {
        for (rows, cols, capacity) in (1..9).flat_map(|r| (1..6).flat_map(move |c| (1..45).map(move |n| (r, c, n)))) {
            let mut visits = vec![0; rows * cols];
            for ([row, col], [height, width]) in (0..).map_while(|index| piece([rows, cols], capacity, index)) {
                assert!((1..=capacity).contains(&(height * width)));
                (0..height * width).for_each(|i| visits[(col + i / height) * rows + row + i % height] += 1);
            }
            assert!(visits.iter().all(|&count| count == 1), "{rows} x {cols} in pieces of {capacity}");
        }
    }
}
