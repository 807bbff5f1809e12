//! A set of devices that share memory and programs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use urtick_driver::{Address, Driver, ErrorKind, MemoryKind, Region, Result, ensure, error};

use crate::memory::BlockId;
use crate::queue::observe::{CallKind, SlowCall};
use crate::sync::{Mutex, Rank, WeakList};
use crate::timing::TimingUser;
use crate::{Device, MemoryPool};

/// An allocation that the application made through the vendor's library, and its device.
type ForeignMemory<'a, D> = (&'a Arc<Device<D>>, Region);

/// A set of devices. Memory and programs are used only on queues of their own context.
///
/// Making one opens no device, since SYCL puts all of a platform's devices in its default context.
pub struct Context<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    default_pool: Arc<MemoryPool<D>>,
    other_pools: WeakList<MemoryPool<D>>,
    /// The first addresses of the ranges that [`pin`](Self::pin) has pinned, and for which device.
    pinned: Mutex<BTreeMap<Address, Arc<Device<D>>>>,
    _timing_users: Vec<TimingUser<D>>,
}

impl<D: Driver> Context<D> {
    /// A context of one device or more, all of one back end.
    pub fn new(devices: &[Arc<Device<D>>]) -> Result<Arc<Self>> {
        ensure!(!devices.is_empty(), InvalidValue, "a context needs at least one device");
        // Devices of one context use each other's memory, which those of two back ends cannot.
        let backend = devices[0].backend();
        if let Some(other) = devices.iter().find(|device| device.backend() != backend) {
            return Err(error!(
                InvalidDevice,
                "a context cannot have devices of both the {backend} back end and the {} back end",
                other.backend()
            ));
        }
        let pool_options = devices[0].allocator.pool_options();
        Ok(Arc::new(Self {
            devices: devices.to_vec(),
            default_pool: Arc::new(MemoryPool::for_devices(devices, pool_options)),
            other_pools: WeakList::new(),
            pinned: Mutex::new(Rank::Leaf, BTreeMap::new()),
            _timing_users: devices.iter().map(|device| TimingUser::new(&device.timing)).collect(),
        }))
    }

    /// The context's devices.
    pub fn devices(&self) -> &[Arc<Device<D>>] {
        &self.devices
    }

    /// A device for memory that belongs to none: if possible, one that is open already.
    pub fn any_device(&self) -> &Arc<Device<D>> {
        self.devices.iter().find(|device| device.is_open()).unwrap_or(&self.devices[0])
    }

    /// The pool that memory comes from unless another is named. By default it only keeps count: see
    /// [`Allocator`](crate::Allocator).
    pub fn pool(&self) -> &Arc<MemoryPool<D>> {
        &self.default_pool
    }

    /// The allocation that an address lies in, and its device, if the application made that
    /// allocation through the vendor's library.
    pub fn foreign_memory(&self, address: Address) -> Result<Option<ForeignMemory<'_, D>>> {
        for device in &self.devices {
            if let Some(region) = device.foreign_region(address)? {
                return Ok(Some((device, region)));
            }
        }
        Ok(None)
    }

    /// Pins the application's own memory, which makes copies to and from it faster.
    ///
    /// # Safety
    /// The range stays valid until it is unpinned.
    pub unsafe fn pin(&self, address: Address, size: usize) -> Result<()> {
        let device = self.any_device();
        let driver = device.open()?;
        let _call = SlowCall::begin(device, CallKind::Allocate);
        // SAFETY: the caller promises that the range stays valid until it is unpinned.
        driver.with_relaxed_capture(|| unsafe { driver.pin(address, size) })?;
        // The driver now reports the range as host memory, but it is no allocation to be freed.
        let region = Region { kind: MemoryKind::Host, address, size };
        device.own_blocks.lock().insert(BlockId::of_pinned(address), region);
        self.pinned.lock().insert(address, Arc::clone(device));
        Ok(())
    }

    /// Undoes [`pin`](Self::pin), once the work on the context's devices is done. Memory that `pin`
    /// did not pin is left alone. After an error the memory is still pinned.
    pub fn unpin(&self, address: Address) -> Result<()> {
        let Some(device) = self.pinned.lock().remove(&address) else { return Ok(()) };
        let driver = &device.driver;
        let unpinned = self.drain().and_then(|()| {
            let _call = SlowCall::begin(&device, CallKind::Free);
            // SAFETY: `pin` was given this address, and no command is left that could use the memory.
            driver.with_relaxed_capture(|| unsafe { driver.unpin(address) })
        });
        if unpinned.is_ok() {
            device.own_blocks.lock().remove(&BlockId::of_pinned(address));
        } else {
            self.pinned.lock().insert(address, device);
        }
        unpinned
    }

    /// The device's index among the context's devices.
    pub fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.devices.iter().position(|own| std::ptr::eq(&**own, device));
        index.ok_or_else(|| error!(InvalidDevice, "{} is not in the context", device.info().name))
    }

    /// Checks that an object, which `what` names, belongs to this context and not to `other`.
    pub(crate) fn check_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(std::ptr::eq(self, other), InvalidContext, "{what} is of another context");
        Ok(())
    }

    /// Waits for all commands that could use the context's memory or programs.
    pub(crate) fn drain(&self) -> Result<()> {
        self.devices.iter().try_for_each(|device| device.drain())
    }

    pub(crate) fn add_pool(&self, pool: &Arc<MemoryPool<D>>) {
        self.other_pools.add(pool);
    }

    /// All of the context's pools.
    pub(crate) fn pools(&self) -> impl Iterator<Item = Arc<MemoryPool<D>>> + use<D> {
        self.other_pools.live().into_iter().chain([Arc::clone(&self.default_pool)])
    }

    /// Calls `allocate`, which takes memory from the driver. If there is too little, it is called
    /// again after the pools have given back all that they can.
    pub(crate) fn allocate_or_trim<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(cause)
                if matches!(
                    cause.kind(),
                    ErrorKind::OutOfDeviceMemory | ErrorKind::OutOfHostMemory
                ) =>
            {
                for pool in self.pools() {
                    pool.trim(0);
                }
                allocate()
            }
            result => result,
        }
    }
}

impl<D: Driver> fmt::Debug for Context<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("devices", &self.devices).finish_non_exhaustive()
    }
}
