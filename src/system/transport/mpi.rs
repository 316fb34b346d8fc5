//! Ranks as MPI processes, on a private duplicate of the caller's communicator.
//!
//! Only basic datatypes are used, and MPI is neither started nor ended here.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mpi::ffi;

use super::link::NodeLink;
use super::requests::Requests;
use super::{Token, Transport, check_not_forked};
use crate::data::error::{Error, Result};
use crate::data::nodes::Nodes;
use crate::planning::schedule::Message;
use crate::system::fork;
use crate::system::say;

pub(crate) struct Mpi {
    comm: ffi::MPI_Comm,
    rank: usize,
    nodes: Nodes,
    node: (usize, usize),
    requests: Requests,
    /// Whether handles are pointers or integers, they stay on their thread.
    thread: PhantomData<*const ()>,
}

fn check(code: c_int, call: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::Mpi(format!("{call} failed with code {code}"))) }
}

pub(crate) fn check_running() -> Result<()> {
    if !mpi::environment::is_initialized() {
        return Err(Error::Mpi("MPI_Init has not been called".into()));
    }
    fork::MPI.note();
    check_not_ended()
}

/// Ends the whole job with a failure. A child of `fork` ends only itself.
pub(crate) fn abort() -> ! {
    if check_running().is_ok() && !fork::MPI.is_inherited() {
        // Some launchers drop the output that they have not yet passed on.
        std::thread::sleep(Duration::from_millis(100));
        // SAFETY: MPI is running.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }
    std::process::exit(1)
}

/// Makes a panic end the job if it unwinds as far as `MPI_Finalize`, as it does when it drops a `Universe`.
/// That call would wait for the other ranks, which may be waiting for this one.
///
/// # Safety
/// MPI is running.
pub(crate) unsafe fn abort_if_a_panic_finalizes() {
    unsafe extern "C" fn mpi_ends(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        // SAFETY: MPI deletes the attributes of `MPI_COMM_SELF` while it is still fully usable.
        let (rank, ranks) = unsafe { rank_and_size(ffi::RSMPI_COMM_WORLD) };
        if std::thread::panicking() && ranks > 1 {
            say(format_args!("rank {rank} ends the job: it panicked"));
            abort();
        }
        0
    }
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        let mut key = 0;
        // SAFETY: the caller's promise. The attribute has no value, and is never copied.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(never_copy), Some(mpi_ends), &mut key, ptr::null_mut());
            ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, ptr::null_mut());
            ffi::MPI_Comm_free_keyval(&mut key);
        }
    }
}

/// `MPI_COMM_NULL_COPY_FN`, which the `mpi` crate lacks.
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

/// Asks the running MPI by the extension of Open MPI and MPICH, or else by the one that Cray's MPI has from MPICH.
fn says_it_supports_cuda() -> bool {
    const MPIX_GPU_SUPPORT_CUDA: c_int = 0;
    // SAFETY: each function has the type that its library's header declares, and an absent one is null.
    unsafe {
        let find = |name: &std::ffi::CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let ask: Option<unsafe extern "C" fn() -> c_int> = std::mem::transmute(find(c"MPIX_Query_cuda_support"));
        let ask_of: Option<unsafe extern "C" fn(c_int, *mut c_int) -> c_int> =
            std::mem::transmute(find(c"MPIX_GPU_query_support"));
        let mut answer = 0;
        ask.is_some_and(|ask| ask() == 1)
            || ask_of.is_some_and(|ask| ask(MPIX_GPU_SUPPORT_CUDA, &mut answer) == 0 && answer != 0)
    }
}

fn check_not_ended() -> Result<()> {
    if mpi::environment::is_finalized() {
        Err(Error::Mpi("MPI_Finalize has already been called".into()))
    } else {
        Ok(())
    }
}

/// # Safety
/// `comm` is a live communicator.
unsafe fn rank_and_size(comm: ffi::MPI_Comm) -> (usize, usize) {
    let (mut rank, mut size) = (0, 0);
    // SAFETY: the caller's promise.
    unsafe {
        ffi::MPI_Comm_rank(comm, &mut rank);
        ffi::MPI_Comm_size(comm, &mut size);
    }
    (rank as usize, size as usize)
}

