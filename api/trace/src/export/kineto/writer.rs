//! Turns the items of one file into Kineto's events.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::dependencies::{Dependencies, HostWait, Launch};
use super::json::{Events, Location};
use super::steps::{STEP_PREFIX, Steps};
use super::sync::SyncEvents;
use crate::export::events::{Arguments, CounterSample, Value};
use crate::read::{Bound, FullItem, FullSlice, Labels, Origin, RangeSlice, Role, Span};
use crate::record::Work;

/// The category of a device's event that is no kernel and no transfer.
const ANNOTATION: &str = "gpu_user_annotation";
/// The category of a host's call.
pub(super) const RUNTIME: &str = "cuda_runtime";

pub(super) struct Writer<'a, W> {
    events: &'a mut Events<W>,
    host_pid: u32,
    steps: &'a Steps,
    dependencies: Dependencies,
    sync: SyncEvents,
    /// The latest native command's call, whose name depends on how many nodes follow it.
    native_call: Option<NativeCall>,
    threads: BTreeMap<u32, ThreadUse>,
    has_steps: bool,
    has_foreign_work: bool,
}

/// A call that submitted work.
struct Call {
    correlation: u64,
    launch: Launch,
}

struct NativeCall {
    call: Call,
    node_count: u64,
}

/// What a host thread has in the file.
struct ThreadUse {
    /// From the start of the thread's first event to the end of its last.
    extent: Span,
    commands: u64,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(events: &'a mut Events<W>, host_pid: u32, steps: &'a Steps) -> Self {
        Self {
            events,
            host_pid,
            steps,
            dependencies: Dependencies::default(),
            sync: SyncEvents::new(host_pid),
            native_call: None,
            threads: BTreeMap::new(),
            has_steps: false,
            has_foreign_work: false,
        }
    }

    pub fn item(&mut self, item: &FullItem<'_>, labels: &Labels) -> io::Result<()> {
        for sample in CounterSample::of_item(item) {
            let at = Location::of_process(sample.device.unwrap_or(self.host_pid));
            self.events.counter(at, &sample)?;
        }
        match *item {
            FullItem::Slice(ref slice) => self.slice(slice, labels)?,
            FullItem::Paging(ref slice) => {
                let at = Location::of_row(slice.row);
                let arguments = Arguments::of_paging(slice);
                self.events.complete(ANNOTATION, slice.kind.title(), at, slice.span, &arguments)?;
            }
            FullItem::Range(ref range) => self.range(range, labels)?,
            FullItem::AdapterCall { thread, span, kind } => {
                let at = self.use_thread(thread, span, 0);
                self.events.complete(
                    "cuda_driver",
                    kind.title(),
                    at,
                    span,
                    &Arguments::default(),
                )?;
            }
            FullItem::Wait { thread, span, kind, awaited } => {
                let wait = HostWait { thread, span, kind };
                self.use_thread(thread, span.hull(SyncEvents::span_of(wait)), 0);
                self.dependencies.add_wait(wait, awaited);
            }
            FullItem::Edge { waiter, awaited, .. } => self.dependencies.add_edge(waiter, awaited),
            _ => {}
        }
        while let Some(dependency) = self.dependencies.next_due() {
            self.sync.write(self.events, dependency)?;
        }
        Ok(())
    }

    /// Writes all that was held back, and what only the whole file decides.
    pub fn finish(mut self) -> io::Result<()> {
        self.flush_native_call()?;
        while let Some(dependency) = self.dependencies.next() {
            self.sync.write(self.events, dependency)?;
        }
        self.sync.finish(self.events)?;

        let busiest = self.threads.iter().max_by_key(|(_, thread)| thread.commands);
        let Some((&thread, &ThreadUse { extent, .. })) = busiest else { return Ok(()) };
        let at = Location { pid: self.host_pid, tid: thread };
        if !self.has_steps {
            return self.step(0, at, extent);
        }
        if self.has_foreign_work {
            self.call_for_foreign_work(at)?;
        }
        Ok(())
    }

    fn slice(&mut self, slice: &FullSlice<'_>, labels: &Labels) -> io::Result<()> {
        self.device_event(slice, labels)?;
        self.has_foreign_work |= slice.is_foreign();

        let launch = Launch {
            thread: slice.thread,
            call: slice.call,
            row: Location::of_row(slice.row),
            span: slice.span,
        };
        if let [(point, _)] = *slice.ran
            && hta_knows_launch_of(slice)
        {
            self.dependencies.add_launch(point, launch);
        }

        let call = Call { correlation: slice.correlation, launch };
        match (slice.row.origin, slice.row.role) {
            (Origin::Native, Role::Envelope) => {
                self.flush_native_call()?;
                self.native_call = Some(NativeCall { call, node_count: 0 });
            }
            (Origin::Native, _) => {
                if let Some(native) = &mut self.native_call {
                    native.node_count += u64::from(native.call.correlation == slice.correlation);
                }
            }
            _ if slice.has_own_call() => self.call(submitting_function(slice.work), &call)?,
            _ => {}
        }
        Ok(())
    }

