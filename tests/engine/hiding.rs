//! Transfers between nodes run beside the arithmetic. Everything here is counted, not timed.

use cogemm::{Action, Grid, Matrix, Op, Planner, Source};
use fastrand::Rng;

use crate::cases::Case;
use crate::planner::cyclic;
use crate::{in_nodes, options, square};

#[test]
fn a_tapered_call_starts_and_ends_with_small_products() {
    let recipe = "grid=2x1x2,order=CCA,aligned=-,place=mnk,blocks=1x2x2,outer=m,keep=A,depth=2,taper=0x1x2";
    let plan = Planner::new(4).force(recipe.parse().unwrap()).plan(&cyclic([1600; 3], Op::Plain, 50, &Grid::new(2, 2)));
    let mut products = Vec::new();
    plan.unwrap().walk(0, |action| {
        if let Action::Multiply { sizes, .. } = action {
            products.push(sizes)
        }
    });
    let expected = [800, 400, 400].into_iter().flat_map(|n| [100, 100, 200, 400].map(|k| [800, n, k]));
    assert_eq!(products, expected.collect::<Vec<_>>());
}

#[test]
fn workers_multiply_exactly_and_repeatably_while_the_caller_drives_the_messages() {
    let plan = "grid=2x1x2,order=CCA,aligned=-,place=mnk,blocks=1x2x2,outer=m,keep=A,depth=3,taper=0x1x1,relays=1x2x1";
    for kernel in ["builtin", "blas"] {
        let settings = [("threads", "3"), ("kernel", kernel), ("device", "cpu"), ("plan", plan)];
        let run = || {
            in_nodes(&[0, 0, 1, 1], options(&settings), |context| {
                let layout = square(900, 32, 4);
                let a = Matrix::from_fn(context, &layout, |i, j| ((i * 31 + j) as f64).sin()).unwrap();
                let mut c = a.clone();
                context.gemm(0.3, &a, &a, 0.7, &mut c).unwrap();
                c
            })
        };
        assert_eq!(run(), run());
        in_nodes(&[0, 0, 1, 1], options(&settings), |context| {
            Case::of(&[(); 3].map(|()| square(520, 32, 4))).multiply(context).unwrap();
            Case::random(&mut Rng::with_seed(1), 4, 60).multiply(context).unwrap();
        });
    }
}

#[test]
fn the_ranks_agree_on_the_rates_and_say_where_they_came_from() {
    for (network, expected) in [("", (2.0 * 32e6, Source::Assumed)), ("8Gbit", (1e9, Source::Given))] {
        let all = in_nodes(&[0, 0, 1], options(&[("threads", "1"), ("network", network)]), |context| *context.rates());
        let link = all[0].list().into_iter().find(|rate| rate.name == "link").unwrap();
        assert!(all.iter().all(|rates| *rates == all[0]));
        assert_eq!((link.value, link.source), expected);
    }
    let text =
        Planner::new(4).network(12_500_000_000).plan_native(cogemm::Kind::F64, [9; 3]).unwrap().rates().to_string();
    assert!(text.lines().any(|line| line.starts_with("link ") && line.contains("12.5 GB/s  given")), "{text}");
}
