//! Chooses how a product is split over nodes and ranks. Needs no MPI.
//!
//! A plan depends only on its [`Machine`] and [`Problem`], which all ranks share, so every rank
//! arrives at the same one by itself.
#![forbid(unsafe_code)]

mod arena;
mod bounds;
mod buffers;
mod card;
mod cluster;
mod cost;
mod division;
mod estimate;
mod formula;
mod grids;
mod machine;
mod moves;
mod native;
mod nest;
pub(crate) mod offload;
mod placement;
mod planner;
mod price;
mod problem;
mod rates;
mod recipe;
mod report;
mod search;
mod split;
mod steps;
#[cfg(test)]
mod tests;
mod traffic;
mod transfer;

use std::sync::OnceLock;

pub(crate) use arena::{Arena, Home, Place, Site};
pub(crate) use buffers::{ALIGN, Buffers, CORNER};
pub(crate) use division::{Brick, Division, MAX_DEPTH, Nest};
pub(crate) use machine::{Budget, Machine};
pub(crate) use moves::{Moves, PanelForm, PanelWork};
use placement::Placement;
pub use planner::Planner;
pub(crate) use price::POLL_FLOPS;
pub use price::Prediction;
pub use problem::Problem;
pub use rates::{Rate, Rates, Source};
pub use recipe::Recipe;
use recipe::{Forced, Strategy};
pub(crate) use split::{Order, Split};
pub(crate) use steps::Tile;
pub use traffic::Traffic;
pub(crate) use transfer::{TRANSFER_DEPTH, Tiling, Transfer};

use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::traps::untrapped;

/// How one product is split over the ranks, and how each rank walks its brick. It prints as a short report.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) problem: Problem,
    pub(crate) machine: Machine,
    pub(crate) division: Division,
    placement: Placement,
    pub(crate) nest: Nest,
    pub(crate) buffers: PerOperand<Buffers>,
    /// The product is too short to be worth a search, or a look at the clock.
    pub(crate) is_small: bool,
    workspace: usize,
    tally: OnceLock<Box<traffic::Tally>>,
}

impl Plan {
    #[inline(always)]
    fn new(machine: &Machine, problem: &Problem, mut division: Division, placement: Placement, nest: Nest) -> Plan {
        let cuts = division.cuts(&nest);
        let buffers = PerOperand::new(|x| division.buffers(x, &cuts, &nest));
        Dim::ALL.into_iter().for_each(|dim| division.splits[dim].blocks = nest.blocks[dim]);
        let (problem, machine, workspace) = (problem.clone(), machine.clone(), division.workspace(&cuts, &buffers));
        Plan {
            problem,
            machine,
            division,
            placement,
            nest,
            buffers,
            is_small: false,
            workspace,
            tally: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn is_for_gpus(&self) -> bool {
        self.division.for_gpus
    }

    /// The GPU memory that its tiles need.
    pub(crate) fn device_bytes(&self) -> usize {
        offload::device_bytes(self.problem.kind, PerDim(self.block()))
    }

    fn fits_device(&self) -> Result<()> {
        let Some(device) = self.machine.budget.device else { return Ok(()) };
        match self.device_bytes() {
            needed if needed > device => Err(Error::Device(format!(
                "the plan's tiles need {needed} bytes of GPU memory, but {device} are available"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn rank_of(&self, brick: Brick) -> usize {
        self.placement.rank(&self.problem, brick)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of::<Plan>() + self.placement.heap_bytes()
    }

    /// The product that this plan is for.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The number of ranks, idle ones included.
    pub fn ranks(&self) -> usize {
        self.machine.ranks()
    }

    /// The number of nodes.
    pub fn nodes(&self) -> usize {
        self.machine.nodes.count()
    }

    /// The node of a rank. Nodes are numbered in the order of their lowest ranks.
    pub fn node_of(&self, rank: usize) -> Option<usize> {
        (rank < self.ranks()).then(|| self.machine.nodes.of(rank))
    }

    /// The parts of m, n and k. Their product is the number of ranks that multiply.
    pub fn grid(&self) -> [usize; 3] {
        self.division.shape.grid.0
    }

    /// The block of the grid that the ranks of one node take; `[1, 1, 1]` if the plan ignores nodes.
    pub fn grid_per_node(&self) -> [usize; 3] {
        self.division.shape.inner.0
    }

    /// The part of m, n and k that a rank multiplies; `None` if it is idle.
    pub fn brick_of(&self, rank: usize) -> Option<[usize; 3]> {
        self.placement.brick(&self.problem, rank).map(|brick| brick.0)
    }

    /// The size of the largest brick along m, n and k.
    pub fn brick(&self) -> [usize; 3] {
        self.division.brick().0
    }

    /// No local GEMM is larger than this along m, n and k.
    pub fn block(&self) -> [usize; 3] {
        self.division.cuts(&self.nest).0.map(|cut| cut.longest)
    }

    /// The local GEMM calls of one rank.
    pub fn steps(&self) -> usize {
        self.nest.steps()
    }

    /// For A, B and C: how many ranks that need the same tile pass slices of it to each other; 1 if it goes directly.
    pub fn relays(&self) -> [usize; 3] {
        self.division.relays.0
    }

    /// The workspace that each rank holds while the plan runs.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    /// The bytes per second of a node's link that the plan assumes.
    pub fn network_rate(&self) -> f64 {
        self.machine.link_rate()
    }

    /// All that the plan assumes of the machine.
    pub fn rates(&self) -> &Rates {
        &self.machine.rates
    }

    /// The time that the planner's model gives for this plan's exact traffic.
    pub fn prediction(&self) -> Prediction {
        let (division, cuts) = (&self.division, self.division.cuts(&self.nest));
        let cost = || division.cost(&self.machine, &self.load(), &self.nest, &cuts, &self.buffers);
        untrapped(|| self.machine.price(self.problem.kind, &cost()))
    }

    /// The fewest bytes of A, B and C that some rank must touch, however the product is split evenly.
    pub fn bound_bytes(&self) -> f64 {
        bounds::words_touched(self.problem.sizes(), self.ranks()) * self.problem.kind.bytes() as f64
    }

    /// The same for some node.
    pub fn node_bound_bytes(&self) -> f64 {
        bounds::words_touched(self.problem.sizes(), self.nodes()) * self.problem.kind.bytes() as f64
    }

    /// The elements of A, B and C that the largest brick touches, over the least that any split of
    /// this product allows. The caller's layouts or a tight budget can put 1 out of reach.
    pub fn ratio_to_bound(&self) -> f64 {
        let (bound, brick) = (bounds::words_touched(self.problem.sizes(), self.ranks()), self.division.brick().real());
        // What has to be fetched again counts again.
        let again = |x: Operand| {
            let passes = self.division.passes(&self.nest, x);
            (passes > 1).then(|| (passes - 1) as f64 * self.load().rank[x].received)
        };
        let touched = |x: Operand| brick.face(x) + again(x).unwrap_or(0.0);
        if bound > 0.0 { Operand::ALL.map(touched).iter().sum::<f64>() / bound } else { 1.0 }
    }

    /// All of this plan's choices, as text that [`Planner::force`] and `COGEMM_PLAN` take.
    pub fn recipe(&self) -> Recipe {
        Recipe(Forced::All(Strategy { shape: self.division.shape, relays: self.division.relays, nest: self.nest }))
    }
}
