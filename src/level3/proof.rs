//! Proves whole programs on symbols. All ranks take the tasks that their drivers' lists give, through windows and in
//! random orders, with unbuffered messages and with GPUs that end their tasks in any order. Every element must come out
//! as if the operations had run one by one.
//!
//! A symbol is an integer that stands for all that has gone into it. Products wrap around, and a kernel mixes what it reads.

use std::collections::{HashMap, VecDeque};

use fastrand::Rng;

use super::{ONE, ZERO};
use crate::data::call::Call;
use crate::data::dims::{Operand, PerOperand};
use crate::data::index::Span;
use crate::data::layout::Triangle;
use crate::data::nodes::Nodes;
use crate::data::pack::Numbering;
use crate::data::view::{Location, View};
use crate::engine::{Operation, Recorder, Room, Step, Usher};
use crate::planning::plan::{Arena, Machine, Place, Site};
use crate::planning::schedule::{Address, Blend, Seat, Storage, Tables, Task, Window, Work};
use crate::{Cyclic, Diag, Grid, Kind, Layout, Op, Planner, Routine, Side, Uplo};

const ELEMENT: usize = 8;

/// A rank's elements by their addresses. Those of the call's operands differ at first, and all others are zero.
#[derive(Clone, Default)]
struct Memory(usize, HashMap<usize, u64>);

fn mix(a: u64, b: u64) -> u64 {
    Rng::with_seed(a.rotate_left(17) ^ b).u64(..)
}

impl Memory {
    fn get(&self, address: usize) -> u64 {
        let is_operand = (Recorder::address(0) as usize..Recorder::address(3) as usize).contains(&address);
        self.1.get(&address).copied().unwrap_or(if is_operand { mix(self.0 as u64, address as u64) } else { 0 })
    }

    /// `c := c + a b` on some rows, columns and terms of a rank's blocks.
    fn multiply(&mut self, Operation { a, b, c, triangle, .. }: &Operation, ranges: [std::ops::Range<usize>; 3]) {
        let ([rows, cols, terms], b) = (ranges, b.as_ref().unwrap());
        for [i, j] in rows.flat_map(|i| cols.clone().map(move |j| [i, j])).filter(|&at| is_within(*triangle, c, at)) {
            let term =
                |l| self.get(local(a, a.op.orient([i, l]))).wrapping_mul(self.get(local(b, b.op.orient([l, j]))));
            let sum = terms.clone().map(term).fold(self.get(local(c, [i, j])), u64::wrapping_add);
            self.1.insert(local(c, [i, j]), sum);
        }
    }

    fn run_kernel(&mut self, Operation { a, c, .. }: &Operation) {
        let read = places(a).map(|at| self.get(local(a, at))).fold(1, mix);
        places(c).for_each(|at| _ = self.1.insert(local(c, at), mix(read, self.get(local(c, at)))));
    }
}

/// The address of an element of a rank's block.
fn local(view: &View, at: [usize; 2]) -> usize {
    view.arrays[0].at(at, ELEMENT).ptr as usize
}

fn places(view: &View) -> impl Iterator<Item = [usize; 2]> + use<> {
    let [rows, cols] = view.layout.first_cell(view.rank).map_or([0; 2], |cell| view.layout.cell_shape(cell));
    (0..rows * cols).map(move |at| [at % rows, at / rows])
}

fn global(view: &View, at: [usize; 2]) -> [usize; 2] {
    [0, 1].map(|side| view.layout.axes[side].global(view.layout.first_cell(view.rank).unwrap()[side], at[side]).0)
}

fn is_within(triangle: Option<Triangle>, view: &View, at: [usize; 2]) -> bool {
    let [i, j] = global(view, at);
    triangle.is_none_or(|it| if i == j { !it.strict } else { (i < j) == (it.uplo == Uplo::Upper) })
}

