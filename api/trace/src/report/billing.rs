//! Bills the time that threads were blocked to the work that they were waiting for.
//!
//! 1. A wait is *for* its points, for all that comes before those on their streams, and for
//!    whatever that work waited for, however indirectly. It is also for the foreign work on those
//!    streams, and a wait for a device is for all of the device's foreign work.
//! 2. Each instant of the wait is shared equally among the awaited slices that were running then.
//! 3. An instant at which none of them was running is billed to nothing, and stays unexplained.
//!
//! Billing whatever ran on the device during the wait would be simpler, but would blame work that
//! the thread never waited for, such as another queue's.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::history::{Dependency, Execution, History, HostWait, Stream};
use crate::read::{FullSummary, MAX_TIMER_SKEW_NS, Point, Span};
use crate::record::{Track, WaitKind};

/// Calls `bill` with a label and nanoseconds, for all blocked time that some slice explains.
pub(super) fn bill_waits(
    history: &mut History,
    summary: &FullSummary,
    mut bill: impl FnMut(u32, u64),
) {
    for_each_share(history, summary, |share| bill(share.label, share.nanos()));
}

/// One slice's part of a time in which a thread waited for the same running slices.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub span: Span,
    pub label: u32,
    /// The number of slices that share `span`.
    pub sharers: u32,
    /// The slice's place among those, from 0.
    pub position: u32,
}

impl Share {
    /// The first few sharers get one nanosecond more if the time does not divide evenly, so that the
    /// parts add up exactly.
    fn nanos(self) -> u64 {
        let (nanos, sharers) = (self.span.length(), u64::from(self.sharers));
        nanos / sharers + u64::from(u64::from(self.position) < nanos % sharers)
    }
}

/// Calls `bill` with each share of each wait. First cuts the foreign work in `history` to the time
/// that a filter has chosen, and leaves it so.
pub(super) fn for_each_share(
    history: &mut History,
    summary: &FullSummary,
    mut bill: impl FnMut(Share),
) {
    history.cut_foreign_work(summary);
    // A wait can name a stream on which nothing was traced.
    history.streams.resize_with(summary.streams.len(), Stream::default);
    for stream in &mut history.streams {
        stream.executions.sort_unstable_by_key(|execution| (execution.number, execution.span.end));
        stream.dependencies.sort_unstable();
    }

    let foreign = ForeignWork::new(history, summary);
    let mut search = Search::new(history.streams.len());
    let mut overlaps = Vec::new();
    history.waits.for_each(|wait, awaited| {
        search.find_overlaps(&history.streams, wait.span, awaited, &mut overlaps);
        foreign.find_overlaps(wait, &search, &mut overlaps);
        share_equally(&mut overlaps, &mut bill);
    });
}

/// The part of a wait in which one awaited slice was running. Overlaps sort by their starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Overlap {
    span: Span,
    label: u32,
}

impl Overlap {
    fn of(execution: &Execution, wait: Span) -> Option<Self> {
        Some(Self { span: execution.span.overlap(wait)?, label: execution.label })
    }
}

/// A search through the streams for the slices that a wait is for. One `Search` serves all waits,
/// so that its collections are allocated once.
struct Search {
    /// The points that the current wait is for, and that are not visited yet.
    pending: Vec<Point>,
    /// For each stream, how far the latest search that reached it has come.
    cursors: Vec<Cursor>,
    /// The numbers of the streams that the search for the current wait has reached.
    reached: Vec<u32>,
}

/// The first entries of a stream's two lists that a search has not dealt with. A cursor only moves
/// forward, so each entry is visited once, however many points lead to its stream.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// Whether the search for the current wait has reached the stream.
    is_reached: bool,
    execution: usize,
    dependency: usize,
    /// The highest number on the stream that the wait is for.
    last_awaited: u64,
}

