//! The functions that HIP calls: around each traced call on the calling thread, and with each record
//! on whichever thread finds the work done.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use urtick_driver::vendor::Current;
use urtick_driver::{Address, HostTime, Result};

use super::calls::{Arguments, CallData, CallKind, CallTable, SharedStream};
use super::ledger::{NewCall, Returned};
use super::record::{Endpoint, Operation, Record, Tally, Transfer};
use super::sys::*;
use super::{RECORDERS, Recorder, batches, graph_end};
use crate::api::Api;
use crate::context::Context;
use crate::quirks;

/// The hook's answers to whether a call or an operation is to be traced.
const TRACED: c_int = 0;
const NOT_TRACED: c_int = -1;

/// Newer releases of HIP pass this value in place of a record, to say that one will follow.
const RECORD_PROMISE: usize = 1;

/// What the hook needs to know of the loaded HIP.
struct Hip {
    api: &'static Api,
    calls: CallTable,
}

static HIP: OnceCell<Hip> = OnceCell::new();

/// The id of the next call that may make work. HIP gives 0 to the work of calls that are not traced.
static NEXT_CALL_ID: AtomicU64 = AtomicU64::new(1);

/// A traced call that has not returned.
#[derive(Clone, Copy)]
struct OpenCall {
    id: u64,
    kind: CallKind,
    /// `None` if the call's stream is not valid.
    ordinal: Option<c_int>,
    /// The call's stream, as the calling thread names it.
    own_stream: Option<Address>,
    shared_stream: Option<SharedStream>,
}

