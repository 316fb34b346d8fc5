//! `--gram`: a product that has one matrix as both A and B.

use cogemm::Problem;

use super::Args;
use crate::CommandFault;
use crate::product::Spread;

/// Refuses options that describe no Gram product, or none with a single plan.
pub fn admit(args: &Args) -> Result<(), CommandFault> {
    let ([m, n, _], [a, b]) = (args.product.sizes(), args.product.op);
    let [spread_a, spread_b, _] = args.product.spreads(Spread::Native, args.ranks.unwrap_or(1));
    let fault = if a.transposes() == b.transposes() {
        "needs exactly one of A and B transposed, as with --op TN".into()
    } else if m != n {
        format!("has a square result, not {m} x {n}; give its order as -m alone")
    } else if spread_a != spread_b {
        format!("needs one layout for A and B, not {spread_a} and {spread_b}")
    } else if !args.cluster.has_gpus() {
        "needs --gpus-per-node or --gpu-memory: on cores a Gram product is not one plan, but a triangle and its \
         mirror image; --routine syrk shows the triangle"
            .into()
    } else {
        return Ok(());
    };
    Err(format!("--gram {fault}").into())
}

/// The Gram product of `general`'s shape. The native layouts of A and B may differ, and then both get B's.
pub fn problem(general: &Problem) -> cogemm::Result<Problem> {
    let ([_, b, c], [op_a, op_b]) = (general.layouts(), general.ops());
    Problem::new(general.kind(), (b, op_a), (b, op_b), c)?.gram()
}
