//! How many threads a BLAS uses, and how to hold it to fewer for the length of a call.
//!
//! The count is never raised. That would make the library start threads and map buffers that
//! outlive the call, and some ignore the request; cogemm's own workers make up the difference.

use std::ffi::{CStr, c_char, c_int};

use super::loaded::Scope;
use crate::system::fork::Lock;

type Get = unsafe extern "C" fn() -> c_int;
/// The threads that hold a shared count down, and the host's count if they have lowered it.
type Hold = Lock<(usize, Option<usize>)>;

static OPENBLAS: Hold = Lock::new((0, None));

/// A count that can be read and set. BLIS takes 64 bits, and the others read the low half.
#[derive(Clone, Copy)]
struct Dial {
    get: Get,
    set: unsafe extern "C" fn(i64),
}

#[derive(Clone, Copy)]
enum ThreadCount {
    /// Nothing is known, or there is a setting that we could not put back.
    Unknown,
    Serial,
    /// It follows the calling thread's OpenMP count. OpenBLAS's own setter has no effect on such a build.
    OpenMp,
    /// The setter is for the calling thread, and returns what to set afterwards.
    Mkl(Get, unsafe extern "C" fn(c_int) -> c_int),
    /// It belongs to the process.
    Shared(Dial),
    /// It belongs to the process, or in a newer BLIS to the calling thread.
    Own(Dial),
}

#[derive(Clone, Copy)]
pub(super) struct Threading {
    count: ThreadCount,
    /// The runtime that the library may be using.
    openmp: Option<Dial>,
    /// An OpenMP runtime starts and places its threads.
    pub by_openmp: bool,
    /// The library's own variable, which it prefers to `OMP_NUM_THREADS`.
    pub variable: Option<&'static str>,
    /// How many threads may be in the library at once, if there is a limit.
    pub most_callers: Option<usize>,
}

impl Dial {
    /// # Safety
    /// The functions take and give a plain number.
    unsafe fn find(scope: &Scope, get: &CStr, set: &CStr) -> Option<Dial> {
        // SAFETY: the caller's promise.
        unsafe { Some(Dial { get: scope.function(get)?, set: scope.function(set)? }) }
    }

    /// BLIS says -1 if it was given no count.
    fn read(&self) -> usize {
        // SAFETY: see `find`.
        unsafe { (self.get)() }.max(1) as usize
    }

    fn write(&self, count: usize) {
        // SAFETY: see `find`.
        unsafe { (self.set)(count as i64) }
    }

    /// Runs `work` with a count of at most `limit`. Threads may overlap here in any order: as the count is only
    /// lowered on the way in and only raised on the way out, it ends as the host set it.
    fn within(&self, limit: usize, work: impl FnOnce()) {
        static TURN: Lock<()> = Lock::new(());
        let change = |choose: &dyn Fn(usize) -> usize| {
            let _turn = TURN.lock();
            let before = self.read();
            if choose(before) != before {
                self.write(choose(before));
            }
            before
        };
        if self.read() <= limit {
            return work();
        }
        let before = change(&|count| count.min(limit));
        work();
        change(&|count| count.max(before));
    }

    /// The same for a count that all threads share. Only the last to leave puts it back: a product that got more threads
    /// than it asked for would be cut elsewhere, and so round differently.
    fn within_shared(&self, holders: &'static Hold, limit: usize, work: impl FnOnce()) {
        let (mut hold, before) = (holders.lock(), self.read());
        hold.0 += 1;
        if before > limit {
            hold.1 = hold.1.max(Some(before));
            self.write(limit);
        }
        drop(hold);
        work();
        let mut hold = holders.lock();
        hold.0 -= 1;
        if hold.0 == 0 {
            hold.1.take().inspect(|&count| self.write(count));
        }
    }
}

impl Threading {
    pub const UNKNOWN: Threading =
        Threading { count: ThreadCount::Unknown, openmp: None, by_openmp: false, variable: None, most_callers: None };

    /// For a library that has OpenBLAS's, MKL's or BLIS's controls.
    pub fn of_known(home: &Scope) -> Option<Threading> {
        let by_openmp = home.address(c"omp_get_max_threads").is_some();
        let openmp = openmp(home).filter(|_| by_openmp);
        // SAFETY: each function is given the type that its library documents.
        unsafe {
            if let Some(parallel) = home.function::<Get>(c"openblas_get_parallel") {
                let config: unsafe extern "C" fn() -> *const c_char = home.function(c"openblas_get_config")?;
                let most_callers = openblas_callers(&CStr::from_ptr(config()).to_string_lossy(), parallel() != 0);
                let plain = |count| Threading { count, most_callers, ..Threading::UNKNOWN };
                return Some(match parallel() {
                    0 => plain(ThreadCount::Serial),
                    1 => {
                        let dial = Dial::find(home, c"openblas_get_num_threads", c"openblas_set_num_threads")?;
                        Threading { variable: Some("OPENBLAS_NUM_THREADS"), ..plain(ThreadCount::Shared(dial)) }
                    }
                    _ => Threading { openmp: Some(self::openmp(home)?), by_openmp: true, ..plain(ThreadCount::OpenMp) },
                });
            }
            if let Some(swap) = home.function(c"MKL_Set_Num_Threads_Local") {
                let count = ThreadCount::Mkl(home.function(c"MKL_Get_Max_Threads")?, swap);
                return Some(Threading {
                    count,
                    by_openmp: true,
                    variable: Some("MKL_NUM_THREADS"),
                    ..Threading::UNKNOWN
                });
            }
            let dial = Dial::find(home, c"bli_thread_get_num_threads", c"bli_thread_set_num_threads")?;
            // Setting a count would wipe out threads that the host gave to single loops.
            let loops =
                [c"bli_thread_get_jc_nt", c"bli_thread_get_ic_nt", c"bli_thread_get_jr_nt", c"bli_thread_get_ir_nt"];
            let by_loop = loops.iter().any(|name| home.function::<Get>(name).is_some_and(|ways| ways() > 1));
            let count = if by_loop { ThreadCount::Unknown } else { ThreadCount::Own(dial) };
            Some(Threading { count, openmp, by_openmp, variable: Some("BLIS_NUM_THREADS"), most_callers: None })
        }
    }

