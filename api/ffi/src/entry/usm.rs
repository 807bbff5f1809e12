//! Unified shared memory (USM): allocating, describing and freeing it.

use rt::{Allocation, MemoryKind};

use super::allocations::Allocations;
use super::context::Context;
use super::device::Device;
use super::pool::Pool;
use super::prelude::*;
use super::usm_pointer::{ForeignMemory, not_allocated};

/// The arguments that `urUSMHostAlloc`, `urUSMDeviceAlloc` and `urUSMSharedAlloc` end with.
pub(crate) struct AllocArguments<'a, D: Driver> {
    /// `None` for the context's own pool.
    pool: Option<Borrowed<'a, Pool<D>>>,
    size: usize,
    alignment: usize,
    pointer_out: Out<*mut c_void>,
}

take!(['a, D: Driver] AllocArguments<'a, D> = |
    description: *const ur_usm_desc_t,
    pool: ur_usm_pool_handle_t,
    size: usize,
    pointer_out: *mut *mut c_void
| {
    // SAFETY: under UR's contract the description is null, or valid during the call.
    let description = unsafe { description.value.as_ref() };
    // SAFETY: under UR's contract a handle is null, or live during the call.
    let pool = unsafe { Borrowed::optional(pool) }?;
    // SAFETY: under UR's contract the pointer is null, or writable during the call.
    let pointer_out = unsafe { Out::new(pointer_out) }?;
    AllocArguments { pool, size: size.value, alignment: alignment_of(description)?, pointer_out }
});

/// Checks a description of USM, and gives the alignment that it asks for.
fn alignment_of(description: Option<&ur_usm_desc_t>) -> Result<usize> {
    let hints = description.map_or(0, |description| description.hints);
    check_flags("USM advice", hints, UR_USM_ADVICE_FLAGS_MASK)?;
    Ok(description.map_or(1, |description| description.align.max(1)) as usize)
}

/// The rows of a pitched allocation.
pub(crate) struct PitchedSize {
    /// Bytes in a row.
    width: usize,
    height: usize,
}

take!([] PitchedSize = |width: usize, height: usize, element_size: usize| {
    for Named { value, name } in [width, height, element_size] {
        require!(value > 0, UR_RESULT_ERROR_INVALID_VALUE, "{name} is 0");
    }
    PitchedSize { width: width.value, height: height.value }
});

impl<D: Driver> AllocArguments<'_, D> {
    fn allocate(
        self,
        context: &Shared<Context<D>>,
        device: &Arc<rt::Device<D>>,
        kind: MemoryKind,
    ) -> Result {
        let pool = match &self.pool {
            Some(pool) => {
                pool.check_context(context)?;
                &pool.inner
            }
            None => context.inner.pool(),
        };
        let allocated =
            Allocation::from_pool(pool, &context.inner, device, kind, self.size, self.alignment);
        let allocation = allocated.map_err(|error| {
            Failure::from(error).with_size_code(UR_RESULT_ERROR_INVALID_USM_SIZE)
        })?;
        if kind != MemoryKind::Host {
            device.make_current()?;
        }
        self.pointer_out.put(Allocations::get().insert(allocation));
        Ok(())
    }
}

fn usm_type(kind: MemoryKind) -> ur_usm_type_t {
    match kind {
        MemoryKind::Host => UR_USM_TYPE_HOST,
        MemoryKind::Device => UR_USM_TYPE_DEVICE,
        MemoryKind::Shared => UR_USM_TYPE_SHARED,
    }
}

impl<D: Driver> Api<D> {
    pub fn urUSMHostAlloc(context: Borrowed<Context<D>>, arguments: AllocArguments<D>) -> Result {
        arguments.allocate(&context, context.inner.any_device(), MemoryKind::Host)
    }

    pub fn urUSMDeviceAlloc(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        arguments: AllocArguments<D>,
    ) -> Result {
        arguments.allocate(&context, &device.inner, MemoryKind::Device)
    }

    pub fn urUSMSharedAlloc(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        arguments: AllocArguments<D>,
    ) -> Result {
        arguments.allocate(&context, &device.inner, MemoryKind::Shared)
    }

