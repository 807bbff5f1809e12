//! What all enqueue calls share, and those that only order other commands.

use rt::{HostTime, Request};
use smallvec::SmallVec;

use super::event::Event;
use super::prelude::*;
use super::queue::Queue;

/// The queue of an enqueue call. It is the first argument, so taking it marks the call's entry.
pub(crate) struct Target<'a, D: Driver> {
    pub queue: Lent<'a, Queue<D>>,
    queued: Option<HostTime>,
}

take!(['a, D: Driver,] Target<'a, D> = |queue: ur_queue_handle_t| {
    // SAFETY: the handle is null or live.
    let queue = unsafe { Lent::<Queue<D>>::new(queue)? };
    Target { queued: queue.inner.queued_time(), queue }
});

/// The wait list of an enqueue call, and where its event goes.
pub(crate) struct Events<'a, D: Driver> {
    after: SmallVec<[Lent<'a, Event<D>>; 4]>,
    out: Option<Out<ur_event_handle_t>>,
    blocking: bool,
}

take!(['a, D: Driver,] Events<'a, D> = |count: u32, list: *const ur_event_handle_t, out: *mut ur_event_handle_t| {
    const INVALID: ur_result_t = UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST;
    require!(list.0.is_null() == (count.0 == 0), INVALID, "{} does not go with a {} of {}", list.1, count.1, count.0);
    let name = list.1;
    // SAFETY: there are this many handles, each null or live, and `out` is null or valid.
    unsafe {
        let lend = |&raw| Lent::new(Named(raw, name)).map_err(|why| why.with_code(INVALID));
        let after = slice(count.0 as usize, list)?.iter().map(lend).collect::<Result<_>>()?;
        Events { after, ..Events::only(crate::take::Take::take((out, ()))?.0) }
    }
});

impl<D: Driver> Events<'_, D> {
    /// With no wait list.
    pub fn only(out: Option<Out<ur_event_handle_t>>) -> Self {
        Self { after: SmallVec::new(), out, blocking: false }
    }

    pub fn blocking(self, blocking: bool) -> Self {
        Self { blocking, ..self }
    }
}

impl<D: Driver> Target<'_, D> {
    pub fn enqueue(
        &self,
        kind: ur_command_t,
        command: Command<'_, D>,
        events: Events<'_, D>,
    ) -> Result {
        let after: SmallVec<[_; 4]> = events.after.iter().map(|event| &event.inner).collect();
        let mut request = Request::after(&after);
        request.event = events.out.is_some();
        request.blocking = events.blocking;
        request.queued = self.queued;
        let Some((inner, out)) = self.queue.inner.enqueue(command, request)?.zip(events.out) else {
            return Ok(());
        };
        out.put(Handle::create(Event { inner, queue: self.queue.share(), kind }))
    }
}

impl<D: Driver> Api<D> {
    pub fn urEnqueueEventsWait(target: Target<D>, events: Events<D>) -> Result {
        target.enqueue(UR_COMMAND_EVENTS_WAIT, Command::join(), events)
    }

    pub fn urEnqueueEventsWaitWithBarrier(target: Target<D>, events: Events<D>) -> Result {
        target.enqueue(UR_COMMAND_EVENTS_WAIT_WITH_BARRIER, Command::barrier(), events)
    }

    /// The one property, low-power events, is a hint.
    pub fn urEnqueueEventsWaitWithBarrierExt(
        target: Target<D>,
        properties: Option<&ur_exp_enqueue_ext_properties_t>,
        events: Events<D>,
    ) -> Result {
        check_flags(
            "enqueue flags",
            properties.map_or(0, |it| it.flags),
            UR_EXP_ENQUEUE_EXT_FLAGS_MASK,
        )?;
        Self::urEnqueueEventsWaitWithBarrier(target, events)
    }

    pub fn urEnqueueTimestampRecordingExp(
        target: Target<D>,
        blocking: bool,
        events: Events<D>,
    ) -> Result {
        events.out.as_ref().ok_or_else(|| null("phEvent"))?;
        target.enqueue(
            UR_COMMAND_TIMESTAMP_RECORDING_EXP,
            Command::tag(),
            events.blocking(blocking),
        )
    }
}
