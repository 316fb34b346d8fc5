//! How cogemm's own threads divide a product for a BLAS that brings too few.

use rayon::ThreadPool;

use super::blas::Blas;
use super::cores::Cores;
use crate::backend::Gemm;

/// Tiles of C begin at multiples of this, which suits the kernels' registers and keeps threads off each other's lines.
const GRAIN: usize = 8;

/// Gives each of `shares` threads, of which the caller is one, a tile of C to multiply alone.
///
/// # Safety
/// As for [`Blas::gemm`], and the library is reentrant.
pub(super) unsafe fn divide(pool: &ThreadPool, cores: &Cores, blas: &Blas, gemm: &Gemm, shares: usize) {
    struct Tile(Gemm);
    // SAFETY: the tiles of C are disjoint, A and B are only read, and the scope below ends within this call.
    unsafe impl Send for Tile {}

    let parts = grid([gemm.sizes[0], gemm.sizes[1]], shares);
    let cuts = |dim: usize| {
        let (size, grains) = (gemm.sizes[dim], gemm.sizes[dim].div_ceil(GRAIN));
        let cut = move |part: usize| (grains * part / parts[dim] * GRAIN).min(size);
        (0..parts[dim]).map(move |part| cut(part)..cut(part + 1))
    };
    let mut tiles = cuts(0).flat_map(|rows| cuts(1).map(move |cols| Tile(gemm.part(0, rows.clone()).part(1, cols))));
    // SAFETY: parts of a valid product are valid.
    let multiply = |tile: Tile| unsafe { blas.gemm(&tile.0) };
    // The count may belong to the process or to each thread, so it is held around all of them and in each.
    blas.threading.within(1, || {
        pool.in_place_scope(|scope| {
            let first = tiles.next();
            for tile in tiles {
                scope.spawn(move |_| {
                    blas.threading.within(1, || {
                        // An OpenMP runtime binds a thread when it first meets it, as it may have in an earlier tile.
                        if cores.bind_the_caller() {
                            cores.occupy();
                        }
                        multiply(tile)
                    })
                });
            }
            first.map(multiply);
        })
    });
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
