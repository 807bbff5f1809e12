//! A row for each command.

use std::io::Write;

use serde::Serialize;

use super::unwritten;
use crate::Result;
use crate::read::names::{direction, printable};
use crate::read::{File, Item, Labels, Progress, Role, Run, Slice, Summary};
use crate::record::{Memory, Work};

const COLUMNS: &str = "rank pid thread device queue stream correlation kind in_graph name call_ns launch_ns start_ns end_ns \
    duration_ns queued_ns bytes direction from to gb_per_s grid_x grid_y grid_z block_x block_y block_z registers local_memory commands";

#[derive(Serialize)]
struct Row<'a> {
    origin: (Option<u32>, u32, u32),
    place: [u32; 3],
    correlation: u64,
    what: (&'static str, bool, &'a str),
    times: [u64; 6],
    bytes: Option<u64>,
    memory: (Option<&'static str>, Option<Memory>, Option<Memory>),
    bandwidth: Option<f64>,
    kernel: [Option<u32>; 8],
    commands: Option<u64>,
}

/// A spreadsheet takes a cell that begins with one of these for a formula.
fn as_text(name: &str) -> String {
    let name = printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}

fn row<'a>(file: &File, slice: &Slice<'_>, name: &'a str) -> Row<'a> {
    let Slice { span, call, work, row, .. } = *slice;
    let (mut memory, mut kernel, mut commands) = Default::default();
    match work {
        Work::Kernel(it) => {
            let ([a, b, c], [x, y, z]) = (it.grid, it.block);
            kernel = [a, b, c, x, y, z, it.registers, it.local_memory].map(Some);
        }
        Work::Copy(_, from, to) => memory = (Some(direction(from, to)), Some(from), Some(to)),
        Work::Fill(_, to) => memory = (None, None, Some(to)),
        Work::Graph(count) | Work::Batch(count) => commands = Some(count),
        _ => {}
    }
    Row {
        origin: (file.process.rank, file.process.pid, slice.thread),
        place: [row.track.device, row.track.queue, row.track.lane],
        correlation: slice.correlation,
        what: (work.kind(), row.role == Role::Node, name),
        times: [call.start, call.length(), span.start, span.end, span.length(), slice.queued()],
        bytes: work.bytes(),
        memory,
        bandwidth: slice.bandwidth(),
        kernel,
        commands,
    }
}

/// Writes all of a run's slices, and returns each file's summary.
pub fn write(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<Vec<Summary>> {
    let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let (mut labels, mut names) = (Labels::default(), Vec::new());
    let mut written = out.write_record(COLUMNS.split_whitespace());
    let each = |file: &File| {
        file.walk(&mut labels, progress, |item, labels| {
            if let (Item::Slice(slice), Ok(())) = (item, &written) {
                names.extend(labels.all[names.len()..].iter().map(|label| as_text(&label.name)));
                written = out.serialize(row(file, &slice, &names[slice.label as usize]));
            }
        })
    };
    let summaries = run.files.iter().map(each).collect();
    written.map_err(unwritten)?;
    out.flush().map_err(unwritten).and(summaries)
}
