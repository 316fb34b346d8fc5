//! How cogemm's own threads divide a product for a BLAS: if that brings too few, or the caller must drive MPI.

use super::blas::Blas;
use super::cores::Cores;
use super::pool::Workers;
use crate::system::backend::{Gemm, Poll};

/// Tiles of C begin at multiples of this, which suits the kernels' registers and keeps threads off each other's lines.
const GRAIN: usize = 8;

/// Gives each of `shares` workers a tile of C to multiply alone, while the caller runs `poll`.
///
/// # Safety
/// As for [`Blas::gemm`], and the library is reentrant.
pub(super) unsafe fn divide(
    (workers, cores): (&Workers, &Cores),
    blas: &Blas,
    gemm: &Gemm,
    shares: usize,
    poll: Option<Poll>,
) {
    struct SharedGemm(Gemm);
    // SAFETY: the tiles of C are disjoint, A and B are only read, and the workers end within this call.
    unsafe impl Sync for SharedGemm {}

    let (parts, gemm) = (grid([gemm.sizes[0], gemm.sizes[1]], shares), &SharedGemm(*gemm));
    let multiply = move |number: usize| {
        let gemm = &{ gemm }.0;
        let range = |dim: usize, part: usize| {
            let (size, grains) = (gemm.sizes[dim], gemm.sizes[dim].div_ceil(GRAIN));
            let cut = |part: usize| (grains * part / parts[dim] * GRAIN).min(size);
            cut(part)..cut(part + 1)
        };
        if number < parts[0] * parts[1] {
            let tile = gemm.part(0, range(0, number / parts[1])).part(1, range(1, number % parts[1]));
            blas.threading.within(1, || {
                // An OpenMP runtime binds a thread when it first meets it, as it may have in an earlier tile.
                if cores.bind_the_caller() {
                    cores.occupy();
                }
                // SAFETY: parts of a valid product are valid.
                unsafe { blas.gemm(&tile) }
            })
        }
    };
    // The count may belong to the process or to each thread, so it is held around all of them and in each.
    blas.threading.within(1, || workers.run(multiply, poll));
}

/// The parts of m and n, at most `shares` in all and none empty, that leave the largest tile the least to do.
fn grid(sizes: [usize; 2], shares: usize) -> [usize; 2] {
    /// Packing a row of A or a column of B takes about as long as this many elements of C.
    const PACKING: usize = 16;
    let grains = sizes.map(|size| size.div_ceil(GRAIN));
    let cost = |parts: &[usize; 2]| {
        let [rows, cols] = [0, 1].map(|dim| (grains[dim].div_ceil(parts[dim]) * GRAIN).min(sizes[dim]));
        rows * cols + PACKING * (rows + cols)
    };
    (1..=shares.min(grains[0])).map(|rows| [rows, (shares / rows).min(grains[1])]).min_by_key(cost).unwrap_or([1; 2])
}

#[cfg(test)]
mod tests {
    use super::grid;

    #[test]
    fn tiles_are_as_square_as_the_threads_allow() {
        assert_eq!(grid([4000, 4000], 16), [4, 4]);
        assert_eq!(grid([48000, 64], 6), [6, 1]);
        assert_eq!(grid([1, 5000], 7), [1, 7]);
        assert_eq!(grid([9, 3], 64), [2, 1]);
    }
}
