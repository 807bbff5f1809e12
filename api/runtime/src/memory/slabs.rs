//! A pool's bookkeeping: which blocks it has, how they are cut into slots, and which slots are free.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use urtick_driver::{Address, Driver, MemoryKind, Region};

use super::block::{Block, BlockId};
use crate::Device;

/// How many bytes a pool has from the driver, and how many of them are allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolUsage {
    /// The bytes that the pool has from the driver.
    pub reserved: usize,
    /// The most that `reserved` has been.
    pub most_reserved: usize,
    /// The bytes that the pool's live allocations asked for.
    pub used: usize,
    /// The most that `used` has been.
    pub most_used: usize,
}

/// Slots of one size class can stand in for each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SizeClass {
    /// The device's index in the context.
    pub device: usize,
    pub kind: MemoryKind,
    pub size: usize,
}

/// The part of a slab that one allocation has.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub address: Address,
    slab: BlockId,
    pub class: SizeClass,
    /// The bytes that were asked for.
    pub used: usize,
}

/// A block that is cut into slots of one size class.
struct Slab<D: Driver> {
    block: Block<D>,
    class: SizeClass,
    free_slots: Vec<Address>,
}

impl<D: Driver> Slab<D> {
    fn is_unused(&self) -> bool {
        self.free_slots.len() * self.class.size == self.block.region.size
    }
}

pub(super) struct Slabs<D: Driver> {
    by_block: BTreeMap<BlockId, Slab<D>>,
    /// The slabs that have a free slot, by size class and then by address.
    with_free_slots: BTreeSet<(SizeClass, BlockId)>,
    /// The slabs that have only free slots, in the same order, and their bytes.
    unused: BTreeSet<(SizeClass, BlockId)>,
    unused_bytes: usize,
    pub usage: PoolUsage,
    /// The bytes of the allocated slots, with their padding.
    allocated: usize,
}

impl<D: Driver> Slabs<D> {
    pub fn new() -> Self {
        Self {
            by_block: BTreeMap::new(),
            with_free_slots: BTreeSet::new(),
            unused: BTreeSet::new(),
            unused_bytes: 0,
            usage: PoolUsage::default(),
            allocated: 0,
        }
    }

    /// The bytes that the pool has from the driver and that no allocation has.
    pub fn unallocated(&self) -> usize {
        // The slots of a disowned slab count as allocated until they are given back.
        self.usage.reserved.saturating_sub(self.allocated)
    }

    /// The bytes of the slabs that have only free slots.
    pub fn unused_bytes(&self) -> usize {
        self.unused_bytes
    }

    /// Allocates a free slot for `used` bytes.
    pub fn take_free_slot(&mut self, class: SizeClass, used: usize) -> Option<Slot> {
        let of_class =
            (class, BlockId::first_at(Address(0)))..=(class, BlockId::last_at(Address(usize::MAX)));
        let &(_, slab) = self.with_free_slots.range(of_class).next()?;
        let Slab { block, free_slots, .. } = self.by_block.get_mut(&slab)?;
        let address = free_slots.pop()?;
        if self.unused.remove(&(class, slab)) {
            self.unused_bytes -= block.region.size;
        }
        if free_slots.is_empty() {
            self.with_free_slots.remove(&(class, slab));
        }
        let slot = Slot { address, slab, class, used };
        self.count_allocated(slot);
        Some(slot)
    }

    /// Makes a slab of a block that is counted as reserved already, and allocates its first slot.
    pub fn add(&mut self, block: Block<D>, class: SizeClass, used: usize) -> Slot {
        let first = block.region.address;
        let id = block.id;
        let slot_count = block.region.size / class.size;
        let free_slots = (1..slot_count).rev().map(|index| first + index * class.size).collect();
        if slot_count > 1 {
            self.with_free_slots.insert((class, id));
        }
        self.by_block.insert(id, Slab { block, class, free_slots });
        let slot = Slot { address: first, slab: id, class, used };
        self.count_allocated(slot);
        slot
    }

    pub fn count_allocated(&mut self, slot: Slot) {
        self.allocated += slot.class.size;
        self.usage.used += slot.used;
        self.usage.most_reserved = self.usage.most_reserved.max(self.usage.reserved);
        self.usage.most_used = self.usage.most_used.max(self.usage.used);
    }

    /// Counts a slot as no longer allocated. It is not free yet, because work may still be using it.
    pub fn count_deallocated(&mut self, slot: Slot) {
        self.allocated -= slot.class.size;
        self.usage.used -= slot.used;
    }

    /// Lets a deallocated slot be taken again.
    pub fn mark_free(&mut self, slot: Slot) {
        if let Some(slab) = self.by_block.get_mut(&slot.slab) {
            slab.free_slots.push(slot.address);
            self.with_free_slots.insert((slot.class, slot.slab));
            if slab.is_unused() {
                self.unused.insert((slot.class, slot.slab));
                self.unused_bytes += slab.block.region.size;
            }
        }
    }

    /// Whether a slot's slab is still the pool's. It is not once it has been disowned.
    pub fn has(&self, slot: Slot) -> bool {
        self.by_block.contains_key(&slot.slab)
    }

    /// Removes the slab of an allocated slot, and returns its block for the pool to disown.
    pub fn remove_slab_of(&mut self, slot: Slot) -> Option<Block<D>> {
        self.remove(slot.slab)
    }

    /// Removes a deallocated slot's slab and returns its block, if the slab has no other slot.
    pub fn remove_if_alone(&mut self, slot: Slot) -> Option<Block<D>> {
        let is_alone = self.by_block.get(&slot.slab)?.block.region.size == slot.class.size;
        if is_alone { self.remove(slot.slab) } else { None }
    }

    /// Removes unused slabs, the largest of each device and kind first, for as long as `has_too_much` says.
    pub fn remove_unused(&mut self, has_too_much: impl Fn(&Self) -> bool) -> Vec<Block<D>> {
        let mut blocks = Vec::new();
        while has_too_much(self)
            && let Some(&(_, slab)) = self.unused.last()
        {
            blocks.extend(self.remove(slab));
        }
        blocks
    }

    pub fn remove_all(&mut self) -> Vec<Block<D>> {
        let slabs = std::mem::replace(self, Self::new()).by_block;
        slabs.into_values().map(|slab| slab.block).collect()
    }

    fn remove(&mut self, id: BlockId) -> Option<Block<D>> {
        let Slab { block, class, .. } = self.by_block.remove(&id)?;
        self.with_free_slots.remove(&(class, id));
        if self.unused.remove(&(class, id)) {
            self.unused_bytes -= block.region.size;
        }
        self.usage.reserved -= block.region.size;
        Some(block)
    }

    /// The slot that an address lies in, and its device.
    pub fn slot_at(&self, address: Address) -> Option<(Arc<Device<D>>, Region)> {
        let (_, nearest) = self.by_block.range(..=BlockId::last_at(address)).next_back()?;
        let Slab { block, class, .. } = nearest;
        let first = block.region.address;
        let offset = address.0 - first.0;
        if offset >= block.region.size {
            return None;
        }
        let address = first + (offset - offset % class.size);
        Some((Arc::clone(&block.device), Region { kind: class.kind, address, size: class.size }))
    }
}
