//! Writes dependencies as the events that CUPTI records for CUDA's events. HTA's critical path follows
//! those.
//!
//! | Dependency | On the host | On the device, as `cuda_sync` |
//! |---|---|---|
//! | any | `cudaEventRecord`, within the call of the awaited launch | |
//! | of a thread | the wait | `Event Sync`, for as long as the wait |
//! | of a launch | `cudaStreamWaitEvent`, just before the launch's call | `Stream Wait Event` |
//!
//! The program made no `cudaEventRecord` or `cudaStreamWaitEvent` call, so these take no time.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::json;

use super::dependencies::{Dependency, HostWait, Launch};
use super::json::{Events, Location};
use super::writer::{RUNTIME, correlated};
use crate::export::events::{ABOVE_ALL_PIDS, Arguments, Value};
use crate::read::Span;
use crate::record::WaitKind;

const SYNC: &str = "cuda_sync";
/// The correlations of these events count from here, far above those of commands.
const FIRST_CORRELATION: u64 = 1_000_000_000_000;

pub(super) struct SyncEvents {
    host_pid: u32,
    next_correlation: u64,
    /// Each device and host thread that have a row of `cuda_sync` events.
    rows: BTreeSet<(u32, u32)>,
}

impl SyncEvents {
    pub fn new(host_pid: u32) -> Self {
        Self { host_pid, next_correlation: FIRST_CORRELATION, rows: BTreeSet::new() }
    }

    /// The time of the event that stands for a wait. A blocking copy's call covers its wait already,
    /// but HTA follows no dependency from there. So a wait of a nanosecond follows that call.
    pub fn span_of(wait: HostWait) -> Span {
        match wait.kind {
            WaitKind::Copy => Span { start: wait.span.end + 1, end: wait.span.end + 2 },
            _ => wait.span,
        }
    }

    pub fn write(
        &mut self,
        events: &mut Events<impl Write>,
        dependency: Dependency,
    ) -> io::Result<()> {
        match dependency {
            Dependency::OfThread { wait, awaited } => self.of_thread(events, wait, awaited),
            Dependency::OfLaunch { waiter, awaited } => self.of_launch(events, waiter, awaited),
        }
    }

    /// Names the rows of the `cuda_sync` events, and puts them below the device's own.
    pub fn finish(&self, events: &mut Events<impl Write>) -> io::Result<()> {
        for &(device, thread) in &self.rows {
            let at = location(device, thread);
            events.metadata(
                "thread_name",
                at,
                json!({"name": format!("thread {thread} waits")}),
            )?;
            events.metadata("thread_sort_index", at, json!({"sort_index": at.tid}))?;
        }
        Ok(())
    }

    fn of_thread(
        &mut self,
        events: &mut Events<impl Write>,
        wait: HostWait,
        awaited: Option<Launch>,
    ) -> io::Result<()> {
        let function = waiting_function(wait.kind);
        let host = self.on_host(wait.thread);
        let span = Self::span_of(wait);
        let Some(awaited) = awaited else {
            if wait.kind == WaitKind::Copy {
                return Ok(());
            }
            return events.complete(RUNTIME, function, host, span, &Arguments::default());
        };

        let correlation = self.new_correlation();
        events.complete(RUNTIME, function, host, span, &correlated(correlation))?;
        let arguments = self.record(events, awaited, correlation)?;
        let at = self.on_device(awaited, wait.thread);
        events.complete(SYNC, "Event Sync", at, span, &arguments)
    }

    fn of_launch(
        &mut self,
        events: &mut Events<impl Write>,
        waiter: Launch,
        awaited: Launch,
    ) -> io::Result<()> {
        let correlation = self.new_correlation();
        let host = self.on_host(waiter.thread);
        let before_call = Span::instant(waiter.call.start.saturating_sub(1));
        events.complete(
            RUNTIME,
            "cudaStreamWaitEvent",
            host,
            before_call,
            &correlated(correlation),
        )?;

        let mut arguments = self.record(events, awaited, correlation)?;
        arguments.add("stream", Value::Count(waiter.row.tid.into()));
        // HTA has to meet this event before the waiter, and takes it for work. At the start of the
        // awaited launch it changes neither the busy time nor the idle time.
        let at = self.on_device(awaited, waiter.thread);
        events.complete(
            SYNC,
            "Stream Wait Event",
            at,
            Span::instant(awaited.span.start),
            &arguments,
        )
    }

    /// Writes a `cudaEventRecord` that HTA ties to `awaited`, and returns the arguments of the
    /// `cuda_sync` event that waits for it.
    fn record(
        &mut self,
        events: &mut Events<impl Write>,
        awaited: Launch,
        waiter_correlation: u64,
    ) -> io::Result<Arguments<'static>> {
        let correlation = self.new_correlation();
        let host = self.on_host(awaited.thread);
        let within_call = Span::instant(awaited.call.middle() + 1);
        events.complete(RUNTIME, "cudaEventRecord", host, within_call, &correlated(correlation))?;

        let mut arguments = correlated(waiter_correlation);
        arguments.add("wait_on_stream", Value::Count(awaited.row.tid.into()));
        arguments.add("wait_on_cuda_event_record_corr_id", Value::Count(correlation));
        Ok(arguments)
    }

    fn new_correlation(&mut self) -> u64 {
        self.next_correlation += 1;
        self.next_correlation
    }

    fn on_host(&self, thread: u32) -> Location {
        Location { pid: self.host_pid, tid: thread }
    }

    /// HTA looks for the awaited launch on the device of the `cuda_sync` event.
    fn on_device(&mut self, awaited: Launch, thread: u32) -> Location {
        self.rows.insert((awaited.row.pid, thread));
        location(awaited.row.pid, thread)
    }
}

/// Each thread has a row of its own, because the waits of two may overlap.
fn location(device: u32, thread: u32) -> Location {
    Location { pid: device, tid: ABOVE_ALL_PIDS.saturating_add(thread) }
}

/// The function of the CUDA runtime that would have waited.
fn waiting_function(kind: WaitKind) -> &'static str {
    match kind {
        WaitKind::Event => "cudaEventSynchronize",
        WaitKind::Queue | WaitKind::Copy => "cudaStreamSynchronize",
        WaitKind::Device => "cudaDeviceSynchronize",
    }
}
