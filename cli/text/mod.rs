//! The report as text for a terminal. This file says which tables there are, and in what order. Each
//! subject has a module that fills its tables, and [`printer`] lays them out.

mod columns;
mod devices;
mod diff;
mod full_names;
mod hardware;
mod heading;
mod memory;
mod printer;
mod ranges;
mod ranks;
mod short_names;
mod wall;
mod work;

use std::io::{self, Write};
use std::os::fd::AsFd;

use urtick_trace::options::Choice;
use urtick_trace::read::names::printable;
use urtick_trace::report::{FullReport, time};

use columns::{AT_A_GLANCE, PLACE, TOTALS, TRAFFIC};
pub use diff::write_diff;
pub use full_names::write_full_names;
use printer::Printer;
use short_names::ShortNames;
use work::ONE_TABLE_WIDTH;

/// The width of output that does not go to a terminal.
const DEFAULT_WIDTH: usize = 132;
/// A terminal that is narrower than this is treated as if it had this width.
const MIN_WIDTH: usize = 40;

/// How much of a report is printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// About one screen: the largest rows of the tables that say what to change.
    Brief,
    All,
}

impl Detail {
    /// The most rows of one table, unless `--top` says how many.
    fn max_rows(self) -> usize {
        match self {
            Self::Brief => 5,
            Self::All => 25,
        }
    }
}

/// The width to lay a report out for, if it is written to `stream`.
pub fn width_of(stream: impl AsFd) -> usize {
    match terminal_size::terminal_size_of(stream) {
        Some((width, _height)) => usize::from(width.0).max(MIN_WIDTH),
        None => DEFAULT_WIDTH,
    }
}

/// Writes a report, with tables that fit `width` columns.
pub fn write_report(
    report: &FullReport,
    detail: Detail,
    width: usize,
    out: impl Write,
) -> io::Result<()> {
    let figure_width = if width > ONE_TABLE_WIDTH { 9 } else { 8 };
    let mut writer = ReportWriter {
        report,
        names: ShortNames::new(report, work::name_width(width)),
        printer: Printer {
            out,
            width,
            figure_width,
            max_rows: report.top.unwrap_or(0).max(detail.max_rows()),
            detail,
        },
    };
    writer.write()
}

struct ReportWriter<'a, W> {
    report: &'a FullReport,
    names: ShortNames<'a>,
    printer: Printer<W>,
}

impl<W: Write> ReportWriter<'_, W> {
    fn write(&mut self) -> io::Result<()> {
        let report = self.report;
        self.heading()?;
        for warning in &report.warnings {
            self.printer.paragraph(&format!("Warning: {warning}"))?;
        }
        wall::wall_table(report, &self.names, &mut self.printer)?;
        ranks::slowest_rank(report, &mut self.printer)?;
        wall::findings(report, &mut self.printer)?;
        ranges::range_table(report, &mut self.printer)?;
        // A filter that leaves no work has its own warning.
        if report.is_empty() && report.filter.is_none() {
            self.printer.paragraph(
                "No command was traced. The program ran none on urtick's devices, or none during \
                 the capture.",
            )?;
        }

        devices::device_table(report, &mut self.printer)?;
        wall::gap_table(report, &mut self.printer)?;
        ranks::imbalance_table(report, &self.names, &mut self.printer)?;
        match self.printer.detail {
            Detail::Brief => self.rest_in_brief(),
            Detail::All => self.rest_in_full(),
        }
    }

    fn rest_in_brief(&mut self) -> io::Result<()> {
        let Self { report, names, printer } = self;
        let of_work = [TOTALS, AT_A_GLANCE, PLACE].concat();
        let of_transfers = [TOTALS, TRAFFIC, PLACE].concat();
        work::line_table("Kernel", &of_work, &report.kernels, names, printer)?;
        work::line_table("Other work", &of_work, &report.others, names, printer)?;
        work::line_table("Transfer", &of_transfers, &report.transfers, names, printer)?;
        if report.kernels.iter().any(|line| line.paging.is_some()) {
            memory::fault_table(report, printer)?;
        } else {
            memory::paging_table(report, printer)?;
        }
        memory::memory_table(report, printer)?;

        writeln!(printer.out)?;
        // The notes that explain the marks of bounds are long, and nearly every report has them.
        let (on_marks, others) = report.split_notes();
        for note in others {
            printer.wrapped(&format!("Note: {note}"))?;
        }
        printer.wrapped(if on_marks.is_empty() {
            "`urtick report --all` has every table."
        } else {
            "≤ is at most, ≥ at least, and ~ about. `urtick report --all` says why, and has every table."
        })
    }

    fn rest_in_full(&mut self) -> io::Result<()> {
        let Self { report, names, printer } = self;
        work::duration_tables("Kernel", &report.kernels, names, printer)?;
        hardware::kernel_table(report, names, printer)?;
        work::duration_tables("Other work", &report.others, names, printer)?;
        let of_transfers = [TOTALS, TRAFFIC].concat();
        work::line_table("Transfer", &of_transfers, &report.transfers, names, printer)?;
        memory::paging_table(report, printer)?;
        memory::fault_table(report, printer)?;
        memory::memory_table(report, printer)?;
        work::phase_table(report, names, printer)?;
        wall::wait_table(report, names, printer)?;
        hardware::power_table(report, printer)?;
        for note in &report.notes {
            printer.paragraph(&format!("Note: {note}"))?;
        }
        Ok(())
    }

    fn heading(&mut self) -> io::Result<()> {
        let processes = &self.report.processes;
        let program = printable(&processes[0].program);
        let whose = match processes.as_slice() {
            [only] => only.title.clone(),
            several => format!("{} processes", several.len()),
        };
        let mut uncertainty_ns = 0;
        let mut corrections = 0_u64;
        for process in processes {
            uncertainty_ns = process.summary.uncertainty_ns.max(uncertainty_ns);
            corrections = corrections.saturating_add(process.summary.corrections);
        }

        let level = self.report.level.name();
        let clock = self.report.clock.name();
        let out = &mut self.printer.out;
        writeln!(out, "A {level} trace of {program} ({whose})")?;
        if self.printer.detail == Detail::All {
            let uncertainty = time(uncertainty_ns);
            writeln!(out, "Clock: {clock}, within {uncertainty}, {corrections} corrections")?;
        }
        if let Some(flags) = &self.report.filter {
            writeln!(out, "Part: {flags}")?;
        }
        for timer in &self.report.timers {
            self.printer.wrapped(&format!("Timer: {timer}"))?;
        }
        Ok(())
    }
}
