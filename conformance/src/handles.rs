//! Shorthands for the calls on queues and events that most cases make.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use bytemuck::Pod;
use urtick_sys::*;

use crate::launch::{Kernel, Launch};

#[derive(Clone, Copy)]
pub struct Queue(pub ur_queue_handle_t);

/// Calls an enqueue function with a wait list of `&Event`s, and gives its [`Event`].
macro_rules! enqueue {
    ($function:ident($($argument:expr),*), $after:expr) => {{
        let after: &[&$crate::handles::Event] = $after;
        let after: Vec<_> = after.iter().map(|event| event.0).collect();
        let first = $crate::launch::first(&after);
        $crate::handles::Event(get!($function($($argument,)* after.len() as u32, first)))
    }};
}

impl Queue {
    pub fn launch(self, kernel: Kernel, items: usize, after: &[&Event]) -> Event {
        Launch::new(self, kernel, &[items]).submit(after)
    }

    pub fn copy(
        self,
        to: *mut c_void,
        from: *const c_void,
        size: usize,
        after: &[&Event],
    ) -> Event {
        enqueue!(urEnqueueUSMMemcpy(self.0, false, to, from, size), after)
    }

    pub fn fill(self, to: *mut c_void, pattern: &[u8], size: usize, after: &[&Event]) -> Event {
        enqueue!(urEnqueueUSMFill(self.0, to, pattern.len(), pattern.as_ptr().cast(), size), after)
    }

    pub fn tag(self, after: &[&Event]) -> Event {
        enqueue!(urEnqueueTimestampRecordingExp(self.0, false), after)
    }

    pub fn barrier(self, after: &[&Event]) -> Event {
        enqueue!(urEnqueueEventsWaitWithBarrier(self.0), after)
    }

    pub fn finish(self) {
        ok!(urQueueFinish(self.0));
    }

    /// Waits for the queue, and reads USM.
    pub fn read<T: Pod>(self, from: *const c_void, count: usize) -> Vec<T> {
        self.finish();
        let mut data = vec![T::zeroed(); count];
        let (to, size) = (data.as_mut_ptr().cast(), size_of_val(&*data));
        ok!(urEnqueueUSMMemcpy(self.0, true, to, from, size, 0, null(), null_mut()));
        data
    }

    /// Waits for the queue, and reads a buffer.
    pub fn read_buffer<T: Pod>(self, from: ur_mem_handle_t, count: usize) -> Vec<T> {
        self.finish();
        let mut data = vec![T::zeroed(); count];
        let (to, size) = (data.as_mut_ptr().cast(), size_of_val(&*data));
        ok!(urEnqueueMemBufferRead(self.0, from, true, 0, size, to, 0, null(), null_mut()));
        data
    }
}

/// One reference to an event.
pub struct Event(pub ur_event_handle_t);

// SAFETY: UR lets any thread use any handle.
unsafe impl Send for Event {}
// SAFETY: and several at once.
unsafe impl Sync for Event {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    pub queued: u64,
    pub submit: u64,
    pub start: u64,
    pub end: u64,
}

impl Times {
    #[track_caller]
    pub fn ordered(self) -> Self {
        assert!(
            [1, self.queued, self.submit, self.start, self.end].is_sorted(),
            "out of order: {self:?}"
        );
        self
    }
}

impl Event {
    pub fn wait(&self) {
        ok!(urEventWait(1, &self.0));
    }

    pub fn status(&self) -> ur_event_status_t {
        info!(u32, urEventGetInfo(self.0, UR_EVENT_INFO_COMMAND_EXECUTION_STATUS))
    }

    pub fn time(&self, which: ur_profiling_info_t) -> u64 {
        let mut time = 0_u64;
        ok!(urEventGetProfilingInfo(self.0, which, 8, (&raw mut time).cast(), null_mut()));
        time
    }

    pub fn start(&self) -> u64 {
        self.time(UR_PROFILING_INFO_COMMAND_START)
    }

    pub fn end(&self) -> u64 {
        self.time(UR_PROFILING_INFO_COMMAND_END)
    }

    pub fn times(&self) -> Times {
        let queued = self.time(UR_PROFILING_INFO_COMMAND_QUEUED);
        let submit = self.time(UR_PROFILING_INFO_COMMAND_SUBMIT);
        Times { queued, submit, start: self.start(), end: self.end() }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            ok!(urEventRelease(self.0));
        }
    }
}
