//! Runs all ranks' schedules side by side on symbols instead of numbers, each through a [`Window`].
//!
//! An element of A or B is its pair of global indices. An element of C is its pair and a hash sum of
//! the values of l that went into it. Messages are unbuffered, and a buffer that is touched while
//! a transfer still uses it is a fault. A redistribution is proved the same way.
//! The size of each window, the ready task that starts next and the time at which a transfer or a GPU's task ends are
//! all random. So is whether a rank has a GPU, how much of it, and where its operands lie.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use crate::data::dims::{Operand, PerOperand};
use crate::data::index::Span;
use crate::data::layout::{Triangle, Uplo};
use crate::data::nodes::Nodes;
use crate::data::pack::Numbering;
use crate::planning::plan::{Arena, Place, Plan, Site};
use crate::planning::schedule::Message;
use crate::planning::schedule::*;
use crate::{Layout, Op};

pub const ELEMENT: usize = 8;
/// What beta times the old C adds to an element's sum.
const OLD: u64 = 0x0123_4567;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Symbol {
    Garbage,
    Zero,
    /// What a packed piece has outside the triangle. It may be moved and added, but must not reach the caller.
    Unwanted,
    Input(Operand, [usize; 2]),
    /// The caller's C, before beta.
    Old([usize; 2]),
    Sum([usize; 2], u64),
}

fn term(l: usize) -> u64 {
    Rng::with_seed(l as u64).u64(..)
}

fn blended(target: Symbol, value: Symbol, blend: Blend) -> Symbol {
    match (blend, target, value) {
        (Blend::Replace, _, value) if value != Symbol::Garbage => value,
        (Blend::Transform, Symbol::Old(at), Symbol::Input(Operand::A, from)) if at == from => Symbol::Sum(at, OLD),
        (Blend::Add, Symbol::Unwanted, Symbol::Unwanted | Symbol::Zero)
        | (Blend::Add, Symbol::Zero, Symbol::Unwanted) => Symbol::Unwanted,
        (Blend::Beta, Symbol::Old(at), value) => blended(Symbol::Sum(at, OLD), value, Blend::Add),
        (Blend::Add, Symbol::Zero | Symbol::Sum(..), Symbol::Zero) => target,
        (Blend::Add, Symbol::Zero, Symbol::Sum(..)) => value,
        (Blend::Add, Symbol::Sum(at, a), Symbol::Sum(other, b)) if at == other => Symbol::Sum(at, a.wrapping_add(b)),
        fault => panic!("cannot blend {fault:?}"),
    }
}

/// What the ranks of a proof share.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub schedule: Schedule<'a>,
    pub nodes: &'a Nodes,
    pub layouts: PerOperand<&'a Layout>,
    pub ops: PerOperand<Op>,
    pub triangle: Option<Triangle>,
}

impl<'a> Subject<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let (layouts, ops) = (PerOperand::new(|x| plan.problem.layout(x)), plan.problem.ops);
        Subject {
            schedule: Schedule::Product(plan),
            nodes: &plan.machine.nodes,
            layouts,
            ops,
            triangle: plan.problem.triangle,
        }
    }

    fn wants(&self, [i, j]: [usize; 2]) -> bool {
        self.triangle.is_none_or(|it| if i == j { !it.strict } else { (i < j) == (it.uplo == Uplo::Upper) })
    }
}

/// One end of a message: its rank's number for it, and its elements.
type End = (usize, Range<usize>);

struct Rank<'a> {
    subject: Subject<'a>,
    number: usize,
    /// The tasks that the window has not seen yet. Copies refer to `spans`, by their `first`.
    tasks: VecDeque<Task>,
    spans: Vec<Vec<Span>>,
    window: Window,
    capacity: usize,
    /// The workspace, the arena, then the caller's cells; and where the first two end.
    memory: Vec<Symbol>,
    ends: [usize; 2],
    /// The offset and leading dimension of each cell.
    cells: PerOperand<Vec<(usize, usize)>>,
    /// The open transfers by their numbers, with their elements; and those of them that have been matched.
    open: HashMap<usize, (Task, Range<usize>)>,
    matched: Vec<usize>,
    posted: usize,
    /// What the GPU has been given and has not done.
    pending: VecDeque<Task>,
    /// Bytes sent and received: in all, and across nodes.
    counted: [[u64; 2]; 2],
}

