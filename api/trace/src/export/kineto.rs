//! Chrome's JSON as Kineto writes it, for Perfetto and Holistic Trace Analysis (HTA).
//!
//! HTA knows host calls only by the CUDA runtime's names, so they have those on every back end.

use std::fmt;
use std::io::{self, Write};

use serde_json::json;

use super::unwritten;
use crate::Result;
use crate::options::Choice;
use crate::read::{File, Item, Labels, Progress, Role, Run, Slice, Span, Summary};
use crate::record::{WaitKind, Work};

/// A device's `pid` is its number, as in Kineto. A process with an id among those gets this added.
const FIRST_FREE_PID: u32 = 5_000_000;
const MAX_DEVICES: u32 = 64;

/// Nanoseconds as microseconds with three decimals.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Writer<W> {
    out: W,
    pid: u32,
    origin: u64,
    /// Each label's name as a JSON string.
    names: Vec<String>,
}

/// Writes one of a run's files. All of them have one base time.
pub fn write(run: &Run, file: &File, progress: Progress<'_>, out: impl Write) -> Result<Summary> {
    let pid = file.process.pid + if file.process.pid < MAX_DEVICES { FIRST_FREE_PID } else { 0 };
    let mut writer = Writer { out, pid, origin: run.origin(), names: Vec::new() };
    // Without a launcher's ranks, or with one twice, HTA would keep only one of the processes.
    let is_ranked = run
        .files
        .windows(2)
        .all(|pair| pair[0].process.rank.is_some() && pair[0].process.rank != pair[1].process.rank);
    let place = run.files.iter().position(|it| it.path == file.path).unwrap_or(0) as u32;
    let mut written = writer.begin(file, file.process.rank.filter(|_| is_ranked).unwrap_or(place));
    let summary = file.walk(&mut Labels::default(), progress, |item, labels| {
        if written.is_ok() {
            written = writer.item(item, labels);
        }
    })?;
    written.and_then(|()| writer.end(file, &summary)).map_err(unwritten)?;
    Ok(summary)
}

