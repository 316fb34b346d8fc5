//! Gives the tasks that are no transfers to the cores or to the GPU.

use num_complex::Complex64;

use super::Executor;
use crate::data::dims::{Operand, PerOperand};
use crate::data::index::Span;
use crate::data::layout::Stairs;
use crate::data::pack::{Mask, Move, Numbering};
use crate::data::scalar::Op;
use crate::planning::schedule::{Address, Blend, Multiply, Tables, Task, Work};
use crate::system::backend::cpu::{self, Job};
use crate::system::backend::{Gemm, Order};
use crate::system::stats::Phase;

impl<'a> Executor<'a> {
    /// Says whether the task has ended. If not, the GPU has it.
    ///
    /// # Safety
    /// The task is ready, and the call's views have passed their check.
    pub(super) unsafe fn work(&mut self, task: &Task, tables: &Tables) -> bool {
        if self.gpu.is_some() && task.is_offloaded() {
            let Some(order) = self.order(&task.work, tables) else { return true };
            // SAFETY: the caller's promise; the task's buffers are released only when the GPU has freed them.
            return self.with_gpu(|gpu, host| unsafe { gpu.start(task, &order, host) }).is_none();
        }
        let is_product = matches!(task.work, Work::Multiply(_));
        self.courier.meter.enter(Some(if is_product { Phase::Computing } else { Phase::Packing }));
        // SAFETY: the caller's promise.
        unsafe {
            match task.work {
                Work::Multiply(ref multiply) => self.multiply(multiply),
                Work::Copy { indices, from, to, blend } => {
                    let stairs = [to.0, from.0].map(|address| self.stairs(address));
                    let mask = stairs[0].as_ref().map(Mask::Target).or(stairs[1].as_ref().map(Mask::Source));
                    let job = Move { mask, ..self.copy(indices.map(|set| tables.spans(set)), [from, to], blend) };
                    self.cpu.copy(&job, Some(&mut || self.courier.poll()))
                }
                Work::Scale { target, shape, zero } => {
                    if let Some(factor) = self.factor(zero) {
                        let arrays = &self.courier.arrays;
                        cpu::scale(arrays.call.kind, arrays.resolve(target, shape), shape, self.stairs(target), factor)
                    }
                }
                _ => unreachable!("the courier or the GPU starts these"),
            }
        }
        true
    }

    /// `None` if there is nothing to do.
    fn order<'t>(&self, work: &Work, tables: &'t Tables) -> Option<Order<'t>> {
        let (arrays, kind) = (&self.courier.arrays, self.courier.arrays.call.kind);
        Some(match *work {
            Work::Multiply(ref multiply) => Order::Multiply(self.gemm(multiply), multiply.half),
            Work::Copy { indices, .. } if indices.iter().any(|set| set.len == 0) => return None,
            Work::Copy { indices, from, to, blend } => {
                assert!([from.0, to.0].iter().all(|&end| self.stairs(end).is_none()), "a GPU copies no triangle");
                Order::Copy(self.copy(indices.map(|set| tables.spans(set)), [from, to], blend), [from.0, to.0])
            }
            Work::Scale { target, shape, zero } => {
                let factor = self.factor(zero).filter(|_| !shape.contains(&0))?;
                Order::Scale { kind, target: arrays.resolve(target, shape), shape, factor }
            }
            Work::Mirror { from, to, order } => {
                let [from, to] = [from, to].map(|square| arrays.resolve(square, [order; 2]));
                Order::Mirror {
                    kind,
                    op: arrays.call.views[Operand::A].op.max(arrays.call.views[Operand::B].op),
                    from,
                    to,
                    order,
                }
            }
            Work::Send { .. } | Work::Receive { .. } | Work::Fence => unreachable!("the courier starts these"),
        })
    }

    /// The triangle that may be touched of one of the caller's arrays, if not all may.
    fn stairs(&self, address: Address) -> Option<Stairs<'a>> {
        let call = self.courier.arrays.call;
        let (Some(triangle), Address::Caller { operand, array, origin, .. }) = (call.triangle, address) else {
            return None;
        };
        let view = call.views[operand];
        let triangle = if view.op.transposes() { triangle.mirrored() } else { triangle };
        (operand == Operand::C || self.schedule.plan().is_none())
            .then(|| view.layout.stairs(triangle, view.layout.cells(self.courier.rank)[array], origin))
    }

    fn beta(&self, blend: Blend) -> Complex64 {
        match blend {
            Blend::Replace => Complex64::ZERO,
            Blend::Add => Complex64::ONE,
            Blend::Beta | Blend::Transform => self.courier.arrays.call.beta,
        }
    }

    /// What an array is scaled by, unless that changes nothing.
    fn factor(&self, zero: bool) -> Option<Complex64> {
        Some(self.beta(if zero { Blend::Replace } else { Blend::Beta })).filter(|&factor| factor != Complex64::ONE)
    }

    #[inline(always)]
    fn gemm(&self, &Multiply { ref tiles, size, blend, .. }: &Multiply) -> Gemm {
        let (arrays, call) = (&self.courier.arrays, self.courier.arrays.call);
        let tiles =
            PerOperand::new(|x| arrays.resolve(tiles[x], call.views[x].op.orient(x.dims().map(|dim| size[dim]))));
        let ops = Operand::INPUTS.map(|x| call.views[x].op);
        Gemm { kind: call.kind, ops, sizes: size.0, alpha: call.alpha, beta: self.beta(blend), arrays: tiles.0 }
    }

    unsafe fn multiply(&mut self, multiply: &Multiply) {
        let job = Job { gemm: self.gemm(multiply), overlapped: multiply.overlapped, diagonal: false };
        // SAFETY: as for `work`.
        unsafe {
            match self.schedule.plan().filter(|plan| plan.division.triangular && !plan.is_for_gpus()) {
                Some(plan) => self.multiply_triangle(plan, multiply, &job),
                None => self.cpu.multiply(&job, &mut || self.courier.poll()),
            }
        }
    }

    #[inline(always)]
    fn copy<'t>(&self, spans: [&'t [Span]; 2], ends: [(Address, Numbering); 2], blend: Blend) -> Move<'t> {
        let (arrays, call) = (&self.courier.arrays, self.courier.arrays.call);
        // Only a copy into the caller's C transposes, so the workspace has the rows and columns of the spans.
        let [from, to] = ends.map(|(address, numbering)| match address {
            Address::Workspace { .. } => (arrays.resolve(address, spans.map(|it| numbering.extent(it))), numbering),
            Address::Caller { .. } => (arrays.resolve(address, [0, 0]), numbering),
        });
        let (alpha, op) = if blend == Blend::Transform {
            (call.alpha, call.views[Operand::A].op)
        } else {
            (Complex64::ONE, Op::Plain)
        };
        Move {
            transpose: op.transposes(),
            conjugate: op == Op::ConjTranspose && call.kind.is_complex(),
            alpha,
            beta: self.beta(blend),
            ..Move::copy(call.kind, spans, from, to)
        }
    }
}
