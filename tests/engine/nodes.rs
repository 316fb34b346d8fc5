//! Plans for nodes: what crosses the network, and that any map from ranks to nodes gives right results.

use cogemm::{Cyclic, Grid, Kind, Layout, Matrix, Op, Options, Plan, Planner, Problem};
use fastrand::Rng;

use crate::cases::Case;
use crate::planner::cyclic;
use crate::{in_nodes, options, random, square};

fn into_busiest_node(plan: &Plan) -> f64 {
    plan.node_traffic().iter().map(|node| node.received).max().unwrap() as f64
}

#[test]
fn any_map_gives_exact_products_and_sums() {
    for seed in 0..40 {
        let ranks = [4, 6, 7, 8, 12][seed as usize % 5];
        let nodes = random::nodes(&mut Rng::with_seed(seed), ranks);
        // So slow a network makes even these small products worth a search.
        in_nodes(&nodes, options(&[("network", "1MB"), ("max_memory", ["1G", "48K"][seed as usize % 2])]), |context| {
            let mut rng = Rng::with_seed(seed);
            for _ in 0..8 {
                let case = Case::random(&mut rng, ranks, 70);
                case.multiply(context).unwrap();
                case.into_sum(&mut rng, ranks).add(context).unwrap();
            }
        });
    }
}

#[test]
fn a_tile_enters_a_node_once_however_its_ranks_are_numbered() {
    let blocks: Vec<usize> = (0..16).map(|rank| rank / 4).collect();
    let round_robin: Vec<usize> = (0..16).map(|rank| rank % 4).collect();
    for (nodes, source) in [(&blocks, 0), (&round_robin, 0), (&blocks, 1)] {
        let axis = Cyclic::new(256, 8).source(source);
        let layout = Layout::cyclic(axis, axis, &Grid::new(8, 2)).unwrap();
        let problem = Problem::new(Kind::F64, (&layout, Op::Plain), (&layout, Op::Plain), &layout).unwrap();
        let figures = in_nodes(nodes, options(&[("network", "100MB")]), |context| {
            Case::of(&[(); 3].map(|()| layout.clone())).multiply(context).unwrap();
            (context.stats().bytes_received_from_other_nodes, context.plan(&problem).unwrap().node_traffic())
        });
        for node in 0..4 {
            let entered: u64 = (0..16).filter(|&rank| nodes[rank] == node).map(|rank| figures[rank].0).sum();
            // With one rank for each node, SUMMA brings in three quarters of one matrix.
            assert!(entered <= 256 * 256 * 8 * 3 / 4, "{entered} bytes with {nodes:?} from source {source}");
            assert_eq!(entered, figures[0].1[node].received);
        }
    }
}

#[test]
fn large_products_move_about_what_they_would_with_one_rank_for_each_node() {
    for (sizes, op, nodes, gigabytes) in [
        ([20_000; 3], Op::Plain, 8, 1.93),
        ([50_000; 3], Op::Plain, 64, 3.68),
        ([50_000; 3], Op::Plain, 256, 1.56),
        ([17_408, 17_408, 3_473_408], Op::Transpose, 128, 2.43),
        ([100_000, 100_000, 5000], Op::Plain, 64, 2.07),
    ] {
        let plan = Planner::new(nodes * 128)
            .ranks_per_node(128)
            .plan(&cyclic(sizes, op, 64, &Grid::squarest(nodes * 128)))
            .unwrap();
        assert!(into_busiest_node(&plan) <= 1.15e9 * gigabytes, "{plan}");
        assert!(plan.census(0).peers() < 600, "{} peers\n{plan}", plan.census(0).peers());
    }
}

#[test]
fn native_layouts_follow_the_nodes() {
    let plan = Planner::new(8 * 16).ranks_per_node(16).plan_native(Kind::F64, [8000; 3]).unwrap();
    // In a 2 x 2 x 2 grid of nodes, each holds half of its three faces.
    assert_eq!(into_busiest_node(&plan), 1.5 * 4000.0 * 4000.0 * 8.0, "{plan}");
    let entered = in_nodes(&(0..16).map(|rank| rank % 8).collect::<Vec<_>>(), Options::default(), |context| {
        Case::of(&context.native_layouts(160, 160, 160).unwrap()).multiply(context).unwrap();
        context.stats().bytes_received_from_other_nodes
    });
    assert_eq!(entered.iter().sum::<u64>(), 8 * 3 * 80 * 80 * 8 / 2);
}

#[test]
fn a_run_repeats_bit_for_bit_on_one_map() {
    let run = || {
        in_nodes(&[0, 1, 2, 0, 1, 2, 0, 1], options(&[("network", "1MB")]), |context| {
            let a = Matrix::from_fn(context, &square(97, 4, 8), |i, j| ((i * 31 + j) as f64).sin()).unwrap();
            let mut c = a.clone();
            context.gemm(0.3, a.op(Op::Transpose), &a, 0.7, &mut c).unwrap();
            c
        })
    };
    let first = run();
    (0..4).for_each(|_| assert_eq!(run(), first));
}
