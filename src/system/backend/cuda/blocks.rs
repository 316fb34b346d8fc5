//! Cuts a move into blocks that one 2D copy, or one `cublas?geam`, can do. cogemm has no kernels of its own.
//!
//! A span of rows with a span of columns is four nested loops: the runs of each, and the indices in a run. A block
//! covers the two longest that it can, and the other two repeat it.

use super::stream::Patch;
use crate::data::index::Span;
use crate::data::pack::Move;
use crate::data::scalar::Op;
use crate::data::view::Array;

/// `to` gets `op(from)`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub from: Patch,
    pub to: Array,
    pub op: Op,
}

impl Block {
    /// The part of it whose source starts at `origin`.
    pub fn part(self, (origin, shape): ([usize; 2], [usize; 2])) -> Block {
        Block { from: self.from.part(origin, shape), to: self.to.at(self.op.orient(origin), self.from.element), ..self }
    }
}

/// A loop: its turns, and the elements that one advances in the source and in the target.
#[derive(Clone, Copy)]
struct Loop {
    turns: usize,
    steps: [usize; 2],
}

impl Loop {
    fn is_dense(&self, end: usize) -> bool {
        self.turns == 1 || self.steps[end] == 1
    }

    /// Its step as the leading dimension of an array with the rows of `inner`, if cuBLAS would take that.
    fn ld(&self, end: usize, inner: &Loop) -> Option<usize> {
        let ld = if self.turns == 1 { inner.turns } else { self.steps[end] };
        (inner.turns..=i32::MAX as usize).contains(&ld).then_some(ld)
    }
}

/// The leading dimensions of a block whose source has these rows and columns, if they make one.
fn lds([rows, cols]: [&Loop; 2], op: Op) -> Option<[usize; 2]> {
    let [inner, outer] = op.orient([rows, cols]);
    (rows.is_dense(0) && inner.is_dense(1)).then_some([cols.ld(0, rows)?, outer.ld(1, inner)?])
}

/// Whether two loops as one are still a dimension for cuBLAS, and leave the rings pieces that fill their chunks.
fn is_short(inner: Loop, outer: Loop) -> bool {
    inner.turns * outer.turns <= 1 << 16
}

