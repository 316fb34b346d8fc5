//! What a solver does between products: scaling, vectors from a matrix, shifting and mirroring.

use std::ffi::{c_char, c_int, c_void};

use cogemm::{Context, Error, MatMut, MatRef, Op, Result, Scalar, Symmetry};

use super::args::{self, choice};
use super::collective::{agree, demand_shape, for_type};
use super::context::HeldContext;
use super::handles::CHandle;
use super::structured::UPLOS;
use super::view::CMatrix;

/// The caller's vector `name` of `count` numbers, which must be one for each of `len` things.
fn vector<T>(name: &str, start: *const T, count: i64, (len, things): (usize, &str)) -> Result<*mut [T]> {
    if count != len as i64 {
        return Err(Error::argument(name, format!("it has {count} numbers, but the matrix has {len} {things}")));
    }
    let start = if len == 0 { std::ptr::NonNull::dangling() } else { args::pointer(name, start)? };
    Ok(std::ptr::slice_from_raw_parts_mut(start.as_ptr(), len))
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn scale<T: Scalar>(
    context: &mut HeldContext,
    by_rows: bool,
    (factors, count): (*const T, i64),
    a: &CMatrix,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (factors, a) = agree(context, [a], |context| unsafe {
        let a: MatMut<T> = a.operand(context, "a")?.output(context)?;
        let side = if by_rows { (a.shape().0, "rows") } else { (a.shape().1, "columns") };
        // The factors may be elements of the matrix.
        Ok(((*vector("factors", factors, count, side)?).to_vec(), a))
    })?;
    if by_rows { context.scale_rows(&factors, a) } else { context.scale_columns(&factors, a) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_scale_rows(
    context: CHandle,
    element_type: c_int,
    factors: *const c_void,
    count: i64,
    a: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_scale_rows", context, element_type, scale(true, (factors.cast(), count), &a)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_scale_columns(
    context: CHandle,
    element_type: c_int,
    factors: *const c_void,
    count: i64,
    a: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_scale_columns", context, element_type, scale(false, (factors.cast(), count), &a)) }
}

/// Stores the vector that `find` makes of op(A) where `place` says.
///
/// # Safety
/// The arguments keep the header's contract, and what `place` gives is writable.
unsafe fn store_vector<T: Scalar, V: Copy>(
    context: &mut HeldContext,
    (trans, a): (Result<Op>, &CMatrix),
    place: impl FnOnce((usize, usize)) -> Result<*mut [V]>,
    find: impl FnOnce(&mut Context, MatRef<T>) -> Result<Vec<V>>,
) -> Result<()> {
    let (place, a) = agree(context, [a], |context| {
        // SAFETY: the caller's promise.
        let a = unsafe { a.operand(context, "a")?.input::<T>(context, trans?, true) }?;
        Ok((place(a.shape())?, a))
    })?;
    // SAFETY: the caller's promise.
    find(context, a).map(|found| unsafe { place.cast::<V>().copy_from_nonoverlapping(found.as_ptr(), place.len()) })
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn column_norms<T: Scalar>(
    context: &mut HeldContext,
    trans: c_char,
    a: &CMatrix,
    (norms, count): (*mut f64, i64),
) -> Result<()> {
    let place = |(_, cols)| vector("norms", norms, count, (cols, "columns after its operation"));
    // SAFETY: the caller's promise.
    unsafe { store_vector::<T, _>(context, (args::op("trans", trans), a), place, |context, a| context.column_norms(a)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_column_norms(
    context: CHandle,
    element_type: c_int,
    trans: c_char,
    a: CMatrix,
    norms: *mut f64,
    count: i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_column_norms", context, element_type, column_norms(trans, &a, (norms, count))) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn find_diagonal<T: Scalar>(context: &mut HeldContext, a: &CMatrix, diagonal: *mut T, count: i64) -> Result<()> {
    let place = |(rows, cols): (usize, usize)| vector("diagonal", diagonal, count, (rows.min(cols), "on its diagonal"));
    // SAFETY: the caller's promise.
    unsafe { store_vector::<T, _>(context, (Ok(Op::Plain), a), place, |context, a| context.diagonal(a)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_diagonal(
    context: CHandle,
    element_type: c_int,
    a: CMatrix,
    diagonal: *mut c_void,
    count: i64,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_diagonal", context, element_type, find_diagonal(&a, diagonal.cast(), count)) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn add_identity<T: Scalar>(context: &mut HeldContext, alpha: *const T, a: &CMatrix) -> Result<()> {
    // SAFETY: the caller's promise.
    let (alpha, a) = agree(context, [a], |context| unsafe {
        Ok((args::read("alpha", alpha)?, a.operand(context, "a")?.output(context)?))
    })?;
    context.add_identity(alpha, a)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_add_identity(
    context: CHandle,
    element_type: c_int,
    alpha: *const c_void,
    a: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_add_identity", context, element_type, add_identity(alpha.cast(), &a)) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn mirror<T: Scalar>(context: &mut HeldContext, [uplo, trans]: [c_char; 2], a: &CMatrix) -> Result<()> {
    let (uplo, symmetry, a) = agree(context, [a], |context| {
        let symmetry = choice("trans", trans, &[('T', Symmetry::Symmetric), ('C', Symmetry::Hermitian)])?;
        // SAFETY: the caller's promise.
        let a: MatMut<T> = unsafe { a.operand(context, "a")?.output(context) }?;
        demand_shape("a", a.shape(), (a.shape().0, a.shape().0))?;
        Ok((choice("uplo", uplo, UPLOS)?, symmetry, a))
    })?;
    context.mirror(symmetry, uplo, a)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_mirror(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    trans: c_char,
    a: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_mirror", context, element_type, mirror([uplo, trans], &a)) }
}
