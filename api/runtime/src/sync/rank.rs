//! The order in which locks are taken, and the check of that order in debug builds.

use std::cell::Cell;

/// The rank of every mutex and read-write lock of the runtime's objects.
///
/// A thread may wait for a lock only if all locks that it holds come earlier in this list. That
/// rules out deadlocks between locks. Trying a lock, with or without a timeout, is always allowed.
///
/// Not ranked are the process-wide locks: those of `process.rs` are taken before all others, and that
/// of `ipc/event.rs` with no other. Nor are the `OnceCell`s, whose initialisers never run the
/// application's code or need their own cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// Held for one round of a device's poller.
    PollRound,
    /// An address space's reservations and mappings.
    AddressSpace,
    /// A buffer's initial data. Held while its first copy is allocated and filled.
    BufferData,
    /// A memory pool's slabs and slots.
    MemoryPool,
    /// A graph's nodes and executable. Held from before a launch is ordered until it is on a stream.
    Graph,
    /// Which devices have a buffer's data. A command takes several, in the order of their addresses.
    BufferLocation,
    /// A queue's streams and open batch. Held while one command is put on a stream.
    Queue,
    /// A queue's batches that have ended and are waiting for their times.
    EndedBatches,
    /// A device's deferred command. Held while its end marker is recorded, or its timeline is closed.
    DeferredMarker,
    /// Held while a timeline's times are read from the driver. Submission only ever tries it.
    Settling,
    /// Held while a device's activity records are fetched, matched and handed out.
    Collecting,
    /// The anchor that is under way for a device's activity records.
    Anchor,
    /// A timeline's list of entries. Submission takes it, so no driver call is made under it.
    Timeline,
    /// The descriptions of a stream's observed commands.
    StreamLog,
    /// Held while a stream is queried for another queue's sake, so that it is not lent meanwhile.
    StreamQuery,
    /// A stream's handle. Read while the stream is queried or waited for, written to give it up.
    StreamHandle,
    /// Held while a device's clock is sampled.
    Sampling,
    /// A profiling stream's sample that the device has not reached yet.
    StuckSample,
    /// The number of users of a device's pools. Held while the last user empties them.
    UserCount,
    /// The work that may be on a device. No driver call is made under it.
    Contention,
    /// Any lock under which no other lock is taken.
    Leaf,
}

const RANKS: usize = Rank::Leaf as usize + 1;

super::thread_local! {
    /// How many locks of each rank this thread holds.
    static HELD: Cell<[u32; RANKS]> = const { Cell::new([0; RANKS]) };
}

fn held_by_this_thread() -> [u32; RANKS] {
    HELD.try_with(Cell::get).unwrap_or_default()
}

/// Counts one lock as held by this thread until it is dropped. In a release build it is empty.
pub(super) struct HeldRank {
    #[cfg(debug_assertions)]
    rank: Rank,
}

impl HeldRank {
    /// For a lock that this thread is about to wait for. Panics if that breaks the lock order.
    #[inline]
    #[track_caller]
    pub fn before_waiting(rank: Rank) -> Self {
        if cfg!(debug_assertions) {
            let may_hold_several = rank == Rank::BufferLocation;
            let first_forbidden = rank as usize + usize::from(may_hold_several);
            let held = held_by_this_thread();
            let is_in_order = held[first_forbidden..].iter().all(|&count| count == 0);
            assert!(is_in_order, "{rank:?} is locked out of order; held, by rank: {held:?}");
        }
        Self::after_trying(rank)
    }

    /// For a lock that this thread got without waiting for it indefinitely.
    #[inline]
    pub fn after_trying(rank: Rank) -> Self {
        if cfg!(debug_assertions) {
            change_count(rank, 1);
        }
        Self {
            #[cfg(debug_assertions)]
            rank,
        }
    }
}

#[cfg(debug_assertions)]
impl Drop for HeldRank {
    fn drop(&mut self) {
        change_count(self.rank, -1);
    }
}

fn change_count(rank: Rank, change: i32) {
    let mut held = held_by_this_thread();
    held[rank as usize] = held[rank as usize].saturating_add_signed(change);
    // A thread that is ending may have no thread-local storage left, and then goes unchecked.
    let _ = HELD.try_with(|counts| counts.set(held));
}

/// Runs `work` with the lock order checked as if it were a thread of its own.
pub(crate) fn as_separate_thread<T>(work: impl FnOnce() -> T) -> T {
    if !cfg!(debug_assertions) {
        return work();
    }
    let held = HELD.try_with(Cell::take).unwrap_or_default();
    let result = work();
    let _ = HELD.try_with(|counts| counts.set(held));
    result
}

/// Checks, in a debug build, that this thread may run the application's code.
#[track_caller]
pub(crate) fn assert_no_lock_is_held() {
    debug_assert_eq!(held_by_this_thread(), [0; RANKS], "application code would run under a lock");
}

#[cfg(all(test, debug_assertions, not(shuttle)))]
mod tests {
    use super::*;
    use crate::sync::Mutex;

    #[test]
    #[should_panic(expected = "Graph is locked out of order")]
    fn waiting_for_a_lock_of_an_earlier_rank_panics() {
        let queue = Mutex::new(Rank::Queue, ());
        let graph = Mutex::new(Rank::Graph, ());
        let _queue = queue.lock();
        assert!(graph.try_lock().is_some());
        let _graph = graph.lock();
    }

    #[test]
    #[should_panic(expected = "application code would run under a lock")]
    fn running_application_code_under_a_lock_panics() {
        let queue = Mutex::new(Rank::Queue, ());
        let _queue = queue.lock();
        assert_no_lock_is_held();
    }
}
