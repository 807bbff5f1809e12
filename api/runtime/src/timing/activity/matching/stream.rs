//! The records without an id, which belong to commands by their order on a stream.

use std::collections::VecDeque;

use urtick_driver::activity::{Activity, ActivityKind};

use super::{Expected, Key, Records};
use crate::timing::StreamId;

/// Whose the records without an id are, on one stream.
#[derive(Clone, Copy, Default)]
pub(super) enum Owner {
    /// The runtime's.
    Runtime,
    /// The application's, once the commands that go by their order have taken theirs.
    Shared(Option<StreamId>),
    #[default]
    Application,
}

/// One stream's commands that wait for records, and its records that wait for commands.
pub(super) struct StreamState<R> {
    pub waiting: VecDeque<Expected<R>>,
    /// The records without an id that no command has taken yet, in the order of their calls.
    pub anonymous: VecDeque<Activity>,
    pub owner: Owner,
    /// Whether a record is missing, so that the order no longer says whose a record is.
    pub is_order_lost: bool,
}

impl<R> Default for StreamState<R> {
    fn default() -> Self {
        Self {
            waiting: VecDeque::new(),
            anonymous: VecDeque::new(),
            owner: Owner::default(),
            is_order_lost: false,
        }
    }
}

fn is_same_call(first: &Activity, second: &Activity) -> bool {
    first.sequence == second.sequence
}

impl<R> StreamState<R> {
    /// How many driver calls the records without an id are of.
    pub fn calls_recorded(&mut self) -> usize {
        self.anonymous.make_contiguous().chunk_by(is_same_call).count()
    }

    /// Whether the records without an id are needed for the runtime's commands.
    pub fn is_runtimes(&self) -> bool {
        matches!(self.owner, Owner::Runtime) || self.goes_by_order()
    }

    /// Takes the records of a command that goes by its order. If the next records are of another
    /// kind than the command's, the order is lost.
    pub fn take_next(&mut self, key: Key) -> Option<Records> {
        let calls =
            self.anonymous.make_contiguous().chunk_by(is_same_call).take(key.calls_by_order());
        let count: usize = calls.map(<[_]>::len).sum();
        let is_kernel = |record: &Activity| matches!(record.kind, ActivityKind::Kernel(_));
        let mut next = self.anonymous.range(..count);
        self.is_order_lost |= next.any(|record| is_kernel(record) != (key == Key::NextKernel));
        if self.is_order_lost {
            return None;
        }
        Some(self.anonymous.drain(..count).collect())
    }

    /// Whether records of the runtime's have come without their ids, once a command with an id is
    /// next. No later command goes by its order, so any of those records may be a part of that one.
    pub fn has_records_of_no_command(&self) -> bool {
        matches!(self.owner, Owner::Runtime) && !self.is_order_lost && !self.anonymous.is_empty()
    }

    /// Whether a waiting command is to be matched by its order.
    fn goes_by_order(&self) -> bool {
        self.waiting.iter().any(|command| command.key.is_by_order())
    }

    pub fn shared_as(&self) -> Option<StreamId> {
        match self.owner {
            Owner::Shared(id) => id,
            Owner::Runtime | Owner::Application => None,
        }
    }

    /// Whether anything would be lost by forgetting the stream.
    pub fn has_state(&self) -> bool {
        !self.waiting.is_empty() || !matches!(self.owner, Owner::Application)
    }
}
