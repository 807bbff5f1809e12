//! Streams, and markers as HIP's events.

use std::ptr::null_mut;

use urtick_driver::activity::{ActivitySource, ActivityWaker};
use urtick_driver::vendor::{Owned, as_callback};
use urtick_driver::{
    Address, MarkerKind, Millis, Priority, Result, StreamKind, Streams, ask, call, fetch,
};

use crate::api::Api;
use crate::context::Context;
use crate::quirks::{self, Backlog};
use crate::sys::*;
use crate::{HipDriver, activity};

/// The handles that name a stream without pointing to one. The header defines the last two with casts
/// that bindgen does not follow.
pub(crate) const NULL_STREAM: Address = Address(0);
pub(crate) const hipStreamLegacy: Address = Address(1);
pub(crate) const hipStreamPerThread: Address = Address(2);

pub(crate) type Marker = Owned<ihipEvent_t, Context>;

/// A stream, with a count of the markers that HIP may be piling up for it.
#[derive(Debug)]
pub struct Stream {
    pub(crate) handle: Owned<ihipStream_t, Context>,
    pub(crate) backlog: Backlog,
}

impl Stream {
    pub(crate) fn new(handle: Owned<ihipStream_t, Context>) -> Self {
        Self { handle, backlog: Backlog::default() }
    }

    /// HIP's handle, for a call that enqueues no work.
    #[inline]
    pub(crate) fn raw(&self) -> hipStream_t {
        self.handle.raw()
    }

    /// HIP's handle, for a call that enqueues work, which makes HIP clear the stream's backlog.
    #[inline]
    pub(crate) fn raw_for_work(&self) -> hipStream_t {
        self.backlog.note_work();
        self.handle.raw()
    }
}

/// Creates a stream on the current device, or gives the null stream.
fn create_raw_stream(api: &Api, kind: StreamKind) -> Result<hipStream_t> {
    let mut lowest = 0;
    let mut highest = 0;
    // SAFETY: HIP only writes two `int`s.
    unsafe { call!(api, hipDeviceGetStreamPriorityRange(&mut lowest, &mut highest)) }?;

    let create = |flags, priority: Priority| {
        let priority = priority.within(lowest, highest);
        // SAFETY: HIP only writes a stream handle.
        unsafe { fetch!(api, hipStreamCreateWithPriority(flags, priority)) }
    };
    match kind {
        StreamKind::Work(priority) => create(hipStreamNonBlocking, priority),
        StreamKind::Blocking(priority) => create(hipStreamDefault, priority),
        // Each priority has hardware queues of its own, so at high priority a profiling stream's
        // markers seldom wait behind kernels. From 7.17 on, HIP takes a priority and ignores it.
        StreamKind::Profiling => create(hipStreamNonBlocking, Priority::High),
        StreamKind::Null => Ok(null_mut()),
    }
}

impl Streams for HipDriver {
    type Stream = Stream;
    type Marker = Marker;

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        let raw = self.in_context(|api| create_raw_stream(api, kind))?;
        // SAFETY: the stream is new or null, and `hipStreamDestroy` is its destructor.
        let handle = unsafe { Owned::new(&self.context, raw, self.api().hipStreamDestroy) };
        Ok(Stream::new(handle))
    }

    fn stream_done(&self, stream: &Stream) -> Result<bool> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe { ask!(api, hipErrorNotReady, hipStreamQuery(stream.raw())) })
    }

    fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe { call!(api, hipStreamSynchronize(stream.raw())) })
    }

    fn is_captured(&self, stream: &Stream) -> bool {
        let mut status = hipStreamCaptureStatusNone;
        // SAFETY: `stream` keeps its handle live, and `status` is a valid place to write to.
        let asked = self.in_context(|api| unsafe {
            call!(api, hipStreamIsCapturing(stream.raw(), &mut status))
        });
        asked.is_ok() && status != hipStreamCaptureStatusNone
    }

    fn enqueue_call(&self, stream: &Stream, call: Box<dyn FnOnce() + Send>) -> Result<()> {
        as_callback(call, |function, data| {
            // SAFETY: `stream` keeps its handle live, and HIP calls `function` with `data` at most
            // once.
            self.in_context(|api| unsafe {
                call!(api, hipLaunchHostFunc(stream.raw_for_work(), Some(function), data))
            })
        })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Marker> {
        // Every marker has a time, because `quirks::marker_done` needs one. That costs nothing: HIP
        // records an event without a time in the very same way.
        let flags = match kind {
            // By default an event flushes the device's caches, which a start or a sample does not need.
            MarkerKind::Time => hipEventDisableSystemFence,
            MarkerKind::Order | MarkerKind::TimedOrder => hipEventDefault,
        };
        // SAFETY: HIP only writes an event handle.
        let raw = self.in_context(|api| unsafe { fetch!(api, hipEventCreateWithFlags(flags)) })?;
        // SAFETY: the event is new, and `hipEventDestroy` is its destructor.
        Ok(unsafe { Owned::new(&self.context, raw, self.api().hipEventDestroy) })
    }

    fn record(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        self.limit_backlog(stream);
        // SAFETY: `stream` and `marker` keep their handles live.
        self.in_context(|api| unsafe { call!(api, hipEventRecord(marker.raw(), stream.raw())) })
    }

    fn enqueue_wait(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        // SAFETY: `stream` and `marker` keep their handles live.
        self.in_context(|api| unsafe {
            call!(api, hipStreamWaitEvent(stream.raw(), marker.raw(), 0))
        })
    }

    fn marker_done(&self, marker: &Marker) -> Result<bool> {
        quirks::marker_done(self, marker)
    }

    fn synchronize_marker(&self, marker: &Marker) -> Result<()> {
        quirks::wait_for_marker(self, marker)
    }

    fn elapsed(&self, from: &Marker, to: &Marker) -> Result<Option<Millis>> {
        let mut millis = 0.0;
        // SAFETY: `from` and `to` keep their handles live, and HIP only writes an `f32`.
        let both_reached = self.in_context(|api| unsafe {
            ask!(api, hipErrorNotReady, hipEventElapsedTime(&mut millis, from.raw(), to.raw()))
        })?;
        Ok(both_reached.then_some(Millis(millis)))
    }

    fn start_activity(&self, waker: ActivityWaker) -> Result<Box<dyn ActivitySource>> {
        Ok(Box::new(activity::Source::start(&self.context, waker)?))
    }

    fn has_other_profiler(&self) -> bool {
        activity::has_other_profiler(self.api())
    }
}
