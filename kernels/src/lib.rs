//! Local kernels for the four element types, behind functions that are not generic: faer's GEMM, and our own
//! routines for small triangles.
//!
//! This is a part of cogemm, with no stable interface of its own. It is a crate only because faer's generic code
//! takes minutes to compile, which would otherwise happen again with each change to cogemm and for each MPI.
//!
//! Every function is unsafe in one way: its blocks are host memory of its element type, which nothing else writes
//! meanwhile, and the block that it writes has no element in common with the others. They may interleave.
#![allow(clippy::missing_safety_doc, reason = "the one rule is above")]

mod lanes;
mod leaves;
mod strided;
mod strip;

use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};
use rayon::ThreadPool;

pub use crate::leaves::{Leaf, Triangle, run_leaf};
pub use crate::strip::LARGEST_LEAF;

/// An element type.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F64,
    C32,
    C64,
}

/// A matrix in memory.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// Its first element.
    pub ptr: *mut u8,
    /// Its rows and columns.
    pub shape: [usize; 2],
    /// The elements from one row, and from one column, to the next.
    pub strides: [isize; 2],
    /// An input is taken conjugated.
    pub conjugated: bool,
}

impl Block {
    unsafe fn input<'a, T>(&self) -> MatRef<'a, T> {
        // SAFETY: the crate's rule. A strided view claims only its own elements.
        unsafe {
            MatRef::from_raw_parts(self.ptr.cast(), self.shape[0], self.shape[1], self.strides[0], self.strides[1])
        }
    }

    unsafe fn output<'a, T>(&self) -> MatMut<'a, T> {
        // SAFETY: as above.
        unsafe {
            MatMut::from_raw_parts_mut(self.ptr.cast(), self.shape[0], self.shape[1], self.strides[0], self.strides[1])
        }
    }

    fn conj(&self) -> Conj {
        if self.conjugated { Conj::Yes } else { Conj::No }
    }
}

/// Evaluates `$body` with `$T` as the element type, and `$narrow` as the way from a `Complex64` to it.
macro_rules! with_element {
    ($element:expr, |$T:ident, $narrow:pat_param| $body:expr) => {
        match $element {
            Element::F32 => with_element!(@ f32, |x: Complex64| x.re as f32, $T, $narrow, $body),
            Element::F64 => with_element!(@ f64, |x: Complex64| x.re, $T, $narrow, $body),
            Element::C32 => with_element!(@ Complex32, |x: Complex64| Complex32::new(x.re as f32, x.im as f32), $T, $narrow, $body),
            Element::C64 => with_element!(@ Complex64, |x: Complex64| x, $T, $narrow, $body),
        }
    };
    (@ $type:ty, $convert:expr, $T:ident, $narrow:pat_param, $body:expr) => {{
        type $T = $type;
        let $narrow = $convert;
        $body
    }};
}

fn on(workers: Option<&ThreadPool>, kernel: impl FnOnce(Par) + Send) {
    match workers {
        Some(pool) => pool.install(|| kernel(Par::rayon(pool.current_num_threads()))),
        None => kernel(Par::Seq),
    }
}

/// `c := alpha a b`, or with `adds`, `c := alpha a b + c`.
///
/// All of `c` is computed. faer 0.24 offers a triangle of it too, but with AVX2 and `Complex64` it then also writes
/// to the other triangle.
#[inline(never)]
pub unsafe fn multiply(
    element: Element,
    alpha: Complex64,
    [a, b, c]: [Block; 3],
    adds: bool,
    workers: Option<&ThreadPool>,
) {
    let (blend, conj) = (if adds { Accum::Add } else { Accum::Replace }, [a.conj(), b.conj()]);
    with_element!(element, |T, narrow| {
        // SAFETY: the crate's rule.
        let (a, b, c, alpha) = unsafe { (a.input::<T>(), b.input::<T>(), c.output::<T>(), narrow(alpha)) };
        on(workers, |par| faer::linalg::matmul::matmul_with_conj(c, blend, a, conj[0], b, conj[1], alpha, par))
    })
}
