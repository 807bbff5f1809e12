//! How much a figure is taken to vary between runs, whatever the runs at hand show. A few runs can
//! agree by chance, and a single one shows nothing.
//!
//! The constants cover nearly all differences that were seen between single runs of unchanged
//! programs on an H200. `docs/diff.md` has measurements.

use crate::report::FullLine;

/// The noise of one run, as a fraction of a time that the device alone decides.
const DEVICE_NOISE: f64 = 0.03;
/// The noise of one run, as a fraction of a time that the host's speed decides.
const HOST_NOISE: f64 = 1.0;
/// The noise that markers add to each slice. Their overhead is calibrated anew in each run.
const MARKER_NOISE_NS: f64 = 1000.0;

/// The noise that one figure of one run is taken to have, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AssumedNoise {
    /// How far one run can be from the next. The medians of several runs are closer.
    pub scatter: f64,
    /// How much longer the upper bounds are than as many exact slices. That is time in which the work
    /// was held up, and more runs do not remove it.
    pub excess: f64,
}

impl AssumedNoise {
    pub fn on_host(nanos: u64) -> Self {
        Self { scatter: HOST_NOISE * nanos as f64, excess: 0.0 }
    }

    pub fn of_line(line: &FullLine, is_timed_by_markers: bool) -> Self {
        let is_batch_or_graph = line.commands.is_some();
        // The host moves pageable memory through a buffer, even while the device times the copy.
        if line.uses_pageable_memory || is_batch_or_graph || line.exact_count == 0 {
            return Self::on_host(line.total_ns);
        }
        let count = line.count as f64;
        let if_all_exact = count * line.exact_ns as f64 / line.exact_count as f64;
        let of_markers = if is_timed_by_markers { MARKER_NOISE_NS * count } else { 0.0 };
        Self {
            scatter: DEVICE_NOISE * line.total_ns as f64 + of_markers,
            excess: (line.total_ns as f64 - if_all_exact).max(0.0),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.scatter += other.scatter;
        self.excess += other.excess;
    }

    /// The noise of `part` nanoseconds, if this is the noise of `whole`.
    pub fn of_part(self, part: u64, whole: u64) -> Self {
        let share = part as f64 / whole.max(1) as f64;
        Self { scatter: share * self.scatter, excess: share * self.excess }
    }
}
