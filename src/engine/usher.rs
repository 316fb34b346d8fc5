//! Seats the operations of a program, and writes their tasks. `schedule/program.rs` says how those are kept apart.
//!
//! Whether two operations must wait for each other is each rank's own matter: they must if their arrays overlap there,
//! and one of them writes.

use smallvec::SmallVec;

use super::operation::{Operation, Room, Step};
use super::overlap::Footprint;
use crate::data::dims::{Operand, PerDim};
use crate::data::error::Result;
use crate::data::scalar::Kind;
use crate::planning::plan::{Arena, Transfer};
use crate::planning::schedule::{
    Buffer, Local, Queue, SEATS, STREAMS, Schedule, Seat, Seated, Sink, Storage, Tables, Task, Window,
};

pub(crate) struct Usher<'a> {
    room: &'a Room,
    kind: Kind,
    rank: usize,
    message_limit: usize,
    /// The operations, and the sums among them, that have been seated.
    counts: [usize; 2],
    /// For each seat, what its operation reads and what it writes.
    footprints: [[Footprint; 2]; SEATS],
}

/// An operation's seat, and the buffers of other seats that it waits for: to read, and to write too.
pub(crate) struct Ticket {
    pub seat: Seat,
    hazards: [SmallVec<[Buffer; 8]>; 2],
}

impl<'a> Usher<'a> {
    pub fn new(room: &'a Room, kind: Kind, rank: usize, message_limit: usize) -> Self {
        Usher { room, kind, rank, message_limit, counts: [0; 2], footprints: Default::default() }
    }

    /// Whether the last operation in the next seat has ended.
    pub fn has_a_seat(&self, window: &Window) -> bool {
        Seat::buffers((self.counts[0] % SEATS) as u8).iter().all(|&buffer| window.is_idle(buffer))
    }

    /// Gives an operation the next seat, which is free.
    pub fn seat(&mut self, operation: &Operation, window: &Window) -> Ticket {
        let call = operation.call(self.kind);
        let [read, written] = [call.inputs(), &[Operand::C]].map(|operands| Footprint::of(&call, operands));
        let mut hazards = [SmallVec::new(), SmallVec::new()];
        for (number, footprints) in self.footprints.iter().enumerate() {
            for (end, buffer) in Seat::buffers(number as u8).into_iter().enumerate() {
                let is_live = !window.is_idle(buffer);
                let changes_input = is_live && end == 1 && footprints[1].meets(&read);
                hazards[0].extend(changes_input.then_some(buffer));
                hazards[1].extend((changes_input || is_live && footprints[end].meets(&written)).then_some(buffer));
            }
        }
        let (stream, is_sum) = match operation.step {
            Step::Sum { .. } => ((self.counts[1] % STREAMS) as u8, true),
            Step::Update { is_urgent, .. } => (u8::from(!is_urgent), false),
            Step::Apply(..) | Step::Local { .. } => (0, false),
        };
        let number = self.counts[0] % SEATS;
        self.footprints[number] = [read, written];
        self.counts = [self.counts[0] + 1, self.counts[1] + usize::from(is_sum)];
        Ticket { seat: Seat { number: number as u8, stream }, hazards }
    }

    /// Writes an operation's tasks. An `arena` says where its operands lie, if this rank uses a GPU.
    pub fn write(
        &self,
        (operation, arena): (&Operation, Option<&Arena>),
        &Ticket { seat, hazards: [ref to_read, ref to_write] }: &Ticket,
        storage: &mut Storage,
        sink: &mut impl Sink,
    ) -> Result<()> {
        let (&Operation { ref a, ref b, ref c, triangle, .. }, none) = (operation, Tables::default());
        let (&Usher { room, kind, rank, message_limit, .. }, push) = (self, &mut |task: &Task| sink.push(task, &none));
        if let Step::Sum { .. } = operation.step {
            seat.wait_for(Queue::Owner(Operand::A), to_read, push);
            seat.wait_for(Queue::Copies(Operand::A), to_write, push);
            let plan = || Transfer::new(&room.machine, kind, (&a.layout, a.op), &c.layout, triangle);
            let transfer = (!operation.call(kind).inputs().is_empty()).then(plan).transpose()?;
            let buffers = transfer.as_ref().and_then(|it| it.tiling.as_ref()).map(|it| it.buffers).unwrap_or_default();
            assert!(buffers.bytes <= room.stride, "a sum's buffers exceed their stream");
            let mut seated = Seated { seat, bytes: buffers.bytes, stride: room.stride, sink };
            seated.take_over([buffers.packed, buffers.lanes], &none);
            let schedule = transfer.as_ref().map_or(Schedule::Scale(&c.layout), Schedule::Transfer);
            schedule.write(Local { rank, message_limit, stride: &|_, _| None, arena }, storage, &mut seated);
        } else if let Some(cell) = c.layout.first_cell(rank) {
            seat.wait_for(Queue::Products, to_write, push);
            let Some(b) = b else { return Ok(push(&seat.kernel())) };
            let ([m, n], stairs) = (c.layout.cell_shape(cell), triangle.map(|it| c.layout.stairs(it, cell, [0, 0])));
            let threads = (!operation.is_offloaded()).then_some(room.machine.rates.threads as usize);
            seat.update((PerDim([m, n, a.shape()[1]]), [a.op, b.op]), stairs, threads, push)
        }
        Ok(())
    }
}
