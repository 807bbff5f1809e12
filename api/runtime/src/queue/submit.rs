//! Puts a command on a stream: the choice of lane, its dependencies and its markers.

use std::sync::Arc;

use urtick_driver::{Address, Driver, HostTime, MarkerKind, Result, Rows, Work, ensure};
use urtick_trace::record::Call;

use super::entry::{Markers, Timing};
use super::sharing::Heel;
use super::{NullStream, Queue, Record};
use crate::QueuedTime;
use crate::clock::Between;
use crate::spares::Marker;
use crate::trace::{Memories, Note};
use crate::work::{self, Class, Task};

/// Something that a command waits for.
pub(crate) enum Dependency<D: Driver> {
    Command(Arc<Record<D>>),
    /// One that the application records itself.
    Marker(Marker<D>),
}

/// How a command is to be submitted.
pub(super) struct Plan<'a> {
    /// Whether it waits for all earlier commands.
    pub joins: bool,
    /// The transfers of buffers that it begins with.
    pub copies: &'a [Rows],
    pub needs_record: bool,
    /// Whether its event has times.
    pub is_profiled: bool,
    /// Whether the application is capturing its stream. It then has no times.
    pub is_captured: bool,
    pub queued: Option<HostTime>,
    /// The beginning of its call, for a fine trace.
    pub call: Option<Call>,
}

/// What the next command of a queue has to know of those before it.
pub(super) struct Order<D: Driver> {
    tails: Box<[Tail<D>]>,
    /// The lane last given to a command that follows no other.
    turn: usize,
    pub closed: bool,
}

/// The end of a lane.
struct Tail<D: Driver> {
    /// The number of the last command, if it has a marker.
    last: Option<u64>,
    /// If that marker can start the next command.
    heel: Option<Heel>,
    /// Whether there has been work since the last barrier that waited for everything.
    unjoined: bool,
    /// A barrier on another lane, which the next command has to wait for.
    barrier: Option<Arc<Record<D>>>,
    /// What the lane has waited for since its last marker: the latest of each timeline.
    waits: Vec<Arc<Record<D>>>,
}

impl<D: Driver> Order<D> {
    pub fn new(lanes: usize) -> Self {
        let tail =
            |_| Tail { last: None, heel: None, unjoined: false, barrier: None, waits: Vec::new() };
        Self { tails: (0..lanes).map(tail).collect(), turn: 0, closed: false }
    }

    /// Notes that something has come after a lane's last marker, which then starts no command.
    pub fn interrupt(&mut self, lane: usize) {
        self.tails[lane].heel = None;
    }

    /// Whether a lane's last command is among so many that the host has seen done.
    pub fn is_finished(&self, lane: usize, finished: u64) -> bool {
        let Tail { last, waits, .. } = &self.tails[lane];
        waits.is_empty() && last.is_some_and(|last| last <= finished)
    }

    /// What a lane has waited for since its last marker.
    pub fn waits(&self, lane: usize) -> Vec<Arc<Record<D>>> {
        self.tails[lane].waits.clone()
    }
}

impl<D: Driver> Queue<D> {
    /// A command goes behind one that it waits for, where that saves the wait. Others take turns.
    #[inline(always)]
    pub(super) fn choose_lane(&self, order: &mut Order<D>, after: &[Dependency<D>]) -> usize {
        if self.lanes.len() == 1 {
            return 0;
        }
        let is_awaited = |lane: usize| {
            let is_last = |record: &Record<D>| {
                Arc::ptr_eq(&record.timeline, &self.lanes[lane].timeline)
                    && order.tails[lane].last == Some(record.number)
            };
            after.iter().any(|it| matches!(it, Dependency::Command(record) if is_last(record)))
        };
        let behind = (0..self.lanes.len()).find(|&lane| is_awaited(lane));
        behind.unwrap_or_else(|| {
            order.turn = if order.turn + 1 < self.lanes.len() { order.turn + 1 } else { 0 };
            order.turn
        })
    }