// None of these has a destructor, so they can be used while their thread ends.
thread_local! {
    static OPEN_CALL: Cell<Option<OpenCall>> = const { Cell::new(None) };
    /// The id of the thread's latest traced call, which [`id_if_copied_on_host`] clears and reads.
    static LAST_CALL_ID: Cell<Option<u64>> = const { Cell::new(None) };
    /// How often HIP has asked whether each operation is traced, since the thread's latest traced
    /// call began. HIP asks when it makes a command, so this tells how many records the call owes. The
    /// counts of copies and barriers are exact. About dispatches HIP asks at other times too.
    static QUESTIONS: Cell<Tally> = const { Cell::new(Tally::ZERO) };
    /// The id for the next fill that is made within a traced call, if that is a closing fill.
    static CLOSING_FILL_ID: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Gets ready for the hook to be called.
pub(super) fn prepare(api: &'static Api) -> Result<()> {
    HIP.get_or_try_init(|| CallTable::read(api).map(|calls| Hip { api, calls }))?;
    Ok(())
}

/// The function to put into the hook.
pub(super) fn address() -> *mut c_void {
    // The compiler may copy a function, but a static holds one address for it.
    static FUNCTION: unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int = on_hook;
    FUNCTION as *mut c_void
}

/// Makes one call of HIP's that copies. Gives the call's id if it was traced and HIP left the device
/// nothing to do.
pub(super) fn id_if_copied_on_host(copy: impl FnOnce() -> Result<()>) -> Result<Option<u64>> {
    LAST_CALL_ID.set(None);
    copy()?;
    Ok(LAST_CALL_ID.get().filter(|_| QUESTIONS.get().copies == 0))
}

/// Runs `work` so that no panic reaches HIP. A panic's only effect is that records go missing.
fn without_unwinding<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

fn for_recorders_of(ordinal: Option<c_int>, mut visit: impl FnMut(&Recorder)) {
    let recorders = RECORDERS.read_recursive();
    for recorder in recorders.iter().filter(|recorder| Some(recorder.context.ordinal) == ordinal) {
        visit(recorder);
    }
}

/// # Safety
/// `data` is what HIP passes with the domain.
unsafe extern "C" fn on_hook(domain: u32, number: u32, data: *mut c_void) -> c_int {
    let answer = without_unwinding(|| match domain {
        // SAFETY: in this domain HIP passes a call's data.
        ACTIVITY_DOMAIN_HIP_API => unsafe { offer_call(number, data.cast()) },
        ACTIVITY_DOMAIN_HIP_OPS => {
            if data.is_null() {
                count_question(number);
            } else if data.addr() != RECORD_PROMISE {
                // SAFETY: any other pointer is to a record that HIP has filled in.
                take_record(&unsafe { Record::read(&*data.cast()) });
            }
            TRACED
        }
        _ => NOT_TRACED,
    });
    answer.unwrap_or(NOT_TRACED)
}

fn count_question(number: u32) {
    if let Some(operation) = Operation::of(number) {
        let mut questions = QUESTIONS.get();
        questions.count(operation);
        QUESTIONS.set(questions);
    }
}

fn take_record(record: &Record<'_>) {
    for recorder in RECORDERS.read_recursive().iter() {
        recorder.update(|ledger| ledger.take_record(record, HostTime::now()));
    }
}

/// Says whether a call is traced, and if so gives it an id.
///
/// # Safety
/// `data` may be written to.
unsafe fn offer_call(number: u32, data: *mut CallData) -> c_int {
    let Some(call) = HIP.get().and_then(|hip| hip.calls.get(number)) else { return NOT_TRACED };
    let is_nested = OPEN_CALL.get().is_some();
    let id = match CLOSING_FILL_ID.take() {
        Some(id) => id,
        // The work of a call that is made within another belongs to the outer one, whose id stays set.
        None if is_nested => return NOT_TRACED,
        None if call.kind.makes_work() => NEXT_CALL_ID.fetch_add(1, Relaxed),
        None => 0,
    };
    // SAFETY: the caller promises that `data` may be written to. No field has a destructor.
    unsafe {
        call.clear_arguments(data);
        (*data).correlation_id = id;
        (*data).phase_enter = if is_nested { None } else { Some(on_call_enter) };
        (*data).phase_exit = if is_nested { None } else { Some(on_call_exit) };
    }
    TRACED
}

/// # Safety
/// `data` has been through [`offer_call`].
unsafe extern "C" fn on_call_enter(number: u32, data: *mut CallData) {
    without_unwinding(|| {
        let Some(hip) = HIP.get() else { return };
        let Some(call) = hip.calls.get(number) else { return };
        // SAFETY: `offer_call` has written the id and cleared the arguments.
        let (id, arguments) = unsafe { ((*data).correlation_id, call.arguments(data)) };
        enter_call(hip.api, id, call.kind, &arguments);
    });
}

fn enter_call(api: &Api, id: u64, kind: CallKind, arguments: &Arguments) {
    let ordinal = quirks::without_last_error(api, || arguments.ordinal(api));
    let shared_stream = ordinal.and_then(|ordinal| arguments.shared_stream(ordinal));
    if let Some(stream) = shared_stream {
        batches::begin_use(id, stream);
    }
    let own_stream = arguments.stream;
    OPEN_CALL.set(Some(OpenCall { id, kind, ordinal, own_stream, shared_stream }));
    LAST_CALL_ID.set(Some(id));
    QUESTIONS.set(Tally::ZERO);
    if !kind.makes_work() {
        return;
    }

    let endpoint = |address| Endpoint::at(api, address);
    let Arguments { to, from, bytes, .. } = *arguments;
    let transfer = Transfer { to: to.map(endpoint), from: from.map(endpoint), bytes };
    for_recorders_of(ordinal, |recorder| {
        let command = recorder.current_command();
        let call = NewCall { command, stream: shared_stream, transfer };
        recorder.ledger.lock().open_call(id, call, HostTime::now());
    });
}

extern "C" fn on_call_exit(_number: u32, _data: *mut CallData) {
    let (Some(hip), Some(call)) = (HIP.get(), OPEN_CALL.get()) else { return };
    without_unwinding(|| match call.kind {
        CallKind::Launch | CallKind::Transfer | CallKind::Graph => finish_work(hip.api, call),
        CallKind::Destroy => forget_stream(call),
        CallKind::Capture => {}
    });
    if let Some(stream) = call.shared_stream {
        batches::end_use(call.id, stream);
    }
    OPEN_CALL.set(None);
}

/// Ends the stream's batch if that is due, and tells the ledgers how many records the call owes.
fn finish_work(api: &'static Api, call: OpenCall) {
    let Some(ordinal) = call.ordinal else { return };
    let asked = QUESTIONS.get();
    let made_work = asked.dispatches > 0 || asked.copies > 0;
    let mut returned =
        Returned { owed: Tally { copies: asked.copies, ..Tally::ZERO }, is_batch_ended: false };
    match call.kind {
        CallKind::Launch => returned.owed.dispatches = asked.dispatches.min(1),
        CallKind::Graph if made_work => returned.owed.barriers = asked.barriers + 1,
        _ => {}
    }

    if let Some(stream) = call.own_stream.filter(|_| made_work && should_end_batch(call)) {
        // SAFETY: the application has just put work on the stream, in a call that has not returned.
        let ended = Context { api, ordinal }
            .with(|api| Ok(unsafe { end_batch(api, call, ordinal, stream) }));
        returned.is_batch_ended = ended.unwrap_or(false);
    }
    for_recorders_of(call.ordinal, |recorder| {
        recorder.update(|ledger| ledger.note_return(call.id, returned, HostTime::now()));
    });
}

fn should_end_batch(call: OpenCall) -> bool {
    let mut is_due = false;
    for_recorders_of(call.ordinal, |recorder| {
        is_due |= call.kind == CallKind::Graph || recorder.ledger.lock().is_urgent(call.id);
    });
    is_due || batches::is_end_wanted(call.id)
}

/// Ends the batch of a call's stream, and says whether that could be done. A graph's launch gets one
/// more record at its end, for the reason that [`graph_end`] gives.
///
/// # Safety
/// The stream is live, and its device is current.
unsafe fn end_batch(api: &Api, call: OpenCall, ordinal: c_int, stream: Address) -> bool {
    let barriers = QUESTIONS.get().barriers;
    // SAFETY: the caller promises a live stream.
    let mut is_ended = unsafe { batches::end_batch(api, stream) };
    if call.kind == CallKind::Graph && QUESTIONS.get().barriers == barriers {
        CLOSING_FILL_ID.set(Some(call.id | graph_end::CLOSING_FILL));
        // SAFETY: the caller promises a live stream of the current device.
        let is_filled = unsafe { graph_end::enqueue_closing_fill(api, ordinal, stream) };
        CLOSING_FILL_ID.set(None);
        // SAFETY: the caller promises a live stream.
        is_ended = is_filled && unsafe { batches::end_batch(api, stream) };
    }

    for_recorders_of(call.ordinal, |recorder| {
        if is_ended && recorder.ledger.lock().is_urgent(call.id) {
            // SAFETY: the caller promises a live stream of the current device.
            unsafe { recorder.batch_ends.mark(&recorder.context, call.id, stream) };
        }
    });
    is_ended
}

fn forget_stream(call: OpenCall) {
    let Some(stream) = call.shared_stream.filter(|stream| !stream.is_null()) else { return };
    for_recorders_of(call.ordinal, |recorder| {
        recorder.ledger.lock().forget_stream(stream, HostTime::now());
    });
}
