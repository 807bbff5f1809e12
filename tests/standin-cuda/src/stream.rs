//! Streams and events.

use std::ffi::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use urtick_cuda::sys::*;
use urtick_driver::{Address, MarkerKind, StreamKind, Streams};
use urtick_host::{Marker, Stream};

use crate::state::*;

struct Created {
    stream: Arc<Stream>,
    flags: c_uint,
}

struct Event {
    marker: Marker,
    timed: bool,
    recorded: AtomicBool,
}

/// Until it has work, such a stream reaches its markers at once, as a GPU's idle one all but does.
fn new_stream() -> Result<Stream> {
    ran(engine()?.create_stream(StreamKind::Profiling))
}

pub fn stream(handle: CUstream) -> Result<Arc<Stream>> {
    if !handle.is_null() {
        return Ok(Arc::clone(&own::<Created, _>(handle)?.stream));
    }
    count("null stream");
    let fresh = Arc::new(new_stream()?);
    Ok(Arc::clone(current()?.1.null_stream.get_or_init(|| fresh)))
}

pub fn cuStreamCreateWithPriority(out: Out<CUstream>, flags: c_uint, priority: c_int) -> Result {
    check(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE)?;
    if flags == CU_STREAM_DEFAULT {
        count("blocking stream");
    }
    if priority < 0 {
        count("urgent stream");
    }
    out.put(create(Created { stream: Arc::new(new_stream()?), flags })?)
}

pub fn cuStreamDestroy_v2(handle: CUstream) -> Result {
    destroy::<Created, _>(handle).map(drop)
}

pub fn cuStreamGetFlags(handle: CUstream, out: Out<c_uint>) -> Result {
    out.put(if handle.is_null() { CU_STREAM_DEFAULT } else { find::<Created, _>(handle)?.1.flags })
}

pub fn cuStreamGetCtx(handle: CUstream, out: Out<CUcontext>) -> Result {
    let ordinal = if handle.is_null() { current()?.0 } else { find::<Created, _>(handle)?.0 };
    out.put((ordinal + 1) as CUcontext)
}

pub fn cuLaunchHostFunc(handle: CUstream, function: CUhostFn, data: *mut c_void) -> Result {
    let (function, data) = (function.ok_or(CUDA_ERROR_INVALID_VALUE)?, Address::of(data));
    // SAFETY: the driver's caller gave this function, with its data, to be called so.
    ran(engine()?
        .enqueue_call(&*stream(handle)?, Box::new(move || unsafe { function(data.as_ptr()) })))
}

pub fn cuStreamIsCapturing(handle: CUstream, out: Out<CUstreamCaptureStatus>) -> Result {
    stream(handle).and_then(|_| out.put(CU_STREAM_CAPTURE_STATUS_NONE))
}

pub fn cuStreamQuery(handle: CUstream) -> Result {
    check(ran(sound_engine()?.stream_done(&*stream(handle)?))?, CUDA_ERROR_NOT_READY)
}

pub fn cuStreamSynchronize(handle: CUstream) -> Result {
    ran(sound_engine()?.synchronize_stream(&*stream(handle)?))
}

/// The event may be of another context.
pub fn cuStreamWaitEvent(handle: CUstream, event: CUevent, flags: c_uint) -> Result {
    check(flags == 0, CUDA_ERROR_INVALID_VALUE)?;
    ran(engine()?.enqueue_wait(&*stream(handle)?, &find::<Event, _>(event)?.1.marker))
}

pub fn cuEventCreate(out: Out<CUevent>, flags: c_uint) -> Result {
    check(flags <= CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING, CUDA_ERROR_INVALID_VALUE)?;
    let timed = flags & CU_EVENT_DISABLE_TIMING == 0;
    if timed {
        count("timed event");
    }
    let marker = ran(engine()?.create_marker(MarkerKind::TimedOrder))?;
    out.put(create(Event { marker, timed, recorded: AtomicBool::new(false) })?)
}

pub fn cuEventDestroy_v2(event: CUevent) -> Result {
    destroy::<Event, _>(event).map(drop)
}

pub fn cuEventRecord(event: CUevent, handle: CUstream) -> Result {
    let event = own::<Event, _>(event)?;
    // The real driver allows this, but the runtime promises not to do it.
    assert!(ran(engine()?.marker_done(&event.marker))?, "an event in flight was recorded again");
    event.recorded.store(true, SeqCst);
    ran(engine()?.record(&*stream(handle)?, &event.marker))
}

pub fn cuEventQuery(event: CUevent) -> Result {
    check(
        ran(sound_engine()?.marker_done(&find::<Event, _>(event)?.1.marker))?,
        CUDA_ERROR_NOT_READY,
    )
}

pub fn cuEventSynchronize(event: CUevent) -> Result {
    ran(sound_engine()?.synchronize_marker(&find::<Event, _>(event)?.1.marker))
}

pub fn cuEventElapsedTime(out: Out<f32>, from: CUevent, to: CUevent) -> Result {
    let (from, to) = (own::<Event, _>(from)?, own::<Event, _>(to)?);
    let has_time = |event: &Event| event.timed && event.recorded.load(SeqCst);
    check(has_time(&from) && has_time(&to), CUDA_ERROR_INVALID_HANDLE)?;
    out.put(ran(sound_engine()?.elapsed(&from.marker, &to.marker))?.ok_or(CUDA_ERROR_NOT_READY)?.0)
}

pub use cuEventElapsedTime as cuEventElapsedTime_v2;

/// Lends a graph the marker of an event, which from then on counts as recorded.
pub fn with_marker(event: CUevent, lend: impl FnOnce(&urtick_host::Marker) -> Result) -> Result {
    let event = own::<Event, _>(event)?;
    assert!(ran(engine()?.marker_done(&event.marker))?, "an event in flight was given to a graph");
    event.recorded.store(true, SeqCst);
    lend(&event.marker)
}
