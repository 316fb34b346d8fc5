//! Which rank computes which brick.
//!
//! Teams are sorted by the class that they hold along the first dimension of a shape's `nesting`, and dealt to its
//! parts; then the same within each part, for the other two. Each team's ranks are dealt to its bricks in the same
//! way. So bricks land on nodes and ranks that already hold their data. Those that are left over stay idle.

use std::cell::OnceCell;

use super::division::{Brick, Shape};
use super::problem::Problem;
use super::split::Order;
use crate::data::dims::{Dim, Operand, PerDim, PerOperand};
use crate::data::nodes::Nodes;

#[derive(Clone, Debug)]
pub(crate) enum Placement {
    /// Each brick goes to the rank that holds its face of this operand.
    Stationary(Operand),
    /// The rank of each brick, with k running fastest.
    Listed { ranks: Vec<u32>, grid: PerDim<usize> },
}

impl Placement {
    #[inline]
    pub fn rank(&self, problem: &Problem, brick: Brick) -> usize {
        match self {
            &Placement::Stationary(x) => {
                let [rows, cols] = problem.dims(x);
                problem.layout(x).supplier([brick[rows], brick[cols]], 0)
            }
            Placement::Listed { ranks, grid } => ranks[grid.offset(brick)] as usize,
        }
    }

    /// A rank's brick; `None` if it is idle. A list is searched from its start.
    pub fn brick(&self, problem: &Problem, rank: usize) -> Option<Brick> {
        match self {
            &Placement::Stationary(x) => problem.layout(x).first_cell(rank).map(|cell| {
                let (mut brick, [rows, cols]) = (Brick::default(), problem.dims(x));
                (brick[rows], brick[cols]) = (cell[0], cell[1]);
                brick
            }),
            Placement::Listed { ranks, grid: PerDim([_, n, k]) } => ranks
                .iter()
                .position(|&other| other as usize == rank)
                .map(|at| PerDim([at / k / n, at / k % n, at % k])),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        if let Placement::Listed { ranks, .. } = self { size_of_val(&ranks[..]) } else { 0 }
    }
}

/// The key of a rank that holds no class of a dimension.
const NO_CLASS: u32 = u32::MAX;

/// A key and the number of a rank or team, in a form that sorts quickly.
type SortKey = u64;

fn entry(key: u32, number: u32) -> SortKey {
    u64::from(key) << 32 | u64::from(number)
}

/// How one side of one operand sorts its classes, the ranks, and the teams.
struct Lineup {
    order: Order,
    /// For each rank, twice the seat of its class; and one more if it has no class of the other side.
    rank_keys: Vec<u32>,
    team_keys: Vec<u32>,
    sorted_teams: OnceCell<Vec<SortKey>>,
}

/// Deals teams of one size. What it sorts on the way serves all shapes of a problem.
pub(super) struct Dealer<'a> {
    problem: &'a Problem,
    pub team: usize,
    /// Team after team.
    members: Vec<u32>,
    /// The team of each rank.
    teams: Vec<u32>,
    lineups: PerOperand<OnceCell<[Lineup; 2]>>,
}

impl<'a> Dealer<'a> {
    pub fn new(problem: &'a Problem, nodes: &Nodes, team: usize) -> Self {
        let (members, mut teams) = (nodes.teams(team), vec![0; nodes.ranks()]);
        for (number, ranks) in members.chunks(team).enumerate() {
            ranks.iter().for_each(|&rank| teams[rank as usize] = number as u32);
        }
        Dealer { problem, team, members, teams, lineups: PerOperand::default() }
    }

    /// The number of full teams.
    pub fn teams(&self) -> usize {
        self.members.len() / self.team
    }

    pub fn team_of(&self, rank: usize) -> usize {
        self.teams[rank] as usize
    }

    pub fn members(&self, team: usize) -> &[u32] {
        &self.members[team * self.team..self.members.len().min((team + 1) * self.team)]
    }

    fn lineup(&self, operand: Operand, dim: Dim) -> &Lineup {
        let layout = self.problem.layout(operand);
        let line_up = || {
            let classes = layout.axes.each_ref().map(|axis| axis.classes());
            // The classes of one team sit together, so that a part can be all that a team holds.
            let orders = [0, 1].map(|side| match self.team > 1 && layout.as_cyclic().is_some() {
                true => Order::sorted(layout.axes[side].clone(), |class| {
                    self.team_of(layout.supplier(if side == 0 { [class, 0] } else { [0, class] }, 0))
                }),
                false => Order::new(layout.axes[side].clone()),
            });
            let mut keys = [(); 2].map(|()| vec![NO_CLASS; self.members.len()]);
            for (rank, cell) in (0..self.members.len()).filter_map(|rank| Some((rank, layout.home(rank)?))) {
                for side in (0..2).filter(|&side| cell[side] < classes[side]) {
                    keys[side][rank] =
                        2 * orders[side].seat(cell[side]) as u32 + u32::from(cell[1 - side] >= classes[1 - side]);
                }
            }
            let lineup = |order: Order, rank_keys: Vec<u32>| {
                let least =
                    |ranks: &[u32]| ranks.iter().fold(NO_CLASS, |least, &rank| least.min(rank_keys[rank as usize]));
                let team_keys = self.members.chunks_exact(self.team).map(least).collect();
                Lineup { order, rank_keys, team_keys, sorted_teams: OnceCell::new() }
            };
            let ([rows, cols], [row_keys, col_keys]) = (orders, keys);
            [lineup(rows, row_keys), lineup(cols, col_keys)]
        };
        &self.lineups[operand].get_or_init(line_up)[self.problem.side(operand, dim)]
    }

