//! CUPTI's functions.

use std::env;
use std::ffi::*;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use urtick_cuda::cupti::sys::*;
use urtick_cuda::sys::{CUcontext, CUstream};

use super::buffers::{self, Callbacks, Flush};
use super::{DRIVER_CALLS, ENABLED, EXTERNAL_IDS, context_id, records};
use crate::arguments::{Out, Result, check, read, read_array};
use crate::device::driver_version;
use crate::stream::Stream;

static HAS_SUBSCRIBER: AtomicBool = AtomicBool::new(false);

fn version() -> u32 {
    match env::var("STANDIN_CUPTI_VERSION") {
        Ok(version) => version.parse().expect("STANDIN_CUPTI_VERSION is a number"),
        Err(_) if driver_version() < 13000 => 28,
        Err(_) => 130_000,
    }
}

pub fn cuptiGetVersion(out: Out<u32>) -> Result {
    out.put(version())
}

pub fn cuptiGetResultString(_code: CUptiResult, out: Out<*const c_char>) -> Result {
    out.put(c"CUPTI_ERROR".as_ptr())
}

pub fn cuptiSubscribe(
    out: Out<CUpti_SubscriberHandle>,
    callback: CUpti_CallbackFunc,
    _data: *mut c_void,
) -> Result {
    check(callback.is_some(), CUPTI_ERROR_INVALID_PARAMETER)?;
    let is_held = env::var_os("STANDIN_CUPTI_HELD").is_some() || HAS_SUBSCRIBER.swap(true, SeqCst);
    check(!is_held, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)?;
    out.put(std::ptr::dangling_mut())
}

pub fn cuptiUnsubscribe(subscriber: CUpti_SubscriberHandle) -> Result {
    let was_subscribed = !subscriber.is_null() && HAS_SUBSCRIBER.swap(false, SeqCst);
    check(was_subscribed, CUPTI_ERROR_INVALID_PARAMETER)
}

fn call_name(domain: CUpti_CallbackDomain, id: CUpti_CallbackId) -> Result<&'static CStr> {
    check(domain == CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_ERROR_INVALID_PARAMETER)?;
    DRIVER_CALLS.get(id as usize).copied().ok_or(CUPTI_ERROR_INVALID_PARAMETER)
}

pub fn cuptiGetCallbackName(
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    out: Out<*const c_char>,
) -> Result {
    out.put(call_name(domain, id)?.as_ptr())
}

pub fn cuptiGetContextId(context: CUcontext, out: Out<u32>) -> Result {
    check(!context.is_null(), CUPTI_ERROR_INVALID_CONTEXT)?;
    out.put(context_id(context))
}

pub fn cuptiGetStreamIdEx(
    _context: CUcontext,
    stream: CUstream,
    _is_per_thread: u8,
    out: Out<u32>,
) -> Result {
    out.put(Stream::of(stream).map_err(|_| CUPTI_ERROR_INVALID_STREAM)?.id)
}

pub fn cuptiActivityRegisterCallbacks(
    request: CUpti_BuffersCallbackRequestFunc,
    complete: CUpti_BuffersCallbackCompleteFunc,
) -> Result {
    let (request, complete) = request.zip(complete).ok_or(CUPTI_ERROR_INVALID_PARAMETER)?;
    buffers::register(Callbacks { request, complete });
    Ok(())
}

pub fn cuptiActivityEnable(kind: CUpti_ActivityKind) -> Result {
    ENABLED.lock().kinds.insert(kind);
    Ok(())
}

pub fn cuptiActivityDisable(kind: CUpti_ActivityKind) -> Result {
    ENABLED.lock().kinds.remove(&kind);
    Ok(())
}

/// Only counts the kinds.
pub fn cuptiActivityGetEnabledKinds(
    _subscriber: CUpti_SubscriberHandle,
    kinds: *mut CUpti_ActivityKind,
    _size: *mut u32,
    count: Out<u32>,
) -> Result {
    check(kinds.is_null(), CUPTI_ERROR_NOT_SUPPORTED)?;
    count.put(ENABLED.lock().kinds.len() as u32)
}

pub fn cuptiActivityEnableDriverApi(id: CUpti_CallbackId, enable: u8) -> Result {
    call_name(CUPTI_CB_DOMAIN_DRIVER_API, id)?;
    if enable == 0 {
        ENABLED.lock().unrecorded_calls.insert(id);
    } else {
        ENABLED.lock().unrecorded_calls.remove(&id);
    }
    Ok(())
}

pub fn cuptiActivityConfigureUnifiedMemoryCounter(
    counters: *mut CUpti_ActivityUnifiedMemoryCounterConfig,
    count: u32,
) -> Result {
    read_array(counters, count as usize)?;
    let has_paging = env::var_os("STANDIN_CUPTI_NO_PAGING").is_none();
    check(has_paging, CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED)
}

pub fn cuptiActivityFlushAll(flag: u32) -> Result {
    let flush = match flag {
        CUPTI_ACTIVITY_FLAG_FLUSH_FORCED => Flush::Forced,
        0 if version() < 130_000 => Flush::LeavingOpen,
        0 => Flush::Closing,
        _ => return Err(CUPTI_ERROR_INVALID_PARAMETER),
    };
    buffers::flush(flush)
}

pub fn cuptiActivityGetNextRecord(
    buffer: *mut u8,
    valid_bytes: usize,
    record: *mut *mut CUpti_Activity,
) -> Result {
    let previous = read(record)?;
    let next = if previous.is_null() {
        buffer.cast()
    } else {
        previous.wrapping_byte_add(records::size_of_kind(read(previous)?.kind))
    };
    check(next.addr() < buffer.addr() + valid_bytes, CUPTI_ERROR_MAX_LIMIT_REACHED)?;
    // SAFETY: the pointer has just been read through, and the caller lets it be written too.
    unsafe { record.write(next) };
    Ok(())
}

pub fn cuptiActivityGetNumDroppedRecords(
    _context: CUcontext,
    _stream: u32,
    out: Out<usize>,
) -> Result {
    out.put(buffers::take_dropped())
}

pub fn cuptiActivityPushExternalCorrelationId(
    kind: CUpti_ExternalCorrelationKind,
    id: u64,
) -> Result {
    EXTERNAL_IDS.with_borrow_mut(|ids| ids.push((kind, id)));
    Ok(())
}

pub fn cuptiActivityPopExternalCorrelationId(
    kind: CUpti_ExternalCorrelationKind,
    out: Out<u64>,
) -> Result {
    let popped = EXTERNAL_IDS.with_borrow_mut(|ids| ids.pop());
    let (popped_kind, id) = popped.expect("an external id was popped that was never pushed");
    assert_eq!(popped_kind, kind, "an external id was popped as another kind");
    out.put(id)
}
