//! Queues, and the one path by which every kind of command is submitted.

mod entry;
mod keeper;
mod submit;
mod timeline;

use std::sync::Arc;
use std::time::Duration;

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};
use urtick_driver::{Driver, HostTime, Priority, Result, StreamKind, error};

use crate::clock::ProfilingStream;

use crate::{Command, Context, Device, Event};

pub(crate) use entry::{Record, Stamp};
pub(crate) use keeper::Keeper;
use submit::Order;
pub(crate) use timeline::Timeline;

/// The streams of an out-of-order queue. A process has 8 hardware channels on CUDA and 4 on HIP,
/// and streams beyond those only share them.
const OUT_OF_ORDER_LANES: usize = 4;

/// How a queue relates to the vendor's null stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NullStream {
    /// Not at all.
    #[default]
    Independent,
    /// Its commands are ordered with the null stream's.
    Synchronized,
    /// Its commands run on the null stream.
    Used,
}

/// The properties of a [`Queue`]. The default is in order, without profiling.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct QueueOptions {
    /// Whether commands are ordered only by what they wait for and by barriers.
    pub out_of_order: bool,
    /// Whether every event has times. A tag has them on any queue.
    pub profiling: bool,
    /// Which work the device should prefer.
    pub priority: Priority,
    /// How it relates to the null stream.
    pub null_stream: NullStream,
}

/// Everything about a submission but the command, for [`Queue::enqueue`].
#[non_exhaustive]
pub struct Request<'a, D: Driver> {
    /// Events that the command waits for, of any queue and device.
    pub after: &'a [&'a Event<D>],
    /// Whether an event is wanted. Without one, no marker is recorded.
    pub event: bool,
    /// Whether to return only when the command is done.
    pub blocking: bool,
    /// The queued time, from [`Queue::queued_time`], for a caller with work to do before it
    /// submits. By default it is the time of the call.
    pub queued: Option<HostTime>,
}

impl<'a, D: Driver> Request<'a, D> {
    /// A request that does not block and wants no event.
    pub fn after(after: &'a [&'a Event<D>]) -> Self {
        Self { after, event: false, blocking: false, queued: None }
    }
}

/// A queue of commands for one device. It may be used from any thread.
///
/// Dropping it waits for its commands. Its events stay valid.
pub struct Queue<D: Driver> {
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    options: QueueOptions,
    profiling: Arc<ProfilingStream<D>>,
    lanes: Box<[Lane<D>]>,
    /// Held for the whole of a submission, so that a command's markers enclose nothing else.
    order: Mutex<Order<D>>,
}

/// A stream, made on first use, and the commands on it.
struct Lane<D: Driver> {
    stream: OnceCell<D::Stream>,
    timeline: Arc<Timeline<D>>,
}

impl<D: Driver> Queue<D> {
    /// A queue for one of the context's devices. This opens the device.
    pub fn new(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
    ) -> Result<Self> {
        context.begin_using(device)?;
        let spread = options.out_of_order && options.null_stream != NullStream::Used;
        let lanes = 0..if spread { OUT_OF_ORDER_LANES } else { 1 };
        let profiling = Arc::new(ProfilingStream::new(Arc::clone(device)));
        let lane = |_| Lane {
            stream: OnceCell::new(),
            timeline: Arc::new(Timeline::new(Arc::clone(device), Arc::clone(&profiling))),
        };
        Ok(Self {
            context: Arc::clone(context),
            device: Arc::clone(device),
            options,
            lanes: lanes.clone().map(lane).collect(),
            order: Mutex::new(Order::new(lanes.len())),
            profiling,
        })
    }

    /// The context that it was made in.
    pub fn context(&self) -> &Arc<Context<D>> {
        &self.context
    }