/// What the operations mean.
fn run_one_by_one(lists: &[&[Operation]], memories: &mut [Memory]) {
    for (number, rank) in (0..lists[0].len()).flat_map(|number| (0..lists.len()).map(move |rank| (number, rank))) {
        let operation @ Operation { step, a, c, triangle, .. } = &lists[rank][number];
        let Some([m, n]) = c.layout.first_cell(rank).map(|cell| c.layout.cell_shape(cell)) else { continue };
        match step {
            Step::Update { .. } => memories[rank].multiply(operation, [0..m, 0..n, 0..a.shape()[1]]),
            Step::Apply(..) | Step::Local { .. } => memories[rank].run_kernel(operation),
            Step::Sum { alpha, .. } => places(c).filter(|&at| is_within(*triangle, c, at)).for_each(|at| {
                let index = a.op.orient(global(c, at));
                let spots = [0, 1].map(|side| a.layout.axes[side].locate(index[side]));
                let owner = a.layout.supplier(spots.each_ref().map(|spot| spot.class), rank);
                let value = memories[owner].get(local(&lists[owner][number].a, spots.map(|spot| spot.local)));
                memories[rank].1.insert(local(c, at), if *alpha == ZERO { 0 } else { value });
            }),
        }
    }
}

struct Rank<'a> {
    memory: Memory,
    usher: Usher<'a>,
    operations: std::iter::Peekable<std::slice::Iter<'a, Operation>>,
    seats: HashMap<u8, &'a Operation>,
    /// The tasks that the window has not seen yet. Copies refer to `spans`, by their `first`.
    tasks: VecDeque<Task>,
    spans: Vec<Vec<Span>>,
    window: Window,
    /// The tasks that run in the background and may end now.
    pending: Vec<Task>,
    has_gpu: bool,
    heeds_hazards: bool,
}

impl Rank<'_> {
    fn address(&self, task: &Task, address: Address, [row, col]: [usize; 2]) -> usize {
        match address {
            Address::Workspace { offset, ld, .. } => offset + (col * ld + row) * ELEMENT,
            Address::Caller { operand, origin, .. } => {
                let Operation { a, c, .. } = self.seats[&task.seat];
                local(if operand == Operand::C { c } else { a }, [origin[0] + row, origin[1] + col])
            }
        }
    }

    fn put(&mut self, task: &Task, to: Address, at: [usize; 2], value: u64) {
        let Operation { c, triangle, .. } = self.seats[&task.seat];
        if !matches!(to, Address::Caller { origin, .. } if !is_within(*triangle, c, [origin[0] + at[0], origin[1] + at[1]]))
        {
            self.memory.1.insert(self.address(task, to, at), value);
        }
    }

    /// Ends a task. A transfer has moved its elements already.
    fn end(&mut self, task: &Task) {
        let operation = self.seats[&task.seat];
        match task.work {
            Work::Copy { indices, from, to, blend } => {
                let [rows, cols] = indices.map(|set| numbers(&self.spans[set.first as usize], [from.1, to.1]));
                let op = if blend == Blend::Transform { operation.a.op } else { Op::Plain };
                for (row, col) in rows.iter().flat_map(|row| cols.iter().map(move |col| (row, col))) {
                    let value = self.memory.get(self.address(task, from.0, [row[0], col[0]]));
                    self.put(task, to.0, op.orient([row[1], col[1]]), value);
                }
            }
            Work::Scale { target, shape: [m, n], .. } => {
                (0..m * n).for_each(|at| self.put(task, target, [at % m, at / m], 0))
            }
            Work::Multiply(it) => {
                self.memory.multiply(operation, [0, 1, 2].map(|dim| it.start.0[dim]..it.start.0[dim] + it.size.0[dim]))
            }
            Work::Kernel => self.memory.run_kernel(operation),
            _ => {}
        }
        task.accesses.iter().for_each(|access| self.window.release(access.buffer));
    }

    /// Writes the tasks of the next operation, if there is one and its seat is free.
    fn admit(&mut self) -> bool {
        let Some(&operation) = self.operations.peek() else { return false };
        if let Some(seat) = self.usher.next_seat(operation) {
            if !Seat::buffers(seat).iter().all(|&buffer| self.window.is_idle(buffer)) {
                return false;
            }
            let place = |view: &View| if view.location == Location::Host { Place::Pageable } else { Place::Device };
            let operands = PerOperand(operation.call(Kind::F64).views.0.map(place));
            let arena =
                self.has_gpu.then(|| Arena::empty(Site { operands, workspace: Place::Pinned, ..Site::default() }));
            let ticket = self.usher.seat(operation, |buffer| self.heeds_hazards && !self.window.is_idle(buffer));
            let sink = &mut |&(mut task): &Task, tables: &Tables| {
                if let Work::Copy { indices, .. } = &mut task.work {
                    for set in indices {
                        self.spans.push(tables.spans(*set).to_vec());
                        set.first = self.spans.len() as u32 - 1;
                    }
                }
                self.tasks.push_back(task);
            };
            self.usher.write((operation, arena.as_ref()), &ticket, &mut Storage::default(), sink).unwrap();
            self.seats.insert(seat, operation);
        }
        self.operations.next().is_some()
    }

    /// Does one of the things that are possible, and adds a transfer that it starts. False if nothing is.
    fn advance(&mut self, rng: &mut Rng, posts: &mut Vec<Task>) -> bool {
        let (mut is_ready, is_lazy) = (false, rng.u8(..3) > 0);
        let mut task = self.window.take(|_| {
            is_ready = true;
            !is_lazy && rng.bool()
        });
        if task.is_none() && !self.pending.is_empty() && rng.u8(..4) == 0 {
            let task = self.pending.swap_remove(rng.usize(..self.pending.len()));
            self.end(&task);
        } else if task.is_none() {
            let Some(next) = self.tasks.pop_front() else {
                return self.admit() || is_ready || !self.pending.is_empty();
            };
            task = self.window.admit(&next).then_some(next);
        }
        match task {
            Some(task) if task.is_transfer() => posts.push(task),
            Some(task) if task.is_offloaded() || task.work == Work::Kernel && self.seats[&task.seat].is_offloaded() => {
                self.pending.push(task)
            }
            task => task.iter().for_each(|task| self.end(task)),
        }
        true
    }
}

