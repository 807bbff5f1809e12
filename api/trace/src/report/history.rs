//! Keeps all that one process's streams and threads did, for the analyses that need it in order.
//!
//! A file is not in the order of time: a wait can be written before the work that it waited for.
//! So billing and busy times are worked out only after the whole file is read.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use super::packed::{Packed, PackedSpans};
use crate::read::{Bound, FullItem, FullSlice, FullSummary, Point, SiteId, Span};
use crate::record::{WaitKind, Work};

/// The slices, dependencies and waits of one process.
#[derive(Default)]
pub(super) struct History {
    /// The streams, indexed by their numbers in a [`Point`].
    pub streams: Vec<Stream>,
    /// The foreign work, by the id of its row. The executions of a row are in the order of time.
    pub foreign: BTreeMap<u32, Vec<Execution>>,
    pub waits: HostWaits,
    /// The sum of the lengths of all waits.
    pub blocked_ns: u64,
}

/// What one stream did.
#[derive(Default)]
pub(super) struct Stream {
    pub executions: Vec<Execution>,
    pub dependencies: Vec<Dependency>,
}

/// The time that a slice took on one stream.
#[derive(Clone, Copy)]
pub(super) struct Execution {
    pub span: Span,
    /// The slice's sequence number on the stream. With activity records, a command that has no end
    /// marker shares its number with the commands after it, up to the next that has one.
    pub number: u64,
    /// When the call that submitted the work began.
    pub submitted: u64,
    pub label: u32,
    pub site: Option<SiteId>,
    pub is_kernel: bool,
    pub is_host_task: bool,
    pub bound: Option<Bound>,
}

/// A stream's wait for another stream. Dependencies sort in the order of the stream that waited.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Dependency {
    /// The sequence number of the command that waited.
    pub number: u64,
    /// When the host saw that the command that waited was done.
    pub done: u64,
    pub awaited: Point,
}

/// The waits of the host's threads.
#[derive(Default)]
pub(super) struct HostWaits {
    spans: PackedSpans,
    kinds: Vec<WaitKind>,
    /// For each wait, how many points it was for, and then each point's two numbers.
    awaited: Packed,
}

/// One wait of a thread.
#[derive(Clone, Copy)]
pub(super) struct HostWait {
    pub span: Span,
    pub kind: WaitKind,
}

impl HostWaits {
    fn push(&mut self, span: Span, kind: WaitKind, awaited: &[Point]) {
        self.spans.push(span);
        self.kinds.push(kind);
        self.awaited.push(awaited.len() as u64);
        for &(stream, number) in awaited {
            self.awaited.push(stream.into());
            self.awaited.push(number);
        }
    }

    /// Calls `visit` with each wait, and with the points that the wait was for.
    pub fn for_each(&self, mut visit: impl FnMut(HostWait, &[Point])) {
        let mut numbers = self.awaited.iter();
        let mut next_number = || numbers.next().expect("each wait has its numbers");
        let mut awaited = Vec::new();
        for (span, &kind) in self.spans.iter().zip(&self.kinds) {
            awaited.clear();
            for _ in 0..next_number() {
                awaited.push((next_number() as u32, next_number()));
            }
            visit(HostWait { span, kind }, &awaited);
        }
    }
}

/// A stream's earliest execution that a merge has not taken yet. Heads sort by their spans.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    span: Span,
    stream: usize,
    index: usize,
}

impl History {
    pub fn add(&mut self, item: &FullItem<'_>) {
        match *item {
            FullItem::Slice(ref slice) => self.add_slice(slice),
            FullItem::Edge { waiter: (stream, number), awaited, done } => {
                self.stream_mut(stream).dependencies.push(Dependency { number, done, awaited });
            }
            FullItem::Wait { span, kind, awaited, .. } => {
                self.blocked_ns = self.blocked_ns.saturating_add(span.length());
                self.waits.push(span, kind, awaited);
            }
            _ => {}
        }
    }

    fn add_slice(&mut self, slice: &FullSlice<'_>) {
        let execution = |number, span| Execution {
            span,
            number,
            submitted: slice.call.start,
            label: slice.label,
            site: slice.site,
            is_kernel: matches!(slice.work, Work::Kernel(_)),
            is_host_task: slice.work == Work::HostTask,
            bound: slice.bound,
        };
        if slice.is_foreign() {
            self.foreign.entry(slice.row.id).or_default().push(execution(0, slice.span));
        }
        for &((stream, number), span) in slice.ran {
            self.stream_mut(stream).executions.push(execution(number, span));
        }
    }

    /// Cuts foreign work to the time that a filter has chosen, as the reader does with other work.
    pub fn cut_foreign_work(&mut self, summary: &FullSummary) {
        let Some(windows) = &summary.part.windows else {
            return;
        };
        for execution in self.foreign.values_mut().flatten() {
            execution.span = execution.span.overlap(windows.bounds).unwrap_or(execution.span);
        }
    }

    /// Puts each stream's executions in the order of their starts.
    pub fn sort_by_start(&mut self) {
        let own = self.streams.iter_mut().map(|stream| &mut stream.executions);
        for executions in own.chain(self.foreign.values_mut()) {
            executions.sort_unstable_by_key(|execution| execution.span);
        }
    }

    /// The device's number and the executions of each stream, and of each row of foreign work.
    pub fn executions_by_stream(&self, summary: &FullSummary) -> Vec<(usize, &[Execution])> {
        let mut streams: Vec<(usize, &[Execution])> = Vec::new();
        for (track, stream) in summary.streams.iter().zip(&self.streams) {
            streams.push((track.device as usize, &stream.executions));
        }
        for (&row, executions) in &self.foreign {
            streams.push((summary.rows[row as usize].track.device as usize, executions));
        }
        streams
    }

    /// Calls `visit` with each execution and its device's number, in the order of their starts.
    /// [`sort_by_start`](Self::sort_by_start) has to come first.
    ///
    /// The streams are merged. Sorting all executions in one list would need as much memory again.
    pub fn for_each_by_start(
        &self,
        summary: &FullSummary,
        mut visit: impl FnMut(usize, &Execution),
    ) {
        let streams = self.executions_by_stream(summary);
        let head_at = |stream: usize, index: usize| {
            let (_, executions) = streams[stream];
            let execution = executions.get(index)?;
            Some(Reverse(Head { span: execution.span, stream, index }))
        };

        let mut heads: BinaryHeap<_> =
            (0..streams.len()).filter_map(|stream| head_at(stream, 0)).collect();
        while let Some(mut earliest) = heads.peek_mut() {
            let Reverse(Head { stream, index, .. }) = *earliest;
            let (device, executions) = streams[stream];
            visit(device, &executions[index]);
            match head_at(stream, index + 1) {
                Some(next) => *earliest = next,
                None => {
                    PeekMut::pop(earliest);
                }
            }
        }
    }

    /// The stream that has a number. The stream is added if it is new.
    fn stream_mut(&mut self, number: u32) -> &mut Stream {
        let index = number as usize;
        if index >= self.streams.len() {
            self.streams.resize_with(index + 1, Stream::default);
        }
        &mut self.streams[index]
    }
}
