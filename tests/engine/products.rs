//! Products and redistributions over the thread transport.

use approx::assert_relative_eq;
use cogemm::{Grid, Kernel, Kind, Layout, MatMut, MatRef, Matrix, Op, Options, Planner, Problem};
use fastrand::Rng;

use crate::cases::{Case, entry, first_wrong};
use crate::{on_threads, options, random, square};

#[test]
fn the_checker_fails_on_a_wrong_entry_and_on_nan() {
    on_threads(1, Options::default(), |context| {
        let mut c = Matrix::<f64>::from_fn(context, &Layout::on_rank((3, 3), 0), |i, j| entry(0, i, j)).unwrap();
        assert_eq!(first_wrong(&c, |i, j| entry(0, i, j)), Ok(()));
        for bad in [c.local()[5] + 1e-9, f64::NAN] {
            c.local_mut()[5] = bad;
            assert!(first_wrong(&c, |i, j| entry(0, i, j)).unwrap_err().starts_with("C(2, 1)"));
        }
        assert!(first_wrong(&c, |i, j| if (i, j) == (2, 1) { f64::NAN } else { entry(0, i, j) }).is_err());
    });
}

#[test]
fn chosen_plans_give_exact_products() {
    for (ranks, budget) in [(1, "1G"), (2, "1G"), (3, "24K"), (4, "1G"), (6, "64K"), (7, "1G"), (12, "32K")] {
        on_threads(ranks, options(&[("max_memory", budget)]), |context| {
            let mut rng = Rng::with_seed(ranks as u64);
            (0..60).for_each(|_| Case::random(&mut rng, ranks, 70).multiply(context).unwrap());
        });
    }
}

#[test]
fn a_call_that_comes_again_is_exact_with_other_arrays_and_factors() {
    for ranks in [1, 2, 4, 6] {
        on_threads(ranks, Options::default(), |context| {
            let mut rng = Rng::with_seed(ranks as u64);
            // More calls than are remembered at once.
            for _ in 0..70 {
                let mut product = Case::random(&mut rng, ranks, 24);
                let mut sum = product.clone().into_sum(&mut rng, ranks);
                for (alpha, beta) in [(1.0, 1.0), (1.0, 0.0), (-2.0, 1.0), (1.0, 0.0), (2.0, -1.0)] {
                    (product.alpha, product.beta) = (alpha.into(), beta.into());
                    (sum.alpha, sum.beta) = (product.alpha, product.beta);
                    product.multiply(context).and_then(|()| sum.add(context)).unwrap();
                }
            }
        });
    }
}

#[test]
fn every_plan_gives_exact_products() {
    for seed in 0..400 {
        let ranks = [1, 2, 3, 4, 6, 7, 8, 12][seed as usize % 8];
        let recipe = random::recipe(&mut Rng::with_seed(seed), ranks);
        assert_eq!(recipe.to_string().parse::<cogemm::Recipe>().unwrap().to_string(), recipe.to_string());
        on_threads(ranks, options(&[("plan", &recipe.to_string())]), |context| {
            let mut rng = Rng::with_seed(seed);
            (0..4).for_each(|_| Case::random(&mut rng, ranks, 30).multiply(context).unwrap());
        });
    }
}

#[test]
fn messages_and_kernel_calls_are_split_at_the_count_limit() {
    for kernel in ["builtin", "blas"] {
        let messages = |limit: &str| {
            on_threads(4, options(&[("count_limit", limit), ("kernel", kernel)]), |context| {
                let mut rng = Rng::with_seed(5);
                (0..12).for_each(|_| Case::random(&mut rng, 4, 40).multiply(context).unwrap());
                context.stats()
            })[0]
        };
        let (split, whole) = (messages("13"), messages(""));
        assert_eq!(split.bytes_sent, whole.bytes_sent);
        assert!(split.messages_sent >= split.bytes_sent / 13 && whole.messages_sent < split.messages_sent / 4);
    }
}

#[test]
fn both_kernels_are_exact_on_several_threads() {
    for kernel in [Kernel::Builtin, Kernel::Blas] {
        let mut options = options(&[("threads", "3")]);
        options.kernel = kernel;
        on_threads(2, options, |context| {
            assert_eq!(context.kernel().contains("faer"), kernel == Kernel::Builtin);
            let layout =
                |rows, cols, block| Layout::block_cyclic((rows, cols), (block, block), &Grid::new(2, 1)).unwrap();
            Case::of(&[layout(900, 700, 7), layout(700, 12, 5), layout(900, 12, 16)]).multiply(context).unwrap();
            Case::of(&[layout(1100, 1000, 7), layout(1, 1, 1), layout(1100, 1000, 16)]).add(context).unwrap();
        });
    }
}

#[test]
fn relayed_routes_are_exact_on_64_ranks() {
    let layout = |rows, cols, block| Layout::block_cyclic((rows, cols), (block, block), &Grid::new(8, 8)).unwrap();
    let case = Case::of(&[layout(150, 170, 3), layout(170, 130, 2), layout(150, 130, 5)]);
    let plan = "grid=4x4x4,order=CCA,aligned=-,place=mnk,relays=4x4x4,blocks=2x1x3,outer=m,keep=B,depth=2";
    on_threads(64, options(&[("plan", plan)]), |context| case.multiply(context).unwrap());
}

