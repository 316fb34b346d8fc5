//! Runs all ranks' schedules side by side on symbols instead of numbers, with no transport.
//!
//! An element of A or B is its pair of global indices. An element of C is its pair and a hash sum of
//! the values of l that went into it. Messages are unbuffered, and a buffer that is touched while
//! a transfer or a trailing product still uses it is a fault.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use super::*;
use crate::pack::Numbering;
use crate::plan::Operand;
use crate::{Kind, Layout, Op, Planner, Problem};

#[path = "../../tests/engine/random.rs"]
mod random;

const ELEMENT: usize = 8;
/// What beta times the old C adds to an element's sum.
const OLD: u64 = 0x0123_4567;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Symbol {
    Garbage,
    Zero,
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
        (Blend::Beta, Symbol::Old(at), value) => blended(Symbol::Sum(at, OLD), value, Blend::Add),
        (Blend::Add, Symbol::Zero | Symbol::Sum(..), Symbol::Zero) => target,
        (Blend::Add, Symbol::Zero, Symbol::Sum(..)) => value,
        (Blend::Add, Symbol::Sum(at, a), Symbol::Sum(other, b)) if at == other => Symbol::Sum(at, a.wrapping_add(b)),
        fault => panic!("cannot blend {fault:?}"),
    }
}

struct Rank {
    schedule: Schedule,
    steps: VecDeque<Step>,
    /// The workspace, then the caller's cells.
    memory: Vec<Symbol>,
    /// The offset and leading dimension of each cell.
    cells: [Vec<(usize, usize)>; 3],
    offered: usize,
    /// Ranges in use by open transfers: the group, and whether it is a receive.
    pinned: Vec<(Range<usize>, Group, bool)>,
    unmatched: [usize; GROUPS],
    /// Products of a back end that trails: they run as late as the schedule allows.
    pending: VecDeque<Multiply>,
    counted: [u64; 2],
}

impl Rank {
    fn new(plan: &Arc<Plan>, rank: usize) -> Rank {
        let (schedule, mut steps) = (Schedule::product(plan.clone(), rank), VecDeque::new());
        schedule.for_each_step(|step| steps.push_back(*step));
        let mut memory = vec![Symbol::Garbage; plan.workspace_bytes() / ELEMENT];
        let cells = Operand::ALL.map(|operand| {
            let symbol = |at| {
                if operand == Operand::C {
                    Symbol::Old(at)
                } else {
                    Symbol::Input(operand, plan.problem.ops[operand].orient(at))
                }
            };
            let mut store = |block: &crate::LocalBlock| {
                let start = memory.len();
                memory.extend(block.cols().flat_map(|j| block.rows().map(move |i| symbol([i, j]))));
                (start, block.shape().0)
            };
            plan.problem.layouts[operand].local_blocks(rank).iter().map(&mut store).collect()
        });
        Rank {
            schedule,
            steps,
            memory,
            cells,
            offered: 0,
            pinned: Vec::new(),
            unmatched: [0; GROUPS],
            pending: VecDeque::new(),
            counted: [0; 2],
        }
    }

    fn address(&self, place: Place, [row, col]: [usize; 2], writes: bool) -> usize {
        let address = match place {
            Place::Work { offset, ld } => offset / ELEMENT + col * ld + row,
            Place::Caller { operand, cell, origin } => {
                let (start, ld) = self.cells[operand][cell];
                assert!(origin[0] + row < ld && (!writes || operand == Operand::C));
                return start + (origin[1] + col) * ld + origin[0] + row;
            }
        };
        assert!(address < self.schedule.workspace_bytes() / ELEMENT, "past the workspace");
        assert!(
            !self.pinned.iter().any(|(range, _, receives)| range.contains(&address) && (writes || *receives)),
            "a buffer is in flight"
        );
        address
    }

    fn put(&mut self, place: Place, at: [usize; 2], value: Symbol, blend: Blend) {
        let address = self.address(place, at, true);
        self.memory[address] = blended(self.memory[address], value, blend);
    }

    fn get(&self, place: Place, at: [usize; 2]) -> Symbol {
        self.memory[self.address(place, at, false)]
    }

    fn copy(&mut self, piece: Piece, from: (Place, Numbering), to: (Place, Numbering), blend: Blend) {
        let [rows, cols] = piece.map(|indices| {
            let mut pairs = Vec::new();
            for span in self.schedule.tables().spans(indices) {
                let strides = [from.1, to.1].map(|numbering| numbering.stride(span, pairs.len()));
                pairs.extend(
                    (0..span.size())
                        .map(|i| strides.map(|stride| stride.start + i / span.len * stride.step + i % span.len)),
                );
            }
            pairs
        });
        for (row, col) in rows.iter().flat_map(|row| cols.iter().map(move |col| (row, col))) {
            self.put(to.0, [row[1], col[1]], self.get(from.0, [row[0], col[0]]), blend);
        }
    }

