//! Layouts that programs often have already, and one local block at a time.

use super::owners::Owners;
use super::{Cyclic, Grid, Layout, LocalBlock, check_len};
use crate::data::error::{Error, Result};

impl Layout {
    /// The layout of a ScaLAPACK descriptor of 9 or 11 entries, whose BLACS grid has the ranks of `grid`.
    /// CTXT and LLD are not looked at; LLD is the leading dimension of a view.
    pub fn from_descriptor<I: Copy + Into<i64>>(descriptor: &[I], grid: &Grid) -> Result<Layout> {
        let fault = |problem: String| Error::argument("descriptor", problem);
        let entries: Vec<i64> = descriptor.iter().take(11).map(|&entry| entry.into()).collect();
        let (rows, cols) = match entries[..] {
            [1, _, m, n, mb, nb, rsrc, csrc, _, ..] => ([m, mb, mb, rsrc], [n, nb, nb, csrc]),
            [2, _, m, n, imb, inb, mb, nb, rsrc, csrc, _] => ([m, imb, mb, rsrc], [n, inb, nb, csrc]),
            _ => return Err(fault(format!("{entries:?} is neither of type 1 with 9 entries nor of type 2 with 11"))),
        };
        let axis = |[len, first, block, source]: [i64; 4]| {
            let size = |entry| {
                usize::try_from(entry).map_err(|_| fault(format!("{entries:?} has the negative entry {entry}")))
            };
            let axis = Cyclic::new(size(len)?, size(block)?).first(size(first)?);
            Ok::<_, Error>(if source == -1 { axis.replicated() } else { axis.source(size(source)?) })
        };
        Layout::cyclic(axis(rows)?, axis(cols)?, grid)
    }

    /// Each of `ranks` ranks has the next `rows.div_ceil(ranks)` whole rows, until none are left.
    pub fn row_slabs((rows, cols): (usize, usize), ranks: usize) -> Result<Layout> {
        Layout::block_cyclic((rows, cols), (slab(rows, ranks)?, cols.max(1)), &Grid::new(ranks, 1))
    }

    /// The same with whole columns.
    pub fn column_slabs((rows, cols): (usize, usize), ranks: usize) -> Result<Layout> {
        Layout::block_cyclic((rows, cols), (rows.max(1), slab(cols, ranks)?), &Grid::new(1, ranks))
    }

    /// Rank r has the next `counts[r]` whole rows, which may be none. [`Context::row_slabs`](crate::Context::row_slabs)
    /// asks the ranks for their counts.
    pub fn uneven_row_slabs(counts: &[usize], cols: usize) -> Result<Layout> {
        let (cuts, ranks) = (cuts_of(counts)?, Vec::from_iter(0..counts.len()));
        match as_one_round(counts, &cuts) {
            Some(rows) => Layout::cyclic(rows, Cyclic::new(cols, cols.max(1)), &Grid::new(ranks.len(), 1)),
            None => Layout::blocks(&cuts, &[0, cols], &ranks),
        }
    }

    /// The same with whole columns.
    pub fn uneven_column_slabs(rows: usize, counts: &[usize]) -> Result<Layout> {
        let (cuts, ranks) = (cuts_of(counts)?, Vec::from_iter(0..counts.len()));
        match as_one_round(counts, &cuts) {
            Some(cols) => Layout::cyclic(Cyclic::new(rows, rows.max(1)), cols, &Grid::new(1, ranks.len())),
            None => Layout::blocks(&[0, rows], &cuts, &ranks),
        }
    }

    /// Each of `ranks` ranks has the whole matrix. An operation that writes it writes every copy.
    pub fn replicated((rows, cols): (usize, usize), ranks: usize) -> Result<Layout> {
        let whole = |len| slab(len, ranks).map(|block| Cyclic::new(len, block).replicated());
        Layout::cyclic(whole(rows)?, whole(cols)?, &Grid::new(1, ranks))
    }

    /// The length of [`Layout::local_blocks`], without making that list.
    pub fn local_block_count(&self, rank: usize) -> usize {
        match &self.owners {
            Owners::Table(table) if self.axes.iter().all(|axis| axis.len() > 0) => table.places(rank).len(),
            _ => self.cells(rank).len(),
        }
    }

    /// One of [`Layout::local_blocks`], without making that list.
    pub fn local_block(&self, rank: usize, index: usize) -> Option<LocalBlock> {
        let cell = match &self.owners {
            _ if index >= self.local_block_count(rank) => return None,
            Owners::Table(table) => {
                let (place, cols) = (table.places(rank)[index], self.axes[1].classes());
                [place / cols, place % cols]
            }
            Owners::Grid { .. } => self.cells(rank)[index],
        };
        Some(self.block_of(cell))
    }
}

/// Where each slab starts, and the last one ends.
fn cuts_of(counts: &[usize]) -> Result<Vec<usize>> {
    if counts.is_empty() {
        return Err(Error::argument("counts", "it is empty; there must be one for each rank"));
    }
    check_len("counts", counts.iter().fold(0, |len, &count| count.saturating_add(len)))?;
    Ok([0]
        .iter()
        .chain(counts)
        .scan(0, |end, count| {
            *end += count;
            Some(*end)
        })
        .collect())
}

/// The block-cyclic axis with these slabs, if there is one. Level 3 has faster forms for it.
fn as_one_round(counts: &[usize], cuts: &[usize]) -> Option<Cyclic> {
    let (len, block) = (cuts[counts.len()], counts[0].max(1));
    counts.iter().zip(cuts).all(|(&count, start)| count == block.min(len - start)).then(|| Cyclic::new(len, block))
}

fn slab(len: usize, ranks: usize) -> Result<usize> {
    match ranks {
        0 => Err(Error::argument("ranks", "it is 0; there must be at least 1")),
        _ => Ok(len.div_ceil(ranks).max(1)),
    }
}
