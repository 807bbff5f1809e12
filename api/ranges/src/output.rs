//! This library's source in the process's trace.

use std::error::Error;
use std::num::NonZeroU32;
use std::sync::Arc;

use urtick_runtime::{TraceStacks, start_trace_source};
use urtick_trace::fact::Fact;
use urtick_trace::range::{InstanceWithStack, RangeFact};
use urtick_trace::{Options, Recorder};

/// Where facts about ranges go.
#[derive(Clone)]
pub struct Output(Arc<Recorder>);

impl Output {
    /// Opens the trace's file, and starts the thread that writes it.
    pub fn start(options: &Options) -> Result<Self, Box<dyn Error>> {
        Ok(Self(start_trace_source(options)?))
    }

    pub fn write(&self, fact: RangeFact) {
        self.0.push_fact(&Fact::Range(fact));
    }

    /// Writes ranges that `thread` has begun.
    pub fn write_instances(&self, thread: u32, instances: Vec<InstanceWithStack>) {
        self.write(RangeFact::InstancesWithStacks(thread, instances));
    }

    /// The number of the calling thread's call stack, which is written first if it is new.
    pub fn current_stack(&self, stacks: &TraceStacks) -> Option<NonZeroU32> {
        stacks.current(&self.0)
    }

    /// Marks the source as ended in good order, and waits for the disk.
    pub fn end(&self) {
        let unfinished_commands = 0;
        self.0.end(unfinished_commands);
    }
}
