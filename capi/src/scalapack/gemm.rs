//! `p?gemm`: sub(C) = alpha·op(sub(A))·op(sub(B)) + beta·sub(C).

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use cogemm::{Op, Scalar};
use num_complex::{Complex32, Complex64};

use super::blacs::Blacs;
use super::check::{Checker, Illegal};
use super::descriptor::{Window, bytes};
use super::{Int, Name, Operand, lifetime, required};
use crate::guard::{self, Fault};
use crate::host;

const ARGUMENTS: &str = "TRANSA TRANSB M N K ALPHA A IA JA DESCA B IB JB DESCB BETA C IC JC DESCC";

/// The 19 arguments, as they came.
#[derive(Clone, Copy)]
struct Call<'a, T> {
    trans: [Option<&'a c_char>; 2],
    mnk: [Int<'a>; 3],
    alpha: Option<&'a T>,
    a: Operand<'a, *const T>,
    b: Operand<'a, *const T>,
    beta: Option<&'a T>,
    c: Operand<'a, *mut T>,
}

/// # Safety
/// The arguments are those of a `p?gemm` call.
#[inline]
unsafe fn gemm<T: Scalar>(
    routine: &CStr,
    original: &OnceLock<Option<Routine<T>>>,
    call: &Call<'_, T>,
) -> Result<(), Fault> {
    lifetime::note_call();
    let blacs = Blacs::of_host()?;
    let letters = [required("TRANSA", call.trans[0])?, required("TRANSB", call.trans[1])?];
    let [m, n, k] = call.mnk;
    let (m, n, k) = (required("M", m)?, required("N", n)?, required("K", k)?);
    let (alpha, beta) = (required("ALPHA", call.alpha)?, required("BETA", call.beta)?);
    // SAFETY: the caller's promise.
    let (mut a, mut b, c) = unsafe {
        (
            Window::read(["IA", "JA", "DESCA"], call.a, [m, k])?,
            Window::read(["IB", "JB", "DESCB"], call.b, [k, n])?,
            Window::read(["IC", "JC", "DESCC"], call.c, [m, n])?,
        )
    };

    let handle = a.descriptor.handle;
    let refuse = |fault: Illegal| blacs.refuse(handle, routine, fault.code(), &fault.describe(ARGUMENTS));
    let Some(member) = blacs.member(handle) else {
        refuse(Illegal::dead_grid(10, handle));
        return Ok(());
    };
    let mut check = Checker::new(&member);
    let (op_a, op_b) = (check.op(1, letters[0], T::KIND), check.op(2, letters[1], T::KIND));
    for (op, window) in [(op_a, &mut a), (op_b, &mut b)] {
        if op != Op::Plain {
            window.size.reverse();
        }
    }
    for (position, value) in [(3, m), (4, n), (5, k)] {
        check.dimension(position, value);
    }
    for (position, window) in [(10, &a), (14, &b), (19, &c)] {
        check.window(position, window);
    }
    if let Err(fault) = check.finish() {
        refuse(fault);
        return Ok(());
    }
    let nothing_to_do = c.is_empty() || (k == 0 || alpha == T::default()) && beta == T::narrow(Complex64::ONE);
    if nothing_to_do && !blacs.checks_arguments(&member)? {
        return Ok(());
    }

    let handed_on = blacs.with_context(&member, bytes::<T>(&[&a, &b, &c]), |context, seat| {
        if (m.min(n).min(k) as usize) < context.options().scalapack_below.unwrap_or(0)
            && let Some(original) = *original.get_or_init(|| find_original(routine))
        {
            return Ok(Some(original));
        }
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, b, c) = unsafe { (a.view(seat, call.a.0)?, b.view(seat, call.b.0)?, c.view_mut(seat, call.c.0)?) };
        context.gemm(alpha, a.op(op_a), b.op(op_b), beta, c)?;
        Ok(None)
    })?;
    if let Some(original) = handed_on {
        let Call { trans, mnk, alpha, a, b, beta, c } = *call;
        // SAFETY: ScaLAPACK's routine takes the arguments that we were given.
        unsafe {
            original(
                trans[0], trans[1], mnk[0], mnk[1], mnk[2], alpha, a.0, a.1, a.2, a.3, b.0, b.1, b.2, b.3, beta, c.0,
                c.1, c.2, c.3,
            );
        }
    }
    Ok(())
}

#[rustfmt::skip]
type Routine<T> = unsafe extern "C" fn(
    Option<&c_char>, Option<&c_char>, Int, Int, Int, Option<&T>,
    *const T, Int, Int, *const i32,
    *const T, Int, Int, *const i32, Option<&T>,
    *mut T, Int, Int, *const i32,
);

/// Finds ScaLAPACK's own routine. A static link leaves none, and then every rank multiplies as usual.
#[cold]
fn find_original<T>(routine: &CStr) -> Option<Routine<T>> {
    let routine = routine.to_string_lossy();
    let address = host::foreign_symbol(&CString::new(routine.to_lowercase() + "_").ok()?);
    if address.is_none() {
        guard::report(&routine, &"no shared ScaLAPACK is loaded, so small calls stay with cogemm");
    }
    // SAFETY: every ScaLAPACK gives this name this signature.
    address.map(|address| unsafe { std::mem::transmute::<NonNull<c_void>, Routine<T>>(address) })
}

macro_rules! entry_points {
    ($routine:literal, $t:ty, $($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            transa: Option<&c_char>, transb: Option<&c_char>, m: Int, n: Int, k: Int,
            alpha: Option<&$t>,
            a: *const $t, ia: Int, ja: Int, desca: *const i32,
            b: *const $t, ib: Int, jb: Int, descb: *const i32,
            beta: Option<&$t>,
            c: *mut $t, ic: Int, jc: Int, descc: *const i32,
        ) {
            const ROUTINE: Name = Name::new($routine);
            static ORIGINAL: OnceLock<Option<Routine<$t>>> = OnceLock::new();
            let (a, b, c) = ((a, ia, ja, desca), (b, ib, jb, descb), (c, ic, jc, descc));
            let call = Call { trans: [transa, transb], mnk: [m, n, k], alpha, a, b, beta, c };
            // SAFETY: the C or Fortran caller keeps the contract of p?gemm.
            guard::or_abort(ROUTINE.text, || unsafe { gemm(ROUTINE.for_c, &ORIGINAL, &call) });
        }
    )+};
}

entry_points!(c"PSGEMM", f32, cogemm_psgemm, cogemm_psgemm_);
entry_points!(c"PDGEMM", f64, cogemm_pdgemm, cogemm_pdgemm_);
entry_points!(c"PCGEMM", Complex32, cogemm_pcgemm, cogemm_pcgemm_);
entry_points!(c"PZGEMM", Complex64, cogemm_pzgemm, cogemm_pzgemm_);
