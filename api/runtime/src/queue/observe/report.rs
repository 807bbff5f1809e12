//! Decides, as a command is submitted, what the observer will be told of it.

use std::collections::VecDeque;
use std::hint::cold_path;
use std::sync::Arc;

use urtick_driver::{Driver, HostTime};

use super::batch::{Batch, Joining};
use super::facts::{HostCall, Operation, StackId};
use super::log::{Label, NodeLabels, StreamLog};
use super::{Detail, Observer};
use crate::Device;
use crate::command::{Job, Prepared};
use crate::queue::{QueueCore, State};
use crate::sync::atomic::AtomicBool;
use crate::sync::{Mutex, Rank};
use crate::timing::{Listener, StreamId};

/// A queue's link to its device's observer.
pub(in crate::queue) struct Reporter<D: Driver> {
    pub(super) observer: Arc<dyn Observer>,
    pub(super) detail: Detail,
    /// One for each of the queue's streams.
    logs: Box<[Arc<StreamLog>]>,
    /// Batches that take no more commands, and whose markers are not all settled yet.
    pub(super) ended_batches: Mutex<VecDeque<Batch<D>>>,
    /// Whether the poller is looking after the queue's batches. Changed under the queue's lock.
    pub(super) is_polled: AtomicBool,
}

impl<D: Driver> Reporter<D> {
    /// The reporter of a queue of the application's, if the device has an observer.
    pub fn for_new_queue(device: &Device<D>, stream_count: usize) -> Option<Self> {
        let observer = device.observer.as_ref()?;
        let queue = observer.new_queue_id();
        Some(Self::new(observer, observer.detail(), queue, 0..stream_count as u32))
    }

    /// The reporter of a temporary queue for one command. Such work is reported as that of queue 0,
    /// with the thread's id for a stream, and is always timed by itself.
    pub fn for_this_thread(device: &Device<D>) -> Option<Self> {
        let observer = device.observer.as_ref()?;
        Some(Self::new(observer, Detail::EachCommand, 0, [urtick_driver::thread_id()]))
    }

    fn new(
        observer: &Arc<dyn Observer>,
        detail: Detail,
        queue: u32,
        streams: impl IntoIterator<Item = u32>,
    ) -> Self {
        let new_log = |stream| {
            let id = StreamId { device: observer.device_id(), queue, stream };
            Arc::new(StreamLog::new(id, Arc::clone(observer)))
        };
        Self {
            observer: Arc::clone(observer),
            detail,
            logs: streams.into_iter().map(new_log).collect(),
            ended_batches: Mutex::new(Rank::EndedBatches, VecDeque::new()),
            is_polled: AtomicBool::new(false),
        }
    }

    /// Counts the nodes of a graph's launch that the observer has had no room for.
    #[cold]
    fn count_nodes_as_lost(&self, job: &Job<'_, D>, began: HostTime) {
        if let Job::Graph(graph) = job
            && self.detail == Detail::EachCommand
            && self.observer.is_watching(began)
        {
            self.observer.nodes_lost(graph.node_count());
        }
    }

    /// The listener for the timeline of one of the queue's streams.
    pub fn listener(&self, stream: usize) -> Arc<dyn Listener> {
        self.logs[stream].clone()
    }
}

/// A host call that has begun and not yet returned.
#[derive(Clone, Copy)]
pub(in crate::queue) struct OpenCall {
    pub(super) began: HostTime,
    call: HostCall,
}

impl OpenCall {
    pub(super) fn begin(observer: &dyn Observer, now: HostTime) -> Self {
        let stamp = observer.stamp(now);
        Self {
            began: now,
            call: HostCall {
                thread: urtick_driver::thread_id(),
                began: stamp,
                ended: stamp,
                stack: None,
            },
        }
    }

    pub(super) fn with_stack(mut self, stack: Option<StackId>) -> Self {
        self.call.stack = stack;
        self
    }

    pub(super) fn end(self, observer: &dyn Observer, now: HostTime) -> HostCall {
        HostCall { ended: observer.stamp(now), ..self.call }
    }
}

/// The observer's consent to hear of one piece of work. Unless it is [kept](Self::keep), dropping it
/// tells the observer that the work was refused.
pub(super) struct Admission<'a>(&'a dyn Observer);

impl<'a> Admission<'a> {
    pub fn ask(observer: &'a dyn Observer, now: HostTime) -> Option<Self> {
        observer.admit_work(now).then(|| Self(observer))
    }

    /// The work is on its stream, and will be reported as completed or lost.
    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.0.work_withdrawn();
    }
}

/// How a command that is being submitted will be reported.
pub(crate) struct Report<'a, D: Driver>(Option<Kind<'a, D>>);

enum Kind<'a, D: Driver> {
    /// The command is timed by itself.
    Alone(Alone<'a>),
    /// The command is timed as a part of its queue's batch.
    Batched(Joining<'a, D>),
}

struct Alone<'a> {
    admission: Admission<'a>,
    observer: &'a Arc<dyn Observer>,
    log: &'a StreamLog,
    call: OpenCall,
    operation: Operation,
    nodes: Option<Box<NodeLabels>>,
    /// Whether the command is timed by its activity records, and so needs no markers.
    is_by_records: bool,
}

