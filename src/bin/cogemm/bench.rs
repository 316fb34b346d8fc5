//! `cogemm bench`: checks and times one call.

use std::process::ExitCode;

use cogemm::{Options, Plan};
use serde_json::{Value, json};

use crate::case::TrialCase;
use crate::choice::RoutineChoice;
use crate::output::{self, bytes, count, row, seconds};
use crate::product::{self, ProductArgs, Spread};
use crate::team::Team;
use crate::trial::{Effort, Timing, Trial, TrialOutcome};
use crate::{CommandFault, scalapack};

const EXAMPLES: &str = "\
Examples:
  mpirun -n 4 cogemm bench -m 4000
  mpirun -n 8 cogemm bench -m 500 -n 500 -k 200000 --op TN --type c64 --block 32
  mpirun -n 4 cogemm bench --routine trsm -m 4000 -n 500 --uplo U --op T
  cogemm bench -m 1000 --ranks 6 --layout native --json

The default layout is cyclic. COGEMM_ settings apply; options override them.";

/// Check and time a product or another routine, under mpirun or on threads, beside ScaLAPACK
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct BenchArgs {
    /// Without mpirun: run this many ranks as threads [default: 1]
    #[arg(long, short = 'P', value_parser = product::positive)]
    ranks: Option<usize>,
    /// Timed samples, after one call that is checked
    #[arg(long, default_value_t = 3, value_name = "COUNT", value_parser = product::positive)]
    repeat: usize,
    /// The factor of op(A) op(B), a small integer
    #[arg(long, default_value_t = 1, allow_negative_numbers = true)]
    alpha: i8,
    /// The factor of the old C: -1, 0 or 1
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i8).range(-1..=1))]
    beta: i8,
    #[command(flatten)]
    rival: scalapack::RivalChoice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    choice: RoutineChoice,
    #[command(flatten)]
    product: ProductArgs,
}

impl BenchArgs {
    fn case(&self, spreads: [Spread; 3], ranks: usize) -> Result<TrialCase, CommandFault> {
        self.choice.admit([("--alpha", "alpha", self.alpha != 1), ("--beta", "beta", self.beta != 0)])?;
        Ok(TrialCase { alpha: self.alpha, beta: self.beta, ..self.choice.case(&self.product, spreads, ranks)? })
    }
}

struct BenchReport<'a> {
    case: &'a TrialCase,
    ranks: usize,
    /// Only a product has one plan.
    plan: Option<Plan>,
    spreads: [Spread; 3],
    processes: bool,
    kernel: String,
    /// `plan` is the CPU's, so it does not count on a GPU.
    on_gpu: bool,
    threads: usize,
    outcome: TrialOutcome,
}

pub fn run(args: &BenchArgs) -> Result<ExitCode, CommandFault> {
    let team = Team::start(args.ranks.unwrap_or(1))?;
    let (ranks, processes) = (team.ranks(), team.is_mpi());
    if let Some(asked) = args.ranks.filter(|&asked| asked != ranks) {
        return Err(format!("--ranks is {asked}, but the launcher started {ranks}; leave --ranks out").into());
    }
    let spreads = args.product.spreads(Spread::CYCLIC, ranks);
    let case = &args.case(spreads, ranks)?;
    let scalapack = team.agree(args.rival.load(&team))?;
    let options = Options::from_env().map(|mut options| {
        options.max_memory = args.product.max_memory.or(options.max_memory);
        options.threads = args.product.threads.or(options.threads);
        options.plan = args.product.plan.or(options.plan);
        options
    });
    let effort = Effort { samples: args.repeat, sample_seconds: 0.01 };
    let report = team.run(ranks, options, |context, comm| {
        let plan = case.problem().map(|problem| context.plan(&problem)).transpose()?;
        let bar = output::progress(context.rank() == 0, args.repeat);
        let outcome = Trial { case, effort, scalapack: &scalapack, comm }.run(context, &|| bar.inc(1));
        let threads = context.options().threads.unwrap_or(1);
        let on_gpu = context.stats().peak_gpu_bytes_held > 0;
        let kernel = if on_gpu { context.device() } else { context.kernel() };
        Ok(BenchReport { case, ranks, plan, spreads, processes, kernel, on_gpu, threads, outcome: outcome? })
    })?;
    let Some(report) = report else { return Ok(ExitCode::SUCCESS) };
    let library = scalapack.as_ref().map_or("", |library| &library.name);
    output::print(if args.json { format!("{:#}", report.json(library)) } else { report.text(library) })?;
    if report.outcome.ours.right {
        Ok(ExitCode::SUCCESS)
    } else {
        Err(format!("the {} is wrong", case.result()).into())
    }
}

