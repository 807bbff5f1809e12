//! One piece of work on a timeline, and the fixing of its times.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};

use super::{NewEntry, TimeKind, TimelinePoint, Waits};
use crate::timing::clock::{Bounds, DeviceTime, Floor};
use crate::timing::probe::{Probe, Start};
use crate::timing::resolve::{EarlyStart, Resolved, Surroundings};
use crate::timing::{
    Accuracy, Content, DeviceTiming, Interval, Nanos, Need, QueuedSource, host_time, nanos,
};

/// The longest that a kernel or copy needs to begin on a free device, once its start marker is reached
/// and its call has returned.
const MAX_TIME_TO_BEGIN: Nanos = 10_000;

/// A piece of work that is not settled yet.
pub(super) struct Entry<D: Driver> {
    pub point: Arc<TimelinePoint<D>>,
    /// `None` once the markers have gone back to the pool.
    pub probe: Option<Probe<D>>,
    /// What this work, or work without an entry just before it, waited for on other streams.
    pub waits: Waits<D>,
    /// Zero if the work is not timed.
    pub submit: HostTime,
    /// When the host last saw the work unfinished. Zero if it never did.
    pub seen_pending: HostTime,
    /// When the host first saw the work finished.
    pub seen_done: Option<HostTime>,
    pub early_start: Option<Box<EarlyStart>>,
}

/// The end of a settled entry, as the next entry on its timeline needs to know it.
#[derive(Clone, Copy, Default)]
pub(super) struct PreviousEnd {
    pub floor: Floor,
    /// The end marker's reading, if it was read.
    reading: Option<DeviceTime>,
}

/// The times that settling gave an entry.
pub(super) struct Measured {
    pub interval: Interval,
    pub nodes: Vec<Interval>,
    pub accuracy: Accuracy,
}

impl<D: Driver> Entry<D> {
    /// An entry for new work. This also publishes the times that are known at submission.
    #[inline(always)]
    pub fn new(point: Arc<TimelinePoint<D>>, new: NewEntry<D>) -> Self {
        let submit = new.submit.unwrap_or_default();
        let queued = match new.need {
            Need::Times(QueuedSource::Submit) => Some(submit),
            Need::Times(QueuedSource::Host(queued)) => Some(queued.min(submit)),
            Need::Times(QueuedSource::Marker)
            | Need::Completion
            | Need::EventOnly
            | Need::Nothing => None,
        };
        if let Start::Earlier(earlier) = &new.probe.start {
            copy_known_start(earlier, &point);
        } else if let Some(queued) = queued {
            point.set_time(TimeKind::Queued, queued);
            point.set_time(TimeKind::Submit, submit);
        }
        Self {
            point,
            probe: Some(new.probe),
            waits: new.waits,
            submit,
            seen_pending: HostTime::default(),
            seen_done: None,
            early_start: None,
        }
    }

    /// A copy of the entry, to read its markers without holding the timeline's lock.
    pub fn share(&self) -> Self {
        Self {
            point: Arc::clone(&self.point),
            probe: self.probe.as_ref().map(Probe::share),
            waits: self.waits.clone(),
            early_start: self.early_start.clone(),
            ..*self
        }
    }

    /// Reads the start of work that is running. With `publish`, the start time is also fixed.
    /// Everything before the work must be settled.
    pub fn read_start(
        &self,
        timing: &DeviceTiming<D>,
        previous: PreviousEnd,
        publish: bool,
    ) -> Result<Option<EarlyStart>> {
        let Some(probe) = &self.probe else { return Ok(None) };
        let around = Surroundings {
            bounds: Bounds { fixed_start: None, ..self.bounds(timing, previous) },
            early_start: self.early_start.as_deref().copied(),
            previous_end: previous.reading,
        };
        let Some((start, early)) = timing.resolve_start(probe, &around)? else { return Ok(None) };
        if publish && self.point.time(TimeKind::Start).is_none() {
            self.publish_start(timing, probe, &around.bounds, start)?;
        }
        Ok(Some(early))
    }

    /// Settles finished work whose times nobody wants. This makes no driver call.
    pub fn settle_unread(&self, previous: &mut PreviousEnd) {
        let mut floor = self.floor(*previous);
        if let Some(start) = self.point.time(TimeKind::Start) {
            // The start was handed out, so later work may not begin before it.
            floor.host = floor.host.max(nanos(start));
        }
        self.point.set_floor(floor);
        *previous = PreviousEnd { floor, reading: None };
    }

