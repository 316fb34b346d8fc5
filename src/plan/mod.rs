//! Chooses how a product is split over ranks. Needs no MPI.
//!
//! A plan depends only on its [`Planner`] and [`Problem`], which all ranks share, so every rank
//! arrives at the same one by itself.
#![forbid(unsafe_code)]

mod bounds;
mod buffers;
mod cost;
mod division;
mod load;
mod native;
mod nest;
pub(crate) mod offload;
mod placement;
mod problem;
mod report;
mod search;
mod split;
mod strategy;
mod traffic;

pub(crate) use buffers::{ALIGN, Buffers};
pub(crate) use cost::Rates;
use division::Division;
pub(crate) use placement::Brick;
use placement::Placement;
pub use problem::Problem;
pub(crate) use problem::{DIMS, Dim, K, Operand};
pub(crate) use split::Split;
pub use strategy::Recipe;
use strategy::{Forced, Strategy};
pub(crate) use strategy::{MAX_DEPTH, Nest};
pub use traffic::Traffic;

use crate::error::{Error, Result};
use crate::layout::MAX_RANKS;
use crate::scalar::{Kind, Op};

/// The machine that plans are made for.
///
/// ```
/// use cogemm::{Kind, Planner};
///
/// let plan = Planner::new(97).max_memory(1 << 30).plan_native(Kind::F64, [50_000; 3])?;
/// assert_eq!(plan.grid().iter().product::<usize>(), 96);
/// assert!(plan.workspace_bytes() <= 1 << 30);
/// # Ok::<(), cogemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Planner {
    pub(crate) ranks: usize,
    pub(crate) budget: usize,
    pub(crate) threads: usize,
    /// All ranks share one node's memory.
    pub(crate) one_node: bool,
    pub(crate) device: Option<usize>,
    pub(crate) recipe: Option<Recipe>,
}

impl Planner {
    /// `ranks` ranks with one core each and no limit on memory.
    pub fn new(ranks: usize) -> Planner {
        Planner { ranks, budget: isize::MAX as usize, threads: 1, one_node: false, device: None, recipe: None }
    }

    /// Limits each rank's workspace.
    #[must_use]
    pub fn max_memory(self, bytes: usize) -> Planner {
        Planner { budget: bytes.min(isize::MAX as usize), ..self }
    }

    /// Sets the threads of each rank.
    #[must_use]
    pub fn threads(self, threads: usize) -> Planner {
        Planner { threads: threads.max(1), ..self }
    }

    /// Plans for ranks that each multiply on a GPU, in at most `bytes` of its memory.
    #[must_use]
    pub fn gpu_memory(self, bytes: usize) -> Planner {
        Planner { device: Some(bytes), ..self }
    }

    /// Fixes the plan, or its grid.
    #[must_use]
    pub fn force(self, recipe: Recipe) -> Planner {
        Planner { recipe: Some(recipe), ..self }
    }

    /// The plan that should make the slowest rank finish first.
    pub fn plan(&self, problem: &Problem) -> Result<Plan> {
        self.check()?;
        problem.check_fits(self.ranks)?;
        search::search(self, problem, search::SEARCH_LIMIT)
    }

    /// The plan for a product of `[m, n, k]` in the layouts of [`Layout::native`](crate::Layout::native).
    pub fn plan_native(&self, kind: Kind, sizes: [usize; 3]) -> Result<Plan> {
        self.check()?;
        let best = native::grid(sizes, self.ranks)?;
        let recipe = self.recipe.unwrap_or(Recipe(Forced::Grid(best)));
        let [a, b, c] = native::layouts(sizes, recipe.grid())?;
        // Native layouts fit every order of the axes, so there is nothing to search for but the blocks.
        search::search(&self.force(recipe), &Problem::new(kind, (&a, Op::Plain), (&b, Op::Plain), &c)?, 0.0)
    }

    fn check(&self) -> Result<()> {
        if !(1..=MAX_RANKS).contains(&self.ranks) {
            return Err(Error::argument("ranks", format!("{} is not within 1 to {MAX_RANKS}", self.ranks)));
        }
        match self.recipe.map(|recipe| recipe.grid()) {
            Some([m, n, k]) if m * n * k > self.ranks => Err(Error::argument(
                "plan",
                format!("the grid {m}x{n}x{k} needs {} ranks, but there are {}", m * n * k, self.ranks),
            )),
            _ => Ok(()),
        }
    }

    fn rates(&self, kind: Kind) -> Rates {
        let cpu = Rates::cpu(kind, self.threads);
        let cpu = if self.one_node { cpu.on_one_node() } else { cpu };
        if self.device.is_some() { offload::rates(kind, cpu.with_large_tiles()) } else { cpu }
    }

