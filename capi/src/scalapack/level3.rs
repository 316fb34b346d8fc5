//! The level-3 routines of PBLAS: `p?gemm`, and its kin with a symmetric or triangular matrix.

use cogemm::{Complex32, Complex64, Op, Scalar, Side};

use super::call::ScalapackCall;
use super::entry::routines;
use super::hand_back::{BodyOutcome, SmallCall};
use super::pblas::{Pblas, changes_nothing};
use crate::variants::Mirror::{self, Hermitian, Symmetric};
use crate::variants::TriangularAction::{self, Multiply, Solve};

routines! {
    { transa transb m n k alpha a ia ja desca b ib jb descb beta c ic jc descc }
    psgemm => gemm::<f32>,
    pdgemm => gemm::<f64>,
    pcgemm => gemm::<Complex32>,
    pzgemm => gemm::<Complex64>,
}

/// C = alpha op(A) op(B) + beta C
fn gemm<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let (op_a, op_b) = (take.op(T::KIND, "NTC"), take.op(T::KIND, "NTC"));
    let (m, n, k, alpha) = (take.size(), take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(op_a, [m, k]);
    let b = take.matrix(op_b, [k, n]);
    let beta = take.scalar::<T>();
    let c = take.matrix(Op::Plain, [m, n]);
    // SAFETY: the caller's arrays hold the windows, if these pass the checks.
    let small = unsafe { SmallCall::new(m.min(n).min(k), alpha, &[&a, &b], &c) };
    take.run::<T>(changes_nothing(alpha, k, beta, &c), Some(small), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b, c) = unsafe { (a.view(seat)?, b.view(seat)?, c.view_mut(seat)?) };
        context.gemm(alpha, a.op(op_a), b.op(op_b), beta, c)
    })
}

/// The letters that TRANS may be in an update of rank k or 2k.
fn transposes<T: Scalar>(mirror: Mirror) -> &'static str {
    match mirror {
        Hermitian => "NC",
        Symmetric if T::KIND.is_complex() => "NT",
        Symmetric => "NTC",
    }
}

/// The order of the square matrix that stands on `side` of an m x n one.
fn order(side: Side, m: i64, n: i64) -> i64 {
    if side == Side::Left { m } else { n }
}

routines! {
    { side uplo m n alpha a ia ja desca b ib jb descb beta c ic jc descc }
    pssymm => |call| symm::<f32>(call, Symmetric),
    pdsymm => |call| symm::<f64>(call, Symmetric),
    pcsymm => |call| symm::<Complex32>(call, Symmetric),
    pzsymm => |call| symm::<Complex64>(call, Symmetric),
    pchemm => |call| symm::<Complex32>(call, Hermitian),
    pzhemm => |call| symm::<Complex64>(call, Hermitian),
}

/// C = alpha A B + beta C, or C = alpha B A + beta C, with one triangle of A stored.
fn symm<T: Scalar>(call: &mut ScalapackCall, mirror: Mirror) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let (side, uplo, m, n, alpha) = (take.side(), take.uplo(), take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(Op::Plain, [order(side, m, n); 2]);
    let b = take.matrix(Op::Plain, [m, n]);
    let beta = take.scalar::<T>();
    let c = take.matrix(Op::Plain, [m, n]);
    // SAFETY: the caller's arrays hold the windows, if these pass the checks.
    let small = unsafe { SmallCall::new(m.min(n), alpha, &[&a, &b], &c) };
    take.run::<T>(changes_nothing(alpha, order(side, m, n), beta, &c), Some(small), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b, c) = unsafe { (a.view(seat)?, b.view(seat)?, c.view_mut(seat)?) };
        match mirror {
            Symmetric => context.symm(side, uplo, alpha, a, b, beta, c),
            Hermitian => context.hemm(side, uplo, alpha, a, b, beta, c),
        }
    })
}

routines! {
    { uplo trans n k alpha a ia ja desca beta c ic jc descc }
    pssyrk => |call| syrk::<f32, f32>(call, Symmetric),
    pdsyrk => |call| syrk::<f64, f64>(call, Symmetric),
    pcsyrk => |call| syrk::<Complex32, Complex32>(call, Symmetric),
    pzsyrk => |call| syrk::<Complex64, Complex64>(call, Symmetric),
    pcherk => |call| syrk::<Complex32, f32>(call, Hermitian),
    pzherk => |call| syrk::<Complex64, f64>(call, Hermitian),
}

