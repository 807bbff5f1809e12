//! The tracer as one device's observer.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use urtick_driver::sensors::Sensors;
use urtick_driver::{Error, HostTime};
use urtick_trace::Timer;
use urtick_trace::fact::Fact;
use urtick_trace::fact::HardwareFact;
use urtick_trace::record::{Health, Record};

use super::{Tracer, convert, sensors};
use crate::queue::observe::facts::{
    Allocated, AllocationId, CallKind, CompletedWork, HostCall, NameId, Operation, StackId, Stamp,
    Wait,
};
use crate::queue::observe::{Detail, Observer};
use crate::sync::{Mutex, Rank};
use crate::timing::{
    ClockStats, DeviceListener, ForeignWork, PagingRun, Position, StreamId, Unusable,
};

/// With this much work admitted and not yet written, further work is dropped and counted.
const MAX_PENDING_WORK: u64 = 65536;
/// With this many markers of graphs' nodes unread, further launches are timed only as a whole.
const MAX_PENDING_NODE_MARKERS: u64 = 65536;

pub(super) struct DeviceTracer {
    tracer: Arc<Tracer>,
    id: u32,
    /// The state of the device's clock as it was last written.
    last_health: Mutex<Health>,
    /// The device's sensors, until its first queue starts their thread.
    sensors: Mutex<Option<Box<dyn Sensors>>>,
}

impl DeviceTracer {
    pub fn new(tracer: Arc<Tracer>, id: u32, sensors: Option<Box<dyn Sensors>>) -> Self {
        let health = convert::health(id, &ClockStats::default());
        Self {
            tracer,
            id,
            last_health: Mutex::new(Rank::Leaf, health),
            sensors: Mutex::new(Rank::Leaf, sensors),
        }
    }
}

impl Observer for DeviceTracer {
    fn detail(&self) -> Detail {
        self.tracer.detail
    }

    fn device_id(&self) -> u32 {
        self.id
    }

    fn new_queue_id(&self) -> u32 {
        let unread = self.sensors.lock().take();
        if let Some(unread) = unread {
            sensors::start(Arc::downgrade(&self.tracer), self.id, unread);
        }
        self.tracer.queue_count.fetch_add(1, Relaxed).wrapping_add(1)
    }

    fn name_id(&self, name: &CStr) -> NameId {
        self.tracer.names.lock().id_of(name, &self.tracer.recorder)
    }

    fn kernel_introduced(&self, name: NameId, private_memory: usize) {
        let fact = HardwareFact::PrivateMemory(name.0, private_memory as u32);
        self.tracer.recorder.push_fact(&Fact::Hardware(fact));
    }

    fn stack_id(&self) -> Option<StackId> {
        if self.tracer.is_summary {
            return None;
        }
        self.tracer.stacks.current(&self.tracer.recorder).map(StackId)
    }

    fn stamp(&self, now: HostTime) -> Stamp {
        self.tracer.clock.stamp(now)
    }

    fn is_watching(&self, now: HostTime) -> bool {
        self.tracer.is_watching(now)
    }

    fn admit_work(&self, now: HostTime) -> bool {
        if !self.is_watching(now) {
            return false;
        }
        if self.tracer.pending_work() >= MAX_PENDING_WORK {
            self.tracer.recorder.count_dropped();
            return false;
        }
        self.tracer.admitted.0.fetch_add(1, Relaxed);
        true
    }

    fn work_completed(&self, work: CompletedWork) {
        let recorder = &self.tracer.recorder;
        let semaphore = convert::semaphore(work.operation);
        let stack = work.call.stack.map(|stack| stack.0.get());
        let command = convert::command(work);
        match (stack, semaphore) {
            (_, Some(semaphore)) => {
                let before = stack.map(Fact::CalledWith).into_iter().chain([semaphore]);
                recorder.push_command_after(before, &command);
            }
            (Some(stack), None) => recorder.push_command(&command, stack),
            (None, None) => recorder.push_fact(&command),
        }
        self.tracer.written.0.fetch_add(1, Relaxed);
    }

    fn work_withdrawn(&self) {
        self.tracer.admitted.0.fetch_sub(1, Relaxed);
    }

    fn work_lost(&self) {
        self.work_withdrawn();
        self.tracer.recorder.count_dropped();
    }

    fn admit_node_markers(&self, count: usize) -> bool {
        let pending = &self.tracer.pending_node_markers;
        if pending.load(Relaxed) >= MAX_PENDING_NODE_MARKERS {
            return false;
        }
        pending.fetch_add(count as u64, Relaxed);
        true
    }

    fn release_node_markers(&self, count: usize) {
        self.tracer.pending_node_markers.fetch_sub(count as u64, Relaxed);
    }

    fn nodes_lost(&self, count: usize) {
        self.tracer.recorder.count_many_dropped(count as u64);
    }

    fn stream_waited(&self, waiter: Position, awaited: Position, seen_done: HostTime) {
        // Work that is seen done after the window has closed may have been admitted within it.
        let window = &self.tracer.window;
        let may_be_admitted = seen_done >= window.start && self.tracer.pending_work() > 0;
        if may_be_admitted || self.is_watching(seen_done) {
            self.tracer.recorder.push(&convert::edge(waiter, awaited, seen_done));
        }
    }

    fn thread_waited(&self, wait: Wait) {
        self.tracer.recorder.push_call(convert::wait(wait));
    }

    /// A summary keeps no allocations, and would replace its file for each free during the exit.
    fn wants_allocations(&self) -> bool {
        !self.tracer.is_summary
    }

    fn memory_allocated(&self, allocated: Allocated) -> AllocationId {
        let id = AllocationId(self.tracer.allocation_count.fetch_add(1, Relaxed));
        self.tracer.recorder.push_call(convert::allocation(self.id, id, allocated));
        id
    }

    fn memory_freed(&self, id: AllocationId, call: HostCall) {
        self.tracer.recorder.push_call(convert::free(id, call));
    }

    fn slow_call_returned(&self, call: HostCall, kind: CallKind) {
        self.tracer.recorder.push_call(convert::slow_call(call, kind));
    }

    fn stream_exposed(&self, stream: StreamId) {
        self.tracer.recorder.push_fact(&Fact::Exposed(convert::track(stream)));
    }

    fn flush_at_exit(&self) {
        if self.tracer.is_closing.load(Relaxed) {
            self.tracer.write_end();
        }
    }
}

impl DeviceListener for DeviceTracer {
    fn clock_changed(&self, stats: ClockStats) {
        let health = convert::health(self.id, &stats);
        let mut last = self.last_health.lock();
        // Both figures only grow, and another thread may have got here first with newer ones.
        if health.uncertainty > last.uncertainty || health.corrections > last.corrections {
            *last = health;
            self.tracer.recorder.push(&Record::Health(health));
        }
    }

    fn foreign_work_ran(&self, work: ForeignWork) {
        if self.is_watching(work.ran.start)
            && let Some(operation) = Operation::of_record(&work.kind, self)
        {
            self.tracer.recorder.push_fact(&convert::foreign(self.id, &work, operation));
        }
    }

    fn pages_moved(&self, run: PagingRun) {
        if self.is_watching(run.span.start) {
            self.tracer.recorder.push_fact(&convert::paging(self.id, run));
        }
    }

    fn records_unusable(&self, counts: Unusable) {
        self.tracer.recorder.push_fact(&convert::unusable(self.id, counts));
    }

    fn records_ended(&self, cause: &Error) {
        self.tracer.write_timer(self.id, Timer::Markers, cause.to_string());
    }
}
