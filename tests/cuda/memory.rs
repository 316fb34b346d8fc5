//! Budgets hold, and every byte comes back.

use cogemm::{Error, Grid, Layout, Matrix, Uplo};

use crate::case::{Case, Place, Verdict, multiply_zeros, on_ranks, plan};
use crate::stand_in::{Application, StandIn};

#[test]
fn release_gives_everything_back_and_the_context_works_again() {
    let stand_in = StandIn::new("");
    on_ranks(2, "", |context| {
        for _ in 0..3 {
            Case::new([40, 50, 60]).check(context);
            assert!(context.stats().gpu_bytes_held > 0 && stand_in.count("pinned_bytes") > 0);
            context.agree(Ok(())).unwrap();
            context.release();
            context.release();
            context.agree(Ok(())).unwrap();
            stand_in.assert_nothing_held();
            assert_eq!((context.stats().gpu_bytes_held, context.stats().bytes_held), (0, 0));
            context.agree(Ok(())).unwrap();
        }
        // What this leaves is for `finalize`.
        Case::new([40, 50, 60]).check(context);
    });
}

#[test]
fn a_call_allocates_before_it_starts_and_a_repeated_one_not_at_all() {
    let stand_in = StandIn::new("");
    on_ranks(2, "gpu_max_memory=30K", |context| {
        Case::new([60, 60, 60]).check(context);
        assert_eq!(stand_in.count("late_allocations"), 0);
        context.agree(Ok(())).unwrap();
        Case::new([60, 60, 60]).check(context);
        for name in ["late_allocations", "device_syncs", "null_stream_uses", "pageable_copies"] {
            assert_eq!(stand_in.count(name), 0, "{name}");
        }
        context.agree(Ok(())).unwrap();
    });
}

#[test]
fn both_budgets_hold_and_the_statistics_are_true() {
    let stand_in = StandIn::new("dry=1");
    let peaks = on_ranks(2, "gpu_max_memory=1M max_memory=2M", |context| {
        [300, 900, 100].into_iter().for_each(|size| multiply_zeros(context, [size; 3]).unwrap());
        let stats = context.stats();
        assert!(stats.peak_gpu_bytes_held <= 1 << 20 && stats.peak_bytes_held <= 2 << 20, "{stats:?}");
        context.agree(Ok(())).unwrap();
        let held = [stand_in.count("device_bytes"), stand_in.count("pinned_bytes")];
        context.agree(Ok(())).unwrap();
        ([stats.gpu_bytes_held, stats.bytes_held], held)
    });
    assert_eq!([0, 1].map(|x| peaks[0].0[x] + peaks[1].0[x]), peaks[0].1);
    assert!(stand_in.count("peak_device_bytes") <= 2 << 20 && stand_in.count("peak_pinned_bytes") <= 4 << 20);
}

#[test]
fn the_default_budget_counts_the_ranks_on_a_small_device() {
    for ranks in [1, 2, 5] {
        let stand_in = StandIn::new("memory=160K order=2");
        // The matrices are larger than the device.
        on_ranks(ranks, "", |context| Case::new([110, 100, 120]).check(context));
        assert!((1..=80 << 10).contains(&stand_in.count("peak_device_bytes")));
    }
}

#[test]
fn a_share_of_the_device_is_divided_among_its_ranks() {
    let stand_in = StandIn::new("memory=400K");
    on_ranks(2, "gpu_max_memory=10%", |context| Case::new([110, 100, 120]).check(context));
    assert!((1..=40 << 10).contains(&stand_in.count("peak_device_bytes")));
}

#[test]
fn a_device_that_is_fuller_than_it_says_gets_smaller_tiles() {
    let stand_in = StandIn::new("memory=40K reported_free=1G");
    on_ranks(2, "", |context| (0..2).for_each(|_| Case::new([110, 100, 120]).check(context)));
    assert!(stand_in.count("gemms") > 8);
}

