//! What the reader hands to its consumers: slices, dependencies and waits, on the run's time axis.

use super::Row;
use crate::record::{WaitKind, Work};

/// A stretch of time, in nanoseconds on the run's axis.
///
/// The reader keeps the times of a file below 2^62, so that their sums and differences fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// When the span begins.
    pub start: u64,
    /// When the span ends, which is never before `start`.
    pub end: u64,
}

impl Span {
    /// The nanoseconds from the start to the end.
    pub fn length(self) -> u64 {
        self.end - self.start
    }

    /// The span of no length at a time.
    pub(crate) fn instant(time: u64) -> Self {
        Self { start: time, end: time }
    }

    /// The time half way from the start to the end.
    pub(crate) fn middle(self) -> u64 {
        self.start.midpoint(self.end)
    }

    /// The span itself, or for an instant the nanosecond that begins then. The result
    /// [overlaps](Self::overlap) the spans that it lies in, which an instant does not.
    pub(crate) fn at_least_a_nanosecond(self) -> Self {
        Self { end: self.end.max(self.start + 1), ..self }
    }

    /// Widens `extent` so that it contains this span. An `extent` of `None` becomes this span.
    pub(crate) fn include_in(self, extent: &mut Option<Self>) {
        *extent = Some(extent.map_or(self, |extent| extent.hull(self)));
    }

    /// The shortest span that contains both `self` and `other`.
    pub(crate) fn hull(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The time that `self` and `other` have in common, if that is more than an instant.
    pub(crate) fn overlap(self, other: Self) -> Option<Self> {
        let start = self.start.max(other.start);
        let end = self.end.min(other.end);
        (start < end).then_some(Self { start, end })
    }
}

/// A place in the order of a stream, as `(stream, sequence number)`.
///
/// The reader numbers a file's streams from 0, in the order in which it meets them.
pub type Point = (u32, u64);

/// One piece of work on a device.
///
/// A slice starts no earlier than its call, and overlaps no other slice of its row.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    /// When the work ran.
    pub span: Span,
    /// What the work was.
    pub work: Work,
    /// The index of the slice's label in [`Labels::all`](super::Labels::all).
    pub label: u32,
    /// The row of the timeline that the slice is drawn on.
    pub row: &'a Row,
    /// The number, from 1, of the call that submitted the work. A graph's nodes share the number
    /// of the graph's launch.
    pub correlation: u64,
    /// The thread that submitted the work.
    pub thread: u32,
    /// When that thread was in the submitting call.
    pub call: Span,
    /// When the work ran on each of its streams. Empty for an envelope, whose nodes have its
    /// time, and for foreign work, which has no place in a queue's order.
    pub ran: &'a [(Point, Span)],
}

impl Slice<'_> {
    /// The nanoseconds from the return of the submitting call to the start of the work.
    pub fn queued(&self) -> u64 {
        self.span.start.saturating_sub(self.call.end)
    }

    /// The bandwidth in GB/s, if the work is a copy or a fill and its duration is not zero.
    ///
    /// A prefetch has none: it moves only those of its bytes that are not in place already.
    pub fn bandwidth(&self) -> Option<f64> {
        if matches!(self.work, Work::Prefetch(..)) {
            return None;
        }
        bandwidth(self.work.bytes()?, self.span.length())
    }
}

/// Bytes per nanosecond, which equals GB/s. A duration of zero has no bandwidth.
pub(crate) fn bandwidth(bytes: u64, nanos: u64) -> Option<f64> {
    if nanos == 0 {
        return None;
    }
    Some(bytes as f64 / nanos as f64)
}

/// What [`File::walk`](super::File::walk) hands over. Items do not come in the order of time.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// Work on a device.
    Slice(Slice<'a>),
    /// `Edge(waiter, awaited, done)`: the point `waiter` waited for the point `awaited` of another
    /// stream. At the time `done`, the host saw that `waiter` was done.
    Edge(Point, Point, u64),
    /// `Wait(thread, span, kind, awaited)`: a host thread was blocked during `span`, until the
    /// streams had reached the `awaited` points.
    Wait(u32, Span, WaitKind, &'a [Point]),
}
