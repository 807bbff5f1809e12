//! One stream of a queue, and the commands on it.

use std::sync::Arc;

use once_cell::sync::OnceCell;
use urtick_driver::{Driver, Result, StreamKind};

use super::Timeline;
use crate::Device;

pub(crate) struct Lane<D: Driver> {
    stream: OnceCell<D::Stream>,
    /// The kind of stream to make on first use, or `None` if it is the application's.
    kind: Option<StreamKind>,
    pub timeline: Arc<Timeline<D>>,
}

impl<D: Driver> Lane<D> {
    pub fn new(timeline: Timeline<D>, kind: StreamKind) -> Arc<Self> {
        Arc::new(Self { stream: OnceCell::new(), kind: Some(kind), timeline: Arc::new(timeline) })
    }

    pub fn on(timeline: Timeline<D>, stream: D::Stream) -> Arc<Self> {
        let lane =
            Arc::new(Self { stream: stream.into(), kind: None, timeline: Arc::new(timeline) });
        lane.timeline.device.add_lane(&lane);
        lane
    }

    #[inline]
    pub fn stream(self: &Arc<Self>) -> Result<&D::Stream> {
        self.stream.get_or_try_init(|| {
            let device @ Device { spares, driver, .. } = &*self.timeline.device;
            spares
                .take_stream(driver, self.kind.unwrap_or(StreamKind::Null))
                .inspect(|_| device.add_lane(self))
        })
    }

    /// The stream, if it has been made.
    pub fn existing(&self) -> Option<&D::Stream> {
        self.stream.get()
    }

    pub fn is_done(&self) -> Result<bool> {
        self.existing().map_or(Ok(true), |stream| self.timeline.device.driver.stream_done(stream))
    }

    /// Waits for the commands so far, without the queue's lock.
    pub fn wait(&self) -> Result<()> {
        let (count, driver) = (self.timeline.count(), &self.timeline.device.driver);
        self.existing().map_or(Ok(()), |stream| driver.synchronize_stream(stream))?;
        self.timeline.finish(count)
    }
}

impl<D: Driver> Drop for Lane<D> {
    fn drop(&mut self) {
        if let Some((kind, stream)) = self.kind.zip(self.stream.take()) {
            self.timeline.device.spares.return_stream(kind, stream);
        }
    }
}
