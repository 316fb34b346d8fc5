//! Counts the bytes that a plan moves, for every rank and node, without writing any schedule.

use std::collections::BTreeMap;

use super::cost::{Flow, Load};
use super::split::Split;
use super::{Brick, Plan};
use crate::data::dims::{Dim, Operand, PerOperand};
use crate::data::index::even_part;

/// What one rank or node sends and receives in one product.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes sent.
    pub sent: u64,
    /// Bytes received.
    pub received: u64,
}

/// The elements of one pass over one operand.
#[derive(Clone, Copy, Debug, Default)]
struct Count {
    for_tiles: u128,
    as_owner: u128,
}

#[derive(Clone, Debug)]
pub(super) struct Tally {
    ranks: Vec<PerOperand<Count>>,
    nodes: Vec<PerOperand<Count>>,
}

/// Lengths, and how many blocks have each.
type Lengths = BTreeMap<usize, u128>;

/// For each part, the lengths of its blocks before any is tapered.
fn block_sizes(split: &Split) -> Vec<Lengths> {
    let mut parts = vec![BTreeMap::new(); split.parts];
    for (part, sizes) in parts.iter_mut().enumerate() {
        (0..split.blocks).for_each(|block| *sizes.entry(split.block(part, block).len()).or_default() += 1);
    }
    parts
}

/// The same for one brick, with the parts of its tapered block in place of that.
fn tapered_sizes(plan: &Plan, brick: Brick, dim: Dim, parts: &[Lengths]) -> Lengths {
    let (mut sizes, mut whole) = (parts[brick[dim]].clone(), 0);
    let first = if dim == Dim::K { 0 } else { plan.nest.blocks[dim] - 1 };
    for len in (first..=first + plan.nest.taper[dim]).map(|counter| plan.positions(brick, dim, counter).len()) {
        *sizes.entry(len).or_default() += 1;
        whole += len;
    }
    *sizes.entry(whole).or_default() -= 1;
    sizes
}

fn slab_widths(plan: &Plan, brick: Brick) -> Lengths {
    let mut widths = Lengths::new();
    (0..plan.division.slabs(&plan.nest))
        .for_each(|turn| *widths.entry(plan.slab(brick, turn)[1].len()).or_default() += 1);
    widths
}

impl Tally {
    fn new(plan: &Plan) -> Tally {
        let nodes = &plan.machine.nodes;
        let [ranks, nodes] = [nodes.ranks(), nodes.count()].map(|len| vec![PerOperand::default(); len]);
        let mut tally = Tally { ranks, nodes };
        for x in Operand::ALL {
            let (layout, division) = (plan.problem.layout(x), &plan.division);
            let (dims, mut firsts) = (division.fits[x].dims, division.shape.grid);
            let splits = dims.map(|dim| &division.splits[dim]);
            let shares = [0, 1].map(|side| -> Vec<_> {
                let split = splits[side];
                (0..split.parts).map(|part| split.order.shares(&split.part(part), &layout.axes[side]).0).collect()
            });
            let sizes = splits.map(|split| if division.is_relayed(x) { block_sizes(split) } else { Vec::new() });
            firsts[x.across()] = division.groups(x);
            for mut brick in firsts.range() {
                let members = division.members(x, brick[x.across()]);
                let mut rank = |part: usize| {
                    brick[x.across()] = part;
                    plan.rank_of(brick)
                };
                let group: Vec<usize> = members.map(&mut rank).collect();
                let [rows, cols] = [0, 1].map(|side| &shares[side][brick[dims[side]]]);
                let pieces =
                    rows.iter().flat_map(|row| cols.iter().map(|col| ([row.0, col.0], row.1 as u128 * col.1 as u128)));
                let home = tally.count_owners(plan, x, &group, pieces);
                if division.is_relayed(x) {
                    let mut sizes = [0, 1].map(|side| tapered_sizes(plan, brick, dims[side], &sizes[side]));
                    if x == Operand::C && division.slabs(&plan.nest) > 1 {
                        sizes[1] = slab_widths(plan, brick);
                    }
                    tally.count_relays(plan, x, &group, home, slices(&sizes, group.len()));
                }
            }
        }
        tally
    }

