//! The items of [`File::walk_full`](super::File::walk_full), which later releases may add to.

use std::ops::Deref;

use serde::Serialize;

use super::{
    DeviceReading, Footprint, Item, MemoryChange, Origin, Point, RangeSlice, Role, Row, SiteId,
    Slice, Span, SummedWork, bandwidth,
};
use crate::Timer;
use crate::fact::{Accuracy, CallKind, PagingKind};
use crate::record::{Kernel, WaitKind, Work};

/// One thing that a file says. Items do not come in the order of time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum FullItem<'a> {
    /// Work on a device.
    Slice(FullSlice<'a>),
    /// Page faults or migrations.
    Paging(PagingSlice<'a>),
    /// A range of the program's. A file's ranges come after all its work.
    Range(RangeSlice<'a>),
    /// An allocation or a free.
    Memory(MemoryChange),
    /// One stream's wait for another.
    #[non_exhaustive]
    Edge {
        /// The point that waited.
        waiter: Point,
        /// What it waited for, on another stream.
        awaited: Point,
        /// When the host saw that `waiter` was done.
        done: u64,
    },
    /// Time that a host thread spent blocked.
    #[non_exhaustive]
    Wait {
        /// The thread's id.
        thread: u32,
        /// When the thread was blocked.
        span: Span,
        /// What the thread was doing.
        kind: WaitKind,
        /// The points that the streams had to reach.
        awaited: &'a [Point],
    },
    /// A call of the adapter's that took a while, and that is neither a submission nor a wait.
    #[non_exhaustive]
    AdapterCall {
        /// The thread's id.
        thread: u32,
        /// When the thread was in the call.
        span: Span,
        /// What the call did.
        kind: CallKind,
    },
    /// What a device's sensors said.
    Reading(DeviceReading),
    /// In a summary, all pieces of work of one sort.
    Totals(SummedWork<'a>),
    /// Something that a [`Filter`](super::Filter) leaves out, but that explains the rest.
    #[non_exhaustive]
    LeftOut {
        /// What is left out.
        item: &'a FullItem<'a>,
        /// True if only its name or its kind is not chosen. Otherwise it is an allocation or a free
        /// at another time, or a slice that merely took some of the chosen time.
        is_in_chosen_time: bool,
    },
}

impl<'a> FullItem<'a> {
    /// The item itself, or the one inside if a filter leaves that out. What is left out still kept
    /// the host and the device busy.
    pub(crate) fn unfiltered(&self) -> &Self {
        match self {
            Self::LeftOut { item, .. } => item,
            item => item,
        }
    }

    /// This item as an [`Item`], which has only the adapter's commands, their edges and the waits.
    pub(super) fn basic(self) -> Option<Item<'a>> {
        match self {
            Self::Slice(slice) if slice.is_foreign() => None,
            Self::Slice(slice) => Some(Item::Slice(slice.basic)),
            Self::Reading(_) | Self::Totals(_) | Self::LeftOut { .. } => None,
            Self::Paging(_) | Self::Memory(_) | Self::Range(_) | Self::AdapterCall { .. } => None,
            Self::Edge { waiter, awaited, done } => Some(Item::Edge(waiter, awaited, done)),
            Self::Wait { thread, span, kind, awaited } => {
                Some(Item::Wait(thread, span, kind, awaited))
            }
        }
    }
}

/// Why a slice's duration is only an upper bound of the time that its work had the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// The work may have waited for other work that had the device.
    Contended,
    /// The submitting thread was held up between the markers.
    HeldUp,
    /// The slice is largely the host's time, and is not counted as the device's at all.
    HostTime,
    /// The slice is a batch, which includes the gaps between its commands.
    Batch,
}

impl Bound {
    /// Why times of this accuracy are only upper bounds, if they are.
    pub(super) fn of_accuracy(accuracy: Accuracy) -> Option<Self> {
        match accuracy {
            Accuracy::Exact => None,
            Accuracy::Contended => Some(Self::Contended),
            Accuracy::HeldUp => Some(Self::HeldUp),
            Accuracy::IncludesHostTime => Some(Self::HostTime),
        }
    }

    /// One word for the reason, as in the report's JSON and in the exports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Contended => "contended",
            Self::HeldUp => "held_up",
            Self::HostTime => "host_time",
            Self::Batch => "batch",
        }
    }

    /// The reason in a few words, for the user.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Contended => "may have waited for other work that had the device",
            Self::HeldUp => "the submitting thread was held up",
            Self::HostTime => "includes the host's time",
            Self::Batch => "includes the gaps between its commands",
        }
    }
}