impl BenchReport<'_> {
    fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|_| !self.on_gpu)
    }

    fn recipe(&self) -> Option<String> {
        self.plan().map(|plan| plan.recipe().to_string())
    }

    fn gflops(&self, timing: &Timing) -> f64 {
        self.case.flops() / timing.seconds().median * 1e-9
    }

    fn text(&self, library: &str) -> String {
        let TrialOutcome { ours, theirs, bytes_received, workspace_bytes, .. } = &self.outcome;
        let line = |name: &str, timing: &Timing| {
            let speed = if self.case.flops() > 0.0 { format!("{:.1}", self.gflops(timing)) } else { "-".into() };
            let verdict = if timing.right { "exact" } else { "WRONG" };
            let [median, spread] = [seconds(timing.seconds().median), timing.seconds().show_spread(seconds)];
            row![name, speed, median, spread, seconds(timing.samples[0]), seconds(timing.first), verdict]
        };
        let mut rows =
            vec![row!["", "GFLOP/s", "median", "spread", "best", "first call", "result"], line("cogemm", ours)];
        rows.extend(theirs.iter().map(|timing| line("ScaLAPACK", timing)));
        let mut lines = vec![
            format!(
                "{:<11}{} on {} ({})",
                if self.plan.is_some() { "product".into() } else { self.case.routine.to_string() + " " },
                self.case.title(),
                count(self.ranks, "rank"),
                if self.processes { "MPI" } else { "threads" }
            ),
            format!("layout     {}", self.case.describe(self.spreads)),
            format!("kernel     {}, {} per rank", self.kernel, count(self.threads, "thread")),
        ];
        if self.plan.is_some() {
            let recipe = self.recipe().unwrap_or_else(|| "set COGEMM_LOG=on to see the GPU's".into());
            lines.push(format!("recipe     {recipe}"));
        }
        lines.extend([
            format!(
                "per rank   {} received, {} of workspace",
                bytes(*bytes_received as f64),
                bytes(*workspace_bytes as f64)
            ),
            format!("\n{}\n", output::table(&rows)),
            match theirs {
                Ok(theirs) => {
                    let (theirs, ours) = (theirs.seconds(), ours.seconds());
                    let doubt = if ours.clearly_differs_from(theirs) { "" } else { ", which is no clear difference" };
                    format!("speedup    {:.2} over {library}{doubt}", theirs.median / ours.median)
                }
                Err(why) => format!("ScaLAPACK did not run: {why}"),
            },
        ]);
        lines.join("\n")
    }

    fn json(&self, library: &str) -> Value {
        let TrialOutcome { ours, theirs, bytes_received, workspace_bytes, .. } = &self.outcome;
        let figures = json!({
            "layouts": self.case.spread_names(self.spreads),
            "ranks": self.ranks,
            "transport": if self.processes { "mpi" } else { "threads" },
            "kernel": self.kernel,
            "threads": self.threads,
            "grid": self.plan().map(Plan::grid),
            "recipe": self.recipe(),
            "bytes_received": bytes_received,
            "workspace_bytes": workspace_bytes,
            "correct": ours.right,
            "gflops": self.gflops(ours),
            "seconds": ours.seconds().median,
            "spread_seconds": ours.seconds().spread,
            "best_seconds": ours.samples[0],
            "first_seconds": ours.first,
            "scalapack": theirs.as_ref().ok().map(|theirs| json!({
                "library": library,
                "correct": theirs.right,
                "gflops": self.gflops(theirs),
                "seconds": theirs.seconds().median,
                "spread_seconds": theirs.seconds().spread,
            })),
            "scalapack_skipped": theirs.as_ref().err(),
            "speedup": theirs.as_ref().ok().map(|theirs| theirs.seconds().median / ours.seconds().median),
            "clear_difference": theirs.as_ref().ok().map(|theirs| theirs.seconds().clearly_differs_from(ours.seconds())),
        });
        output::join([json!({ "version": 1 }), self.case.json(), figures])
    }
}