    fn multiply_until(&mut self, step: usize, ops: [Op; 3]) {
        while let Some(Multiply { tiles: [a, b, c], sizes: [m, n, k], blend, .. }) =
            self.pending.front().copied().filter(|job| job.step <= step)
        {
            self.pending.pop_front();
            let input = |place, operand: Operand, at| match self.get(place, ops[operand].orient(at)) {
                Symbol::Input(found, at) if found == operand => at,
                other => panic!("{other:?} in a tile of {operand:?}"),
            };
            // Each tile must be rows × columns, with the same l in both.
            let rows: Vec<usize> = (0..m).map(|i| input(a, Operand::A, [i, 0])[0]).collect();
            let cols: Vec<usize> = (0..n).map(|j| input(b, Operand::B, [0, j])[1]).collect();
            let mut sum = 0u64;
            for at in 0..k {
                let l = input(a, Operand::A, [0, at])[1];
                assert!(
                    (0..m).all(|i| input(a, Operand::A, [i, at]) == [rows[i], l])
                        && (0..n).all(|j| input(b, Operand::B, [at, j]) == [l, cols[j]])
                );
                sum = sum.wrapping_add(term(l));
            }
            (0..m * n)
                .for_each(|at| self.put(c, [at % m, at / m], Symbol::Sum([rows[at % m], cols[at / m]], sum), blend));
        }
    }

    /// Runs steps up to a wait that cannot end yet. Returns the messages posted: whether each is a receive, and its range.
    fn advance(&mut self, plan: &Plan) -> Vec<(Message, bool, Range<usize>)> {
        let mut posts = Vec::new();
        while let Some(step) =
            self.steps.front().copied().filter(|step| !matches!(*step, Step::Wait(group) if self.unmatched[group] > 0))
        {
            self.steps.pop_front();
            match step {
                Step::Copy { piece, from, to, blend } => self.copy(piece, from, to, blend),
                Step::Offer { piece, from, offset } => {
                    self.offered = offset;
                    self.copy(
                        piece,
                        (from, Numbering::Local),
                        (Place::Work { offset, ld: piece[0].len }, Numbering::Packed),
                        Blend::Replace,
                    );
                }
                Step::Send(message) | Step::SendOffered(message) | Step::Receive(message) => {
                    let (receives, len) = (matches!(step, Step::Receive(_)), message.bytes / ELEMENT);
                    let offset = message.offset + if matches!(step, Step::SendOffered(_)) { self.offered } else { 0 };
                    let addresses: Vec<usize> =
                        (0..len).map(|i| self.address(Place::Work { offset, ld: 0 }, [i, 0], receives)).collect();
                    self.pinned.push((addresses[0]..addresses[0] + len, message.group, receives));
                    self.unmatched[message.group] += 1;
                    self.counted[usize::from(receives)] += message.bytes as u64;
                    posts.push((message, receives, addresses[0]..addresses[0] + len));
                }
                Step::Wait(group) => self.pinned.retain(|pin| pin.1 != group),
                Step::Multiply(job) => {
                    self.pending.push_back(job);
                    if plan.lag == 0 {
                        self.multiply_until(job.step, plan.problem.ops);
                    }
                }
                Step::ReleaseInputs(step) | Step::Collect(step) => self.multiply_until(step, plan.problem.ops),
                Step::Scale { target, shape: [m, n], zero } => {
                    (0..m * n).for_each(|at| {
                        self.put(
                            target,
                            [at % m, at / m],
                            Symbol::Zero,
                            if zero { Blend::Replace } else { Blend::Beta },
                        )
                    });
                }
                Step::Sum { from, to, len } => {
                    let [from, to] = [from, to].map(|offset| Place::Work { offset, ld: 0 });
                    (0..len).for_each(|i| self.put(to, [i, 0], self.get(from, [i, 0]), Blend::Add));
                }
            }
        }
        posts
    }
}

