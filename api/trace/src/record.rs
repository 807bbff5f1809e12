//! What a trace holds.
//!
//! These types are the format: a record is its [postcard](https://postcard.jamesmunns.com)
//! encoding, so the order of fields and variants is fixed. A change needs a new
//! [`VERSION`](crate::frame::VERSION), with the old types kept for reading.
//!
//! A *time* is nanoseconds on `CLOCK_MONOTONIC`. A *stamp* is the same, except that with
//! [`Clock::Tsc`] it is a raw reading of the processor's counter.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Clock, Level};

/// One entry of a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// The first record of each source.
    Process(Box<Process>),
    /// The source's next device. They are numbered from 0.
    Device(Box<Device>),
    /// Gives a kernel's name a number.
    Name(u32, String),
    /// The clocks, read together. It comes before the records that were made since the last.
    Sync(Sync),
    /// Work that a device has done.
    Command(Command),
    /// A dependency between two streams.
    Edge(Edge),
    /// Time that a thread spent blocked.
    Wait(Wait),
    /// A device's clock so far.
    Health(Health),
    /// This many more records were left out, for want of room.
    Dropped(u64),
    /// The process is ending in good order, with this many commands not done.
    End(u64),
}

/// Who wrote a trace, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// What all processes of one run share.
    pub run: String,
    /// The machine's name.
    pub host: String,
    /// What all processes that share a monotonic clock have in common.
    pub boot: String,
    /// The process id.
    pub pid: u32,
    /// Its rank, under an MPI launcher.
    pub rank: Option<u32>,
    /// How many ranks there are, if the launcher says.
    pub ranks: Option<u32>,
    /// The program's file name.
    pub program: String,
    /// The level of detail.
    pub level: Level,
    /// The clock that was used.
    pub clock: Clock,
    /// The clock that was asked for.
    pub wanted_clock: Clock,
}

/// A device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The product name.
    pub name: String,
    /// The vendor library's name and version.
    pub platform: String,
    /// Bytes of memory.
    pub memory: u64,
    /// Multiprocessors, or processor threads.
    pub compute_units: u32,
}

/// Readings of the clocks at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sync {
    /// The time.
    pub time: u64,
    /// The trace's own clock: nanoseconds, or counter ticks.
    pub clock: u64,
    /// Nanoseconds on `CLOCK_REALTIME`.
    pub realtime: u64,
    /// How far apart the readings may be, in nanoseconds.
    pub doubt: u64,
}

/// One stream of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Track {
    /// The device's number.
    pub device: u32,
    /// The queue's number, from 1. Work outside of any queue has 0.
    pub queue: u32,
    /// The stream's number in the queue. Outside of any queue it is the thread's id.
    pub lane: u32,
}

/// A place in the order of a stream. To wait for it is to wait for all with no higher number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The stream.
    pub track: Track,
    /// The number.
    pub number: u64,
}

/// A stretch of a host thread's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The thread's id.
    pub thread: u32,
    /// The stamp at which it began.
    pub start: u64,
    /// How much later the stamp was at which it ended.
    pub length: u64,
}

/// A stretch of a device's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The time at which it began.
    pub start: u64,
    /// Nanoseconds.
    pub length: u64,
}

/// Work that a device has done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// The call that submitted it, or the first command of a batch.
    pub call: Call,
    /// What it was.
    pub work: Work,
    /// Where and when it ran. Only a batch has more than one, for each of its streams.
    pub ran: SmallVec<[(Place, Interval); 1]>,
    /// The nodes of a graph, in a fine trace.
    pub nodes: Vec<(Work, Interval)>,
}

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Work {
    /// A kernel.
    Kernel(Kernel),
    /// A copy of so many bytes, from one kind of memory to another.
    Copy(u64, Memory, Memory),
    /// A fill of so many bytes.
    Fill(u64, Memory),
    /// A prefetch of so many bytes, and whether it is to the host.
    Prefetch(u64, bool),
    /// A launch of a graph of so many commands.
    Graph(u64),
    /// A batch of so many commands.
    Batch(u64),
    /// A host function.
    HostTask,
    /// Work that the application put on the stream or into the graph itself.
    Native,
}

impl Work {
    /// One word for what it is.
    pub fn kind(self) -> &'static str {
        match self {
            Self::Kernel(_) => "kernel",
            Self::Copy(..) => "copy",
            Self::Fill(..) => "fill",
            Self::Prefetch(..) => "prefetch",
            Self::Graph(_) => "graph",
            Self::Batch(_) => "batch",
            Self::HostTask => "host_task",
            Self::Native => "native",
        }
    }

    /// The bytes that it moves.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Copy(bytes, ..) | Self::Fill(bytes, _) | Self::Prefetch(bytes, _) => Some(bytes),
            _ => None,
        }
    }

    /// Whether it is a copy to or from pageable memory.
    pub fn is_pageable(self) -> bool {
        matches!(self, Self::Copy(_, Memory::Pageable, _) | Self::Copy(_, _, Memory::Pageable))
    }
}

/// A kernel's launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// The number of its name.
    pub name: u32,
    /// Work-groups in each dimension, the fastest first.
    pub grid: [u32; 3],
    /// Work-items of a group in each.
    pub block: [u32; 3],
    /// Registers for each work-item.
    pub registers: u32,
    /// Bytes of local memory for each group, its own and its arguments'.
    pub local_memory: u32,
}

/// A kind of memory, by CUPTI's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// The program's own.
    Pageable,
    /// Host USM, or memory that the program has pinned.
    Pinned,
    /// That of the command's device.
    Device,
    /// Shared USM.
    Managed,
    /// That of another device.
    Peer,
}

/// One stream's wait for another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// What waited.
    pub place: Place,
    /// The time at which the host saw that done.
    pub done: u64,
    /// What it waited for.
    pub after: Place,
}

/// Time that a thread spent blocked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The thread and the time.
    pub call: Call,
    /// What it was doing.
    pub kind: WaitKind,
    /// What it waited for.
    pub after: SmallVec<[Place; 1]>,
}

/// What a blocked thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitKind {
    /// Waiting for events, for their times, or for a command that was to block.
    Event,
    /// Finishing a queue.
    Queue,
    /// Waiting for a whole device, as freeing memory does.
    Device,
    /// Submitting a copy that the driver does not return from at once. It is that command's call.
    Copy,
}

/// How well a device's clock is tied to the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// The device's number.
    pub device: u32,
    /// The largest uncertainty of a time, in nanoseconds.
    pub uncertainty: u64,
    /// Commands that were moved to keep them in order.
    pub corrections: u64,
}
