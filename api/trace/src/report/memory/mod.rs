//! A process's memory: its use over time, where it was allocated, and what was never freed.

mod timeline;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::{FullFinding, FullProcess, bytes, sum, time};
use crate::fact::Purpose;
use crate::read::{FullItem, FullSummary, Heap, MemoryChange, Site, SiteId, Sites, Span};
use crate::record::{Memory, WaitKind};
use crate::summary::Durations;
use timeline::HeapTimeline;
pub use timeline::MemoryStep;

/// The fewest frees of one site's memory that count as a loop.
const MIN_LOOP_COUNT: u64 = 10;

/// The memory that a process allocated while it was traced.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MemoryReport {
    /// Each kind of memory of each device, by falling peak.
    pub heaps: Vec<HeapLine>,
    /// The places that allocated, by falling peak. A place has a line for each of its heaps.
    pub sites: Vec<AllocationSite>,
}

/// One kind of memory of one device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HeapLine {
    /// The heap, and the figures of all of its allocations.
    #[serde(flatten)]
    pub usage: Usage,
    /// When the peak was first reached, counted from the report's origin.
    pub peak_at_ns: u64,
    /// The bytes in use over time.
    pub timeline: Vec<MemoryStep>,
}

/// The allocations of one place in one heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AllocationSite {
    /// The place. All allocations of the heap whose place is not known share a line without one.
    #[serde(flatten, serialize_with = "site_or_nulls")]
    pub site: Option<Site>,
    /// The heap, and the figures of the allocations.
    #[serde(flatten)]
    pub usage: Usage,
    /// [`CallTimes::usual_ns`] of the allocations and frees.
    #[serde(skip)]
    usual_ns: u64,
}

/// Gives a line without a place the same keys as the others.
fn site_or_nulls<S: Serializer>(site: &Option<Site>, serializer: S) -> Result<S::Ok, S::Error> {
    site.as_ref().unwrap_or(&Site { function: None, file: None, line: None }).serialize(serializer)
}

/// The figures of some allocations of one heap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// The heap's name for the user.
    pub name: String,
    /// [`Memory::Device`], [`Memory::Pinned`] or [`Memory::Managed`].
    pub kind: Memory,
    /// The device's number in the process. Pinned memory has none.
    pub device: Option<u32>,
    /// The number of allocations.
    pub count: u64,
    /// The number of those that were freed.
    pub free_count: u64,
    /// The sum of their sizes.
    pub total_bytes: u64,
    /// The most bytes that were in use at once.
    pub peak_bytes: u64,
    /// The time spent in allocating and freeing, without the frees' waits for the device.
    pub total_ns: u64,
    /// The USM that the process still had when it ended. `None` if the trace may lack frees.
    pub never_freed: Option<NeverFreed>,
}

/// Allocations that were never freed.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct NeverFreed {
    /// The number of allocations.
    pub count: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

/// Running totals for a [`Usage`].
#[derive(Default)]
struct Totals {
    count: u64,
    free_count: u64,
    total_bytes: u64,
    in_use: u64,
    peak_bytes: u64,
    peak_time: u64,
    total_ns: u64,
    /// Buffers and physical memory are left out: SYCL frees them, often after the trace has ended.
    live_usm: NeverFreed,
}

impl Totals {
    fn add(&mut self, change: &MemoryChange, nanos: u64) {
        let usm = &mut self.live_usm;
        let (usm_count, usm_bytes) =
            if change.purpose == Purpose::Usm { (1, change.bytes) } else { (0, 0) };
        if change.is_free {
            self.free_count += 1;
            self.in_use = self.in_use.saturating_sub(change.bytes);
            usm.count -= usm_count;
            usm.bytes = usm.bytes.saturating_sub(usm_bytes);
        } else {
            self.count += 1;
            self.total_bytes = self.total_bytes.saturating_add(change.bytes);
            self.in_use = self.in_use.saturating_add(change.bytes);
            usm.count += usm_count;
            usm.bytes = usm.bytes.saturating_add(usm_bytes);
        }
        if self.in_use > self.peak_bytes {
            self.peak_bytes = self.in_use;
            self.peak_time = change.call.end;
        }
        self.total_ns = self.total_ns.saturating_add(nanos);
    }

    fn usage(&self, heap: Heap, has_all_frees: bool) -> Usage {
        Usage {
            name: heap.title(),
            kind: heap.kind,
            device: heap.device,
            count: self.count,
            free_count: self.free_count,
            total_bytes: self.total_bytes,
            peak_bytes: self.peak_bytes,
            total_ns: self.total_ns,
            never_freed: has_all_frees.then_some(self.live_usm),
        }
    }
}

/// The times of one site's calls, by whether they freed, and by the binary logarithm of their size.
#[derive(Default)]
struct CallTimes(FxHashMap<(bool, Option<u32>), Durations>);

impl CallTimes {
    fn add(&mut self, change: &MemoryChange, nanos: u64) {
        self.0.entry((change.is_free, change.bytes.checked_ilog2())).or_default().add(nanos);
    }

