//! The time of redistributions: of one whose messages have been counted, and of those that level 3 weighs.

use super::cost::{Cost, Overlap};
use super::machine::Machine;
use super::price::Prediction;
use crate::data::scalar::Kind;

/// Each figure is the most that any rank, or any node, has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moves {
    /// Elements that are packed or unpacked.
    pub copied: usize,
    /// Sent and received, together.
    pub messages: usize,
    pub peers: usize,
    /// Sent or received, whichever is more.
    pub rank_bytes: u64,
    pub node_bytes: u64,
}

impl Moves {
    /// There is no arithmetic to hide any of it behind.
    pub fn price(&self, machine: &Machine, kind: Kind) -> Prediction {
        let cost = Cost {
            copied: self.copied as f64,
            rank_words: self.rank_bytes as f64 / kind.bytes() as f64,
            node_words: self.node_bytes as f64 / kind.bytes() as f64,
            overlap: Overlap::None,
            messages: self.messages as f64 / 2.0,
            peers: self.peers as f64,
            ..Cost::default()
        };
        machine.price(kind, &cost)
    }
}

impl Machine {
    /// The seconds that it takes to give a matrix of so many elements to all ranks along one side of a square grid.
    pub fn spreading_seconds(&self, kind: Kind, elements: f64) -> f64 {
        let [rank_words, node_words] = [self.ranks(), self.nodes.count()].map(|count| elements / (count as f64).sqrt());
        let cost = Cost { copied: rank_words, rank_words, node_words, overlap: Overlap::None, ..Cost::default() };
        self.price(kind, &cost).seconds
    }

    /// The rows in a panel of a matrix of `order`, each with about `width` elements. Wide panels are fewer, and make
    /// GEMM faster. But all ranks wait while one factorises a diagonal block, and while each gets it.
    pub fn panel_rows(&self, kind: Kind, [order, width]: [usize; 2], on_gpus: bool) -> usize {
        /// A panel takes this many sums, each of which costs a rank about this many seconds to plan and to write.
        const SUMS: f64 = 8.0;
        const WRITING: f64 = 20e-6;
        /// A GPU's memory takes in a byte for so many operations in f64.
        const GPU_BALANCE: f64 = 32.0;
        let (ranks, [on_cores, term]) =
            (self.ranks() as f64, [false, on_gpus].map(|it| self.rates.term_seconds(kind, it)));
        let gpu_feed = 2.0 / (GPU_BALANCE * self.rates.term_seconds(Kind::F64, true));
        let feed = if on_gpus { gpu_feed } else { self.rates.feed * self.rates.threads };
        let fixed = SUMS * (WRITING + 4.0 * ranks.sqrt() * self.rates.latency);
        let seconds = |rows: usize| {
            let (rows, area) = (rows as f64, order as f64 * width as f64 / ranks);
            let block = rows * rows;
            let sent = Cost {
                copied: 3.0 * block,
                rank_words: 3.0 * block,
                node_words: 3.0 * block,
                overlap: Overlap::None,
                ..Cost::default()
            };
            let diagonal = self.price(kind, &sent).seconds + 0.5 * rows * block * on_cores;
            let fed = 0.5 * area * kind.bytes() as f64 / feed;
            order as f64 / rows * (fixed + diagonal + fed) + 0.5 * area * rows * term
        };
        let choices =
            [32, 48, 64, 96, 128, 192, 256, 384, 512, 768].into_iter().filter(|rows| !on_gpus || rows % 128 == 0);
        crate::data::traps::untrapped(|| choices.min_by(|&a, &b| seconds(a).total_cmp(&seconds(b)))).unwrap_or(32)
    }
}
