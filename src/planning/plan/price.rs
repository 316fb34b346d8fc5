//! The one model of time: the seconds that a [`Cost`] takes at a machine's rates. `card.rs` has a GPU's part of it,
//! and `cluster.rs` joins that with the network.
//!
//! A rank's work and its node's link run side by side. What cannot overlap is added: the first tiles, the last
//! reduction, steps in which the link is behind, and steps whose tiles were asked for too late.

use super::card::CardTime;
use super::cost::{Burst, Cost, Edge, Overlap, Pipeline};
use super::machine::Machine;
use crate::data::dims::larger;
use crate::data::scalar::Kind;

/// A distinct peer, and a step on each core or on a GPU, cost as much as this many messages.
const PEER: f64 = 2.0;
const STEP: [f64; 2] = [1.0, 30.0];
/// A byte of workspace costs as much as copying this many: for its page.
const PAGE: f64 = 0.15;
/// This much workspace stays in the cache of each core. What passes through the rest costs this share of a copy more.
const CACHED_BYTES: f64 = 20.0 * 1048576.0;
const UNCACHED: f64 = 0.5;
/// Within a node, a rank waits for this share of the time that its first and last messages take their sender.
const WAITED: f64 = 0.25;
/// The host packs while its GPU multiplies, but it also feeds the GPU, so this share of the shorter is not hidden.
const BESIDE_GPU: f64 = 0.25;
/// If the link's rate is only a guess, this share of the time that could be hidden is charged all the same.
const UNHIDDEN: f64 = 0.4;
/// A transfer shares the link with those that were started around it, and takes this much longer than alone.
const CROWDED: f64 = 1.5;
/// A relay group's last sum must be complete before it can leave the node. Its ranks wait for each other for
/// this many times what passing and adding the tile takes.
const MEETING: f64 = 2.0;
/// Until its look-ahead has built up, a rank with workers waits for the transfers of about this many steps. Fitted to the simulation.
const AWAITED: f64 = 4.0;
/// Ranks drift apart. With one step of look-ahead that costs this share of the time, which falls with the square of the steps.
const DRIFT: f64 = 0.03;
/// How often, on average, a message waits for one of its ends to call MPI. With RDMA the receiver fetches it; over
/// sockets it is announced, asked for, written and read.
const HOPS: [f64; 2] = [1.5, 3.0];
/// While transfers are open, a rank with one core calls MPI after about this many f64 operations.
pub(crate) const POLL_FLOPS: f64 = 100e6;

/// How long a product should take, by the planner's model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The whole call. The network works beside the ranks, so this is less than the sum of the parts.
    pub seconds: f64,
    /// The busiest rank's arithmetic.
    pub arithmetic_seconds: f64,
    /// Its packing, its staging for a GPU, its messages within the node, and its fixed costs.
    pub copying_seconds: f64,
    /// Its share of the link between the host and a GPU.
    pub gpu_link_seconds: f64,
    /// The busiest node's link.
    pub network_seconds: f64,
    /// The messages that the model expects a rank to exchange for its own tiles.
    pub messages: f64,
}

