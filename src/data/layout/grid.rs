//! Process grids, and the description of one block-cyclic axis.

use std::sync::Arc;

use super::{Axis, check_len, refusal};
use crate::data::error::{Error, Result};

/// Ranks arranged in rows and columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub(crate) shape: [usize; 2],
    order: RankOrder,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum RankOrder {
    RowMajor,
    ColumnMajor,
    Listed(Arc<RankList>),
}

/// A rank for each of a list of places, which can be searched both ways.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RankList {
    ranks: Vec<usize>,
    /// The places, sorted by rank and then by place.
    by_rank: Vec<usize>,
}

impl RankList {
    pub fn new(ranks: Vec<usize>) -> RankList {
        // Most lists have each of the first ranks once, and then need no sorting.
        let mut by_rank = vec![usize::MAX; ranks.len()];
        ranks
            .iter()
            .enumerate()
            .filter(|&(_, &rank)| rank < ranks.len())
            .for_each(|(place, &rank)| by_rank[rank] = place);
        if by_rank.contains(&usize::MAX) {
            by_rank = (0..ranks.len()).collect();
            by_rank.sort_by_key(|&place| ranks[place]);
        }
        RankList { ranks, by_rank }
    }

    pub fn rank(&self, place: usize) -> usize {
        self.ranks[place]
    }

    pub fn places(&self, rank: usize) -> &[usize] {
        let rank_at = |index: usize| self.by_rank.get(index).map(|&place| self.ranks[place]);
        if rank_at(rank) == Some(rank) && rank_at(rank + 1) != Some(rank) && rank_at(rank.wrapping_sub(1)) != Some(rank)
        {
            return &self.by_rank[rank..=rank];
        }
        let start = self.by_rank.partition_point(|&place| self.ranks[place] < rank);
        let len = self.by_rank[start..].partition_point(|&place| self.ranks[place] == rank);
        &self.by_rank[start..start + len]
    }

    /// The places of each rank that has any.
    pub fn groups(&self) -> impl Iterator<Item = &[usize]> {
        self.by_rank.chunk_by(|&a, &b| self.ranks[a] == self.ranks[b])
    }

    /// One more than the highest rank.
    pub fn extent(&self) -> usize {
        self.by_rank.last().map_or(0, |&place| self.ranks[place].saturating_add(1))
    }
}

impl Grid {
    /// The same ranks, with rows for columns.
    pub(crate) fn transposed(&self) -> Grid {
        let [rows, cols] = self.shape;
        let order = match &self.order {
            RankOrder::RowMajor => RankOrder::ColumnMajor,
            RankOrder::ColumnMajor => RankOrder::RowMajor,
            RankOrder::Listed(_) => {
                let ranks = (0..rows * cols).map(|place| self.rank([place % rows, place / rows]));
                RankOrder::Listed(Arc::new(RankList::new(ranks.collect())))
            }
        };
        Grid { shape: [cols, rows], order }
    }

    /// Ranks 0, 1, 2, … fill row after row.
    pub fn new(rows: usize, cols: usize) -> Grid {
        Grid { shape: [rows, cols], order: RankOrder::RowMajor }
    }

    /// Ranks 0, 1, 2, … fill column after column.
    pub fn column_major(rows: usize, cols: usize) -> Grid {
        Grid { shape: [rows, cols], order: RankOrder::ColumnMajor }
    }

    /// The grid of exactly `ranks` ranks that is nearest to a square, with no more rows than columns.
    pub fn squarest(ranks: usize) -> Grid {
        let rows = (1..=ranks.isqrt()).rev().find(|&rows| ranks.is_multiple_of(rows)).unwrap_or(1);
        Grid::new(rows, ranks / rows)
    }

    /// Any distinct ranks, listed row after row.
    pub fn with_ranks(rows: usize, cols: usize, ranks: &[usize]) -> Result<Grid> {
        if rows.checked_mul(cols) != Some(ranks.len()) {
            return Err(Error::argument("ranks", format!("{} ranks cannot fill a {rows} x {cols} grid", ranks.len())));
        }
        if ranks.iter().copied().eq(0..ranks.len()) {
            return Ok(Grid::new(rows, cols));
        }
        let list = RankList::new(ranks.to_vec());
        if let Some(places) = list.groups().find(|places| places.len() > 1) {
            return Err(Error::argument("ranks", format!("rank {} is listed more than once", ranks[places[0]])));
        }
        Ok(Grid { shape: [rows, cols], order: RankOrder::Listed(Arc::new(list)) })
    }

    /// The numbers of rows and columns.
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        self.shape.into()
    }

    /// The row and column of a rank, if it is in the grid.
    #[inline]
    pub fn position(&self, rank: usize) -> Option<(usize, usize)> {
        let [rows, cols] = self.shape;
        match &self.order {
            RankOrder::Listed(list) => list.places(rank).first().map(|place| (place / cols, place % cols)),
            _ if rank >= rows.saturating_mul(cols) => None,
            RankOrder::RowMajor => Some((rank / cols, rank % cols)),
            RankOrder::ColumnMajor => Some((rank % rows, rank / rows)),
        }
    }

    #[inline]
    pub(crate) fn rank(&self, [row, col]: [usize; 2]) -> usize {
        match &self.order {
            RankOrder::RowMajor => row * self.shape[1] + col,
            RankOrder::ColumnMajor => col * self.shape[0] + row,
            RankOrder::Listed(list) => list.rank(row * self.shape[1] + col),
        }
    }

    /// One more than the highest rank.
    #[inline]
    pub(crate) fn extent(&self) -> usize {
        match &self.order {
            RankOrder::Listed(list) => list.extent(),
            _ => self.shape[0] * self.shape[1],
        }
    }
}

/// The rows or the columns of a block-cyclic matrix: blocks dealt to the grid's rows or columns in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Cyclic {
    /// The number of indices.
    pub len: usize,
    /// The size of the first block.
    pub first: usize,
    /// The size of the later blocks.
    pub block: usize,
    /// The grid row or column that has the first block; `None` if each has all indices.
    pub source: Option<usize>,
}

impl Cyclic {
    /// `len` indices in blocks of `block`, starting on grid row or column 0.
    #[inline]
    pub fn new(len: usize, block: usize) -> Cyclic {
        Cyclic { len, first: block, block, source: Some(0) }
    }

    /// Gives the first block a size of its own.
    #[must_use]
    #[inline]
    pub fn first(self, first: usize) -> Cyclic {
        Cyclic { first, ..self }
    }

    /// Puts the first block on another grid row or column.
    #[must_use]
    #[inline]
    pub fn source(self, source: usize) -> Cyclic {
        Cyclic { source: Some(source), ..self }
    }

    /// Gives every grid row or column all the indices.
    #[must_use]
    pub fn replicated(self) -> Cyclic {
        Cyclic { source: None, ..self }
    }

    #[inline(always)]
    pub(super) fn check(self, name: &str, procs: usize) -> Result<()> {
        check_len(name, self.len)?;
        Err(match self.source {
            _ if self.block == 0 => refusal(name, format_args!("the block size is 0; it must be at least 1")),
            _ if self.first == 0 => refusal(name, format_args!("the first block's size is 0; it must be at least 1")),
            Some(source) if source >= procs => {
                refusal(name, format_args!("the source is {source}; it must be below the grid's {procs}"))
            }
            _ => return Ok(()),
        })
    }

    #[inline(always)]
    pub(super) fn axis(self, procs: usize) -> Axis {
        Axis::cyclic(self.len, self.first, self.block, if self.source.is_some() { procs } else { 1 })
    }
}
