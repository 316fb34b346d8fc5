//! Runs all ranks' schedules side by side on symbols instead of numbers, with no transport.
//!
//! An element of A or B is its pair of global indices. An element of C is its pair and a hash sum of
//! the values of l that went into it. Messages are unbuffered, and a buffer that is touched while
//! a transfer or a trailing product still uses it is a fault. A redistribution is proved the same way.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use super::*;
use crate::dims::{Operand, PerOperand};
use crate::index::Span;
use crate::layout::{Triangle, Uplo};
use crate::nodes::Nodes;
use crate::pack::Numbering;
use crate::transport::{GROUPS, Group, Message};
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
struct Subject<'a> {
    schedule: Schedule<'a>,
    nodes: &'a Nodes,
    layouts: PerOperand<&'a Layout>,
    ops: PerOperand<Op>,
    triangle: Option<Triangle>,
}

impl<'a> Subject<'a> {
    fn of(plan: &'a Plan) -> Self {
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

/// A step, with the index sets that it refers to.
type Written = (Step, [Vec<Span>; 2]);

struct Rank<'a> {
    subject: Subject<'a>,
    number: usize,
    steps: VecDeque<Written>,
    /// The workspace, then the caller's cells.
    memory: Vec<Symbol>,
    /// The offset and leading dimension of each cell.
    cells: PerOperand<Vec<(usize, usize)>>,
    /// Ranges in use by open transfers: the group, and whether it is a receive.
    pinned: Vec<(Range<usize>, Group, bool)>,
    unmatched: [usize; GROUPS],
    /// Products of a back end that trails: they run as late as the schedule allows.
    pending: VecDeque<Multiply>,
    /// Bytes sent and received: in all, and across nodes.
    counted: [[u64; 2]; 2],
}

impl<'a> Rank<'a> {
    fn new(subject: Subject<'a>, rank: usize) -> Self {
        let mut memory = vec![Symbol::Garbage; subject.schedule.workspace_bytes() / ELEMENT];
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
        // Every other rank sends from its own arrays where it can. All cut their longer transfers.
        let stride =
            |x: Operand, array: usize| (rank % 2 == 1 && subject.triangle.is_none()).then(|| cells[x][array].1);
        let mut steps = VecDeque::new();
        subject.schedule.write(
            Local { rank, message_limit: 40 * ELEMENT, stride: &stride },
            &mut Storage::default(),
            &mut |step, tables| {
                let spans = if let Step::Copy { indices, .. } = step {
                    indices.map(|it| tables.spans(it).to_vec())
                } else {
                    Default::default()
                };
                steps.push_back((*step, spans));
            },
        );
        let (pinned, pending) = Default::default();
        Rank {
            subject,
            number: rank,
            steps,
            memory,
            cells,
            pinned,
            unmatched: [0; GROUPS],
            pending,
            counted: [[0; 2]; 2],
        }
    }

    fn address(&self, place: Place, [row, col]: [usize; 2], writes: bool) -> usize {
        let address = match place {
            Place::Work { offset, ld } => offset / ELEMENT + col * ld + row,
            Place::Caller { operand, array, origin } => {
                let (start, ld) = self.cells[operand][array];
                assert!(origin[0] + row < ld && (!writes || operand == Operand::C));
                return start + (origin[1] + col) * ld + origin[0] + row;
            }
        };
        assert!(address < self.subject.schedule.workspace_bytes() / ELEMENT, "past the workspace");
        assert!(
            !self.pinned.iter().any(|(range, _, receives)| range.contains(&address) && (writes || *receives)),
            "a buffer is in flight"
        );
        address
    }

    fn put(&mut self, place: Place, at: [usize; 2], value: Symbol, blend: Blend) {
        let address = self.address(place, at, true);
        // As in the pipeline, the caller's elements outside the triangle are passed over.
        if !matches!(self.memory[address], Symbol::Old(at) if !self.subject.wants(at)) {
            self.memory[address] = blended(self.memory[address], value, blend);
        }
    }

    fn get(&self, place: Place, at: [usize; 2]) -> Symbol {
        self.memory[self.address(place, at, false)]
    }

    fn copy(&mut self, piece: &[Vec<Span>; 2], from: (Place, Numbering), to: (Place, Numbering), blend: Blend) {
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

    fn multiply_until(&mut self, step: usize) {
        let ops = self.subject.ops;
        while let Some(Multiply { tiles: PerOperand([a, b, c]), size: crate::dims::PerDim([m, n, k]), blend, .. }) =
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
            for (i, j) in (0..m * n).map(|at| (at % m, at / m)) {
                let at = [rows[i], cols[j]];
                self.put(
                    c,
                    [i, j],
                    if self.subject.wants(at) { Symbol::Sum(at, sum) } else { Symbol::Unwanted },
                    blend,
                );
            }
        }
    }

