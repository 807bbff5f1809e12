//! The part of a timeline's entry that outlives it.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime};

use super::Timeline;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicI64, AtomicU8, AtomicU64};
use crate::timing::Accuracy;
use crate::timing::clock::Floor;

/// A command's four times, in the order in which they become known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeKind {
    Queued,
    Submit,
    Start,
    End,
}

/// Names an entry of a timeline, and keeps the entry's times once they are known. Events, and later
/// work that waits for the entry, hold on to it.
pub(crate) struct TimelinePoint<D: Driver> {
    pub timeline: Arc<Timeline<D>>,
    /// The entry's place on the timeline, from 1.
    pub number: u64,
    /// How many parties can still ask for the times.
    readers: AtomicU8,
    /// The entry's [`Accuracy`], as a number. It is written before the end time.
    accuracy: AtomicU8,
    /// Indexed by [`TimeKind`]. Each is zero until it is known, and then never changes.
    times: [AtomicU64; 4],
    /// The fields of the entry's [`Floor`], once the entry is settled.
    floor: [AtomicI64; 3],
}

impl<D: Driver> TimelinePoint<D> {
    /// The point of a new entry. `spare` is an old point, to save an allocation.
    pub(super) fn new(
        timeline: &Arc<Timeline<D>>,
        number: u64,
        readers: u8,
        spare: Option<Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(mut spare) = spare
            && let Some(point) = Arc::get_mut(&mut spare)
        {
            if !point.is_on(timeline) {
                point.timeline = Arc::clone(timeline);
            }
            point.number = number;
            point.readers = AtomicU8::new(readers);
            point.times = Default::default();
            return spare;
        }
        Arc::new(Self {
            timeline: Arc::clone(timeline),
            number,
            readers: AtomicU8::new(readers),
            accuracy: AtomicU8::new(0),
            times: Default::default(),
            floor: Default::default(),
        })
    }

    pub fn is_on(&self, timeline: &Arc<Timeline<D>>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    /// Whether the host has seen the work done.
    pub fn is_finished(&self) -> bool {
        self.number <= self.timeline.finished() || self.timeline.was_found_done(self.number)
    }

    pub fn is_settled(&self) -> bool {
        self.number <= self.timeline.settled()
    }

    /// Says that one of the readers will not ask for the times.
    pub fn stop_reading(&self) {
        self.readers.fetch_sub(1, Relaxed);
    }

    pub(super) fn has_readers(&self) -> bool {
        self.readers.load(Relaxed) > 0
    }

    /// One of the times, if it is known yet.
    pub fn time(&self, kind: TimeKind) -> Option<HostTime> {
        match self.times[kind as usize].load(Acquire) {
            0 => None,
            nanos => Some(HostTime(nanos)),
        }
    }

    pub(super) fn set_time(&self, kind: TimeKind, time: HostTime) {
        self.times[kind as usize].store(time.0, Release);
    }

    /// Whether the duration is the work's own. Valid once the end time is known.
    pub fn accuracy(&self) -> Accuracy {
        use Accuracy::{Contended, Exact, HeldUp, IncludesHostTime};
        let stored = self.accuracy.load(Relaxed);
        let mut bounds = [Contended, HeldUp, IncludesHostTime].into_iter();
        bounds.find(|&accuracy| accuracy as u8 == stored).unwrap_or(Exact)
    }

    /// Must come before the end time is set, which publishes it.
    pub(super) fn set_accuracy(&self, accuracy: Accuracy) {
        self.accuracy.store(accuracy as u8, Relaxed);
    }

    /// The latest time that was handed out for this entry or for anything that it waited for.
    ///
    /// Valid once [`is_settled`](Self::is_settled) is true, which also orders these loads after the
    /// stores.
    pub(super) fn floor(&self) -> Floor {
        let [host, uncertainty, shift] = &self.floor;
        Floor {
            host: host.load(Relaxed),
            uncertainty: uncertainty.load(Relaxed),
            shift: shift.load(Relaxed),
        }
    }

    pub(super) fn set_floor(&self, floor: Floor) {
        let [host, uncertainty, shift] = &self.floor;
        host.store(floor.host, Relaxed);
        uncertainty.store(floor.uncertainty, Relaxed);
        shift.store(floor.shift, Relaxed);
    }
}
