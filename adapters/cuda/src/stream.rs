//! Streams and events.

use std::ptr::null_mut;

use urtick_driver::vendor::{Owned, as_callback};
use urtick_driver::{MarkerKind, Millis, Priority, Result, StreamKind, Streams, ask, call, fetch};

use crate::CudaDriver;
use crate::context::Context;
use crate::sys::*;

impl Streams for CudaDriver {
    type Stream = Owned<CUstream_st, Context>;
    type Marker = Owned<CUevent_st, Context>;

    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream> {
        // SAFETY: the stream is new or null, and `cuStreamDestroy_v2` is its destructor.
        self.with(|api| unsafe {
            let (mut low, mut high) = (0, 0);
            call!(api, cuCtxGetStreamPriorityRange(&mut low, &mut high))?;
            let create = |flags, priority: Priority| {
                fetch!(api, cuStreamCreateWithPriority(flags, priority.within(low, high)))
            };
            let raw = match kind {
                StreamKind::Work(priority) => create(CU_STREAM_NON_BLOCKING, priority)?,
                StreamKind::Blocking(priority) => create(CU_STREAM_DEFAULT, priority)?,
                StreamKind::Profiling => create(CU_STREAM_NON_BLOCKING, Priority::Normal)?,
                StreamKind::Null => null_mut(),
            };
            Ok(Owned::new(self.context()?, raw, api.cuStreamDestroy_v2))
        })
    }

    fn stream_done(&self, stream: &Self::Stream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { ask!(api, CUDA_ERROR_NOT_READY, cuStreamQuery(stream.raw())) })
    }

    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { call!(api, cuStreamSynchronize(stream.raw())) })
    }

    fn is_captured(&self, stream: &Self::Stream) -> bool {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live.
        let asked =
            self.with(|api| unsafe { call!(api, cuStreamIsCapturing(stream.raw(), &mut status)) });
        asked.is_ok() && status != CU_STREAM_CAPTURE_STATUS_NONE
    }

    fn enqueue_call(&self, stream: &Self::Stream, call: Box<dyn FnOnce() + Send>) -> Result<()> {
        as_callback(call, |run, data| {
            // SAFETY: the stream is live, and the function goes with its data.
            self.with(|api| unsafe { call!(api, cuLaunchHostFunc(stream.raw(), Some(run), data)) })
        })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker> {
        let timed = kind != MarkerKind::Order;
        let flags = if timed { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING };
        // SAFETY: the event is new, and `cuEventDestroy_v2` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(
                self.context()?,
                fetch!(api, cuEventCreate(flags))?,
                api.cuEventDestroy_v2,
            ))
        })
    }

    /// The handle is the address of the driver's record. On an H100's host, fetching this much of
    /// it took 0.2 µs off a launch whose marker another thread had read.
    #[inline(always)]
    fn prefetch_marker(marker: &Self::Marker) {
        urtick_driver::prefetch(marker.raw(), 512);
    }

    #[inline]
    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.with(|api| unsafe { call!(api, cuEventRecord(marker.raw(), stream.raw())) })
    }

    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.with(|api| unsafe { call!(api, cuStreamWaitEvent(stream.raw(), marker.raw(), 0)) })
    }

    fn marker_done(&self, marker: &Self::Marker) -> Result<bool> {
        // SAFETY: the event is live.
        self.with(|api| unsafe { ask!(api, CUDA_ERROR_NOT_READY, cuEventQuery(marker.raw())) })
    }

    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()> {
        // SAFETY: the event is live.
        self.with(|api| unsafe { call!(api, cuEventSynchronize(marker.raw())) })
    }

    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>> {
        let mut millis = 0.0;
        // SAFETY: both are live.
        let known = self.with(|api| unsafe {
            // The first version also looks for faults of pending work, and takes 3 µs for it on a busy
            // H200. The second, from CUDA 12.8 on, takes 0.2.
            match api.cuEventElapsedTime_v2.unwrap_or(api.cuEventElapsedTime)(
                &mut millis,
                from.raw(),
                to.raw(),
            ) {
                CUDA_SUCCESS => Ok(true),
                CUDA_ERROR_NOT_READY => Ok(false),
                code => Err(api.error("cuEventElapsedTime", code)),
            }
        })?;
        Ok(known.then_some(Millis(millis)))
    }
}
