//! Sums and copies between layouts, and to and from one rank.

use std::ffi::{c_char, c_int, c_void};

use cogemm::{Error, Layout, Op, Result, Scalar};

use super::args;
use super::collective::{agree, for_type};
use super::context::HeldContext;
use super::handles::CHandle;
use super::view::{CMatrix, cogemm_view};

/// C = alpha op(A) + beta C, or C = op(A) if there are no `factors`.
///
/// # Safety
/// The arguments keep the header's contract.
unsafe fn add<T: Scalar>(
    context: &mut HeldContext,
    trans: c_char,
    factors: Option<[*const c_void; 2]>,
    a: &CMatrix,
    c: &CMatrix,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (alpha, a, beta, c) = agree(context, [a, c], |context| unsafe {
        let (alpha, beta) = match factors {
            Some([alpha, beta]) => (args::read::<T>("alpha", alpha.cast())?, args::read::<T>("beta", beta.cast())?),
            None => (T::narrow(1.0.into()), T::default()),
        };
        let a = a.operand(context, "a")?.input::<T>(context, args::op("trans", trans)?, alpha != T::default())?;
        let c = c.operand(context, "c")?.output(context)?;
        match (a.shape(), c.shape()) {
            (from, to) if from == to => Ok((alpha, a, beta, c)),
            ((m, n), (rows, cols)) => {
                Err(Error::argument("c", format!("it is {rows} x {cols}, but op(A) is {m} x {n}")))
            }
        }
    })?;
    context.add(alpha, a, beta, c)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_redistribute(
    context: CHandle,
    element_type: c_int,
    trans: c_char,
    a: CMatrix,
    c: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_redistribute", context, element_type, add(trans, None, &a, &c)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_add(
    context: CHandle,
    element_type: c_int,
    trans: c_char,
    alpha: *const c_void,
    a: CMatrix,
    beta: *const c_void,
    c: CMatrix,
) -> c_int {
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_add", context, element_type, add(trans, Some([alpha, beta]), &a, &c)) }
}

/// Copies `a` to the array `whole` on `root`, or the other way.
///
/// # Safety
/// The arguments keep the header's contract.
unsafe fn move_whole<T: Scalar>(
    context: &mut HeldContext,
    a: &CMatrix,
    root: c_int,
    whole: &CMatrix,
    to_root: bool,
) -> Result<()> {
    let (from, to) = agree(context, [a], |context| {
        let root = args::count("root", root)?;
        if root >= context.ranks() {
            return Err(Error::argument("root", format!("it is {root}, but there are {} ranks", context.ranks())));
        }
        let on_root = Layout::on_rank(a.operand(context, "a")?.layout()?.shape(), root);
        let whole = whole.operand_in("whole", on_root.with_order(a.order()));
        let (from, to) = if to_root { (a.operand(context, "a")?, whole) } else { (whole, a.operand(context, "a")?) };
        // SAFETY: the caller's promise.
        unsafe { Ok((from.input::<T>(context, Op::Plain, true)?, to.output(context)?)) }
    })?;
    context.redistribute(from, to)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_gather(
    context: CHandle,
    element_type: c_int,
    a: CMatrix,
    root: c_int,
    whole: *mut c_void,
    ld: i64,
) -> c_int {
    let whole = cogemm_view(CHandle::NULL, whole, ld);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_gather", context, element_type, move_whole(&a, root, &whole, true)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_scatter(
    context: CHandle,
    element_type: c_int,
    root: c_int,
    whole: *const c_void,
    ld: i64,
    a: CMatrix,
) -> c_int {
    let whole = cogemm_view(CHandle::NULL, whole.cast_mut(), ld);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_scatter", context, element_type, move_whole(&a, root, &whole, false)) }
}

/// For the Fortran module alone: both of those with a view of `whole`, which knows the array's size.
#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_internal_move_whole(
    context: CHandle,
    element_type: c_int,
    a: CMatrix,
    root: c_int,
    whole: CMatrix,
    to_root: c_int,
) -> c_int {
    let routine = if to_root != 0 { "cogemm_gather" } else { "cogemm_scatter" };
    // SAFETY: the header's contract.
    unsafe { for_type!(routine, context, element_type, move_whole(&a, root, &whole, to_root != 0)) }
}
