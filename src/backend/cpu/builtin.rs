//! The built-in kernel: faer, on strided views.

use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, MatMut, MatRef, Par};
use num_complex::Complex64;
use rayon::ThreadPool;

use crate::backend::Gemm;
use crate::pack;
use crate::scalar::{Op, Scalar, with_kind};

/// # Safety
/// The arrays are host memory and valid for the product.
pub(super) unsafe fn gemm(gemm: &Gemm, workers: Option<&ThreadPool>) {
    let [m, n, k] = gemm.sizes;
    let accumulate = if gemm.beta == Complex64::ZERO { Accum::Replace } else { Accum::Add };
    if accumulate == Accum::Add && gemm.beta != Complex64::ONE {
        // SAFETY: C is valid, and is read because beta is not zero.
        unsafe { pack::scale(gemm.kind, gemm.arrays[2], [m, n], gemm.beta) };
    }
    let conj = gemm.ops.map(|op| if op == Op::ConjTranspose { Conj::Yes } else { Conj::No });
    with_kind!(gemm.kind, T => {
        let [a, b] = [(0, m, k), (1, k, n)].map(|(x, rows, cols)| {
            let [down, across] = gemm.ops[x].orient([1, gemm.arrays[x].ld as isize]);
            // SAFETY: the caller's promise. A strided view claims only its own elements, so the arrays may interleave.
            unsafe { MatRef::<T>::from_raw_parts(gemm.arrays[x].ptr.cast(), rows, cols, down, across) }
        });
        // SAFETY: as above.
        let c = unsafe { MatMut::<T>::from_raw_parts_mut(gemm.arrays[2].ptr.cast(), m, n, 1, gemm.arrays[2].ld as isize) };
        let alpha = T::narrow(gemm.alpha);
        let run = move |par: Par| matmul_with_conj(c, accumulate, a, conj[0], b, conj[1], alpha, par);
        match workers {
            Some(pool) => pool.install(|| run(Par::rayon(pool.current_num_threads()))),
            None => run(Par::Seq),
        }
    });
}