/// Panics unless every (i, j, l) is computed exactly once, sends meet receives, no rank waits for
/// ever, the workspace suffices, and the predicted bytes are the counted ones.
fn prove(plan: Plan, rng: &mut Rng, tamper: impl Fn(&mut VecDeque<Step>)) {
    let plan = Arc::new(plan);
    let mut ranks: Vec<Rank> = (0..plan.ranks).map(|rank| Rank::new(&plan, rank)).collect();
    tamper(&mut ranks[0].steps);
    let mut queues = HashMap::<_, [VecDeque<(Group, Range<usize>)>; 2]>::new();
    let mut order: Vec<usize> = (0..plan.ranks).collect();
    while ranks.iter().any(|rank| !rank.steps.is_empty()) {
        let left = |ranks: &[Rank]| ranks.iter().map(|rank| rank.steps.len()).sum::<usize>();
        let before = left(&ranks);
        rng.shuffle(&mut order);
        for &rank in &order {
            for (message, receives, range) in ranks[rank].advance(&plan) {
                let (from, to) = if receives { (message.peer, rank) } else { (rank, message.peer) };
                let queue = queues.entry((from, to, message.tag)).or_default();
                queue[usize::from(receives)].push_back((message.group, range));
                if queue.iter().all(|side| !side.is_empty()) {
                    let [send, receive] = queue.each_mut().map(|side| side.pop_front().unwrap());
                    let data = ranks[from].memory[send.1].to_vec();
                    ranks[to].memory[receive.1].copy_from_slice(&data);
                    ranks[from].unmatched[send.0] -= 1;
                    ranks[to].unmatched[receive.0] -= 1;
                }
            }
        }
        assert!(left(&ranks) < before, "deadlock");
    }
    let whole = (0..plan.problem.sizes()[2]).map(term).fold(OLD, u64::wrapping_add);
    for ((number, rank), predicted) in ranks.iter_mut().enumerate().zip(plan.traffic()) {
        rank.multiply_until(usize::MAX, plan.problem.ops);
        assert!(rank.pinned.is_empty(), "a transfer is still open");
        assert_eq!(rank.counted, [predicted.sent, predicted.received]);
        for (block, &(start, _)) in
            plan.problem.layouts[Operand::C].local_blocks(number).iter().zip(&rank.cells[Operand::C])
        {
            let expected = block.cols().flat_map(|j| block.rows().map(move |i| Symbol::Sum([i, j], whole)));
            assert!(
                expected.zip(&rank.memory[start..]).all(|(expected, found)| expected == *found),
                "a wrong element of C"
            );
        }
    }
}

fn random_problem(rng: &mut Rng, ranks: usize, longest: usize) -> Problem {
    let [m, n, k] = [(); 3].map(|()| rng.usize(1..longest));
    let ops = [(); 2].map(|()| if rng.bool() { Op::Plain } else { Op::Transpose });
    let shapes = [ops[0].orient([m, k]), ops[1].orient([k, n]), [m, n]];
    let [a, b, c] = shapes.map(|shape| random::layout(rng, shape.into(), ranks));
    Problem::new(Kind::F64, (&a, ops[0]), (&b, ops[1]), &c).unwrap()
}

#[test]
fn every_plan_has_a_sound_schedule() {
    for seed in 0..1200 {
        let rng = &mut Rng::with_seed(seed);
        let ranks = if seed % 100 == 0 { rng.usize(100..300) } else { rng.usize(1..14) };
        let planner = Planner::new(ranks).force(random::recipe(rng, ranks));
        let planner = if rng.bool() { planner.gpu_memory(1 << 30) } else { planner };
        let plan = planner.plan(&random_problem(rng, ranks, 28)).unwrap();
        println!("seed {seed}: {}", plan.recipe());
        prove(plan, rng, |_| {});
    }
}

#[test]
fn chosen_plans_are_sound_and_keep_their_budget() {
    for seed in 0..160 {
        let rng = &mut Rng::with_seed(seed);
        let (ranks, budget) = ([2, 5, 6, 12, 16, 30, 97, 256][seed as usize % 8], rng.usize(10..60) << 10);
        let plan = Planner::new(ranks).max_memory(budget).plan(&random_problem(rng, ranks, 70)).unwrap();
        println!("seed {seed}: {}", plan.recipe());
        assert!(plan.workspace_bytes() <= budget);
        prove(plan, rng, |_| {});
    }
}

#[test]
fn the_proof_fails_if_any_one_step_is_left_out() {
    let layout = Layout::block_cyclic((12, 12), (2, 2), &crate::Grid::new(2, 2)).unwrap();
    let problem = Problem::new(Kind::F64, (&layout, Op::Transpose), (&layout, Op::Plain), &layout).unwrap();
    let recipe =
        "grid=1x2x2,order=CCA,aligned=-,place=nkm,staged=A,blocks=1x1x1,outer=m,keep=-,depth=1".parse().unwrap();
    let plan = Planner::new(4).force(recipe).plan(&problem).unwrap();
    prove(plan.clone(), &mut Rng::with_seed(0), |_| {});
    for skipped in 0..Rank::new(&Arc::new(plan.clone()), 0).steps.len() {
        let run = || {
            prove(plan.clone(), &mut Rng::with_seed(0), |steps| {
                steps.retain_mut({
                    let mut at = 0..;
                    move |_| at.next() != Some(skipped)
                })
            })
        };
        assert!(std::panic::catch_unwind(run).is_err(), "step {skipped} was not missed");
    }
}
