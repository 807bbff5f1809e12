//! Pools, which cut the driver's allocations into slots and keep those for use again.
//!
//! A slot that is given back may still be in use by submitted work, and waiting for that work would
//! make every free a synchronisation. So the slot is *retired*. It is handed out again only when that
//! work is known to be done, or to a queue that is ordered behind it.
//!
//! An allocation that is not pooled has a block to itself, which goes straight back to the driver.

use std::fmt;
use std::slice;
use std::sync::Arc;

use urtick_driver::{Address, Driver, MemoryKind, Region, Result, ensure};

use super::block::Block;
use super::options::PoolOptions;
use super::retired::{FreedSlot, RetiredSlots};
use super::slabs::{PoolUsage, SizeClass, Slabs, Slot};
use crate::command::{Job, Prepared};
use crate::device::drop_when_idle;
use crate::queue::observe::facts::Memories;
use crate::queue::{QueueCore, SubmittedCommand, host_task};
use crate::sync::{Mutex, Rank};
use crate::{Context, Device, Queue};

/// With more retired bytes than this, giving back another slot waits for the devices.
const MAX_RETIRED_BYTES: usize = 64 << 20;
/// The unused bytes that any pool may have between two finishes of a queue, beyond its threshold.
const MIN_SLACK: usize = 64 << 20;
/// A slot lies at a multiple of this in its slab. A sampled image in USM needs as much on NVIDIA's GPUs,
/// whose driver aligns its own allocations so, although it promises only half.
const SLOT_ALIGNMENT: usize = 512;
/// GPUs map memory in pages of this size, so rounding a large size up to it wastes nothing.
const PAGE: usize = 2 << 20;
/// In a pool with a limit, a new slab takes at most one part in this many of the room that is left,
/// so that other sizes still fit.
const LIMITED_SLAB_DIVISOR: usize = 8;

/// Memory of any kind, for any device of a context. No two pools share a block of the driver's.
pub struct MemoryPool<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    state: Mutex<State<D>>,
}

struct State<D: Driver> {
    options: PoolOptions,
    slabs: Slabs<D>,
    retired: RetiredSlots<D>,
}

/// A slot for a new allocation.
pub(super) struct TakenSlot<D: Driver> {
    pub slot: Slot,
    /// The command that the allocation's first user has to wait for, if the slot is not idle yet.
    pub previous_use: Option<SubmittedCommand<D>>,
}

impl<D: Driver> State<D> {
    /// Takes a slot that no work uses or, for a queue, one that only that queue's work does.
    fn take_known_slot(
        &mut self,
        class: SizeClass,
        used: usize,
        queue: Option<&Queue<D>>,
    ) -> Option<TakenSlot<D>> {
        if let Some(slot) = self.slabs.take_free_slot(class, used) {
            return Some(TakenSlot { slot, previous_use: None });
        }
        let FreedSlot { mut slot, last_use, .. } = self.retired.take_freed_by(queue?, class)?;
        if !self.slabs.has(slot) {
            // The slab has been disowned since the free.
            return None;
        }
        slot.used = used;
        self.slabs.count_allocated(slot);
        Some(TakenSlot { slot, previous_use: Some(last_use) })
    }

    /// How much unused memory the pool may keep while it grows by `bytes`.
    ///
    /// Holding the pool to its threshold here would make a loop over two sizes free one size's memory
    /// for the other in every round. Without any bound, ever new sizes would fill the device.
    fn slack(&self, bytes: usize) -> usize {
        let most_used = self.slabs.usage.most_used.max(bytes);
        self.options.threshold.saturating_add(most_used.saturating_mul(2).max(MIN_SLACK))
    }
}

/// Rounds a size up to that of its class. Classes go up in quarters of a power of two, and from 8 MiB
/// on in pages.
fn class_size(size: usize) -> usize {
    let power_of_two: usize = 1 << size.ilog2();
    size.next_multiple_of((power_of_two / 4).clamp(SLOT_ALIGNMENT, PAGE))
}

impl<D: Driver> MemoryPool<D> {
    /// An empty pool. It lives for as long as any of its allocations does.
    pub fn new(context: &Context<D>, options: PoolOptions) -> Arc<Self> {
        let pool = Arc::new(Self::for_devices(context.devices(), options));
        context.add_pool(&pool);
        pool
    }

    pub(crate) fn for_devices(devices: &[Arc<Device<D>>], options: PoolOptions) -> Self {
        let state = State { options, slabs: Slabs::new(), retired: RetiredSlots::new() };
        Self { devices: devices.to_vec(), state: Mutex::new(Rank::MemoryPool, state) }
    }

    /// The pool's properties.
    pub fn options(&self) -> PoolOptions {
        self.state.lock().options
    }

    /// Changes [`PoolOptions::threshold`].
    pub fn set_threshold(&self, bytes: usize) {
        self.state.lock().options.threshold = bytes;
    }

