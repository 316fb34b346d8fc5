//! Finds a shared library, and looks up a table of its functions.
//!
//! cudarc supplies only types. Its loader takes the unversioned name first, which may be the toolkit's
//! stub or a cuBLAS that the driver cannot run, and it panics when a library or symbol is missing.

use std::ffi::{CString, c_int, c_void};

/// A library that stays loaded for the life of the process.
pub(super) struct Library {
    handle: *mut c_void,
    pub name: String,
}

impl Library {
    /// The libraries of these names: first those that the program has loaded itself, then those on
    /// the library path. None is loaded until the one before it has been passed over.
    pub fn candidates(names: &[String]) -> impl Iterator<Item = Library> {
        let loaded = names.iter().filter_map(|name| Library::open(name, libc::RTLD_NOLOAD));
        loaded.chain(names.iter().filter_map(|name| Library::open(name, 0)))
    }

    fn open(name: &str, flags: c_int) -> Option<Library> {
        let path = CString::new(name).ok()?;
        // SAFETY: loading a CUDA library runs only its own initialisers.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) };
        (!handle.is_null()).then(|| Library { handle, name: name.into() })
    }

    /// The address of a symbol.
    pub fn find(&self, name: &str) -> Option<*mut c_void> {
        let name = CString::new(name).ok()?;
        // SAFETY: the library is loaded.
        Some(unsafe { libc::dlsym(self.handle, name.as_ptr()) }).filter(|address| !address.is_null())
    }
}

/// Declares a table of C functions that each return a status.
macro_rules! functions {
    ($table:ident { $($name:ident($($argument:ty),*);)* }) => {
        #[allow(non_snake_case)]
        #[cfg_attr(feature = "cublas-link", allow(dead_code, reason = "a linked cuBLAS is not chosen by version"))]
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl $table {
            /// Looks every function up, so that no later call can miss one. The error is the name of one that is missing.
            fn new(find: impl Fn(&str) -> Option<*mut std::ffi::c_void>) -> Result<Self, &'static str> {
                Ok(Self {
                    $($name: {
                        type Function = unsafe extern "C" fn($($argument),*) -> u32;
                        let address = find(stringify!($name)).ok_or(stringify!($name))?;
                        // SAFETY: the table gives each function the type that NVIDIA's header declares.
                        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address) }
                    },)*
                })
            }
        }
    };
}
pub(super) use functions;