    /// Allocates device memory in which a sampled image can begin at any row.
    pub fn urUSMPitchedAllocExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        description: Option<&ur_usm_desc_t>,
        pool: Option<Borrowed<Pool<D>>>,
        PitchedSize { width, height }: PitchedSize,
        pointer_out: Out<*mut c_void>,
        pitch_out: Out<usize>,
    ) -> Result {
        let row_alignment = device.inner.image_alignment()?;
        let pitch = width.checked_next_multiple_of(row_alignment).unwrap_or(usize::MAX);
        let size = pitch.saturating_mul(height);
        let alignment = alignment_of(description)?.max(row_alignment);
        let arguments = AllocArguments { pool, size, alignment, pointer_out };
        arguments.allocate(&context, &device.inner, MemoryKind::Device)?;
        pitch_out.put(pitch);
        Ok(())
    }

    /// Also frees memory of another context, and memory from the vendor's library.
    pub fn urUSMFree(_context: Borrowed<Context<D>>, address: Address) -> Result {
        let own = Allocations::<D>::get().remove(address);
        if rt::is_exiting() {
            if let Some(allocation) = own {
                allocation.abandon();
            }
            return Ok(());
        }
        if let Some(allocation) = own {
            drop(allocation);
            return Ok(());
        }
        let foreign = ForeignMemory::<D>::to_free(address)?;
        // SAFETY: the application gives the memory up with this call.
        unsafe { foreign.free() }
    }

    /// Also answers for memory of another context, and for memory from the vendor's library.
    pub fn urUSMGetMemAllocInfo(
        context: Borrowed<Context<D>>,
        address: Address,
        query: u32,
        reply: Reply,
    ) -> Result {
        let allocation = Allocations::<D>::get().find(address, Allocation::clone);
        let found = match &allocation {
            Some(own) => Some((own.device(), own.region())),
            None => ForeignMemory::at(address)?.map(|foreign| (foreign.device, foreign.region)),
        };
        let unknown_query = || Failure::unknown("allocation query", query);
        let Some((device, region)) = found else {
            return match query {
                UR_USM_ALLOC_INFO_TYPE => reply.value(UR_USM_TYPE_UNKNOWN),
                UR_USM_ALLOC_INFO_BASE_PTR
                | UR_USM_ALLOC_INFO_SIZE
                | UR_USM_ALLOC_INFO_DEVICE
                | UR_USM_ALLOC_INFO_POOL => Err(not_allocated(address)),
                _ => Err(unknown_query()),
            };
        };
        match query {
            UR_USM_ALLOC_INFO_TYPE => reply.value(usm_type(region.kind)),
            UR_USM_ALLOC_INFO_BASE_PTR => reply.value(region.address.0),
            UR_USM_ALLOC_INFO_SIZE => reply.value(region.size),
            UR_USM_ALLOC_INFO_DEVICE => reply.value(Device::handle_of(device)),
            UR_USM_ALLOC_INFO_POOL => {
                let pool = allocation.as_ref().and_then(Allocation::pool);
                reply.value(pool.map_or(std::ptr::null_mut(), |pool| context.pools.handle_of(pool)))
            }
            _ => Err(unknown_query()),
        }
    }

    /// Pins the application's memory, so that copies with it are faster. The call is a hint, so
    /// memory that cannot be pinned, or is pinned already, stays as it is.
    pub fn urUSMImportExp(context: Borrowed<Context<D>>, address: Address, size: usize) -> Result {
        require!(size > 0, UR_RESULT_ERROR_INVALID_SIZE, "the size is 0");
        // SAFETY: UR has the application keep the memory until it calls `urUSMReleaseExp`.
        let _ = unsafe { context.inner.pin(address, size) };
        Ok(())
    }

    /// Undoes `urUSMImportExp`.
    pub fn urUSMReleaseExp(context: Borrowed<Context<D>>, address: Address) -> Result {
        Ok(context.inner.unpin(address)?)
    }
}
