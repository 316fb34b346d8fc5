//! Makes cuBLAS load its kernels before a call sends its first message.
//!
//! cuBLAS loads a kernel at its first use, which allocates and may wait for the whole device. In
//! mid-product, a lack of memory would then spoil C, and the wait would hold up the other ranks.
//! It chooses the kernel by type, operations, size and alignment, so the trial product has the call's own.

use num_complex::Complex64;

use super::Gpu;
use super::cublas::Term;
use super::driver::{self, Outcome};
use super::memory::Allocation;
use super::queue::Streams;
use super::tracks::Track;
use crate::data::layout::{Triangle, Uplo};
use crate::data::scalar::{Kind, Op};
use crate::data::view::Array;
use crate::planning::plan::offload::device_ld;
use crate::planning::plan::{Place, Plan};
use crate::system::backend::cpu::{Apply, Block};
use crate::system::backend::{Gemm, Order};

/// A call whose operands are all multiplied in place has no tiles, and borrows at most this much for the trial.
const LARGEST_LOAN: usize = 32 << 20;
/// A longer side is cut to about this, with its alignment kept, so that the trial is a small part of any call.
const LONGEST_SIDE: usize = 8192;
const SUM_SIDE: usize = 64;

/// Work that is taken to use the same kernels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    /// Each size has the same magnitude and parity.
    Product {
        kind: Kind,
        ops: [Op; 2],
        half: Option<Uplo>,
        sizes: [(u32, usize); 3],
    },
    Sums(Kind),
    Level3(Kind),
}

/// A product on memory of any content, and the bytes that it needs. A and B share theirs, and C follows.
fn trial(kind: Kind, ops: [Op; 2], sizes: [usize; 3], start: *mut u8) -> (Gemm, usize) {
    let [m, n, k] = sizes;
    let [a, b, c] = [ops[0].orient([m, k]), ops[1].orient([k, n]), [m, n]].map(|[rows, cols]| {
        let ld = device_ld(kind, rows);
        (ld, (ld * cols * kind.bytes()).next_multiple_of(256))
    });
    let inputs = a.1.max(b.1);
    let arrays = [(0, a.0), (0, b.0), (inputs, c.0)].map(|(offset, ld)| Array { ptr: start.wrapping_add(offset), ld });
    (Gemm { kind, ops, sizes, alpha: Complex64::ONE, beta: Complex64::ZERO, arrays }, inputs + c.1)
}

/// Every form of `cublas?geam` that a call may need.
///
/// # Safety
/// The arrays are equal squares in device memory that nothing else uses.
unsafe fn try_sums(
    streams: &mut Streams,
    &Gemm { kind, sizes: [order, ..], arrays: [from, _, to], .. }: &Gemm,
) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        for op in [Op::Plain, Op::Transpose, Op::ConjTranspose] {
            for beta in [Complex64::ZERO, Complex64::ONE] {
                streams.blas.geam(kind, [order; 2], [Term(Complex64::ONE, op, from), Term(beta, Op::Plain, to)], to)?;
            }
            streams.compute(Track::Compute, &Order::Mirror { kind, op, from, to, order })?;
        }
        let scale = Order::Scale { kind, target: to, shape: [order; 2], factor: Complex64::ZERO, stairs: None };
        streams.compute(Track::Compute, &scale)
    }
}

/// Every form of product and of substitution, and the sums too.
///
/// # Safety
/// As for [`try_sums`].
unsafe fn try_all(streams: &mut Streams, gemm: &Gemm) -> Outcome {
    let &Gemm { kind, sizes: [order, ..], arrays: [t, _, b], .. } = gemm;
    let all = &[Op::Plain, Op::Transpose, Op::ConjTranspose][..2 + usize::from(kind.is_complex())];
    let block = |array: Array, op: Op| Block { kind, array, shape: [order; 2], op };
    for ops in all.iter().flat_map(|&a| all.iter().map(move |&b| [a, b])) {
        let (t, is_mirror) =
            ((block(t, ops[0]), Triangle::of(Uplo::Lower)), ops[0].transposes() != ops[1].transposes());
        let halves = [Some(Uplo::Lower), Some(Uplo::Upper)].into_iter().filter(|_| is_mirror);
        let products = halves.chain([None]).map(|half| Order::Multiply(Gemm { ops, ..*gemm }, half));
        for order in products.chain([Apply::Solve, Apply::Multiply].map(|it| Order::Apply(it, t, block(b, ops[1])))) {
            // SAFETY: the caller's promise.
            unsafe { streams.compute(Track::Compute, &order)? };
        }
    }
    // SAFETY: as above.
    unsafe { try_sums(streams, gemm) }
}

