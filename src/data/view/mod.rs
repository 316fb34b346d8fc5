//! Borrowed matrices: a layout, and a pointer and leading dimension for each local block.
//!
//! Views hold raw pointers and never form slices, because A, B and C may be interleaved windows of
//! one array.

mod strided;

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use crate::data::error::{Error, Result};
use crate::data::layout::{Cell, Layout, LocalBlock, Order};
use crate::data::scalar::{Op, Scalar};

/// A column-major array of unknown element type. `ld` counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Array {
    pub ptr: *mut u8,
    pub ld: usize,
}

impl Array {
    /// The array that starts at element (`row`, `col`) of this one.
    pub fn at(self, [row, col]: [usize; 2], element: usize) -> Array {
        let offset = col.wrapping_mul(self.ld).wrapping_add(row).wrapping_mul(element);
        Array { ptr: self.ptr.wrapping_add(offset), ld: self.ld }
    }

    /// The first `rows` elements of a column.
    pub fn column<T>(self, col: usize, rows: usize) -> *mut [T] {
        std::ptr::slice_from_raw_parts_mut(self.at([0, col], size_of::<T>()).ptr.cast(), rows)
    }
}

/// Where a view's elements live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Location {
    Host,
    /// On the GPU, in the order of this CUDA stream.
    Device(*mut c_void),
    /// In cogemm's own memory on the GPU.
    Arena,
}

/// A view without its element type and lifetime.
#[derive(Clone, Debug)]
pub(crate) struct View {
    pub layout: Layout,
    pub op: Op,
    pub rank: usize,
    /// One for each of `layout.cells(rank)`, if the view is sound.
    pub arrays: SmallVec<[Array; 1]>,
    pub location: Location,
}

impl View {
    fn new<T>(layout: &Layout, rank: usize, arrays: impl Iterator<Item = (*const T, usize)>) -> View {
        let arrays = arrays.map(|(ptr, ld)| Array { ptr: ptr.cast_mut().cast(), ld }).collect();
        View { layout: layout.clone(), op: Op::Plain, rank, arrays, location: Location::Host }
    }

    #[inline(always)]
    pub fn single<T>(layout: &Layout, rank: usize, ptr: *const T, ld: usize) -> View {
        let array = [Array { ptr: ptr.cast_mut().cast(), ld }];
        let arrays = SmallVec::from_buf_and_len(array, usize::from(layout.first_cell(rank).is_some()));
        View { layout: layout.clone(), op: Op::Plain, rank, arrays, location: Location::Host }
    }

    /// The shape of a rank's block, if it has one. It must not have more.
    fn only_block(layout: &Layout, rank: usize) -> Result<Option<[usize; 2]>> {
        match layout.cells(rank)[..] {
            [] => Ok(None),
            [cell] => Ok(Some(layout.cell_shape(cell))),
            ref cells => Err(Error::argument(
                "layout",
                format!("rank {rank} has {} local blocks; one array holds one", cells.len()),
            )),
        }
    }

    fn of_slice<T>(layout: &Layout, rank: usize, ptr: *const T, len: usize, ld: usize) -> Result<View> {
        if let Some([rows, cols]) = View::only_block(layout, rank)? {
            let [run, runs] = layout.order().orient([rows, cols]);
            if ld < run {
                return Err(Error::argument(
                    "ld",
                    format!("{ld} is less than the {run} local {}", layout.order().counted()),
                ));
            }
            if ld.checked_mul(runs - 1).and_then(|before| before.checked_add(run)).is_none_or(|needed| needed > len) {
                return Err(Error::argument(
                    "data",
                    format!("{len} elements cannot hold {rows} x {cols} with ld = {ld}"),
                ));
            }
        }
        Ok(View::single(layout, rank, ptr, ld))
    }

    /// The same memory as a column-major matrix, which is the transpose of a row-major one. The operation stays.
    pub fn stored(&self) -> View {
        if self.layout.order() == Order::ColumnMajor {
            return self.clone();
        }
        let layout = self.layout.transposed();
        let array = |[col, row]: Cell| self.arrays.get(self.layout.ordinal([row, col])).copied();
        View { arrays: layout.cells(self.rank).into_iter().filter_map(array).collect(), layout, ..*self }
    }

