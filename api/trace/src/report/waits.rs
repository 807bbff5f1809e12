//! Bills the time that threads were blocked to the work that they were waiting for.
//!
//! A wait is *for* all that comes before its points on their streams, and for whatever that waited
//! for, however indirectly. Each instant of the wait is shared equally among those of these slices
//! that were running then. An instant at which none was stays unexplained.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::read::{Point, Span};

/// A slice on one stream.
#[derive(Clone, Copy)]
pub struct Ran {
    pub span: Span,
    pub number: u64,
    pub label: u32,
    pub is_kernel: bool,
}

#[derive(Default)]
struct Stream {
    device: u32,
    ran: Vec<Ran>,
    /// The number that waited, when it was seen done, and what it waited for.
    edges: Vec<(u64, u64, Point)>,
}

/// One of the points of a wait.
struct Target {
    span: Span,
    stream: u32,
    number: u64,
    is_last: bool,
}

/// The slices, dependencies and waits of one process.
#[derive(Default)]
pub struct Ledger {
    streams: Vec<Stream>,
    targets: Vec<Target>,
    /// All blocked time.
    pub blocked: u64,
}

impl Ledger {
    fn stream(&mut self, id: u32) -> &mut Stream {
        self.streams.resize_with(self.streams.len().max(id as usize + 1), Stream::default);
        &mut self.streams[id as usize]
    }

    pub fn add_slice(&mut self, stream: u32, device: u32, ran: Ran) {
        let stream = self.stream(stream);
        stream.device = device;
        stream.ran.push(ran);
    }

    pub fn add_edge(&mut self, (stream, number): Point, after: Point, done: u64) {
        self.stream(stream).edges.push((number, done, after));
    }

    pub fn add_wait(&mut self, span: Span, after: &[Point]) {
        self.blocked = self.blocked.saturating_add(span.length());
        let target = |(index, &(stream, number))| Target {
            span,
            stream,
            number,
            is_last: index + 1 == after.len(),
        };
        self.targets.extend(after.iter().enumerate().map(target));
    }

    /// Calls `bill` with a label and nanoseconds, for all that is explained.
    pub fn attribute(&mut self, mut bill: impl FnMut(u32, u64)) {
        for stream in &mut self.streams {
            stream.ran.sort_unstable_by_key(|it| (it.number, it.span.end));
            stream.edges.sort_unstable();
        }
        let (mut reached, mut todo, mut running) = (FxHashMap::default(), Vec::new(), Vec::new());
        for wait in std::mem::take(&mut self.targets).split_inclusive(|it| it.is_last) {
            let span = wait[0].span;
            todo.extend(wait.iter().map(|it| (it.stream, it.number)));
            while let Some((id, number)) = todo.pop() {
                let Some(Stream { ran, edges, .. }) = self.streams.get(id as usize) else {
                    continue;
                };
                // Each is how much of its list is dealt with. What was over before the wait is.
                let (slices, links) = reached.entry(id).or_insert_with(|| {
                    (
                        ran.partition_point(|it| it.span.end <= span.start),
                        edges.partition_point(|it| it.1 < span.start),
                    )
                });
                for it in ran[*slices..]
                    .iter()
                    .take_while(|it| it.number <= number && it.span.start < span.end)
                {
                    let (start, end) = (it.span.start.max(span.start), it.span.end.min(span.end));
                    running.extend((start < end).then_some((start, end, it.label)));
                    *slices += 1;
                }
                for &(.., after) in edges[*links..].iter().take_while(|it| it.0 <= number) {
                    todo.push(after);
                    *links += 1;
                }
            }
            share_out(&mut running, &mut bill);
            reached.clear();
        }
    }

    /// For each device: from its first slice to its last, the time in which any slice ran, and that
    /// in which a kernel did.
    pub fn occupancy(mut self, devices: usize) -> Vec<(Span, u64, u64)> {
        self.streams.iter_mut().for_each(|it| it.ran.sort_unstable_by_key(|it| it.span));
        let next = |id: usize, index: usize| {
            Some(Reverse((self.streams[id].ran.get(index)?.span, id, index)))
        };
        let mut heads = BinaryHeap::from_iter((0..self.streams.len()).filter_map(|id| next(id, 0)));
        let mut all = vec![(None, [Cover::default(); 2]); devices];
        while let Some(Reverse((span, id, index))) = heads.pop() {
            let (first, covers) = &mut all[self.streams[id].device as usize];
            first.get_or_insert(span.start);
            covers[..1 + usize::from(self.streams[id].ran[index].is_kernel)]
                .iter_mut()
                .for_each(|it| it.add(span));
            heads.extend(next(id, index + 1));
        }
        let sum = |(first, [any, kernels]): (Option<u64>, [Cover; 2])| {
            (Span { start: first.unwrap_or(0), end: any.end }, any.length, kernels.length)
        };
        all.into_iter().map(sum).collect()
    }
}

/// The union of spans that come in the order of their starts.
#[derive(Clone, Copy, Default)]
struct Cover {
    length: u64,
    end: u64,
}

impl Cover {
    fn add(&mut self, span: Span) {
        self.length += span.end.saturating_sub(span.start.max(self.end));
        self.end = self.end.max(span.end);
    }
}

/// Empties a list of starts, ends and labels. Nanoseconds that do not divide go to the first.
fn share_out(waiting: &mut Vec<(u64, u64, u32)>, bill: &mut impl FnMut(u32, u64)) {
    waiting.sort_unstable_by(|a, b| b.cmp(a));
    let (mut running, mut now) = (smallvec::SmallVec::<[(u64, u32); 8]>::new(), 0);
    loop {
        let changes = running.iter().map(|it| it.0).chain(waiting.last().map(|it| it.0));
        let Some(next) = changes.min() else { return };
        let (count, length) = (running.len() as u64, next - std::mem::replace(&mut now, next));
        for (&(_, label), index) in running.iter().zip(0..) {
            bill(label, length / count + u64::from(index < length % count));
        }
        running.retain(|it| it.0 > now);
        while let Some((_, end, label)) = waiting.pop_if(|it| it.0 == now) {
            running.push((end, label));
        }
    }
}
