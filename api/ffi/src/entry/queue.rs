//! Queues.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rt::{NullStream, Priority, QueueOptions};

use super::context::Context;
use super::device::Device;
use super::prelude::*;

pub(crate) struct Queue<D: Driver> {
    pub inner: rt::Queue<D>,
    pub context: Shared<Context<D>>,
    pub flags: ur_queue_flags_t,
    /// On a stream of the application's: its own references, apart from the events'. It may destroy
    /// the stream once it has given up the last.
    pub references: Option<AtomicU32>,
}
object!(Queue, ur_queue_handle_t_, UR_RESULT_ERROR_INVALID_QUEUE);

pub(crate) fn options(flags: ur_queue_flags_t) -> Result<QueueOptions> {
    check_flags("queue flags", flags, UR_QUEUE_FLAGS_MASK)?;
    let has = |wanted| flags & wanted == wanted;
    for (refused, why) in [
        (UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH, "of both low and high priority"),
        (
            UR_QUEUE_FLAG_SUBMISSION_BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE,
            "both batched and immediate",
        ),
        (UR_QUEUE_FLAG_ON_DEVICE, "on the device"),
        (UR_QUEUE_FLAG_ON_DEVICE_DEFAULT, "on the device"),
    ] {
        require!(
            !has(refused),
            UR_RESULT_ERROR_INVALID_QUEUE_PROPERTIES,
            "a queue cannot be {why}"
        );
    }
    let mut options = QueueOptions::default();
    options.out_of_order = has(UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    options.profiling = has(UR_QUEUE_FLAG_PROFILING_ENABLE);
    if has(UR_QUEUE_FLAG_PRIORITY_LOW) {
        options.priority = Priority::Low;
    } else if has(UR_QUEUE_FLAG_PRIORITY_HIGH) {
        options.priority = Priority::High;
    }
    if has(UR_QUEUE_FLAG_USE_DEFAULT_STREAM) {
        options.null_stream = NullStream::Used;
    } else if has(UR_QUEUE_FLAG_SYNC_WITH_DEFAULT_STREAM) {
        options.null_stream = NullStream::Synchronized;
    }
    Ok(options)
}

impl<D: Driver> Api<D> {
    pub fn urQueueCreate(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        properties: Option<&ur_queue_properties_t>,
        out: Out<ur_queue_handle_t>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.flags);
        let inner = rt::Queue::new(&context.inner, device.inner(), options(flags)?)?;
        out.put(Handle::create(Queue { inner, context: context.share(), flags, references: None }))
    }

    pub fn urQueueRetain(queue: Lent<Queue<D>>) -> Result {
        if let Some(count) = &queue.references {
            count.fetch_add(1, SeqCst);
        }
        queue.retain()
    }

    pub fn urQueueRelease(queue: Released<Queue<D>>) -> Result {
        if queue.0.references.as_ref().is_some_and(|count| count.fetch_sub(1, SeqCst) == 1) {
            queue.0.inner.close();
        }
        queue.release()
    }

    pub fn urQueueGetInfo(queue: Lent<Queue<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_QUEUE_INFO_CONTEXT => info.value(queue.context.raw()),
            UR_QUEUE_INFO_DEVICE => info.value(Device::handle_of(queue.inner.device())),
            UR_QUEUE_INFO_FLAGS => info.value(queue.flags),
            UR_QUEUE_INFO_REFERENCE_COUNT => info.value(queue.count()),
            UR_QUEUE_INFO_EMPTY => info.flag(queue.inner.is_idle()?),
            UR_QUEUE_INFO_DEVICE_DEFAULT | UR_QUEUE_INFO_SIZE => {
                Err(Failure::unanswered("queue query", name))
            }
            _ => Err(Failure::unknown("queue query", name)),
        }
    }

    pub fn urQueueFlush(queue: Lent<Queue<D>>) -> Result {
        queue.inner.flush();
        Ok(())
    }

    pub fn urQueueFinish(queue: Lent<Queue<D>>) -> Result {
        Ok(queue.inner.finish()?)
    }
}
