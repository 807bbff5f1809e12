//! Pools, which cut the driver's allocations into slots and keep those for use again.
//!
//! A slot that is given back may still be in use by submitted work, and waiting for that would make
//! every free a synchronisation. So it is *retired*, and handed out again only when that work is
//! known to be done, or to a queue that is ordered behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Driver, Fill, MemoryKind, Region, Result, Word, ensure,
};
use urtick_trace::record::Work;

use crate::queue::Record;
use crate::sync::Mutex;
use crate::trace::memory_of;
use crate::{Context, Device, Queue};

/// Past this many retired bytes, giving back more waits for the devices.
const MAX_RETIRED: usize = 64 << 20;
/// GPUs map memory in pages of this size, so rounding a large size to it wastes nothing.
const PAGE: usize = 2 << 20;

/// The properties of a [`MemoryPool`]. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PoolOptions {
    /// A larger allocation goes straight back to the driver, unless a queue frees it.
    pub max_pooled: usize,
    /// Whether that goes for shared memory of any size, which migrates and takes advice by the page.
    pub skip_shared: bool,
    /// The least that is asked of the driver at once.
    pub min_block: usize,
    /// Whether memory from the driver is zeroed. Memory that is used again is not.
    pub zeroed: bool,
    /// The most that it may take from the driver.
    pub limit: Option<usize>,
    /// How much unused memory it keeps.
    pub threshold: usize,
}

impl Default for PoolOptions {
    fn default() -> Self {
        Self {
            max_pooled: 4 << 20,
            skip_shared: true,
            min_block: 256 << 10,
            zeroed: false,
            limit: None,
            threshold: 64 << 20,
        }
    }
}

/// How many bytes a pool has from the driver, and how many of them are allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct PoolUsage {
    pub reserved: usize,
    pub most_reserved: usize,
    pub used: usize,
    pub most_used: usize,
}

/// Memory of any kind, for any device of a context. No two pools share a block of the driver's.
pub struct MemoryPool<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    state: Mutex<State<D>>,
    /// Held while retired slots are looked at, so that whoever needs them all can wait for that.
    reclaiming: Mutex<()>,
}

/// Slots of one class can stand for each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    device: usize,
    kind: MemoryKind,
    size: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub address: Address,
    slab: Address,
    class: Class,
    /// The bytes that were asked for.
    used: usize,
}

struct Slab<D: Driver> {
    block: Block<D>,
    class: Class,
    free: Vec<Address>,
}

struct State<D: Driver> {
    options: PoolOptions,
    usage: PoolUsage,
    /// The bytes of the slots that are allocated, with their padding.
    live: usize,
    slabs: BTreeMap<Address, Slab<D>>,
    /// The slabs that have a free slot.
    open: BTreeSet<(Class, Address)>,
    /// Slots that any work before now may use, and their bytes.
    retired: (Vec<Slot>, usize),
    /// Slots that only work up to a command may use.
    freed: Vec<(Slot, Arc<Record<D>>)>,
}

/// An allocation of the driver's, which is freed when dropped. Nothing may be using it then.
pub(super) struct Block<D: Driver> {
    device: Arc<Device<D>>,
    kind: MemoryKind,
    address: Address,
    size: usize,
}

impl<D: Driver> Block<D> {
    /// # Safety
    /// The driver allocated this, and nothing else will free it.
    pub unsafe fn own(
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        address: Address,
        size: usize,
    ) -> Self {
        device.blocks.lock().insert(address);
        Self { device: Arc::clone(device), kind, address, size }
    }
}

impl<D: Driver> Drop for Block<D> {
    fn drop(&mut self) {
        self.device.blocks.lock().remove(&self.address);
        // SAFETY: it is the driver's, and its owner has waited for all work. This fails only if the
        // device is lost, or its driver has shut down and freed everything.
        let _ = unsafe { self.device.driver.free(self.kind, self.address) };
    }
}