#[test]
fn a_reduction_onto_few_owners_is_relayed_unasked() {
    let layout = |rows, cols| Layout::block_cyclic((rows, cols), (96, 96), &Grid::new(64, 1)).unwrap();
    let (tall, c) = (layout(64 * 96 * 2, 96), layout(96, 96));
    let problem = Problem::new(Kind::F64, (&tall, Op::Transpose), (&tall, Op::Plain), &c).unwrap();
    assert_eq!(Planner::new(64).plan(&problem).unwrap().relays().map(|size| size > 1), [false, false, true]);
    let received = on_threads(64, Options::default(), |context| {
        let a = Matrix::from_fn(context, &tall, |i, j| ((i + j) % 3) as f64).unwrap();
        let mut product = Matrix::zeros(context, &c).unwrap();
        context.gemm(1.0, a.op(Op::Transpose), &a, 0.0, &mut product).unwrap();
        first_wrong(&product, |i, j| 4096.0 * if i % 3 == j % 3 { 5.0 } else { 2.0 }).unwrap();
        context.stats().bytes_received
    });
    assert!(received[0] <= 2 * 96 * 96 * 8, "the owner of C received {} bytes", received[0]);
}

#[test]
fn native_layouts_multiply_and_move_what_the_plan_says() {
    for (ranks, [m, n, k]) in [(8, [90, 80, 70]), (7, [20, 25, 900]), (6, [3, 1, 2]), (5, [200, 190, 9])] {
        let layouts = Layout::native(m, n, k, ranks).unwrap();
        let problem = Problem::new(Kind::F64, (&layouts[0], Op::Plain), (&layouts[1], Op::Plain), &layouts[2]).unwrap();
        on_threads(ranks, Options::default(), |context| {
            assert!(layouts.iter().all(|layout| layout.local_blocks(context.rank()).len() <= 1));
            Case::of(&layouts).multiply(context).unwrap();
            let (predicted, stats) = (context.plan(&problem).unwrap().traffic()[context.rank()], context.stats());
            assert_eq!((stats.bytes_sent, stats.bytes_received), (predicted.sent, predicted.received));
        });
    }
}

#[test]
fn a_run_repeats_bit_for_bit() {
    let layout = square(97, 4, 6);
    let run = || {
        on_threads(6, options(&[("plan", "1x2x3")]), |context| {
            let a = Matrix::from_fn(context, &layout, |i, j| ((i * 31 + j) as f64).sin()).unwrap();
            let mut c = a.clone();
            context.gemm(0.3, &a, &a, 0.7, &mut c).unwrap();
            context.gather(0, &c).unwrap()
        })
    };
    let first = run();
    let sine = |i: usize, j: usize| ((i * 31 + j) as f64).sin();
    let corner = 0.3 * (0..97).map(|l| sine(1, l) * sine(l, 0)).sum::<f64>() + 0.7 * sine(1, 0);
    assert_relative_eq!(first[0].as_ref().unwrap()[1], corner, max_relative = 1e-11);
    (0..5).for_each(|_| assert_eq!(run(), first));
}

#[test]
fn one_array_may_be_a_b_and_c() {
    let layout = square(40, 4, 4);
    on_threads(4, Options::default(), |context| {
        let mut x = Matrix::<f64>::from_fn(context, &layout, |i, j| entry(0, i, j)).unwrap();
        let (rank, ptr) = (context.rank(), x.local_mut().as_mut_ptr());
        // SAFETY: the three windows have no element in common.
        let (input, output) =
            unsafe { (MatRef::from_raw_parts(&layout, rank, ptr, 20), MatMut::from_raw_parts(&layout, rank, ptr, 20)) };
        let (a, b) = (input.clone().sub(6..40, 0..6).unwrap(), input.sub(0..6, 6..40).unwrap());
        context.gemm(-1.0, a, b, 1.0, output.sub(6..40, 6..40).unwrap()).unwrap();
        let update = |i: usize, j: usize| (0..6).map(|l| entry::<f64>(0, i, l) * entry::<f64>(0, l, j)).sum::<f64>();
        first_wrong(&x, |i, j| entry::<f64>(0, i, j) - if i.min(j) >= 6 { update(i, j) } else { 0.0 }).unwrap();
    });
}

#[test]
fn sums_are_exact_between_any_layouts() {
    for (ranks, budget) in [(1, "1G"), (2, "8K"), (5, "1G"), (6, "8K")] {
        on_threads(ranks, options(&[("max_memory", budget)]), |context| {
            let mut rng = Rng::with_seed(ranks as u64);
            (0..150).for_each(|_| Case::random(&mut rng, ranks, 60).into_sum(&mut rng, ranks).add(context).unwrap());
        });
    }
}

#[test]
fn gather_returns_the_bits_that_were_scattered() {
    on_threads(5, Options::default(), |context| {
        let mut rng = Rng::with_seed(1);
        for root in 0..5 {
            // Signalling NaNs and subnormals, which arithmetic would change.
            let whole: Vec<f32> =
                (0..23 * 17).map(|i| f32::from_bits(if i % 2 == 0 { 0x7f80_0001 + i } else { i })).collect();
            let mine = if context.rank() == root { &whole[..] } else { &[] };
            let spread = context.scatter(root, mine, &random::layout(&mut rng, (23, 17), 5)).unwrap();
            let back = context.gather(4 - root, &spread).unwrap();
            assert_eq!(back.is_some(), context.rank() == 4 - root);
            assert!(back.is_none_or(|back| back.iter().map(|x| x.to_bits()).eq(whole.iter().map(|x| x.to_bits()))));
        }
    });
}
