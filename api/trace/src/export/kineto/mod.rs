//! A process's trace as Chrome's JSON, in the form that PyTorch's Kineto writes. Holistic Trace
//! Analysis (HTA) and Perfetto read that form.
//!
//! | In the trace | In the JSON |
//! |---|---|
//! | a device | a process, whose `pid` is the device's number |
//! | a row of the device's timeline | a thread of that process |
//! | a slice | a complete event (`"ph":"X"`) on that thread |
//! | a host thread's call, wait or range | a complete event on the real process and thread |
//! | a heap's bytes in use | a counter (`"ph":"C"`) of the real process |
//! | the link from a call to its slice | a pair of flow events (`"ph":"s"` and `"ph":"f"`) |
//! | a step of the program | a complete event named `ProfilerStep#N`: see [`Steps`] |
//! | what a thread or a stream waited for | events of the category `cuda_sync` |
//!
//! HTA takes every event that has a `stream` for the device's time. So envelopes, paging, batches and
//! slices that are largely the host's time have none.
//!
//! HTA knows host calls only by the CUDA runtime's names, so calls have those on every back end.

mod dependencies;
mod json;
mod steps;
mod sync;
mod writer;

use std::io::{self, Write};

use serde_json::{Value, json};

use super::events::{ABOVE_ALL_PIDS, device_title, process_title, write_items};
use super::write_error;
use crate::Result;
use crate::options::Choice;
use crate::read::{File, FullSummary, Labels, Progress, Row, Run, Summary};
use crate::report::{HostCalls, WallPart};
use json::{Events, Location, metadata_event};
pub use steps::Steps;
use writer::Writer;

/// The `pid`s below this one are reserved for devices.
const MAX_DEVICES: u32 = 64;

/// Like [`write_full`], but makes the whole process one step, and returns only the basic part of the
/// summary.
pub fn write(run: &Run, file: &File, progress: Progress<'_>, out: impl Write) -> Result<Summary> {
    let summary = write_full(run, file, &mut Labels::default(), &Steps::default(), progress, out)?;
    Ok(summary.basic)
}

/// Writes one of a run's files, and returns the file's summary. All files of a run get the same
/// base time, so that a viewer lines them up.
///
/// Pass the same `labels` for all files of the run, in their order, so that each kernel has the short
/// name that it has in the report.
pub fn write_full(
    run: &Run,
    file: &File,
    labels: &mut Labels,
    steps: &Steps,
    progress: Progress<'_>,
    out: impl Write,
) -> Result<FullSummary> {
    file.check_exportable()?;
    let mut events = Events { out, origin: run.origin() };
    write_header(&mut events, file, rank_for_hta(run, file)).map_err(write_error)?;

    let mut writer = Writer::new(&mut events, host_pid(file), steps);
    let mut host_calls = HostCalls::default();
    let summary = write_items(file, labels, progress, |item, labels| {
        host_calls.add(item.unfiltered());
        writer.item(item, labels)
    })?;
    writer.finish().map_err(write_error)?;

    let wall = host_calls.finish(&summary).parts();
    write_footer(&mut events, file, &summary, &wall).map_err(write_error)?;
    Ok(summary)
}

/// The `pid` for the host's events. A process in a container can have an id so low that it would
/// be taken for a device, and such an id is moved out of the way.
fn host_pid(file: &File) -> u32 {
    let pid = file.process.pid;
    if pid < MAX_DEVICES { pid + ABOVE_ALL_PIDS } else { pid }
}

/// A rank that no other file of the run has. HTA keeps only one file for each rank, so if the
/// launcher's ranks are missing or repeat, a file's index in the run stands in for its rank.
fn rank_for_hta(run: &Run, file: &File) -> u32 {
    // The files are sorted by rank: those without one come first, and equal ranks are neighbours.
    let ranks_are_distinct = run.files.windows(2).all(|pair| {
        let rank = pair[0].process.rank;
        rank.is_some() && rank != pair[1].process.rank
    });
    // Traces that were joined into one file have the same path.
    let is_same = |other: &File| other.path == file.path && other.process == file.process;
    match file.process.rank {
        Some(rank) if ranks_are_distinct => rank,
        _ => run.files.iter().position(is_same).unwrap_or(0) as u32,
    }
}

/// Opens the document, and its list of events with a first one.
fn write_header(events: &mut Events<impl Write>, file: &File, rank: u32) -> io::Result<()> {
    let host = json!(file.process.host);
    let run = json!(file.process.run);
    let process = Location::of_process(host_pid(file));

    let Events { out, origin } = events;
    // HTA finds the rank by a search of the text, which needs the space after `"rank":`.
    writeln!(out, r#"{{"schemaVersion": 1, "distributedInfo": {{"rank": {rank}}},"#)?;
    writeln!(out, r#""host_name": {host}, "trace_id": {run},"#)?;
    writeln!(out, r#""displayTimeUnit": "ns", "baseTimeNanoseconds": {origin}, "traceEvents": ["#)?;
    write!(out, "{}", metadata_event("process_name", process, json!({"name": process_title(file)})))
}

/// Names the rows and devices, which are known only after the walk, and closes the document.
fn write_footer(
    events: &mut Events<impl Write>,
    file: &File,
    summary: &FullSummary,
    wall: &[WallPart],
) -> io::Result<()> {
    let mut rows: Vec<&Row> = summary.rows.iter().collect();
    rows.sort_by_key(|row| row.order());
    for (sort_index, row) in rows.into_iter().enumerate() {
        let thread = Location::of_row(row);
        events.metadata("thread_name", thread, json!({"name": row.title()}))?;
        events.metadata("thread_sort_index", thread, json!({"sort_index": sort_index}))?;
    }

    let mut properties = Vec::new();
    for (id, device) in (0..).zip(&summary.devices) {
        let process = Location::of_process(id);
        events.metadata("process_name", process, json!({"name": device_title(id, device)}))?;
        // The devices are shown below the host.
        let sort_index = ABOVE_ALL_PIDS + id;
        events.metadata("process_sort_index", process, json!({"sort_index": sort_index}))?;
        properties.push(json!({
            "id": id,
            "name": device.name,
            "totalGlobalMem": device.memory,
            "numSms": device.compute_units,
            "timers": summary.timings[id as usize].timers,
        }));
    }

    let properties = Value::Array(properties);
    let urtick = json!({
        "clock": file.process.clock.name(),
        "level": file.process.level.name(),
        "summary": summary,
        "wall_ns": wall.iter().map(|part| part.ns).sum::<u64>(),
        "wall": wall,
    });
    writeln!(events.out)?;
    writeln!(events.out, r#"], "deviceProperties": {properties}, "urtick": {urtick}}}"#)?;
    events.out.flush()
}
