//! Puts the work of a file that has activity records back into the order in which it ran.
//!
//! With one timer, a stream's commands are written in their order. With activity records, prefetches
//! and host tasks are still timed by markers, and the two timers deliver tens of milliseconds apart.
//! The layout would take a slice that comes late for concurrent work, and open another row for it.
//!
//! The two timers also differ by a few microseconds. A record's duration is exact, so where a slice
//! of each kind overlap by that little, the one that markers timed gives way.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;

use super::layout::RowKey;
use super::submission::Submission;
use super::{Origin, Role};
use crate::Timer;

/// The most slices that are held back. The tracer has no more commands than this in flight.
const MAX_HELD_SLICES: usize = 1 << 16;
/// The most nanoseconds by which an activity record's time differs from a marker's or the host's.
pub(crate) const MAX_TIMER_SKEW_NS: u64 = 5000;

/// A sliding window in which submissions are sorted.
#[derive(Default)]
pub(super) struct Reorder {
    held: Window,
    /// The slices of the held submissions, nodes included.
    held_slices: usize,
    /// How many submissions have been pushed.
    arrivals: u64,
    tails: FxHashMap<RowKey, Tail>,
    /// How many slices were trimmed.
    pub corrections: u64,
}

/// The latest commands of one stream that have left the window.
#[derive(Default)]
struct Tail {
    /// When the latest command that an activity record timed ended.
    recorded_end: u64,
    /// The latest command, if markers timed it. It waits for the start of the next to be known.
    marked: Option<Box<Submission>>,
}

impl Reorder {
    /// Takes a submission, and gives `release` those that leave the window for it.
    pub fn push(&mut self, submission: Submission, release: &mut impl FnMut(&Submission)) {
        self.arrivals += 1;
        self.held_slices += 1 + submission.nodes.len();
        self.held.push(Held {
            middle: submission.whole.span.middle(),
            arrival: self.arrivals,
            submission: Box::new(submission),
        });
        self.release_down_to(MAX_HELD_SLICES, release);
    }

    /// Gives `release` all that is held.
    pub fn finish(&mut self, release: &mut impl FnMut(&Submission)) {
        self.release_down_to(0, release);
        let tails = self.tails.drain();
        let mut waiting: Vec<_> = tails.filter_map(|(_, tail)| tail.marked).collect();
        waiting.sort_by_key(|submission| submission.correlation);
        for submission in waiting {
            release(&submission);
        }
    }

    fn release_down_to(&mut self, slices: usize, release: &mut impl FnMut(&Submission)) {
        while self.held_slices > slices
            && let Some(Held { submission, .. }) = self.held.pop()
        {
            self.held_slices -= 1 + submission.nodes.len();
            match submission.key {
                RowKey { origin: Origin::Adapter, role: Role::Command, .. } => {
                    self.fit_into_stream(submission, release);
                }
                _ => release(&submission),
            }
        }
    }

    /// Releases a stream's next command, trimming the commands that markers timed.
    fn fit_into_stream(
        &mut self,
        mut next: Box<Submission>,
        release: &mut impl FnMut(&Submission),
    ) {
        let is_skew = |end: u64, start: u64| start < end && end - start <= MAX_TIMER_SKEW_NS;
        let is_recorded = next.timer == Timer::Activity;
        let tail = self.tails.entry(next.key).or_default();

        if let Some(mut previous) = tail.marked.take() {
            let span = &mut previous.whole.span;
            if is_recorded && is_skew(span.end, next.whole.span.start) {
                span.end = next.whole.span.start.max(span.start);
                self.corrections += 1;
            }
            release(&previous);
        }

        let span = &mut next.whole.span;
        if is_recorded {
            tail.recorded_end = span.end;
            release(&next);
            return;
        }
        if is_skew(tail.recorded_end, span.start) {
            span.start = tail.recorded_end;
            span.end = span.end.max(span.start);
            self.corrections += 1;
        }
        tail.marked = Some(next);
    }
}

/// A priority queue for submissions of which most come in order. Those need no sifting through a heap.
#[derive(Default)]
struct Window {
    in_order: VecDeque<Held>,
    late: BinaryHeap<Held>,
}

impl Window {
    fn push(&mut self, held: Held) {
        if self.in_order.back().is_none_or(|last| last.middle <= held.middle) {
            self.in_order.push_back(held);
        } else {
            self.late.push(held);
        }
    }

    /// Takes the earliest submission.
    fn pop(&mut self) -> Option<Held> {
        if self.late.peek() > self.in_order.front() {
            self.late.pop()
        } else {
            self.in_order.pop_front()
        }
    }
}

/// A submission in the window. The earliest is the greatest, which a [`BinaryHeap`] gives first.
struct Held {
    /// The middle of the submission's span. Unlike the starts, the middles of a short slice and its
    /// long neighbour stay in order if the timers differ.
    middle: u64,
    arrival: u64,
    submission: Box<Submission>,
}

impl Ord for Held {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.middle, other.arrival).cmp(&(self.middle, self.arrival))
    }
}

impl PartialOrd for Held {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        self.arrival == other.arrival
    }
}

impl Eq for Held {}