impl<'a> Rank<'a> {
    fn new(subject: Subject<'a>, rank: usize, capacity: usize, arena: Option<&Arena>) -> Self {
        let workspace = subject.schedule.workspace_bytes() / ELEMENT;
        let ends = [workspace, workspace + arena.map_or(0, |arena| arena.bytes / ELEMENT)];
        let mut memory = vec![Symbol::Garbage; ends[1]];
        let cells: PerOperand<Vec<_>> = PerOperand::new(|x| {
            let symbol =
                |at| if x == Operand::C { Symbol::Old(at) } else { Symbol::Input(x, subject.ops[x].orient(at)) };
            let mut store = |block: &crate::LocalBlock| {
                let start = memory.len();
                memory.extend(block.cols().flat_map(|j| block.rows().map(move |i| symbol([i, j]))));
                (start, block.shape().0)
            };
            subject.layouts[x].local_blocks(rank).iter().map(&mut store).collect()
        });
        let on_host = |x: Operand| arena.is_none_or(|arena| arena.site.operands[x] != Place::Device);
        // Every other rank sends from its own arrays where it can. All cut their longer transfers.
        let stride = |x: Operand, array: usize| {
            (rank % 2 == 1 && subject.triangle.is_none() && on_host(x)).then(|| cells[x][array].1)
        };
        let (mut tasks, mut spans) = (VecDeque::new(), Vec::new());
        subject.schedule.write(
            Local { rank, message_limit: 40 * ELEMENT, stride: &stride, arena },
            &mut Storage::default(),
            &mut |task: &Task, tables: &Tables| {
                let mut task = *task;
                if let Work::Copy { indices, .. } = &mut task.work {
                    for set in indices {
                        spans.push(tables.spans(*set).to_vec());
                        set.first = spans.len() as u32 - 1;
                    }
                }
                tasks.push_back(task);
            },
        );
        let (window, open, matched, pending, counted) = Default::default();
        Rank {
            subject,
            number: rank,
            tasks,
            spans,
            window,
            capacity,
            memory,
            ends,
            cells,
            open,
            matched,
            posted: 0,
            pending,
            counted,
        }
    }

    fn address(&self, place: Address, [row, col]: [usize; 2], writes: bool) -> usize {
        let (start, end) = if place.place() == Place::Device { self.ends.into() } else { (0, self.ends[0]) };
        let address = match place {
            Address::Workspace { offset, ld, .. } => start + offset / ELEMENT + col * ld + row,
            Address::Caller { operand, array, origin, .. } => {
                let (start, ld) = self.cells[operand][array];
                assert!(origin[0] + row < ld && (!writes || operand == Operand::C));
                return start + (origin[1] + col) * ld + origin[0] + row;
            }
        };
        assert!(address < end, "past the workspace");
        let is_in_the_way = |(task, range): &(Task, Range<usize>)| {
            range.contains(&address) && (writes || matches!(task.work, Work::Receive { .. }))
        };
        assert!(!self.open.values().any(is_in_the_way), "a buffer is in flight");
        address
    }

    fn put(&mut self, place: Address, at: [usize; 2], value: Symbol, blend: Blend) {
        let address = self.address(place, at, true);
        // As in the executor, the caller's elements outside the triangle are passed over.
        if !matches!(self.memory[address], Symbol::Old(at) if !self.subject.wants(at)) {
            self.memory[address] = blended(self.memory[address], value, blend);
        }
    }

    fn get(&self, place: Address, at: [usize; 2]) -> Symbol {
        self.memory[self.address(place, at, false)]
    }

    fn copy(&mut self, piece: &[Vec<Span>; 2], from: (Address, Numbering), to: (Address, Numbering), blend: Blend) {
        let [rows, cols] = piece.each_ref().map(|spans| {
            let mut pairs = Vec::new();
            for span in spans {
                let strides = [from.1, to.1].map(|numbering| numbering.stride(span, pairs.len()));
                pairs.extend(
                    (0..span.size())
                        .map(|i| strides.map(|stride| stride.start + i / span.len * stride.step + i % span.len)),
                );
            }
            pairs
        });
        for (row, col) in rows.iter().flat_map(|row| cols.iter().map(move |col| (row, col))) {
            let op = if blend == Blend::Transform { self.subject.ops[Operand::A] } else { Op::Plain };
            self.put(to.0, op.orient([row[1], col[1]]), self.get(from.0, [row[0], col[0]]), blend);
        }
    }

