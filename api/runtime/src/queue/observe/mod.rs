//! Reports what queues do to an [`Observer`], such as the tracer.
//!
//! The observer only receives finished [facts]. It says how much [`Detail`] it wants, and the queue
//! then asks the timing layer for those times, just as it does for an event.
//!
//! | File | Reports |
//! |---|---|
//! | [`report`], [`log`] | a command that is timed by itself |
//! | [`batch`] | the commands between two synchronisations, timed as one |
//! | [`memory`] | an allocation or a free |
//! | [`blocked`] | the time that a thread spends waiting |
//! | [`slow_call`] | the time in other calls, such as a build |

mod batch;
mod blocked;
pub(crate) mod facts;
mod log;
mod memory;
mod report;
mod slow_call;

use std::ffi::CStr;

use urtick_driver::HostTime;

use crate::timing::{DeviceListener, Position, StreamId};
pub(super) use batch::Batch;
pub(crate) use blocked::Blocked;
use facts::{Allocated, AllocationId, CompletedWork, HostCall, NameId, StackId, Stamp, Wait};
pub(crate) use facts::{CallKind, WaitKind};
pub(crate) use memory::MemoryCall;
pub(crate) use report::Report;
pub(super) use report::{OpenCall, Reporter};
pub(crate) use slow_call::SlowCall;

/// How finely an observer wants work timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    /// Each launch of a graph, and each batch of other commands.
    Batches,
    /// Each command, and each node of a graph.
    EachCommand,
}

/// Hears what one device's queues do. No method but `flush_at_exit` may block.
pub(crate) trait Observer: DeviceListener {
    fn detail(&self) -> Detail;
    /// The observer's number for the device.
    fn device_id(&self) -> u32;
    /// A number for a new queue, from 1.
    fn new_queue_id(&self) -> u32;
    /// A number for a kernel's name.
    fn name_id(&self, name: &CStr) -> NameId;
    /// A kernel is about to be launched for the first time, with these bytes for each work-item.
    fn kernel_introduced(&self, name: NameId, private_memory: usize);
    /// A number for the calling thread's stack, if the observer knows it or can afford to unwind it.
    fn stack_id(&self) -> Option<StackId>;
    /// The present, which is `now`, on the observer's own clock for host calls.
    fn stamp(&self, now: HostTime) -> Stamp;
    /// Whether the observer is interested in what begins at this time.
    fn is_watching(&self, now: HostTime) -> bool;

    /// Whether work that is submitted now is to be reported. After `true`, the observer expects one
    /// call of `work_completed`, `work_withdrawn` or `work_lost`.
    fn admit_work(&self, now: HostTime) -> bool;
    fn work_completed(&self, work: CompletedWork);
    /// Admitted work was not submitted after all, or its loss is reported in another way.
    fn work_withdrawn(&self);
    /// Admitted work ran, but has no times.
    fn work_lost(&self);

    /// Whether the nodes of a graph's launch are to be timed, at the cost of so many markers. After
    /// `true`, the observer expects one call of `release_node_markers`.
    fn admit_node_markers(&self, count: usize) -> bool;
    fn release_node_markers(&self, count: usize);
    /// So many nodes of a graph's launch get no times, because the launch or its markers were refused.
    fn nodes_lost(&self, count: usize);

    /// The work at `waiter`, which the host saw done at `seen_done`, had waited for another stream.
    fn stream_waited(&self, waiter: Position, awaited: Position, seen_done: HostTime);
    fn thread_waited(&self, wait: Wait);
    fn slow_call_returned(&self, call: HostCall, kind: CallKind);
    /// Whether the observer wants to hear of each allocation and its free.
    fn wants_allocations(&self) -> bool;
    fn memory_allocated(&self, allocated: Allocated) -> AllocationId;
    fn memory_freed(&self, id: AllocationId, call: HostCall);
    /// The application has been given a stream for good.
    fn stream_exposed(&self, stream: StreamId);
    /// Work has been reported after the process began to exit, and there may be no later chance to
    /// save it.
    fn flush_at_exit(&self);
}
