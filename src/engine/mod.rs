//! What runs products and sums: the transport, the memory, the back ends and the plans of one rank.
//!
//! Each call is planned, gets its memory reserved, and is run. The engine trusts the global arguments, which the
//! context has checked. `ready` carries a fault that only this rank has found, so that the others need not hang.

#[cfg(not(feature = "cuda"))]
mod absent;
#[cfg(feature = "cuda")]
mod accelerator;
mod cache;
#[cfg(feature = "cuda")]
mod offload;
mod overlap;
mod rehearsal;
mod repeats;
mod reserve;

use std::cell::RefCell;
use std::rc::Rc;

#[cfg(not(feature = "cuda"))]
pub(crate) use absent::Accelerator;
#[cfg(feature = "cuda")]
pub(crate) use accelerator::Accelerator;
use cache::Cache;
use num_complex::Complex64;
pub use rehearsal::Forecast;
use repeats::{Key, Repeats};
pub(crate) use reserve::Lent;

use crate::backend::cpu::Cpu;
use crate::backend::{Backend, Memory};
use crate::call::Call;
use crate::config::Options;
use crate::dims::Operand;
use crate::error::{Bytes, Result, say};
use crate::executor::{self, Resources};
use crate::index::Span;
use crate::memory::{Pool, RESERVE};
use crate::pack::{Move, Numbering};
use crate::plan::{Budget, Machine, Plan, Problem, Transfer};
use crate::scalar::Op;
use crate::schedule::{Local, Schedule, Storage, Window};
use crate::stats::{Meter, Phase, Stats};
use crate::transport::Transport;

/// A sum of fewer elements for each rank is over too soon to be timed.
const TIMED_ELEMENTS: usize = 1 << 17;

pub(crate) struct Engine {
    pub transport: Box<dyn Transport>,
    pub machine: Machine,
    pub cpu: Cpu,
    pub accelerator: Accelerator,
    pub meter: Meter,
    /// The workspace, and the temporary matrices of level 3.
    pool: Pool,
    scratch: Pool,
    /// A driver is using the scratch memory now.
    lending: bool,
    /// The host memory that a product may hold: the budget, less what a driver is using.
    limit: usize,
    /// The workspace that every rank is known to have, so that a call within it needs no agreement.
    assured: usize,
    /// The bytes that a rank was refused, if the ranks have agreed on that before the call wrote anything.
    refused: Option<usize>,
    /// Every call is agreed on, whatever its size.
    wary: bool,
    logs: bool,
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    has_offloaded: bool,
    message_limit: usize,
    cache: RefCell<Cache>,
    repeats: Option<Box<Repeats>>,
    storage: Storage,
    window: Window,
    /// In a dry run, calls are counted here and not done.
    rehearsal: Option<Box<rehearsal::Rehearsal>>,
}

impl Engine {
    /// `options` have been agreed between the ranks.
    pub fn new(
        transport: Box<dyn Transport>,
        machine: Machine,
        (cpu, accelerator, [pool, scratch]): (Cpu, Accelerator, [Pool; 2]),
        options: &Options,
    ) -> Engine {
        Engine {
            logs: options.log && transport.rank() == 0,
            has_offloaded: false,
            limit: machine.budget.host,
            transport,
            machine,
            cpu,
            accelerator,
            meter: Meter::default(),
            pool,
            scratch,
            lending: false,
            assured: RESERVE,
            refused: None,
            wary: options.check_arguments,
            message_limit: options.count_limit.unwrap_or(i32::MAX as usize),
            cache: RefCell::new(Cache::new()),
            repeats: None,
            storage: Storage::default(),
            window: Window::default(),
            rehearsal: None,
        }
    }

    /// Collective: one call of the public API. `work` does it, in one or many products and sums.
    #[inline]
    pub fn perform(
        &mut self,
        call: &Call,
        ready: Result<()>,
        mut work: impl FnMut(&mut Engine, &Call, Result<()>) -> Result<()>,
    ) -> Result<()> {
        let outcome = self.with_private_inputs(call, ready, |engine, call, ready| {
            engine.in_the_memory_there_is(|engine| work(engine, call, ready.clone()))
        });
        self.accelerator.end_call();
        outcome
    }

    /// Collective: `c = alpha * a * b + beta * c`.
    pub fn product(&mut self, problem: &Problem, call: &Call, ready: Result<()>, mut lent: Lent) -> Result<()> {
        if self.rehearsal.is_some() {
            return self.rehearse_product(problem, call);
        }
        if call.inputs().is_empty() {
            return ready.and_then(|()| self.scale(call));
        }
        if let Some(outcome) = self.offload(problem, call, &ready, &mut lent) {
            return outcome;
        }
        let key = self.key(call, &ready, true);
        if let Some(outcome) = self.repeat(key.as_ref(), call, &mut lent) {
            return outcome;
        }
        match &self.machine.plan_by_formula(problem) {
            Some(plan) => {
                self.note(key.filter(|_| plan.is_small), call, Schedule::Product(plan));
                self.run(Schedule::Product(plan), plan.is_small, call, ready, &mut lent)
            }
            None => {
                let plan = self.search(problem, self.machine.budget)?;
                self.run(Schedule::Product(&plan), false, call, ready, &mut lent)
            }
        }
    }

