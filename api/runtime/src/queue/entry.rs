//! One command on a timeline: what its event shares, and what only the timeline keeps.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, MarkerKind, Result};

use super::Timeline;
use crate::Device;
use crate::clock::{
    Between, Bounds, DeviceTime, Estimate, Floor, MAX_MARKER_LATENCY, nanos, place,
};
use crate::spares::{Marker, Reached};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use crate::trace::Note;

/// A command's times, in the order in which they become known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stamp {
    Queued,
    Submit,
    Start,
    End,
}

/// The part of a command that its event, and the commands that wait for it, refer to.
pub(crate) struct Record<D: Driver> {
    pub timeline: Arc<Timeline<D>>,
    /// Its place on the timeline, from 1.
    pub number: u64,
    /// Whether its event was made with times.
    pub is_profiled: bool,
    /// Whether anyone can still ask for its times.
    pub wanted: AtomicBool,
    /// Zero until known, then never changed.
    stamps: [AtomicU64; 4],
    /// Once it is settled: the latest time handed out for it or for anything it waited for.
    floor: [AtomicI64; 3],
}

impl<D: Driver> Record<D> {
    pub fn new(timeline: Arc<Timeline<D>>, number: u64, wanted: bool) -> Self {
        let (is_profiled, (stamps, floor)) = (wanted, Default::default());
        Self { timeline, number, is_profiled, wanted: wanted.into(), stamps, floor }
    }

    /// Makes a record that nobody refers to any more stand for a new command of its timeline.
    pub fn renew(&mut self, number: u64, wanted: bool) {
        (self.number, self.wanted, self.stamps) = (number, wanted.into(), Default::default());
        self.is_profiled = wanted;
    }

    pub fn stamp(&self, stamp: Stamp) -> Option<HostTime> {
        Some(HostTime(self.stamps[stamp as usize].load(Acquire))).filter(|time| time.0 != 0)
    }

    pub fn set_stamp(&self, stamp: Stamp, nanos: i64) {
        self.stamps[stamp as usize].store(nanos as u64, Release);
    }

    pub fn is_finished(&self) -> bool {
        self.number <= self.timeline.finished()
    }

    pub fn is_settled(&self) -> bool {
        self.number <= self.timeline.settled()
    }

    /// Valid after [`is_settled`](Self::is_settled), which also orders this load after the store.
    pub fn floor(&self) -> Floor {
        let [host, doubt, shift] = self.floor.each_ref().map(|field| field.load(Relaxed));
        Floor { host, doubt, shift }
    }

    pub fn set_floor(&self, Floor { host, doubt, shift }: Floor) {
        self.floor
            .iter()
            .zip([host, doubt, shift])
            .for_each(|(it, value)| it.store(value, Relaxed));
    }
}

/// The markers of a command. They are given back as soon as nothing needs them.
pub(crate) struct Markers<D: Driver> {
    /// On the profiling stream, for `QueuedTime::Stream`.
    pub queued: Option<Marker<D>>,
    /// A timed command that does no work has none: it starts when it ends.
    pub start: Option<Marker<D>>,
    /// Whether that is the end marker of the command before.
    pub shares_start: bool,
    pub end: Marker<D>,
    pub end_kind: MarkerKind,
}

impl<D: Driver> Markers<D> {
    pub fn first(&self) -> &Marker<D> {
        self.start.as_ref().unwrap_or(&self.end)
    }
}

/// What is known at submission of a command that is timed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    pub queued: HostTime,
    pub submit: HostTime,
    /// Whether that is for its event.
    pub is_profiled: bool,
    /// If it is for the trace.
    pub note: Option<Note>,
    pub between: Between,
}

/// A command that is not settled yet.
pub(crate) struct Entry<D: Driver> {
    pub record: Arc<Record<D>>,
    pub markers: Option<Markers<D>>,
    /// Commands of other timelines that it, or a command before it without an entry, waited for.
    pub waits: Vec<Arc<Record<D>>>,
    pub submit: HostTime,
    /// Whether it has a note for the trace.
    pub is_traced: bool,
    pub between: Between,
    /// When the host last saw it unfinished, and when it first saw it finished.
    pub pending: HostTime,
    pub ceiling: Option<HostTime>,
    /// The start marker's reading, if that was taken while the command still ran.
    /// With it is its estimate then, unless that was a guess.
    pub started: Option<(DeviceTime, Option<Estimate>)>,
}

/// What a settled command leaves to the next on its timeline.
#[derive(Clone, Copy, Default)]
pub(crate) struct Legacy {
    pub floor: Floor,
    /// Its end marker's reading, if that was taken.
    ended: Option<DeviceTime>,
}

impl<D: Driver> Entry<D> {
    pub fn is_wanted(&self) -> bool {
        self.is_traced || self.record.wanted.load(Relaxed)
    }

    /// Gives up the markers of a finished command.
    #[inline(always)]
    pub fn release_markers(&mut self, device: &Device<D>, reached: &mut Reached<D>) {
        let Some(Markers { queued, start, shares_start, end, end_kind }) = self.markers.take()
        else {
            return;
        };
        if let Some(queued) = queued.filter(|it| device.driver.marker_done(it).unwrap_or(false)) {
            reached.push((MarkerKind::Time, queued));
        }
        if let Some(start) = start {
            reached.push((if shares_start { end_kind } else { MarkerKind::Time }, start));
        }
        reached.push((end_kind, end));
    }

