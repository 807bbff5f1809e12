//! The middle of a [submission](super::submit): weighing the command and then, under the queue's lock,
//! choosing a stream, making it wait, and putting the command on it between its markers.

use std::hint::cold_path;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Result, Rows, Work, on_cold_path};

use super::filling::Weight;
use super::native::NativeCall;
use super::observe::{Blocked, OpenCall, Report, WaitKind};
use super::order::Candidate;
use super::resources::LockedResources;
use super::{Dependency, QueueCore, Request, State, host_task};
use crate::QueuedTime;
use crate::command::{Job, Prepared, enqueue_work};
use crate::graph::LockedGraph;
use crate::timing::{Claim, Content, Demand, Need, QueuedSource, TimelinePoint, WorkSpec};

/// A command that is ready to go on a stream.
pub(super) struct ReadyCommand<'a, 'c, D: Driver> {
    pub command: &'a Prepared<'c, D>,
    pub request: &'a Request<'a, D>,
    pub dependencies: &'a [Dependency<D>],
    /// The enqueue call, if the observer wants it.
    pub call: Option<OpenCall>,
}

/// A command that is on a stream.
pub(super) struct OnStream<'a, D: Driver> {
    pub stream: usize,
    /// The command's point on the timeline, if anybody needs its completion or its times.
    pub point: Option<Arc<TimelinePoint<D>>>,
    /// Whether the command's event has times.
    pub is_profiled: bool,
    /// For a native command, of which only the beginning is on the stream: the rest.
    pub native_call: Option<Box<NativeCall<'a, D>>>,
}

/// What has been decided about a command by the time that it goes on its stream.
struct Decisions<'a> {
    stream: usize,
    /// The transfers of buffers from other devices, which the command begins with.
    transfers: &'a [Rows],
    demand: Demand,
    /// Whether the application is capturing the stream. The command then has no times.
    is_captured: bool,
    /// Whether the command's event has times.
    is_profiled: bool,
    /// Whether a graph, a buffer or the queue itself will have to know when the command is done.
    needs_end_marker: bool,
}

/// Who takes part in timing a command, apart from its event.
struct Timers<'a, 'q, D: Driver> {
    /// What the observer will be told of the command.
    report: &'a mut Report<'q, D>,
    /// The command's claim to its activity records.
    claim: Option<&'a Claim<'q, D>>,
}

