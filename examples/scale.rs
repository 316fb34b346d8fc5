//! Counts what plans do at rank counts that no test machine has. It needs no MPI.
//!
//!     cargo run --release --example scale

use std::time::Instant;

use cogemm::{Grid, Kind, Layout, Op, Plan, Planner, Problem, Result};

const SHAPES: [(&str, [usize; 3]); 4] = [
    ("square", [50_000; 3]),
    ("large k", [17_408, 17_408, 3_473_408]),
    ("large m", [1_200_000, 6000, 6000]),
    ("flat", [100_000, 100_000, 5000]),
];

fn block_cyclic([m, n, k]: [usize; 3], grid: &Grid) -> Result<Problem> {
    let layout = |shape: (usize, usize)| Layout::block_cyclic(shape, (64, 64), grid);
    Problem::new(Kind::F64, (&layout((m, k))?, Op::Plain), (&layout((k, n))?, Op::Plain), &layout((m, n))?)
}

/// A result, and the least of three timings in milliseconds.
fn timed<T>(work: impl Fn() -> T) -> (T, f64) {
    let once = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64() * 1e3
    };
    (work(), (0..3).map(once).fold(f64::INFINITY, f64::min))
}

fn against_the_bound() -> Result<()> {
    println!("| shape | mean ratio | worst ratio | most idle |\n|---|---|---|---|");
    for (name, sizes) in SHAPES {
        let (mut logs, mut worst, mut idle) = (Vec::new(), 0.0f64, 0.0f64);
        for ranks in 64..=2048 {
            let plan = Planner::new(ranks).plan_native(Kind::F64, sizes)?;
            logs.push(plan.ratio_to_bound().ln());
            worst = worst.max(plan.ratio_to_bound());
            idle = idle.max(100.0 - 100.0 * plan.grid().iter().product::<usize>() as f64 / ranks as f64);
        }
        let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
        println!("| {name} | {mean:.3} | {worst:.2} | {idle:.1}% |");
    }
    Ok(())
}

fn on_many_ranks() -> Result<()> {
    println!(
        "\n| shape | layouts | grid | plan, ms | schedule, ms | schedule, KiB | peers |\n|---|---|---|---|---|---|---|"
    );
    let planner = Planner::new(18_432);
    for (name, sizes) in SHAPES {
        let problem = block_cyclic(sizes, &Grid::new(128, 144))?;
        let plans = [
            ("native", timed(|| planner.plan_native(Kind::F64, sizes))),
            ("block-cyclic", timed(|| planner.plan(&problem))),
        ];
        for (layouts, (plan, planning)) in plans {
            let plan = plan?;
            let ((census, building), [m, n, k]) = (timed(|| plan.census(0)), plan.grid());
            let (kib, peers) = (census.schedule_bytes >> 10, census.peers());
            println!("| {name} | {layouts} | {m} × {n} × {k} | {planning:.1} | {building:.1} | {kib} | {peers} |");
        }
    }
    Ok(())
}

fn under_a_memory_limit() -> Result<()> {
    println!("\n| workspace limit M | native | block-cyclic |\n|---|---|---|");
    let (sizes, ranks) = ([50_000; 3], 512);
    let problem = block_cyclic(sizes, &Grid::squarest(ranks))?;
    for mib in [1, 4, 16, 64, 256] {
        let planner = Planner::new(ranks).max_memory(mib << 20);
        let leading_term = problem.flops() / (ranks as f64 * (((mib << 20) / 8) as f64).sqrt());
        let factor =
            |plan: Plan| plan.traffic().iter().map(|rank| rank.received).max().unwrap_or(0) as f64 / 8.0 / leading_term;
        let (native, cyclic) = (factor(planner.plan_native(Kind::F64, sizes)?), factor(planner.plan(&problem)?));
        println!("| {mib} MiB | {native:.2} | {cyclic:.2} |");
    }
    Ok(())
}

fn main() -> Result<()> {
    against_the_bound()?;
    on_many_ranks()?;
    under_a_memory_limit()
}
