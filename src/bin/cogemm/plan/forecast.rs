//! The report on any routine but `gemm`: the sum of the products and moves that it issues.

use cogemm::Symmetry::{Hermitian, Symmetric};
use cogemm::{Forecast, Routine};
use serde_json::{Value, json};

use super::{Args, Cards, actions, most, time};
use crate::CommandFault;
use crate::case::TrialCase;
use crate::output::{self, bytes, count};
use crate::product::{self, Spread};
use crate::routine::RoutineName::*;

struct Report {
    case: TrialCase,
    spreads: [Spread; 3],
    forecast: Forecast,
    knows_network: bool,
    cards: Option<Cards>,
}

pub fn run(args: &Args) -> Result<(), CommandFault> {
    let for_gemm = [
        ("--fit", args.fit.is_some()),
        ("--svg", args.svg.is_some()),
        ("--gram", args.gram),
        ("--plan", args.product.plan.is_some()),
    ];
    if let Some((option, _)) = for_gemm.iter().find(|option| option.1) {
        return Err(format!("{option} is for gemm alone, as {} has no single plan", args.choice.routine).into());
    }
    let ranks = args.ranks.unwrap_or(1);
    let spreads = args.product.spreads(Spread::CYCLIC, ranks);
    let case = args.choice.case(&args.product, spreads, ranks)?;
    let output = case.routine.output();
    let inputs = case.routine.matrices().filter(|&x| x != output).map(|x| (&case.layouts[x], case.op(x)));
    let planner = args.cluster.planner(ranks, args.product.max_memory.unwrap_or(usize::MAX))?;
    let planner = planner.threads(args.product.threads.unwrap_or(1));
    let (inputs, output): (Vec<_>, _) = (inputs.collect(), &case.layouts[output]);
    let forecast = planner.forecast(call(&case), case.kind, &inputs, output)?;
    if let Some(path) = &args.actions {
        actions::save_routine(ranks, |rank| planner.list_tasks(call(&case), case.kind, &inputs, output, rank), path)?;
    }
    let (knows_network, cards) = (args.cluster.network()?.is_some(), args.cluster.cards(ranks));
    let report = Report { case, spreads, forecast, knows_network, cards };
    output::print(if args.json { format!("{:#}", report.json()) } else { report.text() })
}

fn call(case: &TrialCase) -> Routine {
    let TrialCase { side, uplo, diag, form, .. } = *case;
    match case.routine {
        Gemm => Routine::Gemm,
        Symm => Routine::Symm(Symmetric, side, uplo),
        Hemm => Routine::Symm(Hermitian, side, uplo),
        Syrk => Routine::Syrk(Symmetric, uplo),
        Herk => Routine::Syrk(Hermitian, uplo),
        Syr2k => Routine::Syr2k(Symmetric, uplo),
        Her2k => Routine::Syr2k(Hermitian, uplo),
        Trmm => Routine::Trmm(side, uplo, diag),
        Trsm => Routine::Trsm(side, uplo, diag),
        Potrf => Routine::Potrf(uplo),
        Potri => Routine::Potri(uplo),
        Trtri => Routine::Trtri(uplo, diag),
        Lauum => Routine::Lauum(uplo),
        Hegst => Routine::Hegst(form, uplo),
        Add | Redistribute => Routine::Add,
    }
}

impl Report {
    fn ranks(&self) -> usize {
        self.forecast.traffic.len()
    }

    /// The most bytes of the matrices that one rank stores.
    fn matrix_bytes(&self) -> f64 {
        let on_rank = |rank| product::local_bytes(self.case.kind, &self.case.layouts, rank);
        (0..self.ranks()).map(on_rank).fold(0.0, f64::max)
    }

    fn text(&self) -> String {
        let (Report { case, forecast, .. }, nodes) = (self, self.forecast.node_traffic.len());
        let traffic = |traffic| {
            let [received, sent] = most(traffic).map(|count| bytes(count as f64));
            let bound = if forecast.is_exact { "" } else { " about" };
            format!("receives{bound} {received} and sends{bound} {sent}")
        };
        let busiest = format!("the busiest of {nodes} nodes {}", traffic(&forecast.node_traffic));
        let (matrices, workspace) = (self.matrix_bytes(), forecast.workspace_bytes as f64);
        let mut lines = vec![
            format!("{:<10} {} on {}", case.routine, case.title(), count(self.ranks(), "rank")),
            format!("layout     {}", case.describe(self.spreads)),
            format!(
                "work       {:.3e} operations, in {} and {}",
                case.flops(),
                count(forecast.products, "product"),
                count(forecast.moves, "move")
            ),
            format!("traffic    the busiest rank {}", traffic(&forecast.traffic)),
            format!(
                "network    {}",
                time::network(busiest, [self.ranks(), nodes], forecast.network_rate, self.knows_network)
            ),
            format!(
                "memory     at most {} of matrices and {} of workspace per rank",
                bytes(matrices),
                bytes(workspace)
            ),
        ];
        lines.extend(self.cards.map(Cards::text));
        lines.push(format!("time       {}", time::text(&forecast.prediction)));
        lines.push(format!("rates      {}", output::rates_text(&forecast.rates)));
        lines.join("\n")
    }

    fn json(&self) -> Value {
        let (forecast, matrices) = (&self.forecast, self.matrix_bytes());
        let (rank_bytes, node_bytes) = (most(&forecast.traffic), most(&forecast.node_traffic));
        let figures = json!({
            "layouts": self.case.spread_names(self.spreads),
            "ranks": self.ranks(),
            "flops": self.case.flops(),
            "products": forecast.products,
            "moves": forecast.moves,
            "bytes_received": rank_bytes[0],
            "bytes_sent": rank_bytes[1],
            "nodes": forecast.node_traffic.len(),
            "node_bytes_received": node_bytes[0],
            "node_bytes_sent": node_bytes[1],
            "bytes_are_exact": forecast.is_exact,
            "network_bytes_per_second": forecast.network_rate as u64,
            "rates": output::rates_json(&forecast.rates),
            "matrix_bytes": matrices as u64,
            "workspace_bytes": forecast.workspace_bytes,
            "peak_memory_bytes": (matrices + forecast.workspace_bytes as f64) as u64,
        });
        output::join([
            json!({ "version": 1 }),
            self.case.json(),
            figures,
            Cards::json(self.cards),
            time::json(&forecast.prediction),
        ])
    }
}
