//! Gives each slice a row on which it overlaps no other.

use rustc_hash::FxHashMap;

use super::Span;
use crate::record::Track;

/// An overlap of up to this many nanoseconds is the clock's error. A longer one is concurrency.
const JITTER: u64 = 1000;
/// Only so many of a stream's rows are tried, the first and the newest.
const TRIED: usize = 128;

/// What the slices of a row are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    /// Commands or batches.
    Command,
    /// Launches of graphs, with no nodes to say more.
    Graph,
    /// Launches of graphs whose nodes are slices too. They are not work of their own.
    Envelope,
    /// Those nodes.
    Node,
}

/// A line of a timeline.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its number in the file, from 0.
    pub id: u32,
    /// The stream. The device's number is the file's own.
    pub track: Track,
    /// What its slices are.
    pub role: Role,
    /// Which of the rows for those it is. Concurrent slices need more than one.
    pub level: u32,
    /// The end of its last slice.
    end: u64,
}

impl Row {
    /// Such as `queue 1 stream 0 nodes`.
    pub fn title(&self) -> String {
        let Track { queue, lane, .. } = self.track;
        let stream = if queue == 0 {
            format!("no queue, thread {lane}")
        } else {
            format!("queue {queue} stream {lane}")
        };
        let role = match self.role {
            Role::Command => "",
            Role::Graph | Role::Envelope => " graphs",
            Role::Node => " nodes",
        };
        let level = if self.level == 0 { String::new() } else { format!(" ({})", self.level + 1) };
        format!("{stream}{role}{level}")
    }

    /// Puts rows in the order in which they are shown.
    pub fn order(&self) -> impl Ord + use<> {
        (self.track.device, self.track.queue, self.track.lane, self.role, self.level)
    }
}

#[derive(Default)]
pub(super) struct Layout {
    pub rows: Vec<Row>,
    by_track: FxHashMap<(Track, Role), Vec<u32>>,
    pub corrections: u64,
}

impl Layout {
    /// Finds a row, and moves the span to no earlier than `earliest` and the row's last slice.
    pub fn place(&mut self, track: Track, role: Role, span: &mut Span, earliest: u64) -> usize {
        let (measured, early) = (*span, earliest.saturating_sub(span.start));
        *span = Span { start: span.start + early, end: span.end + early };
        let (own, rows) = (self.by_track.entry((track, role)).or_default(), &mut self.rows);
        let tried = || own.iter().take(TRIED).chain(own.iter().skip(TRIED).rev().take(TRIED));
        let within = |overlap| tried().find(|&&id| rows[id as usize].end <= span.start + overlap);
        // Trimming, unlike shifting, passes nothing on to the next slice.
        let id = within(JITTER.min(span.length() / 2)).copied().unwrap_or_else(|| {
            let id = rows.len() as u32;
            rows.push(Row { id, track, role, level: own.len() as u32, end: 0 });
            own.push(id);
            id
        });
        let row = &mut rows[id as usize];
        span.start = span.start.max(std::mem::replace(&mut row.end, span.end));
        self.corrections += u64::from(*span != measured);
        id as usize
    }
}
