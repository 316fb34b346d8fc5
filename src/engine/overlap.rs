//! Makes a call behave as if all its inputs were read before anything was written.
//!
//! A rank that finds an input overlapping the output reads a private copy of its own part of that input.

use smallvec::SmallVec;

use super::Engine;
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::Result;
use crate::data::view::{Array, View};

/// The bytes of a local block: `cols` runs of `height`, each `pitch` after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Region {
    start: usize,
    height: usize,
    pitch: usize,
    cols: usize,
}

impl Region {
    fn new(array: &Array, [rows, cols]: [usize; 2], element: usize) -> Region {
        Region { start: array.ptr as usize, height: rows * element, pitch: array.ld * element, cols }
    }

    fn end(&self) -> usize {
        self.start.saturating_add((self.cols - 1).saturating_mul(self.pitch)).saturating_add(self.height)
    }

    /// Exact for equal pitches, as in windows of one array. Otherwise regions count as overlapping if they interleave.
    fn meets(&self, other: &Region) -> bool {
        let (low, high) = if self.start <= other.start { (self, other) } else { (other, self) };
        if low.end() <= high.start || low.pitch != high.pitch || low.pitch == 0 {
            return low.end() > high.start;
        }
        // `high` starts in this column of `low`'s array, and may run over into the next.
        let (col, row) = ((high.start - low.start) / low.pitch, (high.start - low.start) % low.pitch);
        row < low.height || row + high.height > low.pitch && col + 1 < low.cols
    }
}

fn regions(view: &View, element: usize) -> impl Iterator<Item = Region> {
    view.blocks().map(move |(cell, array)| Region::new(&array, view.layout.cell_shape(cell), element))
}

/// The memory of some of a call's operands on this rank.
#[derive(Default)]
pub(super) struct Footprint(SmallVec<[Region; 2]>);

impl Footprint {
    pub fn of(call: &Call, operands: &[Operand]) -> Footprint {
        Footprint(operands.iter().flat_map(|&x| regions(call.views[x], call.kind.bytes())).collect())
    }

    pub fn meets(&self, other: &Footprint) -> bool {
        self.0.iter().any(|one| other.0.iter().any(|other| one.meets(other)))
    }
}

fn overlap(input: &View, output: &View, element: usize) -> bool {
    if let ([from], [to]) = (&input.arrays[..], &output.arrays[..]) {
        let shape = |view: &View| view.layout.home(view.rank).map_or([1, 1], |cell| view.layout.cell_shape(cell));
        // The whole matrix is a bound on the local block that takes no division to find.
        let end = |view: &View, array: &Array| {
            (array.ptr as usize).saturating_add(array.ld.saturating_mul(view.layout.shape().1).saturating_mul(element))
        };
        let apart = end(input, from) <= to.ptr as usize || end(output, to) <= from.ptr as usize;
        return !apart && Region::new(from, shape(input), element).meets(&Region::new(to, shape(output), element));
    }
    let mut written: SmallVec<[Region; 1]> = regions(output, element).collect();
    written.sort_unstable();
    let longest = written.iter().map(|region| region.end() - region.start).max().unwrap_or(0);
    regions(input, element).any(|read| {
        let near = &written[written.partition_point(|region| region.start + longest <= read.start)..];
        near.iter().take_while(|region| region.start < read.end()).any(|region| region.meets(&read))
    })
}

impl Engine {
    /// Runs `body` on the call, or on one whose overlapping inputs are private copies.
    #[inline]
    pub fn with_private_inputs(
        &mut self,
        call: &Call,
        ready: Result<()>,
        body: impl FnOnce(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let overlaps = |x: &Operand| overlap(call.views[*x], call.views[Operand::C], call.kind.bytes());
        if ready.is_err() || !call.inputs().iter().any(overlaps) {
            return body(self, call, ready);
        }
        self.meter.stats.overlapping_calls += 1;
        let (mut copies, mut views, mut ready) = (Vec::new(), call.views.0.map(View::clone), Ok(()));
        for &x in call.inputs().iter().filter(|x| overlaps(x)) {
            let [a, view] = [Operand::A, x].map(|x| call.views[x]);
            if x == Operand::B && !copies.is_empty() && view.is_same_matrix(a) {
                views[1] = View { op: view.op, ..views[0].clone() };
                continue;
            }
            ready = ready.and_then(|()| self.host_copy(call.kind, view)).map(|(view, memory)| {
                views[x as usize] = view;
                copies.push(memory);
            });
        }
        body(self, &Call { views: PerOperand(views.each_ref()), ..*call }, ready)
    }
}

#[cfg(test)]
mod tests {
    use super::Region;

    #[test]
    fn windows_of_one_array_meet_exactly_if_they_share_a_byte() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pitch = rng.usize(1..7);
            let [a, b] = [(); 2].map(|()| Region {
                start: rng.usize(..20),
                height: rng.usize(1..=pitch),
                pitch,
                cols: rng.usize(1..4),
            });
            let bytes = |it: Region| {
                (0..it.cols).flat_map(move |col| (0..it.height).map(move |row| it.start + col * pitch + row))
            };
            assert_eq!(a.meets(&b), bytes(a).any(|byte| bytes(b).any(|other| other == byte)), "{a:?} {b:?}");
        }
    }
}
