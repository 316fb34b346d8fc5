//! The model of the slowest rank's time. Its constants are fixed, so that all ranks choose alike.

use super::buffers::{Buffers, Cut, total};
use super::load::Load;
use super::problem::{K, M, N, Operand};
use super::strategy::Nest;
use crate::scalar::Kind;

/// f64 operations per second on one core.
const CORE_FLOPS: f64 = 45e9;
/// Bytes per second of a local copy.
const COPY_RATE: f64 = 8e9;
/// Bytes per second that a rank sends or receives.
const WIRE_RATE: f64 = 2.5e9;
/// Bytes per second of the first and last transfers, which nothing hides. Slow links weigh in here.
const EXPOSED_RATE: f64 = 1e9;
/// The same between ranks of one node, where the copy takes the receiver's time whenever it is made.
const EXPOSED_RATE_ON_NODE: f64 = 20e9;
/// Seconds per byte of workspace, for page faults and cache misses; and more for what is beyond a rank's
/// share of the cache. So memory is taken only where it saves a good deal of time.
const WORKSPACE_COST: f64 = 0.03e-9;
const UNCACHED_COST: f64 = 0.6e-9;
pub(crate) const CACHED_BYTES: usize = 20 << 20;
/// By this size nothing stays in cache, so more makes it no worse.
const LARGE_BYTES: usize = 128 << 20;
/// Fetching a tile again counts this much extra, so that keeping it is preferred if the budget allows.
const REFETCH_PENALTY: f64 = 1.5;
/// The depth of product after which a BLAS updates C in any case.
const KERNEL_DEPTH: f64 = 320.0;
/// Seconds for each message, each distinct peer, and each step of a schedule.
pub(crate) const MESSAGE: f64 = 1e-6;
pub(crate) const PEER: f64 = 2e-6;
const STEP: f64 = 1e-6;

/// Plans within this factor of the fastest are told apart by their bytes.
pub(crate) const NEAR_TIE: f64 = 1.03;

/// Seconds per element, or per multiply-add.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    pub multiply: f64,
    /// Feeding one element of a tile to the kernel.
    pub feed: f64,
    pub copy: f64,
    pub wire: f64,
    pub exposed: f64,
    pub step: f64,
    /// Per byte of workspace, and per byte of it beyond the cache.
    pub workspace: f64,
    pub uncached: f64,
}

impl Rates {
    pub fn cpu(kind: Kind, threads: usize) -> Rates {
        let (bytes, threads) = (kind.bytes() as f64, threads as f64);
        let precision = if kind.is_complex() { bytes / 16.0 } else { bytes / 8.0 };
        Rates {
            multiply: kind.flops() as f64 * precision / (CORE_FLOPS * threads),
            feed: bytes / (COPY_RATE * threads),
            copy: bytes / (COPY_RATE * threads.sqrt()),
            wire: bytes / WIRE_RATE,
            exposed: bytes / EXPOSED_RATE,
            step: STEP * threads,
            workspace: WORKSPACE_COST,
            uncached: UNCACHED_COST / threads,
        }
    }

    /// A GPU's tiles never fit the host's cache, so only their page faults count.
    pub fn with_large_tiles(self) -> Rates {
        Rates { workspace: 0.1e-9, uncached: 0.0, ..self }
    }

    pub fn on_one_node(self) -> Rates {
        Rates { exposed: self.exposed * EXPOSED_RATE / EXPOSED_RATE_ON_NODE, ..self }
    }

    /// The time of a brick that is multiplied in one call.
    pub fn brick(&self, [m, n, k]: [f64; 3]) -> f64 {
        m * n * k * self.multiply + (m * k + k * n + 0.5 * m * n * (k / KERNEL_DEPTH).max(1.0)) * self.feed
    }

    /// No nest makes a load faster than this.
    pub fn floor(&self, load: &Load) -> f64 {
        let packed: f64 = load.flows.iter().map(|flow| flow.served).sum();
        self.brick(load.extent) + load.words([1.0; 3]) * self.wire + packed * self.copy + load.peers * PEER
    }

    /// The time of a load under a nest, and the elements that its busiest rank sends or receives.
    pub fn time(&self, load: &Load, nest: &Nest, cuts: &[Cut; 3], buffers: &[Buffers; 3]) -> (f64, f64) {
        let [m, n, k] = load.extent;
        let blocks = cuts.map(|cut| cut.blocks as f64);
        let passes = Operand::ALL.map(|operand| nest.passes(operand) as f64);
        // Feeding a tile again costs more than the first time, when it is often still in cache.
        let fed = m * k * (1.5 * blocks[N] - 0.5)
            + k * n * (1.5 * blocks[M] - 0.5)
            + 0.5 * m * n * blocks[K].max(k / KERNEL_DEPTH);
        let words = load.words(passes);
        let mut seconds = m * n * k * self.multiply + fed * self.feed + words * self.wire + load.peers * PEER;
        seconds += blocks[M] * blocks[N] * blocks[K] * self.step;
        seconds += (words - load.words([1.0; 3])) * self.wire * REFETCH_PENALTY;
        for operand in Operand::ALL {
            let (flow, buffers) = (&load.flows[operand], &buffers[operand]);
            if buffers.bytes == 0 {
                continue;
            }
            let tiles = blocks[flow.dims[0]] * blocks[flow.dims[1]];
            let borrowed = buffers.whole && buffers.may_borrow && flow.follows;
            let copied =
                flow.served + if buffers.landing { 0.0 } else { flow.remote } + if borrowed { 0.0 } else { flow.local };
            seconds += passes[operand] * (copied * self.copy + tiles * flow.messages(cuts) * MESSAGE);
            seconds += flow.remote.max(flow.served) / tiles * self.exposed;
        }
        let workspace = total(buffers);
        seconds += workspace as f64 * self.workspace
            + (workspace.clamp(CACHED_BYTES, LARGE_BYTES) - CACHED_BYTES) as f64 * self.uncached;
        (seconds, words)
    }
}
