//! The machine that a plan is made for. All ranks of a context have the same.

use super::buffers::ALIGN;
use super::rates::Rates;
use super::recipe::Recipe;
use crate::data::error::Error;
use crate::data::nodes::Nodes;

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub nodes: Nodes,
    pub rates: Rates,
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

/// A schedule's index tables and its window get this share of a budget, up to the size below.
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

    /// A budget that leaves at most this much for the workspace, and nearly that.
    pub fn with_workspace(self, bytes: usize) -> Budget {
        Budget { host: bytes + ALIGN + (bytes / (TABLE_SHARE - 1)).min(MOST_TABLE_BYTES), ..self }
    }

    /// The error for a call that needs this much workspace.
    pub fn too_small(&self, workspace: usize) -> Error {
        let needed = workspace.saturating_add(ALIGN);
        let tables = needed.div_ceil(TABLE_SHARE - 1).min(MOST_TABLE_BYTES);
        Error::Budget { needed: needed.saturating_add(tables), allowed: self.host }
    }
}

impl Machine {
    pub fn ranks(&self) -> usize {
        self.nodes.ranks()
    }

    #[inline]
    pub fn has_gpus(&self) -> bool {
        self.budget.device.is_some()
    }

    /// Whether a rank drives its messages between nodes while its workers or its GPU multiply.
    pub fn polls_beside(&self) -> bool {
        self.nodes.count() > 1 && (self.rates.threads > 1.0 || self.has_gpus())
    }

    pub fn link_rate(&self) -> f64 {
        self.rates.link(self.has_gpus())
    }
}