/// C = alpha op(A) op(A)ᵀ + beta C, in one triangle of C. Alpha and beta have the type `S`.
fn syrk<T: Scalar, S: Scalar>(call: &mut ScalapackCall, mirror: Mirror) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let (uplo, op) = (take.uplo(), take.op(T::KIND, transposes::<T>(mirror)));
    let (n, k, alpha) = (take.size(), take.size(), take.scalar::<S>().widen());
    let a = take.matrix(op, [n, k]);
    let beta = take.scalar::<S>().widen();
    let c = take.matrix(Op::Plain, [n, n]);
    // SAFETY: the caller's arrays hold the windows, if these pass the checks.
    let small = unsafe { SmallCall::new(n.min(k), T::narrow(alpha), &[&a], &c) };
    take.run::<T>(changes_nothing(alpha, k, beta, &c), Some(small), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, c) = unsafe { (a.view::<T>(seat)?.op(op), c.view_mut(seat)?) };
        match mirror {
            Symmetric => context.syrk(uplo, T::narrow(alpha), a, T::narrow(beta), c),
            Hermitian => context.herk(uplo, alpha.re, a, beta.re, c),
        }
    })
}

routines! {
    { uplo trans n k alpha a ia ja desca b ib jb descb beta c ic jc descc }
    pssyr2k => |call| syr2k::<f32, f32>(call, Symmetric),
    pdsyr2k => |call| syr2k::<f64, f64>(call, Symmetric),
    pcsyr2k => |call| syr2k::<Complex32, Complex32>(call, Symmetric),
    pzsyr2k => |call| syr2k::<Complex64, Complex64>(call, Symmetric),
    pcher2k => |call| syr2k::<Complex32, f32>(call, Hermitian),
    pzher2k => |call| syr2k::<Complex64, f64>(call, Hermitian),
}

/// C = alpha op(A) op(B)ᵀ + its mirror image + beta C, in one triangle of C. Beta has the type `S`.
fn syr2k<T: Scalar, S: Scalar>(call: &mut ScalapackCall, mirror: Mirror) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let (uplo, op) = (take.uplo(), take.op(T::KIND, transposes::<T>(mirror)));
    let (n, k, alpha) = (take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(op, [n, k]);
    let b = take.matrix(op, [n, k]);
    let beta = take.scalar::<S>().widen();
    let c = take.matrix(Op::Plain, [n, n]);
    // SAFETY: the caller's arrays hold the windows, if these pass the checks.
    let small = unsafe { SmallCall::new(n.min(k), alpha, &[&a, &b], &c) };
    take.run::<T>(changes_nothing(alpha, k, beta, &c), Some(small), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b, c) = unsafe { (a.view(seat)?.op(op), b.view(seat)?.op(op), c.view_mut(seat)?) };
        match mirror {
            Symmetric => context.syr2k(uplo, alpha, a, b, T::narrow(beta), c),
            Hermitian => context.her2k(uplo, alpha, a, b, beta.re, c),
        }
    })
}

routines! {
    { side uplo transa diag m n alpha a ia ja desca b ib jb descb }
    pstrmm => |call| triangular::<f32>(call, Multiply),
    pdtrmm => |call| triangular::<f64>(call, Multiply),
    pctrmm => |call| triangular::<Complex32>(call, Multiply),
    pztrmm => |call| triangular::<Complex64>(call, Multiply),
    pstrsm => |call| triangular::<f32>(call, Solve),
    pdtrsm => |call| triangular::<f64>(call, Solve),
    pctrsm => |call| triangular::<Complex32>(call, Solve),
    pztrsm => |call| triangular::<Complex64>(call, Solve),
}

/// B = alpha op(A) B, or B = alpha op(A)⁻¹ B, or the same with A on the right.
fn triangular<T: Scalar>(call: &mut ScalapackCall, action: TriangularAction) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let (side, uplo, op, diag) = (take.side(), take.uplo(), take.op(T::KIND, "NTC"), take.diag());
    let (m, n, alpha) = (take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(op, [order(side, m, n); 2]);
    let b = take.matrix(Op::Plain, [m, n]);
    // SAFETY: the caller's arrays hold the windows, if these pass the checks.
    let small = unsafe { SmallCall::new(m.min(n), alpha, &[&a], &b) };
    take.run::<T>(b.is_empty(), Some(small), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b) = unsafe { (a.view(seat)?.op(op), b.view_mut(seat)?) };
        match action {
            Multiply => context.trmm(side, uplo, diag, alpha, a, b),
            Solve => context.trsm(side, uplo, diag, alpha, a, b),
        }
    })
}
