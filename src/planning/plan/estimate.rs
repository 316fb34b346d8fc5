//! Estimates the [`Load`] of a shape from a sample of its teams and ranks, and picks its relay groups.
//!
//! A team is counted as one rank that owns all its ranks' cells. Small grids are sampled whole.

use std::ops::Range;

use super::cost::{Cost, Flow, Load, Route};
use super::division::{Brick, Division};
use super::machine::Machine;
use super::placement::Dealer;
use super::problem::Problem;
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::index::overlap;

/// With more ranks than this, only the corners of the grid are looked at. Teams are quicker to survey than ranks.
const WHOLE_SAMPLE: usize = 96;
const WHOLE_SAMPLE_IN_TEAMS: usize = 1024;
/// Beyond this many peers for one operand, MPI's state for each connection costs more than the model knows.
const MANY_PEERS: f64 = 100.0;
/// A relay adds a hop and makes ranks wait for each other, so it must save this share of its operand's transfers.
const RELAY_HANDICAP: f64 = 0.05;

/// The elements of one operand that a rank or team needs, that it holds of those, and that it owns in all.
#[derive(Clone, Copy, Debug, Default)]
struct Holding {
    needed: f64,
    held: f64,
    owned: f64,
}

/// Some positions, and for each class that they meet the number of its indices there.
type Shares = (Range<usize>, Vec<(usize, usize)>);

struct Sample<'a> {
    problem: &'a Problem,
    division: &'a Division,
    /// For the sides that do not follow their dimension's order.
    shares: PerOperand<[Vec<Shares>; 2]>,
    /// Counts cells and spans, as a measure of the time spent.
    effort: usize,
}

impl Sample<'_> {
    /// How many of `positions` belong to a class of one side of an operand.
    fn share(&mut self, operand: Operand, side: usize, positions: &Range<usize>, class: usize) -> usize {
        let fit = &self.division.fits[operand];
        let order = &self.division.splits[fit.dims[side]].order;
        if fit.single[side] || fit.follows[side] {
            return if fit.single[side] { positions.len() } else { overlap(&order.positions(class), positions).len() };
        }
        let known = &mut self.shares[operand][side];
        let at = known.iter().position(|shares| shares.0 == *positions).unwrap_or_else(|| {
            let (sizes, walked) = order.shares(positions, &self.problem.layout(operand).axes[side]);
            self.effort += walked;
            known.push((positions.clone(), sizes));
            known.len() - 1
        });
        known[at].1.binary_search_by_key(&class, |size| size.0).map_or(0, |found| known[at].1[found].1)
    }

    /// `ranks` together take the block of `size` bricks at `place`, or are idle.
    fn holding(&mut self, ranks: &[u32], place: Option<Brick>, size: PerDim<usize>) -> PerOperand<Holding> {
        let splits = &self.division.splits;
        let parts = PerDim::new(|dim| {
            place.map_or(0..0, |place| splits[dim].parts_together(place[dim] * size[dim]..(place[dim] + 1) * size[dim]))
        });
        PerOperand::new(|x| {
            let (layout, [rows, cols]) = (self.problem.layout(x), self.division.fits[x].dims.map(|dim| &parts[dim]));
            let mut holding = Holding { needed: rows.len() as f64 * cols.len() as f64, ..Holding::default() };
            for cell in ranks.iter().flat_map(|&rank| layout.cells(rank as usize)) {
                let ([height, width], common) = (layout.cell_shape(cell), self.share(x, 0, rows, cell[0]));
                holding.owned += height as f64 * width as f64;
                holding.held += if common > 0 { common as f64 * self.share(x, 1, cols, cell[1]) as f64 } else { 0.0 };
                self.effort += 1;
            }
            Holding { held: holding.held.min(holding.needed), ..holding }
        })
    }

    /// What a sample of corners may miss: the owner of the first cells, which are the largest, with the largest brick.
    fn worst_case(
        &mut self,
        sampled: &[PerOperand<Holding>],
        owners: PerOperand<&[u32]>,
        size: PerDim<usize>,
    ) -> PerOperand<Holding> {
        let (brick, lens) = (self.division.brick(), self.problem.size());
        let extent = PerDim::new(|dim| (brick[dim] * size[dim]).min(lens[dim])).real();
        PerOperand::new(|x| {
            let (owned, needed) = (self.holding(owners[x], None, size)[x].owned, extent.face(x));
            // A rank that owns or needs nothing says nothing of the share that others hold.
            let least = |whole: fn(&Holding) -> f64| {
                let counted = sampled.iter().map(|it| &it[x]).filter(|it| whole(it) > 0.0);
                counted.map(|it| it.held / whole(it).max(1.0)).fold(1.0, f64::min)
            };
            let held = (owned * least(|it| it.owned)).max(needed * least(|it| it.needed));
            Holding { needed, held: held.min(owned), owned }
        })
    }
}

