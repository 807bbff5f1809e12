//! Notes, as a command is submitted, how its records will be recognised.
//!
//! | The command | Its records are |
//! |---|---|
//! | is a kernel, copy or fill on a stream that only the runtime has, and no event wants its records | the next on that stream |
//! | is anything else | those with its [`CommandId`] |
//!
//! The first way is there because an id costs 0.5 µs a call with CUPTI 13.0 on an H100's host, and
//! the order costs nothing. Once one command needs an id, all pay for it, and so all use it.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use urtick_driver::activity::{CommandId, NativeStreamId};
use urtick_driver::{Address, Driver, HostTime};

use super::ActivityTimer;
use super::inbox::Note;
use super::matching::{Expected, Key, StreamKey};
use crate::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::timing::{Listener, Stream};

/// What a command puts on its stream, as far as activity records go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RecordedWork {
    OneKernel,
    /// Copies and fills in the device's own memory, or between that and the host's.
    Transfers {
        /// How many driver calls they are made of.
        calls: u32,
    },
    /// Copies that the driver may make on other streams, such as those between devices.
    OtherTransfers,
    /// A kernel after the transfers of its buffers.
    TransfersAndKernel,
    /// A graph, whose records are reported one by one. There may be none.
    Graph,
    /// Whatever a function of the application's submits, on any stream. That may be nothing.
    Native,
}

/// A command that is about to be submitted.
pub(crate) struct ClaimSpec {
    pub work: RecordedWork,
    /// A time before the command's first driver call.
    pub began: HostTime,
    /// Whether the command's event has times.
    pub is_profiled: bool,
}

/// When a command's records say that it ran, on their own clock. `None` if they give no time.
pub(super) type Hull = Option<Range<HostTime>>;

/// Who wants a command's times.
pub(super) struct Recipients {
    pub listener: Option<Arc<dyn Listener>>,
    pub event: Option<Arc<OnceLock<Hull>>>,
}

/// The records of a command whose event takes its times from them.
pub(crate) struct EventRecords<D: Driver> {
    pub(super) timer: Arc<ActivityTimer<D>>,
    pub(super) id: CommandId,
    /// Set when the records have been matched.
    pub(super) hull: Arc<OnceLock<Hull>>,
}

/// Claims the records of what this thread submits, until it is [completed](Self::complete).
/// If it is only dropped, the submission has failed, and any records are thrown away.
pub(crate) struct Claim<'a, D: Driver> {
    timer: &'a Arc<ActivityTimer<D>>,
    stream: &'a Stream<D>,
    /// `None` once the claim is completed.
    expected: Option<Expected<Recipients>>,
}

impl<D: Driver> ActivityTimer<D> {
    /// Claims the records of a command on a stream, unless nobody has a use for them.
    ///
    /// Work that no listener wants is claimed too, or it would pass for the application's own.
    pub(in crate::timing) fn claim<'a>(
        self: &'a Arc<Self>,
        spec: ClaimSpec,
        stream: &'a Stream<D>,
        native_id: Option<NativeStreamId>,
        is_private: bool,
    ) -> Option<Claim<'a, D>> {
        // A native command's event spans its function, which no record knows of.
        let is_for_event =
            spec.is_profiled && self.serves_events() && spec.work != RecordedWork::Native;
        if !is_for_event && !self.serves_listeners() {
            return None;
        }
        if is_for_event {
            self.deliver_promptly();
        }

        let can_go_by_order =
            is_private && native_id.is_some() && !is_for_event && !self.has_ids.load(Acquire);
        let key = match spec.work {
            RecordedWork::OneKernel if can_go_by_order => Key::NextKernel,
            RecordedWork::Transfers { calls } if can_go_by_order => Key::NextTransfers { calls },
            _ => self.enter_command(),
        };

        let expected = Expected {
            stream: native_id.map_or(StreamKey::Own(Address::of(stream)), StreamKey::Native),
            key,
            calls: spec.began..spec.began,
            has_parts: matches!(spec.work, RecordedWork::Graph | RecordedWork::Native),
            recipients: Recipients { listener: None, event: is_for_event.then(Arc::default) },
        };
        Some(Claim { timer: self, stream, expected: Some(expected) })
    }

    fn enter_command(&self) -> Key {
        self.enable_ids();
        let id = CommandId(self.last_command_id.fetch_add(1, Relaxed) + 1);
        self.source.enter_command(id);
        Key::Id(id)
    }

    /// Notes that a queue has begun to use a native stream.
    pub(in crate::timing) fn note_private_stream(&self, native_id: NativeStreamId) {
        if self.serves_listeners() && !self.has_ids.load(Acquire) {
            self.inbox.push(Note::PrivateStream(native_id));
        }
    }

    /// Notes that the application is getting a stream. Its work there would spoil the order of
    /// the runtime's, also after the stream has gone to another queue.
    pub(in crate::timing) fn note_shared_stream(
        &self,
        stream: &Stream<D>,
        native_id: Option<NativeStreamId>,
    ) {
        if !self.serves_listeners() {
            return;
        }
        self.enable_ids();
        if let Some(native_id) = native_id {
            let id = stream.timeline.listener().map(|listener| listener.stream_id());
            self.inbox.push(Note::SharedStream(native_id, id));
        }
    }
}

impl<D: Driver> Claim<'_, D> {
    /// The records for the command's event, if that takes its times from them.
    pub fn for_event(&self) -> Option<Arc<EventRecords<D>>> {
        let expected = self.expected.as_ref()?;
        let hull = Arc::clone(expected.recipients.event.as_ref()?);
        let Key::Id(id) = expected.key else { return None };
        Some(Arc::new(EventRecords { timer: Arc::clone(self.timer), id, hull }))
    }

    /// Ends the claim of a command whose last driver call returned at `calls_returned`. With
    /// `is_reported`, the stream's listener will be told what its records came to.
    ///
    /// The queue must be locked, so that a stream's claims are completed in its order.
    pub fn complete(mut self, calls_returned: HostTime, is_reported: bool) {
        let listener = self.stream.timeline.listener().filter(|_| is_reported).cloned();
        self.send(calls_returned, listener);
    }

    #[inline(always)]
    fn send(&mut self, calls_returned: HostTime, listener: Option<Arc<dyn Listener>>) {
        let Some(mut expected) = self.expected.take() else { return };
        if let Key::Id(_) = expected.key {
            self.timer.source.leave_command();
        }
        expected.calls.end = calls_returned;
        expected.recipients.listener = listener;
        self.timer.inbox.push(Note::Command(expected));
    }
}

impl<D: Driver> Drop for Claim<'_, D> {
    fn drop(&mut self) {
        let Some(expected) = &mut self.expected else { return };
        if expected.key.is_by_order() {
            // The work may or may not have records, so no later work can go by the order.
            self.timer.enable_ids();
            return;
        }
        // Any part of the work may have been submitted, or none.
        expected.has_parts = true;
        self.send(self.timer.now(), None);
    }
}
