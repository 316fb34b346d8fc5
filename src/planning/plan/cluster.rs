//! The time of a product on the GPUs of several nodes. The card, the host and the node's link work side by side, but
//! one thread drives all three. The shares here are fitted to the simulation of `docs/scaling.md`.

use super::card::CardTime;
use super::cost::{Cost, Overlap};
use super::machine::Machine;
use crate::data::dims::larger;

/// A message from within the node holds up the host for this many times its copy, and packing and staging for this many.
const MESSAGES: f64 = 1.25;
const COPIES: f64 = 0.9;
/// Meanwhile the rank's transfers end and no new ones start. If it were alone on its node, the link would idle for this share of the time.
const STALLED: f64 = 0.7;
/// A relay's two hops keep the link for this much longer than their bytes take.
const RELAYED: f64 = 1.13;
/// Of the shorter of the card's time and that of what feeds it, this share is not hidden.
const FEEDING: f64 = 0.05;
/// Crowded owners hold up others by these shares of their excess: for blocks of m and n; and for those of k, with one
/// step of look-ahead.
const CROWDED: [f64; 2] = [0.5, 0.7];
/// The host packs and receives for this share of its look-ahead before it turns to the first products.
const AHEAD: f64 = 0.6;
/// Tiles of C that travel in mid-call tie the ranks together. With one step of look-ahead, this share of what could
/// be hidden is not. It falls with the root of the steps.
const TIED: f64 = 0.33;

impl Machine {
    /// The last are seconds: a rank's fixed costs, its messages from within the node, and the node's link.
    pub(super) fn with_gpus_across_nodes(
        &self,
        cost: &Cost,
        bytes: f64,
        card: &CardTime,
        [fixed, within, network]: [f64; 3],
    ) -> f64 {
        let (rates, packing) = (&self.rates, cost.copied * bytes / self.rates.packing());
        let host = |crowding: f64| MESSAGES * within + COPIES * (packing + card.staging) * crowding + fixed;
        // The other ranks of a node fill the gaps that one leaves on the link.
        let ranks = self.nodes.largest() as f64;
        let link = |crowding: f64| {
            network * (1.0 + (crowding - 1.0) * (2.0 / ranks).min(1.0)) + STALLED * (within + packing) / ranks
        };
        let feeding = |crowding: f64| FEEDING * card.seconds.min(larger(host(1.0), link(crowding)));
        let Overlap::Pipeline(pipeline) = &cost.overlap else {
            let work = larger(card.seconds, host(1.0));
            let seconds = if matches!(cost.overlap, Overlap::None) { work + network } else { larger(work, link(1.0)) };
            return seconds + feeding(1.0) + self.unhidden(work, network);
        };
        // The last tile of C is passed on and added when the card has nothing left to do.
        let (tile, away) = (pipeline.last_tile * bytes, network * pipeline.tail.words * pipeline.tail.first);
        let near = larger(tile - away * rates.link(true) / ranks, 0.0);
        let mut last = near / rates.message + tile / rates.packing();
        if pipeline.has_slabs {
            // They are packed too, but all that runs beside their downloads and their transfers.
            last = larger(last + tile / rates.packing() - tile / rates.gpu.link - away, 0.0);
        }
        let crowding = 1.0 + CROWDED[0] * pipeline.crowding[0] + CROWDED[1] * pipeline.crowding[1] / pipeline.depth;
        let work = larger(card.seconds + last, host(crowding));
        let link = link(crowding) * if pipeline.is_relayed { RELAYED } else { 1.0 };
        let start = AHEAD * pipeline.depth.min(cost.steps) * pipeline.head.words * (within + packing);
        let is_tied = (pipeline.tail.has_more || pipeline.tail.first < 1.0) && pipeline.tail.words > 0.0;
        let tied = if is_tied { TIED * work.min(link) / pipeline.depth.sqrt() } else { 0.0 };
        start
            + pipeline.seconds(work, [link, network], cost.steps, [0.0; 2])
            + pipeline.drift(work, cost.steps, 1.0)
            + tied
            + feeding(crowding)
            + self.unhidden(work, network)
    }
}