/// The indices of some spans at both ends of a copy.
fn numbers(spans: &[Span], numberings: [Numbering; 2]) -> Vec<[usize; 2]> {
    spans.iter().fold(Vec::new(), |mut all, span| {
        let strides = numberings.map(|numbering| numbering.stride(span, all.len()));
        all.extend((0..span.size()).map(|i| strides.map(|it| it.start + i / span.len * it.step + i % span.len)));
        all
    })
}

fn run_in_windows(
    programs: &[&(Room, Vec<Operation>)],
    memories: &[Memory],
    rng: &mut Rng,
    heeds_hazards: bool,
) -> Vec<Memory> {
    let rank = |(rank, (room, operations)): (usize, _)| {
        let (room, operations): (&Room, &Vec<Operation>) = (room, operations);
        let (seats, tasks, spans, window, pending) = Default::default();
        let (usher, has_gpu) = (Usher::new(room, Kind::F64, rank, 300 * ELEMENT), room.machine.has_gpus());
        let (memory, operations) = (memories[rank].clone(), operations.iter().peekable());
        Rank { memory, usher, operations, seats, tasks, spans, window, pending, has_gpu, heeds_hazards }
    };
    let mut ranks: Vec<Rank> =
        programs.iter().map(|(room, operations)| (room, operations)).enumerate().map(rank).collect();
    let (mut queues, mut posts, mut idle) =
        (HashMap::<_, [VecDeque<Task>; 2]>::new(), Vec::new(), vec![false; ranks.len()]);
    while idle.contains(&false) {
        let rank = rng.usize(..ranks.len());
        idle[rank] = !(0..rng.usize(1..200)).all(|_| ranks[rank].advance(rng, &mut posts));
        for task in posts.drain(..) {
            let (ends, message, receives) = match task.work {
                Work::Send { message, .. } => ([rank, message.peer], message, false),
                Work::Receive { message, .. } => ([message.peer, rank], message, true),
                _ => unreachable!(),
            };
            let queue = queues.entry((ends, message.tag())).or_default();
            queue[usize::from(receives)].push_back(task);
            if queue.iter().all(|side| !side.is_empty()) {
                let tasks = queue.each_mut().map(|side| side.pop_front().unwrap());
                let [from, to] = [0, 1].map(|end| match tasks[end].work {
                    Work::Send { message: it, from: array, skip } | Work::Receive { message: it, to: array, skip } => {
                        assert_eq!(it.bytes, message.bytes);
                        ranks[ends[end]].address(&tasks[end], array, [skip / ELEMENT, 0])
                    }
                    _ => unreachable!(),
                });
                for offset in (0..message.bytes).step_by(ELEMENT) {
                    let value = ranks[ends[0]].memory.get(from + offset);
                    ranks[ends[1]].memory.1.insert(to + offset, value);
                }
                (0..2).for_each(|end| (idle[ends[end]], _) = (false, ranks[ends[end]].pending.push(tasks[end])));
            }
        }
    }
    assert!(ranks.iter_mut().all(|rank| rank.operations.peek().is_none() && rank.window.len() == 0), "deadlock");
    assert!(queues.values().flatten().all(VecDeque::is_empty), "a message has only one end");
    ranks.into_iter().map(|rank| rank.memory).collect()
}

