//! The work of one stream that has markers, from its submission until its times are fixed.
//!
//! Each piece of work is an [`Entry`], numbered from 1. An entry takes two steps, each strictly in
//! the order of the stream and after everything that it waited for on other streams:
//!
//! 1. **Finished**: the host has seen the work done, and noted when. No marker is read for this, so
//!    it is cheap enough for waits and for submission.
//! 2. **Settled**: its times are fixed, if anybody still wants them, and the entry is dropped.
//!
//! Because every entry is settled after its predecessors, whatever the order of the questions, its
//! times can be made to agree with theirs and never have to change. Each step has its own lock, so
//! reading times never holds up submission.

mod deferred;
mod entry;
mod listener;
mod point;
mod poll;
mod query;
mod steps;

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{Driver, Error, HostTime, Result, prefetch};

use super::pool::prefetch_arc;
use super::probe::Probe;
use super::progress::Progress;
use super::{DeviceTiming, Need, ProfilingStream};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{BriefMutex, Mutex, OnceCell, Rank};
pub(super) use deferred::Deferral;
use deferred::EventUse;
use entry::{Entry, PreviousEnd};
pub(crate) use listener::{Listener, Position, StreamId};
pub(crate) use point::{TimeKind, TimelinePoint};
pub(super) use poll::MAX_UNSETTLED;

/// Submission gets markers back by asking whether the oldest `RECLAIM_BATCH` entries are done, once
/// `RECLAIM_LAG` more have followed them. One query costs up to 3 µs on a busy H200.
const RECLAIM_BATCH: u64 = 64;
const RECLAIM_LAG: u64 = 32;
const RECLAIM_AFTER: u64 = RECLAIM_BATCH + RECLAIM_LAG;

/// Entries of other timelines that an entry waited for: at most one of each timeline.
pub(super) type Waits<D> = SmallVec<[Arc<TimelinePoint<D>>; 1]>;

pub(crate) struct Timeline<D: Driver> {
    list: BriefMutex<List<D>>,
    settling: Mutex<Settling<D>>,
    /// How many entries there have been. Written under `list`, read without a lock.
    count: AtomicU64,
    /// How many entries have finished. Written under `list`, read without a lock.
    finished: AtomicU64,
    /// How many entries are settled. Written under `settling`, read without a lock.
    settled: AtomicU64,
    /// The last entry whose marker was captured into a graph of the application's.
    last_captured: AtomicU64,
    /// The number of the last deferred command that a wait found done, or zero. Such a command has no
    /// entry, so only this says that its event is complete. It is written under the [`Deferral`]'s
    /// lock: otherwise another thread could still record a marker for the command, and the event would
    /// read as running until the device reached that marker.
    found_done: AtomicU64,
    event_use: EventUse,
    failure: OnceCell<Failure>,
    listener: Option<Arc<dyn Listener>>,
    pub(super) progress: Arc<Progress>,
    pub(super) profiling: Arc<ProfilingStream<D>>,
    pub(super) timing: Arc<DeviceTiming<D>>,
}

/// The entries that settling has not taken yet, and what submission needs.
struct List<D: Driver> {
    entries: VecDeque<Entry<D>>,
    /// How many entries have left `entries`.
    removed: u64,
    /// The latest time at which any finished entry had been seen unfinished.
    seen_pending: HostTime,
    /// The count of entries at which submission next asks for markers back.
    reclaim_at: u64,
    /// Whether the poller knows of this timeline.
    is_tracked: bool,
    /// The count of entries at the end of the poller's last round.
    count_at_last_poll: u64,
    /// Points to use again. They come free in batches, which is the allocator's slow case.
    spare_points: Vec<Arc<TimelinePoint<D>>>,
}

/// The finished entries that are being settled.
struct Settling<D: Driver> {
    entries: VecDeque<Entry<D>>,
    /// The end of the last settled entry.
    previous: PreviousEnd,
    /// Points that have come free since `list` was last locked.
    spare_points: Vec<Arc<TimelinePoint<D>>>,
}

/// Why the entries from `first` on will never finish.
struct Failure {
    first: u64,
    cause: Error,
}

/// Work whose markers have just been recorded.
pub(super) struct NewEntry<D: Driver> {
    /// The point that the work has had while it was deferred.
    pub point: Option<Arc<TimelinePoint<D>>>,
    pub probe: Probe<D>,
    pub waits: Waits<D>,
    pub need: Need,
    /// The submit time, if the work is timed.
    pub submit: Option<HostTime>,
    pub readers: u8,
    pub is_captured: bool,
}

impl<D: Driver> Timeline<D> {
    pub(super) fn new(
        profiling: Arc<ProfilingStream<D>>,
        listener: Option<Arc<dyn Listener>>,
    ) -> Self {
        let list = List {
            entries: VecDeque::new(),
            removed: 0,
            seen_pending: HostTime::default(),
            reclaim_at: 0,
            is_tracked: false,
            count_at_last_poll: 0,
            spare_points: Vec::new(),
        };
        let settling = Settling {
            entries: VecDeque::new(),
            previous: PreviousEnd::default(),
            spare_points: Vec::new(),
        };
        Self {
            list: BriefMutex::new(Rank::Timeline, list),
            settling: Mutex::new(Rank::Settling, settling),
            count: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            settled: AtomicU64::new(0),
            last_captured: AtomicU64::new(0),
            found_done: AtomicU64::new(0),
            event_use: EventUse::default(),
            failure: OnceCell::new(),
            listener,
            progress: Arc::new(Progress::new()),
            timing: Arc::clone(profiling.timing()),
            profiling,
        }
    }

