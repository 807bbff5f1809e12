//! Tells the user what is irregular about a run's ranges, and when its capture was on.

use super::{FullProcess, FullReport, sum, time};
use crate::FullLevel;
use crate::range::{MAX_NAMES, OTHER_NAMES, Trigger};
use crate::read::names::printable;
use crate::read::{Capture, IrregularRanges, MAX_RANGE_DEPTH, MAX_RANGE_INSTANCES};

pub(super) fn notes(report: &FullReport) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(capture_note(&report.processes));
    notes.extend(irregularity_note(&report.processes));
    if report.level == FullLevel::Coarse && !report.ranges.is_empty() {
        notes.push(
            "A batch may span several ranges, so its time counts for none. Only a fine trace gives \
             the device's time of each range."
                .into(),
        );
    }
    notes
}

/// One note for all that is irregular, since one mistake often shows in several ways.
fn irregularity_note(processes: &[FullProcess]) -> Option<String> {
    let total = |count: fn(&IrregularRanges) -> u64| {
        sum(processes.iter().map(|process| count(&process.summary.irregular_ranges)))
    };
    let kinds = [
        (
            "Ranges that never ended, and count until the next of their name or the trace's end"
                .into(),
            total(|ranges| ranges.unended),
        ),
        (
            "Ends that matched no open range, such as pops on another thread than the push".into(),
            total(|ranges| ranges.stray_ends),
        ),
        (
            "Ranges that another thread ended, and have only the launches of the thread that began \
             them"
                .into(),
            total(|ranges| ranges.cross_thread),
        ),
        (
            format!("Ranges counted as \"{OTHER_NAMES}\", as a process keeps {MAX_NAMES} names"),
            total(|ranges| ranges.beyond_name_limit),
        ),
        (
            format!(
                "Ranges left out, as they lie inside {MAX_RANGE_DEPTH} others or come after a \
                 process's first {MAX_RANGE_INSTANCES}"
            ),
            total(|ranges| ranges.left_out),
        ),
    ];
    let occurred = kinds.iter().filter(|(_, count)| *count > 0);
    let sentences: Vec<String> =
        occurred.map(|(what, count)| format!("{what}: {count}.")).collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn capture_note(processes: &[FullProcess]) -> Option<String> {
    let captures = processes.iter().filter_map(|process| process.summary.capture.as_ref());
    let Capture { trigger, count, total_ns, .. } =
        captures.max_by_key(|capture| (capture.total_ns, capture.count))?;
    let cause = match trigger {
        Trigger::Range(selector) => format!("range \"{}\"", printable(selector)),
        Trigger::Signal => "signal".into(),
    };
    let how_often = match count {
        0 => return Some(format!("The capture never began, as no {cause} came.")),
        1 => "once".into(),
        _ => format!("{count} times"),
    };
    Some(format!(
        "A {cause} switched the capture on {how_often}, for {} in all. The commands and ranges of \
         other times are not in the trace.",
        time(*total_ns)
    ))
}
