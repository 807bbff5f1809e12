//! The calls that submit a command, and what they do before and after it is put on a stream.

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime, Result, error};
use urtick_trace::record::WaitKind;

use super::Queue;
use super::submit::{Dependency, Plan};
use crate::memory::Migration;
use crate::trace::{Blocked, Memories};
use crate::work::{Job, Site, Tag, Task};
use crate::{Argument, Command, Event, Kernel, LaunchOptions, Range};

/// Everything about a submission but the command.
#[non_exhaustive]
pub struct Request<'a, D: Driver> {
    /// Events that the command waits for, of any queue and device.
    pub after: &'a [&'a Event<D>],
    /// Whether an event is wanted. Without one, no marker is recorded.
    pub event: bool,
    /// Whether that event has times even if the queue does not profile.
    pub timed: bool,
    /// Whether to return only when the command is done.
    pub blocking: bool,
    /// The queued time, from [`Queue::queued_time`], for a caller with work to do before it
    /// submits. By default it is the time of the call.
    pub queued: Option<HostTime>,
}

impl<'a, D: Driver> Request<'a, D> {
    /// A request that does not block and wants no event.
    pub fn after(after: &'a [&'a Event<D>]) -> Self {
        Self { after, event: false, timed: false, blocking: false, queued: None }
    }

    /// Whether neither the command nor its caller waits for anything.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        self.after.is_empty() && !self.blocking
    }
}

impl<D: Driver> Queue<D> {
    /// The present, if this queue has a use for it as [`Request::queued`].
    #[inline]
    pub fn queued_time(&self) -> Option<HostTime> {
        (self.options.profiling || self.is_traced_finely()).then(|| self.device.now())
    }

    /// Submits a command that waits for the events in `after`, and returns its event.
    pub fn submit(&self, command: Command<'_, D>, after: &[&Event<D>]) -> Result<Event<D>> {
        self.enqueue_for_event(command, Request::after(after))
    }

    pub(crate) fn enqueue_for_event(
        &self,
        command: Command<'_, D>,
        request: Request<'_, D>,
    ) -> Result<Event<D>> {
        let event = self.enqueue(command, Request { event: true, ..request })?;
        event.ok_or_else(|| error!(Driver, "a command that was asked for an event gave none"))
    }

    /// Submits a command without an event, which is cheaper.
    pub fn post(&self, command: Command<'_, D>, after: &[&Event<D>]) -> Result<()> {
        self.enqueue(command, Request::after(after)).map(drop)
    }

    /// Submits a command. A command that is refused leaves the queue usable.
    #[inline(never)]
    pub fn enqueue(
        &self,
        command: Command<'_, D>,
        request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        let queued =
            if command.is_tag() { None } else { request.queued.or_else(|| self.queued_time()) };
        let mut site = Site::new(&self.context, &self.device);
        let (memories, mut command) = (command.memories(&site), command.prepare(&mut site)?);
        let migration = Migration::plan(&site)?;

        let mut after = SmallVec::<[_; 4]>::new();
        request.after.iter().filter_map(|it| it.dependency()).for_each(|it| after.push(it));
        let mut plan = self.plan(&command, &request, queued);
        if let Some(Job::Graph(graph)) = &command.job {
            after.extend(graph.dependencies());
            plan.needs_record = true;
        }
        if let Some(migration) = &migration {
            after.extend(migration.after.iter().cloned().map(Dependency::Command));
            (plan.copies, plan.needs_record) = (&migration.copies, true);
        }

        let mut order = self.lock()?;
        let index = self.choose_lane(&mut order, &after);
        let blocked = memories.is_pageable().then(|| {
            Blocked::begin(&self.device, WaitKind::Copy, || {
                [self.lanes[index].timeline.next_place()]
            })
        });
        let issued = self.issue(&mut order, index, &mut command, &after, &mut plan, memories);
        drop((order, blocked));
        let record = issued.as_ref().ok().and_then(Option::as_ref);
        // Of a command that failed halfway there is no record to wait for later. Its transfers may not
        // land after another command's writes, and its graph may not be changed or dropped as it runs.
        let has_strays = !plan.copies.is_empty() || matches!(command.job, Some(Job::Graph(_)));
        if issued.is_err() && has_strays && !plan.is_captured {
            drop(self.lanes[index].wait());
        }
        let timed = plan.is_profiled;
        if let Some((migration, record)) = migration.zip(record) {
            migration.commit(Some(record));
        }
        if let Some(Job::Graph(graph)) = command.job.take_if(|it| matches!(it, Job::Graph(_)))
            && let Some(record) = record
        {
            graph.launched(record)?;
        }

        // After a failure too: part of the command may be using the caller's memory.
        let waited = match &issued {
            _ if !request.blocking => Ok(()),
            Ok(Some(record)) => record.timeline.wait(record.number),
            _ => {
                let _blocked = self.blocked(WaitKind::Event, index..index + 1);
                self.finish_lane(index)
            }
        };
        let event = issued?.filter(|_| request.event).map(|record| Event::new(record, timed));
        waited.map(|()| event)
    }

