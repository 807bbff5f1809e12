//! Groups the devices' idle gaps by what ran before and after them. [`idle`](super::idle) says what
//! a gap and its causes are.

mod findings;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::FullProcess;
use super::history::{Execution, History};
use super::idle::{Cause, Gap, GapFinder, IdlePart, IdleTimes};
use super::time_by_rank::TimeByRank;
use super::wall::HostTimeline;
use crate::read::{Bound, Class, FullSummary, Labels, Site, SiteId, Span};

/// The most groups that are told apart in one process, and in the run.
const MAX_GROUPS: usize = 1 << 16;
/// The most groups that the report lists.
const MAX_LINES: usize = 100;

/// All gaps that have the same work before them and the same work after them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GapLine {
    /// What the device ran before the gaps.
    pub before: GapSide,
    /// What the device ran after the gaps.
    pub after: GapSide,
    /// The sites of both sides, as in `a.cpp:12 to a.cpp:30`, if either is known. This is safe to print.
    pub place: Option<String>,
    /// The number of gaps.
    pub count: u64,
    /// Their idle time, summed over devices.
    pub total_ns: u64,
    /// The idle time of the longest gap.
    pub max_ns: u64,
    /// The number of the longest gap among those of its device, from 1.
    pub max_number: u64,
    /// The parts of `total_ns` by their cause, the largest first.
    pub causes: Vec<IdlePart>,
}

/// The work on one side of a gap.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GapSide {
    /// The label's name.
    pub name: String,
    /// The label's [short name](Labels::short_name).
    pub short_name: String,
    /// Where the work was submitted, if that is known.
    pub site: Option<Site>,
}

/// The labels and sites before and after a gap.
type Neighbours = [(u32, Option<SiteId>); 2];

/// Running totals for the gaps with the same [`Neighbours`].
#[derive(Clone, Copy, Default)]
struct Group {
    count: u64,
    times: IdleTimes,
    max_ns: u64,
    max_number: u64,
    /// The sum of each [`Gap::long_host_code_ns`].
    host_code_ns: u64,
    /// The largest [`Gap::long_host_code_ns`] of one gap, and that gap's number.
    most_host_code: (u64, u64),
    /// The part of `host_code_ns` by which the processes would be shorter without it.
    saving_ns: u64,
    /// The host code that is taken for a wait for the slowest rank, and so is not in `saving_ns`.
    waiting_ns: u64,
}

impl Group {
    fn add_gap(&mut self, gap: &Gap) {
        let times = &gap.times;
        self.count += 1;
        self.times.add_all(times);
        if times.total() > self.max_ns {
            self.max_ns = times.total();
            self.max_number = self.count;
        }
        self.host_code_ns += gap.long_host_code_ns;
        self.most_host_code = self.most_host_code.max((gap.long_host_code_ns, self.count));
    }

    fn add_group(&mut self, other: &Self) {
        self.count += other.count;
        self.times.add_all(&other.times);
        if other.max_ns > self.max_ns {
            self.max_ns = other.max_ns;
            self.max_number = other.max_number;
        }
        self.host_code_ns = self.host_code_ns.saturating_add(other.host_code_ns);
        self.most_host_code = self.most_host_code.max(other.most_host_code);
        self.saving_ns = self.saving_ns.saturating_add(other.saving_ns);
    }
}

/// Groups by their neighbours. Once there are [`MAX_GROUPS`], new ones are left out.
#[derive(Default)]
struct Groups(FxHashMap<Neighbours, Group>);

impl Groups {
    fn get_mut(&mut self, neighbours: Neighbours) -> Option<&mut Group> {
        if self.0.len() >= MAX_GROUPS {
            return self.0.get_mut(&neighbours);
        }
        Some(self.0.entry(neighbours).or_default())
    }

    /// The `count` groups for which `size` is largest, the largest first.
    fn largest(&self, count: usize, size: fn(&Group) -> u64) -> Vec<(&Neighbours, &Group)> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_unstable_by_key(|&(neighbours, group)| (Reverse(size(group)), neighbours));
        groups.truncate(count);
        groups
    }
}

/// The gaps of one device, as one process used it.
#[derive(Default)]
pub(super) struct DeviceGaps {
    /// All of the device's idle time.
    pub idle: IdleTimes,
    groups: Groups,
}

impl DeviceGaps {
    fn add(&mut self, gap: Option<Gap>) {
        let Some(gap) = gap else {
            return;
        };
        self.idle.add_all(&gap.times);
        let neighbours = [gap.before, gap.after].map(|side| (side.label, side.site));
        if let Some(group) = self.groups.get_mut(neighbours) {
            group.add_gap(&gap);
        }
    }
}

/// The gaps of each of a process's devices, indexed by the device's number.
pub(super) fn of_devices(
    history: &History,
    summary: &FullSummary,
    host: &HostTimeline,
    labels: &Labels,
) -> Vec<DeviceGaps> {
    with_idle_pieces(history, summary, host, labels, |_, _, _| {})
}

