//! Turns a call that Python has described into one of the context's methods.

use std::ffi::c_void;

use cogemm::{Complex64, Context, Diag, Error, Form, MatMut, MatRef, Op, Order, Result, Scalar, Side, Symmetry, Uplo};
use pyo3::prelude::*;

use crate::layout::Owners;

/// `View` in `_operand.py`.
#[derive(FromPyObject)]
struct View {
    owners: Py<Owners>,
    row_major: bool,
    /// The address and leading dimension of each local block.
    blocks: Vec<(usize, usize)>,
    /// Present for GPU memory.
    stream: Option<usize>,
    /// The first row, the end of the rows, and the same for columns; before the operation.
    window: [usize; 4],
    op: char,
}

/// The two kinds of view have these methods in common, but no trait.
macro_rules! view_of {
    ($view:expr, $View:ident, $rank:expr) => {{
        let View { owners, row_major, blocks, stream, window: [top, bottom, left, right], .. } = $view;
        let layout = owners.get().0.clone().with_order(if *row_major { Order::RowMajor } else { Order::ColumnMajor });
        let blocks: Vec<_> = blocks.iter().map(|&(address, ld)| (address as _, ld)).collect();
        let mut view = $View::<T>::from_raw_blocks(&layout, $rank, &blocks);
        if let Some(stream) = stream {
            view = view.on_device(*stream as *mut c_void);
        }
        view.sub(*top..*bottom, *left..*right)
    }};
}

/// `Call` in `_session.py`. A routine ignores the choices that it does not have.
#[derive(FromPyObject)]
pub struct Call {
    routine: String,
    /// NumPy's letter.
    pub dtype: char,
    /// The inputs, and then the output if there is one.
    views: Vec<View>,
    /// The address and length of a vector of `dtype`.
    factors: (usize, usize),
    alpha: Complex64,
    beta: Complex64,
    right: bool,
    upper: bool,
    unit_diagonal: bool,
    hermitian: bool,
    inverse: bool,
}

fn bytes<T: Scalar>(values: &[T]) -> Vec<u8> {
    // SAFETY: none of the four types has padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }.to_vec()
}

impl Call {
    /// The bytes of the numbers that the routine returns: `f64` for norms, and otherwise `T`.
    ///
    /// # Safety
    /// The views and the factors describe this rank's memory truly, as [`MatMut::from_raw_blocks`] demands.
    pub unsafe fn run<T: Scalar>(&self, context: &mut Context) -> Result<Vec<u8>> {
        let rank = context.rank();
        let input = |view: &View| -> Result<MatRef<T>> {
            // SAFETY: the caller's promise.
            Ok(unsafe { view_of!(view, MatRef, rank) }?.op(Op::from_letter(view.op).unwrap_or_default()))
        };
        // SAFETY: the caller's promise.
        let output = |view: &View| unsafe { view_of!(view, MatMut, rank) };
        // SAFETY: the caller's promise.
        let factors = || unsafe { std::slice::from_raw_parts(self.factors.0 as *const T, self.factors.1) };
        let (alpha, beta) = (T::narrow(self.alpha), T::narrow(self.beta));
        let side = if self.right { Side::Right } else { Side::Left };
        let uplo = if self.upper { Uplo::Upper } else { Uplo::Lower };
        let diag = if self.unit_diagonal { Diag::Unit } else { Diag::NonUnit };
        let symmetry = if self.hermitian { Symmetry::Hermitian } else { Symmetry::Symmetric };
        let form = if self.inverse { Form::Inverse } else { Form::Product };
        match (&self.routine[..], &self.views[..]) {
            ("gemm", [a, b, c]) => context.gemm(alpha, input(a)?, input(b)?, beta, output(c)?),
            ("add", [a, c]) => context.add(alpha, input(a)?, beta, output(c)?),
            ("redistribute", [a, c]) => context.redistribute(input(a)?, output(c)?),
            ("symm", [a, b, c]) => context.symm(side, uplo, alpha, input(a)?, input(b)?, beta, output(c)?),
            ("hemm", [a, b, c]) => context.hemm(side, uplo, alpha, input(a)?, input(b)?, beta, output(c)?),
            ("syrk", [a, c]) => context.syrk(uplo, alpha, input(a)?, beta, output(c)?),
            ("herk", [a, c]) => context.herk(uplo, self.alpha.re, input(a)?, self.beta.re, output(c)?),
            ("syr2k", [a, b, c]) => context.syr2k(uplo, alpha, input(a)?, input(b)?, beta, output(c)?),
            ("her2k", [a, b, c]) => context.her2k(uplo, alpha, input(a)?, input(b)?, self.beta.re, output(c)?),
            ("trmm", [a, b]) => context.trmm(side, uplo, diag, alpha, input(a)?, output(b)?),
            ("trsm", [a, b]) => context.trsm(side, uplo, diag, alpha, input(a)?, output(b)?),
            ("potrf", [a]) => context.potrf(uplo, output(a)?),
            ("potri", [a]) => context.potri(uplo, output(a)?),
            ("trtri", [a]) => context.trtri(uplo, diag, output(a)?),
            ("lauum", [a]) => context.lauum(uplo, output(a)?),
            ("hegst", [b, a]) => context.hegst(form, uplo, output(a)?, input(b)?),
            ("scale_rows", [a]) => context.scale_rows(factors(), output(a)?),
            ("scale_columns", [a]) => context.scale_columns(factors(), output(a)?),
            ("add_identity", [a]) => context.add_identity(alpha, output(a)?),
            ("mirror", [a]) => context.mirror(symmetry, uplo, output(a)?),
            ("trace", [a]) => return Ok(bytes(&[context.trace(input(a)?)?])),
            ("norm", [a]) => return Ok(bytes(&[context.norm(input(a)?)?])),
            ("dot", [a, b]) => return Ok(bytes(&[context.dot(input(a)?, input(b)?)?])),
            ("diagonal", [a]) => return Ok(bytes(&context.diagonal(input(a)?)?)),
            ("column_norms", [a]) => return Ok(bytes(&context.column_norms(input(a)?)?)),
            (name, views) => Err(Error::argument("routine", format!("no {name} takes {} matrices", views.len()))),
        }
        .map(|()| Vec::new())
    }
}
