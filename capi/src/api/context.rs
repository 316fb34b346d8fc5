//! Contexts: their making, their figures and their end.

use std::ffi::c_int;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use cogemm::{Context, Error, Result};
use mpi::ffi::{self, MPI_Comm};

use super::args;
use super::handles::{CHandle, Exclusive, Table};
use super::options::options_or_environment;
use super::processes::Processes;
use super::status::status_of;
use crate::{guard, host};

/// What a `cogemm_context` handle stands for.
pub struct HeldContext {
    context: Context,
    pub processes: Arc<Processes>,
}

impl Deref for HeldContext {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl DerefMut for HeldContext {
    fn deref_mut(&mut self) -> &mut Context {
        &mut self.context
    }
}

/// Empty once the context has ended.
struct ContextSlot(Option<HeldContext>);

// SAFETY: a context's MPI handles belong to the process, not to a thread. Which threads may use
// them is the host's choice of thread level, and the slot's mutex admits one at a time.
unsafe impl Send for ContextSlot {}

/// The processes stand beside each context too, where they can be read while another thread uses it.
static CONTEXTS: Table<(Arc<Exclusive<ContextSlot>>, Arc<Processes>)> = Table::new("context");

/// Runs `action` on the context behind `handle`.
pub fn with_context<R>(handle: CHandle, action: impl FnOnce(&mut HeldContext) -> Result<R>) -> Result<R> {
    let refusal = |problem| Error::argument("context", problem);
    let slot = CONTEXTS.with("context", handle, |entry| Arc::clone(&entry.0))?;
    slot.with(|slot| action(slot.0.as_mut().ok_or_else(|| refusal("it was destroyed"))?)).map_err(refusal)?
}

/// The processes of each live context, the oldest first.
pub fn processes_of_all() -> Vec<Arc<Processes>> {
    CONTEXTS.handles().into_iter().filter_map(|handle| Some(CONTEXTS.get("context", handle).ok()?.1)).collect()
}

/// The Fortran handle of `comm`. MPI would end the job if it were asked at the wrong time.
///
/// # Safety
/// If MPI is running, `comm` is one of its communicators.
pub unsafe fn fortran_handle_of(comm: MPI_Comm) -> Result<c_int> {
    host::check_mpi().map_err(Error::Mpi)?;
    // SAFETY: MPI is running, and the rest is the caller's promise.
    Ok(unsafe { ffi::RSMPI_Comm_c2f(comm) })
}

/// A rank with bad arguments still takes part, so that the others are not left waiting.
///
/// # Safety
/// `comm` is a Fortran handle of the running MPI, and `place` is null or writable.
unsafe fn create(comm: Result<c_int>, options: CHandle, place: *mut CHandle) -> Result<()> {
    // SAFETY: the caller's promise.
    let store = |handle| unsafe { args::write("context", place, handle) };
    let options = store(CHandle::NULL).and_then(|()| options_or_environment(options));
    let comm = comm?;
    // SAFETY: MPI is running, and a handle is an integer or a pointer. Open MPI gives null for a
    // number that it does not know, and would end the job if that were used.
    if unsafe { ffi::RSMPI_Comm_f2c(comm) == std::mem::zeroed() } {
        return Err(Error::argument("comm", "it is not a communicator"));
    }
    // SAFETY: the caller's promise.
    let context = unsafe { Context::from_fortran_handle(comm, options) }?;
    // SAFETY: likewise. A context is made on all ranks or on none, so all of them get here.
    let processes = Arc::new(unsafe { Processes::of_communicator(comm, context.ranks()) });
    let slot = ContextSlot(Some(HeldContext { context, processes: Arc::clone(&processes) }));
    store(CONTEXTS.add((Arc::new(Exclusive::new(slot)), processes)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_create(comm: MPI_Comm, options: CHandle, context: *mut CHandle) -> c_int {
    // SAFETY: the header's contract.
    status_of("cogemm_context_create", || unsafe { create(fortran_handle_of(comm), options, context) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_create_fortran(comm: c_int, options: CHandle, context: *mut CHandle) -> c_int {
    status_of("cogemm_context_create", || {
        let comm = host::check_mpi().map(|()| comm).map_err(Error::Mpi);
        // SAFETY: the header's contract.
        unsafe { create(comm, options, context) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_context_release(context: CHandle) -> c_int {
    status_of("cogemm_context_release", || {
        with_context(context, |context| {
            context.release();
            Ok(())
        })
    })
}

fn destroy(handle: CHandle) -> Result<()> {
    let Some((slot, _)) = CONTEXTS.remove(handle) else { return Ok(()) };
    let context = slot.wait().and_then(|mut slot| slot.0.take());
    context.map_or(Ok(()), |held| held.context.finalize())
}

#[unsafe(no_mangle)]
extern "C" fn cogemm_context_destroy(context: CHandle) -> c_int {
    status_of("cogemm_context_destroy", || destroy(context))
}

/// The explicit contexts' part of `cogemm_release`.
pub fn release_all() {
    for (slot, _) in CONTEXTS.handles().into_iter().filter_map(|handle| CONTEXTS.get("context", handle).ok()) {
        // One that another thread is using needs its memory.
        slot.if_idle(|slot| slot.0.iter_mut().for_each(|context| context.release()));
    }
}

/// The explicit contexts' part of `cogemm_finalize`. Ranks create the contexts that they share in
/// one order, so ending them in that order cannot deadlock.
pub fn finalize_all() {
    for handle in CONTEXTS.handles() {
        if let Err(error) = destroy(handle) {
            guard::report("cogemm_finalize", &error);
        }
    }
}

/// `cogemm_stats`. New fields go at the end.
#[repr(C)]
struct CStats {
    calls: i64,
    bytes_held: i64,
    peak_bytes_held: i64,
    gpu_bytes_held: i64,
    peak_gpu_bytes_held: i64,
    bytes_sent: i64,
    bytes_received: i64,
    messages_sent: i64,
    seconds_planning: f64,
    seconds_computing: f64,
    seconds_packing: f64,
    seconds_waiting: f64,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cogemm_context_stats(context: CHandle, stats: *mut CStats, size: usize) -> c_int {
    status_of("cogemm_context_stats", || {
        let found = with_context(context, |context| Ok(context.stats()))?;
        let found = CStats {
            calls: found.calls as i64,
            bytes_held: found.bytes_held as i64,
            peak_bytes_held: found.peak_bytes_held as i64,
            gpu_bytes_held: found.gpu_bytes_held as i64,
            peak_gpu_bytes_held: found.peak_gpu_bytes_held as i64,
            bytes_sent: found.bytes_sent as i64,
            bytes_received: found.bytes_received as i64,
            messages_sent: found.messages_sent as i64,
            seconds_planning: found.planning.as_secs_f64(),
            seconds_computing: found.computing.as_secs_f64(),
            seconds_packing: found.packing.as_secs_f64(),
            seconds_waiting: found.waiting.as_secs_f64(),
        };
        let place = args::pointer("stats", stats)?.as_ptr().cast::<u8>();
        // SAFETY: the caller's struct has `size` bytes, which is less than ours if its header is
        // older, and more if it is newer.
        unsafe {
            place.write_bytes(0, size);
            place.copy_from_nonoverlapping((&raw const found).cast(), size.min(size_of::<CStats>()));
        }
        Ok(())
    })
}
