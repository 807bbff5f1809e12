//! Pools, which cut the driver's allocations into slots and keep those for use again.
//!
//! A slot that is given back may still be in use by submitted work, and waiting for that would make
//! every free a synchronisation. So it is *retired*, and handed out again only when that work is
//! known to be done, or to a queue that is ordered behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Driver, Fill, MemoryKind, Result, Word, ensure,
};

use crate::queue::Record;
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
    free: Vec<Address>,
}

struct State<D: Driver> {
    options: PoolOptions,
    usage: PoolUsage,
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
        let (usage, slabs, open, retired, freed) = Default::default();
        let state = Mutex::new(State { options, usage, slabs, open, retired, freed });
        Self { devices: devices.to_vec(), state }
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
        if self.state.lock().has_surplus() && self.reclaim(false) {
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
        let index = self.devices.iter().position(|own| std::ptr::eq(&**own, device));
        ensure!(index.is_some(), InvalidContext, "the pool is of another context");
        let mut state = self.state.lock();
        let options = state.options;
        let is_pooled = options.pools(kind, used);
        let size = if is_pooled || queue.is_some() { round(used) } else { used };
        let class = Class { device: index.unwrap_or_default(), kind, size };
        if let Some(slot) = state.take(class, used) {
            return Ok((slot, None));
        }
        let suits = |(slot, record): &(Slot, Arc<Record<D>>)| {
            slot.class == class && queue.is_some_and(|queue| queue.has(record))
        };
        if let Some(index) = state.freed.iter().rposition(suits) {
            let (slot, record) = state.freed.remove(index);
            state.count(0, used);
            return Ok((Slot { used, ..slot }, Some(record)));
        }
        drop(state);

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
        let (device, size) = (&self.devices[class.device], class.size * slots);
        let (PoolOptions { limit, zeroed, .. }, reserved) = (self.options(), self.usage().reserved);
        let limit = limit.unwrap_or(usize::MAX);
        ensure!(
            size <= limit.saturating_sub(reserved),
            OutOfDeviceMemory,
            "the pool has {reserved} bytes, and {size} more would exceed its limit of {limit}"
        );
        let to = device.open()?.allocate(class.kind, size)?;
        // SAFETY: it is new.
        let block = unsafe { Block::own(device, class.kind, to, size) };
        if zeroed {
            let zeros = Fill { to, word: Word::U8(0), stride: 1, count: size };
            // SAFETY: the block outlives the fill, which is waited for.
            device.run_now(|stream| unsafe { device.driver.fill(stream, &zeros) })?;
        }
        let free: Vec<_> = (1..slots).rev().map(|slot| to + slot * class.size).collect();
        let mut state = self.state.lock();
        state.open.extend((slots > 1).then_some((class, to)));
        state.slabs.insert(to, Slab { block, free });
        state.count(size, used);
        Ok(Slot { address: to, slab: to, class, used })
    }

    /// Takes a slot back, which only work up to `last` uses, or without that any work so far.
    pub(super) fn give_back(&self, slot: Slot, last: Option<Arc<Record<D>>>) {
        let mut state = self.state.lock();
        state.usage.used -= slot.used;
        if let Some(last) = last {
            return state.freed.push((slot, last));
        }
        let is_alone = state.slabs[&slot.slab].block.size == slot.class.size;
        if is_alone && !state.options.pools(slot.class.kind, slot.used) {
            let _freed_after_the_wait = state.remove(slot.slab);
            drop(state);
            return self.drain();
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
        // Taken out first, because what is found holds only for what was given back before.
        let (mut retired, mut freed) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.retired), std::mem::take(&mut state.freed))
        };
        if retired.0.is_empty() && freed.is_empty() && !self.state.lock().has_surplus() {
            return false;
        }
        if wait {
            self.drain();
        }
        let is_idle = wait || self.devices.iter().all(|device| device.is_idle());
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

    fn drain(&self) {
        self.devices.iter().for_each(|device| device.drain());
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
        self.count(0, used);
        Some(Slot { address, slab, class, used })
    }

    fn remove(&mut self, slab: Address) -> Option<Slab<D>> {
        self.slabs.remove(&slab).inspect(|slab| self.usage.reserved -= slab.block.size)
    }

    fn count(&mut self, reserved: usize, used: usize) {
        let usage = &mut self.usage;
        (usage.reserved, usage.used) = (usage.reserved + reserved, usage.used + used);
        usage.most_reserved = usage.most_reserved.max(usage.reserved);
        usage.most_used = usage.most_used.max(usage.used);
    }

    fn has_surplus(&self) -> bool {
        self.usage.reserved - self.usage.used > self.options.threshold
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
