//! The level-3 routines of PBLAS.

use cogemm::{Complex32, Complex64, Op, Scalar};

use super::call::Call;
use super::entry::{Outcome, routines};
use super::pblas::{Pblas, changes_nothing};

routines! {
    { transa transb m n k alpha a ia ja desca b ib jb descb beta c ic jc descc }
    psgemm => gemm::<f32>,
    pdgemm => gemm::<f64>,
    pcgemm => gemm::<Complex32>,
    pzgemm => gemm::<Complex64>,
}

/// C = alpha op(A) op(B) + beta C
fn gemm<T: Scalar>(call: &mut Call) -> Outcome {
    let mut take = Pblas::new(call);
    let (op_a, op_b) = (take.op(T::KIND, "NTC"), take.op(T::KIND, "NTC"));
    let (m, n, k, alpha) = (take.size(), take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(op_a, [m, k]);
    let b = take.matrix(op_b, [k, n]);
    let beta = take.scalar::<T>();
    let c = take.matrix(Op::Plain, [m, n]);
    take.run::<T>(changes_nothing(alpha, k, beta, &c), Some(m.min(n).min(k)), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b, c) = unsafe { (a.view(seat)?, b.view(seat)?, c.view_mut(seat)?) };
        context.gemm(alpha, a.op(op_a), b.op(op_b), beta, c)
    })
}
