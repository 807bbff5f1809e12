//! The report's table of page faults and migrations.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::read::{PagingSlice, bandwidth};

/// All page faults or migrations of one kind.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PagingLine {
    /// What happened, in words for the user.
    pub name: &'static str,
    /// For faults, their number.
    pub faults: Option<u64>,
    /// For migrations, the bytes that moved.
    pub bytes: Option<u64>,
    /// The time in which one of them was going on. The kernels and prefetches that caused them have
    /// this time too.
    pub total_ns: u64,
    /// For migrations, `bytes` divided by `total_ns`, unless that time is zero.
    pub gb_per_s: Option<f64>,
}

/// The lines so far, by the number of their kind.
#[derive(Default)]
pub(super) struct PagingTable {
    lines: BTreeMap<u32, PagingLine>,
}

impl PagingTable {
    pub fn add(&mut self, slice: &PagingSlice<'_>) {
        let line = self.lines.entry(slice.kind as u32).or_insert(PagingLine {
            name: slice.kind.title(),
            faults: None,
            bytes: None,
            total_ns: 0,
            gb_per_s: None,
        });
        let amount = if slice.kind.is_migration() { &mut line.bytes } else { &mut line.faults };
        *amount = Some(amount.unwrap_or(0).saturating_add(slice.amount));
        line.total_ns = line.total_ns.saturating_add(slice.busy_ns);
        line.gb_per_s = line.bytes.and_then(|bytes| bandwidth(bytes, line.total_ns));
    }

    pub fn into_lines(self) -> Vec<PagingLine> {
        self.lines.into_values().collect()
    }
}