impl Cursor {
    /// Skips all that was over before the wait began, since none of that can overlap the wait.
    fn move_to_start_of(&mut self, wait: Span, stream: &Stream) {
        let has_ended = |execution: &Execution| execution.span.end <= wait.start;
        let is_done = |dependency: &Dependency| dependency.done < wait.start;
        *self = Self {
            is_reached: true,
            execution: partition_point_near(&stream.executions, self.execution, has_ended),
            dependency: partition_point_near(&stream.dependencies, self.dependency, is_done),
            last_awaited: 0,
        };
    }
}

/// Like [`slice::partition_point`], but looks around `guess` first. Waits come nearly in the order of
/// time, and a binary search through millions of executions would miss the cache for each.
fn partition_point_near<T>(items: &[T], guess: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let (mut start, mut end) = (guess, guess);
    let mut step = 1;
    while start > 0 && !is_before(&items[start - 1]) {
        (start, end) = (start.saturating_sub(step), start - 1);
        step *= 2;
    }
    while end < items.len() && is_before(&items[end]) {
        (start, end) = (end + 1, items.len().min(end + step));
        step *= 2;
    }
    start + items[start..end].partition_point(is_before)
}

impl Search {
    fn new(stream_count: usize) -> Self {
        let cursors = vec![Cursor::default(); stream_count];
        Self { pending: Vec::new(), cursors, reached: Vec::new() }
    }

    /// Appends to `overlaps` the part that each awaited slice has in common with a wait.
    fn find_overlaps(
        &mut self,
        streams: &[Stream],
        wait: Span,
        awaited: &[Point],
        overlaps: &mut Vec<Overlap>,
    ) {
        for number in self.reached.drain(..) {
            self.cursors[number as usize].is_reached = false;
        }
        self.pending.extend_from_slice(awaited);

        while let Some((stream_number, last_awaited)) = self.pending.pop() {
            let stream = &streams[stream_number as usize];
            let cursor = &mut self.cursors[stream_number as usize];
            if !cursor.is_reached {
                cursor.move_to_start_of(wait, stream);
                self.reached.push(stream_number);
            }
            cursor.last_awaited = cursor.last_awaited.max(last_awaited);

            while let Some(execution) = stream.executions.get(cursor.execution)
                && execution.number <= last_awaited
                && execution.span.start < wait.end
            {
                if !came_after(execution, wait) {
                    overlaps.extend(Overlap::of(execution, wait));
                }
                cursor.execution += 1;
            }

            while let Some(dependency) = stream.dependencies.get(cursor.dependency)
                && dependency.number <= last_awaited
            {
                if !is_of_later_command(dependency, stream, streams, wait) {
                    self.pending.push(dependency.awaited);
                }
                cursor.dependency += 1;
            }
        }
    }
}

/// Whether work was submitted after a wait began. The wait is not for it, even if it has a number
/// that the wait names.
fn came_after(execution: &Execution, wait: Span) -> bool {
    execution.submitted > wait.start + MAX_TIMER_SKEW_NS
}

/// Whether a dependency of `stream` belongs to a command that was submitted after a wait began.
///
/// The number cannot tell if commands from before and after the wait share it. The times can: had
/// the wait been held up by the dependency, that would have ended before the stream's last awaited
/// command began, or else between the end of that command and the end of the wait.
fn is_of_later_command(
    dependency: &Dependency,
    stream: &Stream,
    streams: &[Stream],
    wait: Span,
) -> bool {
    let up_to_waiter = executions_up_to(stream, dependency.number);
    if !up_to_waiter.last().is_some_and(|last| came_after(last, wait)) {
        return false;
    }
    let (other_stream, other_number) = dependency.awaited;
    let Some(other) = executions_up_to(&streams[other_stream as usize], other_number).last() else {
        return false;
    };

    let awaited_count = up_to_waiter.partition_point(|execution| !came_after(execution, wait));
    let ended_during_last_awaited = up_to_waiter[..awaited_count].last().is_some_and(|last| {
        (last.span.start + MAX_TIMER_SKEW_NS..last.span.end).contains(&other.span.end)
    });
    ended_during_last_awaited || other.span.end > wait.end + MAX_TIMER_SKEW_NS
}

