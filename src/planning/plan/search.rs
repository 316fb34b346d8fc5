//! Spends a small share of a product's time on finding its plan: estimates promising shapes, varies the best of
//! them one choice at a time, and then chooses blocks for the best few.

use super::cost::{Cost, Flow, Load};
use super::division::{Division, Shape};
use super::formula::{self, natural_order};
use super::grids::{self, Candidate, Family};
use super::machine::Machine;
use super::nest::{self, Choice};
use super::placement::Dealer;
use super::problem::Problem;
use super::{Plan, offload};
use crate::data::dims::{Dim, Operand, PerDim};
use crate::data::error::{Error, Result};
use crate::data::traps::untrapped;

/// The share of a product's time that the search may take, and its limit in seconds.
const SEARCH_SHARE: f64 = 0.02;
pub(super) const SEARCH_LIMIT: f64 = 4e-3;
/// Where a rank polls beside its products, a shape's floor says less of its time. For a long product the limit is then
/// this many times as high, and the share as many times lower.
const LONGER: f64 = 5.0;
/// However short the product, this many shapes are estimated.
const FEWEST_SHAPES: usize = 4;
/// How many grids are kept by each of their two prices, and how many of them go first.
const GRIDS: usize = 24;
const FIRST_GRIDS: usize = 4;
/// A shape's nest is refined if it is within this factor of the fastest.
const WORTH_REFINING: f64 = 1.1;
/// Plans within this factor of the fastest are told apart by their bytes.
const NEAR_TIE: f64 = 1.02;
/// Links and memory are shared, and may be slower than assumed. So a plan may be this much slower than the fastest
/// if it is thrifty. Across nodes, both margins shrink as the link's rate is better known.
const THRIFT: f64 = 1.045;
/// The share of the bytes that a thrifty plan saves: within a node, and on a link that is mostly idle.
/// On a busier link less is enough, down to what stands out from the error of an estimate.
const SAVING: [f64; 2] = [0.5, 0.2];

struct Weighed {
    /// No nest makes it faster than this.
    floor: f64,
    division: Division,
    load: Load,
    family: Family,
}

struct Search<'a> {
    machine: &'a Machine,
    problem: &'a Problem,
    forced: Option<PerDim<usize>>,
    dealers: Vec<Dealer<'a>>,
    weighed: Vec<Weighed>,
    /// The family and the floor of each shape that has been varied.
    varied: Vec<(Family, f64)>,
    /// The least floor so far.
    best: f64,
    /// In seconds. The search's own time is modelled, not measured, because all ranks must stop at the same place.
    spent: f64,
    limit: f64,
}

/// `limit` caps the seconds spent. With a `forced` grid, only the other choices are searched.
pub(super) fn search(machine: &Machine, problem: &Problem, forced: Option<PerDim<usize>>, limit: f64) -> Result<Plan> {
    // The compiler may divide before it has tested the divisor, and a host that traps must not notice.
    untrapped(|| search_untrapped(machine, problem, forced, limit))
}

fn search_untrapped(machine: &Machine, problem: &Problem, forced: Option<PerDim<usize>>, limit: f64) -> Result<Plan> {
    let mut dealers: Vec<Dealer> =
        machine.nodes.team_sizes().into_iter().map(|team| Dealer::new(problem, &machine.nodes, team)).collect();
    let mut candidates: Vec<Candidate> =
        dealers.iter().flat_map(|it| grids::candidates(machine, problem, it, forced)).collect();
    // Teams that are whole nodes can express all that single ranks can, and are estimated better.
    if candidates.is_empty() || machine.nodes.count() * machine.nodes.largest() > machine.ranks() {
        dealers.push(Dealer::new(problem, &machine.nodes, 1));
        candidates.extend(grids::candidates(machine, problem, &dealers[dealers.len() - 1], forced));
    }
    // The formulas for grids do not know that an operand which stays in place is neither copied nor reduced.
    let in_place = |(seconds, x)| {
        dealers.iter().filter_map(move |it| Some((seconds, grids::stationary_in_teams(problem, it, x)?)))
    };
    let mut still: Vec<(f64, Shape)> = formula::stationary(machine, problem).flat_map(in_place).collect();
    still.retain(|it| forced.is_none_or(|grid| grid == it.1.grid));
    still.sort_by(|a, b| a.0.total_cmp(&b.0));
    let twins: Vec<Shape> =
        dealers.iter().filter(|_| problem.is_gram && forced.is_none()).map(|it| cutting_only_k(problem, it)).collect();
    // The best grid within its teams stands for each family at first.
    let (shortlist, mut candidates, mut siblings) =
        (grids::shortlist(candidates, GRIDS), Vec::<Candidate>::new(), Vec::new());
    for new in shortlist {
        if candidates.iter().any(|old| old.family() == new.family()) { &mut siblings } else { &mut candidates }
            .push(new);
    }
    let mut search = Search {
        machine,
        problem,
        forced,
        dealers,
        weighed: Vec::new(),
        varied: Vec::new(),
        best: f64::INFINITY,
        spent: 0.0,
        limit,
    };

    twins.into_iter().for_each(|shape| search.offer(shape, 0.35));
    let (first, later) = candidates.split_at(candidates.len().min(FIRST_GRIDS));
    for (wave, still) in [(first, &still[..still.len().min(1)]), (later, &still[still.len().min(1)..])] {
        still.iter().for_each(|it| search.offer(it.1, 0.35));
        for (number, candidate) in (0..6).flat_map(|number| wave.iter().map(move |candidate| (number, candidate))) {
            if candidate.seconds[0] < search.best * NEAR_TIE {
                search.offer(variant(problem, candidate, number), 0.35);
            }
        }
    }
    while search.spent < 0.7 * search.allowance() && search.vary_best(&siblings) {}
    search.finish()
}

