//! The exported symbols: from a C or Fortran call to a routine's body, and on to ScaLAPACK's own
//! routine if the body hands the call back.

use super::call::ScalapackCall;
use super::hand_back::{BodyOutcome, HandedBack};
use super::lifetime;
use super::routine::{Pointer, ScalapackRoutine};
use crate::blacs::{Blacs, Width};
use crate::guard;

/// Runs a routine's `body`. Any failure ends the job, because these routines have no status for it.
///
/// # Safety
/// As for [`ScalapackCall::new`], with integers of `width`.
pub unsafe fn run(
    routine: &'static ScalapackRoutine,
    body: fn(&mut ScalapackCall) -> BodyOutcome,
    width: Width,
    arguments: &[Pointer],
) -> Option<HandedBack> {
    lifetime::note_call();
    let mut handed_back = None;
    guard::or_abort(routine.name, || {
        // SAFETY: the caller's promise.
        let mut call = unsafe { ScalapackCall::new(routine, Blacs::of_host(width)?, arguments) };
        body(&mut call).map(|outcome| handed_back = outcome)
    });
    handed_back
}

/// `name`, which has `N` letters, in capitals.
pub const fn capitals<const N: usize>(name: &str) -> [u8; N] {
    let mut letters = *name.as_bytes().first_chunk().expect("the name has N letters");
    letters.make_ascii_uppercase();
    letters
}

/// Takes a list of parameters, then `name => body` for each routine that has them. Defines
/// `cogemm_name` and `cogemm_name_ilp64`, each also with the underscore that Fortran compilers add.
macro_rules! routines {
    ($parameters:tt $($name:ident => $body:expr,)+) => {$(
        const _: () = {
            use $crate::blacs::Width;
            use $crate::scalapack::entry::{capitals, run};
            use $crate::scalapack::routine::{Original, Parameter, Pointer, ScalapackRoutine};

            const NAME: [u8; stringify!($name).len()] = capitals(stringify!($name));
            static ROUTINE: ScalapackRoutine = ScalapackRoutine::new(&NAME, stringify! $parameters, routines!(@kinds $name $parameters));
            const BODY: fn(&mut ScalapackCall) -> BodyOutcome = $body;
            routines!(@symbol $name "" Width::Narrow, $parameters);
            routines!(@symbol $name "_" Width::Narrow, $parameters);
            routines!(@symbol $name "_ilp64" Width::Wide, $parameters);
            routines!(@symbol $name "_ilp64_" Width::Wide, $parameters);
        };
    )+};
    (@kinds $name:ident { $($parameter:ident)+ }) => {
        &[$(Parameter::named(stringify!($name), stringify!($parameter))),+]
    };
    (@symbol $name:ident $suffix:literal $width:expr, { $($parameter:ident)+ }) => {
        const _: () = {
            #[unsafe(export_name = concat!("cogemm_", stringify!($name), $suffix))]
            unsafe extern "C" fn entry($($parameter: Pointer),+) {
                // A routine that is written in Fortran also takes the lengths of up to two letters.
                type Typed = unsafe extern "C" fn($($parameter: Pointer),+, usize, usize);
                // SAFETY: the C or Fortran caller keeps the contract of ScaLAPACK's routine.
                unsafe {
                    if let Some(handed_back) = run(&ROUTINE, BODY, $width, &[$($parameter),+]) {
                        let [$($parameter),+] = handed_back.arguments([$($parameter),+]);
                        std::mem::transmute::<Original, Typed>(handed_back.original)($($parameter),+, 1, 1);
                    }
                }
            }
        };
    };
}
pub(super) use routines;