    /// Runs steps up to a wait that cannot end yet. Returns the messages posted: whether each is a receive, and its range.
    fn advance(&mut self) -> Vec<(Message, bool, Range<usize>)> {
        let mut posts = Vec::new();
        while self.steps.front().is_some_and(|it| !matches!(it.0, Step::Wait(group) if self.unmatched[group] > 0)) {
            let (step, spans) = self.steps.pop_front().unwrap();
            let mut post = |rank: &mut Self, message: Message, place: Place, skip: usize, receives: bool| {
                let (len, work) = (message.bytes / ELEMENT, |offset| Place::Work { offset: offset + skip, ld: 0 });
                let start = match place {
                    Place::Work { offset, .. } => {
                        (0..len).map(|i| rank.address(work(offset), [i, 0], receives)).min().unwrap()
                    }
                    Place::Caller { .. } => rank.address(place, [0, 0], false) + skip / ELEMENT,
                };
                rank.pinned.push((start..start + len, message.group, receives));
                rank.unmatched[message.group] += 1;
                let crosses = rank.subject.nodes.are_apart(rank.number, message.peer);
                rank.counted[..=usize::from(crosses)]
                    .iter_mut()
                    .for_each(|it| it[usize::from(receives)] += message.bytes as u64);
                posts.push((message, receives, start..start + len));
            };
            match step {
                Step::Copy { from, to, blend, .. } => self.copy(&spans, from, to, blend),
                Step::Send { message, from, skip } => post(self, message, from, skip, false),
                Step::Receive { message, offset } => post(self, message, Place::Work { offset, ld: 0 }, 0, true),
                Step::Wait(group) => self.pinned.retain(|pin| pin.1 != group),
                Step::Multiply(job) => {
                    self.pending.push_back(job);
                    if self.subject.schedule.plan().is_some_and(|plan| plan.division.lag == 0) {
                        self.multiply_until(job.step);
                    }
                }
                Step::ReleaseInputs(step) | Step::Collect(step) => self.multiply_until(step),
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

/// Panics unless every wanted (i, j, l) is computed exactly once, sends meet receives, no rank waits for ever, and
/// the workspace suffices. Returns the bytes that each rank sent and received, and those of each node.
fn prove(subject: Subject, rng: &mut Rng, tamper: impl Fn(&mut VecDeque<Written>)) -> [Vec<[u64; 2]>; 2] {
    let mut ranks: Vec<Rank> = (0..subject.nodes.ranks()).map(|rank| Rank::new(subject, rank)).collect();
    tamper(&mut ranks[0].steps);
    let mut queues = HashMap::<_, [VecDeque<(Group, Range<usize>)>; 2]>::new();
    let mut order: Vec<usize> = (0..ranks.len()).collect();
    while ranks.iter().any(|rank| !rank.steps.is_empty()) {
        let left = |ranks: &[Rank]| ranks.iter().map(|rank| rank.steps.len()).sum::<usize>();
        let before = left(&ranks);
        rng.shuffle(&mut order);
        for &rank in &order {
            for (message, receives, range) in ranks[rank].advance() {
                let (from, to) = if receives { (message.peer, rank) } else { (rank, message.peer) };
                let queue = queues.entry((from, to, message.tag())).or_default();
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
    let whole =
        (0..subject.schedule.plan().map_or(0, |plan| plan.problem.sizes()[2])).map(term).fold(OLD, u64::wrapping_add);
    let mut nodes = vec![[0; 2]; subject.nodes.count()];
    for (number, rank) in ranks.iter_mut().enumerate() {
        rank.multiply_until(usize::MAX);
        assert!(rank.pinned.is_empty(), "a transfer is still open");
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

/// Also shows that the bytes that a plan states are the ones that move.
fn prove_plan(plan: &Plan, rng: &mut Rng) {
    let [ranks, nodes] = prove(Subject::of(plan), rng, |_| {});
    let [for_ranks, for_nodes] = [plan.traffic(), plan.node_traffic()]
        .map(|all| all.iter().map(|it| [it.sent, it.received]).collect::<Vec<_>>());
    let at_most = |counted: &[[u64; 2]], stated: &[[u64; 2]]| {
        counted.as_flattened().iter().zip(stated.as_flattened()).all(|(a, b)| a <= b)
    };
    assert!(at_most(&ranks, &for_ranks) && at_most(&nodes, &for_nodes));
    let (division, shape) = (&plan.division, plan.division.shape);
    let within_teams = Operand::ALL.iter().all(|&x| shape.inner[x.across()].is_multiple_of(division.relays[x]));
    let whole_teams = plan
        .machine
        .nodes
        .teams(shape.team)
        .chunks_exact(shape.team)
        .all(|team| team.iter().all(|&rank| plan.node_of(rank as usize) == plan.node_of(team[0] as usize)));
    assert!(division.triangular || ranks == for_ranks && (nodes == for_nodes || !(within_teams && whole_teams)));
}

fn random_triangle(rng: &mut Rng) -> Option<Triangle> {
    (rng.u8(..3) == 0).then(|| Triangle { uplo: [Uplo::Upper, Uplo::Lower][rng.usize(..2)], strict: rng.bool() })
}

fn random_machine(rng: &mut Rng, planner: Planner) -> Machine {
    let machine = planner.machine().unwrap();
    Machine { nodes: Nodes::from_labels(random::nodes(rng, machine.ranks()).into_iter()), ..machine }
}

fn random_problem(rng: &mut Rng, ranks: usize, longest: usize) -> Problem {
    let ([m, n, k], triangle) = ([(); 3].map(|()| rng.usize(1..longest)), random_triangle(rng));
    let n = if triangle.is_some() { m } else { n };
    let ops = [(); 2].map(|()| if rng.bool() { Op::Plain } else { Op::Transpose });
    let shapes = [ops[0].orient([m, k]), ops[1].orient([k, n]), [m, n]];
    let [a, b, c] = shapes.map(|shape| random::layout(rng, shape.into(), ranks));
    let mut problem = Problem::new(Kind::F64, (&a, ops[0]), (&b, ops[1]), &c).unwrap();
    problem.triangle = triangle;
    problem
}

#[test]
fn every_plan_has_a_sound_schedule() {
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let ranks = if seed % 100 == 0 { rng.usize(100..300) } else { rng.usize(1..14) };
        let planner = Planner::new(ranks).force(random::recipe(rng, ranks));
        let planner = if rng.bool() { planner.gpu_memory(1 << 30) } else { planner };
        let plan = random_machine(rng, planner).plan(&random_problem(rng, ranks, 28)).unwrap();
        println!("seed {seed}: {}", plan.recipe());
        prove_plan(&plan, rng);
    }
}

#[test]
fn chosen_plans_are_sound_and_keep_their_budget() {
    for seed in 0..160 {
        let rng = &mut Rng::with_seed(seed);
        let (ranks, budget) = ([2, 5, 6, 12, 16, 30, 97, 256][seed as usize % 8], rng.usize(10..60) << 10);
        let plan = random_machine(rng, Planner::new(ranks).max_memory(budget).network(1 << 20))
            .plan(&random_problem(rng, ranks, 70))
            .unwrap();
        println!("seed {seed}: {}", plan.recipe());
        assert!(plan.workspace_bytes() <= budget);
        prove_plan(&plan, rng);
    }
}

#[test]
fn every_redistribution_has_a_sound_schedule() {
    for seed in 0..800 {
        let rng = &mut Rng::with_seed(seed);
        let (ranks, triangle, op, rows) =
            (rng.usize(1..14), random_triangle(rng), [Op::Plain, Op::Transpose][rng.usize(..2)], rng.usize(1..50));
        let shape = [rows, if triangle.is_some() { rows } else { rng.usize(1..50) }];
        let (from, to) =
            (random::layout(rng, op.orient(shape).into(), ranks), random::layout(rng, shape.into(), ranks));
        let (from, planner) = (
            if seed % 10 == 0 && op == Op::Plain { &to } else { &from },
            Planner::new(ranks).max_memory(rng.usize(4..30) << 10),
        );
        let machine = random_machine(rng, planner);
        let transfer = Transfer::new(&machine, Kind::F64, (from, op), &to, triangle).unwrap();
        let (layouts, ops) = (PerOperand([from, from, &to]), PerOperand([op, op, Op::Plain]));
        let [_, nodes] = prove(
            Subject {
                schedule: Schedule::Transfer(&transfer, &machine),
                nodes: &machine.nodes,
                layouts,
                ops,
                triangle,
            },
            rng,
            |_| {},
        );
        let once = from.replicas() > 1 || nodes.iter().all(|node| node[1] <= (shape[0] * shape[1] * ELEMENT) as u64);
        assert!(once, "seed {seed}: an element entered a node twice");
    }
}

#[test]
fn the_proof_fails_if_any_one_step_is_left_out() {
    let layout = Layout::block_cyclic((12, 12), (2, 2), &crate::Grid::new(2, 2)).unwrap();
    let problem = Problem::new(Kind::F64, (&layout, Op::Transpose), (&layout, Op::Plain), &layout).unwrap();
    let recipe =
        "grid=1x2x2,order=CCA,aligned=-,place=nkm,staged=A,blocks=1x1x1,outer=m,keep=-,depth=1".parse().unwrap();
    let plan = Planner::new(4).force(recipe).plan(&problem).unwrap();
    prove_plan(&plan, &mut Rng::with_seed(0));
    for skipped in 0..Rank::new(Subject::of(&plan), 0).steps.len() {
        let run = || {
            prove(Subject::of(&plan), &mut Rng::with_seed(0), |steps| {
                steps.retain_mut({
                    let mut at = 0..;
                    move |_| at.next() != Some(skipped)
                })
            })
        };
        assert!(std::panic::catch_unwind(run).is_err(), "step {skipped} was not missed");
    }
}
