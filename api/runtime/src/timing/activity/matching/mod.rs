//! Joins activity records with their commands. Nothing here calls the driver.
//!
//! A command is matched once none of its records can still be withheld, and only after the commands
//! before it on its stream. So a command that then lacks a record has lost it. Where it is in doubt
//! whose a record is, the record is counted and thrown away.

mod stream;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;

use smallvec::SmallVec;
use urtick_driver::activity::{Activity, CommandId, NativeStreamId};
use urtick_driver::{Address, HostTime};

use crate::timing::StreamId;
use stream::{Owner, StreamState};

/// With more commands or records than this waiting, withheld commands are given up. A long kernel
/// withholds the records in its buffer for as long as it runs, and those hold up their streams'.
const MAX_WAITING_COMMANDS: usize = 32_768;
const MAX_WAITING_RECORDS: usize = 262_144;
/// The records of one command beyond this many are reported as foreign work. A native command's
/// function may submit without end.
const MAX_RECORDS_OF_COMMAND: usize = 65_536;
/// A program may make queues of its own streams without end. Foreign work on a stream that has been
/// forgotten is still reported, but not as the queue's.
const MAX_STREAMS: usize = 4096;

/// How a command's records are recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    /// The one record is that of the stream's next kernel without an id.
    NextKernel,
    /// The records are those of the stream's next copies and fills without an id.
    NextTransfers {
        calls: u32,
    },
    Id(CommandId),
}

impl Key {
    pub fn is_by_order(self) -> bool {
        !matches!(self, Self::Id(_))
    }

    /// How many driver calls' records the command takes by their order.
    fn calls_by_order(self) -> usize {
        match self {
            Self::NextKernel => 1,
            Self::NextTransfers { calls } => calls as usize,
            Self::Id(_) => 0,
        }
    }
}

/// Names a stream. A native stream keeps its key when it goes from one queue to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StreamKey {
    Native(NativeStreamId),
    /// The address of the runtime's own object, where the driver has no number for the stream.
    Own(Address),
}

/// A command that is waiting for its records.
pub(super) struct Expected<R> {
    pub stream: StreamKey,
    pub key: Key,
    /// The time in which the command's driver calls were made.
    pub calls: Range<HostTime>,
    /// Whether the records are reported one by one. Only such a command may have none.
    pub has_parts: bool,
    pub recipients: R,
}

pub(super) type Records = SmallVec<[Activity; 1]>;

/// What matching has found.
pub(super) enum Match<R> {
    /// A command and all its records, or `None` if those cannot be had.
    Command(Expected<R>, Option<Records>),
    /// A record of no command's, and the queue's stream that it ran on, if any.
    Foreign(Activity, Option<StreamId>),
}

/// Counts of records that give no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Unusable {
    /// Records that never came, and those whose owner was in doubt because of that.
    pub lost: u64,
    /// Commands whose records were withheld for too long.
    pub late: u64,
    /// Records that came without their times.
    pub incomplete: u64,
    /// Records of a kind that the back end cannot read.
    pub unknown: u64,
}

/// One device's commands and records that wait for each other. `R` says who wants a command's times.
pub(super) struct Matcher<R> {
    streams: BTreeMap<StreamKey, StreamState<R>>,
    identified: IdentifiedRecords,
    /// Commands whose calls began before this may have lost records.
    last_loss: HostTime,
    pub unusable: Unusable,
    /// What has been matched, with each stream's commands in order.
    pub matches: VecDeque<Match<R>>,
}

/// The records with an id that no command has taken yet.
#[derive(Default)]
struct IdentifiedRecords {
    by_id: HashMap<CommandId, Records>,
    count: usize,
    /// Commands that were given up, whose records may yet come.
    given_up: HashSet<CommandId>,
}

impl IdentifiedRecords {
    fn take(&mut self, id: CommandId) -> Records {
        let records = self.by_id.remove(&id).unwrap_or_default();
        self.count -= records.len();
        records
    }