/// The executions of a stream that have `number` or a lower one.
fn executions_up_to(stream: &Stream, number: u64) -> &[Execution] {
    let count = stream.executions.partition_point(|execution| execution.number <= number);
    &stream.executions[..count]
}

/// A process's foreign work, as the executions of each of its rows.
///
/// Foreign work has no number on its stream. A wait is taken to be for what ended before the wait
/// did, and before the first of the stream's commands that the wait is not for.
struct ForeignWork<'a> {
    streams: &'a [Stream],
    /// The track of each of `streams`.
    tracks: &'a [Track],
    by_track: FxHashMap<Track, Vec<&'a [Execution]>>,
}

impl<'a> ForeignWork<'a> {
    fn new(history: &'a History, summary: &'a FullSummary) -> Self {
        let mut by_track = FxHashMap::<_, Vec<&[Execution]>>::default();
        for (&row, executions) in &history.foreign {
            by_track.entry(summary.rows[row as usize].track).or_default().push(executions);
        }
        Self { streams: &history.streams, tracks: &summary.streams, by_track }
    }

    /// Appends the part that each awaited piece of foreign work has in common with a wait. `search`
    /// has found the streams that the wait is for.
    fn find_overlaps(&self, wait: HostWait, search: &Search, overlaps: &mut Vec<Overlap>) {
        let mut add = |rows: &[&[Execution]], latest_end: u64| {
            for row in rows {
                let first = row.partition_point(|execution| execution.span.end <= wait.span.start);
                let awaited = row[first..]
                    .iter()
                    .take_while(|execution| execution.span.end <= latest_end + MAX_TIMER_SKEW_NS);
                overlaps.extend(awaited.filter_map(|execution| Overlap::of(execution, wait.span)));
            }
        };

        if wait.kind == WaitKind::Device {
            for (track, rows) in &self.by_track {
                if self.may_be_for_device(search, track.device) {
                    add(rows, wait.span.end);
                }
            }
            return;
        }
        for &number in &search.reached {
            let Some(rows) = self.by_track.get(&self.tracks[number as usize]) else {
                continue;
            };
            let stream = &self.streams[number as usize];
            let awaited_count =
                executions_up_to(stream, search.cursors[number as usize].last_awaited).len();
            let next_start = stream.executions.get(awaited_count).map(|next| next.span.start);
            add(rows, wait.span.end.min(next_start.unwrap_or(u64::MAX)));
        }
    }

    /// A wait for a device names it only by its streams. If it names none, it may be for any device.
    fn may_be_for_device(&self, search: &Search, device: u32) -> bool {
        let mut streams = search.reached.iter();
        streams.len() == 0 || streams.any(|&number| self.tracks[number as usize].device == device)
    }
}

/// Bills each instant in equal parts to the overlaps that cover it, and empties `upcoming`.
///
/// The function sweeps through time, from each start or end of an overlap to the next. Between two
/// such moments the set of running overlaps does not change.
fn share_equally(upcoming: &mut Vec<Overlap>, bill: &mut impl FnMut(Share)) {
    // The earliest overlap goes last, where it can be popped.
    upcoming.sort_unstable_by(|left, right| right.cmp(left));
    let mut running = SmallVec::<[Overlap; 8]>::new();
    let mut now = 0;

    loop {
        let ends = running.iter().map(|overlap| overlap.span.end);
        let next_start = upcoming.last().map(|overlap| overlap.span.start);
        let Some(next_change) = ends.chain(next_start).min() else {
            return;
        };
        let span = Span { start: now, end: next_change };
        for (position, overlap) in (0..).zip(&running) {
            bill(Share { span, label: overlap.label, sharers: running.len() as u32, position });
        }
        now = next_change;

        running.retain(|overlap| overlap.span.end > now);
        while let Some(overlap) = upcoming.pop_if(|overlap| overlap.span.start == now) {
            running.push(overlap);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_near_any_guess_finds_the_partition_point() {
        let items = Vec::from_iter(0..20);
        for point in 0..=items.len() {
            for guess in 0..=items.len() {
                assert_eq!(partition_point_near(&items, guess, |&item| item < point), point);
            }
        }
    }
}
