//! Layouts in which each column of a matrix is whole on one rank, as substitution needs them.

use super::driver::Driver;
use crate::data::error::Result;
use crate::data::index::gcd;
use crate::data::layout::{Cyclic, Grid, Layout};
use crate::data::scalar::Op;
use crate::data::view::View;

/// The caller's blocks are not cut narrower than this.
const NARROWEST: usize = 8;

/// These rows and columns, after `op`, with the columns dealt to these ranks.
pub(super) fn columns_on(op: Op, axes: [Cyclic; 2], ranks: &[usize]) -> Result<Layout> {
    let ([rows, cols], [height, count]) = (op.orient(axes), op.orient([1, ranks.len()]));
    Layout::cyclic(rows, cols, &Grid::with_ranks(height, count, ranks)?)
}

/// `rows` rows with the columns of a matrix, each on a rank that holds some of that column. The ranks that share a block of
/// columns each take a part of it. `None` unless it is dealt over a grid of all ranks.
pub(super) fn columns_near_owners((layout, op): (&Layout, Op), rows: usize, ranks: usize) -> Option<Layout> {
    let (stored_rows, stored_cols, grid) = layout.as_cyclic()?;
    let ([_, across], [height, count]) = (op.orient([stored_rows, stored_cols]), op.orient(grid.shape));
    let source = across.source.filter(|_| height * count == ranks)?;
    let common = if across.first <= across.block { gcd(height, across.block) } else { 1 };
    let parts =
        (1..=common).rfind(|&parts| common.is_multiple_of(parts) && across.block / parts >= NARROWEST).unwrap_or(1);
    let (block, missing) = (across.block / parts, across.block.saturating_sub(across.first));
    let first = if parts == 1 { across.first } else { block - missing % block };
    let dealt = Cyclic::new(across.len, block).first(first).source(source * parts + missing / block);
    let holder =
        |place: usize| grid.rank(op.orient([place % parts + place / (parts * count) * parts, place / parts % count]));
    columns_on(op, [Cyclic::new(rows, rows), dealt], &(0..ranks).map(holder).collect::<Vec<_>>()).ok()
}

impl Driver<'_> {
    /// A layout in which the columns of `b` are whole, and are shared evenly by all ranks. Across nodes, each stays
    /// among the ranks that hold it now, if that is nearly as even.
    pub fn whole_columns(&self, b: &View) -> Result<Layout> {
        let ([order, width], ranks) = (b.shape(), self.ranks());
        let share = width.div_ceil(ranks);
        let is_even = |near: &Layout| {
            8 * b.op.orient(near.axes.each_ref())[1].longest_class() <= 9 * share + 8 * NARROWEST.min(share) / 2
        };
        let near = (self.engine.machine().nodes.count() > 1)
            .then(|| columns_near_owners((&b.layout, b.op), order, ranks))
            .flatten();
        let even =
            || columns_on(b.op, [Cyclic::new(order, order), Cyclic::new(width, share)], &Vec::from_iter(0..ranks));
        near.filter(is_even).map_or_else(even, Ok)
    }
}
