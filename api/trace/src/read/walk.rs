//! Turns a file's entries into items.
//!
//! Work passes three stages: [`Submission`] says what it means, [`Reorder`] sorts it if the file has
//! activity records, and [`Output`] puts it on a row.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::entries::{damaged, for_each_entry};
use super::layout::Layout;
use super::memory::Heaps;
use super::occupancy::Unit;
use super::ranges::Ranges;
use super::reorder::Reorder;
use super::selection::Sieve;
use super::slices::Output;
use super::source::{Checked, InvalidRecord, Source, SourceDevice, Streams};
use super::submission::{Submission, TimedCommand};
use super::timebase::Timebase;
use super::{
    DeviceTimer, DeviceTiming, Entry, File, FullItem, FullSummary, Item, Labels, Point, Progress,
    Summary,
};
use crate::fact::{Fact, Module, TimerInUse};
use crate::record::{Device, Edge, Health, Record, Wait, Work};
use crate::{Result, Timer};

/// Progress is reported whenever more than this many bytes have been read since the last report.
const PROGRESS_STEP: u64 = 1 << 20;

/// The sources of a file, by their ids.
type Sources = FxHashMap<u32, Source>;

impl File {
    /// Like [`walk_full`](Self::walk_full), but with only the adapter's commands, their dependencies
    /// and the waits, and without saying which durations are upper bounds.
    pub fn walk(
        &self,
        labels: &mut Labels,
        progress: Progress<'_>,
        mut consume: impl FnMut(Item<'_>, &Labels),
    ) -> Result<Summary> {
        let summary = self.walk_full(labels, progress, |item, labels| {
            if let Some(item) = item.basic() {
                consume(item, labels);
            }
        })?;
        Ok(summary.basic)
    }

    /// Reads the file, and calls `consume` with each item and with the labels known so far.
    ///
    /// Damage is not an error: the items before it are handed over, and the summary names it.
    /// Pass the same `labels` for all files of a run to get one label for each kernel.
    pub fn walk_full(
        &self,
        labels: &mut Labels,
        progress: Progress<'_>,
        consume: impl FnMut(FullItem<'_>, &Labels),
    ) -> Result<FullSummary> {
        let entries = self.entries()?;
        let mut sources = Sources::default();
        let mut sieve = Sieve::new(&self.selection, consume);
        let pass = |item: FullItem<'_>, labels: &Labels| sieve.pass(item, labels);
        labels.sites.look_beside(&self.path);
        let ranges = Ranges::load(self, &mut labels.sites)?;
        let mut walker = Walker { ranges, ..Walker::new(labels, pass, self.axis_shift) };
        let mut reported_bytes = entries.position();

        let walked = for_each_entry(entries, |offset, source_id, entry| {
            if offset - reported_bytes > PROGRESS_STEP {
                progress(offset - reported_bytes);
                reported_bytes = offset;
            }
            walker.dispatch(&mut sources, source_id, entry).map_err(|InvalidRecord| damaged(offset))
        });
        progress((self.byte_range.start + self.size).saturating_sub(reported_bytes));

        let mut summary = walker.finish(&sources);
        summary.basic.damage = walked.err().map(|error| error.0);
        summary.part = sieve.part;
        summary.format_version = self.version;
        Ok(summary)
    }
}

/// The state of a walk that all of the file's sources share.
struct Walker<'a, F> {
    /// The nanoseconds that put the file's times on the run's axis.
    axis_shift: i64,
    streams: Streams,
    heaps: Heaps,
    /// How many commands have been read.
    command_count: u64,
    /// Set from the first sign of activity records on.
    reorder: Option<Reorder>,
    ranges: Ranges,
    output: Output<'a, F>,
    summary: FullSummary,
}

impl<'a, F: FnMut(FullItem<'_>, &Labels)> Walker<'a, F> {
    fn new(labels: &'a mut Labels, consume: F, axis_shift: i64) -> Self {
        Self {
            axis_shift,
            streams: Streams::default(),
            heaps: Heaps::default(),
            command_count: 0,
            reorder: None,
            ranges: Ranges::default(),
            output: Output { labels, layout: Layout::default(), consume },
            summary: FullSummary::default(),
        }
    }

    /// Starts a source at its process record, and reads any other entry as part of its source.
    fn dispatch(&mut self, sources: &mut Sources, source_id: u32, entry: &Entry) -> Checked<()> {
        if let Entry::Record(Record::Process(process)) = entry {
            let source = Source::new(Timebase::new(process.clock, self.axis_shift), process.level);
            return match sources.insert(source_id, source) {
                None => Ok(()),
                Some(_started_before) => Err(InvalidRecord),
            };
        }
        let source = sources.get_mut(&source_id).ok_or(InvalidRecord)?;
        match entry {
            Entry::Record(record) => self.read_record(source, record),
            Entry::Fact(fact) => self.read_fact(source, fact),
            Entry::Unknown => {
                self.summary.unknown_records += 1;
                Ok(())
            }
        }
    }

    fn read_record(&mut self, source: &mut Source, record: &Record) -> Checked<()> {
        let summary = &mut self.summary.basic;
        match *record {
            // A source has one process record, and `dispatch` has taken it.
            Record::Process(_) => return Err(InvalidRecord),
            Record::Device(ref device) => {
                let index_in_file = summary.devices.len() as u32;
                source.devices.push(SourceDevice {
                    index_in_file,
                    corrections: 0,
                    unit: Unit::of_product(&device.name),
                    unit_count: device.compute_units,
                });
                summary.devices.push(Device::clone(device));
                self.summary.timings.push(DeviceTiming::default());
            }
            Record::Name(number, ref symbol) => {
                let label = self.output.labels.for_kernel(symbol.clone());
                source.kernel_labels.insert(number, label);
            }
            Record::Sync(sync) => {
                source.timebase.add_sync(sync);
                self.summary.lifetime.add_sync(source.timebase.convert_time(sync.time));
            }
            Record::Command(ref command) => {
                let timed = TimedCommand { command, timer: Timer::Markers, accuracy: None };
                self.read_command(source, &timed)?;
            }
            Record::Edge(edge) => self.read_edge(source, edge)?,
            Record::Wait(ref wait) => self.read_wait(source, wait)?,
            Record::Health(health) => self.read_health(source, health)?,
            Record::Dropped(count) => summary.dropped = summary.dropped.saturating_add(count),
            Record::End(unfinished) => source.unfinished = Some(unfinished),
        }
        Ok(())
    }

    fn read_fact(&mut self, source: &mut Source, fact: &Fact) -> Checked<()> {
        match *fact {
            Fact::Timer(ref in_use) => self.read_timer(source, in_use.clone())?,
            Fact::Command(ref command, timer, accuracy) => {
                let timed = TimedCommand { command, timer, accuracy: Some(accuracy) };
                self.read_command(source, &timed)?;
            }
            Fact::Foreign(foreign) => {
                let submission = Submission::of_foreign(&foreign, source, self.output.labels)?;
                self.submit(submission);
            }
            Fact::Paging(paging) => self.output.paging(source, paging)?,
            Fact::Unusable(unusable) => self.summary.unusable_records.add(unusable),
            Fact::Milestone(milestone, time) => {
                self.summary.lifetime.add_milestone(milestone, source.timebase.convert_time(time));
            }
            Fact::AdapterCall(call, kind) => {
                let span = source.call_span(call);
                self.output.item(FullItem::AdapterCall { thread: call.thread, span, kind });
            }
            Fact::Module(ref module) => source.stacks.add_module(Module::clone(module)),
            Fact::Stack(ref stack) => source.stacks.add_stack(stack, &mut self.output.labels.sites),
            Fact::CalledWith(stack) => source.next_stack = Some(stack),
            Fact::Semaphore(usage) => source.next_semaphore = Some(usage),
            // All ranges were loaded before the walk.
            Fact::Range(_) => {}
            Fact::Allocation(ref allocation) => {
                let change = self.heaps.allocate(source, allocation)?;
                self.output.item(FullItem::Memory(change));
            }
            Fact::Free(number, call) => {
                if let Some(change) = self.heaps.free(source, number, call) {
                    self.output.item(FullItem::Memory(change));
                }
            }
            Fact::Hardware(ref fact) => {
                if let Some(item) = source.read_hardware(fact.clone())? {
                    self.output.item(item);
                }
            }
            Fact::Totals(ref fact) => {
                let totals = &mut self.summary.totals;
                if let Some(item) = source.read_totals(fact, self.output.labels, totals)? {
                    self.output.item(item);
                }
            }
            Fact::Exposed(track) => {
                let device = source.device_in_file(track.device)?;
                self.summary.timings[device as usize].has_exposed_stream = true;
            }
        }
        Ok(())
    }

    fn read_timer(&mut self, source: &Source, in_use: TimerInUse) -> Checked<()> {
        let TimerInUse { device, timer, detail } = in_use;
        let timers = &mut self.summary.timings[source.device_in_file(device)? as usize].timers;
        let next = DeviceTimer { timer, detail };
        if timers.last() != Some(&next) {
            timers.push(next);
        }
        if timer == Timer::Activity {
            self.reorder.get_or_insert_default();
        }
        Ok(())
    }

    fn read_edge(&mut self, source: &Source, edge: Edge) -> Checked<()> {
        let waiter = self.streams.point(source, edge.place)?;
        let awaited = self.streams.point(source, edge.after)?;
        let done = source.timebase.convert_time(edge.done);
        self.output.item(FullItem::Edge { waiter, awaited, done });
        Ok(())
    }

    fn read_wait(&mut self, source: &Source, wait: &Wait) -> Checked<()> {
        let mut awaited = SmallVec::<[Point; 4]>::new();
        for &place in &wait.after {
            awaited.push(self.streams.point(source, place)?);
        }
        self.output.item(FullItem::Wait {
            thread: wait.call.thread,
            span: source.call_span(wait.call),
            kind: wait.kind,
            awaited: &awaited,
        });
        Ok(())
    }

    fn read_health(&mut self, source: &mut Source, health: Health) -> Checked<()> {
        let device = source.devices.get_mut(health.device as usize).ok_or(InvalidRecord)?;
        device.corrections = health.corrections;
        self.summary.basic.uncertainty_ns = self.summary.uncertainty_ns.max(health.uncertainty);
        Ok(())
    }

    fn read_command(&mut self, source: &mut Source, timed: &TimedCommand<'_>) -> Checked<()> {
        self.command_count += 1;
        let mut submission = Submission::of_command(
            timed,
            self.command_count,
            source,
            &mut self.streams,
            self.output.labels,
        )?;
        let stack = source.next_stack.take();
        submission.site = stack.and_then(|stack| source.stacks.site_of_command(stack));
        if let Some(usage) = source.next_semaphore.take() {
            submission.whole.label = self.output.labels.for_semaphore(usage);
        }
        if let Some(commands) = timed.untimed_nodes(source) {
            self.summary.whole_graph_launches += 1;
            let total = &mut self.summary.whole_graph_commands;
            *total = total.saturating_add(commands);
        }
        self.ranges.credit(&mut submission, self.output.labels);
        if timed.command.work == Work::Native && timed.timer != Timer::Activity {
            let device = submission.key.track.device;
            self.summary.timings[device as usize].has_opaque_native_command = true;
        }
        self.submit(submission);
        Ok(())
    }

    fn submit(&mut self, submission: Submission) {
        if submission.timer == Timer::Activity {
            self.reorder.get_or_insert_default();
        }
        match &mut self.reorder {
            Some(reorder) => reorder.push(submission, &mut |next| self.output.submission(next)),
            None => self.output.submission(&submission),
        }
    }

    /// Hands over the work that is still held back, and completes the summary with the layout and
    /// with what each source has counted.
    fn finish(mut self, sources: &Sources) -> FullSummary {
        let mut reorder = self.reorder.unwrap_or_default();
        reorder.finish(&mut |next| self.output.submission(next));
        let Output { labels, consume, .. } = &mut self.output;
        self.ranges.finish(labels, &mut self.summary, |range, labels| {
            consume(FullItem::Range(range), labels);
        });

        let summary = &mut self.summary.basic;
        summary.rows = self.output.layout.rows;
        summary.corrections = self.output.layout.corrections + reorder.corrections;

        let mut conversion_uncertainty = 0;
        for source in sources.values() {
            match source.unfinished {
                Some(count) => summary.unfinished = summary.unfinished.saturating_add(count),
                None => summary.cut = true,
            }
            for device in &source.devices {
                summary.corrections = summary.corrections.saturating_add(device.corrections);
            }
            summary.steps_back = summary.steps_back.max(source.timebase.steps_back);
            conversion_uncertainty = source.timebase.uncertainty.max(conversion_uncertainty);
        }
        summary.uncertainty_ns = summary.uncertainty_ns.saturating_add(conversion_uncertainty);
        FullSummary { streams: self.streams.tracks, ..self.summary }
    }
}
