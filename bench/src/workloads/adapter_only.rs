//! The workloads that need UR's own calls.

use std::fmt;
use std::hint::black_box;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use urtick_conformance::handles::Event;
use urtick_conformance::rig::IN_ORDER;
use urtick_conformance::{call, get, ok};
use urtick_driver::HostTime;
use urtick_sys::*;

use super::{JobMemory, ROUND_LENGTH, Workloads, cost_of_call, error_in_micros, parse_state};
use crate::adapter::Adapter;
use crate::subject::{Job, QueueState, Subject, Submission};

const ALLOCATIONS: usize = 200;
const GRAPH_SAMPLES: usize = 40;
const KERNELS_IN_GRAPH: usize = 4;
const GRAPH_KERNEL_NANOS: u64 = 10_000;
/// How long the kernel runs that keeps the queue busy while a graph is submitted.
const BUSY_NANOS: u64 = 200_000;
const CLOCK_SAMPLES: u32 = 300;
/// Each sample of the clock's error follows a pause that is this much longer than the last.
const PAUSE_STEP: Duration = Duration::from_micros(20);

/// The two words of pinned memory through which the host and the `answer` kernel shake hands.
#[repr(C)]
struct Handshake {
    /// Set by the host, to tell the kernel to end.
    end_requested: AtomicU32,
    /// Set by the kernel, to [`KERNEL_RUNNING`] and then to [`KERNEL_ENDING`].
    kernel_state: AtomicU32,
}

const KERNEL_RUNNING: u32 = 1;
const KERNEL_ENDING: u32 = 2;

/// An adapter's workloads: all of [`Workloads`], and these.
///
/// | Name | Samples, in microseconds |
/// |---|---|
/// | `now` | the cost of `urDeviceGetGlobalTimestamps` |
/// | `allocate` | the cost of allocating and freeing 4 KiB |
/// | `allocate-large` | the same for 4 MiB |
/// | `allocate-async` | the same on a queue, for 4 and 8 KiB in turn |
/// | `live-events COUNT` | the cost of a profiled launch while `COUNT` events are kept |
/// | `graph STATE` | the error of each graph launch's duration |
/// | `clock` | the error of each kernel's end, against the host's clock |
/// | `image ...` | the costs of images, which `images.rs` lists |
pub struct AdapterWorkloads {
    /// Declared first, so that the events are released before their queue.
    live_events: Vec<Event>,
    common: Workloads<Adapter>,
}

impl AdapterWorkloads {
    /// Creates the first queues.
    pub fn new(adapter: Adapter) -> Self {
        Self { live_events: Vec::new(), common: Workloads::new(adapter) }
    }

    /// Runs the workload of a name, and returns its samples.
    pub fn run(&mut self, name: &str) -> Result<Vec<f64>> {
        let words: Vec<&str> = name.split(' ').collect();
        match words[..] {
            ["now"] => Ok(vec![cost_of_call(ROUND_LENGTH, || self.adapter().device_time())]),
            ["allocate"] => Ok(vec![cost_of_call(ALLOCATIONS, || self.allocate_and_free(4 << 10))]),
            ["allocate-large"] => {
                Ok(vec![cost_of_call(ALLOCATIONS, || self.allocate_and_free(4 << 20))])
            }
            ["allocate-async"] => Ok(vec![self.cost_of_async_allocation()]),
            ["live-events", count] => {
                self.keep_events(count.parse()?);
                Ok(vec![self.common.round(Submission::LaunchWithEvent, 1)])
            }
            ["graph", state] => {
                let state = parse_state(state)?;
                Ok((0..GRAPH_SAMPLES).map(|_| self.graph_error(state)).collect())
            }
            ["clock"] => {
                let pauses = (0..CLOCK_SAMPLES).map(|sample| sample * PAUSE_STEP);
                Ok(pauses.map(|pause| self.clock_error(pause)).collect())
            }
            #[cfg(feature = "images")]
            ["image", ref rest @ ..] => Ok(vec![super::images::run(&self.adapter().rig, rest)?]),
            _ => self.common.run(name),
        }
    }

    fn adapter(&self) -> &Adapter {
        &self.common.subject
    }

    fn allocate_and_free(&self, size: usize) {
        let rig = &self.adapter().rig;
        let memory = get!(urUSMDeviceAlloc(rig.context, rig.device, null(), null_mut(), size));
        ok!(urUSMFree(rig.context, memory));
    }

    fn cost_of_async_allocation(&self) -> f64 {
        let queue = self.adapter().rig.queue(IN_ORDER);
        let allocate_and_free = |size| {
            let (pool, no_event) = (null_mut(), null_mut());
            let mut memory = null_mut();
            ok!(urEnqueueUSMDeviceAllocExp(
                queue.0,
                pool,
                size,
                null(),
                0,
                null(),
                &mut memory,
                no_event
            ));
            ok!(urEnqueueUSMFreeExp(queue.0, pool, memory, 0, null(), no_event));
        };
        // The first allocations fill the pool, which a finish empties again.
        let both_sizes = || [4 << 10, 8 << 10].into_iter().for_each(allocate_and_free);
        both_sizes();
        let cost = cost_of_call(ALLOCATIONS, both_sizes) / 2.0;
        queue.finish();
        cost
    }