impl<D: Driver> QueueCore<D> {
    /// Puts a command on a stream. `resources` stay locked for the caller to commit or drop, unless a
    /// part of the work may have got onto the stream: then they are taken, and unlocked here.
    #[inline(always)]
    pub(super) fn put_on_stream<'q, 'c: 'q>(
        self: &'q Arc<Self>,
        ReadyCommand { command, request, dependencies, call }: ReadyCommand<'_, 'c, D>,
        resources: &mut Option<Box<LockedResources<'_, D>>>,
    ) -> Result<OnStream<'q, D>> {
        let has_resources = resources.is_some();
        let (graph, transfers) =
            resources.as_deref_mut().map_or((None, &[][..]), LockedResources::graph_and_transfers);
        let wants_times = self.options.profiling || request.timed || command.is_tag();
        let is_timed = (request.event && wants_times) || self.is_traced_by_markers();
        let (demand, candidate) = self.weigh(command, transfers, dependencies, is_timed);
        let fencing = command.fencing(!request.after.is_empty());

        // 1. Choose a stream, and make it wait.
        let mut state = self.state.lock();
        self.accept_command(&mut state)?;
        let stream = state.order.choose_stream(&candidate);
        if request.blocking {
            cold_path();
            host_task::check_may_wait_for_stream(&self.streams[stream])?;
        }
        let backlog = state.order.backlog_before_run(stream, candidate.weight)?;
        state.order.enqueue_waits(stream, dependencies, fencing)?;

        // 2. Decide who times the command.
        let is_captured = self.streams[stream].is_captured();
        state.has_uncaptured_commands |= !is_captured;
        let is_profiled = request.event && wants_times && !is_captured;
        let fences_other_streams = state.order.needs_end_marker(fencing);
        let needs_end_marker = has_resources || fences_other_streams;
        let decided =
            Decisions { stream, transfers, demand, is_captured, is_profiled, needs_end_marker };
        let blocked_in_copy = self.note_if_copy_blocks(&mut state, stream, command);
        let mut report = self.begin_report(&mut state, stream, command, call, is_captured);
        let mut claim = None;
        if self.device.activity.is_some() && !is_captured {
            claim = self.claim_records(
                &mut state,
                stream,
                command,
                transfers,
                request.queued,
                is_profiled,
            )?;
            report.note_claim(claim.is_some());
        }

        // 3. Put the work on the stream, between its markers.
        let number = state.order.tail(stream).next_number();
        let timers = Timers { report: &mut report, claim: claim.as_ref() };
        let issued = self.issue_with_markers(&mut state, command, graph, &decided, request, timers);
        if let Some(names) = command.job.as_ref().and_then(Job::kernel_names) {
            state.launches[stream].note(names, self.streams[stream].last_work());
        }
        let point = match issued {
            Ok(point) => point,
            Err(cause) => {
                cold_path();
                drop(claim);
                drop(state);
                if !is_captured {
                    self.wait_for_partial_work(stream, request.blocking, resources.take());
                }
                return Err(cause);
            }
        };

        // 4. Note what later commands have to know of this one.
        state.order.update_runs(stream, &candidate, backlog, point.as_ref());
        if fences_other_streams && let Some(barrier) = &point {
            cold_path();
            // If this fails, the call can be repeated: a second barrier does no harm.
            state.order.set_barrier(stream, barrier, fencing)?;
        }
        let mut native_call = None;
        if let Some(Job::Native(function)) = command.job {
            cold_path();
            self.add_to_batch(&mut state, stream, &mut report);
            native_call = Some(self.lend_stream(&mut state, stream, function, report, claim)?);
        } else {
            if let Some(claim) = claim {
                self.complete_claim(claim, number, &mut report);
            }
            self.add_to_batch(&mut state, stream, &mut report);
        }
        drop(state);
        // Dropping the whole `Option` would cost every command a call.
        if let Some(blocked) = blocked_in_copy {
            cold_path();
            drop(blocked);
        }
        Ok(OnStream { stream, point, is_profiled, native_call })
    }

    /// Fails if the queue is closed, and otherwise makes sure that its device lists it as active.
    fn accept_command(self: &Arc<Self>, state: &mut State<D>) -> Result<()> {
        state.order.check_open()?;
        if state.is_unlisted {
            state.is_unlisted = false;
            on_cold_path(|| self.device.active_queues.insert(self));
        }
        Ok(())
    }

    /// How much of the device a command takes, and what that means for the choice of its stream. No
    /// command is weighed until some work on the device is timed by markers.
    fn weigh<'a>(
        &self,
        command: &Prepared<'_, D>,
        transfers: &[Rows],
        dependencies: &'a [Dependency<D>],
        is_timed: bool,
    ) -> (Demand, Candidate<'a, D>) {
        let is_transfer = command.job.as_ref().is_some_and(Job::is_transfer);
        let kernel = match &command.job {
            Some(Job::Launch(launch)) => Some(Address::of(launch.kernel_name().as_ptr())),
            _ => None,
        };
        let unweighed = Candidate {
            dependencies,
            weight: Weight::Light,
            is_transfer,
            kernel,
            timed_kernel: None,
        };
        let timing = &self.device.timing;
        if is_timed && command.job.is_some() {
            timing.watch_for_contention();
        }
        if !timing.weighs_work() {
            return (Demand::NONE, unweighed);
        }
        let is_timed_kernel = is_timed && kernel.is_some();
        let mut demand =
            command.job.as_ref().map_or(Demand::NONE, |job| job.demand(&self.device.driver));
        for rows in transfers {
            cold_path();
            demand = demand.max(Demand::of_transfer(rows.width * rows.height));
        }
        let weight = match command.job {
            Some(Job::HostTask(_) | Job::Native(_) | Job::Semaphore(..)) => Weight::Lengthy,
            _ if demand.fills_copy_engines() => Weight::Lengthy,
            _ if !demand.fills_compute_units() => Weight::Light,
            _ if is_timed_kernel => Weight::Filling,
            _ => Weight::Lengthy,
        };
        (demand, Candidate { weight, timed_kernel: is_timed_kernel.then_some(demand), ..unweighed })
    }

    /// Decides which markers a command needs, and puts them on its stream with its transfers and its work.
    /// Returns its point on the timeline, if anybody needs its completion or its times.
    fn issue_with_markers(
        &self,
        state: &mut State<D>,
        command: &Prepared<'_, D>,
        mut graph: Option<&mut LockedGraph<'_, D>>,
        decided: &Decisions<'_>,
        request: &Request<'_, D>,
        Timers { report, claim }: Timers<'_, '_, D>,
    ) -> Result<Option<Arc<TimelinePoint<D>>>> {
        let readers = u8::from(decided.is_profiled) + u8::from(report.wants_times());
        let need = if readers > 0 {
            Need::Times(self.queued_source(command, decided, request))
        } else if decided.needs_end_marker {
            Need::Completion
        } else if request.event {
            let is_plain_work = command
                .job
                .as_ref()
                .is_some_and(|job| matches!(job, Job::Launch(_)) || job.is_transfer());
            let may_go_unused = is_plain_work && !request.blocking && !report.will_mark_end();
            // Only the marker of `EventOnly` can be deferred.
            if may_go_unused { Need::EventOnly } else { Need::Completion }
        } else {
            Need::Nothing
        };
        let nodes = match &mut graph {
            Some(graph) => {
                cold_path();
                graph.bind_node_markers(decided.is_captured, report)?
            }
            None => None,
        };
        let spec = WorkSpec {
            content: content(command, decided.transfers),
            demand: decided.demand,
            need,
            readers,
            is_captured: decided.is_captured,
            started_with: None,
            nodes,
            records: claim.and_then(Claim::for_event),
        };

        let driver = &*self.device.driver;
        let tail = state.order.tail_for_work(decided.stream);
        let entry_number = tail.next_number();
        let is_native = matches!(command.job, Some(Job::Native(_)));
        let issue_work = |native: &D::Stream| {
            for &transfer in decided.transfers {
                cold_path();
                // SAFETY: both ranges are copies of a buffer, whose memory is kept until the work
                // that was submitted before its drop is done.
                unsafe { enqueue_work(driver, native, Work::Copy(transfer)) }?;
            }
            match (&command.job, graph) {
                (_, Some(graph)) => {
                    cold_path();
                    graph.launch(native)
                }
                (Some(Job::HostTask(task)), _) => {
                    cold_path();
                    let stream = &self.streams[decided.stream];
                    host_task::enqueue(driver, native, stream, entry_number, task)
                }
                (Some(Job::Native(_)) | None, _) => Ok(()),
                (Some(job), _) => job.issue(driver, native),
            }
        };
        tail.enqueue(spec, issue_work, |number, calls_returned| {
            // This entry is only the beginning of a native command, which is reported at its end.
            if !is_native {
                report.log(number, calls_returned);
            }
        })
    }

    /// Waits for the stream after a failed submission, if what did get onto it could do harm later. No
    /// entry exists by which that partial work could be waited for afterwards.
    #[cold]
    fn wait_for_partial_work(
        &self,
        stream: usize,
        is_blocking: bool,
        resources: Option<Box<LockedResources<'_, D>>>,
    ) {
        let (graph, migration) =
            resources.map_or((None, None), |resources| (resources.graph, resources.migration));
        // A buffer stays locked only if its transfer could otherwise land after another's write.
        let transferring = migration.filter(|migration| !migration.transfers().is_empty());
        let uses_graph = graph.is_some();
        drop(graph);
        // A blocking command may use the caller's memory, and a graph may be dropped after the call.
        if is_blocking || uses_graph || transferring.is_some() {
            let _ = self.finish_stream(stream);
        }
    }

    /// Where a timed command's queued time comes from.
    fn queued_source(
        &self,
        command: &Prepared<'_, D>,
        decided: &Decisions<'_>,
        request: &Request<'_, D>,
    ) -> QueuedSource {
        if command.is_tag() {
            return QueuedSource::Submit;
        }
        if decided.is_profiled && self.device.queued_time == QueuedTime::Stream {
            return QueuedSource::Marker;
        }
        request.queued.map_or(QueuedSource::Submit, QueuedSource::Host)
    }

    /// Begins a wait for the observer if the command is a copy that the driver may block in.
    fn note_if_copy_blocks(
        &self,
        state: &mut State<D>,
        stream: usize,
        command: &Prepared<'_, D>,
    ) -> Option<Blocked<'_, D>> {
        if !command.memories.has_pageable() {
            return None;
        }
        let number = state.order.tail(stream).next_number();
        Blocked::begin(&self.device, WaitKind::Copy, || {
            self.streams[stream].timeline.position(number)
        })
    }
}

/// What will lie between a command's markers.
fn content<D: Driver>(command: &Prepared<'_, D>, transfers: &[Rows]) -> Content {
    match &command.job {
        None | Some(Job::Native(_)) if transfers.is_empty() => Content::Nothing,
        None => Content::Other,
        Some(Job::Launch(_)) if transfers.is_empty() => Content::OneKernel,
        Some(job) if transfers.is_empty() => job.content(),
        Some(job) if matches!(job, Job::Launch(_)) || job.is_transfer() => Content::Copies,
        Some(job) => job.content(),
    }
}