/// Like [`of_devices`], and calls `on_idle` with the device's number, the cause and the span of each
/// piece of idle time.
pub(super) fn with_idle_pieces(
    history: &History,
    summary: &FullSummary,
    host: &HostTimeline,
    labels: &Labels,
    mut on_idle: impl FnMut(usize, Cause, Span),
) -> Vec<DeviceGaps> {
    let mut has_landmarks = vec![false; summary.devices.len()];
    for (device, executions) in history.executions_by_stream(summary) {
        has_landmarks[device] |= executions.iter().any(|it| is_landmark(it, labels));
    }
    // libsycl builds a program when its first kernel is launched. An older adapter did not record that.
    let records_builds = summary.lifetime.first_use.is_some();
    let builds_until = summary.part.first_kernel_start.filter(|_| !records_builds).unwrap_or(0);

    let mut gaps: Vec<_> = summary.devices.iter().map(|_| DeviceGaps::default()).collect();
    let mut finders: Vec<Option<GapFinder<'_>>> = summary.devices.iter().map(|_| None).collect();
    history.for_each_by_start(summary, |device, execution| {
        let finder = finders[device]
            .get_or_insert_with(|| GapFinder::new(host.sweep(), execution, builds_until));
        let ends_gap = is_landmark(execution, labels) || !has_landmarks[device];
        let on_idle = |cause, span| on_idle(device, cause, span);
        gaps[device].add(finder.add(execution, ends_gap, is_transfer(execution, labels), on_idle));
    });
    for (device, finder) in finders.into_iter().enumerate() {
        let on_idle = |cause, span| on_idle(device, cause, span);
        gaps[device].add(finder.and_then(|finder| finder.finish(on_idle)));
    }
    gaps
}

fn is_transfer(execution: &Execution, labels: &Labels) -> bool {
    labels.all[execution.label as usize].class == Class::Transfer
}

/// Whether an execution ends a gap, on a device that has any such.
pub(super) fn is_landmark(execution: &Execution, labels: &Labels) -> bool {
    !is_transfer(execution, labels) && execution.bound != Some(Bound::HostTime)
}

/// The gaps of all processes that are read so far.
#[derive(Default)]
pub(super) struct GapTable {
    groups: Groups,
    /// Each rank's part of [`Group::saving_ns`], for the groups that have any.
    savings: FxHashMap<Neighbours, TimeByRank>,
    /// Whether the run is a job, whose host code may be MPI's.
    has_ranks: bool,
}

impl GapTable {
    pub fn add_process(&mut self, process: &FullProcess, devices: Vec<DeviceGaps>) {
        // Commands that are missing from the trace would pass for host code, as would the calls that
        // submit a batch's commands.
        let slack_ns =
            if process.lacks_commands() || process.has_batches() { 0 } else { process.slack_ns() };
        let mut of_process = Groups::default();
        for (neighbours, of_device) in devices.into_iter().flat_map(|device| device.groups.0) {
            if let Some(group) = of_process.get_mut(neighbours) {
                group.add_group(&of_device);
                // Host code that keeps several devices waiting can be saved only once.
                group.saving_ns = group.saving_ns.max(of_device.host_code_ns.min(slack_ns));
            }
        }
        for (neighbours, group) in of_process.0 {
            if let Some(of_run) = self.groups.get_mut(neighbours) {
                of_run.add_group(&group);
                if process.rank.is_some() && group.saving_ns > 0 {
                    self.savings.entry(neighbours).or_default().add(process.rank, group.saving_ns);
                }
            }
        }
        self.has_ranks |= process.rank.is_some_and(|rank| rank > 0);
    }

    /// The largest groups, by falling idle time.
    pub fn lines(&self, labels: &Labels) -> Vec<GapLine> {
        let largest = self.groups.largest(MAX_LINES, |group| group.times.total());
        largest.into_iter().map(|(neighbours, group)| line(neighbours, group, labels)).collect()
    }
}

fn line(neighbours: &Neighbours, group: &Group, labels: &Labels) -> GapLine {
    let [before, after] = neighbours.map(|(label, site)| GapSide {
        name: labels.all[label as usize].name.clone(),
        short_name: labels.short_name(label).into(),
        site: site.map(|site| labels.sites.get(site).clone()),
    });
    GapLine {
        place: place(before.site.as_ref(), after.site.as_ref()),
        before,
        after,
        count: group.count,
        total_ns: group.times.total(),
        max_ns: group.max_ns,
        max_number: group.max_number,
        causes: group.times.parts(),
    }
}

fn place(before: Option<&Site>, after: Option<&Site>) -> Option<String> {
    match (before, after) {
        (None, None) => None,
        (Some(before), None) => Some(format!("after {before}")),
        (None, Some(after)) => Some(format!("before {after}")),
        (Some(before), Some(after)) => Some(format!("{before} to {after}")),
    }
}
