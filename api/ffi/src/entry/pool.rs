//! USM pools.
//!
//! | Pool | Made by | Lives until |
//! |---|---|---|
//! | the context's own, which has no handle | the runtime | the context is destroyed |
//! | the application's | `urUSMPoolCreate`, `urUSMPoolCreateExp` | its last release |
//! | a device's default, for allocation on a queue | its first use | the context is destroyed |

use std::sync::OnceLock;

use rt::{MemoryPool, PoolOptions};

use super::context::Context;
use super::device::Device;
use super::prelude::*;

pub(crate) struct Pool<D: Driver> {
    pub inner: Arc<MemoryPool<D>>,
    context: PoolContext<D>,
}
object!(Pool, ur_usm_pool_handle_t_, UR_RESULT_ERROR_INVALID_ARGUMENT);

/// A pool's context, and which of the two keeps the other alive.
enum PoolContext<D: Driver> {
    /// A pool of the application's keeps its context.
    Kept(Shared<Context<D>>),
    /// A device's default pool is kept by its context.
    Owner(Weak<Handle<Context<D>>>),
}

impl<D: Driver> Pool<D> {
    fn for_application(context: &Shared<Context<D>>, options: PoolOptions) -> Shared<Self> {
        let inner = MemoryPool::new(&context.inner, options);
        context.pools.register(Self { inner, context: PoolContext::Kept(Arc::clone(context)) })
    }

    fn device_default(context: &Shared<Context<D>>) -> Shared<Self> {
        // A pool for allocation on a queue keeps no unused memory unless it is told to.
        let mut options = PoolOptions::default();
        options.threshold = 0;
        let inner = MemoryPool::new(&context.inner, options);
        context.pools.register(Self { inner, context: PoolContext::Owner(Arc::downgrade(context)) })
    }

    fn is_device_default(&self) -> bool {
        matches!(self.context, PoolContext::Owner(_))
    }

    fn context_handle(&self) -> ur_context_handle_t {
        match &self.context {
            PoolContext::Kept(context) => context.as_raw(),
            PoolContext::Owner(context) => context.as_ptr().cast_mut().cast(),
        }
    }

    /// Fails unless the pool belongs to `context`.
    pub fn check_context(&self, context: &Shared<Context<D>>) -> Result {
        require!(
            self.context_handle() == context.as_raw(),
            UR_RESULT_ERROR_INVALID_CONTEXT,
            "the pool is of another context"
        );
        Ok(())
    }
}

/// The pools of a context that have handles.
pub(crate) struct Pools<D: Driver> {
    registered: Mutex<Vec<RegisteredPool<D>>>,
    /// In the order of the context's devices.
    by_device: Box<[DevicePools<D>]>,
}

struct RegisteredPool<D: Driver> {
    /// The address of the runtime's pool, which is what an allocation knows its pool by.
    inner: Address,
    handle: Weak<Handle<Pool<D>>>,
}

/// The pools that one device uses for allocation on a queue.
struct DevicePools<D: Driver> {
    /// Made on first use.
    default: OnceLock<Shared<Pool<D>>>,
    /// The pool that `urUSMPoolSetDevicePoolExp` put in the default's place, while that pool lives.
    chosen: Mutex<Weak<Handle<Pool<D>>>>,
}

impl<D: Driver> Pools<D> {
    pub fn new(device_count: usize) -> Self {
        let unused = |_| DevicePools { default: OnceLock::new(), chosen: Mutex::default() };
        Self { registered: Mutex::default(), by_device: (0..device_count).map(unused).collect() }
    }

    /// Makes a pool's handle, and remembers it for [`handle_of`](Self::handle_of).
    fn register(&self, pool: Pool<D>) -> Shared<Pool<D>> {
        let inner = Address::of(Arc::as_ptr(&pool.inner));
        let pool = Handle::new(pool);
        let mut registered = self.registered.lock();
        registered.retain(|entry| entry.handle.strong_count() > 0);
        registered.push(RegisteredPool { inner, handle: Arc::downgrade(&pool) });
        pool
    }

    /// The handle of one of the runtime's pools. That is null for the context's own pool, and for
    /// one that the application has released.
    pub fn handle_of(&self, pool: &Arc<MemoryPool<D>>) -> ur_usm_pool_handle_t {
        let wanted = Address::of(Arc::as_ptr(pool));
        for entry in self.registered.lock().iter() {
            if entry.inner == wanted && entry.handle.strong_count() > 0 {
                return entry.handle.as_ptr().cast_mut().cast();
            }
        }
        std::ptr::null_mut()
    }
}

