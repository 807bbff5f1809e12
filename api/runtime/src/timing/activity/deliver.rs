//! Puts matched records on the host's clock, and hands their times to listeners and events.

use std::ops::Range;
use std::time::Duration;

use urtick_driver::activity::{Activity, Flush};
use urtick_driver::{Driver, HostTime};

use super::claim::{Hull, Recipients};
use super::collect::Collector;
use super::matching::{Expected, Match, Records, Unusable};
use super::paging::PagingRun;
use super::tie::Tie;
use super::{ActivityTimer, DeviceListener, EventRecords, ForeignWork, Recorded};
use crate::timing::clock::{Bounds, Estimate, place};
use crate::timing::{Interval, Nanos, StreamId, host_time, nanos};

/// The longest that records wait for an anchor, which needs room on the device.
const MAX_ANCHOR_WAIT: Duration = Duration::from_millis(120);
/// How far a record's time may be off where its clock is precise or tied, beyond the markers' own
/// uncertainty.
const TIED_UNCERTAINTY: Nanos = 1000;
/// How far a record's time may be off without an anchor near it.
const UNTIED_UNCERTAINTY: Nanos = 200_000;
/// The submit time of work that the runtime has not submitted: the earliest time that is not zero.
const UNKNOWN_SUBMIT: HostTime = HostTime(1);

impl<D: Driver> ActivityTimer<D> {
    /// Tells the listeners of all that has been matched, as far as the clocks are tied.
    pub(super) fn deliver(&self, collector: &mut Collector) {
        let Some(listener) = self.used.listener.as_deref() else {
            collector.matcher.matches.clear();
            return;
        };
        let now = self.now();
        let has_waited_enough =
            collector.waiting_since.is_some_and(|since| now - since > MAX_ANCHOR_WAIT);
        let may_get_anchor = self.anchors.as_ref().is_some_and(|anchors| !anchors.have_failed())
            && self.failure.get().is_none();
        let may_wait = may_get_anchor && !has_waited_enough && !collector.is_closed;

        let Collector { matcher, paging, tie, has_unfinished_work: at_exit, .. } = collector;
        let is_ready = |end: Option<HostTime>| !may_wait || end.is_none_or(|end| tie.covers(end));
        let mut delivery =
            Delivery { timer: self, listener, tie, now, unusable: &mut matcher.unusable };
        while let Some(found) = matcher.matches.pop_front_if(|found| is_ready(latest_end(found))) {
            match found {
                Match::Command(command, records) => delivery.command(command, records, *at_exit),
                Match::Foreign(record, stream) => delivery.foreign(record, stream, *at_exit),
            }
        }
        while let Some(run) = paging.pop_front_if(|run| is_ready(Some(run.span.end))) {
            delivery.paging(run);
        }

        let unusable = std::mem::take(&mut matcher.unusable);
        if unusable != Unusable::default() {
            listener.records_unusable(unusable);
        }
        listener.clock_changed(self.timing.clock_stats());
        let since = collector.waiting_since.unwrap_or(now);
        collector.waiting_since = collector.has_matches().then_some(since);
    }

    /// The start and the end of a record on the host's clock.
    fn estimate(&self, tie: &Tie, ran: &Range<HostTime>, bounds: &Bounds) -> [Estimate; 2] {
        let is_tied = self.anchors.is_none() || tie.covers(ran.end);
        let added = if is_tied { TIED_UNCERTAINTY } else { UNTIED_UNCERTAINTY };
        let estimates = match (tie.map(ran.start), tie.map(ran.end)) {
            (Some(start), Some(end)) => self.timing.clock.map([start, end], bounds),
            _ => [ran.start, ran.end].map(|time| Estimate { host: nanos(time), uncertainty: 0 }),
        };
        self.timing.clock.widen(estimates, added)
    }
}

