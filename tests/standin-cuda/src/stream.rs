//! Streams.

use std::ffi::*;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use urtick_cuda::sys::*;
use urtick_driver::{Address, StreamKind, Streams};
use urtick_host::HostDriver;

use crate::arguments::{Out, Result, check, from_host};
use crate::device::{context_of, current_device, host, host_unless_lost};
use crate::timing::{Hold, ModelledTime};
use crate::{capture, counters, objects};

/// The next id of a stream of a primary context, and of one of the green context. CUPTI promises only
/// that an id is unique within its context, so the two overlap.
static NEXT_ID: AtomicU32 = AtomicU32::new(7);
static NEXT_GREEN_ID: AtomicU32 = AtomicU32::new(7);

/// A stream of the host back end, and what [`timing`](crate::timing) needs to know of its work.
pub struct Stream {
    host_stream: urtick_host::Stream,
    /// The stream's number in CUPTI's records.
    pub id: u32,
    flags: c_uint,
    /// Whether the stream is of a green context, which is a part of its device's primary one.
    is_green: bool,
    tail: Mutex<Tail>,
}

/// The last operation on a stream.
#[derive(Default)]
enum Tail {
    /// A timed event, which may be the start marker of the next kernel.
    TimedEvent,
    /// A kernel that starts when the next operation replaces this tail.
    HeldKernel { _hold: Hold },
    /// A launch of the modelled kernel, which ends at this time.
    Modelled(ModelledTime),
    #[default]
    Other,
}

impl Stream {
    fn new(flags: c_uint) -> Result<Self> {
        // Until it has work, a profiling stream of the host reaches its markers at once, as an idle
        // stream of a GPU all but does.
        let host_stream = from_host(host()?.create_stream(StreamKind::Profiling))?;
        let id = NEXT_ID.fetch_add(1, SeqCst);
        Ok(Self { host_stream, id, flags, is_green: false, tail: Mutex::default() })
    }

    /// The stream of a handle, which is null or of the current context.
    pub fn of(handle: CUstream) -> Result<Arc<Self>> {
        if !handle.is_null() {
            return objects::get(handle);
        }
        counters::increment("null stream");
        let fresh = Arc::new(Self::new(CU_STREAM_DEFAULT)?);
        Ok(Arc::clone(current_device()?.null_stream.get_or_init(|| fresh)))
    }

    /// The stream's context, given that its device is current.
    pub fn context(&self) -> Result<CUcontext> {
        let primary = context_of(current_device()?.ordinal);
        Ok(if self.is_green { GREEN_CONTEXT as CUcontext } else { primary })
    }

    /// Releases a held kernel, and waits for modelled launches, of which the host stream knows
    /// nothing.
    fn replace_tail(&self, tail: Tail) {
        let previous = mem::replace(&mut *self.tail.lock(), tail);
        if let Tail::Modelled(end) = previous {
            end.wait();
        }
    }

    /// The host stream, for any operation but a kernel or a timed event.
    pub fn for_work(&self) -> &urtick_host::Stream {
        self.replace_tail(Tail::Other);
        &self.host_stream
    }

    /// The host stream, for the marker of a timed event.
    pub fn for_timed_event(&self) -> &urtick_host::Stream {
        self.replace_tail(Tail::TimedEvent);
        &self.host_stream
    }

    /// The host stream, for a kernel. After a timed event, the kernel is held back.
    pub fn for_kernel(&self, host: &HostDriver) -> Result<&urtick_host::Stream> {
        let follows_timed_event = matches!(*self.tail.lock(), Tail::TimedEvent);
        if !follows_timed_event {
            return Ok(self.for_work());
        }
        self.replace_tail(Tail::HeldKernel { _hold: Hold::put_on(host, &self.host_stream)? });
        Ok(&self.host_stream)
    }

    /// The end of the last modelled launch, while further launches would continue its series.
    pub fn modelled_end(&self) -> Option<ModelledTime> {
        match &*self.tail.lock() {
            Tail::Modelled(end) if !end.series_has_ended() => Some(end.clone()),
            _ => None,
        }
    }

