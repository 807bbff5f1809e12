//! Findings about the way in which a program submits its commands.
//!
//! Each finding has a type that collects its evidence, and estimates what a change would save.

use rustc_hash::FxHashMap;

use super::findings::TimelineTarget;
use super::sites::FindingSites;
use super::tally::TransferTotals;
use super::{FullFinding, FullProcess, bytes, sum, time};
use crate::read::{FullItem, FullSlice, Role, SiteId, Sites, Span};
use crate::record::{WaitKind, Work};
use crate::summary::Durations;

/// The fewest commands that count as a pattern of the program's, and not as chance.
const MIN_PATTERN: u64 = 50;
/// A command that starts within this many nanoseconds of its call found the device waiting for it.
const MAX_PROMPT_START_NS: u64 = 20_000;
/// Calls with at most this many nanoseconds between them are a loop that does nothing else.
const MAX_CALL_GAP_NS: u64 = 50_000;
/// The time of a smaller copy than this is latency, which pinned memory has too.
const MIN_PAGEABLE_BYTES: u64 = 64 << 10;
/// What a copy of pinned memory is taken to cost: this, and its bytes at the speed of PCIe 4.
const PINNED_COPY_LATENCY_NS: u64 = 10_000;
const PINNED_COPY_BYTES_PER_NS: u64 = 25;
/// Copies of one size and direction are taken to be of up to this many different arrays.
const ARRAYS_OF_ONE_SIZE: u64 = 8;
/// The most sizes of pageable copies that are told apart. Further sizes add nothing to the estimate.
const MAX_COPY_SIZES: usize = 4096;
/// The idle time that is taken to remain between two commands of a graph.
const GRAPH_NODE_GAP_NS: u64 = 1500;

/// What the items of a run have shown so far.
#[derive(Default)]
pub(super) struct Patterns {
    pageable_copies: PageableCopies,
    wait_after_launch: WaitAfterLaunch,
    launch_bound: LaunchBound,
}

impl Patterns {
    pub fn add(&mut self, item: &FullItem<'_>) {
        if let FullItem::Slice(slice) = item {
            self.pageable_copies.all_count += u64::from(slice.work.is_pageable());
        }
        match item {
            // The advice is about the program's single commands, not graphs or libraries' work.
            FullItem::Slice(slice) if slice.row.role == Role::Command && !slice.is_foreign() => {
                self.pageable_copies.add(slice);
                self.wait_after_launch.add(slice);
                self.launch_bound.add(slice);
            }
            FullItem::Wait { kind: WaitKind::Event | WaitKind::Queue, .. } => {
                self.wait_after_launch.waits += 1;
            }
            _ => {}
        }
    }

    /// Forgets what is kept for each row, because the next file numbers its rows afresh.
    pub fn end_file(&mut self) {
        self.wait_after_launch.last_kernels.clear();
        self.launch_bound.end_all_stretches();
    }

    /// Judges the evidence.
    pub fn findings(self, processes: &[FullProcess], sites: &Sites) -> Vec<FullFinding> {
        // Feeding the devices better saves no more than the idle time of each process's busiest.
        let least_idle = |process: &FullProcess| {
            let busiest = process.devices.iter().max_by_key(|device| device.busy_ns);
            busiest.map_or(0, |device| device.idle_ns)
        };
        let idle_ns = sum(processes.iter().map(least_idle));

        let pageable_copies = self.pageable_copies.finding(sites);
        // A wait after each launch also makes every command start promptly. The waits are then
        // the cause, so they are reported alone.
        let starved_device = self
            .wait_after_launch
            .finding(idle_ns, sites)
            .or_else(|| self.launch_bound.finding(idle_ns, sites));
        [Some(pageable_copies), starved_device].into_iter().flatten().collect()
    }
}

/// Evidence that pinning the host's side of copies would pay.
#[derive(Default)]
struct PageableCopies {
    /// The copies of any size, which the table of transfers counts.
    all_count: u64,
    /// The large copies.
    totals: TransferTotals,
    sites: FindingSites,
    /// The copies of each size and direction.
    by_work: FxHashMap<Work, Durations>,
}

