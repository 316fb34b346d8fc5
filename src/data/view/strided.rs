//! Views of arrays that know their own shape and strides.

use super::{MatMut, MatRef, View};
use crate::data::error::{Error, Result};
use crate::data::layout::Layout;
use crate::data::scalar::Scalar;

impl View {
    fn of_strided<T>(
        layout: &Layout,
        rank: usize,
        ptr: *const T,
        shape: [usize; 2],
        steps: [isize; 2],
    ) -> Result<View> {
        let fault = |problem: String| Err(Error::argument("array", format!("on rank {rank}, {problem}")));
        let (wanted, order) = (View::only_block(layout, rank)?, layout.order());
        if wanted != Some(shape).filter(|shape| !shape.contains(&0)) {
            let wanted = wanted.map_or("nothing".into(), |[rows, cols]| format!("{rows} x {cols}"));
            return fault(format!("it is {} x {}, but the layout gives this rank {wanted}", shape[0], shape[1]));
        }
        // The stride of an axis with one index means nothing.
        let ([run, runs], [step, ld]) = (order.orient(shape), order.orient(steps));
        let ld = if runs > 1 { usize::try_from(ld).unwrap_or(0) } else { run };
        if wanted.is_some() && (run > 1 && step != 1 || ld < run) {
            let ([rows, cols], [unit, other]) = (steps, order.orient(["row", "column"]));
            return fault(format!(
                "its strides are {rows} from row to row and {cols} from column to column, but its layout is {order}, \
                 which needs 1 from {unit} to {unit} and at least {run} from {other} to {other}"
            ));
        }
        Ok(View::single(layout, rank, ptr, ld))
    }
}

macro_rules! strided_methods {
    ($name:ident, $pointer:ty, $array:ident, $faer_pointer:ident, $array_pointer:ident) => {
        impl<'a, T: Scalar> $name<'a, T> {
            /// Borrows `rank`'s one local block from an array of `shape`, whose rows and columns lie `strides` elements
            /// apart. A rank that stores nothing passes an empty array.
            ///
            /// # Errors
            /// The shape is not the block's, or the strides do not suit the layout's [`Order`](crate::Order).
            ///
            /// # Safety
            /// As for [`from_raw_parts`](Self::from_raw_parts).
            pub unsafe fn from_strided(
                layout: &Layout,
                rank: usize,
                ptr: $pointer,
                shape: (usize, usize),
                strides: (isize, isize),
            ) -> Result<Self> {
                View::of_strided(layout, rank, ptr, shape.into(), strides.into()).map(Self::wrap)
            }

            /// Borrows `rank`'s one local block from a faer matrix, with the checks of [`from_strided`](Self::from_strided).
            pub fn from_faer(layout: &Layout, rank: usize, array: faer::$name<'a, T>) -> Result<Self> {
                let (shape, strides) = (array.shape(), (array.row_stride(), array.col_stride()));
                // SAFETY: the view takes over the array's borrow, and reaches only its elements.
                unsafe { Self::from_strided(layout, rank, array.$faer_pointer(), shape, strides) }
            }

            /// Borrows `rank`'s one local block from an ndarray array, with the checks of
            /// [`from_strided`](Self::from_strided). ndarray's standard order is [`Order::RowMajor`](crate::Order).
            #[cfg(any(feature = "ndarray", test))]
            pub fn from_ndarray(layout: &Layout, rank: usize, array: ndarray::$array<'a, T>) -> Result<Self> {
                let (shape, strides) = (array.dim(), (array.strides()[0], array.strides()[1]));
                // SAFETY: the view takes over the array's borrow, and reaches only its elements.
                unsafe { Self::from_strided(layout, rank, { array }.$array_pointer(), shape, strides) }
            }
        }
    };
}

strided_methods!(MatRef, *const T, ArrayView2, as_ptr, as_ptr);
strided_methods!(MatMut, *mut T, ArrayViewMut2, as_ptr_mut, as_mut_ptr);

/// The unit tests have ndarray without the feature, which spares them a build of their own.
#[cfg(test)]
mod tests {
    use ndarray::{Array2, ShapeBuilder, s};

    use crate::{Context, MatMut, MatRef, Options, Order};

    #[test]
    fn ndarray_arrays_are_used_in_place() {
        Context::on_threads(2, Options::default(), |context| {
            let rank = context.rank();
            let [by_columns, by_rows] =
                [Order::ColumnMajor, Order::RowMajor].map(|order| context.row_slabs((2 + rank, 3), order).unwrap());
            let a = Array2::from_shape_fn((4 + 2 * rank, 6), |(i, j)| (10 * i + j + rank) as f32);
            let (window, mut c) = (a.slice(s![..;2, 1..4]), Array2::zeros((2 + rank, 3).f()));
            let to = MatMut::from_ndarray(&by_columns, rank, c.view_mut()).unwrap();
            context.redistribute(MatRef::from_ndarray(&by_rows, rank, window).unwrap(), to).unwrap();
            assert_eq!(c, window);
            assert!(MatRef::from_ndarray(&by_columns, rank, window).is_err());
            assert!(MatRef::from_ndarray(&by_rows, rank, a.slice(s![..;2, ..;2])).is_err());
            assert!(
                MatRef::from_ndarray(&by_rows, rank, a.slice(s![0, ..3]).broadcast((2 + rank, 3)).unwrap()).is_err()
            );
        })
        .unwrap();
    }
}
