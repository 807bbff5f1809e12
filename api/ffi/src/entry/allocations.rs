//! The table of the application's USM.
//!
//! CUDA and HIP give a process one address space, and programs rely on that: a pointer is used and
//! freed through any context, and it outlives its own. So the table is the adapter's, and not a context's.
//!
//! An entry is *stale* if the application has freed its memory through the vendor's library. That shows
//! only when the driver gives its addresses to a new allocation, whose insertion then evicts it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rt::{Allocation, Region};

use super::adapter::Adapter;
use super::prelude::*;

/// The USM allocations of all contexts, by address.
pub(crate) struct Allocations<D: Driver>(BriefMutex<BTreeMap<Address, Held<D>>>);

/// The allocation at one address.
///
/// HIP gives the same address to all mappings that begin at one place in external memory, and its free
/// of one takes the address from all. So they are freed together, once the application has freed each.
struct Held<D: Driver> {
    /// The largest of the mappings, if there are several.
    allocation: Allocation<D>,
    other_mappings: Vec<Allocation<D>>,
    /// How many more times the application has been given the address than it has freed it.
    owners: usize,
}

impl<D: Driver> Held<D> {
    fn new(allocation: Allocation<D>) -> Self {
        Self { allocation, other_mappings: Vec::new(), owners: 1 }
    }

    fn add_mapping(&mut self, mut mapping: Allocation<D>) {
        if mapping.region().size > self.allocation.region().size {
            std::mem::swap(&mut self.allocation, &mut mapping);
        }
        self.other_mappings.push(mapping);
        self.owners += 1;
    }

    /// Drops a stale entry. Freeing its memory would free the allocation that now has the addresses.
    fn disown(self) {
        self.allocation.disown();
        self.other_mappings.into_iter().for_each(Allocation::disown);
    }
}

impl<D: Driver> Allocations<D> {
    pub fn new() -> Self {
        Self(BriefMutex::default())
    }

    pub fn get() -> &'static Self {
        &Adapter::<D>::get().allocations
    }

    /// Keeps a new allocation until it is removed, in place of any stale ones that it overlaps. Returns
    /// its pointer for the application.
    pub fn insert(&self, allocation: Allocation<D>) -> *mut c_void {
        self.insert_evicting(allocation, |_| true)
    }

    /// Like [`insert`](Self::insert), for a mapping of external memory, which may overlap live mappings.
    pub fn insert_mapping(&self, mapping: Allocation<D>) -> *mut c_void {
        // All entries but mappings come from pools.
        let is_no_mapping = |other: &Allocation<D>| other.pool().is_some();
        self.insert_evicting(mapping, is_no_mapping)
    }

    /// Inserts an allocation, and evicts the entries that it overlaps and that `can_be_stale`.
    fn insert_evicting(
        &self,
        allocation: Allocation<D>,
        can_be_stale: impl Fn(&Allocation<D>) -> bool,
    ) -> *mut c_void {
        let region = allocation.region();
        let mut allocations = self.0.lock();
        let stale = remove_stale(&mut allocations, region, can_be_stale);
        match allocations.entry(region.address) {
            // Only a mapping can still be at the address, and only if the new allocation is one too.
            Entry::Occupied(mut held) => held.get_mut().add_mapping(allocation),
            Entry::Vacant(vacant) => {
                vacant.insert(Held::new(allocation));
            }
        }
        drop(allocations);
        stale.into_iter().for_each(Held::disown);
        region.address.as_ptr()
    }

    /// Takes out the allocation that begins at an address. Dropping an allocation may wait for the
    /// devices, so that is left to the caller, who holds no lock.
    pub fn remove(&self, address: Address) -> Option<Allocation<D>> {
        let mut allocations = self.0.lock();
        let Entry::Occupied(mut held) = allocations.entry(address) else { return None };
        if held.get().owners > 1 {
            held.get_mut().owners -= 1;
            return Some(held.get().allocation.clone());
        }
        let Held { allocation, other_mappings, .. } = held.remove();
        drop(allocations);
        drop(other_mappings);
        Some(allocation)
    }

    /// Applies `read` to the allocation that an address lies in, if there is one. It runs under a lock.
    #[inline(always)]
    pub fn find<T>(&self, address: Address, read: impl FnOnce(&Allocation<D>) -> T) -> Option<T> {
        let allocations = self.0.lock();
        let (_, Held { allocation: nearest, .. }) = allocations.range(..=address).next_back()?;
        nearest.region().contains(address).then(|| read(nearest))
    }
}

/// Takes out the entries that a new allocation overlaps, and that `can_be_stale`.
fn remove_stale<D: Driver>(
    allocations: &mut BTreeMap<Address, Held<D>>,
    new: Region,
    can_be_stale: impl Fn(&Allocation<D>) -> bool,
) -> Vec<Held<D>> {
    let nearest = allocations.range(..=new.address).next_back();
    let first = nearest.map_or(new.address, |(&address, _)| address);
    let is_stale = |_: &Address, held: &mut Held<D>| {
        held.allocation.region().overlaps(&new) && can_be_stale(&held.allocation)
    };
    allocations.extract_if(first..new.address + new.size, is_stale).map(|(_, held)| held).collect()
}
