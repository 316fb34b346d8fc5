//! Numbers from matrices: the trace, the Frobenius norm and the dot product.
//!
//! Each rank sums its own terms in `f64`, and a replicated element counts on its first holder only. Terms that
//! a rank cannot read where they lie are first copied to it, piece by piece.
//!
//! A sum is first tried without scaling. The host must not notice if that overflows, so it runs with no traps.

use std::ops::Range;

use num_complex::Complex64;
use smallvec::SmallVec;

use super::Matrix;
use super::pieces::halves;
use crate::api::context::Context;
use crate::data::error::{Error, Result};
use crate::data::layout::{LocalBlock, Order};
use crate::data::scalar::{Op, Scalar};
use crate::data::traps::untrapped;
use crate::data::view::{Array, Location, MatRef};

/// 2⁶⁰⁰. Scaled by it one way or the other, the largest or the smallest `f64` can be squared.
const SCALE: f64 = f64::from_bits((1023 + 600) << 52);
/// 2⁻⁹⁰⁰. A sum of squares above it has lost nothing that counts to underflow.
const TINY: f64 = f64::from_bits((1023 - 900) << 52);

/// What is summed.
#[derive(Clone, Copy, Hash, PartialEq)]
enum Terms {
    /// The diagonal of `a`.
    Diagonal,
    /// The squared size of each element of `a`.
    Squares,
    /// Each element of `a` times that of `b`, which is first conjugated if this is set.
    Products { conjugate: bool },
}

/// A sum over column-major matrices of one shape. Only products use `b`, and only it may be transposed.
#[derive(Clone)]
struct Sum<'a, T> {
    terms: Terms,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
    /// The fault that this rank finds in the views, if there is one.
    ready: Result<()>,
}

