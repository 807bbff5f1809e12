//! Collects the data of the page's timeline.
//!
//! | Word | Meaning |
//! |---|---|
//! | mark | one bar or point: a slice, a call, a wait, a range, paging, a reading, or a [piece](crate::report::pieces) |
//! | row | marks of one sort that follow each other, and that are drawn on one line |
//! | kind | what marks have in common, such as their label and their site |

mod columns;
mod kinds;
mod process;
mod rows;

use std::io;

use serde_json::{Value, json};

use crate::FullLevel;
use crate::read::{FullItem, Labels};
use crate::report::FullReport;
use columns::Archive;
use kinds::Kinds;
use process::ProcessMarks;
use rows::Packer;

/// The most commands, waits and other items on a page, and the most ranges. Each process gets an equal
/// part, and fills it with its first ones.
const MAX_ITEMS: usize = 3_000_000;

struct ProcessTimeline {
    marks: ProcessMarks,
    /// The room that is left. Ranges have their own, because they come after all work.
    room_for_items: usize,
    room_for_ranges: usize,
    /// The earliest time in any item that there was no room for.
    complete_until: u64,
}

/// The marks of a run.
pub(super) struct Timeline {
    /// Each process is at the index of its file in the run.
    processes: Vec<ProcessTimeline>,
    kinds: Kinds,
}

/// A timeline as the page holds it.
pub(super) struct PackedTimeline {
    /// `PackedTimeline` in `page/model/types.d.ts`.
    pub json: Value,
    /// The deflated columns that `json` refers to.
    pub columns: Vec<u8>,
}

impl Timeline {
    pub fn new(process_count: usize) -> Self {
        Self::with_room(process_count, MAX_ITEMS / process_count.max(1))
    }

    fn with_room(process_count: usize, room: usize) -> Self {
        let new_process = |_| ProcessTimeline {
            marks: ProcessMarks::default(),
            room_for_items: room,
            room_for_ranges: room,
            complete_until: u64::MAX,
        };
        Self { processes: (0..process_count).map(new_process).collect(), kinds: Kinds::default() }
    }

    /// Adds the marks for an item of the run's file at `file_index`, if that file still has room.
    pub fn add(&mut self, file_index: usize, item: &FullItem<'_>) {
        let process = &mut self.processes[file_index];
        let room = match item {
            FullItem::Range(_) => &mut process.room_for_ranges,
            _ => &mut process.room_for_items,
        };
        let start = start_of(item);
        if *room > 0 {
            *room -= usize::from(start.is_some());
            process.marks.add(item, &mut self.kinds);
        } else if let Some(start) = start {
            process.complete_until = process.complete_until.min(start);
        }
    }

    pub fn pack(self, report: &FullReport, labels: &Labels) -> io::Result<PackedTimeline> {
        let origin_ns = report.origin_ns;
        let complete_until = self.processes.iter().map(|process| process.complete_until).min();
        let complete_until = complete_until.filter(|&time| time != u64::MAX);

        let mut packer = Packer { origin_ns, labels, kinds: self.kinds, archive: Archive::new() };
        let mut processes = Vec::new();
        if report.level != FullLevel::Summary {
            for (process, of_report) in self.processes.into_iter().zip(&report.processes) {
                processes.push(packer.pack(
                    process.marks,
                    &of_report.summary,
                    process.complete_until,
                )?);
            }
        }
        let mut json = packer.kinds.into_json(labels);
        json["processes"] = processes.into();
        json["completeUntil"] = json!(complete_until.map(|time| time.saturating_sub(origin_ns)));
        Ok(PackedTimeline { json, columns: packer.archive.finish()? })
    }
}

/// The earliest time in an item that takes room.
fn start_of(item: &FullItem<'_>) -> Option<u64> {
    match *item {
        FullItem::Slice(ref slice) => Some(slice.call.start.min(slice.span.start)),
        FullItem::Paging(ref slice) => Some(slice.span.start),
        FullItem::Range(ref range) => Some(range.span.start),
        FullItem::Reading(ref reading) => Some(reading.span.start),
        FullItem::Memory(ref change) => Some(change.call.start),
        FullItem::Wait { span, .. } | FullItem::AdapterCall { span, .. } => Some(span.start),
        FullItem::LeftOut { item, .. } => start_of(item),
        FullItem::Edge { .. } | FullItem::Totals(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::Run;

    fn stored_trace_with_room(room: usize) -> Value {
        let run = Run::open(&[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v2.urtrace")]).unwrap();
        let mut timeline = Timeline::with_room(1, room);
        let add = |file_index, item: &FullItem<'_>| timeline.add(file_index, item);
        let (report, labels) = FullReport::with_observer(&run, &|_| {}, add).unwrap();
        timeline.pack(&report, &labels).unwrap().json
    }

    #[test]
    fn a_full_page_says_from_when_it_lacks_marks_and_has_no_pieces_from_then_on() {
        assert_eq!(stored_trace_with_room(1000)["completeUntil"], Value::Null);

        let full = stored_trace_with_room(12);
        let until = full["completeUntil"].as_u64().unwrap();
        assert!(until > 0);
        assert_eq!(full["processes"][0]["wall"]["end"], until);
    }
}
