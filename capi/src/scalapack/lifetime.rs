//! Giving back and ending the state that the calls without a context keep, and the notice that the
//! drop-in was loaded in vain.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cogemm::Options;

use super::blacs::Blacs;
use crate::{guard, registry};

static CALLED: AtomicBool = AtomicBool::new(false);

/// Where launchers put a process's rank, which can be read when MPI has ended.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

#[inline]
pub fn note_call() {
    CALLED.store(true, Relaxed);
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_release() {
    guard::infallible("cogemm_release", || {
        crate::api::release_all();
        registry::release()
    });
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_finalize() {
    guard::infallible("cogemm_finalize", || {
        crate::api::finalize_all();
        registry::finalize()
    });
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_release_() {
    cogemm_release();
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_finalize_() {
    cogemm_finalize();
}

/// Called by each drop-in at process exit, so it only prints: no MPI and no CUDA.
/// `hidden` says that another library's routines came first.
#[unsafe(no_mangle)]
extern "C" fn cogemm_internal_drop_in_unloads(hidden: c_int) {
    // A panic here has nothing left to spoil, and the hook has printed it.
    let _ = guard::catch_panic(|| {
        // With several drop-ins loaded, only the first to unload speaks.
        if !CALLED.swap(true, Relaxed)
            && speaks_for_the_job()
            && Options::from_env().is_ok_and(|options| options.summary)
        {
            let cause = match hidden {
                0 => "either this rank called none of its routines, or ScaLAPACK is linked into the program statically",
                _ => "another library's routines hide it, so link it before ScaLAPACK, or preload it",
            };
            guard::report("summary", &format_args!("the drop-in was loaded and never called: {cause}"));
        }
    });
}

/// LD_PRELOAD also reaches launchers and shells, which have no rank and no BLACS.
fn speaks_for_the_job() -> bool {
    match RANK_VARIABLES.iter().find_map(std::env::var_os) {
        Some(rank) => rank == "0",
        None => Blacs::is_linked(),
    }
}
