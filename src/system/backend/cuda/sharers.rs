//! How many ranks use a rank's GPU.
//!
//! Only the ranks of a context can be asked. If it has just some of a node's ranks, as a sub-grid does, the others are
//! known only from an earlier context that had them all. Without one, they are estimated.

use std::collections::{BTreeMap, BTreeSet};

use super::card::Card;
use crate::data::error::Result;
use crate::system::fork::Lock;
use crate::system::transport::Transport;

/// For the identity of each card, its ranks as the last context that had the whole node counted them.
static COUNTED: Lock<BTreeMap<u64, usize>> = Lock::new(BTreeMap::new());

/// The ranks on one card, this one included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sharers {
    /// Their number if the node's ranks were dealt evenly to the cards that are known.
    pub likely: usize,
    /// Their number if every rank of which nothing is known is one of them.
    pub most: usize,
}

impl Sharers {
    /// Collective: the ranks on the card that this one passes. The launcher started `launched` ranks on this node.
    pub fn count(transport: &mut dyn Transport, card: Option<Card>, launched: usize) -> Result<Option<Sharers>> {
        let (rank, mut cards) = (transport.rank(), vec![0; transport.ranks()]);
        cards[rank] = card.map_or(0, |card| card.identity);
        transport.max(&mut cards)?;
        let Some(card) = card else { return Ok(None) };
        // Ranks that are threads are all of their job, and on one machine whatever nodes they plan for.
        if transport.world_rank().is_none() {
            return Ok(Some(Sharers::among(card, &cards, launched)));
        }
        let asked: Vec<u64> = transport.nodes().mates(rank).map(|mate| cards[mate]).collect();
        let (sharers, mut counted) = (Sharers::among(card, &asked, launched), COUNTED.lock());
        if asked.len() >= launched {
            counted.insert(card.identity, sharers.likely);
        }
        let seen = asked.iter().filter(|&&other| other == card.identity).count();
        let known = counted.get(&card.identity).map(|&count| count.clamp(seen, sharers.most.max(sharers.likely)));
        Ok(Some(known.map_or(sharers, |count| Sharers { likely: count, most: count })))
    }

    /// The estimate of a rank that has asked no other.
    pub fn alone(card: Card, launched: usize) -> Sharers {
        Sharers::among(card, &[card.identity], launched)
    }

    /// `asked` has the card of each rank of the node that was asked, or 0 for one that has none.
    fn among(card: Card, asked: &[u64], launched: usize) -> Sharers {
        let seen = asked.iter().filter(|&&other| other == card.identity).count();
        let most = seen + launched.saturating_sub(asked.len());
        let known = asked.iter().filter(|&&other| other != 0).collect::<BTreeSet<_>>().len();
        let likely = launched.div_ceil(known.max(card.alternatives)).clamp(seen, most);
        // Ranks that see several cards take them in turn, so those that were not asked are no mystery.
        Sharers { likely, most: if card.alternatives > 1 { likely } else { most } }
    }
}

impl std::fmt::Display for Sharers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.likely == self.most {
            true => write!(f, "{} rank(s)", self.likely),
            false => write!(f, "about {} and at most {} ranks", self.likely, self.most),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(identity: u64, alternatives: usize) -> Card {
        Card { ordinal: 0, visible: alternatives, alternatives, identity, handle: 0 }
    }

    #[test]
    fn no_sub_grid_undercounts_ranks_that_each_see_one_card() {
        for node in [[1, 1, 1, 2, 2, 2], [1, 2, 3, 1, 2, 3], [1, 1, 1, 1, 2, 3]] {
            let on = |identity: u64| node.iter().filter(|&&other| other == identity).count();
            let is_even = node.iter().all(|&identity| on(identity) == on(1));
            for members in 1..1 << node.len() {
                let asked: Vec<u64> =
                    (0..node.len()).filter(|rank| members >> rank & 1 == 1).map(|r| node[r]).collect();
                for &identity in &asked {
                    let Sharers { likely, most } = Sharers::among(card(identity, 1), &asked, node.len());
                    assert!(most >= on(identity) && (likely >= on(identity) || !is_even), "{asked:?} of {node:?}");
                    if asked.len() == node.len() || is_even && node.iter().all(|card| asked.contains(card)) {
                        assert_eq!(likely, on(identity), "{asked:?} of {node:?}");
                    }
                }
            }
        }
    }

    #[test]
    fn ranks_that_see_all_cards_know_their_share_without_asking() {
        assert_eq!(Sharers::alone(card(1, 4), 8), Sharers { likely: 2, most: 2 });
    }
}
