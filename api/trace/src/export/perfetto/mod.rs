//! A whole run as one trace in Perfetto's own protobuf format.
//!
//! | In the trace | In Perfetto |
//! |---|---|
//! | a process | a process |
//! | a thread's ranges, its calls, and its waits | a track of the process for each of the three |
//! | a device | a group of tracks, with one for each of its rows |
//! | the link from a call to its slice | a flow |
//! | a heap's bytes in use, a device's power and clock | counters |
//!
//! Times are nanoseconds on the run's axis, as in the CSV. Each item is written as it is read.

mod packets;
mod proto;
mod tracks;

use std::io::{self, Write};

use rustc_hash::FxHashSet;

use super::events::{ABOVE_ALL_PIDS, Arguments, CounterSample, Value, write_items};
use super::write_error;
use crate::Result;
use crate::read::{
    FullItem, FullSlice, FullSummary, Labels, Progress, RangeSlice, Role, Run, Span,
};
use crate::record::Work;
use packets::{Event, Flow, Packets, TrackId};
use tracks::{ThreadTrack, Tracks};

/// Writes all processes of a run, and returns each file's summary.
pub fn write(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<Vec<FullSummary>> {
    run.check_exportable()?;
    let mut packets = Packets::new(out);
    let mut labels = Labels::default();
    let mut summaries = Vec::new();
    for (file, pid) in run.files.iter().zip(distinct_pids(run)) {
        let tracks = Tracks::new(&mut packets, file, pid).map_err(write_error)?;
        let mut writer = Writer { packets: &mut packets, tracks, open_ranges: None };
        let summary =
            write_items(file, &mut labels, progress, |item, labels| writer.item(item, labels))?;
        writer.finish(&summary).map_err(write_error)?;
        summaries.push(summary);
    }
    packets.finish().map_err(write_error)?;
    Ok(summaries)
}

/// A process id for each file. Perfetto merges processes with one id, which ranks on different
/// machines can have. A process whose id is taken gets one that Linux does not give out.
fn distinct_pids(run: &Run) -> impl Iterator<Item = i32> {
    let mut taken = FxHashSet::default();
    (ABOVE_ALL_PIDS..).zip(&run.files).map(move |(substitute, file)| {
        let pid = file.process.pid;
        let is_free = (1..ABOVE_ALL_PIDS).contains(&pid) && taken.insert(pid);
        if is_free { pid.cast_signed() } else { substitute.cast_signed() }
    })
}

/// Writes the items of one file.
struct Writer<'a, W> {
    packets: &'a mut Packets<W>,
    tracks: Tracks,
    open_ranges: Option<OpenRanges>,
}

/// The ranges that have begun on a track and not ended. The reader gives one thread's ranges after
/// another's, and each thread's in the order of their starts.
struct OpenRanges {
    thread: u32,
    track: TrackId,
    /// When each range ends, the outermost first.
    ends: Vec<u64>,
}

impl OpenRanges {
    /// Ends the ranges that are over at `time`.
    fn end_until(&mut self, packets: &mut Packets<impl Write>, time: u64) -> io::Result<()> {
        while let Some(end) = self.ends.pop_if(|end| *end <= time) {
            packets.end(self.track, end)?;
        }
        Ok(())
    }
}

