//! The Cholesky family: `p?potrf`, `p?potri`, `p?trtri`, `p?lauum`, and the reductions of a
//! generalised eigenproblem.
//!
//! The engine takes any layout. These routines still refuse what ScaLAPACK refuses, with its INFO,
//! because programs and ScaLAPACK's testers rely on that.

use cogemm::{Complex32, Complex64, Form, Scalar, Uplo};

use super::call::ScalapackCall;
use super::descriptor::{DescriptorAxis, Submatrix};
use super::entry::routines;
use super::hand_back::{BodyOutcome, SmallCall};
use super::illegal::Rule;
use super::lapack::Lapack;
use super::pblas::Pblas;
use crate::blacs::Member;

/// Demands square blocks, and a submatrix that starts where one does. A bad row is blamed on the
/// offset `blamed`: 0 for the row's, or 1 where ScaLAPACK names the column's for both.
fn demand_aligned(take: &mut Lapack, a: &Submatrix, blamed: usize) {
    if take.sound_grid().is_none() {
        return;
    }
    let rule = Rule::Other("the submatrix must start at the first row and column of a block");
    for (which, blamed) in [(0, blamed), (1, 1)] {
        take.demand(a.starts_a_block(which), a.offset_key(blamed), a.start[blamed], rule);
    }
    let [rows, cols] = a.descriptor.axes;
    take.demand(rows.block == cols.block, 100 * a.position + 6, cols.block, Rule::Other("must equal MB"));
}

routines! {
    { uplo n a ia ja desca info }
    pspotrf => potrf::<f32>,
    pdpotrf => potrf::<f64>,
    pcpotrf => potrf::<Complex32>,
    pzpotrf => potrf::<Complex64>,
    pspotri => potri::<f32>,
    pdpotri => potri::<f64>,
    pcpotri => potri::<Complex32>,
    pzpotri => potri::<Complex64>,
}

/// A = L Lᴴ, or A = Uᴴ U
fn potrf<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let mut take = Lapack::new(call);
    let (uplo, n, a) = (take.uplo(), take.order(), take.matrix());
    demand_aligned(&mut take, &a, 0);
    take.run::<T>(n == 0, Some(SmallCall::in_place(n, &a)), |context, seat| {
        // SAFETY: the window passed the checks, so the caller's array holds it.
        context.potrf(uplo, unsafe { a.view_mut::<T>(seat) }?)
    })
}

/// The inverse of a matrix, from its Cholesky factor.
fn potri<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let mut take = Lapack::new(call);
    let (uplo, n, a) = (take.uplo(), take.order(), take.matrix());
    demand_aligned(&mut take, &a, 1);
    take.run::<T>(n == 0, Some(SmallCall::in_place(n, &a)), |context, seat| {
        // SAFETY: the window passed the checks, so the caller's array holds it.
        context.potri(uplo, unsafe { a.view_mut::<T>(seat) }?)
    })
}

routines! {
    { uplo diag n a ia ja desca info }
    pstrtri => trtri::<f32>,
    pdtrtri => trtri::<f64>,
    pctrtri => trtri::<Complex32>,
    pztrtri => trtri::<Complex64>,
}

/// The inverse of a triangular matrix.
fn trtri<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let mut take = Lapack::new(call);
    let (uplo, diag, n, a) = (take.uplo(), take.diag(), take.order(), take.matrix());
    demand_aligned(&mut take, &a, 1);
    take.run::<T>(n == 0, Some(SmallCall::in_place(n, &a)), |context, seat| {
        // SAFETY: the window passed the checks, so the caller's array holds it.
        context.trtri(uplo, diag, unsafe { a.view_mut::<T>(seat) }?)
    })
}

routines! {
    { uplo n a ia ja desca }
    pslauum => lauum::<f32>,
    pdlauum => lauum::<f64>,
    pclauum => lauum::<Complex32>,
    pzlauum => lauum::<Complex64>,
}

/// Lᴴ L, or U Uᴴ. ScaLAPACK's routine has no INFO and checks nothing, so that a bad descriptor is
/// found only by the PBLAS routines that it calls. It gets their checks here.
fn lauum<T: Scalar>(call: &mut ScalapackCall) -> BodyOutcome {
    let (uplo, n) = (if call.letter() == b'U' { Uplo::Upper } else { Uplo::Lower }, call.int());
    let a = call.window([n, n]);
    // BLACS gives the handle -1 to a rank outside the grid, which holds nothing.
    if n <= 0 || a.descriptor.handle == -1 {
        return Ok(None);
    }
    let mut take = Pblas::new(call);
    take.admit(&a);
    take.run::<T>(false, Some(SmallCall::in_place(n, &a)), |context, seat| {
        // SAFETY: the window passed the checks, so the caller's array holds it.
        context.lauum(uplo, unsafe { a.view_mut::<T>(seat) }?)
    })
}

