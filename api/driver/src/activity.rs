//! Activity records: the device's own account of when each kernel, copy and fill ran.
//!
//! A marker says where a stream is. A record says when work ran, whatever else had the device, and
//! also covers work that the runtime did not submit. Records come late, in batches, and may be lost.

use std::ffi::CStr;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use crate::{HostTime, MemoryKind, Result};

/// Called by an [`ActivitySource`] when there will soon be something to collect. It does not block,
/// and may be called on any thread, also from within a driver call.
pub type ActivityWaker = Arc<dyn Fn() + Send + Sync>;

/// One device's activity records, from [`Streams::start_activity`](crate::Streams::start_activity)
/// until this is dropped.
pub trait ActivitySource: Debug + Send + Sync {
    /// What makes the records, such as `CUPTI 13.0`.
    fn name(&self) -> &str;

    /// Whether the records' times are precise on `CLOCK_MONOTONIC`. Otherwise they are only near it,
    /// and the runtime ties them to the markers' clock with the
    /// [calibration kernel](crate::Kernels::spin_binary).
    fn has_precise_clock(&self) -> bool;

    /// Gives `command` to the records of all work that this thread submits until the matching
    /// [`leave_command`](Self::leave_command). Calls nest, and the innermost counts.
    ///
    /// A record need not get the id before [`enable_ids`](Self::enable_ids).
    fn enter_command(&self, command: CommandId);

    /// Ends this thread's latest [`enter_command`](Self::enter_command).
    fn leave_command(&self);

    /// From now on records get their command's id. That may slow every submission, so until then
    /// the runtime tells its commands apart by their order on their streams.
    fn enable_ids(&self) -> Result<()> {
        Ok(())
    }

    /// From now on the record of finished work is not withheld for the sake of other work that is
    /// still running. That may slow every submission.
    fn deliver_promptly(&self) -> Result<()> {
        Ok(())
    }

    /// Takes the records that have come since the last call. This never waits for the device.
    ///
    /// An error is final, and says why there will be no more records.
    fn collect(&self, flush: Flush) -> Result<Collected>;
}

/// How hard [`ActivitySource::collect`] tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// Takes what can be had without losing anything.
    Plain,
    /// Takes withheld records too, at the price of the times of work that is still running.
    Forced,
}

/// The runtime's number for one of its commands. It is never zero, and no two devices share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(pub u64);

/// An [`ActivitySource`]'s number for a native stream. No two streams of a device share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NativeStreamId(pub u32);

/// What one call of [`ActivitySource::collect`] has brought.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Collected {
    /// Kernels, copies and fills, in any order.
    pub activities: Vec<Activity>,
    /// Managed memory's page faults and migrations, in any order.
    pub paging: Vec<Paging>,
    /// Work whose driver calls were made within one of these times may have records that are still
    /// to come. All other work that was submitted before the call has had its records, or lost them.
    pub withheld: Vec<Range<HostTime>>,
    /// How many records were lost for want of room.
    pub lost: u64,
    /// How many records were of a kind or shape that the back end does not know.
    pub unknown: u64,
}

/// The record of one kernel, copy or fill.
#[derive(Clone, Debug)]
pub struct Activity {
    /// What ran.
    pub kind: ActivityKind,
    /// When it ran. `None` if the record is incomplete.
    pub ran: Option<Range<HostTime>>,
    /// The stream that it ran on.
    pub stream: NativeStreamId,
    /// Grows from each driver call to the next. The records of one call share it.
    pub sequence: u64,
    /// The command that the submitting thread had [entered](ActivitySource::enter_command), which
    /// may have been on another device's source.
    pub command: Option<CommandId>,
}

/// What an [`Activity`] did. A kind of memory is `None` for the program's own, pageable memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ActivityKind {
    /// A kernel.
    Kernel(KernelActivity),
    /// A copy.
    Copy {
        /// How much was copied, or 0 if the record does not say.
        bytes: u64,
        /// The kind of memory that was read.
        from: Option<MemoryKind>,
        /// The kind of memory that was written.
        to: Option<MemoryKind>,
        /// Whether the memory that was written is another device's.
        is_to_peer: bool,
    },
    /// A fill.
    Fill {
        /// How much was written, or 0 if the record does not say.
        bytes: u64,
        /// The kind of memory that was written.
        to: Option<MemoryKind>,
    },
}

/// A kernel, as its record describes it. A number that the record lacks is 0.
#[derive(Clone, Debug)]
pub struct KernelActivity {
    /// The kernel's symbol.
    pub name: Arc<CStr>,
    /// Work-groups in each dimension.
    pub groups: [u32; 3],
    /// Work-items of a group in each dimension.
    pub group_shape: [u32; 3],
    /// Registers for each work-item.
    pub registers: u32,
    /// Bytes of local memory for each group.
    pub local_memory: u32,
}

/// Page faults on managed memory, or a migration of its pages.
#[derive(Clone, Debug)]
pub struct Paging {
    /// What happened.
    pub kind: PagingKind,
    /// When it happened. A fault of the host's is an instant.
    pub span: Range<HostTime>,
    /// A number of faults, or the bytes of a migration.
    pub amount: u64,
}

/// The kinds of [`Paging`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PagingKind {
    /// The device touched pages that it did not have.
    DeviceFaults,
    /// The host touched pages that it did not have.
    HostFaults,
    /// Pages moved to the device.
    ToDevice,
    /// Pages moved from the device to the host.
    ToHost,
}
