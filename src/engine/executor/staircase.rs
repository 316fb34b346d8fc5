//! Multiplies the part of a tile that lies in the triangle of C.
//!
//! The columns are halved again and again. Rows that all columns of a half have in the triangle are one product.
//! The corners that remain are computed apart, and blended in through a mask.

use std::ops::Range;

use num_complex::Complex64;

use super::Executor;
use crate::data::dims::{Dim, Operand};
use crate::data::index::Span;
use crate::data::layout::{Stairs, Uplo};
use crate::data::pack::{self, Mask, Move, Numbering};
use crate::data::view::Array;
use crate::planning::plan::{Place, Plan};
use crate::planning::schedule::{Address, Multiply};
use crate::system::backend::Gemm;
use crate::system::backend::cpu::Job;

/// Halves are cut at multiples of this, or of a larger power of two: GEMM likes those, and so do block sizes.
const GRAIN: usize = 16;
/// A corner of up to this many columns is not halved.
const NARROWEST: usize = 24;
/// A block of up to this many bytes that the diagonal cuts is left to the kernel for small ones.
const SMALL_BLOCK: usize = 64 << 10;
/// Cutting a corner further costs more than computing this many terms in vain.
const CORNER_TERMS: usize = 1 << 16;

impl Executor<'_> {
    /// # Safety
    /// As for [`Cpu::multiply`](crate::system::backend::cpu::Cpu::multiply), for this step of `plan`.
    pub(super) unsafe fn multiply_triangle(&mut self, plan: &Plan, step: &Multiply, job: &Job) {
        let stairs = plan.stairs(step.start[Dim::M], step.start[Dim::N]).expect("the plan has a triangle");
        let start = plan.buffers.0.iter().map(|buffers| buffers.total()).sum();
        let bytes = plan.workspace_bytes() - start;
        let corner = (self.courier.arrays.ours(Place::Pageable, start, bytes), bytes / job.gemm.kind.bytes());
        let Gemm { kind, sizes: [rows, cols, _], beta, arrays, .. } = job.gemm;
        let is_buffer = matches!(step.tiles[Operand::C], Address::Workspace { .. });
        // A relay group sums whole tiles, and stale numbers outside the triangle could raise a floating-point flag.
        if plan.division.is_relayed(Operand::C) && is_buffer && beta == Complex64::ZERO {
            // SAFETY: the caller's promise.
            unsafe { pack::scale(kind, arrays[2], [rows, cols], Complex64::ZERO) };
        }
        // SAFETY: the caller's promise, and the corner is the rest of the workspace.
        unsafe { self.descend(job, &stairs, corner, 0..rows, 0..cols) }
    }

    unsafe fn descend(
        &mut self,
        job: &Job,
        stairs: &Stairs,
        corner: (*mut u8, usize),
        rows: Range<usize>,
        cols: Range<usize>,
    ) {
        let [mut rows, common] = stairs.reach(&rows, &cols);
        let (area, depth) = (|rows: &Range<usize>| rows.len() * cols.len(), job.gemm.sizes[2]);
        let is_corner = |area: usize| area <= corner.1 && (cols.len() <= NARROWEST || area * depth <= CORNER_TERMS);
        let part = |rows: &Range<usize>| job.gemm.part(0, rows.clone()).part(1, cols.clone());
        let job = &Job { diagonal: area(&rows) * job.gemm.kind.bytes() <= SMALL_BLOCK, ..*job };
        // SAFETY: parts of a valid product are valid, and the corner has room for what is put there.
        unsafe {
            // A call for only a few rows would pack all these columns of B for little work.
            if !common.is_empty() && (4 * common.len() >= rows.len() || cols.len() == 1) {
                self.cpu.multiply(&Job { gemm: part(&common), ..*job }, &mut || self.courier.poll());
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
                self.descend(job, stairs, corner, rows.clone(), cols.start..middle);
                return self.descend(job, stairs, corner, rows, middle..cols.end);
            }
            let (target, apart) = (part(&rows), Array { ptr: corner.0, ld: rows.len() });
            let gemm = Gemm { beta: Complex64::ZERO, arrays: [target.arrays[0], target.arrays[1], apart], ..target };
            self.cpu.multiply(&Job { gemm, ..*job }, &mut || self.courier.poll());
            let spans = [[Span::run(0, rows.start, rows.len())], [Span::run(0, cols.start, cols.len())]];
            let blend = Move {
                beta: target.beta,
                mask: Some(Mask::Target(stairs)),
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
