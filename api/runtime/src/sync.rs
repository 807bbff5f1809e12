//! The runtime's locks. Under `--cfg shuttle` they are ones that shuttle can interleave.

#[cfg(not(shuttle))]
pub(crate) use {
    once_cell::sync::OnceCell,
    parking_lot::{Condvar, Mutex, MutexGuard, RwLock},
    std::sync::{Once, atomic, mpsc},
    urtick_driver::spawn_without_signals as spawn,
};

#[cfg(shuttle)]
pub(crate) use model::*;

/// A thread that waits yields, so a deadlock or a lost wake-up runs into shuttle's limit on steps.
#[cfg(shuttle)]
mod model {
    use std::time::{Duration, Instant};

    use parking_lot::lock_api;
    use shuttle::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
    pub use shuttle::sync::{Once, atomic, mpsc};
    use shuttle::thread::yield_now;

    pub type Mutex<T> = lock_api::Mutex<Lock, T>;
    pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, Lock, T>;
    pub type RwLock<T> = lock_api::RwLock<Lock, T>;

    pub struct Lock(AtomicBool);

    // SAFETY: only the thread that sets the flag has the lock.
    unsafe impl lock_api::RawMutex for Lock {
        const INIT: Self = Self(AtomicBool::new(false));
        type GuardMarker = lock_api::GuardSend;

        fn lock(&self) {
            while !self.try_lock() {
                yield_now();
            }
        }

        fn try_lock(&self) -> bool {
            !self.0.swap(true, SeqCst)
        }

        unsafe fn unlock(&self) {
            self.0.store(false, SeqCst);
        }
    }

    // SAFETY: as above. Every timeout has already passed.
    unsafe impl lock_api::RawMutexTimed for Lock {
        type Duration = Duration;
        type Instant = Instant;

        fn try_lock_for(&self, _: Duration) -> bool {
            lock_api::RawMutex::try_lock(self)
        }

        fn try_lock_until(&self, _: Instant) -> bool {
            lock_api::RawMutex::try_lock(self)
        }
    }

    // SAFETY: as above. Readers take turns too.
    unsafe impl lock_api::RawRwLock for Lock {
        const INIT: Self = <Self as lock_api::RawMutex>::INIT;
        type GuardMarker = lock_api::GuardSend;

        fn lock_shared(&self) {
            lock_api::RawMutex::lock(self)
        }
        fn try_lock_shared(&self) -> bool {
            lock_api::RawMutex::try_lock(self)
        }
        unsafe fn unlock_shared(&self) {
            self.0.store(false, SeqCst)
        }
        fn lock_exclusive(&self) {
            self.lock_shared()
        }
        fn try_lock_exclusive(&self) -> bool {
            self.try_lock_shared()
        }
        unsafe fn unlock_exclusive(&self) {
            self.0.store(false, SeqCst)
        }
    }

    pub struct Condvar(AtomicU64);

    impl Condvar {
        pub fn new() -> Self {
            Self(AtomicU64::new(0))
        }

        pub fn notify_one(&self) {
            self.0.fetch_add(1, SeqCst);
        }

        pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            let seen = self.0.load(SeqCst);
            MutexGuard::unlocked(guard, || {
                while self.0.load(SeqCst) == seen {
                    yield_now()
                }
            });
        }

        pub fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) -> Option<()> {
            MutexGuard::unlocked(guard, yield_now);
            Some(())
        }
    }

    /// The real one would block the one thread that all of shuttle's share.
    pub struct OnceCell<T>(once_cell::sync::OnceCell<T>, Mutex<()>);

    impl<T> OnceCell<T> {
        pub fn new() -> Self {
            Self(once_cell::sync::OnceCell::new(), Mutex::new(()))
        }

        pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
            let _only_maker = self.1.lock();
            self.0.get_or_try_init(make)
        }

        pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
            let _only_maker = self.1.lock();
            self.0.get_or_init(make)
        }
    }

    impl<T> Default for OnceCell<T> {
        fn default() -> Self {
            Self::new()
        }
    }

    impl<T> From<T> for OnceCell<T> {
        fn from(value: T) -> Self {
            Self(value.into(), Mutex::new(()))
        }
    }

    impl<T> std::ops::Deref for OnceCell<T> {
        type Target = once_cell::sync::OnceCell<T>;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    impl<T> std::ops::DerefMut for OnceCell<T> {
        fn deref_mut(&mut self) -> &mut Self::Target {
            &mut self.0
        }
    }

    pub fn spawn(_: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
        shuttle::thread::spawn(work);
        Ok(())
    }
}