impl<D: Driver> EventRecords<D> {
    /// When the command ran by its records, or `None` if those give no time. The command must be
    /// finished, so this never waits for the device.
    ///
    /// `end_by_markers` places the interval while the records' clock is not tied.
    pub(in crate::timing) fn estimate(
        &self,
        end_by_markers: Estimate,
        bounds: &Bounds,
    ) -> Option<[Estimate; 2]> {
        let timer = &self.timer;
        let mut collector = timer.collector.lock();
        if self.hull.get().is_none() {
            timer.collect(&mut collector, Flush::Plain);
            timer.inbox.wake();
        }
        // Matching may still be waiting for other work that was submitted at the same time.
        let ran = match self.hull.get() {
            Some(matched) => matched.clone()?,
            None => hull(collector.matcher.records_of(self.id, host_time(bounds.submit))?)?,
        };
        if timer.anchors.is_none() || collector.tie.covers(ran.end) {
            return Some(timer.estimate(&collector.tie, &ran, bounds));
        }
        let length = nanos(ran.end) - nanos(ran.start);
        Some([Estimate { host: end_by_markers.host - length, ..end_by_markers }, end_by_markers])
    }
}

/// Puts matches on the host's clock, and tells the listeners.
struct Delivery<'a, D: Driver> {
    timer: &'a ActivityTimer<D>,
    listener: &'a dyn DeviceListener,
    tie: &'a Tie,
    now: HostTime,
    unusable: &'a mut Unusable,
}

impl<D: Driver> Delivery<'_, D> {
    fn command(&mut self, command: Expected<Recipients>, records: Option<Records>, at_exit: bool) {
        let Some(listener) = &command.recipients.listener else { return };
        listener.recorded(self.outcome(&command, records, at_exit));
    }

    /// What a command's records come to. Incomplete ones are counted, unless the process is exiting.
    fn outcome(
        &mut self,
        command: &Expected<Recipients>,
        records: Option<Records>,
        at_exit: bool,
    ) -> Recorded {
        let Some(records) = records else { return Recorded::NoTimes };
        let incomplete = records.iter().filter(|record| record.ran.is_none()).count();
        if incomplete > 0 && at_exit {
            return Recorded::Unfinished;
        }
        if incomplete > 0 {
            self.unusable.incomplete += incomplete as u64;
            return Recorded::NoTimes;
        }

        let submit = command.calls.start;
        let whole = match hull(&records) {
            Some(ran) => self.interval(&ran, submit),
            None => Interval { start: command.calls.end, end: command.calls.end },
        };
        let mut parts = Vec::new();
        if command.has_parts {
            let timed = records.into_iter().filter_map(|record| Some((record.kind, record.ran?)));
            parts.extend(timed.map(|(kind, ran)| (kind, self.interval(&ran, submit))));
        }
        Recorded::Ran(whole, parts)
    }

    fn foreign(&mut self, record: Activity, stream: Option<StreamId>, at_exit: bool) {
        let Some(ran) = &record.ran else {
            self.unusable.incomplete += u64::from(!at_exit);
            return;
        };
        let ran = self.interval(ran, UNKNOWN_SUBMIT);
        let work = ForeignWork { kind: record.kind, native_stream: record.stream, stream, ran };
        self.listener.foreign_work_ran(work);
    }

    fn paging(&self, run: PagingRun) {
        let Interval { start, end } = self.interval(&run.span, UNKNOWN_SUBMIT);
        self.listener.pages_moved(PagingRun { span: start..end, ..run });
    }

    /// Maps the time of work that was submitted after `submit`, and places it.
    fn interval(&self, ran: &Range<HostTime>, submit: HostTime) -> Interval {
        let bounds =
            Bounds { submit: nanos(submit), seen_done: nanos(self.now), ..Bounds::default() };
        let [start, end] = self.timer.estimate(self.tie, ran, &bounds);
        let placed = place(start, end, &bounds);
        self.timer.timing.clock.count_correction(&placed);
        placed.interval()
    }
}

pub(super) fn end_of(record: &Activity) -> Option<HostTime> {
    Some(record.ran.as_ref()?.end)
}

fn latest_end<R>(found: &Match<R>) -> Option<HostTime> {
    match found {
        Match::Command(_, records) => records.as_ref()?.iter().filter_map(end_of).max(),
        Match::Foreign(record, _) => end_of(record),
    }
}

/// From the first start to the last end of some records. `None` if one is incomplete, or there is none.
pub(super) fn hull(records: &[Activity]) -> Hull {
    let mut hull = records.first()?.ran.clone()?;
    for record in records {
        let ran = record.ran.as_ref()?;
        hull = hull.start.min(ran.start)..hull.end.max(ran.end);
    }
    Some(hull)
}
