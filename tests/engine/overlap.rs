//! Operands that overlap give the result of reading all inputs before writing anything.

use cogemm::{Complex64, Context, Layout, MatMut, MatRef, Matrix, Op, Options};
use fastrand::Rng;

use crate::cases::{entry, first_wrong};
use crate::{on_threads, random, square};

fn old(i: usize, j: usize) -> Complex64 {
    entry(0, i, j)
}

/// Runs `body` on two views of one matrix, and returns the matrix.
fn aliased(
    context: &mut Context,
    layout: &Layout,
    body: impl FnOnce(&mut Context, MatRef<Complex64>, MatMut<Complex64>),
) -> Matrix<Complex64> {
    let (mut x, rank) = (Matrix::from_fn(context, layout, old).unwrap(), context.rank());
    let (mut next, mut blocks) = (x.local_mut().as_mut_ptr(), Vec::new());
    for (rows, cols) in layout.local_blocks(rank).iter().map(|block| block.shape()) {
        blocks.push((next, rows));
        next = next.wrapping_add(rows * cols);
    }
    let inputs: Vec<_> = blocks.iter().map(|&(ptr, ld)| (ptr.cast_const(), ld)).collect();
    // SAFETY: the blocks tile the matrix, and only the one call uses them.
    let (a, c) =
        unsafe { (MatRef::from_raw_blocks(layout, rank, &inputs), MatMut::from_raw_blocks(layout, rank, &blocks)) };
    body(context, a, c);
    x
}

#[test]
fn a_matrix_may_be_squared_transposed_and_shifted_in_place() {
    for ranks in [1, 2, 6] {
        on_threads(ranks, Options::default(), |context| {
            let (mut rng, alpha, beta) =
                (Rng::with_seed(ranks as u64), Complex64::new(2.0, -1.0), Complex64::new(1.0, 3.0));
            for _ in 0..20 {
                let n = rng.usize(4..40);
                let layout = random::layout(&mut rng, (n, n), ranks);
                let squared =
                    aliased(context, &layout, |context, a, c| context.gemm(alpha, a.clone(), a, beta, c).unwrap());
                first_wrong(&squared, |i, j| {
                    alpha * (0..n).map(|l| old(i, l) * old(l, j)).sum::<Complex64>() + beta * old(i, j)
                })
                .unwrap();
                let turned = aliased(context, &layout, |context, a, c| {
                    context.add(alpha, a.op(Op::ConjTranspose), beta, c).unwrap()
                });
                first_wrong(&turned, |i, j| alpha * old(j, i).conj() + beta * old(i, j)).unwrap();
                let summed = aliased(context, &layout, |context, a, c| context.add(alpha, a, beta, c).unwrap());
                first_wrong(&summed, |i, j| (alpha + beta) * old(i, j)).unwrap();
                let shifted = aliased(context, &layout, |context, a, c| {
                    context.redistribute(a.sub(0..n - 1, 0..n - 2).unwrap(), c.sub(1..n, 2..n).unwrap()).unwrap()
                });
                first_wrong(&shifted, |i, j| if i >= 1 && j >= 2 { old(i - 1, j - 2) } else { old(i, j) }).unwrap();
            }
        });
    }
}

#[test]
fn only_calls_that_overlap_are_copied_and_counted() {
    on_threads(4, Options::default(), |context| {
        let (layout, one) = (square(40, 4, 4), Complex64::ONE);
        for (first, count) in [(8, 0), (0, 1)] {
            aliased(context, &layout, |context, a, c| {
                let (left, top) = (a.clone().sub(8..40, 0..8).unwrap(), a.sub(0..8, first..40).unwrap());
                context.gemm(one, left, top, one, c.sub(8..40, first..40).unwrap()).unwrap()
            });
            assert_eq!(context.stats().overlapping_calls, count);
        }
    });
}
