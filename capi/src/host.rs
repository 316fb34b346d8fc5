//! What the host program has loaded: which MPI, in which state, and other libraries' symbols.
//!
//! Open MPI and MPICH are not binary compatible, so [`check_mpi`] comes before any MPI call that
//! takes a handle.

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::sync::OnceLock;

use cogemm::fork;

/// A family of MPI libraries with one binary interface.
struct MpiFamily {
    name: &'static str,
    /// A symbol that this family's `mpi.h` names, and that the other family lacks.
    marker: &'static CStr,
}

const OPEN_MPI: MpiFamily = MpiFamily { name: "Open MPI", marker: c"ompi_mpi_comm_world" };
const MPICH: MpiFamily = MpiFamily { name: "MPICH", marker: c"MPIR_Dup_fn" };

/// The family of this build, and the other. Only MPICH's handles are integers.
const FAMILIES: (MpiFamily, MpiFamily) =
    if size_of::<mpi::ffi::MPI_Comm>() == size_of::<c_int>() { (MPICH, OPEN_MPI) } else { (OPEN_MPI, MPICH) };

/// Succeeds if MPI is running and is of the family that this library was built for.
pub fn check_mpi() -> Result<(), String> {
    if holds_other_family() {
        return Err(describe_mismatch());
    }
    if mpi::environment::is_finalized() {
        return Err("called after MPI_Finalize".into());
    }
    if !mpi::environment::is_initialized() {
        // The program may have started another MPI, in a library opened with RTLD_LOCAL.
        return Err(match symbol(FAMILIES.1.marker) {
            Some(_) => describe_mismatch(),
            None => "called before MPI_Init".into(),
        });
    }
    fork::MPI.note();
    Ok(())
}

fn holds_other_family() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    *fork::once(&FOUND, || global_symbol(FAMILIES.1.marker).is_some())
}

fn describe_mismatch() -> String {
    format!(
        "this library was built for {}, but the program uses {}, and the two are not binary \
         compatible; rebuild cogemm with the program's MPI: make MPICC=/path/to/its/mpicc",
        FAMILIES.0.name, FAMILIES.1.name
    )
}

/// Fails if our MPI came before the program's in the order of loading. It calls no MPI.
pub fn check_load_order() -> Result<(), String> {
    let library = |name| global_symbol(name).and_then(library_base);
    if global_symbol(FAMILIES.1.marker).is_some() && library(c"PMPI_Init") == library(FAMILIES.0.marker) {
        return Err(describe_mismatch());
    }
    Ok(())
}

/// Identifies the library that holds `address`.
fn library_base(address: NonNull<c_void>) -> Option<NonNull<c_void>> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` takes any address, and fills `info` when it returns non-zero.
    unsafe {
        let found = libc::dladdr(address.as_ptr(), info.as_mut_ptr()) != 0;
        found.then(|| info.assume_init().dli_fbase)
    }
    .and_then(NonNull::new)
}

fn global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `name` is NUL-terminated.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// Finds `name` anywhere in the process, also in a library opened with `RTLD_LOCAL`, as Python
/// opens its modules. Slow: keep the result.
pub fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    global_symbol(name).or_else(|| foreign_symbol(name))
}

/// Finds `name` in the first loaded library that is not the stopwatch and does not depend on cogemm: the
/// routine that a drop-in hides. That library then stays loaded. Slow: keep the result.
pub fn foreign_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    loaded_libraries().into_iter().find_map(|path| {
        // SAFETY: the strings are NUL-terminated, and RTLD_NOLOAD runs no initialiser.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let library = NonNull::new(library)?.as_ptr();
            let found = NonNull::new(libc::dlsym(library, name.as_ptr())).filter(|_| {
                [c"cogemm_finalize", cogemm::stopwatch::MARKER]
                    .iter()
                    .all(|ours| libc::dlsym(library, ours.as_ptr()).is_null())
            });
            if found.is_none() {
                libc::dlclose(library);
            }
            found
        }
    })
}

fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `list` is the vector below.
        unsafe {
            let name = (*info).dlpi_name;
            if !name.is_null() && *name != 0 {
                (*list.cast::<Vec<CString>>()).push(CStr::from_ptr(name).to_owned());
            }
        }
        0
    }
    let mut list = Vec::new();
    // SAFETY: `note` uses `list` only during this call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut list).cast()) };
    list
}
