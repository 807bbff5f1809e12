//! A lock that is cheap to release, for the path that every command takes.
//!
//! A lock that wakes its waiters needs an atomic exchange to be released, which takes about 10 ns on a
//! Xeon. This one is released by a plain store, and its waiters poll instead. So it suits a lock that is
//! held briefly, or that threads seldom want at the same time.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::lock_api;

/// How often a waiter polls before it begins to sleep between polls. That takes a few microseconds.
const SPINS: u32 = 200;
/// A waiter sleeps rather than yields, so that a holder of lower priority on its core can go on.
const SLEEP: Duration = Duration::from_micros(20);

/// The raw form of a mutex whose waiters poll.
#[derive(Debug)]
pub struct BriefLock {
    is_locked: AtomicBool,
}

impl BriefLock {
    #[cold]
    fn lock_when_free(&self) {
        let mut spins = 0;
        while self.is_locked.load(Relaxed) || self.is_locked.swap(true, Acquire) {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                std::thread::sleep(SLEEP);
            }
        }
    }
}

// SAFETY: only the thread that changed the flag from false to true has the lock, and the orderings make
// its writes visible to the next such thread.
unsafe impl lock_api::RawMutex for BriefLock {
    const INIT: Self = Self { is_locked: AtomicBool::new(false) };
    type GuardMarker = lock_api::GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.lock_when_free();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.is_locked.swap(true, Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.is_locked.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_threads_hold_the_lock_at_once() {
        let total = lock_api::Mutex::<BriefLock, u32>::new(0);
        let add = || {
            for _ in 0..100 {
                let mut total = total.lock();
                let before = *total;
                std::thread::yield_now();
                *total = before + 1;
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
        assert_eq!(total.into_inner(), 400);
    }
}
