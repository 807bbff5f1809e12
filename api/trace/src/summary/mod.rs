//! The summary level: a file of totals, whose size does not depend on the length of the run.
//!
//! The runtime records as it does for a fine trace. The [`Recorder`](crate::Recorder)'s thread adds
//! the records up where it would have appended them, and replaces the file now and then. So the file
//! is an ordinary trace, with [`TotalsFact`]s in place of its commands and waits.

mod coverage;
mod file;
mod host;
mod ranges;
mod totals;
mod work;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::Path;

use crate::fact::{Fact, HardwareFact, Milestone, Paging, Unusable};
use crate::frame::{self, Body};
use crate::range::RangeFact;
use crate::record::{Health, Process, Record, Sync, Work};
use host::HostSums;
use ranges::RangeSums;
pub use totals::{
    DeviceTotals, Durations, Gauge, HostTotals, RangeTotals, SensorTotals, Submitted, TotalsFact,
    WorkTotals,
};
use work::WorkSums;

/// The most names of kernels that a summary has, and the most bytes of them.
const MAX_KERNEL_NAMES: usize = 10_000;
const MAX_KERNEL_NAME_BYTES: usize = 4 << 20;
/// The number for kernels whose names there is no room for. No name has it.
const UNNAMED: u32 = 0;
/// The most pauses of the capture that a summary has. Later ones count as the host's own code.
const MAX_PAUSES: usize = 1000;

/// All that one source has recorded so far, in bounded room.
#[derive(Default)]
pub(crate) struct Sums {
    /// The encoded records that are kept as they came, of which there are only a few of each kind.
    kept: Vec<u8>,
    /// The numbers of the kernels' names that are in `kept`.
    names: HashSet<u32>,
    /// Those of `names` whose kernel's private memory is in `kept` too.
    names_with_private_memory: HashSet<u32>,
    name_bytes: usize,
    pause_count: usize,
    is_paused: bool,
    /// The devices of which the application has been given a stream.
    exposed_devices: BTreeSet<u32>,
    work: WorkSums,
    host: HostSums,
    ranges: RangeSums,
    switch_count: usize,
    paging: Vec<Paging>,
    health: BTreeMap<u32, Health>,
    unusable: BTreeMap<u32, Unusable>,
    dropped: u64,
    /// How many commands were unfinished at the source's end, once it has ended.
    end: Option<u64>,
}

impl Sums {
    pub fn new(process: Process, first_sync: Sync) -> Self {
        let mut sums = Self::default();
        sums.keep(&Record::Process(Box::new(process)));
        sums.keep(&Record::Sync(first_sync));
        sums.keep_fact(&Fact::Totals(TotalsFact::Begin));
        sums
    }

    /// Adds records that the recorder has encoded, and the number of those that it dropped.
    pub fn add(&mut self, records: &[u8], dropped: u64) {
        self.dropped = self.dropped.saturating_add(dropped);
        for body in frame::decode_own(records) {
            match body {
                Body::Record(record) => self.add_record(record),
                Body::Fact(fact) => self.add_fact(fact),
            }
        }
    }

    /// Replaces the source's part of the file. `now` is a reading of the clocks.
    pub fn save(&self, path: &Path, source: u32, now: Sync) -> io::Result<()> {
        let mut records = vec![Record::Sync(now), Record::Dropped(self.dropped)];
        records.extend(self.health.values().copied().map(Record::Health));
        records.extend(self.end.map(Record::End));

        let mut facts = vec![Fact::Totals(TotalsFact::Host(self.host.totals()))];
        facts.extend(self.work.facts().map(Fact::Totals));
        facts.extend(self.ranges.facts().map(Fact::Totals));
        facts.extend(self.paging.iter().copied().map(Fact::Paging));
        facts.extend(self.unusable.values().copied().map(Fact::Unusable));

        let mut bytes = self.kept.clone();
        for fact in &facts {
            frame::encode_fact(fact, &mut bytes);
        }
        for record in &records {
            frame::encode(record, &mut bytes);
        }
        file::replace_chunk(path, source, &bytes)
    }

    fn add_record(&mut self, record: Record) {
        match record {
            Record::Device(_) => self.keep(&record),
            Record::Name(number, ref symbol)
                if self.names.len() < MAX_KERNEL_NAMES
                    && self.name_bytes < MAX_KERNEL_NAME_BYTES =>
            {
                self.names.insert(number);
                self.name_bytes += symbol.len();
                self.keep(&record);
            }
            Record::Wait(wait) => self.host.add_wait(wait.call),
            Record::Health(health) => {
                self.health.insert(health.device, health);
            }
            Record::End(unfinished) => self.end = Some(unfinished),
            _ => {}
        }
    }

