//! The public face of a [`Machine`], and the three ways to a plan: by formula, by recipe and by search.

use super::division::{Division, Nest};
use super::machine::{Budget, Machine};
use super::placement::{Dealer, Placement};
use super::problem::Problem;
use super::rates::{Rates, Source};
use super::recipe::{Forced, Recipe, Strategy};
use super::search::{SEARCH_LIMIT, search};
use super::split::Order;
use super::{Plan, formula, native};
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::{Layout, MAX_RANKS};
use crate::data::nodes::Nodes;
use crate::data::scalar::{Kind, Op};

/// A product that should take less than this many seconds is planned by formula, in one step.
/// The limit rises with the ranks, as the least that a search costs does.
const SMALL: f64 = 1e-3;
const SMALL_PER_RANK: f64 = 0.2e-6;
/// The memory of a GPU of which nothing is known.
const CARD_BYTES: usize = 80 << 30;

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
    ranks: usize,
    ranks_per_node: usize,
    network: Option<u64>,
    threads: usize,
    gpus_per_node: Option<usize>,
    budget: Budget,
    recipe: Option<Recipe>,
}

impl Planner {
    /// `ranks` ranks with one core each, each on a node of its own, and no limit on memory.
    pub fn new(ranks: usize) -> Planner {
        let budget = Budget { host: isize::MAX as usize, device: None };
        Planner { ranks, ranks_per_node: 1, network: None, threads: 1, gpus_per_node: None, budget, recipe: None }
    }

    /// Puts the ranks on nodes of this size, one node after another. The last may stay short.
    #[must_use]
    pub fn ranks_per_node(self, ranks: usize) -> Planner {
        Planner { ranks_per_node: ranks, ..self }
    }

    /// Sets the rate of each node's link, in bytes per second each way.
    #[must_use]
    pub fn network(self, bytes_per_second: u64) -> Planner {
        Planner { network: Some(bytes_per_second.max(1)), ..self }
    }

    /// Limits each rank's workspace.
    #[must_use]
    pub fn max_memory(self, bytes: usize) -> Planner {
        Planner { budget: Budget { host: bytes.min(isize::MAX as usize), ..self.budget }, ..self }
    }

    /// Sets the threads of each rank.
    #[must_use]
    pub fn threads(self, threads: usize) -> Planner {
        Planner { threads: threads.max(1), ..self }
    }

    /// Plans for nodes with this many GPUs. The ranks on one card share its arithmetic, its link and its memory.
    /// Unless [`Planner::gpu_memory`] says otherwise, they together take half of a card of 80 GiB.
    #[must_use]
    pub fn gpus_per_node(self, gpus: usize) -> Planner {
        Planner { gpus_per_node: Some(gpus), ..self }
    }

    /// Plans for ranks that each multiply on a GPU, in at most `bytes` of its memory. Without
    /// [`Planner::gpus_per_node`], each has a card of its own.
    #[must_use]
    pub fn gpu_memory(self, bytes: usize) -> Planner {
        Planner { budget: Budget { device: Some(bytes), ..self.budget }, ..self }
    }

    /// Fixes the plan, or its grid.
    #[must_use]
    pub fn force(self, recipe: Recipe) -> Planner {
        Planner { recipe: Some(recipe), ..self }
    }

    /// The plan that should make the slowest rank finish first.
    pub fn plan(&self, problem: &Problem) -> Result<Plan> {
        let machine = self.machine()?;
        problem.check_fits(self.ranks)?;
        machine.plan(problem)
    }

    /// The plan for a product of `[m, n, k]` in the layouts that suit it best on these nodes.
    pub fn plan_native(&self, kind: Kind, sizes: [usize; 3]) -> Result<Plan> {
        let mut machine = self.machine()?;
        let ([a, b, c], grid) = machine.native(PerDim(sizes))?;
        let problem = Problem::new(kind, (&a, Op::Plain), (&b, Op::Plain), &c)?;
        match machine.recipe.get_or_insert(Recipe(Forced::Grid(grid))).0 {
            // Native layouts fit every order of the dimensions, so without teams only the blocks are left to choose.
            Forced::Grid(_) if machine.nodes.team_sizes().is_empty() => search(&machine, &problem, Some(grid), 0.0),
            _ => machine.plan(&problem),
        }
    }

