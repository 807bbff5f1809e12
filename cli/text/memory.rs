//! The report's tables of memory, of paging, and of the kernels' page faults.

use std::cmp::Reverse;
use std::io::{self, Write};

use urtick_trace::report::{FullProcess, FullReport, Usage, bytes, time};

use super::Detail;
use super::columns::NOTHING;
use super::heading::{BANDWIDTH, Heading};
use super::printer::{Cells, Printer};

/// The most places that a brief report lists for their size, and for what they never freed.
const BRIEF_SITES: usize = 1;
const BRIEF_LEAKS: usize = 3;

fn never_freed_bytes(usage: &Usage) -> u64 {
    usage.never_freed.map_or(0, |never_freed| never_freed.bytes)
}

/// Lists the heaps of the process that had the most memory, each with its main places below it.
pub fn memory_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let peak_of = |process: &&FullProcess| {
        process.memory.heaps.first().map_or(0, |largest| largest.usage.peak_bytes)
    };
    let Some(process) = report.processes.iter().rev().max_by_key(peak_of) else { return Ok(()) };
    let memory = &process.memory;
    let (max_sites, max_leaks) = match printer.detail {
        Detail::Brief => (BRIEF_SITES, BRIEF_LEAKS),
        Detail::All => (printer.max_rows, printer.max_rows),
    };

    // Sorting is stable, so the indices stay those of the report's list, which is by falling peak.
    let mut leaking: Vec<usize> = (0..memory.sites.len()).collect();
    leaking.retain(|&index| never_freed_bytes(&memory.sites[index].usage) > 0);
    leaking.sort_by_key(|&index| Reverse(never_freed_bytes(&memory.sites[index].usage)));
    leaking.truncate(max_leaks);

    let row = |name: String, usage: &Usage| {
        let mut cells: Cells = vec![name, bytes(usage.peak_bytes), usage.count.to_string()];
        if !leaking.is_empty() {
            let leaked = never_freed_bytes(usage);
            cells.push(if leaked == 0 { NOTHING.into() } else { bytes(leaked) });
        }
        cells
    };
    let mut rows = Vec::new();
    for heap in &memory.heaps {
        rows.push(row(heap.usage.name.clone(), &heap.usage));
        for (index, line) in memory.sites.iter().enumerate() {
            if line.usage.name == heap.usage.name
                && (index < max_sites || leaking.contains(&index))
                && let Some(place) = line.place()
            {
                rows.push(row(format!("  {place}"), &line.usage));
            }
        }
    }

    let title = match report.processes.len() {
        1 => "Memory".into(),
        _ => format!("Memory of {}", process.title),
    };
    let mut headings = Vec::from(["Peak", "Allocations"].map(Heading::figures));
    if !leaking.is_empty() {
        headings.push(Heading::figures("Never freed"));
    }
    printer.whole_table(&title, &headings, rows)
}

pub fn fault_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let mut billed: Vec<_> =
        report.kernels.iter().filter_map(|line| Some((line, line.paging?))).collect();
    billed.sort_by_key(|(_, paging)| Reverse(paging.fault_ns));
    let has_migrations = billed.iter().any(|(_, paging)| paging.migrated_bytes > 0);

    let mut rows = Vec::new();
    for (line, paging) in billed {
        let name = line.short_name.clone();
        let mut cells = vec![name, paging.faults.to_string(), time(paging.fault_ns)];
        cells.extend(has_migrations.then(|| bytes(paging.migrated_bytes)));
        rows.push(cells);
    }
    let mut headings = Vec::from(["Faults", "Time"].map(Heading::figures));
    headings.extend(has_migrations.then_some(Heading::figures("Migrated")));
    printer.table("Page faults in", &headings, rows)
}

pub fn paging_table(report: &FullReport, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let mut rows = Vec::new();
    for line in &report.paging {
        rows.push(vec![
            line.name.into(),
            line.faults.map_or(NOTHING.into(), |faults| faults.to_string()),
            // The host's faults are only counted.
            if line.total_ns == 0 { NOTHING.into() } else { time(line.total_ns) },
            line.bytes.map_or(NOTHING.into(), bytes),
            line.gb_per_s.map_or(NOTHING.into(), |bandwidth| format!("{bandwidth:.2}")),
        ]);
    }
    let headings = [
        Heading::figures("Faults"),
        Heading::figures("Total"),
        Heading::figures("Bytes"),
        BANDWIDTH,
    ];
    printer.table("Managed memory", &headings, rows)
}
