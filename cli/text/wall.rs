//! The report's tables of the wall time, of idle gaps and of waits, and its findings.

use std::io::{self, Write};

use urtick_trace::report::{FullReport, GapSide, Waits, WallPart, time};

use super::Detail;
use super::columns::{NOTHING, at_least_if, percent};
use super::heading::{COUNT, Heading, MAX, Priority, WHERE};
use super::printer::{Cells, Printer};
use super::short_names::{MIN_NAME_WIDTH, ShortNames, shorten_one};

/// The most findings, and the most groups of gaps, in a brief report.
const BRIEF_FINDINGS_OR_GAPS: usize = 3;
/// The width that the table of gaps needs besides its two names.
const GAP_FIGURES_WIDTH: usize = 68;

/// The processes' mean wall time.
fn mean_wall_ns(report: &FullReport) -> u64 {
    mean(report.processes.iter().map(|process| process.wall_ns))
}

fn mean(times: impl ExactSizeIterator<Item = u64>) -> u64 {
    let count = times.len().max(1) as u128;
    (times.map(u128::from).sum::<u128>() / count) as u64
}

fn share_of_wall(report: &FullReport, nanos: u64) -> String {
    percent(nanos as f64 / mean_wall_ns(report).max(1) as f64)
}

/// Says what a part of the wall time is. For the blocked time, also names the work that the host waited
/// longest for, which can be a small part of the waiting.
fn explain(part: &WallPart, waits: &Waits, names: &ShortNames<'_>) -> String {
    let description = part.description();
    let Some(longest) = waits.longest_named().filter(|_| part.is_blocked()) else {
        return description.into();
    };
    let name = names.get(&longest.name, longest.symbol.as_deref());
    let share = 100.0 * longest.blocked_ns as f64 / waits.total_ns as f64;
    format!("{description}, {share:.0}% for {name}")
}

pub fn wall_table(
    report: &FullReport,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let processes = &report.processes;
    let mut rows = Vec::new();
    for (index, part) in processes[0].wall.iter().enumerate() {
        let nanos = mean(processes.iter().map(|process| process.wall[index].ns));
        if nanos > 0 {
            let words = explain(part, &report.waits, names);
            rows.push(vec![part.name.into(), time(nanos), share_of_wall(report, nanos), words]);
        }
    }
    let is_lower_bound = processes.iter().any(|process| !process.wall_is_complete);
    let total = at_least_if(is_lower_bound, time(mean_wall_ns(report)));
    let title = if processes.len() > 1 { "Mean wall time" } else { "Wall time" };
    let explanation = Heading::words("").with(Priority::Low);
    let headings = [Heading::figures(&total), Heading::figures("100.0%"), explanation];
    printer.whole_table(title, &headings, rows)
}

fn max_rows(report: &FullReport, printer: &Printer<impl Write>) -> usize {
    match printer.detail {
        Detail::Brief => report.top.unwrap_or(0).max(BRIEF_FINDINGS_OR_GAPS),
        Detail::All => printer.max_rows,
    }
}

pub fn gap_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let name_width = (printer.width.saturating_sub(GAP_FIGURES_WIDTH) / 2).max(MIN_NAME_WIDTH);
    let name = |side: &GapSide| shorten_one(&side.short_name, name_width);
    let mut rows = Vec::new();
    for gap in report.gaps.iter().take(max_rows(report, printer)) {
        rows.push(vec![
            format!("{} → {}", name(&gap.before), name(&gap.after)),
            gap.count.to_string(),
            time(gap.total_ns),
            time(gap.max_ns),
            gap.causes.first().map_or(NOTHING, |cause| cause.name).into(),
            gap.place.clone().unwrap_or(NOTHING.into()),
        ]);
    }
    let cause = Heading::words("Mostly for").with(Priority::High);
    printer.table(
        "Device idle between",
        &[COUNT, Heading::figures("Total"), MAX, cause, WHERE],
        rows,
    )
}

pub fn findings(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    if report.findings.is_empty() {
        return Ok(());
    }
    writeln!(printer.out)?;
    let (shown, hidden) =
        report.findings.split_at(max_rows(report, printer).min(report.findings.len()));
    for finding in shown {
        // A place that is only a kernel's name is in the text already.
        let place = finding.place.as_ref().filter(|&place| !finding.text.contains(place));
        printer.wrapped(&format!(
            "Finding: could save {} ({}). {}{}",
            time(finding.saving_ns),
            share_of_wall(report, finding.saving_ns),
            finding.text,
            place.map_or(String::new(), |place| format!(" Where: {place}."))
        ))?;
    }
    if !hidden.is_empty() {
        let kinds: Vec<&str> = hidden.iter().map(|finding| finding.kind).collect();
        printer.wrapped(&format!("Smaller findings: {}.", kinds.join(", ")))?;
    }
    Ok(())
}

/// Writes what the host was blocked for.
pub fn wait_table(
    report: &FullReport,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let waits = &report.waits;
    let row = |name: &str, nanos: u64| -> Cells {
        let share = nanos as f64 / waits.total_ns.max(1) as f64;
        vec![name.into(), time(nanos), percent(share)]
    };

    let (named, others) = waits.rows.split_at(printer.max_rows.min(waits.rows.len()));
    let mut rows = Vec::new();
    for billed in named {
        let name = names.get(&billed.name, billed.symbol.as_deref());
        rows.push(row(&name, billed.blocked_ns));
    }
    let sums = [
        ("(other work)", others.iter().map(|billed| billed.blocked_ns).sum()),
        ("(waiting)", waits.unexplained_ns),
        ("(in all)", waits.total_ns),
    ];
    for (name, nanos) in sums {
        if nanos > 0 {
            rows.push(row(name, nanos));
        }
    }
    printer.whole_table("Host blocked for", &["Time", "Share"].map(Heading::figures), rows)
}
