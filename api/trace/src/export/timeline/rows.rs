//! Puts a process's marks on rows, and packs those as `PackedProcess` in `page/model/types.d.ts`.

use std::cmp::Reverse;
use std::io;

use serde_json::{Value, json};

use super::columns::{Archive, MarkColumns};
use super::kinds::{Kind, Kinds};
use super::process::{
    HEAP_COLUMNS, HostRow, Mark, PAGING_COLUMNS, ProcessMarks, READING_COLUMNS, SLICE_COLUMNS,
};
use crate::read::{FullSummary, Labels, Origin, Span};
use crate::report::pieces::{Piece, PieceFinder, Share};

/// The most rows over which a thread's overlapping marks of one sort are spread.
const MAX_LEVELS: usize = 32;

/// Packs the processes of one run.
pub(super) struct Packer<'a> {
    pub origin_ns: u64,
    pub labels: &'a Labels,
    pub kinds: Kinds,
    pub archive: Archive,
}

/// The pieces of one process.
struct Pieces {
    wall: MarkColumns,
    billed: MarkColumns,
    /// The executions of each device.
    executions: Vec<MarkColumns>,
    /// The idle time of each device.
    idle: Vec<MarkColumns>,
}

impl Packer<'_> {
    /// Pieces from `complete_until` on are left out, since they would take missing work for none.
    pub fn pack(
        &mut self,
        mut marks: ProcessMarks,
        summary: &FullSummary,
        complete_until: u64,
    ) -> io::Result<Value> {
        marks.credit_ranges();
        let pieces = self.find_pieces(marks.pieces, summary, complete_until);

        let mut rows = Vec::new();
        for ((thread, row), mut marks) in marks.on_host {
            marks.sort_by_key(|mark| (mark.span.start, Reverse(mark.span.end)));
            if row == HostRow::Driver {
                // A call that is part of another one of its kind says nothing new.
                marks.dedup_by(|inner, outer| {
                    inner.kind == outer.kind && inner.span.end < outer.span.end
                });
            }
            for (number, level) in (1..).zip(without_overlaps(marks)) {
                let suffix = if number == 1 { String::new() } else { format!(" ({number})") };
                let title = format!("thread {thread} {}{suffix}", row.name());
                rows.push(self.pack_row(&title, row.name(), None, &level, row.columns())?);
            }
        }

        let mut on_devices: Vec<_> = marks.on_devices.into_iter().collect();
        on_devices.sort_by_key(|&(id, _)| summary.rows[id as usize].order());
        for (id, marks) in on_devices {
            let row = &summary.rows[id as usize];
            let (role, columns) = match row.origin {
                Origin::Paging(_) => ("paging", PAGING_COLUMNS),
                _ => ("slices", SLICE_COLUMNS),
            };
            rows.push(self.pack_row(
                &row.title(),
                role,
                Some(row.track.device),
                &marks,
                columns,
            )?);
        }

        let mut heaps: Vec<_> = marks.heaps.into_iter().collect();
        heaps.sort_by_key(|(heap, _)| heap.title());
        for (heap, steps) in heaps {
            let title = format!("memory: {}", heap.title());
            rows.push(self.pack_row(&title, "memory", heap.device, &steps, HEAP_COLUMNS)?);
        }
        for (device, mut readings) in marks.readings {
            readings.sort_by_key(|reading| reading.span);
            rows.push(self.pack_row(
                "sensors",
                "readings",
                Some(device),
                &readings,
                READING_COLUMNS,
            )?);
        }

        let mut devices = Vec::new();
        for ((device, executions), idle) in
            summary.devices.iter().zip(pieces.executions).zip(pieces.idle)
        {
            devices.push(json!({
                "name": device.name,
                "executions": self.archive.add(executions)?,
                "idle": self.archive.add(idle)?,
            }));
        }
        Ok(json!({
            "rows": rows,
            "devices": devices,
            "wall": self.archive.add(pieces.wall)?,
            "billed": self.archive.add(pieces.billed)?,
            "unlisted": self.pack_marks(&marks.unlisted, &[])?,
        }))
    }

    fn find_pieces(&mut self, finder: PieceFinder, summary: &FullSummary, until: u64) -> Pieces {
        let new_list = || MarkColumns::new(self.origin_ns, &[]);
        let for_each_device = || summary.devices.iter().map(|_| new_list()).collect();
        let mut pieces = Pieces {
            wall: new_list(),
            billed: new_list(),
            executions: for_each_device(),
            idle: for_each_device(),
        };
        let kinds = &mut self.kinds;
        finder.finish(summary, self.labels, |piece| {
            let (list, span, kind) = match piece {
                Piece::Wall { span, part } => {
                    (&mut pieces.wall, span, kinds.number(Kind::Wall { name: part }))
                }
                Piece::Idle { device, span, cause, order } => (
                    &mut pieces.idle[device],
                    span,
                    kinds.number(Kind::Idle { name: cause, order }),
                ),
                Piece::Execution { device, span, work } => {
                    (&mut pieces.executions[device], span, kinds.of_execution(work))
                }
                Piece::Billed(Share { span, label, sharers, position }) => (
                    &mut pieces.billed,
                    span,
                    kinds.number(Kind::Billed { label, sharers, position }),
                ),
            };
            if span.start < until {
                list.push(Span { end: span.end.min(until), ..span }, kind, &[]);
            }
        });
        pieces
    }

    fn pack_row(
        &mut self,
        title: &str,
        role: &str,
        device: Option<u32>,
        marks: &[Mark],
        columns: &[&'static str],
    ) -> io::Result<Value> {
        let marks = self.pack_marks(marks, columns)?;
        Ok(json!({"title": title, "role": role, "device": device, "marks": marks}))
    }

    fn pack_marks(&mut self, marks: &[Mark], columns: &[&'static str]) -> io::Result<Value> {
        let mut list = MarkColumns::new(self.origin_ns, columns);
        for mark in marks {
            list.push(mark.span, mark.kind, &mark.values);
        }
        self.archive.add(list)
    }
}

/// Puts each mark on the first row that is free at its start. The marks come in the order of their
/// starts. Those that find none of [`MAX_LEVELS`] rows free overlap on the last.
fn without_overlaps(marks: Vec<Mark>) -> Vec<Vec<Mark>> {
    let mut levels: Vec<Vec<Mark>> = Vec::new();
    for mark in marks {
        let is_free =
            |level: &Vec<Mark>| level.last().is_none_or(|last| last.span.end <= mark.span.start);
        let index = levels.iter().position(is_free).unwrap_or(levels.len().min(MAX_LEVELS - 1));
        if index == levels.len() {
            levels.push(Vec::new());
        }
        levels[index].push(mark);
    }
    levels
}
