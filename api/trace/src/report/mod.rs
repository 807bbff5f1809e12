//! Where the time of a run went.
//!
//! A [`FullReport`] is made in one pass over each file. Each item goes to these collectors:
//!
//! | Collector | Kept for | Gives |
//! |---|---|---|
//! | `Tally` | each label | the lines of the tables, and each kernel's imbalance |
//! | `Activity` | each process | what its waits are billed to, and how busy its devices were |
//! | `MemoryTally` | each process | its memory |
//! | `Faults` | each process | the work that its page faults are billed to |
//! | `PagingTable` | the run | the table of page faults and migrations |
//! | `RangeTable` | the run | the tree of the program's ranges |
//! | `HostCalls` | each process | the parts of its wall time |
//! | `GapTable` | the run | the idle gaps, and the findings about host code |
//! | `SlowBuilds` | the run | the finding about JIT |
//! | `Readings` | each process | its devices' power and clocks, and the finding about throttling |
//! | `Evidence` | the run | the findings about how commands are submitted |

mod activity;
mod basic;
mod billing;
mod builds;
mod faults;
mod findings;
mod gaps;
mod idle;
mod imbalance;
mod line;
mod memory;
mod notes;
mod occupancy;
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
mod tally;
mod time_by_rank;
mod totals;
mod units;
mod waits;
mod wall;

use std::cmp::Reverse;

use serde::Serialize;

use crate::read::{Class, File, FullItem, Labels, Progress, Run};
use crate::{Clock, Error, FullLevel, Result};
use activity::Activity;
pub use basic::{ProcessReport, Report};
use builds::SlowBuilds;
pub use faults::BilledPaging;
use faults::Faults;
pub use findings::{Finding, FullFinding};
use gaps::GapTable;
pub use gaps::{GapLine, GapSide};
pub use idle::IdlePart;
pub use imbalance::{Imbalance, Spread};
pub use line::{FullLine, Line, Size};
use memory::MemoryTally;
pub use memory::{AllocationSite, HeapLine, MemoryReport, MemoryStep, NeverFreed, Usage};
pub(crate) use packed::Packed;
pub use paging::PagingLine;
use paging::PagingTable;
use patterns::Evidence;
pub use power::Power;
use power::Readings;
pub use processes::{DeviceReport, FullDevice, FullProcess};
use ranges::RangeTable;
pub use ranges::{RangeLine, SlowestRange};
pub use resources::Resources;
pub use sites::LaunchSite;
pub use slowest::{CauseKind, SlowCause, SlowestRank};
use tally::Tally;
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
        let mut builder = Builder { origin_ns: run.origin(), ..Builder::default() };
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

    /// The devices of all processes.
    pub fn devices(&self) -> impl Iterator<Item = &FullDevice> {
        self.processes.iter().flat_map(|process| &process.devices)
    }
}

/// What has been collected from the files that are read so far.
#[derive(Default)]
struct Builder {
    origin_ns: u64,
    labels: Labels,
    /// The tally of each label, at the label's index. The newest labels may have none yet.
    tallies: Vec<Tally>,
    paging: PagingTable,
    ranges: RangeTable,
    evidence: Evidence,
    gaps: GapTable,
    builds: SlowBuilds,
    processes: Vec<FullProcess>,
}