impl Machine {
    #[inline(always)]
    pub(super) fn price(&self, kind: Kind, cost: &Cost) -> Prediction {
        let (rates, on_gpu) = (&self.rates, self.has_gpus());
        let (bytes, threads) = (kind.bytes() as f64, rates.threads);
        let (network_seconds, beside) = match self.nodes.count() {
            1 => (0.0, 1.0),
            // Across a network one thread drives the messages, while the others compute.
            _ => (cost.node_words * bytes / rates.link(on_gpu), threads),
        };
        let messaging = cost.rank_words * bytes / rates.message;
        let mut copying_seconds = (cost.messages + cost.peers * PEER) * rates.latency
            + cost.copied * bytes / rates.packing()
            + messaging / beside;
        let uncached = 1.0 - CACHED_BYTES / larger(cost.workspace / threads, CACHED_BYTES);
        let missed = uncached * UNCACHED * (cost.copied + cost.rank_words) * bytes;
        copying_seconds += (cost.workspace * PAGE + missed) / (rates.copy * threads);
        let last_sum = |it: &Pipeline| it.last_tile * bytes * (1.0 / rates.message + 1.0 / rates.packing());
        // The one thread that drives MPI copies all that comes from within the node.
        let within = messaging - cost.node_words * bytes / (rates.message * self.nodes.largest() as f64);
        let (arithmetic_seconds, gpu_link_seconds, work);
        if on_gpu {
            let least = || CardTime::at_least(rates, kind, cost.terms, cost.crossing);
            let card = cost.walk.as_ref().map_or_else(least, |walk| walk.time(rates, kind));
            (arithmetic_seconds, gpu_link_seconds) = (card.arithmetic, card.link);
            // The card's time has the staging in it, but not the host's other work.
            let other = copying_seconds + cost.steps * STEP[1] * rates.latency;
            copying_seconds = other + card.staging;
            if network_seconds > 0.0 {
                let fixed = (cost.messages + cost.peers * PEER + cost.steps * STEP[1]) * rates.latency;
                let seconds =
                    self.with_gpus_across_nodes(cost, bytes, &card, [fixed, larger(within, 0.0), network_seconds]);
                let messages = cost.messages;
                return Prediction {
                    seconds,
                    arithmetic_seconds,
                    copying_seconds,
                    gpu_link_seconds,
                    network_seconds,
                    messages,
                };
            }
            // The last tile of C is passed on and added when the card has nothing left to do.
            let last =
                if let Overlap::Pipeline(pipeline) = &cost.overlap { last_sum(pipeline).min(other) } else { 0.0 };
            work = larger(card.seconds + last, copying_seconds) + BESIDE_GPU * card.seconds.min(other - last);
        } else {
            copying_seconds += cost.steps * STEP[0] * threads * rates.latency;
            arithmetic_seconds =
                cost.terms * rates.term_seconds(kind, false) + cost.fed * bytes / (rates.feed * threads);
            (gpu_link_seconds, work) = (0.0, arithmetic_seconds + copying_seconds);
        }
        let seconds = match &cost.overlap {
            Overlap::Ideal => larger(work, network_seconds) + self.unhidden(work, network_seconds),
            Overlap::None => {
                copying_seconds += WAITED * messaging;
                work + WAITED * messaging + network_seconds
            }
            Overlap::Pipeline(pipeline) if network_seconds == 0.0 => {
                let exposed = [pipeline.head, pipeline.tail].map(|edge| edge.odds * edge.words * edge.first.min(1.0));
                let waits = WAITED * messaging * (exposed[0] + exposed[1]);
                copying_seconds += waits;
                work + waits + pipeline.drift(work, cost.steps, 0.0)
            }
            Overlap::Pipeline(pipeline) => {
                // A relay's second hop is within the node, as a rule.
                let hops = HOPS[usize::from(rates.has_sockets)] + f64::from(pipeline.is_relayed) * HOPS[0];
                let poll = if threads == 1.0 { POLL_FLOPS / rates.core } else { 0.0 };
                let meeting = if pipeline.is_summed { MEETING * last_sum(pipeline) } else { 0.0 };
                let transfers = pipeline.head.words * (network_seconds + larger(within, 0.0));
                let awaited = if threads > 1.0 { AWAITED * transfers.min(work / cost.steps) } else { 0.0 };
                let first = pipeline.head.odds * pipeline.head.work * pipeline.head.first.min(1.0);
                pipeline.seconds(larger(work, within), [network_seconds; 2], cost.steps, [poll, hops])
                    + pipeline.drift(larger(work, within), cost.steps, 0.0)
                    + WAITED * larger(within, 0.0) * first
                    + meeting
                    + awaited
                    + self.unhidden(work, network_seconds)
            }
        };
        let messages = cost.messages;
        Prediction { seconds, arithmetic_seconds, copying_seconds, gpu_link_seconds, network_seconds, messages }
    }

    pub(super) fn unhidden(&self, work: f64, network: f64) -> f64 {
        UNHIDDEN * self.rates.doubt() * work.min(network)
    }
}

impl Pipeline {
    /// The seconds of `steps` steps that have `work` to do in all, and take a node's link for `network`, in which bytes are
    /// `flowing` for a part. A rank looks after its messages at each step, and at least once in `poll`.
    /// A tile needs `hops` such looks.
    pub(super) fn seconds(&self, work: f64, [network, flowing]: [f64; 2], steps: f64, [poll, hops]: [f64; 2]) -> f64 {
        let (step, tile) = (work * self.head.work, network * self.head.words);
        // If the link is the slower, what it adds at the start is gone by the end, and one step's work is left.
        let head = if tile > 0.0 { self.head.exposed(tile, step) * (step / tile).min(1.0) } else { 0.0 };
        let tail = self.tail.exposed(flowing * self.tail.words, work * self.tail.work).min(flowing);
        // A buffer is asked for, filled and multiplied in turn, and the steps take turns in `depth + 1` of them.
        let cycle = (CROWDED * tile + hops * step.min(poll) + step) / (self.depth + 1.0);
        let late = larger(cycle - larger(step, tile), 0.0) * larger(steps - self.depth - 1.0, 0.0);
        head + side_by_side(work, network - tail, self.bursts) + tail + late
    }

    /// A GPU's slots add a `lead` of further steps to the look-ahead.
    pub(super) fn drift(&self, work: f64, steps: f64, lead: f64) -> f64 {
        let depth = self.depth + lead;
        DRIFT * work * larger(1.0 / (depth * depth) - 1.0 / (steps * steps), 0.0)
    }
}

impl Edge {
    /// The seconds for which a rank waits at one end of a call, if a whole tile takes `tile` on the link and
    /// hides behind `work`. Each part of a tapered block hides behind one of half its size.
    fn exposed(&self, tile: f64, work: f64) -> f64 {
        let behind = (CROWDED * tile - 0.5 * work) * if self.has_more { 2.0 } else { 1.0 };
        self.odds * larger(self.first * tile, behind.min(tile))
    }
}

/// The seconds of a rank's work and its node's link together.
fn side_by_side(work: f64, network: f64, bursts: [Burst; 2]) -> f64 {
    // For each input, a phase in which it travels and one in which it rests: its length, and the change in the link's load.
    let [a, b] =
        bursts.map(|Burst { words, rest }| [(1.0 - rest, CROWDED * words * rest / (1.0 - rest)), (rest, -words)]);
    a.iter().flat_map(|a| b.map(|b| a.0 * b.0 * larger(work, network * (1.0 + a.1 + b.1)))).sum()
}
