//! Runs a schedule on real memory: it holds a window of the schedule's tasks, and starts whichever is ready.
//!
//! Transfers and a GPU's tasks run beside everything else. Of the other tasks one runs at a time, and while a long one
//! does, the back end lets the [`Courier`] end transfers and start those that have become ready. When none is ready,
//! the rank stages for its GPU.
//!
//! A rank that has failed goes on to the end of its schedule, but computes nothing and sends empty
//! messages. Ranks that receive one fail in turn. So no rank hangs, and none takes bad data for good.

mod arrays;
mod courier;
mod local;
pub(crate) mod program;
mod staircase;

use arrays::Arrays;
use courier::Courier;
use local::{Hands, Setting};

use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::{Error, Result};
use crate::data::view::{Location, View};
use crate::planning::plan::Plan;
use crate::planning::schedule::{Local, Paced, Queue, Runner, Schedule, Storage, Tables, Task, Window, Work};
use crate::system::backend::cpu::Cpu;
use crate::system::backend::{Host, Offloader};
use crate::system::stats::{Meter, Phase};
use crate::system::transport::Transport;

/// The memory for the books of a call, which the next call uses again.
pub(crate) struct Desk {
    pub storage: Storage,
    window: Window,
    seats: Option<Box<program::Seats>>,
    /// Longer messages are split. It is the same on all ranks.
    pub message_limit: usize,
}

impl Desk {
    pub fn new(message_limit: usize) -> Desk {
        Desk { storage: Storage::default(), window: Window::default(), seats: None, message_limit }
    }
}

/// What a call runs on.
pub(crate) struct Resources<'a> {
    pub transport: &'a mut dyn Transport,
    pub cpu: &'a mut Cpu,
    pub gpu: Option<&'a mut dyn Offloader>,
    pub meter: &'a mut Meter,
    pub desk: &'a mut Desk,
    pub workspace: *mut u8,
}

/// It gets only the tasks of the schedule or the program that its memory was checked for.
struct Executor<'a> {
    courier: Courier<'a>,
    cpu: &'a mut Cpu,
    gpu: Option<&'a mut dyn Offloader>,
    plan: Option<&'a Plan>,
}

/// The [`Local::stride`] of a call whose views may or may not be `sound`.
pub(crate) fn strides<'a>(
    schedule: Schedule,
    call: &'a Call,
    sound: bool,
) -> impl Fn(Operand, usize) -> Option<usize> + use<'a> {
    // Of a triangle's source, the rest must not even be read.
    let (views, whole) =
        (call.views.0 as [&'a View; 3], sound && (call.triangle.is_none() || schedule.plan().is_some()));
    move |x, array| (whole && views[x as usize].location == Location::Host).then(|| views[x as usize].arrays[array].ld)
}

/// Runs a schedule. `ready` is an error if this rank cannot use its arguments.
///
/// # Safety
/// The workspace has the schedule's size. Unless `ready` is an error, the views have been checked
/// and are those that the schedule was made for; and a GPU has been reserved for both if any lies there.
pub(crate) unsafe fn run<'a>(
    on: Resources<'a>,
    schedule: Schedule<'a>,
    call: &'a Call<'a>,
    ready: Result<()>,
) -> Result<()> {
    let (rank, stride) = (on.transport.rank(), strides(schedule, call, ready.is_ok()));
    let arena = on.gpu.as_ref().map(|gpu| gpu.arena());
    let arrays = Arrays::new(call, (on.workspace, schedule.workspace_bytes()), arena.as_ref());
    let Desk { storage, window, message_limit, .. } = on.desk;
    window.receives_last = on.gpu.is_none() && on.cpu.multiplies_beside();
    let courier = Courier::new((on.transport, on.meter, window), arrays, ready);
    let runner = Executor { courier, cpu: on.cpu, gpu: on.gpu.map(|gpu| gpu as _), plan: schedule.plan() };
    let mut paced = Paced { runner, capacity: schedule.window_tasks() };
    let local = Local { rank, message_limit: *message_limit, stride: &stride, arena: arena.as_ref().map(|it| &it.0) };
    schedule.write(local, storage, &mut paced);
    paced.runner.finish()
}

