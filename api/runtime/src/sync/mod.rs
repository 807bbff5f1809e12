//! The runtime's locks, atomics and threads.
//!
//! Every lock has a [`Rank`], and debug builds check that locks are taken in the order of their
//! ranks. Under `--cfg shuttle`, all of these are types that shuttle can interleave.

mod brief;
mod lock;
#[cfg(shuttle)]
mod model;
mod rank;
mod weak_list;

#[cfg(not(shuttle))]
use parking_lot as unranked;
#[cfg(not(shuttle))]
pub(crate) use {
    once_cell::sync::OnceCell,
    std::sync::{Once, atomic, mpsc},
    std::thread_local,
    urtick_driver::spawn_without_signals as spawn,
};

#[cfg(shuttle)]
use model as unranked;
#[cfg(shuttle)]
pub(crate) use {
    model::{OnceCell, spawn},
    shuttle::sync::{Once, atomic, mpsc},
    shuttle::thread_local,
};

pub use brief::BriefLock;
pub(crate) use lock::{BriefMutex, Condvar, Mutex, MutexGuard, RwLock};
pub(crate) use rank::{Rank, as_separate_thread, assert_no_lock_is_held};
pub(crate) use weak_list::WeakList;

/// A value with a cache line of its own, so that writing it slows no thread that uses its neighbours.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CachePadded<T>(pub T);