/// Whether a random call comes out right; `None` if it does not go by panels.
fn is_right(seed: u64, heeds_hazards: bool) -> Option<bool> {
    let rng = &mut Rng::with_seed(seed);
    let (uplo, side) = (rng.choice([Uplo::Lower, Uplo::Upper])?, rng.choice([Side::Left, Side::Right])?);
    let diag = rng.choice([Diag::Unit, Diag::NonUnit])?;
    let routines =
        [Routine::Trsm(side, uplo, diag), Routine::Trmm(side, uplo, diag), Routine::Potrf(uplo), Routine::Potri(uplo)];
    let (routine, [height, length], on_gpus) =
        (routines[seed as usize % 4], rng.choice([[2, 2], [2, 3], [4, 1], [1, 5]])?, seed.is_multiple_of(3));
    let (ranks, order) = (
        height * length,
        if on_gpus || routine.inputs().is_empty() { rng.usize(161..170) } else { rng.usize(150..160) },
    );
    let width = if routine.inputs().is_empty() { order } else { rng.choice([order / 3, 64 * ranks])? };
    let mut layout = |[rows, cols]: [usize; 2]| {
        let block = rng.choice([3, 8, 24]).unwrap();
        let [rows, cols] = [rows, cols].map(|len| Cyclic::new(len, block).first(rng.usize(1..=block)));
        Layout::cyclic(rows, cols, &Grid::new(height, length)).unwrap()
    };
    let layouts = [layout([order; 2]), layout(if side == Side::Left { [order, width] } else { [width, order] })];
    let (op, is_resident, size) = (rng.choice([Op::Plain, Op::Transpose])?, on_gpus && rng.bool(), rng.usize(1..=3));
    let planner = Planner::new(ranks).network(1 << 16);
    let machine = if on_gpus { planner.gpu_memory(1 << 30) } else { planner }.machine().unwrap();
    let machine = Machine { nodes: Nodes::from_labels((0..ranks).map(|rank| rank / size)), ..machine };
    let record = |rank: usize| {
        let location =
            if is_resident && rank.is_multiple_of(2) { Location::Device(std::ptr::null_mut()) } else { Location::Host };
        let [a, c] = [0, 1].map(|x| View { location, ..View::single(&layouts[x], rank, Recorder::address(x), 512) });
        let (a, mut recorder) = (View { op, ..a }, Recorder::new(machine.clone(), rank));
        let views = PerOperand(if routine.inputs().is_empty() { [&c; 3] } else { [&a, &a, &c] });
        let call = Call { routine, kind: Kind::F64, alpha: ONE, beta: ZERO, views, triangle: None };
        super::perform(&mut recorder, &call, Ok(())).ok().map(|()| recorder.programs)
    };
    let all = (0..ranks).map(record).collect::<Option<Vec<_>>>()?;
    let mut wanted: Vec<Memory> = (0..ranks).map(|rank| Memory(rank, HashMap::new())).collect();
    Some((0..all[0].len()).all(|number| {
        let programs: Vec<_> = all.iter().map(|programs| &programs[number]).collect();
        let found = run_in_windows(&programs, &wanted, rng, heeds_hazards);
        run_one_by_one(&programs.iter().map(|program| &program.1[..]).collect::<Vec<_>>(), &mut wanted);
        let is_in_workspace = |address: usize| address < programs[0].0.bytes;
        let agree = |(found, wanted): (&Memory, &Memory)| {
            found.1.keys().chain(wanted.1.keys()).all(|&at| is_in_workspace(at) || found.get(at) == wanted.get(at))
        };
        found.iter().zip(&wanted).all(agree)
    }))
}

#[test]
fn every_program_does_what_its_operations_mean_in_any_order_of_its_tasks() {
    let proved = (0..36).filter_map(|seed| is_right(seed, true).inspect(|&is_right| assert!(is_right, "seed {seed}")));
    assert!(proved.count() >= 24);
}

#[test]
fn the_proof_fails_if_operations_do_not_wait_for_each_other() {
    assert!((1..3).any(|seed| is_right(seed, false) == Some(false)));
}