    /// Counts the hop between the owners of a face's pieces and a group. Returns its node, if it has just one.
    fn count_owners(
        &mut self,
        plan: &Plan,
        x: Operand,
        group: &[usize],
        pieces: impl Iterator<Item = ([usize; 2], u128)>,
    ) -> Option<usize> {
        let (layout, nodes, relayed) = (plan.problem.layout(x), &plan.machine.nodes, plan.division.is_relayed(x));
        let home = group.iter().all(|&rank| !nodes.are_apart(rank, group[0])).then(|| nodes.of(group[0]));
        for (cell, size) in pieces {
            let mut exchange = |owner: usize| {
                self.ranks[owner][x].as_owner += size;
                self.ranks[group[0]][x].for_tiles += if relayed { 0 } else { size };
                if home != Some(nodes.of(owner)) {
                    self.nodes[nodes.of(owner)][x].as_owner += size;
                    home.inspect(|&home| self.nodes[home][x].for_tiles += size);
                }
            };
            match layout.supplier(cell, group[0]) {
                _ if x == Operand::C && layout.replicas() > 1 => layout.holders(cell).for_each(exchange),
                owner if relayed || owner != group[0] => exchange(owner),
                _ => {}
            }
        }
        home
    }

    /// Counts each member's slices: on their way from or to the owners, and within the group.
    fn count_relays(&mut self, plan: &Plan, x: Operand, group: &[usize], home: Option<usize>, slices: Vec<u128>) {
        let (nodes, face) = (&plan.machine.nodes, slices.iter().sum::<u128>());
        let copies = if x == Operand::C { plan.problem.layout(x).replicas() as u128 } else { 1 };
        let mut by_node: BTreeMap<usize, (u128, u128)> = BTreeMap::new();
        for (&rank, &slice) in group.iter().zip(&slices) {
            self.ranks[rank][x].for_tiles += face + slice * (copies - 1);
            self.ranks[rank][x].as_owner += slice * (group.len() as u128 - 1);
            let (members, sum) = by_node.entry(nodes.of(rank)).or_default();
            (*members, *sum) = (*members + 1, *sum + slice);
        }
        for (node, (members, sum)) in by_node.into_iter().filter(|_| home.is_none()) {
            self.nodes[node][x].for_tiles += members * (face - sum) + sum * copies;
            self.nodes[node][x].as_owner += sum * (group.len() as u128 - members);
        }
    }
}

/// The elements of a face that each of `members` relays.
fn slices([rows, cols]: &[Lengths; 2], members: usize) -> Vec<u128> {
    let tiles = || rows.iter().flat_map(|(height, a)| cols.iter().map(move |(width, b)| (height * width, a * b)));
    (0..members)
        .map(|member| tiles().map(|(size, count)| even_part(size, member, members).len() as u128 * count).sum())
        .collect()
}

impl Plan {
    fn tally(&self) -> &Tally {
        self.tally.get_or_init(|| Box::new(Tally::new(self)))
    }

    fn bytes(&self, counts: &[PerOperand<Count>]) -> Vec<Traffic> {
        let add = |sum: Traffic, x: Operand, Count { for_tiles, as_owner }: Count| {
            let (received, sent) = if x == Operand::C { (as_owner, for_tiles) } else { (for_tiles, as_owner) };
            let each = (self.problem.kind.bytes() * self.division.passes(&self.nest, x)) as u128;
            let bytes = |elements: u128| u64::try_from(elements.saturating_mul(each)).unwrap_or(u64::MAX);
            Traffic {
                sent: sum.sent.saturating_add(bytes(sent)),
                received: sum.received.saturating_add(bytes(received)),
            }
        };
        counts
            .iter()
            .map(|count| Operand::ALL.iter().fold(Traffic::default(), |sum, &x| add(sum, x, count[x])))
            .collect()
    }

    /// The exact traffic of each rank. A relay's messages to itself count.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.bytes(&self.tally().ranks)
    }

    /// What each node sends to and receives from other nodes. It is exact unless a relay group spans several
    /// nodes. All that such a group exchanges with owners is then counted, even within a node.
    pub fn node_traffic(&self) -> Vec<Traffic> {
        self.bytes(&self.tally().nodes)
    }

    /// The load by exact count.
    pub(super) fn load(&self) -> Load {
        let busiest = |counts: &[PerOperand<Count>]| {
            let flows = |it: &PerOperand<Count>| {
                PerOperand::new(|x| Flow::new(x, it[x].for_tiles as f64, it[x].as_owner as f64))
            };
            Flow::busiest(counts.iter().map(flows))
        };
        let routes = PerOperand::new(|x| self.division.route(&self.problem, x, self.division.relays[x]));
        Load { rank: busiest(&self.tally().ranks), node: busiest(&self.tally().nodes), routes }
    }
}
