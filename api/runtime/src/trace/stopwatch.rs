//! Work that the tracer times with markers of its own, apart from any event.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime, MarkerKind, Result};
use urtick_trace::record::{Command, Interval, Place, Track, WaitKind, Work};

use super::nodes::Lap;
use super::{Batcher, Blocked, Note, thread_id};
use crate::Device;
use crate::clock::{Between, Bounds, ProfilingStream, nanos, place};
use crate::queue::Timeline;
use crate::spares::Marker;
use crate::sync::Mutex;

/// Its markers on one stream.
pub(super) struct Part<D: Driver> {
    pub place: Place,
    pub start: Marker<D>,
    /// There is none yet, or none after the stream's latest work.
    pub end: Option<Marker<D>>,
}

/// It counts as unread until it is written.
pub(crate) struct Stopwatch<D: Driver> {
    pub(super) note: Note,
    pub(super) began: HostTime,
    pub(super) parts: SmallVec<[Part<D>; 1]>,
    pub lap: Option<Lap<D>>,
}

impl<D: Driver> Stopwatch<D> {
    /// Records the first marker, if the tracer takes the work on. Nothing that fails here fails that.
    pub fn start(device: &Device<D>, stream: &D::Stream, place: Place, work: Work) -> Option<Self> {
        let (tracer, began) = (&device.trace.as_ref()?.tracer, device.now());
        let note = tracer.admit(began).then(|| Note { call: tracer.begin_call(began), work })?;
        let start = device.record(stream, MarkerKind::Time).inspect_err(|_| tracer.lose()).ok()?;
        Some(Self { note, began, parts: [Part { place, start, end: None }].into(), lap: None })
    }

    /// Ends the call that started it. It goes on only if that call has `succeeded`.
    pub fn submitted(
        mut self,
        device: &Device<D>,
        stream: &D::Stream,
        succeeded: bool,
    ) -> Option<Self> {
        let tracer = &device.trace.as_ref()?.tracer;
        if !succeeded {
            self.withdraw(device);
            return None;
        }
        self.parts[0].end =
            Some(device.record(stream, MarkerKind::Time).inspect_err(|_| tracer.lose()).ok()?);
        self.end_call(device);
        Some(self)
    }

    pub(super) fn end_call(&mut self, device: &Device<D>) {
        device.trace.iter().for_each(|it| it.tracer.end_call(&mut self.note.call, device.now()));
    }

    /// For work that was refused.
    pub(super) fn withdraw(self, device: &Device<D>) {
        device.trace.iter().for_each(|it| it.tracer.withdraw());
    }

    fn is_done(&self, device: &Device<D>) -> Result<bool> {
        let mut ends = self.parts.iter().filter_map(|part| part.end.as_ref());
        ends.try_fold(true, |done, end| Ok(done && device.driver.marker_done(end)?))
    }

    /// Reads and writes one that is done.
    fn write(self, device: &Device<D>) -> Result<()> {
        let bounds =
            Bounds { submit: nanos(self.began), ceiling: nanos(device.now()), ..Bounds::default() };
        let (mut ran, mut reached) = (SmallVec::new(), Vec::new());
        for Part { place: at, start, end } in self.parts {
            let Some(end) = end else { continue };
            let started = device.elapsed_time(&start)?;
            let [mut first, mut last] =
                device.clock.map([started, device.end_time(&start, started, &end)?], bounds);
            (first.host, last.host) = trimmed(device, self.note.work, first.host, last.host);
            let placed = place(first, last, bounds);
            device.clock.count(&placed);
            ran.push((at, interval((placed.start, placed.end.host))));
            reached.extend([start, end].map(|marker| (MarkerKind::Time, marker)));
        }
        device.spares.return_markers(&mut reached);
        let nodes = self.lap.map_or(Ok(Vec::new()), |lap| lap.read(bounds))?;
        let Note { call, work } = self.note;
        if let Some(trace) = &device.trace {
            trace.tracer.write(Command { call, work, ran, nodes });
        }
        Ok(())
    }
}

/// Two markers' times, without their own share.
pub(super) fn trimmed<D: Driver>(
    device: &Device<D>,
    work: Work,
    start: i64,
    end: i64,
) -> (i64, i64) {
    let between = if matches!(work, Work::Native | Work::Batch(_)) {
        Between::Unknown
    } else {
        Between::Work
    };
    let (late, early) =
        device.clock.calibration().map_or((0, 0), |it| it.trim(between, start, end - start, 0));
    (start + late, end - early)
}

pub(super) fn interval((start, end): (i64, i64)) -> Interval {
    Interval { start: start as u64, length: (end - start).max(0) as u64 }
}