    fn multiply(&mut self, &Multiply { tiles: PerOperand([a, b, c]), size, blend, half, .. }: &Multiply) {
        let (ops, [m, n, k]) = (self.subject.ops, size.0);
        let is_gram = self.subject.schedule.plan().is_some_and(|plan| plan.problem.is_gram);
        let input = |place, operand: Operand, at| match self.get(place, ops[operand].orient(at)) {
            Symbol::Input(found, at) if found == operand => at,
            Symbol::Input(_, [row, col]) if is_gram => [col, row],
            other => panic!("{other:?} in a tile of {operand:?}"),
        };
        // Each tile must be rows × columns, with the same l in both.
        let rows: Vec<usize> = (0..m).map(|i| input(a, Operand::A, [i, 0])[0]).collect();
        let cols: Vec<usize> = (0..n).map(|j| input(b, Operand::B, [0, j])[1]).collect();
        assert!(half.is_none() || a == b && rows == cols);
        let mut sum = 0u64;
        for at in 0..k {
            let l = input(a, Operand::A, [0, at])[1];
            assert!(
                (0..m).all(|i| input(a, Operand::A, [i, at]) == [rows[i], l])
                    && (0..n).all(|j| input(b, Operand::B, [at, j]) == [l, cols[j]])
            );
            sum = sum.wrapping_add(term(l));
        }
        let is_computed = |&(i, j): &(usize, usize)| half.is_none_or(|uplo| i == j || (i < j) == (uplo == Uplo::Upper));
        for (i, j) in (0..m * n).map(|at| (at % m, at / m)).filter(is_computed) {
            let at = [rows[i], cols[j]];
            self.put(c, [i, j], if self.subject.wants(at) { Symbol::Sum(at, sum) } else { Symbol::Unwanted }, blend);
        }
    }

    /// Does a task that is no transfer, and releases the buffers that it still holds.
    fn work(&mut self, task: &Task) {
        match task.work {
            Work::Copy { indices, from, to, blend } => {
                self.copy(&indices.map(|set| self.spans[set.first as usize].clone()), from, to, blend)
            }
            Work::Multiply(job) => self.multiply(&job),
            Work::Scale { target, shape: [m, n], zero } => {
                let blend = if zero { Blend::Replace } else { Blend::Beta };
                (0..m * n).for_each(|at| self.put(target, [at % m, at / m], Symbol::Zero, blend));
            }
            Work::Mirror { from, to, order } => {
                (0..order * order).map(|at| [at % order, at / order]).for_each(|[i, j]| {
                    let mirrored = match self.get(from, [j, i]) {
                        _ if i == j => Symbol::Zero,
                        Symbol::Sum([row, col], sum) => Symbol::Sum([col, row], sum),
                        other => other,
                    };
                    self.put(to, [i, j], blended(self.get(from, [i, j]), mirrored, Blend::Add), Blend::Replace);
                })
            }
            _ => {}
        }
        let held = task.accesses.iter().filter(|access| !(task.is_offloaded() && access.buffer.on_device()));
        held.for_each(|access| self.window.release(access.buffer));
    }

    /// Does some of what is possible, as the executor might. Returns whether anything was, and adds the messages that it starts.
    fn advance(&mut self, rng: &mut Rng, posts: &mut Vec<(Message, bool, End)>) -> bool {
        for _ in 0..rng.usize(1..40) {
            let mut is_ready = false;
            let task = self.window.take(|_| {
                is_ready = true;
                rng.bool()
            });
            let can_pull = !self.tasks.is_empty() && self.window.len() <= self.capacity;
            if let Some(task) = task {
                self.start(&task, posts);
            } else if can_pull && rng.u8(..4) > 0 {
                let task = self.tasks.pop_front().unwrap();
                if self.window.admit(&task) {
                    self.start(&task, posts);
                }
            } else if !self.pending.is_empty() && (self.matched.is_empty() || rng.u8(..4) == 0) {
                let task = self.pending.pop_front().unwrap();
                self.work(&task);
            } else if !self.matched.is_empty() {
                let number = self.matched.swap_remove(rng.usize(..self.matched.len()));
                let (task, _) = self.open.remove(&number).unwrap();
                task.accesses[..2].iter().for_each(|access| self.window.release(access.buffer));
            } else if !is_ready && !can_pull {
                return false;
            }
        }
        true
    }

    fn start(&mut self, task: &Task, posts: &mut Vec<(Message, bool, End)>) {
        let mut post = |rank: &mut Self, message: Message, place: Address, skip: usize, receives: bool| {
            let len = message.bytes / ELEMENT;
            assert!(!place.buffer().on_device(), "MPI gets a buffer whose uses only the GPU keeps in order");
            let start = match place {
                Address::Workspace { .. } => {
                    (0..len).map(|i| rank.address(place, [skip / ELEMENT + i, 0], receives)).min().unwrap()
                }
                Address::Caller { .. } => rank.address(place, [0, 0], false) + skip / ELEMENT,
            };
            rank.posted += 1;
            rank.open.insert(rank.posted, (*task, start..start + len));
            let crosses = rank.subject.nodes.are_apart(rank.number, message.peer);
            rank.counted[..=usize::from(crosses)]
                .iter_mut()
                .for_each(|it| it[usize::from(receives)] += message.bytes as u64);
            posts.push((message, receives, (rank.posted, start..start + len)));
        };
        match task.work {
            Work::Send { message, from, skip } => post(self, message, from, skip, false),
            Work::Receive { message, to, skip } => post(self, message, to, skip, true),
            _ if task.is_offloaded() => {
                self.pending.push_back(*task);
                task.accesses.iter().filter(|it| it.buffer.on_device()).for_each(|it| self.window.release(it.buffer));
            }
            _ => self.work(task),
        }
    }
}

