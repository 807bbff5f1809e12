//! The one handle through which work, waits and markers reach a stream.
//!
//! Because everything passes through here, the tail always knows what the last thing on its stream
//! is. In particular, each method that adds something forgets the reusable end marker by itself,
//! and first forgets or completes a deferred command.

mod enqueue;
mod records;

use std::sync::Arc;

use urtick_driver::{Address, Driver, Result, StreamKind};

use super::contention::NewWork;
use super::hold_up::UsualLaunch;
use super::plan::ReusableEnd;
use super::pool::MarkerStash;
use super::stream::Handle;
use super::timeline::Waits;
use super::{
    Content, Demand, EventRecords, Marker, Need, NodeProbe, QueuedSource, Stream, TimelinePoint,
};
use crate::sync::atomic::Ordering::Relaxed;
use records::KnownToActivity;

/// The end of a stream. A queue keeps the tails of its streams under its lock.
pub(crate) struct Tail<D: Driver> {
    stream: Arc<Stream<D>>,
    kind: StreamKind,
    /// The native stream, which is taken from the pool on first use.
    native: Option<Arc<D::Stream>>,
    last: LastOperations<D>,
    markers: MarkerStash<D>,
    /// What the activity timer knows of the stream. `None` until the stream first concerns it.
    activity: Option<KnownToActivity>,
    usual_launch: UsualLaunch,
    is_closed: bool,
}

/// What is known of the last things that were put on a stream.
struct LastOperations<D: Driver> {
    /// The entry whose end marker follows the stream's last work, or would if the work is deferred.
    /// `None` if that work has no marker, and will get none.
    work: Option<u64>,
    reusable_end: Option<ReusableEnd>,
    /// The entries of other timelines that the stream has waited for since its last marker.
    waits: Waits<D>,
}

/// A piece of work that is about to be put on a stream.
pub(crate) struct WorkSpec<D: Driver> {
    pub content: Content,
    pub demand: Demand,
    pub need: Need,
    /// How many parties will read the work's times. Each calls [`TimelinePoint::stop_reading`] if it loses
    /// interest, and work without readers is never measured.
    pub readers: u8,
    /// Whether the application is capturing the stream, so that the markers go into its graph.
    pub is_captured: bool,
    /// An earlier entry of this stream whose start is the work's start too.
    pub started_with: Option<Arc<TimelinePoint<D>>>,
    /// For a graph's launch: the markers inside the graph.
    pub nodes: Option<Box<NodeProbe<D>>>,
    /// The activity records that are to give the work's times.
    pub records: Option<Arc<EventRecords<D>>>,
}

impl<D: Driver> WorkSpec<D> {
    /// A marker with no work before it.
    pub fn marker_only(need: Need) -> Self {
        Self {
            content: Content::Nothing,
            demand: Demand::NONE,
            need,
            readers: u8::from(need.is_timed()),
            is_captured: false,
            started_with: None,
            nodes: None,
            records: None,
        }
    }
}

impl<D: Driver> Tail<D> {
    /// The tail of a stream that takes a native stream of this kind from the pool on first use.
    pub fn new(stream: Arc<Stream<D>>, kind: StreamKind) -> Self {
        let last = LastOperations { work: None, reusable_end: None, waits: Waits::new() };
        stream.timeline.timing.contention.add_stream(&stream);
        Self {
            stream,
            kind,
            native: None,
            last,
            markers: MarkerStash::new(),
            activity: None,
            usual_launch: UsualLaunch::default(),
            is_closed: false,
        }
    }

    /// Makes the stream use a native stream that the application created.
    pub fn adopt(&mut self, native: Arc<D::Stream>) {
        self.stream.timeline.timing.note_stream();
        *self.stream.handle.write() = Some(Handle::Adopted(Arc::clone(&native)));
        self.native = Some(native);
    }

    pub fn stream(&self) -> &Stream<D> {
        &self.stream
    }

    /// Forgets or completes the device's deferred command, before anything else goes on the stream.
    #[inline]
    pub fn end_deferral(&mut self) -> Result<()> {
        let timeline = &self.stream.timeline;
        timeline.end_deferral()?;
        self.last.work.take_if(|number| *number > timeline.count());
        Ok(())
    }

