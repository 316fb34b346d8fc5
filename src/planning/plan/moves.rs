//! The time of redistributions: of one whose messages have been counted, and of those that level 3 weighs.

use super::cost::{Cost, Overlap};
use super::machine::Machine;
use super::price::Prediction;
use crate::data::scalar::Kind;
use crate::data::traps::untrapped;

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

/// How level 3 deals with a panel.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PanelForm {
    /// Its columns are spread over all ranks to be solved, on their cores or on their GPUs.
    Spread,
    OnGpus,
    /// It is solved by the ranks that hold it, which lie on so many nodes. Each part goes to ranks on `readers` nodes.
    InPlace {
        holders: usize,
        senders: usize,
        readers: usize,
    },
    /// It is a part of the triangle, and passes all ranks.
    Streaming,
}

/// What a driver does for each panel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PanelWork {
    /// Its operations: if the panel is spread or streams, and if it is left in place.
    pub operations: [usize; 2],
    /// The matrix is a triangle, so its rows have half its width on average.
    pub is_triangle: bool,
    /// The diagonal block must be gathered and factorised before the panel can be solved. Otherwise it is sent ahead.
    pub factorises: bool,
}

impl Machine {
    /// The seconds that it takes to give a matrix of so many elements to all ranks along one side of a square grid.
    pub fn spreading_seconds(&self, kind: Kind, elements: f64) -> f64 {
        let [rank_words, node_words] = [self.ranks(), self.nodes.count()].map(|count| elements / (count as f64).sqrt());
        let cost = Cost { copied: rank_words, rank_words, node_words, overlap: Overlap::None, ..Cost::default() };
        self.price(kind, &cost).seconds
    }

    /// What a sum or a product costs whatever its size: to plan and to write, on a GPU to start and to wait for, and its
    /// chain of messages.
    fn operation_seconds(&self, on_gpus: bool) -> f64 {
        let writing = if on_gpus { 60e-6 } else { 15e-6 };
        writing + 0.5 * (self.ranks() as f64).log2() * self.rates.latency
    }

    /// The order of a block that reaches a rank in the time that the three operations of one more halving take to start.
    pub fn leaf_order(&self, kind: Kind) -> usize {
        (3.0 * self.operation_seconds(false) * self.rates.message / kind.bytes() as f64).sqrt() as usize
    }

    /// If a triangle of this order reaches all nodes sooner by way of some that each pass a part of it on, how many of
    /// those. Otherwise the one or two nodes that hold it send it to all.
    pub fn dealers(&self, kind: Kind, order: usize) -> Option<usize> {
        let (nodes, one_way) =
            (self.nodes.count(), 0.5 * (order * order * kind.bytes()) as f64 / self.rates.link(false));
        let all = nodes as f64 * one_way;
        let count = ((all / self.rates.latency).sqrt() as usize).min(nodes).min(order / 8).max(1);
        (one_way + self.operation_seconds(false) + all / count as f64 <= all / 2.0).then_some(count)
    }

    /// The best of the usual heights for a panel of a matrix of this shape.
    pub fn panel_rows(&self, kind: Kind, shape: [usize; 2], work: PanelWork, form: PanelForm) -> usize {
        let is_round = |rows: &usize| !matches!(form, PanelForm::OnGpus) || rows.is_multiple_of(128);
        let choices = [32, 48, 64, 96, 128, 192, 256, 384, 512, 768].into_iter().filter(is_round);
        let priced = choices.map(|rows| (rows, self.panel_seconds(kind, shape, work, rows, form)));
        priced.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(32, |(rows, _)| rows)
    }

    /// The seconds that depend on how a matrix goes by panels. Wide panels are fewer, and make GEMM faster. But every rank
    /// gets each diagonal block whole, and nothing hides the first panel's way.
    pub fn panel_seconds(
        &self,
        kind: Kind,
        [order, width]: [usize; 2],
        work: PanelWork,
        rows: usize,
        form: PanelForm,
    ) -> f64 {
        /// A GPU's memory takes in a byte for so many operations in f64.
        const GPU_BALANCE: f64 = 32.0;
        let (rates, on_gpus) = (&self.rates, matches!(form, PanelForm::OnGpus));
        let width = if work.is_triangle { width.div_ceil(2) } else { width };
        let operations = work.operations[usize::from(matches!(form, PanelForm::InPlace { .. }))];
        let [ranks, nodes, order, width, rows] =
            [self.ranks(), self.nodes.count(), order, width, rows].map(|it| it as f64);
        let moving = |[copied, node_words]: [f64; 2]| {
            let cost = Cost { copied, rank_words: copied, node_words, overlap: Overlap::None, ..Cost::default() };
            self.price(kind, &cost).seconds - self.price(kind, &Cost::default()).seconds
        };
        untrapped(|| {
            let [on_cores, term] = [false, on_gpus].map(|on_gpu| rates.term_seconds(kind, on_gpu));
            let gpu_feed = 2.0 / (GPU_BALANCE * rates.term_seconds(Kind::F64, true));
            let feed = if on_gpus { gpu_feed } else { rates.feed * rates.threads };
            let (block, panel) = (rows * rows, rows * width);
            let diagonal = |hops: f64| match work.factorises {
                true => moving([hops * block; 2]) + 0.5 * rows * block * on_cores,
                false => moving([0.5 * block; 2]),
            };
            // What holds up the next panel: this one's diagonal block, its own moves and its solve.
            let (chain, solvers) = match form {
                PanelForm::Streaming => (0.0, ranks),
                PanelForm::Spread | PanelForm::OnGpus => {
                    let spreading = if ranks > 1.0 { moving([2.0 * panel / ranks, panel / nodes]) } else { 0.0 };
                    (diagonal(3.0) + spreading, ranks)
                }
                // Two panels are under way at a time, from different nodes.
                PanelForm::InPlace { holders, senders, readers } => {
                    let crowding = 0.5 * (readers - 1) as f64 * (1.0 / senders as f64 - 1.0 / nodes);
                    (diagonal(1.0) + moving([0.0, crowding * panel]), holders as f64)
                }
            };
            let fixed = operations as f64 * self.operation_seconds(on_gpus);
            let fed = 0.5 * order * width / ranks * kind.bytes() as f64 / feed;
            let first = if matches!(form, PanelForm::Streaming) { 0.0 } else { self.spreading_seconds(kind, panel) };
            first + order / rows * (fixed + chain + fed + 0.5 * rows * panel / solvers * term)
        })
    }
}
