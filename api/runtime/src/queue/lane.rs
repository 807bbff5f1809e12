//! One stream of a queue, and the commands on it.

use std::sync::Arc;

use urtick_driver::{Driver, Result, StreamKind};

use super::Timeline;
use crate::Device;
use crate::spares::Loan;
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{OnceCell, RwLock};

pub(crate) struct Lane<D: Driver> {
    stream: OnceCell<Loan<D>>,
    /// The kind of stream to take on first use, unless it has the application's.
    kind: StreamKind,
    /// Whether the stream may be another queue's by now, or destroyed by the application.
    detached: RwLock<bool>,
    /// Whether the application has the stream, and so may put work on it at any time.
    exposed: AtomicBool,
    pub timeline: Arc<Timeline<D>>,
}

impl<D: Driver> Lane<D> {
    pub fn new(timeline: Timeline<D>, kind: StreamKind) -> Arc<Self> {
        Arc::new(Self {
            stream: OnceCell::new(),
            kind,
            detached: false.into(),
            exposed: false.into(),
            timeline: Arc::new(timeline),
        })
    }

    pub fn on(timeline: Timeline<D>, stream: D::Stream) -> Arc<Self> {
        let lane = Arc::new(Self {
            stream: Loan::<D>::foreign(stream).into(),
            kind: StreamKind::Null,
            detached: false.into(),
            exposed: false.into(),
            timeline: Arc::new(timeline),
        });
        lane.timeline.device.add_lane(&lane);
        lane
    }

    #[inline(always)]
    pub fn stream(self: &Arc<Self>) -> Result<&D::Stream> {
        self.stream.get().map_or_else(|| self.create_stream(), Ok).map(|loan| &**loan)
    }

    #[cold]
    fn create_stream(self: &Arc<Self>) -> Result<&Loan<D>> {
        self.stream.get_or_try_init(|| {
            let device @ Device { spares, driver, .. } = &*self.timeline.device;
            spares.take_stream(driver, self.kind).inspect(|_| device.add_lane(self))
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

    /// Makes sure that no thread uses the stream again, and lets other queues have it.
    pub fn detach(&self) {
        *self.detached.write() = true;
        self.stream.get().inspect(|loan| self.timeline.device.spares.return_stream(loan));
    }
}