    pub fn order(&self, operand: Operand, dim: Dim) -> Order {
        self.lineup(operand, dim).order.clone()
    }

    /// Visits each team's place in the grid of teams; or only those at its `corners`.
    pub fn deal_teams(&self, shape: &Shape, corners: bool, mut visit: impl FnMut(Brick, usize)) {
        let deal = Deal::new(shape, shape.outer(), corners, |dim| &self.lineup(shape.order[dim], dim).team_keys);
        let lineup = self.lineup(shape.order[deal.dims[0]], deal.dims[0]);
        let sorted = lineup.sorted_teams.get_or_init(|| {
            let mut entries: Vec<SortKey> =
                lineup.team_keys.iter().zip(0..).map(|(&key, team)| entry(key, team)).collect();
            entries.sort_unstable();
            entries
        });
        deal.share_out(sorted, 0, Brick::default(), &mut visit);
    }

    /// Visits the bricks of the team at `place`, with their ranks; or only those at the `corners`.
    pub fn deal_ranks(
        &self,
        shape: &Shape,
        (place, team): (Brick, usize),
        corners: bool,
        mut visit: impl FnMut(Brick, usize),
    ) {
        if self.team == 1 {
            return visit(place, team);
        }
        let deal = Deal::new(shape, shape.inner, corners, |dim| &self.lineup(shape.order[dim], dim).rank_keys);
        let sorted = deal.sort(0, self.members(team).iter().copied());
        deal.share_out(&sorted, 0, Brick::default(), &mut |within: Brick, rank| {
            visit(PerDim::new(|dim| place[dim] * shape.inner[dim] + within[dim]), rank)
        });
    }

    pub fn placement(&self, shape: &Shape) -> Placement {
        shape.stationary(self.problem).map(Placement::Stationary).unwrap_or_else(|| {
            let (grid, mut ranks) = (shape.grid, vec![0; shape.grid.product()]);
            self.deal_teams(shape, false, |place, team| {
                self.deal_ranks(shape, (place, team), false, |brick, rank| ranks[grid.offset(brick)] = rank as u32)
            });
            Placement::Listed { ranks, grid }
        })
    }
}

/// One round of dealing: teams to the grid of teams, or a team's ranks to its bricks.
struct Deal<'a> {
    grid: PerDim<usize>,
    /// The dimensions that have several parts, in the order in which they choose; at least one.
    dims: smallvec::SmallVec<[Dim; 3]>,
    keys: PerDim<&'a [u32]>,
    corners: bool,
}

impl<'a> Deal<'a> {
    fn new(shape: &Shape, grid: PerDim<usize>, corners: bool, keys: impl Fn(Dim) -> &'a Vec<u32>) -> Self {
        let mut dims: smallvec::SmallVec<_> = shape.nesting.into_iter().filter(|&dim| grid[dim] > 1).collect();
        dims.extend(dims.is_empty().then_some(shape.nesting[0]));
        let keys = PerDim::new(|dim| if dims.contains(&dim) { &keys(dim)[..] } else { &[] });
        Deal { grid, dims, keys, corners }
    }

    fn sort(&self, level: usize, numbers: impl Iterator<Item = u32>) -> Vec<SortKey> {
        let keys = self.keys[self.dims[level]];
        let mut entries: Vec<SortKey> = numbers.map(|number| entry(keys[number as usize], number)).collect();
        entries.sort_unstable();
        entries
    }

    fn share_out(&self, sorted: &[SortKey], level: usize, mut place: Brick, visit: &mut impl FnMut(Brick, usize)) {
        let (dim, needed) = (self.dims[level], self.dims[level..].iter().map(|&dim| self.grid[dim]).product());
        let (parts, len) = (self.grid[dim], sorted.partition_point(|&it| it < entry(NO_CLASS, 0)).max(needed));
        for part in (0..parts).step_by(if self.corners { (parts - 1).max(1) } else { 1 }) {
            let share = &sorted[(part * len).div_ceil(parts)..((part + 1) * len).div_ceil(parts)];
            place[dim] = part;
            if level + 1 == self.dims.len() {
                visit(place, share[0] as u32 as usize);
            } else {
                self.share_out(&self.sort(level + 1, share.iter().map(|&it| it as u32)), level + 1, place, visit);
            }
        }
    }
}
