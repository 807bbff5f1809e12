//! Bills a device's page faults, and the migrations to it, to the work that caused them.
//!
//! A record of paging names no kernel. So each burst of faults or migrations is shared among the work
//! that its device ran meanwhile, in proportion to how long each overlaps it. Prefetches and copies
//! take their share too, or a kernel beside them would be billed for their migrations.

use std::collections::BTreeMap;

use serde::Serialize;

use super::history::History;
use super::tally::Tally;
use super::{FullFinding, FullLine, bytes, sum, time};
use crate::fact::PagingKind;
use crate::read::{FullItem, FullSummary, Span};

/// The most pieces of work that share one burst, so that a bad trace cannot take quadratic time.
const MAX_SHARERS: usize = 256;
/// The bytes that a prefetch is taken to move in a nanosecond: a cautious figure for PCIe 4.
const PREFETCH_GB_PER_S: u64 = 12;

/// The paging that is billed to the work of one label.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BilledPaging {
    /// The number of the device's page faults.
    pub faults: u64,
    /// The part of the work's time in which faults were being served.
    pub fault_ns: u64,
    /// The bytes that migrated to the device.
    pub migrated_bytes: u64,
}

impl BilledPaging {
    fn add(&mut self, more: Self) {
        self.faults = self.faults.saturating_add(more.faults);
        self.fault_ns = self.fault_ns.saturating_add(more.fault_ns);
        self.migrated_bytes = self.migrated_bytes.saturating_add(more.migrated_bytes);
    }

    /// What prefetching would save. The pages would still have to move.
    fn avoidable_ns(&self) -> u64 {
        self.fault_ns.saturating_sub(self.migrated_bytes / PREFETCH_GB_PER_S)
    }
}

/// Page faults, or migrations, that followed each other closely.
struct Burst {
    /// This is never empty, so that even a single instant overlaps its work.
    span: Span,
    is_migration: bool,
    amount: u64,
    busy_ns: u64,
}

/// Work that may be billed: when it ran, and its label.
type Sharer = (Span, u32);

/// The paging of one process.
#[derive(Default)]
pub(super) struct Faults {
    /// The bursts of each device.
    bursts: BTreeMap<u32, Vec<Burst>>,
}

impl Faults {
    pub fn add(&mut self, item: &FullItem<'_>) {
        if let FullItem::Paging(slice) = item
            && matches!(slice.kind, PagingKind::DeviceFaults | PagingKind::ToDevice)
        {
            self.bursts.entry(slice.row.track.device).or_default().push(Burst {
                span: slice.span.at_least_a_nanosecond(),
                is_migration: slice.kind.is_migration(),
                amount: slice.amount,
                busy_ns: slice.busy_ns,
            });
        }
    }

    /// Adds each burst to the tallies of the labels that caused it.
    pub fn bill(self, history: &History, summary: &FullSummary, tallies: &mut [Tally]) {
        for (device, mut bursts) in self.bursts {
            bursts.sort_by_key(|burst| burst.span);
            let mut upcoming =
                work_during(&bursts, device, history, summary).into_iter().peekable();
            let mut sharers = Vec::new();
            for burst in &bursts {
                sharers.retain(|&(span, _): &Sharer| span.end > burst.span.start);
                while let Some(next) = upcoming.next_if(|(span, _)| span.start < burst.span.end) {
                    if sharers.len() < MAX_SHARERS {
                        sharers.push(next);
                    }
                }
                share(burst, &sharers, tallies);
            }
        }
    }
}

/// Bills a burst to the work that overlaps it.
fn share(burst: &Burst, sharers: &[Sharer], tallies: &mut [Tally]) {
    let overlap_of = |span: Span| span.overlap(burst.span).map_or(0, Span::length);
    // Each share is taken from what is left, so that rounding loses nothing.
    let mut overlap_left: u128 = sharers.iter().map(|&(span, _)| overlap_of(span) as u128).sum();
    let mut amount_left = burst.amount;
    let mut busy_left = burst.busy_ns;
    for &(span, label) in sharers.iter().filter(|&&(span, _)| overlap_of(span) > 0) {
        let overlap = overlap_of(span);
        let take_from = |left: &mut u64| {
            let part = (u128::from(*left) * u128::from(overlap) / overlap_left) as u64;
            *left -= part;
            part
        };
        let amount = take_from(&mut amount_left);
        let fault_ns = take_from(&mut busy_left).min(overlap);
        overlap_left -= u128::from(overlap);

        tallies[label as usize].paging.get_or_insert_default().add(if burst.is_migration {
            BilledPaging { migrated_bytes: amount, ..BilledPaging::default() }
        } else {
            BilledPaging { faults: amount, fault_ns, migrated_bytes: 0 }
        });
    }
}

/// The work of a device that overlaps any of its sorted `bursts`, by start.
fn work_during(
    bursts: &[Burst],
    device: u32,
    history: &History,
    summary: &FullSummary,
) -> Vec<Sharer> {
    let mut latest_ends = Vec::with_capacity(bursts.len());
    for burst in bursts {
        latest_ends.push(burst.span.end.max(latest_ends.last().copied().unwrap_or(0)));
    }
    let overlaps_a_burst = |span: Span| {
        let first_not_over = latest_ends.partition_point(|&end| end <= span.start);
        bursts.get(first_not_over).is_some_and(|burst| burst.span.start < span.end)
    };

    let mut work = Vec::new();
    for (ran_on, executions) in history.executions_by_stream(summary) {
        if ran_on != device as usize {
            continue;
        }
        for execution in executions {
            if !execution.is_host_task && overlaps_a_burst(execution.span) {
                work.push((execution.span, execution.label));
            }
        }
    }
    work.sort_unstable();
    work
}

/// The finding on all kernels' faults. It names the kernel that lost the most time to them.
pub(super) fn finding(kernels: &[FullLine]) -> Option<FullFinding> {
    let billed = || kernels.iter().filter_map(|line| Some((line, line.paging?)));
    let (worst, of_worst) = billed().max_by_key(|(_, paging)| paging.fault_ns)?;
    let mut all = BilledPaging::default();
    for (_, paging) in billed() {
        all.add(paging);
    }

    let name = &worst.short_name;
    let who = match billed().filter(|(_, paging)| paging.fault_ns > 0).count() {
        ..=1 => format!("{name} spent {}", time(all.fault_ns)),
        count => format!(
            "{count} kernels, above all {name} with {}, spent {}",
            time(of_worst.fault_ns),
            time(all.fault_ns)
        ),
    };
    let (cause, advice) = if all.migrated_bytes == 0 {
        (
            "touching shared memory for the first time".into(),
            "Allocate it with sycl::malloc_device, or queue::prefetch it before the kernel.",
        )
    } else {
        (
            format!("which moved {} to the device", bytes(all.migrated_bytes)),
            "Call queue::prefetch before the kernel, or keep the data in sycl::malloc_device memory.",
        )
    };
    let seen = format!("{who} in {} page faults, {cause}.", all.faults);
    let saving_ns = sum(billed().map(|(_, paging)| paging.avoidable_ns()));
    Some(FullFinding::new("page-faults", saving_ns, &seen, advice).at(worst.place()))
}