/// Visits blocks that together are a move. They transpose only if it does.
pub(super) fn for_each_block<E>(job: &Move, mut visit: impl FnMut(Block) -> Result<(), E>) -> Result<(), E> {
    let (ends, element) = ([job.from, job.to], job.kind.bytes());
    // For a span of one side: where it starts in the source and in the target, and its two loops.
    let spans = |side: usize| {
        let units = [0, 1].map(|end| if (side == 1) != (end == 1 && job.transpose) { ends[end].0.ld } else { 1 });
        job.spans[side].iter().scan(0, move |before, span: &Span| {
            let strides = ends.map(|end| end.1.stride(span, *before));
            *before += span.size();
            let runs = Loop { turns: span.count, steps: [0, 1].map(|end| strides[end].step * units[end]) };
            Some(([0, 1].map(|end| strides[end].start * units[end]), [Loop { turns: span.len, steps: units }, runs]))
        })
    };
    let ops: &[Op] = match (job.conjugate, job.transpose) {
        (true, _) => &[Op::ConjTranspose],
        (false, true) => &[Op::Transpose, Op::Plain],
        (false, false) => &[Op::Plain],
    };
    for ((top, rows), (left, cols)) in spans(0).flat_map(|rows| spans(1).map(move |cols| (rows, cols))) {
        let once = Loop { turns: 1, steps: [0, 0] };
        let mut loops = [rows[0], rows[1], cols[0], cols[1], once, once];
        // A loop that goes on where another ends is a part of that.
        for [u, v] in [[0, 1], [2, 3], [0, 2], [1, 2], [1, 3], [2, 3], [0, 3]] {
            let (inner, outer) = (loops[u], loops[v]);
            if inner.turns > 1 && outer.steps == inner.steps.map(|step| step * inner.turns) && is_short(inner, outer) {
                (loops[u].turns, loops[v]) = (inner.turns * outer.turns, once);
            }
        }
        let pairs = (0..5).flat_map(|u| (0..6).filter(move |&v| v != u).map(move |v| [u, v]));
        let options = pairs.flat_map(|pair| ops.iter().map(move |&op| (pair, op)));
        let possible = options.filter_map(|(pair, op)| Some((pair, op, lds(pair.map(|at| &loops[at]), op)?)));
        let size = |[u, v]: [usize; 2]| (loops[u].turns * loops[v].turns, loops[u].turns);
        let (pair, op, ld) = possible.max_by_key(|option| size(option.0)).expect("one element is a block");
        let shape = pair.map(|at| std::mem::replace(&mut loops[at], once).turns);
        for mut number in (0..loops.iter().map(|it| it.turns).product()).filter(|_: &usize| !shape.contains(&0)) {
            let mut start = [top[0] + left[0], top[1] + left[1]];
            for Loop { turns, steps } in loops {
                start = [0, 1].map(|end| start[end] + number % turns * steps[end]);
                number /= turns;
            }
            let [from, to] =
                [0, 1].map(|end| Array { ptr: ends[end].0.ptr.wrapping_add(start[end] * element), ld: ld[end] });
            visit(Block { from: Patch { array: from, shape, element }, to, op })?;
        }
    }
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use super::super::stairs::for_each_block_within;
    use super::*;
    use crate::data::index::Stride;
    use crate::data::layout::Stairs;
    use crate::data::pack::{Mask, Numbering};
    use crate::data::scalar::Kind;

    const SIDE: usize = 48;

    /// The blocks of a move, and whether they do what the host's copy does.
    pub fn compare(
        spans: [&[Span]; 2],
        numberings: [Numbering; 2],
        transpose: bool,
        stairs: Option<Stairs>,
    ) -> (usize, bool) {
        let mut source: Vec<f64> = (0..SIDE * SIDE).map(|at| at as f64).collect();
        let [mut wanted, mut found] = [(); 2].map(|()| vec![-1.0; SIDE * SIDE]);
        let array = |data: &mut [f64]| Array { ptr: data.as_mut_ptr().cast(), ld: SIDE };
        let (from, mut count) = ((array(&mut source), numberings[0]), 0);
        let job = |to: Array| Move { transpose, ..Move::copy(Kind::F64, spans, from, (to, numberings[1])) };
        // SAFETY: the spans, and so the blocks, lie within the arrays.
        unsafe {
            Move { mask: stairs.as_ref().map(Mask::Target), ..job(array(&mut wanted)) }.run(0..usize::MAX);
            let _ = for_each_block_within(&job(array(&mut found)), &stairs, |Block { from, to, op }| {
                for at in (0..from.shape[0]).flat_map(|row| (0..from.shape[1]).map(move |col| [row, col])) {
                    to.at(op.orient(at), 8).ptr.copy_from(from.array.at(at, 8).ptr, 8);
                }
                count += 1;
                Ok::<(), ()>(())
            });
        }
        (count, found == wanted)
    }

    pub fn span(len: usize, count: usize, [tile, local]: [usize; 2], start: usize) -> Span {
        Span { len, count, tile: Stride { start, step: len + tile }, local: Stride { start, step: len + local } }
    }

    #[test]
    fn blocks_do_what_the_move_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut random = |start| span(rng.usize(1..4), rng.usize(1..4), [rng.usize(..3), rng.usize(..3)], start);
            let [rows, cols] = [(); 2].map(|()| [random(1), random(24)]);
            let numberings = [(); 2].map(|()| [Numbering::Tile, Numbering::Local, Numbering::Packed][rng.usize(..3)]);
            assert!(compare([&rows, &cols], numberings, rng.bool(), None).1, "{rows:?} {cols:?} {numberings:?}");
        }
    }

    #[test]
    fn a_block_size_of_one_takes_a_block_for_each_column_at_most() {
        let dealt = [span(1, 20, [0, 1], 0)];
        for transpose in [false, true] {
            assert_eq!(compare([&dealt, &dealt], [Numbering::Packed, Numbering::Local], transpose, None), (20, true));
        }
    }
}
