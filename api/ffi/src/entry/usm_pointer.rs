//! What a pointer from the application points into.
//!
//! CUDA and HIP give a process one address space, and programs rely on that: a pointer is used and
//! freed through any context, it outlives its own, and it may come from the vendor's allocator. So
//! the allocations are the adapter's, and not a context's.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use rt::{Allocation, Region, Span};

use super::adapter::Adapter;
use super::ipc::IpcObjects;
use super::platform::Platform;
use super::prelude::*;
use crate::uncounted::Uncounted;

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
}

impl<D: Driver> Allocations<D> {
    pub fn new() -> Self {
        Self(BriefMutex::default())
    }

    pub fn get() -> &'static Self {
        &Adapter::<D>::get().allocations
    }

    /// Keeps an allocation until it is removed, and returns its pointer for the application.
    pub fn insert(&self, allocation: Allocation<D>) -> *mut c_void {
        let address = allocation.address();
        self.0.lock().insert(address, Held::new(allocation));
        address.as_ptr()
    }

    /// Like [`insert`](Self::insert), for a mapping of external memory, whose address may be in use.
    pub fn insert_mapping(&self, mapping: Allocation<D>) -> *mut c_void {
        let address = mapping.address();
        match self.0.lock().entry(address) {
            Entry::Occupied(mut held) => held.get_mut().add_mapping(mapping),
            Entry::Vacant(vacant) => {
                vacant.insert(Held::new(mapping));
            }
        }
        address.as_ptr()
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

/// An allocation that the application made through the vendor's library.
pub(crate) struct ForeignMemory<D: Driver> {
    pub device: &'static Arc<rt::Device<D>>,
    pub region: Region,
}

impl<D: Driver> ForeignMemory<D> {
    /// The allocation that an address lies in, on whichever device.
    pub fn at(address: Address) -> Result<Option<Self>> {
        for handle in &Platform::<D>::get()?.devices {
            if let Some(region) = handle.inner.foreign_region(address)? {
                return Ok(Some(Self { device: &handle.inner, region }));
            }
        }
        Ok(None)
    }

    /// The allocation that a pointer to be freed stands for, if that is none of [`Allocations`].
    pub fn to_free(address: Address) -> Result<Self> {
        IpcObjects::<D>::get().check_not_opened(address)?;
        let region = match Allocations::<D>::get().find(address, Allocation::region) {
            Some(own) => own,
            None => match Self::at(address)? {
                Some(foreign) if foreign.region.address == address => return Ok(foreign),
                Some(foreign) if foreign.region.contains(address) => foreign.region,
                _ => return Err(not_allocated(address)),
            },
        };
        Err(failure!(
            UR_RESULT_ERROR_INVALID_MEM_OBJECT,
            "{:#x} cannot be freed: it points into the allocation that begins at {:#x}",
            address.0,
            region.address.0
        ))
    }

    /// Frees the memory, once its device's work is done.
    ///
    /// # Safety
    /// The application has given the memory up.
    pub unsafe fn free(self) -> Result {
        // SAFETY: the caller promises that the application neither frees nor uses the memory again.
        let freed = unsafe { self.device.free_foreign(self.region.address) };
        // The driver also knows memory that it cannot free, such as mapped or registered memory.
        freed.map_err(|error| {
            Failure::from(error)
                .replace_code(UR_RESULT_ERROR_INVALID_VALUE, UR_RESULT_ERROR_INVALID_MEM_OBJECT)
        })
    }
}

pub(crate) fn not_allocated(address: Address) -> Failure {
    failure!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        "{:#x} is in no allocation: it has been freed already, or was never USM",
        address.0
    )
}

/// A pointer from the application, and what is known of the memory that it points into.
pub(crate) struct UsmPointer<'a, D: Driver> {
    address: Address,
    pointee: Pointee<'a, D>,
}

