//! A run's ranges as CSV.

use std::io::Write;

use serde::Serialize;

use super::Escaped;
use super::table::{self, as_text};
use crate::Result;
use crate::read::{FullItem, FullSummary, Progress, Run};

/// The header, which names the fields of [`CsvRow`] in their order.
const COLUMNS: &str = "rank pid thread name number depth start_ns end_ns duration_ns has_ended \
    commands device_ns device_is_upper_bound function file line";

#[derive(Serialize)]
struct CsvRow<'a> {
    rank: Option<u32>,
    pid: u32,
    thread: u32,
    name: String,
    number: u64,
    depth: u32,
    start_ns: u64,
    end_ns: u64,
    duration_ns: u64,
    has_ended: bool,
    commands: u64,
    device_ns: u64,
    device_is_upper_bound: bool,
    function: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

/// Writes a row for each instance of a range, and returns each file's summary.
pub fn write(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<Vec<FullSummary>> {
    let mut escaped = Escaped::new(as_text);
    table::write(run, progress, out, COLUMNS, |table, process, item, labels| {
        let FullItem::Range(range) = item else { return };
        let site = escaped.site(labels, range.site);
        table.add(CsvRow {
            rank: process.rank,
            pid: process.pid,
            thread: range.thread,
            name: as_text(&range.name.to_string()),
            number: range.number,
            depth: range.depth,
            start_ns: range.span.start,
            end_ns: range.span.end,
            duration_ns: range.span.length(),
            has_ended: range.has_ended,
            commands: range.commands,
            device_ns: range.device_ns,
            device_is_upper_bound: range.device_is_upper_bound,
            function: site.and_then(|site| site.function.as_deref()),
            file: site.and_then(|site| site.file.as_deref()),
            line: site.and_then(|site| site.line),
        });
    })
}
