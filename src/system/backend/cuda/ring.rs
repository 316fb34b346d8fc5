//! Stages blocks between pageable memory and the GPU, which copies in the background only from and to pinned memory.
//!
//! Each direction has a *ring* of four pinned chunks, which is small enough to stay in the host's caches. A block passes
//! through it in *pieces* of one chunk. All the rank's threads copy *strips* of the pieces that are open, each taking the
//! next when it is done with its last, so that none waits at the end of a piece. Between its own strips the caller's
//! thread hands finished pieces to CUDA, opens further ones, and lets MPI progress.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::blocks::Block;
use super::driver::Outcome;
use super::queue::{Factors, Streams};
use super::stopwatch::Started;
use super::stream::{CopyDirection, Patch};
use super::tracks::{Mark, Track};
use crate::data::index::even_part;
use crate::data::scalar::Op;
use crate::planning::schedule::Buffer;
use crate::system::backend::Host;

pub(super) const CHUNKS: usize = 4;
/// A thread copies about this much at a time.
const STRIP_BYTES: usize = 256 << 10;
/// After this many pieces the threads stop, so that the other direction and the rank's other tasks get their turn.
const BURST: usize = 32;

/// A block on its way. Its factors and its operation are applied where it arrives.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    pub block: Block,
    pub factors: Factors,
    pub track: Track,
    /// The buffers of its task, and whether it is the last block of that.
    pub buffers: [Buffer; 3],
    pub is_last: bool,
}

/// The first passage in a ring, cut into pieces.
#[derive(Clone, Copy)]
struct Pieces {
    passage: Passage,
    direction: CopyDirection,
    memory: Chunks,
    /// The chunk of the first piece.
    first: usize,
}

// SAFETY: it is only addresses. Each strip is copied by one thread, while its piece is open.
unsafe impl Sync for Pieces {}

/// Where the first chunk starts, and the bytes of each.
pub(super) type Chunks = (*mut u8, usize);

/// Part `index` of `shape` cut into parts of at most `capacity` elements, as origin and shape.
fn piece([rows, cols]: [usize; 2], capacity: usize, index: usize) -> Option<([usize; 2], [usize; 2])> {
    let height = rows.min(capacity);
    let (width, per_column) = (capacity / height, rows.div_ceil(height));
    let (row, col) = (index % per_column * height, (index / per_column).checked_mul(width)?);
    (col < cols).then(|| ([row, col], [height.min(rows - row), width.min(cols - col)]))
}

impl Pieces {
    fn chunk(&self, index: usize) -> usize {
        (self.first + index) % CHUNKS
    }

    /// A piece's way into its chunk, and out of it.
    fn get(&self, index: usize) -> Option<[Block; 2]> {
        let (block, (start, bytes)) = (self.passage.block, self.memory);
        let part = block.part(piece(block.from.shape, bytes / block.from.element, index)?);
        let staged = Patch::dense(start.wrapping_add(self.chunk(index) * bytes), part.from.shape, part.from.element);
        Some([Block { to: staged.array, op: Op::Plain, ..part }, Block { from: staged, ..part }])
    }

    /// The part of a piece's way that the host does, or else the GPU.
    fn leg(&self, index: usize, on_host: bool) -> Option<(Block, Factors)> {
        let ([into, out_of], factors) = (self.get(index)?, self.passage.factors);
        let is_first = on_host == (self.direction == CopyDirection::Up);
        Some(if is_first { (into, Factors::copying(factors.kind)) } else { (out_of, factors) })
    }

    /// # Safety
    /// The piece is open, and no other thread copies this strip.
    unsafe fn copy_strip(&self, index: usize, strip: usize, strips: usize) {
        let (block, factors) = self.leg(index, true).expect("an open piece exists");
        let (mut origin, mut shape) = ([0, 0], block.from.shape);
        let side = usize::from(shape[1] >= strips);
        let range = even_part(shape[side], strip, strips);
        (origin[side], shape[side]) = (range.start, range.len());
        // SAFETY: the caller's promise.
        unsafe { factors.apply_on_host(block.part((origin, shape)), self.direction == CopyDirection::Down) };
    }
}

/// What the threads share during a burst. Strips are numbered through all pieces.
#[derive(Default)]
struct Crew {
    next: AtomicUsize,
    open: AtomicUsize,
    /// For each chunk, the strips of its piece that are not done.
    left: [AtomicUsize; CHUNKS],
    is_over: AtomicBool,
}

impl Crew {
    /// Copies the next strip, if one is open.
    fn take(&self, pieces: &Pieces, strips: usize) -> bool {
        let claim = |next: usize| (next < self.open.load(Acquire)).then_some(next + 1);
        let Ok(number) = self.next.fetch_update(Relaxed, Relaxed, claim) else { return false };
        // SAFETY: the strip is open, and this thread has claimed it.
        unsafe { pieces.copy_strip(number / strips, number % strips, strips) };
        self.left[pieces.chunk(number / strips)].fetch_sub(1, AcqRel);
        true
    }
}

