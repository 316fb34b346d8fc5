//! The four element types, and the three operations on an operand.
//!
//! Only the public API and the innermost loops are generic. In between, an element type is a
//! [`Kind`] and a scalar is a `Complex64`, which holds any of the four exactly.

use std::fmt::{self, Debug, Display};
use std::ops::{Add, Mul, Sub};

use num_complex::{Complex32, Complex64};

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex32`
    C32,
    /// `Complex64`
    C64,
}

impl Kind {
    /// Every kind, in the BLAS order s, d, c, z.
    pub const ALL: &[Kind] = &[Kind::F32, Kind::F64, Kind::C32, Kind::C64];

    /// The size of one element.
    pub const fn bytes(self) -> usize {
        match self {
            Kind::F32 => 4,
            Kind::F64 | Kind::C32 => 8,
            Kind::C64 => 16,
        }
    }

    /// Whether elements have an imaginary part.
    pub const fn is_complex(self) -> bool {
        matches!(self, Kind::C32 | Kind::C64)
    }

    /// Real floating-point operations in one multiply-add.
    pub const fn flops(self) -> usize {
        if self.is_complex() { 8 } else { 2 }
    }

    /// The BLAS prefix: `s`, `d`, `c` or `z`.
    pub const fn letter(self) -> char {
        ['s', 'd', 'c', 'z'][self as usize]
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["f32", "f64", "c32", "c64"][*self as usize])
    }
}

/// What is applied to an operand before it is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Op {
    /// The matrix as stored (BLAS `N`).
    #[default]
    Plain,
    /// Its transpose (`T`).
    Transpose,
    /// Its conjugate transpose (`C`), which for real types is its transpose.
    ConjTranspose,
}

impl Op {
    /// Reads `N`, `T` or `C`, in either case.
    pub const fn from_letter(letter: char) -> Option<Op> {
        match letter {
            'N' | 'n' => Some(Op::Plain),
            'T' | 't' => Some(Op::Transpose),
            'C' | 'c' => Some(Op::ConjTranspose),
            _ => None,
        }
    }

    /// The BLAS letter.
    pub const fn letter(self) -> char {
        ['N', 'T', 'C'][self as usize]
    }

    /// Whether rows and columns change places.
    pub const fn transposes(self) -> bool {
        !matches!(self, Op::Plain)
    }

    /// Swaps a (rows, columns) pair if this operation transposes.
    pub(crate) fn orient<T>(self, [rows, cols]: [T; 2]) -> [T; 2] {
        if self.transposes() { [cols, rows] } else { [rows, cols] }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// An element type: `f32`, `f64`, `Complex32` or `Complex64`. Its default value is zero.
pub trait Scalar:
    sealed::Sealed
    + Copy
    + Debug
    + Default
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + 'static
{
    /// This type, as a value.
    const KIND: Kind;

    /// The same number as a `Complex64`, exactly.
    fn widen(self) -> Complex64;

    /// The nearest number of this type. Real types drop the imaginary part.
    fn narrow(value: Complex64) -> Self;

    /// The complex conjugate.
    fn conjugate(self) -> Self;
}

macro_rules! scalar {
    ($type:ty, $kind:ident, |$x:ident| $widen:expr, $narrow:expr, $conjugate:expr) => {
        impl sealed::Sealed for $type {}
        impl Scalar for $type {
            const KIND: Kind = Kind::$kind;
            #[inline]
            fn widen(self) -> Complex64 {
                let $x = self;
                $widen
            }
            #[inline]
            fn narrow($x: Complex64) -> Self {
                $narrow
            }
            #[inline]
            fn conjugate(self) -> Self {
                let $x = self;
                $conjugate
            }
        }
    };
}

scalar!(f32, F32, |x| f64::from(x).into(), x.re as f32, x);
scalar!(f64, F64, |x| x.into(), x.re, x);
scalar!(
    Complex32,
    C32,
    |x| Complex64::new(x.re.into(), x.im.into()),
    Complex32::new(x.re as f32, x.im as f32),
    x.conj()
);
scalar!(Complex64, C64, |x| x, x, x.conj());

/// Evaluates `$body` with `$T` naming the type that `$kind` stands for.
macro_rules! with_kind {
    ($kind:expr, $T:ident => $body:expr) => {
        match $kind {
            $crate::data::scalar::Kind::F32 => {
                type $T = f32;
                $body
            }
            $crate::data::scalar::Kind::F64 => {
                type $T = f64;
                $body
            }
            $crate::data::scalar::Kind::C32 => {
                type $T = num_complex::Complex32;
                $body
            }
            $crate::data::scalar::Kind::C64 => {
                type $T = num_complex::Complex64;
                $body
            }
        }
    };
}
pub(crate) use with_kind;