impl Gpu {
    /// Tries the kernels of the call whose arena was just reserved, unless their like has run before.
    pub(super) fn warm_up(&mut self, kind: Kind, plan: Option<&Plan>, budget: usize) -> Outcome {
        let halves = plan.is_some_and(Plan::halves_twins);
        if halves || self.arena.site.operands.0.contains(&Place::Device) {
            // SAFETY: `try_once` gives it such arrays.
            let sums = |streams: &mut Streams, gemm: &Gemm| unsafe { try_sums(streams, gemm) };
            self.try_once(Class::Sums(kind), (kind, [Op::Plain; 2], [SUM_SIDE; 3]), budget, sums)?;
        }
        let Some(plan) = plan else { return Ok(()) };
        let (ops, sizes) =
            (plan.problem.ops(), self.arena.block.0.map(|size| size.clamp(1, LONGEST_SIDE + size % 256)));
        let is_only_half = halves && plan.division.is_folded(&plan.nest);
        for half in [(!is_only_half).then_some(None), halves.then_some(Some(plan.half()))].into_iter().flatten() {
            let class = Class::Product { kind, ops, half, sizes: sizes.map(|size| (size.ilog2(), size % 2)) };
            // SAFETY: as above.
            let product = |streams: &mut Streams, gemm: &Gemm| unsafe {
                streams.compute(Track::Compute, &Order::Multiply(*gemm, half))
            };
            self.try_once(class, (kind, ops, sizes), budget, product)?;
        }
        Ok(())
    }

    /// The same for any step of a level-3 routine, whose sizes are not known yet.
    pub(super) fn warm_up_for_level3(&mut self, kind: Kind, budget: usize) -> Outcome {
        // SAFETY: `try_once` gives it such arrays.
        let all = |streams: &mut Streams, gemm: &Gemm| unsafe { try_all(streams, gemm) };
        self.try_once(Class::Level3(kind), (kind, [Op::Plain; 2], [SUM_SIDE; 3]), budget, all)
    }

    /// Runs `work` on the arrays of a product in device memory, of these sizes or smaller ones, and waits for it.
    fn try_once(
        &mut self,
        class: Class,
        (kind, ops, mut sizes): (Kind, [Op; 2], [usize; 3]),
        budget: usize,
        work: impl FnOnce(&mut Streams, &Gemm) -> Outcome,
    ) -> Outcome {
        if self.queue.warmed.contains(&class) {
            return Ok(());
        }
        let bytes = |sizes| trial(kind, ops, sizes, std::ptr::null_mut()).1;
        let least = bytes([1; 3]);
        let tiles = self.tiles.as_ref().filter(|tiles| tiles.len() >= least);
        let room = tiles.map_or(budget.clamp(least, LARGEST_LOAN), Allocation::len);
        while bytes(sizes) > room {
            sizes = sizes.map(|size| size.div_ceil(2));
        }
        let scratch = match tiles {
            Some(tiles) => tiles,
            None => &Allocation::on_device(&self.device, bytes(sizes))?,
        };
        let streams = &mut self.queue.streams;
        let outcome = work(streams, &trial(kind, ops, sizes, scratch.ptr()).0);
        let outcome = outcome.and(streams.tracks.stream(Track::Compute).synchronize());
        driver::watch_for_exit();
        outcome.map(|()| _ = self.queue.warmed.insert(class))
    }
}