    fn give_up(&mut self, id: CommandId) {
        self.take(id);
        if self.given_up.len() >= MAX_WAITING_COMMANDS {
            self.given_up.clear();
        }
        self.given_up.insert(id);
    }
}

impl<R> Default for Matcher<R> {
    fn default() -> Self {
        Self {
            streams: BTreeMap::new(),
            identified: IdentifiedRecords::default(),
            last_loss: HostTime::default(),
            unusable: Unusable::default(),
            matches: VecDeque::new(),
        }
    }
}

impl<R> Matcher<R> {
    pub fn expect(&mut self, command: Expected<R>) {
        self.streams.entry(command.stream).or_default().waiting.push_back(command);
    }

    /// Notes that all records without an id on a stream are the runtime's.
    pub fn note_private_stream(&mut self, stream: NativeStreamId) {
        self.streams.entry(StreamKey::Native(stream)).or_default().owner = Owner::Runtime;
    }

    /// Notes that the application has a queue's stream from now on.
    pub fn note_shared_stream(&mut self, stream: NativeStreamId, id: Option<StreamId>) {
        self.streams.entry(StreamKey::Native(stream)).or_default().owner = Owner::Shared(id);
    }

    /// Notes that some records of work that was submitted before `now` will never come.
    pub fn note_loss(&mut self, count: u64, now: HostTime) {
        self.unusable.lost += count;
        self.last_loss = now;
        self.lose_order();
    }

    /// Notes records that could not be read. Any of them may have been a command's.
    pub fn note_unknown(&mut self, count: u64) {
        self.unusable.unknown += count;
        self.lose_order();
    }

    fn lose_order(&mut self) {
        for stream in self.streams.values_mut() {
            stream.is_order_lost |= stream.is_runtimes();
        }
    }

    pub fn add_record(&mut self, record: Activity) {
        if let Some(id) = record.command {
            if self.identified.given_up.contains(&id) {
                return;
            }
            let records = self.identified.by_id.entry(id).or_default();
            if records.len() < MAX_RECORDS_OF_COMMAND {
                records.push(record);
                self.identified.count += 1;
                return;
            }
        }
        let Some(stream) = self.streams.get_mut(&StreamKey::Native(record.stream)) else {
            self.matches.push_back(Match::Foreign(record, None));
            return;
        };
        if record.command.is_none() {
            let place = stream.anonymous.partition_point(|other| other.sequence <= record.sequence);
            stream.anonymous.insert(place, record);
        } else {
            self.matches.push_back(Match::Foreign(record, stream.shared_as()));
        }
    }

    /// Matches the commands whose calls lie outside all `withheld` times.
    pub fn match_complete(&mut self, withheld: &[Range<HostTime>]) {
        let is_complete = |command: &Expected<R>| {
            let calls = &command.calls;
            !withheld.iter().any(|time| time.start <= calls.end && calls.start <= time.end)
        };
        let keys: Vec<_> = self.streams.keys().copied().collect();
        for key in keys {
            self.match_stream(key, is_complete);
        }
        while self.is_crowded()
            && let Some(key) = self.give_up_one()
        {
            self.match_stream(key, is_complete);
        }
        self.forget_streams();
    }

    /// Forgets the streams of which nothing is known, and the oldest shared ones if there are too many.
    fn forget_streams(&mut self) {
        self.streams.retain(|_, stream| stream.has_state());
        let mut surplus = self.streams.len().saturating_sub(MAX_STREAMS);
        self.streams.retain(|_, stream| {
            let is_at_rest = matches!(stream.owner, Owner::Shared(_)) && stream.waiting.is_empty();
            let is_forgotten = is_at_rest && surplus > 0;
            surplus -= usize::from(is_forgotten);
            !is_forgotten
        });
    }

    /// Gives up all waiting commands, because no more records will come.
    pub fn abandon_all(&mut self) {
        for stream in std::mem::take(&mut self.streams).into_values() {
            self.unusable.lost += stream.waiting.len() as u64;
            let commands = stream.waiting.into_iter();
            self.matches.extend(commands.map(|command| Match::Command(command, None)));
        }
        self.identified = IdentifiedRecords::default();
    }

