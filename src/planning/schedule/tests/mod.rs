//! Proves the schedules of random plans and redistributions on symbols.

mod hiding;
mod symbols;

use std::collections::VecDeque;

use fastrand::Rng;
use symbols::{ELEMENT, Subject, prove};

use super::*;
use crate::data::dims::{Operand, PerOperand};
use crate::data::layout::{Triangle, Uplo};
use crate::data::nodes::Nodes;
use crate::planning::plan::{Arena, Machine, Place, Site};
use crate::{Kind, Layout, Op, Planner, Problem};

#[path = "../../../../tests/engine/random.rs"]
mod random;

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
fn every_plan_of_a_gram_product_has_a_sound_schedule() {
    let mut folded = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (ranks, [n, k], ops) = (rng.usize(1..7), [(); 2].map(|()| rng.usize(1..28)), [Op::Plain, Op::Transpose]);
        let ops = if rng.bool() { ops } else { [ops[1], ops[0]] };
        let [a, c] = [ops[0].orient([n, k]), [n, n]].map(|shape| random::layout(rng, shape.into(), ranks));
        let mut problem = Problem::new(Kind::F64, (&a, ops[0]), (&a, ops[1]), &c).unwrap().gram().unwrap();
        problem.triangle = random_triangle(rng).or(random_triangle(rng));
        let (side, terms, outer) = (rng.usize(1..4), rng.usize(1..5), ["m", "n"][rng.usize(..2)]);
        let (order, keep) = (["ABA", "CCB", "CBA"][rng.usize(..3)], ["-", "AB"][rng.usize(..2)]);
        let only_k = format!(
            "grid=1x1x{ranks},order={order},aligned=mn,place=kmn,blocks={side}x{side}x{terms},outer={outer},keep={keep},depth=2"
        );
        let planner =
            Planner::new(ranks).force(if seed % 4 == 0 { random::recipe(rng, ranks) } else { only_k.parse().unwrap() });
        let planner = if seed % 3 > 0 { planner.gpu_memory(1 << 30) } else { planner };
        let plan = random_machine(rng, planner).plan(&problem).unwrap();
        println!("seed {seed}: {}", plan.recipe());
        folded += usize::from(plan.division.is_folded(&plan.nest));
        prove_plan(&plan, rng);
    }
    assert!(folded > 100);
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
            Subject { schedule: Schedule::Transfer(&transfer), nodes: &machine.nodes, layouts, ops, triangle },
            rng,
            |_| {},
        );
        let once = from.replicas() > 1 || nodes.iter().all(|node| node[1] <= (shape[0] * shape[1] * ELEMENT) as u64);
        assert!(once, "seed {seed}: an element entered a node twice");
    }
}

#[test]
fn on_one_node_a_rank_with_a_gpu_reads_each_element_of_its_inputs_once() {
    let layout = Layout::block_cyclic((64, 64), (4, 4), &crate::Grid::new(2, 2)).unwrap();
    let problem = Problem::new(Kind::F64, (&layout, Op::Plain), (&layout, Op::Plain), &layout).unwrap();
    let recipe = "grid=2x2x1,order=CCA,aligned=mnk,place=mnk,blocks=2x2x4,outer=m,keep=AB,depth=2".parse().unwrap();
    let plan = Planner::new(4).ranks_per_node(4).gpus_per_node(1).force(recipe).plan(&problem).unwrap();
    let arena = Arena::for_product(&plan, Site { workspace: Place::Pinned, ..Site::default() }, usize::MAX);
    for rank in 0..4 {
        let (local, mut read) =
            (Local { rank, message_limit: usize::MAX, stride: &|_, _| Some(32), arena: Some(&arena) }, 0);
        Schedule::Product(&plan).write(
            local,
            &mut Storage::default(),
            &mut |task: &Task, _: &Tables| match task.work {
                Work::Copy { indices: [rows, cols], from: (Address::Caller { .. }, _), .. } => {
                    read += rows.len * cols.len
                }
                Work::Send { message, from: Address::Caller { .. }, .. } => read += message.bytes / ELEMENT,
                _ => {}
            },
        );
        assert_eq!(read, 2 * 32 * 32, "rank {rank}");
    }
}

/// Whether the proof of a small plan fails, for any of some orders of events, if rank 0's tasks are tampered with.
fn is_caught(choices: &str, tamper: impl Fn(&mut VecDeque<Task>) + std::panic::RefUnwindSafe) -> bool {
    let layout = Layout::block_cyclic((12, 12), (2, 2), &crate::Grid::new(2, 2)).unwrap();
    let problem = Problem::new(Kind::F64, (&layout, Op::Transpose), (&layout, Op::Plain), &layout).unwrap();
    let recipe = format!("grid=1x2x2,order=CCA,aligned=-,place=nkm,outer=m,keep=-,depth=1,relays=2x1x1,{choices}");
    let plan = Planner::new(4).force(recipe.parse().unwrap()).gpu_memory(1 << 20).plan(&problem).unwrap();
    let run = |seed| std::panic::catch_unwind(|| prove(Subject::of(&plan), &mut Rng::with_seed(seed), &tamper));
    (0..30).any(|seed| run(seed).is_err())
}

#[test]
fn the_proof_fails_if_any_one_task_is_left_out() {
    let count = std::sync::atomic::AtomicUsize::new(usize::MAX);
    let works = |task: &&Task| task.work != Work::Fence;
    assert!(!is_caught("blocks=1x1x1", |tasks| {
        count.fetch_min(tasks.iter().filter(works).count(), std::sync::atomic::Ordering::Relaxed);
    }));
    for skipped in 0..count.into_inner() {
        let leave_out = |tasks: &mut VecDeque<Task>| {
            tasks.remove(tasks.iter().enumerate().filter(|it| works(&it.1)).nth(skipped).unwrap().0);
        };
        assert!(is_caught("blocks=1x1x1", leave_out), "task {skipped} was not missed");
    }
}

#[test]
fn the_proof_fails_if_one_kind_of_task_does_not_name_its_buffers() {
    fn is_on_device(address: &Address) -> bool {
        address.place() == Place::Device
    }
    let kinds: [fn(&Work) -> bool; 7] = [
        |work| matches!(work, Work::Send { .. }),
        |work| matches!(work, Work::Receive { .. }),
        |work| matches!(work, Work::Copy { from, to, .. } if ![from, to].iter().any(|end| is_on_device(&end.0))),
        |work| matches!(work, Work::Copy { to, .. } if is_on_device(&to.0)),
        |work| matches!(work, Work::Copy { from, .. } if is_on_device(&from.0)),
        |work| matches!(work, Work::Multiply(_)),
        |work| matches!(work, Work::Fence),
    ];
    assert!(!is_caught("blocks=3x1x3", |_| {}));
    for (number, is_of_kind) in kinds.into_iter().enumerate() {
        let forget = |tasks: &mut VecDeque<Task>| {
            let chosen = tasks.iter_mut().filter(|task| is_of_kind(&task.work));
            chosen.for_each(|task| *task = Task::new(task.queue, [], task.work));
        };
        assert!(is_caught("blocks=3x1x3", forget), "kind {number}");
    }
}
