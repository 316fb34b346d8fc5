//! How busy the compute stream is on the stand-in's simulated clock. No real time is measured.

use std::ptr;

use cogemm::{Layout, MatMut, MatRef};

use crate::case::{multiply_zeros, on_ranks, plan};
use crate::stand_in::{Application, StandIn};

const SIZE: usize = 32768;
const BYTES: usize = SIZE * SIZE * 8;

/// `BYTES` of pageable addresses that all lead to the same few pages.
struct Mirage(*mut libc::c_void);

impl Mirage {
    fn new() -> Mirage {
        const PAGES: usize = 2 << 20;
        let file = tempfile::tempfile_in("/dev/shm").unwrap();
        file.set_len(PAGES as u64).unwrap();
        // SAFETY: the fixed mappings replace only parts of the range that was just reserved.
        unsafe {
            let start =
                libc::mmap(ptr::null_mut(), BYTES, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            for at in (0..BYTES).step_by(PAGES).map(|offset| start.byte_add(offset)) {
                let (access, flags) =
                    (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED | libc::MAP_POPULATE);
                assert_eq!(libc::mmap(at, PAGES, access, flags, std::os::fd::AsRawFd::as_raw_fd(&file), 0), at);
            }
            Mirage(start)
        }
    }
}

impl Drop for Mirage {
    fn drop(&mut self) {
        // SAFETY: the range is ours.
        unsafe { libc::munmap(self.0, BYTES) };
    }
}

/// The share of a 32768³ product's simulated time in which the GPU multiplies.
fn busy_share(machine: &str, settings: &str, pinned: bool, beta: f64) -> f64 {
    let stand_in = StandIn::new(&format!("dry=1 ideal=1 {machine}"));
    on_ranks(1, &format!("max_memory=4G {settings}"), |context| {
        let (mut application, layout) = (Application::on(0), Layout::on_rank((SIZE, SIZE), 0));
        let mirages = (!pinned).then(|| [Mirage::new(), Mirage::new()]);
        let [input, output]: [*mut f64; 2] = match &mirages {
            Some(mirages) => [mirages[0].0.cast(), mirages[1].0.cast()],
            None => [(); 2].map(|()| application.allocate_pinned(SIZE * SIZE)),
        };
        // SAFETY: both have the size of the layout.
        let (a, c) = unsafe {
            (MatRef::from_raw_parts(&layout, 0, input, SIZE), MatMut::from_raw_parts(&layout, 0, output, SIZE))
        };
        context.gemm(1.0, a.clone(), a, beta, c).unwrap();
    });
    let (computing, seconds) = (2.0 * (SIZE as f64).powi(3) / 60e12, stand_in.value("seconds"));
    // The trial product that loads the kernel does not count as useful work.
    let done = stand_in.value("compute_seconds") / computing;
    assert!((1.0..1.02).contains(&done), "{done} times the product's arithmetic");
    let (share, gib) = (computing / seconds, stand_in.value("peak_device_bytes") / f64::from(1 << 30));
    println!("simulated: busy {:.1}% in {gib:.1} GiB, pinned={pinned} beta={beta} {machine} {settings}", 100.0 * share);
    share
}

#[test]
fn a_large_product_from_pageable_memory_keeps_the_gpu_busy() {
    assert!(busy_share("staging=40e9", "threads=16", false, 0.0) >= 0.9);
    assert!(busy_share("staging=30e9", "threads=16", false, 0.0) >= 0.85);
}

#[test]
fn a_large_product_from_pinned_memory_keeps_the_gpu_busy() {
    assert!(busy_share("staging=10e9", "", true, 0.0) >= 0.9);
    assert!(busy_share("staging=10e9", "", true, 1.0) >= 0.9);
    assert!(busy_share("", "gpu_max_memory=4G", true, 0.0) >= 0.9);
}

#[test]
fn a_slow_link_or_host_shows_on_the_simulated_clock() {
    assert!(busy_share("staging=10e9", "", false, 0.0) < 0.5);
    assert!(busy_share("link=5e9", "", true, 0.0) < 0.5);
}

#[test]
fn the_timeline_shows_copies_beside_products() {
    let (stand_in, folder) = (StandIn::new("dry=1 ideal=1 flops=5e12"), tempfile::tempdir().unwrap());
    let path = folder.path().join("trace.json");
    let settings = format!("trace={} {}", path.display(), plan("1x1x1", [2, 2, 4], 'm'));
    on_ranks(1, &settings, |context| multiply_zeros(context, [1024; 3]).unwrap());
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let [uploads, products, downloads] = [1, 2, 3].map(|track| {
        let slices =
            trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["tid"] == track && event["ph"] == "X");
        slices
            .map(|slice| ["ts", "dur"].map(|key| slice[key].as_f64().unwrap()))
            .map(|[start, length]| (start, start + length))
            .collect::<Vec<_>>()
    });
    assert_eq!([uploads.len(), products.len(), downloads.len()], [16, 16, 4]);
    for copies in [uploads, downloads] {
        assert!(
            copies
                .iter()
                .any(|copy| products.iter().any(|product| copy.0.max(product.0) + 1.0 < copy.1.min(product.1)))
        );
    }
    assert_eq!(stand_in.count("late_allocations"), 0);
}
