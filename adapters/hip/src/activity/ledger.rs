//! One device's calls that still owe records, and the records that have come.
//!
//! A call is in the ledger from its start until it owes nothing, and so long its time is withheld.
//! The ledger makes no call of HIP's, and is told the time.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use urtick_driver::HostTime;
use urtick_driver::activity::{Activity, ActivityKind, Collected, CommandId, NativeStreamId};

use super::calls::SharedStream;
use super::clock::ClockOffset;
use super::record::{Describer, Record, Tally, Transfer, Work};

/// With more calls than this the oldest is given up. A hardware queue holds 16,384 packets.
pub(super) const MAX_CALLS: usize = 1 << 17;
/// More records than this between two collections are lost.
const MAX_RECORDS: usize = 1 << 17;

/// How many graphs' launches are remembered, for the sake of records that come after their end.
const MAX_GRAPHS: usize = 1 << 16;

/// How long a graph's launch stays open after its last record. Its branches run on streams of HIP's
/// own, whose batches may be reported just after the one that ends the launch.
const GRAPH_QUIET: Duration = Duration::from_millis(1);
/// How often a stream is asked whether it is idle, while an ended batch has not been reported.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a call on an idle stream may still owe records. HIP reports on the thread that runs host
/// functions, and one of those can hold it for long.
const PATIENCE: Duration = Duration::from_secs(10);
/// Like [`PATIENCE`], when a thread may be waiting for the record.
const PROMPT_PATIENCE: Duration = Duration::from_secs(1);

/// The stream of the records that are not HIP's. HIP counts its own streams from 0.
const NO_STREAM: NativeStreamId = NativeStreamId(u32::MAX);

/// What is known of a call at its start.
#[derive(Clone, Copy, Default)]
pub(super) struct NewCall {
    pub command: Option<CommandId>,
    /// `None` if other threads cannot name the stream, or it is destroyed.
    pub stream: Option<SharedStream>,
    pub transfer: Transfer,
}

/// What is known of a call as it returns.
#[derive(Clone, Copy)]
pub(super) struct Returned {
    /// The call's records. A graph's kernels are not counted, and barriers are only for a graph.
    pub owed: Tally,
    pub is_batch_ended: bool,
}

/// How near a call is to having its records reported.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The call has not returned.
    Calling,
    /// The call's batch may not have been ended.
    InOpenBatch,
    /// The batch has been ended. At this time the stream was last seen to be busy.
    InEndedBatch(HostTime),
    /// Since this time the work is known to be done, or out of our sight.
    Overdue(HostTime),
}

/// What a stream that owes records needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Prod {
    CheckIdle,
    EndBatch,
}

/// A call that has not had all of its records.
struct Call {
    known: NewCall,
    /// From the call's start to its return.
    span: Range<HostTime>,
    stage: Stage,
    owed: Tally,
    /// The records that have come, which they may do before the call returns.
    received: Tally,
    last_record: HostTime,
}

impl Call {
    fn missing_records(&self) -> u32 {
        self.received.short_of(self.owed)
    }

    fn is_graph(&self) -> bool {
        self.owed.barriers > 0
    }

    fn is_paid(&self, now: HostTime) -> bool {
        let may_get_more = self.is_graph() && now - self.last_record < GRAPH_QUIET;
        self.stage != Stage::Calling && self.missing_records() == 0 && !may_get_more
    }

    fn prod(&self, now: HostTime) -> Option<Prod> {
        match self.stage {
            Stage::InOpenBatch => Some(Prod::EndBatch),
            Stage::InEndedBatch(seen) if now - seen >= IDLE_CHECK_INTERVAL => Some(Prod::CheckIdle),
            _ => None,
        }
    }
}

/// A record that awaits collection, when its times are converted.
struct Pending {
    activity: Activity,
    nanos: Range<u64>,
    called: HostTime,
    reported: HostTime,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// Whether each command's batch is ended at once.
    pub is_prompt: bool,
    calls: BTreeMap<u64, Call>,
    /// When each of the latest graphs' launches began, by its id.
    graphs: BTreeMap<u64, HostTime>,
    pending: Vec<Pending>,
    describer: Describer,
    /// The device's number in records, once one of its kernels has been reported.
    node: Option<c_int>,
    lost: u64,
    /// How many records were counted as lost beforehand, and are not to be again if they do come.
    written_off: u64,
    unknown: u64,
    /// Whether the runtime has something to collect.
    has_news: bool,
    /// Whether the runtime has been woken, and will collect again by itself.
    is_awake: bool,
}

