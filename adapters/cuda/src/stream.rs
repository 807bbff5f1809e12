//! Streams, and markers as CUDA's events.

use std::ptr::null_mut;

use urtick_driver::activity::{ActivitySource, ActivityWaker, NativeStreamId};
use urtick_driver::vendor::{Owned, as_callback};
use urtick_driver::{MarkerKind, Millis, Priority, Result, StreamKind, Streams, ask, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::sys::*;
use crate::{CudaDriver, cupti, quirks};

/// Creates a stream in the current context, or gives the null stream.
fn create_raw_stream(api: &Api, kind: StreamKind) -> Result<CUstream> {
    let mut lowest = 0;
    let mut highest = 0;
    // SAFETY: the driver only writes two `int`s.
    unsafe { call!(api, cuCtxGetStreamPriorityRange(&mut lowest, &mut highest)) }?;

    let create = |flags, priority: Priority| {
        let priority = priority.within(lowest, highest);
        // SAFETY: the driver only writes a stream handle.
        unsafe { fetch!(api, cuStreamCreateWithPriority(flags, priority)) }
    };
    match kind {
        StreamKind::Work(priority) => create(CU_STREAM_NON_BLOCKING, priority),
        StreamKind::Blocking(priority) => create(CU_STREAM_DEFAULT, priority),
        StreamKind::Profiling => create(CU_STREAM_NON_BLOCKING, Priority::Normal),
        StreamKind::Null => Ok(null_mut()),
    }
}

impl Streams for CudaDriver {
    type Stream = Owned<CUstream_st, Context>;
    type Marker = Owned<CUevent_st, Context>;

    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream> {
        let raw = self.in_context(|api| create_raw_stream(api, kind))?;
        // SAFETY: the stream is new or null, and `cuStreamDestroy_v2` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuStreamDestroy_v2) })
    }

    fn stream_done(&self, stream: &Self::Stream) -> Result<bool> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe {
            ask!(api, CUDA_ERROR_NOT_READY, cuStreamQuery(stream.raw()))
        })
    }

    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe { call!(api, cuStreamSynchronize(stream.raw())) })
    }

    fn is_captured(&self, stream: &Self::Stream) -> bool {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: `stream` keeps its handle live, and `status` is a valid place to write to.
        let asked = self.in_context(|api| unsafe {
            call!(api, cuStreamIsCapturing(stream.raw(), &mut status))
        });
        asked.is_ok() && status != CU_STREAM_CAPTURE_STATUS_NONE
    }

    fn enqueue_call(&self, stream: &Self::Stream, call: Box<dyn FnOnce() + Send>) -> Result<()> {
        as_callback(call, |function, data| {
            // SAFETY: `stream` keeps its handle live, and the driver calls `function` with `data`
            // at most once.
            self.in_context(|api| unsafe {
                call!(api, cuLaunchHostFunc(stream.raw(), Some(function), data))
            })
        })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker> {
        let flags = match kind {
            MarkerKind::Order => CU_EVENT_DISABLE_TIMING,
            MarkerKind::Time | MarkerKind::TimedOrder => CU_EVENT_DEFAULT,
        };
        // SAFETY: the driver only writes an event handle.
        let raw = self.in_context(|api| unsafe { fetch!(api, cuEventCreate(flags)) })?;
        // SAFETY: the event is new, and `cuEventDestroy_v2` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuEventDestroy_v2) })
    }

    #[inline]
    fn prefetch_marker(marker: &Self::Marker) {
        urtick_driver::prefetch(marker.raw(), quirks::EVENT_RECORD_BYTES);
    }

    #[inline]
    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: `stream` and `marker` keep their handles live.
        self.in_context(|api| unsafe { call!(api, cuEventRecord(marker.raw(), stream.raw())) })
    }

    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: `stream` and `marker` keep their handles live.
        self.in_context(|api| unsafe {
            call!(api, cuStreamWaitEvent(stream.raw(), marker.raw(), 0))
        })
    }

    fn marker_done(&self, marker: &Self::Marker) -> Result<bool> {
        // SAFETY: `marker` keeps its handle live.
        self.in_context(|api| unsafe {
            ask!(api, CUDA_ERROR_NOT_READY, cuEventQuery(marker.raw()))
        })
    }

    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()> {
        // SAFETY: `marker` keeps its handle live.
        self.in_context(|api| unsafe { call!(api, cuEventSynchronize(marker.raw())) })
    }

    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>> {
        self.in_context(|api| {
            let elapsed_time = quirks::elapsed_time_function(api);
            let mut millis = 0.0;
            // SAFETY: `from` and `to` keep their handles live, and the driver only writes an `f32`.
            match unsafe { elapsed_time(&mut millis, from.raw(), to.raw()) } {
                CUDA_SUCCESS => Ok(Some(Millis(millis))),
                CUDA_ERROR_NOT_READY => Ok(None),
                code => Err(api.error("cuEventElapsedTime", code)),
            }
        })
    }

    fn start_activity(&self, waker: ActivityWaker) -> Result<Box<dyn ActivitySource>> {
        let (driver_major, _) = self.api.version()?;
        let source = cupti::Source::start(self.device as u32, driver_major, waker)?;
        Ok(Box::new(source))
    }

    fn native_stream_id(&self, stream: &Self::Stream) -> Option<NativeStreamId> {
        let stream = stream.raw();
        let number = self.in_context(|api| {
            // The stream may be of a green context, which records tell from the primary one.
            let mut context = null_mut();
            // SAFETY: the stream is live, and the driver only writes a context handle.
            unsafe { call!(api, cuStreamGetCtx(stream, &mut context)) }?;
            // SAFETY: the stream is live, and `context` is its context.
            Ok(unsafe { cupti::stream_number(context, stream) })
        });
        number.ok()?
    }

    fn has_other_profiler(&self) -> bool {
        cupti::has_other_profiler()
    }
}
