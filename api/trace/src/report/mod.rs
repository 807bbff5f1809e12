//! Where the time of a run went.
//!
//! This file has the [`FullReport`]. `builder` makes it, and lists the module for each subject.

mod basic;
mod billing;
mod builder;
mod builds;
mod busy;
mod faults;
mod findings;
mod gaps;
mod history;
mod idle;
mod imbalance;
mod line;
mod memory;
mod notes;
mod of_summary;
mod packed;
mod paging;
mod patterns;
pub(crate) mod pieces;
mod power;
mod processes;
mod range_notes;
mod ranges;
mod resources;
mod sites;
mod slowest;
mod statistics;
mod tally;
mod time_by_rank;
mod units;
mod waits;
mod wall;

use serde::Serialize;

use crate::read::{FullItem, Labels, Progress, Run};
use crate::{Clock, Error, FullLevel, Result};
pub use basic::{ProcessReport, Report};
use builder::Builder;
pub use faults::BilledPaging;
pub use findings::{Finding, FullFinding};
pub use gaps::{GapLine, GapSide};
pub use idle::IdlePart;
pub use imbalance::{Imbalance, Spread};
pub use line::{FullLine, Line, Size};
pub use memory::{AllocationSite, HeapLine, MemoryReport, MemoryStep, NeverFreed, Usage};
pub(crate) use packed::Packed;
pub use paging::PagingLine;
pub use power::Power;
pub use processes::{DeviceReport, FullDevice, FullProcess};
pub use ranges::{RangeLine, SlowestRange};
pub use resources::Resources;
pub use sites::LaunchSite;
pub use slowest::{CauseKind, SlowCause, SlowestRank};
use statistics::{percentile, sum};
pub use units::{bytes, time};
pub use waits::{Billed, Waits};
pub use wall::WallPart;
pub(crate) use wall::{HostCalls, Part};

/// The largest run, in bytes, that gets a report: some 300 million commands. A report keeps about
/// as many bytes in memory as it reads.
const MAX_RUN_SIZE: u64 = 16 << 30;

/// The report on a run. Its fields are the keys of `urtick report --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FullReport {
    /// The first process's level of detail.
    pub level: FullLevel,
    /// The first process's clock.
    pub clock: Clock,
    /// The time on `clock` of the run's [origin](Run::origin).
    pub origin_ns: u64,
    /// The flags that choose the part of the run which the report is on, unless it is on all. They
    /// are safe to print.
    pub filter: Option<String>,
    /// The number of lines that `--top` asks for.
    #[serde(skip)]
    pub top: Option<usize>,
    /// The processes, in the order of [`Run::files`].
    pub processes: Vec<FullProcess>,
    /// The kernels, by falling total time.
    pub kernels: Vec<FullLine>,
    /// The copies, fills and prefetches, by falling total time.
    pub transfers: Vec<FullLine>,
    /// The batches, graphs, host tasks and native commands, by falling total time.
    pub others: Vec<FullLine>,
    /// The page faults and migrations of managed memory, by kind.
    pub paging: Vec<PagingLine>,
    /// The program's ranges. Each line comes before the lines of the ranges inside it.
    pub ranges: Vec<RangeLine>,
    /// What the host's threads were blocked for.
    pub waits: Waits,
    /// The devices' idle gaps, grouped by the work around them: the largest groups, by falling time.
    pub gaps: Vec<GapLine>,
    /// How the ranks differ, if there are several.
    pub imbalance: Option<Imbalance>,
    /// The rank that holds the others up, if there are several.
    pub slowest_rank: Option<SlowestRank>,
    /// What is worth changing in the program, by falling saving.
    pub findings: Vec<FullFinding>,
    /// What is missing from the trace, or doubtful. These sentences are safe to print.
    pub warnings: Vec<String>,
    /// Which timers the devices used, and why: one phrase for each that differs. These are safe to
    /// print.
    pub timers: Vec<String>,
    /// How to read the figures: which are upper bounds, and what the trace cannot show. These
    /// sentences are safe to print.
    pub notes: Vec<String>,
    /// How many of the first `notes` explain the marks on figures that are only bounds.
    #[serde(skip)]
    notes_on_marks: usize,
}

impl FullReport {
    /// Reads a run and makes its report.
    pub fn of(run: &Run, progress: Progress<'_>) -> Result<Self> {
        let (report, _labels) = Self::with_observer(run, progress, |_, _| {})?;
        Ok(report)
    }

    /// Like [`of`](Self::of), but also returns the labels, and calls `observe` with each item and
    /// the index of the item's file in [`Run::files`]. An export that needs both the items and the
    /// report thus reads the run only once.
    pub(crate) fn with_observer(
        run: &Run,
        progress: Progress<'_>,
        mut observe: impl FnMut(usize, &FullItem<'_>),
    ) -> Result<(Self, Labels)> {
        if run.size() > MAX_RUN_SIZE {
            return Err(Error(format!(
                "the trace has {}, and a report takes up to {}: name fewer files, or export it",
                bytes(run.size()),
                bytes(MAX_RUN_SIZE)
            )));
        }
        let mut builder = Builder::new(run.origin());
        for (file_index, file) in run.files.iter().enumerate() {
            builder.read_file(file, progress, |item| observe(file_index, item))?;
        }
        Ok(builder.finish(run))
    }

    /// Whether no device did any work or any paging.
    pub fn is_empty(&self) -> bool {
        self.devices().next().is_none() && self.paging.is_empty()
    }

    /// The lines of the kernels, the transfers and the other work.
    pub fn lines(&self) -> impl Iterator<Item = &FullLine> {
        self.kernels.iter().chain(&self.transfers).chain(&self.others)
    }

    /// Divides [`notes`](Self::notes) into those that explain the marks ≤, ≥ and ~, and the others.
    pub fn split_notes(&self) -> (&[String], &[String]) {
        self.notes.split_at(self.notes_on_marks.min(self.notes.len()))
    }

    /// The devices of all processes.
    pub fn devices(&self) -> impl Iterator<Item = &FullDevice> {
        self.processes.iter().flat_map(|process| &process.devices)
    }
}
