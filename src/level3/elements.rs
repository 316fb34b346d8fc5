//! Visits the elements that a rank holds of a matrix, for the few steps that are neither products nor sums.

use num_complex::Complex64;
use smallvec::SmallVec;

use crate::data::error::Result;
use crate::data::index::overlap;
use crate::data::layout::{Layout, Triangle};
use crate::data::scalar::{Kind, Scalar, with_kind};
use crate::data::view::{Array, View};
use crate::engine::Performer;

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

/// This rank's elements on the diagonal: for each, its index, its array and its place there.
fn diagonal(view: &View) -> impl Iterator<Item = (usize, Array, [usize; 2])> {
    let [rows, cols] = &view.layout.axes;
    view.blocks().flat_map(move |(cell, array)| {
        (0..cols.class_len(cell[1])).filter_map(move |col| {
            let index = cols.global(cell[1], col).0;
            Some(rows.locate(index)).filter(|spot| spot.class == cell[0]).map(|spot| (index, array, [spot.local, col]))
        })
    })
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
    // SAFETY: the caller's promise.
    diagonal(view).for_each(|(index, array, place)| unsafe { visit(kind, array, place, |value| change(index, value)) });
}

/// Collective: the same for a matrix in any memory. Of one on a GPU, only the diagonal is fetched.
///
/// # Safety
/// As for [`for_each_diagonal`], but for the memory.
pub(super) unsafe fn visit_diagonal(
    engine: &mut dyn Performer,
    kind: Kind,
    view: &View,
    mut change: impl FnMut(usize, Complex64) -> Option<Complex64>,
) -> Result<()> {
    if !view.is_resident() {
        // SAFETY: the caller's promise.
        return engine.locally((kind, view), 0.0, &mut |_, view| unsafe { for_each_diagonal(kind, view, &mut change) });
    }
    // The elements as one row, with a block for each stretch that is evenly spaced in its array.
    let (elements, mut cuts, mut arrays) = (Vec::from_iter(diagonal(view)), vec![0], SmallVec::new());
    for run in elements.chunk_by(|last, next| last.1 == next.1 && last.2.map(|at| at + 1) == next.2) {
        cuts.push(cuts[cuts.len() - 1] + run.len());
        arrays.push(Array { ld: run[0].1.ld + 1, ..run[0].1.at(run[0].2, kind.bytes()) });
    }
    let row = View { layout: Layout::blocks(&[0, 1], &cuts, &vec![view.rank; arrays.len()])?, arrays, ..*view };
    engine.locally((kind, &row), 0.0, &mut |_, row| {
        let places =
            row.blocks().flat_map(|(cell, array)| (0..row.layout.cell_shape(cell)[1]).map(move |col| (array, col)));
        for ((array, col), &(index, ..)) in places.zip(&elements) {
            // SAFETY: the kernel gets host memory.
            unsafe { visit(kind, array, [0, col], |value| change(index, value)) };
        }
    })
}

/// Collective: clears the imaginary part of a Hermitian matrix's diagonal, which counts as zero whatever it holds.
///
/// # Safety
/// As for [`visit_diagonal`].
pub(super) unsafe fn make_diagonal_real(engine: &mut dyn Performer, kind: Kind, view: &View) -> Result<()> {
    if !kind.is_complex() {
        return Ok(());
    }
    // SAFETY: the caller's promise.
    unsafe { visit_diagonal(engine, kind, view, |_, value| Some(value.re.into())) }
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
