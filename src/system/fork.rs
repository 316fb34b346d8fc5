//! Keeps a child of `fork` from waiting for what it did not inherit.
//!
//! A child has a copy of its parent's memory, but only the thread that forked. So no other thread may hold one of
//! the process's locks at that moment, and the child must leave its parent's threads, MPI and CUDA alone.
//!
//! The C API uses this module too. It is no part of the public interface.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// How many [`Delay`]s exist, or `FORKING`.
static DELAYS: AtomicU32 = AtomicU32::new(0);
const FORKING: u32 = u32::MAX;
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// The process in which cogemm first saw MPI running.
pub static MPI: Origin = Origin::new();

/// How many forks lie between the process that first used cogemm and this one.
#[inline]
pub fn generation() -> u32 {
    watch();
    GENERATION.load(Relaxed)
}

#[inline]
fn watch() {
    extern "C" fn before() {
        while DELAYS.compare_exchange(0, FORKING, Acquire, Relaxed).is_err() {
            std::thread::yield_now();
        }
    }
    extern "C" fn in_parent() {
        DELAYS.store(0, Release);
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        DELAYS.store(0, Release);
    }
    // A `Once` would itself be a lock that a child could inherit.
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.load(Relaxed) && !WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers touch only atomics, and do not unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

/// While one exists, `fork` waits. It is for short stretches that wait for no other rank. They may be nested.
#[must_use]
pub struct Delay(());

/// Makes `fork` wait until the result is dropped.
#[inline]
pub fn delay() -> Delay {
    watch();
    while DELAYS.fetch_update(Acquire, Relaxed, |count| (count != FORKING).then(|| count + 1)).is_err() {
        std::thread::yield_now();
    }
    Delay(())
}

impl Drop for Delay {
    #[inline]
    fn drop(&mut self) {
        DELAYS.fetch_sub(1, Release);
    }
}

/// [`OnceLock::get_or_init`], with no `fork` while the value is being made.
#[inline]
pub fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let _fork_waits = delay();
        cell.get_or_init(make)
    })
}

/// A mutex that a child always finds unlocked, because `fork` waits while it is held. A panic does not poison it.
pub struct Lock<T>(Mutex<T>);

/// Access to what a [`Lock`] holds.
pub struct Locked<'a, T> {
    /// Declared first, so that it is dropped before the delay.
    value: MutexGuard<'a, T>,
    _delay: Delay,
}

impl<T> Lock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Lock(Mutex::new(value))
    }

    /// Waits for the lock.
    pub fn lock(&self) -> Locked<'_, T> {
        let _delay = delay();
        Locked { value: self.0.lock().unwrap_or_else(PoisonError::into_inner), _delay }
    }

    /// `None` if it is held, or was when a thread panicked.
    pub fn try_lock(&self) -> Option<Locked<'_, T>> {
        let _delay = delay();
        Some(Locked { value: self.0.try_lock().ok()?, _delay })
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Remembers which process started something that a child cannot use.
pub struct Origin(AtomicU32);

impl Origin {
    const UNSET: u32 = u32::MAX;

    pub(crate) const fn new() -> Origin {
        Origin(AtomicU32::new(Origin::UNSET))
    }

    /// Notes this process, unless one has been noted.
    pub fn note(&self) {
        let _ = self.0.compare_exchange(Origin::UNSET, generation(), Relaxed, Relaxed);
    }

    /// Whether this process descends from the one that was noted.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.0.load(Relaxed) < GENERATION.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_child_finds_a_lock_free_that_another_thread_held_when_fork_was_called() {
        let (lock, origin, (locked, is_locked)) = (Lock::new(0), Origin::new(), channel());
        origin.note();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut value = lock.lock();
                locked.send(()).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(50));
                *value = 7;
            });
            is_locked.recv().unwrap();
            let mut status = -1;
            // SAFETY: the child touches only atomics before it ends, and `status` outlives the wait.
            unsafe {
                match libc::fork() {
                    0 => libc::_exit((lock.try_lock().as_deref() != Some(&7) || !origin.is_inherited()).into()),
                    child => libc::waitpid(child, &mut status, 0),
                }
            };
            assert_eq!((status, origin.is_inherited()), (0, false));
        });
    }
}
