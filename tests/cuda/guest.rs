//! The back end lives with what the program does to CUDA, and with the card that it finds.

use cogemm::{Context, Kind, Layout, Matrix, Op, Scalar};
use cudarc::driver::sys;

use crate::case::{Case, Place, Verdict, on_ranks};
use crate::stand_in::{Application, StandIn, ok, reset};

#[test]
fn products_go_on_after_the_program_resets_the_device() {
    let stand_in = StandIn::new("");
    on_ranks(2, "", |context| {
        for places in [Place::Pageable, Place::Pageable, Place::Device, Place::Pinned].map(|place| [place; 3]) {
            Case { places, ..Case::new([30; 3]) }.check(context);
            context.agree(Ok(())).unwrap();
            (context.rank() == 0).then(|| reset(0));
            context.agree(Ok(())).unwrap();
        }
        assert!(context.device().starts_with("GPU 0"));
    });
    assert!(stand_in.count("contexts_started") >= 4);
}

#[test]
fn a_reset_device_that_is_still_current_is_taken_again() {
    let stand_in = StandIn::new("devices=2");
    on_ranks(1, "", |context| {
        let mut current = std::ptr::null_mut();
        // SAFETY: `current` outlives the call, and is then a retained context.
        unsafe {
            ok(sys::cuInit(0));
            ok(sys::cuDevicePrimaryCtxRetain(&mut current, 1));
            ok(sys::cuCtxSetCurrent(current));
        }
        for _ in 0..2 {
            Case::new([20; 3]).check(context);
            reset(1);
        }
        // SAFETY: it was retained above.
        ok(unsafe { sys::cuDevicePrimaryCtxRelease_v2(1) });
    });
    assert_eq!(stand_in.count("devices_used"), 1 << 1);
}

#[test]
fn release_after_a_reset_leaves_the_programs_new_memory_alone() {
    let _stand_in = StandIn::new("");
    on_ranks(1, "", |context| {
        Case::new([30; 3]).check(context);
        reset(0);
        let mut application = Application::on(0);
        let (data, mut back) = (application.upload(&[7, 8, 9]), [0; 3]);
        context.release();
        application.download(data, &mut back);
        assert_eq!(back, [7, 8, 9]);
    });
}

#[test]
fn a_parked_set_up_serves_later_contexts_until_a_reset() {
    let stand_in = StandIn::new("");
    let short_lived = || {
        on_ranks(1, "", |context| {
            Case::new([30; 3]).check(context);
            context.park_gpu();
        });
        ["contexts_started", "handles_created", "device_bytes", "pinned_bytes"].map(|name| stand_in.count(name))
    };
    assert_eq!([short_lived(), short_lived()], [[1, 1, 0, 0]; 2]);
    reset(0);
    assert_eq!(short_lived(), [2, 2, 0, 0]);
    Context::release_parked_gpus();
}

#[test]
fn a_child_of_fork_is_told_that_it_cannot_use_its_parents_gpu() {
    let _stand_in = StandIn::new("");
    on_ranks(1, "", |context| {
        Case::new([30; 3]).check(context);
        // SAFETY: the child leaves by `_exit`, without returning to the test harness.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let (outcome, verdict) = Case::new([30; 3]).run(context);
            let is_told = outcome.is_err_and(|error| error.to_string().contains("child of fork"));
            // SAFETY: it takes any status.
            unsafe { libc::_exit((!is_told || verdict != Verdict::Unchanged).into()) }
        }
        let mut status = -1;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
    });
}

#[test]
fn kernels_are_loaded_before_the_first_copy() {
    let stand_in = StandIn::new("");
    on_ranks(1, "", |context| {
        for (kind, op) in [(Kind::F64, Op::Plain), (Kind::F64, Op::Transpose), (Kind::C32, Op::Transpose)] {
            stand_in.configure("");
            Case { kind, ops: [op, Op::Plain], ..Case::new([30; 3]) }.check(context);
            assert_eq!(["kernels_loaded", "late_allocations"].map(|name| stand_in.count(name)), [1, 0]);
        }
        stand_in.configure("");
        Case::new([30; 3]).check(context);
        assert_eq!(stand_in.count("gemms"), 1, "a kernel that is loaded needs no trial");
    });
}

/// Whether `auto` takes a product to the GPU, and whether it starts a CUDA context.
fn auto_offloads<T: Scalar>(machine: &str, ranks: usize, size: usize) -> [bool; 2] {
    let stand_in = StandIn::new(&format!("dry=1 {machine}"));
    on_ranks(ranks, "device=auto", |context| {
        let layout = Layout::block_cyclic((size, size), (64, 64), &cogemm::Grid::squarest(ranks)).unwrap();
        let [a, mut c] = [(); 2].map(|()| Matrix::<T>::zeros(context, &layout).unwrap());
        let [one, zero] = [1.0, 0.0].map(|value: f64| T::narrow(value.into()));
        context.gemm(one, &a, &a, zero, &mut c).unwrap();
    });
    ["gemms", "contexts_started"].map(|name| stand_in.count(name) > 0)
}

#[test]
fn auto_leaves_a_card_alone_that_is_slow_in_the_products_precision() {
    let weak = "flops=30e9 f32_gain=64";
    assert_eq!(auto_offloads::<f64>(weak, 1, 1024), [false; 2]);
    assert_eq!(auto_offloads::<f32>(weak, 1, 1024), [true; 2]);
}

#[test]
fn auto_leaves_a_card_alone_that_too_many_ranks_share() {
    assert_eq!(auto_offloads::<f64>("flops=120e9 devices=4", 4, 1280), [true; 2]);
    assert_eq!(auto_offloads::<f64>("flops=120e9 devices=1", 4, 1280), [false; 2]);
}
