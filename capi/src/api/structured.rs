//! Products with a symmetric, Hermitian or triangular matrix, and triangular solves.

use std::ffi::{c_char, c_int, c_void};

use cogemm::{Diag, Op, Result, Scalar, Side, Uplo};

use super::args::{self, choice};
use super::collective::{agree, demand_shape, for_type};
use super::context::HeldContext;
use super::handles::CHandle;
use super::view::CMatrix;
use crate::variants::Mirror::{self, Hermitian, Symmetric};
use crate::variants::TriangularAction;

const SIDES: &[(char, Side)] = &[('L', Side::Left), ('R', Side::Right)];
pub const UPLOS: &[(char, Uplo)] = &[('U', Uplo::Upper), ('L', Uplo::Lower)];
pub const DIAGS: &[(char, Diag)] = &[('N', Diag::NonUnit), ('U', Diag::Unit)];

/// Alpha or beta, as the caller passes it.
#[derive(Clone, Copy)]
enum GivenFactor {
    At(*const c_void),
    Real(f64),
}
use GivenFactor::{At, Real};

impl GivenFactor {
    /// # Safety
    /// A pointer is null, or points to a `T`.
    unsafe fn read<T: Scalar>(self, name: &str) -> Result<T> {
        match self {
            // SAFETY: the caller's promise.
            At(number) => unsafe { args::read(name, number.cast()) },
            Real(number) => Ok(T::narrow(number.into())),
        }
    }
}