    /// For the other vendors' libraries, which come in a serial and an OpenMP build.
    pub fn of_vendor(home: &Scope) -> Threading {
        let by_openmp = home.address(c"omp_get_max_threads").is_some();
        let count = if by_openmp { ThreadCount::OpenMp } else { ThreadCount::Serial };
        Threading { count, openmp: openmp(home), by_openmp, ..Threading::UNKNOWN }
    }

    /// Whether several threads may be in the library at once.
    pub fn is_reentrant(&self) -> bool {
        self.most_callers != Some(1)
    }

    /// How many threads a large product from this thread would get, if cogemm's workers can stand in for them.
    pub fn count(&self) -> Option<usize> {
        match self.count {
            ThreadCount::Unknown => None,
            ThreadCount::Serial => Some(1),
            ThreadCount::OpenMp => self.openmp.map(|dial| dial.read()),
            // SAFETY: it takes nothing and gives a number.
            ThreadCount::Mkl(get, _) => Some(unsafe { get() }.max(1) as usize),
            ThreadCount::Shared(dial) | ThreadCount::Own(dial) => Some(dial.read()),
        }
    }

    /// Runs `work` with the library held to `limit` threads, and leaves the host's settings as they were.
    pub fn within(&self, limit: usize, work: impl FnOnce()) {
        let own = || match self.count {
            ThreadCount::Shared(dial) => dial.within_shared(&OPENBLAS, limit, work),
            ThreadCount::Own(dial) => dial.within(limit, work),
            // SAFETY: these functions take and give plain numbers.
            ThreadCount::Mkl(get, swap) if unsafe { get() } > limit as c_int => unsafe {
                let before = swap(limit as c_int);
                work();
                swap(before);
            },
            _ => work(),
        };
        // OpenMP's count goes first. AOCL's BLIS follows it until its own is set once, and never again after that.
        match self.openmp {
            Some(dial) => dial.within(limit, own),
            None => own(),
        }
    }
}

/// How many threads may call an OpenBLAS at once, by the words of its `openblas_get_config`.
///
/// Its table has twice `MAX_THREADS` buffers, and at least 50. The library's own threads may hold half of them.
fn openblas_callers(config: &str, has_threads: bool) -> Option<usize> {
    match has_threads {
        true => {
            config.split(' ').find_map(|word| word.strip_prefix("MAX_THREADS=")?.parse().ok()).filter(|&most| most > 0)
        }
        false if config.contains("USE_LOCKING") => Some(50),
        false => Some(1),
    }
}

/// The OpenMP count that a library reads. The loader binds it to the global runtime, if there is one.
fn openmp(home: &Scope) -> Option<Dial> {
    // SAFETY: these are OpenMP's functions.
    let find = |scope| unsafe { Dial::find(scope, c"omp_get_max_threads", c"omp_set_num_threads") };
    find(&Scope::GLOBAL).or_else(|| find(home))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn the_hosts_count_comes_back_when_the_first_thread_in_is_the_first_out() {
        static COUNT: AtomicI32 = AtomicI32::new(8);
        extern "C" fn get() -> c_int {
            COUNT.load(SeqCst)
        }
        extern "C" fn set(count: i64) {
            COUNT.store(count as i32, SeqCst);
        }
        let (dial, (enters, entered), (leaves, left)) = (Dial { get, set }, channel(), channel());
        std::thread::scope(|scope| {
            dial.within(4, || {
                assert_eq!(get(), 4);
                scope.spawn(move || dial.within(2, || enters.send(get()).map(|()| left.recv().unwrap()).unwrap()));
                assert_eq!(entered.recv(), Ok(2));
            });
            leaves.send(()).unwrap();
        });
        assert_eq!(get(), 8);
    }

    #[test]
    fn a_shared_count_stays_low_until_the_last_thread_is_out() {
        static COUNT: AtomicI32 = AtomicI32::new(8);
        extern "C" fn get() -> c_int {
            COUNT.load(SeqCst)
        }
        extern "C" fn set(count: i64) {
            COUNT.store(count as i32, SeqCst);
        }
        static HOLD: Hold = Lock::new((0, None));
        let (dial, (enters, entered), (leaves, left)) = (Dial { get, set }, channel(), channel());
        let meanwhile = std::thread::scope(|scope| {
            dial.within_shared(&HOLD, 1, || {
                let wait = move || enters.send(()).map(|()| left.recv().unwrap()).unwrap();
                scope.spawn(move || dial.within_shared(&HOLD, 1, wait));
                entered.recv().unwrap();
            });
            let meanwhile = get();
            leaves.send(()).unwrap();
            meanwhile
        });
        assert_eq!((meanwhile, get()), (1, 8));
    }
}
