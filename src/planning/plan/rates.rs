//! All that the planner assumes of a machine. Every choice is priced from it.
//!
//! Rates are fixed, or are read from what the machine says of itself, or are given by the user. None comes from a
//! clock, and the ranks agree on them, so all ranks choose alike and a run repeats.

use std::fmt::{self, Display};

use crate::data::scalar::Kind;

/// Where a rate came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// It is a typical figure.
    Assumed,
    /// The operating system or the GPU's driver reported it.
    System,
    /// `COGEMM_NETWORK`, or an argument of the [`Planner`](crate::Planner).
    Given,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["assumed", "from the system", "given"][*self as usize])
    }
}

/// One entry of [`Rates`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Rate {
    /// A short name, such as `link`.
    pub name: &'static str,
    /// What it is the rate of.
    pub meaning: &'static str,
    /// Its size, in `unit`.
    pub value: f64,
    /// `FLOP/s`, `B/s` or `s`.
    pub unit: &'static str,
    /// Where it came from.
    pub source: Source,
}

/// What a plan assumes of the machine. It prints as a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rates {
    /// The cores of a rank.
    pub(crate) threads: f64,
    /// For one core: f64 operations per second; and bytes per second that its GEMM takes in, that it packs or
    /// adds, and that it gets in a message.
    pub(super) core: f64,
    pub(super) feed: f64,
    pub(super) copy: f64,
    pub(super) message: f64,
    /// The seconds of a message, whatever its size.
    pub(super) latency: f64,
    /// No node has a card for RDMA, so MPI goes through the kernel's sockets.
    pub(super) has_sockets: bool,
    /// Bytes per second through a node's link, each way: for products on CPUs, and on GPUs.
    link: [f64; 2],
    link_source: Source,
    pub(super) gpu: GpuRates,
}

/// A rank's share of its GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GpuRates {
    /// Operations per second in single and in double precision.
    flops: [f64; 2],
    /// Bytes per second over its link to the host.
    pub(super) link: f64,
    source: Source,
}

/// Bytes per second of a node's link for each of its cores, or each of its GPUs, if nobody says.
/// They are at the slow end of real clusters, such as 100 Gbit/s for 128 cores in a tree that tapers 3 to 1:
/// saving bytes on a fast network costs little, and the reverse much.
const LINK_PER_CORE: f64 = 32e6;
const LINK_PER_GPU: f64 = 3e9;

/// A data-centre card on PCIe 4 with 16 lanes.
const WHOLE_GPU: GpuRates = GpuRates { flops: [60e12, 30e12], link: 25e9, source: Source::Assumed };

impl Rates {
    /// For nodes of `node_ranks` ranks with `threads` cores each, and their link if it is known.
    pub(crate) fn new(node_ranks: usize, threads: usize, link: Option<(u64, Source)>) -> Rates {
        let guess = [LINK_PER_CORE * threads as f64, LINK_PER_GPU].map(|rate| rate * node_ranks as f64);
        let (link, link_source) = link.map_or((guess, Source::Assumed), |(rate, source)| ([rate as f64; 2], source));
        let threads = threads as f64;
        Rates {
            threads,
            core: 45e9,
            feed: 8e9,
            copy: 5e9,
            message: 5e9,
            latency: 1e-6,
            has_sockets: false,
            link,
            link_source,
            gpu: WHOLE_GPU,
        }
    }

    /// The same if messages between nodes go through sockets, where each takes several system calls at both ends.
    pub(crate) fn over_sockets(self) -> Rates {
        Rates { latency: 15e-6, has_sockets: true, ..self }
    }