impl Executor<'_> {
    /// Gives a task to the cores or to the GPU. Says whether it has ended; if not, the GPU has it.
    ///
    /// # Safety
    /// As for [`Hands::work`].
    #[inline(always)]
    unsafe fn work(&mut self, hands: Hands, task: &Task, tables: &Tables) -> bool {
        if self.gpu.is_some() && task.is_offloaded() {
            let Some(order) = hands.order(&task.work, tables) else { return true };
            // SAFETY: the caller's promise; the task's buffers are released only when the GPU has freed them.
            return self.with_gpu(|gpu, host| unsafe { gpu.start(task, &order, host) }).is_none();
        }
        let is_product = matches!(task.work, Work::Multiply(_));
        self.courier.meter.enter(Some(if is_product { Phase::Computing } else { Phase::Packing }));
        // SAFETY: the caller's promise.
        unsafe { hands.work(&task.work, tables, self.cpu, &mut || self.courier.poll()) };
        true
    }

    /// Ends all tasks, after all have started.
    fn finish(&mut self) -> Result<()> {
        while self.courier.has_open() || self.gpu.as_ref().is_some_and(|gpu| gpu.is_busy()) {
            self.wait();
        }
        if let Some(gpu) = &mut self.gpu {
            self.courier.meter.enter(Some(Phase::Computing));
            self.courier.note(gpu.finish());
        }
        self.cpu.end_call();
        self.courier.finish()
    }

    /// Notes a fault of the GPU that has come between its tasks.
    fn fail(&mut self, error: Error) {
        self.courier.note(Err(error));
        self.with_gpu(|gpu, _| gpu.finish());
    }

    /// Lets the GPU work on the host, and releases the buffers that it is done with. `None` if it has failed.
    fn with_gpu<T>(&mut self, work: impl FnOnce(&mut dyn Offloader, &mut Host) -> Result<T>) -> Option<T> {
        let (gpu, courier) = (self.gpu.as_deref_mut().expect("a task is offloaded only to a GPU"), &mut self.courier);
        courier.meter.enter(Some(if gpu.is_staging() { Phase::Packing } else { Phase::Computing }));
        let outcome = work(gpu, &mut Host { poll: &mut || courier.poll(), cpu: self.cpu });
        gpu.freed().drain(..).for_each(|buffer| courier.window.release(buffer));
        outcome.map_err(|error| courier.note(Err(error))).ok()
    }
}

impl Runner for Executor<'_> {
    #[inline]
    fn window(&mut self) -> &mut Window {
        self.courier.window
    }

    #[inline(always)]
    fn start(&mut self, task: &Task, tables: &Tables) {
        if self.courier.start(task) {
            return;
        }
        let mut has_ended = true;
        if self.courier.outcome.is_ok() {
            self.courier.busy = Some(task.queue);
            let setting = self.plan.map_or(Setting::Sum, Setting::Product);
            let hands = Hands { arrays: self.courier.arrays, setting, rank: self.courier.rank };
            // SAFETY: a schedule addresses only its workspace, its arena and the views' own elements, and the window
            // has made sure that no other task is using them.
            has_ended = unsafe { self.work(hands, task, tables) };
            self.courier.busy = None;
        }
        if has_ended {
            self.courier.release(task);
        }
        // Messages that have come meanwhile may make tasks ready that are more urgent than the next product.
        if matches!(task.work, Work::Multiply(multiply) if multiply.overlapped) {
            self.courier.meter.enter(Some(Phase::Waiting));
            self.courier.poll();
        }
    }

    #[inline]
    fn wait(&mut self) {
        if !self.gpu.as_ref().is_some_and(|gpu| gpu.is_busy()) {
            return self.courier.wait();
        }
        self.courier.busy = Some(Queue::Products);
        if self.with_gpu(|gpu, host| gpu.advance(host)) == Some(false) {
            std::thread::yield_now();
        }
        self.courier.poll();
        self.courier.busy = None;
    }
}
