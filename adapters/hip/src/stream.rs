//! Streams and events.

use std::ptr::null_mut;
use std::thread;
use std::time::{Duration, Instant};

use urtick_driver::vendor::{Owned, as_callback};
use urtick_driver::{MarkerKind, Millis, Priority, Result, StreamKind, Streams, ask, call, fetch};

use crate::HipDriver;
use crate::backlog::Stream;
use crate::context::Context;
use crate::sys::*;

/// A wait for a marker spins for this long, and then sleeps for as long between looks.
const SPIN: Duration = Duration::from_micros(100);

impl Streams for HipDriver {
    type Stream = Stream;
    type Marker = Owned<ihipEvent_t, Context>;

    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream> {
        let (flags, priority) = match kind {
            StreamKind::Work(priority) => (Some(hipStreamNonBlocking), priority),
            StreamKind::Blocking(priority) => (Some(hipStreamDefault), priority),
            // Each priority has hardware queues of its own, so these seldom wait behind kernels.
            StreamKind::Profiling => (Some(hipStreamNonBlocking), Priority::High),
            StreamKind::Null => (None, Priority::Normal),
        };
        // SAFETY: the stream is new or null, and `hipStreamDestroy` is its destructor.
        self.with(|api| unsafe {
            let (mut low, mut high) = (0, 0);
            call!(api, hipDeviceGetStreamPriorityRange(&mut low, &mut high))?;
            let create =
                |flags| fetch!(api, hipStreamCreateWithPriority(flags, priority.within(low, high)));
            let raw = flags.map_or(Ok(null_mut()), create)?;
            Ok(Stream::new(Owned::new(&self.context, raw, api.hipStreamDestroy)))
        })
    }

    fn stream_done(&self, stream: &Self::Stream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { ask!(api, hipErrorNotReady, hipStreamQuery(stream.handle.raw())) })
    }

    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { call!(api, hipStreamSynchronize(stream.handle.raw())) })
    }

    fn is_captured(&self, stream: &Self::Stream) -> bool {
        let mut status = hipStreamCaptureStatusNone;
        // SAFETY: the stream is live.
        let asked = self.with(|api| unsafe {
            call!(api, hipStreamIsCapturing(stream.handle.raw(), &mut status))
        });
        asked.is_ok() && status != hipStreamCaptureStatusNone
    }

    fn enqueue_call(&self, stream: &Self::Stream, call: Box<dyn FnOnce() + Send>) -> Result<()> {
        as_callback(call, |run, data| {
            // SAFETY: the stream is live, and the function goes with its data.
            self.with(|api| unsafe {
                call!(api, hipLaunchHostFunc(stream.for_work(), Some(run), data))
            })
        })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker> {
        // All have a time, for `marker_done`. HIP records those without one in the very same way.
        let flags = match kind {
            MarkerKind::Time => hipEventDisableSystemFence,
            MarkerKind::Order | MarkerKind::TimedOrder => hipEventDefault,
        };
        // SAFETY: the event is new, and `hipEventDestroy` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(
                &self.context,
                fetch!(api, hipEventCreateWithFlags(flags))?,
                api.hipEventDestroy,
            ))
        })
    }

    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        let on = self.for_marker(stream);
        // SAFETY: both are live.
        self.with(|api| unsafe { call!(api, hipEventRecord(marker.raw(), on)) })
    }

    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.with(|api| unsafe {
            call!(api, hipStreamWaitEvent(stream.handle.raw(), marker.raw(), 0))
        })
    }

    /// `hipEventQuery` looks at the stream that the event was last recorded on. It spoils a capture
    /// that has begun there since, and the stream may be gone. Asking for the time from the event to
    /// itself does neither, but needs an event that has a time and was recorded outside of a capture.
    fn marker_done(&self, marker: &Self::Marker) -> Result<bool> {
        match marker.is_owned().then(|| self.elapsed(marker, marker)) {
            Some(Err(cause)) if cause.native() == Some(hipErrorInvalidHandle as i32) => {}
            Some(elapsed) => return elapsed.map(|it| it.is_some()),
            None => {}
        }
        // SAFETY: the event is live.
        self.with(|api| unsafe { ask!(api, hipErrorNotReady, hipEventQuery(marker.raw())) })
    }

    /// `hipEventSynchronize` holds the event's lock while it waits, which
    /// would block every other thread that asks about the event or enqueues a wait for it.
    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()> {
        let began = Instant::now();
        while !self.marker_done(marker)? {
            if began.elapsed() > SPIN { thread::sleep(SPIN) } else { thread::yield_now() }
        }
        Ok(())
    }

    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>> {
        let mut millis = 0.0;
        // SAFETY: both are live.
        let known = self.with(|api| unsafe {
            ask!(api, hipErrorNotReady, hipEventElapsedTime(&mut millis, from.raw(), to.raw()))
        })?;
        Ok(known.then_some(Millis(millis)))
    }
}