    fn device_event(&mut self, slice: &FullSlice<'_>, labels: &Labels) -> io::Result<()> {
        let at = Location::of_row(slice.row);
        let mut arguments = Arguments::of_slice(slice, labels);
        if is_work(slice) {
            arguments.add("stream", Value::Count(at.tid.into()));
            arguments.add("correlation", Value::Count(slice.correlation));
        }
        let full_name = &labels.all[slice.label as usize].name;
        let short_name = labels.short_name(slice.label);
        if short_name != full_name {
            arguments.add("short name", Value::Text(short_name));
        }
        // HTA counts an event as a transfer only if its name begins with `Memcpy`.
        let name = match slice.work {
            Work::Prefetch(_, true) => "Memcpy DtoH (Managed prefetch)",
            Work::Prefetch(_, false) => "Memcpy HtoD (Managed prefetch)",
            _ => full_name,
        };
        self.events.complete(category(slice), name, at, slice.span, &arguments)
    }

    /// Writes a call, and an arrow from it to its slice.
    fn call(&mut self, function: &str, &Call { correlation, launch }: &Call) -> io::Result<()> {
        let host = self.use_thread(launch.thread, launch.call, 1);
        self.events.complete(RUNTIME, function, host, launch.call, &correlated(correlation))?;
        self.events.arrow(correlation, (host, launch.call.start), (launch.row, launch.span.start))
    }

    /// HTA's critical path fails on a `cudaLaunchKernel` with several kernels. Only a graph's launch
    /// may have those.
    fn flush_native_call(&mut self) -> io::Result<()> {
        let Some(NativeCall { call, node_count }) = self.native_call.take() else { return Ok(()) };
        let work = if node_count > 1 { Work::Graph(node_count) } else { Work::Native };
        self.call(submitting_function(work), &call)
    }

    fn range(&mut self, range: &RangeSlice<'_>, labels: &Labels) -> io::Result<()> {
        let at = self.use_thread(range.thread, range.span, 0);
        let name = range.name.to_string();
        if self.steps.include(range) {
            self.step(range.number, at, range.span)?;
        }
        // A program may name its ranges for HTA itself.
        self.has_steps |= name.starts_with(STEP_PREFIX);
        self.events.complete(
            "user_annotation",
            &name,
            at,
            range.span,
            &Arguments::of_range(range, labels),
        )
    }

    /// A step is a `cpu_op`, because HTA's critical path counts the time between two calls only within
    /// such an event.
    fn step(&mut self, number: u64, at: Location, span: Span) -> io::Result<()> {
        self.has_steps = true;
        let name = format!("{STEP_PREFIX}{number}");
        self.events.complete("cpu_op", &name, at, span, &Arguments::default())
    }

    /// If there are steps, HTA drops all work whose correlation no host event has. All foreign work has
    /// the correlation 0, so one event before the first step keeps it.
    fn call_for_foreign_work(&mut self, at: Location) -> io::Result<()> {
        let start = Span::instant(self.events.origin);
        self.events.complete(RUNTIME, "libraries' calls", at, start, &correlated(0))
    }

    /// Notes that a thread has an event, and returns the thread's location.
    fn use_thread(&mut self, thread: u32, span: Span, commands: u64) -> Location {
        let known = self.threads.entry(thread).or_insert(ThreadUse { extent: span, commands: 0 });
        known.extent = known.extent.hull(span);
        known.commands += commands;
        Location { pid: self.host_pid, tid: thread }
    }
}

/// The arguments of an event that has only a correlation.
pub(super) fn correlated(correlation: u64) -> Arguments<'static> {
    let mut arguments = Arguments::default();
    arguments.add("correlation", Value::Count(correlation));
    arguments
}

/// Whether a slice is time in which the device worked without a pause, as far as the trace knows.
fn is_work(slice: &FullSlice<'_>) -> bool {
    slice.is_device_time() && slice.bound != Some(Bound::Batch)
}

/// Whether HTA can follow a dependency to or from a slice. It does not take the call of a prefetch or
/// of a graph for a launch.
fn hta_knows_launch_of(slice: &FullSlice<'_>) -> bool {
    let is_single = matches!(slice.work, Work::Kernel(_) | Work::Copy(..) | Work::Fill(..));
    is_work(slice) && is_single && (slice.has_own_call() || slice.row.origin == Origin::Native)
}

/// The category of a slice's event, by which HTA tells kernels from transfers.
fn category(slice: &FullSlice<'_>) -> &'static str {
    match slice.work {
        Work::Copy(..) | Work::Prefetch(..) => "gpu_memcpy",
        Work::Fill(..) => "gpu_memset",
        _ if !is_work(slice) => ANNOTATION,
        Work::Kernel(_) | Work::Graph(_) | Work::Batch(_) | Work::HostTask | Work::Native => {
            "kernel"
        }
    }
}

/// The function of the CUDA runtime that would have submitted the work.
fn submitting_function(work: Work) -> &'static str {
    match work {
        Work::Kernel(_) | Work::Batch(_) | Work::Native => "cudaLaunchKernel",
        Work::Copy(..) => "cudaMemcpyAsync",
        Work::Fill(..) => "cudaMemsetAsync",
        Work::Prefetch(..) => "cudaMemPrefetchAsync",
        Work::Graph(_) => "cudaGraphLaunch",
        Work::HostTask => "cudaLaunchHostFunc",
    }
}