    /// Does what [`enqueue`](Self::enqueue) does with [`Command::launch_with`]. It takes less of the
    /// host's time if the launch has no wait list, does not block, and has no buffer that may have
    /// to move between devices.
    ///
    /// # Safety
    /// As for [`Command::launch`].
    #[inline(always)]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel<D>,
        range: &Range,
        options: &LaunchOptions,
        arguments: &[Argument<'_, D>],
        mut request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        request.queued = request.queued.or_else(|| self.queued_time());
        let has_memory = || arguments.iter().any(|it| matches!(it, Argument::Memory(..)));
        let may_migrate = self.context.devices().len() > 1 && has_memory();
        if request.is_plain() && !range.is_empty() && !may_migrate {
            let mut site = Site::new(&self.context, &self.device);
            let mut launch = kernel.prepare(&mut site, range, options, arguments)?;
            launch.resolve(&mut site)?;
            return self.enqueue_plain(&mut launch, &request, request.queued);
        }
        // SAFETY: as the caller promises.
        self.enqueue(unsafe { Command::launch_with(kernel, *range, *options, arguments) }, request)
    }

    /// Likewise for [`Command::tag`].
    #[inline(always)]
    pub fn tag(&self, request: Request<'_, D>) -> Result<Option<Event<D>>> {
        if request.is_plain() {
            return self.enqueue_plain(&mut Tag, &request, None);
        }
        self.enqueue(Command::tag(), request)
    }

    /// Submits a command that waits for nothing, and needs no buffer to be moved.
    #[inline(always)]
    fn enqueue_plain<'a>(
        &self,
        task: &mut impl Task<'a, D>,
        request: &Request<'_, D>,
        queued: Option<HostTime>,
    ) -> Result<Option<Event<D>>> {
        let (mut plan, mut order) = (self.plan(task, request, queued), self.lock()?);
        let index = self.choose_lane(&mut order, &[]);
        let record = self.issue(&mut order, index, task, &[], &mut plan, Memories::DEVICE)?;
        drop(order);
        Ok(record.filter(|_| request.event).map(|record| Event::new(record, plan.is_profiled)))
    }

    #[inline(always)]
    fn plan<'a, 'p>(
        &self,
        task: &impl Task<'a, D>,
        request: &Request<'_, D>,
        queued: Option<HostTime>,
    ) -> Plan<'p> {
        let is_timed = self.options.profiling || request.timed || task.is_tag();
        Plan {
            joins: task.ordering().joins && (request.after.is_empty() || task.is_tag()),
            copies: &[],
            needs_record: request.event,
            is_profiled: request.event && is_timed,
            is_captured: false,
            queued,
            call: self.begin_call(queued),
        }
    }
}
