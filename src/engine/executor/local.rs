//! Gives the tasks that are no transfers to the back end.

use num_complex::Complex64;

use super::Executor;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::Result;
use crate::data::index::Span;
use crate::data::layout::Stairs;
use crate::data::pack::{Mask, Move, Numbering};
use crate::data::scalar::Op;
use crate::planning::schedule::{Address, Blend, Buffer, Multiply, Tables, Work};
use crate::system::backend::{Gemm, Job};

impl<'a> Executor<'a> {
    /// # Safety
    /// The work is that of a ready task, and the call's views have passed their check.
    pub(super) unsafe fn work(&mut self, work: &Work, tables: &Tables) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match *work {
                Work::Multiply(ref multiply) => self.multiply(multiply),
                Work::Copy { indices: [rows, cols], from, to, blend } => {
                    self.copy([tables.spans(rows), tables.spans(cols)], from, to, blend)
                }
                Work::Scale { target, shape, zero } => {
                    self.scale(target, shape, self.beta(if zero { Blend::Replace } else { Blend::Beta }))
                }
                Work::Sum { from, to, len } => {
                    let column =
                        |offset| (Address::Workspace { buffer: Buffer::INPUTS, offset, ld: len }, Numbering::Packed);
                    self.copy([&[Span::run(0, 0, len)], &[Span::run(0, 0, 1)]], column(from), column(to), Blend::Add)
                }
                Work::Upload(step) => self.backend.release_inputs(step, &mut || self.courier.poll()),
                Work::Download(step) => self.backend.collect(step, &mut || self.courier.poll()),
                Work::Send { .. } | Work::Receive { .. } | Work::Fence => unreachable!("the courier starts these"),
            }
        }
    }

    /// The triangle that may be touched of one of the caller's arrays, if not all may.
    fn stairs(&self, address: Address) -> Option<Stairs<'a>> {
        let call = self.courier.arrays.call;
        let (Some(triangle), Address::Caller { operand, array, origin }) = (call.triangle, address) else {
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

    unsafe fn multiply(&mut self, multiply: &Multiply) -> Result<()> {
        let (&Multiply { step, tiles, start, size, blend, first, last, overlapped }, arrays) =
            (multiply, self.courier.arrays);
        let call = arrays.call;
        let tiles =
            PerOperand::new(|x| arrays.resolve(tiles[x], call.views[x].op.orient(x.dims().map(|dim| size[dim])))).0;
        let (ops, arrays) = (Operand::INPUTS.map(|x| call.views[x].op), tiles.map(|tile| tile.0));
        let gemm = Gemm { kind: call.kind, ops, sizes: size.0, alpha: call.alpha, beta: self.beta(blend), arrays };
        let memory = tiles.map(|tile| tile.1);
        let job = Job { gemm, memory, step, blocks: start.0, first, last, overlapped, diagonal: false };
        // SAFETY: as for `work`.
        unsafe {
            match self.schedule.plan().filter(|plan| plan.division.triangular && plan.division.lag == 0) {
                Some(plan) => self.multiply_triangle(plan, &job),
                None => self.backend.multiply(&job, &mut || self.courier.poll()),
            }
        }
    }

    unsafe fn copy(
        &mut self,
        spans: [&[Span]; 2],
        from: (Address, Numbering),
        to: (Address, Numbering),
        blend: Blend,
    ) -> Result<()> {
        let (arrays, call) = (self.courier.arrays, self.courier.arrays.call);
        // Only a copy into the caller's C transposes, so the workspace has the rows and columns of the spans.
        let resolve = |(address, numbering): (Address, Numbering)| match address {
            Address::Workspace { .. } => arrays.resolve(address, spans.map(|spans| numbering.extent(spans))),
            Address::Caller { .. } => arrays.resolve(address, [0, 0]),
        };
        let (source, target) = (resolve(from), resolve(to));
        let (alpha, op) = if blend == Blend::Transform {
            (call.alpha, call.views[Operand::A].op)
        } else {
            (Complex64::ONE, Op::Plain)
        };
        let stairs = [to.0, from.0].map(|address| self.stairs(address));
        let job = Move {
            transpose: op.transposes(),
            conjugate: op == Op::ConjTranspose && call.kind.is_complex(),
            alpha,
            beta: self.beta(blend),
            mask: stairs[0].as_ref().map(Mask::Target).or(stairs[1].as_ref().map(Mask::Source)),
            ..Move::copy(call.kind, spans, (source.0, from.1), (target.0, to.1))
        };
        // SAFETY: as for `work`.
        unsafe { self.backend.copy(&job, [source.1, target.1], Some(&mut || self.courier.poll())) }
    }

    unsafe fn scale(&mut self, target: Address, shape: [usize; 2], factor: Complex64) -> Result<()> {
        if factor == Complex64::ONE {
            return Ok(());
        }
        let (arrays, stairs) = (self.courier.arrays, self.stairs(target));
        // SAFETY: as for `work`.
        unsafe { self.backend.scale_within(arrays.call.kind, arrays.resolve(target, shape), shape, stairs, factor) }
    }
}
