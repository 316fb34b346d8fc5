//! `p?geadd` and the `p?tran` family: sub(C) = alpha·op(sub(A)) + beta·sub(C).
//!
//! `p?tran` is `p?geadd` with a fixed operation and without its first argument.

use cogemm::{Complex32, Complex64, Op, Scalar};

use super::call::ScalapackCall;
use super::entry::routines;
use super::hand_back::BodyOutcome;
use super::pblas::{Pblas, changes_nothing};

routines! {
    { trans m n alpha a ia ja desca beta c ic jc descc }
    psgeadd => |call| add::<f32>(call, None),
    pdgeadd => |call| add::<f64>(call, None),
    pcgeadd => |call| add::<Complex32>(call, None),
    pzgeadd => |call| add::<Complex64>(call, None),
}

routines! {
    { m n alpha a ia ja desca beta c ic jc descc }
    pstran => |call| add::<f32>(call, Some(Op::Transpose)),
    pdtran => |call| add::<f64>(call, Some(Op::Transpose)),
    pctranu => |call| add::<Complex32>(call, Some(Op::Transpose)),
    pztranu => |call| add::<Complex64>(call, Some(Op::Transpose)),
    pctranc => |call| add::<Complex32>(call, Some(Op::ConjTranspose)),
    pztranc => |call| add::<Complex64>(call, Some(Op::ConjTranspose)),
}

fn add<T: Scalar>(call: &mut ScalapackCall, fixed: Option<Op>) -> BodyOutcome {
    let mut take = Pblas::new(call);
    let op = fixed.unwrap_or_else(|| take.op(T::KIND, "NTC"));
    let (m, n, alpha) = (take.size(), take.size(), take.scalar::<T>());
    let a = take.matrix(op, [m, n]);
    let beta = take.scalar::<T>();
    let c = take.matrix(Op::Plain, [m, n]);
    take.run::<T>(changes_nothing(alpha, 1, beta, &c), None, |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, c) = unsafe { (a.view(seat)?, c.view_mut(seat)?) };
        context.add(alpha, a.op(op), beta, c)
    })
}