    /// Fixes the times of finished work. Everything before the work must be settled.
    pub fn settle(
        &self,
        timing: &DeviceTiming<D>,
        previous: &mut PreviousEnd,
    ) -> Result<Option<Measured>> {
        let Some(probe) = self.probe.as_ref().filter(|_| self.point.has_readers()) else {
            self.settle_unread(previous);
            return Ok(None);
        };
        let mut bounds = self.bounds(timing, *previous);
        if let Start::Earlier(earlier) = &probe.start {
            // The start is the earlier entry's. This entry's own marker gives only the end.
            copy_known_start(earlier, &self.point);
            bounds.fixed_start = None;
        }
        let around = Surroundings {
            bounds,
            early_start: self.early_start.as_deref().copied(),
            previous_end: previous.reading,
        };
        let resolved = timing.resolve(probe, &around)?;

        let start = match self.point.time(TimeKind::Start) {
            Some(start) => start,
            None => self.publish_start(timing, probe, &bounds, resolved.start)?,
        };
        let end = host_time(resolved.end.host);
        let accuracy = self.accuracy(probe, &resolved);
        self.point.set_accuracy(accuracy);
        self.point.set_time(TimeKind::End, end);
        self.point.set_floor(resolved.end);
        *previous = PreviousEnd { floor: resolved.end, reading: resolved.end_reading };
        Ok(Some(Measured { interval: Interval { start, end }, nodes: resolved.nodes, accuracy }))
    }

    /// The accuracy of resolved work, given what other streams had meanwhile.
    fn accuracy(&self, probe: &Probe<D>, resolved: &Resolved) -> Accuracy {
        let Some(accuracy) = resolved.accuracy else { return Accuracy::Exact };
        // Work that comes after a kernel has begun can make it slower, but that time is the kernel's.
        let last_chance_to_wait = match probe.content {
            Content::OneKernel | Content::OneCopy => {
                resolved.start.max(nanos(probe.calls.end_recorded)) + MAX_TIME_TO_BEGIN
            }
            _ => resolved.end.host,
        };
        let until = last_chance_to_wait + resolved.end.uncertainty;
        let progress = &self.point.timeline.progress;
        let is_contended = accuracy != Accuracy::IncludesHostTime
            && progress.was_contended(self.point.number, probe.demand, until);
        if is_contended { Accuracy::Contended } else { accuracy }
    }

    /// The latest end among the entry's predecessors on all streams.
    fn floor(&self, previous: PreviousEnd) -> Floor {
        self.waits.iter().map(|awaited| awaited.floor()).fold(previous.floor, Floor::max)
    }

    fn bounds(&self, timing: &DeviceTiming<D>, previous: PreviousEnd) -> Bounds {
        Bounds {
            submit: nanos(self.submit),
            floor: self.floor(previous),
            seen_pending: nanos(self.seen_pending),
            seen_done: nanos(self.seen_done.unwrap_or_else(|| timing.now())),
            fixed_start: self.point.time(TimeKind::Start).map(nanos),
        }
    }

    /// Publishes the start time, and before it the queued and submit times if those come from a
    /// marker.
    fn publish_start(
        &self,
        timing: &DeviceTiming<D>,
        probe: &Probe<D>,
        bounds: &Bounds,
        start: Nanos,
    ) -> Result<HostTime> {
        if let Some(queued) = timing.resolve_queued(probe, bounds, start)? {
            self.point.set_time(TimeKind::Queued, host_time(queued));
            self.point.set_time(TimeKind::Submit, host_time(queued.max(bounds.submit)));
        }
        self.point.set_time(TimeKind::Start, host_time(start));
        Ok(host_time(start))
    }
}

/// Gives `point` the queued, submit and start times of `earlier`, as far as those are known.
pub(super) fn copy_known_start<D: Driver>(earlier: &TimelinePoint<D>, point: &TimelinePoint<D>) {
    for kind in [TimeKind::Queued, TimeKind::Submit, TimeKind::Start] {
        if let Some(time) = earlier.time(kind) {
            point.set_time(kind, time);
        }
    }
}
