//! Transfers between nodes run beside the arithmetic. Everything here is counted, not timed.

use std::collections::BTreeMap;

use cogemm::{Action, Grid, Matrix, Op, Plan, Planner, Source};
use fastrand::Rng;

use crate::cases::Case;
use crate::planner::cyclic;
use crate::{in_nodes, options, square};

/// The share of the bytes between nodes that a rank starts and awaits with no product in between, on some of the ranks.
fn exposed_share(plan: &Plan) -> f64 {
    let (mut exposed, mut all) = (0, 0);
    for rank in (0..plan.ranks()).step_by(plan.ranks() / 13 + 1) {
        let mut fresh = BTreeMap::<usize, usize>::new();
        plan.walk(rank, |action| match action {
            Action::Receive { peer, group, bytes, .. } if plan.node_of(peer) != plan.node_of(rank) => {
                *fresh.entry(group).or_default() += bytes;
                all += bytes;
            }
            Action::Multiply { .. } => fresh.clear(),
            Action::Wait { group, .. } => exposed += fresh.remove(&group).unwrap_or(0),
            _ => {}
        });
    }
    exposed as f64 / all as f64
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
    for (nodes, per_node, threads, budget) in [(8, 128, 1, 512 << 20), (32, 32, 1, 64 << 20), (16, 4, 32, 4 << 30)] {
        let planner = Planner::new(nodes * per_node).ranks_per_node(per_node).threads(threads).max_memory(budget);
        for (planner, (sizes, op)) in
            [planner, planner.network(25_000_000_000)].into_iter().flat_map(|it| shapes.map(|shape| (it, shape)))
        {
            let plan = planner.plan(&cyclic(sizes, op, 64, &Grid::squarest(nodes * per_node))).unwrap();
            let share = exposed_share(&plan);
            assert!(share <= 0.1, "{share}\n{plan}");
        }
    }
}

#[test]
fn a_plan_that_cannot_look_ahead_is_counted_as_exposed() {
    let recipe = "grid=4x4x1,order=CCA,aligned=mnk,place=mnk,blocks=1x1x1,outer=m,keep=-,depth=1";
    let planner = Planner::new(16).ranks_per_node(4).force(recipe.parse().unwrap());
    assert_eq!(exposed_share(&planner.plan(&cyclic([4000; 3], Op::Plain, 64, &Grid::new(4, 4))).unwrap()), 1.0);
}

#[test]
fn a_tapered_call_starts_and_ends_with_small_products() {
    let recipe = "grid=2x1x2,order=CCA,aligned=-,place=mnk,blocks=1x2x2,outer=m,keep=A,depth=2,taper=0x1x2";
    let plan = Planner::new(4).force(recipe.parse().unwrap()).plan(&cyclic([1600; 3], Op::Plain, 50, &Grid::new(2, 2)));
    let mut products = Vec::new();
    plan.unwrap().walk(0, |action| {
        if let Action::Multiply { sizes, .. } = action {
            products.push(sizes)
        }
    });
    let expected = [800, 400, 400].into_iter().flat_map(|n| [100, 100, 200, 400].map(|k| [800, n, k]));
    assert_eq!(products, expected.collect::<Vec<_>>());
}

#[test]
fn workers_multiply_exactly_and_repeatably_while_the_caller_drives_the_messages() {
    let plan = "grid=2x1x2,order=CCA,aligned=-,place=mnk,blocks=1x2x2,outer=m,keep=A,depth=3,taper=0x1x1,relays=1x2x1";
    for kernel in ["builtin", "blas"] {
        let settings = [("threads", "3"), ("kernel", kernel), ("device", "cpu"), ("plan", plan)];
        let run = || {
            in_nodes(&[0, 0, 1, 1], options(&settings), |context| {
                let layout = square(900, 32, 4);
                let a = Matrix::from_fn(context, &layout, |i, j| ((i * 31 + j) as f64).sin()).unwrap();
                let mut c = a.clone();
                context.gemm(0.3, &a, &a, 0.7, &mut c).unwrap();
                c
            })
        };
        assert_eq!(run(), run());
        in_nodes(&[0, 0, 1, 1], options(&settings), |context| {
            Case::of(&[(); 3].map(|()| square(520, 32, 4))).multiply(context).unwrap();
            Case::random(&mut Rng::with_seed(1), 4, 60).multiply(context).unwrap();
        });
    }
}

#[test]
fn the_ranks_agree_on_the_rates_and_say_where_they_came_from() {
    for (network, expected) in [("", (2.0 * 32e6, Source::Assumed)), ("8Gbit", (1e9, Source::Given))] {
        let all = in_nodes(&[0, 0, 1], options(&[("threads", "1"), ("network", network)]), |context| *context.rates());
        let link = all[0].list().into_iter().find(|rate| rate.name == "link").unwrap();
        assert!(all.iter().all(|rates| *rates == all[0]));
        assert_eq!((link.value, link.source), expected);
    }
    let text =
        Planner::new(4).network(12_500_000_000).plan_native(cogemm::Kind::F64, [9; 3]).unwrap().rates().to_string();
    assert!(text.lines().any(|line| line.starts_with("link ") && line.contains("12.5 GB/s  given")), "{text}");
}