/// A [`Slice`], with where its times came from and how true they are.
///
/// Foreign work has no call: its thread and its correlation are 0, and its call is the instant at
/// which it started.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FullSlice<'a> {
    /// The slice's work and times.
    pub basic: Slice<'a>,
    /// [`Timer::Markers`] or [`Timer::Activity`].
    pub timer: Timer,
    /// Why the duration is only an upper bound, if it is.
    pub bound: Option<Bound>,
    /// Where the application submitted the work, if that is known for certain. A node has the site of
    /// its envelope. [`Labels::sites`](super::Labels::sites) has the file and the line.
    pub site: Option<SiteId>,
    /// For a kernel, what it takes of its device.
    pub footprint: Footprint,
}

impl<'a> Deref for FullSlice<'a> {
    type Target = Slice<'a>;

    fn deref(&self) -> &Slice<'a> {
        &self.basic
    }
}

impl FullSlice<'_> {
    /// Whether the application or a library submitted the work past the adapter.
    pub fn is_foreign(&self) -> bool {
        matches!(self.row.origin, Origin::Foreign(_))
    }

    /// Whether the slice stands for a call of the host's. A node shares the call of its envelope.
    pub fn has_own_call(&self) -> bool {
        self.row.role != Role::Node && !self.is_foreign()
    }

    /// Whether the duration counts as the device's time. An envelope's nodes have that time.
    pub fn is_device_time(&self) -> bool {
        self.row.role != Role::Envelope && self.bound != Some(Bound::HostTime)
    }

    /// The bytes of a copy, a fill or a prefetch, unless its activity record lacks them.
    pub fn bytes(&self) -> Option<u64> {
        self.work.bytes().filter(|&bytes| bytes > 0 || self.timer != Timer::Activity)
    }

    /// The bandwidth in GB/s of a copy or a fill whose bytes are known and whose duration is not
    /// zero. If the duration is an upper bound, this is a lower one.
    pub fn bandwidth(&self) -> Option<f64> {
        self.bytes().and(self.basic.bandwidth())
    }

    /// The sizes of a kernel's launch, unless its activity record lacks them.
    pub fn shape(&self) -> Option<Kernel> {
        let Work::Kernel(kernel) = self.work else {
            return None;
        };
        let has_zero = kernel.grid.contains(&0) || kernel.block.contains(&0);
        let is_unknown = has_zero && self.timer == Timer::Activity;
        (!is_unknown).then_some(kernel)
    }
}

/// Page faults or migrations of one kind that followed each other closely.
///
/// Paging goes on while the kernel or the prefetch that caused it runs, so it adds no device time.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PagingSlice<'a> {
    /// What happened.
    pub kind: PagingKind,
    /// From the beginning of the first fault or migration to the end of the last.
    pub span: Span,
    /// The nanoseconds of `span` in which one of them was going on.
    pub busy_ns: u64,
    /// The number of faults, or the bytes that migrated.
    pub amount: u64,
    /// The row of the timeline that the slice is drawn on.
    pub row: &'a Row,
}

impl PagingSlice<'_> {
    /// One word for the kind, as in the `kind` column of the CSV export.
    pub fn kind_name(&self) -> &'static str {
        if self.kind.is_migration() { "migration" } else { "page_faults" }
    }

    /// The bytes, if the slice is of migrations.
    pub fn bytes(&self) -> Option<u64> {
        self.kind.is_migration().then_some(self.amount)
    }

    /// The number of faults, if the slice is of faults.
    pub fn faults(&self) -> Option<u64> {
        (!self.kind.is_migration()).then_some(self.amount)
    }

    /// The bandwidth in GB/s of migrations while they were going on.
    pub fn bandwidth(&self) -> Option<f64> {
        bandwidth(self.bytes()?, self.busy_ns)
    }
}