    /// Records a timed marker that is not a command of the queue. The caller is its one reader.
    pub fn mark_time(&mut self) -> Result<Option<Arc<TimelinePoint<D>>>> {
        self.end_deferral()?;
        let last_work = self.last.work;
        let spec = WorkSpec::marker_only(Need::Times(QueuedSource::Submit));
        let point = self.enqueue(spec, |_| Ok(()), |_, _| {});
        self.last.work = last_work;
        self.stream.timeline.postpone_reclaim();
        point
    }

    /// An entry that finishes when all work on the stream so far does. This records a marker if the
    /// last work has none. Returns `None` if that work is known to be finished.
    pub fn end_of_work(&mut self) -> Result<Option<Arc<TimelinePoint<D>>>> {
        self.end_deferral()?;
        match self.last.work {
            Some(number) if !self.stream.is_shared_with_application() => {
                Ok(self.stream.timeline.point(number))
            }
            _ => {
                let is_captured = self.stream.is_captured();
                let spec = WorkSpec { is_captured, ..WorkSpec::marker_only(Need::Completion) };
                self.enqueue(spec, |_| Ok(()), |_, _| {})
            }
        }
    }

    /// Makes later work on the stream wait for an entry of any timeline.
    pub fn wait_for(&mut self, awaited: &Arc<TimelinePoint<D>>) -> Result<()> {
        if awaited.is_on(&self.stream.timeline) {
            return Ok(());
        }
        // Finished work ended before now, and so before any later work is submitted.
        let Some(marker) = awaited.end_marker()? else { return Ok(()) };
        let covers_awaited = |waited: &Arc<TimelinePoint<D>>| {
            waited.is_on(&awaited.timeline) && waited.number >= awaited.number
        };
        if self.last.waits.iter().any(covers_awaited) {
            return Ok(());
        }
        self.wait_for_marker(&marker)?;
        let contention = &self.stream.timeline.timing.contention;
        contention.note_wait(&self.stream, self.next_number(), awaited);
        let waits = &mut self.last.waits;
        waits.retain(|waited| !waited.is_on(&awaited.timeline) && !waited.is_finished());
        waits.push(Arc::clone(awaited));
        Ok(())
    }

    /// Makes later work on the stream wait for a marker's latest recording.
    pub fn wait_for_marker(&mut self, marker: &Marker<D>) -> Result<()> {
        self.end_deferral()?;
        self.last.reusable_end = None;
        let native = native_stream(&mut self.native, &self.stream, self.kind)?;
        self.stream.timeline.timing.driver.enqueue_wait(native, marker)
    }

    /// Records a marker of the caller's, which gets no entry and takes nothing of the device.
    pub fn record_without_entry(&mut self, marker: &D::Marker) -> Result<()> {
        self.end_deferral()?;
        self.last.reusable_end = None;
        // A wait for the queue has to wait for the marker too, and no entry follows it.
        self.last.work = None;
        let native = native_stream(&mut self.native, &self.stream, self.kind)?;
        let timing = &self.stream.timeline.timing;
        timing.note_submission(Address::of(Arc::as_ptr(&self.stream)));
        timing.driver.record(native, marker)
    }

    /// Gives the application the stream for good.
    pub fn expose(&mut self) -> Result<Arc<D::Stream>> {
        self.end_deferral()?;
        let native = Arc::clone(native_stream(&mut self.native, &self.stream, self.kind)?);
        self.last.reusable_end = None;
        self.stream.is_exposed.store(true, Relaxed);
        drop(self.stream.query.lock());
        Ok(native)
    }

    /// Gives the application the stream until [`take_back`](Self::take_back).
    pub fn lend(&mut self) -> Result<Arc<D::Stream>> {
        self.end_deferral()?;
        let native = Arc::clone(native_stream(&mut self.native, &self.stream, self.kind)?);
        self.last.reusable_end = None;
        self.stream.timeline.progress.borrowers.fetch_add(1, Relaxed);
        drop(self.stream.query.lock());
        self.stream.timeline.timing.note_borrowed_stream();
        self.count_applications_work();
        Ok(native)
    }