impl Search<'_> {
    fn dealer(&self, shape: &Shape) -> &Dealer<'_> {
        self.dealers.iter().find(|dealer| dealer.team == shape.team).expect("shapes come from the dealers")
    }

    fn allowance(&self) -> f64 {
        let usual = (self.best * SEARCH_SHARE).min(self.limit);
        let longer = (self.best * SEARCH_SHARE / LONGER).min(self.limit * LONGER);
        if self.machine.polls_beside() { usual.max(longer) } else { usual }
    }

    /// Estimates a shape, if it is new and less than `share` of the allowance is spent.
    fn offer(&mut self, shape: Shape, share: f64) {
        let affordable = self.spent < share * self.allowance() || self.weighed.len() < FEWEST_SHAPES;
        if affordable && self.weighed.iter().all(|it| it.division.shape != shape) {
            let (weighed, seconds) = self.weigh(shape);
            (self.best, self.spent) = (self.best.min(weighed.floor), self.spent + seconds);
            self.weighed.push(weighed);
        }
    }

    fn weigh(&self, shape: Shape) -> (Weighed, f64) {
        let (dealer, ranks) = (self.dealer(&shape), self.machine.ranks());
        let mut division = Division::new(self.problem, shape, self.machine.has_gpus(), |x, dim| dealer.order(x, dim));
        let (load, effort) = division.estimate(self.problem, self.machine, dealer);
        let cost = Cost::floor(self.machine, &division, &load);
        let seconds = 3e-6 + 40e-9 * effort as f64 + 4e-9 * (ranks / shape.team) as f64;
        (
            Weighed {
                floor: self.machine.price(division.kind, &cost).seconds,
                division,
                load,
                family: (shape.team, shape.outer()),
            },
            seconds,
        )
    }

    /// Offers every shape that differs in one choice from the best that is worth varying. False if there is none.
    /// A shape is not, if it is hardly better than a varied one of its family.
    fn vary_best(&mut self, siblings: &[Candidate]) -> bool {
        let is_fresh = |it: &&Weighed| self.varied.iter().all(|old| old.0 != it.family || it.floor * 1.01 < old.1);
        let fresh = self.weighed.iter().filter(|it| it.floor < 1.5 * self.best).filter(is_fresh);
        let Some(best) = fresh.min_by(|a, b| a.floor.total_cmp(&b.floor)) else { return false };
        let (shape, family, floor, problem) = (best.division.shape, best.family, best.floor, self.problem);
        self.varied.push((family, floor));
        if floor < 1.1 * self.best {
            for &Candidate { grid, inner, .. } in siblings.iter().filter(|it| it.family() == family) {
                let aligned = PerDim::new(|dim| match shape.outer()[dim] {
                    1 => is_worth_aligning(problem, shape.order[dim], dim, [1, grid[dim]], true),
                    _ => shape.aligned[dim],
                });
                self.offer(Shape { grid, inner, aligned, ..shape }, 0.7);
            }
        }
        for dim in Dim::ALL {
            if shape.outer()[dim] > 1 && shape.inner[dim] > 1 && self.forced.is_none() {
                self.offer(grids::uncut(self.machine, problem, &shape, dim), 0.7);
            }
            let (mut resorted, mut recut, [first, second]) = (shape, shape, dim.operands());
            resorted.order[dim] = if shape.order[dim] == first { second } else { first };
            recut.aligned[dim] ^= true;
            if shape.grid[dim] > 1 || problem.axis(first, dim) != problem.axis(second, dim) {
                self.offer(resorted, 0.7);
            }
            if shape.grid[dim] > 1 && problem.axis(shape.order[dim], dim).classes() > 1 {
                self.offer(recut, 0.7);
            }
        }
        for (a, b) in [(0, 1), (1, 2), (0, 2)] {
            let mut swapped = shape;
            swapped.nesting.swap(a, b);
            if shape.grid[shape.nesting[a]] > 1 && shape.grid[shape.nesting[b]] > 1 {
                self.offer(swapped, 0.7);
            }
        }
        true
    }

    /// Chooses blocks for the best shapes, and makes the plan of the best of those.
    fn finish(mut self) -> Result<Plan> {
        let (machine, problem) = (self.machine, self.problem);
        let mut weighed = std::mem::take(&mut self.weighed);
        weighed.sort_by(|a, b| a.floor.total_cmp(&b.floor));
        // Shapes that only mirror each other would get the same nest.
        weighed.dedup_by_key(|it| {
            (it.floor, it.division.shape.grid, it.division.shape.inner, it.division.fits.0.map(|fit| fit.follows))
        });
        // Shapes of one grid are much alike, and must not crowd out the other grids.
        let weighed = in_turns(weighed, |it| it.division.shape.grid, |it, turn| it.floor * (1.0 + 0.01 * turn as f64));
        // Uneven classes make uneven blocks, so the last resort under a tight budget is to cut evenly.
        let mut last_resort = Some(Shape { aligned: PerDim([false; 3]), ..weighed[0].division.shape });
        let (mut weighed, mut found) = (weighed.into_iter(), Vec::<(Choice, Division, Load)>::new());
        let (mut fastest, mut least) = (f64::INFINITY, usize::MAX);
        let (is_spread, mut leanest) = (machine.nodes.count() > 1, f64::INFINITY);
        let saves = |words: f64, usual: f64| words < usual * (1.0 - SAVING[usize::from(is_spread)]);
        let doubt = if is_spread { machine.rates.doubt() } else { 1.0 };
        let [tie, thrift] = [NEAR_TIE, THRIFT].map(|factor| 1.0 + (factor - 1.0) * doubt);
        while let Some(Weighed { floor, mut division, load, .. }) =
            weighed.next().or_else(|| last_resort.take().filter(|_| found.is_empty()).map(|shape| self.weigh(shape).0))
        {
            // A shape that moves far less than all before it is looked at even when time is up.
            let words: f64 = if is_spread { &load.node } else { &load.rank }.0.iter().map(Flow::words).sum();
            let is_late = self.spent > self.allowance() && !found.is_empty() && !saves(words, leanest);
            if floor > fastest * thrift || is_late {
                continue;
            }
            leanest = leanest.min(words);
            // A sample can show that an operand travels, but not that it does not.
            if division.fits.0.iter().any(|fit| !fit.travels) {
                let (grid, placement) = (division.shape.grid, self.dealer(&division.shape).placement(&division.shape));
                division.settle(problem, || grid.range().map(|brick| (brick, placement.rank(problem, brick))));
                self.spent += 30e-9 * machine.ranks() as f64;
            }
            let tally = nest::choose(machine, &division, &load);
            (least, self.spent) = (least.min(tally.least), self.spent + 100e-9 * tally.tried as f64);
            fastest = tally.best.map_or(fastest, |choice| choice.score.min(fastest));
            found.extend(tally.best.map(|choice| (choice, division, load)));
        }
        found.sort_by(|a, b| a.0.score.total_cmp(&b.0.score));
        let mut leanest = f64::INFINITY;
        for (choice, division, load) in &mut found {
            let is_due = self.spent < 1.5 * self.allowance() || saves(choice.words, leanest);
            if is_due && choice.score <= fastest * WORTH_REFINING {
                leanest = leanest.min(choice.words);
                let tally = nest::refine(machine, division, load, *choice);
                (*choice, self.spent) = (tally.best.unwrap_or(*choice), self.spent + 100e-9 * tally.tried as f64);
            } else {
                *choice = choice.charged_for_exposure();
            }
        }
        let fastest = found.iter().map(|it| it.0.score).fold(f64::INFINITY, f64::min);
        let usual = found.iter().map(|it| it.0).find(|choice| choice.score == fastest);
        let saving = |usual: Choice| SAVING[usize::from(is_spread)] * (1.0 - usual.link_share.min(0.7));
        let thrifty = |choice: &Choice| usual.is_some_and(|usual| choice.words <= usual.words * (1.0 - saving(usual)));
        found.retain(|it| it.0.score <= fastest * if thrifty(&it.0) { thrift } else { tie });
        // Of near-ties, take the fastest among those that move about the fewest bytes.
        let fewest = found.iter().map(|it| it.0.words).fold(f64::INFINITY, f64::min);
        found.retain(|it| it.0.words <= fewest * 1.02);
        match (found.into_iter().min_by(|a, b| a.0.score.total_cmp(&b.0.score)), machine.budget.device) {
            (Some((choice, division, _)), _) => {
                let placement = self.dealer(&division.shape).placement(&division.shape);
                Ok(Plan::new(machine, problem, division, placement, choice.nest))
            }
            (None, Some(device)) if least == usize::MAX => {
                let needed =
                    offload::device_bytes(problem.kind, PerDim::new(|dim| problem.size()[dim].min(nest::SMALLEST)));
                Err(Error::Device(format!(
                    "the smallest tiles need {needed} bytes of GPU memory, but {device} are available"
                )))
            }
            (None, _) => Err(machine.budget.too_small(least)),
        }
    }
}

