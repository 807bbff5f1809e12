//! Queues.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use rt::{NullStream, Priority, QueueOptions};

use super::capture::Graph;
use super::context::Context;
use super::device::Device;
use super::prelude::*;
use crate::failure;

pub(crate) struct Queue<D: Driver> {
    pub inner: rt::Queue<D>,
    pub context: Shared<Context<D>>,
    pub flags: ur_queue_flags_t,
    /// Set for a queue on a stream that the application keeps. It counts the application's own
    /// references, where the handle's count also has those of events. The application may destroy
    /// the stream once it has released its last, so the queue is closed then.
    application_references: Option<AtomicU32>,
    /// The graph that `urQueueBeginGraphCaptureExp` has made, until the application is given it.
    pub own_graph: Mutex<Option<Shared<Graph<D>>>>,
}
object!(Queue, ur_queue_handle_t_, UR_RESULT_ERROR_INVALID_QUEUE);

impl<D: Driver> Queue<D> {
    /// Makes a queue whose one reference is the application's. A queue that `borrows_stream` is on a
    /// stream that the application keeps.
    pub fn create(
        inner: rt::Queue<D>,
        context: Shared<Context<D>>,
        flags: ur_queue_flags_t,
        borrows_stream: bool,
    ) -> ur_queue_handle_t {
        let application_references = borrows_stream.then(|| AtomicU32::new(1));
        let own_graph = Mutex::default();
        Handle::create(Self { inner, context, flags, application_references, own_graph })
    }
}

/// The combinations of flags that no queue can have, each with the words for it.
const REFUSED_FLAGS: [(ur_queue_flags_t, &str); 4] = [
    (UR_QUEUE_FLAG_PRIORITY_LOW | UR_QUEUE_FLAG_PRIORITY_HIGH, "of both low and high priority"),
    (
        UR_QUEUE_FLAG_SUBMISSION_BATCHED | UR_QUEUE_FLAG_SUBMISSION_IMMEDIATE,
        "both batched and immediate",
    ),
    (UR_QUEUE_FLAG_ON_DEVICE, "on the device"),
    (UR_QUEUE_FLAG_ON_DEVICE_DEFAULT, "on the device"),
];

/// Checks a queue's flags, and turns them into the runtime's options.
pub(crate) fn queue_options(flags: ur_queue_flags_t) -> Result<QueueOptions> {
    check_flags("queue flags", flags, UR_QUEUE_FLAGS_MASK)?;
    let has = |wanted| flags & wanted == wanted;
    for (combination, description) in REFUSED_FLAGS {
        require!(
            !has(combination),
            UR_RESULT_ERROR_INVALID_QUEUE_PROPERTIES,
            "a queue cannot be {description}"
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
    // For either flag upstream's adapters make a blocking stream. The null stream itself would order
    // such queues with each other, and cannot be captured.
    if has(UR_QUEUE_FLAG_USE_DEFAULT_STREAM) || has(UR_QUEUE_FLAG_SYNC_WITH_DEFAULT_STREAM) {
        options.null_stream = NullStream::Synchronized;
    }
    Ok(options)
}

impl<D: Driver> Api<D> {
    pub fn urQueueCreate(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        properties: Option<&ur_queue_properties_t>,
        out: Out<ur_queue_handle_t>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.flags);
        let inner = rt::Queue::new(&context.inner, &device.inner, queue_options(flags)?)?;
        device.inner.make_current()?;
        let borrows_stream = false;
        out.put(Queue::create(inner, context.to_shared(), flags, borrows_stream));
        Ok(())
    }

    pub fn urQueueRetain(queue: Borrowed<Queue<D>>) -> Result {
        if let Some(count) = &queue.application_references {
            count.fetch_add(1, SeqCst);
        }
        queue.retain();
        Ok(())
    }

    pub fn urQueueRelease(queue: Released<Queue<D>>) -> Result {
        let device = Arc::clone(queue.inner.device());
        if let Some(count) = &queue.application_references {
            let was_last = count.fetch_sub(1, SeqCst) == 1;
            if was_last {
                queue.inner.detach();
            }
        }
        queue.release();
        // A release does not fail, but its wait may be the program's only one after a fault.
        if let Some(fault) = device.known_fault() {
            failure::report("urQueueRelease", fault.cause.clone().into());
        }
        Ok(())
    }

    pub fn urQueueGetInfo(queue: Borrowed<Queue<D>>, query: u32, reply: Reply) -> Result {
        match query {
            UR_QUEUE_INFO_CONTEXT => reply.value(queue.context.as_raw()),
            UR_QUEUE_INFO_DEVICE => reply.value(Device::handle_of(queue.inner.device())),
            UR_QUEUE_INFO_FLAGS => reply.value(queue.flags),
            UR_QUEUE_INFO_REFERENCE_COUNT => reply.value(queue.reference_count()),
            UR_QUEUE_INFO_EMPTY => reply.flag(queue.inner.is_idle()?),
            UR_QUEUE_INFO_DEVICE_DEFAULT | UR_QUEUE_INFO_SIZE => {
                Err(Failure::unanswered("queue query", query))
            }
            _ => Err(Failure::unknown("queue query", query)),
        }
    }

    pub fn urQueueFlush(queue: Borrowed<Queue<D>>) -> Result {
        queue.inner.flush();
        Ok(())
    }

    pub fn urQueueFinish(queue: Borrowed<Queue<D>>) -> Result {
        queue.inner.device().make_current()?;
        Ok(queue.inner.finish()?)
    }
}
