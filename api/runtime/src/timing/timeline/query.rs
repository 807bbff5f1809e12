//! Questions about one entry of a timeline, and waits for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use urtick_driver::{Driver, HostTime, Result, error};

use super::entry::copy_known_start;
use super::{TimeKind, Timeline, TimelinePoint};
use crate::timing::Marker;
use crate::timing::probe::{Probe, Start};

/// How long a query for a start waits for the work's activity record, and how often it looks.
const MAX_WAIT_FOR_RECORD: Duration = Duration::from_millis(250);
const RECORD_POLL_PERIOD: Duration = Duration::from_micros(10);

impl<D: Driver> Timeline<D> {
    /// Whether an entry's work is done. This asks the device if need be, but does not block.
    pub fn query_done(self: &Arc<Self>, number: u64) -> Result<bool> {
        let Some(marker) = self.end_marker(number)? else {
            // An entry without a marker is done, but the thread that appended it may not have said so yet.
            if number <= self.count() {
                self.mark_finished(number)?;
            }
            return Ok(number <= self.finished());
        };
        let asked = self.timing.now();
        let is_done = self.timing.driver.marker_done(&marker)?;
        // A marker that is still shared when its entry finishes does not go back to the pool.
        drop(marker);
        if is_done {
            self.mark_finished(number)?;
        } else if let Some(entry) = self.list.lock().entry(number) {
            entry.seen_pending = asked;
        }
        Ok(is_done)
    }

    /// Like [`query_done`](Self::query_done), for a question that the application did not ask. It
    /// disturbs no capture, and leaves an error to whoever waits for the work.
    pub fn is_found_done(self: &Arc<Self>, number: u64) -> bool {
        let query = || self.query_done_unless_captured(number).unwrap_or(false);
        number <= self.finished() || self.timing.driver.with_relaxed_capture(query)
    }

    /// Whether the device is known to have begun an entry's work. This does not block. Without a
    /// start marker, that is known only once the entry is finished.
    pub fn has_started(self: &Arc<Self>, number: u64) -> Result<bool> {
        if let Some(earlier) = self.started_with(number) {
            return Ok(self.has_started(earlier.number)? || self.query_done(earlier.number)?);
        }
        match self.look_at_probe(number, |probe| probe.start_marker().cloned()) {
            Some(marker) => self.timing.driver.marker_done(&marker),
            None => Ok(number <= self.finished()),
        }
    }

    /// Whether the device is past all work before an entry, as far as that work has end markers. This
    /// does not block.
    pub fn has_reached(self: &Arc<Self>, number: u64) -> Result<bool> {
        let awaited = self.list.lock().entry(number).map(|entry| entry.waits.clone());
        for point in awaited.into_iter().flatten() {
            if !point.timeline.query_done_unless_captured(point.number)? {
                return Ok(false);
            }
        }
        self.query_done_unless_captured(number - 1)
    }

    /// Waits until an entry is finished, or until a deferred command is done.
    pub fn wait(self: &Arc<Self>, number: u64) -> Result<()> {
        if self.need_entry_unless_done(number)? {
            return self.mark_finished(number - 1);
        }
        if let Some(marker) = self.end_marker(number)? {
            self.timing.driver.synchronize_marker(&marker)?;
        }
        // An entry without a marker is done, but the thread that appended it may not have said so yet.
        self.mark_finished(number)
    }

    /// The end marker of an entry, or `None` if the entry's work is known to be done.
    pub fn end_marker(self: &Arc<Self>, number: u64) -> Result<Option<Arc<Marker<D>>>> {
        self.need_entry(number)?;
        self.marker_of_unfinished(number, |probe| probe.end.as_ref())
    }

    /// The point of an entry that settling has not taken yet.
    pub(in crate::timing) fn point(&self, number: u64) -> Option<Arc<TimelinePoint<D>>> {
        Some(Arc::clone(&self.list.lock().entry(number)?.point))
    }

    /// Waits until an entry's work has begun, and reads its start marker. With `publish`, the start
    /// time is also fixed.
    pub(super) fn read_start(self: &Arc<Self>, number: u64, publish: bool) -> Result<()> {
        if let Some(marker) = self.marker_of_unfinished(number, Probe::first_marker)? {
            self.timing.driver.synchronize_marker(&marker)?;
        }
        if self.query_done(number)? {
            return self.settle(number);
        }

        // The work has begun, so everything before it is done. Those ends bound its start.
        let waits = self.list.lock().entry(number).map(|entry| entry.waits.clone());
        for awaited in waits.iter().flatten() {
            awaited.timeline.mark_finished(awaited.number)?;
            awaited.timeline.settle(awaited.number)?;
        }
        self.mark_finished(number - 1)?;
        self.settle(number - 1)?;
        self.profiling.sample_if_due();

        // Holding `settling` keeps the entry in the list. The driver is called on a copy of the
        // entry, so that submission can have the list meanwhile.
        let settling = self.settling.lock();
        let copy = self.list.lock().entry(number).map(|entry| entry.share());
        let Some(copy) = copy else {
            drop(settling);
            return self.settle(number);
        };
        let early_start = copy.read_start(&self.timing, settling.previous, publish)?;
        if let Some(entry) = self.list.lock().entry(number) {
            entry.early_start = early_start.map(Box::new);
        }
        Ok(())
    }

