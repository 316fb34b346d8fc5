//! The CPUs that a rank was given, and its share of them.
//!
//! An OpenMP runtime that binds threads holds the caller to one place, and every thread that the
//! caller starts inherits that. The runtime's list of places still tells what the rank had before.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use super::loaded::{Finding, Scope};
use crate::data::error::Result;
use crate::system::config;

type Cpus = BTreeSet<usize>;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Cores {
    /// Empty if the system does not tell.
    all: Cpus,
    /// How many of them the caller may run on.
    callers: usize,
    /// The process has one OpenMP runtime. A second would have seen only the place that the first left it.
    one_runtime: bool,
}

impl Cores {
    pub fn of_rank() -> Cores {
        static PLACES: Finding<(Cpus, bool)> = Finding::new();
        // Asking starts the runtime, so it is left alone unless it was told to bind.
        let (mut all, one_runtime) = PLACES.get(|_| {
            let runtimes = if config::openmp_binds() { Scope::all_with(c"omp_get_num_places") } else { Vec::new() };
            (runtimes.first().and_then(places).unwrap_or_default(), runtimes.len() == 1)
        });
        let callers = affinity::get();
        all.extend(&callers);
        Cores { all, callers: callers.len(), one_runtime }
    }

    pub fn count(&self) -> usize {
        if self.all.is_empty() { online() } else { self.all.len() }
    }

    /// Whether `threads` threads that a library starts will get the rank's CPUs.
    pub fn are_open_to(&self, threads: usize, of_openmp: bool) -> bool {
        self.callers >= threads.min(self.all.len()) || of_openmp && self.one_runtime
    }

    /// Whether the caller may run on only some of them, as when an OpenMP runtime has bound it.
    pub fn bind_the_caller(&self) -> bool {
        self.callers < self.all.len()
    }

    /// Lets the calling thread, which is one of ours, run on all of the rank's CPUs.
    pub fn occupy(&self) {
        affinity::set(self.all.iter().copied());
    }
}

/// The CPUs of all the runtime's places.
fn places(runtime: &Scope) -> Option<Cpus> {
    // SAFETY: the types are those of OpenMP 4.5, and the list has the length that the runtime gives.
    unsafe {
        let places: unsafe extern "C" fn() -> c_int = runtime.function(c"omp_get_num_places")?;
        let size: unsafe extern "C" fn(c_int) -> c_int = runtime.function(c"omp_get_place_num_procs")?;
        let list: unsafe extern "C" fn(c_int, *mut c_int) = runtime.function(c"omp_get_place_proc_ids")?;
        let cpus = (0..places()).flat_map(|place| {
            let mut cpus = vec![-1; size(place).max(0) as usize];
            list(place, cpus.as_mut_ptr());
            cpus
        });
        Some(cpus.filter_map(|cpu| cpu.try_into().ok()).collect())
    }
}

/// Collective: how many CPUs this rank has to itself. The node has `launched` ranks of the job, `present` of which
/// take part. `max` leaves the largest of each value on all that do.
pub(crate) fn own_cpus(launched: usize, present: usize, max: impl FnOnce(&mut [u64]) -> Result<()>) -> Result<usize> {
    let (cores, mut hasher) = (Cores::of_rank(), DefaultHasher::new());
    cores.all.hash(&mut hasher);
    let mut extremes = [hasher.finish(), !hasher.finish()];
    max(&mut extremes)?;
    Ok(share(cores.count(), if extremes[0] == !extremes[1] { present } else { 1 }, of_job(), launched))
}

/// A rank has `own` CPUs together with `sharing` ranks, out of the `job`'s for `launched` ranks.
fn share(own: usize, sharing: usize, job: usize, launched: usize) -> usize {
    (own / sharing).min(job / launched).max(1)
}

/// How many CPUs the job has on this node: its cgroup's cpuset, or its quota if that is less.
fn of_job() -> usize {
    static CPUS: OnceLock<usize> = OnceLock::new();
    *crate::system::fork::once(&CPUS, || {
        // The system cuts a request for every CPU down to the cpuset.
        let before = affinity::get();
        if before.is_empty() || !affinity::set(0..affinity::MOST) {
            return online();
        }
        let count = std::thread::available_parallelism();
        affinity::set(before.into_iter());
        count.map_or_else(|_| online(), usize::from)
    })
}

fn online() -> usize {
    // SAFETY: `sysconf` only reads.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

/// The CPUs that the calling thread may run on.
#[cfg(target_os = "linux")]
mod affinity {
    pub const MOST: usize = libc::CPU_SETSIZE as usize;

    pub fn get() -> super::Cpus {
        // SAFETY: the set is plain bits, and its true size is given.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&set), &mut set);
            (0..MOST).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
        }
    }

    pub fn set(cpus: impl Iterator<Item = usize>) -> bool {
        // SAFETY: as above, and only CPUs that the set has room for are added.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            cpus.filter(|&cpu| cpu < MOST).for_each(|cpu| libc::CPU_SET(cpu, &mut set));
            libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    pub const MOST: usize = 0;

    pub fn get() -> super::Cpus {
        super::Cpus::new()
    }

    pub fn set(_: impl Iterator<Item = usize>) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_never_take_more_cpus_together_than_they_were_given() {
        // Pinned apart; pinned in pairs to sockets; all in one `taskset`; alone on a communicator in a shared cpuset.
        assert_eq!(share(4, 1, 64, 8), 4);
        assert_eq!(share(32, 1, 64, 4), 16);
        assert_eq!(share(8, 4, 64, 4), 2);
        assert_eq!(share(8, 1, 8, 4), 2);
        assert_eq!(share(2, 6, 2, 6), 1);
    }

    #[test]
    fn ranks_divide_their_cpus_only_if_all_have_the_same_and_the_callers_mask_is_kept() {
        let before = affinity::get();
        let whole = share(Cores::of_rank().count(), 1, of_job(), 1);
        let another_mask = |values: &mut [u64]| {
            values.fill(u64::MAX);
            Ok(())
        };
        assert_eq!(own_cpus(1, 4096, another_mask), Ok(whole));
        assert_eq!(own_cpus(1, 4096, |_| Ok(())), Ok(1));
        assert_eq!(affinity::get(), before);
    }
}
