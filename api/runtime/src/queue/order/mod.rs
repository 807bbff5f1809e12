//! Orders a queue's commands: the choice of a stream, dependencies and barriers.
//!
//! An in-order queue has one stream, which orders everything by itself. An out-of-order queue spreads
//! its commands over several, and orders them by making one stream wait for another's marker.

mod choice;

use std::hint::cold_path;
use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{Driver, Result, StreamKind, ensure};

use super::filling::{Run, Weight};
use super::host_task;
use crate::command::Fencing;
use crate::timing::{Demand, Marker, Stream, Tail, TimelinePoint};
use choice::Rotation;
pub(super) use choice::{Candidate, OUT_OF_ORDER_STREAMS};

/// Something that a command waits for.
pub(crate) enum Dependency<D: Driver> {
    /// A command of any queue.
    Command(Arc<TimelinePoint<D>>),
    /// A marker that the application records itself.
    Marker(Arc<Marker<D>>),
}

impl<D: Driver> Dependency<D> {
    pub fn command(&self) -> Option<&Arc<TimelinePoint<D>>> {
        match self {
            Self::Command(point) => Some(point),
            Self::Marker(_) => None,
        }
    }
}

pub(crate) type Dependencies<D> = SmallVec<[Dependency<D>; 4]>;

/// What the next command of a queue has to know of the commands before it.
pub(super) struct Order<D: Driver> {
    streams: Box<[OrderedStream<D>]>,
    rotation: Rotation,
    /// The runs of filling kernels that may not be over yet: at most one on each stream.
    runs: Vec<Run<D>>,
    is_closed: bool,
}

struct OrderedStream<D: Driver> {
    tail: Tail<D>,
    /// Whether the stream has had work since the last barrier that waited for all streams.
    has_unjoined_work: bool,
    /// A barrier on another stream that this stream's next command has to wait for.
    pending_barrier: Option<Arc<TimelinePoint<D>>>,
    /// Set while the stream has only timed kernels of this demand, which wait for nothing else.
    peer: Option<Demand>,
}

impl<D: Driver> Order<D> {
    pub fn new(streams: &[Arc<Stream<D>>], kind: StreamKind) -> Self {
        let ordered = |stream| OrderedStream {
            tail: Tail::new(Arc::clone(stream), kind),
            has_unjoined_work: false,
            pending_barrier: None,
            peer: None,
        };
        Self {
            streams: streams.iter().map(ordered).collect(),
            rotation: Rotation::new(),
            runs: Vec::new(),
            is_closed: false,
        }
    }

    pub fn check_open(&self) -> Result<()> {
        ensure!(!self.is_closed, InvalidOperation, "the queue is closed");
        Ok(())
    }

    /// Makes the queue refuse commands. Returns whether it was open until now.
    pub fn refuse_commands(&mut self) -> bool {
        !std::mem::replace(&mut self.is_closed, true)
    }

    /// Gives up the native streams of a queue that refuses commands.
    pub fn release_streams(&mut self) {
        self.runs.clear();
        for stream in &mut self.streams {
            stream.pending_barrier = None;
            stream.tail.close();
        }
    }

    /// The tail of a stream, for anything but a command's work.
    pub fn tail(&mut self, index: usize) -> &mut Tail<D> {
        &mut self.streams[index].tail
    }

    /// The tail of a stream that is about to get a command's work.
    pub fn tail_for_work(&mut self, index: usize) -> &mut Tail<D> {
        let stream = &mut self.streams[index];
        stream.has_unjoined_work = true;
        &mut stream.tail
    }

    /// The streams that a wait for the queue has to wait for. The one that was used last is always
    /// among them, so that a fault of the device shows in every wait.
    pub fn streams_to_wait_for(&self) -> SmallVec<[usize; 4]> {
        let is_needed = |&index: &usize| {
            let may_have_work = || !self.streams[index].tail.is_known_done();
            index == self.rotation.last || (!self.rotation.is_in_reserve(index) && may_have_work())
        };
        (0..self.streams.len()).filter(is_needed).collect()
    }

    /// Whether a native command's function has any of the streams at the moment.
    pub fn has_borrowed_stream(&self) -> bool {
        self.streams.iter().any(|stream| stream.tail.stream().is_borrowed())
    }

    /// Whether no application code is holding a stream up.
    fn is_free(&self, index: usize) -> bool {
        let stream = self.streams[index].tail.stream();
        !stream.is_borrowed() && !host_task::is_running_on(stream)
    }

    /// Whether a stream may be given kernels that have no other reason to go there. The application
    /// may hold up or capture a stream that it has.
    fn may_extend(&self, index: usize) -> bool {
        self.is_free(index) && !self.streams[index].tail.stream().is_exposed()
    }

    fn has_run(&self, index: usize) -> bool {
        self.runs.iter().any(|run| run.stream == index)
    }

    /// For a command that will begin a run: the end of the work that its stream may still have.
    #[inline]
    pub fn backlog_before_run(
        &mut self,
        index: usize,
        weight: Weight,
    ) -> Result<Option<Arc<TimelinePoint<D>>>> {
        let begins_run =
            weight == Weight::Filling && self.streams.len() > 1 && !self.has_run(index);
        if begins_run { self.backlog(index) } else { Ok(None) }
    }