/// What is known of the memory that a pointer points into.
enum Pointee<'a, D: Driver> {
    /// An allocation of the context that the command is for.
    Allocation(Uncounted<'a, Allocation<D>>),
    /// An allocation of another context, which the runtime takes only as a region.
    OfOtherContext(Uncounted<'a, Allocation<D>>),
    /// An allocation of which only the kind and the bounds are known.
    Region(Region),
    /// Any other memory, such as the heap.
    Unknown,
}

impl<D: Driver> UsmPointer<'_, D> {
    /// Looks an address up for a command that is submitted in `context`.
    ///
    /// # Safety
    /// The application does not free the memory while the result is used.
    #[inline(always)]
    pub unsafe fn for_submission(context: &Arc<rt::Context<D>>, address: Address) -> Self {
        // SAFETY: the table keeps an allocation until the application frees it.
        let borrow = |allocation: &_| unsafe { Uncounted::<Allocation<D>>::new(allocation) };
        let pointee = match Allocations::<D>::get().find(address, borrow) {
            Some(own) if Arc::ptr_eq(own.context(), context) => Pointee::Allocation(own),
            Some(other) => Pointee::OfOtherContext(other),
            None => Pointee::Unknown,
        };
        Self { address, pointee }
    }

    /// Looks an address up without holding on to its allocation. A graph that held the allocation
    /// would keep the memory after the application has freed it.
    pub fn unheld(address: Address) -> Self {
        let region = Allocations::<D>::get().find(address, Allocation::region);
        Self { address, pointee: region.map_or(Pointee::Unknown, Pointee::Region) }
    }

    /// Looks an address up for a prefetch or advice, which the vendor's own shared memory takes too.
    pub fn for_hint(address: Address) -> Result<Self> {
        let mut pointer = Self::unheld(address);
        if !pointer.is_in_allocation()
            && let Some(foreign) = ForeignMemory::<D>::at(address)?
            && foreign.region.contains(address)
        {
            pointer.pointee = Pointee::Region(foreign.region);
        }
        Ok(pointer)
    }

    /// The `size` bytes from the pointer on. They are checked against the allocation, if any.
    ///
    /// # Safety
    /// The part of the span that commands use is valid until they are done.
    #[inline(always)]
    pub unsafe fn span(&self, size: usize) -> Result<Span<'_, D>> {
        let Some(region) = self.region() else {
            // SAFETY: the caller promises that the memory stays valid.
            return Ok(unsafe { Span::raw(self.address, size) });
        };
        let whole = match &self.pointee {
            Pointee::Allocation(allocation) => allocation.span(),
            // SAFETY: the caller promises that the memory stays valid.
            _ => unsafe { Span::of_region(region) },
        };
        Ok(whole.slice(self.address.0 - region.address.0, size)?)
    }

    /// The allocation that the pointer lies in, if one was found.
    #[inline(always)]
    fn region(&self) -> Option<Region> {
        match &self.pointee {
            Pointee::Allocation(found) | Pointee::OfOtherContext(found) => Some(found.region()),
            Pointee::Region(region) => Some(*region),
            Pointee::Unknown => None,
        }
    }

    /// All bytes from the pointer to the end of its allocation, or of the address space if it has none.
    /// This is for a command that cuts its own part out of the span.
    ///
    /// # Safety
    /// The part that a command uses is valid until the command is done.
    #[inline(always)]
    pub unsafe fn rest(&self) -> Result<Span<'_, D>> {
        let end = self.region().map_or(usize::MAX, |region| region.address.0 + region.size);
        // SAFETY: the caller promises that what is used of the memory stays valid.
        unsafe { self.span(end - self.address.0) }
    }

    /// Whether the pointer lies in an allocation that was looked up.
    pub fn is_in_allocation(&self) -> bool {
        !matches!(self.pointee, Pointee::Unknown)
    }

    /// Like [`span`](Self::span), for a prefetch or advice alone.
    pub fn span_for_hint(&self, size: usize) -> Result<Span<'_, D>> {
        // SAFETY: a prefetch or advice neither reads nor writes the memory.
        unsafe { self.span(size) }
    }
}
