//! A queue's streams in the application's hands: native commands, and exposed or adopted streams.
//!
//! A native command is a function of the application's that puts work on the queue's stream. libsycl
//! also sends every host task with an `interop_handle` this way, and those block in MPI or use their
//! own queue. So the function runs under no lock, and the command has two entries on its timeline:
//!
//! 1. The *beginning* goes through [`QueueCore::submit`] as any command does. It waits for the
//!    dependencies, transfers the buffers and gives the start time.
//! 2. The *end* is recorded when the function has returned. The command's event stands for this.
//!
//! Commands that are submitted in between take other streams if the queue has any. On an in-order
//! queue they lie between the two entries, and so inside the native command's interval.

use std::cell::Cell;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Native, Result, StreamKind, error};

use super::observe::Report;
use super::{NullStream, Queue, QueueCore, QueueOptions, State, SubmittedCommand};
use crate::memory::{BufferUses, Migration};
use crate::sync::{self, assert_no_lock_is_held};
use crate::timing::{Claim, Content, Demand, Need, QueuedSource, WorkSpec};
use crate::{Context, Device};

/// The native command whose function a thread is running.
#[derive(Clone, Copy)]
struct Current {
    queue: Address,
    /// The vendor's handle for the command's stream.
    native_stream: usize,
}

sync::thread_local! {
    static CURRENT: Cell<Option<Current>> = const { Cell::new(None) };
}

/// Whether this thread is inside a native command's function.
pub(crate) fn in_native_command() -> bool {
    CURRENT.with(Cell::get).is_some()
}

/// Marks this thread as inside a native command's function until it is dropped.
struct InsideFunction {
    /// The native command that this one was submitted from, if any.
    outer: Option<Current>,
}

impl InsideFunction {
    fn enter(command: Current) -> Self {
        Self { outer: CURRENT.with(|current| current.replace(Some(command))) }
    }
}

impl Drop for InsideFunction {
    fn drop(&mut self) {
        CURRENT.with(|current| current.set(self.outer));
    }
}

/// A stream that is lent to a native command's function. Dropping this takes the stream back, which
/// needs the queue's lock.
struct BorrowedStream<'a, D: Driver> {
    queue: &'a QueueCore<D>,
    index: usize,
}

impl<D: Driver> Drop for BorrowedStream<'_, D> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        state.order.tail_for_work(self.index).take_back();
        self.queue.extend_batch(&mut state, self.index);
    }
}

/// A native command whose beginning is on its stream, and whose function has yet to run.
pub(super) struct NativeCall<'a, D: Driver> {
    queue: &'a Arc<QueueCore<D>>,
    function: &'a dyn Fn(usize),
    native: Arc<D::Stream>,
    report: Report<'a, D>,
    claim: Option<Claim<'a, D>>,
    borrowed: BorrowedStream<'a, D>,
}

impl<D: Driver> QueueCore<D> {
    /// Lends a stream to a native command. The queue must be unlocked before the result is dropped.
    #[cold]
    pub(super) fn lend_stream<'a>(
        self: &'a Arc<Self>,
        state: &mut State<D>,
        index: usize,
        function: &'a dyn Fn(usize),
        report: Report<'a, D>,
        claim: Option<Claim<'a, D>>,
    ) -> Result<Box<NativeCall<'a, D>>> {
        let native = state.order.tail(index).lend()?;
        let borrowed = BorrowedStream { queue: self, index };
        Ok(Box::new(NativeCall { queue: self, function, native, report, claim, borrowed }))
    }

    /// Calls a native command's function with one of the queue's streams. The caller holds no lock.
    pub(super) fn call_native_function(
        &self,
        function: &dyn Fn(usize),
        stream: &D::Stream,
    ) -> Result<()> {
        let driver = &self.device.driver;
        let native_stream = driver.native(Native::Stream(stream))?;
        assert_no_lock_is_held();
        let _inside = InsideFunction::enter(Current { queue: self.address(), native_stream });
        driver.as_current(&|| function(native_stream))
    }
}

