//! Calls with row-major operands, which the engine sees as column-major ones.

use num_complex::Complex64;

use super::Context;
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::Order;
use crate::data::routine::Routine;
use crate::data::scalar::Op;
use crate::data::stored::Restatement;
use crate::data::view::{Array, Location, View};
use crate::engine::Engine;

type Work<'a> = &'a mut dyn FnMut(&mut Engine, &Call, Result<()>) -> Result<()>;

impl Context {
    /// [`Context::perform`] for a call that is not all column-major.
    #[inline(never)]
    pub(super) fn perform_as_stored(&mut self, call: &Call, ready: Result<()>, work: Work) -> Result<()> {
        let Restatement { order, is_copied } =
            Restatement::new(call.routine, call.kind, call.views.0.map(|view| (&view.layout, view.op)));
        let (mut views, mut copies) = (PerOperand(call.views.0.map(View::clone)), PerOperand::default());
        for x in Operand::ALL.into_iter().filter(|&x| is_copied[x]) {
            let copy = &mut views[x];
            copy.layout = copy.layout.clone().with_order(order);
            if call.operands().any(|(name, _)| name == call.routine.argument(x)) {
                copies[x] = Some(self.house(copy, call.kind.bytes(), ready.clone())?);
                self.copy_operand((call, x), [call.views[x], copy], Ok(()))?;
            } else {
                copy.arrays.fill(Array { ptr: std::ptr::null_mut(), ld: 0 });
            }
        }
        // The inputs of a product change places if it is transposed, and the engine names them by their place.
        let is_swapped = call.routine == Routine::Gemm && order == Order::RowMajor;
        let rename = |error| match error {
            Error::Argument { name, problem } if is_swapped && name == "a" => Error::argument("b", problem),
            Error::Argument { name, problem } if is_swapped && name == "b" => Error::argument("a", problem),
            other => other,
        };
        let outcome = Call { views: PerOperand(views.0.each_ref()), ..*call }
            .as_stored(|call| self.observed(call, ready.map_err(rename), work))
            .map_err(rename);
        if copies[Operand::C].is_none() {
            return outcome;
        }
        let returned =
            self.copy_operand((call, Operand::C), [&views[Operand::C], call.views[Operand::C]], outcome.clone());
        outcome.and(returned)
    }

    /// Collective: if all ranks are `ready`, points `view` to new memory on the host, and returns that.
    fn house(&mut self, view: &mut View, element: usize, ready: Result<()>) -> Result<Vec<u128>> {
        let (needed, mut memory) = (view.layout.local_len(self.rank).saturating_mul(element), Vec::<u128>::new());
        let refused = |_| Error::OutOfMemory { rank: self.rank, needed, allowed: self.engine.machine.budget.host };
        let made = ready.and_then(|()| memory.try_reserve_exact(needed.div_ceil(size_of::<u128>())).map_err(refused));
        self.engine.agree(made)?;
        let start = memory.as_mut_ptr().cast::<u8>();
        let array = |(offset, ld): (usize, usize)| Array { ptr: start.wrapping_add(offset * element), ld };
        (view.arrays, view.location) = (view.layout.packed(self.rank).map(array).collect(), Location::Host);
        Ok(memory)
    }

    /// Collective: copies the part of an operand that its call refers to.
    fn copy_operand(&mut self, (call, x): (&Call, Operand), ends: [&View; 2], ready: Result<()>) -> Result<()> {
        let [from, to] = ends.map(|view| View { op: Op::Plain, ..view.clone() });
        let (alpha, beta, views) = (Complex64::ONE, Complex64::ZERO, PerOperand([&from, &from, &to]));
        let triangle = call.routine.triangle_of(x);
        let sum = Call { routine: Routine::Add, kind: call.kind, alpha, beta, views, triangle };
        sum.as_stored(|sum| self.engine.perform(sum, ready, Engine::sum))
    }
}
