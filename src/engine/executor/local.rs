//! Gives the tasks that are no transfers to the cores or to the GPU.

use num_complex::Complex64;

use super::arrays::Arrays;
use super::staircase::Staircase;
use crate::data::dims::{Dim, Operand, PerOperand};
use crate::data::index::Span;
use crate::data::layout::Stairs;
use crate::data::pack::{self, Mask, Move, Numbering};
use crate::data::routine::Routine;
use crate::data::scalar::Op;
use crate::planning::plan::{Place, Plan};
use crate::planning::schedule::{Address, Blend, Multiply, Tables, Work};
use crate::system::backend::cpu::{self, Cpu, Job};
use crate::system::backend::{Gemm, Order, Poll};

/// What a task is a part of.
#[derive(Clone, Copy)]
pub(super) enum Setting<'a> {
    Product(&'a Plan),
    Sum,
    /// The room for the corners of a triangle is the rest of the workspace from here on.
    Program {
        corner: usize,
    },
}

/// All that the tasks of one call refer to.
#[derive(Clone, Copy)]
pub(super) struct Hands<'a> {
    pub arrays: Arrays<'a>,
    pub setting: Setting<'a>,
    pub rank: usize,
}

impl<'a> Hands<'a> {
    /// Does a task on the cores.
    ///
    /// # Safety
    /// The task is ready, and the call's views have passed their check.
    pub unsafe fn work(&self, work: &Work, tables: &Tables, cpu: &mut Cpu, poll: Poll) {
        // SAFETY: the caller's promise.
        unsafe {
            match *work {
                Work::Multiply(ref multiply) => self.multiply(multiply, cpu, poll),
                Work::Copy { indices, from, to, blend } => {
                    let stairs = [to.0, from.0].map(|address| self.stairs(address));
                    let mask = stairs[0].as_ref().map(Mask::Target).or(stairs[1].as_ref().map(Mask::Source));
                    let job = Move { mask, ..self.copy(indices.map(|set| tables.spans(set)), [from, to], blend) };
                    cpu.copy(&job, Some(poll))
                }
                Work::Scale { target, shape, zero } => {
                    if let Some(factor) = self.factor(zero) {
                        let arrays = &self.arrays;
                        cpu::scale(arrays.call.kind, arrays.resolve(target, shape), shape, self.stairs(target), factor)
                    }
                }
                _ => unreachable!("this is no task for the cores"),
            }
        }
    }

    /// A task for the GPU; `None` if there is nothing to do.
    pub fn order<'t>(&self, work: &Work, tables: &'t Tables) -> Option<Order<'t>>
    where
        'a: 't,
    {
        let (arrays, kind) = (&self.arrays, self.arrays.call.kind);
        Some(match *work {
            Work::Multiply(ref multiply) => Order::Multiply(self.gemm(multiply), multiply.half),
            Work::Copy { indices, .. } if indices.iter().any(|set| set.len == 0) => return None,
            Work::Copy { indices, from, to, blend } => {
                // A piece is packed whole. A plain copy of what lies outside the triangle does no harm.
                let job = self.copy(indices.map(|set| tables.spans(set)), [from, to], blend);
                Order::Copy(job, [from.0, to.0], self.stairs(to.0))
            }
            Work::Scale { target, shape, zero } => {
                let factor = self.factor(zero).filter(|_| !shape.contains(&0))?;
                Order::Scale { kind, target: arrays.resolve(target, shape), shape, factor, stairs: self.stairs(target) }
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
            _ => unreachable!("this is no task for a GPU"),
        })
    }

    /// The triangle that may be touched of one of the caller's arrays, if not all may.
    fn stairs(&self, address: Address) -> Option<Stairs<'a>> {
        let call = self.arrays.call;
        let (Some(triangle), Address::Caller { operand, array, origin, .. }) = (call.triangle, address) else {
            return None;
        };
        let view = call.views[operand];
        let triangle = if view.op.transposes() { triangle.mirrored() } else { triangle };
        (operand == Operand::C || call.routine == Routine::Add)
            .then(|| view.layout.stairs(triangle, view.layout.cells(self.rank)[array], origin))
    }

    fn beta(&self, blend: Blend) -> Complex64 {
        match blend {
            Blend::Replace => Complex64::ZERO,
            Blend::Add => Complex64::ONE,
            Blend::Beta | Blend::Transform => self.arrays.call.beta,
        }
    }

    /// What an array is scaled by, unless that changes nothing.
    fn factor(&self, zero: bool) -> Option<Complex64> {
        Some(self.beta(if zero { Blend::Replace } else { Blend::Beta })).filter(|&factor| factor != Complex64::ONE)
    }

    #[inline(always)]
    fn gemm(&self, &Multiply { ref tiles, size, blend, .. }: &Multiply) -> Gemm {
        let (arrays, call) = (&self.arrays, self.arrays.call);
        let tiles =
            PerOperand::new(|x| arrays.resolve(tiles[x], call.views[x].op.orient(x.dims().map(|dim| size[dim]))));
        let ops = Operand::INPUTS.map(|x| call.views[x].op);
        Gemm { kind: call.kind, ops, sizes: size.0, alpha: call.alpha, beta: self.beta(blend), arrays: tiles.0 }
    }

    unsafe fn multiply(&self, step: &Multiply, cpu: &mut Cpu, poll: Poll) {
        let job = Job { gemm: self.gemm(step), overlapped: step.overlapped, diagonal: false };
        let (Gemm { kind, sizes: [rows, cols, _], beta, arrays, .. }, target) = (job.gemm, step.tiles[Operand::C]);
        let staircase = match self.setting {
            Setting::Product(plan) if !plan.is_for_gpus() => {
                let corner = || plan.buffers.0.iter().map(|it| it.total()).sum();
                let stairs = plan.stairs(step.start[Dim::M], step.start[Dim::N]);
                stairs.map(|stairs| (stairs, corner(), plan.division.is_relayed(Operand::C)))
            }
            Setting::Program { corner } => self.stairs(target).map(|stairs| (stairs, corner, false)),
            _ => None,
        };
        // SAFETY: as for `work`; and the corner is the rest of the workspace.
        unsafe {
            let Some((stairs, start, is_summed)) = staircase else { return cpu.multiply(&job, poll) };
            // A relay group sums whole tiles, and stale numbers outside the triangle could raise a floating-point flag.
            if is_summed && matches!(target, Address::Workspace { .. }) && beta == Complex64::ZERO {
                pack::scale(kind, arrays[2], [rows, cols], Complex64::ZERO);
            }
            let bytes = self.arrays.workspace_bytes() - start;
            let corner = (self.arrays.ours(Place::Pageable, start, bytes), bytes / kind.bytes());
            Staircase { stairs, corner, cpu, poll }.descend(&job, 0..rows, 0..cols)
        }
    }

    #[inline(always)]
    fn copy<'t>(&self, spans: [&'t [Span]; 2], ends: [(Address, Numbering); 2], blend: Blend) -> Move<'t> {
        let (arrays, call) = (&self.arrays, self.arrays.call);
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
