//! A pool's retired slots: those that have been given back, and that submitted work may still use.
//!
//! No operation here costs more for there being many slots in flight.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use urtick_driver::{Address, Driver};

use super::slabs::{SizeClass, Slot};
use crate::Queue;
use crate::queue::SubmittedCommand;

/// The slots that were retired between two looks at whether the devices are idle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Generation(u64);

/// A slot that a queue has freed.
pub(super) struct FreedSlot<D: Driver> {
    pub slot: Slot,
    /// No work after this command uses the slot.
    pub last_use: SubmittedCommand<D>,
    generation: Generation,
}

/// A size class, and the address of a stream's timeline.
type ClassAndStream = (SizeClass, Address);

pub(super) struct RetiredSlots<D: Driver> {
    /// The slots that any work submitted before their retirement may use, oldest first.
    dropped: VecDeque<(Generation, Slot)>,
    dropped_bytes: usize,
    /// The slots whose last user is known. A stream finishes its commands in order, so each list is
    /// examined only up to its first slot in use. No list is empty.
    freed: BTreeMap<ClassAndStream, VecDeque<FreedSlot<D>>>,
    now: Generation,
}

impl<D: Driver> RetiredSlots<D> {
    pub fn new() -> Self {
        Self {
            dropped: VecDeque::new(),
            dropped_bytes: 0,
            freed: BTreeMap::new(),
            now: Generation(0),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.dropped.is_empty() && self.freed.is_empty()
    }

    /// The bytes of the slots whose last user is not known.
    pub fn dropped_bytes(&self) -> usize {
        self.dropped_bytes
    }

    /// Ends the present generation and returns it. Slots that are retired from now on are of a later one.
    pub fn end_generation(&mut self) -> Generation {
        let ended = self.now;
        self.now = Generation(ended.0 + 1);
        ended
    }

    /// Retires a slot that only work up to `last_use` uses, or without that any work so far.
    pub fn add(&mut self, slot: Slot, last_use: Option<SubmittedCommand<D>>) {
        let generation = self.now;
        let Some(last_use) = last_use else {
            self.dropped.push_back((generation, slot));
            self.dropped_bytes += slot.class.size;
            return;
        };
        let stream = Address::of(Arc::as_ptr(&last_use.point.timeline));
        let list = self.freed.entry((slot.class, stream)).or_default();
        list.push_back(FreedSlot { slot, last_use, generation });
    }

    /// Takes a slot of a size class that `queue` has freed, whether or not that free is done.
    pub fn take_freed_by(&mut self, queue: &Queue<D>, class: SizeClass) -> Option<FreedSlot<D>> {
        let is_queues = |freed: &FreedSlot<D>| queue.has(&freed.last_use);
        let mut lists = self.freed.range_mut(all_streams(class));
        let (&key, list) = lists.find(|(_, list)| list.back().is_some_and(is_queues))?;
        let freed = list.pop_back();
        if list.is_empty() {
            self.freed.remove(&key);
        }
        freed
    }

    /// Gives `reuse` the slots whose last user is done. This asks the device, but does not block.
    pub fn take_finished(&mut self, reuse: impl FnMut(Slot)) {
        let is_done = |freed: &FreedSlot<D>| {
            freed.last_use.point.is_found_done() && freed.last_use.was_seen_done()
        };
        self.take_freed_while(is_done, reuse);
    }

    /// Gives `reuse` all slots that were retired up to the end of a generation.
    pub fn take_up_to(&mut self, last: Generation, mut reuse: impl FnMut(Slot)) {
        while let Some((_, slot)) = self.dropped.pop_front_if(|(generation, _)| *generation <= last)
        {
            self.dropped_bytes -= slot.class.size;
            reuse(slot);
        }
        self.take_freed_while(|freed| freed.generation <= last, reuse);
    }

    fn take_freed_while(
        &mut self,
        is_unused: impl Fn(&FreedSlot<D>) -> bool,
        mut reuse: impl FnMut(Slot),
    ) {
        self.freed.retain(|_, list| {
            while let Some(freed) = list.pop_front_if(|freed| is_unused(freed)) {
                reuse(freed.slot);
            }
            !list.is_empty()
        });
    }
}

fn all_streams(class: SizeClass) -> RangeInclusive<ClassAndStream> {
    (class, Address(0))..=(class, Address(usize::MAX))
}
