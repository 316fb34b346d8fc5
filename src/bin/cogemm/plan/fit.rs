//! The fewest ranks that can hold a product: its matrices, and the least workspace that will do.

use cogemm::{Error, Problem};

use super::{Args, MAX_RANKS};
use crate::Fault;
use crate::output::bytes;
use crate::product::{self, Spread};

/// How many counts are tried one by one, before the search takes longer strides.
const SINGLE_STEPS: usize = 64;

pub struct Fit {
    pub ranks: usize,
    /// What the matrices leave for workspace.
    pub budget: usize,
}

/// The most bytes of A, B and C that one rank stores.
pub fn matrix_bytes(problem: &Problem, ranks: usize) -> f64 {
    (0..ranks).map(|rank| product::matrix_bytes(problem, rank)).fold(0.0, f64::max)
}

fn try_ranks(args: &Args, memory: usize, ranks: usize) -> Result<Option<Fit>, Fault> {
    let spreads = args.product.spreads(Spread::Native, ranks);
    let left = memory as f64 - matrix_bytes(&args.product.problem(spreads, ranks)?, ranks);
    if left < 0.0 {
        return Ok(None);
    }
    let budget = (left as usize).min(args.product.max_memory.unwrap_or(usize::MAX));
    match args.product.plan(spreads, ranks, budget, args.gpu_memory) {
        Ok(_) => Ok(Some(Fit { ranks, budget })),
        Err(Error::Budget { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// More ranks do not always fit better, since some counts have no good grid. So the search walks up from
/// the count that holds the bare matrices, and bisects only its last stride.
pub fn fewest_ranks(args: &Args, memory: usize) -> Result<Fit, Fault> {
    let [m, n, k] = args.product.sizes().map(|size| size as f64);
    let total = (m * n + m * k + k * n) * args.product.kind().bytes() as f64;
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
