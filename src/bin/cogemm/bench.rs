//! `cogemm bench`: checks and times one call.

use std::process::ExitCode;

use cogemm::{Diag, Form, Options, Plan, Side, Uplo};
use serde_json::{Value, json};

use crate::case::Case;
use crate::output::{self, bytes, count, row, seconds};
use crate::product::{self, Product, Spread};
use crate::routine::{self, MATRICES, Routine};
use crate::team::Team;
use crate::trial::{Effort, Outcome, Timing, Trial};
use crate::{Fault, scalapack};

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
pub struct Args {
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
    rival: scalapack::Choice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// What to run. Its result is M x N
    #[arg(long, value_name = "NAME", default_value = "gemm", ignore_case = true)]
    routine: Routine,
    /// The side on which a symmetric or triangular A stands: L or R [default: L]
    #[arg(long, value_parser = routine::side)]
    side: Option<Side>,
    /// The triangle that is stored: L or U [default: L]
    #[arg(long, value_parser = routine::uplo)]
    uplo: Option<Uplo>,
    /// U for a unit diagonal, or N [default: N]
    #[arg(long, value_parser = routine::diag)]
    diag: Option<Diag>,
    /// The type of the eigenproblem that hegst reduces: 1, 2 or 3 [default: 1]
    #[arg(long, value_parser = routine::form)]
    form: Option<Form>,
    #[command(flatten)]
    product: Product,
}

impl Args {
    fn case(&self, spreads: [Spread; 3], ranks: usize) -> Result<Case, Fault> {
        let (routine, product, sizes @ [m, n, _]) = (self.routine, &self.product, self.product.sizes());
        let own = [
            ("--alpha", "alpha", self.alpha != 1),
            ("--beta", "beta", self.beta != 0),
            ("--side", "side", self.side.is_some()),
            ("--uplo", "uplo", self.uplo.is_some()),
            ("--diag", "diag", self.diag.is_some()),
            ("--form", "form", self.form.is_some()),
        ];
        let mut options = own.into_iter().chain(product.optional());
        if let Some((option, ..)) = options.find(|&(_, argument, given)| given && !routine.takes(argument)) {
            return Err(format!("{routine} does not take {option}; leave it out, or see --routine").into());
        }
        if m != n && !routine.takes("m") {
            return Err(format!("the result of {routine} is square, not {m} x {n}; give its order as -m alone").into());
        }
        if routine.letters("op") == 1 && product.op[0] != product.op[1] {
            return Err(format!("{routine} takes one letter for --op").into());
        }
        let default = Case::new(routine, product.kind());
        let case = Case {
            side: self.side.unwrap_or(default.side),
            uplo: self.uplo.unwrap_or(default.uplo),
            diag: self.diag.unwrap_or(default.diag),
            form: self.form.unwrap_or(default.form),
            ops: product.op,
            alpha: self.alpha,
            beta: self.beta,
            ..default
        };
        let problem = (routine == Routine::Gemm).then(|| product.problem(spreads, ranks)).transpose()?;
        case.lay_out(sizes, |x, shape| match &problem {
            Some(problem) => Ok(problem.layouts()[x].clone()),
            None => Ok(spreads[x].layout(shape, ranks)?),
        })
    }
}

struct Report<'a> {
    case: &'a Case,
    ranks: usize,
    /// Only a product has one plan.
    plan: Option<Plan>,
    spreads: [Spread; 3],
    processes: bool,
    kernel: String,
    /// `plan` is the CPU's, so it does not count on a GPU.
    on_gpu: bool,
    threads: usize,
    outcome: Outcome,
}

pub fn run(args: &Args) -> Result<ExitCode, Fault> {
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
        Ok(Report { case, ranks, plan, spreads, processes, kernel, on_gpu, threads, outcome: outcome? })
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

impl Report<'_> {
    fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref().filter(|_| !self.on_gpu)
    }

    fn recipe(&self) -> Option<String> {
        self.plan().map(|plan| plan.recipe().to_string())
    }

    fn gflops(&self, timing: &Timing) -> f64 {
        self.case.flops() / timing.median() * 1e-9
    }

    /// Those of the matrices that the routine takes.
    fn layouts(&self) -> Vec<String> {
        self.case.routine.matrices().map(|x| self.spreads[x].to_string()).collect()
    }

    /// One name if they are alike.
    fn describe_layouts(&self) -> String {
        let (layouts, names) = (self.layouts(), self.case.routine.matrices().map(|x| MATRICES[x].to_uppercase()));
        if layouts.iter().all(|layout| *layout == layouts[0]) {
            return layouts[0].clone();
        }
        names.zip(layouts).map(|(name, layout)| format!("{name} {layout}")).collect::<Vec<_>>().join("; ")
    }

    fn text(&self, library: &str) -> String {
        let Outcome { ours, theirs, bytes_received, workspace_bytes, .. } = &self.outcome;
        let line = |name: &str, timing: &Timing| {
            let speed = if self.case.flops() > 0.0 { format!("{:.1}", self.gflops(timing)) } else { "-".into() };
            let verdict = if timing.right { "exact" } else { "WRONG" };
            row![name, speed, seconds(timing.median()), seconds(timing.samples[0]), seconds(timing.first), verdict]
        };
        let mut rows = vec![row!["", "GFLOP/s", "median", "best", "first call", "result"], line("cogemm", ours)];
        rows.extend(theirs.iter().map(|timing| line("ScaLAPACK", timing)));
        let mut lines = vec![
            format!(
                "{:<11}{} on {} ({})",
                if self.plan.is_some() { "product".into() } else { self.case.routine.to_string() + " " },
                self.case.title(),
                count(self.ranks, "rank"),
                if self.processes { "MPI" } else { "threads" }
            ),
            format!("layout     {}", self.describe_layouts()),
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
                Ok(theirs) => format!("speedup    {:.2} over {library}", theirs.median() / ours.median()),
                Err(why) => format!("ScaLAPACK did not run: {why}"),
            },
        ]);
        lines.join("\n")
    }

    fn json(&self, library: &str) -> Value {
        let Outcome { ours, theirs, bytes_received, workspace_bytes, .. } = &self.outcome;
        let figures = json!({
            "layouts": self.layouts(),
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
            "seconds": ours.median(),
            "best_seconds": ours.samples[0],
            "first_seconds": ours.first,
            "scalapack": theirs.as_ref().ok().map(|theirs| json!({
                "library": library,
                "correct": theirs.right,
                "gflops": self.gflops(theirs),
                "seconds": theirs.median(),
            })),
            "scalapack_skipped": theirs.as_ref().err(),
            "speedup": theirs.as_ref().ok().map(|theirs| theirs.median() / ours.median()),
        });
        output::join([json!({ "version": 1 }), self.case.json(), figures])
    }
}
