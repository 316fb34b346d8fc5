//! The contexts behind the calls that take none: one for each communicator that was used.
//!
//! A context hangs on its communicator as an MPI attribute, so it dies with the BLACS grid and no
//! reused handle can find a stale one. An attribute on `MPI_COMM_SELF` ends the rest when
//! `MPI_Finalize` begins. Nothing runs at process exit.
//!
//! Creating a context is collective, so any two ranks create the contexts that they share in the
//! same order. Ending them in that order cannot deadlock, however the grids overlap.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use cogemm::fork::{self, Lock};
use cogemm::{Context, Grid, Options};
use mpi::ffi;

use crate::guard::{self, Fault};
use crate::host;

/// A call whose matrices are smaller than this needs no room made for it.
const SMALL_CALL_BYTES: usize = 64 << 10;
/// An idle context may keep this much memory, if the budget allows.
const IDLE_BYTES: usize = 4 << 20;

/// What is kept for one communicator.
pub struct State {
    /// The context on a private copy of the communicator.
    pub context: Context,
    /// The shape of the BLACS grid that owns the communicator, if one does.
    pub grid: Option<Grid>,
}

/// Empty before the first call and after `cogemm_finalize`.
#[derive(Default)]
struct GridSlot(Mutex<Option<State>>);

// SAFETY: the mutex lets one thread at a time use the state. MPI handles belong to the process,
// and which threads may call MPI is a rule for the caller, as it is with ScaLAPACK.
unsafe impl Send for GridSlot {}
// SAFETY: as above.
unsafe impl Sync for GridSlot {}

/// The slots that hold a state, oldest first. Never locked during an MPI call.
static FILLED: Lock<Vec<Arc<GridSlot>>> = Lock::new(Vec::new());
/// True from the first call until `MPI_Finalize` begins; spares each call the questions to MPI.
static MPI_RUNNING: AtomicBool = AtomicBool::new(false);

impl GridSlot {
    /// Waits for the state. In a child of `fork`, a thread that holds it is the parent's, and never lets go.
    #[inline]
    fn lock(&self) -> Result<MutexGuard<'_, Option<State>>, Fault> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) if fork::MPI.is_inherited() => {
                Err("this process is a child of fork, and another thread was using this grid at the fork".into())
            }
            Ok(state) => Ok(state),
            Err(held) => {
                drop(held);
                Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner))
            }
        }
    }
}

/// [`host::check_mpi`], at the cost of one load while the answer is known.
#[inline]
pub fn check_mpi() -> Result<(), Fault> {
    if !MPI_RUNNING.load(Relaxed) {
        host::check_mpi()?;
    }
    Ok(())
}

/// Runs `body` on the context of the communicator with the Fortran handle `comm`.
/// The first call for a communicator is collective over it.
pub fn with<R>(comm: i32, body: impl FnOnce(&mut Context) -> Result<R, Fault>) -> Result<R, Fault> {
    with_state(comm, usize::MAX, |state| body(&mut state.context))
}

/// [`with`], for callers that keep more than a context and know how many `bytes` their matrices have.
#[inline]
pub fn with_state<R>(comm: i32, bytes: usize, body: impl FnOnce(&mut State) -> Result<R, Fault>) -> Result<R, Fault> {
    check_mpi()?;
    let slot = slot_of(comm)?;
    if bytes > SMALL_CALL_BYTES {
        make_room(&slot, bytes);
    }
    let mut state = slot.lock()?;
    match &mut *state {
        Some(state) => body(state),
        empty => body(empty.insert(fill(&slot, comm)?)),
    }
}

/// The setting in force on `comm`, or the environment's if it has no context yet. Local.
pub fn checks_arguments(comm: i32) -> Result<bool, Fault> {
    static ASKED: OnceLock<bool> = OnceLock::new();
    let agreed = slot_of(comm)?.lock()?.as_ref().map(|state| state.context.options().check_arguments);
    Ok(agreed
        .unwrap_or_else(|| *fork::once(&ASKED, || Options::from_env().is_ok_and(|options| options.check_arguments))))
}

/// Gives the pooled memory of every idle context back to the system. Local.
pub fn release() {
    // A child would otherwise find a context locked that its parent was only tidying.
    let _fork_waits = fork::delay();
    let slots = FILLED.lock().clone();
    for slot in slots {
        // A thread in a product needs its memory, and may be waiting for a rank that waits for this thread.
        if let Ok(Some(state)) = slot.0.try_lock().as_deref_mut() {
            state.context.release();
        }
    }
    Context::release_parked_gpus();
}

