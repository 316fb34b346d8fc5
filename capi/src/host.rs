//! What the host program has loaded: which MPI, in which state, and other libraries' symbols.
//!
//! Open MPI and MPICH are not binary compatible, so [`check_mpi`] comes before any MPI call that
//! takes a handle.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;

/// A family of MPI libraries with one binary interface.
struct Family {
    name: &'static str,
    /// A symbol that this family's `mpi.h` names, and that the other family lacks.
    marker: &'static CStr,
}

const OPEN_MPI: Family = Family {
    name: "Open MPI",
    marker: c"ompi_mpi_comm_world",
};
const MPICH: Family = Family {
    name: "MPICH",
    marker: c"MPIR_Dup_fn",
};

/// The family of this build, and the other. Only MPICH's handles are integers.
const FAMILIES: (Family, Family) = if size_of::<mpi::ffi::MPI_Comm>() == size_of::<c_int>() {
    (MPICH, OPEN_MPI)
} else {
    (OPEN_MPI, MPICH)
};

/// Succeeds if MPI is running and is of the family that this library was built for.
pub fn check_mpi() -> Result<(), String> {
    if let Some(mismatch) = family_mismatch() {
        return Err(mismatch.to_owned());
    }
    if mpi::environment::is_finalized() {
        return Err("called after MPI_Finalize".into());
    }
    if !mpi::environment::is_initialized() {
        return Err("called before MPI_Init".into());
    }
    Ok(())
}

/// Describes the fault if the process holds an MPI of the other family. Makes no MPI call.
pub fn family_mismatch() -> Option<&'static str> {
    static MISMATCH: OnceLock<Option<String>> = OnceLock::new();
    let (ours, other) = FAMILIES;
    let describe = |_| {
        format!(
            "this library was built for {}, but the program uses {}, and the two are not binary \
             compatible; rebuild cogemm with the program's MPI: make MPICC=/path/to/its/mpicc",
            ours.name, other.name
        )
    };
    MISMATCH
        .get_or_init(|| global_symbol(other.marker).map(describe))
        .as_deref()
}

fn global_symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `name` is NUL-terminated.
    NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) })
}

/// Finds `name` anywhere in the process, also in a library opened with `RTLD_LOCAL`, as Python
/// opens its modules. Slow: keep the result.
pub fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    global_symbol(name).or_else(|| definitions(name).next())
}

/// What `name` means to each loaded library, in the order of loading. A library that has an
/// answer stays loaded.
pub fn definitions(name: &CStr) -> impl Iterator<Item = NonNull<c_void>> {
    loaded_libraries().into_iter().filter_map(move |path| {
        // SAFETY: both strings are NUL-terminated, and RTLD_NOLOAD runs no initialiser.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let library = NonNull::new(library)?.as_ptr();
            let found = NonNull::new(libc::dlsym(library, name.as_ptr()));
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