fn pools_of<'a, D: Driver>(
    context: &'a Context<D>,
    device: &rt::Device<D>,
) -> Result<&'a DevicePools<D>> {
    Ok(&context.pools.by_device[context.inner.index_of(device)?])
}

fn default_pool<D: Driver>(
    context: &Shared<Context<D>>,
    device: &rt::Device<D>,
) -> Result<Shared<Pool<D>>> {
    let pool = pools_of(context, device)?.default.get_or_init(|| Pool::device_default(context));
    Ok(Arc::clone(pool))
}

/// The pool that an allocation on a queue of this device comes from, if the call names none.
pub(crate) fn current_pool<D: Driver>(
    context: &Shared<Context<D>>,
    device: &rt::Device<D>,
) -> Result<Shared<Pool<D>>> {
    let chosen = pools_of(context, device)?.chosen.lock().upgrade();
    match chosen {
        Some(pool) => Ok(pool),
        None => default_pool(context, device),
    }
}

/// The description of a new pool.
pub(crate) struct PoolDescription {
    /// The options that the description's flags give.
    options: PoolOptions,
    /// Left as they are, because the two calls that create a pool read them differently.
    limits: Option<ur_usm_pool_limits_desc_t>,
}

take!([] PoolDescription = |description: *mut ur_usm_pool_desc_t| {
    // SAFETY: under UR's contract the description is null, or valid during the call.
    let description = unsafe { description.cast_const().reference() }?;
    check_flags("pool flags", description.flags, UR_USM_POOL_FLAGS_MASK)?;

    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let buffer: Option<&ur_usm_pool_buffer_desc_t> =
        unsafe { find_in_chain(description.pNext, UR_STRUCTURE_TYPE_USM_POOL_BUFFER_DESC) };
    require!(
        buffer.is_none(),
        UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
        "urtick makes no pool out of the application's memory"
    );
    // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
    let limits: Option<&ur_usm_pool_limits_desc_t> =
        unsafe { find_in_chain(description.pNext, UR_STRUCTURE_TYPE_USM_POOL_LIMITS_DESC) };

    let mut options = PoolOptions::default();
    options.zeroed = description.flags & UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK != 0;
    options.skip_shared = false;
    PoolDescription { options, limits: limits.copied() }
});

impl<D: Driver> Api<D> {
    pub fn urUSMPoolCreate(
        context: Borrowed<Context<D>>,
        PoolDescription { mut options, limits }: PoolDescription,
        out: Out<ur_usm_pool_handle_t>,
    ) -> Result {
        if let Some(limits) = limits {
            options.max_pooled = limits.maxPoolableSize;
            options.min_block = limits.minDriverAllocSize;
        }
        out.put(Pool::for_application(&context, options).into_raw());
        Ok(())
    }