/// Sends the workers home however the caller's part ends.
struct Dismissal<'a>(&'a Crew);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}

pub(super) struct Ring {
    direction: CopyDirection,
    pub waiting: VecDeque<Passage>,
    /// Of the first passage, once it has begun: its stretch of the timeline, and the pieces that the host has copied.
    begun: Option<(Started, usize)>,
    first: usize,
    /// For each chunk, the last work of the GPU on it.
    marks: [(Track, Mark); CHUNKS],
}

impl Ring {
    pub fn new(direction: CopyDirection) -> Ring {
        Ring {
            direction,
            waiting: VecDeque::new(),
            begun: None,
            first: 0,
            marks: [(Track::Up, Mark::default()); CHUNKS],
        }
    }

    /// Forgets the passages of a call that failed, and frees their buffers.
    pub fn abandon(&mut self, freed: &mut Vec<Buffer>) {
        self.begun = None;
        freed.extend(self.waiting.drain(..).filter(|passage| passage.is_last).flat_map(|passage| passage.buffers));
    }

    /// Copies pieces of the first passage for as long as the GPU keeps up. Says whether it got anywhere.
    ///
    /// # Safety
    /// The blocks of all passages are valid, and `memory` is the same until they have ended.
    pub unsafe fn advance(&mut self, memory: Chunks, streams: &mut Streams, host: &mut Host) -> Outcome<bool> {
        let Some(&passage @ Passage { track, buffers, .. }) = self.waiting.front() else { return Ok(false) };
        let pieces = Pieces { passage, direction: self.direction, memory, first: self.first };
        let (started, before) = match self.begun {
            Some(begun) => begun,
            None => {
                let started = streams.tracks.begin(track, buffers)?;
                (0..self.lead()).try_for_each(|index| self.hand_over(&pieces, index, streams))?;
                *self.begun.insert((started, 0))
            }
        };
        let done = self.burst(&pieces, before, streams, host)?;
        self.begun = Some((started, done));
        if pieces.get(done).is_none() {
            streams.tracks.end(track, started, if passage.is_last { &buffers } else { &[] })?;
            (self.begun, self.first) = (None, pieces.chunk(done));
            self.waiting.pop_front();
        }
        Ok(done > before)
    }

    /// The pieces by which the GPU is ahead of the host.
    fn lead(&self) -> usize {
        if self.direction == CopyDirection::Down { CHUNKS } else { 0 }
    }

    /// Queues the GPU's part of a piece, if there is such a piece.
    fn hand_over(&mut self, pieces: &Pieces, index: usize, streams: &mut Streams) -> Outcome {
        let (Some((block, factors)), track) = (pieces.leg(index, false), pieces.passage.track) else { return Ok(()) };
        // SAFETY: the promise made to `advance`. The host leaves the chunk alone until this mark has passed.
        unsafe { streams.apply(track, self.direction, block, factors)? };
        self.marks[pieces.chunk(index)] = (track, streams.tracks.mark(track)?);
        Ok(())
    }

    /// Copies the pieces from `start` on whose chunks become ready in time. Returns the first that it has not copied.
    fn burst(&mut self, pieces: &Pieces, start: usize, streams: &mut Streams, host: &mut Host) -> Outcome<usize> {
        if !streams.tracks.has_passed(self.marks[pieces.chunk(start)])? {
            return Ok(start);
        }
        let (source, crew) = (pieces.passage.block.from, Crew::default());
        let bytes = source.shape[0] * source.shape[1] * source.element;
        let threads = host.cpu.threads().min(bytes.div_ceil(2 * STRIP_BYTES));
        let strips = bytes.min(pieces.memory.1).div_ceil(STRIP_BYTES).max(2 * threads - 1);
        crew.next.store(start * strips, Relaxed);
        let work = || {
            while !crew.is_over.load(Relaxed) {
                if !crew.take(pieces, strips) {
                    std::thread::yield_now();
                }
            }
        };
        host.cpu.beside_workers(threads - 1, &work, || {
            let (_dismissal, mut opened, mut closed) = (Dismissal(&crew), start, start);
            loop {
                // One piece is open beyond the one that is being taken.
                let is_due = crew.next.load(Relaxed) / strips + 1 >= opened;
                let may_open = is_due && opened < (start + BURST).min(closed + CHUNKS) && pieces.get(opened).is_some();
                if closed < opened && crew.left[pieces.chunk(closed)].load(Acquire) == 0 {
                    self.hand_over(pieces, closed + self.lead(), streams)?;
                    closed += 1;
                    (host.poll)();
                } else if may_open && streams.tracks.has_passed(self.marks[pieces.chunk(opened)])? {
                    crew.left[pieces.chunk(opened)].store(strips, Relaxed);
                    opened += 1;
                    crew.open.store(opened * strips, Release);
                } else if closed == opened {
                    return Ok(closed);
                } else if !crew.take(pieces, strips) {
                    std::thread::yield_now();
                }
            }
        })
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