impl PageableCopies {
    fn add(&mut self, slice: &FullSlice<'_>) {
        let bytes = slice.work.bytes().unwrap_or(0);
        if !slice.work.is_pageable() || bytes < MIN_PAGEABLE_BYTES {
            return;
        }
        self.totals.add(bytes, slice.span.length());
        self.sites.add(slice.site, slice.span.length());
        if self.by_work.len() < MAX_COPY_SIZES || self.by_work.contains_key(&slice.work) {
            self.by_work.entry(slice.work).or_default().add(slice.span.length());
        }
    }

    fn finding(&self, sites: &Sites) -> FullFinding {
        let all = format!("{} copies to or from pageable memory", self.all_count);
        let copies = match self.totals.count {
            large if large < self.all_count => format!("Of {all}, {large} large ones"),
            _ => format!("The {all}"),
        };
        let seen = format!(
            "{copies} moved {} and took {}.",
            bytes(self.totals.bytes),
            time(self.totals.nanos)
        );
        let advice = "Allocate the host's side of repeated copies once, with sycl::malloc_host.";
        let saving_ns =
            sum(self.by_work.iter().map(|(&work, copies)| saving_by_pinning(work, copies)));
        FullFinding::new("pageable-copies", saving_ns, &seen, advice)
            .at(self.sites.place(sites))
            .about(TimelineTarget::PageableCopies(MIN_PAGEABLE_BYTES))
    }
}

/// What copies of one size and direction would save with pinned memory.
///
/// An array's first copy saves nothing. It is slow for touching new pages, and pinning them takes about
/// as long. The median leaves those slow copies out of the later ones' time.
fn saving_by_pinning(work: Work, copies: &Durations) -> u64 {
    let later_copies = copies.count.saturating_sub(ARRAYS_OF_ONE_SIZE);
    let pinned_ns = PINNED_COPY_LATENCY_NS + work.bytes().unwrap_or(0) / PINNED_COPY_BYTES_PER_NS;
    let saved_by_each_ns = copies.percentile(50).saturating_sub(pinned_ns);
    saved_by_each_ns.saturating_mul(later_copies).min(copies.total_ns)
}

/// Evidence that the host waits for each kernel before it launches the next.
///
/// The number of waits alone would not show that: a program that waits for an old kernel while
/// newer ones are queued keeps the device busy. So the kernels also have to find their stream idle.
#[derive(Default)]
struct WaitAfterLaunch {
    kernels: u64,
    /// The kernels that were launched after the previous kernel of their row had ended.
    kernels_on_idle_stream: u64,
    /// The host's waits for events and queues.
    waits: u64,
    /// The time that the host and the device could have worked at once, without the waits.
    overlap_ns: u64,
    /// The sites of the kernels that were waited for, by their part of `overlap_ns`.
    sites: FindingSites,
    /// The latest kernel of each row of the current file, by the row's id.
    last_kernels: FxHashMap<u32, LastKernel>,
}

#[derive(Default)]
struct LastKernel {
    end: u64,
    /// The time from the return of the kernel's call to its end, in which the host could have gone on.
    outstanding_ns: u64,
    site: Option<SiteId>,
}

impl WaitAfterLaunch {
    fn add(&mut self, slice: &FullSlice<'_>) {
        if !matches!(slice.work, Work::Kernel(_)) {
            return;
        }
        self.kernels += 1;
        let last = self.last_kernels.entry(slice.row.id).or_default();
        if slice.call.start >= last.end {
            self.kernels_on_idle_stream += 1;
            let idle_ns = slice.span.start.saturating_sub(last.end);
            let overlap_ns = idle_ns.min(last.outstanding_ns);
            self.overlap_ns = self.overlap_ns.saturating_add(overlap_ns);
            if overlap_ns > 0 {
                self.sites.add(last.site, overlap_ns);
            }
        }
        let outstanding_ns = slice.span.end.saturating_sub(slice.call.end);
        *last = LastKernel { end: slice.span.end, outstanding_ns, site: slice.site };
    }