/// Whether a reduction takes the arguments WORK and LWORK.
#[derive(Clone, Copy, PartialEq)]
enum WorkArguments {
    Absent,
    Present,
}

routines! {
    { ibtype uplo n a ia ja desca b ib jb descb scale info }
    pssygst => |call| hegst::<f32, f32>(call, WorkArguments::Absent),
    pdsygst => |call| hegst::<f64, f64>(call, WorkArguments::Absent),
    pchegst => |call| hegst::<Complex32, f32>(call, WorkArguments::Absent),
    pzhegst => |call| hegst::<Complex64, f64>(call, WorkArguments::Absent),
}

routines! {
    { ibtype uplo n a ia ja desca b ib jb descb scale work lwork info }
    pssyngst => |call| hegst::<f32, f32>(call, WorkArguments::Present),
    pdsyngst => |call| hegst::<f64, f64>(call, WorkArguments::Present),
    pchengst => |call| hegst::<Complex32, f32>(call, WorkArguments::Present),
    pzhengst => |call| hegst::<Complex64, f64>(call, WorkArguments::Present),
}

/// A = L⁻¹ A L⁻ᴴ, or A = Lᴴ A L, where B holds L; or the same for U. SCALE has the type `Real`.
/// WORK is never used, but its size is demanded and reported as ScaLAPACK does it.
fn hegst<T: Scalar, Real: Scalar>(call: &mut ScalapackCall, work: WorkArguments) -> BodyOutcome {
    let mut take = Lapack::new(call);
    let (form, uplo, n, a, b) = (take.form(), take.uplo(), take.order(), take.matrix(), take.matrix());
    take.call.number_output::<Real>()(1.0);
    let work = (work == WorkArguments::Present).then(|| (take.call.number_output::<T>(), take.call.int()));
    demand_aligned(&mut take, &a, 0);
    if let Some(member) = take.sound_grid() {
        demand_alike(&mut take, &member, &a, &b);
        if let Some((set_work, lwork)) = &work {
            let [least, best] = workspace(&member, &a);
            set_work(if form == Form::Inverse && uplo == Uplo::Lower { best } else { least } as f64);
            take.demand(*lwork >= least || *lwork == QUERY, 100 * LWORK_BLAMED, *lwork, Rule::Workspace(least));
        }
    }
    // SAFETY: the caller's array holds the window, if that passes the checks.
    let small = unsafe { SmallCall::new(n, T::narrow(1.0.into()), &[&b], &a) };
    // ScaLAPACK's p?sygs2 reads B at the offsets of A, and its p?sygst passes IB for JB. So it is wrong, and reads
    // outside the submatrix, unless all four offsets are equal.
    let small = ([a.start, b.start] == [[a.start[0]; 2]; 2]).then_some(small);
    take.run::<T>(n == 0 || matches!(work, Some((_, QUERY))), small, |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b) = unsafe { (a.view_mut::<T>(seat)?, b.view(seat)?) };
        context.hegst(form, uplo, a, b)
    })
}

/// The value of LWORK that asks for the size of the workspace.
const QUERY: i64 = -1;
/// LWORK is argument 14, but ScaLAPACK reports it as 13.
const LWORK_BLAMED: i64 = 13;

/// Demands that B is dealt out as A is.
fn demand_alike(take: &mut Lapack, member: &Member, a: &Submatrix, b: &Submatrix) {
    let rule = Rule::Other("the submatrix of B must start at a block, and on the same rank as that of A");
    for which in 0..2 {
        let source = |window: &Submatrix| window.part(which, member.shape[which]).source;
        take.demand(b.starts_a_block(which) && source(a) == source(b), b.offset_key(which), b.start[which], rule);
    }
    let (entry, [a, b]) = (100 * b.position, [a.descriptor, b.descriptor]);
    for which in 0..2 {
        let block = b.axes[which].block;
        take.demand(block == a.axes[which].block, entry + 5 + which as i64, block, Rule::Other("must equal DESCA's"));
    }
    take.demand(b.handle == a.handle, entry + 2, b.handle, Rule::SameGrid);
}

/// The least workspace that `p?syngst` accepts, and the one with which it takes its faster way.
fn workspace(member: &Member, a: &Submatrix) -> [i64; 2] {
    let block = a.descriptor.axes[0].block;
    let axis = DescriptorAxis { len: a.size[0], first_block: block, block, source: 0 };
    let [rows, cols] = member.shape.map(|processes| axis.local_len(0, processes));
    [(rows + 1).max(3), (2 * rows + cols).saturating_add(block)].map(|vectors| vectors.saturating_mul(block))
}
