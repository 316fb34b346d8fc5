//! Operands that already live on the device. The host faults if it touches them.

use cogemm::{Complex64, Error, Grid, Layout, MatMut, MatRef, Matrix, Op};

use crate::case::{Case, OPS, Place, Verdict, on_ranks, plan};
use crate::stand_in::{Application, StandIn};

const ON_DEVICE: [Place; 3] = [Place::Device; 3];

#[test]
fn any_mix_of_host_and_device_operands_is_right() {
    let stand_in = StandIn::new("");
    // Under `auto` these products are not offloaded together, and each rank sees to its own operands.
    let settings =
        ["", "gpu_max_memory=16K max_memory=64K", "device=auto", "device=auto gpu_max_memory=16K max_memory=64K"];
    for (seed, (ranks, settings)) in
        [1, 2, 6].into_iter().flat_map(|ranks| settings.map(|settings| (ranks, settings))).enumerate()
    {
        stand_in.configure(&format!("order={}", seed % 3 * seed));
        on_ranks(ranks, settings, |context| {
            let (mut shared, mut own) =
                (fastrand::Rng::with_seed(seed as u64), fastrand::Rng::with_seed(context.rank() as u64));
            for _ in 0..12 {
                let places =
                    Case::random(&mut own, 1, &[Place::Pageable, Place::Pinned, Place::Device, Place::Device]).places;
                Case { places, ..Case::random(&mut shared, 50, &ON_DEVICE) }.check(context);
            }
        });
    }
}

#[test]
fn one_rank_multiplies_in_place() {
    let stand_in = StandIn::new("");
    on_ranks(1, "", |context| {
        Case { places: ON_DEVICE, ..Case::new([30; 3]) }.check(context);
        assert_eq!(context.stats().gpu_bytes_held, 0);
    });
    // Only the test's own three uploads and one download.
    assert_eq!(["uploaded", "downloaded"].map(|name| stand_in.count(name)), [3 * 34 * 34 * 8, 34 * 34 * 8]);
}

#[test]
fn only_what_travels_between_ranks_crosses_the_link() {
    let stand_in = StandIn::new("");
    for (grid, ops) in [("1x2x1", [Op::Plain; 2]), ("2x1x1", [Op::Transpose; 2]), ("1x1x2", [Op::Plain, Op::Transpose])]
    {
        stand_in.configure("");
        let moved = on_ranks(2, &plan(grid, [1, 1, 3], 'm'), |context| {
            Case { places: ON_DEVICE, ops, ..Case::new([36; 3]) }.check(context);
            context.stats().bytes_sent as usize
        });
        let (moved, matrix) = (moved.iter().sum::<usize>(), 40 * 40 * 8);
        // The test itself uploads three matrices, and downloads one.
        assert_eq!(["uploaded", "downloaded"].map(|name| stand_in.count(name)), [3 * matrix + moved, matrix + moved]);
        assert!(moved > 0 && stand_in.count("device_copied") > 0);
    }
}

#[test]
fn a_driver_that_refuses_2d_copies_within_the_device_gets_them_by_column() {
    let _stand_in = StandIn::new("strict_pitch=1");
    on_ranks(2, &plan("2x1x1", [2, 1, 2], 'm'), |context| {
        Case { places: ON_DEVICE, ..Case::new([30; 3]) }.check(context)
    });
}

#[test]
fn without_a_product_c_is_scaled_on_the_device() {
    let _stand_in = StandIn::new("");
    on_ranks(2, "max_memory=32K", |context| {
        for (alpha, k, beta) in [(0.0, 9, 0.0), (0.0, 9, 3.0), (1.0, 0, 0.0), (1.0, 0, -1.0)] {
            Case { alpha, beta, places: ON_DEVICE, ..Case::new([150, 20, k]) }.check(context);
        }
    });
}

