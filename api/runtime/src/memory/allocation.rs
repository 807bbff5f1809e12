//! Unified shared memory.

use std::fmt;
use std::hint::cold_path;
use std::slice;
use std::sync::Arc;

use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, DeviceInfo, Driver, Error, ErrorKind, MemoryKind, Region,
    Result, ensure, error,
};

use super::block::Block;
use super::pool::{MemoryPool, TakenSlot};
use super::slabs::Slot;
use crate::command::KeptAlive;
use crate::device::drop_when_idle;
use crate::queue::SubmittedCommand;
use crate::queue::observe::MemoryCall;
use crate::queue::observe::facts::{AllocationId, Purpose};
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::{Context, Device, Queue, Span};

/// The limit on host and shared memory, which only keeps the arithmetic on sizes from overflowing.
const MAX_HOST_SIZE: u64 = 1 << 62;

/// Device, host or shared memory at a fixed address: SYCL's USM. A clone is the same memory.
///
/// When the last clone is dropped the memory goes back to the driver, and the drop waits for the work
/// that may use it. [Pooled](crate::PoolOptions) memory goes back to its pool, without a wait.
pub struct Allocation<D: Driver>(Arc<Inner<D>>);

struct Inner<D: Driver> {
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    region: Region,
    origin: Origin<D>,
    /// Whether commands on the context's other devices may use the memory. Host memory belongs to no
    /// one device, so it always has this set.
    has_other_users: AtomicBool,
    /// The observer's number for the allocation, if it was told of it.
    reported_as: Option<AllocationId>,
}

/// Who asks for an allocation.
enum Client<'a, D: Driver> {
    Application,
    /// The application, in the order of a queue.
    Queue(&'a Queue<D>),
    Buffer,
}

/// Where an allocation's memory came from, and so where it goes back to.
enum Origin<D: Driver> {
    Pool {
        pool: Arc<MemoryPool<D>>,
        slot: Slot,
        /// The last command that may use the slot, if a queue has allocated or freed it.
        last_use: Option<SubmittedCommand<D>>,
    },
    /// Memory of the application's. With a block, it is ours to free.
    Adopted(Option<Block<D>>),
}

impl<D: Driver> Clone for Allocation<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Driver> Allocation<D> {
    /// Allocates `size` bytes, aligned to 256.
    pub fn new(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
    ) -> Result<Self> {
        Self::from_pool(context.pool(), context, device, kind, size, 1)
    }

    /// Allocates `size` bytes from one of the context's pools, aligned to a power of two.
    pub fn from_pool(
        pool: &Arc<MemoryPool<D>>,
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
        alignment: usize,
    ) -> Result<Self> {
        Self::allocate(pool, context, device, kind, size, alignment, Client::Application)
    }

    /// Allocates a buffer's copy on a device.
    pub(super) fn for_buffer(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        size: usize,
    ) -> Result<Self> {
        Self::allocate(context.pool(), context, device, MemoryKind::Device, size, 1, Client::Buffer)
    }

    /// Allocates memory for a queue's later commands. They have to follow its
    /// [last use](Self::last_use_mut), if it has one.
    pub(super) fn for_queue(
        pool: &Arc<MemoryPool<D>>,
        queue: &Queue<D>,
        kind: MemoryKind,
        size: usize,
    ) -> Result<Self> {
        Self::allocate(pool, queue.context(), queue.device(), kind, size, 1, Client::Queue(queue))
    }

