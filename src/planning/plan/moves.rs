//! The time of a redistribution whose messages have been counted.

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
