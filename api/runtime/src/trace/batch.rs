//! Times a queue's commands between two synchronisations as one span.
//!
//! A marker after every command would cost what a fine trace does. But one that is recorded only at
//! the synchronisation is late if the device has finished long before. So a marker is also put
//! after a command that comes alone, and by the keeper when the queue has fallen quiet. On a stream
//! that the application has, every command gets one: later it may hold other work, or be captured.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime, MarkerKind};
use urtick_trace::record::Work;

use super::stopwatch::Part;
use super::{Stopwatch, TICK};
use crate::Device;
use crate::queue::Lane;
use crate::spares::Marker;
use crate::sync::atomic::{AtomicBool, Ordering::SeqCst};
use crate::sync::{Mutex, MutexGuard};

/// A command comes alone if the one before it was this long ago.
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
}

/// A command that is being submitted as part of a batch, which stays locked for that long.
pub(crate) struct Adding<'a, D: Driver> {
    open: MutexGuard<'a, Option<Batch<D>>>,
    part: usize,
    now: HostTime,
    /// Whether a marker has just been put before it.
    pub is_marked: bool,
}

impl<D: Driver> Batcher<D> {
    pub fn new() -> Self {
        Self { batch: Mutex::new(None), is_open: AtomicBool::new(false), ending: Mutex::new(()) }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// Makes the lane's next command part of the batch, unless the tracer does not take it on.
    #[inline]
    pub fn add(&self, lane: &Arc<Lane<D>>, stream: &D::Stream) -> Option<Adding<'_, D>> {
        let mut open = self.batch.lock();
        let now = lane.timeline.device.now();
        let batch = open.as_ref().filter(|it| !it.is_over(now));
        let known = batch.and_then(|it| it.lanes.iter().position(|it| Arc::ptr_eq(it, lane)));
        let part = known.or_else(|| self.join(&mut open, lane, stream, now))?;
        Some(Adding { open, part, now, is_marked: known.is_none() })
    }

    /// Starts a lane's part of the batch, and the batch itself if need be.
    #[cold]
    fn join(
        &self,
        open: &mut Option<Batch<D>>,
        lane: &Arc<Lane<D>>,
        stream: &D::Stream,
        now: HostTime,
    ) -> Option<usize> {
        let (timeline, place) = (&lane.timeline, lane.timeline.next_place());
        if let Some(batch) = open.as_mut().filter(|it| !it.is_over(now)) {
            let start = timeline.device.record(stream, MarkerKind::Time).ok()?;
            batch.stopwatch.parts.push(Part { place, start, end: None });
            batch.lanes.push(Arc::clone(lane));
            return Some(batch.lanes.len() - 1);
        }
        self.end(open);
        let stopwatch = Stopwatch::start(&timeline.device, stream, place, Work::Batch(0))?;
        let lanes = [Arc::clone(lane)].into_iter().collect();
        *open = Some(Batch { stopwatch, lanes, commands: 0, submitted: now });
        self.is_open.store(true, SeqCst);
        let _ = timeline.profiling.get();
        timeline.attend();
        Some(0)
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
        if is_exiting || batch.is_over(now) || now >= trace.tracer.window.end {
            self.end(&mut open);
        } else if now - batch.submitted > TICK / 8 {
            batch.mark();
        }
    }

    fn end(&self, open: &mut Option<Batch<D>>) {
        let Some(mut batch) = open.take() else { return };
        if batch.commands > 0 {
            batch.mark();
        }
        self.is_open.store(false, SeqCst);
        let Batch { mut stopwatch, lanes, commands, .. } = batch;
        stopwatch.note.work = Work::Batch(commands);
        if commands == 0 {
            stopwatch.withdraw(&lanes[0].timeline.device);
        } else if stopwatch.parts.iter().any(|part| part.end.is_some()) {
            lanes[0].timeline.keep(stopwatch);
        }
    }
}

impl<D: Driver> Adding<'_, D> {
    /// Counts the command, which is on its stream. Returns whether a marker has been put after it.
    #[inline]
    pub fn submitted(mut self) -> bool {
        let Some(batch) = self.open.as_mut() else { return false };
        let lane = &batch.lanes[self.part];
        let is_first = batch.commands == 0;
        let is_alone = is_first || self.now - batch.submitted > SPARSE || lane.is_exposed();
        batch.stopwatch.parts[self.part].end = is_alone.then(|| marker_on(lane)).flatten();
        if is_first {
            batch.stopwatch.end_call(&lane.timeline.device);
        }
        (batch.commands, batch.submitted) = (batch.commands + 1, self.now);
        is_alone
    }
}

fn marker_on<D: Driver>(lane: &Arc<Lane<D>>) -> Option<Marker<D>> {
    lane.stream().and_then(|it| lane.timeline.device.record(it, MarkerKind::Time)).ok()
}

impl<D: Driver> Batch<D> {
    /// Whether it takes no more commands. Without any, its first was refused.
    #[inline]
    fn is_over(&self, now: HostTime) -> bool {
        self.commands == 0 || now - self.stopwatch.began > LONGEST
    }

    /// Puts a marker after the latest work of each stream that has none there.
    fn mark(&mut self) {
        for (part, lane) in
            self.stopwatch.parts.iter_mut().zip(&self.lanes).filter(|(part, _)| part.end.is_none())
        {
            part.end = marker_on(lane);
        }
    }
}
