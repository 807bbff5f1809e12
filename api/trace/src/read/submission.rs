//! Works out what a command or a piece of foreign work means: its row, its label, and whether its
//! times are the work's own.

use smallvec::SmallVec;

use super::layout::RowKey;
use super::source::{Checked, InvalidRecord, Source, Streams};
use super::{Bound, Footprint, Labels, Origin, Point, Role, SiteId, Span};
use crate::fact::{Accuracy, Foreign};
use crate::record::{Command, Track, Work};
use crate::{Level, Timer};

/// A command or a piece of foreign work, on the run's axis but not yet on a row.
pub(super) struct Submission {
    /// The rows that `whole` belongs on.
    pub key: RowKey,
    pub correlation: u64,
    pub thread: u32,
    pub call: Span,
    pub site: Option<SiteId>,
    pub timer: Timer,
    pub whole: UnplacedSlice,
    /// When the work ran on each of its streams, as measured. Empty only for foreign work.
    pub ran: SmallVec<[(Point, Span); 1]>,
    /// The nodes of an envelope, the earliest first.
    pub nodes: Vec<UnplacedSlice>,
}

/// What becomes one slice: a submission as a whole, or one of its nodes.
#[derive(Clone, Copy)]
pub(super) struct UnplacedSlice {
    pub work: Work,
    pub label: u32,
    pub span: Span,
    pub bound: Option<Bound>,
    pub footprint: Footprint,
}

/// A command, with what its record says of its times.
pub(super) struct TimedCommand<'a> {
    pub command: &'a Command,
    pub timer: Timer,
    /// `None` for a record of version 1, which does not say.
    pub accuracy: Option<Accuracy>,
}

impl TimedCommand<'_> {
    /// The number of commands, if this is a graph's launch whose nodes should have times and do not.
    pub fn untimed_nodes(&self, source: &Source) -> Option<u64> {
        let lacks_nodes = source.level == Level::Fine && self.command.nodes.is_empty();
        match self.command.work {
            Work::Graph(commands @ 1..) if lacks_nodes => Some(commands),
            _ => None,
        }
    }
}

impl Submission {
    pub fn of_command(
        timed: &TimedCommand<'_>,
        correlation: u64,
        source: &Source,
        streams: &mut Streams,
        labels: &mut Labels,
    ) -> Checked<Self> {
        let command = timed.command;
        let mut ran = SmallVec::new();
        for &(place, interval) in &command.ran {
            ran.push((streams.point(source, place)?, source.device_span(interval)));
        }
        let span = ran.iter().map(|&(_, span)| span).reduce(Span::hull).ok_or(InvalidRecord)?;
        let (first_place, _) = command.ran[0];
        let key = row_key(timed, source.track_in_file(first_place.track)?);

        let call = source.call_span(command.call);
        let label = match timed.untimed_nodes(source) {
            Some(commands) => labels.for_whole_graph(commands),
            None => source.label(labels, command.work, key.track.queue),
        };
        let whole = UnplacedSlice {
            work: command.work,
            label,
            span,
            bound: bound_of_command(timed, span, call),
            footprint: source.footprint(first_place.track.device, command.work),
        };

        let mut nodes = Vec::with_capacity(command.nodes.len());
        for &(work, interval) in &command.nodes {
            nodes.push(UnplacedSlice {
                work,
                label: source.label(labels, work, key.track.queue),
                span: source.device_span(interval),
                bound: bound_of_node(work, whole.bound),
                footprint: source.footprint(first_place.track.device, work),
            });
        }
        nodes.sort_by_key(|node| node.span);

        let thread = command.call.thread;
        Ok(Self {
            key,
            correlation,
            thread,
            call,
            site: None,
            timer: timed.timer,
            whole,
            ran,
            nodes,
        })
    }

    pub fn of_foreign(foreign: &Foreign, source: &Source, labels: &mut Labels) -> Checked<Self> {
        let no_queue = Track { device: foreign.device, ..Track::default() };
        let track = source.track_in_file(foreign.track.unwrap_or(no_queue))?;
        let span = source.device_span(foreign.ran);
        let label = source.label(labels, foreign.work, track.queue);
        Ok(Self {
            key: RowKey { track, origin: Origin::Foreign(foreign.stream), role: Role::Command },
            correlation: 0,
            thread: 0,
            call: Span::instant(span.start),
            site: None,
            timer: Timer::Activity,
            whole: UnplacedSlice {
                work: foreign.work,
                label,
                span,
                bound: None,
                footprint: source.footprint(foreign.device, foreign.work),
            },
            ran: SmallVec::new(),
            nodes: Vec::new(),
        })
    }
}

/// The rows that a command's own slice belongs on.
fn row_key(timed: &TimedCommand<'_>, track: Track) -> RowKey {
    let of_adapter = |track, role| RowKey { track, origin: Origin::Adapter, role };
    match timed.command.work {
        Work::Native if timed.timer == Timer::Activity => {
            RowKey { track, origin: Origin::Native, role: Role::Envelope }
        }
        _ if !timed.command.nodes.is_empty() => of_adapter(track, Role::Envelope),
        Work::Graph(_) => of_adapter(track, Role::Graph),
        // A batch belongs to its whole queue, so all batches are drawn on the queue's stream 0.
        Work::Batch(_) => of_adapter(Track { lane: 0, ..track }, Role::Command),
        _ => of_adapter(track, Role::Command),
    }
}

fn bound_of_command(timed: &TimedCommand<'_>, span: Span, call: Span) -> Option<Bound> {
    let work = timed.command.work;
    match (work, timed.accuracy) {
        (Work::Batch(_), _) => Some(Bound::Batch),
        (Work::HostTask, _) => Some(Bound::HostTime),
        // The application's function runs between a native command's markers.
        (Work::Native, _) if timed.timer != Timer::Activity => Some(Bound::HostTime),
        (_, Some(accuracy)) => Bound::of_accuracy(accuracy),
        // The driver stages pageable memory inside the call, and the end marker is recorded later.
        (_, None) if work.is_pageable() && lies_mostly_in(span, call) => Some(Bound::HostTime),
        (_, None) => None,
    }
}

/// A node's markers are nodes of the graph too, so the submitting thread cannot delay them. Other
/// work on the device can.
fn bound_of_node(work: Work, bound_of_whole: Option<Bound>) -> Option<Bound> {
    match (work, bound_of_whole) {
        (Work::HostTask, _) => Some(Bound::HostTime),
        (_, Some(Bound::Contended)) => Some(Bound::Contended),
        _ => None,
    }
}

fn lies_mostly_in(span: Span, other: Span) -> bool {
    span.overlap(other).is_some_and(|common| common.length() > span.length() / 2)
}
