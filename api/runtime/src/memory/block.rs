//! One allocation of the driver's, and how it is freed.
//!
//! Freeing has to wait for the work that may use the memory, on the application's own streams too.
//! Synchronising the whole device would do that, but it invalidates every stream capture on the
//! device. So the runtime waits for its own queues, and leaves the application's streams to the
//! vendor's free, which waits for them and spares captures.

use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use urtick_driver::{Address, Driver, MemoryKind, Region, Result, error};

use crate::Device;
use crate::command::KeptAlive;
use crate::device::drop_when_idle;
use crate::queue::host_task;
use crate::queue::observe::{CallKind, SlowCall};

/// Names a block, and sorts blocks by address. Two blocks have the same address if the application has
/// freed the older one through the vendor's library, or if they are mappings of the same memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BlockId {
    first: Address,
    serial: u64,
}

impl BlockId {
    fn new(first: Address) -> Self {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { first, serial: LAST_SERIAL.fetch_add(1, Relaxed) + 1 }
    }

    /// The id of a range that the runtime has pinned. Only one at a time can begin at an address.
    pub fn of_pinned(first: Address) -> Self {
        Self::first_at(first)
    }

    /// An id that sorts before that of any block at an address.
    pub fn first_at(first: Address) -> Self {
        Self { first, serial: 0 }
    }

    /// An id that sorts after that of any block at an address.
    pub fn last_at(first: Address) -> Self {
        Self { first, serial: u64::MAX }
    }
}

/// An allocation of the driver's, which is freed when dropped, unless it has been
/// [disowned](Self::disown). No command may be using it by then.
pub(super) struct Block<D: Driver> {
    pub id: BlockId,
    pub device: Arc<Device<D>>,
    pub region: Region,
    /// The external memory that the block is mapped onto, which has to outlive it.
    pub source: Option<KeptAlive>,
    /// Set once the application is known to have freed the memory itself.
    is_disowned: AtomicBool,
}

impl<D: Driver> Block<D> {
    pub fn allocate(device: &Arc<Device<D>>, kind: MemoryKind, size: usize) -> Result<Self> {
        let driver = device.open()?;
        let _call = SlowCall::begin(device, CallKind::Allocate);
        let address = driver.with_relaxed_capture(|| driver.allocate(kind, size))?;
        // SAFETY: the driver has just allocated this region, and nothing else knows of it.
        Ok(unsafe { Self::take_over(device, Region { kind, address, size }) })
    }

    /// # Safety
    /// The device's driver allocated the region, and nothing else will free it.
    pub unsafe fn take_over(device: &Arc<Device<D>>, region: Region) -> Self {
        let id = BlockId::new(region.address);
        device.own_blocks.lock().insert(id, region);
        Self {
            id,
            device: Arc::clone(device),
            region,
            source: None,
            is_disowned: AtomicBool::new(false),
        }
    }

    /// Keeps the drop from freeing the memory. Its addresses may be another block's by now.
    pub fn disown(&self) {
        self.is_disowned.store(true, Relaxed);
    }
}

impl<D: Driver> Drop for Block<D> {
    fn drop(&mut self) {
        self.device.own_blocks.lock().remove(&self.id);
        if self.is_disowned.load(Relaxed) {
            return;
        }
        // SAFETY: the driver allocated the region, and the block's owner has waited for its users.
        let freed = unsafe { free(&self.device, self.region) };
        // Freeing fails only if the device is lost, or its driver has shut down and freed everything.
        drop(freed);
    }
}

/// # Safety
/// The device's driver allocated the region, and no command uses it.
unsafe fn free<D: Driver>(device: &Device<D>, region: Region) -> Result<()> {
    let driver = &device.driver;
    let _call = SlowCall::begin(device, CallKind::Free);
    // SAFETY: the caller promises an unused allocation of this driver's.
    driver.with_relaxed_capture(|| unsafe { driver.free(region.kind, region.address) })
}

/// Memory that the application allocated through the vendor's library.
impl<D: Driver> Device<D> {
    /// The allocation that an address lies in, if the application made that allocation for this
    /// device through the vendor's library. Asking opens no device.
    pub fn foreign_region(&self, address: Address) -> Result<Option<Region>> {
        let Some(region) = self.driver.region(address)? else { return Ok(None) };
        let own_blocks = self.own_blocks.lock();
        let nearest = own_blocks.range(..=BlockId::last_at(address)).next_back();
        let is_own = nearest.is_some_and(|(_, own)| own.contains(address));
        Ok((!is_own).then_some(region))
    }

    /// Frees the [foreign](Self::foreign_region) allocation that begins at an address, once the
    /// device's work is done. In a host task this returns at once, and another thread does that.
    ///
    /// # Safety
    /// Nothing else frees the allocation, and no work uses it but the device's work so far.
    pub unsafe fn free_foreign(self: &Arc<Self>, address: Address) -> Result<()> {
        let found = self.foreign_region(address)?;
        let Some(region) = found.filter(|region| region.address == address) else {
            return Err(error!(
                InvalidValue,
                "{:#x} begins no allocation of the driver's", address.0
            ));
        };
        if host_task::is_running() {
            // SAFETY: the driver says that it allocated the region, and the caller hands it over.
            let block = unsafe { Block::take_over(self, region) };
            drop_when_idle(slice::from_ref(self), block);
            return Ok(());
        }
        self.wait_for_uncaptured_work()?;
        // SAFETY: the driver says that it allocated the region, and the device's commands are done.
        unsafe { free(self, region) }
    }
}