/// A stream's part in a trace.
pub(crate) struct StreamTrace<D: Driver> {
    pub track: Track,
    /// The queue's, in a coarse trace.
    pub batcher: Option<Arc<Batcher<D>>>,
    running: Mutex<VecDeque<Stopwatch<D>>>,
    /// Each with the number of its launch.
    untraced: Mutex<VecDeque<(u64, Lap<D>)>>,
    /// Held while a stopwatch is out of `running`, so that a queue that closes misses none.
    reading: Mutex<()>,
}

impl<D: Driver> StreamTrace<D> {
    pub fn new(track: Track, batcher: Option<Arc<Batcher<D>>>) -> Self {
        let (running, untraced, reading) = Default::default();
        Self { track, batcher, running, untraced, reading }
    }

    pub fn is_busy(&self) -> bool {
        self.batcher.as_ref().is_some_and(|it| it.is_open())
            || !self.running.lock().is_empty()
            || !self.untraced.lock().is_empty()
    }
}

impl<D: Driver> Timeline<D> {
    pub fn place(&self, number: u64) -> Option<Place> {
        Some(Place { track: self.trace.as_ref()?.track, number })
    }

    /// Where a stopwatch that is started now belongs.
    pub fn next_place(&self) -> Place {
        self.place(self.count() + 1).unwrap_or_default()
    }

    /// What a wait for the whole stream is for. This ends the queue's batch.
    pub fn last_place(&self) -> Option<Place> {
        self.end_batch();
        // A batch has the number of the first command after its start, though there may be none.
        self.place(self.count() + u64::from(self.trace.as_ref()?.batcher.is_some()))
    }

    #[inline]
    pub fn end_batch(&self) {
        self.trace.iter().flat_map(|it| &it.batcher).for_each(|it| it.close());
    }

    /// Keeps the markers of a launch that is not traced until it is done.
    pub fn keep_lap(self: &Arc<Self>, lap: Lap<D>, number: u64) {
        let Some(trace) = &self.trace else { return };
        let mut untraced = trace.untraced.lock();
        untraced.pop_back_if(|it| it.1.shares_with(&lap)).into_iter().for_each(|it| it.1.release());
        untraced.push_back((number, lap));
        drop(untraced);
        self.attend();
    }

    /// Has the keeper read a stopwatch once it is done.
    pub fn keep(self: &Arc<Self>, stopwatch: Stopwatch<D>) {
        let Some(trace) = &self.trace else { return };
        // If there is no stream for samples, the times are placed as when that is blocked.
        let _ = self.profiling.get();
        trace.running.lock().push_back(stopwatch);
        self.attend();
    }

    /// Writes the stopwatches that are done. One that fails stays counted as unread.
    pub fn tend_trace(&self) {
        let (Some(own), Some(trace)) = (&self.trace, &self.device.trace) else { return };
        if let Some(batcher) = &own.batcher {
            batcher.tend(&self.device, trace.tracer.is_closing());
        }
        let finished = || own.untraced.lock().pop_front_if(|it| it.0 <= self.finished());
        std::iter::from_fn(finished)
            .filter(|it| self.check(it.0).is_ok())
            .for_each(|it| it.1.release());
        let (_only_reader, count) = (own.reading.lock(), own.running.lock().len());
        // Those that come meanwhile wait for the next look, or other streams would get none.
        for first in (0..count).map_while(|_| own.running.lock().pop_front()) {
            match first.is_done(&self.device) {
                Ok(true) => {
                    self.profiling.sample_if_due();
                    let _ = first.write(&self.device);
                }
                Ok(false) => {
                    own.running.lock().push_front(first);
                    break;
                }
                Err(_) => {}
            }
        }
        trace.write_health(&self.device);
    }
}

impl<D: Driver> Device<D> {
    /// Does work on a stream of no queue and waits for it, with both in the trace if there is one.
    pub(crate) fn run_traced(
        self: &Arc<Self>,
        stream: &D::Stream,
        describe: impl FnOnce() -> Option<Work>,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some((trace, what)) = self.trace.as_ref().and_then(|it| Some((it, describe()?))) else {
            return work();
        };
        let place =
            Place { track: Track { device: trace.id, queue: 0, lane: thread_id() }, number: 0 };
        let blocked = Blocked::begin(self, WaitKind::Copy, || [place]);
        let stopwatch = Stopwatch::start(self, stream, place, what);
        let issued = work();
        let stopwatch = stopwatch.and_then(|it| it.submitted(self, stream, issued.is_ok()));
        self.driver.synchronize_stream(stream)?;
        drop(blocked);
        if let Some(stopwatch) = stopwatch {
            let profiling = ProfilingStream::new(Arc::clone(self));
            let _ = profiling.get().map(|_| profiling.sample_if_due());
            let _ = stopwatch.write(self);
            trace.write_health(self);
        }
        issued
    }
}
