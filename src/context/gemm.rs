//! The product.

use std::mem::MaybeUninit;

use num_complex::Complex64;

use super::Context;
use super::cache::Key;
use super::call::Lent;
use crate::error::{Bytes, Result, say};
use crate::observe::Observer;
use crate::pipeline::Call;
use crate::plan::{ALIGN, Plan, Problem};
use crate::scalar::Scalar;
use crate::schedule::Schedule;
use crate::view::{MatMut, MatRef};

impl Context {
    /// Collective: `c = alpha * a * b + beta * c`, where `a` and `b` carry their own [`Op`](crate::Op).
    ///
    /// The three layouts are independent. With `beta = 0`, `c` is not read; with `alpha = 0`, `a` and `b` are not.
    ///
    /// # Errors
    /// Shapes that do not agree, and a lack of memory, give all ranks the same error before `c` changes.
    /// A bad raw view is reported on its own rank; ranks that needed its data get
    /// [`Error::PeerFailed`](crate::Error::PeerFailed), and none hangs.
    pub fn gemm<'a, 'b, 'c, T: Scalar>(
        &mut self,
        alpha: T,
        a: impl Into<MatRef<'a, T>>,
        b: impl Into<MatRef<'b, T>>,
        beta: T,
        c: impl Into<MatMut<'c, T>>,
    ) -> Result<()> {
        let (a, b, c) = (a.into(), b.into(), c.into());
        self.product(
            &Call { kind: T::KIND, alpha: alpha.widen(), beta: beta.widen(), views: [&a.view, &b.view, &c.view] },
            None,
        )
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
        let (a, b, c) = (a.into(), b.into(), c.into());
        self.product(
            &Call { kind: T::KIND, alpha: alpha.widen(), beta: beta.widen(), views: [&a.view, &b.view, &c.view] },
            Some(workspace),
        )
    }

    /// The plan that this context uses for a product on the CPU. This is local.
    pub fn plan(&self, problem: &Problem) -> Result<Plan> {
        self.planner.plan(problem)
    }

    /// The size of the workspace that [`Context::gemm_with_workspace`] needs. This is local, and the same on all ranks.
    pub fn workspace_bytes(&self, problem: &Problem) -> Result<usize> {
        let bytes = if problem.sizes().contains(&0) { 0 } else { self.plan(problem)?.workspace_bytes() };
        Ok(if bytes == 0 { 0 } else { bytes + ALIGN })
    }

    fn product(&mut self, call: &Call, lent: Lent) -> Result<()> {
        self.transport.check_alive()?;
        if self.options.check_arguments {
            self.compare_arguments("gemm", call)?;
        }
        let [a, b, c] = call.views;
        let problem = Problem::new(call.kind, (&a.layout, a.op), (&b.layout, b.op), &c.layout)?;
        problem.check_fits(self.ranks())?;
        self.meter.stats.calls += 1;
        if self.observer.is_some() {
            Observer::watch(self, problem, call, lent)
        } else {
            self.multiply(problem, call, lent)
        }
    }

    /// Runs a product whose global arguments have been checked.
    pub(crate) fn multiply(&mut self, problem: Problem, call: &Call, mut lent: Lent) -> Result<()> {
        if let Some(outcome) = self.scale_only(call, call.alpha == Complex64::ZERO || problem.sizes()[2] == 0) {
            return outcome;
        }
        if let Some(outcome) = self.offload(&problem, call, &mut lent) {
            return outcome;
        }
        let schedule = self.schedule(Key::Product { problem, budget: self.planner.budget, device: None })?;
        self.log(&schedule, || format!("kernel {} on {} thread(s)", self.kernel(), self.cpu.threads()));
        self.run(&schedule, call, lent)
    }

    /// If logging is on, says which plan is about to run, and on what.
    pub(super) fn log(&self, schedule: &Schedule, engine: impl FnOnce() -> String) {
        if let Some(plan) = schedule.plan().filter(|_| self.options.log && self.rank() == 0) {
            let (title, workspace) = (plan.title(), Bytes(plan.workspace_bytes() as u64));
            say(format_args!(
                "{title} on {} rank(s): plan {}; workspace {workspace}; {}",
                self.ranks(),
                plan.recipe(),
                engine()
            ));
        }
    }
}