impl Ledger {
    pub(super) fn open_call(&mut self, id: u64, known: NewCall, now: HostTime) {
        if self.calls.len() >= MAX_CALLS
            && let Some((_, oldest)) = self.calls.pop_first()
        {
            self.write_off(oldest.missing_records());
        }
        let call = Call {
            known,
            span: now..now,
            stage: Stage::Calling,
            owed: Tally::ZERO,
            received: Tally::ZERO,
            last_record: now,
        };
        self.calls.insert(id, call);
    }

    /// Whether a call's records may not wait for later work.
    pub(super) fn is_urgent(&self, id: u64) -> bool {
        self.is_prompt && self.calls.get(&id).is_some_and(|call| call.known.command.is_some())
    }

    pub(super) fn note_return(&mut self, id: u64, returned: Returned, now: HostTime) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.span.end = now;
        call.owed = returned.owed;
        call.stage =
            if returned.is_batch_ended { Stage::InEndedBatch(now) } else { Stage::InOpenBatch };
        if call.is_graph() {
            if self.graphs.len() >= MAX_GRAPHS {
                self.graphs.pop_first();
            }
            self.graphs.insert(id, call.span.start);
        }
        if call.is_paid(now) {
            self.calls.remove(&id);
        } else {
            self.has_news = true;
        }
    }

    /// Takes a record of any device, and keeps it if it is this one's.
    pub(super) fn take_record(&mut self, record: &Record<'_>, now: HostTime) {
        if let Some(call) = self.calls.get_mut(&record.call_id) {
            call.received.count(record.work.operation());
            call.last_record = now;
            let known = call.known;
            let called = call.span.start;
            if call.is_paid(now) {
                self.calls.remove(&record.call_id);
            }
            self.keep_record(record, known, called, now);
        } else if let Some(&called) = self.graphs.get(&record.call_id) {
            // HIP can hold back a branch of the application's own graph for any length of time, as
            // `quirks::end_branches` says. By now any command of the launch has had its records.
            self.keep_record(record, NewCall::default(), called, now);
        } else {
            self.count_stray(record);
        }
    }

    fn keep_record(&mut self, record: &Record<'_>, call: NewCall, called: HostTime, now: HostTime) {
        let NewCall { command, transfer, .. } = call;
        match record.work {
            // HIP may move a copy to the device that has the memory, but never a kernel.
            Work::Kernel(_) => self.node = Some(record.node),
            Work::Unknown => self.unknown += 1,
            Work::Transfer { .. } | Work::Barrier => {}
        }
        if let Some(kind) = self.describer.describe(record.work, transfer) {
            let Record { call_id: sequence, stream, .. } = *record;
            let activity = Activity { kind, ran: None, stream, sequence, command };
            self.keep(Pending { activity, nanos: record.nanos.clone(), called, reported: now });
        }
    }

    /// Counts a record whose call was not traced, or has been given up.
    fn count_stray(&mut self, record: &Record<'_>) {
        let is_own = match record.work {
            Work::Barrier => false,
            // A copy with an id may be one that HIP has moved here from another device's stream.
            Work::Transfer { .. } if record.call_id != 0 => false,
            _ => self.node == Some(record.node),
        };
        if !is_own {
            return;
        }
        if record.call_id == 0 {
            self.unknown += 1;
        } else if self.written_off > 0 {
            self.written_off -= 1;
        } else {
            self.lost += 1;
        }
        self.has_news = true;
    }

    /// Counts the missing records of a call that is given up.
    fn write_off(&mut self, records: u32) {
        self.lost += u64::from(records);
        self.written_off += u64::from(records);
    }

    /// Adds a record for work that a call did on the host.
    pub(super) fn add_host_work(
        &mut self,
        call_id: u64,
        command: CommandId,
        kind: ActivityKind,
        ran: Range<HostTime>,
    ) {
        let Range { start, end } = ran;
        let command = Some(command);
        let activity = Activity { kind, ran: None, stream: NO_STREAM, sequence: call_id, command };
        self.keep(Pending { activity, nanos: start.0..end.0, called: start, reported: end });
    }

    fn keep(&mut self, record: Pending) {
        if self.pending.len() < MAX_RECORDS {
            self.pending.push(record);
        } else {
            self.lost += 1;
        }
        self.has_news = true;
    }

    /// Whether to wake the runtime. After that it collects until nothing is withheld.
    pub(super) fn take_wake(&mut self) -> bool {
        let should_wake = self.has_news && !self.is_awake;
        self.is_awake |= should_wake;
        should_wake
    }

    pub(super) fn streams_to_prod(&self, now: HostTime) -> Vec<SharedStream> {
        let mut streams = Vec::new();
        let due = self.calls.values().filter(|call| call.prod(now).is_some());
        for stream in due.filter_map(|call| call.known.stream) {
            if !streams.contains(&stream) {
                streams.push(stream);
            }
        }
        streams
    }

    pub(super) fn prod_for(&self, stream: SharedStream, now: HostTime) -> Option<Prod> {
        let calls = self.calls.values().filter(|call| call.known.stream == Some(stream));
        calls.filter_map(|call| call.prod(now)).max()
    }

    /// Notes that a stream has no open batch. No call on it has begun or returned since the prod began.
    pub(super) fn note_prod(&mut self, stream: SharedStream, is_idle: bool, now: HostTime) {
        let stage = if is_idle { Stage::Overdue(now) } else { Stage::InEndedBatch(now) };
        for call in self.calls_on(stream) {
            if matches!(call.stage, Stage::InOpenBatch | Stage::InEndedBatch(_)) {
                call.stage = stage;
            }
        }
    }

    /// Notes that a stream is destroyed, which has ended its batch.
    pub(super) fn forget_stream(&mut self, stream: SharedStream, now: HostTime) {
        self.note_prod(stream, true, now);
        for call in self.calls_on(stream) {
            call.known.stream = None;
        }
    }

    fn calls_on(&mut self, stream: SharedStream) -> impl Iterator<Item = &mut Call> {
        self.calls.values_mut().filter(move |call| call.known.stream == Some(stream))
    }

    /// Removes the calls whose records have come or cannot come.
    pub(super) fn close_calls(&mut self, now: HostTime) {
        let patience = if self.is_prompt { PROMPT_PATIENCE } else { PATIENCE };
        let mut missing_records = 0;
        self.calls.retain(|_, call| {
            if matches!(call.stage, Stage::Overdue(since) if now - since >= patience) {
                missing_records += call.missing_records();
                return false;
            }
            !call.is_paid(now)
        });
        self.write_off(missing_records);
    }

    /// Closes all calls that have returned. Each that still owes records gets one without times.
    pub(super) fn cut_calls_short(&mut self) {
        let returned = self.calls.extract_if(.., |_, call| call.stage != Stage::Calling);
        for (sequence, call) in returned.collect::<Vec<_>>() {
            let missing_records = call.missing_records();
            self.written_off += u64::from(missing_records);
            let work = match call.owed {
                Tally { dispatches: 0, barriers: 0, .. } => {
                    Work::Transfer { command_type: 0, bytes: 0 }
                }
                _ => Work::Kernel(c""),
            };
            let NewCall { command, transfer, .. } = call.known;
            if missing_records > 0
                && let Some(kind) = self.describer.describe(work, transfer)
            {
                let activity = Activity { kind, ran: None, stream: NO_STREAM, sequence, command };
                let Range { start, end } = call.span;
                self.keep(Pending { activity, nanos: 0..0, called: start, reported: end });
            }
        }
    }

    pub(super) fn is_open(&self, id: u64) -> bool {
        self.calls.contains_key(&id)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub(super) fn collect(&mut self, now: HostTime) -> Collected {
        self.close_calls(now);
        self.is_awake = !self.is_empty();
        self.has_news = false;

        let mut collected = Collected::default();
        let offset = ClockOffset::measure();
        for Pending { activity, nanos, called, reported } in take(&mut self.pending) {
            let ran = offset.convert(nanos, called, reported);
            collected.activities.push(Activity { ran, ..activity });
        }
        collected.withheld = self.withheld(now);
        collected.lost = take(&mut self.lost);
        collected.unknown = take(&mut self.unknown);
        collected
    }

    /// The times of the open calls. Calls that no other call came between share one range.
    fn withheld(&self, now: HostTime) -> Vec<Range<HostTime>> {
        let mut ranges: Vec<Range<HostTime>> = Vec::new();
        let mut next_id = None;
        for (&id, call) in &self.calls {
            let start = call.span.start;
            let last = if call.stage == Stage::Calling { now } else { call.span.end };
            let end = last + Duration::from_nanos(1);
            match ranges.last_mut().filter(|_| next_id == Some(id)) {
                Some(range) => *range = range.start.min(start)..range.end.max(end),
                None => ranges.push(start..end),
            }
            next_id = Some(id + 1);
        }
        ranges
    }
}

#[cfg(test)]
mod tests;