    /// Gives the launch's end.
    pub fn launch_modelled(&self, host: &HostDriver, length: Duration) -> Result<ModelledTime> {
        let end = match self.modelled_end() {
            Some(previous_end) => previous_end.next_launch(length),
            None => {
                from_host(host.synchronize_stream(self.for_work()))?;
                ModelledTime::first_launch(host, length)?
            }
        };
        *self.tail.lock() = Tail::Modelled(end.clone());
        Ok(end)
    }
}

pub fn cuStreamCreateWithPriority(out: Out<CUstream>, flags: c_uint, priority: c_int) -> Result {
    check(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE)?;
    if flags == CU_STREAM_DEFAULT {
        counters::increment("blocking stream");
    }
    if priority < 0 {
        counters::increment("urgent stream");
    }
    out.put(objects::create(Stream::new(flags)?)?)
}

pub fn cuStreamDestroy_v2(handle: CUstream) -> Result {
    objects::destroy::<Stream, _>(handle)
}

pub fn cuStreamGetFlags(handle: CUstream, out: Out<c_uint>) -> Result {
    if handle.is_null() {
        return out.put(CU_STREAM_DEFAULT);
    }
    let stream = Stream::of(handle)?;
    capture::check_stream(&stream)?;
    out.put(stream.flags)
}

/// The stand-in has one green context, on the current device, whatever `_green` is.
pub fn cuGreenCtxStreamCreate(
    out: Out<CUstream>,
    _green: CUgreenCtx,
    flags: c_uint,
    _priority: c_int,
) -> Result {
    check(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE)?;
    let id = NEXT_GREEN_ID.fetch_add(1, SeqCst);
    out.put(objects::create(Stream { id, is_green: true, ..Stream::new(flags)? })?)
}

/// The handle of the green context, which is no device's primary context.
const GREEN_CONTEXT: usize = 0x800;

/// The primary context of a stream's device, and whether the stream is of a green context.
fn context_of_stream(handle: CUstream) -> Result<(CUcontext, bool)> {
    if handle.is_null() {
        return Ok((context_of(current_device()?.ordinal), false));
    }
    let entry = objects::find::<Stream, _>(handle)?;
    Ok((context_of(entry.ordinal), entry.object.is_green))
}

pub fn cuStreamGetCtx(handle: CUstream, out: Out<CUcontext>) -> Result {
    let (primary, is_green) = context_of_stream(handle)?;
    out.put(if is_green { GREEN_CONTEXT as CUcontext } else { primary })
}

pub fn cuStreamGetCtx_v2(handle: CUstream, out: Out<CUcontext>, green: Out<CUgreenCtx>) -> Result {
    let (primary, is_green) = context_of_stream(handle)?;
    out.put(primary)?;
    green.put(if is_green { GREEN_CONTEXT as CUgreenCtx } else { std::ptr::null_mut() })
}

pub fn cuLaunchHostFunc(handle: CUstream, function: CUhostFn, data: *mut c_void) -> Result {
    let function = function.ok_or(CUDA_ERROR_INVALID_VALUE)?;
    let data = Address::of(data);
    // SAFETY: the driver's caller gave this function to be called with this data, on any thread.
    let call = move || unsafe { function(data.as_ptr()) };
    let stream = Stream::of(handle)?;
    // The real driver would capture the call, which the stand-in's graphs have no node for.
    check(capture::of(&stream).is_none(), CUDA_ERROR_NOT_SUPPORTED)?;
    from_host(host()?.enqueue_call(stream.for_work(), Box::new(call)))
}

pub fn cuStreamQuery(handle: CUstream) -> Result {
    let host = host_unless_lost()?;
    let stream = Stream::of(handle)?;
    capture::check_stream(&stream)?;
    check(stream.modelled_end().is_none_or(|end| end.has_passed()), CUDA_ERROR_NOT_READY)?;
    check(from_host(host.stream_done(&stream.host_stream))?, CUDA_ERROR_NOT_READY)
}

pub fn cuStreamSynchronize(handle: CUstream) -> Result {
    let host = host_unless_lost()?;
    let stream = Stream::of(handle)?;
    capture::check_stream(&stream)?;
    // A timed event can be the next kernel's start marker even after a wait.
    let ends_in_timed_event = matches!(*stream.tail.lock(), Tail::TimedEvent);
    if !ends_in_timed_event {
        stream.replace_tail(Tail::Other);
    }
    from_host(host.synchronize_stream(&stream.host_stream))
}
