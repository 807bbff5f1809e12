//! Writes a run in other formats.

pub mod csv;
pub mod empty;
mod events;
pub mod html;
pub mod kineto;
pub mod memory;
pub mod perfetto;
pub mod ranges;
pub mod sensors;
mod table;
mod timeline;

use rustc_hash::FxHashMap;

use crate::Error;
use crate::read::{FullSlice, Labels, Row, Site, SiteId};

/// The error for a failed write of an export.
fn write_error(cause: impl std::fmt::Display) -> Error {
    Error(format!("the output cannot be written: {cause}"))
}

/// A row's number in the CSV, which is its `tid` and its `stream` in the Kineto file. Rows count from
/// 1, because HTA takes stream 0 for no stream.
fn row_number(row: &Row) -> u32 {
    row.id + 1
}

/// A run's names and source files, escaped for one format. Each is escaped once, not once for each
/// slice.
struct Escaped {
    escape: fn(&str) -> String,
    /// The names of the labels that are known so far, at the labels' indices.
    names: Vec<Names>,
    sites: FxHashMap<SiteId, Site>,
}

struct Names {
    full: String,
    short: String,
}

impl Escaped {
    fn new(escape: fn(&str) -> String) -> Self {
        Self { escape, names: Vec::new(), sites: FxHashMap::default() }
    }

    /// The names of a slice's label, and its site. Every call has to be given the same `labels`.
    fn of_slice(&mut self, labels: &Labels, slice: &FullSlice<'_>) -> (&Names, Option<&Site>) {
        for index in self.names.len()..labels.all.len() {
            let full = (self.escape)(&labels.all[index].name);
            self.names.push(Names { full, short: (self.escape)(labels.short_name(index as u32)) });
        }
        self.site(labels, slice.site);
        (&self.names[slice.label as usize], slice.site.map(|id| &self.sites[&id]))
    }

    fn site(&mut self, labels: &Labels, id: Option<SiteId>) -> Option<&Site> {
        let escape = |text: &Option<String>| text.as_deref().map(self.escape);
        Some(self.sites.entry(id?).or_insert_with_key(|&id| {
            let Site { function, file, line } = labels.sites.get(id);
            Site { function: escape(function), file: escape(file), line: *line }
        }))
    }
}
