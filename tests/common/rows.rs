//! A trace's CSV export, as rows.

use std::collections::HashMap;
use std::path::Path;

use super::{succeeds, urtick};

/// A row's cells, by the name of their column.
#[derive(Debug)]
pub struct Row(HashMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    pub fn texts<const N: usize>(&self, columns: [&str; N]) -> [&str; N] {
        columns.map(|column| self.text(column))
    }

    pub fn number(&self, column: &str) -> u64 {
        self.text(column).parse().unwrap()
    }

    /// How many commands the row stands for. Only a batch or a graph has more than one.
    pub fn commands(&self) -> u64 {
        if self.text("commands").is_empty() { 1 } else { self.number("commands") }
    }
}

/// The rows of the trace in a folder.
pub fn rows(dir: &Path) -> Vec<Row> {
    let csv = succeeds(urtick(0).args(["export", "--format", "csv", "-o", "/dev/stdout"]).arg(dir));
    let mut reader = csv::Reader::from_reader(csv.stdout.as_bytes());
    reader.deserialize().map(|cells| Row(cells.unwrap())).collect()
}
