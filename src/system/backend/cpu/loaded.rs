//! The shared libraries that the host has loaded, also those that it opened with `RTLD_LOCAL`, as Python does.

use std::ffi::{CStr, CString, c_void};
use std::mem::{MaybeUninit, transmute_copy};

use crate::system::fork::Lock;

/// Where symbols are looked up: a library and those that it needs, or the process's global names.
pub(super) struct Scope(*mut c_void);

impl Scope {
    pub const GLOBAL: Scope = Scope(libc::RTLD_DEFAULT);

    fn of_file(file: &CStr) -> Option<Scope> {
        // SAFETY: with RTLD_NOLOAD, nothing is loaded and no initialiser runs.
        let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Scope(handle))
    }

    /// The file that holds `address`, and its scope unless it is the program. That library then stays loaded.
    pub fn around(address: usize) -> Option<(String, Option<Scope>)> {
        let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
        // SAFETY: `dladdr` takes any address, and leaves a name that is null or the loader's own.
        let file = unsafe {
            libc::dladdr(address as *const c_void, info.as_mut_ptr());
            CStr::from_ptr(info.assume_init().dli_fname.as_ref()?)
        };
        std::mem::forget(Scope::of_file(file));
        Some((file.to_string_lossy().into_owned(), Scope::of_file(file)))
    }

    /// One scope for each distinct definition of `name`: the global one first, then in the order of loading.
    pub fn all_with(name: &CStr) -> Vec<Scope> {
        let mut files = Vec::new();
        visit_libraries(&mut |file, _| {
            files.extend((!file.is_empty()).then(|| CString::from(file)));
            true
        });
        let mut seen = std::collections::BTreeSet::new();
        let scopes = [Scope::GLOBAL].into_iter().chain(files.iter().filter_map(|file| Scope::of_file(file)));
        scopes.filter(|scope| scope.address(name).is_some_and(|address| seen.insert(address))).collect()
    }

    /// It also finds `name` as the OpenBLAS of NumPy's wheels spells it: `scipy_dgemm_64_` for `dgemm_`.
    pub fn address(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and `name` ends in NUL.
        let find = |name: &CStr| Some(unsafe { libc::dlsym(self.0, name.as_ptr()) } as usize).filter(|&at| at != 0);
        find(name).or_else(|| find(&CString::new([b"scipy_", name.to_bytes(), b"64_"].concat()).ok()?))
    }

    /// The library that defines the function then stays loaded.
    ///
    /// # Safety
    /// `F` is the function's pointer type.
    pub unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        let address = self.address(name)?;
        Scope::around(address);
        // SAFETY: the caller's promise.
        Some(unsafe { transmute_copy(&address) })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        if self.0 != libc::RTLD_DEFAULT {
            // SAFETY: this gives up only the reference that `of_file` took.
            unsafe { libc::dlclose(self.0) };
        }
    }
}

/// What a search of the libraries found. Programs make thousands of contexts, so it is kept until one more is loaded.
pub(super) struct Finding<T>(Lock<Option<(u64, T)>>);

impl<T: Clone> Finding<T> {
    pub const fn new() -> Self {
        Finding(Lock::new(None))
    }

    /// `search` is given what it found the last time.
    pub fn get(&self, search: impl FnOnce(Option<T>) -> T) -> T {
        let (mut kept, mut loads) = (self.0.lock(), 0);
        visit_libraries(&mut |_, count| {
            loads = count;
            false
        });
        let found = match kept.take() {
            Some((then, found)) if then == loads => found,
            stale => search(stale.map(|(_, found)| found)),
        };
        kept.insert((loads, found)).1.clone()
    }
}

/// Gets a library's file and the number of loads that there have ever been, and says whether to go on.
type Visitor<'a> = &'a mut dyn FnMut(&CStr, u64) -> bool;

#[cfg(target_os = "linux")]
fn visit_libraries(mut visitor: Visitor) {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> libc::c_int {
        // SAFETY: the loader passes a valid record, and the pointer that it was given below.
        unsafe {
            let file = (*info).dlpi_name.as_ref().map_or(c"", |name| CStr::from_ptr(name));
            (!(*visitor.cast::<Visitor>())(file, (*info).dlpi_adds)).into()
        }
    }
    // SAFETY: `visit` uses the visitor only during this call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}

#[cfg(not(target_os = "linux"))]
fn visit_libraries(_: Visitor) {}
