//! The middle layer: queues, which put commands on streams in the right order.
//!
//! A queue asks the [timing layer](crate::timing) for markers and times. It knows nothing of the
//! trace but an [`Observer`], to which it reports facts.
//!
//! | File | Job |
//! |---|---|
//! | [`submit`] | The one path of every command, from top to bottom. |
//! | [`resources`] | Its steps outside the queue's lock, for a graph or for buffers that may have to move. |
//! | [`issue`] | Its steps under the queue's lock. |
//! | [`order`] | Chooses a stream, and makes it wait for dependencies and barriers. |
//! | [`filling`] | Keeps timed kernels that each fill the device on one stream. |
//! | [`native`], [`host_task`] | Run the application's code, under no lock. |
//! | [`capture`] | Puts commands into a graph, in place of running them. |
//! | [`records`] | Claims a command's activity records. |
//! | [`submitted`], [`wait`] | Wait for one command, and for all. |
//! | [`detach`] | Closes a queue on the application's stream without a wait. |
//! | [`fault`] | Says which kernels may have caused the loss of a device. |
//! | [`observe`] | Tells an observer what happened. |

mod capture;
mod detach;
mod fault;
mod filling;
pub(crate) mod host_task;
mod issue;
mod native;
pub(crate) mod observe;
mod options;
mod order;
mod records;
mod resources;
mod submit;
mod submitted;
mod wait;

use std::fmt;
use std::hint::cold_path;
use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result, error};

use crate::command::{Prepared, SubmitContext};
use crate::memory::BufferUses;
use crate::sync::{Mutex, Rank};
use crate::timing::{ProfilingStream, Stream};
use crate::{Argument, Command, Context, Device, Event, Kernel, LaunchOptions, Range};
pub use capture::Capture;
use capture::Session;
pub(crate) use capture::{CapturedCommand, CapturedGraph};
pub use fault::Fault;
pub(crate) use fault::KernelNames;
use fault::RecentLaunches;
pub(crate) use native::in_native_command;
use observe::{Batch, Blocked, CallKind, Reporter, SlowCall, WaitKind};
pub use options::{NullStream, QueueOptions, Request};
use order::Order;
pub(crate) use order::{Dependencies, Dependency};
pub(crate) use submitted::SubmittedCommand;

/// A queue of commands for one device. It may be used from any thread.
///
/// [`submit`](Self::submit) is the way to give it a command. Dropping the queue waits for its
/// commands, and its events stay valid.
pub struct Queue<D: Driver> {
    core: Arc<QueueCore<D>>,
    context: Arc<Context<D>>,
    /// The application's stream, if the queue runs on one. An owned one is destroyed with the queue.
    adopted_stream: Option<Arc<D::Stream>>,
}

/// The part of a queue that its events, its device and the poller share.
///
/// It does not hold the context, so that a context's pools can keep commands without a cycle.
/// Dropping it never blocks: [`Queue`] closes it first.
pub(crate) struct QueueCore<D: Driver> {
    device: Arc<Device<D>>,
    options: QueueOptions,
    /// One stream, or several for an out-of-order queue. No lock is held while they are waited for.
    streams: Box<[Arc<Stream<D>>]>,
    profiling: Arc<ProfilingStream<D>>,
    /// The queue's lock. It is held while one command is put on a stream, so that the command's
    /// markers enclose nothing else.
    state: Mutex<State<D>>,
    /// Set if the device has an observer.
    reporter: Option<Reporter<D>>,
    /// Set while the queue is in a [`Capture`].
    capture: Mutex<Option<Arc<Session<D>>>>,
}

struct State<D: Driver> {
    order: Order<D>,
    /// The commands since the last synchronisation, if the observer wants them timed as one.
    batch: Option<Batch<D>>,
    /// Whether any command was submitted to run, and not into a capture of the application's.
    has_uncaptured_commands: bool,
    /// Whether the queue has been taken off its device's list of active queues.
    is_unlisted: bool,
    /// One for each stream.
    launches: Box<[RecentLaunches]>,
}

