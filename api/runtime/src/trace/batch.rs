//! Times a queue's commands between two synchronisations as one span.
//!
//! A marker after every command would cost what a fine trace does. But one that is recorded only at
//! the synchronisation is late if the device has finished long before. So a marker is also put
//! after a command that comes alone, and by the keeper when the queue has fallen quiet. On a stream
//! that the application has, every command gets one: later it may hold other work, or be captured.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime, MarkerKind, Result};
use urtick_trace::record::Work;

use super::stopwatch::Part;
use super::{Stopwatch, TICK};
use crate::Device;
use crate::queue::Lane;
use crate::sync::atomic::{AtomicBool, Ordering::SeqCst};
use crate::sync::{Mutex, MutexGuard};

/// A command gets a marker if none has for this long.
const SPARSE: Duration = Duration::from_micros(250);
/// A batch ends after this long in any case, so that a program that is killed loses little.
const LONGEST: Duration = Duration::from_millis(150);

pub(crate) struct Batcher<D: Driver> {
    batch: Mutex<Option<Batch<D>>>,
    is_open: AtomicBool,
    /// Taken before `batch` is tried, so that only a submission makes that fail.
    ending: Mutex<()>,
}

struct Batch<D: Driver> {
    stopwatch: Stopwatch<D>,
    /// The lane of each of its parts.
    lanes: SmallVec<[Arc<Lane<D>>; 4]>,
    commands: u64,
    submitted: HostTime,
    marked: HostTime,
}

impl<D: Driver> Batcher<D> {
    pub fn new() -> Self {
        Self { batch: Mutex::new(None), is_open: AtomicBool::new(false), ending: Mutex::new(()) }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Submits a command as part of the batch. `issue` is told whether a marker has been put before
    /// it, and the second result is whether one was after.
    #[inline]
    pub fn add<T>(
        &self,
        lane: &Arc<Lane<D>>,
        stream: &D::Stream,
        issue: impl FnOnce(bool) -> Result<T>,
    ) -> Result<(T, bool)> {
        let (device, mut open) = (&*lane.timeline.device, self.batch.lock());
        let now = device.now();
        if open.as_ref().is_some_and(|it| now - it.stopwatch.began > LONGEST) {
            self.end(&mut open);
        }
        let Some(batch) = open.as_mut() else { return self.open(open, lane, stream, issue) };
        let known = batch.lanes.iter().position(|it| Arc::ptr_eq(it, lane));
        let Some(index) = known.or_else(|| batch.join(lane, stream)) else {
            return Ok((issue(false)?, false));
        };
        let issued = issue(known.is_none())?;
        let is_alone = now - batch.marked > SPARSE || lane.is_exposed();
        batch.stopwatch.parts[index].end =
            is_alone.then(|| device.record(stream, MarkerKind::Time).ok()).flatten();
        (batch.commands, batch.submitted) = (batch.commands + 1, now);
        batch.marked = if is_alone { now } else { batch.marked };
        Ok((issued, is_alone))
    }

    fn open<T>(
        &self,
        mut open: MutexGuard<'_, Option<Batch<D>>>,
        lane: &Arc<Lane<D>>,
        stream: &D::Stream,
        issue: impl FnOnce(bool) -> Result<T>,
    ) -> Result<(T, bool)> {
        let timeline = &lane.timeline;
        let stopwatch =
            Stopwatch::start(&timeline.device, stream, timeline.next_place(), Work::Batch(0));
        let issued = issue(stopwatch.is_some());
        if let Some(stopwatch) =
            stopwatch.and_then(|it| it.submitted(&timeline.device, stream, issued.is_ok()))
        {
            let (lanes, now) = ([Arc::clone(lane)].into_iter().collect(), stopwatch.began);
            *open = Some(Batch { stopwatch, lanes, commands: 1, submitted: now, marked: now });
            self.is_open.store(true, SeqCst);
            let _ = timeline.profiling.get();
            timeline.attend();
        }
        Ok((issued?, open.is_some()))
    }

    /// Ends the batch, unless a submission is under way: a wait may not wait for that.
    pub fn close(&self) {
        let _only_one = self.ending.lock();
        if let Some(mut open) = self.batch.try_lock() {
            self.end(&mut open);
        }
    }

    /// Ends it once no submission is under way.
    pub fn close_surely(&self) {
        self.end(&mut self.batch.lock());
    }

    pub fn tend(&self, device: &Device<D>, is_exiting: bool) {
        let _only_one = self.ending.lock();
        let Some(mut open) = self.batch.try_lock() else { return };
        let (Some(batch), Some(trace), now) = (open.as_mut(), &device.trace, device.now()) else {
            return;
        };
        let is_over = now - batch.stopwatch.began > LONGEST || now >= trace.tracer.window.end;
        if is_exiting || is_over {
            self.end(&mut open);
        } else if now - batch.submitted > TICK / 8 {
            batch.mark();
        }
    }

    fn end(&self, open: &mut Option<Batch<D>>) {
        let Some(mut batch) = open.take() else { return };
        batch.mark();
        self.is_open.store(false, SeqCst);
        let Batch { mut stopwatch, lanes, commands, .. } = batch;
        stopwatch.note.work = Work::Batch(commands);
        if stopwatch.parts.iter().any(|part| part.end.is_some()) {
            lanes[0].timeline.keep(stopwatch);
        }
    }
}

impl<D: Driver> Batch<D> {
    fn join(&mut self, lane: &Arc<Lane<D>>, stream: &D::Stream) -> Option<usize> {
        let start = lane.timeline.device.record(stream, MarkerKind::Time).ok()?;
        self.stopwatch.parts.push(Part { place: lane.timeline.next_place(), start, end: None });
        self.lanes.push(Arc::clone(lane));
        Some(self.lanes.len() - 1)
    }

    /// Puts a marker after the latest work of each stream that has none there.
    fn mark(&mut self) {
        for (part, lane) in
            self.stopwatch.parts.iter_mut().zip(&self.lanes).filter(|(part, _)| part.end.is_none())
        {
            part.end = lane
                .stream()
                .and_then(|stream| lane.timeline.device.record(stream, MarkerKind::Time))
                .ok();
        }
    }
}