    /// A submatrix, in the indices after the operation.
    pub fn sub(&self, rows: Range<usize>, cols: Range<usize>, element: usize) -> Result<View> {
        let [rows, cols] = self.op.orient([rows, cols]);
        let origin = [rows.start, cols.start];
        let layout = self.layout.sub(rows, cols)?;
        let arrays = layout.cells(self.rank).into_iter().filter_map(|cell| {
            let spots = [0, 1]
                .map(|side| self.layout.axes[side].locate(origin[side] + layout.axes[side].global(cell[side], 0).0));
            let array = *self.arrays.get(self.layout.ordinal([spots[0].class, spots[1].class]))?;
            let corner = self.layout.order().orient([spots[0].local, spots[1].local]);
            Some(if array.ptr.is_null() { array } else { array.at(corner, element) })
        });
        Ok(View { arrays: arrays.collect(), layout, ..*self })
    }

    /// The shape after the operation.
    pub fn shape(&self) -> [usize; 2] {
        self.op.orient(self.layout.shape().into())
    }

    /// This rank's cells, each with its array.
    pub fn blocks(&self) -> impl Iterator<Item = (Cell, Array)> {
        self.layout.cells(self.rank).into_iter().zip(self.arrays.iter().copied())
    }

    /// The same, with the global indices of each.
    pub fn local_blocks(&self) -> impl Iterator<Item = (LocalBlock, Array)> {
        self.blocks().map(|(cell, array)| (self.layout.block_of(cell), array))
    }

    /// Those that [count](View::counts).
    pub fn counted_blocks(&self) -> impl Iterator<Item = (LocalBlock, Array)> {
        self.blocks().filter(|&(cell, _)| self.counts(cell)).map(|(cell, array)| (self.layout.block_of(cell), array))
    }

    /// Whether a cell of this rank counts in a sum over all ranks: of a replicated one, only the first copy does.
    pub fn counts(&self, cell: Cell) -> bool {
        self.layout.holders(cell).next() == Some(self.rank)
    }

    /// Whether this rank has elements of the view in GPU memory.
    pub fn is_resident(&self) -> bool {
        self.location != Location::Host && !self.arrays.is_empty()
    }

    /// Whether two views have the same elements on this rank, whatever their operations.
    pub fn is_same_matrix(&self, other: &View) -> bool {
        self.layout == other.layout && self.arrays == other.arrays
    }

    /// Finds the faults that only this rank can see.
    pub fn check(&self, name: &str, rank: usize) -> Result<()> {
        let fault = |problem: String| Err(Error::argument(name, format!("on rank {rank}, {problem}")));
        if self.rank != rank {
            return fault(format!("the view was made for rank {}", self.rank));
        }
        let side = self.layout.order().orient([0, 1])[0];
        let axis = &self.layout.axes[side];
        if let ([array], Some(cell)) =
            (&self.arrays[..], self.layout.first_cell(rank).filter(|_| self.layout.is_plain_grid()))
            && !array.ptr.is_null()
            && (array.ld >= axis.len() || array.ld >= axis.class_len(cell[side]))
        {
            return Ok(());
        }
        let cells = self.layout.cells(rank);
        if cells.len() != self.arrays.len() {
            return fault(format!("{} arrays are given for {} local blocks", self.arrays.len(), cells.len()));
        }
        for (&cell, array) in cells.iter().zip(&self.arrays) {
            let (run, counted) = (axis.class_len(cell[side]), self.layout.order().counted());
            if array.ptr.is_null() {
                return fault("the pointer is null although the rank owns elements".into());
            }
            if array.ld < run {
                return fault(format!("the leading dimension {} is less than the {run} local {counted}", array.ld));
            }
        }
        Ok(())
    }
}

/// A distributed matrix that is read, with the [`Op`] to apply to it.
#[derive(Clone, Debug)]
pub struct MatRef<'a, T> {
    pub(crate) view: View,
    borrow: PhantomData<&'a [T]>,
}

