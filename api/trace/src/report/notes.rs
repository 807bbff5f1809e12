//! Tells the user where a report's times came from, and how to read those that are not exact.

use std::collections::BTreeMap;

use super::{FullDevice, FullProcess, FullReport, sum, time};
use crate::read::names::printable;
use crate::read::{Bound, DeviceTimer};
use crate::{FullLevel, Timer};

/// The most devices that are named for one timer.
const MAX_DEVICES_NAMED: usize = 3;
/// Host code outside the devices' work gets a note from this length and this share of the wall time.
const MIN_OUTER_HOST_CODE_NS: u64 = 100_000_000;
const MIN_OUTER_HOST_CODE_PERCENT: u64 = 25;

/// A phrase for each way in which devices were timed. If there are several, each names its devices.
pub(super) fn timers(processes: &[FullProcess]) -> Vec<String> {
    let mut devices_by_phrase = BTreeMap::<String, Vec<String>>::new();
    for process in processes {
        for device in &process.devices {
            let name = match processes {
                [_] => format!("device {}", device.id),
                _ => format!("device {} of {}", device.id, process.title),
            };
            devices_by_phrase.entry(timers_of(device)).or_default().push(name);
        }
    }
    if devices_by_phrase.len() == 1 {
        return devices_by_phrase.into_keys().collect();
    }

    let mut phrases = Vec::new();
    for (phrase, mut devices) in devices_by_phrase {
        if devices.len() > MAX_DEVICES_NAMED {
            let unnamed = devices.drain(MAX_DEVICES_NAMED..).count();
            devices.push(format!("and {unnamed} more"));
        }
        phrases.push(format!("on {}: {phrase}", devices.join(", ")));
    }
    phrases
}

fn timers_of(device: &FullDevice) -> String {
    if device.timers.is_empty() {
        return Timer::Markers.title().into();
    }
    let phrases: Vec<String> = device.timers.iter().map(describe).collect();
    phrases.join(", and later ")
}

fn describe(DeviceTimer { timer, detail }: &DeviceTimer) -> String {
    let name = timer.title();
    if detail.is_empty() {
        return name.into();
    }
    format!("{name} ({})", printable(detail))
}

/// A note for each reason for upper bounds that the report has, and one for the marks on devices'
/// figures.
pub(super) fn on_marks(report: &FullReport) -> Vec<String> {
    let mut counts = BTreeMap::<Bound, u64>::new();
    for (&bound, &count) in report.lines().flat_map(|line| &line.upper_bounds) {
        *counts.entry(bound).or_default() += count;
    }
    let mut notes: Vec<String> =
        counts.into_iter().map(|(bound, count)| bound_note(bound, count)).collect();

    if report.devices().any(FullDevice::may_be_more_busy) {
        notes.push(
            "A device may have been busy in time that counts as idle. The truth may be more than a \
             figure with ≥, less than one with ≤, and on either side of one with ~."
                .into(),
        );
    }
    notes
}

/// Says what the trace's version, its level or a filter keeps out of the report.
pub(super) fn others(report: &FullReport) -> Vec<String> {
    let mut notes = Vec::new();
    if report.processes.iter().any(|process| process.summary.format_version == 1) {
        notes.push(
            "A trace of format version 1 does not say which times are only upper bounds because the \
             device was shared or the host was busy. It has none of libraries' work, and no time \
             for builds, allocations, the program's start or its exit."
                .into(),
        );
    }
    let has_whole_memory = |process: &FullProcess| {
        process.summary.is_narrowed_in_time() && !process.memory.heaps.is_empty()
    };
    if report.processes.iter().any(has_whole_memory) {
        notes.push("The figures of memory are those of the whole run.".into());
    }
    if report.level == FullLevel::Summary {
        notes.push(super::of_summary::NOTE.into());
    }
    notes.extend(wall_notes(report));
    notes
}

/// Says what the wall time lacks, and what its parts cannot tell apart.
fn wall_notes(report: &FullReport) -> Vec<String> {
    let mut notes = Vec::from_iter(outer_host_code_note(&report.processes));
    let mut lifetimes = report.processes.iter().map(|process| &process.summary.lifetime);
    if lifetimes.any(|life| life.first_use.is_some() && life.ended.is_none()) {
        notes.push(
            "The wall time lacks the end of the exit, which only `urtick run` sees, and only of the \
             process that it starts."
                .into(),
        );
    }
    if report.level == FullLevel::Coarse {
        notes
            .push("In a coarse trace, most of the time for submitting counts as host code.".into());
    }
    notes
}

/// Points out much host code before the devices' first work or after their last, which no gap has.
///
/// This is no finding, because the trace cannot tell how much of that code could be saved.
fn outer_host_code_note(processes: &[FullProcess]) -> Option<String> {
    // The first and the last work that such a report has may not be the run's.
    let is_partial = |it: &FullProcess| it.lacks_commands() || it.summary.is_narrowed_in_time();
    if processes.iter().any(is_partial) {
        return None;
    }
    let mean = |of: fn(&FullProcess) -> u64| sum(processes.iter().map(of)) / processes.len() as u64;
    let before_ns = mean(|process| process.host_code_before_work_ns);
    let after_ns = mean(|process| process.host_code_after_work_ns);
    let share_ns = mean(|process| process.wall_ns) / 100 * MIN_OUTER_HOST_CODE_PERCENT;
    (sum([before_ns, after_ns]) >= share_ns.max(MIN_OUTER_HOST_CODE_NS)).then(|| {
        format!(
            "Of the host code, {} ran before the first work on a device and {} after the last. A \
             device's idle time and use leave that out. A CPU profiler or ranges can divide it.",
            time(before_ns),
            time(after_ns)
        )
    })
}

fn bound_note(bound: Bound, count: u64) -> String {
    const LEFT_OUT: &str =
        "Where there are exact times, the median, p95, min and max are of those.";
    let explanation = match bound {
        Bound::Contended => {
            format!("the work may have waited while other work had the device. {LEFT_OUT}")
        }
        Bound::HeldUp => format!("the submitting thread was held up. {LEFT_OUT}"),
        Bound::HostTime => "the host spent much of the time in a host task, a native command or a \
                            call that blocked, such as a pageable copy. Such time is left out of \
                            the shares and of the device's use."
            .into(),
        Bound::Batch => "a batch includes the idle gaps between its commands. Only a fine trace \
                         shows the device's use."
            .into(),
    };
    match count {
        1 => format!("1 time is an upper bound (≤): {explanation}"),
        _ => format!("{count} times are upper bounds (≤): {explanation}"),
    }
}
