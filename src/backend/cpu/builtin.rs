//! The built-in kernel: faer, on strided views.

use std::cell::Cell;
use std::sync::OnceLock;

use faer::linalg::matmul::matmul_with_conj;
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};
use rayon::ThreadPool;

use super::room;
use crate::backend::Gemm;
use crate::pack;
use crate::scalar::{Op, Scalar, with_kind};

/// Up to this size in m, n and k, faer needs no buffer.
pub(super) const UNBUFFERED: usize = 16;

/// The most that faer maps for each thread that calls it: twice one core's share of the last cache, which it may
/// double once. It reads the share from the same files.
pub(super) fn buffer_bytes() -> usize {
    static BYTES: OnceLock<usize> = OnceLock::new();
    let read = |cache: usize, name: &str| {
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{cache}/{name}")).ok()
    };
    let sharing = |cache: usize| {
        let cpus: u32 =
            read(cache, "shared_cpu_map")?.chars().filter_map(|c| c.to_digit(16)).map(u32::count_ones).sum();
        Some(cpus.max(1) as usize)
    };
    let share =
        || Some((read(3, "size")?.trim().strip_suffix('K')?.parse::<usize>().ok()? << 10) / sharing(3)? * sharing(0)?);
    *BYTES.get_or_init(|| 4 * share().unwrap_or(32 << 20).max(8 << 20))
}

/// Makes faer map this thread's buffer, if it has not and there is room. Says whether it has one.
#[inline]
pub(super) fn warm_up() -> bool {
    thread_local!(static WARM: Cell<bool> = const { Cell::new(false) });
    fn multiply<T: Scalar + faer::traits::ComplexField>() {
        let (input, mut output) =
            (Mat::<T>::zeros(2 * UNBUFFERED, 2 * UNBUFFERED), Mat::zeros(2 * UNBUFFERED, 2 * UNBUFFERED));
        let (input, factor) = (input.as_ref(), T::narrow(Complex64::ONE));
        matmul_with_conj(output.as_mut(), Accum::Replace, input, Conj::No, input, Conj::No, factor, Par::Seq);
    }
    // The buffer's size is rounded for each type.
    let map_buffer = || {
        [multiply::<f32>, multiply::<f64>, multiply::<Complex32>, multiply::<Complex64>].iter().for_each(|run| run());
        WARM.set(true);
    };
    WARM.get() || room::take(buffer_bytes(), map_buffer)
}

/// # Safety
/// The arrays are host memory and valid for the product. The thread or the workers that run it have warmed up,
/// unless it needs no buffer.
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
