//! What a queue does for a trace.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};
use urtick_trace::Level;
use urtick_trace::record::{Command, Edge, Interval, Track, WaitKind, Work};

use super::entry::Entry;
use super::submit::{Order, Plan};
use super::{Queue, Record, Stamp, Timeline};
use crate::Device;
use crate::trace::{Adding, Batcher, Blocked, Memories, Note, Stopwatch, StreamTrace};
use crate::work::{Job, Ready};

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

    /// The note of a command whose call was entered at `queued`, if it is timed for a fine trace.
    #[inline(always)]
    pub(super) fn note(
        &self,
        command: &Ready<'_, D>,
        memories: Memories,
        queued: Option<HostTime>,
    ) -> Option<Note> {
        let tracer = &self.device.trace.as_ref()?.tracer;
        let job = command
            .job
            .as_ref()
            .filter(|job| tracer.level == Level::Fine && !matches!(job, Job::Graph(_)))?;
        let now = queued.filter(|&now| tracer.admit(now))?;
        Some(Note { call: tracer.begin_call(now), work: job.describe(tracer, memories) })
    }

    /// Makes a lane's next command part of the batch, in a coarse trace.
    #[inline(never)]
    pub(super) fn add_to_batch(&self, order: &mut Order<D>, index: usize) -> Option<Adding<'_, D>> {
        let lane = &self.lanes[index];
        let adding =
            lane.timeline.trace.as_ref()?.batcher.as_ref()?.add(lane, lane.stream().ok()?)?;
        adding.is_marked.then(|| order.interrupt(index));
        Some(adding)
    }

    /// Puts the launch of a graph on its stream, between the markers of a stopwatch.
    #[inline(never)]
    pub(super) fn issue_traced_graph(
        &self,
        order: &mut Order<D>,
        index: usize,
        command: &mut Ready<'_, D>,
        plan: &Plan<'_>,
    ) -> Result<Option<Arc<Record<D>>>> {
        let (device, lane) = (&self.device, &self.lanes[index]);
        let (timeline, stream) = (&lane.timeline, lane.stream()?);
        self.close_batch();
        let (mut lap, mut stopwatch) = (None, None);
        if let Some(Job::Graph(graph)) = &mut command.job {
            lap = graph.next_lap(device, plan.is_captured)?;
            let work = Some(Work::Graph(graph.len() as u64)).filter(|_| !plan.is_captured);
            stopwatch =
                work.and_then(|it| Stopwatch::start(device, stream, timeline.next_place(), it));
        }
        order.interrupt(index);
        let issued = self.issue_marked(order, index, command, plan);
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
