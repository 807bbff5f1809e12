//! Streams and markers.

use crate::{MarkerKind, Millis, Result, StreamKind, lacks};

/// The part of a [`Driver`](crate::Driver) that orders and times work.
pub trait Streams: Sized + Send + Sync + 'static {
    /// An ordered queue of device work.
    type Stream: Send + Sync;
    /// A point in a stream.
    type Marker: Send + Sync;

    /// Creates a stream.
    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream>;
    /// Whether all work on the stream is done.
    fn stream_done(&self, stream: &Self::Stream) -> Result<bool>;
    /// Waits for all work on the stream.
    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()>;
    /// Whether the application is capturing the stream's work into a graph of its own.
    fn is_captured(&self, _stream: &Self::Stream) -> bool {
        false
    }
    /// Enqueues a host function, which later work waits for. It may not call the driver.
    fn enqueue_call(&self, _stream: &Self::Stream, _call: Box<dyn FnOnce() + Send>) -> Result<()> {
        lacks("host tasks")
    }

    /// Creates a marker.
    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker>;
    /// A hint that the marker is the next to be recorded.
    fn prefetch_marker(_marker: &Self::Marker) {}
    /// Puts the marker at the stream's end.
    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()>;
    /// Makes later work on the stream wait for the marker's latest recording, on any device.
    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()>;
    /// Whether the device has reached the marker. This does not block.
    fn marker_done(&self, marker: &Self::Marker) -> Result<bool>;
    /// Waits until the device has reached the marker.
    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()>;
    /// The time between two timed markers of this device, or `None` while either is pending.
    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>>;
}