#[test]
fn when_nothing_fits_all_ranks_get_one_error_and_c_is_unchanged() {
    let _stand_in = StandIn::new("memory=1M");
    let results = on_ranks(3, "", |context| {
        let mut application = Application::on(0);
        if context.rank() == 0 {
            application.allocate::<u8>((1 << 20) - 3000);
        }
        context.agree(Ok(())).unwrap();
        let result = Case::new([40, 40, 40]).run(context);
        drop(application);
        // Once there is room again, so is the product.
        context.agree(Ok(())).unwrap();
        Case::new([40, 40, 40]).check(context);
        result
    });
    assert!(results.iter().all(|result| *result == (results[0].0.clone(), Verdict::Unchanged)), "{results:?}");
    let Err(Error::Device(text)) = &results[0].0 else { panic!("{results:?}") };
    assert!(["need 6144 bytes", "3000 bytes free", "3 rank(s)"].iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn a_pinned_c_is_not_staged_when_beta_is_not_zero() {
    let (stand_in, matrix) = (StandIn::new(""), 64 * 64 * 8);
    for (place, staged) in [(Place::Pinned, 0), (Place::Pageable, matrix)] {
        stand_in.configure("");
        on_ranks(1, &plan("1x1x1", [4, 4, 4], 'm'), |context| {
            let mut application = Application::on(0);
            let case = Case { places: [Place::Pinned, Place::Pinned, place], ..Case::new([64; 3]) };
            assert_eq!(case.run_in(context, Some(&mut application)), (Ok(()), Verdict::Right));
        });
        assert_eq!(stand_in.count("staged"), staged);
    }
}

#[test]
fn tiles_that_fit_are_uploaded_once() {
    let (stand_in, matrix) = (StandIn::new(""), 64 * 64 * 8);
    for outer in ['m', 'n'] {
        let uploaded = ["1G", "40K", "20K"].map(|budget| {
            stand_in.configure("");
            on_ranks(1, &format!("gpu_max_memory={budget} {}", plan("1x1x1", [4, 4, 4], outer)), |context| {
                Case::new([64; 3]).check(context)
            });
            assert_eq!(stand_in.count("downloaded"), matrix, "C stays on the device across k");
            stand_in.count("uploaded")
        });
        assert!(uploaded[0] == 2 * matrix && uploaded[0] < uploaded[1] && uploaded[1] < uploaded[2], "{uploaded:?}");
    }
}

#[test]
fn auto_keeps_little_between_calls_however_many_contexts_there_are() {
    let stand_in = StandIn::new("dry=1");
    for (ranks, size) in [(1, 2048), (4, 1400)] {
        stand_in.configure("dry=1");
        on_ranks(ranks, "device=auto", |context| {
            for _ in 0..2 {
                multiply_zeros(context, [size; 3]).unwrap();
                context.agree(Ok(())).unwrap();
                let (kept, peak) = (stand_in.count("device_bytes"), stand_in.count("peak_device_bytes"));
                context.agree(Ok(())).unwrap();
                assert!(kept <= 32 << 20 && peak > 32 << 20, "{kept} of {peak}");
            }
        });
    }
    on_ranks(1, "device=cuda", |context| {
        multiply_zeros(context, [2048; 3]).unwrap();
        assert!(stand_in.count("device_bytes") > 32 << 20, "a program that asks for the GPU keeps its tiles");
    });
}

#[test]
fn auto_frees_the_tiles_of_a_level_3_call_when_it_ends() {
    let stand_in = StandIn::new("dry=1");
    on_ranks(1, "device=auto", |context| {
        let layout = Layout::block_cyclic((2048, 2048), (64, 64), &Grid::new(1, 1)).unwrap();
        let [a, mut c] = [(); 2].map(|()| Matrix::<f64>::zeros(context, &layout).unwrap());
        context.syr2k(Uplo::Lower, 1.0, &a, &a, 0.0, &mut c).unwrap();
        assert!(stand_in.count("device_bytes") == 0 && stand_in.count("peak_device_bytes") > 32 << 20);
        assert_eq!(stand_in.count("late_allocations"), 0, "its second product has the tiles of the first");
    });
}