/// Sizes go up in quarters of a power of two, and from 8 MiB on in pages.
fn round(size: usize) -> usize {
    let step = (1 << size.ilog2() >> 2).clamp(ALLOCATION_ALIGNMENT, PAGE);
    size.next_multiple_of(step)
}

impl PoolOptions {
    fn pools(&self, kind: MemoryKind, size: usize) -> bool {
        size <= self.max_pooled && !(self.skip_shared && kind == MemoryKind::Shared)
    }
}

impl<D: Driver> MemoryPool<D> {
    /// An empty pool. It lives for as long as any of its allocations does.
    pub fn new(context: &Context<D>, options: PoolOptions) -> Arc<Self> {
        let pool = Arc::new(Self::on(context.devices(), options));
        context.pools.lock().push(Arc::downgrade(&pool));
        pool
    }

    pub(crate) fn on(devices: &[Arc<Device<D>>], options: PoolOptions) -> Self {
        let (usage, live, slabs, open, retired, freed) = Default::default();
        let state = Mutex::new(State { options, usage, live, slabs, open, retired, freed });
        Self { devices: devices.to_vec(), state, reclaiming: Mutex::new(()) }
    }

    /// Its properties.
    pub fn options(&self) -> PoolOptions {
        self.state.lock().options
    }

    /// Changes [`PoolOptions::threshold`].
    pub fn set_threshold(&self, bytes: usize) {
        self.state.lock().options.threshold = bytes;
    }

    /// How much it has, and has had.
    pub fn usage(&self) -> PoolUsage {
        self.state.lock().usage
    }

    /// Makes [`PoolUsage::most_reserved`] begin again from the present.
    pub fn reset_most_reserved(&self) {
        let usage = &mut self.state.lock().usage;
        usage.most_reserved = usage.reserved;
    }

    /// Makes [`PoolUsage::most_used`] begin again from the present.
    pub fn reset_most_used(&self) {
        let usage = &mut self.state.lock().usage;
        usage.most_used = usage.used;
    }

    /// Waits for the devices, and gives unused memory back until it has no more than `keep` bytes.
    pub fn trim(&self, keep: usize) {
        self.reclaim(true);
        self.release(|state| state.usage.reserved > keep);
    }

    /// Gives back what lies beyond the threshold, if that takes no waiting.
    pub(crate) fn tidy(&self) {
        let state = self.state.lock();
        let is_due = state.has_surplus() && !(state.freed.is_empty() && state.retired.0.is_empty());
        drop(state);
        if is_due && self.reclaim(false) {
            self.release(State::has_surplus);
        }
    }

    /// Takes a slot. For a queue, it may be one that the queue frees with the command given.
    pub(super) fn take(
        &self,
        context: &Context<D>,
        device: &Device<D>,
        kind: MemoryKind,
        used: usize,
        queue: Option<&Queue<D>>,
    ) -> Result<(Slot, Option<Arc<Record<D>>>)> {
        // It looks after its slots by watching these devices, so they must be all that can use them.
        let is_own =
            self.devices.iter().map(Arc::as_ptr).eq(context.devices().iter().map(Arc::as_ptr));
        ensure!(is_own, InvalidContext, "the pool is of another context");
        let mut state = self.state.lock();
        let options = state.options;
        let is_pooled = options.pools(kind, used);
        let size = if is_pooled || queue.is_some() { round(used) } else { used };
        let class = Class { device: context.index_of(device)?, kind, size };
        if let Some(slot) = state.take(class, used) {
            return Ok((slot, None));
        }
        let suits = |(slot, record): &(Slot, Arc<Record<D>>)| {
            slot.class == class && queue.is_some_and(|queue| queue.has(record))
        };
        if let Some(index) = state.freed.iter().rposition(suits) {
            let (slot, record) = state.freed.remove(index);
            state.count(class, used);
            return Ok((Slot { used, ..slot }, Some(record)));
        }
        let oldest =
            state.freed.iter().find(|(slot, _)| slot.class == class).map(|it| Arc::clone(&it.1));
        drop(state);
        // Nothing else may have looked whether that free is done. If the look fails, it is not.
        let _ = oldest.map(|free| free.timeline.poll(free.number));

        let is_idle = self.reclaim(false);
        let found = self.state.lock().take(class, used);
        if is_idle {
            self.release(State::has_surplus);
        }
        let slots = if is_pooled { (options.min_block / size).max(1) } else { 1 };
        let grow = || context.with_room(|| self.grow(class, slots, used));
        Ok((found.map_or_else(grow, Ok)?, None))
    }

