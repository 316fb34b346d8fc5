//! ScaLAPACK's routines on BLACS grids, under the prefix `cogemm_`. The drop-in libraries in
//! `capi/libs` give them ScaLAPACK's own names.
//!
//! Inside ScaLAPACK most calls are tiny, so the way from an entry point to the engine allocates
//! nothing and looks up no symbol or setting.

mod add;
mod blacs;
mod check;
mod descriptor;
mod gemm;
mod gemr2d;
mod lifetime;

use std::ffi::CStr;

use crate::guard::Fault;

/// An integer that Fortran passes by reference.
type Int<'a> = Option<&'a i32>;

/// The four arguments that name a submatrix: the local array, a row, a column and the descriptor.
type Operand<'a, P> = (P, Int<'a>, Int<'a>, *const i32);

/// A routine's name, for messages and for `PB_Cabort`.
struct Name {
    text: &'static str,
    for_c: &'static CStr,
}

impl Name {
    const fn new(for_c: &'static CStr) -> Self {
        match for_c.to_str() {
            Ok(text) => Self { text, for_c },
            Err(_) => panic!("a routine's name is ASCII"),
        }
    }
}

/// The value of an argument that Fortran passes by reference.
#[inline]
fn required<T: Copy>(name: &str, argument: Option<&T>) -> Result<T, Fault> {
    argument.copied().ok_or_else(|| null_argument(name))
}

#[cold]
fn null_argument(name: &str) -> Fault {
    format!("the argument {name} is a null pointer").into()
}
