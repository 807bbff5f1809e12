//! Keeps HIP from holding on to the markers of a stream that gets no work.
//!
//! HIP 6.3 keeps about 1 kB and a signal for each marker, until the stream is synchronised or gets
//! work. A profiling stream has neither, nor has a queue of tags that is never finished.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use urtick_driver::vendor::Owned;
use urtick_driver::{Driver, MarkerKind, Result, Streams};

use crate::HipDriver;
use crate::context::Context;
use crate::sys::*;

const MOST_MARKERS: u32 = 32;

pub struct Stream {
    pub(crate) handle: Owned<ihipStream_t, Context>,
    /// Markers since the last work. Threads that race may miss one, which does no harm.
    markers: AtomicU32,
}

impl Stream {
    pub(crate) fn new(handle: Owned<ihipStream_t, Context>) -> Self {
        Self { handle, markers: 0.into() }
    }

    /// HIP's handle, for a call that enqueues work.
    #[inline]
    pub(crate) fn for_work(&self) -> hipStream_t {
        self.markers.store(0, Relaxed);
        self.handle.raw()
    }
}

impl HipDriver {
    /// HIP's handle, for a call that records a marker. What this adds to the stream comes between
    /// two markers with no work between them, so it lengthens no command. The exception is a native
    /// command, whose work is not seen here.
    #[inline]
    pub(crate) fn for_marker(&self, stream: &Stream) -> hipStream_t {
        let markers = stream.markers.load(Relaxed) + 1;
        stream.markers.store(markers % MOST_MARKERS, Relaxed);
        if markers == MOST_MARKERS {
            // After a failure the next try clears these too.
            let _ = self.unobtrusively(|| self.clear_backlog(stream));
        }
        stream.handle.raw()
    }

    /// Asked about a stream that ends in a marker with no fence, HIP adds a fence, and lets go of all
    /// before it when the device gets there. Nothing waits.
    #[cold]
    fn clear_backlog(&self, stream: &Stream) -> Result<()> {
        if !self.is_captured(stream) {
            self.record(stream, &self.create_marker(MarkerKind::Time)?)?;
            self.stream_done(stream)?;
        }
        Ok(())
    }
}
