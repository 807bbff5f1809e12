//! Queues: their streams, and waiting for them.

mod enqueue;
mod entry;
mod keeper;
mod lane;
mod native;
mod sharing;
mod submit;
mod timeline;
mod traced;

use std::sync::Arc;
use std::time::Duration;

use urtick_driver::{Driver, Priority, Result, StreamKind};
use urtick_trace::record::WaitKind;

use crate::clock::ProfilingStream;
use crate::sync::{Mutex, MutexGuard};
use crate::{Context, Device};

pub use enqueue::Request;
pub(crate) use entry::{Record, Stamp};
pub(crate) use keeper::{Keeper, MAX_UNREAD};
pub(crate) use lane::Lane;
pub(crate) use native::in_native_command;
pub(crate) use submit::Dependency;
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

/// A queue of commands for one device. It may be used from any thread.
///
/// Dropping it waits for its commands. Its events stay valid.
pub struct Queue<D: Driver> {
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    options: QueueOptions,
    profiling: Arc<ProfilingStream<D>>,
    lanes: Box<[Arc<Lane<D>>]>,
    /// Held for the whole of a submission, so that a command's markers enclose nothing else.
    order: Mutex<Order<D>>,
}

impl<D: Driver> Queue<D> {
    /// A queue for one of the context's devices. This opens the device.
    pub fn new(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
    ) -> Result<Self> {
        context.index_of(device)?;
        device.open()?;
        let kind = match options.null_stream {
            NullStream::Independent => StreamKind::Work(options.priority),
            NullStream::Synchronized => StreamKind::Blocking(options.priority),
            NullStream::Used => StreamKind::Null,
        };
        let spread = options.out_of_order && options.null_stream != NullStream::Used;
        let count = if spread { OUT_OF_ORDER_LANES } else { 1 };
        Ok(Self::of(context, device, options, |timeline| {
            (0..count).map(|_| Lane::new(timeline(), kind)).collect()
        }))
    }

    fn of(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
        lanes: impl FnOnce(&mut dyn FnMut() -> Timeline<D>) -> Box<[Arc<Lane<D>>]>,
    ) -> Self {
        if options.profiling || device.trace.is_some() {
            device.calibrate();
        }
        let profiling = Arc::new(ProfilingStream::new(Arc::clone(device)));
        let mut traces = traced::stream_traces(device);
        let lanes =
            lanes(&mut || Timeline::new(Arc::clone(device), Arc::clone(&profiling), traces.next()));
        let (context, device, order) =
            (Arc::clone(context), Arc::clone(device), Order::new(lanes.len()));
        Self { context, device, options, profiling, lanes, order: Mutex::new(order) }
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

    /// Makes sure that the commands will start without a further call. Every command is handed to
    /// the driver as it is submitted, so there is nothing to do.
    pub fn flush(&self) {}

    /// Waits for all commands that were submitted before the call.
    pub fn finish(&self) -> Result<()> {
        let blocked = self.blocked(WaitKind::Queue, 0..self.lanes.len());
        (0..self.lanes.len()).try_for_each(|index| self.finish_lane(index))?;
        drop(blocked);
        self.trace_if_closing();
        self.context.for_each_pool(|pool| pool.tidy());
        Ok(())
    }

    /// Waits for its commands and lets go of its streams, as dropping it does. It then refuses
    /// commands, and its events stay valid.
    pub fn close(&self) {
        if std::mem::replace(&mut self.order.lock().closed, true) {
            return;
        }
        self.close_batch();
        let blocked = self.blocked(WaitKind::Queue, 0..self.lanes.len());
        let finished = Vec::from_iter((0..self.lanes.len()).map(|index| self.finish_lane(index)));
        drop(blocked);
        // This also empties the timelines, whose entries refer back to them.
        for (lane, finished) in self.lanes.iter().zip(finished) {
            let settle = |()| lane.timeline.settle(lane.timeline.finished());
            lane.timeline.close(finished.and_then(settle).err());
            lane.timeline.tend_trace();
            lane.detach();
        }
        self.profiling.give_back();
    }

    /// Whether a command is one of this queue's.
    pub(crate) fn has(&self, record: &Record<D>) -> bool {
        self.lanes.iter().any(|lane| Arc::ptr_eq(&lane.timeline, &record.timeline))
    }

    /// Whether all commands are done. This does not block.
    pub fn is_idle(&self) -> Result<bool> {
        // A submission that holds the lock for longer is waiting for the device.
        let patience = Duration::from_millis(10);
        let is_idle = |index| self.observe(index, || Ok(self.order.try_lock_for(patience)), false);
        (0..self.lanes.len()).try_fold(true, |idle, index| Ok(idle && is_idle(index)?))
    }

    fn finish_lane(&self, index: usize) -> Result<()> {
        self.observe(index, || self.lock().map(Some), true).map(drop)
    }

    /// Asks whether a lane's stream is done, and if so notes what has finished with it.
    fn observe<'a>(
        &'a self,
        index: usize,
        lock: impl Fn() -> Result<Option<MutexGuard<'a, Order<D>>>>,
        wait: bool,
    ) -> Result<bool> {
        let timeline = &self.lanes[index].timeline;
        if !self.lanes[index].has_stream() {
            return Ok(true);
        }
        let (count, waits) = {
            let Some(order) = lock()? else { return Ok(false) };
            // A marker of the tracer's may follow that command, and is none of the queue's work.
            if !wait
                && order.is_finished(index, timeline.finished())
                && !self.lanes[index].is_exposed()
            {
                return Ok(true);
            }
            (timeline.count(), order.waits(index))
        };
        if !self.lanes[index].is_done(wait)? {
            return Ok(false);
        }
        waits.iter().try_for_each(|record| record.timeline.finish(record.number))?;
        timeline.finish(count).map(|()| true)
    }
}

impl<D: Driver> Drop for Queue<D> {
    fn drop(&mut self) {
        self.close();
    }
}
