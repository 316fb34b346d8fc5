//! Takes down the programs that a driver gives one rank, to list their tasks or to prove them.

use std::fmt::Write;

use super::operation::Listing;
use super::performer::Body;
use super::usher::Usher;
use super::{Operation, Performer, Room, Step, Wish};
use crate::data::call::Call;
use crate::data::error::{Error, Result};
use crate::data::index::overlap;
use crate::data::scalar::Kind;
use crate::data::view::View;
use crate::planning::plan::{Machine, Problem};
use crate::planning::schedule::{Seat, Storage, Tables, Task, Work, write_task};
use crate::system::backend::cpu::Cpu;

/// The operations of all ranks together. Each takes many lines, so more would make a list of gigabytes.
const MOST_OPERATIONS: usize = 1 << 22;

pub(crate) struct Recorder {
    pub programs: Vec<(Room, Vec<Operation>)>,
    /// As an engine has it, without its GPUs; and the memory of each of those.
    machine: Machine,
    device: Option<usize>,
    rank: usize,
}

impl Recorder {
    pub fn new(mut machine: Machine, rank: usize) -> Recorder {
        Recorder { programs: Vec::new(), device: machine.budget.device.take(), machine, rank }
    }

    /// The address of one of several imagined memories that lie far apart. The first three are for a call's operands.
    pub fn address(number: usize) -> *mut u8 {
        std::ptr::without_provenance_mut((number + 1) << (usize::BITS - 4))
    }

    /// The lines of `cogemm plan --actions`, for programs on the cores.
    pub fn lines(&self, kind: Kind) -> Result<String> {
        let (rank, mut text, mut storage) = (self.rank, String::new(), Storage::default());
        let mut line = |rest: &dyn std::fmt::Display| writeln!(text, "{rank} {rest}").expect("a string takes any text");
        for (room, operations) in &self.programs {
            let mut usher = Usher::new(room, kind, rank, i32::MAX as usize);
            line(&format_args!("program {}", room.window_tasks()));
            for operation in operations {
                let Some(seat) = usher.next_seat(operation) else { continue };
                Seat::buffers(seat).iter().for_each(|buffer| line(&format_args!("settle {}", buffer.0)));
                // A fence on a buffer that has become idle holds nothing up.
                let ticket = usher.seat(operation, |_| true);
                usher.write((operation, None), &ticket, &mut storage, &mut |task: &Task, _: &Tables| {
                    line(&write_task(task, task.queue_number(), kind, terms(operation, task)));
                })?;
                line(&format_args!("pause {}", u32::MAX));
            }
            line(&"flush");
            (0..Seat::COUNT).flat_map(Seat::buffers).for_each(|buffer| line(&format_args!("settle {}", buffer.0)));
        }
        Ok(text)
    }
}

/// The multiply-adds of a task that is no whole product.
fn terms(operation @ Operation { step, a, c, .. }: &Operation, task: &Task) -> Option<usize> {
    let cell = c.layout.first_cell(c.rank)?;
    match (task.work, step) {
        (Work::Multiply(multiply), _) => {
            let ([top, left, _], [m, n, k]) = (multiply.start.0, multiply.size.0);
            let stairs = c.layout.stairs(operation.triangle?, cell, [top, left]);
            Some(k * (0..n).map(|col| overlap(&stairs.rows(col), &(0..m)).len()).sum::<usize>())
        }
        (Work::Kernel, Step::Apply(..)) => Some(c.layout.cell_shape(cell).iter().product::<usize>() * a.shape()[1] / 2),
        (Work::Kernel, _) => Some(operation.terms() as usize),
        _ => None,
    }
}

fn is_no_program() -> Result<()> {
    Err(Error::argument("routine", "it does not go by panels alone here, and so has no single list of tasks"))
}

impl Performer for Recorder {
    fn machine(&self) -> &Machine {
        &self.machine
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn gpu_memory(&self) -> Option<(*mut u8, usize)> {
        self.device.map(|bytes| (Recorder::address(3), bytes))
    }

    fn with_scratch(&mut self, wish: Wish, _: Result<()>, body: Body) -> Result<()> {
        self.machine.budget.host = wish.workspace;
        body(self, Recorder::address(4), None)
    }

    fn operate(&mut self, call: &Call, _: Option<&Problem>, _: Result<()>) -> Result<()> {
        if call.operands().next().is_none() { Ok(()) } else { is_no_program() }
    }

    fn program(&mut self, (room, _): (&Room, &Call), _: Result<()>, list: Listing) -> Result<Option<usize>> {
        let (most, mut operations) = (MOST_OPERATIONS / self.machine.ranks(), Vec::new());
        list(&mut |operation| {
            operations.push(operation);
            let refusal = || Error::argument("routine", format!("it has over {most} operations, too many to list"));
            (operations.len() <= most).then_some(()).ok_or_else(refusal)
        })?;
        self.programs.push((room.clone(), operations));
        Ok(None)
    }

    /// Outside a program, only looks at the diagonal are of no account.
    fn locally(&mut self, _: (Kind, &View), terms: f64, _: &mut dyn FnMut(&mut Cpu, &View)) -> Result<()> {
        if terms == 0.0 { Ok(()) } else { is_no_program() }
    }
}