    fn finding(&self, idle_ns: u64, sites: &Sites) -> Option<FullFinding> {
        let nine_in_ten = self.kernels - self.kernels / 10;
        if self.kernels < MIN_PATTERN
            || self.waits < nine_in_ten
            || self.kernels_on_idle_stream < nine_in_ten
        {
            return None;
        }
        let seen = format!(
            "The host waited {} times for {} kernels, so the device idles after each.",
            self.waits, self.kernels
        );
        let advice = "Submit several and wait once: an in-order queue keeps their order.";
        let saving_ns = self.overlap_ns.min(idle_ns);
        let finding = FullFinding::new("wait-after-launch", saving_ns, &seen, advice);
        Some(finding.at(self.sites.place(sites)))
    }
}

/// Evidence that the device finishes commands faster than the host can submit them.
///
/// A *stretch* is a series of commands on one row whose calls follow each other closely, and which
/// each start promptly. A stretch of at least [`MIN_PATTERN`] commands is launch-bound.
#[derive(Default)]
struct LaunchBound {
    all_commands: u64,
    /// The stretch that each row of the current file is in, by the row's id.
    open_stretches: FxHashMap<u32, Stretch>,
    /// The sums over the launch-bound stretches that have ended.
    ended: StretchTotals,
    /// The sites of the commands that came once their stretch was known to be launch-bound.
    sites: FindingSites,
}

#[derive(Default)]
struct Stretch {
    commands: u64,
    first_call_start: u64,
    last_call_end: u64,
    busy_ns: u64,
}

#[derive(Default)]
struct StretchTotals {
    commands: u64,
    nanos: u64,
    /// The part of `nanos` that would be gone if the commands were nodes of a graph.
    avoidable_ns: u64,
    longest: Span,
}

impl StretchTotals {
    fn add_if_launch_bound(&mut self, stretch: &Stretch) {
        if stretch.commands >= MIN_PATTERN {
            let nanos = stretch.last_call_end.saturating_sub(stretch.first_call_start);
            let needed_ns = stretch.busy_ns.saturating_add(stretch.commands * GRAPH_NODE_GAP_NS);
            self.avoidable_ns = self.avoidable_ns.saturating_add(nanos.saturating_sub(needed_ns));
            self.commands += stretch.commands;
            self.nanos = self.nanos.saturating_add(nanos);
            if nanos > self.longest.length() {
                self.longest = Span { start: stretch.first_call_start, end: stretch.last_call_end };
            }
        }
    }
}

impl LaunchBound {
    fn add(&mut self, slice: &FullSlice<'_>) {
        self.all_commands += 1;
        let stretch = self.open_stretches.entry(slice.row.id).or_default();

        let started_promptly = slice.queued() <= MAX_PROMPT_START_NS;
        let follows_closely = slice.call.start <= stretch.last_call_end + MAX_CALL_GAP_NS;
        if !started_promptly || !follows_closely {
            self.ended.add_if_launch_bound(stretch);
            *stretch = Stretch { first_call_start: slice.call.start, ..Stretch::default() };
        }
        stretch.commands += 1;
        stretch.busy_ns = stretch.busy_ns.saturating_add(slice.span.length());
        if stretch.commands >= MIN_PATTERN {
            self.sites.add(slice.site, slice.call.end.saturating_sub(stretch.last_call_end));
        }
        stretch.last_call_end = slice.call.end;
    }

    fn end_all_stretches(&mut self) {
        for (_, stretch) in self.open_stretches.drain() {
            self.ended.add_if_launch_bound(&stretch);
        }
    }

    fn finding(&self, idle_ns: u64, sites: &Sites) -> Option<FullFinding> {
        let one_in_ten = self.all_commands / 10;
        if self.ended.commands == 0 || self.ended.commands < one_in_ten {
            return None;
        }
        let seen = format!(
            "For {} the device ran {} commands as fast as the host could submit them.",
            time(self.ended.nanos),
            self.ended.commands
        );
        let advice = "Merge small kernels, or record them in a graph.";
        let saving_ns = self.ended.avoidable_ns.min(idle_ns);
        let Span { start, end } = self.ended.longest;
        Some(
            FullFinding::new("launch-bound", saving_ns, &seen, advice)
                .at(self.sites.place(sites))
                .about(TimelineTarget::Time { start, end }),
        )
    }
}
