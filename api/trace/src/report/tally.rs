//! Sums up the slices of one label into a line of the report.

use std::collections::BTreeMap;

use super::resources::ShapeTally;
use super::sites::SiteTally;
use super::time_by_rank::TimeByRank;
use super::{BilledPaging, FullLine, Line, Size, percentile, sum};
use crate::read::{Bound, Class, FullSlice, Labels, Origin, Role, SummedWork, bandwidth};
use crate::record::{Memory, Work};
use crate::summary::{Durations, Submitted};

/// Running totals for a set of transfers.
#[derive(Clone, Copy, Default)]
pub(super) struct TransferTotals {
    pub count: u64,
    pub bytes: u64,
    pub nanos: u64,
}

impl TransferTotals {
    pub fn add(&mut self, bytes: u64, nanos: u64) {
        self.add_many(1, bytes, nanos);
    }

    fn add_many(&mut self, count: u64, bytes: u64, nanos: u64) {
        self.count = self.count.saturating_add(count);
        self.bytes = self.bytes.saturating_add(bytes);
        self.nanos = self.nanos.saturating_add(nanos);
    }
}

/// Running totals for the slices of one label.
#[derive(Default)]
pub(super) struct Tally {
    /// The duration of every slice whose times are exact. Exact percentiles need them all.
    exact_durations: Vec<u64>,
    /// The duration of every other slice.
    bounded_durations: Vec<u64>,
    /// The exact durations that summaries have added up.
    exact_sums: Durations,
    /// The upper bounds that summaries have added up.
    bounded_sums: Durations,
    upper_bounds: BTreeMap<Bound, u64>,
    /// The sum of the durations that count as the device's time.
    pub work_ns: u64,
    /// Each rank's part of `work_ns`.
    pub work_by_rank: TimeByRank,
    /// The time that the host's threads were blocked for these slices.
    pub blocked_ns: u64,
    queued_ns: u64,
    launch_ns: u64,
    call_count: u64,
    /// The commands in the slices, if the slices are batches or graphs.
    commands: Option<u64>,
    /// The transfers, by the binary logarithm of their size. `None` is for a size of zero.
    transfers_by_size: BTreeMap<Option<u32>, TransferTotals>,
    unknown_bytes_count: u64,
    is_prefetch: bool,
    uses_pageable_memory: bool,
    native_count: u64,
    foreign_count: u64,
    sites: SiteTally,
    pub paging: Option<BilledPaging>,
    pub shapes: ShapeTally,
    /// Whether the label has work that no filter leaves out, and so gets a line.
    pub is_listed: bool,
}

impl Tally {
    /// Counts a slice of the process that has `rank`.
    pub fn add(&mut self, slice: &FullSlice<'_>, rank: Option<u32>) {
        let duration = slice.span.length();
        match slice.bound {
            None => self.exact_durations.push(duration),
            Some(bound) => {
                self.bounded_durations.push(duration);
                *self.upper_bounds.entry(bound).or_default() += 1;
            }
        }
        match (slice.row.origin, slice.row.role) {
            (Origin::Native, Role::Node) => self.native_count += 1,
            (Origin::Foreign(_), _) => self.foreign_count += 1,
            _ => {}
        }
        self.queued_ns = self.queued_ns.saturating_add(slice.queued());
        if slice.has_own_call() {
            self.call_count += 1;
            self.launch_ns = self.launch_ns.saturating_add(slice.call.length());
        }
        if slice.is_device_time() {
            self.work_ns = self.work_ns.saturating_add(duration);
            self.work_by_rank.add(rank, duration);
        }
        if let Work::Batch(count) | Work::Graph(count) = slice.work {
            self.commands = Some(self.commands.unwrap_or(0).saturating_add(count));
        }
        if let Some(bytes) = slice.bytes() {
            self.transfers_by_size.entry(bytes.checked_ilog2()).or_default().add(bytes, duration);
        } else if slice.work.bytes().is_some() {
            self.unknown_bytes_count += 1;
        }
        if let Work::Kernel(kernel) = slice.work {
            self.shapes.add(kernel, slice.footprint, 1, duration);
        }
        self.sites.add(slice.site, duration);
        self.note_kind_of(slice.work);
    }

    /// Counts work of a summary, as [`add`](Self::add) would each of its pieces.
    pub fn add_summed(&mut self, summed: &SummedWork<'_>, rank: Option<u32>) {
        let increase = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        let work = summed.work;
        let Durations { count, total_ns, .. } = work.durations;
        match summed.bound {
            None => self.exact_sums.add_all(&work.durations),
            Some(bound) => {
                self.bounded_sums.add_all(&work.durations);
                increase(self.upper_bounds.entry(bound).or_default(), count);
            }
        }
        match work.submitted {
            Submitted::Command | Submitted::Envelope => increase(&mut self.call_count, count),
            Submitted::NativeNode => increase(&mut self.native_count, count),
            Submitted::Foreign => increase(&mut self.foreign_count, count),
            Submitted::GraphNode => {}
        }
        increase(&mut self.queued_ns, work.queued_ns);
        increase(&mut self.launch_ns, work.launch_ns);
        if summed.is_device_time() {
            increase(&mut self.work_ns, total_ns);
            self.work_by_rank.add(rank, total_ns);
        }
        match (work.first, work.first.bytes()) {
            (Work::Kernel(kernel), _) => self.shapes.add(kernel, summed.footprint, count, total_ns),
            (Work::Graph(commands), _) => {
                increase(self.commands.get_or_insert(0), commands.saturating_mul(count));
            }
            (_, Some(0)) => increase(&mut self.unknown_bytes_count, count),
            (_, Some(bytes)) => {
                let of_size = self.transfers_by_size.entry(bytes.checked_ilog2()).or_default();
                of_size.add_many(count, work.bytes, total_ns);
            }
            (_, None) => {}
        }
        self.note_kind_of(work.first);
    }

