//! What the planner chooses. Everything here is counted, not timed.

use cogemm::{Error, Grid, Kind, Layout, Op, Plan, Planner, Problem, Recipe};

pub fn cyclic([m, n, k]: [usize; 3], op_a: Op, block: usize, grid: &Grid) -> Problem {
    let layout = |shape| Layout::block_cyclic(shape, (block, block), grid).unwrap();
    let a = layout(if op_a == Op::Plain { (m, k) } else { (k, m) });
    Problem::new(Kind::F64, (&a, op_a), (&layout((k, n)), Op::Plain), &layout((m, n))).unwrap()
}

fn received(plan: &Plan) -> u64 {
    plan.traffic().iter().map(|rank| rank.received).max().unwrap()
}

#[test]
fn one_rank_makes_one_call_with_no_workspace() {
    for size in [1, 100, 20_000] {
        let plan = Planner::new(1).max_memory(0).plan(&cyclic([size; 3], Op::Transpose, 7, &Grid::new(1, 1))).unwrap();
        assert_eq!((plan.steps(), plan.workspace_bytes(), received(&plan)), (1, 0, 0));
    }
}

#[test]
fn the_split_follows_the_shape_and_the_layouts() {
    let grid = |sizes, op, rows, cols| {
        Planner::new(rows * cols).plan(&cyclic(sizes, op, 50, &Grid::new(rows, cols))).unwrap().grid()
    };
    assert_eq!(grid([9000, 9000, 300], Op::Plain, 3, 3), [3, 3, 1]);
    assert_eq!(grid([400, 400, 90_000], Op::Transpose, 9, 1), [1, 1, 9]);
    assert_eq!(grid([90_000, 400, 400], Op::Plain, 9, 1), [9, 1, 1]);
    assert_eq!(grid([16_000; 3], Op::Plain, 16, 32), [8, 8, 8]);
}

#[test]
fn a_prime_number_of_ranks_leaves_one_idle_rather_than_split_one_way() {
    let plan = Planner::new(97).plan(&cyclic([9700; 3], Op::Plain, 50, &Grid::new(1, 97))).unwrap();
    let mut grid = plan.grid();
    grid.sort();
    assert_eq!(grid, [4, 4, 6]);
    assert_eq!((0..97).filter(|&rank| plan.brick_of(rank).is_none()).count(), 1);
}

#[test]
fn operands_that_are_in_place_do_not_move() {
    let plan = Planner::new(4).plan(&cyclic([200, 200, 80_000], Op::Transpose, 50, &Grid::new(4, 1))).unwrap();
    assert!(plan.to_string().contains("A in place; B in place"), "{plan}");
    assert!(received(&plan) <= 200 * 200 * 8);
}

#[test]
fn native_plans_stay_near_the_lower_bound() {
    for sizes in [[50_000; 3], [17_408, 17_408, 3_473_408], [1_200_000, 6000, 6000], [100_000, 100_000, 5000]] {
        let ratio = |ranks: usize| {
            let plan = Planner::new(ranks).plan_native(Kind::F64, sizes).unwrap();
            assert!(plan.grid().iter().product::<usize>() * 20 >= ranks * 19, "{plan}");
            assert!((1.0 - 1e-9..=2.1).contains(&plan.ratio_to_bound()), "{plan}");
            plan.ratio_to_bound().ln()
        };
        let logs: Vec<f64> = (64..=2048).step_by(11).map(ratio).collect();
        assert!((logs.iter().sum::<f64>() / logs.len() as f64).exp() <= 1.05);
    }
}

#[test]
fn at_scale_a_rank_has_hundreds_of_peers_and_a_small_schedule() {
    let layout = |block| Layout::block_cyclic((100_000, 100_000), (block, block), &Grid::new(128, 144)).unwrap();
    let problem = Problem::new(Kind::F64, (&layout(48), Op::Plain), (&layout(100), Op::Plain), &layout(1)).unwrap();
    let plan = Planner::new(18_432).plan(&problem).unwrap();
    assert!(plan.relays() != [1; 3]);
    for rank in [0, 9000, 18_431] {
        let census = plan.census(rank);
        assert!(
            census.peers() < 1000 && census.schedule_bytes < 1 << 20,
            "{} peers, {} bytes",
            census.peers(),
            census.schedule_bytes
        );
    }
}

#[test]
fn the_tables_of_a_long_thin_product_keep_to_the_budget() {
    for (width, k, blocks) in [(1, 80_000_000, [32, 33]), (3, 16_000_000, [1, 1009])] {
        let layout = |rows, block| Layout::block_cyclic((rows, width), (block, 1), &Grid::new(2, 1)).unwrap();
        let [a, b] = blocks.map(|block| layout(k, block));
        let problem = Problem::new(Kind::F64, (&a, Op::Transpose), (&b, Op::Plain), &layout(width, 1)).unwrap();
        let plan = Planner::new(2).max_memory(16 << 20).plan(&problem).unwrap();
        let tables = plan.census(0).schedule_bytes;
        assert!(tables > 0 && plan.workspace_bytes() + tables <= 16 << 20, "{tables} bytes of tables\n{plan}");
    }
}

