//! Events.

use rt::Status;
use smallvec::SmallVec;

use super::context::Context;
use super::ipc::InterProcessEvent;
use super::prelude::*;
use super::queue::Queue;
use crate::callback::EventCallback;
use crate::{failure, log};

pub(crate) struct Event<D: Driver> {
    pub inner: rt::Event<D>,
    pub origin: Origin<D>,
    pub command_type: ur_command_t,
}
object!(Event, ur_event_handle_t_, UR_RESULT_ERROR_INVALID_EVENT);

/// Where an event came from. The event keeps that queue or context alive.
pub(crate) enum Origin<D: Driver> {
    /// An enqueue call.
    Queue(Shared<Queue<D>>),
    /// A native event of the application's, or a command in a command buffer.
    Context(Shared<Context<D>>),
    /// `urEventCreateExp`. Such an event stands for the barrier that last signalled it.
    Reusable { context: Shared<Context<D>>, is_profiled: bool },
    /// `urEventCreateExp` or `urIPCOpenEventHandleExp`. Such an event is reusable, and other processes signal it too.
    InterProcess(Box<InterProcessEvent<D>>),
}

impl<D: Driver> Event<D> {
    /// Makes an event that belongs to no queue, and whose one reference is the application's.
    pub fn create_without_queue(
        inner: rt::Event<D>,
        context: &Shared<Context<D>>,
        command_type: ur_command_t,
    ) -> ur_event_handle_t {
        Handle::create(Self { inner, origin: Origin::Context(Arc::clone(context)), command_type })
    }

    /// The event's queue, or null if it has none.
    fn queue_handle(&self) -> ur_queue_handle_t {
        match &self.origin {
            Origin::Queue(queue) => queue.as_raw(),
            Origin::Context(_) | Origin::Reusable { .. } | Origin::InterProcess(_) => {
                std::ptr::null_mut()
            }
        }
    }

    pub fn context(&self) -> &Shared<Context<D>> {
        match &self.origin {
            Origin::Queue(queue) => &queue.context,
            Origin::Context(context) | Origin::Reusable { context, .. } => context,
            Origin::InterProcess(shared) => &shared.context,
        }
    }

    /// Whether all of the event's times are its end.
    fn has_one_time(&self) -> bool {
        self.command_type == UR_COMMAND_TIMESTAMP_RECORDING_EXP
            && oneapi::release().gives_tags_one_time()
    }

    /// The status as UR names it. A failed command is a status, not a failure of the query, so its
    /// cause is only kept for `urAdapterGetLastError`.
    fn execution_status(&self) -> ur_event_status_t {
        match self.inner.status() {
            Ok(Status::Submitted) => UR_EVENT_STATUS_SUBMITTED,
            Ok(Status::Running) => UR_EVENT_STATUS_RUNNING,
            Ok(Status::Complete) => UR_EVENT_STATUS_COMPLETE,
            Err(cause) => {
                failure::report("urEventGetInfo", cause.into());
                UR_EVENT_STATUS_ERROR
            }
        }
    }
}

/// The runtime's status for one that a callback can wait for.
fn callback_status(status: ur_execution_info_t) -> Result<Status> {
    match status {
        UR_EXECUTION_INFO_SUBMITTED => Ok(Status::Submitted),
        UR_EXECUTION_INFO_RUNNING => Ok(Status::Running),
        UR_EXECUTION_INFO_COMPLETE => Ok(Status::Complete),
        UR_EXECUTION_INFO_QUEUED => Err(failure!(
            UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
            "an event is queued from the first"
        )),
        _ => Err(Failure::unknown("execution status", status)),
    }
}

impl<D: Driver> Api<D> {
    pub fn urEventSetCallback(
        event: Borrowed<Event<D>>,
        status: u32,
        callback: EventCallback,
    ) -> Result {
        let awaited = callback_status(status)?;
        let reference = event.to_shared();
        let notify = move || {
            // SAFETY: the event has reached `status`, and `reference` keeps its handle alive.
            if let Err(exception) = unsafe { callback.call(reference.as_raw(), status) } {
                log::unreturnable("an event's callback", &exception);
            }
            // This reference may be all that keeps the event's queue. Dropping a queue at exit
            // could wait for work that nobody needs, or call a driver that is gone.
            if rt::is_exiting() {
                std::mem::forget(reference);
            }
        };
        Ok(event.inner.on_status(awaited, notify)?)
    }

    pub fn urEventRetain(event: Borrowed<Event<D>>) -> Result {
        event.retain();
        Ok(())
    }

    pub fn urEventRelease(event: Released<Event<D>>) -> Result {
        event.recycle();
        Ok(())
    }

    pub fn urEventWait(events: Handles<Event<D>>) -> Result {
        require!(!events.is_empty(), UR_RESULT_ERROR_INVALID_VALUE, "numEvents is 0");
        let events: SmallVec<[_; 4]> = events.objects().map(|event| &event.inner).collect();
        // As after an enqueue call, the device is left current. That fails once the driver has shut down
        // at exit, when finished events are still waited for.
        let _ = events[events.len() - 1].device().make_current();
        Ok(rt::Event::wait_all(&events)?)
    }

    pub fn urEventGetInfo(event: Borrowed<Event<D>>, query: u32, reply: Reply) -> Result {
        match query {
            UR_EVENT_INFO_COMMAND_QUEUE => reply.value(event.queue_handle()),
            UR_EVENT_INFO_CONTEXT => reply.value(event.context().as_raw()),
            UR_EVENT_INFO_COMMAND_TYPE => reply.value(event.command_type),
            UR_EVENT_INFO_REFERENCE_COUNT => reply.value(event.reference_count()),
            UR_EVENT_INFO_COMMAND_EXECUTION_STATUS => reply.value(event.execution_status()),
            _ => Err(Failure::unknown("event query", query)),
        }
    }

    /// Unlike UR's other queries, this one may be given no place for either the value or its size.
    pub fn urEventGetProfilingInfo(
        event: Borrowed<Event<D>>,
        query: u32,
        capacity: usize,
        buffer: Option<Address>,
        size_out: Option<Out<usize>>,
    ) -> Result {
        require!(capacity > 0 || buffer.is_none(), UR_RESULT_ERROR_INVALID_VALUE, "propSize is 0");
        // SAFETY: under UR's contract the buffer is null, or has `capacity` writable bytes.
        let reply = unsafe { Reply::new(capacity, buffer.unwrap_or_default().as_ptr(), size_out) };
        let rt::HostTime(nanoseconds) = match query {
            UR_PROFILING_INFO_COMMAND_QUEUED | UR_PROFILING_INFO_COMMAND_SUBMIT
                if event.has_one_time() =>
            {
                event.inner.end()?
            }
            UR_PROFILING_INFO_COMMAND_QUEUED => event.inner.queued()?,
            UR_PROFILING_INFO_COMMAND_SUBMIT => event.inner.submit()?,
            UR_PROFILING_INFO_COMMAND_START => event.inner.start()?,
            UR_PROFILING_INFO_COMMAND_END | UR_PROFILING_INFO_COMMAND_COMPLETE => {
                event.inner.end()?
            }
            _ => return Err(Failure::unknown("profiling query", query)),
        };
        reply.value(nanoseconds)
    }
}
