//! Events.

use rt::Status;

use super::prelude::*;
use super::queue::Queue;

pub(crate) struct Event<D: Driver> {
    pub inner: rt::Event<D>,
    pub queue: Shared<Queue<D>>,
    pub kind: ur_command_t,
}
object!(Event, ur_event_handle_t_, UR_RESULT_ERROR_INVALID_EVENT);

impl<D: Driver> Api<D> {
    pub fn urEventRetain(event: Lent<Event<D>>) -> Result {
        event.retain()
    }

    pub fn urEventRelease(event: Released<Event<D>>) -> Result {
        event.release()
    }

    pub fn urEventWait(events: Handles<Event<D>>) -> Result {
        require!(!events.0.is_empty(), UR_RESULT_ERROR_INVALID_VALUE, "numEvents is 0");
        // The last is most often the latest, and then the others are known to be done.
        Ok(events.0.iter().rev().try_for_each(|event| event.inner.wait())?)
    }

    pub fn urEventGetInfo(event: Lent<Event<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_EVENT_INFO_COMMAND_QUEUE => info.value(event.queue.raw()),
            UR_EVENT_INFO_CONTEXT => info.value(event.queue.context.raw()),
            UR_EVENT_INFO_COMMAND_TYPE => info.value(event.kind),
            UR_EVENT_INFO_REFERENCE_COUNT => info.value(event.count()),
            UR_EVENT_INFO_COMMAND_EXECUTION_STATUS => info.value(match event.inner.status() {
                Ok(Status::Submitted) => UR_EVENT_STATUS_SUBMITTED,
                Ok(Status::Running) => UR_EVENT_STATUS_RUNNING,
                Ok(Status::Complete) => UR_EVENT_STATUS_COMPLETE,
                Err(cause) => {
                    crate::failure::report("urEventGetInfo", cause.into());
                    UR_EVENT_STATUS_ERROR
                }
            }),
            _ => Err(Failure::unknown("event query", name)),
        }
    }

    pub fn urEventGetProfilingInfo(event: Lent<Event<D>>, name: u32, info: Info) -> Result {
        require!(!info.has_no_room(), UR_RESULT_ERROR_INVALID_VALUE, "propSize is 0");
        let time = match name {
            UR_PROFILING_INFO_COMMAND_QUEUED => event.inner.queued(),
            UR_PROFILING_INFO_COMMAND_SUBMIT => event.inner.submit(),
            UR_PROFILING_INFO_COMMAND_START => event.inner.start(),
            UR_PROFILING_INFO_COMMAND_END | UR_PROFILING_INFO_COMMAND_COMPLETE => event.inner.end(),
            _ => return Err(Failure::unknown("profiling query", name)),
        };
        info.value(time?.0)
    }
}
