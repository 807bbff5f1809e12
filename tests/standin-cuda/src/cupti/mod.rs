//! A stand-in for CUPTI's activity records, which behaves as CUPTI 13.0 does on an H100.
//!
//! - A record takes its place in a buffer during the call that submits the work. Each thread has a
//!   buffer of its own, which it requests when it needs one. With no buffer the record is dropped.
//! - Buffers come back on a thread of CUPTI's. A plain flush returns those whose work is all done,
//!   and closes the others. A forced flush returns all, with no times for work that is not done.
//! - A call has an external correlation record only if the call itself is being recorded. That takes
//!   the kind for all of the driver's calls: enabling a single call does nothing.
//! - Times are near `CLOCK_REALTIME`, with an offset and a drift.
//! - There is one subscriber, and one pair of buffer callbacks: the latest.
//!
//! As CUPTI 12 it leaves buffers open in a flush, which is the harder case for a client.
//!
//! | A kernel whose name ends in | Has |
//! |---|---|
//! | `_dropped` | no record, and counts as dropped |
//! | `_vanished` | no record, and nothing says so |
//! | `_incomplete` | a record without an end |
//! | `_unknown` | a record of a kind that no CUPTI has |
//! | `_paging` | its record, and one of each kind of paging: 3 faults and 8 KiB to the device, 1 fault and 4 KiB to the host |
//!
//! | Variable | Effect |
//! |---|---|
//! | `STANDIN_CUPTI_VERSION` | what `cuptiGetVersion` says, by default 28 or 130000, to suit the driver |
//! | `STANDIN_CUPTI_HELD` | another client is the subscriber from the start |
//! | `STANDIN_CUPTI_NO_PAGING` | paging cannot be recorded |
//!
//! This library exports only the functions of CUPTI 12.0 under their own names, so it can be loaded
//! as an old CUPTI. `tests/standin-cupti` is a library of its own that has all of them.

mod buffers;
mod functions;
mod records;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::*;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use parking_lot::Mutex;
use urtick_cuda::cupti::sys::*;
use urtick_cuda::sys::{CUcontext, CUstream};
use urtick_driver::{HostTime, Streams};

use crate::arguments::{Argument, Result, from_host};
use crate::counters;
use crate::device::{current_device, host};
use crate::stream::Stream;
pub use buffers::buffer_bytes;
pub use records::{CopyMemory, Work};
use records::{Record, Submitted, Times};

/// The driver's calls that CUPTI has names for. A call's callback id is its index, and all others
/// are recorded with the id 0.
const DRIVER_CALLS: [&CStr; 17] = [
    c"<invalid>",
    c"cuLaunchKernel",
    c"cuLaunchKernelEx",
    c"cuLaunchCooperativeKernel",
    c"cuLaunchHostFunc",
    c"cuGraphLaunch",
    c"cuMemcpyAsync",
    c"cuMemcpy2DAsync_v2",
    c"cuMemsetD8Async",
    c"cuMemsetD16Async",
    c"cuMemsetD32Async",
    c"cuMemsetD2D8Async",
    c"cuMemsetD2D16Async",
    c"cuMemsetD2D32Async",
    c"cuEventRecord",
    c"cuEventQuery",
    c"cuStreamSynchronize",
];

/// What is being recorded.
struct Enabled {
    kinds: BTreeSet<CUpti_ActivityKind>,
    unrecorded_calls: BTreeSet<CUpti_CallbackId>,
}

static ENABLED: Mutex<Enabled> =
    Mutex::new(Enabled { kinds: BTreeSet::new(), unrecorded_calls: BTreeSet::new() });

/// Correlation ids wrap around after a few calls, as they do in a long run.
static NEXT_CORRELATION: AtomicU32 = AtomicU32::new(u32::MAX - 20);