    /// Whether an entry takes its times from activity records, and its work ends within a moment. A
    /// record comes only then. The start of longer work is read from its marker, so that it is known
    /// while the work runs.
    fn ends_soon_with_records(self: &Arc<Self>, number: u64) -> Result<bool> {
        if self.look_at_probe(number, |probe| probe.records.as_ref().map(drop)).is_none() {
            return Ok(false);
        }
        if let Some(marker) = self.marker_of_unfinished(number, Probe::first_marker)? {
            self.timing.driver.synchronize_marker(&marker)?;
        }
        let deadline = Instant::now() + MAX_WAIT_FOR_RECORD;
        while !self.query_done(number)? {
            if Instant::now() > deadline {
                return Ok(false);
            }
            std::thread::sleep(RECORD_POLL_PERIOD);
        }
        Ok(true)
    }

    /// The earlier entry whose start is this entry's start too.
    pub(super) fn started_with(&self, number: u64) -> Option<Arc<TimelinePoint<D>>> {
        self.look_at_probe(number, |probe| match &probe.start {
            Start::Earlier(earlier) => Some(Arc::clone(earlier)),
            _ => None,
        })
    }

    fn look_at_probe<T>(
        &self,
        number: u64,
        look: impl FnOnce(&Probe<D>) -> Option<T>,
    ) -> Option<T> {
        look(self.list.lock().entry(number)?.probe.as_ref()?)
    }

    /// A marker of an entry, or `None` if the entry is finished. Fails if the timeline was closed
    /// before the entry could be seen done.
    fn marker_of_unfinished(
        &self,
        number: u64,
        choose: impl FnOnce(&Probe<D>) -> Option<&Arc<Marker<D>>>,
    ) -> Result<Option<Arc<Marker<D>>>> {
        if number > self.finished() {
            // The entry may have finished while this thread waited for the lock.
            let if_unfinished =
                |probe: &Probe<D>| choose(probe).filter(|_| number > self.finished()).cloned();
            if let Some(marker) = self.look_at_probe(number, if_unfinished) {
                return Ok(Some(marker));
            }
        }
        match self.failure.get() {
            Some(failure) if number >= failure.first => Err(failure.cause.clone()),
            _ => Ok(None),
        }
    }
}

/// What the application can do with an event.
impl<D: Driver> TimelinePoint<D> {
    /// Whether the work is done. This asks the device if need be, but does not block.
    pub fn query_done(&self) -> Result<bool> {
        self.timeline.event_use.note_use();
        self.timeline.query_done(self.number)
    }

    /// Waits until the work is done.
    pub fn wait(&self) -> Result<()> {
        self.timeline.event_use.note_use();
        self.timeline.wait(self.number)
    }

    /// The end marker, or `None` if the entry is finished.
    pub fn end_marker(&self) -> Result<Option<Arc<Marker<D>>>> {
        self.timeline.event_use.note_use();
        self.timeline.end_marker(self.number)
    }

    /// The end marker, finished or not, if that has not gone back to the pool.
    pub fn kept_end_marker(&self) -> Result<Option<Arc<Marker<D>>>> {
        self.timeline.event_use.note_use();
        self.timeline.need_entry(self.number)?;
        Ok(self.timeline.look_at_probe(self.number, |probe| probe.end.clone()))
    }

    /// See [`Timeline::is_found_done`].
    pub fn is_found_done(&self) -> bool {
        self.timeline.is_found_done(self.number)
    }

    /// One of the times of a timed entry, waiting until it is known. The caller must be one of the
    /// entry's readers.
    ///
    /// Only the end time waits for the work to end. The other times wait for it to begin.
    pub fn wait_for_time(&self, kind: TimeKind) -> Result<HostTime> {
        let timeline = &self.timeline;
        if kind == TimeKind::End
            || self.is_finished()
            || timeline.ends_soon_with_records(self.number)?
        {
            timeline.wait(self.number)?;
            timeline.settle(self.number)?;
        } else if let Some(earlier) = timeline.started_with(self.number) {
            earlier.wait_for_time(TimeKind::Start)?;
            copy_known_start(&earlier, self);
        } else {
            timeline.read_start(self.number, true)?;
        }
        let lost = || error!(DeviceLost, "the device failed before the command's time was read");
        self.time(kind).ok_or_else(lost)
    }
}
