//! The objects behind C handles.
//!
//! A handle is a number in the shape of a pointer. No number is given out twice, even by different
//! tables, so a stale handle or one of another kind is never mistaken for a live one.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cogemm::{Error, Result};

/// What C knows as `cogemm_context *`, `cogemm_layout *` or `cogemm_options *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

impl Handle {
    pub const NULL: Handle = Handle(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

/// Live objects in the order of their creation. They are cloned out, so that no lock is held while one is used.
pub struct Table<T> {
    noun: &'static str,
    live: Mutex<BTreeMap<usize, T>>,
}

impl<T: Clone> Table<T> {
    pub const fn new(noun: &'static str) -> Self {
        Table { noun, live: Mutex::new(BTreeMap::new()) }
    }

    fn live(&self) -> MutexGuard<'_, BTreeMap<usize, T>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, object: T) -> Handle {
        // Multiples of 16, so that they pass for aligned pointers.
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        let number = NEXT.fetch_add(16, Ordering::Relaxed);
        self.live().insert(number, object);
        Handle(std::ptr::without_provenance_mut(number))
    }

    /// Runs `action` under the table's lock. `name` is the argument that held the handle.
    pub fn with<R>(&self, name: &str, handle: Handle, action: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.live().get_mut(&handle.0.addr()).map(action).ok_or_else(|| {
            let state = if handle.is_null() { "is null" } else { "was destroyed, or never created" };
            Error::argument(name, format!("the {} handle {state}", self.noun))
        })
    }

    pub fn get(&self, name: &str, handle: Handle) -> Result<T> {
        self.with(name, handle, |object| object.clone())
    }

    pub fn remove(&self, handle: Handle) -> Option<T> {
        self.live().remove(&handle.0.addr())
    }

    /// The oldest first.
    pub fn handles(&self) -> Vec<Handle> {
        self.live().keys().map(|&number| Handle(std::ptr::without_provenance_mut(number))).collect()
    }
}
