//! The stand-in notices what it claims to notice.

use cudarc::driver::sys::{self, CUresult};

use crate::stand_in::{Application, StandIn, ok};

#[test]
fn new_device_memory_is_nan_and_unreadable_to_the_host() {
    let _stand_in = StandIn::new("");
    let mut application = Application::on(0);
    let (data, mut back, mut pipe) = (application.allocate::<f64>(4), [0.0; 4], [0; 2]);
    application.download(data, &mut back);
    assert!(back.iter().all(|value| value.is_nan()));
    // SAFETY: the kernel reports a bad address where the process itself would fault.
    let error = unsafe {
        assert_eq!(libc::pipe(pipe.as_mut_ptr()), 0);
        assert_eq!(libc::write(pipe[1], data.cast(), 8), -1);
        let error = std::io::Error::last_os_error();
        pipe.into_iter().for_each(|end| _ = libc::close(end));
        error
    };
    assert_eq!(error.raw_os_error(), Some(libc::EFAULT));
}

#[test]
fn misuse_is_a_violation() {
    let stand_in = StandIn::new("tolerant=1 devices=2");
    let other = Application::on(1);
    let mut application = Application::on(0);
    let (busy, host, mut freed) =
        (application.upload(&[0u8; 100]) as u64, application.allocate_pinned::<u8>(200).cast(), 0);
    // SAFETY: the stand-in refuses each of these before it acts.
    let statuses = unsafe {
        ok(sys::cuMemAlloc_v2(&mut freed, 8));
        ok(sys::cuMemFree_v2(freed));
        [
            sys::cuMemFree_v2(freed),
            sys::cuMemFree_v2(busy),
            sys::cuMemFreeHost(busy as *mut _),
            sys::cuMemHostUnregister(host),
            sys::cuMemcpyHtoDAsync_v2(busy + 1, host, 100, application.stream),
            sys::cuMemcpyHtoDAsync_v2(host as u64, host, 8, application.stream),
            sys::cuMemcpyHtoDAsync_v2(busy, host, 8, other.stream),
            {
                ok(sys::cuCtxSetCurrent(std::ptr::null_mut()));
                sys::cuMemAlloc_v2(&mut freed, 8)
            },
        ]
    };
    assert!(!statuses.contains(&CUresult::CUDA_SUCCESS), "{statuses:?}");
    assert_eq!(stand_in.count("violations"), statuses.len());
    assert_eq!(stand_in.count("device_bytes"), 100);
}