/// Ends every context. Collective over each of their communicators.
pub fn finalize() {
    let slots = FILLED.lock().clone();
    for context in slots.iter().filter_map(empty) {
        if let Err(error) = context.finalize() {
            guard::report("finalize", &error);
        }
    }
    Context::release_parked_gpus();
}

#[cold]
fn fill(slot: &Arc<GridSlot>, comm: i32) -> Result<State, Fault> {
    // SAFETY: MPI is running, and `slot_of` has just used the handle.
    let context = unsafe { Context::from_fortran_handle(comm, Options::from_env()) }?;
    FILLED.lock().push(Arc::clone(slot));
    Ok(State { context, grid: None })
}

fn empty(slot: &Arc<GridSlot>) -> Option<Context> {
    FILLED.lock().retain(|other| !Arc::ptr_eq(other, slot));
    slot.lock().ok()?.take().map(|state| state.context)
}

/// Keeps a program with several grids from holding a whole budget for each. Within the budget, a pool
/// gives way only to a call of its own size, which pays for filling it again.
fn make_room(user: &Arc<GridSlot>, bytes: usize) {
    let mut wanted = bytes;
    for slot in FILLED.lock().iter().filter(|slot| !Arc::ptr_eq(slot, user)) {
        // A slot that another thread has locked is not idle.
        let Ok(mut state) = slot.0.try_lock() else { continue };
        let Some(State { context, .. }) = &mut *state else { continue };
        let stats = context.stats();
        let held = stats.bytes_held + stats.gpu_bytes_held;
        let over_budget =
            context.options().max_memory.is_some_and(|budget| wanted.saturating_add(stats.bytes_held) > budget);
        if held > 0 && over_budget || held > IDLE_BYTES && bytes >= held / 4 {
            context.park_gpu();
            context.release();
        } else {
            wanted = wanted.saturating_add(stats.bytes_held);
        }
    }
}

#[inline]
fn slot_of(comm: i32) -> Result<Arc<GridSlot>, Fault> {
    static KEY: OnceLock<c_int> = OnceLock::new();
    let key = *fork::once(&KEY, || {
        // SAFETY: MPI is running, and the callback ignores the attribute's value.
        unsafe { ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, new_key(mpi_ends), ptr::null_mut()) };
        MPI_RUNNING.store(true, Relaxed);
        new_key(communicator_ends)
    });
    let (mut value, mut found) = (ptr::null::<GridSlot>(), 0);
    // SAFETY: MPI is running and checks the handle. An attribute under `key` is a pointer from
    // `Arc::into_raw`, whose count only `communicator_ends` gives up.
    unsafe {
        let comm = ffi::RSMPI_Comm_f2c(comm);
        if comm == ffi::RSMPI_COMM_NULL || ffi::MPI_Comm_get_attr(comm, key, (&raw mut value).cast(), &mut found) != 0 {
            return Err("the communicator is null or has been freed".into());
        }
        if found == 0 {
            value = Arc::into_raw(Arc::default());
            ffi::MPI_Comm_set_attr(comm, key, value.cast_mut().cast());
        }
        Arc::increment_strong_count(value);
        Ok(Arc::from_raw(value))
    }
}

type OnDelete = unsafe extern "C" fn(ffi::MPI_Comm, c_int, *mut c_void, *mut c_void) -> c_int;

/// A key for attributes that a duplicate of the communicator does not inherit.
fn new_key(on_delete: OnDelete) -> c_int {
    unsafe extern "C" fn never_copy(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes the address of its flag.
        unsafe { *copied = 0 };
        0
    }
    let mut key = 0;
    // SAFETY: MPI is running, and the library is never unloaded, so the callbacks stay valid.
    unsafe { ffi::MPI_Comm_create_keyval(Some(never_copy), Some(on_delete), &mut key, ptr::null_mut()) };
    key
}

unsafe extern "C" fn communicator_ends(_: ffi::MPI_Comm, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: `slot_of` stored this pointer, and MPI deletes an attribute once.
    let slot = unsafe { Arc::from_raw(value.cast::<GridSlot>()) };
    // Dropped, not finalized: a summary belongs at the end of the run, not of each grid.
    guard::infallible("MPI_Comm_free", || empty(&slot).iter_mut().for_each(Context::park_gpu));
    0
}

unsafe extern "C" fn mpi_ends(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    MPI_RUNNING.store(false, Relaxed);
    guard::infallible("MPI_Finalize", finalize);
    0
}