    /// Adds a slab, and takes a slot.
    fn grow(&self, class: Class, slots: usize, used: usize) -> Result<Slot> {
        let mut state = self.state.lock();
        let (PoolOptions { limit, zeroed, .. }, reserved) = (state.options, state.usage.reserved);
        let limit = limit.unwrap_or(usize::MAX);
        // A pool with a limit keeps room for other sizes.
        let room = limit.saturating_sub(reserved) / class.size;
        let slots = slots.min(room.div_ceil(8));
        ensure!(
            slots > 0,
            OutOfDeviceMemory,
            "the pool has {reserved} bytes, and {} more would exceed its limit of {limit}",
            class.size
        );
        state.usage.reserved += slots * class.size;
        drop(state);

        let block = self.allocate(class, slots * class.size, zeroed);
        let mut state = self.state.lock();
        let block = block.inspect_err(|_| state.usage.reserved -= slots * class.size)?;
        let first = block.address;
        let free = (1..slots).rev().map(|slot| first + slot * class.size).collect();
        state.open.extend((slots > 1).then_some((class, first)));
        state.slabs.insert(first, Slab { block, class, free });
        state.count(class, used);
        Ok(Slot { address: first, slab: first, class, used })
    }

    fn allocate(&self, class: Class, size: usize, zeroed: bool) -> Result<Block<D>> {
        let device = &self.devices[class.device];
        let to = device.open()?.allocate(class.kind, size)?;
        // SAFETY: it is new.
        let block = unsafe { Block::own(device, class.kind, to, size) };
        if zeroed {
            let zeros = Fill { to, word: Word::U8(0), stride: 1, count: size };
            let describe = || Some(Work::Fill(size as u64, memory_of(class.kind)));
            // SAFETY: the block outlives the fill, which is waited for.
            device.run_now(describe, |stream| unsafe { device.driver.fill(stream, &zeros) })?;
        }
        Ok(block)
    }

    /// The slot that an address lies in, and its device.
    pub(super) fn slot_at(&self, address: Address) -> Option<(Arc<Device<D>>, Region)> {
        let state = self.state.lock();
        let (&first, Slab { block, class, .. }) = state.slabs.range(..=address).next_back()?;
        let offset = Some(address.0 - first.0).filter(|&offset| offset < block.size)?;
        let slot = Region {
            kind: class.kind,
            address: first + (offset - offset % class.size),
            size: class.size,
        };
        Some((Arc::clone(&block.device), slot))
    }

    /// Takes a slot back, which only work up to `last` uses, or without that any work so far.
    pub(super) fn give_back(&self, slot: Slot, last: Option<Arc<Record<D>>>) {
        let mut state = self.state.lock();
        state.usage.used -= slot.used;
        state.live -= slot.class.size;
        if let Some(last) = last {
            return state.freed.push((slot, last));
        }
        let is_alone = state.slabs[&slot.slab].block.size == slot.class.size;
        if is_alone && !state.options.pools(slot.class.kind, slot.used) {
            let _freed_after_the_wait = state.remove(slot.slab);
            drop(state);
            self.drain();
            return;
        }
        state.retired.0.push(slot);
        state.retired.1 += slot.class.size;
        if state.retired.1 > MAX_RETIRED {
            drop(state);
            self.reclaim(true);
            self.release(State::has_surplus);
        }
    }

