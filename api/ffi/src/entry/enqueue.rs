//! What all `urEnqueue*` calls have in common.
//!
//! Such a call begins with a queue, which is taken as a [`Submission`], and ends with a wait list
//! and a place for its event, which are taken as [`EnqueueEvents`]. The entry point makes a
//! `Command` of the arguments between, and gives it to [`Submission::enqueue`].
//!
//! The call leaves the queue's device current on its thread. Upstream's adapters do, and programs
//! that go on to call CUDA, HIP, their libraries or MPI rely on it.

use rt::{HostTime, Request};
use smallvec::SmallVec;

use super::event::{Event, Origin};
use super::prelude::*;
use super::queue::Queue;

/// The events that a command waits for.
pub(crate) struct WaitList<'a, D: Driver>(Handles<'a, Event<D>>);

impl<'a, D: Driver> WaitList<'a, D> {
    /// # Safety
    /// `first` is null, or has `count` elements. Each is null, or a handle that lives for `'a`.
    #[inline(always)]
    pub unsafe fn new(count: Named<u32>, first: Named<*const ur_event_handle_t>) -> Result<Self> {
        const INVALID: ur_result_t = UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST;
        check_array(count, first, INVALID)?;
        // SAFETY: the caller promises that the array has `count` handles, each null or live.
        let events = unsafe { Handles::new(count.value, first) };
        events.map(Self).map_err(|failure| failure.with_code(INVALID))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The runtime's events.
    pub fn events(&self) -> SmallVec<[&'a rt::Event<D>; 4]> {
        self.0.objects().map(|event| &event.inner).collect()
    }

    /// The runtime's event at an index.
    #[inline]
    fn event(&self, index: usize) -> &'a rt::Event<D> {
        &self.0.get(index).object().inner
    }
}

take!(['a, D: Driver] WaitList<'a, D> = |count: u32, first: *const ur_event_handle_t| {
    // SAFETY: under UR's contract the array is null, or has `count` handles, each null or live.
    unsafe { WaitList::new(count, first) }?
});

/// What an enqueue call waits for, where its own event goes, and whether the call blocks.
pub(crate) struct EnqueueEvents<'a, D: Driver> {
    pub wait_list: WaitList<'a, D>,
    /// `None` if the application wants no event.
    pub event_out: Option<Out<ur_event_handle_t>>,
    blocking: bool,
}

impl<'a, D: Driver> EnqueueEvents<'a, D> {
    pub fn new(wait_list: WaitList<'a, D>, event_out: Option<Out<ur_event_handle_t>>) -> Self {
        Self { wait_list, event_out, blocking: false }
    }

    pub fn without_wait_list(event_out: Option<Out<ur_event_handle_t>>) -> Self {
        Self::new(WaitList(Handles::EMPTY), event_out)
    }

    /// Sets whether the call returns only when its command is done.
    pub fn with_blocking(self, blocking: bool) -> Self {
        Self { blocking, ..self }
    }
}

take!(['a, D: Driver] EnqueueEvents<'a, D> = |
    count: u32,
    first: *const ur_event_handle_t,
    event_out: *mut ur_event_handle_t
| {
    // SAFETY: under UR's contract the array is null, or has `count` handles, each null or live.
    let wait_list = unsafe { WaitList::new(count, first) }?;
    // SAFETY: under UR's contract the pointer is null, or writable during the call.
    let event_out = unsafe { Out::optional(event_out) };
    EnqueueEvents::new(wait_list, event_out)
});

/// An enqueue call in progress: its queue, and the time at which the call began.
pub(crate) struct Submission<'a, D: Driver> {
    pub queue: Borrowed<'a, Queue<D>>,
    /// The command's queued time, if the queue has a use for one.
    queued: Option<HostTime>,
}

// The queue is the first argument, so the clock is read before any other argument is checked.
take!(['a, D: Driver] Submission<'a, D> = |queue: ur_queue_handle_t| {
    // SAFETY: under UR's contract a handle is null, or live during the call.
    let queue = unsafe { Borrowed::<Queue<D>>::new(queue) }?;
    let queued = queue.inner.queued_time();
    Submission { queue, queued }
});

impl<'a, D: Driver> Submission<'a, D> {
    /// A submission that does not read the clock, for a command that has no queued time.
    pub fn without_queued_time(queue: Borrowed<'a, Queue<D>>) -> Self {
        Self { queue, queued: None }
    }

    /// Submits a command, and hands out its event if the application wants one.
    #[inline(never)]
    pub fn enqueue(
        &self,
        command_type: ur_command_t,
        command: Command<'_, D>,
        events: EnqueueEvents<'_, D>,
    ) -> Result {
        self.enqueue_inlined(command_type, command, events)
    }

    /// Like [`enqueue`](Self::enqueue), for the most frequent commands. The entry point gets a copy of
    /// the code that has only the checks for its own kind of command, which saves it about 100
    /// instructions.
    #[inline(always)]
    pub fn enqueue_inlined(
        &self,
        command_type: ur_command_t,
        command: Command<'_, D>,
        events: EnqueueEvents<'_, D>,
    ) -> Result {
        self.enqueue_with_inlined(
            command_type,
            command.calls_driver(),
            events,
            #[inline(always)]
            |queue, request| Ok(queue.enqueue(command, request)?),
        )
    }

    /// Like [`enqueue`](Self::enqueue), but `submit` makes the runtime's call, and returns the event
    /// that is to be handed out.
    pub fn enqueue_with(
        &self,
        command_type: ur_command_t,
        events: EnqueueEvents<'_, D>,
        submit: impl FnOnce(&rt::Queue<D>, Request<'_, D>) -> Result<Option<rt::Event<D>>>,
    ) -> Result {
        self.enqueue_with_inlined(command_type, false, events, submit)
    }

    /// The general form of [`enqueue_with`](Self::enqueue_with). If the command
    /// [`calls_driver`](Command::calls_driver), that call makes the device current, which saves another.
    #[inline(always)]
    pub fn enqueue_with_inlined(
        &self,
        command_type: ur_command_t,
        calls_driver: bool,
        events: EnqueueEvents<'_, D>,
        submit: impl FnOnce(&rt::Queue<D>, Request<'_, D>) -> Result<Option<rt::Event<D>>>,
    ) -> Result {
        // Nearly every wait list has one event or none, and those are passed without collecting.
        let one;
        let several;
        let after: &[&rt::Event<D>] = match events.wait_list.len() {
            0 => &[],
            1 => {
                one = [events.wait_list.event(0)];
                &one
            }
            _ => {
                several = events.wait_list.events();
                &several
            }
        };
        let mut request = Request::after(after);
        request.event = events.event_out.is_some();
        request.blocking = events.blocking;
        request.queued = self.queued;

        let queue = &self.queue.inner;
        if !calls_driver {
            queue.device().make_current()?;
        }
        let event = submit(queue, request)?;
        if calls_driver {
            // The command is on its stream, so the call must not fail and be repeated.
            let _ = queue.device().keep_current();
        }

        if let Some(inner) = event
            && let Some(out) = events.event_out
        {
            let origin = Origin::Queue(self.queue.to_shared());
            out.put(Handle::create_recycled(Event { inner, origin, command_type }));
        }
        Ok(())
    }
}
