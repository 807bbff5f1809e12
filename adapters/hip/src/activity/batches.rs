//! Makes HIP report on a stream that nobody waits for.
//!
//! HIP reports a stream's commands a batch at a time, once the batch has been ended and all of it has
//! run. A wait for the stream ends a batch, but a program need never wait. So a collection *prods*
//! each stream that owes records, by ending its batch.
//!
//! The stream may be the application's. While we prod it, it must be neither destroyed nor brought
//! into a capture, and no call may be holding it for a blocking copy. The hook sees all those calls,
//! and keeps them apart from prods.

use parking_lot::{Condvar, Mutex};
use urtick_driver::vendor::Current;
use urtick_driver::{Address, HostTime, ask, call};

use super::calls::SharedStream;
use super::ledger::{Ledger, Prod};
use crate::api::Api;
use crate::context::Context;
use crate::quirks;
use crate::sys::*;

/// A traced call that is using a stream.
struct Use {
    call_id: u64,
    stream: SharedStream,
    /// Set if a prod found the stream in use. The call then ends the batch as it returns.
    is_end_wanted: bool,
}

/// The streams that traced calls are using, and those that are being prodded.
struct Traffic {
    uses: Vec<Use>,
    prodded: Vec<SharedStream>,
}

static TRAFFIC: Mutex<Traffic> = Mutex::new(Traffic { uses: Vec::new(), prodded: Vec::new() });
static PROD_ENDED: Condvar = Condvar::new();

/// Whether a prod of one stream touches another. The null stream waits for the device's others.
fn touches(prodded: SharedStream, used: SharedStream) -> bool {
    prodded == used || (prodded.is_null() && prodded.ordinal == used.ordinal)
}

/// Waits for any prod of the stream to end, and keeps others off until [`end_use`].
pub(super) fn begin_use(call_id: u64, stream: SharedStream) {
    let mut traffic = TRAFFIC.lock();
    while traffic.prodded.iter().any(|&prodded| touches(prodded, stream)) {
        PROD_ENDED.wait(&mut traffic);
    }
    traffic.uses.push(Use { call_id, stream, is_end_wanted: false });
}

pub(super) fn end_use(call_id: u64, stream: SharedStream) {
    let mut traffic = TRAFFIC.lock();
    let is_own = |used: &Use| used.call_id == call_id && used.stream == stream;
    if let Some(index) = traffic.uses.iter().position(is_own) {
        traffic.uses.swap_remove(index);
    }
}

/// Whether a prod has left it to this call to end its stream's batch.
pub(super) fn is_end_wanted(call_id: u64) -> bool {
    TRAFFIC.lock().uses.iter().any(|used| used.call_id == call_id && used.is_end_wanted)
}

/// Keeps traced calls off a stream, until it is dropped.
struct Prodding(SharedStream);

impl Prodding {
    /// Gives `None` if the stream is in use.
    fn try_begin(stream: SharedStream) -> Option<Self> {
        let mut traffic = TRAFFIC.lock();
        let mut is_free = !traffic.prodded.contains(&stream);
        for used in &mut traffic.uses {
            is_free &= !touches(stream, used.stream);
            used.is_end_wanted |= used.stream == stream;
        }
        if !is_free {
            return None;
        }
        traffic.prodded.push(stream);
        Some(Self(stream))
    }
}

impl Drop for Prodding {
    fn drop(&mut self) {
        TRAFFIC.lock().prodded.retain(|&prodded| prodded != self.0);
        PROD_ENDED.notify_all();
    }
}

/// Prods the streams that owe records. One that cannot be prodded now is tried again next time.
pub(super) fn prod_streams(context: &Context, ledger: &Mutex<Ledger>) {
    let streams = ledger.lock().streams_to_prod(HostTime::now());
    for stream in streams {
        let Some(_prodding) = Prodding::try_begin(stream) else { continue };
        // The stream may have been destroyed before it was ours, and the ledger then knows.
        let Some(prod) = ledger.lock().prod_for(stream, HostTime::now()) else { continue };
        // SAFETY: the stream is live, and `_prodding` keeps it so.
        let outcome = context.with(|api| Ok(unsafe { carry_out(api, prod, stream.handle) }));
        if let Ok(Some(is_idle)) = outcome {
            ledger.lock().note_prod(stream, is_idle, HostTime::now());
        }
    }
}

/// Prods a stream, and says whether it was found idle. Gives `None` if its batch could not be ended.
///
/// # Safety
/// The stream is live.
unsafe fn carry_out(api: &Api, prod: Prod, stream: Address) -> Option<bool> {
    // SAFETY: the caller promises a live stream.
    if prod == Prod::CheckIdle && !unsafe { is_idle(api, stream) } {
        return Some(false);
    }
    // SAFETY: the caller promises a live stream.
    let is_ended = unsafe { end_batch(api, stream) };
    is_ended.then_some(prod == Prod::CheckIdle)
}

/// Ends a stream's batch, and says whether that could be done.
///
/// # Safety
/// The stream is live.
pub(super) unsafe fn end_batch(api: &Api, stream: Address) -> bool {
    // SAFETY: the caller promises a live stream.
    unsafe { unless_captured(api, stream, || quirks::end_batch(api, stream.as_ptr()).is_ok()) }
}

/// Whether all of a stream's work is known to be done.
///
/// # Safety
/// The stream is live.
unsafe fn is_idle(api: &Api, stream: Address) -> bool {
    // SAFETY: the caller promises a live stream.
    unsafe {
        unless_captured(api, stream, || {
            ask!(api, hipErrorNotReady, hipStreamQuery(stream.as_ptr())).unwrap_or(false)
        })
    }
}

/// Makes calls on a stream so that neither a capture nor the thread's last error shows a trace of
/// them. Gives `false` without making them if the stream is in a capture.
///
/// # Safety
/// The stream is live.
pub(super) unsafe fn unless_captured(
    api: &Api,
    stream: Address,
    calls: impl FnOnce() -> bool,
) -> bool {
    quirks::without_last_error(api, || {
        let _relaxed = api.relax_capture();
        let mut status = hipStreamCaptureStatusNone;
        // This fails for the null stream while a stream that it would wait for is in a capture.
        // SAFETY: the caller promises a live stream, and `status` is a valid place to write to.
        let asked = unsafe { call!(api, hipStreamIsCapturing(stream.as_ptr(), &mut status)) };
        asked.is_ok() && status == hipStreamCaptureStatusNone && calls()
    })
}
