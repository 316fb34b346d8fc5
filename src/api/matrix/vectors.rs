//! Vectors from matrices: the norms of the columns, and the diagonal.

use num_complex::Complex64;

use super::pieces::Access::Read;
use super::reductions::{add_up, diagonal, scale_for};
use crate::api::context::Context;
use crate::data::error::{Error, Result};
use crate::data::layout::Order;
use crate::data::scalar::{Op, Scalar};
use crate::data::traps::untrapped;
use crate::data::view::{MatRef, View};

/// Both are collective, and take any layout in host or GPU memory. Every rank gets the whole vector, with the same
/// bits. A fault that one rank finds is returned on all.
impl Context {
    /// The Euclidean norm of each column of `a`, after its [`Op`]. So those of the rows come from a transposed view.
    ///
    /// A norm overflows or underflows only if its value does. It is NaN if the column holds one, and otherwise
    /// infinite if the column holds an infinity.
    pub fn column_norms<'a, T: Scalar>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<Vec<f64>> {
        let a = &a.into().view;
        self.admit_alike(("column_norms", T::KIND, &a.layout, a.op))?;
        let len = a.shape()[1];
        let (mut norms, mut scales) =
            self.agree_on(filled(len, 0.0).and_then(|zeros| Ok((zeros, filled(len, 1.0)?))))?;
        untrapped(|| self.sum_squares::<T>(a, &scales, &mut norms))?;
        scales.iter_mut().zip(&norms).for_each(|(scale, &squares)| *scale = scale_for(squares));
        if scales.iter().any(|&scale| scale != 1.0) {
            self.sum_squares::<T>(a, &scales, &mut norms)?;
        }
        norms.iter_mut().zip(scales).for_each(|(norm, scale)| *norm = norm.sqrt() / scale);
        Ok(norms)
    }

    /// The elements (i, i) of `a`, after its [`Op`]. It need not be square.
    pub fn diagonal<'a, T: Scalar>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<Vec<T>> {
        let a = &a.into().view;
        self.admit_alike(("diagonal", T::KIND, &a.layout, a.op))?;
        let len = a.shape()[0].min(a.shape()[1]);
        let made = filled(len, [0u64; 2]).and_then(|zeros| Ok((zeros, filled(len, T::default())?)));
        let (mut bits, mut values) = self.agree_on(made)?;
        self.visit::<T>((a, Ok(())), (Read, true), &mut |[first, _], piece| {
            for (block, array) in piece.counted_blocks() {
                for (index, place) in diagonal(&block) {
                    // SAFETY: the piece is sound and on the host, and this is one of its elements.
                    let value = unsafe { array.at(place, size_of::<T>()).ptr.cast::<T>().read() }.widen();
                    bits[first + index] = [value.re, value.im].map(f64::to_bits);
                }
            }
        })?;
        // Only one rank has bits that are not zero.
        self.engine.transport.max(bits.as_flattened_mut())?;
        for (value, [re, im]) in values.iter_mut().zip(bits) {
            let stored = T::narrow(Complex64::new(f64::from_bits(re), f64::from_bits(im)));
            *value = if a.op == Op::ConjTranspose { stored.conjugate() } else { stored };
        }
        Ok(values)
    }

    /// Collective: for each column, the sum of the squared sizes of its elements times its scale.
    fn sum_squares<T: Scalar>(&mut self, a: &View, scales: &[f64], sums: &mut [f64]) -> Result<()> {
        let are_stored_rows = a.op.transposes() != (a.layout.order() == Order::RowMajor);
        let square = |x: T, scale: f64| (x.widen() * scale).norm_sqr();
        sums.fill(0.0);
        self.visit::<T>((a, Ok(())), (Read, false), &mut |[top, left], piece| {
            for (block, array) in piece.counted_blocks() {
                let rows: Vec<usize> = block.rows().filter(|_| are_stored_rows).map(|i| top + i).collect();
                for (col, j) in block.cols().map(|j| left + j).enumerate() {
                    // SAFETY: the piece is sound and on the host, and nothing writes it during this call.
                    let column = unsafe { &*array.column::<T>(col, block.shape().0) };
                    if are_stored_rows {
                        rows.iter().zip(column).for_each(|(&i, &x)| sums[i] += square(x, scales[i]));
                    } else {
                        sums[j] += add_up(column, column, |x, _| square(x, scales[j]).into()).re;
                    }
                }
            }
        })?;
        self.engine.transport.sum(sums)?;
        self.make_alike(sums)
    }
}

fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    let refused = |_| Error::argument("a", format!("a rank cannot allocate the result's {len} numbers"));
    vector.try_reserve_exact(len).map_err(refused)?;
    vector.resize(len, value);
    Ok(vector)
}