    /// Takes a rank's share of a card that `sharers` ranks use. If its driver has been asked, `card` has its operations
    /// per second in f32 and in f64, and the bytes per second of its link.
    pub(crate) fn share_gpu(&mut self, card: Option<[u64; 3]>, sharers: usize) {
        let typical = [WHOLE_GPU.flops[0], WHOLE_GPU.flops[1], WHOLE_GPU.link];
        let whole = card.map_or(typical, |card| card.map(|rate| rate.max(1) as f64));
        let [single, double, link] = whole.map(|rate| rate / sharers as f64);
        let source = if card.is_some() { Source::System } else { Source::Assumed };
        self.gpu = GpuRates { flops: [single, double], link, source };
        if self.link_source == Source::Assumed {
            self.link[1] /= sharers as f64;
        }
    }

    pub(crate) fn link(&self, on_gpus: bool) -> f64 {
        self.link[usize::from(on_gpus)]
    }

    /// How far the link's rate is distrusted, from 0 to 1. A card's rate is only the most that a shared fabric gives.
    pub(super) fn doubt(&self) -> f64 {
        [1.0, 0.6, 0.1][self.link_source as usize]
    }

    /// Seconds for one multiply-add on a rank's cores, or on its share of a GPU.
    #[inline]
    pub(crate) fn term_seconds(&self, kind: Kind, on_gpu: bool) -> f64 {
        let is_double = matches!(kind, Kind::F64 | Kind::C64);
        let on_cores = self.core * self.threads * if is_double { 1.0 } else { 2.0 };
        kind.flops() as f64 / if on_gpu { self.gpu.flops[usize::from(is_double)] } else { on_cores }
    }

    /// Whether a rank is done with `terms` multiply-adds of a solve before `elements` could go to other ranks and
    /// come back. A solve runs at about half the rate of a product, and each way takes a few messages.
    pub(crate) fn is_not_worth_sharing(&self, kind: Kind, terms: f64, elements: f64) -> bool {
        let one_way = 3.0 * self.latency + elements * kind.bytes() as f64 / self.message;
        terms * self.term_seconds(kind, false) <= one_way
    }

    /// Bytes per second that a rank's cores pack together. They share the way to memory.
    #[inline]
    pub(super) fn packing(&self) -> f64 {
        self.copy * self.threads.sqrt()
    }

    /// Every rate.
    pub fn list(&self) -> Vec<Rate> {
        let (fixed, gpu) = (Source::Assumed, &self.gpu);
        let rates = [
            ("core", "f64 arithmetic on one core", self.core, "FLOP/s", fixed),
            ("feed", "what a core's GEMM takes in", self.feed, "B/s", fixed),
            ("copy", "packing or adding on one core", self.copy, "B/s", fixed),
            ("message", "a message's bytes, on one core", self.message, "B/s", fixed),
            (
                "latency",
                if self.has_sockets { "a message of any size, over sockets" } else { "a message of any size" },
                self.latency,
                "s",
                fixed,
            ),
            ("link", "a node's link, each way", self.link[0], "B/s", self.link_source),
            ("link_with_gpus", "the same, for products on GPUs", self.link[1], "B/s", self.link_source),
            ("gpu_single", "f32 arithmetic on a rank's share of a GPU", gpu.flops[0], "FLOP/s", gpu.source),
            ("gpu_double", "the same in f64", gpu.flops[1], "FLOP/s", gpu.source),
            ("gpu_link", "its share of the GPU's link to the host", gpu.link, "B/s", fixed),
        ];
        rates.map(|(name, meaning, value, unit, source)| Rate { name, meaning, value, unit, source }).into()
    }
}

impl Display for Rate {
    /// The value with a prefix and its unit: `12.5 GB/s`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
        let (scale, prefix) = prefixes.into_iter().find(|prefix| self.value >= prefix.0).unwrap_or((1e-6, "µ"));
        f.pad(&format!("{} {prefix}{}", (self.value / scale * 100.0).round() / 100.0, self.unit))
    }
}

impl Display for Rates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |rate: &Rate| format!("{:<15} {rate:>13}  {:<15}  {}", rate.name, rate.source, rate.meaning);
        f.write_str(&self.list().iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