    /// The calls' time if each had taken the median of its kind. A call that is held up, as by the
    /// driver's first mapping of memory or by NVML, passes that on to another call if it is removed.
    fn usual_ns(&self) -> u64 {
        let usual = |calls: &Durations| calls.percentile(50).saturating_mul(calls.count);
        sum(self.0.values().map(|calls| usual(calls).min(calls.total_ns)))
    }
}

/// Collects the allocations and frees of one process.
pub(super) struct MemoryTally {
    origin_ns: u64,
    heaps: FxHashMap<Heap, (Totals, HeapTimeline)>,
    sites: FxHashMap<(Option<SiteId>, Heap), (Totals, CallTimes)>,
    /// Each thread's latest wait for a device. A free's wait is written before the free.
    device_waits: FxHashMap<u32, Span>,
}

impl MemoryTally {
    pub fn new(origin_ns: u64) -> Self {
        Self {
            origin_ns,
            heaps: FxHashMap::default(),
            sites: FxHashMap::default(),
            device_waits: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, item: &FullItem<'_>) {
        match *item {
            FullItem::Wait { thread, span, kind: WaitKind::Device, .. } => {
                self.device_waits.insert(thread, span);
            }
            FullItem::Memory(ref change) => self.add_change(change),
            _ => {}
        }
    }

    fn add_change(&mut self, change: &MemoryChange) {
        // A free waits for each device in turn, and then frees. Keeping the memory would save only
        // what comes after the last wait: the program has to wait for that work in any case.
        let last_wait = self.device_waits.get(&change.thread);
        let waited_until =
            last_wait.and_then(|wait| wait.overlap(change.call)).map(|wait| wait.end);
        let nanos = change.call.end - waited_until.unwrap_or(change.call.start);

        let (totals, timeline) = self.heaps.entry(change.heap).or_default();
        totals.add(change, nanos);
        timeline.add(change.call.end.saturating_sub(self.origin_ns), change.in_use);
        let (totals, times) = self.sites.entry((change.site, change.heap)).or_default();
        totals.add(change, nanos);
        times.add(change, nanos);
    }

    pub fn finish(self, summary: &FullSummary, sites: &Sites) -> MemoryReport {
        let has_all_frees = !summary.lacks_end() && summary.dropped == 0;
        let mut report = MemoryReport::default();
        for (heap, (totals, timeline)) in self.heaps {
            report.heaps.push(HeapLine {
                usage: totals.usage(heap, has_all_frees),
                peak_at_ns: totals.peak_time.saturating_sub(self.origin_ns),
                timeline: timeline.steps,
            });
        }
        for ((site, heap), (totals, times)) in self.sites {
            let site = site.map(|id| sites.get(id).clone());
            let usage = totals.usage(heap, has_all_frees);
            report.sites.push(AllocationSite { site, usage, usual_ns: times.usual_ns() });
        }
        let order = |usage: &Usage| (Reverse(usage.peak_bytes), usage.name.clone());
        report.heaps.sort_by_cached_key(|line| order(&line.usage));
        report.sites.sort_by_cached_key(|line| (order(&line.usage), line.place()));
        report
    }
}

impl AllocationSite {
    /// The place, such as `solver.cpp:12`. This is safe to print.
    pub fn place(&self) -> Option<String> {
        self.site.as_ref().map(Site::to_string)
    }

    /// The time that keeping the memory would save. As much as was in use at once would still have to
    /// be allocated.
    fn avoidable_ns(&self) -> u64 {
        let Usage { free_count, total_bytes, peak_bytes, .. } = self.usage;
        if free_count < MIN_LOOP_COUNT || peak_bytes > total_bytes / 2 {
            return 0;
        }
        let reused = (total_bytes - peak_bytes) as f64 / total_bytes.max(1) as f64;
        (self.usual_ns as f64 * reused) as u64
    }
}

/// A finding for each place that allocates and frees again and again, over all processes.
pub(super) fn findings(processes: &[FullProcess]) -> Vec<FullFinding> {
    let mut loops = FxHashMap::<Option<&Site>, Vec<&AllocationSite>>::default();
    // The sites are those of the whole run, whose time a part of it cannot save.
    let whole = processes.iter().filter(|process| !process.summary.is_narrowed_in_time());
    for line in whole.flat_map(|process| &process.memory.sites) {
        if line.avoidable_ns() > 0 {
            loops.entry(line.site.as_ref()).or_default().push(line);
        }
    }

    let mut findings = Vec::new();
    for lines in loops.values() {
        let sum_of =
            |figure: fn(&AllocationSite) -> u64| sum(lines.iter().map(|&line| figure(line)));
        let count = sum_of(|line| line.usage.count);
        let seen = format!(
            "Memory was allocated and freed {count} times, {} on average, which took {}.",
            bytes(sum_of(|line| line.usage.total_bytes) / count),
            time(sum_of(|line| line.usage.total_ns)),
        );
        let advice = "Allocate it once, before the loop, and use it again.";
        let saving_ns = sum_of(AllocationSite::avoidable_ns);
        let finding = FullFinding::new("allocation-in-loop", saving_ns, &seen, advice);
        findings.push(finding.at(lines[0].place()));
    }
    findings
}
