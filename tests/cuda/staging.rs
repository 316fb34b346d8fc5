//! What passes through the pinned rings, and what need not.

use cogemm::{Action, Grid, Kind, Layout, Matrix, Op, Planner, Problem};

use crate::case::{Case, Place, on_ranks, plan};
use crate::stand_in::StandIn;

#[test]
fn several_threads_stage_tiles_of_many_pieces() {
    let stand_in = StandIn::new("");
    // A tall tile has fewer columns in a piece than there are threads.
    for (seed, [m, n], threads) in [(0, [1100, 900], 3), (1, [200_003, 5], 5), (2, [1100, 900], 2)] {
        stand_in.configure(&format!("order={seed}"));
        on_ranks(1, &format!("threads={threads} max_memory=32M {}", plan("1x1x1", [1, 1, 1], 'm')), |context| {
            let layout = |shape| Layout::on_rank(shape, 0);
            let value = |i: usize, j: usize| (i * n + j) as f64;
            let a = Matrix::from_fn(context, &layout((m, n)), value).unwrap();
            let b = Matrix::from_fn(context, &layout((n, n)), |l, j| f64::from(l == (j + 1) % n)).unwrap();
            for beta in [0.0, 2.0] {
                let mut c = Matrix::from_fn(context, &layout((m, n)), value).unwrap();
                context.gemm(1.0, &a, &b, beta, &mut c).unwrap();
                assert!(c.entries().all(|(i, j, found)| found == value(i, (j + 1) % n) + beta * value(i, j)));
            }
        });
    }
}

#[test]
fn a_card_that_reads_pageable_memory_has_nothing_staged() {
    let stand_in = StandIn::new("");
    for (seed, beta) in [(0, 0.0), (1, 1.0), (2, 3.0)] {
        stand_in.configure(&format!("coherent=1 order={seed}"));
        on_ranks(1, &plan("1x1x1", [3, 2, 4], 'm'), |context| Case { beta, ..Case::new([40; 3]) }.check(context));
        assert!(stand_in.count("staged") == 0 && stand_in.count("coherent_copies") > 0, "beta = {beta}");
        on_ranks(4, "gpu_max_memory=30K", |context| {
            let (mut random, places) =
                (fastrand::Rng::with_seed(seed), [Place::Pageable, Place::Pageable, Place::Device]);
            (0..6).for_each(|_| Case::random(&mut random, 50, &places).check(context));
        });
    }
}

#[test]
fn tiles_are_multiples_of_128_but_for_the_last_of_a_side() {
    for (ranks, size) in [(1, 32768), (1, 9001), (4, 30000), (6, 50001)] {
        let layout = Layout::block_cyclic((size, size), (64, 64), &Grid::squarest(ranks)).unwrap();
        let problem = Problem::new(Kind::F64, (&layout, Op::Plain), (&layout, Op::Plain), &layout).unwrap();
        let plan = Planner::new(ranks).ranks_per_node(ranks).threads(8).gpus_per_node(1).plan(&problem).unwrap();
        let (mut round, mut all) = ([0; 3], 0);
        plan.walk(0, |action| {
            if let Action::Multiply { sizes, .. } = action {
                (0..3).for_each(|dim| {
                    round[dim] += usize::from(sizes[dim] % 128 == 0 || sizes[dim] % 128 == plan.brick()[dim] % 128)
                });
                all += 1;
            }
        });
        // k may be sorted into classes, each of which has a last tile.
        assert!(all > 4 && round[..2] == [all; 2] && 2 * round[2] >= all, "{round:?} of {all}: {}", plan.recipe());
    }
}
