//! A number for each stream, which no stream of another context has.
//!
//! CUPTI promises only that a stream's id is unique within its context. An application may have
//! contexts of its own on a device, and their work must not pass for a queue's.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use parking_lot::Mutex;
use urtick_driver::activity::NativeStreamId;
use urtick_driver::call;

use super::library::Cupti;
use super::session;
use crate::sys::{CUcontext, CUstream};

/// How many ids' contexts are remembered. Contexts that count their streams apart collide long before
/// that, so further ids are taken to be unique.
const MAX_IDS: usize = 1 << 16;

/// A stream whose id another context has had first gets its context's id times this, plus its own.
const CONTEXT_FACTOR: u32 = 1_000_000;

/// The context in which each stream id was first seen.
static FIRST_CONTEXTS: Mutex<BTreeMap<u32, u32>> = Mutex::new(BTreeMap::new());

/// The number of a stream, from CUPTI's ids. It is the stream's own id, which NVIDIA's tools show too,
/// unless that is taken.
pub(super) fn number(context_id: u32, stream_id: u32) -> NativeStreamId {
    let mut first_contexts = FIRST_CONTEXTS.lock();
    if first_contexts.len() < MAX_IDS {
        first_contexts.entry(stream_id).or_insert(context_id);
    }
    if first_contexts.get(&stream_id).is_none_or(|&first| first == context_id) {
        return NativeStreamId(stream_id);
    }
    NativeStreamId(context_id.wrapping_mul(CONTEXT_FACTOR).wrapping_add(stream_id))
}

/// A stream's number in records, while records are being made.
///
/// # Safety
/// `stream` is null or a live stream, and `context` is its context.
pub(crate) unsafe fn stream_number(context: CUcontext, stream: CUstream) -> Option<NativeStreamId> {
    let api = &Cupti::loaded()?.api;
    if !session::is_recording() {
        return None;
    }
    let mut context_id = 0;
    // SAFETY: the caller vouches for the context, and CUPTI only writes a `u32`.
    unsafe { call!(api, cuptiGetContextId(context, &mut context_id)) }.ok()?;

    // Only the null stream needs a context to say which stream it is.
    let context = if stream.is_null() { context } else { null_mut() };
    let mut stream_id = 0;
    // SAFETY: the caller vouches for both handles, and CUPTI only writes a `u32`.
    unsafe { call!(api, cuptiGetStreamIdEx(context, stream, 0, &mut stream_id)) }.ok()?;
    Some(number(context_id, stream_id))
}