    /// Puts a command on a lane. If the application is capturing that, the plan is changed to suit.
    #[inline(always)]
    pub(super) fn issue<'a>(
        &self,
        order: &mut Order<D>,
        index: usize,
        task: &mut impl Task<'a, D>,
        after: &[Dependency<D>],
        plan: &mut Plan<'_>,
        memories: Memories,
    ) -> Result<Option<Arc<Record<D>>>> {
        if self.lanes[index].is_captured() {
            (plan.is_captured, plan.is_profiled, plan.queued) = (true, false, None);
            plan.needs_record.then(|| self.lanes[index].timeline.capture_next());
        }
        ensure!(!order.closed, InvalidOperation, "the queue is closed");
        if plan.joins || !after.is_empty() || order.tails[index].barrier.is_some() {
            self.order_after(order, index, after, plan.joins)?;
        }
        let record = match self.device.trace.as_ref().filter(|_| task.class().is_some()) {
            Some(trace) => self.issue_traced(&trace.tracer, order, index, task, plan, memories)?,
            None => self.issue_marked(order, index, task, plan, None)?,
        };
        if let Some(record) = record.as_ref().filter(|_| task.ordering().fences) {
            for (_, other) in order.tails.iter_mut().enumerate().filter(|(lane, _)| *lane != index)
            {
                other.barrier = Some(Arc::clone(record));
                other.unjoined &= !plan.joins;
            }
            if self.lanes[0].is_exposed() {
                self.order_after(order, 0, &[], false)?;
            }
        }
        Ok(record)
    }

    /// Puts a command on a lane that already waits for all that it has to, between its markers.
    #[inline(always)]
    pub(super) fn issue_marked<'a>(
        &self,
        order: &mut Order<D>,
        index: usize,
        task: &mut impl Task<'a, D>,
        plan: &Plan<'_>,
        note: Option<&Note>,
    ) -> Result<Option<Arc<Record<D>>>> {
        // Each is compiled apart, so that a command without times runs through none of their code.
        if plan.is_profiled || note.is_some() {
            self.issue_between::<true>(order, index, task, plan, note)
        } else {
            self.issue_between::<false>(order, index, task, plan, None)
        }
    }

    #[inline(always)]
    fn issue_between<'a, const TIMED: bool>(
        &self,
        order: &mut Order<D>,
        index: usize,
        task: &mut impl Task<'a, D>,
        &Plan { copies, needs_record, is_profiled, queued, .. }: &Plan<'_>,
        note: Option<&Note>,
    ) -> Result<Option<Arc<Record<D>>>> {
        let (device, stream) = (&*self.device, self.lanes[index].stream()?);
        let (class, mut queued_marker) = (task.class(), None);
        if TIMED {
            let profiling = self.profiling.get()?;
            if device.queued == QueuedTime::Stream && is_profiled && !task.is_tag() {
                queued_marker = Some(device.record(profiling, MarkerKind::Time)?);
            }
        }

        let tail = &mut order.tails[index];
        let (previous, heel) = (tail.last.take(), tail.heel.take());
        tail.unjoined = true;

        let end_kind = if TIMED { MarkerKind::TimedOrder } else { MarkerKind::Order };
        let needs_end = needs_record || TIMED || (task.ordering().fences && self.lanes.len() > 1);
        let needs_start = TIMED && (class.is_some() || !copies.is_empty());

        let calibration = device.clock.calibration().filter(|_| needs_start);
        let is_lone_kernel =
            calibration.is_some() && copies.is_empty() && class == Some(Class::Kernel);
        let turn = device
            .clock
            .calibration()
            .map(|_| device.turn_of(Address::of(self)))
            .filter(|_| self.lanes.len() == 1);
        let heel = heel.filter(|_| needs_start && tail.waits.is_empty());
        let follows = |time: Option<HostTime>| {
            heel.zip(time)
                .is_some_and(|(heel, time)| heel.starts(device, time, is_lone_kernel, turn))
        };
        let mut shared = match previous {
            Some(previous) if TIMED && follows(queued) => {
                self.lanes[index].timeline.end_marker(previous)?
            }
            _ => None,
        };
        // Both are taken first, so that making one is not billed to the command.
        let own_start = (needs_start && shared.is_none()).then_some(MarkerKind::Time);
        let kinds = [own_start, needs_end.then_some(end_kind)];
        let [mut own, end] = device.spares.take_markers(&device.driver, kinds)?;
        let submit = TIMED.then(|| device.now());
        if shared.is_some() && !follows(submit) {
            shared = None;
            own = Some(device.spares.take_marker(&device.driver, MarkerKind::Time)?);
        }
        if let Some(own) = &own {
            device.driver.record(stream, own)?;
        }
        for &copy in copies {
            // SAFETY: these are copies of buffers, which are kept for the work that uses them.
            unsafe { work::enqueue(&device.driver, stream, Work::Copy(copy)) }?;
        }
        let inside = (class == Some(Class::Native)).then(|| self.enter_native_command(index));
        task.issue(&device.driver, stream)?;
        drop(inside);
        let Some(end) = end else { return Ok(None) };
        // The application's own work, on this stream or the null stream, can come between two of ours.
        let is_shareable = needs_start
            && !self.lanes[index].is_exposed()
            && self.options.null_stream == NullStream::Independent;
        let recording = (is_shareable || is_lone_kernel || note.is_some()).then(|| device.now());
        device.driver.record(stream, &end)?;
        // What may follow a kernel is known well enough without reading the clock again.
        let heel = |began| Heel::new(device, began, (!is_lone_kernel).then(|| device.now()), turn);
        tail.heel = recording.filter(|_| is_shareable).map(heel);
        let between = match (class, recording) {
            (_, Some(returned)) if is_lone_kernel => Between::Kernel(returned),
            (Some(Class::Kernel | Class::Transfer | Class::Graph), _) if calibration.is_some() => {
                Between::Work
            }
            _ => Between::Unknown,
        };
        let mut note = note.copied();
        if let (Some(note), Some(trace), Some(now)) = (&mut note, &device.trace, recording) {
            trace.tracer.end_call(&mut note.call, now);
        }

        let timing = submit.map(|submit| Timing {
            queued: queued.unwrap_or(submit).min(submit),
            submit,
            is_profiled,
            note,
            between,
        });
        let (shares_start, start) = (shared.is_some(), shared.or(own));
        let markers = Markers { queued: queued_marker, start, shares_start, end, end_kind };
        Ok(Some(self.append(tail, index, markers, timing)))
    }

    /// Notes that the application has the first lane's stream.
    pub(super) fn expose(&self, order: &mut Order<D>) -> Result<()> {
        ensure!(!order.closed, InvalidOperation, "the queue is closed");
        if !self.lanes[0].is_exposed() {
            self.close_batch();
        }
        self.lanes[0].expose();
        order.interrupt(0);
        self.order_after(order, 0, &[], false)
    }

    /// Makes a lane wait for the last barrier, for `after`, and with `joins` for all other lanes.
    fn order_after(
        &self,
        order: &mut Order<D>,
        index: usize,
        after: &[Dependency<D>],
        joins: bool,
    ) -> Result<()> {
        if let Some(barrier) = order.tails[index].barrier.clone() {
            self.wait_for(&mut order.tails[index], index, &barrier)?;
            order.tails[index].barrier = None;
        }
        for dependency in after {
            let tail = &mut order.tails[index];
            match dependency {
                Dependency::Command(record) => self.wait_for(tail, index, record)?,
                Dependency::Marker(marker) => {
                    tail.heel = None;
                    self.device.driver.enqueue_wait(self.lanes[index].stream()?, marker)?;
                }
            }
        }
        for other in (0..self.lanes.len()).filter(|&other| joins && other != index) {
            if (order.tails[other].unjoined || self.lanes[other].is_exposed())
                && let Some(last) = self.mark_tail(&mut order.tails[other], other)?
            {
                self.wait_for(&mut order.tails[index], index, &last)?;
            }
        }
        Ok(())
    }

    fn wait_for(&self, tail: &mut Tail<D>, index: usize, record: &Arc<Record<D>>) -> Result<()> {
        if Arc::ptr_eq(&record.timeline, &self.lanes[index].timeline) {
            return Ok(());
        }
        // One that is finished ended before now, and so before this command is submitted.
        let Some(marker) = record.timeline.end_marker(record.number)? else { return Ok(()) };
        let same_timeline = |other: &Arc<Record<D>>| Arc::ptr_eq(&other.timeline, &record.timeline);
        if !tail.waits.iter().any(|other| same_timeline(other) && other.number >= record.number) {
            self.device.driver.enqueue_wait(self.lanes[index].stream()?, &marker)?;
            tail.waits.retain(|other| !same_timeline(other) && !other.is_finished());
            tail.waits.push(Arc::clone(record));
        }
        Ok(())
    }

    /// The last command of a lane, which gets a marker now if it has none. One that has left its
    /// timeline is finished, and not returned.
    fn mark_tail(&self, tail: &mut Tail<D>, index: usize) -> Result<Option<Arc<Record<D>>>> {
        let lane = &self.lanes[index];
        if let Some(last) = tail.last.filter(|_| !lane.is_exposed()) {
            return Ok(lane.timeline.record(last));
        }
        let end_kind = MarkerKind::Order;
        let end = self.device.record(lane.stream()?, end_kind)?;
        let markers = Markers { queued: None, start: None, shares_start: false, end, end_kind };
        Ok(Some(self.append(tail, index, markers, None)))
    }

    #[inline(always)]
    fn append(
        &self,
        tail: &mut Tail<D>,
        index: usize,
        markers: Markers<D>,
        timing: Option<Timing>,
    ) -> Arc<Record<D>> {
        let record =
            self.lanes[index].timeline.push(markers, std::mem::take(&mut tail.waits), timing);
        tail.last = Some(record.number);
        record
    }
}