impl Mpi {
    /// Collective over `parent`.
    ///
    /// # Safety
    /// MPI is running, and `parent` is null or a live communicator.
    pub unsafe fn duplicate(parent: ffi::MPI_Comm) -> Result<Mpi> {
        // SAFETY: the caller's promise, and each handle is written before it is used.
        unsafe {
            if parent == ffi::RSMPI_COMM_NULL {
                return Err(Error::argument("communicator", "it is MPI_COMM_NULL"));
            }
            let (mut comm, mut node, mut inter) = (ffi::RSMPI_COMM_NULL, ffi::RSMPI_COMM_NULL, 0);
            check(ffi::MPI_Comm_test_inter(parent, &mut inter), "MPI_Comm_test_inter")?;
            if inter != 0 {
                return Err(Error::argument("communicator", "it is an intercommunicator; merge it first"));
            }
            check_not_forked(&fork::MPI, rank_and_size(parent).1)?;
            // Unlike MPI_Comm_dup, a split does not run the copy callbacks of the caller's attributes.
            check(ffi::MPI_Comm_split(parent, 0, 0, &mut comm), "MPI_Comm_split")?;
            let (rank, ranks) = rank_and_size(comm);
            let mut transport = Mpi {
                comm,
                rank,
                nodes: Nodes::even(ranks, ranks),
                node: (0, 1),
                requests: Requests::default(),
                thread: PhantomData,
            };
            check(
                ffi::MPI_Comm_split_type(comm, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL, &mut node),
                "MPI_Comm_split_type",
            )?;
            transport.node = rank_and_size(node);
            // A node goes by its lowest rank.
            let (mut label, int) = (rank as c_int, ffi::RSMPI_INT32_T);
            let apart = transport.node.1 < ranks;
            let shared = if apart { ffi::MPI_Bcast((&raw mut label).cast(), 1, int, 0, node) } else { 0 };
            ffi::MPI_Comm_free(&mut node);
            check(shared, "MPI_Bcast")?;
            if apart {
                let mut labels: Vec<c_int> = vec![0; ranks];
                check(
                    ffi::MPI_Allgather((&raw const label).cast(), 1, int, labels.as_mut_ptr().cast(), 1, int, comm),
                    "MPI_Allgather",
                )?;
                transport.nodes = Nodes::from_labels(labels.into_iter().map(|label| label as usize));
            }
            Ok(transport)
        }
    }

    fn reduce<T: Copy>(&mut self, values: &mut [T], datatype: ffi::MPI_Datatype, op: ffi::MPI_Op) -> Result<()> {
        values.chunks_mut(1 << 24).try_for_each(|chunk| {
            let mine: smallvec::SmallVec<[T; 16]> = smallvec::SmallVec::from_slice(chunk);
            // SAFETY: both buffers hold `chunk.len()` values of `datatype`.
            let code = unsafe {
                ffi::MPI_Allreduce(
                    mine.as_ptr().cast(),
                    chunk.as_mut_ptr().cast(),
                    chunk.len() as c_int,
                    datatype,
                    op,
                    self.comm,
                )
            };
            check(code, "MPI_Allreduce")
        })
    }
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    fn node(&self) -> (usize, usize) {
        self.node
    }

    fn world_rank(&self) -> Option<usize> {
        // SAFETY: the world is live while MPI runs.
        check_not_ended().ok().map(|()| unsafe { rank_and_size(ffi::RSMPI_COMM_WORLD) }.0)
    }

    fn link(&self) -> Option<NodeLink> {
        (self.nodes.count() > 1).then(NodeLink::of_this_node)
    }

    fn takes_device_memory(&self, given: Option<bool>) -> bool {
        given.unwrap_or_else(says_it_supports_cuda)
    }

    fn check_alive(&self) -> Result<()> {
        check_not_forked(&fork::MPI, self.ranks())?;
        check_not_ended()
    }

    unsafe fn send(&mut self, message: Message, data: Option<*const u8>, token: Token) {
        let (comm, peer, tag) = (self.comm, message.peer as c_int, message.tag().into());
        let (data, bytes) = data.map_or((ptr::dangling(), 0), |data| (data, message.bytes as c_int));
        // SAFETY: the caller keeps the buffer until the request ends.
        self.requests.start(token, None, |request| unsafe {
            ffi::MPI_Isend(data.cast(), bytes, ffi::RSMPI_UINT8_T, peer, tag, comm, request)
        });
    }

    unsafe fn receive(&mut self, message: Message, data: *mut u8, token: Token) {
        let (comm, peer, tag, bytes) = (self.comm, message.peer as c_int, message.tag().into(), message.bytes as c_int);
        // SAFETY: the caller keeps the buffer until the request ends.
        self.requests.start(token, Some(bytes), |request| unsafe {
            ffi::MPI_Irecv(data.cast(), bytes, ffi::RSMPI_UINT8_T, peer, tag, comm, request)
        });
    }

    fn advance(&mut self, waits: bool, ended: &mut dyn FnMut(Token, bool)) {
        self.requests.advance(waits, ended);
    }

    fn max(&mut self, values: &mut [u64]) -> Result<()> {
        // Some MPI libraries compare unsigned numbers as signed ones, so shift them to that range.
        let shift = |values: &mut [u64]| values.iter_mut().for_each(|value| *value ^= 1 << 63);
        shift(values);
        // SAFETY: MPI's constants are never written.
        let outcome = unsafe { self.reduce(values, ffi::RSMPI_INT64_T, ffi::RSMPI_MAX) };
        shift(values);
        outcome
    }

    fn sum(&mut self, values: &mut [f64]) -> Result<()> {
        // SAFETY: MPI's constants are never written.
        unsafe { self.reduce(values, ffi::RSMPI_DOUBLE, ffi::RSMPI_SUM) }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // Freeing is collective, and the other ranks share neither a panic nor a fork.
        if check_not_ended().is_ok() && !std::thread::panicking() && !fork::MPI.is_inherited() {
            // SAFETY: the communicator is ours, MPI is running, and no call leaves a request open.
            unsafe { ffi::MPI_Comm_free(&mut self.comm) };
        }
    }
}
