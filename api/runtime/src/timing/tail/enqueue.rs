//! Puts one piece of work on a stream, between its markers.

use std::sync::Arc;

use urtick_driver::{Address, Driver, HostTime, MarkerKind, Result, StreamKind};

use super::{Tail, WorkSpec, native_stream};
use crate::timing::contention::NewWork;
use crate::timing::hold_up::CallTimes;
use crate::timing::marking::{
    in_flight_until, mark_end_of_work, mark_start, prepare_profiling_stream,
};
use crate::timing::plan::{Conditions, ReusableEnd, plan_start};
use crate::timing::probe::{Probe, Start};
use crate::timing::timeline::NewEntry;
use crate::timing::{Content, Demand, Marker, Need, Stream, TimelinePoint};

/// What is known of timed work just before its driver calls.
struct TimedStart<D: Driver> {
    queued: Option<Arc<Marker<D>>>,
    start: Start<D>,
    submit: HostTime,
    /// When the work's calls begin. Read only on a calibrated device.
    calls_began: HostTime,
    /// The device's epoch at the submit time.
    epoch: u64,
}

impl<D: Driver> Tail<D> {
    /// Puts a piece of work on the stream, between the markers that its plan calls for. Returns the
    /// work's point on the timeline, unless nobody needs its completion or its times.
    ///
    /// `issue` makes the work's driver calls. For timed work, `before_append` is told the entry's number
    /// and when those calls returned, after the last step that can fail and before the entry can be
    /// settled.
    #[inline]
    pub fn enqueue(
        &mut self,
        mut spec: WorkSpec<D>,
        issue: impl FnOnce(&D::Stream) -> Result<()>,
        before_append: impl FnOnce(u64, HostTime),
    ) -> Result<Option<Arc<TimelinePoint<D>>>> {
        self.end_deferral()?;
        let previous_end = self.last.reusable_end.take();
        self.last.work = None;
        let number = self.next_number();

        // Creating a stream or a marker can be slow, so that is done before the work's time begins.
        self.native()?;
        if let Some(kind) = spec.need.end_marker() {
            self.markers.reserve(&self.stream.timeline.timing, kind)?;
        }
        let beginning = if spec.need.is_timed() {
            Some(self.begin_timed(&mut spec, number, previous_end)?)
        } else {
            announce(&self.stream, &spec, number, None);
            None
        };

        let issued = issue(self.native()?);
        let timeline = &self.stream.timeline;
        if spec.content != Content::Nothing {
            timeline.progress.count_work(number);
        }
        // Again, as another stream may have got work first if this thread was held up in between.
        timeline.timing.note_submission(Address::of(Arc::as_ptr(&self.stream)));
        issued?;

        let point = match beginning {
            Some(beginning) => self.end_timed(spec, number, beginning, before_append)?,
            None if spec.need == Need::Nothing => return Ok(None),
            None => match self.defer(spec.need, number) {
                Some(point) => point,
                None => self.end_untimed(spec)?,
            },
        };
        self.last.work = Some(number);
        Ok(Some(point))
    }

    #[inline]
    fn native(&mut self) -> Result<&Arc<D::Stream>> {
        native_stream(&mut self.native, &self.stream, self.kind)
    }

    /// Whether only the runtime puts work on the stream. The application's work can come between two
    /// commands on a stream that it has, and its work on the null stream can on any stream that
    /// synchronises with the null stream.
    fn is_private(&self) -> bool {
        matches!(self.kind, StreamKind::Work(_)) && !self.stream.is_shared_with_application()
    }

    /// Reads the submit time, plans the start, and records the start marker if the work needs its own.
    fn begin_timed(
        &mut self,
        spec: &mut WorkSpec<D>,
        number: u64,
        previous_end: Option<ReusableEnd>,
    ) -> Result<TimedStart<D>> {
        let Self { stream, native, kind, markers, .. } = self;
        let native = native_stream(native, stream, *kind)?;
        let timing = &*stream.timeline.timing;
        let queued = prepare_profiling_stream(stream, spec.need)?;
        if spec.content != Content::Nothing {
            markers.reserve(timing, MarkerKind::Time)?;
        }

        let submit = timing.now();
        announce(stream, spec, number, Some(submit));
        let conditions = Conditions {
            now: submit,
            is_calibrated: timing.calibration().is_some(),
            sample_due: timing.clock.sample_due(),
            epoch: timing.epoch(),
        };
        let start = match spec.started_with.take() {
            Some(earlier) => Start::Earlier(earlier),
            None => {
                let plan = plan_start(spec.content, previous_end, &conditions);
                mark_start(stream, native, plan, markers)?
            }
        };
        // Sharing a marker makes no driver call, so the submit time is recent enough.
        let has_made_call = conditions.is_calibrated && matches!(start, Start::Own(_));
        let calls_began = if has_made_call { timing.now() } else { submit };
        Ok(TimedStart { queued, start, submit, calls_began, epoch: conditions.epoch })
    }

