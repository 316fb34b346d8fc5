//! Layouts made from what each rank says that it holds.

use super::Context;
use crate::data::error::{Error, Result};
use crate::data::layout::{Layout, Order};

impl Context {
    /// Collective: the layout in which each rank has whole rows, as many as its `local_shape` says, in the order of
    /// the ranks. Any of them may have none.
    ///
    /// # Errors
    /// [`Error::Mismatch`] on all ranks, if they differ in the number of columns or in `order`.
    pub fn row_slabs(&mut self, local_shape: (usize, usize), order: Order) -> Result<Layout> {
        let (rows, cols) = local_shape;
        Ok(Layout::uneven_row_slabs(&self.counts(rows, ("columns", cols), order)?, cols)?.with_order(order))
    }

    /// Collective: the same with whole columns.
    pub fn column_slabs(&mut self, local_shape: (usize, usize), order: Order) -> Result<Layout> {
        let (rows, cols) = local_shape;
        Ok(Layout::uneven_column_slabs(rows, &self.counts(cols, ("rows", rows), order)?)?.with_order(order))
    }

    /// Collective: the count of each rank, if they agree on the rest.
    fn counts(&mut self, count: usize, (name, shared): (&str, usize), order: Order) -> Result<Vec<usize>> {
        self.engine.transport.check_alive()?;
        let mut values = vec![0; self.ranks()];
        values[self.rank] = count as u64;
        values.extend([shared as u64, !(shared as u64), order as u64, !(order as u64)]);
        self.engine.transport.max(&mut values)?;
        let (counts, &[most, least, last, first]) = values.split_last_chunk().expect("four values follow the counts");
        let argument = match (most == !least, last == !first) {
            (true, true) => return Ok(counts.iter().map(|&count| count as usize).collect()),
            (false, _) => format!("the number of {name}: from {} to {most}", !least),
            (_, false) => "the storage order: some are row-major, and some column-major".into(),
        };
        Err(Error::Mismatch { argument })
    }
}
