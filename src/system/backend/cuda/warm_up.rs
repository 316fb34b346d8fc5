//! Makes cuBLAS load its kernel before a call sends its first message.
//!
//! cuBLAS loads a kernel at its first use, which allocates and may wait for the whole device. In
//! mid-product, a lack of memory would then spoil C, and the wait would hold up the other ranks.
//! It chooses the kernel by type, operations, size and alignment, so the trial product has the call's own.

use num_complex::Complex64;

use super::Gpu;
use super::driver::{self, Outcome};
use super::memory::Allocation;
use crate::data::scalar::{Kind, Op};
use crate::data::view::Array;
use crate::planning::plan::offload::device_ld;
use crate::system::backend::Gemm;

/// A call whose operands are all multiplied in place has no tiles, and borrows at most this much for the trial.
const LARGEST_LOAN: usize = 32 << 20;
/// A longer side is cut to about this, with its alignment kept, so that the trial is a small part of any call.
const LONGEST_SIDE: usize = 8192;

/// Products that are taken to use one kernel: each size has the same magnitude and parity.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Class {
    kind: Kind,
    ops: [Op; 2],
    sizes: [(u32, usize); 3],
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

impl Gpu {
    /// Multiplies one tile of the call whose tiles were just reserved, unless its like has run before.
    pub(super) fn warm_up(&mut self, kind: Kind, ops: [Op; 2], budget: usize) -> Outcome {
        let mut sizes = self.queue.tiling.block.map(|size| size.clamp(1, LONGEST_SIDE + size % 256));
        let class = Class { kind, ops, sizes: sizes.map(|size| (size.ilog2(), size % 2)) };
        if self.queue.warmed.contains(&class) {
            return Ok(());
        }
        let bytes = |sizes| trial(kind, ops, sizes, std::ptr::null_mut()).1;
        let least = bytes([1; 3]);
        let arena = self.arena.as_ref().filter(|arena| arena.len() >= least);
        let room = arena.map_or(budget.clamp(least, LARGEST_LOAN), Allocation::len);
        while bytes(sizes) > room {
            sizes = sizes.map(|size| size.div_ceil(2));
        }
        let scratch = match arena {
            Some(arena) => arena,
            None => &Allocation::on_device(&self.device, bytes(sizes))?,
        };
        let _bound = self.device.bind()?;
        // SAFETY: the trial lies within the scratch memory, which nothing else uses before the call begins.
        let outcome = unsafe { self.queue.multiply_and_wait(&trial(kind, ops, sizes, scratch.ptr()).0) };
        driver::watch_for_exit();
        outcome.map(|()| _ = self.queue.warmed.insert(class))
    }
}