    /// How much memory the pool has, and has had.
    pub fn usage(&self) -> PoolUsage {
        self.state.lock().slabs.usage
    }

    /// Makes [`PoolUsage::most_reserved`] begin again from the present.
    pub fn reset_most_reserved(&self) {
        let usage = &mut self.state.lock().slabs.usage;
        usage.most_reserved = usage.reserved;
    }

    /// Makes [`PoolUsage::most_used`] begin again from the present.
    pub fn reset_most_used(&self) {
        let usage = &mut self.state.lock().slabs.usage;
        usage.most_used = usage.used;
    }

    /// Waits for the devices, and gives unused memory back until the pool has at most `keep` bytes.
    pub fn trim(&self, keep: usize) {
        self.wait_and_reclaim();
        let blocks = self.state.lock().slabs.remove_unused(|slabs| slabs.usage.reserved > keep);
        self.free_blocks(blocks);
    }

    /// Whether the pool has more unused memory than its threshold.
    pub(crate) fn has_surplus(&self) -> bool {
        let state = self.state.lock();
        state.slabs.unallocated() > state.options.threshold
    }

    /// Gives back the unused memory beyond the threshold, if the devices are idle.
    pub(crate) fn release_surplus(&self) {
        if self.are_queues_idle() {
            self.reclaim_without_waiting();
            let threshold = self.state.lock().options.threshold;
            self.free_unused_beyond(threshold);
        }
    }

    /// Takes a slot for `used` bytes. For a queue, it may be one that the queue's work still uses.
    pub(super) fn take(
        &self,
        context: &Context<D>,
        device: &Device<D>,
        kind: MemoryKind,
        used: usize,
        queue: Option<&Queue<D>>,
    ) -> Result<TakenSlot<D>> {
        // The pool finds idle slots by watching its own devices, so no other may use the memory.
        let own_devices = self.devices.iter().map(Arc::as_ptr);
        let has_same_devices = own_devices.eq(context.devices().iter().map(Arc::as_ptr));
        ensure!(has_same_devices, InvalidContext, "the pool is of another context");
        let idle = |slot| TakenSlot { slot, previous_use: None };

        let mut state = self.state.lock();
        let options = state.options;
        let is_pooled = options.is_pooled(kind, used);
        let size = if is_pooled || queue.is_some() { class_size(used) } else { used };
        let class = SizeClass { device: context.index_of(device)?, kind, size };
        if let Some(taken) = state.take_known_slot(class, used, queue) {
            return Ok(taken);
        }
        let slack = state.slack(size);
        drop(state);

        self.reclaim_without_waiting();
        let reclaimed = self.state.lock().slabs.take_free_slot(class, used);
        if let Some(slot) = reclaimed {
            return Ok(idle(slot));
        }
        let has_too_much = self.state.lock().slabs.unused_bytes() > slack;
        if has_too_much && self.are_queues_idle() {
            self.free_unused_beyond(slack);
        }
        let slot_count = if is_pooled { (options.min_block / size).max(1) } else { 1 };
        let limit = options.limit.unwrap_or(usize::MAX);
        let add_slab = || self.add_slab(class, slot_count, used, limit);
        match context.allocate_or_trim(add_slab) {
            // The limit is on what the application asks for, so the pool's own rounding may exceed it.
            Err(_) if options.limit.is_some() && self.usage().used + used <= limit => {
                self.add_slab(class, 1, used, usize::MAX).map(idle)
            }
            added => added.map(idle),
        }
    }

    /// Adds a slab of up to `slot_count` slots, and takes its first. Fails if the pool would then have
    /// more than `limit` bytes.
    fn add_slab(
        &self,
        class: SizeClass,
        slot_count: usize,
        used: usize,
        limit: usize,
    ) -> Result<Slot> {
        let mut state = self.state.lock();
        let zeroed = state.options.zeroed;
        let reserved = state.slabs.usage.reserved;
        let slots_within_limit = limit.saturating_sub(reserved) / class.size;
        ensure!(
            slots_within_limit > 0,
            OutOfDeviceMemory,
            "the pool has {reserved} bytes, and {} more would exceed its limit of {limit}",
            class.size
        );
        let size = class.size * slot_count.min(slots_within_limit.div_ceil(LIMITED_SLAB_DIVISOR));
        // The bytes are counted at once, so that other threads cannot exceed the limit meanwhile.
        state.slabs.usage.reserved += size;
        drop(state);

        let block = self.allocate_block(class, size, zeroed);
        let mut state = self.state.lock();
        match block {
            Ok(block) => Ok(state.slabs.add(block, class, used)),
            Err(cause) => {
                state.slabs.usage.reserved -= size;
                Err(cause)
            }
        }
    }

