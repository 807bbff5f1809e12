//! Collects the marks of one process.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::columns::COMMAND_COLUMN;
use super::kinds::{Kind, Kinds, call_kind_of};
use crate::read::{
    DeviceReading, FullItem, FullSlice, Heap, MemoryChange, PagingSlice, RangeSlice, Span,
};
use crate::record::Work;
use crate::report::pieces::PieceFinder;

/// The further columns of each sort of mark. A value that may be unknown is stored plus one, with 0
/// for unknown.
pub(super) const SLICE_COLUMNS: &[&str] = &["queued", "bytes", COMMAND_COLUMN, "path"];
pub(super) const PAGING_COLUMNS: &[&str] = &["amount", "busy"];
pub(super) const READING_COLUMNS: &[&str] = &["power", "clock", "energy", "energyTime"];
pub(super) const HEAP_COLUMNS: &[&str] = &["inUse"];
/// The place of `path` in [`SLICE_COLUMNS`].
const PATH_COLUMN: usize = 3;

/// One bar or one point of the timeline.
pub(super) struct Mark {
    pub span: Span,
    pub kind: u32,
    /// For a slice, the thread whose ranges it may belong to.
    thread: Option<u32>,
    /// The values of the further columns. Until [`ProcessMarks::credit_ranges`], a slice has the
    /// middle of its call in place of its path.
    pub values: [u64; 4],
}

impl Mark {
    fn new(span: Span, kind: u32, values: &[u64]) -> Self {
        let mut mark = Self { span, kind, thread: None, values: [0; 4] };
        mark.values[..values.len()].copy_from_slice(values);
        mark
    }
}

/// The rows of a host thread, in the order in which they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HostRow {
    /// The ranges that this many others enclose.
    Ranges(u32),
    Calls,
    Driver,
    Waits,
}

impl HostRow {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ranges(_) => "ranges",
            Self::Calls => "calls",
            Self::Driver => "driver",
            Self::Waits => "waits",
        }
    }

    pub fn columns(self) -> &'static [&'static str] {
        match self {
            Self::Ranges(_) => &["number", "commands", "deviceTime"],
            Self::Calls => &[COMMAND_COLUMN],
            Self::Driver => &["bytes"],
            Self::Waits => &[],
        }
    }
}

/// An instance of a range.
struct Instance {
    span: Span,
    path: u32,
    /// The index of the enclosing instance among those of the thread.
    parent: Option<usize>,
}

#[derive(Default)]
pub(super) struct ProcessMarks {
    /// The host's marks, by the thread's id and the row.
    pub on_host: BTreeMap<(u32, HostRow), Vec<Mark>>,
    /// The slices and the paging, by the id of their row.
    pub on_devices: BTreeMap<u32, Vec<Mark>>,
    /// The readings, by the device's number.
    pub readings: BTreeMap<u32, Vec<Mark>>,
    pub heaps: FxHashMap<Heap, Vec<Mark>>,
    /// Slices that a filter leaves out by name, but that count for the others' shares.
    pub unlisted: Vec<Mark>,
    pub pieces: PieceFinder,
    /// Each thread's ranges, in the order of their starts.
    ranges: FxHashMap<u32, Vec<Instance>>,
    /// The indices of the latest range and of those around it, the outermost first.
    enclosing: Vec<usize>,
}

impl ProcessMarks {
    pub fn add(&mut self, item: &FullItem<'_>, kinds: &mut Kinds) {
        self.pieces.add(item);
        self.add_marks(item, kinds);
    }

    fn add_marks(&mut self, item: &FullItem<'_>, kinds: &mut Kinds) {
        match *item {
            FullItem::Slice(ref slice) => self.add_slice(slice, kinds),
            FullItem::Paging(ref slice) => self.add_paging(slice, kinds),
            FullItem::Range(ref range) => self.add_range(range, kinds),
            FullItem::Reading(ref reading) => self.add_reading(reading, kinds),
            FullItem::Memory(ref change) => self.add_memory_change(change, kinds),
            FullItem::Wait { thread, span, kind, .. } => {
                self.add_to_thread(
                    thread,
                    HostRow::Waits,
                    Mark::new(span, kinds.of_wait(kind), &[]),
                );
            }
            FullItem::AdapterCall { thread, span, kind } => {
                let mark = Mark::new(span, kinds.of_adapter_call(kind), &[]);
                self.add_to_thread(thread, HostRow::Driver, mark);
            }
            FullItem::LeftOut { item, is_in_chosen_time } => match (item, is_in_chosen_time) {
                (FullItem::Slice(slice), true) if slice.is_device_time() => {
                    self.unlisted.push(Mark::new(slice.span, kinds.of_slice(slice), &[]));
                }
                (FullItem::Slice(_), _) => {}
                // Memory stays in use from before the chosen time.
                (FullItem::Memory(change), false) => self.add_memory_step(change, kinds),
                // The report has all paging, power and memory of the chosen time, whichever kernels are chosen.
                _ => self.add_marks(item, kinds),
            },
            _ => {}
        }
    }