thread_local! {
    /// The correlation id of the thread's latest call.
    static CORRELATION: Cell<u32> = const { Cell::new(0) };
    /// The external ids that the thread has pushed. With no destructor, they outlast exit handlers.
    static EXTERNAL_IDS: RefCell<ManuallyDrop<Vec<(CUpti_ExternalCorrelationKind, u64)>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

fn is_enabled(kind: CUpti_ActivityKind) -> bool {
    ENABLED.lock().kinds.contains(&kind)
}

/// Whether kernels are being recorded.
pub fn is_recording() -> bool {
    is_enabled(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
}

/// How many kinds are being recorded, and how many calls are left out.
pub fn enabled_count() -> usize {
    let enabled = ENABLED.lock();
    enabled.kinds.len() + enabled.unrecorded_calls.len()
}

/// A call of the driver's that is being recorded. Its own record follows those of its work.
pub struct Call {
    id: CUpti_CallbackId,
}

impl Call {
    pub fn begin(name: &str) -> Option<Self> {
        let id = DRIVER_CALLS.iter().position(|call| call.to_bytes() == name.as_bytes());
        let id = id.unwrap_or(0) as u32;
        let correlation = NEXT_CORRELATION.fetch_add(1, SeqCst);
        CORRELATION.set(correlation);

        let is_recorded = is_enabled(CUPTI_ACTIVITY_KIND_DRIVER)
            && !ENABLED.lock().unrecorded_calls.contains(&id);
        if !is_recorded {
            return None;
        }
        if is_enabled(CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION)
            && let Some((kind, id)) = EXTERNAL_IDS.with_borrow(|ids| ids.last().copied())
        {
            buffers::place(Record::ExternalId { correlation, kind, id });
        }
        Some(Self { id })
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        buffers::place(Record::Call { correlation: CORRELATION.get(), id: self.id });
    }
}

/// Has `submit` put work on a stream's host stream, and records when that work runs.
pub fn record(
    stream: &Stream,
    host_stream: &urtick_host::Stream,
    work: Work,
    submit: impl FnOnce() -> Result,
) -> Result {
    if !is_enabled(work.kind()) {
        return submit();
    }
    let host = host()?;
    let times = Arc::new(Times::default());
    let at_start = Arc::clone(&times);
    let at_end = Arc::clone(&times);
    from_host(host.enqueue_call(host_stream, Box::new(move || at_start.start_now())))?;
    submit()?;
    from_host(host.enqueue_call(host_stream, Box::new(move || at_end.end_now())))?;
    place_work(stream, work, times)
}

/// Records a launch of a modelled kernel, whose times are known in advance.
pub fn record_modelled(stream: &Stream, work: Work, span: Range<HostTime>) -> Result {
    if !is_recording() {
        return Ok(());
    }
    if work.name_ends_with("_paging") && is_enabled(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) {
        buffers::place_on_own_thread(records::paging(current_device()?.ordinal as u32, &span));
    }
    place_work(stream, work, Arc::new(Times::known(span)))
}

/// A context's number in records.
fn context_id(context: CUcontext) -> u32 {
    context.addr() as u32
}

fn place_work(stream: &Stream, work: Work, times: Arc<Times>) -> Result {
    if work.name_ends_with("_dropped") {
        buffers::count_dropped();
    } else if !work.name_ends_with("_vanished") {
        let device = current_device()?.ordinal as u32;
        let correlation = CORRELATION.get();
        let context = context_id(stream.context()?);
        let submitted = Submitted { device, context, stream: stream.id, correlation, times };
        buffers::place(Record::Work(work, submitted));
    }
    Ok(())
}

macro_rules! export {
    (
        required { $($name:ident($($parameter:ident: $type:ty),*);)* }
        optional { $($newer:ident($($newer_parameter:ident: $newer_type:ty),*);)* }
    ) => {
        $(export!(stringify!($name), $name($($parameter: $type),*));)*
        $(export!(
            concat!("standin_", stringify!($newer)),
            $newer($($newer_parameter: $newer_type),*)
        );)*
    };
    ($symbol:expr, $name:ident($($parameter:ident: $type:ty),*)) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> CUptiResult {
            counters::increment(stringify!($name));
            match functions::$name($(Argument::from_raw($parameter)),*) {
                Ok(()) => CUPTI_SUCCESS,
                Err(code) => code,
            }
        }
    };
}
urtick_cuda::cupti_functions!(export);
export!(
    "standin_cuptiActivityGetEnabledKinds",
    cuptiActivityGetEnabledKinds(
        subscriber: CUpti_SubscriberHandle,
        kinds: *mut CUpti_ActivityKind,
        size: *mut u32,
        count: *mut u32
    )
);
