//! What a queue does for a trace.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};
use urtick_trace::Level;
use urtick_trace::record::{Call, Command, Edge, Interval, Track, WaitKind, Work};

use super::entry::Entry;
use super::submit::{Order, Plan};
use super::{Queue, Record, Stamp, Timeline};
use crate::Device;
use crate::trace::{Adding, Batcher, Blocked, Memories, Note, Stopwatch, StreamTrace, Tracer};
use crate::work::{Class, Task};

/// What gives each stream of a new queue its part in the trace, in turn.
pub(super) fn stream_traces<D: Driver>(device: &Device<D>) -> impl Iterator<Item = StreamTrace<D>> {
    device.trace.iter().flat_map(|trace| {
        let (first, batcher) = (
            trace.new_queue(),
            (trace.tracer.level == Level::Coarse).then(|| Arc::new(Batcher::new())),
        );
        (0..).map(move |lane| StreamTrace::new(Track { lane, ..first }, batcher.clone()))
    })
}

impl<D: Driver> Queue<D> {
    #[inline]
    pub(super) fn is_traced_finely(&self) -> bool {
        self.device.trace.as_ref().is_some_and(|it| it.tracer.level == Level::Fine)
    }

    #[inline(always)]
    pub(super) fn begin_call(&self, queued: Option<HostTime>) -> Option<Call> {
        let tracer = &self.device.trace.as_ref()?.tracer;
        queued.filter(|_| tracer.level == Level::Fine).map(|now| tracer.begin_call(now))
    }

    /// As [`issue_marked`](Self::issue_marked), for work on a device that is traced.
    #[inline(never)]
    pub(super) fn issue_traced<'a>(
        &self,
        tracer: &Tracer,
        order: &mut Order<D>,
        index: usize,
        task: &mut impl Task<'a, D>,
        plan: &Plan<'_>,
        memories: Memories,
    ) -> Result<Option<Arc<Record<D>>>> {
        if task.class() == Some(Class::Graph) {
            return self.issue_traced_graph(order, index, task, plan);
        }
        if let Some((queued, call)) = plan.queued.zip(plan.call)
            && tracer.admit(queued)
            && let Some(work) = task.describe(tracer, memories)
        {
            let note = Note { call, work };
            let issued = self.issue_marked(order, index, task, plan, Some(&note));
            return issued.inspect_err(|_| tracer.withdraw());
        }
        let adding = if plan.is_captured { None } else { self.add_to_batch(order, index) };
        let record = self.issue_marked(order, index, task, plan, None)?;
        if adding.is_some_and(Adding::submitted) {
            order.interrupt(index);
        }
        Ok(record)
    }

    /// Makes a lane's next command part of the batch, in a coarse trace.
    #[inline(always)]
    fn add_to_batch(&self, order: &mut Order<D>, index: usize) -> Option<Adding<'_, D>> {
        let lane = &self.lanes[index];
        let adding =
            lane.timeline.trace.as_ref()?.batcher.as_ref()?.add(lane, lane.stream().ok()?)?;
        adding.is_marked.then(|| order.interrupt(index));
        Some(adding)
    }

    /// Puts the launch of a graph on its stream, between the markers of a stopwatch.
    #[inline(never)]
    fn issue_traced_graph<'a>(
        &self,
        order: &mut Order<D>,
        index: usize,
        task: &mut impl Task<'a, D>,
        plan: &Plan<'_>,
    ) -> Result<Option<Arc<Record<D>>>> {
        let (device, lane) = (&self.device, &self.lanes[index]);
        let (timeline, stream) = (&lane.timeline, lane.stream()?);
        self.close_batch();
        let (mut lap, mut stopwatch) = (None, None);
        if let Some(graph) = task.graph() {
            lap = graph.next_lap(device, plan.is_captured)?;
            let work = Some(Work::Graph(graph.len() as u64)).filter(|_| !plan.is_captured);
            stopwatch =
                work.and_then(|it| Stopwatch::start(device, stream, timeline.next_place(), it));
        }
        order.interrupt(index);
        let issued = self.issue_marked(order, index, task, plan, None);
        order.interrupt(index);
        if let Some(mut stopwatch) =
            stopwatch.and_then(|it| it.submitted(device, stream, issued.is_ok()))
        {
            stopwatch.lap = lap.take_if(|it| it.is_read());
            timeline.keep(stopwatch);
        }
        if let Some(lap) = lap.filter(|_| issued.is_ok()) {
            timeline.keep_lap(lap, timeline.count());
        }
        issued
    }

    /// Notes in the trace that the thread waits for all that is on some of the lanes.
    pub(super) fn blocked(
        &self,
        kind: WaitKind,
        lanes: std::ops::Range<usize>,
    ) -> Option<Blocked<'_, D>> {
        Blocked::begin(&self.device, kind, || {
            // A submission that has the lock is blocked itself, and its dependencies go unbilled.
            let order = self.order.try_lock();
            let waits = Vec::from_iter(
                lanes.clone().flat_map(|index| order.iter().flat_map(move |it| it.waits(index))),
            );
            drop(order);
            let own = self.lanes[lanes]
                .iter()
                .filter(|lane| lane.has_stream())
                .map(|lane| lane.timeline.last_place());
            own.chain(waits.into_iter().map(|it| it.timeline.place(it.number))).flatten()
        })
    }

    /// Ends the batch of a coarse trace.
    pub(super) fn close_batch(&self) {
        self.lanes[0]
            .timeline
            .trace
            .iter()
            .flat_map(|it| &it.batcher)
            .for_each(|it| it.close_surely());
    }

    /// Writes what a destructor has waited for, after the exit has begun.
    pub(super) fn trace_if_closing(&self) {
        if let Some(trace) = self.device.trace.as_ref().filter(|it| it.tracer.is_closing()) {
            self.device.tend();
            trace.tracer.end();
        }
    }
}

impl<D: Driver> Timeline<D> {
    /// Writes a command that has just been settled, and what it waited for.
    pub(super) fn write_entry(&self, entry: &Entry<D>, note: Option<Note>) {
        let (Some(trace), Some(place)) = (&self.device.trace, self.place(entry.record.number))
        else {
            return;
        };
        for after in entry.waits.iter().filter_map(|it| it.timeline.place(it.number)) {
            trace.tracer.write_edge(Edge {
                place,
                done: entry.ceiling.unwrap_or_default().0,
                after,
            });
        }
        if let Some(Note { call, work }) = note {
            let [start, end] =
                [Stamp::Start, Stamp::End].map(|it| entry.record.stamp(it).unwrap_or_default().0);
            let ran = [(place, Interval { start, length: end - start })].into();
            trace.tracer.write(Command { call, work, ran, nodes: Vec::new() });
        }
    }
}
