//! Turns a probe into an interval on the host's clock.
//!
//! Every time of a command, a batch, a graph's launch or a graph's node is made here, in four steps:
//!
//! 1. **Read** the markers' times on the device's clock ([`elapsed`](super::elapsed)).
//! 2. **Map** them to the host's clock ([`clock`](super::clock)).
//! 3. **Trim** what the markers add to the work ([`calibration`](super::calibration)).
//! 4. **Place** the interval within what is known for certain ([`place`]).

use urtick_driver::{Driver, HostTime, Result};

use super::calibration::Trim;
use super::clock::{Bounds, DeviceTime, Estimate, Floor, MAX_MARKER_LATENCY, Placed, place};
use super::hold_up::{CallTimes, RawInterval};
use super::probe::{Probe, Start};
use super::{Accuracy, Content, DeviceTiming, Interval, Nanos, NodeProbe, nanos};

/// The start of work that was read while the work still ran.
///
/// Work can run for hours, and the base events and samples from its start are not kept that long.
#[derive(Clone, Copy)]
pub(super) struct EarlyStart {
    reading: DeviceTime,
    /// The reading on the host's clock, unless the clock had not been sampled yet.
    estimate: Option<Estimate>,
}

/// What resolving needs to know beyond the probe.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    pub bounds: Bounds,
    pub early_start: Option<EarlyStart>,
    /// The reading of the previous entry's end marker, if that marker was read.
    pub previous_end: Option<DeviceTime>,
}

/// The times of finished work.
pub(super) struct Resolved {
    pub start: Nanos,
    pub end: Floor,
    /// The reading of the end marker, which the next work may share as its start.
    pub end_reading: Option<DeviceTime>,
    /// For a graph's launch: the interval of each node, if those are wanted.
    pub nodes: Vec<Interval>,
    /// What the host did to an interval between markers. `None` if activity records gave the interval.
    pub accuracy: Option<Accuracy>,
}

/// Two readings of the device's clock, and what lies between them.
struct Readings {
    start: DeviceTime,
    /// `None` for an instant.
    end: Option<DeviceTime>,
    early_estimate: Option<Estimate>,
    enclosed: Enclosed,
}

/// What trimming needs to know of the work between two markers.
#[derive(Clone, Copy)]
struct Enclosed {
    content: Content,
    shares_start: bool,
    submit: Nanos,
    /// When the work's last driver call returned.
    calls_returned: HostTime,
    calls: CallTimes,
}

impl Enclosed {
    fn by<D: Driver>(probe: &Probe<D>, bounds: &Bounds) -> Self {
        Self {
            content: probe.content,
            shares_start: probe.shares_start(),
            submit: bounds.submit,
            calls_returned: probe.calls_returned,
            calls: probe.calls,
        }
    }
}

impl<D: Driver> DeviceTiming<D> {
    /// The times of work that has finished.
    pub(super) fn resolve(&self, probe: &Probe<D>, around: &Surroundings) -> Result<Resolved> {
        let bounds = around.bounds;
        let Some(end_marker) = &probe.end else { return Ok(widest_interval(&bounds)) };
        let start = match known_start(probe, around) {
            Some(reading) => reading,
            None => self.device_time(probe.start_marker().unwrap_or(end_marker))?,
        };
        let end = match &probe.start {
            Start::None => None,
            // The one marker is resolved as an instant, and the entry takes only the end from that.
            Start::Earlier(_) => None,
            Start::Own(marker) => Some(self.device_time_after(marker, start, end_marker)?),
            // Measured from a base event, or rounding would add up along a chain of shared markers.
            Start::Shared(_) => Some(self.device_time(end_marker)?),
        };
        let readings = Readings {
            start,
            end,
            early_estimate: around.early_start.and_then(|early| early.estimate),
            enclosed: Enclosed::by(probe, &bounds),
        };
        let nodes = match &probe.nodes {
            Some(nodes) => self.resolve_nodes(nodes, bounds)?,
            None => Vec::new(),
        };
        let end_reading = end.or(Some(start));
        if let Some(Placed { start, end, .. }) = self.interval_by_records(probe, end, bounds) {
            return Ok(Resolved { start, end, end_reading, nodes, accuracy: None });
        }
        let (placed, accuracy) = self.interval(&readings, bounds);
        Ok(Resolved {
            start: placed.start,
            end: placed.end,
            end_reading,
            nodes,
            accuracy: Some(accuracy),
        })
    }

    /// The start of work that is still running. Returns the time to hand out, and the reading to
    /// keep for when the work is resolved.
    pub(super) fn resolve_start(
        &self,
        probe: &Probe<D>,
        around: &Surroundings,
    ) -> Result<Option<(Nanos, EarlyStart)>> {
        let Some(marker) = probe.first_marker() else { return Ok(None) };
        let reading = match known_start(probe, around) {
            Some(reading) => reading,
            None => self.device_time(marker)?,
        };
        // That the work was seen unfinished says nothing about its start.
        let bounds = Bounds { seen_pending: 0, ..around.bounds };
        let [estimate] = self.clock.map([reading], &bounds);
        let estimate = surer(estimate, around.early_start.and_then(|early| early.estimate));
        let trim = self.trim(Enclosed::by(probe, &bounds), estimate.host, Nanos::MAX);
        let trimmed = Estimate { host: estimate.host + trim.from_start, ..estimate };
        let start = place(trimmed, trimmed, &bounds).start;
        let estimate = self.clock.is_sampled().then_some(estimate);
        Ok(Some((start, EarlyStart { reading, estimate })))
    }

