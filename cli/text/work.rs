//! The report's tables of kernels, transfers and other work.

use std::cmp::Reverse;
use std::io::{self, Write};

use urtick_trace::report::{FullLine, FullReport};

use super::columns::{Column, DURATIONS, PHASES, PLACE, TOTALS};
use super::heading::Heading;
use super::printer::Printer;
use super::short_names::{MIN_NAME_WIDTH, ShortNames};

/// The width that all figures of a kernel take in one table.
const ALL_FIGURES_WIDTH: usize = 76;
/// The least width at which one table has a kernel's name and all of its figures. A narrower
/// terminal gets the figures in two tables.
pub const ONE_TABLE_WIDTH: usize = ALL_FIGURES_WIDTH + 30;
/// The width that the figures take in the wider of those two tables.
const SPLIT_FIGURES_WIDTH: usize = 44;

/// The width that the figures leave for a kernel's name, on a terminal of this width.
pub fn name_width(terminal_width: usize) -> usize {
    if terminal_width >= ONE_TABLE_WIDTH {
        terminal_width - ALL_FIGURES_WIDTH
    } else {
        terminal_width.saturating_sub(SPLIT_FIGURES_WIDTH).max(MIN_NAME_WIDTH)
    }
}

/// Writes a table whose first column, under `title`, has the names of `lines`.
pub fn line_table<'l>(
    title: &str,
    columns: &[Column],
    lines: impl IntoIterator<Item = &'l FullLine>,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let headings: Vec<Heading> = columns.iter().map(|column| column.heading).collect();

    let mut rows = Vec::new();
    for line in lines {
        let mut cells = vec![names.of_line(line)];
        cells.extend(columns.iter().map(|column| (column.cell)(line)));
        rows.push(cells);
    }
    printer.table(title, &headings, rows)
}

/// Writes the totals and the durations of some lines, in one table if the terminal has room.
pub fn duration_tables(
    title: &str,
    lines: &[FullLine],
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    if printer.width >= ONE_TABLE_WIDTH {
        return line_table(title, &[TOTALS, DURATIONS].concat(), lines, names, printer);
    }
    line_table(title, TOTALS, lines, names, printer)?;
    line_table(title, DURATIONS, lines, names, printer)
}

/// Writes the mean time that each kind of work spends in its call, in its queue and on the device.
pub fn phase_table(
    report: &FullReport,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    // Foreign work has no call and no queue, so only its execution is known.
    let mut lines: Vec<&FullLine> =
        report.lines().filter(|line| line.foreign_count < line.count).collect();
    lines.sort_by_key(|line| Reverse((line.device_ns, line.total_ns)));
    let has_places = lines.iter().any(|line| !line.sites.is_empty());
    let place = if has_places { PLACE } else { &[] };
    line_table("Mean time", &[PHASES, place].concat(), lines, names, printer)
}
