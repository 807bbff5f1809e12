//! A set of devices that share memory and programs.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, ReentrantMutex};
use urtick_driver::{Address, Driver, Region, Result, ensure, error};

use crate::{Device, MemoryPool, PoolOptions};

/// A set of devices. Memory and programs are used only on queues of their own context.
///
/// Making one opens no device, since SYCL puts all of a platform's devices in its default context.
pub struct Context<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    pool: Arc<MemoryPool<D>>,
    /// Those that were made besides.
    pub(crate) pools: Mutex<Vec<Weak<MemoryPool<D>>>>,
    /// Keeps buffers where they are, from when a command finds them until it is on its stream.
    pub(crate) migration: ReentrantMutex<()>,
}

impl<D: Driver> Context<D> {
    /// A context of one device or more.
    pub fn new(devices: &[Arc<Device<D>>]) -> Result<Arc<Self>> {
        ensure!(!devices.is_empty(), InvalidValue, "a context needs at least one device");
        let pool = Arc::new(MemoryPool::on(devices, PoolOptions::default()));
        let (pools, migration) = Default::default();
        Ok(Arc::new(Self { devices: devices.to_vec(), pool, pools, migration }))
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
    pub fn foreign_memory(&self, address: Address) -> Result<Option<(&Arc<Device<D>>, Region)>> {
        for device in &self.devices {
            if let Some(region) = device.driver.region(address)? {
                let is_ours = device.blocks.lock().contains(&region.address);
                return Ok((!is_ours).then_some((device, region)));
            }
        }
        Ok(None)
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
        self.devices.iter().for_each(|device| device.drain());
    }

    /// The pools that were made besides its own.
    pub(crate) fn other_pools(&self) -> Vec<Arc<MemoryPool<D>>> {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.iter().filter_map(Weak::upgrade).collect()
    }

    /// Does work that takes memory from the driver. If there is too little, it is tried again once
    /// the pools have given back all that they can.
    pub(crate) fn with_room<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        use urtick_driver::ErrorKind::{OutOfDeviceMemory, OutOfHostMemory};
        work().or_else(|cause| {
            if !matches!(cause.kind(), OutOfDeviceMemory | OutOfHostMemory) {
                return Err(cause);
            }
            self.other_pools().iter().chain([&self.pool]).for_each(|pool| pool.trim(0));
            work()
        })
    }
}