/// The shape of the square matrix that stands on `side` of one with the shape `(m, n)`.
fn square_beside(side: Side, (m, n): (usize, usize)) -> (usize, usize) {
    if side == Side::Left { (m, m) } else { (n, n) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn symm<T: Scalar>(
    context: &mut HeldContext,
    mirror: Mirror,
    [side, uplo]: [c_char; 2],
    [alpha, beta]: [GivenFactor; 2],
    [a, b, c]: [&CMatrix; 3],
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (side, uplo, alpha, a, b, beta, c) = agree(context, [a, b, c], |context| unsafe {
        let (side, uplo) = (choice("side", side, SIDES)?, choice("uplo", uplo, UPLOS)?);
        let (alpha, beta) = (alpha.read::<T>("alpha")?, beta.read::<T>("beta")?);
        let input = |x: &CMatrix, name| x.operand(context, name)?.input::<T>(context, Op::Plain, alpha != T::default());
        let (a, b, c) = (input(a, "a")?, input(b, "b")?, c.operand(context, "c")?.output(context)?);
        demand_shape("a", a.shape(), square_beside(side, c.shape()))?;
        demand_shape("b", b.shape(), c.shape())?;
        Ok((side, uplo, alpha, a, b, beta, c))
    })?;
    match mirror {
        Symmetric => context.symm(side, uplo, alpha, a, b, beta, c),
        Hermitian => context.hemm(side, uplo, alpha, a, b, beta, c),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_symm(
    context: CHandle,
    element_type: c_int,
    side: c_char,
    uplo: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
    beta: *const c_void,
    c: CMatrix,
) -> c_int {
    let factors = [At(alpha), At(beta)];
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_symm", context, element_type, symm(Symmetric, [side, uplo], factors, [&a, &b, &c])) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_hemm(
    context: CHandle,
    element_type: c_int,
    side: c_char,
    uplo: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
    beta: *const c_void,
    c: CMatrix,
) -> c_int {
    let factors = [At(alpha), At(beta)];
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_hemm", context, element_type, symm(Hermitian, [side, uplo], factors, [&a, &b, &c])) }
}

/// An update of rank k, or of rank 2k if there is a `b`.
///
/// # Safety
/// The arguments keep the header's contract.
unsafe fn update<T: Scalar>(
    context: &mut HeldContext,
    mirror: Mirror,
    [uplo, trans]: [c_char; 2],
    [alpha, beta]: [GivenFactor; 2],
    [a, c]: [&CMatrix; 2],
    b: Option<&CMatrix>,
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (uplo, alpha, a, b, beta, c) = agree(context, [a, b.unwrap_or(a), c], |context| unsafe {
        let uplo = choice("uplo", uplo, UPLOS)?;
        let op = match mirror {
            _ if !T::KIND.is_complex() => args::op("trans", trans)?,
            Symmetric => choice("trans", trans, &[('N', Op::Plain), ('T', Op::Transpose)])?,
            Hermitian => choice("trans", trans, &[('N', Op::Plain), ('C', Op::ConjTranspose)])?,
        };
        let (alpha, beta) = (alpha.read::<T>("alpha")?, beta.read::<T>("beta")?);
        let input = |x: &CMatrix, name| x.operand(context, name)?.input::<T>(context, op, alpha != T::default());
        let (a, b, c) =
            (input(a, "a")?, b.map(|b| input(b, "b")).transpose()?, c.operand(context, "c")?.output(context)?);
        demand_shape("c", c.shape(), square_beside(Side::Left, a.shape()))?;
        b.iter().try_for_each(|b| demand_shape("b", b.shape(), a.shape()))?;
        Ok((uplo, alpha, a, b, beta, c))
    })?;
    match (mirror, b) {
        (Symmetric, None) => context.syrk(uplo, alpha, a, beta, c),
        (Hermitian, None) => context.herk(uplo, alpha.widen().re, a, beta.widen().re, c),
        (Symmetric, Some(b)) => context.syr2k(uplo, alpha, a, b, beta, c),
        (Hermitian, Some(b)) => context.her2k(uplo, alpha, a, b, beta.widen().re, c),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_syrk(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    trans: c_char,
    alpha: *const c_void,
    a: CMatrix,
    beta: *const c_void,
    c: CMatrix,
) -> c_int {
    let (letters, factors) = ([uplo, trans], [At(alpha), At(beta)]);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_syrk", context, element_type, update(Symmetric, letters, factors, [&a, &c], None)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_herk(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    trans: c_char,
    alpha: f64,
    a: CMatrix,
    beta: f64,
    c: CMatrix,
) -> c_int {
    let (letters, factors) = ([uplo, trans], [Real(alpha), Real(beta)]);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_herk", context, element_type, update(Hermitian, letters, factors, [&a, &c], None)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_syr2k(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    trans: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
    beta: *const c_void,
    c: CMatrix,
) -> c_int {
    let (letters, factors) = ([uplo, trans], [At(alpha), At(beta)]);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_syr2k", context, element_type, update(Symmetric, letters, factors, [&a, &c], Some(&b))) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_her2k(
    context: CHandle,
    element_type: c_int,
    uplo: c_char,
    trans: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
    beta: f64,
    c: CMatrix,
) -> c_int {
    let (letters, factors) = ([uplo, trans], [At(alpha), Real(beta)]);
    // SAFETY: the header's contract.
    unsafe { for_type!("cogemm_her2k", context, element_type, update(Hermitian, letters, factors, [&a, &c], Some(&b))) }
}

/// # Safety
/// The arguments keep the header's contract.
unsafe fn triangular<T: Scalar>(
    context: &mut HeldContext,
    action: TriangularAction,
    [side, uplo, trans, diag]: [c_char; 4],
    alpha: *const c_void,
    [a, b]: [&CMatrix; 2],
) -> Result<()> {
    // SAFETY: the caller's promise.
    let (side, uplo, diag, alpha, a, b) = agree(context, [a, b], |context| unsafe {
        let (side, uplo, op) = (choice("side", side, SIDES)?, choice("uplo", uplo, UPLOS)?, args::op("trans", trans)?);
        let (diag, alpha) = (choice("diag", diag, DIAGS)?, At(alpha).read::<T>("alpha")?);
        let (a, b) = (
            a.operand(context, "a")?.input::<T>(context, op, alpha != T::default())?,
            b.operand(context, "b")?.output(context)?,
        );
        demand_shape("a", a.shape(), square_beside(side, b.shape()))?;
        Ok((side, uplo, diag, alpha, a, b))
    })?;
    match action {
        TriangularAction::Multiply => context.trmm(side, uplo, diag, alpha, a, b),
        TriangularAction::Solve => context.trsm(side, uplo, diag, alpha, a, b),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_trmm(
    context: CHandle,
    element_type: c_int,
    side: c_char,
    uplo: c_char,
    trans: c_char,
    diag: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
) -> c_int {
    let letters = [side, uplo, trans, diag];
    // SAFETY: the header's contract.
    unsafe {
        for_type!(
            "cogemm_trmm",
            context,
            element_type,
            triangular(TriangularAction::Multiply, letters, alpha, [&a, &b])
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_trsm(
    context: CHandle,
    element_type: c_int,
    side: c_char,
    uplo: c_char,
    trans: c_char,
    diag: c_char,
    alpha: *const c_void,
    a: CMatrix,
    b: CMatrix,
) -> c_int {
    let letters = [side, uplo, trans, diag];
    // SAFETY: the header's contract.
    unsafe {
        for_type!("cogemm_trsm", context, element_type, triangular(TriangularAction::Solve, letters, alpha, [&a, &b]))
    }
}
