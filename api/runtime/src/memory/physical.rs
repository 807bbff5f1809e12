//! Physical memory, and the pages in which it is allocated and mapped.

use std::fmt;
use std::sync::Arc;

use urtick_driver::{Driver, MemoryKind, Result, ensure};

use crate::queue::observe::facts::{AllocationId, Purpose};
use crate::queue::observe::{CallKind, MemoryCall, SlowCall};
use crate::{Context, Device};

/// Checks that `size` is a whole number of pages, and that each of `starts` begins a page.
pub(super) fn check_pages(page: usize, size: usize, starts: &[usize]) -> Result<()> {
    let is_whole = size > 0 && size.is_multiple_of(page);
    ensure!(is_whole, InvalidSize, "{size} bytes are not whole pages of {page}");
    let fits = |start: &usize| start.is_multiple_of(page) && start.checked_add(size).is_some();
    let all_fit = starts.iter().all(fits);
    ensure!(all_fit, InvalidValue, "an address or offset is not that of a page of {page} bytes");
    Ok(())
}

impl<D: Driver> Device<D> {
    /// The least and the recommended multiple for the addresses and sizes of virtual memory.
    pub fn granularity(&self) -> Result<[usize; 2]> {
        let info = self.info();
        ensure!(info.can.virtual_memory, Unsupported, "{} has no virtual memory", info.name);
        self.open()?.granularity()
    }

    /// Calls [`check_pages`] with the device's least granularity.
    pub(super) fn check_pages(&self, size: usize, starts: &[usize]) -> Result<()> {
        let [page, _] = self.granularity()?;
        check_pages(page, size, starts)
    }
}

/// Memory of a device that has no address until it is mapped.
pub struct PhysicalMemory<D: Driver> {
    pub(super) native: D::Physical,
    device: Arc<Device<D>>,
    size: usize,
    /// The observer's number for the allocation, if it was told of it.
    reported_as: Option<AllocationId>,
}

impl<D: Driver> PhysicalMemory<D> {
    /// Allocates a multiple of the device's granularity.
    pub fn new(context: &Context<D>, device: &Arc<Device<D>>, size: usize) -> Result<Self> {
        context.index_of(device)?;
        device.check_pages(size, &[])?;
        let call = MemoryCall::begin_allocation(device);
        let _call = SlowCall::begin(device, CallKind::Allocate);
        let native = context.allocate_or_trim(|| device.driver.create_physical(size))?;
        let reported_as =
            call.map(|call| call.allocated(MemoryKind::Device, size, Purpose::Physical));
        Ok(Self { native, device: Arc::clone(device), size, reported_as })
    }

    /// The device that the memory is on.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.device
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl<D: Driver> Drop for PhysicalMemory<D> {
    fn drop(&mut self) {
        // `native` frees the memory when it is dropped, right after this.
        MemoryCall::free(&self.device, self.reported_as, || ());
    }
}

impl<D: Driver> fmt::Debug for PhysicalMemory<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PhysicalMemory")
            .field("device", &self.device)
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