/// A distributed matrix that is written.
#[derive(Debug)]
pub struct MatMut<'a, T> {
    pub(crate) view: View,
    borrow: PhantomData<&'a mut [T]>,
}

macro_rules! view_methods {
    ($name:ident, $slice:ty, $pointer:ty, $as_pointer:ident, $access:literal) => {
        impl<'a, T: Scalar> $name<'a, T> {
            pub(crate) fn wrap(view: View) -> Self {
                Self { view, borrow: PhantomData }
            }

            /// Borrows `rank`'s one local block, whose columns lie `ld` elements apart; or its rows, in a row-major layout.
            pub fn from_slice(layout: &Layout, rank: usize, data: $slice, ld: usize) -> Result<Self> {
                View::of_slice(layout, rank, data.$as_pointer(), data.len(), ld).map(Self::wrap)
            }

            /// Like [`from_slice`](Self::from_slice), from a pointer.
            ///
            /// A null pointer or a short `ld` is reported by the call that needs the elements.
            ///
            /// # Safety
            /// Unless it is null, `ptr` is aligned, and for `'a` every element of the (sub)matrix that a call is given is
            #[doc = $access]
            /// Views of one call may overlap: its result is as if all inputs were read before anything was written.
            #[inline(always)]
            pub unsafe fn from_raw_parts(layout: &Layout, rank: usize, ptr: $pointer, ld: usize) -> Self {
                Self::wrap(View::single(layout, rank, ptr, ld))
            }

            /// A pointer and leading dimension for each of [`Layout::local_blocks`], in that order.
            ///
            /// # Safety
            /// As for [`from_raw_parts`](Self::from_raw_parts), for each block.
            pub unsafe fn from_raw_blocks(layout: &Layout, rank: usize, blocks: &[($pointer, usize)]) -> Self {
                Self::wrap(View::new(layout, rank, blocks.iter().map(|&(ptr, ld)| (ptr as *const T, ld))))
            }

            /// Declares that the pointers are GPU addresses, ordered by the CUDA stream `stream`.
            ///
            /// # Safety
            /// They are device memory of the current CUDA context, and `stream` is null or one of its streams.
            #[must_use]
            pub unsafe fn on_device(mut self, stream: *mut c_void) -> Self {
                self.view.location = Location::Device(stream);
                self
            }

            /// A submatrix, in the indices of [`shape`](Self::shape).
            pub fn sub(self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
                self.view.sub(rows, cols, size_of::<T>()).map(Self::wrap)
            }

            /// The numbers of rows and columns, after any transposition.
            pub fn shape(&self) -> (usize, usize) {
                self.view.shape().into()
            }

            /// The layout of the matrix, before any transposition.
            pub fn layout(&self) -> &Layout {
                &self.view.layout
            }
        }
    };
}

view_methods!(MatRef, &'a [T], *const T, as_ptr, "readable, and not written by anything but that call.");
view_methods!(MatMut, &'a mut [T], *mut T, as_mut_ptr, "writable, and not used by anything but that call.");

impl<T: Scalar> MatRef<'_, T> {
    /// Sets the operation, in place of any earlier one.
    #[must_use]
    pub fn op(mut self, op: Op) -> Self {
        self.view.op = op;
        self
    }
}

impl<T: Scalar> MatMut<'_, T> {
    /// The same matrix for a shorter time, so that this view can be used again.
    pub fn reborrow(&mut self) -> MatMut<'_, T> {
        MatMut::wrap(self.view.clone())
    }
}

impl<'a, T: Scalar> From<&'a MatRef<'_, T>> for MatRef<'a, T> {
    fn from(matrix: &'a MatRef<'_, T>) -> Self {
        matrix.clone()
    }
}

impl<'a, T: Scalar> From<&'a MatMut<'_, T>> for MatRef<'a, T> {
    fn from(matrix: &'a MatMut<'_, T>) -> Self {
        MatRef::wrap(matrix.view.clone())
    }
}

impl<'a, T: Scalar> From<&'a mut MatMut<'_, T>> for MatMut<'a, T> {
    fn from(matrix: &'a mut MatMut<'_, T>) -> Self {
        matrix.reborrow()
    }
}
