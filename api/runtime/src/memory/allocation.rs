//! Unified shared memory.

use std::sync::Arc;

use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Driver, ErrorKind, MemoryKind, Region, Result, ensure, error,
};

use super::pool::{Block, MemoryPool, Slot};
use crate::queue::Record;
use crate::{Command, Context, Device, Event, Queue, Request, Span};

/// Device, host or shared memory at a fixed address: SYCL's USM. A clone is the same memory.
///
/// When the last is dropped the memory goes back to its pool. If it is too large for that, the
/// drop waits for the work on the context's devices.
pub struct Allocation<D: Driver>(Arc<Shared<D>>);

struct Shared<D: Driver> {
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    kind: MemoryKind,
    address: Address,
    size: usize,
    origin: Origin<D>,
}

enum Origin<D: Driver> {
    /// With the last command that may use it, if that is known.
    Pool(Arc<MemoryPool<D>>, Slot, Option<Arc<Record<D>>>),
    /// The application's, and with a block ours to free.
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
        Self::take(pool, context, device, kind, size, alignment, None)
    }

    fn take(
        pool: &Arc<MemoryPool<D>>,
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
        alignment: usize,
        queue: Option<&Queue<D>>,
    ) -> Result<Self> {
        context.index_of(device)?;
        ensure!(
            alignment.is_power_of_two(),
            InvalidValue,
            "alignment {alignment} is no power of two"
        );
        let info = device.info();
        let most = if kind == MemoryKind::Device { info.global_memory } else { 1 << 62 };
        ensure!(
            (1..=most).contains(&(size as u64)),
            InvalidSize,
            "cannot allocate {size} bytes: the size must be from 1 to {most}"
        );
        let supported = kind != MemoryKind::Shared || info.can.shared_memory;
        ensure!(supported, Unsupported, "{} has no shared memory", info.name);

        let padded = size.saturating_add(alignment.saturating_sub(ALLOCATION_ALIGNMENT));
        let (slot, last) = pool.take(context, device, kind, padded, queue).map_err(|cause| {
            // GPU drivers have one code for running out of any memory.
            match (cause.kind(), kind) {
                (ErrorKind::OutOfDeviceMemory, MemoryKind::Host) => {
                    cause.explain(ErrorKind::OutOfHostMemory, "cannot pin that much host memory")
                }
                _ => cause,
            }
        })?;
        let address = Address(slot.address.0.next_multiple_of(alignment));
        let origin = Origin::Pool(Arc::clone(pool), slot, last);
        Ok(Self::of(context, device, Region { kind, address, size }, origin))
    }

    /// Takes in memory from `address` to the end of its allocation. That is one that the application
    /// made through the vendor's library or, unless it is to be `owned`, one of the context's own.
    ///
    /// # Safety
    /// If it is `owned` it is freed with the result. Otherwise it outlives the result and its work.
    pub unsafe fn adopt(context: &Arc<Context<D>>, address: Address, owned: bool) -> Result<Self> {
        let unknown = || {
            error!(
                InvalidValue,
                "{:#x} is in no allocation of the application's on the context's devices",
                address.0
            )
        };
        let mut found =
            context.foreign_memory(address)?.map(|(device, whole)| (Arc::clone(device), whole));
        if !owned {
            context.for_each_pool(|pool| found = found.take().or_else(|| pool.slot_at(address)));
        }
        let (device, whole) = &found.ok_or_else(unknown)?;
        let offset = address.0 - whole.address.0;
        ensure!(!owned || offset == 0, InvalidValue, "only a whole allocation can be handed over");
        // SAFETY: as the caller promises.
        let block = owned.then(|| unsafe { Block::own(device, whole.kind, address, whole.size) });
        let region = Region { address, size: whole.size - offset, ..*whole };
        Ok(Self::of(context, device, region, Origin::Adopted(block)))
    }

    fn of(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        region: Region,
        origin: Origin<D>,
    ) -> Self {
        let (Region { kind, address, size }, context, device) =
            (region, Arc::clone(context), Arc::clone(device));
        Self(Arc::new(Shared { context, device, kind, address, size, origin }))
    }

    /// Its first byte.
    pub fn address(&self) -> Address {
        self.0.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// Where it lives.
    pub fn kind(&self) -> MemoryKind {
        self.0.kind
    }

    /// The device that it was allocated for.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.0.device
    }

    /// The pool that it came from, unless it was adopted.
    pub fn pool(&self) -> Option<&Arc<MemoryPool<D>>> {
        if let Origin::Pool(pool, ..) = &self.0.origin { Some(pool) } else { None }
    }

    /// All of it, for a command.
    pub fn span(&self) -> Span<'_, D> {
        Span::of_allocation(self)
    }

    pub(super) fn context(&self) -> &Context<D> {
        &self.0.context
    }

    /// The last command that may use it. A clone could be used later still, so then there is none.
    fn last_use(&mut self) -> Option<&mut Option<Arc<Record<D>>>> {
        if let Origin::Pool(.., last) = &mut Arc::get_mut(&mut self.0)?.origin {
            Some(last)
        } else {
            None
        }
    }
}

impl<D: Driver> Drop for Shared<D> {
    fn drop(&mut self) {
        match &mut self.origin {
            Origin::Pool(pool, slot, last) => pool.give_back(*slot, last.take()),
            Origin::Adopted(Some(_)) => self.context.drain(),
            Origin::Adopted(None) => {}
        }
    }
}

impl<D: Driver> Queue<D> {
    /// Allocates memory for commands that follow this one. It may be memory that an earlier
    /// [`free`](Self::free) of this queue gives back, whether or not that is done.
    pub fn allocate(
        &self,
        pool: &Arc<MemoryPool<D>>,
        kind: MemoryKind,
        size: usize,
        request: Request<'_, D>,
    ) -> Result<(Allocation<D>, Option<Event<D>>)> {
        let mut allocation =
            Allocation::take(pool, self.context(), self.device(), kind, size, 1, Some(self))?;
        let freed = allocation.last_use().and_then(Option::take).map(|it| Event::new(it, false));
        let after: Vec<_> = request.after.iter().copied().chain(&freed).collect();
        let event = self.enqueue(Command::nothing(), Request { after: &after, ..request })?;
        Ok((allocation, event))
    }

    /// Gives memory back to its pool, without blocking, once its wait list is done or, if that is
    /// empty, all earlier commands of the queue.
    pub fn free(
        &self,
        mut allocation: Allocation<D>,
        request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        let wanted = request.event;
        let event = self.enqueue_for_event(Command::join(), request)?;
        if let Some(last) = allocation.last_use() {
            *last = event.record().cloned();
        }
        Ok(wanted.then_some(event))
    }
}