    fn lag(&self) -> usize {
        if self.device.is_some() { offload::LAG } else { 0 }
    }

    /// Checks a plan that was not searched for against the budgets.
    fn admit(&self, plan: Plan) -> Result<Plan> {
        let on_device = offload::device_bytes(plan.problem.kind, plan.block());
        match self.device {
            _ if plan.workspace > self.budget => Err(Error::Budget { needed: plan.workspace, allowed: self.budget }),
            Some(device) if on_device > device => Err(Error::Device(format!(
                "the plan's tiles need {on_device} bytes of GPU memory, but {device} are available"
            ))),
            _ => Ok(plan),
        }
    }
}

/// How one product is split over the ranks, and how each rank walks its brick. It prints as a short report.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) problem: Problem,
    pub(crate) ranks: usize,
    pub(crate) strategy: Strategy,
    pub(crate) splits: [Split; 3],
    pub(crate) placement: Placement,
    pub(crate) buffers: [Buffers; 3],
    pub(crate) lag: usize,
    /// It was found without a search.
    pub(crate) by_formula: bool,
    workspace: usize,
}

impl Plan {
    fn new(planner: &Planner, division: Division, staged: [bool; 3], nest: Nest) -> Plan {
        let problem = division.problem;
        // Relays of a replicated input would gain nothing: its readers are already spread over the copies.
        let staged = Operand::ALL
            .map(|operand| staged[operand] && (operand == Operand::C || !division.fits[operand].replicated));
        let (cuts, lag) = (DIMS.map(|dim| division.cut(dim, nest.blocks[dim])), planner.lag());
        let buffers = Operand::ALL.map(|operand| division.buffers(operand, &cuts, &nest, staged[operand], lag));
        let Division { shape, mut splits, placement, .. } = division;
        splits.iter_mut().zip(nest.blocks).for_each(|(split, blocks)| split.blocks = blocks);
        let workspace = buffers::total(&buffers);
        Plan {
            problem: problem.clone(),
            ranks: planner.ranks,
            strategy: Strategy { shape, staged, nest },
            splits,
            placement,
            buffers,
            lag,
            by_formula: false,
            workspace,
        }
    }

    /// The product that this plan is for.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }

    /// The number of ranks, idle ones included.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// The parts of m, n and k. Their product is the number of ranks that multiply.
    pub fn grid(&self) -> [usize; 3] {
        self.strategy.shape.grid
    }

    /// The part of m, n and k that a rank multiplies; `None` if it is idle.
    pub fn brick_of(&self, rank: usize) -> Option<[usize; 3]> {
        self.placement.brick(rank)
    }

    /// The size of the largest brick along m, n and k.
    pub fn brick(&self) -> [usize; 3] {
        DIMS.map(|dim| self.splits[dim].longest_part)
    }

    /// No local GEMM is larger than this along m, n and k.
    pub fn block(&self) -> [usize; 3] {
        DIMS.map(|dim| self.splits[dim].longest_block(self.splits[dim].blocks))
    }

    /// The local GEMM calls of one rank.
    pub fn steps(&self) -> usize {
        self.strategy.nest.steps()
    }

    /// Whether A, B and C are relayed by the ranks that share them, rather than sent directly.
    pub fn staged(&self) -> [bool; 3] {
        self.strategy.staged
    }

    /// The workspace that each rank holds while the plan runs: its peak memory besides the matrices.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace
    }

    /// The fewest bytes of A, B and C that some rank must touch, however the product is split evenly.
    pub fn bound_bytes(&self) -> f64 {
        bounds::words_touched(self.problem.sizes(), self.ranks) * self.problem.kind.bytes() as f64
    }

    /// The elements of A, B and C that the largest brick touches, over the least that any split of
    /// this product allows. The caller's layouts or a tight budget can put 1 out of reach.
    pub fn ratio_to_bound(&self) -> f64 {
        let bound = bounds::words_touched(self.problem.sizes(), self.ranks);
        let brick = self.brick().map(|size| size as f64);
        let touched = |operand: Operand| {
            let passes = if self.buffers[operand].lanes > 0 { self.strategy.nest.passes(operand) } else { 1 };
            self.problem.dims(operand).iter().fold(passes as f64, |words, &dim| words * brick[dim])
        };
        if bound > 0.0 { Operand::ALL.map(touched).iter().sum::<f64>() / bound } else { 1.0 }
    }

    /// All of this plan's choices, as text that [`Planner::force`] and `COGEMM_PLAN` take.
    pub fn recipe(&self) -> Recipe {
        Recipe(Forced::All(self.strategy))
    }
}
