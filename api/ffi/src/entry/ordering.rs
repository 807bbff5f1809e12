//! The commands that do no work, but order others: waits, barriers and profiling tags.

use super::enqueue::{EnqueueEvents, Submission};
use super::prelude::*;
use super::queue::Queue;
use super::reusable_event::signal_reusable_event;

impl<D: Driver> Api<D> {
    pub fn urEnqueueEventsWait(submission: Submission<D>, events: EnqueueEvents<D>) -> Result {
        submission.enqueue(UR_COMMAND_EVENTS_WAIT, Command::join(), events)
    }

    pub fn urEnqueueEventsWaitWithBarrier(
        submission: Submission<D>,
        events: EnqueueEvents<D>,
    ) -> Result {
        submission.enqueue(UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, Command::barrier(), events)
    }

    /// A barrier with properties. The one property, low-power events, is a hint that is not taken.
    /// This call also signals a reusable event, which the application passes in `*phEvent`.
    pub fn urEnqueueEventsWaitWithBarrierExt(
        submission: Submission<D>,
        properties: Option<&ur_exp_enqueue_ext_properties_t>,
        events: EnqueueEvents<D>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.flags);
        check_flags("enqueue flags", flags, UR_EXP_ENQUEUE_EXT_FLAGS_MASK)?;
        let reusable_events = &submission.queue.context.reusable_events;
        match events.event_out.as_ref().and_then(|out| reusable_events.find_in(out)) {
            Some(reusable) => signal_reusable_event(&submission, &reusable, events),
            None => Self::urEnqueueEventsWaitWithBarrier(submission, events),
        }
    }

    /// A profiling tag. A tag has no queued time of its own, so the clock is not read for one.
    pub fn urEnqueueTimestampRecordingExp(
        queue: Borrowed<Queue<D>>,
        blocking: bool,
        events: EnqueueEvents<D>,
    ) -> Result {
        if events.event_out.is_none() {
            return Err(Failure::null_pointer("phEvent"));
        }
        let submission = Submission::without_queued_time(queue);
        let events = events.with_blocking(blocking);
        submission.enqueue(UR_COMMAND_TIMESTAMP_RECORDING_EXP, Command::tag(), events)
    }
}
