//! Makes a [`FullReport`] in one pass over each file. Each item goes to these collectors:
//!
//! | Collector | Kept for | Gives |
//! |---|---|---|
//! | [`Tally`] | each label | the lines of the tables, and each kernel's imbalance |
//! | [`History`] | each process | what its waits are billed to, and how busy its devices were |
//! | [`HostCalls`] | each process | the parts of its wall time |
//! | [`MemoryTally`] | each process | its memory |
//! | [`Faults`] | each process | the work that its page faults are billed to |
//! | [`Readings`] | each process | its devices' power and clocks, and the finding about throttling |
//! | [`PagingTable`] | the run | the table of page faults and migrations |
//! | [`RangeTable`] | the run | the tree of the program's ranges |
//! | [`GapTable`] | the run | the idle gaps, and the findings about host code |
//! | [`SlowBuilds`] | the run | the finding about JIT |
//! | [`Patterns`] | the run | the findings about how commands are submitted |

use std::cmp::Reverse;

use super::builds::SlowBuilds;
use super::faults::{self, Faults};
use super::gaps::{self, GapTable};
use super::history::History;
use super::memory::{self, MemoryTally};
use super::paging::PagingTable;
use super::patterns::Patterns;
use super::power::{self, Readings};
use super::ranges::RangeTable;
use super::tally::Tally;
use super::{
    FullProcess, FullReport, HostCalls, Imbalance, SlowestRank, Waits, billing, findings, notes,
    of_summary, range_notes, sum,
};
use crate::Result;
use crate::read::{Class, File, FullItem, FullSummary, Labels, Progress, Run};

/// What has been collected from the files that are read so far.
#[derive(Default)]
pub(super) struct Builder {
    origin_ns: u64,
    labels: Labels,
    /// The tally of each label, at the label's index. The newest labels may have none yet.
    tallies: Vec<Tally>,
    paging: PagingTable,
    ranges: RangeTable,
    patterns: Patterns,
    gaps: GapTable,
    builds: SlowBuilds,
    processes: Vec<FullProcess>,
}

/// The collectors that are kept only while one file is read.
struct ProcessCollectors {
    history: History,
    host_calls: HostCalls,
    memory: MemoryTally,
    faults: Faults,
    readings: Readings,
}

impl ProcessCollectors {
    fn new(origin_ns: u64) -> Self {
        Self {
            history: History::default(),
            host_calls: HostCalls::default(),
            memory: MemoryTally::new(origin_ns),
            faults: Faults::default(),
            readings: Readings::default(),
        }
    }

    /// An item outside the chosen time is neither counted nor billed. It can still have kept the host
    /// or a device busy in that time, and its memory can still be in use.
    fn add(&mut self, item: &FullItem<'_>, is_in_chosen_time: bool) {
        self.history.add(item);
        self.host_calls.add(item);
        self.memory.add(item);
        if is_in_chosen_time {
            self.faults.add(item);
            self.readings.add(item);
        }
    }
}

impl Builder {
    pub fn new(origin_ns: u64) -> Self {
        Self { origin_ns, ..Self::default() }
    }

    /// Adds a process to the report, and calls `observe` with each of its items.
    pub fn read_file(
        &mut self,
        file: &File,
        progress: Progress<'_>,
        mut observe: impl FnMut(&FullItem<'_>),
    ) -> Result<()> {
        let rank = file.process.rank;
        let mut collectors = ProcessCollectors::new(self.origin_ns);
        let summary = file.walk_full(&mut self.labels, progress, |item, labels| {
            observe(&item);
            let is_listed = !matches!(item, FullItem::LeftOut { .. });
            let is_in_chosen_time =
                !matches!(item, FullItem::LeftOut { is_in_chosen_time: false, .. });
            let item = item.unfiltered();

            collectors.add(item, is_in_chosen_time);
            self.tallies.resize_with(labels.all.len(), Tally::default);
            if !is_in_chosen_time {
                return;
            }
            self.patterns.add(item);
            self.builds.add(item);
            match item {
                FullItem::Slice(slice) => {
                    let tally = &mut self.tallies[slice.label as usize];
                    tally.add(slice, rank);
                    tally.is_listed = is_listed;
                }
                FullItem::Totals(summed) => {
                    let tally = &mut self.tallies[summed.label as usize];
                    tally.add_summed(summed, rank);
                    tally.is_listed = is_listed;
                }
                FullItem::Paging(slice) => self.paging.add(slice),
                FullItem::Range(range) => {
                    self.ranges.add(range, self.processes.len(), self.origin_ns)
                }
                _ => {}
            }
        })?;
        self.end_file(file, summary, collectors);
        Ok(())
    }

    /// Works out what needs all of a file's items: who is billed, the idle gaps and the wall time.
    fn end_file(&mut self, file: &File, summary: FullSummary, collectors: ProcessCollectors) {
        let ProcessCollectors { mut history, host_calls, memory, faults, readings } = collectors;
        self.patterns.end_file();

        let memory = memory.finish(&summary, &self.labels.sites);
        faults.bill(&history, &summary, &mut self.tallies);
        billing::bill_waits(&mut history, &summary, |label, nanos| {
            self.tallies[label as usize].add_blocked_time(nanos);
        });
        // The waits are freed, because the host's timeline needs as much memory again.
        history.waits = Default::default();
        history.sort_by_start();
        let host = host_calls.finish(&summary);
        let gaps = gaps::of_devices(&history, &summary, &host, &self.labels);
        let mut process = FullProcess::new(file, summary, &history, &host, &gaps, self.origin_ns);
        of_summary::complete(&mut process, self.origin_ns);
        readings.add_to(&mut process);
        self.gaps.add_process(&process, gaps);
        self.builds.end_file(&process, &history, &self.labels);
        self.processes.push(FullProcess { memory, ..process });
    }

    pub fn finish(self, run: &Run) -> (FullReport, Labels) {
        let Self { origin_ns, labels, tallies, paging, ranges, patterns, gaps, builds, processes } =
            self;
        let total_work_ns = sum(tallies.iter().map(|tally| tally.work_ns));
        let waits = Waits::new(&processes, &labels.all, &tallies);
        let imbalance = Imbalance::new(&processes, &labels.all, &tallies);
        let mut ranges = ranges.into_lines(&labels.sites);
        ranges.extend(of_summary::range_lines(&processes, origin_ns));
        let slowest_rank = SlowestRank::new(&processes, &labels, &tallies, &ranges);
        let gap_lines = gaps.lines(&labels);
        let mut findings = patterns.findings(&processes, &labels.sites);
        findings.extend(imbalance.as_ref().and_then(|imbalance| imbalance.finding(&processes)));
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
            notes_on_marks: 0,
        };
        for (index, mut tally) in (0..).zip(tallies) {
            let Some(line) = tally.line(&labels, index, total_work_ns) else {
                continue;
            };
            let awaited_ns = of_summary::awaited_ns(&report, &line).unwrap_or(tally.blocked_ns);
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
        report.notes = notes::on_marks(&report);
        report.notes_on_marks = report.notes.len();
        report.notes.extend(notes::others(&report));
        report.notes.extend(range_notes::notes(&report));
        report.notes.extend(labels.sites.note());
        (report, labels)
    }
}
