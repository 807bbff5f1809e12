//! The figures of the slices that have one label.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sum;
use crate::read::{Label, Role, Slice, bandwidth};
use crate::record::Work;

/// A line of one of the report's tables.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// What the slices are called.
    pub name: String,
    /// A kernel's name in its image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// How many there are.
    pub count: u64,
    /// The commands in them, if they are batches or graphs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<u64>,
    /// The time that they executed.
    pub total_ns: u64,
    /// Their part of that of all slices, from 0 to 1. A graph whose nodes are counted has none.
    pub share: Option<f64>,
    /// The mean of their durations.
    pub mean_ns: u64,
    /// The median. Of an even count it is the lower.
    pub median_ns: u64,
    /// The least that 95% do not exceed.
    pub p95_ns: u64,
    /// The least.
    pub min_ns: u64,
    /// The most.
    pub max_ns: u64,
    /// The sum of the times from the return of each one's call to its start.
    pub queued_ns: u64,
    /// The time in those calls. That of a graph is not counted for its nodes.
    pub launch_ns: u64,
    /// The bytes that transfers moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// Those over the total time, if there is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    /// The same for each power of two of their sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Size>,
}

/// Transfers of about one size.
#[derive(Clone, Debug, Serialize)]
pub struct Size {
    /// How many there are.
    pub count: u64,
    /// Their mean size.
    pub mean_bytes: u64,
    /// Their bytes over their time, if there is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
}

#[derive(Default)]
pub struct Tally {
    durations: Vec<u64>,
    /// Their sum, without those of envelopes.
    pub work: u64,
    /// The same for each rank.
    pub by_rank: Vec<(u32, u64)>,
    pub billed: u64,
    queued: u64,
    launch: u64,
    commands: Option<u64>,
    /// The count, bytes and time of each power of two.
    sizes: BTreeMap<Option<u32>, [u64; 3]>,
}

/// Adds to a rank's sum. Ranks come in order.
pub fn add_for(sums: &mut Vec<(u32, u64)>, rank: Option<u32>, nanos: u64) {
    match (sums.last_mut(), rank) {
        (Some((last, total)), Some(rank)) if *last == rank => *total = total.saturating_add(nanos),
        _ => sums.extend(rank.map(|rank| (rank, nanos))),
    }
}

impl Tally {
    pub fn add(&mut self, slice: &Slice<'_>, rank: Option<u32>) {
        let (length, role) = (slice.span.length(), slice.row.role);
        self.durations.push(length);
        self.queued = sum([self.queued, slice.queued()]);
        if role != Role::Node {
            self.launch = sum([self.launch, slice.call.length()]);
        }
        if role != Role::Envelope {
            self.work = sum([self.work, length]);
            add_for(&mut self.by_rank, rank, length);
        }
        if let Work::Batch(count) | Work::Graph(count) = slice.work {
            self.commands = Some(sum([self.commands.unwrap_or(0), count]));
        }
        if let Some(bytes) = slice.work.bytes() {
            let sums = self.sizes.entry(bytes.checked_ilog2()).or_default();
            *sums = [sums[0] + 1, sum([sums[1], bytes]), sum([sums[2], length])];
        }
    }

    pub fn bill(&mut self, nanos: u64) {
        self.billed = sum([self.billed, nanos]);
    }

    /// There is none without slices. `busy` is the `work` of all tallies.
    pub fn line(mut self, label: &Label, busy: u64) -> Option<Line> {
        let (count, total_ns) = (self.durations.len(), sum(self.durations.iter().copied()));
        let (&min_ns, &max_ns) = self.durations.iter().min().zip(self.durations.iter().max())?;
        let [median_ns, p95_ns] = [50, 95].map(|percent| {
            *self.durations.select_nth_unstable((count * percent).div_ceil(100) - 1).1
        });
        let bytes = (!self.sizes.is_empty()).then(|| sum(self.sizes.values().map(|it| it[1])));
        let size = |[count, bytes, nanos]: [u64; 3]| Size {
            count,
            mean_bytes: bytes / count,
            gb_per_s: bandwidth(bytes, nanos),
        };
        Some(Line {
            name: label.name.clone(),
            symbol: label.symbol.clone(),
            count: count as u64,
            commands: self.commands,
            total_ns,
            share: (self.work > 0).then(|| self.work as f64 / busy as f64),
            mean_ns: total_ns / count as u64,
            median_ns,
            p95_ns,
            min_ns,
            max_ns,
            queued_ns: self.queued,
            launch_ns: self.launch,
            bytes,
            gb_per_s: bytes.and_then(|bytes| bandwidth(bytes, total_ns)),
            sizes: self.sizes.into_values().map(size).collect(),
        })
    }
}