    /// The records so far of a command that has not been matched, and whose calls began at `submit`.
    /// `None` if it has none, or may have lost some: the rest would give too short a time.
    pub fn records_of(&self, id: CommandId, submit: HostTime) -> Option<&[Activity]> {
        let records = self.identified.by_id.get(&id)?;
        let may_lack_some = submit <= self.last_loss || may_be_cut_off(records);
        (!may_lack_some).then_some(records)
    }

    pub fn has_waiting_commands(&self) -> bool {
        self.streams.values().any(|stream| !stream.waiting.is_empty())
    }

    /// Whether the order of some stream's records can no longer be relied on.
    pub fn is_any_order_lost(&self) -> bool {
        self.streams.values().any(|stream| stream.is_order_lost)
    }

    /// Gives back the memory that a burst has taken.
    pub fn shrink(&mut self) {
        self.matches.shrink_to_fit();
        self.identified.by_id.shrink_to_fit();
        for stream in self.streams.values_mut() {
            stream.waiting.shrink_to_fit();
            stream.anonymous.shrink_to_fit();
        }
    }

    fn match_stream(&mut self, key: StreamKey, is_complete: impl Fn(&Expected<R>) -> bool) {
        let Some(stream) = self.streams.get_mut(&key) else { return };
        let count = stream.waiting.iter().take_while(|command| is_complete(command)).count();

        let complete = stream.waiting.iter().take(count);
        let calls_made: usize = complete.map(|command| command.key.calls_by_order()).sum();
        let calls_recorded = stream.calls_recorded();
        if !stream.is_order_lost && calls_recorded < calls_made {
            self.unusable.lost += (calls_made - calls_recorded) as u64;
            stream.is_order_lost = true;
        }

        let mut are_ids_missing = false;
        for _ in 0..count {
            let Some(command) = stream.waiting.pop_front() else { break };
            let records = match command.key {
                Key::NextKernel | Key::NextTransfers { .. } => stream.take_next(command.key),
                Key::Id(id) => {
                    let records = self.identified.take(id);
                    are_ids_missing |= stream.has_records_of_no_command();
                    if command.calls.start <= self.last_loss || are_ids_missing {
                        self.unusable.lost += records.len() as u64;
                        None
                    } else if records.is_empty() && !command.has_parts {
                        self.unusable.lost += 1;
                        None
                    } else {
                        Some(records)
                    }
                }
            };
            self.matches.push_back(Match::Command(command, records));
        }

        if !stream.is_runtimes() {
            let id = stream.shared_as();
            self.matches
                .extend(stream.anonymous.drain(..).map(|record| Match::Foreign(record, id)));
        } else if stream.is_order_lost || are_ids_missing {
            self.unusable.lost += stream.anonymous.len() as u64;
            stream.anonymous.clear();
        }
    }

    fn is_crowded(&self) -> bool {
        let commands: usize = self.streams.values().map(|stream| stream.waiting.len()).sum();
        let anonymous: usize = self.streams.values().map(|stream| stream.anonymous.len()).sum();
        commands > MAX_WAITING_COMMANDS || anonymous + self.identified.count > MAX_WAITING_RECORDS
    }

    /// Gives up the first command of the stream that has the most waiting, and returns that stream.
    fn give_up_one(&mut self) -> Option<StreamKey> {
        let (&key, stream) =
            self.streams.iter_mut().max_by_key(|(_, stream)| stream.waiting.len())?;
        let command = stream.waiting.pop_front()?;
        match command.key {
            Key::NextKernel | Key::NextTransfers { .. } => stream.is_order_lost = true,
            Key::Id(id) => self.identified.give_up(id),
        }
        self.unusable.late += 1;
        self.matches.push_back(Match::Command(command, None));
        Some(key)
    }
}

/// Whether a command has as many records as it can keep, so that later ones went as foreign work.
pub(super) fn may_be_cut_off(records: &[Activity]) -> bool {
    records.len() >= MAX_RECORDS_OF_COMMAND
}

#[cfg(test)]
mod tests;