impl Holding {
    /// What is exchanged by a rank or team that has `inside` of the ranks that share its face.
    fn flow(&self, problem: &Problem, operand: Operand, route: &Route, inside: usize) -> Flow {
        let replicas = problem.layout(operand).replicas() as f64;
        // Each copy of C gets every term, but readers share the copies of A and B.
        let (copies, load) = if operand == Operand::C { (replicas, 1.0) } else { (1.0, 1.0 / replicas) };
        let served = self.owned * load * route.sharers.div_ceil(route.relay) as f64;
        let groups_inside = inside as f64 / route.relay as f64;
        if route.relay <= inside {
            let held = if copies > 1.0 { 0.0 } else { self.held * groups_inside };
            return Flow::new(operand, self.needed * groups_inside * copies - held, (served - held).max(0.0));
        }
        let relayed = inside as f64 * self.needed * (1.0 - groups_inside);
        Flow::new(operand, self.needed * groups_inside * copies + relayed, served + relayed)
    }
}

impl Division {
    /// An operand's route with relay groups of `relay`. The first part stands for all.
    pub(super) fn route(&self, problem: &Problem, operand: Operand, relay: usize) -> Route {
        let (fit, axes) = (&self.fits[operand], &problem.layout(operand).axes);
        let met = |side: usize| match &self.splits[fit.dims[side]] {
            _ if fit.single[side] => 1,
            split if split.parts == 1 => axes[side].classes(),
            split => split.order.shares(&split.part(0), &axes[side]).0.len().max(1),
        };
        let grain =
            |side: usize| if fit.follows[side] { axes[side].len() / axes[side].classes() } else { axes[side].grain() };
        let (classes, grain) = ([0, 1].map(|side| met(side) as f64), [0, 1].map(|side| grain(side).max(1) as f64));
        Route { relay, sharers: self.shape.grid[operand.across()], classes, grain }
    }

