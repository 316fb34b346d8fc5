//! Runs a schedule on real memory: it holds a window of the schedule's tasks, and starts whichever is ready.
//!
//! Transfers run beside everything else. Of the other tasks one runs at a time, and while a long one does, the
//! back end lets the [`Courier`] end transfers and start those that have become ready.
//!
//! A rank that has failed goes on to the end of its schedule, but computes nothing and sends empty
//! messages. Ranks that receive one fail in turn. So no rank hangs, and none takes bad data for good.

mod courier;
mod local;
mod staircase;

use courier::Courier;

use crate::data::call::Call;
use crate::data::dims::Operand;
use crate::data::error::Result;
use crate::data::view::{Array, Location, View};
use crate::planning::schedule::{Address, Local, Schedule, Sink, Storage, Tables, Task, Window, Work};
use crate::system::backend::{Backend, Memory};
use crate::system::stats::{Meter, Phase};
use crate::system::transport::Transport;

/// The memory for the books of a call, which the next call uses again.
pub(crate) struct Desk {
    pub storage: Storage,
    window: Window,
    /// Longer messages are split. It is the same on all ranks.
    pub message_limit: usize,
}

impl Desk {
    pub fn new(message_limit: usize) -> Desk {
        Desk { storage: Storage::default(), window: Window::default(), message_limit }
    }
}

/// What a call runs on.
pub(crate) struct Resources<'a> {
    pub transport: &'a mut dyn Transport,
    pub backend: &'a mut dyn Backend,
    pub meter: &'a mut Meter,
    pub desk: &'a mut Desk,
    pub workspace: *mut u8,
}

/// The memory that a schedule's addresses refer to.
#[derive(Clone, Copy)]
struct Arrays<'a> {
    call: &'a Call<'a>,
    workspace: *mut u8,
    workspace_bytes: usize,
}

impl Arrays<'_> {
    /// The address of some bytes of the workspace.
    #[inline]
    fn in_workspace(&self, offset: usize, bytes: usize) -> *mut u8 {
        assert!(offset.saturating_add(bytes) <= self.workspace_bytes, "{bytes} bytes at {offset} pass the workspace");
        self.workspace.wrapping_add(offset)
    }

    /// An array of which no more than `rows` and `cols` will be used.
    #[inline]
    fn resolve(&self, address: Address, [rows, cols]: [usize; 2]) -> (Array, Memory) {
        let element = self.call.kind.bytes();
        match address {
            Address::Workspace { offset, ld, .. } => {
                let ptr = self.in_workspace(offset, (cols.saturating_sub(1) * ld + rows) * element);
                (Array { ptr, ld }, Memory::Workspace)
            }
            Address::Caller { operand, array, origin } => {
                let view = self.call.views[operand];
                (view.arrays[array].at(origin, element), Memory::Caller(view.location))
            }
        }
    }
}

/// Only [`run`] makes one, and it gets only the tasks of the schedule that its memory was checked for.
struct Executor<'a> {
    courier: Courier<'a>,
    backend: &'a mut dyn Backend,
    schedule: Schedule<'a>,
    capacity: usize,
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
/// and are those that the schedule was made for.
pub(crate) unsafe fn run<'a>(
    on: Resources<'a>,
    schedule: Schedule<'a>,
    call: &'a Call<'a>,
    ready: Result<()>,
) -> Result<()> {
    let (rank, stride) = (on.transport.rank(), strides(schedule, call, ready.is_ok()));
    let arrays = Arrays { call, workspace: on.workspace, workspace_bytes: schedule.workspace_bytes() };
    let Desk { storage, window, message_limit } = on.desk;
    let mut executor = Executor {
        courier: Courier::new((on.transport, on.meter, window), arrays, ready),
        backend: on.backend,
        schedule,
        capacity: schedule.window_tasks(),
    };
    schedule.write(Local { rank, message_limit: *message_limit, stride: &stride }, storage, &mut executor);
    let outcome = executor.courier.finish();
    outcome.and(executor.backend.finish())
}

impl Executor<'_> {
    /// Starts the most urgent task that is ready, or else waits for a transfer.
    fn advance(&mut self, tables: &Tables) {
        match self.courier.window.take(|_| true) {
            Some(task) => self.start(&task, tables),
            None => self.courier.wait(),
        }
    }

    #[inline(always)]
    fn start(&mut self, task: &Task, tables: &Tables) {
        if self.courier.start(task) {
            return;
        }
        if self.courier.outcome.is_ok() {
            self.courier.busy = Some(task.queue);
            let is_copy = matches!(task.work, Work::Copy { .. } | Work::Scale { .. } | Work::Sum { .. });
            self.courier.meter.enter(Some(if is_copy { Phase::Packing } else { Phase::Computing }));
            // SAFETY: a schedule addresses only its workspace and the views' own elements, and the window
            // has made sure that no transfer is using them.
            let outcome = unsafe { self.work(&task.work, tables) };
            self.courier.busy = None;
            self.courier.note(outcome);
        }
        self.courier.release(task);
        // Messages that have come meanwhile may make tasks ready that are more urgent than the next product.
        if matches!(task.work, Work::Multiply(multiply) if multiply.overlapped) {
            self.courier.meter.enter(Some(Phase::Waiting));
            self.courier.poll();
        }
    }
}

impl Sink for Executor<'_> {
    #[inline]
    fn push(&mut self, task: &Task, tables: &Tables) {
        if self.capacity == 0 {
            let tickets = self.courier.window.tickets(task);
            while !self.courier.window.is_ready(task, &tickets) {
                self.courier.wait();
            }
            return self.start(task, tables);
        }
        if self.courier.window.admit(task) {
            self.start(task, tables);
        }
        while self.courier.window.len() > self.capacity {
            self.advance(tables);
        }
    }

    /// The window stays as many products ahead as the transfers do, so that it has the second hop of each open one.
    fn pause(&mut self, depth: usize, tables: &Tables) {
        while self.courier.window.products() > depth {
            self.advance(tables);
        }
        while let Some(task) = self.courier.window.take(|task| !matches!(task.work, Work::Multiply(_))) {
            self.start(&task, tables);
        }
    }

    fn flush(&mut self, tables: &Tables) {
        while self.courier.window.len() > 0 {
            self.advance(tables);
        }
    }
}