impl<W: Write> Writer<W> {
    fn begin(&mut self, file: &File, rank: u32) -> io::Result<()> {
        let (process, origin) = (&file.process, self.origin);
        // HTA finds the rank by a search of the text, which needs the space.
        writeln!(self.out, r#"{{"schemaVersion": 1, "distributedInfo": {{"rank": {rank}}},"#)?;
        writeln!(
            self.out,
            r#""host_name": {}, "trace_id": {},"#,
            json!(process.host),
            json!(process.run)
        )?;
        writeln!(
            self.out,
            r#""displayTimeUnit": "ns", "baseTimeNanoseconds": {origin}, "traceEvents": ["#
        )?;
        let name = format!("{} ({})", process.program, file.title());
        write!(
            self.out,
            "{}",
            json!({"ph": "M", "name": "process_name", "ts": 0, "pid": self.pid, "tid": 0, "args": {"name": name}})
        )
    }

    fn item(&mut self, item: Item<'_>, labels: &Labels) -> io::Result<()> {
        match item {
            Item::Slice(slice) => {
                self.names.extend(
                    labels.all[self.names.len()..].iter().map(|it| json!(it.name).to_string()),
                );
                self.slice(&slice)
            }
            Item::Wait(thread, span, kind, _) => {
                let name = match kind {
                    WaitKind::Event => "cudaEventSynchronize",
                    WaitKind::Queue => "cudaStreamSynchronize",
                    WaitKind::Device => "cudaDeviceSynchronize",
                    WaitKind::Copy => return Ok(()),
                };
                self.open("cuda_runtime", (self.pid, thread), span)?;
                write!(self.out, r#""name":"{name}","args":{{}}}}"#)
            }
            Item::Edge(..) => Ok(()),
        }
    }

    fn open(&mut self, category: &str, (pid, tid): (u32, u32), span: Span) -> io::Result<()> {
        let (start, length) = (self.at(span), Micros(span.length()));
        write!(
            self.out,
            ",\n{{\"ph\":\"X\",\"cat\":\"{category}\",\"pid\":{pid},\"tid\":{tid},\"ts\":{start},\"dur\":{length},"
        )
    }

    fn at(&self, span: Span) -> Micros {
        Micros(span.start.saturating_sub(self.origin))
    }

    fn slice(&mut self, slice: &Slice<'_>) -> io::Result<()> {
        let Slice { span, call, work, row, correlation, .. } = *slice;
        let (host, device) = ((self.pid, slice.thread), (row.track.device, row.id + 1));
        let (category, function) = match work {
            Work::Copy(..) => ("gpu_memcpy", "cudaMemcpyAsync"),
            Work::Fill(..) => ("gpu_memset", "cudaMemsetAsync"),
            Work::Prefetch(..) => ("gpu_memcpy", "cudaMemPrefetchAsync"),
            Work::Graph(_) if row.role == Role::Envelope => {
                ("gpu_user_annotation", "cudaGraphLaunch")
            }
            Work::Graph(_) => ("kernel", "cudaGraphLaunch"),
            Work::HostTask => ("kernel", "cudaLaunchHostFunc"),
            Work::Kernel(_) | Work::Batch(_) | Work::Native => ("kernel", "cudaLaunchKernel"),
        };

        self.open(category, device, span)?;
        let out = &mut self.out;
        // HTA counts as a transfer only what is named so.
        let name = match work {
            Work::Prefetch(_, true) => r#""Memcpy DtoH (Managed prefetch)""#,
            Work::Prefetch(_, false) => r#""Memcpy HtoD (Managed prefetch)""#,
            _ => &self.names[slice.label as usize],
        };
        write!(out, r#""name":{name},"args":{{"device":{},"queue":{}"#, device.0, row.track.queue)?;
        // To HTA, all that has a stream is work.
        if row.role != Role::Envelope {
            write!(out, r#","stream":{},"correlation":{correlation}"#, device.1)?;
        }
        match work {
            Work::Kernel(it) => write!(
                out,
                r#","grid":{:?},"block":{:?},"registers per thread":{},"shared memory":{}"#,
                it.grid, it.block, it.registers, it.local_memory
            )?,
            Work::Graph(count) | Work::Batch(count) => write!(out, r#","commands":{count}"#)?,
            _ => work.bytes().map_or(Ok(()), |bytes| write!(out, r#","bytes":{bytes}"#))?,
        }
        slice
            .bandwidth()
            .map_or(Ok(()), |rate| write!(out, r#","memory bandwidth (GB/s)":{}"#, json!(rate)))?;
        write!(out, "}}}}")?;
        if row.role == Role::Node {
            return Ok(());
        }

        self.open("cuda_runtime", host, call)?;
        write!(self.out, r#""name":"{function}","args":{{"correlation":{correlation}}}}}"#)?;
        for (phase, (pid, tid), at) in
            [(r#""s""#, host, self.at(call)), (r#""f","bp":"e""#, device, self.at(span))]
        {
            write!(
                self.out,
                ",\n{{\"ph\":{phase},\"cat\":\"ac2g\",\"name\":\"ac2g\",\"id\":{correlation},\"pid\":{pid},\"tid\":{tid},\"ts\":{at}}}"
            )?;
        }
        Ok(())
    }

    fn end(&mut self, file: &File, summary: &Summary) -> io::Result<()> {
        let mut about = |name: &str, pid: u32, tid: u32, args| {
            write!(
                self.out,
                ",\n{}",
                json!({"ph": "M", "name": name, "ts": 0, "pid": pid, "tid": tid, "args": args})
            )
        };
        let mut rows = Vec::from_iter(&summary.rows);
        rows.sort_by_key(|row| row.order());
        for (index, row) in rows.iter().enumerate() {
            about("thread_name", row.track.device, row.id + 1, json!({"name": row.title()}))?;
            about("thread_sort_index", row.track.device, row.id + 1, json!({"sort_index": index}))?;
        }
        let mut devices = Vec::new();
        for (device, id) in summary.devices.iter().zip(0..) {
            about("process_name", id, 0, json!({"name": format!("device {id}: {}", device.name)}))?;
            about("process_sort_index", id, 0, json!({"sort_index": FIRST_FREE_PID + id}))?;
            devices.push(json!({"id": id, "name": device.name, "totalGlobalMem": device.memory, "numSms": device.compute_units}));
        }
        let own = json!({"clock": file.process.clock.name(), "level": file.process.level.name(), "summary": summary});
        writeln!(self.out, "\n], \"deviceProperties\": {}, \"urtick\": {own}}}", json!(devices))?;
        self.out.flush()
    }
}
