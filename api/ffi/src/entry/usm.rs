//! Unified shared memory, and the commands on it.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use rt::{Advice, Allocation, MemoryKind, Region, Span};

use super::context::Context;
use super::device::Device;
use super::enqueue::{Events, Target};
use super::pool::Pool;
use super::prelude::*;

/// UR's flags that set and clear each kind of advice. The others mean nothing on these devices.
const ADVICE: [(Advice, u32, u32); 5] = [
    (Advice::ReadMostly, UR_USM_ADVICE_FLAG_SET_READ_MOSTLY, UR_USM_ADVICE_FLAG_CLEAR_READ_MOSTLY),
    (
        Advice::PreferDevice,
        UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION,
        UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION,
    ),
    (
        Advice::PreferHost,
        UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST,
        UR_USM_ADVICE_FLAG_CLEAR_PREFERRED_LOCATION_HOST,
    ),
    (
        Advice::AccessedByDevice,
        UR_USM_ADVICE_FLAG_SET_ACCESSED_BY_DEVICE,
        UR_USM_ADVICE_FLAG_CLEAR_ACCESSED_BY_DEVICE,
    ),
    (
        Advice::AccessedByHost,
        UR_USM_ADVICE_FLAG_SET_ACCESSED_BY_HOST,
        UR_USM_ADVICE_FLAG_CLEAR_ACCESSED_BY_HOST,
    ),
];

/// A context's allocations, by address. Those left when it goes are freed with it.
pub(crate) struct Allocations<D: Driver>(RwLock<BTreeMap<Address, Allocation<D>>>);

impl<D: Driver> Allocations<D> {
    pub fn new() -> Self {
        Self(RwLock::default())
    }

    pub fn insert(&self, allocation: Allocation<D>) -> *mut c_void {
        let address = allocation.address();
        self.0.write().insert(address, allocation);
        address.as_ptr()
    }

    /// Dropping the result may wait for the devices, so that is left until the lock is let go.
    pub fn remove(&self, address: Address) -> Result<Allocation<D>> {
        self.0.write().remove(&address).ok_or_else(|| not_allocated(address))
    }

    /// What a pointer points into.
    pub fn locate(&self, address: Address) -> Pointer<D> {
        let all = self.0.read();
        let found = all.range(..=address).next_back().map(|(_, allocation)| allocation);
        let within = found.filter(|it| address.0 - it.address().0 < it.size()).cloned();
        Pointer { address, within }
    }
}

/// A pointer from the application, and the allocation that it points into if that is ours.
pub(crate) struct Pointer<D: Driver> {
    address: Address,
    within: Option<Allocation<D>>,
}

impl<D: Driver> Pointer<D> {
    /// The `size` bytes from here on, checked against the allocation if there is one.
    ///
    /// # Safety
    /// If there is none, as for [`Span::raw`].
    pub unsafe fn span(&self, size: usize) -> Result<Span<'_, D>> {
        require!(size > 0, UR_RESULT_ERROR_INVALID_SIZE, "the size is 0");
        Ok(match &self.within {
            Some(it) => it.span().slice(self.address.0 - it.address().0, size)?,
            // SAFETY: as the caller promises.
            None => unsafe { Span::raw(self.address, size) },
        })
    }

    /// The same bytes, for a prefetch or advice.
    pub fn hinted(&self, size: usize) -> Result<Span<'_, D>> {
        // SAFETY: a hint leaves memory that is not ours alone.
        unsafe { self.span(size) }
    }

    pub fn prefetch(&self, size: usize, flags: ur_usm_migration_flags_t) -> Result<Command<'_, D>> {
        let constants = &release().constants;
        check_flags("migration flags", flags, constants.UR_USM_MIGRATION_FLAGS_MASK.unwrap_or(0))?;
        let to_host = constants.UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST == Some(flags);
        Ok(if to_host { Command::prefetch_to_host } else { Command::prefetch }(self.hinted(size)?))
    }
}

impl<D: Driver> Target<'_, D> {
    pub fn locate(&self, address: Address) -> Pointer<D> {
        self.queue.context.allocations.locate(address)
    }
}

