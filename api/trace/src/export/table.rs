//! Writes a CSV file of some of a run's items.
//!
//! Each subject has a file of its own. A script may count the rows of the [slices](super::csv), or sum
//! a column, and rows of another subject among those would mislead it.

use std::io::Write;

use serde::Serialize;

use super::write_error;
use crate::Result;
use crate::read::names::printable;
use crate::read::{FullItem, FullSummary, Labels, Progress, Run};
use crate::record::Process;

/// A CSV file whose header has been written.
pub(super) struct Table<W: Write> {
    writer: csv::Writer<W>,
    /// A walk cannot be stopped, so after a failed write the further rows are ignored.
    outcome: csv::Result<()>,
}

impl<W: Write> Table<W> {
    pub fn add(&mut self, row: impl Serialize) {
        if self.outcome.is_ok() {
            self.outcome = self.writer.serialize(row);
        }
    }
}

/// Has `add_row` add what it makes of each item, and returns each file's summary.
///
/// `columns` names the fields of a row, with spaces between them. The `csv` crate could derive a
/// header, but only from a first row, and there may be none.
pub(super) fn write<W: Write>(
    run: &Run,
    progress: Progress<'_>,
    out: W,
    columns: &str,
    mut add_row: impl FnMut(&mut Table<W>, &Process, FullItem<'_>, &Labels),
) -> Result<Vec<FullSummary>> {
    run.check_exportable()?;
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    writer.write_record(columns.split_whitespace()).map_err(write_error)?;

    let mut table = Table { writer, outcome: Ok(()) };
    let mut labels = Labels::default();
    let mut summaries = Vec::new();
    for file in &run.files {
        summaries.push(file.walk_full(&mut labels, progress, |item, labels| {
            add_row(&mut table, &file.process, item, labels);
        })?);
        table.outcome.as_ref().map_err(write_error)?;
    }
    table.writer.flush().map_err(write_error)?;
    Ok(summaries)
}

/// Makes a name or a path safe for a terminal and for a spreadsheet. A spreadsheet runs a cell that
/// begins with `=`, `+`, `-` or `@` as a formula, unless a `'` comes first.
pub(super) fn as_text(name: &str) -> String {
    let name = printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) {
        return format!("'{name}");
    }
    name
}
