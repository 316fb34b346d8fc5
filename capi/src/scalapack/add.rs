//! `p?geadd` and the `p?tran` family: sub(C) = alpha·op(sub(A)) + beta·sub(C).
//!
//! `p?tran` is `p?geadd` with a fixed operation and without its first argument.

use std::ffi::{CStr, c_char};

use cogemm::{Op, Scalar};
use num_complex::{Complex32, Complex64};

use super::blacs::Blacs;
use super::check::{Checker, Illegal};
use super::descriptor::{Window, bytes};
use super::{Int, Name, Operand, required};
use crate::guard::{self, Fault};

const ARGUMENTS: &str = "M N ALPHA A IA JA DESCA BETA C IC JC DESCC";
const ARGUMENTS_WITH_TRANS: &str = "TRANS M N ALPHA A IA JA DESCA BETA C IC JC DESCC";

enum Trans<'a> {
    Argument(Option<&'a c_char>),
    Fixed(u8),
}

struct Call<'a, T> {
    trans: Trans<'a>,
    mn: [Int<'a>; 2],
    alpha: Option<&'a T>,
    a: Operand<'a, *const T>,
    beta: Option<&'a T>,
    c: Operand<'a, *mut T>,
}

/// # Safety
/// The arguments are those of a `p?geadd` or `p?tran` call.
unsafe fn add<T: Scalar>(routine: &CStr, call: &Call<'_, T>) -> Result<(), Fault> {
    let blacs = Blacs::of_host()?;
    let (letter, shift, arguments) = match call.trans {
        Trans::Argument(letter) => (required("TRANS", letter)?, 1, ARGUMENTS_WITH_TRANS),
        Trans::Fixed(letter) => (c_char::from_ne_bytes([letter]), 0, ARGUMENTS),
    };
    let size = [required("M", call.mn[0])?, required("N", call.mn[1])?];
    let (alpha, beta) = (required("ALPHA", call.alpha)?, required("BETA", call.beta)?);
    // SAFETY: the caller's promise.
    let (mut a, c) = unsafe {
        (Window::read(["IA", "JA", "DESCA"], call.a, size)?, Window::read(["IC", "JC", "DESCC"], call.c, size)?)
    };

    let handle = a.descriptor.handle;
    let refuse = |fault: Illegal| blacs.refuse(handle, routine, fault.code(), &fault.describe(arguments));
    let Some(member) = blacs.member(handle) else {
        refuse(Illegal::dead_grid(shift + 7, handle));
        return Ok(());
    };
    let mut check = Checker::new(&member);
    let op = check.op(1, letter, T::KIND);
    if op != Op::Plain {
        a.size.reverse();
    }
    check.dimension(shift + 1, size[0]);
    check.dimension(shift + 2, size[1]);
    check.window(shift + 7, &a);
    check.window(shift + 12, &c);
    if let Err(fault) = check.finish() {
        refuse(fault);
        return Ok(());
    }
    if c.is_empty() && !blacs.checks_arguments(&member)? {
        return Ok(());
    }

    blacs.with_context(&member, bytes::<T>(&[&a, &c]), |context, seat| {
        // SAFETY: the windows passed the checks, so the caller's arrays hold them.
        let (a, c) = unsafe { (a.view(seat, call.a.0)?, c.view_mut(seat, call.c.0)?) };
        Ok(context.add(alpha, a.op(op), beta, c)?)
    })
}

macro_rules! entry_point {
    ($name:ident, $routine:literal, $t:ty, $trans:expr $(, $letter:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            $($letter: Option<&c_char>,)? m: Int, n: Int, alpha: Option<&$t>,
            a: *const $t, ia: Int, ja: Int, desca: *const i32,
            beta: Option<&$t>,
            c: *mut $t, ic: Int, jc: Int, descc: *const i32,
        ) {
            const ROUTINE: Name = Name::new($routine);
            let (a, c) = ((a, ia, ja, desca), (c, ic, jc, descc));
            let call = Call { trans: $trans, mn: [m, n], alpha, a, beta, c };
            // SAFETY: the C or Fortran caller keeps the routine's contract.
            guard::or_abort(ROUTINE.text, || unsafe { add(ROUTINE.for_c, &call) });
        }
    };
}

entry_point!(cogemm_psgeadd, c"PSGEADD", f32, Trans::Argument(trans), trans);
entry_point!(cogemm_pdgeadd, c"PDGEADD", f64, Trans::Argument(trans), trans);
entry_point!(cogemm_pcgeadd, c"PCGEADD", Complex32, Trans::Argument(trans), trans);
entry_point!(cogemm_pzgeadd, c"PZGEADD", Complex64, Trans::Argument(trans), trans);
entry_point!(cogemm_pstran, c"PSTRAN", f32, Trans::Fixed(b'T'));
entry_point!(cogemm_pdtran, c"PDTRAN", f64, Trans::Fixed(b'T'));
entry_point!(cogemm_pctranu, c"PCTRANU", Complex32, Trans::Fixed(b'T'));
entry_point!(cogemm_pztranu, c"PZTRANU", Complex64, Trans::Fixed(b'T'));
entry_point!(cogemm_pctranc, c"PCTRANC", Complex32, Trans::Fixed(b'C'));
entry_point!(cogemm_pztranc, c"PZTRANC", Complex64, Trans::Fixed(b'C'));
