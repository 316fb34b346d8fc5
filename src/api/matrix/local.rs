//! Working on a rank's own elements: handing them over, filling them, and lending them to faer.

use super::Matrix;
use crate::api::context::Context;
use crate::data::error::{Error, Result};
use crate::data::layout::{Layout, LocalBlock, Order};
use crate::data::scalar::Scalar;
use crate::data::view::{Location, MatMut};

impl<T: Scalar> Matrix<T> {
    /// Takes over this rank's elements, in the order of [`Matrix::local`], without copying them.
    pub fn from_local(context: &Context, layout: &Layout, data: Vec<T>) -> Result<Self> {
        layout.check_fits("layout", context.ranks())?;
        let (rank, given) = (context.rank(), data.len());
        match layout.local_len(rank) {
            len if len == given => Ok(Matrix { layout: layout.clone(), rank, data }),
            len => Err(Error::argument("data", format!("it has {given} elements, but rank {rank} stores {len}"))),
        }
    }

    /// Each of this rank's [local blocks](Layout::local_blocks), with its elements as a faer matrix.
    pub fn faer_blocks(&self) -> impl Iterator<Item = (LocalBlock, faer::MatRef<'_, T>)> {
        let mut rest = &self.data[..];
        self.layout.local_blocks(self.rank).into_iter().map(move |block| {
            let (rows, cols) = block.shape();
            let elements = rest.split_off(..rows * cols).expect("the blocks tile the data");
            match self.layout.order() {
                Order::ColumnMajor => (block, faer::MatRef::from_column_major_slice(elements, rows, cols)),
                Order::RowMajor => (block, faer::MatRef::from_row_major_slice(elements, rows, cols)),
            }
        })
    }

    /// The same, to be changed.
    pub fn faer_blocks_mut(&mut self) -> impl Iterator<Item = (LocalBlock, faer::MatMut<'_, T>)> {
        let (mut rest, order) = (&mut self.data[..], self.layout.order());
        self.layout.local_blocks(self.rank).into_iter().map(move |block| {
            let (rows, cols) = block.shape();
            let elements = rest.split_off_mut(..rows * cols).expect("the blocks tile the data");
            match order {
                Order::ColumnMajor => (block, faer::MatMut::from_column_major_slice_mut(elements, rows, cols)),
                Order::RowMajor => (block, faer::MatMut::from_row_major_slice_mut(elements, rows, cols)),
            }
        })
    }
}

impl<T: Scalar> MatMut<'_, T> {
    /// Sets each of this rank's elements (i, j) to `element(i, j)`. A submatrix counts from its own corner.
    /// This is local, and needs host memory.
    pub fn fill(&mut self, mut element: impl FnMut(usize, usize) -> T) -> Result<()> {
        let view = &self.view;
        view.check("a", view.rank)?;
        if view.location != Location::Host {
            return Err(Error::argument("a", "it lies in GPU memory; fill a matrix on the host and redistribute that"));
        }
        let order = view.layout.order();
        for (block, array) in view.local_blocks() {
            let (inner, outer) = indices(&block, order);
            for (run, outer) in outer.enumerate() {
                let start = array.at([0, run], size_of::<T>()).ptr.cast::<T>();
                for (step, [i, j]) in inner.iter().map(|&inner| order.orient([inner, outer])).enumerate() {
                    // SAFETY: the view passed its check, and its maker answers for the memory.
                    unsafe { start.add(step).write(element(i, j)) };
                }
            }
        }
        Ok(())
    }
}

/// A block's global indices on the axis that varies fastest in memory, and on the other.
pub(super) fn indices(block: &LocalBlock, order: Order) -> (Vec<usize>, impl Iterator<Item = usize>) {
    let [inner, outer] = order.orient([0, 1]).map(|side| block.indices(side));
    (inner.collect(), outer)
}
