//! Converts the runtime's facts into the records of the trace format.

use urtick_driver::activity::PagingKind;
use urtick_driver::{DeviceInfo, HostTime};
use urtick_trace::fact::{self, Fact};
use urtick_trace::record::{self, Record};
use urtick_trace::{CallRecord, Timer};

use crate::queue::observe::facts::{
    Allocated, AllocationId, CallKind, CompletedWork, HostCall, Operation, Purpose, Residence,
    TimedBy, Wait, WaitKind,
};
use crate::timing::{
    Accuracy, ClockStats, ForeignWork, Interval, PagingRun, Position, StreamId, Unusable,
};

pub(super) fn device(platform: &str, info: &DeviceInfo) -> Record {
    Record::Device(Box::new(record::Device {
        name: info.name.clone(),
        platform: platform.into(),
        memory: info.global_memory,
        compute_units: info.compute_units,
    }))
}

pub(super) fn command(completed: CompletedWork) -> Fact {
    let ran = completed.ran.into_iter().map(|(at, ran)| (place(at), interval(ran)));
    let nodes = completed.nodes.into_iter().map(|(node, ran)| (work(node), interval(ran)));
    let command = record::Command {
        call: call(completed.call),
        work: work(completed.operation),
        ran: ran.collect(),
        nodes: nodes.collect(),
    };
    match completed.timed_by {
        TimedBy::Markers(how_true) => Fact::Command(command, Timer::Markers, accuracy(how_true)),
        TimedBy::Records => Fact::Command(command, Timer::Activity, fact::Accuracy::Exact),
    }
}

pub(super) fn foreign(device: u32, foreign: &ForeignWork, operation: Operation) -> Fact {
    Fact::Foreign(fact::Foreign {
        device,
        stream: foreign.native_stream.0,
        track: foreign.stream.map(track),
        work: work(operation),
        ran: interval(foreign.ran),
    })
}

pub(super) fn paging(device: u32, run: PagingRun) -> Fact {
    let kind = match run.kind {
        PagingKind::DeviceFaults => fact::PagingKind::DeviceFaults,
        PagingKind::HostFaults => fact::PagingKind::HostFaults,
        PagingKind::ToDevice => fact::PagingKind::ToDevice,
        PagingKind::ToHost => fact::PagingKind::ToHost,
    };
    let span = interval(Interval { start: run.span.start, end: run.span.end });
    let busy = (run.busy.as_nanos() as u64).min(span.length);
    Fact::Paging(fact::Paging { device, kind, span, busy, amount: run.amount })
}

pub(super) fn unusable(device: u32, counts: Unusable) -> Fact {
    let Unusable { lost, late, incomplete, unknown } = counts;
    Fact::Unusable(fact::Unusable { device, lost, late, incomplete, unknown })
}

pub(super) fn allocation(device: u32, id: AllocationId, allocated: Allocated) -> CallRecord {
    CallRecord::Allocation(fact::Allocation {
        number: id.0,
        call: call(allocated.call),
        stack: allocated.call.stack.map(|stack| stack.0.get()),
        device,
        memory: memory(allocated.residence),
        purpose: match allocated.purpose {
            Purpose::Usm => fact::Purpose::Usm,
            Purpose::Buffer => fact::Purpose::Buffer,
            Purpose::Physical => fact::Purpose::Physical,
            Purpose::Image => fact::Purpose::Image,
        },
        bytes: allocated.bytes as u64,
    })
}

pub(super) fn free(id: AllocationId, freeing: HostCall) -> CallRecord {
    CallRecord::Free(id.0, call(freeing))
}

fn accuracy(accuracy: Accuracy) -> fact::Accuracy {
    match accuracy {
        Accuracy::Exact => fact::Accuracy::Exact,
        Accuracy::Contended => fact::Accuracy::Contended,
        Accuracy::HeldUp => fact::Accuracy::HeldUp,
        Accuracy::IncludesHostTime => fact::Accuracy::IncludesHostTime,
    }
}