/// What a rank might find. Under a plan for GPUs most have one; under any other, those with an operand on the device.
fn random_arena(subject: Subject, mpi_takes_device: bool, rng: &mut Rng) -> Option<Arena> {
    let places = [Place::Pageable, Place::Pinned, Place::Device];
    let (plan, mut operands) = (subject.schedule.plan(), PerOperand::new(|_| places[rng.usize(..places.len())]));
    if plan.is_none_or(|plan| plan.problem.is_gram) {
        operands[Operand::B] = operands[Operand::A];
    }
    let has_gpu = if plan.is_some_and(Plan::is_for_gpus) {
        rng.u8(..8) > 0
    } else {
        rng.bool() && operands.0.contains(&Place::Device)
    };
    let site =
        Site { operands, workspace: places[usize::from(rng.u8(..4) > 0)], mpi_takes_device, reads_old: rng.bool() };
    let budget = [0, 6 << 10, 1 << 20][rng.usize(..3)];
    has_gpu.then(|| match subject.schedule {
        Schedule::Transfer(transfer) => Arena::for_sum(transfer, site, budget),
        _ => Arena::for_product(plan.unwrap(), site, budget),
    })
}

/// Panics unless every wanted (i, j, l) is computed exactly once, sends meet receives, no rank waits for ever, and
/// the workspace suffices. Returns the bytes that each rank sent and received, and those of each node.
/// `tamper` may change the tasks of rank 0.
pub fn prove(subject: Subject, rng: &mut Rng, tamper: impl FnOnce(&mut VecDeque<Task>)) -> [Vec<[u64; 2]>; 2] {
    // Windows with no room run the tasks strictly in order, which is the hardest case for a deadlock.
    let largest = [0, 8, 2000][rng.usize(..3)];
    let mpi_takes_device = rng.bool();
    let rank = |rank: usize| {
        let arena = random_arena(subject, mpi_takes_device, rng);
        Rank::new(subject, rank, rng.usize(..=largest), arena.as_ref())
    };
    let mut ranks: Vec<Rank> = (0..subject.nodes.ranks()).map(rank).collect();
    tamper(&mut ranks[0].tasks);
    let (mut queues, mut posts) = (HashMap::<_, [VecDeque<End>; 2]>::new(), Vec::new());
    let (mut order, mut has_moved): (Vec<usize>, _) = ((0..ranks.len()).collect(), true);
    while std::mem::take(&mut has_moved) {
        rng.shuffle(&mut order);
        for &rank in &order {
            has_moved |= ranks[rank].advance(rng, &mut posts) || !posts.is_empty();
            for (message, receives, end) in posts.drain(..) {
                let (from, to) = if receives { (message.peer, rank) } else { (rank, message.peer) };
                let queue = queues.entry((from, to, message.tag())).or_default();
                queue[usize::from(receives)].push_back(end);
                if queue.iter().all(|side| !side.is_empty()) {
                    let [send, receive] = queue.each_mut().map(|side| side.pop_front().unwrap());
                    let data = ranks[from].memory[send.1].to_vec();
                    ranks[to].memory[receive.1].copy_from_slice(&data);
                    ranks[from].matched.push(send.0);
                    ranks[to].matched.push(receive.0);
                }
            }
        }
    }
    assert!(ranks.iter().all(|rank| rank.tasks.is_empty() && rank.window.len() == 0), "deadlock");
    let whole =
        (0..subject.schedule.plan().map_or(0, |plan| plan.problem.sizes()[2])).map(term).fold(OLD, u64::wrapping_add);
    let mut nodes = vec![[0; 2]; subject.nodes.count()];
    for (number, rank) in ranks.iter_mut().enumerate() {
        assert!(rank.open.is_empty(), "a transfer is still open");
        (0..2).for_each(|way| nodes[subject.nodes.of(number)][way] += rank.counted[1][way]);
        for (block, &(start, _)) in subject.layouts[Operand::C].local_blocks(number).iter().zip(&rank.cells[Operand::C])
        {
            let places = block.cols().flat_map(|j| block.rows().map(move |i| [i, j]));
            let expected = places.map(|at| if subject.wants(at) { Symbol::Sum(at, whole) } else { Symbol::Old(at) });
            assert!(
                expected.zip(&rank.memory[start..]).all(|(expected, found)| expected == *found),
                "a wrong element of C"
            );
        }
    }
    [ranks.iter().map(|rank| rank.counted[0]).collect(), nodes]
}