impl<D: Driver> QueueCore<D> {
    fn new(device: &Arc<Device<D>>, options: QueueOptions, reporter: Option<Reporter<D>>) -> Self {
        let profiling = Arc::new(ProfilingStream::new(&device.timing));
        let new_stream = |index| {
            let listener = reporter.as_ref().map(|reporter| reporter.listener(index));
            Arc::new(Stream::new(Arc::clone(&profiling), listener))
        };
        let streams: Box<[_]> = (0..options.stream_count()).map(new_stream).collect();
        let order = Order::new(&streams, options.stream_kind());
        let launches = streams.iter().map(|_| RecentLaunches::default()).collect();
        let state = State {
            launches,
            order,
            batch: None,
            has_uncaptured_commands: false,
            is_unlisted: false,
        };
        let state = Mutex::new(Rank::Queue, state);
        let capture = Mutex::new(Rank::Leaf, None);
        Self { device: Arc::clone(device), options, streams, profiling, state, reporter, capture }
    }

    /// The present, if commands of this queue need the time at which their call was entered.
    #[inline(always)]
    fn queued_time(&self) -> Option<HostTime> {
        let is_needed = self.options.profiling || self.reports_each_command();
        is_needed.then(|| self.device.now())
    }

    /// Runs one command on a temporary queue that the application does not see, and waits for it.
    pub fn run_alone(device: &Arc<Device<D>>, command: Prepared<'_, D>) -> Result<()> {
        device.open()?;
        let reporter = Reporter::for_this_thread(device);
        let core = Arc::new(Self::new(device, QueueOptions::default(), reporter));
        let _blocked =
            Blocked::begin(device, WaitKind::Copy, || core.streams[0].timeline.position(1));
        let request = Request::after(&[]).with_queued(core.queued_time());
        let submitted = core.submit(&command, &mut BufferUses::new(), &request);
        core.begin_close();
        let finished = core.complete_close();
        submitted.and(finished)
    }
}

impl<D: Driver> Queue<D> {
    /// A queue for one of the context's devices. This opens the device.
    pub fn new(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
    ) -> Result<Self> {
        context.index_of(device)?;
        let _call = SlowCall::begin(device, CallKind::SetUp);
        // An observer may begin slow work of its own, which is then over before the program's begins.
        let reporter = Reporter::for_new_queue(device, options.stream_count());
        device.open()?;
        if options.profiling || reporter.is_some() {
            device.calibrate_if_idle();
            if let Some(timer) = &device.activity {
                timer.prepare();
            }
        }
        if options.profiling {
            device.timing.watch_for_contention();
        }
        let core = Arc::new(QueueCore::new(device, options, reporter));
        device.add_queue(&core);
        Ok(Self { core, context: Arc::clone(context), adopted_stream: None })
    }

    /// The context that the queue was made in.
    pub fn context(&self) -> &Arc<Context<D>> {
        &self.context
    }