    /// Records the end marker of timed work whose calls have just returned, and appends its entry.
    fn end_timed(
        &mut self,
        spec: WorkSpec<D>,
        number: u64,
        TimedStart { queued, start, submit, calls_began, epoch }: TimedStart<D>,
        before_append: impl FnOnce(u64, HostTime),
    ) -> Result<Arc<TimelinePoint<D>>> {
        let WorkSpec { content, demand, need, readers, is_captured, nodes, records, .. } = spec;
        let is_instant = matches!(start, Start::None);
        let calls_returned = if is_instant { HostTime::default() } else { self.stream.now() };
        let end = self.mark_end(MarkerKind::TimedOrder, content)?;

        let timeline = &self.stream.timeline;
        let timing = &*timeline.timing;
        let mut calls = CallTimes::default();
        if matches!(start, Start::Own(_) | Start::Shared(_)) {
            calls = CallTimes { departure: calls_returned, end_recorded: timing.now() };
            if let Some(calibration) = timing.calibration() {
                let shares_start = matches!(start, Start::Shared(_));
                let call = [calls_began, calls_returned];
                calls.departure =
                    self.usual_launch.departure(calibration, content, shares_start, call);
            }
            if self.is_private() && end.is_some() {
                let in_flight_until = in_flight_until(timing, calls_returned, calls.end_recorded);
                self.last.reusable_end = Some(ReusableEnd { number, in_flight_until, epoch });
            }
        }

        before_append(number, calls_returned);
        let probe =
            Probe { queued, start, end, content, calls_returned, calls, demand, nodes, records };
        let waits = std::mem::take(&mut self.last.waits);
        let submit = Some(submit);
        Ok(timeline.append(NewEntry {
            point: None,
            probe,
            waits,
            need,
            submit,
            readers,
            is_captured,
        }))
    }

    /// Defers the marker and the entry of work that has just been issued, if they are likely to go unused.
    #[inline]
    fn defer(&self, need: Need, number: u64) -> Option<Arc<TimelinePoint<D>>> {
        let timeline = &self.stream.timeline;
        // An entry has to name what its stream waited for, which only the tail knows.
        let may_defer = need == Need::EventOnly && self.last.waits.is_empty() && self.is_private();
        if !may_defer || !timeline.should_defer(number) {
            return None;
        }
        timeline.defer(number, self.native.as_ref()?)
    }

    /// Records the end marker of work whose times nobody wants, and appends its entry.
    fn end_untimed(&mut self, spec: WorkSpec<D>) -> Result<Arc<TimelinePoint<D>>> {
        let end = self.mark_end(MarkerKind::Order, spec.content)?;
        Ok(self.stream.timeline.append(NewEntry {
            point: None,
            probe: Probe { nodes: spec.nodes, ..Probe::untimed(end) },
            waits: std::mem::take(&mut self.last.waits),
            need: spec.need,
            submit: None,
            readers: 0,
            is_captured: spec.is_captured,
        }))
    }

    /// Records a marker that was reserved. See [`mark_end_of_work`] for when there is none.
    #[inline]
    fn mark_end(&mut self, kind: MarkerKind, content: Content) -> Result<Option<Arc<Marker<D>>>> {
        let native = native_stream(&mut self.native, &self.stream, self.kind)?;
        let timing = &*self.stream.timeline.timing;
        let marker = self.markers.take(timing, kind)?;
        if content != Content::Nothing {
            return mark_end_of_work(timing, native, marker);
        }
        timing.driver.record(native, &marker)?;
        Ok(Some(marker))
    }
}

/// Tells the device that a stream is about to get work, for the sake of other streams' timed work.
#[inline]
fn announce<D: Driver>(
    stream: &Arc<Stream<D>>,
    spec: &WorkSpec<D>,
    entry: u64,
    submit: Option<HostTime>,
) {
    let timing = &stream.timeline.timing;
    if spec.demand != Demand::NONE {
        timing.contention.note_work(stream, NewWork { demand: spec.demand, entry, submit });
    }
    timing.note_submission(Address::of(Arc::as_ptr(stream)));
}