impl Builder {
    fn read_file(
        &mut self,
        file: &File,
        progress: Progress<'_>,
        mut observe: impl FnMut(&FullItem<'_>),
    ) -> Result<()> {
        let mut activity = Activity::default();
        let mut host_calls = HostCalls::default();
        let mut readings = Readings::default();
        let mut memory = MemoryTally::new(self.origin_ns);
        let mut faults = Faults::default();
        let summary = file.walk_full(&mut self.labels, progress, |item, labels| {
            observe(&item);
            let (item, is_chosen) = match item {
                FullItem::LeftOut { item, is_in_chosen_time: true } => (*item, false),
                FullItem::LeftOut { item, is_in_chosen_time: false } => {
                    activity.add(item);
                    host_calls.add(item);
                    memory.add(item);
                    self.tallies.resize_with(labels.all.len(), Tally::default);
                    return;
                }
                item => (item, true),
            };
            readings.add(&item);
            self.evidence.add(&item);
            self.builds.add(&item);
            activity.add(&item);
            memory.add(&item);
            faults.add(&item);
            host_calls.add(&item);
            match item {
                FullItem::Slice(slice) => {
                    self.tallies.resize_with(labels.all.len(), Tally::default);
                    self.tallies[slice.label as usize].add(&slice, file.process.rank);
                    self.tallies[slice.label as usize].is_listed = is_chosen;
                }
                FullItem::Totals(summed) => {
                    self.tallies.resize_with(labels.all.len(), Tally::default);
                    self.tallies[summed.label as usize].add_summed(&summed, file.process.rank);
                    self.tallies[summed.label as usize].is_listed = is_chosen;
                }
                FullItem::Paging(slice) => self.paging.add(&slice),
                FullItem::Range(range) => {
                    self.ranges.add(&range, self.processes.len(), self.origin_ns);
                }
                _ => {}
            }
        })?;
        self.evidence.end_file();

        let memory = memory.finish(&summary, &self.labels.sites);
        faults.bill(&activity, &summary, &mut self.tallies);
        billing::bill_waits(&mut activity, &summary, |label, nanos| {
            self.tallies[label as usize].add_blocked_time(nanos);
        });
        // The waits' memory is needed for the host's timeline.
        activity.waits = Default::default();
        activity.sort_by_start();
        let host = host_calls.finish(&summary);
        let gaps = gaps::of_devices(&activity, &summary, &host, &self.labels);
        let mut process = FullProcess::new(file, summary, &activity, &host, &gaps, self.origin_ns);
        totals::complete(&mut process, self.origin_ns);
        readings.add_to(&mut process);
        self.gaps.add_process(&process, gaps);
        self.builds.end_file(&process, &activity, &self.labels);
        self.processes.push(FullProcess { memory, ..process });
        Ok(())
    }

    fn finish(self, run: &Run) -> (FullReport, Labels) {
        let Self { origin_ns, labels, tallies, paging, ranges, evidence, gaps, builds, processes } =
            self;
        let total_work_ns = sum(tallies.iter().map(|tally| tally.work_ns));
        let waits = Waits::new(&processes, &labels.all, &tallies);
        let imbalance = Imbalance::new(&processes, &labels.all, &tallies);
        let mut ranges = ranges.into_lines(&labels.sites);
        ranges.extend(totals::range_lines(&processes, origin_ns));
        let slowest_rank = SlowestRank::new(&processes, &labels, &tallies, &ranges);
        let gap_lines = gaps.lines(&labels);
        let mut findings = evidence.findings(&processes, imbalance.as_ref(), &labels.sites);
        findings.extend(gaps.into_findings(&labels, slowest_rank.as_ref()));
        findings.push(builds.finding());
        findings.extend(power::finding(&processes));
        let warnings = run.full_warnings(processes.iter().map(|process| &process.summary));

        let first_process = &run.files[0].process;
        let mut report = FullReport {
            level: run.files[0].level(),
            filter: run.filter_flags().map(String::from),
            top: run.top(),
            clock: first_process.clock,
            origin_ns,
            timers: notes::timers(&processes),
            processes,
            kernels: Vec::new(),
            transfers: Vec::new(),
            others: Vec::new(),
            paging: paging.into_lines(),
            ranges,
            waits,
            gaps: gap_lines,
            imbalance,
            slowest_rank,
            findings,
            warnings,
            notes: Vec::new(),
        };
        for (index, mut tally) in (0..).zip(tallies) {
            let Some(line) = tally.line(&labels, index, total_work_ns) else {
                continue;
            };
            let awaited_ns = totals::awaited_ns(&report, &line).unwrap_or(tally.blocked_ns);
            report.findings.extend(tally.shapes.finding(&line, awaited_ns));
            if !tally.is_listed {
                continue;
            }
            match labels.all[index as usize].class {
                Class::Kernel => report.kernels.push(line),
                Class::Transfer => report.transfers.push(line),
                Class::Other => report.others.push(line),
            }
        }
        for table in [&mut report.kernels, &mut report.transfers, &mut report.others] {
            table.sort_by_key(|line| Reverse(line.total_ns));
        }
        report.findings.extend(memory::findings(&report.processes));
        report.findings.extend(faults::finding(&report.kernels));
        // Every subject adds its findings to `report.findings` before this line.
        report.findings = findings::rank(report.findings, &report.processes);
        report.notes = notes::notes(&report);
        report.notes.extend(range_notes::notes(&report));
        report.notes.extend(labels.sites.note());
        (report, labels)
    }
}

/// Adds up numbers that come from a file, and so may be large enough to overflow.
fn sum(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, u64::saturating_add)
}
