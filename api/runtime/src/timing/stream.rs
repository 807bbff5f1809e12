//! A stream as any thread may see it: something to query and wait for, but not to put work on.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};

use super::pool::PooledStream;
use super::timeline::Timeline;
use super::{Listener, ProfilingStream, WorkId};
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{Mutex, Rank, RwLock};

/// One stream of a queue, with the timeline of its work. Work is put on it through its
/// [`Tail`](super::Tail).
pub(crate) struct Stream<D: Driver> {
    /// `None` before the first work and after the queue is closed. The native stream may by then be
    /// another queue's, or have been destroyed by the application.
    pub(super) handle: RwLock<Option<Handle<D>>>,
    /// Whether the application has been given the stream for good, and may use it at any time.
    pub(super) is_exposed: AtomicBool,
    /// Held by [`is_found_done`](Self::is_found_done). Whoever gives the stream to the
    /// application takes it once, so that no such query meets a capture.
    pub(super) query: Mutex<()>,
    pub timeline: Arc<Timeline<D>>,
}

pub(super) enum Handle<D: Driver> {
    Pooled(PooledStream<D>),
    /// A stream that the application created.
    Adopted(Arc<D::Stream>),
}

impl<D: Driver> Handle<D> {
    fn native(&self) -> &D::Stream {
        match self {
            Self::Pooled(stream) => stream,
            Self::Adopted(stream) => stream,
        }
    }
}

impl<D: Driver> Stream<D> {
    pub fn new(profiling: Arc<ProfilingStream<D>>, listener: Option<Arc<dyn Listener>>) -> Self {
        Self {
            handle: RwLock::new(Rank::StreamHandle, None),
            is_exposed: AtomicBool::new(false),
            query: Mutex::new(Rank::StreamQuery, ()),
            timeline: Arc::new(Timeline::new(profiling, listener)),
        }
    }

    /// Whether the stream has had work, and its queue is not closed.
    pub fn is_in_use(&self) -> bool {
        self.handle.read().is_some()
    }

    /// Whether the application has been given the stream for good.
    pub fn is_exposed(&self) -> bool {
        self.is_exposed.load(Relaxed)
    }

    /// Whether a native command's function has the stream at the moment.
    pub fn is_borrowed(&self) -> bool {
        self.timeline.progress.is_borrowed()
    }

    /// Whether the application can put work on the stream that the runtime does not see.
    pub fn is_shared_with_application(&self) -> bool {
        self.is_exposed() || self.is_borrowed()
    }

    /// Whether the stream's work now goes into a graph of the application's, and does not run.
    #[inline]
    pub fn is_captured(&self) -> bool {
        self.is_shared_with_application() && self.ask_driver_if_captured()
    }

    #[cold]
    fn ask_driver_if_captured(&self) -> bool {
        match &*self.handle.read() {
            Some(handle) => self.driver().is_captured(handle.native()),
            None => false,
        }
    }

    /// Whether the runtime has put work on the stream that the host has not yet seen done. This does
    /// not ask the driver.
    pub fn has_unfinished_work(&self) -> bool {
        let progress = &self.timeline.progress;
        !progress.is_done(progress.last_work())
    }

    /// The last work that the driver has been given.
    #[inline]
    pub fn last_work(&self) -> WorkId {
        self.timeline.progress.last_work()
    }

    /// Whether the host has seen a piece of the stream's work done. This does not ask the driver.
    pub fn was_seen_done(&self, work: WorkId) -> bool {
        work.entry <= self.timeline.finished() || self.timeline.progress.is_done(work)
    }

    /// Whether all work on the stream is done. This does not block.
    pub fn query_done(&self) -> Result<bool> {
        if let Some(handle) = &*self.handle.read() {
            return self.ask_driver_if_done(handle);
        }
        // A stream that was given up early ends in an entry, which stands for it.
        let count = self.timeline.count();
        Ok(self.timeline.finished() == count || self.timeline.query_done(count)?)
    }

    /// Finds out whether the stream's last work is done, on behalf of a submission to another stream.
    /// This does not block, and makes no call that could invalidate a capture of the application's.
    pub(super) fn poll_last_work(&self) {
        let last_entry = self.timeline.progress.last_work().entry;
        if last_entry <= self.timeline.count() {
            self.timeline.is_found_done(last_entry);
            return;
        }
        self.is_found_done();
    }

    /// Like [`query_done`](Self::query_done), for a question that the application did not ask. A stream
    /// that the application could be capturing is not asked, and counts as busy.
    pub(super) fn is_found_done(&self) -> bool {
        let Some(_query) = self.query.try_lock() else { return false };
        let Some(handle) = self.handle.try_read() else { return false };
        let Some(handle @ Handle::Pooled(pooled)) = &*handle else { return false };
        if self.is_shared_with_application() || !pooled.is_independent() {
            return false;
        }
        // An error goes to whoever waits for the work.
        self.driver().with_relaxed_capture(|| self.ask_driver_if_done(handle)).unwrap_or(false)
    }

    fn ask_driver_if_done(&self, handle: &Handle<D>) -> Result<bool> {
        let work = self.timeline.progress.last_work();
        let is_done = self.driver().stream_done(handle.native())?;
        if is_done {
            self.timeline.progress.note_drained(work);
        }
        Ok(is_done)
    }

    /// Waits for the work so far, and marks its entries on the timeline as finished.
    pub fn wait(&self) -> Result<()> {
        let count = self.timeline.count();
        let handle = self.handle.read();
        if let Some(handle) = &*handle {
            let work = self.timeline.progress.last_work();
            self.driver().synchronize_stream(handle.native())?;
            self.timeline.progress.note_drained(work);
        } else if self.timeline.finished() < count {
            // A stream that was given up early ends in an entry, which stands for it.
            drop(handle);
            return self.timeline.wait(count);
        }
        drop(handle);
        self.timeline.mark_finished(count)
    }

    pub fn now(&self) -> HostTime {
        self.timeline.timing.now()
    }

    fn driver(&self) -> &D {
        &self.timeline.timing.driver
    }
}
