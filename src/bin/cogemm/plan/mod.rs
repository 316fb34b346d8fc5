//! `cogemm plan`: a dry run. It starts no MPI, holds no matrix and reads no setting but `COGEMM_NETWORK`.

mod actions;
mod cluster;
mod compare;
mod fit;
mod forecast;
mod gram;
mod picture;
mod time;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::builder::RangedU64ValueParser;
use cogemm::{Census, Plan, Prediction, Problem, Traffic};
use serde_json::{Value, json};

use crate::choice::RoutineChoice;
use crate::output::{self, bytes, row, seconds};
use crate::product::{self, ProductArgs, Spread};
use crate::routine::RoutineName;
use crate::{CommandFault, team};
use cluster::{Cards, Cluster};
use compare::Figures;
use fit::FitSearch;

/// Counting takes memory for each rank, and no machine has more.
const MAX_RANKS: usize = 1 << 22;

/// Messages are counted by walking a schedule. No more steps than this are walked in all.
const MAX_STEPS: usize = 1 << 20;
/// Nor is a schedule walked if it has more messages than this in all, and than this in each step.
const MAX_MESSAGES: [f64; 2] = [65536.0, 256.0];

const EXAMPLES: &str = "\
Examples:
  cogemm plan -m 50000 --ranks 1024
  cogemm plan -m 50000 --ranks 8192 --ranks-per-node 128 --network 200Gbit --block 64
  cogemm plan -m 17408 -n 17408 -k 3473408 --op TN --ranks 2048 --block 32 --max-memory 256M
  cogemm plan -m 17408 -k 3473408 --op TN --gram --ranks 128 --ranks-per-node 8 --gpus-per-node 2 --block 32
  cogemm plan -m 200000 --fit 4G
  cogemm plan -m 4000 --ranks 4 --plan sm2,pn2,pk2 --svg plan.svg
  cogemm plan --routine trsm -m 20000 -n 5000 --side L --uplo U --ranks 64 --ranks-per-node 8

The default layout is native for gemm and cyclic for other routines, with no limit on memory.";

/// Show how a product would be split, and what it or another routine would cost, without running it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Number of ranks
    #[arg(long, short = 'P', required_unless_present = "fit", value_parser = rank_count())]
    ranks: Option<usize>,
    /// Find the fewest ranks whose matrices and workspace fit this memory per rank, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = product::size, conflicts_with_all = ["grid", "plan"])]
    fit: Option<usize>,
    /// One matrix is both A and B, as in A^T A; for GPUs
    #[arg(long)]
    gram: bool,
    /// Draw the split and the traffic between ranks in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// List every rank's tasks in this file, for a simulator
    #[arg(long, value_name = "FILE")]
    actions: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cluster: Cluster,
    #[command(flatten)]
    choice: RoutineChoice,
    #[command(flatten)]
    product: ProductArgs,
}

fn rank_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=MAX_RANKS as u64)
}

impl Args {
    /// The plan for `ranks` ranks, within `budget` bytes of workspace.
    fn plan(&self, ranks: usize, budget: usize) -> cogemm::Result<Plan> {
        let machine = self.cluster.planner(ranks, budget)?;
        match self.gram {
            true => self.product.planner(machine).plan(&self.problem(ranks)?),
            false => self.product.plan(self.product.spreads(Spread::Native, ranks), ranks, machine),
        }
    }

    fn problem(&self, ranks: usize) -> cogemm::Result<Problem> {
        let spreads = self.product.spreads(Spread::Native, ranks);
        let problem = self.product.problem_on(spreads, ranks, self.cluster.planner(ranks, usize::MAX)?)?;
        if self.gram { gram::problem(&problem) } else { Ok(problem) }
    }

    /// The first of A, B and C that takes memory of its own. A Gram product's A is its B.
    fn first_stored(&self) -> usize {
        usize::from(self.gram)
    }

    /// The most bytes of the matrices that one rank stores.
    fn matrix_bytes(&self, problem: &Problem, ranks: usize) -> f64 {
        let stored = &problem.layouts()[self.first_stored()..];
        (0..ranks).map(|rank| product::local_bytes(problem.kind(), stored, rank)).fold(0.0, f64::max)
    }
}

fn cannot_write(path: &Path, error: &std::io::Error) -> CommandFault {
    format!("cannot write {}: {error}", path.display()).into()
}

/// How many ranks' schedules can be walked without a long wait.
fn walks(plan: &Plan, time: &Prediction) -> usize {
    let ([in_all, in_a_step], steps) = (MAX_MESSAGES, plan.steps().max(1));
    if time.messages > in_all.max(in_a_step * steps as f64) { 0 } else { MAX_STEPS / steps }
}

/// The most bytes that any one receives, and the most that any one sends.
fn most(traffic: &[Traffic]) -> [u64; 2] {
    traffic.iter().fold([0; 2], |[received, sent], it| [received.max(it.received), sent.max(it.sent)])
}

/// A plan, and what was counted of it.
struct Survey {
    plan: Plan,
    spreads: [Spread; 3],
    is_gram: bool,
    cards: Option<Cards>,
    /// The most bytes that a rank receives and sends, and the same for a node.
    rank_bytes: [u64; 2],
    node_bytes: [u64; 2],
    time: Prediction,
    /// Whether the user said how fast the network is.
    knows_network: bool,
    /// The rank that sends and receives most.
    busiest: usize,
    /// Its messages, and the seconds that building and walking its schedule took; `None` if that is too long.
    census: Option<(Census, f64)>,
    /// The most bytes of A, B and C on one rank.
    matrices: f64,
    fit: Option<FitSearch>,
    planning_seconds: f64,
}

