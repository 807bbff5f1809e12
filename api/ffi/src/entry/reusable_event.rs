//! Reusable events: `urEventCreateExp` makes one, and each `urEnqueueEventsWaitWithBarrierExt` that is
//! given it makes it stand for a new barrier.

use std::collections::BTreeMap;

use super::context::Context;
use super::device::Device;
use super::enqueue::{EnqueueEvents, Submission};
use super::event::{Event, Origin};
use super::ipc::InterProcessEvent;
use super::prelude::*;

impl<D: Driver> Event<D> {
    /// Makes a reusable event whose one reference is the application's.
    pub fn create_reusable(inner: rt::Event<D>, origin: Origin<D>) -> ur_event_handle_t {
        let command_type = UR_COMMAND_EVENTS_WAIT_WITH_BARRIER;
        let event = Handle::new(Self { inner, origin, command_type });
        event.context().reusable_events.insert(&event);
        event.into_raw()
    }
}

/// A context's reusable events, by the address of their handles.
pub(crate) struct ReusableEvents<D: Driver>(Mutex<BTreeMap<Address, Weak<Handle<Event<D>>>>>);

impl<D: Driver> ReusableEvents<D> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    fn insert(&self, event: &Shared<Event<D>>) {
        let mut events = self.0.lock();
        // Released events are swept out each time that the map could have doubled.
        if events.len().is_power_of_two() {
            events.retain(|_, event| event.strong_count() > 0);
        }
        events.insert(Address::of(event.as_raw()), Arc::downgrade(event));
    }

    /// The reusable event that the application has put where a call's event goes, if any.
    ///
    /// The event is recognised by its address alone, and the pointer is never followed: a caller
    /// that knows nothing of reusable events may have left anything there.
    pub fn find_in(&self, event_out: &Out<ur_event_handle_t>) -> Option<Shared<Event<D>>> {
        let events = self.0.lock();
        if events.is_empty() {
            return None;
        }
        // SAFETY: a reusable event has been created, so this is a release of oneAPI in which
        // `phEvent` is read as well as written.
        let candidate = unsafe { event_out.read() };
        events.get(&Address::of(candidate))?.upgrade()
    }
}

/// Submits a barrier, and makes a reusable event stand for it. No new event is handed out.
pub(crate) fn signal_reusable_event<D: Driver>(
    submission: &Submission<'_, D>,
    reusable: &Event<D>,
    events: EnqueueEvents<'_, D>,
) -> Result {
    submission.enqueue_with(reusable.command_type, events, |queue, mut request| {
        if let Origin::InterProcess(shared) = &reusable.origin {
            shared.event.signal(queue, request.after)?;
            return Ok(None);
        }
        request.timed = matches!(reusable.origin, Origin::Reusable { is_profiled: true, .. });
        if let Some(barrier) = queue.enqueue(Command::barrier(), request)? {
            reusable.inner.bind(barrier)?;
        }
        Ok(None)
    })
}

impl<D: Driver> Api<D> {
    pub fn urEventCreateExp(
        context: Borrowed<Context<D>>,
        device: Borrowed<Device<D>>,
        description: &ur_exp_event_desc_t,
        out: Out<ur_event_handle_t>,
    ) -> Result {
        let flags = description.flags;
        check_flags("event flags", flags, UR_EXP_EVENT_FLAGS_MASK)?;
        context.check_device(&device)?;
        let is_profiled = flags & UR_EXP_EVENT_FLAG_ENABLE_PROFILING != 0;
        if flags & UR_EXP_EVENT_FLAG_IPC_EXP != 0 {
            require!(
                !is_profiled,
                UR_RESULT_ERROR_INVALID_VALUE,
                "an inter-process event cannot be profiled"
            );
            out.put(InterProcessEvent::create(&context, &device.inner)?);
            return Ok(());
        }
        let origin = Origin::Reusable { context: context.to_shared(), is_profiled };
        out.put(Event::create_reusable(rt::Event::reusable(&device.inner), origin));
        Ok(())
    }
}
