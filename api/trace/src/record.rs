//! The records that a trace holds.
//!
//! These types are the format: a record is its [postcard](https://postcard.jamesmunns.com)
//! encoding, so the order of fields and variants is fixed. New kinds of record go into
//! [`fact`](crate::fact).
//!
//! | Word | Meaning |
//! |---|---|
//! | time | nanoseconds on `CLOCK_MONOTONIC` |
//! | stamp | a host thread's reading of the clock: a time, or with [`Clock::Tsc`] raw counter ticks |
//! | source | one adapter library that writes into the file. Each numbers its own devices and names. |
//! | batch | in a coarse trace, a queue's commands between two synchronisations, timed as one |

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Clock, Level};

/// One entry of a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// Describes the process. This is the first record of each source.
    Process(Box<Process>),
    /// Describes the source's next device. Devices are numbered from 0, in order.
    Device(Box<Device>),
    /// `Name(number, symbol)` gives a kernel's symbol the number that [`Kernel::name`] refers to.
    Name(u32, String),
    /// The host's clocks, read together. Each `Sync` precedes, in the file, the records that were
    /// made between the previous `Sync` and itself.
    Sync(Sync),
    /// Work that a device has done.
    Command(Command),
    /// A dependency between two streams.
    Edge(Edge),
    /// Time that a thread spent blocked.
    Wait(Wait),
    /// The quality of a device's clock so far. A later record for the device replaces this one.
    Health(Health),
    /// `Dropped(count)`: `count` more records were left out for want of room.
    Dropped(u64),
    /// `End(unfinished)`: the process is ending in good order, with `unfinished` commands not done.
    End(u64),
}

/// The process that wrote a trace, and the settings that it traced with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// The run's name, which all processes of one run share.
    pub run: String,
    /// The machine's name.
    pub host: String,
    /// The kernel's boot id. Processes with the same boot id share one monotonic clock.
    pub boot: String,
    /// The process id.
    pub pid: u32,
    /// The process's rank, if an MPI launcher started the process.
    pub rank: Option<u32>,
    /// How many ranks there are, if the launcher says.
    pub ranks: Option<u32>,
    /// The program's file name.
    pub program: String,
    /// The level of detail.
    pub level: Level,
    /// The clock that was used.
    pub clock: Clock,
    /// The clock that the user asked for. Without an invariant TSC it can differ from `clock`.
    pub wanted_clock: Clock,
}

/// A device that the process can use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// The product name.
    pub name: String,
    /// The vendor library's name and version.
    pub platform: String,
    /// The size of the device's memory in bytes.
    pub memory: u64,
    /// The number of a GPU's multiprocessors, or of the host's processor threads.
    pub compute_units: u32,
}

/// Readings of the host's clocks at one moment, from which the reader converts between the clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sync {
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub time: u64,
    /// The reading of [`Process::clock`]: nanoseconds, or counter ticks for [`Clock::Tsc`].
    pub clock: u64,
    /// Nanoseconds on `CLOCK_REALTIME`.
    pub realtime: u64,
    /// The uncertainty in nanoseconds: how far apart in time the readings may have been taken.
    pub doubt: u64,
}

/// One stream of a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Track {
    /// The device's number.
    pub device: u32,
    /// The queue's number, from 1. Work outside of any queue has 0.
    pub queue: u32,
    /// The stream's number in its queue. For work outside of any queue, the id of the thread.
    pub lane: u32,
}

/// A place in the order of a stream. A wait for a place is a wait for all of the stream's commands
/// that have its number or a lower one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The stream.
    pub track: Track,
    /// The sequence number on that stream.
    pub number: u64,
}

/// The time that a host thread spent in one call to the adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The thread's id.
    pub thread: u32,
    /// The stamp at which the call began.
    pub start: u64,
    /// The stamp at which the call returned, minus `start`.
    pub length: u64,
}

/// The time in which a device ran one piece of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The time at which the work began.
    pub start: u64,
    /// The duration in nanoseconds.
    pub length: u64,
}

