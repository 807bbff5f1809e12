//! The summary of [`File::walk_full`](super::File::walk_full), which later releases may add to.

use std::ops::Deref;

use serde::Serialize;

use super::{Capture, ChosenPart, IrregularRanges, Lifetime, ProcessTotals, Summary};
use crate::Timer;
use crate::fact::Unusable;
use crate::record::Track;

/// What is known of a file once all of it has been read.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FullSummary {
    /// The devices, the rows, and how complete the file is.
    #[serde(flatten)]
    pub basic: Summary,
    /// The version of the format that the file begins with.
    pub format_version: u16,
    /// The number of records that were skipped, because only a newer urtick knows their kind.
    pub unknown_records: u64,
    /// The activity records of all devices that gave no time.
    pub unusable_records: UnusableRecords,
    /// The launches of graphs in a fine trace whose nodes were not timed.
    pub whole_graph_launches: u64,
    /// The commands in those launches.
    pub whole_graph_commands: u64,
    /// What is irregular about the program's ranges.
    pub irregular_ranges: IrregularRanges,
    /// When the capture was on, if a range or a signal switched it.
    pub capture: Option<Capture>,
    /// How each of [`Summary::devices`] was timed.
    #[serde(skip)]
    pub timings: Vec<DeviceTiming>,
    /// The track of each stream, at the number that a [`Point`](super::Point) has for the stream.
    #[serde(skip)]
    pub streams: Vec<Track>,
    /// When the process began and ended.
    #[serde(skip)]
    pub lifetime: Lifetime,
    #[serde(skip)]
    pub(crate) part: ChosenPart,
    /// Empty unless the file is a summary.
    #[serde(skip)]
    pub(crate) totals: ProcessTotals,
}

impl FullSummary {
    /// Whether a filter has chosen only some of the process's time.
    pub(crate) fn is_narrowed_in_time(&self) -> bool {
        self.part.windows.is_some()
    }

    /// Whether the file is cut or damaged, so that it lacks the end of the run.
    pub(crate) fn lacks_end(&self) -> bool {
        self.cut || self.damage.is_some()
    }

    /// Whether any activity record gave no time, so that its work is missing.
    pub(crate) fn has_unusable_records(&self) -> bool {
        self.unusable_records != UnusableRecords::default()
    }

    /// Whether the process could use an NVIDIA GPU.
    pub(crate) fn has_cuda_device(&self) -> bool {
        self.devices.iter().any(|device| device.platform.contains("CUDA"))
    }
}

impl Deref for FullSummary {
    type Target = Summary;

    fn deref(&self) -> &Summary {
        &self.basic
    }
}

/// How one device's work was timed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DeviceTiming {
    /// The timers that the trace names for the device, in the order of their use. There are two if
    /// activity records failed during the run, and none in a trace of version 1.
    pub timers: Vec<DeviceTimer>,
    /// Whether the application was given one of the device's streams.
    pub(super) has_exposed_stream: bool,
    /// Whether markers timed a native command.
    pub(super) has_opaque_native_command: bool,
}

impl DeviceTiming {
    /// Whether libraries were given a stream while only markers, which cannot see their work, were
    /// timing the device.
    pub fn may_lack_libraries_work(&self) -> bool {
        let ended_with_activity =
            self.timers.last().is_some_and(|last| last.timer == Timer::Activity);
        self.has_opaque_native_command || (self.has_exposed_stream && !ended_with_activity)
    }
}

/// A timer that a device's commands were traced with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceTimer {
    /// [`Timer::Markers`] or [`Timer::Activity`].
    pub timer: Timer,
    /// For activity records, what made them. For markers, why activity records were not used, or
    /// nothing if the user asked for markers. The text comes from the trace and may hold any
    /// characters: pass it through [`printable`](super::names::printable).
    pub detail: String,
}

/// Counts of activity records that gave no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct UnusableRecords {
    /// Records that never came.
    pub lost: u64,
    /// Records that were withheld for so long that their commands were given up.
    pub late: u64,
    /// Records that came without times.
    pub incomplete: u64,
    /// Records of a kind or shape that the adapter did not know.
    pub unknown: u64,
}

impl UnusableRecords {
    pub(super) fn add(&mut self, more: Unusable) {
        self.lost = self.lost.saturating_add(more.lost);
        self.late = self.late.saturating_add(more.late);
        self.incomplete = self.incomplete.saturating_add(more.incomplete);
        self.unknown = self.unknown.saturating_add(more.unknown);
    }
}