    fn allocate_block(&self, class: SizeClass, size: usize, zeroed: bool) -> Result<Block<D>> {
        let device = &self.devices[class.device];
        let block = Block::allocate(device, class.kind, size)?;
        if zeroed {
            let to = block.region.address;
            let zeros = Job::Fill { to, pitch: size, width: size, height: 1, pattern: &[0] };
            let memories = Memories { to: class.kind.into(), ..Memories::DEVICE };
            QueueCore::run_alone(device, Prepared::transfer(zeros, memories))?;
        }
        Ok(block)
    }

    /// The slot that an address lies in, and its device.
    pub(super) fn slot_at(&self, address: Address) -> Option<(Arc<Device<D>>, Region)> {
        self.state.lock().slabs.slot_at(address)
    }

    /// Forgets a slot's block, which the application has freed through the vendor's library.
    pub(super) fn disown(&self, slot: Slot) {
        let block = self.state.lock().slabs.remove_slab_of(slot);
        if let Some(block) = block {
            block.disown();
        }
    }

    /// Takes a slot back. Only work up to `last_use` uses it, or without that any work so far.
    ///
    /// If the slot goes straight back to the driver, this waits for its own device, and for the pool's
    /// other devices only if it `has_other_users`.
    pub(super) fn give_back(
        &self,
        slot: Slot,
        last_use: Option<SubmittedCommand<D>>,
        has_other_users: bool,
    ) {
        let mut state = self.state.lock();
        state.slabs.count_deallocated(slot);
        if !state.slabs.has(slot) {
            // The slab has been disowned.
            return;
        }
        if last_use.is_none()
            && !state.options.is_pooled(slot.class.kind, slot.used)
            && let Some(block) = state.slabs.remove_if_alone(slot)
        {
            drop(state);
            let own_device = slice::from_ref(&self.devices[slot.class.device]);
            drop_when_idle(if has_other_users { &self.devices } else { own_device }, block);
            return;
        }
        state.retired.add(slot, last_use);
        let has_too_many_retired = state.retired.dropped_bytes() > MAX_RETIRED_BYTES;
        let threshold = state.options.threshold;
        drop(state);
        if has_too_many_retired {
            self.wait_and_reclaim();
            self.free_unused_beyond(threshold);
        }
    }

    /// Whether a block can be freed without waiting for any of the runtime's queues.
    fn are_queues_idle(&self) -> bool {
        self.devices.iter().all(|device| device.are_queues_idle())
    }

    /// Marks as free the retired slots whose users are found done.
    fn reclaim_without_waiting(&self) {
        let mut state = self.state.lock();
        let State { retired, slabs, .. } = &mut *state;
        retired.take_finished(|slot| slabs.mark_free(slot));
        let has_dropped_slots = retired.dropped_bytes() > 0;
        drop(state);
        if has_dropped_slots {
            self.reclaim_if(Device::is_idle);
        }
    }

    /// Waits for the devices, and marks the retired slots as free. A host task cannot wait, and so
    /// only asks whether the devices are idle.
    fn wait_and_reclaim(&self) {
        if self.state.lock().retired.is_empty() {
            return;
        }
        if host_task::is_running() {
            self.reclaim_without_waiting();
        } else {
            self.reclaim_if(|device| device.drain().is_ok());
        }
    }

    /// Marks the retired slots as free if each device `is_idle`.
    fn reclaim_if(&self, is_idle: impl Fn(&Device<D>) -> bool) {
        // Idle devices say nothing of slots that are retired while they are asked.
        let generation = self.state.lock().retired.end_generation();
        if self.devices.iter().all(|device| is_idle(device)) {
            let State { retired, slabs, .. } = &mut *self.state.lock();
            retired.take_up_to(generation, |slot| slabs.mark_free(slot));
        }
    }

    /// Frees unused slabs until at most `keep` of the pool's bytes are in no allocation.
    fn free_unused_beyond(&self, keep: usize) {
        let blocks = self.state.lock().slabs.remove_unused(|slabs| slabs.unallocated() > keep);
        self.free_blocks(blocks);
    }

    /// Gives blocks back to the driver. Their slots are free, but a command that a queue's free did
    /// not wait for could still be using one, so this waits for the devices first.
    fn free_blocks(&self, blocks: Vec<Block<D>>) {
        if !blocks.is_empty() {
            drop_when_idle(&self.devices, blocks);
        }
    }
}

impl<D: Driver> Drop for MemoryPool<D> {
    fn drop(&mut self) {
        let blocks = self.state.get_mut().slabs.remove_all();
        self.free_blocks(blocks);
    }
}

impl<D: Driver> fmt::Debug for MemoryPool<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryPool")
            .field("options", &self.options())
            .field("usage", &self.usage())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_rounded_up_by_at_most_a_quarter_or_a_page() {
        let sizes = [1, 512, 513, 2049, 5000, 1 << 20, (1 << 20) + 1, (40 << 30) + 1];
        let rounded = [512, 512, 1024, 2560, 5120, 1 << 20, 5 << 18, (40 << 30) + PAGE];
        assert_eq!(sizes.map(class_size), rounded);
    }
}