/// Work that a device has done: one command, one launch of a graph, or one batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    /// The call that submitted the work. For a batch, the call of its first command.
    pub call: Call,
    /// What the work was.
    pub work: Work,
    /// Where and when the work ran. A batch has an entry for each of its streams. Other work has
    /// one entry.
    pub ran: SmallVec<[(Place, Interval); 1]>,
    /// What each node did and when, for a graph's launch in a fine trace. Otherwise empty.
    pub nodes: Vec<(Work, Interval)>,
}

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Work {
    /// A kernel's launch.
    Kernel(Kernel),
    /// `Copy(bytes, from, to)`: a copy from one kind of memory to another.
    Copy(u64, Memory, Memory),
    /// `Fill(bytes, memory)`: a fill of one kind of memory.
    Fill(u64, Memory),
    /// `Prefetch(bytes, to_host)`: a prefetch of shared memory, to the host or to the device.
    Prefetch(u64, bool),
    /// `Graph(commands)`: a launch of a graph with that many commands.
    Graph(u64),
    /// `Batch(commands)`: a batch of that many commands.
    Batch(u64),
    /// A host function.
    HostTask,
    /// Work that the application put on the stream or into the graph itself.
    Native,
}

impl Work {
    /// One word for the kind of work, as in the `kind` column of the CSV export.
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

    /// The number of bytes, if the work is a copy, a fill or a prefetch.
    pub fn bytes(self) -> Option<u64> {
        match self {
            Self::Copy(bytes, ..) | Self::Fill(bytes, _) | Self::Prefetch(bytes, _) => Some(bytes),
            _ => None,
        }
    }

    /// Whether the work is a copy to or from pageable memory.
    pub fn is_pageable(self) -> bool {
        matches!(self, Self::Copy(_, Memory::Pageable, _) | Self::Copy(_, _, Memory::Pageable))
    }
}

/// The kernel and the sizes of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    /// The number that a [`Record::Name`] has given to the kernel's symbol.
    pub name: u32,
    /// The number of work-groups in each dimension. The fastest-varying dimension comes first.
    pub grid: [u32; 3],
    /// The number of a group's work-items in each dimension, in the order of `grid`.
    pub block: [u32; 3],
    /// Registers for each work-item.
    pub registers: u32,
    /// Bytes of local memory for each group: the kernel's static amount plus its local arguments.
    pub local_memory: u32,
}

impl Kernel {
    /// The number of work-groups in the launch.
    pub(crate) fn groups(&self) -> u64 {
        product(self.grid)
    }

    /// The number of work-items in each group.
    #[cfg(feature = "read")]
    pub(crate) fn group_size(&self) -> u64 {
        product(self.block)
    }
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// A kind of memory, by CUPTI's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Memory {
    /// Ordinary host memory, which the program allocated by itself.
    Pageable,
    /// Host USM, or memory that the program has pinned.
    Pinned,
    /// Memory of the device that runs the command.
    Device,
    /// Shared USM.
    Managed,
    /// Memory of a device other than the one that runs the command.
    Peer,
}

/// One stream's wait for another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The command or barrier that waited.
    pub place: Place,
    /// The time at which the host saw that `place` was done.
    pub done: u64,
    /// What `place` waited for, on another stream.
    pub after: Place,
}

/// Time that a thread spent blocked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// The thread, and when it was blocked.
    pub call: Call,
    /// What the thread was doing.
    pub kind: WaitKind,
    /// The places that the thread waited for.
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
    /// Submitting a copy that the driver does not return from at once. Such a wait covers the same
    /// time as the [`Command::call`] of the copy.
    Copy,
}

#[cfg(feature = "read")]
impl WaitKind {
    /// Names the kind for the user.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Event => "Wait for events",
            Self::Queue => "Wait for a queue",
            Self::Device => "Wait for a device",
            Self::Copy => "Blocking copy",
        }
    }
}

/// How well a device's clock is tied to the host's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// The device's number.
    pub device: u32,
    /// The largest uncertainty of a time, in nanoseconds.
    pub uncertainty: u64,
    /// The number of commands whose times the runtime has moved to keep them in order.
    pub corrections: u64,
}
