//! The process's one use of CUPTI, which lasts while any device has a source.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use urtick_driver::activity::{ActivityWaker, Collected, Flush};
use urtick_driver::{HostTime, Result, call, ensure};

use super::callbacks::{self, EXCHANGE};
use super::kinds::Enabled;
use super::library::Cupti;
use super::rivals::{self, ProbeSchedule};
use super::sys::*;

/// Held for every call that changes or probes CUPTI's state, but not for a flush: a flush waits for
/// the wakers, which may need a lock of a thread that is waiting for this one. The buffer callbacks
/// never take it, and it is taken before [`EXCHANGE`].
static SESSION: Mutex<Session> = Mutex::new(Session {
    enabled: None,
    has_run: false,
    buffers_give_ids: false,
    probes: ProbeSchedule::new(),
});

/// Whether [`Session::enabled`] is set, for readers that should not wait for the lock.
static IS_STARTED: AtomicBool = AtomicBool::new(false);

struct Session {
    /// Set while any device has a source.
    enabled: Option<Enabled>,
    /// Whether we have ever enabled anything.
    has_run: bool,
    /// Set while each record has a buffer of its own. That is requested within the record's call, and so
    /// says whose the record is. The calls' records, which would treble the buffers, are then not needed.
    buffers_give_ids: bool,
    probes: ProbeSchedule,
}

/// Whether CUPTI is making records for us, as far as we know.
pub(super) fn is_recording() -> bool {
    IS_STARTED.load(SeqCst) && !rivals::has_given_way()
}

/// Begins to keep a device's records, and says whether they include paging.
pub(super) fn join(cupti: &Cupti, device: u32, waker: ActivityWaker) -> Result<bool> {
    let mut session = SESSION.lock();
    let is_taken = EXCHANGE.lock().outboxes.has(device);
    ensure!(!is_taken, Unavailable, "another platform in this process has the device's records");

    rivals::probe(cupti)?;
    if !session.has_run && !rivals::has_given_way() && rivals::has_enabled_kinds(cupti) {
        rivals::give_way();
    }
    if rivals::has_given_way() {
        return Err(rivals::held());
    }

    let enabled = match session.enabled.take() {
        Some(enabled) => enabled,
        None => {
            session.has_run = true;
            session.buffers_give_ids = false;
            start(cupti)?
        }
    };
    let has_paging = enabled.has_paging();
    session.enabled = Some(enabled);
    IS_STARTED.store(true, SeqCst);
    EXCHANGE.lock().outboxes.open(device, waker);
    Ok(has_paging)
}

fn start(cupti: &Cupti) -> Result<Enabled> {
    let api = &cupti.api;
    let mut exchange = EXCHANGE.lock();
    exchange.buffers.set_one_record_each(false);
    exchange.last_heard = HostTime::now();
    drop(exchange);

    // SAFETY: both callbacks keep CUPTI's contract for buffers, and do not unwind.
    unsafe {
        call!(
            api,
            cuptiActivityRegisterCallbacks(Some(callbacks::lend), Some(callbacks::take_back))
        )
    }?;
    let mut enabled = Enabled::default();
    if let Err(error) = enabled.add_work(api) {
        enabled.disable(api);
        return Err(error);
    }
    // Not every system can record paging. The source's name then says that it is left out.
    let _ = enabled.add_paging(api);
    Ok(enabled)
}

/// Stops keeping a device's records. The last device to leave turns them off.
pub(super) fn leave(cupti: &Cupti, device: u32) {
    let mut session = SESSION.lock();
    let mut exchange = EXCHANGE.lock();
    // The waker is the caller's code, and is dropped after both locks.
    let outbox = exchange.outboxes.close(device);
    let is_last = exchange.outboxes.is_empty();
    let has_buffers_out = exchange.buffers.are_any_out();
    drop(exchange);
    if is_last && let Some(enabled) = session.enabled.take() {
        IS_STARTED.store(false, SeqCst);
        if rivals::probe(cupti).is_ok() && !rivals::has_given_way() {
            enabled.disable(&cupti.api);
            // This brings our buffers back. With no waker left, it is safe under the lock.
            let _ = flush(cupti, Flush::Forced);
        }
    }
    drop(session);
    drop(outbox);
    if has_buffers_out {
        // The source that has left may have been the one that was flushing for all.
        callbacks::wake();
    }
}

