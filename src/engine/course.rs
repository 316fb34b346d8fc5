//! Finds the plan of a product or a sum. There are several kinds, and each gives a schedule.

use std::rc::Rc;

use super::Engine;
use super::cache::PlanCache;
use super::repeats::{CallKey, Repeats};
use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::Result;
use crate::data::layout::Layout;
use crate::engine::executor;
use crate::planning::plan::{Budget, Plan, Problem, Transfer};
use crate::planning::schedule::{Local, Schedule};
use crate::system::stats::Phase;

/// How a call will run.
#[allow(clippy::large_enum_variant, reason = "a tiny call must not allocate")]
pub(super) enum Course<'a> {
    /// There is no term in alpha, so C, which has this layout, is only scaled.
    Scale(&'a Layout),
    /// The call has come before, and its tasks were stored under this number. The store is lent for the call.
    Stored(Box<Repeats>, usize),
    Formula(Plan),
    /// For the cores or for the GPUs, as its budget says.
    Searched(Rc<Plan>),
    Transfer(Transfer<'a>),
}

impl Course<'_> {
    #[inline]
    pub fn schedule(&self) -> Schedule<'_> {
        match self {
            Course::Scale(layout) => Schedule::Scale(layout),
            Course::Stored(repeats, entry) => repeats.schedule(*entry),
            Course::Formula(plan) => Schedule::Product(plan),
            Course::Searched(plan) => Schedule::Product(plan),
            Course::Transfer(transfer) => Schedule::Transfer(transfer),
        }
    }

    /// The call is over too soon to be worth a look at the clock, and soon enough to be worth storing.
    #[inline]
    pub fn is_small(&self) -> bool {
        match self {
            Course::Scale(_) | Course::Stored(..) => true,
            Course::Formula(plan) => plan.is_small,
            Course::Searched(_) => false,
            Course::Transfer(transfer) => transfer.is_small,
        }
    }
}

/// The plans and the tasks that an engine remembers.
#[derive(Default)]
pub(super) struct Memos {
    pub cache: std::cell::RefCell<PlanCache>,
    pub repeats: Option<Box<Repeats>>,
}

impl Engine {
    /// The plan of a product, or without a `problem` that of a sum. It is collective if the product may go to GPUs,
    /// of whose memory it then takes at most `device_cap`.
    #[inline]
    pub(super) fn plan<'a>(
        &mut self,
        call: &Call<'a>,
        problem: Option<&Problem>,
        ready: &Result<()>,
        device_cap: Option<usize>,
    ) -> Result<Course<'a>> {
        if call.inputs().is_empty() {
            return Ok(Course::Scale(&call.views[Operand::C].layout));
        }
        if let Some((problem, cap)) = problem.zip(device_cap)
            && let Some(plan) = self.plan_for_gpus(problem, call, ready, cap)?
        {
            return Ok(Course::Searched(plan));
        }
        let can_store = ready.is_ok() && self.machine.recipe.is_none();
        let key = can_store.then(|| CallKey::new(call, problem.is_some(), self.machine.budget.host)).flatten();
        let stored = key.as_ref().zip(self.memos.repeats.as_ref()).and_then(|(key, repeats)| repeats.find(key, call));
        if let Some(entry) = stored
            && let Some(repeats) = self.memos.repeats.take()
        {
            return Ok(Course::Stored(repeats, entry));
        }
        self.plan_anew(call, problem, key)
    }

    /// The plan of a call on the cores whose tasks are not stored. With a `key`, they may be from now on.
    #[inline(never)]
    fn plan_anew<'a>(
        &mut self,
        call: &Call<'a>,
        problem: Option<&Problem>,
        key: Option<CallKey>,
    ) -> Result<Course<'a>> {
        let [a, _, c] = call.views.0;
        let course = match problem {
            None => {
                Course::Transfer(Transfer::new(&self.machine, call.kind, (&a.layout, a.op), &c.layout, call.triangle)?)
            }
            Some(problem) => match self.machine.plan_by_formula(problem) {
                Some(plan) => Course::Formula(plan),
                None => Course::Searched(self.search(problem, self.machine.budget)?),
            },
        };
        if let Some(key) = key.filter(|_| course.is_small()) {
            self.remember(key, call, course.schedule());
        }
        Ok(course)
    }

    #[inline]
    fn remember(&mut self, key: CallKey, call: &Call, schedule: Schedule) {
        let stride = &executor::strides(schedule, call, true);
        let local =
            Local { rank: call.views[Operand::C].rank, message_limit: self.desk.message_limit, stride, arena: None };
        // Without memory for scripts, each call works its tasks out anew.
        self.memos.repeats = self.memos.repeats.take().or_else(Repeats::new);
        if let Some(repeats) = &mut self.memos.repeats {
            repeats.note(key, call, schedule, (local, &mut self.desk.storage));
        }
    }

    /// The plan of a product on the CPU.
    pub fn plan_for_cores(&self, problem: &Problem) -> Result<Rc<Plan>> {
        let by_formula = self.machine.plan_by_formula(problem);
        by_formula.map_or_else(|| self.cached(problem, self.machine.budget), |plan| Ok(Rc::new(plan)))
    }

    fn cached(&self, problem: &Problem, budget: Budget) -> Result<Rc<Plan>> {
        self.memos.cache.borrow_mut().get_or_make(problem, (budget, self.machine.recipe.is_some()), || {
            crate::planning::plan::Machine { budget, ..self.machine.clone() }.plan(problem)
        })
    }

    pub(super) fn search(&mut self, problem: &Problem, budget: Budget) -> Result<Rc<Plan>> {
        self.meter.begin(false);
        self.meter.enter(Some(Phase::Planning));
        let plan = self.cached(problem, budget);
        self.meter.enter(None);
        plan
    }
}
