//! What the Kineto and Perfetto exports have in common: the walk, the titles, the arguments of each
//! kind of event, and the counters.

use std::io;

use smallvec::{SmallVec, smallvec};

use super::write_error;
use crate::Result;
use crate::read::{
    DeviceReading, File, FullItem, FullSlice, FullSummary, Labels, Origin, PagingSlice, Progress,
    RangeSlice, Site,
};
use crate::record::{Device, Work};

/// A number above any process or thread id that Linux gives out.
pub(super) const ABOVE_ALL_PIDS: u32 = 5_000_000;

/// Has `write` write each item of a file, and returns the file's summary.
pub(super) fn write_items(
    file: &File,
    labels: &mut Labels,
    progress: Progress<'_>,
    mut write: impl FnMut(&FullItem<'_>, &Labels) -> io::Result<()>,
) -> Result<FullSummary> {
    // A walk cannot be stopped, so after a failed write the rest of its items are ignored.
    let mut outcome = Ok(());
    let summary = file.walk_full(labels, progress, |item, labels| {
        if outcome.is_ok() {
            outcome = write(&item, labels);
        }
    })?;
    outcome.map_err(write_error)?;
    Ok(summary)
}

pub(super) fn process_title(file: &File) -> String {
    format!("{} ({})", file.process.program, file.title())
}

pub(super) fn device_title(id: u32, device: &Device) -> String {
    format!("device {id}: {}", device.name)
}

/// A figure or a text that a viewer shows with an event.
pub(super) struct Argument<'a> {
    /// The argument's name in a Perfetto trace. Where the CSV has the same column, it is that.
    pub key: &'static str,
    /// The argument's name in a Kineto file. Where PyTorch writes the same figure, it is PyTorch's.
    pub kineto_key: &'static str,
    pub value: Value<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Count(u64),
    Real(f64),
    Text(&'a str),
    /// The x, y and z of a grid or a block.
    Sizes([u32; 3]),
}

/// The arguments of one event.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub all: SmallVec<[Argument<'a>; 20]>,
}

impl<'a> Arguments<'a> {
    /// Adds an argument that has the same name in both formats.
    pub fn add(&mut self, key: &'static str, value: Value<'a>) {
        self.add_as(key, key, value);
    }

    fn add_as(&mut self, key: &'static str, kineto_key: &'static str, value: Value<'a>) {
        self.all.push(Argument { key, kineto_key, value });
    }

    pub fn of_slice(slice: &FullSlice<'_>, labels: &'a Labels) -> Self {
        let mut arguments = Self::default();
        arguments.add("device", Value::Count(slice.row.track.device.into()));
        arguments.add("queue", Value::Count(slice.row.track.queue.into()));
        if let Some(site) = slice.site {
            arguments.add_site(labels.sites.get(site));
        }
        if slice.row.origin != Origin::Adapter {
            arguments.add("origin", Value::Text(slice.row.origin.name()));
        }
        if let Some(bound) = slice.bound {
            arguments.add_as("upper_bound", "upper bound", Value::Text(bound.name()));
        }
        arguments.add_kernel_sizes(slice);
        if let Work::Graph(commands) | Work::Batch(commands) = slice.work {
            arguments.add("commands", Value::Count(commands));
        }
        if let Some(bytes) = slice.bytes() {
            arguments.add("bytes", Value::Count(bytes));
        }
        if let Some(bandwidth) = slice.bandwidth() {
            arguments.add_as("gb_per_s", "memory bandwidth (GB/s)", Value::Real(bandwidth));
        }
        arguments
    }

    pub fn of_paging(slice: &PagingSlice<'_>) -> Self {
        let mut arguments = Self::default();
        arguments.add("device", Value::Count(slice.row.track.device.into()));
        arguments.add("origin", Value::Text(slice.row.origin.name()));
        let unit = if slice.kind.is_migration() { "bytes" } else { "faults" };
        arguments.add(unit, Value::Count(slice.amount));
        arguments.add("paging_ns", Value::Count(slice.busy_ns));
        arguments
    }

    pub fn of_range(range: &RangeSlice<'_>, labels: &'a Labels) -> Self {
        let mut arguments = Self::default();
        arguments.add("number", Value::Count(range.number));
        arguments.add("commands", Value::Count(range.commands));
        arguments.add("device_ns", Value::Count(range.device_ns));
        if let Some(site) = range.site {
            arguments.add_site(labels.sites.get(site));
        }
        arguments
    }

    fn add_site(&mut self, site: &'a Site) {
        if let Some(function) = &site.function {
            self.add("function", Value::Text(function));
        }
        if let (Some(file), Some(line)) = (&site.file, site.line) {
            self.add("file", Value::Text(file));
            self.add("line", Value::Count(line.into()));
        }
    }

    fn add_kernel_sizes(&mut self, slice: &FullSlice<'_>) {
        if let Some(kernel) = slice.shape() {
            self.add("grid", Value::Sizes(kernel.grid));
            self.add("block", Value::Sizes(kernel.block));
            self.add_as("registers", "registers per thread", Value::Count(kernel.registers.into()));
            self.add_as("local_memory", "shared memory", Value::Count(kernel.local_memory.into()));
        }
        if let Some(bytes) = slice.footprint.private_memory {
            self.add_as("private_memory", "private memory per thread", Value::Count(bytes.into()));
        }
        let Some(occupancy) = slice.footprint.occupancy else { return };
        let percent = |part: f32| Value::Count((100.0 * part).round() as u64);
        let with_grid = percent(occupancy.with_grid);
        self.add_as("grid_occupancy_percent", "est. achieved occupancy %", with_grid);
        self.add_as("occupancy_percent", "theoretical occupancy %", percent(occupancy.theoretical));
        if let Some(limit) = occupancy.limit {
            self.add_as("occupancy_limit", "occupancy limit", Value::Text(limit.name()));
        }
    }
}

/// The value that a counter has from `time` on.
pub(super) struct CounterSample {
    /// The device that the counter is shown with. `None` stands for the process.
    pub device: Option<u32>,
    pub name: String,
    pub unit: &'static str,
    pub time: u64,
    pub value: f64,
}

impl CounterSample {
    /// The unit of a heap's counter.
    pub const BYTES: &str = "bytes";

    /// The samples that an item gives. Most items give none.
    pub fn of_item(item: &FullItem<'_>) -> SmallVec<[Self; 2]> {
        match item {
            FullItem::Memory(change) => smallvec![Self {
                device: None,
                name: format!("Memory: {}", change.heap.title()),
                unit: Self::BYTES,
                time: change.call.end,
                value: change.in_use as f64,
            }],
            FullItem::Reading(reading) => Self::of_reading(reading),
            _ => SmallVec::new(),
        }
    }

    /// A reading holds from the previous reading on.
    fn of_reading(item: &DeviceReading) -> SmallVec<[Self; 2]> {
        let watts = item.reading.power_mw.map(|milliwatts| f64::from(milliwatts) / 1e3);
        let megahertz = item.reading.clock_mhz.map(f64::from);
        let mut samples = SmallVec::new();
        for (name, unit, value) in [("Power", "W", watts), ("Clock", "MHz", megahertz)] {
            if let Some(value) = value {
                let device = Some(item.device);
                samples.push(Self {
                    device,
                    name: name.into(),
                    unit,
                    time: item.span.start,
                    value,
                });
            }
        }
        samples
    }
}