    fn allocate(
        pool: &Arc<MemoryPool<D>>,
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
        alignment: usize,
        client: Client<'_, D>,
    ) -> Result<Self> {
        context.index_of(device)?;
        check_request(device.info(), kind, size, alignment)?;
        let (queue, purpose) = match client {
            Client::Application => (None, Purpose::Usm),
            Client::Queue(queue) => (Some(queue), Purpose::Usm),
            Client::Buffer => (None, Purpose::Buffer),
        };
        let call = MemoryCall::begin_allocation(device);
        let take = |size| {
            pool.take(context, device, kind, size, queue)
                .map_err(|cause| name_exhausted_memory(cause, kind))
        };
        let padding = alignment.saturating_sub(ALLOCATION_ALIGNMENT);
        let mut taken = None;
        if padding > 0 && !pool.options().is_pooled(kind, size) {
            // Drivers often align to more than they promise, and padding would hide the true bounds.
            taken = keep_if_aligned(pool, take(size)?, alignment);
        }
        let TakenSlot { slot, previous_use } = match taken {
            Some(taken) => taken,
            None => take(size.saturating_add(padding))?,
        };
        let address = Address(slot.address.0.next_multiple_of(alignment));
        let origin = Origin::Pool { pool: Arc::clone(pool), slot, last_use: previous_use };
        let reported_as = call.map(|call| call.allocated(kind, size, purpose));
        Ok(Self::from_parts(context, device, Region { kind, address, size }, origin, reported_as))
    }

    /// Takes in memory from `address` to the end of its allocation. That is an allocation that the
    /// application made through the vendor's library or, unless it is to be `owned`, one of the
    /// context's own.
    ///
    /// # Safety
    /// If the memory is `owned` it is freed with the result. Otherwise it outlives the result and all
    /// work that uses the result.
    pub unsafe fn adopt(context: &Arc<Context<D>>, address: Address, owned: bool) -> Result<Self> {
        let found = match context.foreign_memory(address)? {
            Some((device, whole)) => Some((Arc::clone(device), whole)),
            None if owned => None,
            None => context.pools().find_map(|pool| pool.slot_at(address)),
        };
        let Some((device, whole)) = found.filter(|(_, whole)| whole.contains(address)) else {
            return Err(error!(
                InvalidValue,
                "{:#x} is in no allocation of the application's on the context's devices",
                address.0
            ));
        };
        let offset = address.0 - whole.address.0;
        ensure!(!owned || offset == 0, InvalidValue, "only a whole allocation can be handed over");
        // SAFETY: the driver says that it allocated `whole`, and the caller hands it over.
        let block = owned.then(|| unsafe { Block::take_over(&device, whole) });
        let region = Region { address, size: whole.size - offset, ..whole };
        Ok(Self::from_parts(context, &device, region, Origin::Adopted(block), None))
    }

    /// Takes over a mapping of external memory, and keeps that memory, `source`, until it is freed.
    ///
    /// # Safety
    /// The device's driver frees the region as it does an allocation, and nothing else will free it.
    pub(crate) unsafe fn of_mapping(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        region: Region,
        source: KeptAlive,
    ) -> Self {
        // SAFETY: the caller hands over a region that the driver can free.
        let mut block = unsafe { Block::take_over(device, region) };
        block.source = Some(source);
        Self::from_parts(context, device, region, Origin::Adopted(Some(block)), None)
    }

    fn from_parts(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        region: Region,
        origin: Origin<D>,
        reported_as: Option<AllocationId>,
    ) -> Self {
        Self(Arc::new(Inner {
            context: Arc::clone(context),
            device: Arc::clone(device),
            region,
            origin,
            has_other_users: AtomicBool::new(region.kind == MemoryKind::Host),
            reported_as,
        }))
    }

    /// The address of the first byte.
    pub fn address(&self) -> Address {
        self.0.region.address
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.0.region.size
    }

    /// Where the memory lives.
    pub fn kind(&self) -> MemoryKind {
        self.0.region.kind
    }

    /// The memory's kind, address and size together.
    pub fn region(&self) -> Region {
        self.0.region
    }