#[test]
fn matrices_in_any_two_places_can_be_transposed_and_added() {
    let _stand_in = StandIn::new("order=3");
    let element = |i: usize, j: usize| Complex64::new(i as f64, j as f64);
    let places = [Place::Pageable, Place::Pinned, Place::Device];
    for (settings, block) in [("", 3), ("max_memory=32K", 1)] {
        on_ranks(4, settings, |context| {
            let (mut application, rank) = (Application::on(0), context.rank());
            let sums = OPS.into_iter().flat_map(|op| [(op, [1.0, 0.0]), (op, [2.0, 3.0])]);
            for (number, (op, [alpha, beta])) in (0..9).flat_map(|number| sums.clone().map(move |sum| (number, sum))) {
                let from = Layout::block_cyclic((45, 45), (block, 4), &Grid::new(2, 2)).unwrap();
                let to = Layout::block_cyclic((45, 45), (7, block), &Grid::new(4, 1)).unwrap();
                let layouts = [&from, if number % 2 == 0 && alpha == 1.0 { &from } else { &to }];
                let mut matrices = layouts.map(|layout| Matrix::from_fn(context, layout, element).unwrap());
                let places = [places[number % 3], places[number / 3]];
                let data = [0, 1].map(|x| application.place(matrices[x].local_mut(), places[x]));
                let (ld, stream) = (layouts.map(|it| it.local_blocks(rank)[0].shape().0), application.stream.cast());
                // SAFETY: both hold this rank's part, in these places.
                let (a, c) = unsafe {
                    let a = MatRef::from_raw_parts(layouts[0], rank, data[0], ld[0]);
                    let c = MatMut::from_raw_parts(layouts[1], rank, data[1], ld[1]);
                    let on_device = places.map(|place| place == Place::Device);
                    (
                        if on_device[0] { a.on_device(stream) } else { a },
                        if on_device[1] { c.on_device(stream) } else { c },
                    )
                };
                context.add(alpha.into(), a.op(op), beta.into(), c).unwrap();
                application.fetch(data[1], matrices[1].local_mut(), places[1]);
                let source = |i, j| [element(i, j), element(j, i), element(j, i).conj()][op as usize];
                let is_right = |(i, j, value)| value == alpha * source(i, j) + beta * element(i, j);
                assert!(matrices[1].entries().all(is_right), "{places:?} {op:?} {alpha}");
            }
        });
    }
}

#[test]
fn an_input_on_the_device_may_be_the_output_too() {
    let _stand_in = StandIn::new("order=2");
    on_ranks(2, "", |context| {
        let (mut application, rank) = (Application::on(0), context.rank());
        let layout = Layout::block_cyclic((20, 20), (3, 3), &Grid::new(1, 2)).unwrap();
        let mut c = Matrix::from_fn(context, &layout, |i, j| (i + j) as f64).unwrap();
        let (data, stream) = (application.upload(c.local()), application.stream.cast());
        // SAFETY: it was just uploaded.
        let (a, target) = unsafe {
            let a = MatRef::from_raw_parts(&layout, rank, data, 20).on_device(stream);
            (a, MatMut::from_raw_parts(&layout, rank, data, 20).on_device(stream))
        };
        context.gemm(1.0, a.clone(), a, 0.0, target).unwrap();
        application.download(data, c.local_mut());
        assert!(c.entries().all(|(i, j, value)| value == (0..20).map(|l| ((i + l) * (l + j)) as f64).sum::<f64>()));
    });
}

#[test]
fn device_operands_take_the_rank_to_the_callers_device() {
    let stand_in = StandIn::new("devices=2");
    on_ranks(2, "", |context| {
        for device in [1, 0] {
            let result =
                Case { places: ON_DEVICE, ..Case::new([20; 3]) }.run_in(context, Some(&mut Application::on(device)));
            assert_eq!(result, (Ok(()), Verdict::Right));
        }
    });
    assert_eq!(stand_in.count("devices_used"), 0b11);
}

#[test]
fn operands_that_the_rank_cannot_reach_are_refused() {
    let _stand_in = StandIn::new("devices=2");
    for (settings, cause) in [("device=cuda:1", "lies on GPU 0"), ("device=cpu", "COGEMM_DEVICE is cpu")] {
        for (outcome, verdict) in
            on_ranks(2, settings, |context| Case { places: ON_DEVICE, ..Case::new([20; 3]) }.run(context))
        {
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)), "{outcome:?}");
            assert_eq!(verdict, Verdict::Unchanged);
        }
    }
}

#[test]
fn a_bad_device_pointer_is_named() {
    let _stand_in = StandIn::new("");
    on_ranks(1, "", |context| {
        let (mut application, layout) = (Application::on(0), Layout::on_rank((4, 4), 0));
        let (host, mut c) =
            (Matrix::<Complex64>::zeros(context, &layout).unwrap(), Matrix::zeros(context, &layout).unwrap());
        let device = application.allocate::<Complex64>(17);
        let pointers = [
            (host.local().as_ptr(), "is host memory"),
            (device.wrapping_add(2), "outside"),
            (device.wrapping_byte_add(8), "aligned"),
        ];
        for (pointer, cause) in pointers {
            // SAFETY: the call refuses the pointer before it is used.
            let a = unsafe { MatRef::from_raw_parts(&layout, 0, pointer, 4).on_device(application.stream.cast()) };
            let error = context.gemm(Complex64::ONE, a, &host, Complex64::ZERO, &mut c).unwrap_err();
            assert!(
                matches!(&error, Error::Argument { name, problem, .. } if name == "a" && problem.contains(cause)),
                "{error}"
            );
        }
    });
}

#[test]
fn verification_does_not_touch_device_memory() {
    let _stand_in = StandIn::new("");
    on_ranks(2, "verify=on", |context| {
        let only_here = [[Place::Pageable; 3], ON_DEVICE][context.rank()];
        for places in [ON_DEVICE, only_here, [Place::Pageable; 3]] {
            Case { places, ..Case::new([30; 3]) }.check(context);
        }
    });
}
