//! Packs, unpacks and scales operands that live on the device.
//!
//! There are no kernels of our own. A move is cut into windows whose bounding box fits a pinned
//! chunk; the box is downloaded, the host does the move, and a target's box is uploaded again.
//! Elements of the box that the move skips belong to the same submatrix and keep their values.

use num_complex::Complex64;

use super::driver::Outcome;
use super::link::Host;
use super::queue::GpuQueue;
use super::stream::{CopyDirection, Patch};
use crate::data::index::{Span, Stride};
use crate::data::pack::{self, Move, Numbering};
use crate::data::scalar::Kind;
use crate::data::view::Array;

/// Skipping fewer bytes than this is slower than copying them along.
const SMALL_GAP: usize = 256 << 10;

/// Runs along one side of a move. Spans count from `start`; `tile` is the source and `local` the target.
struct RunWindow {
    spans: Vec<Span>,
    start: [usize; 2],
    end: [usize; 2],
}

impl RunWindow {
    fn extent(&self, end: usize) -> usize {
        self.end[end] - self.start[end]
    }

    fn len(&self) -> usize {
        self.spans.iter().map(Span::size).sum()
    }
}

/// Groups the runs of one side so that, at the ends on the device, none is longer than `longest` or skips more than `gap`.
fn windows(mv: &Move, side: usize, on_device: [bool; 2], longest: usize, gap: usize) -> Vec<RunWindow> {
    let mut windows: Vec<RunWindow> = Vec::new();
    mv.for_each_run(side, |from, to, len| {
        for offset in (0..len).step_by(longest) {
            let (start, len) = ([from + offset, to + offset], longest.min(len - offset));
            let end = start.map(|start| start + len);
            let joins = |window: &&mut RunWindow| {
                (0..2).all(|i| {
                    start[i] >= window.end[i]
                        && (!on_device[i] || start[i] - window.end[i] <= gap && end[i] - window.start[i] <= longest)
                })
            };
            let Some(window) = windows.last_mut().filter(joins) else {
                windows.push(RunWindow { spans: vec![Span::run(0, 0, len)], start, end });
                continue;
            };
            let [tile, local] = [0, 1].map(|i| Stride { start: start[i] - window.start[i], step: len });
            let span = Span { len, count: 1, tile, local };
            if !window.spans.last_mut().is_some_and(|last| last.absorb(&span)) {
                window.spans.push(span);
            }
            window.end = end;
        }
    });
    windows
}

impl GpuQueue {
    /// Runs a move whose source, target or both are on the device. It is complete on return.
    ///
    /// # Safety
    /// As for [`Move::run`], with device memory where `on_device` says so.
    pub(super) unsafe fn move_resident(&mut self, mv: &Move, on_device: [bool; 2], host: &mut Host) -> Outcome {
        let element = mv.kind.bytes();
        let capacity = self.link.chunk_bytes() / element;
        if on_device[1] {
            self.wait_for_products(host)?;
        }
        // A transposed target is written in rows, which should not be too short either.
        let longest = if mv.transpose { capacity.isqrt() } else { capacity };
        for rows in windows(mv, 0, on_device, longest, usize::MAX) {
            let height = (0..2).filter(|&end| on_device[end]).map(|end| rows.extent(end)).max().unwrap_or(1);
            for cols in windows(mv, 1, on_device, capacity / height, SMALL_GAP / (height * element)) {
                let bounds = |end: usize, array: Array| {
                    let turn = |[row, col]: [usize; 2]| if end == 1 && mv.transpose { [col, row] } else { [row, col] };
                    let array = array.at(turn([rows.start[end], cols.start[end]]), element);
                    Patch { array, shape: turn([rows.extent(end), cols.extent(end)]), element }
                };
                let (from, to) = (bounds(0, mv.from.0), bounds(1, mv.to.0));
                let overwritten =
                    mv.beta == Complex64::ZERO && rows.len() == rows.extent(1) && cols.len() == cols.extent(1);
                // SAFETY: the boxes lie within the local submatrices that the caller vouches for.
                unsafe {
                    let source = if on_device[0] { self.fetch(from, true, host)? } else { from };
                    let target = if on_device[1] { self.fetch(to, !overwritten, host)? } else { to };
                    let (source_end, target_end) = ((source.array, Numbering::Tile), (target.array, Numbering::Local));
                    host.run(&Move { spans: [&rows.spans, &cols.spans], from: source_end, to: target_end, ..*mv });
                    if on_device[1] {
                        self.copy_now(CopyDirection::Up, target, to, host)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Multiplies a device array by `factor`; zero overwrites. It is complete on return.
    ///
    /// # Safety
    /// `target` is writable device memory.
    pub(super) unsafe fn scale_resident(
        &mut self,
        kind: Kind,
        target: Patch,
        factor: Complex64,
        host: &mut Host,
    ) -> Outcome {
        self.wait_for_products(host)?;
        for part in target.pieces(self.link.chunk_bytes()).map(|(origin, shape)| target.part(origin, shape)) {
            // SAFETY: the caller's promise; the chunk is initialised unless the factor is zero.
            unsafe {
                let staged = self.fetch(part, factor != Complex64::ZERO, host)?;
                pack::scale(kind, staged.array, staged.shape, factor);
                self.copy_now(CopyDirection::Up, staged, part, host)?;
            }
        }
        Ok(())
    }

    /// A pinned chunk in the shape of `patch`, with its content if that is `wanted`.
    unsafe fn fetch(&mut self, patch: Patch, wanted: bool, host: &mut Host) -> Outcome<Patch> {
        let staged = Patch::dense(self.link.take_chunk(host)?.1, patch.shape, patch.element);
        if wanted {
            // SAFETY: the caller vouches for `patch`, and the chunk is free.
            unsafe { self.copy_now(CopyDirection::Down, staged, patch, host)? };
        }
        Ok(staged)
    }

    unsafe fn copy_now(&mut self, direction: CopyDirection, staged: Patch, patch: Patch, host: &mut Host) -> Outcome {
        // SAFETY: the caller vouches for both, and the copy ends before this returns or the call is abandoned.
        unsafe { self.side.copy(direction, staged, patch)? };
        self.passed.record(&self.side)?;
        self.link.wait(&self.passed, host)
    }
}
