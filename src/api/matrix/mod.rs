//! A distributed matrix that owns its storage, and the calls that make or take apart a whole one.

mod changes;
mod local;
mod pieces;
mod reductions;
mod vectors;

use crate::api::context::Context;
use crate::data::error::{Error, Result};
use crate::data::layout::Layout;
use crate::data::scalar::{Op, Scalar};
use crate::data::view::{MatMut, MatRef};

/// One rank's share of a distributed matrix. Making one is local.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<T> {
    layout: Layout,
    rank: usize,
    /// The local blocks, one after another and without padding.
    data: Vec<T>,
}

impl<T: Scalar> Matrix<T> {
    /// A matrix of zeros.
    pub fn zeros(context: &Context, layout: &Layout) -> Result<Self> {
        let (mut matrix, len) = Self::with_room(context, layout)?;
        matrix.data.resize(len, T::default());
        Ok(matrix)
    }

    /// The matrix whose element (i, j) is `element(i, j)`. A rank computes only its own.
    pub fn from_fn(context: &Context, layout: &Layout, mut element: impl FnMut(usize, usize) -> T) -> Result<Self> {
        let (mut matrix, _) = Self::with_room(context, layout)?;
        for block in layout.local_blocks(matrix.rank) {
            let (inner, outer) = local::indices(&block, layout.order());
            let mut element = |inner, outer| {
                let [i, j] = layout.order().orient([inner, outer]);
                element(i, j)
            };
            outer.for_each(|outer| matrix.data.extend(inner.iter().map(|&inner| element(inner, outer))));
        }
        Ok(matrix)
    }

    /// A matrix with no elements yet, and the number that it must be given.
    fn with_room(context: &Context, layout: &Layout) -> Result<(Self, usize)> {
        layout.check_fits("layout", context.ranks())?;
        let (rank, mut data) = (context.rank(), Vec::new());
        let len = layout.local_len(rank);
        let refused = |_| {
            Error::argument(
                "layout",
                format!("rank {rank} cannot allocate its {len} elements of {} bytes", size_of::<T>()),
            )
        };
        data.try_reserve_exact(len).map_err(refused)?;
        Ok((Matrix { layout: layout.clone(), rank, data }, len))
    }

    /// Who owns what.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// This rank's elements: its [local blocks](Layout::local_blocks), each in the layout's order, one after another.
    pub fn local(&self) -> &[T] {
        &self.data
    }

    /// The same, to be changed.
    pub fn local_mut(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// The same, as a vector.
    pub fn into_local(self) -> Vec<T> {
        self.data
    }

    /// This rank's elements as (row, column, value), in the order of [`Matrix::local`].
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let order = self.layout.order();
        let axes = order.orient(self.layout.axes.each_ref());
        let indices = move |side: usize, class: usize| {
            (0..axes[side].class_len(class)).map(move |local| axes[side].global(class, local).0)
        };
        let places =
            self.layout.cells(self.rank).into_iter().map(move |cell| order.orient(cell)).flat_map(move |[row, col]| {
                indices(1, col).flat_map(move |j| indices(0, row).map(move |i| order.orient([i, j])))
            });
        places.zip(&self.data).map(|([i, j], &value)| (i, j, value))
    }

    /// Borrows the matrix for reading.
    pub fn view(&self) -> MatRef<'_, T> {
        let blocks: Blocks<*const T> =
            self.layout.packed(self.rank).map(|(offset, ld)| (self.data.as_ptr().wrapping_add(offset), ld)).collect();
        // SAFETY: the blocks tile `data`, which stays borrowed.
        unsafe { MatRef::from_raw_blocks(&self.layout, self.rank, &blocks) }
    }

    /// Borrows the matrix for writing.
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        let start = self.data.as_mut_ptr();
        let blocks: Blocks<*mut T> =
            self.layout.packed(self.rank).map(|(offset, ld)| (start.wrapping_add(offset), ld)).collect();
        // SAFETY: the blocks tile `data`, which stays borrowed exclusively.
        unsafe { MatMut::from_raw_blocks(&self.layout, self.rank, &blocks) }
    }

    /// Borrows the matrix for reading, with an operation.
    pub fn op(&self, op: Op) -> MatRef<'_, T> {
        self.view().op(op)
    }
}

impl Context {
    /// Collective: spreads a matrix that `root` holds whole, in the [order](Layout::order) of `layout`.
    /// Other ranks' `whole` is not used.
    pub fn scatter<T: Scalar>(&mut self, root: usize, whole: &[T], layout: &Layout) -> Result<Matrix<T>> {
        let (source, rank) = (Layout::on_rank(layout.shape(), root).with_order(layout.order()), self.rank());
        source.check_fits("root", self.ranks())?;
        let (rows, cols) = layout.shape();
        let made = match rows.checked_mul(cols) {
            size if rank == root && size != Some(whole.len()) => Err(Error::argument(
                "whole",
                format!("it has {} elements, but the layout is {rows} x {cols}", whole.len()),
            )),
            _ => Matrix::zeros(self, layout),
        };
        let mut matrix = self.agree_on(made)?;
        let ld = layout.order().orient([rows, cols])[0];
        self.redistribute(MatRef::from_slice(&source, rank, whole, ld)?, &mut matrix)?;
        Ok(matrix)
    }

    /// Collective: the whole of `a` on `root`, in the [order](Layout::order) of its layout; and `None` on the other ranks.
    pub fn gather<'a, T: Scalar>(&mut self, root: usize, a: impl Into<MatRef<'a, T>>) -> Result<Option<Vec<T>>> {
        let a = a.into();
        let target = Layout::on_rank(a.shape(), root).with_order(a.layout().order());
        target.check_fits("root", self.ranks())?;
        let mut whole = self.agree_on(Matrix::zeros(self, &target))?;
        self.redistribute(a, &mut whole)?;
        Ok((self.rank() == root).then(|| whole.into_local()))
    }
}

type Blocks<P> = smallvec::SmallVec<[(P, usize); 1]>;

impl<'a, T: Scalar> From<&'a Matrix<T>> for MatRef<'a, T> {
    fn from(matrix: &'a Matrix<T>) -> Self {
        matrix.view()
    }
}

impl<'a, T: Scalar> From<&'a mut Matrix<T>> for MatMut<'a, T> {
    fn from(matrix: &'a mut Matrix<T>) -> Self {
        matrix.view_mut()
    }
}