impl<W: Write> Writer<'_, W> {
    fn item(&mut self, item: &FullItem<'_>, labels: &Labels) -> io::Result<()> {
        for sample in CounterSample::of_item(item) {
            let track = self.tracks.of_counter(self.packets, &sample)?;
            self.packets.counter(track, sample.time, sample.value)?;
        }
        match *item {
            FullItem::Slice(ref slice) => self.slice(slice, labels),
            FullItem::Paging(ref slice) => {
                let arguments = &Arguments::of_paging(slice).all;
                let name = slice.kind.title();
                let event = Event { category: "paging", name, arguments, flow: Flow::None };
                let track = self.tracks.of_row(self.packets, slice.row)?;
                self.packets.slice(track, slice.span, &event)
            }
            FullItem::Range(ref range) => self.range(range, labels),
            FullItem::AdapterCall { thread, span, kind } => {
                let name = kind.title();
                let event = Event { category: "adapter", name, arguments: &[], flow: Flow::None };
                self.host_slice(thread, ThreadTrack::Calls, span, &event)
            }
            FullItem::Wait { thread, span, kind, .. } => {
                let name = kind.title();
                let event = Event { category: "wait", name, arguments: &[], flow: Flow::None };
                self.host_slice(thread, ThreadTrack::Waits, span, &event)
            }
            _ => Ok(()),
        }
    }

    fn finish(mut self, summary: &FullSummary) -> io::Result<()> {
        if let Some(open) = &mut self.open_ranges {
            open.end_until(self.packets, u64::MAX)?;
        }
        self.tracks.name_devices(self.packets, &summary.devices)
    }

    fn slice(&mut self, slice: &FullSlice<'_>, labels: &Labels) -> io::Result<()> {
        // The call is written first, so that the arrow begins there even if the times are equal.
        let mut flow = Flow::None;
        if slice.has_own_call() {
            let id = self.packets.new_id();
            let name = call_name(slice.work);
            let call = Event { category: "call", name, arguments: &[], flow: Flow::Starts(id) };
            self.host_slice(slice.thread, ThreadTrack::Calls, slice.call, &call)?;
            flow = Flow::Ends(id);
        }

        let name = labels.short_name(slice.label);
        let full_name = &labels.all[slice.label as usize].name;
        let mut arguments = Arguments::of_slice(slice, labels);
        arguments.add("kind", Value::Text(slice.work.kind()));
        if name != full_name {
            arguments.add("full_name", Value::Text(full_name));
        }
        let event = Event { category: category(slice), name, arguments: &arguments.all, flow };
        let track = self.tracks.of_row(self.packets, slice.row)?;
        self.packets.slice(track, slice.span, &event)
    }

    fn range(&mut self, range: &RangeSlice<'_>, labels: &Labels) -> io::Result<()> {
        let RangeSlice { thread, span, .. } = *range;
        if let Some(mut of_other_thread) = self.open_ranges.take_if(|open| open.thread != thread) {
            of_other_thread.end_until(self.packets, u64::MAX)?;
        }
        let open = match &mut self.open_ranges {
            Some(open) => open,
            None => {
                let track =
                    self.tracks.new_for_thread(self.packets, thread, ThreadTrack::Ranges)?;
                self.open_ranges.insert(OpenRanges { thread, track, ends: Vec::new() })
            }
        };
        open.end_until(self.packets, span.start)?;

        let name = &range.name.to_string();
        let arguments = &Arguments::of_range(range, labels).all;
        let event = Event { category: "range", name, arguments, flow: Flow::None };
        let outlasts_open_range = open.ends.last().is_some_and(|&end| end < span.end);
        if outlasts_open_range {
            return self.host_slice(thread, ThreadTrack::Ranges, span, &event);
        }
        open.ends.push(span.end);
        self.packets.begin(open.track, span.start, &event)
    }

    fn host_slice(
        &mut self,
        thread: u32,
        kind: ThreadTrack,
        span: Span,
        event: &Event<'_>,
    ) -> io::Result<()> {
        let track = self.tracks.free_for(self.packets, thread, kind, span)?;
        self.packets.slice(track, span, event)
    }
}

/// The category of a slice on a device. Only `device` counts as the device's time.
fn category(slice: &FullSlice<'_>) -> &'static str {
    match slice.row.role {
        _ if slice.is_device_time() => "device",
        Role::Envelope => "envelope",
        _ => "host_time",
    }
}

/// A call is not named after its work, so that a sum by name has only the device's time.
fn call_name(work: Work) -> &'static str {
    match work {
        Work::Kernel(_) => "Submit a kernel",
        Work::Copy(..) => "Submit a copy",
        Work::Fill(..) => "Submit a fill",
        Work::Prefetch(..) => "Submit a prefetch",
        Work::Graph(_) => "Submit a graph",
        Work::Batch(_) => "Begin a batch",
        Work::HostTask => "Submit a host task",
        Work::Native => "Submit a native command",
    }
}
