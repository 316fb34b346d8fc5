//! What runs products and sums: the transport, the memory, the back ends and the plans of one rank.
//!
//! [`Engine::run`] tells the whole story of a call. The engine trusts the global arguments, which the context has
//! checked. `ready` carries a fault that only this rank has found, so that the others need not hang.

#[cfg(not(feature = "cuda"))]
mod absent;
#[cfg(feature = "cuda")]
mod accelerator;
mod cache;
mod copies;
mod course;
mod executor;
mod forecast;
#[cfg(feature = "cuda")]
mod offload;
mod operation;
mod overlap;
mod performer;
mod pledge;
mod recorder;
mod repeats;
mod reserve;
mod usher;

#[cfg(not(feature = "cuda"))]
pub(crate) use absent::Accelerator;
#[cfg(feature = "cuda")]
pub(crate) use accelerator::Accelerator;
use course::{Course, Memos};
pub use forecast::Forecast;
pub(crate) use forecast::Forecaster;
pub(crate) use operation::{Operation, Room, Step};
pub(crate) use performer::{Performer, Wish};
use pledge::Pledge;
pub(crate) use recorder::Recorder;
pub(crate) use reserve::{HostMemory, Lent};
use reserve::{Need, Reserved};
#[cfg(test)]
pub(crate) use usher::Usher;

use crate::data::call::Call;
use crate::data::error::{Bytes, Error, Result};
use crate::planning::plan::{Machine, Plan, Problem};
use crate::system::backend::cpu::Cpu;
use crate::system::config::Options;
use crate::system::say;
use crate::system::stats::{Meter, Phase, Stats};
use crate::system::transport::Transport;
use executor::{Desk, Resources};

pub(crate) struct Engine {
    pub transport: Box<dyn Transport>,
    pub machine: Machine,
    pub cpu: Cpu,
    pub accelerator: Accelerator,
    pub meter: Meter,
    memory: HostMemory,
    memos: Memos,
    desk: Desk,
    logs: bool,
    pledge: Pledge,
}

impl Engine {
    /// `options` have been agreed between the ranks.
    pub fn new(
        transport: Box<dyn Transport>,
        machine: Machine,
        (cpu, accelerator, memory): (Cpu, Accelerator, HostMemory),
        options: &Options,
    ) -> Engine {
        Engine {
            logs: options.log && transport.rank() == 0,
            memory: memory.under(machine.budget.host, options.check_arguments),
            transport,
            machine,
            cpu,
            accelerator,
            meter: Meter::default(),
            memos: Memos::default(),
            desk: Desk::new(options.count_limit.unwrap_or(i32::MAX as usize)),
            pledge: Pledge::None,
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
    pub fn product(&mut self, problem: &Problem, call: &Call, ready: Result<()>, lent: Lent) -> Result<()> {
        self.run(call, Some(problem), ready, lent)
    }

    /// Collective: `c = alpha * a + beta * c`.
    pub fn sum(&mut self, call: &Call, ready: Result<()>) -> Result<()> {
        self.run(call, None, ready, None)
    }

    /// Collective: plans a call that has been checked, reserves its memory on all ranks, and runs it.
    fn run(&mut self, call: &Call, problem: Option<&Problem>, mut ready: Result<()>, mut lent: Lent) -> Result<()> {
        let mut device_cap = Some(usize::MAX);
        loop {
            let course = self.plan(call, problem, &ready, device_cap)?;
            self.meter.begin(course.is_small());
            match self.reserve(&Need::of(course.schedule(), call), &mut ready, &mut lent)? {
                Reserved::Memory { workspace, .. } => {
                    let is_offloaded = course.schedule().plan().is_some_and(Plan::is_for_gpus);
                    // SAFETY: the memory is reserved for this course, and `ready` tells whether the views passed their check.
                    let outcome = unsafe { self.execute(course, call, workspace, ready) };
                    return self.end_step(outcome, is_offloaded);
                }
                Reserved::NotOnGpus { cap } => device_cap = cap.map(|cap| cap.min(device_cap.unwrap_or(cap))),
            }
        }
    }

    /// Runs on this rank's GPU if the plan is for GPUs or an operand lies there, and otherwise on its cores.
    ///
    /// # Safety
    /// As for [`executor::run`]. For the GPU, its memory has been reserved too.
    #[inline]
    unsafe fn execute(&mut self, course: Course, call: &Call, workspace: *mut u8, ready: Result<()>) -> Result<()> {
        let schedule = course.schedule();
        let is_offloaded = schedule.plan().is_some_and(Plan::is_for_gpus);
        schedule.plan().filter(|_| self.logs).inspect(|plan| self.log(plan));
        let (transport, cpu, desk) = (&mut *self.transport, &mut self.cpu, &mut self.desk);
        let on_gpu = (is_offloaded || call.is_resident()).then_some(call);
        let outcome = self.accelerator.drive(&mut self.meter, on_gpu, ready, |gpu, meter, ready| {
            let gpu = gpu.map(|gpu| gpu as _);
            // SAFETY: the caller's promise.
            unsafe { executor::run(Resources { transport, cpu, gpu, meter, desk, workspace }, schedule, call, ready) }
        });
        if let Course::Stored(repeats, _) = course {
            self.memos.repeats = Some(repeats);
        }
        outcome
    }

    /// Collective if the step was offloaded or its routine has GPUs: a GPU may fail after its last message.
    #[inline]
    fn end_step(&mut self, outcome: Result<()>, is_offloaded: bool) -> Result<()> {
        if !is_offloaded && self.pledge.gpus().is_none() {
            return outcome;
        }
        // The rank that met the fault speaks, not those that only saw it fail.
        let cause = match outcome.clone() {
            Err(Error::PeerFailed) => Ok(()),
            Err(Error::Device(text)) => Err(Error::Device(format!("on rank {}, {text}", self.transport.rank()))),
            other => other,
        };
        self.agree(cause).and(outcome)
    }

    /// Collective: [`Transport::agree`], counted as waiting.
    pub fn agree<T>(&mut self, outcome: Result<T>) -> Result<T> {
        self.meter.enter(Some(Phase::Waiting));
        let agreed = self.transport.agree(outcome);
        self.meter.enter(None);
        agreed
    }

    /// Says which plan is about to run, and on what.
    #[cold]
    fn log(&self, plan: &Plan) {
        let (title, workspace, ranks) = (plan.title(), Bytes(plan.workspace_bytes() as u64), plan.ranks());
        let back_end = match (plan.is_for_gpus(), self.accelerator.in_use()) {
            (false, _) => format!("kernel {} on {} thread(s)", self.cpu.describe(), self.cpu.threads()),
            (true, Some(gpu)) => format!("cuBLAS on {gpu}"),
            (true, None) => format!("other ranks' GPUs, and here kernel {}", self.cpu.describe()),
        };
        say(format_args!("{title} on {ranks} rank(s): plan {}; workspace {workspace}; {back_end}", plan.recipe()));
    }

    pub fn stats(&self) -> Stats {
        let ((bytes_held, gpu_bytes_held), cache) = (self.held(), self.memos.cache.borrow());
        let (allocations, plans_made, plans_cached) = (self.memory.allocations(), cache.misses, cache.len());
        Stats { bytes_held, gpu_bytes_held, allocations, plans_made, plans_cached, ..self.meter.stats }
    }

    pub fn release(&mut self) {
        self.memory.release();
        self.accelerator.release();
        self.cpu.release();
        self.memos.cache.get_mut().clear();
        (self.memos.repeats, self.desk) = (None, Desk::new(self.desk.message_limit));
    }
}
