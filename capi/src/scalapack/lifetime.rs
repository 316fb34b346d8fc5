//! Giving back and ending the state that the calls without a context keep, and what is left to do
//! if the drop-in was loaded in vain.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use cogemm::Options;

use crate::blacs::Blacs;
use crate::{guard, registry};

static CALLED: AtomicBool = AtomicBool::new(false);

/// Where launchers put a process's rank, which can be read when MPI has ended.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// The timeline and the recording, if they are asked for, each with the time of its last change.
type ObservedFiles = [Option<(PathBuf, Option<SystemTime>)>; 2];
static FILES_ON_LOAD: OnceLock<ObservedFiles> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn note_files() {
        let _ = guard::catch_panic(|| FILES_ON_LOAD.set(files()));
    }
    note_files
};

fn files() -> ObservedFiles {
    let options = Options::from_env().unwrap_or_default();
    [options.trace, options.record].map(|path| {
        let path = std::path::absolute(path?).ok()?;
        // Only opening a file makes a network file system ask its server.
        let file = path.is_file().then(|| std::fs::File::open(&path));
        Some((path, file.and_then(|file| file.and_then(|file| file.metadata()?.modified()).ok())))
    })
}

/// Empties the files that no rank has written in this run, which would pass for its own. A program that never
/// started MPI, as for `--help`, was no run.
fn empty_stale_files() {
    let Some(before) = FILES_ON_LOAD.get().filter(|files| **files != [None, None]) else { return };
    if speaks_for_the_job() && Blacs::is_linked() && mpi::environment::is_initialized() {
        let mut options = Options::default();
        [options.trace, options.record] = files().map(|file| Some(file.clone()?.0).filter(|_| before.contains(&file)));
        // What cannot be written is reported by a run that has something to write.
        let _ = options.begin_files();
    }
}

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

/// Called by each drop-in at process exit, so it sends no message and calls no CUDA.
/// `hidden` says that another library's routines came first.
#[unsafe(no_mangle)]
extern "C" fn cogemm_internal_drop_in_unloads(hidden: c_int) {
    // A panic here has nothing left to spoil, and the hook has printed it.
    let _ = guard::catch_panic(|| {
        empty_stale_files();
        // With several drop-ins loaded, only the first to unload speaks.
        if !CALLED.swap(true, Relaxed)
            && speaks_for_the_job()
            && Options::from_env().is_ok_and(|options| options.summary)
        {
            let solvers = cogemm::stopwatch::report();
            // The stopwatch comes first too, but hands each call on.
            let cause = match hidden != 0 && solvers.is_none() {
                false => {
                    "either this rank called none of its routines, or ScaLAPACK is linked into the program statically"
                }
                true => "another library's routines hide it, so link it before ScaLAPACK, or preload it",
            };
            let solvers = solvers.unwrap_or_default();
            guard::report("summary", &format_args!("the drop-in was loaded and never called: {cause}{solvers}"));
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
