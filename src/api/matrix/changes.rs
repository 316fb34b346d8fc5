//! Changes to a matrix in place: scaling its rows or columns, shifting its diagonal, and mirroring a triangle.

use num_complex::Complex64;

use super::pieces::Access::Change;
use super::reductions::diagonal;
use crate::api::context::Context;
use crate::data::call::Call;
use crate::data::dims::PerOperand;
use crate::data::error::{Error, Result};
use crate::data::layout::{Order, Triangle, Uplo};
use crate::data::routine::{Routine, Symmetry};
use crate::data::scalar::Scalar;
use crate::data::view::{MatMut, View};
use crate::system::memory::stack;

/// Numbers as a value that can be hashed.
struct Bits<'a, T>(&'a [T]);

impl<T: Scalar> std::hash::Hash for Bits<'_, T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.iter().map(|x| x.widen()).for_each(|x| [x.re + 0.0, x.im + 0.0].map(f64::to_bits).hash(state));
    }
}

/// All of these are collective, and take any layout in host or GPU memory. A bad argument on one rank is returned on
/// all, before anything changes.
impl Context {
    /// Multiplies row i of `a` by `factors[i]`. Every rank passes the factors of all rows.
    pub fn scale_rows<'a, T: Scalar>(&mut self, factors: &[T], a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.scale(0, factors, &a.into().view)
    }

    /// Multiplies column j of `a` by `factors[j]`. Every rank passes the factors of all columns.
    pub fn scale_columns<'a, T: Scalar>(&mut self, factors: &[T], a: impl Into<MatMut<'a, T>>) -> Result<()> {
        self.scale(1, factors, &a.into().view)
    }

    /// Adds `alpha` to each element (i, i) of `a`, which need not be square.
    pub fn add_identity<'a, T: Scalar>(&mut self, alpha: T, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        let a = &a.into().view;
        self.admit_alike(("add_identity", T::KIND, &a.layout, Bits(&[alpha])))?;
        self.map_diagonal(a, |x: T| x + alpha)
    }

    /// Fills in a square `a` from its triangle `uplo`, so that it is symmetric or Hermitian. The other triangle need
    /// not be set. A Hermitian matrix loses the imaginary parts of its diagonal.
    pub fn mirror<'a, T: Scalar>(&mut self, symmetry: Symmetry, uplo: Uplo, a: impl Into<MatMut<'a, T>>) -> Result<()> {
        let a = &a.into().view;
        self.admit_alike(("mirror", T::KIND, &a.layout, symmetry, uplo))?;
        a.layout.check_fits("a", self.ranks())?;
        let [m, n] = a.shape();
        if m != n {
            return Err(Error::argument("a", format!("it is {m} x {n}, but only a square matrix can be mirrored")));
        }
        self.agree(a.check("a", self.rank()))?;
        let triangle = Some(Triangle { uplo: uplo.mirrored(), strict: true });
        let image = View { op: symmetry.mirror(), ..a.clone() };
        let (alpha, beta, views) = (Complex64::ONE, Complex64::ZERO, PerOperand([&image, &image, a]));
        let sum = Call { routine: Routine::Add, kind: T::KIND, alpha, beta, views, triangle };
        sum.as_stored(|sum| {
            // The triangles do not overlap. Shown a call that reads nothing, the engine makes no copy of the input.
            let blind = Call { alpha: Complex64::ZERO, ..*sum };
            stack::with_ample(|| self.engine.perform(&blind, Ok(()), |engine, _, ready| engine.sum(sum, ready)))
        })?;
        if symmetry == Symmetry::Hermitian && T::KIND.is_complex() {
            self.map_diagonal(a, |x: T| T::narrow(x.widen().re.into()))?;
        }
        Ok(())
    }

    /// Scales the rows if `side` is 0, and else the columns.
    fn scale<T: Scalar>(&mut self, side: usize, factors: &[T], a: &View) -> Result<()> {
        self.admit_alike(("scale", side, T::KIND, &a.layout, Bits(factors)))?;
        let (given, len, rank) = (factors.len(), a.shape()[side], self.rank());
        let problem = || format!("on rank {rank}, there are {given} for {len} {}", ["rows", "columns"][side]);
        let ready = if given == len { Ok(()) } else { Err(Error::argument("factors", problem())) };
        let are_stored_rows = (side == 0) == (a.layout.order() == Order::ColumnMajor);
        self.visit::<T>((a, ready), (Change, false), &mut |[top, left], piece| {
            for (block, array) in piece.local_blocks() {
                let own: Vec<T> = block.rows().filter(|_| are_stored_rows).map(|i| factors[top + i]).collect();
                for (col, j) in block.cols().enumerate() {
                    // SAFETY: the piece is sound and on the host, and nothing else uses it during this call.
                    let column = unsafe { &mut *array.column::<T>(col, block.shape().0) };
                    if are_stored_rows {
                        column.iter_mut().zip(&own).for_each(|(x, &factor)| *x = *x * factor);
                    } else {
                        let factor = factors[left + j];
                        column.iter_mut().for_each(|x| *x = *x * factor);
                    }
                }
            }
        })
    }

    fn map_diagonal<T: Scalar>(&mut self, a: &View, change: impl Fn(T) -> T) -> Result<()> {
        self.visit::<T>((a, Ok(())), (Change, true), &mut |_, piece| {
            for (block, array) in piece.local_blocks() {
                for element in diagonal(&block).map(|(_, place)| array.at(place, size_of::<T>()).ptr.cast::<T>()) {
                    // SAFETY: the piece is sound and on the host, and this is one of its elements.
                    unsafe { element.write(change(element.read())) };
                }
            }
        })
    }
}
