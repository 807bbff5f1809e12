//! Fills in those parts of the report on a summary that commands and waits give in other traces.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::wall::Part;
use super::{
    DeviceReport, FullDevice, FullLine, FullProcess, FullReport, Power, RangeLine, SlowestRange,
};
use crate::FullLevel;
use crate::range::Name;
use crate::read::Span;
use crate::summary::{DeviceTotals, Durations, HostTotals, RangeTotals};

/// How to read the report on a summary.
pub(super) const NOTE: &str = "A summary has no single commands, so it lacks idle gaps, source \
    lines, allocations, what waits were for, and most findings. Its medians and p95 are within 3.2%.";

/// Gives a process its devices and the parts of its wall time.
pub(super) fn complete(process: &mut FullProcess, origin_ns: u64) {
    let totals = process.summary.totals.clone();
    for (device, active) in &totals.devices {
        let device = device_of(process, device, *active, origin_ns);
        process.devices.push(device);
    }
    for host in &totals.hosts {
        process.blocked_ns = process.blocked_ns.saturating_add(host.all_waits_ns);
        take_from_host_code(process, host);
    }
}

fn device_of(
    process: &FullProcess,
    totals: &DeviceTotals,
    active: Span,
    origin_ns: u64,
) -> FullDevice {
    let id = totals.device as usize;
    let busy_ns = totals.busy_ns.min(active.length());
    FullDevice {
        basic: DeviceReport {
            id,
            name: process.summary.devices[id].name.clone(),
            first_ns: active.start.saturating_sub(origin_ns),
            last_ns: active.end.saturating_sub(origin_ns),
            busy_ns,
            idle_ns: active.length() - busy_ns,
            kernel_ns: totals.kernel_ns.min(busy_ns),
        },
        timers: process.summary.timings[id].timers.clone(),
        min_busy_ns: totals.min_busy_ns.min(busy_ns),
        max_busy_ns: if process.lacks_commands() { active.length() } else { totals.max_busy_ns },
        use_fraction: Some(busy_ns as f64 / active.length().max(1) as f64),
        idle: Vec::new(),
        power: Power::of(&totals.sensors),
    }
}

/// Without single calls, all time in the adapter has so far counted as the host's own code.
fn take_from_host_code(process: &mut FullProcess, host: &HostTotals) {
    let parts = [
        (Part::SettingUp, host.setting_up_ns),
        (Part::Building, host.building_ns),
        (Part::Blocked, host.blocked_ns),
        (Part::Allocating, host.allocating_ns),
        (Part::TearingDown, host.tearing_down_ns),
        (Part::Submitting, host.submitting_ns),
    ];
    for (part, nanos) in parts {
        let moved_ns = nanos.min(process.wall_part(Part::HostCode));
        for row in &mut process.wall {
            if row.name == Part::HostCode.name() {
                row.ns -= moved_ns;
            } else if row.name == part.name() {
                row.ns += moved_ns;
            }
        }
    }
}

/// A summary does not say what waits were for, so each line is taken to have its share of them. Gives
/// `None` for other traces.
pub(super) fn awaited_ns(report: &FullReport, line: &FullLine) -> Option<u64> {
    let share = line.share.filter(|_| report.level == FullLevel::Summary)?;
    Some((share * report.waits.total_ns as f64) as u64)
}

/// A line for each range of the processes that have summaries, by falling time.
pub(super) fn range_lines(processes: &[FullProcess], origin_ns: u64) -> Vec<RangeLine> {
    let mut by_name: Vec<Vec<(usize, &RangeTotals)>> = Vec::new();
    let mut indices = FxHashMap::<&Name, usize>::default();
    for (process, FullProcess { summary, .. }) in processes.iter().enumerate() {
        for range in &summary.totals.ranges {
            let index = *indices.entry(&range.name).or_insert(by_name.len());
            by_name.resize_with(indices.len(), Vec::new);
            by_name[index].push((process, range));
        }
    }
    let mut lines: Vec<RangeLine> =
        by_name.iter().filter_map(|parts| range_line(parts, origin_ns)).collect();
    lines.sort_by_key(|line| Reverse(line.host_ns));
    lines
}

/// Adds up the totals of one name, each of which comes with the index of its process.
fn range_line(parts: &[(usize, &RangeTotals)], origin_ns: u64) -> Option<RangeLine> {
    let &(process, slowest) = parts.iter().max_by_key(|(_, range)| range.durations.max_ns)?;
    let mut durations = Durations::default();
    for (_, range) in parts {
        durations.add_all(&range.durations);
    }
    let name = &slowest.name;
    Some(RangeLine {
        name: name.text.clone(),
        domain: (!name.domain.is_empty()).then(|| name.domain.clone()),
        kind: name.kind,
        parent: None,
        depth: 0,
        count: durations.count,
        unended_count: None,
        host_ns: durations.total_ns,
        median_ns: durations.percentile(50),
        commands: None,
        device_ns: None,
        device_is_upper_bound: false,
        sites: Vec::new(),
        slowest: SlowestRange {
            number: slowest.slowest_number,
            process,
            start_ns: slowest.slowest_start.saturating_sub(origin_ns),
            host_ns: slowest.durations.max_ns,
            device_ns: None,
            site: None,
        },
        host_ns_by_process: parts
            .iter()
            .map(|(at, range)| (*at, range.durations.total_ns))
            .collect(),
    })
}
