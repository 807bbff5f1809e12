//! What a pointer from the application points into: one of the adapter's [`Allocations`], memory from the
//! vendor's allocator, or other memory.

use rt::{Allocation, Region, Span};

use super::allocations::Allocations;
use super::ipc::IpcObjects;
use super::platform::Platform;
use super::prelude::*;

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
pub(crate) struct UsmPointer<D: Driver> {
    address: Address,
    pointee: Pointee<D>,
}

/// What is known of the memory that a pointer points into.
enum Pointee<D: Driver> {
    /// An allocation of the context that the command is for.
    Allocation(Allocation<D>),
    /// An allocation of which only the kind and the bounds are known. Without the box, each move of a
    /// pointer would copy the region's padding piecemeal, which stalls a copy's submission by 20 ns.
    Region(Box<Region>),
    /// Any other memory, such as the heap.
    Unknown,
}

impl<D: Driver> Pointee<D> {
    fn of_region(region: Region) -> Self {
        Self::Region(Box::new(region))
    }
}

impl<D: Driver> UsmPointer<D> {
    /// Looks an address up for a command that is submitted in `context`.
    #[inline(always)]
    pub fn for_submission(context: &Arc<rt::Context<D>>, address: Address) -> Self {
        let pointee = match Allocations::<D>::get().find(address, Allocation::clone) {
            Some(own) if Arc::ptr_eq(own.context(), context) => Pointee::Allocation(own),
            Some(other) => Pointee::of_region(other.region()),
            None => Pointee::Unknown,
        };
        Self { address, pointee }
    }

    /// Looks an address up without holding on to its allocation. A graph that held the allocation
    /// would keep the memory after the application has freed it.
    pub fn unheld(address: Address) -> Self {
        let region = Allocations::<D>::get().find(address, Allocation::region);
        Self { address, pointee: region.map_or(Pointee::Unknown, Pointee::of_region) }
    }

    /// Looks an address up for a prefetch or advice, which the vendor's own shared memory takes too.
    pub fn for_hint(address: Address) -> Result<Self> {
        let mut pointer = Self::unheld(address);
        if !pointer.is_in_allocation()
            && let Some(foreign) = ForeignMemory::<D>::at(address)?
            && foreign.region.contains(address)
        {
            pointer.pointee = Pointee::of_region(foreign.region);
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
            Pointee::Allocation(allocation) => Some(allocation.region()),
            Pointee::Region(region) => Some(**region),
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
