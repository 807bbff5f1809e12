//! Allocating and freeing USM in the order of a queue: SYCL's `async_malloc` and `async_free`.

use rt::MemoryKind;

use super::allocations::Allocations;
use super::enqueue::{EnqueueEvents, Submission, WaitList};
use super::pool::{Pool, current_pool};
use super::prelude::*;
use super::usm_pointer::ForeignMemory;

/// The arguments that the three `urEnqueueUSM*AllocExp` calls have after their queue.
pub(crate) struct AsyncAllocArguments<'a, D: Driver> {
    /// `None` for the current pool of the queue's device.
    pool: Option<Borrowed<'a, Pool<D>>>,
    size: usize,
    events: EnqueueEvents<'a, D>,
    pointer_out: Out<*mut c_void>,
}

take!(['a, D: Driver] AsyncAllocArguments<'a, D> = |
    pool: ur_usm_pool_handle_t,
    size: usize,
    properties: *const ur_exp_async_usm_alloc_properties_t,
    wait_count: u32,
    wait_list: *const ur_event_handle_t,
    pointer_out: *mut *mut c_void,
    event_out: *mut ur_event_handle_t
| {
    // SAFETY: under UR's contract the properties are null, or valid during the call.
    let properties = unsafe { properties.value.as_ref() };
    let flags = properties.map_or(0, |properties| properties.flags);
    check_flags("allocation flags", flags, UR_EXP_ASYNC_USM_ALLOC_FLAGS_MASK)?;
    // SAFETY: under UR's contract the wait list is null or has `wait_count` handles, the pool is
    // null or live, and each output is null or writable.
    unsafe {
        let wait_list = WaitList::new(wait_count, wait_list)?;
        AsyncAllocArguments {
            pool: Borrowed::optional(pool)?,
            size: size.value,
            events: EnqueueEvents::new(wait_list, Out::optional(event_out)),
            pointer_out: Out::new(pointer_out)?,
        }
    }
});

impl<D: Driver> AsyncAllocArguments<'_, D> {
    fn allocate(
        self,
        submission: &Submission<'_, D>,
        kind: MemoryKind,
        command_type: ur_command_t,
    ) -> Result {
        let context = &submission.queue.context;
        let pool = match self.pool {
            Some(pool) => pool.to_shared(),
            None => current_pool(context, submission.queue.inner.device())?,
        };
        pool.check_context(context)?;

        // libsycl passes on an `async_malloc` of no bytes, and later frees the null pointer.
        let mut pointer = std::ptr::null_mut();
        let submitted = if self.size == 0 {
            submission.enqueue(command_type, Command::nothing(), self.events)
        } else {
            submission.enqueue_with(command_type, self.events, |queue, request| {
                let (allocation, event) = queue.allocate(&pool.inner, kind, self.size, request)?;
                pointer = Allocations::get().insert(allocation);
                Ok(event)
            })
        };
        submitted.map_err(|failure| failure.with_size_code(UR_RESULT_ERROR_INVALID_USM_SIZE))?;
        self.pointer_out.put(pointer);
        Ok(())
    }
}

impl<D: Driver> Api<D> {
    pub fn urEnqueueUSMDeviceAllocExp(
        submission: Submission<D>,
        arguments: AsyncAllocArguments<D>,
    ) -> Result {
        arguments.allocate(&submission, MemoryKind::Device, UR_COMMAND_ENQUEUE_USM_DEVICE_ALLOC_EXP)
    }

    pub fn urEnqueueUSMSharedAllocExp(
        submission: Submission<D>,
        arguments: AsyncAllocArguments<D>,
    ) -> Result {
        arguments.allocate(&submission, MemoryKind::Shared, UR_COMMAND_ENQUEUE_USM_SHARED_ALLOC_EXP)
    }

    pub fn urEnqueueUSMHostAllocExp(
        submission: Submission<D>,
        arguments: AsyncAllocArguments<D>,
    ) -> Result {
        arguments.allocate(&submission, MemoryKind::Host, UR_COMMAND_ENQUEUE_USM_HOST_ALLOC_EXP)
    }

    /// The pool is only checked to be one, because an allocation knows its own pool.
    ///
    /// For memory from the vendor's library, the call blocks until the memory is freed.
    pub fn urEnqueueUSMFreeExp(
        submission: Submission<D>,
        _pool: Option<Borrowed<Pool<D>>>,
        address: Option<Address>,
        events: EnqueueEvents<D>,
    ) -> Result {
        let Some(address) = address else {
            return submission.enqueue(UR_COMMAND_ENQUEUE_USM_FREE_EXP, Command::nothing(), events);
        };
        let Some(allocation) = Allocations::<D>::get().remove(address) else {
            let foreign = ForeignMemory::<D>::to_free(address)?;
            let events = events.with_blocking(true);
            submission.enqueue(UR_COMMAND_ENQUEUE_USM_FREE_EXP, Command::join(), events)?;
            // SAFETY: the application gives the memory up with this call, whose wait list is done.
            return unsafe { foreign.free() };
        };
        submission.enqueue_with(UR_COMMAND_ENQUEUE_USM_FREE_EXP, events, |queue, request| {
            Ok(queue.free(allocation, request)?)
        })
    }
}
