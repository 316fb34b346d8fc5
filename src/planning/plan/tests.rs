//! Holds the estimate of a load to its exact count.

use fastrand::Rng;

use super::cost::{Cost, Load};
use super::placement::Dealer;
use super::*;
use crate::{Grid, Kind, Layout, Op};

#[test]
fn the_estimate_is_the_count_on_small_grids_and_near_it_on_large_ones() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (nodes, per_node) = [(12, 1), (1, 8), (4, 8), (3, 6), (16, 32), (900, 1)][seed as usize % 6];
        let ranks = nodes * per_node;
        let grid =
            [Grid::squarest(ranks), Grid::new(ranks, 1), Grid::column_major(per_node, nodes)][rng.usize(..3)].clone();
        let ([m, n, k], op) = ([(); 3].map(|()| rng.usize(5000..60_000)), [Op::Plain, Op::Transpose][rng.usize(..2)]);
        let [a, b, c] = [op.orient([m, k]), [k, n], [m, n]].map(|shape| {
            let block = [8, 32, 32, 50][rng.usize(..4)];
            Layout::block_cyclic(shape.into(), (block, block), &grid).unwrap()
        });
        let problem = Problem::new(Kind::F64, (&a, op), (&b, Op::Plain), &c).unwrap();
        let plan = Planner::new(ranks).ranks_per_node(per_node).plan(&problem).unwrap();

        let (mut division, dealer) =
            (plan.division.clone(), Dealer::new(&problem, &plan.machine.nodes, plan.division.shape.team));
        let words = |load: &Load| {
            let cost = Cost::default().moving(load, &PerOperand([1.0; 3]));
            [cost.rank_words, cost.node_words]
        };
        let (estimated, counted) = (words(&division.estimate(&problem, &plan.machine, &dealer).0), words(&plan.load()));
        let tolerance = if ranks < 100 { 0.01 } else { 0.2 };
        let near = |side: usize| (estimated[side] - counted[side]).abs() <= tolerance * counted[side];
        assert!(near(0) && near(1), "seed {seed}: estimated {estimated:?}, counted {counted:?}\n{plan}");
    }
}
