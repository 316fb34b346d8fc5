//! The arguments of one operation, without their element type.

use num_complex::Complex64;

use crate::data::dims::{Operand, PerOperand};
use crate::data::error::Result;
use crate::data::layout::Triangle;
use crate::data::routine::Routine;
use crate::data::scalar::{Kind, Scalar};
use crate::data::view::{Location, View};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Call<'a> {
    pub routine: Routine,
    pub kind: Kind,
    pub alpha: Complex64,
    pub beta: Complex64,
    /// An input that the routine lacks is filled in with another of the views.
    pub views: PerOperand<&'a View>,
    /// The part of C that a product or a sum may touch, if not all.
    pub triangle: Option<Triangle>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new<T: Scalar>(routine: Routine, alpha: T, beta: T, views: [&'a View; 3]) -> Self {
        Call {
            routine,
            kind: T::KIND,
            alpha: alpha.widen(),
            beta: beta.widen(),
            views: PerOperand(views),
            triangle: None,
        }
    }

    /// The rows and columns of C, and the columns of A after its operation: m, n and k of a product.
    pub fn sizes(&self) -> [usize; 3] {
        let [m, n] = self.views[Operand::C].shape();
        [m, n, self.views[Operand::A].shape()[1]]
    }

    /// The inputs that are read. There are none if the term in alpha is zero, or C is empty.
    pub fn inputs(&self) -> &'static [Operand] {
        let empty = |x: Operand| self.views[x].shape().contains(&0);
        if self.alpha == Complex64::ZERO || empty(Operand::A) || empty(Operand::C) {
            &[]
        } else {
            self.routine.inputs()
        }
    }

    /// The operands that are touched, each with its name in the API.
    pub fn operands(&self) -> impl Iterator<Item = (&'static str, &'a View)> {
        let inputs = self.inputs();
        let changes = !inputs.is_empty() || self.routine.inputs().is_empty() || self.beta != Complex64::ONE;
        inputs.iter().chain(changes.then_some(&Operand::C)).map(|&x| (self.routine.argument(x), self.views[x]))
    }

    /// Finds the faults that only this rank can see.
    pub fn check(&self, rank: usize) -> Result<()> {
        self.operands().try_for_each(|(name, view)| view.check(name, rank))
    }

    /// Whether this rank has elements of an operand in GPU memory.
    pub fn is_resident(&self) -> bool {
        self.views.0.iter().any(|view| view.location != Location::Host)
            && self.operands().any(|(_, view)| view.is_resident())
    }
}
