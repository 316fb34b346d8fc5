//! The objects behind C handles.
//!
//! A handle is a number in the shape of a pointer. No number is given out twice, even by different
//! tables, so a stale handle or one of another kind is never mistaken for a live one.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cogemm::fork::Lock;
use cogemm::{Error, Result};

/// What C knows as `cogemm_context *`, `cogemm_layout *` or `cogemm_options *`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CHandle(*mut c_void);

impl CHandle {
    pub const NULL: CHandle = CHandle(std::ptr::null_mut());

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

/// Live objects in the order of their creation. They are cloned out, so that no lock is held while one is used.
pub struct Table<T> {
    noun: &'static str,
    live: Lock<BTreeMap<usize, T>>,
}

impl<T: Clone> Table<T> {
    pub const fn new(noun: &'static str) -> Self {
        Table { noun, live: Lock::new(BTreeMap::new()) }
    }

    pub fn add(&self, object: T) -> CHandle {
        // Multiples of 16, so that they pass for aligned pointers.
        static NEXT: AtomicUsize = AtomicUsize::new(16);
        let number = NEXT.fetch_add(16, Ordering::Relaxed);
        self.live.lock().insert(number, object);
        CHandle(std::ptr::without_provenance_mut(number))
    }

    /// Runs `action` under the table's lock. `name` is the argument that held the handle.
    pub fn with<R>(&self, name: &str, handle: CHandle, action: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.live.lock().get_mut(&handle.0.addr()).map(action).ok_or_else(|| {
            let state = if handle.is_null() { "is null" } else { "was destroyed, or never created" };
            Error::argument(name, format!("the {} handle {state}", self.noun))
        })
    }

    pub fn get(&self, name: &str, handle: CHandle) -> Result<T> {
        self.with(name, handle, |object| object.clone())
    }

    pub fn remove(&self, handle: CHandle) -> Option<T> {
        self.live.lock().remove(&handle.0.addr())
    }

    /// The oldest first.
    pub fn handles(&self) -> Vec<CHandle> {
        self.live.lock().keys().map(|&number| CHandle(std::ptr::without_provenance_mut(number))).collect()
    }
}

/// An object for one user at a time. A second user is refused, since it would mix up the order of collective calls.
/// A thread that only tidies up is no user: refusing a call for its sake would leave the other ranks waiting.
pub struct Exclusive<T> {
    in_use: AtomicBool,
    object: Mutex<T>,
}

impl<T> Exclusive<T> {
    pub fn new(object: T) -> Self {
        Exclusive { in_use: AtomicBool::new(false), object: Mutex::new(object) }
    }

    /// Runs `action` as the object's user, or says why it cannot.
    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> Result<R, &'static str> {
        const BROKEN: &str = "an internal error has left it unusable";
        if self.in_use.swap(true, Ordering::Acquire) {
            // A user that panicked has never left.
            return Err(if self.object.is_poisoned() { BROKEN } else { "another thread is using it" });
        }
        let outcome = self.object.lock().map(|mut object| action(&mut object)).map_err(|_| BROKEN);
        self.in_use.store(false, Ordering::Release);
        outcome
    }

    /// Runs `tidy`, which waits for no other rank, unless the object is busy. A user that comes meanwhile waits for it.
    pub fn if_idle(&self, tidy: impl FnOnce(&mut T)) {
        let _fork_waits = cogemm::fork::delay();
        if let Ok(mut object) = self.object.try_lock() {
            tidy(&mut object);
        }
    }

    /// The object in whatever state, once nobody else has it. `None` in a child of `fork` that would wait for ever.
    pub fn wait(&self) -> Option<MutexGuard<'_, T>> {
        if cogemm::fork::MPI.is_inherited() {
            return self.object.try_lock().ok();
        }
        Some(self.object.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_waits_for_tidying_but_not_for_another_user() {
        let number = Exclusive::new(0);
        std::thread::scope(|scope| {
            let mut user = None;
            number.if_idle(|value| {
                let thread = user.insert(scope.spawn(|| number.with(|value| *value)));
                while !number.in_use.load(Ordering::Acquire) && !thread.is_finished() {
                    std::thread::yield_now();
                }
                *value = 7;
            });
            assert_eq!(user.unwrap().join().unwrap(), Ok(7));
        });
        let nested = number.with(|_| {
            number.if_idle(|_| panic!("it is not idle"));
            number.with(|_| ())
        });
        assert_eq!(nested, Ok(Err("another thread is using it")));
    }
}
