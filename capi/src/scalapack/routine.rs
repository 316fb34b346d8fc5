//! What is known of one of ScaLAPACK's routines: its name, what each of its arguments points to,
//! and where ScaLAPACK's own version is.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

use cogemm::Kind;

use crate::{guard, host};

/// An argument, as Fortran passes it.
pub type Pointer = *mut c_void;

/// ScaLAPACK's own version of a routine, whatever its arguments are.
pub type Original = unsafe extern "C" fn();

/// What an argument points to, by ScaLAPACK's contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Letter,
    Int,
    Number(Kind),
    /// The local array of a matrix.
    Array,
    /// Nine entries, or eleven if the first is 2.
    Descriptor,
    /// Nine entries, whatever the first is.
    DescriptorOfNine,
    IntOutput,
    NumberOutput(Kind),
}

impl Parameter {
    /// The parameter `name` of the `routine`, both in small letters. ScaLAPACK gives a name one meaning everywhere.
    pub const fn named(routine: &str, name: &str) -> Self {
        let routine = routine.as_bytes();
        let (element, real) = match routine[1] {
            b's' => (Kind::F32, Kind::F32),
            b'c' => (Kind::C32, Kind::F32),
            b'z' => (Kind::C64, Kind::F64),
            // That is d, or the i of pigemr2d, which takes no number.
            _ => (Kind::F64, Kind::F64),
        };
        match (name.as_bytes(), routine.split_at(2).1) {
            (b"trans" | b"transa" | b"transb" | b"side" | b"uplo" | b"diag", _) => Self::Letter,
            (b"m" | b"n" | b"k" | [b'i' | b'j', _] | b"ibtype" | b"lwork" | b"ictxt", _) => Self::Int,
            (b"alpha", b"herk") | (b"beta", b"herk" | b"her2k") => Self::Number(real),
            (b"alpha" | b"beta", _) => Self::Number(element),
            (b"a" | b"b" | b"c", _) => Self::Array,
            (b"desca" | b"descb", b"potrf" | b"potri" | b"trtri" | b"gemr2d" | [.., b'g', b's', b't']) => {
                Self::DescriptorOfNine
            }
            (b"desca" | b"descb" | b"descc", _) => Self::Descriptor,
            (b"info", _) => Self::IntOutput,
            (b"scale", _) => Self::NumberOutput(real),
            (b"work", _) => Self::NumberOutput(element),
            _ => panic!("ScaLAPACK has no parameter of this name"),
        }
    }
}

/// One routine for one element type.
pub struct ScalapackRoutine {
    /// In capitals, as ScaLAPACK's messages have it.
    pub name: &'static str,
    /// The names of the parameters, with spaces between them.
    names: &'static str,
    pub parameters: &'static [Parameter],
    original: OnceLock<Option<Original>>,
}

impl ScalapackRoutine {
    pub const fn new(name: &'static [u8], names: &'static str, parameters: &'static [Parameter]) -> Self {
        match str::from_utf8(name) {
            Ok(name) => Self { name, names, parameters, original: OnceLock::new() },
            Err(_) => panic!("a routine's name is ASCII"),
        }
    }

    /// The name of the argument at `position`, counted from 1.
    pub fn parameter(&self, position: i64) -> String {
        self.names.split_whitespace().nth(position as usize - 1).unwrap_or_default().to_uppercase()
    }

    /// ScaLAPACK's own routine. A static link leaves none, and then every rank works as usual.
    pub fn original(&self) -> Option<Original> {
        *cogemm::fork::once(&self.original, || {
            let address = host::foreign_symbol(&CString::new(self.name.to_lowercase() + "_").ok()?);
            if address.is_none() {
                guard::report(self.name, &"no shared ScaLAPACK is loaded, so small calls stay with cogemm");
            }
            // SAFETY: the symbol is a function, and gets its true signature before it is called.
            address.map(|address| unsafe { std::mem::transmute::<NonNull<c_void>, Original>(address) })
        })
    }
}
