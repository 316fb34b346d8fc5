//! Bad input gets an error that names its cause, and no rank hangs.

use cogemm::{Context, Cyclic, Diag, Error, Grid, Layout, MatMut, MatRef, Matrix, Op, Options, Side, Uplo};

use crate::cases::{Case, first_wrong};
use crate::{on_threads, options, square};

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: cogemm::Result<T>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn bad_layouts_are_refused() {
    let grid = Grid::new(2, 2);
    assert_names(Layout::block_cyclic((4, 4), (1, 0), &grid), "cols: the block size is 0");
    assert_names(Layout::block_cyclic((4, 4), (1, 1), &Grid::new(0, 3)), "grid: 0 x 3");
    assert_names(Layout::block_cyclic((usize::MAX, 4), (1, 1), &grid), "rows: the length");
    assert_names(Layout::cyclic(Cyclic::new(4, 1).source(2), Cyclic::new(4, 1), &grid), "rows: the source is 2");
    assert_names(Grid::with_ranks(1, 3, &[4, 1, 4]), "rank 4 is listed more than once");
    assert_names(Layout::blocks(&[0, 5, 3], &[0, 1], &[0, 0]), "row_cuts: 3 follows 5");
    assert_names(Layout::blocks(&[0, 3], &[1, 2], &[0]), "col_cuts: the first cut");
    assert_names(Layout::blocks(&[0, 3], &[0, 1, 2], &[0]), "owners: 1 ranks are given for 1 x 2");
    assert_names(square(4, 1, 4).sub(0..2, 3..5), "cols: 3..5");
    assert_names(Layout::native(1, 1, 1, 0), "ranks: 0");
}

#[test]
fn slices_that_are_too_short_are_refused() {
    let (layout, data) = (square(6, 3, 4), [0.0; 11]);
    assert!(MatRef::from_slice(&layout, 0, &data, 4).is_ok());
    assert_names(MatRef::from_slice(&layout, 0, &data[1..], 4), "data: 10 elements");
    assert_names(MatRef::from_slice(&layout, 0, &data, 2), "ld: 2");
    assert_names(MatRef::from_slice(&layout, 0, &data, usize::MAX), "data: 11 elements");
}

#[test]
fn shapes_must_agree_and_layouts_must_fit() {
    on_threads(2, Options::default(), |context| {
        let zeros = |shape| Matrix::<f32>::zeros(context, &Layout::on_rank(shape, 1)).unwrap();
        let (a, mut c) = (zeros((2, 3)), zeros((3, 3)));
        assert_names(context.gemm(1.0, &a, &a, 0.0, &mut c), "b: op(B) is 2 x 3");
        assert_names(context.gemm(1.0, &a, a.op(Op::Transpose), 0.0, &mut c), "c: C is 3 x 3");
        assert_names(context.redistribute(&a, &mut c), "op(A) is 2 x 3");
        assert_names(Matrix::<f32>::zeros(context, &square(4, 1, 4)), "uses rank 3, but there are 2");
        assert_names(Matrix::<f32>::zeros(context, &square(1 << 40, 1, 2)), "cannot allocate");
        assert_names(context.scatter(0, &[1.0; 3], &square(2, 1, 2)), "whole: it has 3 elements");
        assert_names(context.gather(2, &a), "root");
    });
}

#[test]
fn a_null_pointer_on_one_rank_hangs_nobody() {
    for (size, check) in [(20, "off"), (20, "on"), (1100, "off")] {
        let layout = square(size, 4, 2);
        let errors = on_threads(2, options(&[("check_arguments", check)]), |context| {
            let (a, rank) = (Matrix::<f64>::zeros(context, &layout).unwrap(), context.rank());
            let mut c = a.clone();
            let pointer = if rank == 1 { std::ptr::null_mut() } else { c.local_mut().as_mut_ptr() };
            // SAFETY: the pointer is null or the matrix's own.
            let error = context
                .gemm(1.0, &a, &a, 0.0, unsafe { MatMut::from_raw_parts(&layout, rank, pointer, size) })
                .unwrap_err();
            Case::of(&[(); 3].map(|()| square(9, 2, 2))).multiply(context).unwrap();
            error
        });
        assert_names::<()>(Err(errors[1].clone()), "c: on rank 1, the pointer is null");
        assert_eq!(errors[0], if (size, check) == (20, "off") { Error::PeerFailed } else { errors[1].clone() });
    }
}

#[test]
fn a_null_pointer_in_a_small_solve_hangs_nobody() {
    on_threads(4, Options::default(), |context| {
        let (layout, rank) = (square(40, 4, 4), context.rank());
        let a = Matrix::from_fn(context, &layout, |i, j| if i == j { 2.0 } else { 0.0 }).unwrap();
        // Only the first call has an agreement, and from the third on the steps are stored.
        for is_spoilt in [false, true, false, false, true, false] {
            let mut b = a.clone();
            let pointer = if is_spoilt && rank == 1 { std::ptr::null_mut() } else { b.local_mut().as_mut_ptr() };
            // SAFETY: the pointer is null or the matrix's own.
            let view = unsafe { MatMut::from_raw_parts(&layout, rank, pointer, 20) };
            match context.trsm(Side::Left, Uplo::Lower, Diag::NonUnit, 1.0, &a, view) {
                Ok(()) => first_wrong(&b, |i, j| f64::from(i == j)).unwrap(),
                Err(error) if rank == 1 => assert_names::<()>(Err(error), "b: on rank 1, the pointer is null"),
                Err(error) => assert!(is_spoilt && error == Error::PeerFailed, "{error}"),
            }
        }
    });
}