    /// How many entries there have been.
    pub fn count(&self) -> u64 {
        self.count.load(Acquire)
    }

    /// How many entries have finished.
    pub fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    /// How many entries are settled.
    pub fn settled(&self) -> u64 {
        self.settled.load(Acquire)
    }

    /// Adds the next entry. This cannot fail, as the work is on the stream already.
    #[inline(always)]
    pub(super) fn append(self: &Arc<Self>, mut new: NewEntry<D>) -> Arc<TimelinePoint<D>> {
        let is_timed = new.need.is_timed();
        let was_waited_for = new.probe.end.is_none();

        let mut list = self.list.lock();
        let number = list.count() + 1;
        if new.is_captured {
            self.last_captured.store(number, Release);
        }
        if !is_timed {
            self.note_untimed_entry(&list, number);
        }
        let point = match new.point.take() {
            Some(point) => point,
            None => TimelinePoint::new(self, number, new.readers, list.spare_points.pop()),
        };
        list.entries.push_back(Entry::new(Arc::clone(&point), new));
        self.count.store(number, Release);
        if is_timed {
            list.prefetch_for_next_entry();
            self.track(&mut list);
        }
        let should_reclaim = number >= list.reclaim_at.max(self.finished() + RECLAIM_AFTER);
        if should_reclaim {
            list.reclaim_at = number + RECLAIM_LAG;
        }
        drop(list);

        // Errors are ignored: the work is submitted either way, and a fault shows at the next wait.
        if was_waited_for {
            let _ = self.mark_finished(number);
        } else if should_reclaim {
            let _ = self.timing.driver.with_relaxed_capture(|| self.reclaim(number - RECLAIM_LAG));
        }
        point
    }

    /// Leaves the last entry out of the count that paces reclaiming, so that an entry which is not a
    /// command adds no query to submission.
    pub(super) fn postpone_reclaim(&self) {
        self.list.lock().reclaim_at += 1;
    }

    /// Finishes whole batches of entries up to `last`, as far as they are done, which returns their
    /// markers to the pool.
    #[cold]
    fn reclaim(self: &Arc<Self>, last: u64) -> Result<()> {
        loop {
            let batch_end = self.finished().max(self.last_captured.load(Acquire)) + RECLAIM_BATCH;
            if batch_end > last || !self.query_done(batch_end)? {
                return Ok(());
            }
        }
    }

    /// Settles all entries, once the stream has been waited for with the given result, and drops
    /// everything that refers back to the timeline.
    ///
    /// After a failure, the events of unfinished entries give its error from now on.
    pub fn close(self: &Arc<Self>, waited: Result<()>) {
        let outcome = waited.and_then(|()| self.settle(self.finished()));
        let abandoned = self.leave_deferral(|deferred| self.abandon_entries(outcome, deferred));
        // Dropping the entries destroys their markers, which calls the driver. So no lock is held.
        drop(abandoned);
        self.report_clock();
    }

    /// Counts all entries as settled, and a deferred command as one more. Returns the entries.
    fn abandon_entries(
        &self,
        outcome: Result<()>,
        deferred: Option<&TimelinePoint<D>>,
    ) -> VecDeque<Entry<D>> {
        let mut settling = self.settling.lock();
        let mut list = self.list.lock();
        let count = deferred.map_or(list.count(), |point| point.number);
        if let Err(cause) = outcome {
            // A deferred command has no entry to be finished, even if a wait has seen it done.
            let is_all_done =
                deferred.is_some() && self.progress.is_done(self.progress.last_work());
            let last_done = if is_all_done { count } else { self.finished() };
            self.failure.get_or_init(|| Failure { first: last_done + 1, cause });
        }
        let mut abandoned = std::mem::take(&mut settling.entries);
        abandoned.extend(std::mem::take(&mut list.entries));
        for point in abandoned.iter().map(|entry| &*entry.point).chain(deferred) {
            point.set_floor(settling.previous.floor);
        }
        list.removed = count;
        list.spare_points = Vec::new();
        settling.spare_points = Vec::new();
        self.count.store(count, Release);
        self.finished.store(count, Release);
        self.settled.store(count, Release);
        self.progress.note_closed();
        abandoned
    }
}

impl<D: Driver> List<D> {
    fn count(&self) -> u64 {
        self.removed + self.entries.len() as u64
    }

    fn entry(&mut self, number: u64) -> Option<&mut Entry<D>> {
        let index = number.checked_sub(self.removed + 1)?;
        self.entries.get_mut(index as usize)
    }

    /// Fetches the memory that the next entry will be written to. The thread that reads times had it
    /// last, so it lies in another core's cache.
    fn prefetch_for_next_entry(&self) {
        if let Some(point) = self.spare_points.last() {
            prefetch_arc(point);
        }
        if let Some(last) = self.entries.back() {
            prefetch(std::ptr::from_ref(last).wrapping_add(1), size_of::<Entry<D>>());
        }
    }
}