    /// Sets the relay groups and which operands travel. Returns the load, and the effort that this took.
    pub(super) fn estimate(&mut self, problem: &Problem, machine: &Machine, dealer: &Dealer) -> (Load, usize) {
        let (shape, corners) = (self.shape, machine.ranks() > WHOLE_SAMPLE);
        let team_corners = corners && machine.ranks() > WHOLE_SAMPLE_IN_TEAMS.min(WHOLE_SAMPLE * shape.team);
        let (mut places, mut bricks) = (Vec::new(), Vec::new());
        dealer.deal_teams(&shape, team_corners, |place, team| places.push((place, team)));
        for &team in &places[..if corners && shape.team > 1 { 1 } else { places.len() }] {
            dealer.deal_ranks(&shape, team, corners, |brick, rank| bricks.push((brick, rank)));
        }
        self.settle(problem, || bricks.iter().copied());

        let mut sample = Sample { problem, division: self, shares: PerOperand::default(), effort: 0 };
        let first_owners = PerOperand::new(|x| problem.layout(x).supplier([0, 0], 0));
        let mut survey = |busy: &[(Brick, usize)], all: usize, size: PerDim<usize>, team: bool| {
            let mut holdings = Vec::new();
            let mut add = |number: usize, place: Option<Brick>| {
                let alone = [number as u32];
                holdings.push(sample.holding(if team { dealer.members(number) } else { &alone }, place, size));
            };
            busy.iter().for_each(|&(place, number)| add(number, Some(place)));
            if !(if team { team_corners } else { corners }) {
                (0..all).filter(|&number| busy.iter().all(|it| it.1 != number)).for_each(|idle| add(idle, None));
                return holdings;
            }
            let alone = first_owners.0.map(|rank| [rank as u32]);
            let owners = PerOperand::new(|x| {
                if team { dealer.members(dealer.team_of(first_owners[x])) } else { &alone[x as usize] }
            });
            holdings.push(sample.worst_case(&holdings, owners, size));
            holdings
        };
        let ranks = survey(&bricks, machine.ranks(), PerDim::ONES, false);
        let teams = (shape.team > 1).then(|| survey(&places, machine.ranks().div_ceil(shape.team), shape.inner, true));
        let (teams, effort) = (teams.as_ref().unwrap_or(&ranks), sample.effort);

        // Teams that are smaller than a node share its link, and what they send each other is taken to cross it.
        let sharing =
            if machine.nodes.count() > 1 { (machine.nodes.largest() as f64 / shape.team as f64).max(1.0) } else { 0.0 };
        let load = |routes: PerOperand<Route>| {
            let flows = |holdings: &[PerOperand<Holding>], inside: PerDim<usize>| {
                let flows = |it: &PerOperand<Holding>| {
                    PerOperand::new(|x| it[x].flow(problem, x, &routes[x], inside[x.across()]))
                };
                Flow::busiest(holdings.iter().map(flows))
            };
            let node =
                flows(teams, shape.inner).0.map(|it| Flow { received: it.received * sharing, sent: it.sent * sharing });
            Load { rank: flows(&ranks, PerDim::ONES), node: PerOperand(node), routes }
        };
        // Across nodes, a rank whose workers multiply passes a slice on without delay. That helps a small group most.
        let threads = if machine.polls_beside() && !machine.has_gpus() { machine.rates.threads } else { 1.0 };
        // Each operand's route is chosen in turn, with the others at their best so far.
        let inside = |x: Operand| if self.fits[x].travels { shape.inner[x.across()] } else { 1 };
        let mut routes = PerOperand::new(|x| self.route(problem, x, inside(x)));
        for x in Operand::ALL.into_iter().filter(|&x| self.fits[x].travels) {
            let (sharers, inside) = (routes[x].sharers, inside(x));
            // The ranks of a team; all that share a face; or, for the fewest peers, about the root of their number.
            let mut sizes = vec![1, inside, inside * (sharers / inside).isqrt(), sharers];
            sizes.dedup();
            sizes.retain(|&relay| relay == 1 || relay == inside || sharers > 2);
            let options = || sizes.iter().map(|&relay| Route { relay, ..routes[x] });
            let most_peers = (1.5 * options().map(|route| route.peers()).fold(f64::INFINITY, f64::min)).max(MANY_PEERS);
            let seconds = |route: Route| {
                let load = load(PerOperand::new(|it| if it == x { route } else { routes[it] }));
                let alone =
                    Cost { rank_words: load.rank[x].words(), node_words: load.node[x].words(), ..Cost::default() };
                let share = RELAY_HANDICAP * (2.0 * route.relay as f64 / threads).min(1.0);
                let handicap = if route.relay > 1 { share * machine.price(self.kind, &alone).seconds } else { 0.0 };
                machine.price(self.kind, &Cost::floor(machine, self, &load)).seconds + handicap
            };
            // A team's own relay group is never ruled out, since no other keeps a tile from entering a node twice.
            let allowed =
                options().filter(|route| route.peers() <= most_peers || shape.team > 1 && route.relay == inside);
            let best = allowed.map(|route| (seconds(route), route)).min_by(|a, b| a.0.total_cmp(&b.0));
            routes[x] = best.map_or(routes[x], |best| best.1);
        }
        let load = load(routes);
        self.relays = PerOperand::new(|x| routes[x].relay);
        (load, effort)
    }
}
