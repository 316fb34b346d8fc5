//! The machine that a plan is made for, and the time that it takes for a [`Cost`].
//!
//! The rates are fixed rather than measured, so that all ranks choose alike.

use super::buffers::ALIGN;
use super::cost::{Burst, Cost};
use super::recipe::Recipe;
use crate::error::Error;
use crate::nodes::Nodes;
use crate::scalar::Kind;

/// f64 operations per second on one core.
const CORE_FLOPS: f64 = 45e9;
/// Bytes per second of a local copy, and of a message within a node.
const COPY_RATE: f64 = 8e9;
const MESSAGE_RATE: f64 = 2.5e9;
/// Bytes per second of the first and last messages within a node, for which a rank has to wait.
const WAITING_RATE: f64 = 20e9;
/// Seconds for each message, each distinct peer, and each step of each thread.
const MESSAGE: f64 = 1e-6;
const PEER: f64 = 2e-6;
const STEP: f64 = 1e-6;
/// Seconds per byte of workspace, for page faults; and more for the bytes that do not stay in a rank's cache.
const WORKSPACE_COST: f64 = 0.03e-9;
const UNCACHED_COST: f64 = 0.6e-9;
pub(super) const CACHED_BYTES: usize = 20 << 20;
/// By this size nothing stays in cache, so more makes it no worse.
const LARGE_BYTES: usize = 128 << 20;

/// Operations per second on a GPU, bytes per second over its link and in its memory, and seconds for each step.
pub(super) const GPU_FLOPS: f64 = 30e12;
pub(super) const GPU_LINK_RATE: f64 = 25e9;
pub(super) const GPU_MEMORY_RATE: f64 = 1.5e12;
const GPU_STEP: f64 = 30e-6;
const PINNED_COST: f64 = 0.1e-9;

/// Bytes per second of a node's link for each of its cores, or each of its ranks with a GPU, if nobody says.
/// They are at the slow end of real clusters, such as 100 Gbit/s for 128 cores in a tree that tapers 3 to 1:
/// saving bytes on a fast network costs little, and the reverse much.
const LINK_PER_CORE: f64 = 32e6;
const LINK_PER_GPU: f64 = 3e9;
/// Transfers advance only when MPI is called, so even a long pipeline fails to hide this share of them.
const NEVER_HIDDEN: f64 = 0.4;

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub nodes: Nodes,
    /// Of each rank.
    pub threads: usize,
    /// Bytes per second through one node's link, each way.
    pub network: Option<u64>,
    pub budget: Budget,
    /// What the user has fixed of every plan.
    pub recipe: Option<Recipe>,
}

/// The bytes that each rank may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Budget {
    pub host: usize,
    /// `None` if the CPU multiplies.
    pub device: Option<usize>,
}

/// Index tables get this share of a budget, up to the size below.
const TABLE_SHARE: usize = 16;
const MOST_TABLE_BYTES: usize = 512 << 10;

impl Budget {
    pub fn for_tables(&self) -> usize {
        (self.host / TABLE_SHARE).min(MOST_TABLE_BYTES)
    }

    /// What is left beside the tables, and beside the bytes that aligning a lent workspace skips.
    pub fn for_workspace(&self) -> usize {
        (self.host - self.for_tables()).saturating_sub(ALIGN)
    }

    /// The error for a call that needs this much workspace.
    pub fn too_small(&self, workspace: usize) -> Error {
        let needed = workspace.saturating_add(ALIGN);
        let tables = needed.div_ceil(TABLE_SHARE - 1).min(MOST_TABLE_BYTES);
        Error::Budget { needed: needed.saturating_add(tables), allowed: self.host }
    }
}

/// How long a product should take, by the planner's model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The whole call. The network works beside the ranks, so this is less than the sum of the other three.
    pub seconds: f64,
    /// The busiest rank's arithmetic.
    pub arithmetic_seconds: f64,
    /// Its packing, its messages within the node, and its fixed costs.
    pub copying_seconds: f64,
    /// The busiest node's link.
    pub network_seconds: f64,
    /// The messages that the model expects a rank to exchange for its own tiles.
    pub messages: f64,
}

impl Machine {
    pub fn ranks(&self) -> usize {
        self.nodes.ranks()
    }

    pub fn link_rate(&self) -> f64 {
        let per_rank = if self.budget.device.is_some() { LINK_PER_GPU } else { LINK_PER_CORE * self.threads as f64 };
        self.network.map_or(per_rank * self.nodes.largest() as f64, |rate| rate as f64)
    }

    /// Seconds for one multiply-add on a rank's cores. Single precision is twice as fast.
    pub fn cpu_term_seconds(&self, kind: Kind) -> f64 {
        let weight = kind.bytes() as f64 * if kind.is_complex() { 0.5 } else { 0.25 };
        weight / (CORE_FLOPS * self.threads as f64)
    }

    #[inline(always)]
    pub(super) fn price(&self, kind: Kind, cost: &Cost) -> Prediction {
        let (bytes, threads) = (kind.bytes() as f64, self.threads as f64);
        let (arithmetic_seconds, fixed) = if self.budget.device.is_some() {
            let busy = cost.terms * kind.flops() as f64 / GPU_FLOPS + cost.fed * bytes / GPU_MEMORY_RATE;
            (busy, cost.gpu_idle_seconds + cost.steps * GPU_STEP + cost.workspace as f64 * PINNED_COST)
        } else {
            let uncached = (cost.workspace.clamp(CACHED_BYTES, LARGE_BYTES) - CACHED_BYTES) as f64;
            (
                cost.terms * self.cpu_term_seconds(kind) + cost.fed * bytes / (COPY_RATE * threads),
                cost.steps * STEP * threads
                    + cost.workspace as f64 * WORKSPACE_COST
                    + uncached * UNCACHED_COST / threads,
            )
        };
        let moving = cost.copied / (COPY_RATE * threads.sqrt())
            + cost.rank_words * (1.0 / MESSAGE_RATE + cost.exposed * (1.0 / WAITING_RATE));
        let copying_seconds = fixed + moving * bytes + cost.messages * MESSAGE + cost.peers * PEER;
        let network_seconds = if self.nodes.count() > 1 { cost.node_words * bytes / self.link_rate() } else { 0.0 };
        let (work, unhidden) =
            (arithmetic_seconds + copying_seconds, NEVER_HIDDEN + (1.0 - NEVER_HIDDEN) * cost.exposed);
        let hidden = if network_seconds > 0.0 { hidden_seconds(work, network_seconds, cost.bursts) } else { 0.0 };
        let seconds = work + network_seconds - (1.0 - unhidden) * hidden;
        Prediction { seconds, arithmetic_seconds, copying_seconds, network_seconds, messages: cost.messages }
    }
}

/// For how long a rank's work and its node's link can run side by side.
fn hidden_seconds(work: f64, network: f64, bursts: [Burst; 2]) -> f64 {
    // For each input, a phase in which it travels and one in which it rests: its length, and the change in the link's load.
    let [a, b] = bursts.map(|Burst { words, rest }| [(1.0 - rest, words * rest / (1.0 - rest)), (rest, -words)]);
    a.iter().flat_map(|a| b.map(|b| a.0 * b.0 * work.min(network * (1.0 + a.1 + b.1)))).sum()
}
