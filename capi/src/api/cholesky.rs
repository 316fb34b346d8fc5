//! The Cholesky family, which works in place on one triangle of a square matrix.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use cogemm::{Diag, Error, Form, MatMut, Op, Result, Scalar, Uplo};

use super::args::{self, choice};
use super::collective::{agree, demand_shape, for_type};
use super::context::HeldContext;
use super::handles::Handle;
use super::structured::{DIAGS, UPLOS};
use super::view::Matrix;

/// # Safety
/// The matrix describes this rank's memory truly for `'v`.
unsafe fn triangle<'v, T: Scalar>(context: &HeldContext, uplo: c_char, a: &Matrix) -> Result<(Uplo, MatMut<'v, T>)> {
    // SAFETY: the caller's promise.
    let (uplo, a) = (choice("uplo", uplo, UPLOS)?, unsafe { a.operand(context, "a")?.output(context) }?);
    demand_shape("a", a.shape(), (a.shape().0, a.shape().0))?;
    Ok((uplo, a))
}

/// The routines that take one matrix.
enum Routine {
    Potrf,
    Potri,
    Trtri { diag: c_char },
    Lauum,
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn in_place<T: Scalar>(
    context: &mut HeldContext,
    routine: Routine,
    uplo: c_char,
    a: &Matrix,
    order: *mut i64,
) -> Result<()> {
    let report = |value: usize| match order.is_null() {
        true => Ok(()),
        // SAFETY: `order` is writable.
        false => unsafe { args::write("order", order, value as i64) },
    };
    let (diag, (uplo, a)) = agree(context, |context| {
        report(0)?;
        let diag = if let Routine::Trtri { diag } = routine { choice("diag", diag, DIAGS)? } else { Diag::NonUnit };
        // SAFETY: the caller's promise.
        Ok((diag, unsafe { triangle::<T>(context, uplo, a) }?))
    })?;
    let outcome = match routine {
        Routine::Potrf => context.potrf(uplo, a),
        Routine::Potri => context.potri(uplo, a),
        Routine::Trtri { .. } => context.trtri(uplo, diag, a),
        Routine::Lauum => context.lauum(uplo, a),
    };
    if let Err(Error::NotPositiveDefinite { order, .. } | Error::Singular { order, .. }) = outcome {
        report(order)?;
    }
    outcome
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_potrf(
    context: Handle,
    element_type: c_int,
    uplo: c_char,
    a: Matrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_potrf", context, element_type, in_place(Routine::Potrf, uplo, &a, order)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_potri(
    context: Handle,
    element_type: c_int,
    uplo: c_char,
    a: Matrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_potri", context, element_type, in_place(Routine::Potri, uplo, &a, order)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_trtri(
    context: Handle,
    element_type: c_int,
    uplo: c_char,
    diag: c_char,
    a: Matrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_trtri", context, element_type, in_place(Routine::Trtri { diag }, uplo, &a, order)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_lauum(context: Handle, element_type: c_int, uplo: c_char, a: Matrix) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_lauum", context, element_type, in_place(Routine::Lauum, uplo, &a, null_mut())) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn hegst<T: Scalar>(context: &mut HeldContext, form: c_int, uplo: c_char, a: &Matrix, b: &Matrix) -> Result<()> {
    // SAFETY: the caller's promise.
    let (form, uplo, a, b) = agree(context, |context| unsafe {
        let form = match form {
            1 => Form::Inverse,
            2 | 3 => Form::Product,
            _ => return Err(Error::argument("form", format!("{form} is not 1, 2 or 3"))),
        };
        let ((uplo, a), b) =
            (triangle::<T>(context, uplo, a)?, b.operand(context, "b")?.input(context, Op::Plain, true)?);
        demand_shape("b", b.shape(), a.shape())?;
        Ok((form, uplo, a, b))
    })?;
    context.hegst(form, uplo, a, b)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_hegst(
    context: Handle,
    element_type: c_int,
    form: c_int,
    uplo: c_char,
    a: Matrix,
    b: Matrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_hegst", context, element_type, hegst(form, uplo, &a, &b)) }
}