    /// Frees the slots that no work uses any more, or with `wait` all. Returns whether the devices
    /// were found idle.
    fn reclaim(&self, wait: bool) -> bool {
        let turn = if wait { Some(self.reclaiming.lock()) } else { self.reclaiming.try_lock() };
        let Some(_turn) = turn else { return false };
        // Taken out first, because what is found holds only for what was given back before.
        let (mut retired, mut freed) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.retired), std::mem::take(&mut state.freed))
        };
        if retired.0.is_empty() && freed.is_empty() && !self.state.lock().has_surplus() {
            return false;
        }
        let is_idle =
            if wait { self.drain() } else { self.devices.iter().all(|device| device.is_idle()) };
        let is_done = |(_, last): &mut (Slot, Arc<Record<D>>)| is_idle || last.is_finished();
        let mut clean: Vec<_> = freed.extract_if(.., is_done).map(|(slot, _)| slot).collect();
        if is_idle {
            clean.append(&mut std::mem::take(&mut retired).0);
        }
        let state = &mut *self.state.lock();
        state.retired.0.append(&mut retired.0);
        state.retired.1 += retired.1;
        state.freed.append(&mut freed);
        for slot in clean {
            state.slabs.entry(slot.slab).and_modify(|slab| slab.free.push(slot.address));
            state.open.insert((slot.class, slot.slab));
        }
        is_idle
    }

    /// Frees empty slabs, the largest first, for as long as `wanted` says.
    fn release(&self, wanted: impl Fn(&State<D>) -> bool) {
        let mut state = self.state.lock();
        let (mut empty, mut released) = (Vec::new(), Vec::new());
        if wanted(&state) {
            let is_empty = |(class, slab): &(Class, Address)| {
                state.slabs[slab].free.len() * class.size == state.slabs[slab].block.size
            };
            empty.extend(state.open.iter().copied().filter(is_empty));
        }
        while let Some((class, slab)) = empty.pop().filter(|_| wanted(&state)) {
            state.open.remove(&(class, slab));
            released.extend(state.remove(slab));
        }
        drop(state);
        if !released.is_empty() {
            // A command that a queue's free did not wait for could still be using one.
            self.drain();
        }
    }

    fn drain(&self) -> bool {
        self.devices.iter().filter(|device| !device.drain()).count() == 0
    }
}

impl<D: Driver> State<D> {
    fn take(&mut self, class: Class, used: usize) -> Option<Slot> {
        let &(_, slab) =
            self.open.range((class, Address(0))..).next().filter(|it| it.0 == class)?;
        let free = &mut self.slabs.get_mut(&slab)?.free;
        let address = free.pop()?;
        if free.is_empty() {
            self.open.remove(&(class, slab));
        }
        self.count(class, used);
        Some(Slot { address, slab, class, used })
    }

    fn remove(&mut self, slab: Address) -> Option<Slab<D>> {
        self.slabs.remove(&slab).inspect(|slab| self.usage.reserved -= slab.block.size)
    }

    /// Counts a slot as allocated.
    fn count(&mut self, class: Class, used: usize) {
        let usage = &mut self.usage;
        (self.live, usage.used) = (self.live + class.size, usage.used + used);
        usage.most_reserved = usage.most_reserved.max(usage.reserved);
        usage.most_used = usage.most_used.max(usage.used);
    }

    fn has_surplus(&self) -> bool {
        self.usage.reserved - self.live > self.options.threshold
    }
}

impl<D: Driver> Drop for MemoryPool<D> {
    fn drop(&mut self) {
        if !self.state.get_mut().slabs.is_empty() {
            self.drain();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_rounded_up_by_at_most_a_quarter_or_a_page() {
        let sizes = [1, 256, 257, 1025, 5000, 1 << 20, (1 << 20) + 1, (40 << 30) + 1];
        let rounded = [256, 256, 512, 1280, 5120, 1 << 20, 5 << 18, (40 << 30) + PAGE];
        assert_eq!(sizes.map(round), rounded);
    }
}