/// The arguments that all three allocation calls end with.
pub(crate) struct Wanted<'a, D: Driver> {
    pool: Option<Lent<'a, Pool<D>>>,
    size: usize,
    alignment: usize,
    out: Out<*mut c_void>,
}

take!(['a, D: Driver,] Wanted<'a, D> = |description: *const ur_usm_desc_t, pool: ur_usm_pool_handle_t, size: usize, out: *mut *mut c_void| {
    // SAFETY: each is null or valid.
    let (description, (pool, ()), (out, ())) = unsafe { (description.0.as_ref(), Take::take((pool, ()))?, Take::take((out, ()))?) };
    let (hints, alignment) = description.map_or((0, 0), |it| (it.hints, it.align));
    check_flags("USM advice", hints, UR_USM_ADVICE_FLAGS_MASK)?;
    Wanted { pool, size: size.0, alignment: alignment.max(1) as usize, out }
});

impl<D: Driver> Wanted<'_, D> {
    fn allocate(
        self,
        context: &Context<D>,
        device: &Arc<rt::Device<D>>,
        kind: MemoryKind,
    ) -> Result {
        let pool = self.pool.as_ref().map_or(Ok(context.inner.pool()), |pool| pool.of(context))?;
        let allocation =
            Allocation::from_pool(pool, &context.inner, device, kind, self.size, self.alignment);
        let allocation = allocation.map_err(Failure::sized(UR_RESULT_ERROR_INVALID_USM_SIZE))?;
        self.out.put(context.allocations.insert(allocation))
    }
}

/// The bytes that a fill repeats. UR gives their address and their number in either order.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a>(pub &'a [u8]);

take!(['a,] Pattern<'a> = |first: *const c_void, length: usize| {
    let first = Named(crate::take::address(first)?.as_ptr::<u8>().cast_const(), "pPattern");
    // SAFETY: the pattern has this length.
    Pattern(unsafe { slice(length.0, first) }?)
});
take!(['a,] Pattern<'a> = |length: usize, first: *const c_void| {
    // SAFETY: the promise is passed on.
    unsafe { Pattern::take((first, (length, ()))) }?.0
});

impl<'a> Pattern<'a> {
    /// The bytes, if there are some and no more than are to be filled.
    pub fn within(self, size: usize) -> Result<&'a [u8]> {
        let length = self.0.len();
        require!(
            (1..=size).contains(&length),
            UR_RESULT_ERROR_INVALID_SIZE,
            "a pattern of {length} bytes cannot fill {size}"
        );
        Ok(self.0)
    }
}

fn not_allocated(address: Address) -> Failure {
    failure!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        "{:#x} is no allocation of this context",
        address.0
    )
}

impl<D: Driver> Api<D> {
    pub fn urUSMHostAlloc(context: Lent<Context<D>>, wanted: Wanted<D>) -> Result {
        wanted.allocate(&context, context.inner.any_device(), MemoryKind::Host)
    }

    pub fn urUSMDeviceAlloc(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        wanted: Wanted<D>,
    ) -> Result {
        wanted.allocate(&context, device.inner(), MemoryKind::Device)
    }

    pub fn urUSMSharedAlloc(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        wanted: Wanted<D>,
    ) -> Result {
        wanted.allocate(&context, device.inner(), MemoryKind::Shared)
    }

    pub fn urUSMFree(context: Lent<Context<D>>, address: Address) -> Result {
        context.allocations.remove(address).map(drop)
    }