pub fn run(args: &Args) -> Result<ExitCode, CommandFault> {
    if team::launched_rank() > 0 {
        return Ok(ExitCode::SUCCESS);
    }
    if args.choice.routine != RoutineName::Gemm {
        return forecast::run(args).map(|()| ExitCode::SUCCESS);
    }
    args.choice.admit_letters()?;
    if args.gram {
        gram::admit(args)?;
    }
    let knows_network = args.cluster.network()?.is_some();
    let fit = args.fit.map(|memory| FitSearch::find(args, memory)).transpose()?;
    let (ranks, budget) = match (args.ranks, &fit) {
        (None, Some(fit)) => (fit.ranks, fit.budget),
        (ranks, _) => (ranks.unwrap_or(1), args.product.max_memory.unwrap_or(usize::MAX)),
    };
    let spreads = args.product.spreads(Spread::Native, ranks);
    let start = Instant::now();
    let plan = args.plan(ranks, budget)?;
    let planning_seconds = start.elapsed().as_secs_f64();
    let traffic = plan.traffic();
    let (rank_bytes, node_bytes) = (most(&traffic), most(&plan.node_traffic()));
    if rank_bytes.contains(&u64::MAX) || node_bytes.contains(&u64::MAX) {
        return Err("a rank or node would move more than 16 EiB, which cannot be counted; check the sizes".into());
    }
    let busiest = (0..ranks).rev().max_by_key(|&rank| traffic[rank].sent.saturating_add(traffic[rank].received));
    let (busiest, time, start) = (busiest.unwrap_or(0), plan.prediction(), Instant::now());
    let census = (walks(&plan, &time) > 0).then(|| (plan.census(busiest), start.elapsed().as_secs_f64()));
    let matrices = args.matrix_bytes(plan.problem(), ranks);
    let survey = Survey {
        plan,
        spreads,
        is_gram: args.gram,
        cards: args.cluster.cards(ranks),
        rank_bytes,
        node_bytes,
        time,
        knows_network,
        busiest,
        census,
        matrices,
        fit,
        planning_seconds,
    };
    if let Some(path) = &args.svg {
        std::fs::write(path, picture::draw(&survey)).map_err(|error| cannot_write(path, &error))?;
    }
    if let Some(path) = &args.actions {
        actions::save(&survey.plan, path)?;
    }
    output::print(if args.json { format!("{:#}", survey.json()) } else { survey.text() })?;
    Ok(ExitCode::SUCCESS)
}

impl Survey {
    fn network(&self) -> String {
        let (plan, [received, sent]) = (&self.plan, self.node_bytes.map(|count| bytes(count as f64)));
        let (nodes, bound) = (plan.nodes(), bytes(compare::node_bound(plan)));
        let busiest =
            format!("the busiest of {nodes} nodes receives {received} and sends {sent}; the lower bound is {bound}");
        time::network(busiest, [plan.ranks(), nodes], plan.network_rate(), self.knows_network)
    }

    fn cost(&self) -> Figures {
        let received = self.rank_bytes[0] as f64;
        Figures {
            received,
            memory: self.matrices + self.plan.workspace_bytes() as f64,
            ratio: self.plan.ratio_to_bound(),
        }
    }

    /// This plan, SUMMA and the bound, by name.
    fn comparison(&self) -> [(String, Figures); 3] {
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
                "layout     {}{}; at most {} of matrices per rank",
                product::describe(self.spreads),
                if self.is_gram { "; A and B are one matrix" } else { "" },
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
                None => {
                    format!("messages   too many to count: about {:.1e} for a rank, by estimate", self.time.messages)
                }
            },
            format!("network    {}", self.network()),
        ];
        lines.extend(self.cards.map(Cards::text));
        lines.extend([
            format!("time       {}", time::text(&self.time)),
            format!("planning   {}", seconds(self.planning_seconds)),
            format!("rates      {}", output::rates_text(self.plan.rates())),
        ]);
        lines.extend(self.fit.as_ref().map(FitSearch::text));
        format!("{}\n\n{}", lines.join("\n"), output::table(&rows))
    }

    fn json(&self) -> Value {
        let plan = &self.plan;
        let ((summa_grid, summa), bound) = (compare::summa(plan), compare::bound(plan));
        let census = self.census.as_ref().map(|census| &census.0);
        let figures = json!({
            "routine": RoutineName::Gemm.to_string(),
            "gram": self.is_gram,
            "flops": plan.problem().flops(),
            "grid": plan.grid(),
            "idle_ranks": plan.ranks() - plan.grid().iter().product::<usize>(),
            "brick": plan.brick(),
            "block": plan.block(),
            "steps": plan.steps(),
            "relays": plan.relays(),
            "recipe": plan.recipe().to_string(),
            "bytes_received": self.rank_bytes[0],
            "bytes_sent": self.rank_bytes[1],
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
            "fewest_ranks": self.fit.as_ref().map(|fit| fit.ranks),
            "fit": self.fit.as_ref().map(FitSearch::json),
        });
        let nodes = json!({
            "nodes": plan.nodes(),
            "grid_per_node": plan.grid_per_node(),
            "node_bytes_received": self.node_bytes[0],
            "node_bytes_sent": self.node_bytes[1],
            "node_lower_bound_bytes": compare::node_bound(plan) as u64,
            "network_bytes_per_second": plan.network_rate() as u64,
            "rates": output::rates_json(plan.rates()),
        });
        product::report(
            plan,
            self.spreads,
            output::join([figures, nodes, Cards::json(self.cards), time::json(&self.time)]),
        )
    }
}
