//! What the drivers of level 3 ask for. The engine does it, a [forecast](super::forecast) counts it, and a
//! [recorder](super::recorder) takes it down. The provided methods are those of a performer that does nothing itself.

use super::operation::{Listing, Room};
use super::{Engine, Resources, executor};
use crate::data::call::Call;
use crate::data::error::Result;
use crate::data::scalar::Kind;
use crate::data::view::View;
use crate::planning::plan::{Machine, Problem};
use crate::system::backend::cpu::Cpu;
use crate::system::stats::Phase;

/// The bytes that a routine reserves before it changes anything.
#[derive(Clone, Copy)]
pub(crate) struct Wish {
    /// For its temporary matrices, and for the schedules of its steps.
    pub scratch: usize,
    pub workspace: usize,
    /// The most that it can use of a GPU.
    pub device: usize,
    /// After a fault, a rank can still take its part in all messages. So if the routine is small, it needs no agreement.
    pub can_go_on: bool,
}

/// Runs a routine with its scratch memory. If the ranks have not agreed that all are ready, it gets this rank's fate.
pub(crate) type Body<'a> = &'a mut dyn FnMut(&mut dyn Performer, *mut u8, Option<Result<()>>) -> Result<()>;

/// All that is done is collective. `ready` is this rank's own fault, if it has one.
pub(crate) trait Performer {
    fn machine(&self) -> &Machine;

    fn rank(&self) -> usize;

    /// If the routine has GPUs, the memory that every rank has on one. It is free while no product or sum runs.
    fn gpu_memory(&self) -> Option<(*mut u8, usize)>;

    /// Whether a product of these sizes would go to the GPUs.
    fn offloads(&self, _kind: Kind, _sizes: [usize; 3]) -> bool {
        self.gpu_memory().is_some()
    }

    /// Of a loop over panels, a sample of this many turns stands for all.
    fn most_turns(&self) -> usize {
        usize::MAX
    }

    /// Whether there is memory behind the addresses that it gives.
    fn is_real(&self) -> bool {
        false
    }

    /// Reserves the host's memory, and runs `body`, whose steps are planned for the workspace.
    fn with_scratch(&mut self, wish: Wish, ready: Result<()>, body: Body) -> Result<()>;

    /// A product, or without a `problem` a sum.
    fn operate(&mut self, call: &Call, problem: Option<&Problem>, ready: Result<()>) -> Result<()>;

    /// The operations that `list` gives, as a part of `call`. Returns what a kernel that failed has given.
    fn program(&mut self, on: (&Room, &Call), ready: Result<()>, list: Listing) -> Result<Option<usize>>;

    /// A kernel for the cores, in which the busiest rank does `terms` multiply-adds. It gets this rank's part of `view`,
    /// which has passed its check, in host memory.
    fn locally(&mut self, on: (Kind, &View), terms: f64, kernel: &mut dyn FnMut(&mut Cpu, &View)) -> Result<()>;

    /// Replaces each value by its maximum over the ranks.
    fn max(&mut self, _values: &mut [u64]) -> Result<()> {
        Ok(())
    }

    /// Gives all ranks the error of the lowest that has one.
    fn agree(&mut self, outcome: Result<()>) -> Result<()> {
        outcome
    }
}

impl Performer for Engine {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn rank(&self) -> usize {
        self.transport.rank()
    }

    fn gpu_memory(&self) -> Option<(*mut u8, usize)> {
        self.pledge.gpus().map(|gpus| (gpus.start, gpus.common))
    }

    fn offloads(&self, kind: Kind, sizes: [usize; 3]) -> bool {
        self.may_offload(kind, sizes)
    }

    fn is_real(&self) -> bool {
        true
    }

    fn with_scratch(&mut self, wish: Wish, ready: Result<()>, body: Body) -> Result<()> {
        self.run_driver(wish, ready, body)
    }

    fn operate(&mut self, call: &Call, problem: Option<&Problem>, ready: Result<()>) -> Result<()> {
        self.run(call, problem, ready, None)
    }

    fn program(&mut self, (room, call): (&Room, &Call), ready: Result<()>, list: Listing) -> Result<Option<usize>> {
        self.meter.begin(false);
        let (workspace, has_gpus, mut failure) = (self.reserved_workspace(room.bytes)?, room.machine.has_gpus(), None);
        let (transport, cpu, desk) = (&mut *self.transport, &mut self.cpu, &mut self.desk);
        self.accelerator.prepare_program(workspace);
        let outcome = self.accelerator.drive(&mut self.meter, has_gpus.then_some(call), ready, |gpu, meter, ready| {
            let on = Resources { transport, cpu, gpu: gpu.map(|gpu| gpu as _), meter, desk, workspace };
            // SAFETY: the workspace has the room's size, and `ready` tells whether the views passed their check.
            unsafe { executor::program::run(on, (room, call), ready, list).map(|found| failure = found) }
        });
        self.end_step(outcome, has_gpus).map(|()| failure)
    }

    fn locally(&mut self, (kind, view): (Kind, &View), _: f64, kernel: &mut dyn FnMut(&mut Cpu, &View)) -> Result<()> {
        let mut compute = |engine: &mut Engine, view: &View| {
            engine.meter.enter(Some(Phase::Computing));
            kernel(&mut engine.cpu, view);
            engine.meter.enter(None);
        };
        if !view.is_resident() {
            compute(self, view);
            return self.end_step(Ok(()), false);
        }
        let outcome = self.host_copy(kind, view).and_then(|(copy, _memory)| {
            compute(self, &copy);
            self.copy_locally(kind, &copy, view)
        });
        self.end_step(outcome, false)
    }

    fn max(&mut self, values: &mut [u64]) -> Result<()> {
        self.transport.max(values)
    }

    fn agree(&mut self, outcome: Result<()>) -> Result<()> {
        Engine::agree(self, outcome)
    }
}
