//! The Cholesky family, which works in place on one triangle of a square matrix.

use std::ffi::{c_char, c_int};
use std::ptr::null_mut;

use cogemm::{Diag, Error, Form, MatMut, Op, Result, Scalar, Uplo};

use super::args::{self, choice};
use super::collective::{agree, demand_shape, for_type};
use super::context::HeldContext;
use super::handles::CHandle;
use super::structured::{DIAGS, UPLOS};
use super::view::CMatrix;

/// # Safety
/// The matrix describes this rank's memory truly for `'v`.
unsafe fn triangle<'v, T: Scalar>(context: &HeldContext, uplo: c_char, a: &CMatrix) -> Result<(Uplo, MatMut<'v, T>)> {
    // SAFETY: the caller's promise.
    let (uplo, a) = (choice("uplo", uplo, UPLOS)?, unsafe { a.operand(context, "a")?.output(context) }?);
    demand_shape("a", a.shape(), (a.shape().0, a.shape().0))?;
    Ok((uplo, a))
}

/// The routines that take one matrix.
enum InPlaceRoutine {
    Potrf,
    Potri,
    Trtri { diag: c_char },
    Lauum,
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn in_place<T: Scalar>(
    context: &mut HeldContext,
    routine: InPlaceRoutine,
    uplo: c_char,
    a: &CMatrix,
    order: *mut i64,
) -> Result<()> {
    let report = |value: usize| match order.is_null() {
        true => Ok(()),
        // SAFETY: `order` is writable.
        false => unsafe { args::write("order", order, value as i64) },
    };
    let (diag, (uplo, a)) = agree(context, [a], |context| {
        report(0)?;
        let diag =
            if let InPlaceRoutine::Trtri { diag } = routine { choice("diag", diag, DIAGS)? } else { Diag::NonUnit };
        // SAFETY: the caller's promise.
        Ok((diag, unsafe { triangle::<T>(context, uplo, a) }?))
    })?;
    let outcome = match routine {
        InPlaceRoutine::Potrf => context.potrf(uplo, a),
        InPlaceRoutine::Potri => context.potri(uplo, a),
        InPlaceRoutine::Trtri { .. } => context.trtri(uplo, diag, a),
        InPlaceRoutine::Lauum => context.lauum(uplo, a),
    };
    if let Err(Error::NotPositiveDefinite { order, .. } | Error::Singular { order, .. }) = outcome {
        report(order)?;
    }
    outcome
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_potrf(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    a: CMatrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_potrf", context, element_type, in_place(InPlaceRoutine::Potrf, uplo, &a, order)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_potri(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    a: CMatrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_potri", context, element_type, in_place(InPlaceRoutine::Potri, uplo, &a, order)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_trtri(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    diag: c_char,
    a: CMatrix,
    order: *mut i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe {
        for_type!("cogemm_trtri", context, element_type, in_place(InPlaceRoutine::Trtri { diag }, uplo, &a, order))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_lauum(context: CHandle, element_type: c_int, uplo: c_char, a: CMatrix) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_lauum", context, element_type, in_place(InPlaceRoutine::Lauum, uplo, &a, null_mut())) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn hegst<T: Scalar>(
    context: &mut HeldContext,
    form: c_int,
    uplo: c_char,
    a: &CMatrix,
    b: &CMatrix,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (form, uplo, a, b) = agree(context, [a, b], |context| unsafe {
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
    context: CHandle,
    element_type: c_int,
    form: c_int,
    uplo: c_char,
    a: CMatrix,
    b: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_hegst", context, element_type, hegst(form, uplo, &a, &b)) }
}