    /// Makes a pool for allocation on a queue. In this call, SYCL uses the two limits to pass the
    /// pool's greatest size and its release threshold.
    pub fn urUSMPoolCreateExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        PoolDescription { mut options, limits }: PoolDescription,
        out: Out<ur_usm_pool_handle_t>,
    ) -> Result {
        context.check_device(&device)?;
        let limits = limits.unwrap_or_default();
        options.limit = Some(limits.maxPoolableSize).filter(|&limit| limit > 0);
        options.threshold = limits.minDriverAllocSize;
        out.put(Pool::for_application(&context, options).into_raw());
        Ok(())
    }

    /// The application's references to a device's default pool are not counted.
    pub fn urUSMPoolRetain(pool: Borrowed<Pool<D>>) -> Result {
        if !pool.is_device_default() {
            pool.retain();
        }
        Ok(())
    }

    /// A device's default pool is left for its context to release.
    pub fn urUSMPoolRelease(pool: Borrowed<Pool<D>>) -> Result {
        if !pool.is_device_default() {
            // SAFETY: the application has a counted reference to this pool, and gives it up here.
            unsafe { pool.into_released() }.release();
        }
        Ok(())
    }

    pub fn urUSMPoolDestroyExp(
        context: Borrowed<Context<D>>,
        _device: Borrowed<Device<D>>,
        pool: Borrowed<Pool<D>>,
    ) -> Result {
        pool.check_context(&context)?;
        require!(
            !pool.is_device_default(),
            UR_RESULT_ERROR_INVALID_VALUE,
            "a device's default pool cannot be destroyed"
        );
        Self::urUSMPoolRelease(pool)
    }

    pub fn urUSMPoolGetDefaultDevicePoolExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        out: Out<ur_usm_pool_handle_t>,
    ) -> Result {
        out.put(default_pool(&context, &device.inner)?.as_raw());
        Ok(())
    }

    pub fn urUSMPoolGetDevicePoolExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        out: Out<ur_usm_pool_handle_t>,
    ) -> Result {
        out.put(current_pool(&context, &device.inner)?.as_raw());
        Ok(())
    }

    pub fn urUSMPoolSetDevicePoolExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        pool: Borrowed<Pool<D>>,
    ) -> Result {
        pool.check_context(&context)?;
        let pools = pools_of(&context, &device.inner)?;
        *pools.chosen.lock() = Arc::downgrade(&pool);
        Ok(())
    }

    pub fn urUSMPoolTrimToExp(
        context: Borrowed<Context<D>>,
        _device: Borrowed<Device<D>>,
        pool: Borrowed<Pool<D>>,
        bytes_to_keep: usize,
    ) -> Result {
        pool.check_context(&context)?;
        pool.inner.trim(bytes_to_keep);
        Ok(())
    }

    pub fn urUSMPoolGetInfo(pool: Borrowed<Pool<D>>, query: u32, reply: Reply) -> Result {
        let options = pool.inner.options();
        let usage = pool.inner.usage();
        match query {
            UR_USM_POOL_INFO_REFERENCE_COUNT => reply.value(pool.reference_count()),
            UR_USM_POOL_INFO_CONTEXT => reply.value(pool.context_handle()),
            UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => reply.value(options.threshold),
            UR_USM_POOL_INFO_MAXIMUM_SIZE_EXP => reply.value(options.limit.unwrap_or(0)),
            UR_USM_POOL_INFO_RESERVED_CURRENT_EXP => reply.value(usage.reserved),
            UR_USM_POOL_INFO_RESERVED_HIGH_EXP => reply.value(usage.most_reserved),
            UR_USM_POOL_INFO_USED_CURRENT_EXP => reply.value(usage.used),
            UR_USM_POOL_INFO_USED_HIGH_EXP => reply.value(usage.most_used),
            _ => Err(Failure::unknown("pool query", query)),
        }
    }

    pub fn urUSMPoolGetInfoExp(
        pool: Borrowed<Pool<D>>,
        query: u32,
        UnsizedReply(reply): UnsizedReply,
    ) -> Result {
        Self::urUSMPoolGetInfo(pool, query, reply)
    }

    /// The one setting of a pool in oneAPI 2025.2.
    pub fn urUSMPoolSetThresholdExp(
        context: Borrowed<Context<D>>,
        _device: Borrowed<Device<D>>,
        pool: Borrowed<Pool<D>>,
        threshold: usize,
    ) -> Result {
        pool.check_context(&context)?;
        pool.inner.set_threshold(threshold);
        Ok(())
    }

    pub fn urUSMPoolSetInfoExp(
        pool: Borrowed<Pool<D>>,
        property: u32,
        value: Address,
        size: usize,
    ) -> Result {
        require!(
            size == size_of::<usize>(),
            UR_RESULT_ERROR_INVALID_SIZE,
            "propSize is {size}, and the value is a size_t"
        );
        match property {
            UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP => {
                // SAFETY: under UR's contract the value has `size` bytes, which is a `usize`.
                let threshold = unsafe { value.as_ptr::<usize>().read_unaligned() };
                pool.inner.set_threshold(threshold);
            }
            UR_USM_POOL_INFO_RESERVED_HIGH_EXP => pool.inner.reset_most_reserved(),
            UR_USM_POOL_INFO_USED_HIGH_EXP => pool.inner.reset_most_used(),
            ..=UR_USM_POOL_INFO_USED_HIGH_EXP => {
                return Err(failure!(
                    UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
                    "pool property {property} cannot be set"
                ));
            }
            _ => return Err(Failure::unknown("pool property", property)),
        }
        Ok(())
    }
}