#[test]
fn on_many_ranks_the_work_is_even_and_little_moves() {
    for (sizes, op, ranks, mib) in [
        ([5000; 3], Op::Plain, 2048, 3.7),
        ([10_000; 3], Op::Plain, 32_768, 2.3),
        ([20_000; 3], Op::Transpose, 32_768, 11.9),
        ([2000, 2000, 200_000], Op::Transpose, 8192, 5.0),
    ] {
        let plan = Planner::new(ranks).plan(&cyclic(sizes, op, 64, &Grid::squarest(ranks))).unwrap();
        let work =
            plan.brick().iter().product::<usize>() as f64 * ranks as f64 / sizes.iter().product::<usize>() as f64;
        assert!(work <= 1.25 && received(&plan) as f64 <= 1.15 * mib * f64::from(1 << 20), "{work}\n{plan}");
    }
}

#[test]
fn no_forced_grid_is_predicted_to_be_much_faster() {
    for seed in 0..60 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (nodes, per_node) = [(16, 1), (1, 12), (4, 8), (3, 4), (8, 16), (600, 1)][seed as usize % 6];
        let (ranks, mut sizes) = (nodes * per_node, [(); 3].map(|()| rng.usize(3000..9000)));
        sizes[rng.usize(..3)] *= [1, 1, 20][rng.usize(..3)];
        let grid =
            [Grid::squarest(ranks), Grid::new(1, ranks), Grid::column_major(per_node, nodes)][rng.usize(..3)].clone();
        let problem = cyclic(sizes, [Op::Plain, Op::Transpose][rng.usize(..2)], [32, 64, 100][rng.usize(..3)], &grid);
        let planner = Planner::new(ranks).ranks_per_node(per_node);
        let chosen = planner.plan(&problem).unwrap();
        for _ in 0..12 {
            let mut grid = [(); 3].map(|()| rng.usize(1..=ranks.isqrt() / 2));
            grid[2] = ranks / (grid[0] * grid[1]);
            rng.shuffle(&mut grid);
            let forced =
                planner.force(format!("{}x{}x{}", grid[0], grid[1], grid[2]).parse().unwrap()).plan(&problem).unwrap();
            let [chosen_time, forced_time] = [&chosen, &forced].map(|plan| plan.prediction().seconds);
            assert!(
                chosen_time <= 1.05 * forced_time,
                "seed {seed}: {chosen_time} s for\n{chosen}\n{forced_time} s for\n{forced}"
            );
        }
    }
}

#[test]
fn less_memory_means_more_steps() {
    let problem = cyclic([6000; 3], Op::Transpose, 64, &Grid::new(2, 3));
    let steps = [256 << 20, 4 << 20, 64 << 10].map(|budget| {
        let plan = Planner::new(6).max_memory(budget).plan(&problem).unwrap();
        assert!(plan.workspace_bytes() <= budget);
        plan.steps()
    });
    assert!(steps[0] < steps[1] && steps[1] < steps[2], "{steps:?}");
    let Err(Error::Budget { needed, allowed: 100, .. }) = Planner::new(6).max_memory(100).plan(&problem) else {
        panic!("100 bytes sufficed")
    };
    assert!(Planner::new(6).max_memory(needed).plan(&problem).is_ok());
}

#[test]
fn sizes_past_32_bits_are_counted_exactly() {
    let plan = Planner::new(2)
        .force("1x2x1".parse().unwrap())
        .plan(&cyclic([1 << 17, 1 << 10, 1 << 17], Op::Plain, 64, &Grid::new(1, 2)))
        .unwrap();
    assert_eq!(received(&plan), 1 << 36);
}

#[test]
fn empty_and_huge_products_get_plans() {
    for sizes in [[0, 5, 5], [5, 0, 5], [5, 5, 0], [0; 3], [1; 3], [1 << 40, 1, 1], [1 << 30; 3]] {
        let plans = [
            Planner::new(6).plan_native(Kind::C64, sizes),
            Planner::new(6).plan(&cyclic(sizes, Op::Plain, 3, &Grid::new(2, 3))),
        ];
        assert!(plans.into_iter().all(|plan| plan.unwrap().ratio_to_bound() >= 1.0 - 1e-9), "{sizes:?}");
    }
}

#[test]
fn a_printed_plan_can_be_typed_back() {
    let problem = cyclic([3000, 500, 7000], Op::Plain, 32, &Grid::new(3, 4));
    let plan = Planner::new(12).plan(&problem).unwrap();
    let again = Planner::new(12).force(plan.recipe().to_string().parse().unwrap()).plan(&problem).unwrap();
    assert_eq!(again.to_string(), plan.to_string());
    for (text, grid) in
        [("sm2,pn2,pk2", [1, 2, 2]), ("PM2, pm3", [6, 1, 1]), ("2x1x5", [2, 1, 5]), ("grid=1x12x1", [1, 12, 1])]
    {
        assert_eq!(Planner::new(12).force(text.parse().unwrap()).plan(&problem).unwrap().grid(), grid);
    }
    for (text, cause) in [
        ("", "empty"),
        ("2x2", "three positive"),
        ("px2", "\"px2\""),
        ("pm0", "\"pm0\""),
        ("grid=1x1x1,depth=1", "order is missing"),
        ("gird=1x1x1", "\"gird\""),
    ] {
        assert!(text.parse::<Recipe>().unwrap_err().to_string().contains(cause), "{text}");
    }
    let error = Planner::new(12).force("4x4x1".parse().unwrap()).plan(&problem).unwrap_err();
    assert!(error.to_string().contains("needs 16 ranks, but there are 12"));
}
