//! The fewest ranks that can hold a product: its matrices, and the least workspace that will do.

use cogemm::{Error, Plan};
use serde_json::{Value, json};

use super::{Args, MAX_RANKS, most};
use crate::CommandFault;
use crate::output::bytes;

/// How many counts are tried one by one, before the search takes longer strides.
const SINGLE_STEPS: usize = 64;

/// A fit is dear if it multiplies the predicted time, or the bytes into a rank, by more than this.
const DEAR_TIME: f64 = 1.25;
const DEAR_TRAFFIC: f64 = 2.0;

/// A count of ranks that fits.
struct FittingRanks {
    ranks: usize,
    budget: usize,
    plan: Plan,
}

/// A plan's figures, over those of the same ranks with no limit on memory.
#[derive(Clone, Copy)]
struct Price {
    time: f64,
    traffic: f64,
}

pub struct FitSearch {
    memory: usize,
    pub ranks: usize,
    /// What the matrices leave for workspace.
    pub budget: usize,
    price: Price,
    /// If the fit is dear: a larger count for which it is not.
    roomy: Option<usize>,
}

impl Price {
    fn of(args: &Args, count: &FittingRanks) -> Result<Price, CommandFault> {
        let free = args.plan(count.ranks, usize::MAX)?;
        let ratio = |figure: fn(&Plan) -> f64| figure(&count.plan) / figure(&free);
        Ok(Price {
            time: ratio(|plan| plan.prediction().seconds),
            traffic: ratio(|plan| most(&plan.traffic())[0].max(1) as f64),
        })
    }

    fn is_dear(self) -> bool {
        self.time > DEAR_TIME || self.traffic > DEAR_TRAFFIC
    }
}

impl FitSearch {
    pub fn find(args: &Args, memory: usize) -> Result<FitSearch, CommandFault> {
        let fewest = fewest_ranks(args, memory)?;
        let (price, mut roomy) = (Price::of(args, &fewest)?, None);
        let larger = std::iter::successors(Some(fewest.ranks), |ranks| Some(ranks + ranks.div_ceil(8))).skip(1);
        for ranks in larger.take_while(|&ranks| price.is_dear() && ranks <= MAX_RANKS.min(4 * fewest.ranks)) {
            let Some(count) = try_ranks(args, memory, ranks)? else { continue };
            if !Price::of(args, &count)?.is_dear() {
                roomy = Some(ranks);
                break;
            }
        }
        Ok(FitSearch { memory, ranks: fewest.ranks, budget: fewest.budget, price, roomy })
    }

    pub fn text(&self) -> String {
        let answer = format!("fit        fewest ranks with {} each: {}", bytes(self.memory as f64), self.ranks);
        if !self.price.is_dear() {
            return answer;
        }
        let Price { time, traffic } = self.price;
        let cure = self.roomy.map_or("allow more memory".into(), |ranks| format!("{ranks} ranks fit at little cost"));
        format!(
            "{answer}\nwarning    that leaves {} for workspace, and costs {time:.2} times the time and {traffic:.1} \
             times the traffic of ample memory; {cure}",
            bytes(self.budget as f64)
        )
    }

    pub fn json(&self) -> Value {
        json!({
            "time_ratio": self.price.time,
            "traffic_ratio": self.price.traffic,
            "costly": self.price.is_dear(),
            "roomy_ranks": self.roomy,
        })
    }
}

fn try_ranks(args: &Args, memory: usize, ranks: usize) -> Result<Option<FittingRanks>, CommandFault> {
    let left = memory as f64 - args.matrix_bytes(&args.problem(ranks)?, ranks);
    if left < 0.0 {
        return Ok(None);
    }
    let budget = (left as usize).min(args.product.max_memory.unwrap_or(usize::MAX));
    match args.plan(ranks, budget) {
        Ok(plan) => Ok(Some(FittingRanks { ranks, budget, plan })),
        Err(Error::Budget { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// More ranks do not always fit better, since some counts have no good grid. So the search walks up from
/// the count that holds the bare matrices, and bisects only its last stride.
fn fewest_ranks(args: &Args, memory: usize) -> Result<FittingRanks, CommandFault> {
    let [m, n, k] = args.product.sizes().map(|size| size as f64);
    let total = [m * k, k * n, m * n][args.first_stored()..].iter().sum::<f64>() * args.product.kind().bytes() as f64;
    let least = ((total / memory as f64).ceil() as usize).max(1);
    // Beyond this, the layouts and not the count are what keeps the matrices from fitting.
    let most = least.saturating_mul(16).clamp(1024, MAX_RANKS);
    let (mut failed, mut stride) = (least - 1, 1);
    let mut fit = loop {
        if failed >= most {
            let (each, total) = (bytes(memory as f64), bytes(total));
            return Err(format!(
                "no count of up to {most} ranks fits in {each} each (the matrices take {total} in all); \
                 allow more memory, or choose layouts that spread more evenly"
            )
            .into());
        }
        match try_ranks(args, memory, most.min(failed + stride))? {
            Some(fit) => break fit,
            None => failed += stride,
        }
        stride *= if failed - least >= SINGLE_STEPS { 2 } else { 1 };
    };
    while fit.ranks - failed > 1 {
        let middle = failed.midpoint(fit.ranks);
        match try_ranks(args, memory, middle)? {
            Some(fewer) => fit = fewer,
            None => failed = middle,
        }
    }
    Ok(fit)
}
