//! Which ranks share a node. All ranks of a context have the same map.

use std::collections::HashMap;
use std::sync::Arc;

use crate::data::index::gcd;

/// Nodes are numbered in the order of their lowest ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Nodes {
    ranks: usize,
    count: usize,
    largest: usize,
    /// Each rank's node; `None` if the ranks fill one node after another.
    listed: Option<Arc<[u32]>>,
}

impl Nodes {
    /// Ranks fill nodes of `size`, of which the last may stay short.
    pub fn even(ranks: usize, size: usize) -> Nodes {
        let largest = size.min(ranks).max(1);
        Nodes { ranks, count: ranks.div_ceil(largest), largest, listed: None }
    }

    /// Ranks with equal labels share a node.
    pub fn from_labels(labels: impl Iterator<Item = usize>) -> Nodes {
        let mut numbers = HashMap::new();
        let number = |label| {
            let next = numbers.len() as u32;
            *numbers.entry(label).or_insert(next)
        };
        let listed: Arc<[u32]> = labels.map(number).collect();
        let mut nodes = Nodes { ranks: listed.len(), count: numbers.len(), largest: 1, listed: Some(listed) };
        nodes.largest = nodes.sizes().into_iter().max().unwrap_or(1);
        let even = Nodes::even(nodes.ranks, nodes.largest);
        if (0..nodes.ranks).all(|rank| nodes.of(rank) == even.of(rank)) { even } else { nodes }
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The most ranks on one node.
    pub fn largest(&self) -> usize {
        self.largest
    }

    pub fn of(&self, rank: usize) -> usize {
        self.listed.as_ref().map_or_else(|| rank / self.largest, |listed| listed[rank] as usize)
    }

    /// The lowest rank of a node.
    pub fn first(&self, node: usize) -> usize {
        let find = |listed: &Arc<[u32]>| listed.iter().position(|&it| it as usize == node);
        self.listed.as_ref().and_then(find).unwrap_or(node * self.largest)
    }

    /// Whether a message between two ranks crosses the network.
    pub fn are_apart(&self, rank: usize, peer: usize) -> bool {
        self.count > 1 && self.of(rank) != self.of(peer)
    }

    /// The ranks on a rank's node, in order.
    pub fn mates(&self, rank: usize) -> impl Iterator<Item = usize> {
        let first = rank / self.largest * self.largest;
        let span = if self.listed.is_some() { 0..self.ranks } else { first..self.ranks.min(first + self.largest) };
        span.filter(move |&mate| self.listed.is_none() || self.of(mate) == self.of(rank))
    }

    fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.count];
        (0..self.ranks).for_each(|rank| sizes[self.of(rank)] += 1);
        sizes
    }

    /// The sizes of team that are worth planning for, best first. Even nodes have one: their own size.
    pub fn team_sizes(&self) -> Vec<usize> {
        if self.count == 1 || self.largest == 1 {
            return Vec::new();
        }
        let mut sizes = self.sizes();
        sizes.sort_unstable();
        let mut teams = vec![sizes[sizes.len() / 2], sizes[0], sizes.iter().copied().fold(0, gcd)];
        teams.dedup();
        teams.retain(|&size| size > 1);
        teams
    }

    /// All ranks, so that each run of `size` is a team. What nodes have left over forms mixed teams at the end.
    pub fn teams(&self, size: usize) -> Vec<u32> {
        let mut ranks: Vec<u32> = (0..self.ranks as u32).collect();
        if size == 1 || self.listed.is_none() && self.largest.is_multiple_of(size) {
            return ranks;
        }
        ranks.sort_by_key(|&rank| self.of(rank as usize));
        let nodes = || ranks.chunk_by(|&a, &b| !self.are_apart(a as usize, b as usize));
        let whole = nodes().flat_map(|node| &node[..node.len() / size * size]);
        whole.chain(nodes().flat_map(|node| &node[node.len() / size * size..])).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Nodes;

    #[test]
    fn teams_lie_within_nodes_except_for_what_is_left_over() {
        let nodes = Nodes::from_labels([7, 3, 7, 3, 7, 9, 3].into_iter());
        assert_eq!((nodes.count(), nodes.largest(), nodes.team_sizes()), (3, 3, vec![3]));
        assert_eq!(nodes.teams(2), [0, 2, 1, 3, 4, 6, 5]);
        assert_eq!(Nodes::from_labels([5, 5, 2, 2, 8].into_iter()), Nodes::even(5, 2));
    }
}