    /// The end of the work that a new run on a stream would lie behind, if there may be any.
    #[cold]
    fn backlog(&mut self, index: usize) -> Result<Option<Arc<TimelinePoint<D>>>> {
        if self.may_extend(index) && self.streams[index].may_have_backlog() {
            return self.streams[index].tail.end_of_work();
        }
        Ok(None)
    }

    /// Begins, extends or ends the run on a stream that has just got a command.
    #[inline]
    pub fn update_runs(
        &mut self,
        index: usize,
        command: &Candidate<'_, D>,
        backlog: Option<Arc<TimelinePoint<D>>>,
        point: Option<&Arc<TimelinePoint<D>>>,
    ) {
        let may_begin_run = command.weight == Weight::Filling && self.streams.len() > 1;
        if may_begin_run || !self.runs.is_empty() {
            cold_path();
            self.add_to_runs(index, command, backlog, point);
        }
    }

    #[inline(never)]
    fn add_to_runs(
        &mut self,
        index: usize,
        command: &Candidate<'_, D>,
        backlog: Option<Arc<TimelinePoint<D>>>,
        point: Option<&Arc<TimelinePoint<D>>>,
    ) {
        let Candidate { dependencies, weight, .. } = *command;
        let kernel = point.filter(|_| weight == Weight::Filling);
        let commands = dependencies.iter().filter_map(Dependency::command);
        let waits_for_application = commands.clone().count() < dependencies.len();
        if weight == Weight::Lengthy || waits_for_application {
            self.runs.retain(|run| run.stream != index);
            return;
        }
        if let Some(kernel) = kernel.filter(|_| !self.has_run(index)) {
            self.runs.push(Run::new(index, kernel));
        }
        let Some(run) = self.runs.iter_mut().find(|run| run.stream == index) else { return };
        if let Some(kernel) = kernel {
            run.add_kernel(kernel);
        }
        let number = point.map_or(self.streams[index].tail.next_number(), |point| point.number);
        for awaited in backlog.iter().chain(commands) {
            run.add_blocker(awaited, number);
        }
    }

    /// Makes a stream wait for all that a command must follow: the queue's last barrier, the
    /// command's dependencies and, if the command joins, the work on all other streams.
    pub fn enqueue_waits(
        &mut self,
        index: usize,
        dependencies: &[Dependency<D>],
        fencing: Fencing,
    ) -> Result<()> {
        let stream = &mut self.streams[index];
        stream.tail.end_deferral()?;
        stream.wait_for_pending_barrier()?;
        for dependency in dependencies {
            match dependency {
                Dependency::Command(point) => stream.tail.wait_for(point)?,
                Dependency::Marker(marker) => stream.tail.wait_for_marker(marker)?,
            }
        }
        if fencing.joins && self.streams.len() > 1 {
            cold_path();
            self.join_other_streams(index)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn join_other_streams(&mut self, index: usize) -> Result<()> {
        for other_index in (0..self.streams.len()).filter(|&other| other != index) {
            let other = &mut self.streams[other_index];
            // The application may have put work on an exposed stream at any time.
            let may_have_work = other.has_unjoined_work || other.tail.stream().is_exposed();
            if may_have_work && let Some(end) = other.tail.end_of_work()? {
                self.streams[index].tail.wait_for(&end)?;
            }
        }
        Ok(())
    }

    /// Whether a command needs an end marker for the sake of the queue's own order.
    pub fn needs_end_marker(&self, fencing: Fencing) -> bool {
        fencing.fences && self.streams.len() > 1
    }

    /// Makes all later commands follow `barrier`, which was put on stream `index`.
    #[inline(never)]
    pub fn set_barrier(
        &mut self,
        index: usize,
        barrier: &Arc<TimelinePoint<D>>,
        fencing: Fencing,
    ) -> Result<()> {
        if fencing.joins {
            self.runs.clear();
        }
        for (other_index, other) in self.streams.iter_mut().enumerate() {
            if other_index == index {
                continue;
            }
            other.pending_barrier = Some(Arc::clone(barrier));
            if fencing.joins {
                other.has_unjoined_work = false;
            }
        }
        // The application's next work on an exposed stream does not pass through the queue, so that
        // stream cannot put off its wait.
        if self.streams[0].tail.stream().is_exposed() {
            self.streams[0].wait_for_pending_barrier()?;
        }
        Ok(())
    }

    /// Gives the application the first stream for good. Its work there follows the queue's barriers.
    pub fn expose_first_stream(&mut self) -> Result<Arc<D::Stream>> {
        let first = &mut self.streams[0];
        let native = first.tail.expose()?;
        first.wait_for_pending_barrier()?;
        Ok(native)
    }
}

impl<D: Driver> OrderedStream<D> {
    /// Whether the stream may have unfinished work that the queue's next command need not wait for.
    fn may_have_backlog(&self) -> bool {
        self.tail.stream().is_exposed() || (self.has_unjoined_work && !self.tail.is_known_empty())
    }

    fn wait_for_pending_barrier(&mut self) -> Result<()> {
        if let Some(barrier) = &self.pending_barrier {
            cold_path();
            self.tail.wait_for(barrier)?;
            self.pending_barrier = None;
        }
        Ok(())
    }
}
