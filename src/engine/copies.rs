//! Copies of a rank's own part of a matrix in host memory. Other ranks only ever get its data in messages, so they need
//! not know.

use num_complex::Complex64;

use super::{Course, Engine};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::routine::Routine;
use crate::data::scalar::{Kind, Op};
use crate::data::view::{Array, Location, View};
use crate::planning::plan::Transfer;

impl Engine {
    /// This rank's part of a sound view, and the host memory that holds it.
    pub(super) fn host_copy(&mut self, kind: Kind, view: &View) -> Result<(View, Vec<u128>)> {
        let bytes = |cell| view.layout.cell_shape(cell).iter().product::<usize>() * kind.bytes();
        let (needed, mut memory) = (view.blocks().map(|(cell, _)| bytes(cell)).sum::<usize>(), Vec::<u128>::new());
        let refused = Error::OutOfMemory { rank: view.rank, needed, allowed: self.machine.budget.host };
        memory.try_reserve_exact(needed.div_ceil(size_of::<u128>())).map_err(|_| refused)?;
        let (mut copy, mut ptr) = (View { location: Location::Host, ..view.clone() }, memory.as_mut_ptr().cast::<u8>());
        for ((cell, _), to) in view.blocks().zip(&mut copy.arrays) {
            (*to, ptr) = (Array { ptr, ld: view.layout.cell_shape(cell)[0] }, ptr.wrapping_add(bytes(cell)));
        }
        self.copy_locally(kind, view, &copy).map(|()| (copy, memory))
    }

    /// Copies between sound views in one layout. That sends nothing, so this rank can do it by itself.
    pub(super) fn copy_locally(&mut self, kind: Kind, from: &View, to: &View) -> Result<()> {
        let [from, to] = [from, to].map(|view| View { op: Op::Plain, ..view.clone() });
        let (alpha, beta, views) = (Complex64::ONE, Complex64::ZERO, PerOperand([&from, &from, &to]));
        let sum = Call { routine: Routine::Add, kind, alpha, beta, views, triangle: None };
        let course = Course::Transfer(Transfer::new(&self.machine, kind, (&from.layout, Op::Plain), &to.layout, None)?);
        if sum.is_resident() {
            self.accelerator.take_for_resident(&sum)?;
            self.reserve_gpu(course.schedule(), &sum, std::ptr::dangling_mut())?;
        }
        // SAFETY: the views are sound, and the sum has no workspace.
        unsafe { self.execute(course, &sum, std::ptr::dangling_mut(), Ok(())) }
    }

    /// Runs `body` on a call whose views are sound, with host copies of those in GPU memory. The output goes back.
    pub(super) fn with_host_copies(
        &mut self,
        call: &Call,
        body: impl FnOnce(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let (mut copies, mut views, mut ready) = (Vec::new(), call.views.0.map(View::clone), Ok(()));
        for &x in call.inputs().iter().chain(&[Operand::C]).filter(|&&x| call.views[x].is_resident()) {
            ready = ready.and_then(|()| self.host_copy(call.kind, call.views[x])).map(|(view, memory)| {
                views[x as usize] = view;
                copies.push(memory);
            });
        }
        let output = Some(call.views[Operand::C]).filter(|output| output.is_resident() && ready.is_ok());
        let outcome = body(self, &Call { views: PerOperand(views.each_ref()), ..*call }, ready);
        output.map_or(Ok(()), |output| self.copy_locally(call.kind, &views[2], output)).and(outcome)
    }
}