    /// The device that it feeds.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.device
    }

    /// The properties that it was made with.
    pub fn options(&self) -> QueueOptions {
        self.options
    }

    /// The present, if this queue has a use for it as [`Request::queued`].
    #[inline]
    pub fn queued_time(&self) -> Option<HostTime> {
        self.options.profiling.then(|| self.device.now())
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
    pub fn enqueue(
        &self,
        command: Command<'_, D>,
        request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        let queued = request.queued.or_else(|| self.queued_time().filter(|_| request.event));
        let migration = self.context.pin_buffers(|| command.uses_buffers());
        let command = command.prepare(self)?;
        let timed = request.event && (self.options.profiling || command.is_tag);

        let mut order = self.order.lock();
        let index = self.choose_lane(&mut order, request.after);
        let issued = self.issue(&mut order, index, &command, &request, timed, queued);
        drop((order, migration));

        // After a failure too: part of the command may be using the caller's memory.
        let waited = match &issued {
            _ if !request.blocking => Ok(()),
            Ok(Some(record)) => record.timeline.wait(record.number),
            _ => self.finish_lane(index),
        };
        let event = issued?.filter(|_| request.event).map(|record| Event::new(record, timed));
        waited.map(|()| event)
    }

    /// Makes sure that the commands will start without a further call. Every command is handed to
    /// the driver as it is submitted, so there is nothing to do.
    pub fn flush(&self) {}

    /// Waits for all commands that were submitted before the call.
    pub fn finish(&self) -> Result<()> {
        (0..self.lanes.len()).try_for_each(|index| self.finish_lane(index))
    }

    /// Whether all commands are done. This does not block.
    pub fn is_idle(&self) -> Result<bool> {
        let done = |stream: &D::Stream| self.device.driver.stream_done(stream);
        // A submission that holds the lock for longer is waiting for the device.
        let patience = Duration::from_millis(10);
        let is_idle = |index| self.observe(index, |order| order.try_lock_for(patience), done);
        (0..self.lanes.len()).try_fold(true, |idle, index| Ok(idle && is_idle(index)?))
    }

    fn finish_lane(&self, index: usize) -> Result<()> {
        let wait =
            |stream: &D::Stream| self.device.driver.synchronize_stream(stream).map(|()| true);
        self.observe(index, |order| Some(order.lock()), wait).map(drop)
    }

    /// Asks whether a lane's stream is done, and if so notes what has finished with it.
    fn observe(
        &self,
        index: usize,
        lock: impl Fn(&Mutex<Order<D>>) -> Option<MutexGuard<'_, Order<D>>>,
        done: impl Fn(&D::Stream) -> Result<bool>,
    ) -> Result<bool> {
        let Lane { stream, timeline } = &self.lanes[index];
        let Some(stream) = stream.get() else { return Ok(true) };
        let (count, waits) = {
            let Some(order) = lock(&self.order) else { return Ok(false) };
            (timeline.count(), order.waits(index))
        };
        if !done(stream)? {
            return Ok(false);
        }
        waits.iter().try_for_each(|record| record.timeline.finish(record.number))?;
        timeline.finish(count).map(|()| true)
    }

    fn stream(&self, index: usize) -> Result<&D::Stream> {
        let Device { pool, driver, .. } = &*self.device;
        self.lanes[index].stream.get_or_try_init(|| pool.take_stream(driver, self.stream_kind()))
    }

    fn stream_kind(&self) -> StreamKind {
        match self.options.null_stream {
            NullStream::Independent => StreamKind::Work(self.options.priority),
            NullStream::Synchronized => StreamKind::Blocking(self.options.priority),
            NullStream::Used => StreamKind::Null,
        }
    }
}

impl<D: Driver> Drop for Queue<D> {
    /// Empties the timelines, whose entries refer back to them.
    fn drop(&mut self) {
        let kind = self.stream_kind();
        for index in 0..self.lanes.len() {
            let lane = &self.lanes[index];
            let settle = |()| lane.timeline.settle(lane.timeline.finished());
            lane.timeline.close(self.finish_lane(index).and_then(settle).err());
            if let Some(stream) = self.lanes[index].stream.take() {
                self.device.pool.return_stream(kind, stream);
            }
        }
    }
}