impl<D: Driver> Report<'_, D> {
    /// Whether the observer is a reader of the times of the command's own markers.
    pub fn wants_times(&self) -> bool {
        matches!(&self.0, Some(Kind::Alone(alone)) if !alone.is_by_records)
    }

    /// Whether the observer will have a marker put on the stream right after the command.
    pub fn will_mark_end(&self) -> bool {
        matches!(&self.0, Some(Kind::Batched(joining)) if joining.comes_alone)
    }

    /// Notes whether the command's activity records were claimed. If not, it is timed by markers.
    pub fn note_claim(&mut self, is_claimed: bool) {
        if let Some(Kind::Alone(alone)) = &mut self.0 {
            alone.is_by_records &= is_claimed;
        }
    }

    /// Offers the observer the nodes of a graph's launch. Returns whether it wants their times.
    pub fn offer_nodes(&mut self, operations: &Arc<Vec<Operation>>, marker_count: usize) -> bool {
        let Some(Kind::Alone(alone)) = &mut self.0 else { return false };
        if alone.is_by_records {
            return false;
        }
        if !alone.observer.admit_node_markers(marker_count) {
            alone.observer.nodes_lost(operations.len());
            return false;
        }
        let operations = Arc::clone(operations);
        let observer = Arc::clone(alone.observer);
        alone.nodes = Some(Box::new(NodeLabels { operations, marker_count, observer }));
        true
    }

    /// Leaves the label of a command that is timed by itself with its stream's log. The command will
    /// be entry `number`, and its driver calls returned at `calls_returned`.
    #[inline(always)]
    pub fn log(&mut self, number: u64, calls_returned: HostTime) {
        if self.wants_times()
            && let Some((log, label)) = self.take_label(number, calls_returned)
        {
            log.await_markers(label);
        }
    }

    /// Like [`log`](Self::log), for a command that is timed by its activity records. Returns whether
    /// this is one.
    #[inline(always)]
    pub fn log_for_records(&mut self, number: u64, calls_returned: HostTime) -> bool {
        let is_by_records = matches!(&self.0, Some(Kind::Alone(alone)) if alone.is_by_records);
        if is_by_records && let Some((log, label)) = self.take_label(number, calls_returned) {
            log.await_records(label);
        }
        is_by_records
    }

    #[inline(always)]
    fn take_label(&mut self, number: u64, calls_returned: HostTime) -> Option<(&StreamLog, Label)> {
        let Some(Kind::Alone(alone)) = self.0.take() else { return None };
        alone.admission.keep();
        let call = alone.call.end(alone.observer.as_ref(), calls_returned);
        Some((alone.log, Label { number, call, operation: alone.operation, nodes: alone.nodes }))
    }
}

impl<D: Driver> QueueCore<D> {
    pub(in crate::queue) fn reports_each_command(&self) -> bool {
        self.reporter.as_ref().is_some_and(|reporter| reporter.detail == Detail::EachCommand)
    }

    /// Notes the beginning of an enqueue call, which was entered at `queued`, if the observer wants
    /// each command's call.
    pub(in crate::queue) fn begin_call(&self, queued: Option<HostTime>) -> Option<OpenCall> {
        let reporter = self.reporter.as_ref().filter(|_| self.reports_each_command())?;
        let observer = reporter.observer.as_ref();
        let call = OpenCall::begin(observer, queued?);
        let stack = if observer.is_watching(call.began) { observer.stack_id() } else { None };
        Some(call.with_stack(stack))
    }

    /// Decides how a command is reported, just before its work goes on a stream.
    ///
    /// Commands that do no work are not reported, nor are those that the application captures.
    pub(in crate::queue) fn begin_report(
        &self,
        state: &mut State<D>,
        stream: usize,
        command: &Prepared<'_, D>,
        call: Option<OpenCall>,
        is_captured: bool,
    ) -> Report<'_, D> {
        match &self.reporter {
            Some(reporter) if !is_captured => {
                self.report_to(reporter, state, stream, command, call)
            }
            _ => Report(None),
        }
    }

    #[inline(never)]
    fn report_to<'a>(
        &'a self,
        reporter: &'a Reporter<D>,
        state: &mut State<D>,
        stream: usize,
        command: &Prepared<'_, D>,
        call: Option<OpenCall>,
    ) -> Report<'a, D> {
        let Some(job) = &command.job else { return Report(None) };
        if reporter.detail == Detail::Batches {
            if !matches!(job, Job::Graph(_)) {
                return Report(self.join_batch(reporter, state, stream).map(Kind::Batched));
            }
            self.end_batch(state);
        }
        let observer = &reporter.observer;
        let call = call.unwrap_or_else(|| OpenCall::begin(observer.as_ref(), self.device.now()));
        let Some(admission) = Admission::ask(observer.as_ref(), call.began) else {
            reporter.count_nodes_as_lost(job, call.began);
            return Report(None);
        };
        Report(Some(Kind::Alone(Alone {
            admission,
            observer,
            log: &reporter.logs[stream],
            call,
            operation: job.describe(observer.as_ref(), command.memories),
            nodes: None,
            is_by_records: self.device.observes_by_records() && job.recorded_work().is_some(),
        })))
    }

    /// Counts a command that is now on its stream into the batch, if it belongs to one.
    #[inline(always)]
    pub(in crate::queue) fn add_to_batch(
        self: &Arc<Self>,
        state: &mut State<D>,
        stream: usize,
        report: &mut Report<'_, D>,
    ) {
        if matches!(report.0, Some(Kind::Batched(_)))
            && let Some(Kind::Batched(joining)) = report.0.take()
        {
            cold_path();
            self.count_into_batch(state, stream, joining);
        }
    }

    /// Tells the observer that the application is getting one of the queue's streams for good.
    pub(in crate::queue) fn report_exposed_stream(&self, stream: usize) {
        if let Some(reporter) = &self.reporter {
            reporter.observer.stream_exposed(reporter.logs[stream].stream_id());
        }
    }

    /// Reports the finished work of a queue at once, because the process is exiting.
    pub(in crate::queue) fn report_at_exit(&self) {
        let Some(reporter) = &self.reporter else { return };
        self.device.poll();
        self.report_settled_batches();
        reporter.observer.flush_at_exit();
    }
}
