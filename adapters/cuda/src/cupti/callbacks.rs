//! The two functions that CUPTI calls: for an empty buffer, and with a full one.

use std::panic::catch_unwind;
use std::ptr::null_mut;
use std::sync::LazyLock;

use parking_lot::Mutex;
use urtick_driver::activity::Collected;
use urtick_driver::{HostTime, is_own_thread};

use super::buffers::{Buffers, EmptyBuffer, Request};
use super::commands;
use super::library::Cupti;
use super::outboxes::Outboxes;
use super::records::Reader;
use crate::sys::CUcontext;

/// The most that lent buffers and uncollected records may take together. Beyond it CUPTI is refused
/// buffers, and counts the records that it drops.
const MAX_BYTES: usize = 32 << 20;

/// The process's buffers and records. No CUPTI function and no waker is called under its lock.
pub(super) static EXCHANGE: Mutex<Exchange> = Mutex::new(Exchange {
    buffers: Buffers::new(),
    outboxes: Outboxes::new(),
    last_heard: HostTime(0),
});

/// The reader of full buffers. It has a lock of its own, so that no launch waits for a buffer to be read.
static READER: LazyLock<Mutex<Reader>> = LazyLock::new(Mutex::default);

/// Every record that has not been collected: it is in a lent buffer, or else in an outbox.
pub(super) struct Exchange {
    pub(super) buffers: Buffers,
    pub(super) outboxes: Outboxes,
    /// When CUPTI last called back, which shows that the callbacks were then still ours.
    pub(super) last_heard: HostTime,
}

impl Exchange {
    /// Takes a device's records, and says what is withheld at the same instant.
    pub(super) fn collect(&mut self, device: u32, lost: u64) -> Collected {
        let mut collected = self.outboxes.take(device, lost);
        collected.withheld = self.buffers.windows();
        collected
    }
}

/// CUPTI's request for a buffer. A null buffer refuses it.
///
/// # Safety
/// The three pointers are valid places to write to.
pub(super) unsafe extern "C" fn lend(start: *mut *mut u8, bytes: *mut usize, records: *mut usize) {
    let refusal = EmptyBuffer { start: null_mut(), bytes: 0, max_records: 0 };
    // A panic may not unwind into CUPTI.
    let buffer = catch_unwind(next_buffer).ok().flatten().unwrap_or(refusal);
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        start.write(buffer.start);
        bytes.write(buffer.bytes);
        records.write(buffer.max_records);
    }
    // While calls are recorded, the poller's own calls would otherwise keep it awake for ever.
    if !is_own_thread() {
        let _ = catch_unwind(wake);
    }
}

fn next_buffer() -> Option<EmptyBuffer> {
    let mut exchange = EXCHANGE.lock();
    let request = Request { time: HostTime::now(), command: commands::current() };
    exchange.last_heard = request.time;
    let limit = MAX_BYTES.saturating_sub(exchange.outboxes.bytes());
    exchange.buffers.lend(request, limit)
}

/// CUPTI's return of a buffer, on a thread of its own.
///
/// # Safety
/// If `start` is a buffer from [`lend`], its first `valid_bytes` are records that CUPTI has done with.
pub(super) unsafe extern "C" fn take_back(
    _context: CUcontext,
    _stream: u32,
    start: *mut u8,
    _bytes: usize,
    valid_bytes: usize,
) {
    // A panic may not unwind into CUPTI.
    let _ = catch_unwind(|| {
        // A buffer that an earlier client lent is not ours to read or free.
        let request = EXCHANGE.lock().buffers.request_for(start)?;
        let cupti = Cupti::loaded()?;
        // SAFETY: the buffer is ours, so the caller vouches for its records.
        let contents = unsafe { READER.lock().read(cupti, start, valid_bytes, request.command) };
        let has_news = !contents.is_empty();

        let mut exchange = EXCHANGE.lock();
        let now = HostTime::now();
        exchange.buffers.take_back(start, valid_bytes, now);
        exchange.outboxes.deliver(contents, request.time);
        exchange.last_heard = now;
        drop(exchange);
        if has_news {
            wake();
        }
        Some(())
    });
}

/// Wakes the sources that should collect. The caller holds none of our locks.
pub(super) fn wake() {
    let wakers = EXCHANGE.lock().outboxes.wakers();
    for waker in wakers {
        waker();
    }
}
