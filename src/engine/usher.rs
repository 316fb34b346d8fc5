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
use crate::data::view::View;
use crate::planning::plan::{Arena, Transfer};
use crate::planning::schedule::{Buffer, Local, Queue, STREAMS, Schedule, Seat, Seated, Sink, Storage, Tables, Task};

pub(crate) struct Usher<'a> {
    room: &'a Room,
    kind: Kind,
    rank: usize,
    message_limit: usize,
    /// The next seat, which is this rank's own matter; and the next sum's stream, which is the same on all.
    seat: u8,
    stream: u8,
    /// For each seat, what its operation reads and what it writes.
    footprints: [[Footprint; 2]; Seat::COUNT as usize],
}

/// An operation's seat, and the buffers of other seats that it waits for: to read, and to write too.
pub(crate) struct Ticket {
    seat: Seat,
    hazards: [SmallVec<[Buffer; 8]>; 2],
}

impl<'a> Usher<'a> {
    pub fn new(room: &'a Room, kind: Kind, rank: usize, message_limit: usize) -> Self {
        Usher { room, kind, rank, message_limit, seat: 0, stream: 0, footprints: Default::default() }
    }

    /// The seat that an operation will get. If this rank holds nothing of its matrices, it needs none, and is done with.
    pub fn next_seat(&mut self, operation: &Operation) -> Option<u8> {
        let is_sum = matches!(operation.step, Step::Sum { .. });
        let lacks = |view: &View| view.layout.first_cell(self.rank).is_none();
        let is_foreign = lacks(&operation.c) && (!is_sum || lacks(&operation.a));
        self.stream = (self.stream + u8::from(is_foreign && is_sum)) % STREAMS as u8;
        (!is_foreign).then_some(self.seat)
    }

    /// Gives an operation that seat, whose buffers have become idle.
    pub fn seat(&mut self, operation: &Operation, is_live: impl Fn(Buffer) -> bool) -> Ticket {
        let call = operation.call(self.kind);
        let [read, written] = [call.inputs(), &[Operand::C]].map(|operands| Footprint::of(&call, operands));
        let mut hazards = [SmallVec::new(), SmallVec::new()];
        for (number, footprints) in self.footprints.iter().enumerate() {
            for (end, buffer) in Seat::buffers(number as u8).into_iter().enumerate() {
                let is_live = is_live(buffer);
                let changes_input = is_live && end == 1 && footprints[1].meets(&read);
                hazards[0].extend(changes_input.then_some(buffer));
                hazards[1].extend((changes_input || is_live && footprints[end].meets(&written)).then_some(buffer));
            }
        }
        let stream = match operation.step {
            Step::Sum { .. } => self.stream,
            Step::Update { is_urgent, .. } => u8::from(!is_urgent),
            Step::Apply(..) | Step::Local { .. } => 0,
        };
        let seat = Seat { number: self.seat, stream };
        self.footprints[usize::from(self.seat)] = [read, written];
        self.seat = (self.seat + 1) % Seat::COUNT;
        self.stream = (self.stream + u8::from(matches!(operation.step, Step::Sum { .. }))) % STREAMS as u8;
        Ticket { seat, hazards }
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
            let mut transfer = (!operation.call(kind).inputs().is_empty()).then(plan).transpose()?;
            if operation.is_dense() && transfer.as_mut().is_some_and(Transfer::relay_in_place) {
                seat.wait_for(Queue::Tiles(Operand::A), to_write, push);
            }
            let buffers = transfer.as_ref().and_then(|it| it.tiling.as_ref()).map(|it| it.buffers).unwrap_or_default();
            assert!(buffers.bytes <= room.stride, "a sum's buffers exceed their stream");
            let mut seated = Seated { seat, bytes: buffers.bytes, stride: room.stride, sink };
            seated.take_over([buffers.packed, buffers.lanes], &none);
            let schedule = transfer.as_ref().map_or(Schedule::Scale(&c.layout), Schedule::Transfer);
            schedule.write(Local { rank, message_limit, stride: &|_, _| None, arena }, storage, &mut seated);
        } else if let Some(cell) = c.layout.first_cell(rank) {
            seat.wait_for(Queue::Products, to_write, push);
            let Some(b) = b else {
                push(&seat.kernel());
                return Ok(());
            };
            let ([m, n], stairs) = (c.layout.cell_shape(cell), triangle.map(|it| c.layout.stairs(it, cell, [0, 0])));
            let threads = (!operation.is_offloaded()).then_some(room.machine.rates.threads as usize);
            seat.update((PerDim([m, n, a.shape()[1]]), [a.op, b.op]), stairs, threads, push)
        }
        Ok(())
    }
}
