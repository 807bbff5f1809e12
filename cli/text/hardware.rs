//! The tables of kernels' occupancy and of devices' power.

use std::io::{self, Write};

use urtick_trace::report::{FullReport, Power, Resources, bytes, time};

use super::columns::{NOTHING, lower_grid_occupancy, percent};
use super::heading::Heading;
use super::printer::{Cells, Printer};
use super::short_names::ShortNames;

/// A column's heading, and its cell for a row that has such a figure.
type OptionalColumn<T> = (&'static str, fn(&T) -> Option<String>);

const KERNEL_COLUMNS: &[OptionalColumn<Resources>] = &[
    ("Occupancy", |it| it.occupancy.map(|part| percent(part.into()))),
    ("Limit", |it| it.occupancy_limit.map(|limit| limit.title().into())),
    ("With grid", lower_grid_occupancy),
    ("Registers", |it| it.registers.map(|count| count.to_string())),
    ("Local", |it| it.local_memory.and_then(nonzero_bytes)),
    ("Spills", |it| it.private_memory.and_then(nonzero_bytes)),
];

const POWER_COLUMNS: &[OptionalColumn<Power>] = &[
    ("Read for", |it| Some(time(it.sampled_ns))),
    ("Energy", |it| it.energy_j.map(energy)),
    ("Mean", |it| it.mean_w.map(watts)),
    ("Peak", |it| it.max_w.map(watts)),
    ("Limit", |it| it.limit_w.map(watts)),
    ("Clock", |it| it.mean_clock_mhz.map(|mhz| format!("{mhz:.0} MHz"))),
    ("Throttled", |it| it.throttled_ns.filter(|&nanos| nanos > 0).map(time)),
];

pub fn kernel_table(
    report: &FullReport,
    names: &ShortNames<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let rows = report
        .kernels
        .iter()
        .filter_map(|line| Some((names.of_line(line), line.resources.as_ref()?)));
    // The host's kernels have no registers, and their local memory limits nothing.
    let rows: Vec<_> = rows.filter(|(_, resources)| resources.registers.is_some()).collect();
    table("Kernel", KERNEL_COLUMNS, rows, printer)
}

pub fn power_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let mut rows = Vec::new();
    for process in &report.processes {
        for device in &process.devices {
            let name = match report.processes.len() {
                1 => format!("device {}", device.id),
                _ => format!("{}: device {}", process.title, device.id),
            };
            rows.extend(device.power.as_ref().map(|power| (name, power)));
        }
    }
    table("Power", POWER_COLUMNS, rows, printer)
}

/// Prints those of the columns that have a figure in any row.
fn table<T>(
    title: &str,
    columns: &[OptionalColumn<T>],
    rows: Vec<(String, &T)>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    let is_used = |(_, cell): &&OptionalColumn<T>| rows.iter().any(|(_, row)| cell(row).is_some());
    let columns: Vec<&OptionalColumn<T>> = columns.iter().filter(is_used).collect();

    let headings: Vec<Heading> = columns.iter().map(|(text, _)| Heading::figures(text)).collect();
    let cells_of = |(name, row): (String, &T)| -> Cells {
        let figures = columns.iter().map(|(_, cell)| cell(row).unwrap_or(NOTHING.into()));
        [name].into_iter().chain(figures).collect()
    };
    printer.table(title, &headings, rows.into_iter().map(cells_of).collect())
}

fn nonzero_bytes(count: u32) -> Option<String> {
    (count > 0).then(|| bytes(count.into()))
}

pub fn watts(watts: f64) -> String {
    format!("{watts:.0} W")
}

fn energy(joules: f64) -> String {
    const JOULES_PER_KWH: f64 = 3.6e6;
    match joules {
        ..1e4 => format!("{joules:.0} J"),
        ..JOULES_PER_KWH => format!("{:.0} kJ", joules / 1e3),
        _ => format!("{:.1} kWh", joules / JOULES_PER_KWH),
    }
}
