//! Which device a rank takes, and when it takes none.

use cogemm::{Context, Error};

use crate::case::{Case, Verdict, multiply_zeros, on_ranks, options};
use crate::stand_in::{Application, StandIn, current_context};

/// Large enough for `auto`, on two ranks.
const LARGE: [usize; 3] = [1024; 3];

#[test]
fn ranks_of_a_node_spread_over_its_devices() {
    let stand_in = StandIn::new("devices=3");
    let names = on_ranks(4, "plan=2x2x1", |context| {
        Case::new([40; 3]).check(context);
        assert!(current_context().is_null());
        context.device()
    });
    assert_eq!(names.iter().map(|name| &name[..5]).collect::<Vec<_>>(), ["GPU 0", "GPU 1", "GPU 2", "GPU 0"]);
    assert_eq!(stand_in.count("devices_used"), 0b111);
}

#[test]
fn the_callers_device_is_inherited_and_its_context_survives() {
    let stand_in = StandIn::new("devices=4");
    on_ranks(1, "", |context| {
        let mut application = Application::on(2);
        let (data, mut back) = (application.upload(&[7, 8, 9]), [0; 3]);
        Case::new([20; 3]).check(context);
        context.release();
        assert_eq!(current_context(), application.context);
        application.download(data, &mut back);
        assert_eq!(back, [7, 8, 9]);
    });
    assert_eq!(stand_in.count("devices_used"), 1 << 2);
}

#[test]
fn switching_device_between_calls_is_harmless() {
    let _stand_in = StandIn::new("devices=2");
    on_ranks(2, "", |context| {
        for device in [0, 1, 0] {
            let application = Application::on(device);
            Case::new([20 + 10 * device as usize; 3]).check(context);
            assert_eq!(current_context(), application.context);
        }
    });
}

#[test]
fn a_named_device_wins_over_the_callers() {
    let stand_in = StandIn::new("devices=4");
    on_ranks(2, "device=cuda:3", |context| {
        let application = Application::on(1);
        Case::new([20; 3]).check(context);
        assert_eq!(current_context(), application.context);
    });
    assert_eq!(stand_in.count("devices_used"), 1 << 3);
}

#[test]
fn asking_for_a_missing_device_is_a_clear_error() {
    for (machine, setting, cause) in
        [("devices=0", "", "no CUDA-capable device"), ("devices=2", "device=cuda:2", "no GPU 2")]
    {
        let _stand_in = StandIn::new(machine);
        let error = Context::on_threads(2, options(setting), |_| ()).unwrap_err();
        assert!(
            matches!(&error, Error::Device(text) if text.contains("COGEMM_DEVICE") && text.contains(cause)),
            "{error}"
        );
    }
}

#[test]
fn a_device_that_one_rank_loses_is_an_error_on_all() {
    let stand_in = StandIn::new("");
    for (outcome, verdict) in on_ranks(2, "", |context| {
        (context.rank() == 1).then(|| stand_in.hide_devices_from_this_thread());
        Case::new([20; 3]).run(context)
    }) {
        assert!(outcome.unwrap_err().to_string().contains("on rank 1") && verdict == Verdict::Unchanged);
    }
}

#[test]
fn auto_starts_cuda_only_for_a_product_that_gains() {
    let stand_in = StandIn::new("dry=1");
    on_ranks(2, "device=auto", |context| {
        Case::new([100; 3]).check(context);
        multiply_zeros(context, [3000, 3000, 4]).unwrap();
    });
    on_ranks(2, "device=cpu", |context| multiply_zeros(context, LARGE).unwrap());
    assert_eq!(stand_in.count("calls"), 0);
    on_ranks(2, "device=auto", |context| multiply_zeros(context, LARGE).unwrap());
    assert!(stand_in.count("gemms") >= 2);
}

/// Whether this rank used a GPU for a large product, which must be right.
fn multiplies_on_gpu(context: &mut Context) -> bool {
    let layout = cogemm::Layout::block_cyclic((1024, 1024), (64, 64), &cogemm::Grid::new(1, 2)).unwrap();
    let a = cogemm::Matrix::from_fn(context, &layout, |i, l| (i + l) as f64).unwrap();
    let b = cogemm::Matrix::from_fn(context, &layout, |_, j| j as f64).unwrap();
    let mut c = cogemm::Matrix::zeros(context, &layout).unwrap();
    context.gemm(1.0, &a, &b, 0.0, &mut c).unwrap();
    assert!(c.entries().all(|(i, j, value)| value == ((1024 * i + 512 * 1023) * j) as f64));
    context.stats().peak_gpu_bytes_held > 0
}

#[test]
fn ranks_with_and_without_a_gpu_work_together() {
    let stand_in = StandIn::new("order=5");
    let used = on_ranks(2, "device=auto", |context| {
        (context.rank() == 0).then(|| stand_in.hide_devices_from_this_thread());
        (multiplies_on_gpu(context), context.device().starts_with("none"))
    });
    assert_eq!(used, [(false, true), (true, false)]);
}

#[test]
fn auto_falls_back_to_the_cpu_when_the_gpu_is_missing_or_full() {
    for machine in ["devices=0", "memory=1M"] {
        let _stand_in = StandIn::new(machine);
        assert_eq!(on_ranks(2, "device=auto", multiplies_on_gpu), [false; 2]);
    }
}
