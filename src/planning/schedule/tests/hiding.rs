//! Counts the bytes between nodes for which a rank waits with no product to run.

use std::collections::VecDeque;

use super::super::*;
use crate::{Grid, Kind, Op, Planner, Problem};

/// A rank that takes its tasks as the executor does. A transfer ends during the first product that starts after it.
/// If no task is ready, the rank waits for its oldest transfer.
struct Waiter<'a> {
    plan: &'a Plan,
    rank: usize,
    window: Window,
    open: VecDeque<Task>,
    /// The bytes that it receives from other nodes, and those of them that it waits for.
    crossing: usize,
    exposed: usize,
}

impl Waiter<'_> {
    fn crossing_bytes(&self, task: &Task) -> usize {
        match task.work {
            Work::Receive { message, .. } if self.plan.node_of(message.peer) != self.plan.node_of(self.rank) => {
                message.bytes
            }
            _ => 0,
        }
    }

    fn end(&mut self, task: &Task) {
        let held = if task.is_transfer() { 2 } else { 3 };
        task.accesses[..held].iter().for_each(|access| self.window.release(access.buffer));
    }
}

impl Runner for Waiter<'_> {
    fn window(&mut self) -> &mut Window {
        &mut self.window
    }

    fn start(&mut self, task: &Task, _: &Tables) {
        if task.is_transfer() {
            self.crossing += self.crossing_bytes(task);
            return self.open.push_back(*task);
        }
        self.end(task);
        if matches!(task.work, Work::Multiply(_)) {
            std::mem::take(&mut self.open).iter().for_each(|transfer| self.end(transfer));
        }
    }

    fn wait(&mut self) {
        let oldest = self.open.pop_front().unwrap();
        self.exposed += self.crossing_bytes(&oldest);
        self.end(&oldest);
    }
}

/// The exposed share of the bytes that some of the ranks receive from other nodes.
fn exposed_share(plan: &Plan) -> f64 {
    let (mut exposed, mut crossing) = (0, 0);
    for rank in (0..plan.ranks()).step_by(plan.ranks() / 13 + 1) {
        let runner = Waiter { plan, rank, window: Window::default(), open: VecDeque::new(), crossing: 0, exposed: 0 };
        let mut paced = Paced { runner, capacity: Schedule::Product(plan).window_tasks() };
        let local = Local { rank, message_limit: usize::MAX, stride: &|_, _| None, arena: None };
        Schedule::Product(plan).write(local, &mut Storage::default(), &mut paced);
        let waiter = &mut paced.runner;
        while !waiter.open.is_empty() {
            waiter.wait();
        }
        (exposed, crossing) = (exposed + waiter.exposed, crossing + waiter.crossing);
    }
    exposed as f64 / crossing as f64
}

fn cyclic([m, n, k]: [usize; 3], op: Op, ranks: usize) -> Problem {
    let layout = |shape: [usize; 2]| Layout::block_cyclic(shape.into(), (64, 64), &Grid::squarest(ranks)).unwrap();
    Problem::new(Kind::F64, (&layout(op.orient([m, k])), op), (&layout([k, n]), Op::Plain), &layout([m, n])).unwrap()
}

#[test]
fn large_plans_await_at_most_a_tenth_of_the_bytes_between_nodes_with_nothing_to_multiply() {
    let shapes = [
        ([40_000; 3], Op::Plain),
        ([40_000; 3], Op::Transpose),
        ([17_408, 17_408, 400_000], Op::Transpose),
        ([100_000, 100_000, 5000], Op::Plain),
        ([1_200_000, 6000, 6000], Op::Plain),
    ];
    let mut misses = String::new();
    for (nodes, per_node, threads, budget) in [(8, 128, 1, 512 << 20), (32, 32, 1, 64 << 20), (16, 4, 32, 4 << 30)] {
        let planner = Planner::new(nodes * per_node).ranks_per_node(per_node).threads(threads).max_memory(budget);
        for planner in [planner, planner.network(25_000_000_000)] {
            for (sizes, op) in shapes {
                let plan = planner.plan(&cyclic(sizes, op, nodes * per_node)).unwrap();
                let share = exposed_share(&plan);
                if !(0.0..=0.1).contains(&share) {
                    misses += &format!("{share:.3} of {sizes:?} on {nodes} nodes: {}\n", plan.recipe());
                }
            }
        }
    }
    assert!(misses.is_empty(), "{misses}");
}

#[test]
fn a_plan_that_cannot_look_ahead_is_counted_as_exposed() {
    let recipe = "grid=4x4x1,order=CCA,aligned=mnk,place=mnk,blocks=1x1x1,outer=m,keep=-,depth=1";
    let planner = Planner::new(16).ranks_per_node(4).force(recipe.parse().unwrap());
    assert_eq!(exposed_share(&planner.plan(&cyclic([4000; 3], Op::Plain, 16)).unwrap()), 1.0);
}
