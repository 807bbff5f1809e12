//! Unified shared memory, and the commands on it.

use std::collections::BTreeMap;

use parking_lot::RwLock;
use rt::{Advice, Allocation, MemoryKind, Span};

use super::context::Context;
use super::device::Device;
use super::enqueue::{Events, Target};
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
pub(crate) struct Allocations<D: Driver>(RwLock<BTreeMap<Address, Arc<Allocation<D>>>>);

impl<D: Driver> Allocations<D> {
    pub fn new() -> Self {
        Self(RwLock::default())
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
    within: Option<Arc<Allocation<D>>>,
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
}

impl<D: Driver> Target<'_, D> {
    pub fn locate(&self, address: Address) -> Pointer<D> {
        self.queue.context.allocations.locate(address)
    }
}

/// The arguments that all three allocation calls end with.
pub(crate) struct Wanted {
    size: usize,
    alignment: usize,
    out: Out<*mut c_void>,
}

take!([] Wanted = |description: *const ur_usm_desc_t, pool: ur_usm_pool_handle_t, size: usize, out: *mut *mut c_void| {
    require!(pool.0.is_null(), UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick has no USM pools");
    // SAFETY: both pointers are null or valid.
    let (description, (out, ())) = unsafe { (description.0.as_ref(), crate::take::Take::take((out, ()))?) };
    let (hints, alignment) = description.map_or((0, 0), |it| (it.hints, it.align));
    check_flags("USM advice", hints, UR_USM_ADVICE_FLAGS_MASK)?;
    Wanted { size: size.0, alignment: alignment.max(1) as usize, out }
});

impl Wanted {
    fn allocate<D: Driver>(
        self,
        context: &Context<D>,
        device: &Arc<rt::Device<D>>,
        kind: MemoryKind,
    ) -> Result {
        let allocation =
            Allocation::aligned(&context.inner, device, kind, self.size, self.alignment)
                .map_err(Failure::sized(UR_RESULT_ERROR_INVALID_USM_SIZE))?;
        let address = allocation.address();
        context.allocations.0.write().insert(address, Arc::new(allocation));
        self.out.put(address.as_ptr())
    }
}

/// Checks the sizes of a fill, and gives its pattern.
///
/// # Safety
/// `pattern` has `length` bytes during the call.
pub(crate) unsafe fn pattern<'a>(pattern: Address, length: usize, size: usize) -> Result<&'a [u8]> {
    require!(
        (1..=size).contains(&length),
        UR_RESULT_ERROR_INVALID_SIZE,
        "a pattern of {length} bytes cannot fill {size}"
    );
    // SAFETY: as the caller promises.
    unsafe { slice(length, Named(pattern.as_ptr::<u8>().cast_const(), "pPattern")) }
}

fn not_allocated(address: Address) -> Failure {
    failure!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        "{:#x} is no allocation of this context",
        address.0
    )
}

impl<D: Driver> Api<D> {
    pub fn urUSMHostAlloc(context: Lent<Context<D>>, wanted: Wanted) -> Result {
        wanted.allocate(&context, context.inner.any_device(), MemoryKind::Host)
    }

    pub fn urUSMDeviceAlloc(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        wanted: Wanted,
    ) -> Result {
        wanted.allocate(&context, device.inner(), MemoryKind::Device)
    }

    pub fn urUSMSharedAlloc(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        wanted: Wanted,
    ) -> Result {
        wanted.allocate(&context, device.inner(), MemoryKind::Shared)
    }

    pub fn urUSMFree(context: Lent<Context<D>>, address: Address) -> Result {
        // Freeing waits for the devices, so it is done after the lock is let go.
        let allocation = context.allocations.0.write().remove(&address);
        allocation.map(drop).ok_or_else(|| not_allocated(address))
    }

    pub fn urUSMGetMemAllocInfo(
        context: Lent<Context<D>>,
        address: Address,
        name: u32,
        info: Info,
    ) -> Result {
        let found = context.allocations.locate(address).within;
        let allocation = || found.as_ref().ok_or_else(|| not_allocated(address));
        match name {
            UR_USM_ALLOC_INFO_TYPE => info.value(match found.as_ref().map(|it| it.kind()) {
                Some(MemoryKind::Host) => UR_USM_TYPE_HOST,
                Some(MemoryKind::Device) => UR_USM_TYPE_DEVICE,
                Some(MemoryKind::Shared) => UR_USM_TYPE_SHARED,
                None => UR_USM_TYPE_UNKNOWN,
            }),
            UR_USM_ALLOC_INFO_BASE_PTR => info.value(allocation()?.address().0),
            UR_USM_ALLOC_INFO_SIZE => info.value(allocation()?.size()),
            UR_USM_ALLOC_INFO_DEVICE => info.value(Device::handle_of(allocation()?.device())),
            UR_USM_ALLOC_INFO_POOL => Err(Failure::unanswered("allocation query", name)),
            _ => Err(Failure::unknown("allocation query", name)),
        }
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
        length: usize,
        from: Address,
        size: usize,
        events: Events<D>,
    ) -> Result {
        let to = target.locate(to);
        // SAFETY: UR has the application keep the memory valid until the command is done, and the
        // pattern during the call.
        let fill = unsafe { Command::fill(to.span(size)?, pattern(from, length, size)?) };
        target.enqueue(UR_COMMAND_USM_FILL, fill, events)
    }

    pub fn urEnqueueUSMPrefetch(
        target: Target<D>,
        memory: Address,
        size: usize,
        flags: u32,
        events: Events<D>,
    ) -> Result {
        check_flags("migration flags", flags, UR_USM_MIGRATION_FLAGS_MASK)?;
        let memory = target.locate(memory);
        // SAFETY: a prefetch leaves memory that is not ours alone.
        let span = unsafe { memory.span(size) }?;
        target.enqueue(UR_COMMAND_USM_PREFETCH, Command::prefetch(span), events)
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
        // SAFETY: advice leaves memory that is not ours alone.
        let span = unsafe { memory.span(size) }?;
        for (advice, set, clear) in ADVICE {
            if flags & (set | clear | UR_USM_ADVICE_FLAG_DEFAULT) != 0 {
                span.advise(target.queue.inner.device(), advice, flags & set != 0)?;
            }
        }
        target.enqueue(UR_COMMAND_USM_ADVISE, Command::nothing(), Events::only(out))
    }
}