pub(super) fn edge(waiter: Position, awaited: Position, seen_done: HostTime) -> Record {
    Record::Edge(record::Edge { place: place(waiter), done: seen_done.0, after: place(awaited) })
}

pub(super) fn wait(wait: Wait) -> CallRecord {
    let kind = match wait.kind {
        WaitKind::Event => record::WaitKind::Event,
        WaitKind::Queue => record::WaitKind::Queue,
        WaitKind::Device => record::WaitKind::Device,
        WaitKind::Copy => record::WaitKind::Copy,
    };
    let after = match *wait.awaited {
        // Most waits have one position, which then needs no loop on the thread that waited.
        [only] => [place(only)].into(),
        _ => wait.awaited.into_iter().map(place).collect(),
    };
    CallRecord::Wait(record::Wait { call: call(wait.call), kind, after })
}

pub(super) fn health(device: u32, stats: &ClockStats) -> record::Health {
    let uncertainty = stats.uncertainty.as_nanos() as u64;
    record::Health { device, uncertainty, corrections: stats.corrections }
}

fn call(call: HostCall) -> record::Call {
    let length = call.ended.0.saturating_sub(call.began.0);
    record::Call { thread: call.thread, start: call.began.0, length }
}

fn place(Position { stream, number }: Position) -> record::Place {
    record::Place { track: track(stream), number }
}

pub(super) fn track(stream: StreamId) -> record::Track {
    record::Track { device: stream.device, queue: stream.queue, lane: stream.stream }
}

fn interval(Interval { start, end }: Interval) -> record::Interval {
    record::Interval { start: start.0, length: end.0.saturating_sub(start.0) }
}

fn work(operation: Operation) -> record::Work {
    match operation {
        Operation::Kernel(launch) => record::Work::Kernel(record::Kernel {
            name: launch.name.0,
            grid: launch.groups,
            block: launch.group_shape,
            registers: launch.registers,
            local_memory: launch.local_memory,
        }),
        Operation::Copy { bytes, from, to } => {
            record::Work::Copy(bytes as u64, memory(from), memory(to))
        }
        Operation::Fill { bytes, to } => record::Work::Fill(bytes as u64, memory(to)),
        Operation::Prefetch { bytes, to_host } => record::Work::Prefetch(bytes as u64, to_host),
        Operation::Graph { nodes } => record::Work::Graph(nodes as u64),
        Operation::Batch { commands } => record::Work::Batch(commands),
        // Like a host task, a semaphore holds up its stream and leaves the device idle.
        Operation::HostTask | Operation::Semaphore { .. } => record::Work::HostTask,
        Operation::Native => record::Work::Native,
    }
}

fn memory(residence: Residence) -> record::Memory {
    match residence {
        Residence::Pageable => record::Memory::Pageable,
        Residence::Pinned => record::Memory::Pinned,
        Residence::Device => record::Memory::Device,
        Residence::Managed => record::Memory::Managed,
        Residence::Peer => record::Memory::Peer,
    }
}

pub(super) fn slow_call(host_call: HostCall, kind: CallKind) -> CallRecord {
    let kind = match kind {
        CallKind::SetUp => fact::CallKind::SetUp,
        CallKind::TearDown => fact::CallKind::TearDown,
        CallKind::Build => fact::CallKind::Build,
        CallKind::LoadKernel => fact::CallKind::LoadKernel,
        CallKind::BuildGraph => fact::CallKind::FinalizeGraph,
        CallKind::Allocate => fact::CallKind::Allocate,
        CallKind::Free => fact::CallKind::Free,
    };
    CallRecord::AdapterCall(call(host_call), kind)
}

/// The fact that tells a semaphore's command from a host task, if the operation is a semaphore's.
pub(super) fn semaphore(operation: Operation) -> Option<Fact> {
    let Operation::Semaphore { is_wait } = operation else { return None };
    Some(Fact::Semaphore(if is_wait {
        fact::SemaphoreUse::Wait
    } else {
        fact::SemaphoreUse::Signal
    }))
}
