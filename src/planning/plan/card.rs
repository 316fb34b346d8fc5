//! The time of a rank's GPU: its uploads, its products and its downloads each run in order, and beside the other two.

use super::Place;
use super::division::{Division, Nest};
use super::offload::{self, PIPELINE_SLOTS};
use super::rates::Rates;
use crate::data::dims::Dim::K;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand, larger};
use crate::data::scalar::Kind;

/// A product's last wave of thread blocks leaves about this many elements of C unworked.
const IDLE_ELEMENTS: f64 = 0.6e6;
/// Starting a thread block and storing its result takes as long as this many of its steps along k.
const STARTING_DEPTH: f64 = 128.0;
/// While a GPU's link carries bytes both ways, those of the less busy way cost this share of their time.
const BOTH_WAYS: f64 = 0.4;

/// A brick as a GPU walks it. Pairs are for the outer and the inner loop, and for the input that spans each.
#[derive(Clone, Copy, Debug)]
pub(super) struct Walk {
    nest: Nest,
    brick: PerDim<f64>,
    /// The share of an input that is uploaded at its first use, and at each later one.
    missing: [[f64; 2]; 2],
    /// Of each operand: the share that crosses the link, and that the host copies out of or into pageable arrays.
    crosses: PerOperand<f64>,
    staged: PerOperand<f64>,
    /// The share of the tiles of C that is computed, and of the terms of each.
    wanted: f64,
    computed: f64,
    pub device_bytes: usize,
}

/// Seconds: of the whole, and of the GPU's arithmetic, its link and the host's staging in it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CardTime {
    pub seconds: f64,
    pub arithmetic: f64,
    pub link: f64,
    pub staging: f64,
}

impl CardTime {
    /// The least that so many terms take, with these elements going up and down.
    pub fn at_least(rates: &Rates, kind: Kind, terms: f64, [up, down]: [f64; 2]) -> CardTime {
        let arithmetic = terms * rates.term_seconds(kind, true);
        let link = (larger(up, down) + BOTH_WAYS * up.min(down)) * kind.bytes() as f64 / rates.gpu.link;
        CardTime { seconds: larger(arithmetic, link), arithmetic, link, staging: 0.0 }
    }
}

impl Walk {
    /// A share of each operand is taken from the caller's arrays where it lies, and the rest from pinned buffers.
    pub fn new(
        division: &Division,
        nest: &Nest,
        block: PerDim<usize>,
        budget: usize,
        in_place: PerOperand<f64>,
    ) -> Walk {
        let bytes = offload::slot_bytes(division.kind, block);
        let (slots, [near, far]) = (offload::slots(bytes, nest, budget), offload::cycles(nest));
        // If all tiles of one input stay, the other finds its own among them.
        let is_there = |x: Operand| match division.is_folded(nest) {
            true => x == Operand::B,
            false => x == near.0 && offload::pools_inputs(division, nest) && slots[far.0] >= far.1,
        };
        let missing = [near, far].map(|(x, cycle)| {
            let kept = if slots[x] >= cycle { cycle } else { slots[x].saturating_sub(PIPELINE_SLOTS[x]) };
            [1.0, 1.0 - kept as f64 / cycle as f64].map(|share| share * f64::from(!is_there(x)))
        });
        let wanted = division.share.max(0.5 + 0.5 / nest.blocks[Dim::M].min(nest.blocks[Dim::N]) as f64);
        let lies = |place: Place| PerOperand::new(|x| f64::from(division.place == place) * in_place[x]);
        Walk {
            nest: *nest,
            brick: division.brick().real(),
            missing,
            crosses: PerOperand(lies(Place::Device).0.map(|share| 1.0 - share)),
            staged: lies(Place::Pageable),
            wanted,
            computed: if offload::halves_twins(division, nest) { 0.5 / wanted } else { 1.0 },
            device_bytes: offload::arena_bytes(bytes, slots),
        }
    }

    /// The blocks of m or n in their order, as runs of equal ones: how many, and their size. The first stands alone.
    fn runs(&self, dim: Dim) -> impl Iterator<Item = (f64, f64)> + Clone {
        let (blocks, taper) = (self.nest.blocks[dim], self.nest.taper[dim]);
        let (size, whole) = (self.brick[dim] / blocks as f64, blocks - usize::from(taper > 0));
        let parts = (1..=taper).chain((taper > 0).then_some(taper)).map(move |times| (1.0, size / (1 << times) as f64));
        [whole.min(1), whole.saturating_sub(1)]
            .into_iter()
            .filter(|&count| count > 0)
            .map(move |count| (count as f64, size))
            .chain(parts)
    }

    pub fn time(&self, rates: &Rates, kind: Kind) -> CardTime {
        let (nest, bytes, term) = (&self.nest, kind.bytes() as f64, rates.term_seconds(kind, true));
        let inputs = [nest.inner().lacking(), nest.outer.lacking()];
        let (depth, blocks) = (self.brick[K], nest.blocks[K] as f64);
        let (link, staging) = (bytes / rates.gpu.link, bytes / rates.packing());
        // When the uploads, the products and the downloads so far have ended; and the last download, on the link and the host.
        let (mut uploaded, mut computed, mut downloaded, mut trailing) = (0.0, 0.0, 0.0, [0.0; 2]);
        let (mut total, mut ways) = (CardTime::default(), [0.0; 2]);
        for (row, (rows, height)) in self.runs(nest.outer).enumerate() {
            for (col, (cols, width)) in self.runs(nest.inner()).enumerate() {
                let words = [height * self.missing[0][col.min(1)], width * self.missing[1][row.min(1)]];
                let up =
                    |shares: &PerOperand<f64>| (words[0] * shares[inputs[0]] + words[1] * shares[inputs[1]]) * depth;
                let (count, area) = (rows * cols, height * width * self.wanted);
                let up = [up(&self.crosses) * link, up(&self.staged) * staging];
                let down = [area * self.crosses[Operand::C] * link, area * self.staged[Operand::C] * staging];
                let padded = area * self.computed + IDLE_ELEMENTS * self.wanted;
                let work = padded * (depth + STARTING_DEPTH * nest.turns(K) as f64) * term;
                // A tile's uploads run beside the download of the tile before it.
                let beside =
                    |down: [f64; 2]| larger(up[0] + BOTH_WAYS * up[0].min(down[0]), up[1] + up[1].min(down[1]));
                let (feed, drain) = (beside(trailing) + (count - 1.0) * beside(down), larger(down[0], down[1]));
                // Each part of a tapered first block hides behind one of half its size.
                let (block, step) = (beside(trailing) / blocks, work / blocks);
                let behind = (block - 0.5 * step) * if blocks > 1.0 { 2.0 } else { 1.0 };
                let first = larger(block / (1 << nest.taper[K]) as f64, behind.min(block));
                // Uploads are about two steps ahead at most.
                uploaded = larger(uploaded, computed - 2.0 * step);
                let start = larger(computed, uploaded + first);
                uploaded += feed;
                let last_step = if blocks == 1.0 && nest.taper[K] > 0 { 0.5 * step } else { step };
                computed = larger(start + count * work, uploaded + last_step);
                downloaded = larger(larger(downloaded, start + work) + count * drain, computed + drain);
                (total.arithmetic, total.staging) =
                    (total.arithmetic + count * work, total.staging + count * (up[1] + down[1]));
                (trailing, ways) = (down, [ways[0] + count * up[0], ways[1] + count * down[0]]);
            }
        }
        CardTime { seconds: downloaded, link: larger(ways[0], ways[1]) + BOTH_WAYS * ways[0].min(ways[1]), ..total }
    }
}