/// All of these are collective, take any layouts, and give every rank the same bits. They overflow only if the
/// result does. A fault that one rank finds is returned on all.
impl Context {
    /// The sum of the diagonal of a square `a`, after its [`Op`].
    pub fn trace<'a, T: Scalar>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<T> {
        let a = a.into();
        let conjugated = a.view.op == Op::ConjTranspose;
        let sum = self.admit_sum(Terms::Diagonal, a.clone().op(Op::Plain), a.op(Op::Plain))?;
        let trace = match untrapped(|| self.total(&sum, 1.0))? {
            trace if trace.is_finite() => trace,
            _ => self.total(&sum, SCALE.recip())? * SCALE,
        };
        Ok(T::narrow(if conjugated { trace.conj() } else { trace }))
    }

    /// The Frobenius norm: the root of the sum of the squared sizes of the elements.
    pub fn norm<'a, T: Scalar>(&mut self, a: impl Into<MatRef<'a, T>>) -> Result<f64> {
        let a = a.into().op(Op::Plain);
        let sum = self.admit_sum(Terms::Squares, a.clone(), a)?;
        let squares = untrapped(|| self.total(&sum, 1.0))?.re;
        match scale_for(squares) {
            1.0 => Ok(squares.sqrt()),
            scale => Ok(self.total(&sum, scale)?.re.sqrt() / scale),
        }
    }

    /// The sum of `conj(a[i, j]) * b[i, j]`, which is the trace of `aᴴ * b`. Each carries its own [`Op`].
    ///
    /// If the two are stored differently, `b` is copied to the layout of `a` in pieces. These take up to 32 MiB on a
    /// rank, or a quarter of the budget if that is less, beside the workspace.
    pub fn dot<'a, 'b, T: Scalar>(&mut self, a: impl Into<MatRef<'a, T>>, b: impl Into<MatRef<'b, T>>) -> Result<T> {
        let (a, b): (MatRef<T>, MatRef<T>) = (a.into(), b.into());
        let [op_a, op_b] = [a.view.op, b.view.op];
        // The factor from a is conjugated unless its operation has done so. conj(x) y = conj(x conj(y)).
        let [conj_a, conj_b] = [op_a != Op::ConjTranspose, op_b == Op::ConjTranspose];
        let relative = if op_a.transposes() == op_b.transposes() { Op::Plain } else { Op::Transpose };
        let sum = self.admit_sum(Terms::Products { conjugate: conj_a != conj_b }, a.op(Op::Plain), b.op(relative))?;
        let dot = match untrapped(|| self.total(&sum, 1.0))? {
            dot if dot.is_finite() => dot,
            _ => self.total(&sum, SCALE.recip())? * SCALE * SCALE,
        };
        Ok(T::narrow(if conj_a { dot.conj() } else { dot }))
    }

    /// Checks the arguments, and restates the sum on the matrices as they are stored.
    fn admit_sum<'a, T: Scalar>(
        &mut self,
        terms: Terms,
        mut a: MatRef<'a, T>,
        mut b: MatRef<'a, T>,
    ) -> Result<Sum<'a, T>> {
        self.admit_alike((terms, T::KIND, a.layout(), b.layout(), b.view.op))?;
        let [(m, n), (rows, cols)] = [a.shape(), b.shape()];
        if terms == Terms::Diagonal && m != n {
            return Err(Error::argument("a", format!("it is {m} x {n}, but only a square matrix has a trace")));
        }
        if (m, n) != (rows, cols) {
            return Err(Error::argument("b", format!("it is {rows} x {cols} when turned like A, which is {m} x {n}")));
        }
        a.layout().check_fits("a", self.ranks())?;
        b.layout().check_fits("b", self.ranks())?;
        let ready = a.view.check("a", self.rank()).and(b.view.check("b", self.rank()));
        let is_turned = b.view.op.transposes() != (a.layout().order() != b.layout().order());
        b.view.op = if is_turned { Op::Transpose } else { Op::Plain };
        for view in [&mut a.view, &mut b.view].into_iter().filter(|view| view.layout.order() == Order::RowMajor) {
            *view = view.stored();
        }
        Ok(Sum { terms, a, b, ready })
    }

    /// The sum over all ranks, with each element multiplied by `scale`.
    fn total<T: Scalar>(&mut self, sum: &Sum<T>, scale: f64) -> Result<Complex64> {
        let ready = sum.ready.clone();
        let on_gpu = [&sum.a, &sum.b].map(|x| x.view.location != Location::Host);
        let in_place = ready.is_ok() && on_gpu == [false; 2] && sum.is_aligned();
        // SAFETY: the views passed their check, lie in host memory and are aligned.
        let mine = if in_place { unsafe { sum.local(scale) } } else { Complex64::ZERO };
        let [failed, a_on_gpu, b_on_gpu] = [ready.is_err(), on_gpu[0], on_gpu[1]].map(f64::from);
        let mut values = [mine.re, mine.im, failed, a_on_gpu, b_on_gpu];
        self.engine.transport.sum(&mut values)?;
        if values[2] > 0.0 {
            self.agree(ready)?;
        }
        if values[3] + values[4] > 0.0 || !sum.is_aligned() {
            let mine = self.local_by_pieces(sum, scale, values[3] > 0.0)?;
            values[..2].copy_from_slice(&[mine.re, mine.im]);
            self.engine.transport.sum(&mut values[..2])?;
        }
        self.make_alike(&mut values[..2])?;
        Ok(Complex64::new(values[0], values[1]))
    }

    /// Collective: MPI may round a sum differently on each rank. Any one of the results will do.
    pub(super) fn make_alike(&mut self, sums: &mut [f64]) -> Result<()> {
        sums.chunks_mut(1 << 16).try_for_each(|sums| {
            let mut bits: SmallVec<[u64; 2]> = sums.iter().map(|sum| sum.to_bits()).collect();
            self.engine.transport.max(&mut bits)?;
            sums.iter_mut().zip(bits).for_each(|(sum, bits)| *sum = f64::from_bits(bits));
            Ok(())
        })
    }

    /// This rank's part of the sum, from copies in host memory that have the layout of `a`.
    fn local_by_pieces<T: Scalar>(&mut self, sum: &Sum<T>, scale: f64, copy_a: bool) -> Result<Complex64> {
        let layout = sum.a.layout();
        if self.exceeds_a_piece::<T>(layout, 1 + usize::from(copy_a)) {
            return halves(sum.a.view.shape(), sum.terms == Terms::Diagonal)
                .into_iter()
                .map(|[rows, cols]| self.local_by_pieces(&sum.sub(rows, cols)?, scale, copy_a))
                .sum();
        }
        let mut copy = |x: &MatRef<T>| self.copy_to_host(x, layout);
        let a = copy_a.then(|| copy(&sum.a)).transpose()?;
        let b = matches!(sum.terms, Terms::Products { .. }).then(|| copy(&sum.b)).transpose()?;
        let a = a.as_ref().map_or(sum.a.clone(), Matrix::view);
        // SAFETY: a view that is not a copy passed its check and lies in host memory, and both have one layout.
        Ok(unsafe { Sum { b: b.as_ref().map_or(a.clone(), Matrix::view), a, ..sum.clone() }.local(scale) })
    }
}

