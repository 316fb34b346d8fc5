//! Runs a program: many operations in one window.

use std::cell::Cell;
use std::rc::Rc;

use num_complex::Complex64;

use super::arrays::Arrays;
use super::courier::Courier;
use super::local::{Hands, Setting};
use super::{Desk, Executor, Resources};
use crate::data::call::Call;
use crate::data::error::Result;
use crate::data::pack;
use crate::data::scalar::Kind;
use crate::engine::operation::{Listing, Operation, Room, Step};
use crate::engine::usher::Usher;
use crate::planning::plan::{Arena, Site};
use crate::planning::schedule::{PROGRAM_BUFFERS, Paced, Queue, Runner, Seat, Sink, Storage, Tables, Task, Window};
use crate::system::backend::Order;
use crate::system::backend::cpu::Block;
use crate::system::stats::Phase;

/// The operations that are under way, with their tables. The tables' memory is used again by the next program.
#[derive(Default)]
pub(super) struct Seats([(Option<Rc<Operation>>, Storage); Seat::COUNT as usize]);

struct Crew<'a> {
    executor: Executor<'a>,
    kind: Kind,
    /// Where the corner starts in the workspace.
    corner: usize,
    seats: &'a mut Seats,
    /// The seat whose tasks are being written. Its tables are the writer's.
    writing: Option<u8>,
    failure: Option<usize>,
}

impl Crew<'_> {
    /// Says whether the task has ended; if not, the GPU has it.
    ///
    /// # Safety
    /// As for [`run`], and the task is ready.
    unsafe fn work(&mut self, task: &Task, tables: &Tables) -> bool {
        let ((operation, storage), executor) = (&self.seats.0[usize::from(task.seat)], &mut self.executor);
        let operation @ Operation { step, a, c, .. } = operation.as_deref().expect("a task has an operation");
        match step {
            Step::Apply(..) if self.failure.is_some() && !operation.is_offloaded() => {
                // SAFETY: the caller's promise.
                Block::of(self.kind, c)
                    .for_each(|it| unsafe { pack::scale(it.kind, it.array, it.shape, Complex64::ZERO) })
            }
            Step::Update { .. } | Step::Apply(..) | Step::Local { .. } if self.failure.is_some() => {}
            Step::Sum { .. } | Step::Update { .. } => {
                let (call, setting) = (operation.call(self.kind), Setting::Program { corner: self.corner });
                let hands = Hands { arrays: executor.courier.arrays.of(&call), setting, rank: executor.courier.rank };
                let tables = if self.writing == Some(task.seat) { tables } else { storage.tables() };
                // SAFETY: the caller's promise.
                return unsafe { executor.work(hands, task, tables) };
            }
            &Step::Apply(apply, triangle) => {
                let [t, b] = [a, c].map(|view| Block::of(self.kind, view).next().expect("this rank has a part"));
                if operation.is_offloaded() {
                    let order = Order::Apply(apply, (t, triangle), b);
                    // SAFETY: as above.
                    return executor.with_gpu(|gpu, host| unsafe { gpu.start(task, &order, host) }).is_none();
                }
                executor.courier.meter.enter(Some(Phase::Computing));
                // SAFETY: as above.
                unsafe { executor.cpu.apply(apply, (t, triangle), b) };
            }
            Step::Local { kernel, .. } => {
                executor.courier.meter.enter(Some(Phase::Computing));
                self.failure = kernel(executor.cpu, c);
            }
        }
        true
    }

    /// Where an operation's operands lie, if this rank uses a GPU.
    fn arena(&mut self, operation: &Operation) -> Option<Arena> {
        let gpu = self.executor.gpu.as_ref()?;
        let (site, places) = (gpu.arena().0.site, gpu.places(&operation.call(self.kind)));
        let operands = places.map_err(|error| self.executor.fail(error)).ok()?;
        Some(Arena::empty(Site { operands, ..site }))
    }
}

impl Runner for Crew<'_> {
    fn window(&mut self) -> &mut Window {
        self.executor.courier.window
    }

    fn start(&mut self, task: &Task, tables: &Tables) {
        if self.executor.courier.start(task) {
            return;
        }
        self.executor.courier.busy = Some(task.queue);
        // SAFETY: the promise made to `run`; and the window has made sure that no other task uses this memory.
        let has_ended = self.executor.courier.outcome.is_err() || unsafe { self.work(task, tables) };
        let courier = &mut self.executor.courier;
        courier.busy = None;
        if has_ended {
            courier.release(task);
        }
        if task.queue == Queue::Products {
            courier.meter.enter(Some(Phase::Waiting));
            courier.poll();
        }
    }

    fn wait(&mut self) {
        self.executor.wait();
    }
}

fn admit(operation: Operation, usher: &mut Usher, paced: &mut Paced<Crew>) -> Result<()> {
    let Some(seat) = usher.next_seat(&operation) else { return Ok(()) };
    let (operation, none) = (Rc::new(operation), Tables::default());
    while !Seat::buffers(seat).iter().all(|&buffer| paced.runner.window().is_idle(buffer)) {
        paced.advance(&none);
    }
    let crew = &mut paced.runner;
    crew.executor.courier.meter.enter(Some(Phase::Planning));
    let ticket = usher.seat(&operation, |buffer| !crew.executor.courier.window.is_idle(buffer));
    let (arena, own) = (crew.arena(&operation), usize::from(seat));
    let (_, mut storage) = std::mem::replace(&mut crew.seats.0[own], (Some(operation.clone()), Storage::default()));
    crew.writing = Some(seat);
    operation.c.arrays.iter().for_each(|array| crew.executor.courier.targets[own].set(array.ptr));
    let outcome = usher.write((&operation, arena.as_ref()), &ticket, &mut storage, paced);
    (paced.runner.seats.0[own].1, paced.runner.writing) = (storage, None);
    paced.pause(usize::MAX, &none);
    outcome
}

/// Runs the operations that `list` gives, and returns the number of the kernel that failed, if one did.
///
/// # Safety
/// The workspace has the room's bytes. Unless `ready` is an error, all views are sound, and if any lies on a GPU, that
/// has been pledged.
pub(crate) unsafe fn run(
    on: Resources,
    (room, call): (&Room, &Call),
    ready: Result<()>,
    list: Listing,
) -> Result<Option<usize>> {
    let Desk { window, message_limit, seats, .. } = on.desk;
    // Other ranks wait for a panel, so its receives are never put off.
    window.receives_last = false;
    let mut usher = Usher::new(room, call.kind, on.transport.rank(), *message_limit);
    let targets: [_; Seat::COUNT as usize] = std::array::from_fn(|_| Cell::new(std::ptr::null_mut()));
    let mut courier =
        Courier::new((on.transport, on.meter, window), Arrays::new(call, (on.workspace, room.bytes), None), ready);
    courier.targets = &targets;
    let executor = Executor { courier, cpu: on.cpu, gpu: on.gpu.map(|gpu| gpu as _), plan: None };
    let (seats, corner) = (&mut **seats.get_or_insert_default(), room.stride * PROGRAM_BUFFERS);
    let runner = Crew { executor, kind: call.kind, corner, seats, writing: None, failure: None };
    let mut paced = Paced { runner, capacity: room.window_tasks() };
    let planned = list(&mut |operation| admit(operation, &mut usher, &mut paced));
    paced.flush(&Tables::default());
    let crew = &mut paced.runner;
    let outcome = crew.executor.finish();
    crew.seats.0.iter_mut().for_each(|seat| seat.0 = None);
    outcome.and(planned).map(|()| crew.failure)
}