    pub(crate) fn machine(&self) -> Result<Machine> {
        let gpus = self.gpus_per_node.unwrap_or(1);
        for (name, count) in [("ranks", self.ranks), ("ranks_per_node", self.ranks_per_node), ("gpus_per_node", gpus)] {
            if !(1..=MAX_RANKS).contains(&count) {
                return Err(Error::argument(name, format!("{count} is not within 1 to {MAX_RANKS}")));
            }
        }
        let Planner { threads, network, mut budget, recipe, .. } = *self;
        let nodes = Nodes::even(self.ranks, self.ranks_per_node);
        let mut rates = Rates::new(nodes.largest(), threads, network.map(|rate| (rate, Source::Given)));
        if self.gpus_per_node.is_some() {
            let sharers = nodes.largest().div_ceil(gpus);
            rates.share_gpu(None, sharers);
            budget.device.get_or_insert(CARD_BYTES / 2 / sharers);
        }
        Ok(Machine { nodes, rates, budget, recipe })
    }
}

impl Machine {
    /// The plan of a problem that fits these ranks.
    pub fn plan(&self, problem: &Problem) -> Result<Plan> {
        self.plan_by_formula(problem).map_or_else(|| self.plan_in_full(problem), Ok)
    }

    /// Whether the ranks could pack and unpack this many elements well within the time of a small product.
    #[inline]
    pub(super) fn is_quick_to_copy(&self, kind: Kind, elements: f64) -> bool {
        4.0 * elements * (kind.bytes() as f64) < SMALL * self.rates.copy * self.ranks() as f64
    }

    /// The plan of a product that is too small to repay a search. It allocates nothing.
    #[inline]
    pub fn plan_by_formula(&self, problem: &Problem) -> Option<Plan> {
        let (seconds, still) = formula::stationary(self, problem).reduce(|a, b| if b.0 < a.0 { b } else { a })?;
        let small = seconds < SMALL + SMALL_PER_RANK * self.ranks() as f64;
        if self.recipe.is_some() || !(small || self.ranks() == 1 && self.budget.device.is_none()) {
            return None;
        }
        let (shape, placement) = (formula::stationary_shape(problem, still), Placement::Stationary(still));
        let mut division =
            Division::new(problem, shape, self.has_gpus(), |x, dim| Order::new(problem.axis(x, dim).clone()));
        division.settle(problem, || shape.grid.range().map(|brick| (brick, placement.rank(problem, brick))));
        let mut plan = Plan::new(self, problem, division, placement, Nest::ONE_STEP);
        plan.is_small = small;
        (plan.workspace <= self.budget.for_workspace() && plan.fits_device().is_ok()).then_some(plan)
    }

    fn plan_in_full(&self, problem: &Problem) -> Result<Plan> {
        self.check_recipe()?;
        let Some(Recipe(Forced::All(Strategy { shape, relays, nest }))) = self.recipe else {
            return search(self, problem, self.recipe.map(|recipe| PerDim(recipe.grid())), SEARCH_LIMIT);
        };
        let dealer = Dealer::new(problem, &self.nodes, shape.team);
        let (mut division, placement) =
            (Division::new(problem, shape, self.has_gpus(), |x, dim| dealer.order(x, dim)), dealer.placement(&shape));
        division.settle(problem, || shape.grid.range().map(|brick| (brick, placement.rank(problem, brick))));
        division.relays = PerOperand::new(|x: Operand| relays[x].min(shape.grid[x.across()]));
        let plan = Plan::new(self, problem, division, placement, nest);
        if plan.workspace > self.budget.host {
            return Err(Error::Budget { needed: plan.workspace, allowed: self.budget.host });
        }
        plan.fits_device().map(|()| plan)
    }

    fn check_recipe(&self) -> Result<()> {
        let Some(recipe) = self.recipe else { return Ok(()) };
        let ([m, n, k], ranks) = (recipe.grid(), self.ranks());
        let needed = recipe.shape().map_or(m * n * k, |shape| shape.outer().product().saturating_mul(shape.team));
        if needed > ranks {
            return Err(Error::argument(
                "plan",
                format!("the grid {m}x{n}x{k} needs {needed} ranks, but there are {ranks}"),
            ));
        }
        Ok(())
    }

    /// The layouts of A, B and C in which their product moves least, and its grid.
    pub fn native(&self, size: PerDim<usize>) -> Result<([Layout; 3], PerDim<usize>)> {
        self.check_recipe()?;
        native::layouts(size, &self.nodes, self.recipe)
    }
}

impl Layout {
    /// The layouts of A (m × k), B (k × n) and C (m × n) that make their product on `ranks` ranks move least.
    /// Each rank has at most one local block of each. [`Context::native_layouts`](crate::Context::native_layouts)
    /// also takes nodes into account.
    pub fn native(m: usize, n: usize, k: usize, ranks: usize) -> Result<[Layout; 3]> {
        Ok(Planner::new(ranks).machine()?.native(PerDim([m, n, k]))?.0)
    }
}
