//! A result does not depend on type, tile size, timing or earlier calls.

use std::mem::MaybeUninit;

use cogemm::{Grid, Kind, Layout, Matrix, Op, Problem};

use crate::case::{Case, OPS, Place, on_ranks, plan};
use crate::stand_in::StandIn;

#[test]
fn every_type_and_operation_is_right() {
    let stand_in = StandIn::new("");
    for ranks in [1, 4] {
        on_ranks(ranks, "gpu_max_memory=20K", |context| {
            for (&kind, op_a) in Kind::ALL.iter().flat_map(|kind| OPS.map(|op| (kind, op))) {
                for (op_b, beta) in OPS.into_iter().flat_map(|op| [(op, 0.0), (op, 3.0)]) {
                    Case { kind, ops: [op_a, op_b], beta, ..Case::new([37, 29, 33]) }.check(context);
                }
            }
        });
    }
    assert!(stand_in.count("gemms") > 4 * 5 * 72, "the budget did not force several tiles");
    assert_eq!(stand_in.count("pageable_copies"), 0);
}

#[test]
fn every_edge_of_tiny_tiles_is_right() {
    let stand_in = StandIn::new("");
    for (seed, blocks) in [[1, 1, 1], [2, 1, 1], [2, 2, 2], [3, 2, 4], [1, 3, 2], [5, 5, 5]].into_iter().enumerate() {
        for outer in ['m', 'n'] {
            stand_in.configure(&format!("order={seed}"));
            on_ranks(1, &plan("1x1x1", blocks, outer), |context| {
                for (index, beta) in (0..125).flat_map(|index| [(index, 0.0), (index, 1.0)]) {
                    Case { beta, ..Case::new([1 + index % 5, 1 + index / 5 % 5, 1 + index / 25]) }.check(context);
                }
            });
        }
    }
}

#[test]
fn padded_tiles_and_columns_longer_than_a_chunk_are_right() {
    let _stand_in = StandIn::new("order=1");
    for settings in ["", "max_memory=32K"] {
        on_ranks(1, &format!("{settings} {}", plan("1x1x1", [1, 2, 2], 'm')), |context| {
            for (&kind, rows) in
                Kind::ALL.iter().flat_map(|kind| [63, 65, 129, 511, 513, 1027].map(|rows| (kind, rows)))
            {
                Case { kind, ..Case::new([rows, 5, 6]) }.check(context);
                Case { kind, ops: [Op::Transpose, Op::Plain], ..Case::new([5, 6, 2 * rows]) }.check(context);
            }
        });
    }
}

#[test]
fn pitches_beyond_the_devices_limit_are_copied_by_column() {
    let _stand_in = StandIn::new("max_pitch=128");
    on_ranks(1, "", |context| Case { places: [Place::Pinned; 3], beta: 0.0, ..Case::new([70, 20, 30]) }.check(context));
}

#[test]
fn random_sequences_of_growing_and_shrinking_calls_are_right() {
    let stand_in = StandIn::new("");
    let settings = ["", "gpu_max_memory=12K", "gpu_max_memory=64K", "gpu_max_memory=200K max_memory=100K"];
    for (seed, (ranks, settings)) in
        [1, 2, 3, 6].into_iter().flat_map(|ranks| settings.map(|settings| (ranks, settings))).enumerate()
    {
        stand_in.configure(&format!("order={}", seed % 3 * seed));
        on_ranks(ranks, settings, |context| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for call in 0..12 {
                Case::random(&mut random, [9, 80, 30][call % 3], &[Place::Pageable, Place::Pinned]).check(context);
                // Releasing is local.
                if call % 5 == context.rank() {
                    context.release();
                }
            }
        });
    }
}

#[test]
fn split_k_and_relayed_operands_are_right() {
    let stand_in = StandIn::new("");
    for (seed, (more, keep)) in [
        ("relays=1x1x1", "-"),
        ("relays=2x2x2", "-"),
        ("relays=1x1x2,taper=1x0x1", "AB"),
        ("relays=2x2x1,taper=0x2x2", "A"),
    ]
    .into_iter()
    .enumerate()
    {
        stand_in.configure(&format!("order={seed}"));
        let settings = plan("2x2x2", [3, 2, 2], 'm').replace("keep=-", &format!("keep={keep},{more}"));
        on_ranks(8, &settings, |context| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            (0..8).for_each(|_| {
                Case::random(&mut random, 40, &[Place::Pageable, Place::Pinned, Place::Device]).check(context)
            });
        });
    }
}

#[test]
fn a_lent_workspace_is_used_and_left_alone() {
    let stand_in = StandIn::new("");
    on_ranks(2, "gpu_max_memory=40K", |context| {
        let layout = Layout::block_cyclic((60, 60), (4, 4), &Grid::new(2, 1)).unwrap();
        let ones = Matrix::from_fn(context, &layout, |_, _| 1.0).unwrap();
        let problem = Problem::new(Kind::F64, (&layout, Op::Plain), (&layout, Op::Plain), &layout).unwrap();
        for bytes in [context.workspace_bytes(&problem).unwrap(), 1 << 20] {
            let mut c = Matrix::zeros(context, &layout).unwrap();
            context
                .gemm_with_workspace(1.0, &ones, &ones, 0.0, &mut c, &mut vec![MaybeUninit::uninit(); bytes])
                .unwrap();
            assert!(c.local().iter().all(|&value| value == 60.0));
        }
    });
    assert_eq!(stand_in.count("pageable_copies"), 0);
}