    /// Collective: `c = alpha * a + beta * c`.
    pub fn sum(&mut self, call: &Call, ready: Result<()>) -> Result<()> {
        if self.rehearsal.is_some() {
            return self.rehearse_sum(call);
        }
        if call.inputs().is_empty() {
            return ready.and_then(|()| self.scale(call));
        }
        let (a, c) = (call.views[Operand::A], call.views[Operand::C]);
        let small = c.shape()[0].saturating_mul(c.shape()[1]) < TIMED_ELEMENTS * self.machine.ranks();
        if small
            && ready.is_ok()
            && !self.wary
            && let Some(outcome) = self.add_in_place(call)
        {
            return outcome;
        }
        let key = self.key(call, &ready, false).filter(|_| small);
        if let Some(outcome) = self.repeat(key.as_ref(), call, &mut None) {
            return outcome;
        }
        let machine = self.machine.clone();
        let transfer = Transfer::new(&machine, call.kind, (&a.layout, a.op), &c.layout, call.triangle)?;
        self.note(key, call, Schedule::Transfer(&transfer, &machine));
        self.run(Schedule::Transfer(&transfer, &machine), small, call, ready, &mut None)
    }

    /// A sum of two arrays that this rank holds alike in host memory needs no schedule. Otherwise `None`.
    #[inline]
    fn add_in_place(&mut self, call: &Call) -> Option<Result<()>> {
        let (a, c) = (call.views[Operand::A], call.views[Operand::C]);
        let (&[from], &[to]) = (&a.arrays[..], &c.arrays[..]) else { return None };
        if a.op != Op::Plain || call.triangle.is_some() || call.is_resident() || a.layout != c.layout {
            return None;
        }
        let [rows, cols] = c.layout.cell_shape(c.layout.first_cell(c.rank)?);
        let (rows, cols) = ([Span::run(0, 0, rows)], [Span::run(0, 0, cols)]);
        let copy = Move::copy(call.kind, [&rows, &cols], (from, Numbering::Local), (to, Numbering::Local));
        self.meter.begin(true);
        self.meter.enter(Some(Phase::Packing));
        // SAFETY: the views are sound, and an input that overlapped the output has been copied.
        unsafe { Move { alpha: call.alpha, beta: call.beta, ..copy }.run(0..usize::MAX) };
        self.meter.enter(None);
        Some(Ok(()))
    }

    #[inline]
    fn key(&self, call: &Call, ready: &Result<()>, is_product: bool) -> Option<Key> {
        (ready.is_ok() && self.machine.recipe.is_none())
            .then(|| Key::new(call, is_product, self.machine.budget.host))?
    }

    /// Runs a call from its script, if it has one.
    #[inline]
    fn repeat(&mut self, key: Option<&Key>, call: &Call, lent: &mut Lent) -> Option<Result<()>> {
        let (key, repeats) = (key?, self.repeats.take()?);
        let outcome = repeats.find(key, call).map(|script| self.run(script, true, call, Ok(()), lent));
        self.repeats = Some(repeats);
        outcome
    }

    #[inline]
    fn note(&mut self, key: Option<Key>, call: &Call, schedule: Schedule) {
        let Some(key) = key else { return };
        let stride = &executor::strides(schedule, call, true);
        let local = Local { rank: call.views[Operand::C].rank, message_limit: self.message_limit, stride };
        // Without memory for scripts, each call works its steps out anew.
        self.repeats = self.repeats.take().or_else(Repeats::new);
        if let Some(repeats) = &mut self.repeats {
            repeats.note(key, call, schedule, (local, &mut self.storage));
        }
    }

    /// The plan of a product on the CPU.
    pub fn plan(&self, problem: &Problem) -> Result<Rc<Plan>> {
        self.machine
            .plan_by_formula(problem)
            .map_or_else(|| self.cached(problem, self.machine.budget), |plan| Ok(Rc::new(plan)))
    }

    fn cached(&self, problem: &Problem, budget: Budget) -> Result<Rc<Plan>> {
        self.cache.borrow_mut().get_or_make(problem, (budget, self.machine.recipe.is_some()), || {
            Machine { budget, ..self.machine.clone() }.plan(problem)
        })
    }

    fn search(&mut self, problem: &Problem, budget: Budget) -> Result<Rc<Plan>> {
        self.meter.begin(false);
        self.meter.enter(Some(Phase::Planning));
        let plan = self.cached(problem, budget);
        self.meter.enter(None);
        plan
    }