    fn add_to_thread(&mut self, thread: u32, row: HostRow, mark: Mark) {
        self.on_host.entry((thread, row)).or_default().push(mark);
    }

    fn add_slice(&mut self, slice: &FullSlice<'_>, kinds: &mut Kinds) {
        let middle = slice.call.middle();
        let values = [slice.queued(), plus_one(slice.bytes()), slice.correlation, middle];
        // A batch has the call of its first command only, and foreign work has none.
        let has_thread = !matches!(slice.work, Work::Batch(_)) && !slice.is_foreign();
        let thread = has_thread.then_some(slice.thread);
        let mark = Mark { span: slice.span, kind: kinds.of_slice(slice), thread, values };
        self.on_devices.entry(slice.row.id).or_default().push(mark);

        if slice.has_own_call() {
            let mark = Mark::new(slice.call, kinds.of_call(slice), &[slice.correlation]);
            self.add_to_thread(slice.thread, HostRow::Calls, mark);
        }
    }

    fn add_paging(&mut self, slice: &PagingSlice<'_>, kinds: &mut Kinds) {
        let kind =
            Kind::Paging { name: slice.kind.title(), is_migration: slice.kind.is_migration() };
        let mark = Mark::new(slice.span, kinds.number(kind), &[slice.amount, slice.busy_ns]);
        self.on_devices.entry(slice.row.id).or_default().push(mark);
    }

    fn add_range(&mut self, range: &RangeSlice<'_>, kinds: &mut Kinds) {
        let of_thread = self.ranges.entry(range.thread).or_default();
        self.enclosing.truncate(range.depth as usize);
        let parent = self.enclosing.last().copied().filter(|&index| index < of_thread.len());
        let path = kinds.path(parent.map(|index| of_thread[index].path), range);
        self.enclosing.push(of_thread.len());
        of_thread.push(Instance { span: range.span, path, parent });

        let kind = kinds.of_range(path, range);
        let mark = Mark::new(range.span, kind, &[range.number, range.commands, range.device_ns]);
        self.add_to_thread(range.thread, HostRow::Ranges(range.depth), mark);
    }

    fn add_reading(&mut self, item: &DeviceReading, kinds: &mut Kinds) {
        let reading = item.reading;
        let kind = kinds.number(Kind::Reading {
            throttle: reading.throttle,
            limit_mw: reading.power_limit_mw,
            max_clock_mhz: reading.max_clock_mhz,
        });
        let (energy_mj, energy_ns) = reading.energy.unwrap_or_default();
        let [power, clock] =
            [reading.power_mw, reading.clock_mhz].map(|it| plus_one(it.map(u64::from)));
        let mark = Mark::new(item.span, kind, &[power, clock, energy_mj, energy_ns]);
        self.readings.entry(item.device).or_default().push(mark);
    }

    fn add_memory_change(&mut self, change: &MemoryChange, kinds: &mut Kinds) {
        let call =
            Mark::new(change.call, kinds.of_memory_call(change), &[plus_one(Some(change.bytes))]);
        // The driver's own call comes just before the change, and says less.
        let driver_call = kinds.of_adapter_call(call_kind_of(change));
        let calls = self.on_host.entry((change.thread, HostRow::Driver)).or_default();
        calls.pop_if(|last| {
            let has_bytes = last.values[0] != 0;
            last.kind == driver_call && !has_bytes && last.span.overlap(change.call).is_some()
        });
        calls.push(call);
        self.add_memory_step(change, kinds);
    }

    fn add_memory_step(&mut self, change: &MemoryChange, kinds: &mut Kinds) {
        // A step lasts until the next. Threads write in an order that can differ from their times'.
        let steps = self.heaps.entry(change.heap).or_default();
        let mut time = change.call.end;
        if let Some(previous) = steps.last_mut() {
            time = time.max(previous.span.start);
            previous.span.end = time;
        }
        steps.push(Mark::new(Span::instant(time), kinds.number(Kind::Memory), &[change.in_use]));
    }

    /// Gives each slice the path of the innermost range that its thread was in during the call.
    pub fn credit_ranges(&mut self) {
        for mark in self.on_devices.values_mut().flatten() {
            let ranges = mark.thread.and_then(|thread| self.ranges.get(&thread));
            let path = ranges.and_then(|ranges| innermost_at(ranges, mark.values[PATH_COLUMN]));
            mark.values[PATH_COLUMN] = plus_one(path.map(u64::from));
        }
    }
}

/// The path of the range that began last, of those that were open at `time`.
fn innermost_at(ranges: &[Instance], time: u64) -> Option<u32> {
    let begun = ranges.partition_point(|range| range.span.start <= time);
    let mut range = &ranges[begun.checked_sub(1)?];
    while range.span.end <= time {
        range = &ranges[range.parent?];
    }
    Some(range.path)
}

fn plus_one(value: Option<u64>) -> u64 {
    value.map_or(0, |value| value.saturating_add(1))
}
