//! Multiplies the part of a tile that lies in the triangle of C.
//!
//! The columns are halved again and again. Rows that all columns of a half have in the triangle are one product.
//! The corners that remain are computed apart, and blended in through a mask.

use std::ops::Range;

use num_complex::Complex64;

use crate::data::index::Span;
use crate::data::layout::{Stairs, Uplo};
use crate::data::pack::{Mask, Move, Numbering};
use crate::data::view::Array;
use crate::system::backend::cpu::{Cpu, Job};
use crate::system::backend::{Gemm, Poll};

/// Halves are cut at multiples of this, or of a larger power of two: GEMM likes those, and so do block sizes.
const GRAIN: usize = 16;
/// A corner of up to this many columns is not halved.
const NARROWEST: usize = 24;
/// Of a block of up to this many bytes, parts with a side under the second size are left to the kernel for small ones.
const SMALL_BLOCK: usize = 64 << 10;
const THIN: usize = 64;
/// Cutting a corner further costs more than computing this many terms in vain.
const CORNER_TERMS: usize = 1 << 16;

/// The triangle of one tile of C, and room for so many elements of a corner.
pub(super) struct Staircase<'a> {
    pub stairs: Stairs<'a>,
    pub corner: (*mut u8, usize),
    pub cpu: &'a mut Cpu,
    pub poll: Poll<'a>,
}

impl Staircase<'_> {
    /// # Safety
    /// As for [`Cpu::multiply`], and nothing else uses the corner.
    pub unsafe fn descend(&mut self, job: &Job, rows: Range<usize>, cols: Range<usize>) {
        let (stairs, corner) = (self.stairs, self.corner);
        let [mut rows, common] = stairs.reach(&rows, &cols);
        let (area, depth) = (|rows: &Range<usize>| rows.len() * cols.len(), job.gemm.sizes[2]);
        let is_corner = |area: usize| area <= corner.1 && (cols.len() <= NARROWEST || area * depth <= CORNER_TERMS);
        let part = |rows: &Range<usize>| job.gemm.part(0, rows.clone()).part(1, cols.clone());
        let is_small = area(&rows) * job.gemm.kind.bytes() <= SMALL_BLOCK;
        let sized = |rows: &Range<usize>, gemm: Gemm| Job {
            gemm,
            diagonal: is_small && rows.len().min(cols.len()) < THIN,
            ..*job
        };
        // SAFETY: parts of a valid product are valid, and the corner has room for what is put there.
        unsafe {
            // A call for only a few rows would pack all these columns of B for little work.
            if !common.is_empty() && (4 * common.len() >= rows.len() || cols.len() == 1) {
                self.cpu.multiply(&sized(&common, part(&common)), self.poll);
                rows =
                    if stairs.triangle.uplo == Uplo::Upper { common.end..rows.end } else { rows.start..common.start };
            }
            if rows.is_empty() {
                return;
            }
            if !is_corner(area(&rows)) {
                let grain = (cols.len() / 8).next_power_of_two().max(GRAIN);
                let rounded = (stairs.origin[1] + cols.start + (cols.len() + grain) / 2) / grain * grain;
                let middle =
                    rounded.checked_sub(stairs.origin[1]).filter(|middle| (cols.start + 1..cols.end).contains(middle));
                let middle = middle.unwrap_or(cols.start + cols.len() / 2);
                self.descend(job, rows.clone(), cols.start..middle);
                return self.descend(job, rows, middle..cols.end);
            }
            let (target, apart) = (part(&rows), Array { ptr: corner.0, ld: rows.len() });
            let gemm = Gemm { beta: Complex64::ZERO, arrays: [target.arrays[0], target.arrays[1], apart], ..target };
            self.cpu.multiply(&sized(&rows, gemm), self.poll);
            let spans = [[Span::run(0, rows.start, rows.len())], [Span::run(0, cols.start, cols.len())]];
            let blend = Move {
                beta: target.beta,
                mask: Some(Mask::Target(&stairs)),
                ..Move::copy(
                    gemm.kind,
                    [&spans[0], &spans[1]],
                    (apart, Numbering::Tile),
                    (job.gemm.arrays[2], Numbering::Local),
                )
            };
            self.cpu.copy(&blend, None)
        }
    }
}
