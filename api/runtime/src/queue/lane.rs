//! One stream of a queue, and the commands on it.

use std::sync::Arc;

use urtick_driver::{Driver, Result, StreamKind};

use super::Timeline;
use crate::Device;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{OnceCell, RwLock};

pub(crate) struct Lane<D: Driver> {
    stream: OnceCell<D::Stream>,
    /// The kind of stream to make on first use, or `None` if it is the application's.
    kind: Option<StreamKind>,
    /// Whether the application may have destroyed the stream by now.
    detached: RwLock<bool>,
    /// Whether the application has the stream, and so may put work on it at any time.
    exposed: AtomicBool,
    pub timeline: Arc<Timeline<D>>,
}

impl<D: Driver> Lane<D> {
    pub fn new(timeline: Timeline<D>, kind: StreamKind) -> Arc<Self> {
        Arc::new(Self {
            stream: OnceCell::new(),
            kind: Some(kind),
            detached: false.into(),
            exposed: false.into(),
            timeline: Arc::new(timeline),
        })
    }

    pub fn on(timeline: Timeline<D>, stream: D::Stream) -> Arc<Self> {
        let lane = Arc::new(Self {
            stream: stream.into(),
            kind: None,
            detached: false.into(),
            exposed: false.into(),
            timeline: Arc::new(timeline),
        });
        lane.timeline.device.add_lane(&lane);
        lane
    }

    #[inline(always)]
    pub fn stream(self: &Arc<Self>) -> Result<&D::Stream> {
        self.stream.get().map_or_else(|| self.create_stream(), Ok)
    }

    #[cold]
    fn create_stream(self: &Arc<Self>) -> Result<&D::Stream> {
        self.stream.get_or_try_init(|| {
            let device @ Device { spares, driver, .. } = &*self.timeline.device;
            spares
                .take_stream(driver, self.kind.unwrap_or(StreamKind::Null))
                .inspect(|_| device.add_lane(self))
        })
    }

    /// Whether all work on the stream is done. With `wait`, this waits for that.
    pub fn is_done(&self, wait: bool) -> Result<bool> {
        let (detached, driver) = (self.detached.read(), &self.timeline.device.driver);
        match self.stream.get().filter(|_| !*detached) {
            None => Ok(true),
            Some(stream) if wait => driver.synchronize_stream(stream).map(|()| true),
            Some(stream) => driver.stream_done(stream),
        }
    }

    pub fn is_exposed(&self) -> bool {
        self.exposed.load(Relaxed)
    }

    /// Whether its commands now go into a graph of the application's, and do not run.
    #[inline(always)]
    pub fn is_captured(&self) -> bool {
        self.is_exposed() && self.is_stream_captured()
    }

    #[inline(never)]
    fn is_stream_captured(&self) -> bool {
        let (detached, driver) = (self.detached.read(), &self.timeline.device.driver);
        self.stream.get().is_some_and(|stream| !*detached && driver.is_captured(stream))
    }

    pub fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }

    pub fn has_stream(&self) -> bool {
        self.stream.get().is_some()
    }

    /// Waits for the commands so far, without the queue's lock.
    pub fn wait(&self) -> Result<()> {
        let count = self.timeline.count();
        self.is_done(true)?;
        self.timeline.finish(count)
    }

    /// Makes sure that no thread uses the stream again.
    pub fn detach(&self) {
        *self.detached.write() = true;
    }
}

impl<D: Driver> Drop for Lane<D> {
    fn drop(&mut self) {
        if let Some((kind, stream)) = self.kind.zip(self.stream.take()) {
            self.timeline.device.spares.return_stream(kind, stream);
        }
    }
}