pub(super) fn enable_ids(cupti: &Cupti) -> Result<()> {
    let mut session = SESSION.lock();
    rivals::probe(cupti)?;
    let Session { enabled, buffers_give_ids, .. } = &mut *session;
    let Some(enabled) = enabled.as_mut().filter(|_| !rivals::has_given_way()) else {
        return Err(rivals::taken_over());
    };
    if *buffers_give_ids { Ok(()) } else { enabled.add_ids(&cupti.api) }
}

pub(super) fn deliver_promptly(cupti: &Cupti) -> Result<()> {
    let was_prompt = EXCHANGE.lock().buffers.set_one_record_each(true);
    if was_prompt {
        return Ok(());
    }
    // The flush closes the buffers of many records that are out.
    flush(cupti, Flush::Plain)?;
    if flush_closes_buffers(cupti) {
        let mut session = SESSION.lock();
        session.buffers_give_ids = true;
        if let Some(enabled) = &mut session.enabled {
            enabled.remove_ids(&cupti.api);
        }
    }
    Ok(())
}

/// CUPTI 13.0 puts no more records into a buffer that a flush has passed over. CUPTI 12 is not known
/// to do the same, so its buffers count as open until their threads ask for the next.
fn flush_closes_buffers(cupti: &Cupti) -> bool {
    cupti.version.major() >= Some(13)
}

pub(super) fn collect(cupti: &Cupti, device: u32, how: Flush) -> Result<Collected> {
    let mut session = SESSION.lock();
    let exchange = EXCHANGE.lock();
    let last_heard = exchange.last_heard;
    let has_buffers_out = exchange.buffers.are_any_out();
    drop(exchange);
    // A forced flush would spoil another client's records, so it is never made on trust.
    if how == Flush::Forced || session.probes.is_due(HostTime::now(), last_heard) {
        rivals::probe(cupti)?;
    }
    // Paging records may be waiting in CUPTI with no buffer yet.
    let has_paging = session.enabled.as_ref().is_some_and(Enabled::has_paging);
    drop(session);

    if rivals::has_given_way() {
        return collect_last(device);
    }
    if has_buffers_out || has_paging || how == Flush::Forced {
        match flush(cupti, how) {
            Err(_) if rivals::has_given_way() => return collect_last(device),
            flushed => flushed?,
        }
    }
    let mut lost = 0;
    // SAFETY: a null context asks about the global queue, and CUPTI only writes a size.
    unsafe { call!(cupti.api, cuptiActivityGetNumDroppedRecords(null_mut(), 0, &mut lost)) }?;

    Ok(EXCHANGE.lock().collect(device, lost as u64))
}

/// After a takeover, gives the records that had come before it, and from then on the error.
fn collect_last(device: u32) -> Result<Collected> {
    let collected = EXCHANGE.lock().collect(device, 0);
    if collected.activities.is_empty() && collected.paging.is_empty() {
        return Err(rivals::taken_over());
    }
    Ok(collected)
}

fn flush(cupti: &Cupti, how: Flush) -> Result<()> {
    if rivals::has_given_way() {
        return Err(rivals::taken_over());
    }
    let flag = match how {
        Flush::Plain => 0,
        Flush::Forced => CUPTI_ACTIVITY_FLAG_FLUSH_FORCED,
    };
    let began = HostTime::now();
    // SAFETY: the function takes no pointer, and no lock is held that the callbacks take.
    match unsafe { (cupti.api.cuptiActivityFlushAll)(flag) } {
        CUPTI_SUCCESS => {}
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            rivals::give_way();
            return Err(rivals::taken_over());
        }
        code => return Err(cupti.api.error("cuptiActivityFlushAll", code)),
    }
    if flush_closes_buffers(cupti) {
        EXCHANGE.lock().buffers.close_lent_before(began);
    }
    Ok(())
}
