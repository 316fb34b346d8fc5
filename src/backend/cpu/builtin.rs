//! The built-in kernel: faer, on strided views.

use std::cell::Cell;
use std::sync::OnceLock;

use cogemm_kernels::{Block, Element, multiply};
use num_complex::Complex64;
use rayon::ThreadPool;

use super::room;
use crate::backend::Gemm;
use crate::pack;
use crate::scalar::{Kind, Op};
use crate::view::Array;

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
    // The buffer's size is rounded for each type.
    let map_buffer = || {
        const SIZE: usize = 2 * UNBUFFERED;
        let [mut input, mut output] = [(); 2].map(|()| vec![Complex64::ZERO; SIZE * SIZE]);
        let [input, output] = [&mut input, &mut output]
            .map(|it| block(Array { ptr: it.as_mut_ptr().cast(), ld: SIZE }, Op::Plain, [SIZE; 2]));
        for &kind in Kind::ALL {
            // SAFETY: the vectors are large enough for every type, and hold zeros of each.
            unsafe { multiply(element(kind), Complex64::ONE, [input, input, output], false, None) };
        }
        WARM.set(true);
    };
    WARM.get() || room::take(buffer_bytes(), map_buffer)
}

/// # Safety
/// The arrays are host memory and valid for the product. The thread or the workers that run it have warmed up,
/// unless it needs no buffer.
pub(super) unsafe fn gemm(gemm: &Gemm, workers: Option<&ThreadPool>) {
    let ([m, n, k], [a, b, c], adds) = (gemm.sizes, gemm.arrays, gemm.beta != Complex64::ZERO);
    let blocks = [block(a, gemm.ops[0], [m, k]), block(b, gemm.ops[1], [k, n]), block(c, Op::Plain, [m, n])];
    // SAFETY: the caller's promise. C is read only if beta is not zero.
    unsafe {
        if adds && gemm.beta != Complex64::ONE {
            pack::scale(gemm.kind, c, [m, n], gemm.beta);
        }
        multiply(element(gemm.kind), gemm.alpha, blocks, adds, workers);
    }
}

pub(super) fn element(kind: Kind) -> Element {
    [Element::F32, Element::F64, Element::C32, Element::C64][kind as usize]
}

/// An array that has `shape` after `op`.
pub(super) fn block(array: Array, op: Op, shape: [usize; 2]) -> Block {
    Block { ptr: array.ptr, shape, strides: op.orient([1, array.ld as isize]), conjugated: op == Op::ConjTranspose }
}