    /// A fact of a kind that is not named here is left out, so that no new kind makes the file grow.
    fn add_fact(&mut self, fact: Fact) {
        match fact {
            Fact::Command(mut command, timer, accuracy) => {
                self.forget_unknown_name(&mut command.work);
                for (work, _) in &mut command.nodes {
                    self.forget_unknown_name(work);
                }
                self.host.add_submission(command.call);
                self.work.add_command(&command, timer, accuracy);
            }
            Fact::Foreign(mut foreign) => {
                self.forget_unknown_name(&mut foreign.work);
                self.work.add_foreign(&foreign);
            }
            Fact::AdapterCall(call, kind) => self.host.add_call(call, kind),
            Fact::Paging(paging) => self.add_paging(paging),
            Fact::Unusable(more) => self.add_unusable(more),
            Fact::Milestone(Milestone::CapturePaused, _) => self.switch_capture(true, &fact),
            Fact::Milestone(Milestone::CaptureResumed, _) => self.switch_capture(false, &fact),
            Fact::Milestone(..)
            | Fact::Timer(_)
            | Fact::Hardware(HardwareFact::Architecture(..)) => {
                self.keep_fact(&fact);
            }
            Fact::Hardware(HardwareFact::PrivateMemory(name, _)) => {
                self.keep_private_memory(name, &fact);
            }
            Fact::Hardware(HardwareFact::Reading(device, interval, reading)) => {
                self.work.sensors_of(device).add(&reading, interval.length);
            }
            Fact::Range(fact) => self.add_range_fact(fact),
            Fact::Exposed(track) if !self.exposed_devices.contains(&track.device) => {
                self.exposed_devices.insert(track.device);
                self.keep_fact(&fact);
            }
            _ => {}
        }
    }

    fn add_range_fact(&mut self, fact: RangeFact) {
        match fact {
            RangeFact::Name(id, name) => self.ranges.add_name(id, name),
            RangeFact::Instances(_, instances) => {
                for instance in &instances {
                    self.ranges.add_instance(instance);
                }
            }
            RangeFact::InstancesWithStacks(_, instances) => {
                for (instance, _) in &instances {
                    self.ranges.add_instance(instance);
                }
            }
            RangeFact::Trigger(_) => self.keep_fact(&Fact::Range(fact)),
            // The first switch turns the capture on, and so does the last that is kept.
            RangeFact::Switch(_) if self.switch_count <= 2 * MAX_PAUSES => {
                self.switch_count += 1;
                self.keep_fact(&Fact::Range(fact));
            }
            _ => {}
        }
    }

    fn forget_unknown_name(&self, work: &mut Work) {
        if let Work::Kernel(kernel) = work
            && !self.names.contains(&kernel.name)
        {
            kernel.name = UNNAMED;
        }
    }

    /// Keeps the first `fact` on a kernel's private memory, if the kernel's name is kept.
    fn keep_private_memory(&mut self, name: u32, fact: &Fact) {
        if !self.names.contains(&name) {
            return;
        }
        let is_first = self.names_with_private_memory.insert(name);
        if is_first {
            self.keep_fact(fact);
        }
    }

    fn switch_capture(&mut self, is_pause: bool, fact: &Fact) {
        if is_pause == self.is_paused || (is_pause && self.pause_count == MAX_PAUSES) {
            return;
        }
        self.is_paused = is_pause;
        self.pause_count += usize::from(is_pause);
        self.keep_fact(fact);
    }

    fn add_paging(&mut self, more: Paging) {
        let is_same = |sum: &&mut Paging| (sum.device, sum.kind) == (more.device, more.kind);
        let Some(sum) = self.paging.iter_mut().find(is_same) else {
            self.paging.push(more);
            return;
        };
        let end = more.span.start.saturating_add(more.span.length);
        sum.span.length = sum.span.length.max(end.saturating_sub(sum.span.start));
        sum.busy = sum.busy.saturating_add(more.busy);
        sum.amount = sum.amount.saturating_add(more.amount);
    }

    fn add_unusable(&mut self, more: Unusable) {
        let sum = self.unusable.entry(more.device).or_default();
        sum.device = more.device;
        sum.lost += more.lost;
        sum.late += more.late;
        sum.incomplete += more.incomplete;
        sum.unknown += more.unknown;
    }

    fn keep(&mut self, record: &Record) {
        frame::encode(record, &mut self.kept);
    }

    fn keep_fact(&mut self, fact: &Fact) {
        frame::encode_fact(fact, &mut self.kept);
    }
}
