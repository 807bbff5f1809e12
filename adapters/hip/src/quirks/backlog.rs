//! Keeps HIP from piling up the markers of a stream that gets no work.
//!
//! - **Function:** `hipEventRecord`.
//! - **Fault:** HIP keeps about 1 kB and a signal for each recording, until the stream is
//!   synchronised or gets work.
//! - **When:** a stream has neither, as with a profiling stream, or a queue of tags that is never
//!   finished. Seen in 6.3.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use urtick_driver::{Driver, Result, Streams, ask, call, fetch};

use crate::HipDriver;
use crate::api::Api;
use crate::stream::Stream;
use crate::sys::*;

/// How many markers a stream may get with no work between them before its backlog is cleared.
const MAX_MARKERS: u32 = 32;

/// Counts a stream's markers since its last work. Threads that race may miss a marker, which only
/// delays the clearing.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    markers: AtomicU32,
}

impl Backlog {
    #[inline]
    pub(crate) fn note_work(&self) {
        self.markers.store(0, Relaxed);
    }

    /// Counts a marker, and says whether the backlog is due to be cleared. The count then restarts.
    #[inline]
    fn note_marker(&self) -> bool {
        let markers = self.markers.load(Relaxed) + 1;
        self.markers.store(markers % MAX_MARKERS, Relaxed);
        markers == MAX_MARKERS
    }
}

impl HipDriver {
    /// Counts a marker that is about to be recorded, and clears the stream's backlog if that is due.
    ///
    /// What clearing adds to the stream lies between two markers that have no work between them, so
    /// it lengthens no command. A native command is the exception, since its work is not seen here.
    #[inline]
    pub(crate) fn limit_backlog(&self, stream: &Stream) {
        if stream.backlog.note_marker() {
            // If clearing fails, the next time that it is due clears these markers too.
            let _ = self.with_relaxed_capture(|| self.clear_backlog(stream));
        }
    }

    #[cold]
    fn clear_backlog(&self, stream: &Stream) -> Result<()> {
        // A query would invalidate the application's capture.
        if self.is_captured(stream) {
            return Ok(());
        }
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe { end_batch(api, stream.raw()) })
    }
}

/// Has HIP report and free all of a stream's commands so far, once the device has run them.
///
/// This records a marker that has no fence, and queries the stream. HIP answers such a query by adding
/// a fence, and deals with all before the fence when the device reaches it. Nothing waits.
///
/// # Safety
/// The stream is live.
pub(crate) unsafe fn end_batch(api: &Api, stream: hipStream_t) -> Result<()> {
    // SAFETY: the caller promises a live stream. The event is new, and not used once destroyed.
    unsafe {
        let unfenced = fetch!(api, hipEventCreateWithFlags(hipEventDisableSystemFence))?;
        let recorded = call!(api, hipEventRecord(unfenced, stream));
        call!(api, hipEventDestroy(unfenced))?;
        recorded?;
        ask!(api, hipErrorNotReady, hipStreamQuery(stream))?;
    }
    Ok(())
}
