//! The options that describe the machine, apart from its count of ranks.

use cogemm::{Options, Planner};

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
        Ok(self.gpu_memory.map_or(planner, |bytes| planner.gpu_memory(bytes)))
    }
}
