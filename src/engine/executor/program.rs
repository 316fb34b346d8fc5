//! Runs a program: many operations in one window. `schedule/program.rs` says how their tasks are kept apart.
//!
//! Whether two operations must wait for each other is each rank's own matter: they must if their arrays overlap there,
//! and one of them writes.

use num_complex::Complex64;
use smallvec::SmallVec;

use super::arrays::Arrays;
use super::courier::Courier;
use super::local::Hands;
use super::{Desk, Resources};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerDim, PerOperand};
use crate::data::error::Result;
use crate::data::layout::Triangle;
use crate::data::routine::Routine;
use crate::data::scalar::Kind;
use crate::data::view::View;
use crate::engine::overlap::Footprint;
use crate::planning::plan::{ALIGN, CORNER, Machine, Transfer};
use crate::planning::schedule::{
    Buffer, Local, PROGRAM_BUFFERS, Paced, Queue, Runner, SEATS, STREAMS, Schedule, Seat, Seated, Sink, Storage,
    Tables, Task, Window,
};
use crate::system::backend::cpu::Cpu;
use crate::system::stats::Phase;

/// A local product is cut into about this many tasks, between which a rank does what others wait for.
const SLICES: usize = 40;
/// But each thread keeps a square of this size, below which GEMM spends too much on packing.
const LEAST_SIDE: usize = 160;

/// A local kernel. If it gives a number, the program has failed: its other kernels and products are left out.
pub(crate) type Kernel = Box<dyn FnMut(&mut Cpu) -> Option<usize>>;

/// What an [`Operation`] does with its views. C's has no operation.
pub(crate) enum Step {
    /// `c := alpha a + beta c`, in any two layouts.
    Sum { alpha: Complex64, beta: Complex64 },
    /// `c := c + alpha a b`, where each rank holds the rows of `a` and the columns of `b` that its part of `c` needs.
    /// One that is not urgent runs only while the rank has nothing else to do.
    Update { alpha: Complex64, is_urgent: bool },
    /// It reads `a` and `b`, and changes `c`. The busiest rank does so many multiply-adds.
    Local { kernel: Kernel, terms: f64 },
}

/// One entry of a program.
pub(crate) struct Operation {
    pub step: Step,
    pub views: PerOperand<View>,
    /// The part of C that a sum or an update writes, if not all.
    pub triangle: Option<Triangle>,
    /// In a dry run, how many operations it stands for.
    pub weight: f64,
}

impl Operation {
    /// A sum or an update as a call.
    pub fn call(&self, kind: Kind) -> Call<'_> {
        let (routine, alpha, beta) = match self.step {
            Step::Sum { alpha, beta } => (Routine::Add, alpha, beta),
            Step::Update { alpha, .. } => (Routine::Gemm, alpha, Complex64::ONE),
            Step::Local { .. } => (Routine::Gemm, Complex64::ONE, Complex64::ONE),
        };
        Call { routine, kind, alpha, beta, views: PerOperand(self.views.0.each_ref()), triangle: self.triangle }
    }
}

/// The machine that the sums of a program are planned for, and the bytes of each buffer and of all.
pub(crate) struct Room {
    pub machine: Machine,
    stride: usize,
    pub bytes: usize,
}

impl Room {
    /// The least budget for a program.
    pub const LEAST: usize = 1 << 20;

    /// `largest` is the most bytes that a rank holds of the target of any sum.
    pub fn new(machine: &Machine, kind: Kind, largest: usize) -> Room {
        let corner = CORNER * kind.bytes();
        let stride = ((machine.budget.for_workspace() - corner) / PROGRAM_BUFFERS).min(largest.max(4096) + ALIGN)
            / ALIGN
            * ALIGN;
        let budget = machine.budget.with_workspace(stride * PROGRAM_BUFFERS / STREAMS);
        Room { machine: Machine { budget, ..machine.clone() }, stride, bytes: stride * PROGRAM_BUFFERS + corner }
    }
}

#[derive(Default)]
struct Occupant {
    operation: Option<Operation>,
    /// What it reads, and what it writes.
    footprints: [Footprint; 2],
    storage: Storage,
}