    /// Notes what all work of the label has in common.
    fn note_kind_of(&mut self, work: Work) {
        self.is_prefetch = matches!(work, Work::Prefetch(..));
        self.uses_pageable_memory =
            work.is_pageable() || matches!(work, Work::Fill(_, Memory::Pageable));
    }

    pub fn add_blocked_time(&mut self, nanos: u64) {
        self.blocked_ns = self.blocked_ns.saturating_add(nanos);
    }

    /// Makes the line of the label at `index`, or `None` if that has no slice. `total_work_ns` is the
    /// sum of [`work_ns`](Self::work_ns) over all tallies.
    pub fn line(&mut self, labels: &Labels, index: u32, total_work_ns: u64) -> Option<FullLine> {
        let label = &labels.all[index as usize];
        let exact = Figures::of(&mut self.exact_durations, &mut self.exact_sums);
        let bounded = Figures::of(&mut self.bounded_durations, &mut self.bounded_sums);
        let exact_count = exact.map_or(0, |exact| exact.count);
        let count = sum([exact, bounded].iter().flatten().map(|figures| figures.count));
        let total_ns = sum([exact, bounded].iter().flatten().map(|figures| figures.total_ns));
        let Figures { min_ns, max_ns, median_ns, p95_ns, .. } = exact.or(bounded)?;

        let transfers = || self.transfers_by_size.values();
        let bytes = sum(transfers().map(|totals| totals.bytes));
        let share = match self.work_ns {
            0 => None,
            work_ns => Some(work_ns as f64 / total_work_ns as f64),
        };
        let basic = Line {
            name: label.name.clone(),
            symbol: label.symbol.clone(),
            count,
            commands: self.commands,
            total_ns,
            share,
            mean_ns: total_ns / count,
            median_ns,
            p95_ns,
            min_ns,
            max_ns,
            queued_ns: self.queued_ns,
            launch_ns: self.launch_ns,
            bytes: (label.class == Class::Transfer).then_some(bytes),
            gb_per_s: self.bandwidth(bytes, sum(transfers().map(|totals| totals.nanos))),
            sizes: transfers().map(|totals| self.size(totals)).collect(),
        };
        Some(FullLine {
            basic,
            short_name: labels.short_name(index).into(),
            sites: self.sites.lines(&labels.sites),
            paging: self.paging,
            device_ns: self.work_ns,
            exact_count,
            exact_ns: exact.map_or(0, |exact| exact.total_ns),
            upper_bounds: self.upper_bounds.clone(),
            call_count: self.call_count,
            native_count: self.native_count,
            foreign_count: self.foreign_count,
            unknown_bytes_count: self.unknown_bytes_count,
            bytes_are_upper_bound: self.is_prefetch,
            uses_pageable_memory: self.uses_pageable_memory,
            resources: self.shapes.resources(),
        })
    }

    fn size(&self, totals: &TransferTotals) -> Size {
        Size {
            count: totals.count,
            mean_bytes: totals.bytes / totals.count,
            gb_per_s: self.bandwidth(totals.bytes, totals.nanos),
        }
    }

    /// A prefetch has no bandwidth: it moves only those of its bytes that are not in place already.
    fn bandwidth(&self, bytes: u64, nanos: u64) -> Option<f64> {
        if self.is_prefetch { None } else { bandwidth(bytes, nanos) }
    }
}

/// What a line says of a set of durations.
#[derive(Clone, Copy)]
struct Figures {
    count: u64,
    total_ns: u64,
    min_ns: u64,
    max_ns: u64,
    median_ns: u64,
    p95_ns: u64,
}

impl Figures {
    /// The figures of `each` and `sums` together, or `None` if both are empty. The percentiles are
    /// exact if `sums` is empty.
    fn of(each: &mut Vec<u64>, sums: &mut Durations) -> Option<Self> {
        if sums.count == 0 {
            return Some(Self {
                count: each.len() as u64,
                total_ns: sum(each.iter().copied()),
                min_ns: *each.iter().min()?,
                max_ns: *each.iter().max()?,
                median_ns: percentile(each, 50),
                p95_ns: percentile(each, 95),
            });
        }
        for nanos in each.drain(..) {
            sums.add(nanos);
        }
        let Durations { count, total_ns, min_ns, max_ns, .. } = *sums;
        let [median_ns, p95_ns] = [50, 95].map(|percent| sums.percentile(percent));
        Some(Self { count, total_ns, min_ns, max_ns, median_ns, p95_ns })
    }
}