    /// Memory that the application allocated through the vendor's library is known too.
    pub fn urUSMGetMemAllocInfo(
        context: Lent<Context<D>>,
        address: Address,
        name: u32,
        info: Info,
    ) -> Result {
        let ours = context.allocations.locate(address).within;
        let found = match &ours {
            Some(it) => Some((
                it.device(),
                Region { kind: it.kind(), address: it.address(), size: it.size() },
            )),
            None => context.inner.foreign_memory(address)?,
        };
        let known = || found.ok_or_else(|| not_allocated(address));
        match name {
            UR_USM_ALLOC_INFO_TYPE => info.value(match found.map(|(_, region)| region.kind) {
                Some(MemoryKind::Host) => UR_USM_TYPE_HOST,
                Some(MemoryKind::Device) => UR_USM_TYPE_DEVICE,
                Some(MemoryKind::Shared) => UR_USM_TYPE_SHARED,
                None => UR_USM_TYPE_UNKNOWN,
            }),
            UR_USM_ALLOC_INFO_BASE_PTR => info.value(known()?.1.address.0),
            UR_USM_ALLOC_INFO_SIZE => info.value(known()?.1.size),
            UR_USM_ALLOC_INFO_DEVICE => info.value(Device::handle_of(known()?.0)),
            UR_USM_ALLOC_INFO_POOL => {
                known()?;
                info.value(context.pools.handle_of(ours.as_ref().and_then(Allocation::pool)))
            }
            _ => Err(Failure::unknown("allocation query", name)),
        }
    }

    pub fn urUSMContextMemcpyExp(
        context: Lent<Context<D>>,
        to: Address,
        from: Address,
        size: usize,
    ) -> Result {
        let (to, from) = (context.allocations.locate(to), context.allocations.locate(from));
        // SAFETY: UR has the application keep both valid during the call.
        Ok(unsafe { context.inner.copy(to.span(size)?, from.span(size)?) }?)
    }

    /// This is a hint, so memory that cannot be pinned, or is already, stays as it is.
    pub fn urUSMImportExp(context: Lent<Context<D>>, address: Address, size: usize) -> Result {
        require!(size > 0, UR_RESULT_ERROR_INVALID_SIZE, "the size is 0");
        // SAFETY: UR has the application keep the memory until it releases it.
        let _ = unsafe { context.inner.pin(address, size) };
        Ok(())
    }

    pub fn urUSMReleaseExp(context: Lent<Context<D>>, address: Address) -> Result {
        Ok(context.inner.unpin(address)?)
    }

    pub fn urEnqueueUSMMemcpy(
        target: Target<D>,
        blocking: bool,
        to: Address,
        from: Address,
        size: usize,
        events: Events<D>,
    ) -> Result {
        let (to, from) = (target.locate(to), target.locate(from));
        // SAFETY: UR has the application keep both valid until the command is done.
        let copy = unsafe { Command::copy(to.span(size)?, from.span(size)?) };
        target.enqueue(UR_COMMAND_USM_MEMCPY, copy, events.blocking(blocking))
    }

    pub fn urEnqueueUSMFill(
        target: Target<D>,
        to: Address,
        pattern: Pattern,
        size: usize,
        events: Events<D>,
    ) -> Result {
        let to = target.locate(to);
        // SAFETY: UR has the application keep the memory valid until the command is done.
        let fill = Command::fill(unsafe { to.span(size) }?, pattern.within(size)?);
        target.enqueue(UR_COMMAND_USM_FILL, fill, events)
    }

    pub fn urEnqueueUSMPrefetch(
        target: Target<D>,
        memory: Address,
        size: usize,
        flags: u32,
        events: Events<D>,
    ) -> Result {
        target.enqueue(
            UR_COMMAND_USM_PREFETCH,
            target.locate(memory).prefetch(size, flags)?,
            events,
        )
    }

    pub fn urEnqueueUSMAdvise(
        target: Target<D>,
        memory: Address,
        size: usize,
        flags: u32,
        out: Option<Out<ur_event_handle_t>>,
    ) -> Result {
        check_flags("USM advice", flags, UR_USM_ADVICE_FLAGS_MASK)?;
        let memory = target.locate(memory);
        let span = memory.hinted(size)?;
        for (advice, set, clear) in ADVICE {
            if flags & (set | clear | UR_USM_ADVICE_FLAG_DEFAULT) != 0 {
                span.advise(target.queue.inner.device(), advice, flags & set != 0)?;
            }
        }
        target.enqueue(UR_COMMAND_USM_ADVISE, Command::nothing(), Events::only(out))
    }
}