#[test]
fn the_checking_option_names_the_argument_that_differs() {
    on_threads(3, options(&[("check_arguments", "on")]), |context| {
        let odd = usize::from(context.rank() == 2);
        let zeros = |size, block| Matrix::<f64>::zeros(context, &square(size, block, 3)).unwrap();
        let (a, blocked, sized) = (zeros(12, 2), zeros(12, 2 + odd), zeros(12 + odd, 2));
        assert_names(context.gemm(1.0 + odd as f64, &a, &a, 0.0, &mut a.clone()), "for alpha");
        assert_names(context.gemm(1.0, &a, &blocked, 0.0, &mut a.clone()), "layout of B");
        assert_names(context.gemm(1.0, &sized, &sized, 0.0, &mut sized.clone()), "for m ");
        assert_names(context.gemm(1.0, a.op([Op::Plain, Op::Transpose][odd]), &a, 0.0, &mut a.clone()), "transa");
        context.gemm(1.0, &a, &a, 0.0, &mut a.clone()).unwrap();
    });
}

#[test]
fn a_thread_that_leaves_fails_its_peers() {
    let outcomes = on_threads(3, Options::default(), |context| {
        let a = Matrix::<f64>::zeros(context, &square(30, 2, 3))?;
        if context.rank() == 1 { Ok(()) } else { context.gemm(1.0, &a, &a, 0.0, &mut a.clone()) }
    });
    assert_eq!(outcomes, [Err(Error::PeerFailed), Ok(()), Err(Error::PeerFailed)]);
    assert_names(Context::on_threads(0, Options::default(), |_| ()), "ranks: 0");
}

#[test]
fn settings_take_what_people_type() {
    let sizes = [
        ("512M", 512 << 20),
        ("1G", 1 << 30),
        ("1.5GiB", 3 << 29),
        (" 2 gb ", 2 << 30),
        ("64k", 65_536),
        ("100 B", 100),
        (".5T", 1 << 39),
    ];
    for (text, bytes) in sizes {
        assert_eq!(options(&[("COGEMM_MAX_MEMORY", text)]).max_memory, Some(bytes));
    }
    for (text, on) in [
        ("ON", true),
        ("1", true),
        ("True", true),
        ("yes", true),
        ("off", false),
        ("0", false),
        ("FALSE", false),
        ("No", false),
    ] {
        assert_eq!(options(&[("log", if on { "0" } else { "1" }), ("log", text)]).log, on);
    }
    for text in ["200Gbit", "200 Gb/s", "200gbps", "200GBit/s", "25GB", "25 GB/s", "25GBps", "25000 Mbytes/sec"] {
        assert_eq!(options(&[("network", text)]).network, Some(25_000_000_000), "{text}");
    }
    assert_eq!(cogemm::parse_rate("1.5GiB/s"), Ok(3 << 29));
    assert_eq!(options(&[("device", "CUDA:3")]).device, cogemm::Device::Cuda(Some(3)));
    assert_eq!(options(&[("device", "GPU")]), options(&[("device", "cuda")]));
    assert_eq!(options(&[("device", "gpu:1")]), options(&[("device", "cuda:1")]));
    assert_eq!(options(&[("max_memory", ""), ("threads", " ")]), Options::default());
    assert_eq!(options(&[("max_memory", "1G"), ("max_memory", "80%")]), options(&[("max_memory", "80.0 %")]));
}

#[test]
fn auto_restores_the_default_of_every_setting() {
    let settings = "max_memory=80% gpu_max_memory=1G gpu_aware_mpi=on device=cpu kernel=blas threads=3 log=1 verify=1 \
                    check_arguments=1 summary=1 trace=a record=b plan=1x2x1 scalapack_below=5 count_limit=9 network=1GB \
                    shared_memory=off";
    for (name, value) in settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()) {
        assert_ne!(options(&[(name, value)]), Options::default(), "{name}");
        assert_eq!(options(&[(name, value), (name, "Auto")]), Options::default(), "{name}");
    }
}

#[test]
fn a_bad_setting_names_the_variable_and_what_is_allowed() {
    let set = |name, value| Options::default().set(name, value);
    assert_names(set("max_memory", "512"), "COGEMM_MAX_MEMORY: \"512\" has no unit; write 512M");
    ["-1G", "1,5G", "G", "1Q", "1e3M", "1GG"]
        .into_iter()
        .for_each(|text| assert_names(set("max_memory", text), "is not a size"));
    for text in ["0%", "101%", "-5%", "%", "80,5%", "nan%"] {
        assert_names(set("gpu_max_memory", text), "is not a share");
    }
    assert_names(set("threads", "0"), "COGEMM_THREADS: \"0\" is not allowed; use a whole number from 1");
    for (text, cause) in [
        ("200", "bits or bytes"),
        ("200G", "bits or bytes"),
        ("200gb", "bits or bytes"),
        ("fast", "not a rate"),
        ("-1GB", "not a rate"),
        ("1éB", "not a rate"),
        ("0GB", "not within"),
    ] {
        assert_names(set("network", text), &format!("COGEMM_NETWORK: {text:?}"));
        assert_names(set("network", text), cause);
    }
    assert_names(set("verify", "maybe"), "on or off");
    assert_names(set("device", "cuda:x"), "auto, cpu, cuda");
    assert_names(set("kernel", "mkl"), "auto, blas or builtin");
    assert_names(set("trace", "1"), "not a file name");
    assert_names(set("MAX_MEMROY", "1G"), "did you mean COGEMM_MAX_MEMORY?");
    let mut direct = Options::default();
    direct.count_limit = Some(0);
    assert_names(Context::on_threads(2, direct, |_| ()), "COGEMM_COUNT_LIMIT");
}