/// Sorts by `rank`, which is told how many items of the same `family` came before.
fn in_turns<T, F: PartialEq>(items: Vec<T>, family: impl Fn(&T) -> F, rank: impl Fn(&T, usize) -> f64) -> Vec<T> {
    let families: Vec<F> = items.iter().map(family).collect();
    let turn = |at: usize| families[..at].iter().filter(|&other| *other == families[at]).count();
    let mut ranked: Vec<(f64, T)> = items.into_iter().enumerate().map(|(at, it)| (rank(&it, turn(at)), it)).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|it| it.1).collect()
}

/// The likeliest shapes of a grid. In each, one operand's two dimensions follow its owners and choose their ranks
/// first; the operand with the largest face has the first turn.
fn variant(problem: &Problem, &Candidate { team, grid, inner, .. }: &Candidate, number: usize) -> Shape {
    let (size, outer) = (problem.size(), PerDim::new(|dim| grid[dim] / inner[dim]));
    let mut anchors = Operand::ALL;
    anchors.sort_by_key(|x| (size[x.across()] / outer[x.across()], *x != Operand::C));
    let (anchor, even) = (anchors[number / 2], number % 2 == 1);
    let (across, [rows, cols], mut order) = (anchor.across(), problem.dims(anchor), PerDim([anchor; 3]));
    order[across] = natural_order(problem, across, formula::even_brick(size, grid).real());
    let aligned = PerDim::new(|dim| is_worth_aligning(problem, order[dim], dim, [outer[dim], grid[dim]], even));
    Shape { grid, team, inner, order, aligned, nesting: [rows, cols, across] }
}

