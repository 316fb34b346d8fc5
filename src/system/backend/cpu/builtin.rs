//! The built-in kernel: faer, on strided views.

use std::cell::Cell;
use std::mem::MaybeUninit;

use cogemm_kernels::{Block, Element, multiply};
use num_complex::Complex64;

use super::pool::Workers;
use super::{buffer, in_tiles};
use crate::data::pack;
use crate::data::scalar::{Kind, Op, with_kind};
use crate::data::traps::untrapped;
use crate::data::view::Array;
use crate::system::backend::{Gemm, Poll};
use crate::system::memory::room;

/// Up to this size in m, n and k, faer needs no buffer.
pub(super) const UNBUFFERED: usize = 16;

/// Makes faer map this thread's buffer, if it has not and there is room. Says whether it has one.
#[inline]
pub(super) fn warm_up() -> bool {
    thread_local!(static WARM: Cell<bool> = const { Cell::new(false) });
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
    WARM.get() || room::take(buffer::bytes(), || untrapped(map_buffer))
}

/// # Safety
/// The arrays are host memory and valid for the product. The workers, or without them this thread, have warmed up,
/// unless it needs no buffer.
pub(super) unsafe fn gemm(gemm: &Gemm, workers: Option<(&Workers, Option<Poll>)>) {
    let terms = gemm.sizes.iter().fold(1usize, |terms, &size| terms.saturating_mul(size));
    // SAFETY: the caller's promise, which covers parts of the product.
    unsafe {
        if gemm.ops[0].transposes() && terms <= UNBUFFERED.pow(3) {
            return in_tiles(gemm, UNBUFFERED, &mut |tile| with_transposed_copy(tile));
        }
        multiply_by(block(gemm.arrays[0], gemm.ops[0], [gemm.sizes[0], gemm.sizes[2]]), gemm, workers)
    }
}

/// In a small product, faer would itself copy a transposed A, to up to 128 KiB of the stack. This takes 4 KiB.
///
/// # Safety
/// As for [`gemm`], and no size is above [`UNBUFFERED`].
unsafe fn with_transposed_copy(gemm: &Gemm) {
    let ([m, _, k], a) = (gemm.sizes, gemm.arrays[0]);
    let mut copy = [MaybeUninit::<Complex64>::uninit(); UNBUFFERED * UNBUFFERED];
    let ptr = copy.as_mut_ptr().cast::<u8>();
    // SAFETY: the caller's promise, and the copy has room for m × k elements of any type.
    unsafe {
        with_kind!(gemm.kind, T => for i in 0..m {
            (0..k).for_each(|l| ptr.cast::<T>().add(i + l * m).write(a.ptr.cast::<T>().add(l + i * a.ld).read()));
        });
        let conjugated = gemm.ops[0] == Op::ConjTranspose;
        multiply_by(Block { conjugated, ..block(Array { ptr, ld: m }, Op::Plain, [m, k]) }, gemm, None)
    }
}

/// # Safety
/// As for [`gemm`], with `a` in place of its A.
unsafe fn multiply_by(a: Block, gemm: &Gemm, workers: Option<(&Workers, Option<Poll>)>) {
    struct SharedBlocks([Block; 3]);
    // SAFETY: only the leading worker uses the blocks, and this thread waits for it.
    unsafe impl Sync for SharedBlocks {}

    let ([m, n, k], [_, b, c], adds) = (gemm.sizes, gemm.arrays, gemm.beta != Complex64::ZERO);
    let (element, alpha) = (element(gemm.kind), gemm.alpha);
    let blocks = &SharedBlocks([a, block(b, gemm.ops[1], [k, n]), block(c, Op::Plain, [m, n])]);
    // SAFETY: the caller's promise. C is read only if beta is not zero.
    unsafe {
        if adds && gemm.beta != Complex64::ONE {
            pack::scale(gemm.kind, c, [m, n], gemm.beta);
        }
        let on = move |pool| multiply(element, alpha, { blocks }.0, adds, pool);
        workers.map_or_else(|| on(None), |(workers, poll)| workers.lead(|| on(Some(&**workers)), poll))
    }
}

pub(super) fn element(kind: Kind) -> Element {
    [Element::F32, Element::F64, Element::C32, Element::C64][kind as usize]
}

/// An array that has `shape` after `op`.
pub(super) fn block(array: Array, op: Op, shape: [usize; 2]) -> Block {
    Block { ptr: array.ptr, shape, strides: op.orient([1, array.ld as isize]), conjugated: op == Op::ConjTranspose }
}
