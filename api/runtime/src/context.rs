//! A set of devices that share memory and programs.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use urtick_driver::{Address, Driver, Region, Result, ensure, error};

use crate::lease::Lease;
use crate::sync::Mutex;
use crate::{Device, MemoryPool, PoolOptions};

type Foreign<'a, D> = (&'a Arc<Device<D>>, Region);

/// A set of devices. Memory and programs are used only on queues of their own context.
///
/// Making one opens no device, since SYCL puts all of a platform's devices in its default context.
pub struct Context<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    pool: Arc<MemoryPool<D>>,
    /// Those that were made besides.
    pub(crate) pools: Mutex<Vec<Weak<MemoryPool<D>>>>,
    pinned: Mutex<BTreeSet<Address>>,
    _leases: Vec<Lease<D>>,
}

impl<D: Driver> Context<D> {
    /// A context of one device or more.
    pub fn new(devices: &[Arc<Device<D>>]) -> Result<Arc<Self>> {
        ensure!(!devices.is_empty(), InvalidValue, "a context needs at least one device");
        let pool = Arc::new(MemoryPool::on(devices, PoolOptions::default()));
        let (pools, pinned) = Default::default();
        Ok(Arc::new(Self {
            devices: devices.to_vec(),
            pool,
            pools,
            pinned,
            _leases: devices.iter().map(Lease::new).collect(),
        }))
    }

    /// Its devices.
    pub fn devices(&self) -> &[Arc<Device<D>>] {
        &self.devices
    }

    /// A device for memory that belongs to none: if possible, one that is open already.
    pub fn any_device(&self) -> &Arc<Device<D>> {
        self.devices.iter().find(|device| device.is_open()).unwrap_or(&self.devices[0])
    }

    /// The pool that memory comes from unless another is named.
    pub fn pool(&self) -> &Arc<MemoryPool<D>> {
        &self.pool
    }

    /// The allocation that an address lies in, and its device, if the application made that
    /// through the vendor's library.
    pub fn foreign_memory(&self, address: Address) -> Result<Option<Foreign<'_, D>>> {
        for device in &self.devices {
            if let Some(region) = device.driver.region(address)? {
                let is_ours = device.blocks.lock().contains(&region.address);
                return Ok((!is_ours).then_some((device, region)));
            }
        }
        Ok(None)
    }

    /// Pins the application's own memory, which makes copies to and from it faster.
    ///
    /// # Safety
    /// The range stays valid until it is unpinned.
    pub unsafe fn pin(&self, address: Address, size: usize) -> Result<()> {
        // SAFETY: the promise is passed on.
        unsafe { self.any_device().open()?.pin(address, size) }?;
        self.pinned.lock().insert(address);
        Ok(())
    }

    /// Undoes [`pin`](Self::pin), once the work on the context's devices is done. Memory that was
    /// not pinned so is left alone.
    pub fn unpin(&self, address: Address) -> Result<()> {
        if !self.pinned.lock().remove(&address) {
            return Ok(());
        }
        self.drain();
        // SAFETY: it was pinned, and no work is left to use it.
        unsafe { self.any_device().open()?.unpin(address) }
    }

    /// The device's place among the context's.
    pub fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.devices.iter().position(|own| std::ptr::eq(&**own, device));
        index.ok_or_else(|| error!(InvalidDevice, "{} is not in the context", device.info().name))
    }

    #[inline]
    pub(crate) fn check_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(std::ptr::eq(self, other), InvalidContext, "{what} is of another context");
        Ok(())
    }

    /// Waits for all work that could use the context's memory or programs.
    pub(crate) fn drain(&self) {
        self.devices.iter().for_each(|device| _ = device.drain());
    }

    /// Calls `work` with each of its pools, under no lock.
    pub(crate) fn for_each_pool(&self, mut work: impl FnMut(&MemoryPool<D>)) {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        let others: Vec<_> = pools.iter().filter_map(Weak::upgrade).collect();
        drop(pools);
        others.iter().chain([&self.pool]).for_each(|pool| work(pool));
    }

    /// Does work that takes memory from the driver. If there is too little, it is tried again once
    /// the pools have given back all that they can.
    pub(crate) fn with_room<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        use urtick_driver::ErrorKind::{OutOfDeviceMemory, OutOfHostMemory};
        work().or_else(|cause| {
            if !matches!(cause.kind(), OutOfDeviceMemory | OutOfHostMemory) {
                return Err(cause);
            }
            self.for_each_pool(|pool| pool.trim(0));
            work()
        })
    }
}