impl<D: Driver> NativeCall<'_, D> {
    /// Runs the function, and records the command's end. `beginning` is the command's first entry,
    /// and the command needs an end marker only if it has that. The first entry keeps its readers for
    /// good, because the second takes its start time from there.
    #[cold]
    pub fn run(
        self: Box<Self>,
        beginning: Option<SubmittedCommand<D>>,
        buffers: &BufferUses<D>,
    ) -> Result<Option<SubmittedCommand<D>>> {
        let Self { queue, function, native, mut report, claim, borrowed } = *self;
        let index = borrowed.index;
        queue.call_native_function(function, &native)?;
        drop(borrowed);

        let buffers = Migration::without_transfers(&queue.device, buffers)?;
        let mut state = queue.state.lock();
        if let Some(claim) = claim {
            queue.complete_claim(claim, state.order.tail(index).next_number(), &mut report);
        }
        if state.order.check_open().is_err() {
            queue.device.note_untracked_work();
            return Err(error!(
                InvalidOperation,
                "the queue was closed during a native command, whose work was submitted and may run"
            ));
        }
        let Some(beginning) = beginning else { return Ok(None) };

        let is_captured = queue.streams[index].is_captured();
        let is_profiled = beginning.is_profiled && !is_captured;
        let readers = u8::from(is_profiled) + u8::from(report.wants_times() && !is_captured);
        let is_timed = readers > 0;
        let spec = WorkSpec {
            content: Content::HostCode,
            demand: Demand::NONE,
            need: if is_timed { Need::Times(QueuedSource::Submit) } else { Need::Completion },
            readers,
            is_captured,
            started_with: is_timed.then_some(beginning.point),
            nodes: None,
            records: None,
        };
        let log_report = |number, calls_returned| {
            if is_timed {
                report.log(number, calls_returned);
            }
        };
        let end = state.order.tail_for_work(index).enqueue(spec, |_| Ok(()), log_report)?;
        drop(state);

        let end = end.map(|point| SubmittedCommand::new(queue, point, is_profiled));
        if let Some(buffers) = buffers {
            buffers.commit_where_still_current(end.as_ref());
        }
        Ok(end)
    }
}

impl<D: Driver> QueueCore<D> {
    /// Gives the application the first stream for good, and tells those who watch the stream.
    fn expose_first_stream(&self, state: &mut State<D>) -> Result<Arc<D::Stream>> {
        if !self.streams[0].is_exposed() {
            if let Some(timer) = &self.device.activity {
                state.order.tail(0).share_with_application(timer)?;
            }
            self.report_exposed_stream(0);
        }
        state.order.expose_first_stream()
    }

    /// Like [`expose_first_stream`](Self::expose_first_stream), for a queue that may have had commands.
    pub(super) fn hand_out_first_stream(&self, state: &mut State<D>) -> Result<Arc<D::Stream>> {
        state.order.check_open()?;
        if !self.streams[0].is_exposed() {
            // From now on the stream may hold the application's work, which is not the batch's.
            self.end_batch(state);
        }
        self.expose_first_stream(state)
    }

    fn address(&self) -> Address {
        Address::of(self)
    }
}

impl<D: Driver> Queue<D> {
    /// An in-order queue on one of the vendor's own streams. Only `options.profiling` counts.
    ///
    /// # Safety
    /// `native` is a stream. If it is `owned` it is destroyed with the result, and otherwise it
    /// lives until the result is [closed](Self::close), [detached](Self::detach) or dropped.
    pub unsafe fn adopt(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
        native: usize,
        owned: bool,
    ) -> Result<Self> {
        context.index_of(device)?;
        // SAFETY: the caller promises that `native` is a stream, which lives for long enough.
        let (stream, kind) = unsafe { device.open()?.adopt_stream(native, owned) }?;
        let stream = Arc::new(stream);
        let null_stream = match kind {
            StreamKind::Null => NullStream::Used,
            StreamKind::Blocking(_) => NullStream::Synchronized,
            StreamKind::Work(_) | StreamKind::Profiling => NullStream::Independent,
        };
        let options =
            QueueOptions::default().with_profiling(options.profiling).with_null_stream(null_stream);

        let mut queue = Self::new(context, device, options)?;
        queue.adopted_stream = Some(Arc::clone(&stream));
        let mut state = queue.core.state.lock();
        state.order.tail(0).adopt(stream);
        queue.core.expose_first_stream(&mut state)?;
        drop(state);
        Ok(queue)
    }

    /// Records a marker that is on no timeline, on the stream of one of the queue's commands.
    pub(crate) fn record_behind(
        &self,
        command: &SubmittedCommand<D>,
        marker: &D::Marker,
    ) -> Result<()> {
        let core = &self.core;
        let index = core.streams.iter().position(|stream| command.point.is_on(&stream.timeline));
        let index = index.ok_or_else(|| error!(InvalidValue, "the command is of another queue"))?;
        let mut state = core.state.lock();
        state.order.check_open()?;
        state.order.tail_for_work(index).record_without_entry(marker)
    }

    /// One of the vendor's streams, valid until the queue is closed or dropped.
    ///
    /// In a native command of this queue it is that command's stream. Otherwise it is the queue's
    /// first: work that is put on it follows the queue's barriers, and later barriers and
    /// [`finish`](Self::finish) wait for that work.
    pub fn native(&self) -> Result<usize> {
        let core = &self.core;
        if let Some(command) = CURRENT.with(Cell::get)
            && command.queue == core.address()
        {
            return Ok(command.native_stream);
        }
        let native = core.hand_out_first_stream(&mut core.state.lock())?;
        core.device.driver.native(Native::Stream(&*native))
    }
}