    /// The queued time from a marker on the profiling stream, for work that started at `start`.
    pub(super) fn resolve_queued(
        &self,
        probe: &Probe<D>,
        bounds: &Bounds,
        start: Nanos,
    ) -> Result<Option<Nanos>> {
        let Some(marker) = &probe.queued else { return Ok(None) };
        if !self.driver.marker_done(marker)? {
            // The profiling stream is held up. The work was queued before it started in any case.
            return Ok(Some(start));
        }
        let [queued] = self.clock.map([self.device_time(marker)?], bounds);
        Ok(Some(queued.host.min(start).max(1)))
    }

    /// The intervals of a graph's nodes, within the bounds of their launch.
    fn resolve_nodes(&self, nodes: &NodeProbe<D>, launch: Bounds) -> Result<Vec<Interval>> {
        let Some(timed_nodes) = nodes.wanted_nodes() else { return Ok(Vec::new()) };
        let times = nodes.markers().iter().map(|marker| self.device_time(marker));
        let times = times.collect::<Result<Vec<_>>>()?;
        let bounds = Bounds { seen_pending: 0, fixed_start: None, ..launch };
        let mut intervals = Vec::with_capacity(timed_nodes.len());
        for node in timed_nodes {
            let enclosed = Enclosed {
                content: node.content,
                shares_start: false,
                submit: bounds.submit,
                calls_returned: HostTime::default(),
                calls: CallTimes::default(),
            };
            let readings = Readings {
                start: times[node.start],
                end: Some(times[node.end]),
                early_estimate: None,
                enclosed,
            };
            let (placed, _) = self.interval(&readings, bounds);
            intervals.push(placed.interval());
        }
        Ok(intervals)
    }

    /// The interval that the work's activity records give, if it is to have that and they give one.
    fn interval_by_records(
        &self,
        probe: &Probe<D>,
        end_marker: Option<DeviceTime>,
        bounds: Bounds,
    ) -> Option<Placed> {
        // A start that was handed out is the marker's, and the record's end does not go with that.
        let records = probe.records.as_ref().filter(|_| bounds.fixed_start.is_none())?;
        let [mut end_by_marker] = self.clock.map([end_marker?], &bounds);
        if let Some(calibration) = self.calibration() {
            end_by_marker.host -= calibration.trim(0, Nanos::MAX).from_end;
        }
        let [start, end] = records.estimate(end_by_marker, &bounds)?;
        let placed = place(start, end, &bounds);
        self.clock.count_correction(&placed);
        Some(placed)
    }

    /// Maps, trims and places a pair of readings, and judges whether the host has stretched them.
    fn interval(&self, readings: &Readings, bounds: Bounds) -> (Placed, Accuracy) {
        let end_reading = readings.end.unwrap_or(readings.start);
        let [start, end] = self.clock.map([readings.start, end_reading], &bounds);
        let mut start = surer(start, readings.early_estimate);
        let mut end = if readings.end.is_some() { end } else { start };

        let work = readings.enclosed;
        let raw = RawInterval {
            content: work.content,
            start: start.host.max(work.submit),
            end: end.host,
            calls_returned: nanos(work.calls_returned),
            calls: work.calls,
        };
        let trim = self.trim(work, start.host, end.host - start.host);
        start.host += trim.from_start;
        end.host -= trim.from_end;

        let placed = place(start, end, &bounds);
        self.clock.count_correction(&placed);
        (placed, raw.accuracy(self.calibration()))
    }

    /// How much of each end of the interval between two markers is not the work's own.
    fn trim(&self, work: Enclosed, start: Nanos, length: Nanos) -> Trim {
        let calibration = self.calibration();
        let is_one_call = matches!(work.content, Content::OneKernel | Content::OneCopy);
        let launch_latency_is_known = calibration.is_some() && is_one_call;

        // With a shared start marker, the stream may have run dry just before the work came. For a
        // calibrated kernel or copy that gap is part of the idle time below.
        let mut gap = 0;
        if work.shares_start && !launch_latency_is_known {
            gap = (work.submit - start).clamp(0, MAX_MARKER_LATENCY);
        }
        let Some(calibration) = calibration else { return Trim { from_start: gap, from_end: 0 } };

        // The work's own start marker was recorded after its submit time, whatever the clock's
        // estimate says.
        let marker = if work.shares_start { start } else { start.max(work.submit) };
        let idle = nanos(work.calls.departure) + calibration.launch_latency - marker;
        let trim = match work.content {
            Content::OneKernel => calibration.trim(idle, length),
            Content::OneCopy => calibration.trim_copy(idle, length),
            Content::Copies => calibration.trim_copy(0, length - gap),
            Content::DeviceWork => calibration.trim(0, length - gap),
            Content::Nothing | Content::HostCode | Content::Other => {
                Trim { from_start: 0, from_end: 0 }
            }
        };
        Trim { from_start: gap + trim.from_start, ..trim }
    }
}

/// The reading of a probe's first marker, if it has been taken already.
fn known_start<D: Driver>(probe: &Probe<D>, around: &Surroundings) -> Option<DeviceTime> {
    match around.early_start {
        Some(early) => Some(early.reading),
        None if probe.shares_start() => around.previous_end,
        None => None,
    }
}

/// The less uncertain of a start's estimate now and its estimate while the work ran.
fn surer(now: Estimate, early: Option<Estimate>) -> Estimate {
    match early {
        Some(early) if early.uncertainty < now.uncertainty => early,
        _ => now,
    }
}

/// The times of work without an end marker: all the time in which it can have run.
fn widest_interval(bounds: &Bounds) -> Resolved {
    let start = bounds.fixed_start.unwrap_or(bounds.earliest_start());
    let end = bounds.seen_done.max(start);
    let end = Floor { host: end, uncertainty: end - start, shift: 0 };
    Resolved {
        start,
        end,
        end_reading: None,
        nodes: Vec::new(),
        accuracy: Some(Accuracy::IncludesHostTime),
    }
}
