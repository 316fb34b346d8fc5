//! The exported symbols: from a C or Fortran call to a routine's body, and on to ScaLAPACK's own
//! routine if the body hands the call back.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use super::blacs::Blacs;
use super::call::Call;
use super::lifetime;
use super::width::Width;
use crate::guard::{self, Fault};
use crate::host;

/// An argument, as Fortran passes it.
pub type Pointer = *mut c_void;

/// ScaLAPACK's own version of a routine, whatever its arguments are.
pub type Original = unsafe extern "C" fn();

/// How a routine's body ends: with the routine that is to make the call in its place, if any.
pub type Outcome = Result<Option<Original>, Fault>;

/// One routine for one element type.
pub struct Routine {
    /// In capitals, as ScaLAPACK's messages have it.
    pub name: &'static str,
    /// The names of the arguments, with spaces between them.
    parameters: &'static str,
    body: fn(&mut Call) -> Outcome,
    original: OnceLock<Option<Original>>,
}

impl Routine {
    pub const fn new(name: &'static [u8], parameters: &'static str, body: fn(&mut Call) -> Outcome) -> Self {
        match str::from_utf8(name) {
            Ok(name) => Self { name, parameters, body, original: OnceLock::new() },
            Err(_) => panic!("a routine's name is ASCII"),
        }
    }

    /// Runs the body. Any failure ends the job, because these routines have no status for it.
    ///
    /// # Safety
    /// The arguments keep ScaLAPACK's contract for this routine, with integers of `width`.
    pub unsafe fn run(&'static self, width: Width, arguments: &[Pointer]) -> Option<Original> {
        lifetime::note_call();
        let mut handed_back = None;
        guard::or_abort(self.name, || {
            // SAFETY: the caller's promise, and each body reads its arguments in ScaLAPACK's order.
            let mut call = unsafe { Call::new(self, Blacs::of_host(width)?, arguments) };
            (self.body)(&mut call).map(|original| handed_back = original)
        });
        handed_back
    }

    /// The name of the argument at `position`, counted from 1.
    pub fn parameter(&self, position: i64) -> String {
        self.parameters.split_whitespace().nth(position as usize - 1).unwrap_or_default().to_uppercase()
    }

    /// ScaLAPACK's own routine. A static link leaves none, and then every rank works as usual.
    pub fn original(&self) -> Option<Original> {
        *self.original.get_or_init(|| {
            let address = host::foreign_symbol(&CString::new(self.name.to_lowercase() + "_").ok()?);
            if address.is_none() {
                guard::report(self.name, &"no shared ScaLAPACK is loaded, so small calls stay with cogemm");
            }
            // SAFETY: the symbol is a function, and gets its true signature before it is called.
            address.map(|address| unsafe { std::mem::transmute::<NonNull<c_void>, Original>(address) })
        })
    }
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
            use $crate::scalapack::entry::{Original, Pointer, Routine, capitals};
            use $crate::scalapack::width::Width;

            const NAME: [u8; stringify!($name).len()] = capitals(stringify!($name));
            static ROUTINE: Routine = Routine::new(&NAME, stringify! $parameters, $body);
            routines!(@symbol $name "" Width::Narrow, $parameters);
            routines!(@symbol $name "_" Width::Narrow, $parameters);
            routines!(@symbol $name "_ilp64" Width::Wide, $parameters);
            routines!(@symbol $name "_ilp64_" Width::Wide, $parameters);
        };
    )+};
    (@symbol $name:ident $suffix:literal $width:expr, { $($parameter:ident)+ }) => {
        const _: () = {
            #[unsafe(export_name = concat!("cogemm_", stringify!($name), $suffix))]
            unsafe extern "C" fn entry($($parameter: Pointer),+) {
                // A routine that is written in Fortran also takes the lengths of up to two letters.
                type Typed = unsafe extern "C" fn($($parameter: Pointer),+, usize, usize);
                // SAFETY: the C or Fortran caller keeps the contract of ScaLAPACK's routine.
                unsafe {
                    if let Some(original) = ROUTINE.run($width, &[$($parameter),+]) {
                        std::mem::transmute::<Original, Typed>(original)($($parameter),+, 1, 1);
                    }
                }
            }
        };
    };
}
pub(super) use routines;