    /// Reads the start of a command that is running, while the base events and samples of that
    /// time are kept. With `publish` it is also fixed. All before the command is settled.
    pub fn read_start(&mut self, device: &Device<D>, before: Legacy, publish: bool) -> Result<()> {
        let Some(markers) = &self.markers else { return Ok(()) };
        let bounds = Bounds { pending: 0, ..self.bounds(device, before.floor) };
        let time = self.start_time(device, markers, before)?;
        let [start] = device.clock.map([time], bounds);
        let start = self.best_start(start);
        if publish && self.record.stamp(Stamp::Start).is_none() {
            let start = Estimate {
                host: start.host + self.trim(device, markers, start.host, i64::MAX).0,
                ..start
            };
            self.publish_start(device, markers, bounds, place(start, start, bounds).start)?;
        }
        self.started = Some((time, device.clock.is_sampled().then_some(start)));
        Ok(())
    }

    /// Fixes the times of a finished command if they are `wanted`. All before it is settled.
    #[inline(always)]
    pub fn settle(&mut self, device: &Device<D>, before: Legacy, wanted: bool) -> Result<Legacy> {
        let mut bounds = self.bounds(device, before.floor);
        let fixed_start = self.record.stamp(Stamp::Start).map(nanos);
        let mut legacy = Legacy { floor: bounds.floor, ended: None };
        legacy.floor.host = legacy.floor.host.max(fixed_start.unwrap_or(0));
        if let Some(markers) = self.markers.as_ref().filter(|_| wanted) {
            let started = self.start_time(device, markers, before)?;
            let ended = match &markers.start {
                None => started,
                // From the base event, or rounding would add up along a chain of these.
                Some(_) if markers.shares_start => device.elapsed_time(&markers.end)?,
                Some(start) => device.end_time(start, started, &markers.end)?,
            };
            let [start, end] = device.clock.map([started, ended], bounds);
            let mut start = self.best_start(start);
            let mut end = if markers.start.is_some() { end } else { start };
            let (late, early) = self.trim(device, markers, start.host, end.host - start.host);
            (start.host, end.host) = (start.host + late, end.host - early);
            bounds.fixed_start = fixed_start;
            let placed = place(start, end, bounds);
            if fixed_start.is_none() {
                self.publish_start(device, markers, bounds, placed.start)?;
            }
            self.record.set_stamp(Stamp::End, placed.end.host);
            device.clock.count(&placed);
            legacy = Legacy { floor: placed.end, ended: Some(ended) };
        }
        self.record.set_floor(legacy.floor);
        Ok(legacy)
    }

    fn start_time(
        &self,
        device: &Device<D>,
        markers: &Markers<D>,
        before: Legacy,
    ) -> Result<DeviceTime> {
        let known =
            self.started.map(|(time, _)| time).or(before.ended.filter(|_| markers.shares_start));
        known.map_or_else(|| device.elapsed_time(markers.first()), Ok)
    }

    /// The surer of the start's estimate now and the one from while the command ran.
    fn best_start(&self, now: Estimate) -> Estimate {
        self.started
            .and_then(|(_, start)| start)
            .filter(|start| start.doubt < now.doubt)
            .unwrap_or(now)
    }

    /// How much of each end of the interval between its markers is not the command's own.
    fn trim(
        &self,
        device: &Device<D>,
        markers: &Markers<D>,
        start: i64,
        length: i64,
    ) -> (i64, i64) {
        let (submit, calibration) = (nanos(self.submit), device.clock.calibration());
        let is_measured = matches!(self.between, Between::Kernel(_));
        // If the stream ran dry just before this command came, that gap is not its own.
        let gap = if markers.shares_start && !is_measured {
            (submit - start).clamp(0, MAX_MARKER_LATENCY)
        } else {
            0
        };
        let recorded = if markers.shares_start { 0 } else { submit };
        let (late, early) =
            calibration.map_or((0, 0), |it| it.trim(self.between, start, length - gap, recorded));
        (gap + late, early)
    }

    #[inline(always)]
    fn bounds(&self, device: &Device<D>, previous: Floor) -> Bounds {
        let ceiling = self.ceiling.unwrap_or_else(|| device.now());
        let floor = self.waits.iter().map(|record| record.floor()).fold(previous, Floor::max);
        let [submit, pending, ceiling] = [self.submit, self.pending, ceiling].map(nanos);
        Bounds { submit, floor, pending, ceiling, fixed_start: None }
    }

    fn publish_start(
        &self,
        device: &Device<D>,
        markers: &Markers<D>,
        bounds: Bounds,
        start: i64,
    ) -> Result<()> {
        if let Some(marker) = &markers.queued {
            // A marker that is still held up is later than the start, which bounds it.
            let mut queued = start;
            if device.driver.marker_done(marker)? {
                let [estimate] = device.clock.map([device.elapsed_time(marker)?], bounds);
                queued = estimate.host.min(start).max(1);
            }
            self.record.set_stamp(Stamp::Queued, queued);
            self.record.set_stamp(Stamp::Submit, queued.max(bounds.submit));
        }
        self.record.set_stamp(Stamp::Start, start);
        Ok(())
    }
}
