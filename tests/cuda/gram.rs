//! A product of a matrix with itself uploads it once, and computes half.

use cogemm::{Complex64, Grid, Kind, Layout, Matrix, Op, Uplo};

use crate::case::{Case, OPS, Place, on_ranks, plan};
use crate::stand_in::StandIn;

#[test]
fn every_type_operation_and_place_is_right() {
    let stand_in = StandIn::new("");
    let plans = [
        (1, String::new()),
        (4, "gpu_max_memory=30K".into()),
        (1, plan("1x1x1", [3, 3, 2], 'n')),
        (3, plan("1x1x3", [1, 1, 4], 'm')),
        (4, plan("1x1x4", [1, 1, 2], 'm').replace("order=CCA", "order=ABA") + ",relays=1x1x2,taper=0x0x1"),
    ];
    for (seed, (ranks, settings)) in plans.into_iter().enumerate() {
        stand_in.configure(&format!("order={seed}"));
        on_ranks(ranks, &settings, |context| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for (op, mirror) in OPS.into_iter().flat_map(|op| [(op, Op::Transpose), (op, Op::ConjTranspose)]) {
                for &kind in Kind::ALL.iter() {
                    let case = Case::random(&mut random, 40, &[Place::Pageable, Place::Pinned, Place::Device]);
                    Case { kind, ..case }.gram(op, mirror).check(context);
                }
            }
        });
        assert!(stand_in.count("syrks") > 10 || [1, 2].contains(&seed), "{settings}");
    }
}

#[test]
fn a_wide_c_that_leaves_in_slabs_is_right_in_every_place() {
    let _stand_in = StandIn::new("order=3");
    for relays in ["", ",relays=1x1x2"] {
        on_ranks(4, &(plan("1x1x4", [1, 1, 2], 'm') + relays), |context| {
            for place in [Place::Pageable, Place::Pinned, Place::Device] {
                let case = Case { beta: 3.0, places: [place; 3], block: 32, ..Case::new([389, 389, 16]) };
                case.gram(Op::Transpose, Op::Transpose).check(context);
            }
        });
    }
}

/// The bytes that Aᵀ A uploads over those of A, and its arithmetic over that of a whole product.
fn shares(grid: (usize, usize), [n, k]: [usize; 2], settings: &str) -> [f64; 2] {
    let stand_in = StandIn::new("dry=1 ideal=1");
    on_ranks(grid.0 * grid.1, settings, |context| {
        let layout = |shape| Layout::block_cyclic(shape, (32, 32), &Grid::new(grid.0, grid.1)).unwrap();
        let [a, mut c] = [(k, n), (n, n)].map(|shape| Matrix::<f64>::zeros(context, &layout(shape)).unwrap());
        for is_counted in [false, true] {
            context.agree(Ok(())).unwrap();
            (is_counted && context.rank() == 0).then(|| stand_in.configure("dry=1 ideal=1"));
            context.agree(Ok(())).unwrap();
            context.gemm(1.0, a.view().op(Op::Transpose), &a, 0.0, &mut c).unwrap();
        }
    });
    let elements = (n * k) as f64;
    [
        stand_in.value("uploaded") / (8.0 * elements),
        stand_in.value("compute_seconds") * 60e12 / (2.0 * n as f64 * elements),
    ]
}

#[test]
fn a_is_uploaded_once_and_half_is_computed_at_any_k() {
    for (grid, sizes) in [((1, 1), [512, 64]), ((1, 1), [512, 9000]), ((2, 1), [384, 20000]), ((2, 2), [384, 20000])] {
        let [uploaded, computed] = shares(grid, sizes, "");
        assert!(uploaded == 1.0 && (0.49..0.7).contains(&computed), "{grid:?} {sizes:?}: {uploaded}, {computed}");
    }
}

#[test]
fn a_is_uploaded_once_even_if_c_has_several_tiles() {
    assert_eq!(shares((1, 1), [512, 600], &plan("1x1x1", [4, 4, 3], 'm'))[0], 1.0);
}

#[test]
fn a_rank_k_update_halves_its_tiles_on_the_diagonal() {
    let stand_in = StandIn::new("order=4");
    let element = |i: usize, j: usize| Complex64::new((i % 5) as f64, (i * j % 3) as f64);
    for (ranks, settings) in [(1, ""), (1, "gpu_max_memory=60K"), (2, "")] {
        on_ranks(ranks, settings, |context| {
            let layout = |shape| Layout::block_cyclic(shape, (4, 4), &Grid::new(1, ranks)).unwrap();
            let a = Matrix::from_fn(context, &layout((50, 700)), element).unwrap();
            for uplo in [Uplo::Lower, Uplo::Upper] {
                let mut c = Matrix::from_fn(context, &layout((50, 50)), |_, _| Complex64::ONE).unwrap();
                context.herk(uplo, 2.0, &a, 3.0, &mut c).unwrap();
                let product = |i, j| (0..700).map(|l| element(i, l) * element(j, l).conj()).sum::<Complex64>();
                let is_wanted = |i: usize, j: usize| i == j || (i < j) == (uplo == Uplo::Upper);
                let wanted = |i, j| if is_wanted(i, j) { 2.0 * product(i, j) + 3.0 } else { Complex64::ONE };
                assert!(c.entries().all(|(i, j, value)| value == wanted(i, j)));
            }
        });
    }
    assert!(stand_in.count("syrks") >= 6);
}
