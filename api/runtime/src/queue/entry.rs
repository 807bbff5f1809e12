//! One command on a timeline: what its event shares, and what only the timeline keeps.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use urtick_driver::{Driver, HostTime, MarkerKind, Result};

use super::Timeline;
use crate::Device;
use crate::clock::{Bounds, DeviceTime, Estimate, Floor, nanos, place};
use crate::pool::Marker;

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
    /// Whether anyone can still ask for its times.
    pub wanted: AtomicBool,
    /// Zero until known, then never changed.
    stamps: [AtomicU64; 4],
    /// Once it is settled: the latest time handed out for it or for anything it waited for.
    floor: [AtomicI64; 3],
}

impl<D: Driver> Record<D> {
    pub fn new(timeline: Arc<Timeline<D>>, number: u64, wanted: bool) -> Self {
        let wanted = AtomicBool::new(wanted);
        Self { timeline, number, wanted, stamps: Default::default(), floor: Default::default() }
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
    pub end: Marker<D>,
    pub end_kind: MarkerKind,
}

impl<D: Driver> Markers<D> {
    pub fn first(&self) -> &Marker<D> {
        self.start.as_ref().unwrap_or(&self.end)
    }
}

/// A command that is not settled yet.
pub(crate) struct Entry<D: Driver> {
    pub record: Arc<Record<D>>,
    pub markers: Option<Markers<D>>,
    /// Commands of other timelines that it, or a command before it without an entry, waited for.
    pub waits: Vec<Arc<Record<D>>>,
    pub submit: HostTime,
    /// When the host saw it finished.
    pub ceiling: Option<HostTime>,
    /// The start marker's reading, if that was needed while the command still ran.
    pub started: Option<(DeviceTime, Estimate)>,
}

impl<D: Driver> Entry<D> {
    pub fn is_wanted(&self) -> bool {
        self.record.wanted.load(Relaxed)
    }

    /// Gives the markers of a finished command back.
    pub fn release_markers(&mut self, device: &Device<D>) {
        let Some(Markers { queued, start, end, end_kind }) = self.markers.take() else { return };
        let queued = queued.filter(|marker| device.driver.marker_done(marker).unwrap_or(false));
        for marker in queued.into_iter().chain(start) {
            device.pool.return_marker(MarkerKind::Time, marker);
        }
        device.pool.return_marker(end_kind, end);
    }

    /// Reads and fixes the start of a command that is running. All before it is settled, the
    /// timeline's last command with the floor `previous`.
    pub fn fix_start(&mut self, device: &Device<D>, previous: Floor) -> Result<()> {
        let Some(markers) = self.markers.as_ref().filter(|_| self.started.is_none()) else {
            return Ok(());
        };
        let bounds = self.bounds(device, previous);
        let time = device.elapsed_time(markers.first())?;
        let [start] = device.clock.map([time], bounds);
        self.publish_start(device, markers, bounds, place(start, start, bounds).start)?;
        self.started = Some((time, start));
        Ok(())
    }

    /// Fixes the times of a finished command if they are `wanted`, and returns its floor. All
    /// before it is settled, as for [`fix_start`](Self::fix_start).
    pub fn settle(&mut self, device: &Device<D>, previous: Floor, wanted: bool) -> Result<Floor> {
        let bounds = self.bounds(device, previous);
        let fixed_start = self.record.stamp(Stamp::Start).map(nanos);
        let mut floor = bounds.floor;
        if let Some(markers) = self.markers.as_ref().filter(|_| wanted) {
            let started = match self.started {
                Some((time, _)) => time,
                None => device.elapsed_time(markers.first())?,
            };
            let ended = match &markers.start {
                Some(start) => device.end_time(start, started, &markers.end)?,
                None => started,
            };
            let [start, end] = device.clock.map([started, ended], bounds);
            let start = self.started.map_or(start, |(_, start)| start);
            let placed = place(start, if markers.start.is_some() { end } else { start }, bounds);
            if fixed_start.is_none() {
                self.publish_start(device, markers, bounds, placed.start)?;
            }
            device.clock.count(&placed);
            floor = placed.end;
        }
        floor.host = floor.host.max(fixed_start.unwrap_or(0));
        if wanted {
            self.record.set_stamp(Stamp::End, floor.host);
        }
        self.record.set_floor(floor);
        self.release_markers(device);
        Ok(floor)
    }

    fn bounds(&self, device: &Device<D>, previous: Floor) -> Bounds {
        let ceiling = self.ceiling.unwrap_or_else(|| device.now());
        let floor = self.waits.iter().map(|record| record.floor()).fold(previous, Floor::max);
        Bounds { submit: nanos(self.submit), floor, ceiling: nanos(ceiling) }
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
