//! The table of the program's own phases.

use std::cmp::Reverse;
use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;
use urtick_trace::range::NameKind;
use urtick_trace::report::{FullReport, RangeLine, time};

use super::columns::{NOTHING, at_most_if};
use super::heading::{COUNT, Heading, MEDIAN, WHERE};
use super::printer::Printer;
use super::short_names::{MIN_NAME_WIDTH, shorten_one};

/// Nested ranges need more rows than a brief report's other tables.
const BRIEF_RANGES: usize = 10;
/// Deeper ranges are not indented any further.
const MAX_INDENT: usize = 8;
/// The width that the figures take.
const FIGURES_WIDTH: usize = 56;
/// The most columns of a name, without its indent.
const MAX_NAME_WIDTH: usize = 48;

/// Writes the longest ranges, each under the one that encloses it.
pub fn range_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let mut chosen = candidates(&report.ranges);
    // No range is longer than the one around it, and the sort is stable, so parents come first.
    chosen.sort_by_key(|&index| Reverse(report.ranges[index].weight_ns()));
    let max_rows = printer.max_rows.max(BRIEF_RANGES);
    let title = match chosen.len() {
        count if count > max_rows => format!("Range ({max_rows} of {count})"),
        _ => "Range".into(),
    };
    chosen.truncate(max_rows);
    chosen.sort_unstable();
    let lines: Vec<&RangeLine> = chosen.iter().map(|&index| &report.ranges[index]).collect();

    let has_device_time = lines.iter().any(|line| line.has_commands());
    let mut headings = vec![COUNT, Heading::figures("Host")];
    if has_device_time {
        headings.push(Heading::figures("Device"));
    }
    headings.extend([MEDIAN, Heading::figures("Slowest"), Heading::figures("Which")]);
    let place_width = lines.iter().filter_map(|line| line.place()).map(|place| place.width()).max();
    if place_width.is_some() {
        headings.push(WHERE);
    }
    let width = printer.width.saturating_sub(place_width.unwrap_or(0));

    let mut rows = Vec::new();
    for line in lines {
        let mut cells = vec![name(line, width), line.count.to_string(), time(line.host_ns)];
        if has_device_time {
            cells.push(device_time(line));
        }
        let slowest = time(line.slowest.weight_ns());
        cells.extend([time(line.median_ns), slowest, slowest_number(line, report)]);
        if place_width.is_some() {
            cells.push(line.place().unwrap_or(NOTHING.into()));
        }
        rows.push(cells);
    }
    printer.whole_table(&title, &headings, rows)
}

/// The indices of the lines that may get a row. A Kokkos label that has named a kernel gets none,
/// since the table of kernels has it.
fn candidates(lines: &[RangeLine]) -> Vec<usize> {
    let mut is_candidate: Vec<bool> = Vec::new();
    for line in lines {
        let is_kernel = line.kind == NameKind::KernelLabel && line.has_commands();
        is_candidate.push(!is_kernel && line.parent.is_none_or(|parent| is_candidate[parent]));
    }
    (0..lines.len()).filter(|&index| is_candidate[index]).collect()
}

fn name(line: &RangeLine, width: usize) -> String {
    let indent = "  ".repeat(MAX_INDENT.min(line.depth as usize));
    let room = width.saturating_sub(FIGURES_WIDTH + indent.len());
    let title = line.title();
    if title.is_empty() {
        return indent + "(no name)";
    }
    indent + &shorten_one(&title, room.clamp(MIN_NAME_WIDTH, MAX_NAME_WIDTH))
}

fn device_time(line: &RangeLine) -> String {
    match line.device_ns {
        Some(nanos) if line.has_commands() => at_most_if(line.device_is_upper_bound, time(nanos)),
        _ => NOTHING.into(),
    }
}

/// The slowest instance's number, and what else it takes to find the instance and read its time.
fn slowest_number(line: &RangeLine, report: &FullReport) -> String {
    let slowest = line.slowest;
    let mut text = format!("#{}", slowest.number);
    if report.processes.len() > 1 {
        text += &format!(" of {}", report.processes[slowest.process].title);
    }
    if slowest.weight_ns() > slowest.host_ns {
        text += ", on the device";
    }
    text
}