/// The shape in which a Gram product needs each tile of A on one rank only. The formulas for grids do not know that.
fn cutting_only_k(problem: &Problem, dealer: &Dealer) -> Shape {
    let [teams, team] = [dealer.teams(), dealer.team];
    let is_aligned = is_worth_aligning(problem, Operand::A, Dim::K, [teams, teams * team], false);
    Shape {
        grid: PerDim([1, 1, teams * team]),
        team,
        inner: PerDim([1, 1, team]),
        order: PerDim([Operand::A, Operand::B, Operand::A]),
        aligned: PerDim([true, true, is_aligned]),
        nesting: [Dim::K, Dim::M, Dim::N],
    }
}

/// Cuts at class boundaries are free if the classes are even, and hopeless if they are far from it.
fn is_worth_aligning(problem: &Problem, order: Operand, dim: Dim, [teams, parts]: [usize; 2], even: bool) -> bool {
    let axis = problem.axis(order, dim);
    let fits = |parts: usize| axis.classes().is_multiple_of(parts) || parts.is_multiple_of(axis.classes());
    let excess = axis.longest_class() as f64 * axis.classes() as f64 / axis.len().max(1) as f64;
    let tolerated = [1.25, 1.002, 2.0][if parts == 1 { 2 } else { usize::from(even) }];
    (fits(parts) || teams > 1 && fits(teams)) && excess < tolerated
}
