//! `cogemm plan`: a dry run. It starts no MPI, holds no matrix and reads no setting.

mod compare;
mod fit;
mod picture;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use cogemm::{Census, Plan, Traffic};
use serde_json::{Value, json};

use crate::output::{self, bytes, row, seconds};
use crate::product::{self, Product, Spread};
use crate::{Fault, team};
use compare::Cost;

/// Counting takes memory for each rank, and no machine has more.
const MAX_RANKS: usize = 1 << 22;

/// Messages are counted by walking a schedule. No more steps than this are walked in all.
const MAX_STEPS: usize = 1 << 20;

const EXAMPLES: &str = "\
Examples:
  cogemm plan -m 50000 --ranks 1024
  cogemm plan -m 17408 -n 17408 -k 3473408 --op TN --ranks 2048 --block 32 --max-memory 256M
  cogemm plan -m 200000 --fit 4G
  cogemm plan -m 4000 --ranks 4 --plan sm2,pn2,pk2 --svg plan.svg

The default layout is native, with no limit on memory.";

/// Show how a product would be split, and what it would cost, without running it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Number of ranks
    #[arg(long, short = 'P', required_unless_present = "fit")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=MAX_RANKS as u64))]
    ranks: Option<usize>,
    /// Find the fewest ranks whose matrices and workspace fit this memory per rank, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = product::size, conflicts_with_all = ["grid", "plan"])]
    fit: Option<usize>,
    /// Plan for GPUs, using this much device memory per rank
    #[arg(long, value_name = "SIZE", value_parser = product::size)]
    gpu_memory: Option<usize>,
    /// Draw the split and the traffic between ranks in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    product: Product,
}

/// A plan, and what was counted of it.
struct Survey {
    plan: Plan,
    spreads: [Spread; 3],
    traffic: Vec<Traffic>,
    /// The rank that sends and receives most.
    busiest: usize,
    /// Its messages, and the seconds that building and walking its schedule took; `None` if that has too many steps.
    census: Option<(Census, f64)>,
    /// The most bytes of A, B and C on one rank.
    matrices: f64,
    /// The memory that was asked about, and the fewest ranks that fit it.
    fewest: Option<(usize, usize)>,
    planning_seconds: f64,
}

