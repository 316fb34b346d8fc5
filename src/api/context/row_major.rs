//! Calls with row-major operands, which the engine sees as column-major ones.

use num_complex::Complex64;

use super::Context;
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::error::{Error, Result};
use crate::data::layout::Order;
use crate::data::routine::Routine;
use crate::data::scalar::Op;
use crate::data::view::{Array, Location, View};
use crate::engine::Engine;

type Work<'a> = &'a mut dyn FnMut(&mut Engine, &Call, Result<()>) -> Result<()>;

impl Context {
    /// [`Context::perform`] for a call that is not all column-major.
    #[inline(never)]
    pub(super) fn perform_as_stored(&mut self, call: &Call, ready: Result<()>, work: Work) -> Result<()> {
        let (order, mut views) = (call.views[Operand::C].layout.order(), call.views.0.map(View::clone));
        let mut copies = Vec::new();
        for x in Operand::INPUTS {
            let view = &mut views[x as usize];
            if view.layout.order() != order && call.routine.cannot_cross(call.kind, view.op) {
                view.layout = view.layout.clone().with_order(order);
                if call.inputs().contains(&x) {
                    copies.push(self.copy_input(call, x, view, ready.clone())?);
                } else {
                    view.arrays.fill(Array { ptr: std::ptr::null_mut(), ld: 0 });
                }
            }
        }
        // The inputs of a product change places if C is row-major, and the engine names them by their place.
        let is_swapped = call.routine == Routine::Gemm && order == Order::RowMajor;
        let rename = |error| match error {
            Error::Argument { name, problem } if is_swapped && name == "a" => Error::argument("b", problem),
            Error::Argument { name, problem } if is_swapped && name == "b" => Error::argument("a", problem),
            other => other,
        };
        Call { views: PerOperand(views.each_ref()), ..*call }
            .as_stored(|call| self.observed(call, ready.map_err(rename), work))
            .map_err(rename)
    }

    /// Collective: gives `copy` memory on the host, fills it with what is read of an input, and returns it.
    fn copy_input(&mut self, call: &Call, input: Operand, copy: &mut View, ready: Result<()>) -> Result<Vec<u128>> {
        let (layout, element, mut memory) = (&copy.layout, call.kind.bytes(), Vec::<u128>::new());
        let needed = layout.local_len(self.rank).saturating_mul(element);
        let refused = Error::OutOfMemory { rank: self.rank, needed, allowed: self.engine.machine.budget.host };
        let made =
            ready.and_then(|()| memory.try_reserve_exact(needed.div_ceil(size_of::<u128>())).map_err(|_| refused));
        self.engine.agree(made)?;
        let start = memory.as_mut_ptr().cast::<u8>();
        let array = |(offset, ld): (usize, usize)| Array { ptr: start.wrapping_add(offset * element), ld };
        (copy.arrays, copy.location) = (layout.packed(self.rank).map(array).collect(), Location::Host);
        let [from, to] = [call.views[input], copy].map(|view| View { op: Op::Plain, ..view.clone() });
        let (alpha, beta, views) = (Complex64::ONE, Complex64::ZERO, PerOperand([&from, &from, &to]));
        let triangle = call.routine.triangle_of(input);
        let sum = Call { routine: Routine::Add, kind: call.kind, alpha, beta, views, triangle };
        sum.as_stored(|sum| self.engine.perform(sum, Ok(()), Engine::sum)).map(|()| memory)
    }
}