    /// Reserves memory, makes sure that all ranks have it, and runs a schedule that was made for the CPU.
    /// A rank whose operands lie in GPU memory does its share there.
    fn run(
        &mut self,
        schedule: Schedule,
        small: bool,
        call: &Call,
        mut ready: Result<()>,
        lent: &mut Lent,
    ) -> Result<()> {
        self.meter.begin(small);
        self.log(schedule, |engine| format!("kernel {} on {} thread(s)", engine.cpu.describe(), engine.cpu.threads()));
        let (needed, on_gpu) = (schedule.workspace_bytes(), call.is_resident());
        // The kernel comes first, since a smaller workspace costs less time than a kernel without its buffer.
        if schedule.plan().is_some() && !on_gpu {
            self.cpu.warm_up();
        }
        let mut workspace = self.reserve(needed, lent);
        if on_gpu && ready.is_ok() {
            ready = self.accelerator.reserve_for_resident(call, schedule.plan());
        }
        if let Err(fault) = &workspace {
            ready = ready.and(Err(fault.clone()));
        }
        if needed > self.assured || self.wary {
            self.agree(ready.clone()).inspect_err(|error| self.note_refusal(error))?;
        } else if workspace.is_err() {
            // A small call has no agreement. A rank with a fault still runs it, so that the others do not hang.
            workspace = self.reserve(needed, &mut None);
        }
        // SAFETY: the workspace has the size needed, and `ready` tells whether the views passed their check.
        unsafe { self.execute(schedule, call, workspace?, on_gpu, ready) }
    }

    /// Runs a schedule: on this rank's GPU if `on_gpu` is set and it has one.
    ///
    /// # Safety
    /// As for [`executor::run`]. For the GPU, its memory has been reserved too.
    unsafe fn execute(
        &mut self,
        schedule: Schedule,
        call: &Call,
        workspace: *mut u8,
        on_gpu: bool,
        ready: Result<()>,
    ) -> Result<()> {
        self.note_peak();
        let (transport, writing) = (&mut *self.transport, (&mut self.storage, self.message_limit));
        let window = &mut self.window;
        self.accelerator.drive(
            &mut self.cpu,
            &mut self.meter,
            on_gpu.then_some(call),
            ready,
            |backend, meter, ready| {
                // SAFETY: the caller's promise.
                unsafe {
                    executor::run(
                        Resources { transport, backend, meter, window, workspace },
                        schedule,
                        call,
                        ready,
                        writing,
                    )
                }
            },
        )
    }

    /// Runs `body`, which sends nothing, on the back end that can reach the call's operands.
    fn locally(&mut self, call: &Call, body: impl FnOnce(&mut dyn Backend) -> Result<()>) -> Result<()> {
        let on_gpu = call.is_resident().then_some(call);
        on_gpu.map_or(Ok(()), |call| self.accelerator.reserve_for_resident(call, None))?;
        self.accelerator.drive(&mut self.cpu, &mut self.meter, on_gpu, Ok(()), |backend, _, ready| {
            ready.and_then(|()| body(backend)).and(backend.finish())
        })
    }

    /// `c = beta * c`, for a call whose views have passed their check.
    fn scale(&mut self, call: &Call) -> Result<()> {
        let c = call.views[Operand::C];
        if call.beta == Complex64::ONE {
            return Ok(());
        }
        self.locally(call, |backend| {
            c.blocks().try_for_each(|(cell, array)| {
                let stairs = call.triangle.map(|triangle| c.layout.stairs(triangle, cell, [0, 0]));
                // SAFETY: the view is sound, and its maker answers for the memory.
                unsafe {
                    backend.scale_within(
                        call.kind,
                        (array, Memory::Caller(c.location)),
                        c.layout.cell_shape(cell),
                        stairs,
                        call.beta,
                    )
                }
            })
        })
    }

    /// Runs a local kernel, counted as computing.
    pub fn compute<T>(&mut self, kernel: impl FnOnce(&mut Cpu) -> T) -> T {
        self.meter.enter(Some(Phase::Computing));
        let outcome = kernel(&mut self.cpu);
        self.meter.enter(None);
        outcome
    }

    /// Collective: [`Transport::agree`], counted as waiting.
    pub fn agree<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.meter.enter(Some(Phase::Waiting));
        let agreed = self.transport.agree(outcome);
        self.meter.enter(None);
        agreed
    }

    /// If logging is on, says which plan is about to run, and on what.
    fn log(&self, schedule: Schedule, back_end: impl FnOnce(&Engine) -> String) {
        if let Some(plan) = schedule.plan().filter(|_| self.logs) {
            let (title, workspace, ranks) = (plan.title(), Bytes(plan.workspace_bytes() as u64), plan.ranks());
            say(format_args!(
                "{title} on {ranks} rank(s): plan {}; workspace {workspace}; {}",
                plan.recipe(),
                back_end(self)
            ));
        }
    }

    pub fn stats(&self) -> Stats {
        let ((bytes_held, gpu_bytes_held), cache) = (self.held(), self.cache.borrow());
        let (allocations, plans_made, plans_cached) =
            (self.pool.allocations + self.scratch.allocations, cache.misses, cache.len());
        Stats { bytes_held, gpu_bytes_held, allocations, plans_made, plans_cached, ..self.meter.stats }
    }

    pub fn release(&mut self) {
        self.pool.release();
        self.scratch.release();
        self.accelerator.release();
        self.cpu.release();
        self.cache.get_mut().clear();
        (self.repeats, self.storage, self.window) = Default::default();
    }
}
