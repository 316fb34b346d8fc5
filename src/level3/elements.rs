//! Visits the elements that a rank holds of a matrix, for the few steps that are neither products nor sums.

use num_complex::Complex64;

use crate::data::index::overlap;
use crate::data::layout::Triangle;
use crate::data::scalar::{Kind, Scalar, with_kind};
use crate::data::view::{Array, View};

/// Shows `change` one element, and stores what it returns.
///
/// # Safety
/// The element is host memory of `kind`, and is writable if `change` returns a value.
unsafe fn visit(kind: Kind, array: Array, place: [usize; 2], change: impl FnOnce(Complex64) -> Option<Complex64>) {
    with_kind!(kind, T => {
        let element = array.at(place, kind.bytes()).ptr.cast::<T>();
        // SAFETY: the caller's promise.
        unsafe { change(element.read().widen()).inspect(|&value| element.write(T::narrow(value))) };
    });
}

/// Visits this rank's elements on the diagonal, each with its index, and stores what `change` returns.
///
/// # Safety
/// The view has passed [`View::check`], and its elements are writable host memory of `kind`.
pub(super) unsafe fn for_each_diagonal(
    kind: Kind,
    view: &View,
    mut change: impl FnMut(usize, Complex64) -> Option<Complex64>,
) {
    let [rows, cols] = &view.layout.axes;
    for (cell, array) in view.blocks() {
        for (col, index) in (0..cols.class_len(cell[1])).map(|col| (col, cols.global(cell[1], col).0)) {
            let Some(spot) = Some(rows.locate(index)).filter(|spot| spot.class == cell[0]) else { continue };
            // SAFETY: the caller's promise.
            unsafe { visit(kind, array, [spot.local, col], |value| change(index, value)) };
        }
    }
}

/// Clears the imaginary part of a Hermitian matrix's diagonal, which counts as zero whatever it holds.
///
/// # Safety
/// As for [`for_each_diagonal`].
pub(super) unsafe fn make_diagonal_real(kind: Kind, view: &View) {
    if kind.is_complex() {
        // SAFETY: the caller's promise.
        unsafe { for_each_diagonal(kind, view, |_, value| Some(value.re.into())) };
    }
}

/// Replaces this rank's elements in a triangle of the matrix as it is stored. `change` also gets their row and column.
///
/// # Safety
/// As for [`for_each_diagonal`].
pub(super) unsafe fn map_triangle(
    kind: Kind,
    view: &View,
    triangle: Triangle,
    change: impl Fn([usize; 2], Complex64) -> Complex64,
) {
    let [rows, cols] = &view.layout.axes;
    for (cell, array) in view.blocks() {
        let ([height, width], stairs) = (view.layout.cell_shape(cell), view.layout.stairs(triangle, cell, [0, 0]));
        for (col, j) in (0..width).map(|col| (col, cols.global(cell[1], col).0)) {
            for row in overlap(&stairs.rows(col), &(0..height)) {
                let i = rows.global(cell[0], row).0;
                // SAFETY: the caller's promise.
                unsafe { visit(kind, array, [row, col], |value| Some(change([i, j], value))) };
            }
        }
    }
}
