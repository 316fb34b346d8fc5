//! Products and sums, and the steps that every operation goes through.

use std::mem::MaybeUninit;

use num_complex::Complex64;

use super::Context;
use super::agreement::compare_arguments;
use crate::data::call::Call;
use crate::data::dims::{Operand, PerDim};
use crate::data::error::{Error, Result};
use crate::data::layout::Layout;
use crate::data::routine::Routine;
use crate::data::scalar::Scalar;
use crate::data::view::{MatMut, MatRef};
use crate::engine::{Engine, Lent};
use crate::level3::{self, Gram};
use crate::planning::plan::{ALIGN, Plan, Problem};
use crate::system::memory::stack;

impl Context {
    /// Collective: `c = alpha * a * b + beta * c`, where `a` and `b` carry their own [`Op`](crate::Op).
    ///
    /// The three layouts are independent. With `beta = 0`, `c` is not read; with `alpha = 0`, `a` and `b` are not.
    /// If `b` is `a` transposed, only half of a large product is computed, and the rest is mirrored.
    ///
    /// # Errors
    /// Shapes that do not agree, and a lack of memory, give all ranks the same error before `c` changes.
    /// A bad raw view is reported on its own rank; ranks that needed its data get
    /// [`Error::PeerFailed`](crate::Error::PeerFailed), and none hangs.
    #[inline]
    pub fn gemm<'a, 'b, 'c, T: Scalar>(
        &mut self,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.product(&Call::new(Routine::Gemm, alpha, beta, [&a.into().view, &b.into().view, &c.into().view]), None)
    }

    /// Like [`Context::gemm`], in the caller's memory instead of the context's.
    /// `workspace` has at least [`Context::workspace_bytes`] bytes, at any address.
    pub fn gemm_with_workspace<'a, 'b, 'c, T: Scalar>(
        &mut self,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
        workspace: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        self.product(
            &Call::new(Routine::Gemm, alpha, beta, [&a.into().view, &b.into().view, &c.into().view]),
            Some(workspace),
        )
    }

    /// Collective: copies `a`, after its [`Op`](crate::Op), into the layout of `c`. Bits are copied exactly.
    pub fn redistribute<'a, 'c, T: Scalar>(
        &mut self,
        a: impl Into<MatRef<'a, T>>,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        self.add(T::narrow(Complex64::ONE), a, T::default(), c)
    }

    /// Collective: `c = alpha * a + beta * c`, in any two layouts, where `a` carries its own [`Op`](crate::Op).
    /// With `beta = 0`, `c` is not read; with `alpha = 0`, `a` is not.
    #[inline]
    pub fn add<'a, 'c, T: Scalar>(
        &mut self,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        let a = a.into();
        self.sum(&Call::new(Routine::Add, alpha, beta, [&a.view, &a.view, &c.into().view]))
    }

    /// The plan that this context uses for a product on the CPU. This is local.
    pub fn plan(&self, problem: &Problem) -> Result<Plan> {
        problem.check_fits(self.ranks())?;
        self.engine.plan_for_cores(problem).map(std::rc::Rc::unwrap_or_clone)
    }

    /// The size of the workspace that [`Context::gemm_with_workspace`] needs. This is local, and the same on all ranks.
    pub fn workspace_bytes(&self, problem: &Problem) -> Result<usize> {
        problem.check_fits(self.ranks())?;
        let bytes =
            if problem.sizes().contains(&0) { 0 } else { self.engine.plan_for_cores(problem)?.workspace_bytes() };
        Ok(if bytes == 0 { 0 } else { bytes + ALIGN })
    }

    /// The layouts of A (m × k), B (k × n) and C (m × n) that make their product move least between this
    /// context's nodes, and then between its ranks. This is local, and the same on all ranks.
    pub fn native_layouts(&self, m: usize, n: usize, k: usize) -> Result<[Layout; 3]> {
        Ok(self.engine.machine.native(PerDim([m, n, k]))?.0)
    }

    fn product(&mut self, call: &Call, mut lent: Lent) -> Result<()> {
        self.admit(call)?;
        let [a, b, c] = call.views.0;
        let problem = &Problem::new(call.kind, (&a.layout, a.op), (&b.layout, b.op), &c.layout)?;
        self.perform(call, |engine, call, ready| {
            match level3::is_gram(engine, problem, call, ready.is_ok() && lent.is_none())? {
                Gram::No => engine.product(problem, call, ready, lent.as_deref_mut()),
                Gram::Whole(problem) => engine.product(&problem, call, ready, None),
                Gram::Halved => level3::gram(engine, call),
            }
        })
    }

    fn sum(&mut self, call: &Call) -> Result<()> {
        self.admit(call)?;
        check_sum(call)?;
        self.perform(call, Engine::sum)
    }

    /// Checks the global arguments, but for their shapes.
    pub(super) fn admit(&mut self, call: &Call) -> Result<()> {
        self.engine.transport.check_alive()?;
        if self.options.check_arguments {
            compare_arguments(&mut *self.engine.transport, call)?;
        }
        let (routine, ranks) = (call.routine, self.ranks());
        routine
            .inputs()
            .iter()
            .chain([&Operand::C])
            .try_for_each(|&x| call.views[x].layout.check_fits(routine.argument(x), ranks))
    }

    /// Runs `work` on a call whose global arguments have been checked, and shows it to the observer.
    /// `work` gets the call on column-major views, and the fault that this rank alone finds in them, if there is one.
    #[inline]
    pub(super) fn perform(
        &mut self,
        call: &Call,
        mut work: impl FnMut(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        stack::with_ample(|| match call.check(self.rank) {
            ready if call.is_column_major() => self.observed(call, ready, work),
            ready => self.perform_as_stored(call, ready, &mut work),
        })
    }

    #[inline]
    pub(super) fn observed(
        &mut self,
        call: &Call,
        ready: Result<()>,
        work: impl FnMut(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let engine = &mut self.engine;
        engine.meter.stats.calls += 1;
        let Some(observer) = &mut self.observer else { return engine.perform(call, ready, work) };
        let watch = observer.before(engine.stats(), &mut *engine.transport, call)?;
        let outcome = engine.perform(call, ready, work);
        let ending = (engine.stats(), engine.meter.take_events());
        observer.after(watch, ending, &mut *engine.transport, call, outcome)
    }
}

/// Checks that the shapes of a sum agree.
#[inline]
pub(super) fn check_sum(call: &Call) -> Result<()> {
    let [from, to] = [Operand::A, Operand::C].map(|x| call.views[x].shape());
    if from != to {
        return Err(Error::argument(
            "c",
            format!("C is {} x {}, but op(A) is {} x {}", to[0], to[1], from[0], from[1]),
        ));
    }
    Ok(())
}