struct Crew<'a> {
    courier: Courier<'a>,
    cpu: &'a mut Cpu,
    kind: Kind,
    /// Where the corner starts in the workspace.
    corner: usize,
    seats: Vec<Occupant>,
    /// The seat whose tasks are being written. Its tables are the writer's.
    writing: Option<u8>,
    failure: Option<usize>,
}

impl Runner for Crew<'_> {
    fn window(&mut self) -> &mut Window {
        self.courier.window
    }

    fn start(&mut self, task: &Task, tables: &Tables) {
        if self.courier.start(task) {
            return;
        }
        let Occupant { operation, storage, .. } = &mut self.seats[usize::from(task.seat)];
        let (operation, courier) = (operation.as_mut().expect("a task has an operation"), &mut self.courier);
        if courier.outcome.is_ok() && (self.failure.is_none() || matches!(operation.step, Step::Sum { .. })) {
            courier.busy = Some(task.queue);
            courier.meter.enter(Some(if task.queue == Queue::Products { Phase::Computing } else { Phase::Packing }));
            if let Step::Local { kernel, .. } = &mut operation.step {
                self.failure = kernel(self.cpu);
            } else {
                let call = operation.call(self.kind);
                let hands =
                    Hands { arrays: courier.arrays.of(&call), plan: None, corner: self.corner, rank: courier.rank };
                let tables = if self.writing == Some(task.seat) { tables } else { storage.tables() };
                // SAFETY: the promise made to `run`; and the window has made sure that no other task uses this memory.
                unsafe { hands.work(&task.work, tables, self.cpu, &mut || courier.poll()) };
            }
            courier.busy = None;
        }
        courier.release(task);
        if task.queue == Queue::Products {
            courier.meter.enter(Some(Phase::Waiting));
            courier.poll();
        }
    }

    fn wait(&mut self) {
        self.courier.wait();
    }
}

struct Program<'a> {
    paced: Paced<Crew<'a>>,
    room: &'a Room,
    message_limit: usize,
    /// The operations, and the sums among them, that have been admitted.
    counts: [usize; 2],
}

