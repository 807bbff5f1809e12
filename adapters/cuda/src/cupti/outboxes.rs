//! Records that have been read, and wait for their device's source to collect them.
//!
//! A program often uses one of a machine's many devices. The others' sources are not woken, since
//! each would flush CUPTI on its own, and are not told of losses that cannot be theirs.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use urtick_driver::HostTime;
use urtick_driver::activity::{ActivityWaker, Collected};

use super::records::BufferRecords;

pub(super) type Wakers = SmallVec<[ActivityWaker; 2]>;

/// The records of one device, and the way to wake its source.
pub(super) struct Outbox {
    waker: ActivityWaker,
    opened: HostTime,
    /// Whether the source has ever collected.
    is_in_use: bool,
    records: Collected,
}

impl Outbox {
    fn has_records(&self) -> bool {
        !self.records.activities.is_empty() || !self.records.paging.is_empty()
    }
}

/// An outbox for each device that has a source. Other devices' records are discarded.
pub(super) struct Outboxes(BTreeMap<u32, Outbox>);

impl Outboxes {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn open(&mut self, device: u32, waker: ActivityWaker) {
        let records = Collected::default();
        self.0.insert(device, Outbox { waker, opened: HostTime::now(), is_in_use: false, records });
    }

    pub(super) fn close(&mut self, device: u32) -> Option<Outbox> {
        self.0.remove(&device)
    }

    pub(super) fn has(&self, device: u32) -> bool {
        self.0.contains_key(&device)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The wakers of the sources that have records to collect. If there is none, that of one source,
    /// whose flushes bring every device's records.
    pub(super) fn wakers(&self) -> Wakers {
        let with_records = self.0.values().filter(|outbox| outbox.has_records());
        let mut wakers: Wakers = with_records.map(|outbox| outbox.waker.clone()).collect();
        if wakers.is_empty() {
            let in_use = self.0.values().find(|outbox| outbox.is_in_use);
            let flusher = in_use.or(self.0.values().next());
            wakers.extend(flusher.map(|outbox| outbox.waker.clone()));
        }
        wakers
    }

    /// The size of all records that wait.
    pub(super) fn bytes(&self) -> usize {
        let records = self.0.values().map(|outbox| &outbox.records);
        records.map(|all| size_of_val(&*all.activities) + size_of_val(&*all.paging)).sum()
    }

    /// Sorts out the records of a buffer that was lent at `requested`.
    pub(super) fn deliver(&mut self, contents: BufferRecords, requested: HostTime) {
        for (device, activity) in contents.activities {
            let Some(outbox) = self.0.get_mut(&device) else { continue };
            // Work from before the source began may bear the ids of an earlier source's commands.
            let is_stale = requested < outbox.opened
                && activity.ran.as_ref().is_some_and(|ran| ran.end < outbox.opened);
            if !is_stale {
                outbox.records.activities.push(activity);
            }
        }
        for (device, paging) in contents.paging {
            // The host's faults name no device, and go to the first.
            let outbox = match device {
                Some(device) => self.0.get_mut(&device),
                None => self.0.values_mut().next(),
            };
            if let Some(outbox) = outbox {
                outbox.records.paging.push(paging);
            }
        }
        self.count_unusable(0, contents.unknown);
    }

    /// Counts records for every device that may have had them, since CUPTI does not say whose they
    /// were.
    fn count_unusable(&mut self, lost: u64, unknown: u64) {
        let is_any_in_use = self.0.values().any(|outbox| outbox.is_in_use);
        for outbox in self.0.values_mut() {
            if outbox.is_in_use || outbox.has_records() || !is_any_in_use {
                outbox.records.lost += lost;
                outbox.records.unknown += unknown;
            }
        }
    }

    /// Takes a device's records, after CUPTI has said that it has `lost` some more.
    pub(super) fn take(&mut self, device: u32, lost: u64) -> Collected {
        if let Some(outbox) = self.0.get_mut(&device) {
            outbox.is_in_use = true;
        }
        self.count_unusable(lost, 0);
        let outbox = self.0.get_mut(&device);
        outbox.map(|outbox| std::mem::take(&mut outbox.records)).unwrap_or_default()
    }
}
