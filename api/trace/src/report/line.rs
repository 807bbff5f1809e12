//! A line of the report's tables of work.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Serialize;

use super::{BilledPaging, LaunchSite, Resources};
use crate::read::Bound;

/// A [`Line`], with who submitted its slices and how far its figures can be trusted.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FullLine {
    /// The name and the figures.
    #[serde(flatten)]
    pub basic: Line,
    /// The [short name](crate::read::Labels::short_name), which all outputs use.
    pub short_name: String,
    /// Where the slices were submitted, by falling time. A slice whose site is not known is in none.
    pub sites: Vec<LaunchSite>,
    /// The page faults and migrations that the slices caused, if the trace shows any.
    pub paging: Option<BilledPaging>,
    /// The part of [`Line::total_ns`] that counts as the device's time.
    pub device_ns: u64,
    /// The number of slices whose times are exact.
    pub exact_count: u64,
    /// The sum of those slices' durations.
    #[serde(skip)]
    pub(crate) exact_ns: u64,
    /// The number of slices whose durations are only upper bounds, for each reason.
    pub upper_bounds: BTreeMap<Bound, u64>,
    /// The number of slices that had a call of their own, which are those that add to
    /// [`Line::launch_ns`]. A graph's nodes and libraries' work have none.
    pub call_count: u64,
    /// The number of slices that native commands submitted.
    pub native_count: u64,
    /// The number of slices that were submitted past the adapter. They have no time in a call or in
    /// a queue.
    pub foreign_count: u64,
    /// The number of transfers whose activity records lack their bytes.
    pub unknown_bytes_count: u64,
    /// Whether [`Line::bytes`] were only asked for, as by a prefetch. Fewer may have moved.
    pub bytes_are_upper_bound: bool,
    /// Whether the slices are copies or fills of pageable memory.
    #[serde(skip)]
    pub(crate) uses_pageable_memory: bool,
    /// For a kernel, what it takes of its device.
    #[serde(flatten)]
    pub resources: Option<Resources>,
}

impl Deref for FullLine {
    type Target = Line;

    fn deref(&self) -> &Line {
        &self.basic
    }
}

impl FullLine {
    /// The site with the most time, such as `solver.cpp:12`, and how many others there are, as in
    /// `solver.cpp:12 +2`. Slices whose site is not known add a `?`. This is safe to print.
    pub fn place(&self) -> Option<String> {
        super::sites::place(&self.sites, 0, self.count)
    }

    /// Whether the total and the mean are only upper bounds, and the bandwidth a lower one.
    pub fn total_is_upper_bound(&self) -> bool {
        self.exact_count < self.count
    }

    /// Whether the percentiles, the minimum and the maximum are only upper bounds.
    pub fn percentiles_are_upper_bounds(&self) -> bool {
        self.exact_count == 0
    }
}

/// A line of one of the report's tables: the figures of all slices that have one label.
///
/// Slices whose durations are only upper bounds stay out of the percentiles, the minimum and the
/// maximum, unless the label has no others.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// The label's name.
    pub name: String,
    /// For a kernel, its symbol in the program's binary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The number of slices.
    pub count: u64,
    /// For batches and graphs, the number of commands in all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commands: Option<u64>,
    /// The sum of the slices' durations.
    pub total_ns: u64,
    /// The slices' fraction of all device time of the run, from 0 to 1. An envelope has none, since
    /// its nodes have that time. Nor have slices that are largely the host's time.
    pub share: Option<f64>,
    /// The mean duration.
    pub mean_ns: u64,
    /// The median duration. For an even count, the lower of the middle two.
    pub median_ns: u64,
    /// The shortest duration that 95% of the slices do not exceed.
    pub p95_ns: u64,
    /// The shortest duration.
    pub min_ns: u64,
    /// The longest duration.
    pub max_ns: u64,
    /// The sum of the times from the return of each slice's call to the slice's start.
    pub queued_ns: u64,
    /// The sum of the times in the submitting calls. A graph's call is not counted for its nodes.
    pub launch_ns: u64,
    /// For transfers, the bytes that they moved. For prefetches, those that were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// For copies and fills whose bytes are known, those bytes divided by their time, unless that
    /// time is zero.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    /// For transfers, the figures for each power of two that their sizes fall in, smallest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Size>,
}

/// The transfers of one label whose sizes lie between one power of two and the next.
#[derive(Clone, Debug, Serialize)]
pub struct Size {
    /// The number of transfers.
    pub count: u64,
    /// The transfers' mean size.
    pub mean_bytes: u64,
    /// The transfers' bytes divided by their time, unless that time is zero or they are prefetches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
}