/// What the elements must be multiplied by if the sum of their squares, unscaled, is this.
pub(super) fn scale_for(squares: f64) -> f64 {
    match squares {
        f64::INFINITY => SCALE.recip(),
        ..TINY => SCALE,
        _ => 1.0,
    }
}

impl<T: Scalar> Sum<'_, T> {
    /// Whether the two factors of each term lie on the same rank, at the same local place.
    fn is_aligned(&self) -> bool {
        self.b.view.op == Op::Plain && self.a.layout() == self.b.layout()
    }

    fn sub(&self, rows: Range<usize>, cols: Range<usize>) -> Result<Self> {
        Ok(Sum {
            terms: self.terms,
            ready: self.ready.clone(),
            a: self.a.clone().sub(rows.clone(), cols.clone())?,
            b: self.b.clone().sub(rows, cols)?,
        })
    }

    /// The terms that count on this rank.
    ///
    /// # Safety
    /// The views have passed their check, lie in host memory, and are aligned.
    unsafe fn local(&self, scale: f64) -> Complex64 {
        let wide = |x: T| x.widen() * scale;
        let mut total = Complex64::ZERO;
        let view = &self.a.view;
        for ((cell, a), &b) in view.blocks().zip(&self.b.view.arrays).filter(|&((cell, _), _)| view.counts(cell)) {
            let [rows, cols] = view.layout.cell_shape(cell);
            // SAFETY: a column of the block has only elements of the view, which nothing writes during this call.
            let column = |x: Array, col| unsafe { &*x.column::<T>(col, rows) };
            let over_columns = |term: &dyn Fn(&[T], &[T]) -> Complex64| {
                (0..cols).map(|col| term(column(a, col), column(b, col))).sum()
            };
            total += match self.terms {
                Terms::Diagonal => diagonal(&view.layout.block_of(cell))
                    .map(|(_, [row, col])| wide(column(a, col)[row]))
                    .sum::<Complex64>(),
                Terms::Squares => over_columns(&|x, _| add_up(x, x, |x, _| wide(x).norm_sqr().into())),
                Terms::Products { .. } if !T::KIND.is_complex() => {
                    over_columns(&|x, y| add_up(x, y, |x, y| (wide(x).re * wide(y).re).into()))
                }
                Terms::Products { conjugate: false } => over_columns(&|x, y| add_up(x, y, |x, y| wide(x) * wide(y))),
                Terms::Products { conjugate: true } => {
                    over_columns(&|x, y| add_up(x, y, |x, y| wide(x) * wide(y).conj()))
                }
            };
        }
        total
    }
}

/// Each diagonal element in a block: its index, and its local row and column.
pub(super) fn diagonal(block: &LocalBlock) -> impl Iterator<Item = (usize, [usize; 2])> {
    let mut rows = block.rows().enumerate().peekable();
    block.cols().enumerate().filter_map(move |(col, global)| {
        while rows.next_if(|&(_, row)| row < global).is_some() {}
        rows.next_if(|&(_, row)| row == global).map(|(row, _)| (global, [row, col]))
    })
}

/// The sum of `term` over two columns. Several running sums keep each addition from waiting for the last.
pub(super) fn add_up<T: Copy>(x: &[T], y: &[T], term: impl Fn(T, T) -> Complex64) -> Complex64 {
    let ((x, x_rest), (y, y_rest)) = (x.as_chunks::<4>(), y.as_chunks::<4>());
    let sums = x
        .iter()
        .zip(y)
        .fold([Complex64::ZERO; 4], |sums, (x, y)| std::array::from_fn(|lane| sums[lane] + term(x[lane], y[lane])));
    sums.into_iter().chain(x_rest.iter().zip(y_rest).map(|(&x, &y)| term(x, y))).sum()
}