impl Program<'_> {
    /// The buffers of the other seats that an operation with these footprints must wait for: to read, and to write too.
    fn hazards(&mut self, [read, written]: &[Footprint; 2]) -> [SmallVec<[Buffer; 8]>; 2] {
        let (crew, mut hazards) = (&self.paced.runner, [SmallVec::new(), SmallVec::new()]);
        for (number, occupant) in crew.seats.iter().enumerate() {
            for (end, buffer) in Seat::buffers(number as u8).into_iter().enumerate() {
                let is_live = !crew.courier.window.is_idle(buffer);
                let changes_input = is_live && end == 1 && occupant.footprints[1].meets(read);
                hazards[0].extend(changes_input.then_some(buffer));
                hazards[1]
                    .extend((changes_input || is_live && occupant.footprints[end].meets(written)).then_some(buffer));
            }
        }
        hazards
    }

    fn admit(&mut self, operation: Operation) -> Result<()> {
        let (number, none, kind) = ((self.counts[0] % SEATS) as u8, Tables::default(), self.paced.runner.kind);
        while !Seat::buffers(number).iter().all(|&buffer| self.paced.runner.courier.window.is_idle(buffer)) {
            self.paced.advance(&none);
        }
        self.paced.runner.courier.meter.enter(Some(Phase::Planning));
        let (call, rank) = (operation.call(kind), self.paced.runner.courier.rank);
        let ([a, b, c], triangle, is_scaling) =
            (operation.views.0.clone(), operation.triangle, call.inputs().is_empty());
        let footprints = [call.inputs(), &[Operand::C]].map(|operands| Footprint::of(&call, operands));
        let [to_read, to_write] = self.hazards(&footprints);
        let (stream, is_sum) = match operation.step {
            Step::Sum { .. } => ((self.counts[1] % STREAMS) as u8, true),
            Step::Update { is_urgent, .. } => (u8::from(!is_urgent), false),
            Step::Local { .. } => (0, false),
        };
        let (seat, is_kernel) = (Seat { number, stream }, matches!(operation.step, Step::Local { .. }));
        self.counts = [self.counts[0] + 1, self.counts[1] + usize::from(is_sum)];
        let occupant = &mut self.paced.runner.seats[usize::from(number)];
        let mut storage = std::mem::take(&mut occupant.storage);
        (occupant.operation, occupant.footprints) = (Some(operation), footprints);

        let push = &mut |task: &Task| self.paced.push(task, &none);
        if is_sum {
            seat.wait_for(Queue::Owner(Operand::A), &to_read, push);
            seat.wait_for(Queue::Copies(Operand::A), &to_write, push);
            let transfer =
                (!is_scaling).then(|| Transfer::new(&self.room.machine, kind, (&a.layout, a.op), &c.layout, triangle));
            let transfer = transfer.transpose()?;
            let buffers = transfer.as_ref().and_then(|it| it.tiling.as_ref()).map(|it| it.buffers).unwrap_or_default();
            assert!(buffers.bytes <= self.room.stride, "a sum's buffers exceed their stream");
            self.paced.runner.writing = Some(number);
            let mut seated = Seated { seat, bytes: buffers.bytes, stride: self.room.stride, sink: &mut self.paced };
            seated.take_over([buffers.packed, buffers.lanes], &none);
            let local = Local { rank, message_limit: self.message_limit, stride: &|_, _| None, arena: None };
            transfer.as_ref().map_or(Schedule::Scale(&c.layout), Schedule::Transfer).write(
                local,
                &mut storage,
                &mut seated,
            );
        } else if let Some(cell) = c.layout.first_cell(rank) {
            seat.wait_for(Queue::Products, &to_write, push);
            let ([m, n], k) = (c.layout.cell_shape(cell), a.shape()[1]);
            let least = LEAST_SIDE.pow(2) * self.room.machine.rates.threads as usize;
            let (stairs, area) = (triangle.map(|it| c.layout.stairs(it, cell, [0, 0])), (m * n / SLICES).max(least));
            if is_kernel {
                push(&seat.kernel())
            } else {
                seat.update((PerDim([m, n, k]), [a.op, b.op]), stairs, area, push)
            }
        }
        let crew = &mut self.paced.runner;
        (crew.seats[usize::from(number)].storage, crew.writing) = (storage, None);
        crew.courier.poll();
        self.paced.pause(usize::MAX, &none);
        Ok(())
    }
}

/// Runs the operations that `list` gives, and returns the number of the kernel that failed, if one did.
///
/// # Safety
/// The workspace has the room's bytes. Unless `ready` is an error, all views are sound and lie in host memory.
pub(crate) unsafe fn run(
    on: Resources,
    (room, call): (&Room, &Call),
    ready: Result<()>,
    list: impl FnOnce(&mut dyn FnMut(Operation)),
) -> Result<Option<usize>> {
    let Desk { window, message_limit, .. } = on.desk;
    // Other ranks wait for a panel, so its receives are never put off.
    window.receives_last = false;
    let courier =
        Courier::new((on.transport, on.meter, window), Arrays::new(call, (on.workspace, room.bytes), None), ready);
    let (seats, corner) =
        (std::iter::repeat_with(Occupant::default).take(SEATS).collect(), room.stride * PROGRAM_BUFFERS);
    let runner = Crew { courier, cpu: on.cpu, kind: call.kind, corner, seats, writing: None, failure: None };
    let paced = Paced { runner, capacity: room.bytes.min(32 << 20) / 16 / Window::TASK_BYTES };
    let (mut program, mut planned) = (Program { paced, room, message_limit: *message_limit, counts: [0; 2] }, Ok(()));
    // A sum that cannot be planned fails on all ranks alike.
    list(&mut |operation| planned = std::mem::replace(&mut planned, Ok(())).and_then(|()| program.admit(operation)));
    program.paced.flush(&Tables::default());
    let crew = &mut program.paced.runner;
    while crew.courier.has_open() {
        crew.wait();
    }
    crew.cpu.end_call();
    crew.courier.finish().and(planned).map(|()| crew.failure)
}
