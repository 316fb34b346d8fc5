//! The options that describe the machine, apart from its count of ranks.

use cogemm::{Options, Planner};
use serde_json::{Value, json};

use crate::product;

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
pub struct Cluster {
    /// Ranks on each node; they fill one node after another
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = super::rank_count())]
    ranks_per_node: usize,
    /// Rate of each node's link, such as 200Gbit or 12.5GB [default: COGEMM_NETWORK, or else a slow link]
    #[arg(long, value_name = "RATE", value_parser = product::rate)]
    network: Option<u64>,
    /// Plan for this many GPUs on each node, which its ranks share
    #[arg(long, value_name = "COUNT", value_parser = super::rank_count())]
    gpus_per_node: Option<usize>,
    /// Plan for GPUs, using this much device memory per rank
    #[arg(long, value_name = "SIZE", value_parser = product::size)]
    gpu_memory: Option<usize>,
}

impl Cluster {
    /// The rate that the user has given, by option or by setting.
    pub fn network(&self) -> cogemm::Result<Option<u64>> {
        let mut options = Options::default();
        if let (None, Some(text)) = (self.network, std::env::var_os("COGEMM_NETWORK")) {
            options.set("NETWORK", &text.to_string_lossy())?;
        }
        Ok(self.network.or(options.network))
    }

    /// `ranks` ranks of this cluster, each with at most `budget` bytes of workspace.
    pub fn planner(&self, ranks: usize, budget: usize) -> cogemm::Result<Planner> {
        let planner = Planner::new(ranks).ranks_per_node(self.ranks_per_node.min(ranks)).max_memory(budget);
        let planner = self.network()?.map_or(planner, |rate| planner.network(rate));
        let planner = self.gpus_per_node.map_or(planner, |gpus| planner.gpus_per_node(gpus));
        Ok(self.gpu_memory.map_or(planner, |bytes| planner.gpu_memory(bytes)))
    }

    pub fn has_gpus(&self) -> bool {
        self.gpus_per_node.or(self.gpu_memory).is_some()
    }

    /// The GPUs of a job of `ranks` ranks. Unless their count is given, each rank has its own.
    pub fn cards(&self, ranks: usize) -> Option<Cards> {
        let node_ranks = self.ranks_per_node.min(ranks);
        let per_node = self.gpus_per_node.unwrap_or(node_ranks);
        self.has_gpus().then(|| Cards { per_node, sharers: node_ranks.div_ceil(per_node), node_ranks })
    }
}

/// How a node's ranks are spread over its GPUs.
#[derive(Clone, Copy)]
pub struct Cards {
    per_node: usize,
    /// The most ranks on one card.
    sharers: usize,
    node_ranks: usize,
}

impl Cards {
    /// A line of a report.
    pub fn text(self) -> String {
        let most = if self.node_ranks.is_multiple_of(self.per_node) { "" } else { "up to " };
        let sharing = match (self.sharers, self.per_node.saturating_sub(self.node_ranks)) {
            (1, 0) => "each rank has a card of its own".into(),
            (1, idle) => format!("each rank has a card of its own, which leaves {idle} idle; start more ranks"),
            (ranks, _) => format!("{most}{ranks} ranks share a card's arithmetic, link and memory"),
        };
        format!("gpus       {} on each node; {sharing}", self.per_node)
    }

    pub fn json(cards: Option<Cards>) -> Value {
        json!({ "gpus_per_node": cards.map(|it| it.per_node), "ranks_per_gpu": cards.map(|it| it.sharers) })
    }
}