    /// Launches kernels until `count` of their events are kept.
    fn keep_events(&mut self, count: usize) {
        let adapter = &self.common.subject;
        let queue = self.common.first_queue();
        self.live_events.resize_with(count, || adapter.launch_empty(queue, None));
        adapter.finish(queue);
        // Reading the last time makes the adapter work out all earlier ones before the round.
        if let Some(last) = self.live_events.last() {
            last.end();
        }
    }

    /// A graph launch's reported duration, less the time from its first kernel's own start to its
    /// last kernel's own end.
    fn graph_error(&mut self, state: QueueState) -> f64 {
        let memory = self.common.memory();
        let queue = self.common.first_queue();
        let graph = self.create_spin_graph(memory);
        let launch = || Event(get!(urEnqueueCommandBufferExp(queue.as_ptr(), graph, 0, null())));
        // A graph's first launch is not measured.
        launch().wait();

        let long_kernel =
            Job::Spin { nanos: BUSY_NANOS, times: memory.spin_times(KERNELS_IN_GRAPH) };
        let _kernel_ahead = match state {
            QueueState::Busy => Some(self.adapter().submit_job(queue, long_kernel)),
            QueueState::Idle => None,
        };
        let reported = launch().times();
        ok!(urCommandBufferReleaseExp(graph));

        let own_times = self.common.read_spin_times(KERNELS_IN_GRAPH);
        let true_duration = own_times[KERNELS_IN_GRAPH - 1].end - own_times[0].start;
        error_in_micros(reported.end - reported.start, true_duration)
    }

    /// A finalized graph of spin kernels, which run in order.
    fn create_spin_graph(&self, memory: JobMemory) -> ur_exp_command_buffer_handle_t {
        let rig = &self.adapter().rig;
        let description = ur_exp_command_buffer_desc_t {
            stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
            isInOrder: 1,
            enableProfiling: 1,
            ..Default::default()
        };
        let graph = get!(urCommandBufferCreateExp(rig.context, rig.device, &description));
        for index in 0..KERNELS_IN_GRAPH {
            let kernel = self.adapter().spin_kernel(GRAPH_KERNEL_NANOS, memory.spin_times(index));
            let mut sync_point = 0;
            ok!(urCommandBufferAppendKernelLaunchExp(
                graph,
                kernel.0,
                1,
                &0,
                &1,
                &1,
                0,
                null_mut(),
                0,
                null(),
                0,
                null(),
                &mut sync_point,
                null_mut(),
                null_mut()
            ));
        }
        ok!(urCommandBufferFinalizeExp(graph));
        graph
    }

    /// A kernel's reported end, less its true end on the host's clock.
    ///
    /// The kernel ends when the host tells it to, and answers as it does. So two readings of the
    /// host's clock bracket its end, with no marker involved.
    fn clock_error(&mut self, pause: Duration) -> f64 {
        let words = self.common.memory().pinned;
        // SAFETY: the host may use pinned memory, which is aligned and lives as long as the
        // adapter. The kernel uses the two words only with volatile loads and stores.
        let handshake = unsafe { &*words.as_ptr::<Handshake>() };
        handshake.end_requested.store(0, SeqCst);
        handshake.kernel_state.store(0, SeqCst);
        std::thread::sleep(pause);

        let event = self.adapter().launch_answer(self.common.first_queue(), words);
        while handshake.kernel_state.load(SeqCst) != KERNEL_RUNNING {}
        // A short delay lets the end marker reach the device before the kernel ends.
        for _ in 0..1000 {
            black_box(HostTime::now());
        }
        let before = HostTime::now();
        handshake.end_requested.store(1, SeqCst);
        while handshake.kernel_state.load(SeqCst) != KERNEL_ENDING {}
        let after = HostTime::now();

        let true_end = before.0.midpoint(after.0);
        let reported_end = self.to_host_clock(event.end());
        reported_end.wrapping_sub(true_end) as i64 as f64 / 1e3
    }

    /// Converts one of the adapter's timestamps as an application would, with a pair of readings
    /// of both clocks.
    fn to_host_clock(&self, timestamp: u64) -> u64 {
        let mut device_now = 0;
        let mut host_now = 0;
        ok!(urDeviceGetGlobalTimestamps(self.adapter().rig.device, &mut device_now, &mut host_now));
        timestamp.wrapping_sub(device_now).wrapping_add(host_now)
    }
}

impl fmt::Debug for AdapterWorkloads {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("AdapterWorkloads")
            .field("live_events", &self.live_events.len())
            .field("common", &self.common)
            .finish()
    }
}
