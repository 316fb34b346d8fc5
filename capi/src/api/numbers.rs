//! Numbers from a matrix, and a matrix from a formula.

use std::ffi::{c_int, c_void};

use cogemm::{Error, Op, Result, Scalar};

use super::args::{self, with_type};
use super::collective::{agree, demand_shape, for_type};
use super::context::{HeldContext, with_context};
use super::handles::CHandle;
use super::status::status_of;
use super::view::CMatrix;

/// # Safety
/// The arguments keep the header's contract.
unsafe fn find_trace<T: Scalar>(context: &mut HeldContext, a: &CMatrix, trace: *mut T) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, trace) = agree(context, [a], |context| {
            let a = a.operand(context, "a")?.input::<T>(context, Op::Plain, true)?;
            demand_shape("a", a.shape(), (a.shape().0, a.shape().0))?;
            Ok((a, args::pointer("trace", trace)?))
        })?;
        context.trace(a).map(|value| trace.write(value))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_trace(context: CHandle, element_type: c_int, a: CMatrix, trace: *mut c_void) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_trace", context, element_type, find_trace(&a, trace.cast())) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn find_norm<T: Scalar>(context: &mut HeldContext, a: &CMatrix, norm: *mut f64) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, norm) = agree(context, [a], |context| {
            Ok((a.operand(context, "a")?.input::<T>(context, Op::Plain, true)?, args::pointer("norm", norm)?))
        })?;
        context.norm(a).map(|value| norm.write(value))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_norm(context: CHandle, element_type: c_int, a: CMatrix, norm: *mut f64) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_norm", context, element_type, find_norm(&a, norm)) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn find_dot<T: Scalar>(context: &mut HeldContext, a: &CMatrix, b: &CMatrix, dot: *mut T) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let (a, b, dot) = agree(context, [a, b], |context| {
            let input = |x: &CMatrix, name| x.operand(context, name)?.input::<T>(context, Op::Plain, true);
            let (a, b) = (input(a, "a")?, input(b, "b")?);
            demand_shape("b", b.shape(), a.shape())?;
            Ok((a, b, args::pointer("dot", dot)?))
        })?;
        context.dot(a, b).map(|value| dot.write(value))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_dot(
    context: CHandle,
    element_type: c_int,
    a: CMatrix,
    b: CMatrix,
    dot: *mut c_void,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_dot", context, element_type, find_dot(&a, &b, dot.cast())) }
}

/// `cogemm_element`
type ElementFunction = Option<unsafe extern "C" fn(i64, i64, *mut c_void, *mut c_void)>;

/// # Safety
/// The arguments keep the header's contract.
unsafe fn fill<T: Scalar>(context: CHandle, a: &CMatrix, element: ElementFunction, data: *mut c_void) -> Result<()> {
    let element = element.ok_or_else(|| Error::argument("element", "the pointer is null"))?;
    // The context is let go before the caller's function runs, which may want to use it.
    // SAFETY: the caller's promise.
    let mut a = with_context(context, |context| unsafe { a.operand(context, "a")?.output::<T>(context) })?;
    a.fill(|row, col| {
        let mut value = T::default();
        // SAFETY: the caller's promise.
        unsafe { element(row as i64, col as i64, (&raw mut value).cast(), data) };
        value
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_fill(
    context: CHandle,
    element_type: c_int,
    a: CMatrix,
    element: ElementFunction,
    data: *mut c_void,
) -> c_int {
    status_of("cogemm_fill", || {
        // SAFETY: the header's contract.
        unsafe {
            with_type!(element_type, T => fill::<T>(context, &a, element, data), args::kind(element_type).map(drop))
        }
    })
}