    /// The device that the memory was allocated for.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.0.device
    }

    /// The pool that the memory came from, unless it was adopted.
    pub fn pool(&self) -> Option<&Arc<MemoryPool<D>>> {
        match &self.0.origin {
            Origin::Pool { pool, .. } => Some(pool),
            Origin::Adopted(_) => None,
        }
    }

    /// All of the memory, for a command.
    pub fn span(&self) -> Span<'_, D> {
        Span::of_allocation(self)
    }

    /// The context whose queues may use the memory.
    pub fn context(&self) -> &Arc<Context<D>> {
        &self.0.context
    }

    /// Tells the trace that the application has given the memory up, and frees nothing. This is for
    /// a free that comes when the process [is exiting](crate::is_exiting).
    pub fn abandon(self) {
        MemoryCall::free(&self.0.device, self.0.reported_as, || ());
        std::mem::forget(self);
    }

    /// Drops an allocation whose memory the application has freed through the vendor's library. No clone
    /// will free the memory either.
    ///
    /// The driver has freed the allocation's whole block, so that leaves its pool. Other allocations in the
    /// block count as used, but not as reserved, until they are dropped.
    pub fn disown(self) {
        match &self.0.origin {
            Origin::Pool { pool, slot, .. } => pool.disown(*slot),
            Origin::Adopted(Some(block)) => block.disown(),
            Origin::Adopted(None) => {}
        }
    }

    /// Notes that a command on `device` uses the memory, so that a free waits for that device too.
    pub(super) fn note_user(&self, device: &Device<D>) {
        if !std::ptr::eq(device, &*self.0.device) {
            cold_path();
            self.0.has_other_users.store(true, Relaxed);
        }
    }

    /// Where the slot's last user is kept. There is no such place while the allocation has a clone,
    /// which could be used later still.
    pub(super) fn last_use_mut(&mut self) -> Option<&mut Option<SubmittedCommand<D>>> {
        match &mut Arc::get_mut(&mut self.0)?.origin {
            Origin::Pool { last_use, .. } => Some(last_use),
            Origin::Adopted(_) => None,
        }
    }
}

fn check_request(info: &DeviceInfo, kind: MemoryKind, size: usize, alignment: usize) -> Result<()> {
    ensure!(alignment.is_power_of_two(), InvalidValue, "alignment {alignment} is no power of two");
    let max_size = if kind == MemoryKind::Device { info.global_memory } else { MAX_HOST_SIZE };
    ensure!(
        (1..=max_size).contains(&(size as u64)),
        InvalidSize,
        "cannot allocate {size} bytes: the size must be from 1 to {max_size}"
    );
    let is_supported = kind != MemoryKind::Shared || info.can.shared_memory;
    ensure!(is_supported, Unsupported, "{} has no shared memory", info.name);
    Ok(())
}

/// Returns a slot that has the alignment, and gives any other back to its pool.
fn keep_if_aligned<D: Driver>(
    pool: &MemoryPool<D>,
    taken: TakenSlot<D>,
    alignment: usize,
) -> Option<TakenSlot<D>> {
    if taken.slot.address.0.is_multiple_of(alignment) {
        return Some(taken);
    }
    pool.give_back(taken.slot, taken.previous_use, false);
    None
}

/// GPU drivers have one error code for running out of any memory. This says if it was the host's.
fn name_exhausted_memory(cause: Error, kind: MemoryKind) -> Error {
    if cause.kind() == ErrorKind::OutOfDeviceMemory && kind == MemoryKind::Host {
        cause.explain(ErrorKind::OutOfHostMemory, "cannot pin that much host memory")
    } else {
        cause
    }
}

impl<D: Driver> Drop for Inner<D> {
    fn drop(&mut self) {
        let has_other_users = self.has_other_users.load(Relaxed);
        match &mut self.origin {
            Origin::Pool { pool, slot, last_use } => {
                let give_back = || pool.give_back(*slot, last_use.take(), has_other_users);
                MemoryCall::free(&self.device, self.reported_as, give_back);
            }
            Origin::Adopted(block) => {
                let Some(block) = block.take() else { return };
                let own_device = slice::from_ref(&self.device);
                let users = if has_other_users { self.context.devices() } else { own_device };
                drop_when_idle(users, block);
            }
        }
    }
}

impl<D: Driver> fmt::Debug for Allocation<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocation")
            .field("kind", &self.kind())
            .field("address", &format_args!("{:#x}", self.address().0))
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