    /// The device that runs the queue's commands.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.core.device
    }

    /// The properties that the queue was made with.
    pub fn options(&self) -> QueueOptions {
        self.core.options
    }

    /// Submits a command that waits for the events in `after`, and returns its event.
    ///
    /// After an error the queue is still usable. The command has not run, or at most a part of a copy
    /// or fill has, so it can be submitted again. The one exception says so in its message.
    pub fn submit(&self, command: Command<'_, D>, after: &[&Event<D>]) -> Result<Event<D>> {
        self.enqueue_for_event(command, Request::after(after))
    }

    /// The general form of [`submit`](Self::submit), for a command that needs no event, is to block,
    /// or is timed on a queue that does not profile. The [`Request`] says which.
    #[inline(always)]
    pub fn enqueue(
        &self,
        command: Command<'_, D>,
        mut request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        if capture::is_any_under_way()
            && let Some(session) = self.session_for(request.after)?
        {
            cold_path();
            return session.submit(self, &command, &request);
        }
        if request.queued.is_none() && !command.is_tag() {
            request.queued = self.queued_time();
        }
        let mut submit_context = SubmitContext::new(&self.context, self.device());
        let prepared = command.prepare(&mut submit_context)?;
        self.core.submit(&prepared, &mut submit_context.buffers, &request)
    }

    pub(crate) fn enqueue_for_event(
        &self,
        command: Command<'_, D>,
        request: Request<'_, D>,
    ) -> Result<Event<D>> {
        let event = self.enqueue(command, request.with_event(true))?;
        event.ok_or_else(|| error!(Driver, "a command that was asked for an event gave none"))
    }

    /// The present, if this queue has a use for it as [`Request::queued`].
    #[inline(always)]
    pub fn queued_time(&self) -> Option<HostTime> {
        self.core.queued_time()
    }

    /// Makes sure that the commands will start without a further call. Every command is handed to
    /// the driver as it is submitted, so there is nothing to do.
    pub fn flush(&self) {}

    /// Waits for all commands that were submitted before the call.
    pub fn finish(&self) -> Result<()> {
        // The pools are looked at while the device still works, so that the call returns sooner after it.
        let pools: Vec<_> = self.context.pools().filter(|pool| pool.has_surplus()).collect();
        self.core.finish()?;
        for pool in pools {
            pool.release_surplus();
        }
        Ok(())
    }

    /// Whether all commands are done. This does not block.
    pub fn is_idle(&self) -> Result<bool> {
        self.core.is_idle()
    }

    /// Waits for the queue's commands and gives up its streams, as dropping it does. The queue then
    /// refuses commands, and its events stay valid.
    ///
    /// In a host task this returns at once, and another thread does the waiting.
    pub fn close(&self) {
        if self.close_in_capture() || !self.core.begin_close() {
            return;
        }
        if self.adopted_stream.is_some() && host_task::is_running() {
            self.core.let_go_of_streams();
        }
        Arc::clone(&self.core).complete_close_outside_of_host_task();
    }

    /// Whether a command was submitted to this queue.
    pub(crate) fn has(&self, submitted: &SubmittedCommand<D>) -> bool {
        Arc::ptr_eq(&self.core, &submitted.queue)
    }
}

/// Other names for [`submit`](Self::submit) and [`enqueue`](Self::enqueue).
impl<D: Driver> Queue<D> {
    /// Submits a command without an event.
    #[deprecated(note = "use `submit`, or `enqueue(command, Request::after(..))` for no event")]
    pub fn post(&self, command: Command<'_, D>, after: &[&Event<D>]) -> Result<()> {
        self.enqueue(command, Request::after(after)).map(drop)
    }

    /// Submits a [`Command::launch_with`].
    ///
    /// # Safety
    /// As for [`Command::launch`].
    #[deprecated(note = "use `submit` or `enqueue` with `Command::launch_with`")]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel<D>,
        range: &Range,
        options: &LaunchOptions,
        arguments: &[Argument<'_, D>],
        request: Request<'_, D>,
    ) -> Result<Option<Event<D>>> {
        // SAFETY: the caller makes the promise that `Command::launch_with` asks for.
        let launch = unsafe { Command::launch_with(kernel, *range, *options, arguments) };
        self.enqueue(launch, request)
    }

    /// Submits a [`Command::tag`].
    #[deprecated(note = "use `submit` or `enqueue` with `Command::tag`")]
    pub fn tag(&self, request: Request<'_, D>) -> Result<Option<Event<D>>> {
        self.enqueue(Command::tag(), request)
    }
}

impl<D: Driver> Drop for Queue<D> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<D: Driver> fmt::Debug for Queue<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("device", self.device())
            .field("options", &self.options())
            .field("is_adopted", &self.adopted_stream.is_some())
            .finish_non_exhaustive()
    }
}