    /// Ends a [`lend`](Self::lend). The stream now ends in work of the application's.
    pub fn take_back(&mut self) {
        self.last.work = None;
        self.count_applications_work();
        self.stream.timeline.timing.note_returned_stream();
        self.stream.timeline.progress.borrowers.fetch_sub(1, Relaxed);
        if self.is_closed {
            self.close();
        }
    }

    /// Counts whatever a native command's function puts on the stream, as taking the whole device.
    fn count_applications_work(&self) {
        let timeline = &self.stream.timeline;
        let entry = self.next_number();
        if timeline.timing.weighs_work() {
            let work = NewWork { demand: Demand::WHOLE_DEVICE, entry, submit: None };
            timeline.timing.contention.note_work(&self.stream, work);
        }
        timeline.progress.count_work(entry);
    }

    /// Whether an entry's end marker follows the stream's last work.
    pub fn ends_with(&self, point: &TimelinePoint<D>) -> bool {
        point.is_on(&self.stream.timeline) && self.last.work == Some(point.number)
    }

    /// Whether the host has already seen all of the stream's work done.
    pub fn is_known_done(&self) -> bool {
        let timeline = &self.stream.timeline;
        let work_is_finished = self.last.work.is_some_and(|number| {
            let has_entry = number <= timeline.count();
            if has_entry {
                number <= timeline.finished()
            } else {
                !self.stream.has_unfinished_work()
            }
        });
        work_is_finished && self.last.waits.is_empty() && !self.stream.is_shared_with_application()
    }

    /// Whether new work would find nothing before it on the stream, as far as the host has seen.
    pub fn is_known_empty(&self) -> bool {
        let timeline = &self.stream.timeline;
        timeline.progress.is_done(timeline.progress.last_work())
            && timeline.finished() == timeline.count()
            && self.last.waits.iter().all(|awaited| awaited.is_finished())
    }

    /// Whether the driver says that all on the stream is done, whose entries are then finished.
    pub fn is_found_empty(&self) -> bool {
        let timeline = &self.stream.timeline;
        let count = timeline.count();
        self.stream.is_found_done() && timeline.mark_finished(count).is_ok()
    }

    /// The entries of other timelines that the stream has waited for since its last marker.
    pub fn unmarked_waits(&self) -> Vec<Arc<TimelinePoint<D>>> {
        self.last.waits.to_vec()
    }

    /// The number that the stream's next entry will have. That is a deferred command's, until
    /// [`end_deferral`](Self::end_deferral).
    pub fn next_number(&self) -> u64 {
        self.stream.timeline.count() + 1
    }

    /// Gives up the native stream, so that other queues can have it. One that is lent is given up
    /// when it is taken back. No work may be put on the stream afterwards.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.last.waits.clear();
        self.markers.return_to_pool(&self.stream.timeline.timing);
        let is_pooled = matches!(*self.stream.handle.read(), Some(Handle::Pooled(_)));
        if is_pooled && self.stream.is_borrowed() {
            return;
        }
        self.native = None;
        let handle = self.stream.handle.write().take();
        drop(handle);
    }
}

/// The native stream of a tail, which is taken from the pool on first use.
#[inline]
fn native_stream<'a, D: Driver>(
    native: &'a mut Option<Arc<D::Stream>>,
    stream: &Stream<D>,
    kind: StreamKind,
) -> Result<&'a Arc<D::Stream>> {
    match native {
        Some(native) => Ok(native),
        None => Ok(native.insert(take_from_pool(stream, kind)?)),
    }
}

/// Gives a stream its native stream, and returns that.
#[cold]
fn take_from_pool<D: Driver>(stream: &Stream<D>, kind: StreamKind) -> Result<Arc<D::Stream>> {
    let pooled = stream.timeline.timing.take_stream(kind)?;
    let native = Arc::clone(&pooled);
    *stream.handle.write() = Some(Handle::Pooled(pooled));
    Ok(native)
}