pub fn run(args: &Args) -> Result<ExitCode, Fault> {
    if team::launched_rank() > 0 {
        return Ok(ExitCode::SUCCESS);
    }
    let fit = args.fit.map(|memory| fit::fewest_ranks(args, memory)).transpose()?;
    let (ranks, budget) = match (args.ranks, &fit) {
        (None, Some(fit)) => (fit.ranks, fit.budget),
        (ranks, _) => (ranks.unwrap_or(1), args.product.max_memory.unwrap_or(usize::MAX)),
    };
    let spreads = args.product.spreads(Spread::Native, ranks);
    let start = Instant::now();
    let plan = args.product.plan(spreads, ranks, budget, args.gpu_memory)?;
    let planning_seconds = start.elapsed().as_secs_f64();
    let traffic = plan.traffic();
    if traffic.iter().any(|rank| rank.sent.max(rank.received) == u64::MAX) {
        return Err("a rank would move more than 16 EiB, which cannot be counted; check the sizes".into());
    }
    let busiest = (0..ranks).rev().max_by_key(|&rank| traffic[rank].sent.saturating_add(traffic[rank].received));
    let (busiest, start) = (busiest.unwrap_or(0), Instant::now());
    let census = (plan.steps() <= MAX_STEPS).then(|| (plan.census(busiest), start.elapsed().as_secs_f64()));
    let (matrices, fewest) = (fit::matrix_bytes(plan.problem(), ranks), args.fit.zip(fit.map(|fit| fit.ranks)));
    let survey = Survey { plan, spreads, traffic, busiest, census, matrices, fewest, planning_seconds };
    if let Some(path) = &args.svg {
        std::fs::write(path, picture::draw(&survey))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    output::print(if args.json { format!("{:#}", survey.json()) } else { survey.text() })?;
    Ok(ExitCode::SUCCESS)
}

impl Survey {
    fn most(&self, bytes: fn(&Traffic) -> u64) -> u64 {
        self.traffic.iter().map(bytes).max().unwrap_or(0)
    }

    fn cost(&self) -> Cost {
        let received = self.most(|rank| rank.received) as f64;
        Cost { received, memory: self.matrices + self.plan.workspace_bytes() as f64, ratio: self.plan.ratio_to_bound() }
    }

    /// This plan, SUMMA and the bound, by name.
    fn comparison(&self) -> [(String, Cost); 3] {
        let ([rows, cols], summa) = compare::summa(&self.plan);
        [
            ("this plan".into(), self.cost()),
            (format!("2D SUMMA, {rows} x {cols}"), summa),
            ("lower bound".into(), compare::bound(&self.plan)),
        ]
    }

    fn text(&self) -> String {
        let mut rows = vec![row!["most on a rank", "received", "peak memory", "touched / bound"]];
        rows.extend(
            self.comparison()
                .map(|(name, cost)| row![name, bytes(cost.received), bytes(cost.memory), format!("{:.3}", cost.ratio)]),
        );
        let mut lines = vec![
            self.plan.to_string(),
            format!(
                "layout     {}; at most {} of matrices per rank",
                product::describe(self.spreads),
                bytes(self.matrices)
            ),
            match &self.census {
                Some((census, time)) => format!(
                    "messages   rank {} is busiest: {} sent, {} received, {}; its schedule takes {} to build and walk",
                    self.busiest,
                    census.messages_sent,
                    census.messages_received,
                    output::count(census.peers(), "peer"),
                    seconds(*time)
                ),
                None => "messages   not counted: there are too many steps".into(),
            },
            format!("planning   {}", seconds(self.planning_seconds)),
        ];
        lines.extend(
            self.fewest
                .map(|(memory, ranks)| format!("fit        fewest ranks with {} each: {ranks}", bytes(memory as f64))),
        );
        format!("{}\n\n{}", lines.join("\n"), output::table(&rows))
    }

    fn json(&self) -> Value {
        let plan = &self.plan;
        let ((summa_grid, summa), bound) = (compare::summa(plan), compare::bound(plan));
        let census = self.census.as_ref().map(|census| &census.0);
        let figures = json!({
            "grid": plan.grid(),
            "idle_ranks": plan.ranks() - plan.grid().iter().product::<usize>(),
            "brick": plan.brick(),
            "block": plan.block(),
            "steps": plan.steps(),
            "staged": plan.staged(),
            "recipe": plan.recipe().to_string(),
            "bytes_received": self.most(|rank| rank.received),
            "bytes_sent": self.most(|rank| rank.sent),
            "busiest_rank": self.busiest,
            "messages_sent": census.map(|census| census.messages_sent),
            "messages_received": census.map(|census| census.messages_received),
            "peers": census.map(Census::peers),
            "matrix_bytes": self.matrices as u64,
            "workspace_bytes": plan.workspace_bytes(),
            "peak_memory_bytes": self.cost().memory as u64,
            "ratio_to_bound": plan.ratio_to_bound(),
            "planning_seconds": self.planning_seconds,
            "schedule_seconds": self.census.as_ref().map(|census| census.1),
            "schedule_bytes": census.map(|census| census.schedule_bytes),
            "lower_bound": { "bytes_received": bound.received as u64, "peak_memory_bytes": bound.memory as u64 },
            "summa": {
                "grid": summa_grid,
                "bytes_received": summa.received as u64,
                "peak_memory_bytes": summa.memory as u64,
                "ratio_to_bound": summa.ratio,
            },
            "fewest_ranks": self.fewest.map(|(_, ranks)| ranks),
        });
        product::report(plan, self.spreads, figures)
    }
}
