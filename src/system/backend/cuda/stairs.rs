//! Keeps a move to a triangle of its target, in blocks that CUDA can copy.
//!
//! The columns are taken in bands. What all columns of a band have in the triangle is a plain move, and each column adds a
//! stub. The stubs at one place in all bands are mostly alike and evenly spaced, and then they are one block. So a
//! triangle of order n takes about 2√n calls.

use std::ops::Range;

use super::blocks::{Block, for_each_block};
use crate::data::index::Span;
use crate::data::layout::{Stairs, Uplo};
use crate::data::pack::{Move, Numbering};
use crate::data::scalar::Op;

/// Makes a single column a further one of `block`, if it continues that in both arrays.
fn append(block: &mut Block, column: &Block) -> bool {
    let ([rows, cols], element) = (block.from.shape, block.from.element);
    let step = |first: *mut u8, next: *mut u8, ld: usize| {
        let distance = (next as usize).checked_sub(first as usize)? / element;
        let ld = if cols == 1 { distance } else { ld };
        (distance == cols * ld && (rows..=i32::MAX as usize).contains(&ld)).then_some(ld)
    };
    let is_alike = column.from.shape == [rows, 1] && [block.op, column.op] == [Op::Plain; 2];
    let steps = step(block.from.array.ptr, column.from.array.ptr, block.from.array.ld).zip(step(
        block.to.ptr,
        column.to.ptr,
        block.to.ld,
    ));
    let Some((from, to)) = steps.filter(|_| is_alike) else { return false };
    (block.from.array.ld, block.to.ld, block.from.shape[1]) = (from, to, cols + 1);
    true
}

/// Visits blocks that together are a move, or its part within the `stairs` of its target.
pub(super) fn for_each_block_within<E>(
    job: &Move,
    stairs: &Option<Stairs>,
    mut visit: impl FnMut(Block) -> Result<(), E>,
) -> Result<(), E> {
    let Some(stairs) = stairs else { return for_each_block(job, visit) };
    let op = if job.transpose { Op::Transpose } else { Op::Plain };
    // The target's rows and columns, with their numbers in the source as `tile` and in the target as `local`.
    let sides = op.orient(job.spans).map(|spans| {
        let numbered = spans.iter().scan(0, |before, span| {
            let [tile, local] = [job.from.1, job.to.1].map(|numbering| numbering.stride(span, *before));
            *before += span.size();
            Some(Span { tile, local, ..*span })
        });
        numbered.collect::<Vec<_>>()
    });
    let [rows, cols] = sides
        .each_ref()
        .map(|spans| spans.iter().map(|span| span.local.start).min().unwrap_or(0)..Numbering::Local.extent(spans));
    let [some, all] = stairs.reach(&rows, &cols);
    if all == some && (all == rows || all.is_empty()) {
        return if all.is_empty() { Ok(()) } else { for_each_block(job, visit) };
    }
    let part = |ranges: [&Range<usize>; 2], visit: &mut dyn FnMut(Block) -> Result<(), E>| {
        let clipped: [Vec<Span>; 2] =
            [0, 1].map(|side| sides[side].iter().flat_map(|span| span.clip(ranges[side])).collect());
        let (from, to) = ((job.from.0, Numbering::Tile), (job.to.0, Numbering::Local));
        for_each_block(&Move { spans: op.orient([&clipped[0], &clipped[1]]), from, to, ..*job }, visit)
    };
    let width = cols.len().isqrt().next_power_of_two();
    let band = |start: usize| start..cols.end.min(start + width);
    let bands: Vec<_> =
        cols.clone().step_by(width).map(|start| (band(start), stairs.reach(&rows, &band(start)))).collect();
    bands.iter().try_for_each(|(band, [_, common])| part([common, band], &mut visit))?;
    let mut open: Option<Block> = None;
    for (place, (band, [_, common])) in (0..width).flat_map(|place| bands.iter().map(move |band| (place, band))) {
        let Some(col) = band.clone().nth(place).map(|col| col..col + 1) else { continue };
        let [own, _] = stairs.reach(&rows, &col);
        let stub = if stairs.triangle.uplo == Uplo::Upper { common.end..own.end } else { own.start..common.start };
        part([&stub, &col], &mut |block| match open.as_mut().is_some_and(|open| append(open, &block)) {
            true => Ok(()),
            false => open.replace(block).map_or(Ok(()), &mut visit),
        })?;
    }
    open.map_or(Ok(()), visit)
}

#[cfg(test)]
mod tests {
    use super::super::blocks::tests::{compare, span};
    use super::*;
    use crate::data::layout::{Axis, Triangle};

    #[test]
    fn blocks_do_what_the_masked_move_does() {
        let rng = &mut fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let mut random = |start| span(rng.usize(1..4), rng.usize(1..5), [rng.usize(..3), rng.usize(..3)], start);
            let [rows, cols] = [(); 2].map(|()| [random(1), random(24)]);
            let numberings = [(); 2].map(|()| [Numbering::Tile, Numbering::Local, Numbering::Packed][rng.usize(..3)]);
            let axes = [(); 2].map(|()| Axis::cyclic(400, rng.usize(1..5), rng.usize(1..5), rng.usize(1..4)));
            let triangle = Triangle { uplo: [Uplo::Upper, Uplo::Lower][rng.usize(..2)], strict: rng.bool() };
            let stairs = Stairs { triangle, axes: axes.each_ref(), classes: [0, 0], origin: [rng.usize(..9), 4] };
            assert!(compare([&rows, &cols], numberings, rng.bool(), Some(stairs)).1, "{rows:?} {cols:?} {stairs:?}");
        }
    }

    #[test]
    fn a_triangle_takes_a_block_for_each_band_and_for_each_place_in_one() {
        let (axis, whole) = (Axis::whole(48), [Span::run(0, 0, 48)]);
        let stairs = Stairs { triangle: Triangle::of(Uplo::Upper), axes: [&axis; 2], classes: [0, 0], origin: [0, 0] };
        assert_eq!(compare([&whole, &whole], [Numbering::Tile; 2], false, Some(stairs)), (6 + 7, true));
    }
}
