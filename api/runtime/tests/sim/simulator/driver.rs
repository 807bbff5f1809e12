//! The simulated driver's streams, markers and kernels.

use std::ffi::CStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use urtick_driver::{
    Address, Backend, DeviceInfo, Discovery, Driver, FunctionInfo, HostTime, Interop, IpcName,
    Kernels, Launch, MarkerKind, Millis, Native, Result, StreamKind, Streams, error,
};

use super::schedule::{Recording, StreamId, Task};
use super::{CAPACITY, Call, HOUR, Hardware, Nanos, Operation, World};

/// The bytes of local memory that a work-group can have.
pub const LOCAL_MEMORY: usize = 48 << 10;

/// One simulated device.
pub struct Sim {
    pub(super) world: Arc<World>,
    pub(super) hardware: Hardware,
    index: usize,
    info: DeviceInfo,
}

pub struct Stream {
    pub(super) id: StreamId,
    is_profiling: bool,
}

/// A clone is the same marker, as a graph's node keeps it.
#[derive(Clone)]
pub struct Marker {
    device: usize,
    is_timed: bool,
    recording: Arc<Mutex<Option<Recording>>>,
}

impl Marker {
    pub(super) fn is_in_flight(&self, now: Nanos) -> bool {
        self.recording.lock().unwrap().is_some_and(|recording| recording.time > now)
    }

    pub(super) fn set(&self, recording: Recording) {
        *self.recording.lock().unwrap() = Some(recording);
    }

    fn get(&self) -> Recording {
        let recording = *self.recording.lock().unwrap();
        recording.expect("the marker was never recorded")
    }
}

impl Sim {
    /// The driver of the world's device number `index`.
    pub fn new(world: &Arc<World>, index: usize, hardware: Hardware) -> Self {
        let mut info = DeviceInfo::default();
        info.max_group_shape = [1; 3];
        info.max_groups = [1 << 20, 1, 1];
        info.compute_units = CAPACITY as u32;
        info.sub_group_size = 1;
        info.global_memory = 1 << 30;
        info.local_memory = LOCAL_MEMORY;
        info.can.virtual_memory = true;
        info.can.inter_process = true;
        if hardware.reports_timer_step {
            info.timer_resolution = Some(Duration::from_nanos(hardware.timer_step as u64));
        }
        Self { world: Arc::clone(world), hardware, index, info }
    }

    /// Makes a call that has no effect on the schedule.
    pub(super) fn plain_call(&self, call: Call) -> Result<()> {
        self.world.call(call, self.hardware.calls.other, |_, _| ())
    }

    /// Makes a call that asks whether something that is done at `time` can be seen done.
    fn query(&self, call: Call, time: Nanos) -> Result<bool> {
        let visible = time + self.hardware.visibility;
        self.world.call(call, self.hardware.calls.other, |_, interval| interval.start >= visible)
    }

    /// Makes a call that returns when something that is done at `time` has been seen done.
    fn wait(&self, call: Call, time: Nanos) -> Result<()> {
        self.plain_call(call)?;
        self.world.wait_until(time + self.hardware.visibility + self.hardware.calls.other.least);
        Ok(())
    }

    fn done_at(&self, stream: &Stream) -> Nanos {
        self.world.state().schedule.done_at(stream.id)
    }
}

// SAFETY: the simulation touches no memory, runs each stream in order, and lets virtual time pass
// the end of the work before a wait returns.
unsafe impl Driver for Sim {
    const BACKEND: Backend = Backend::Cuda;

    fn discover() -> Result<Discovery<Self>> {
        Err(error!(Unavailable, "a test makes its own devices"))
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn open(&self) -> Result<()> {
        Ok(())
    }

    fn now(&self) -> HostTime {
        HostTime(self.world.now() as u64)
    }

    fn synchronize(&self) -> Result<()> {
        self.wait(Call::SynchronizeDevice, self.world.idle_at())
    }
}

impl Streams for Sim {
    type Stream = Stream;
    type Marker = Marker;

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        let is_profiling = kind == StreamKind::Profiling;
        let call = if is_profiling { Call::CreateProfilingStream } else { Call::CreateStream };
        self.plain_call(call)?;
        let id = self.world.state().schedule.create_stream(self.index, is_profiling);
        Ok(Stream { id, is_profiling })
    }

    fn stream_done(&self, stream: &Stream) -> Result<bool> {
        self.query(Call::Query, self.done_at(stream))
    }

    fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        self.world.state().stream_synchronizations += 1;
        self.wait(Call::Synchronize, self.done_at(stream))
    }

    /// The function holds up its stream for an hour, so a wait for it shows in the time. The test
    /// runs the function, in place of the driver's thread.
    fn enqueue_call(&self, stream: &Stream, function: Box<dyn FnOnce() + Send>) -> Result<()> {
        self.plain_call(Call::EnqueueHostFunction)?;
        let mut state = self.world.state();
        let end = state.now.max(state.schedule.done_at(stream.id)) + HOUR;
        state.schedule.hold_until(stream.id, end);
        state.host_functions.push(function);
        Ok(())
    }

    fn is_captured(&self, _: &Stream) -> bool {
        self.world.state().is_capturing
    }

    fn has_other_profiler(&self) -> bool {
        self.world.state().has_other_profiler
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Marker> {
        self.plain_call(Call::CreateMarker)?;
        let is_timed = kind != MarkerKind::Order;
        Ok(Marker { device: self.index, is_timed, recording: Arc::default() })
    }

    fn record(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        assert_eq!(marker.device, self.index, "a marker was recorded on another device");
        assert!(!marker.is_in_flight(self.world.now()), "a marker in flight was used again");
        let call = if stream.is_profiling { Call::RecordSample } else { Call::Record };
        self.world.call(call, self.hardware.calls.record, |state, interval| {
            let arrival = interval.start + state.schedule.draw(self.hardware.marker_latency);
            marker.set(state.schedule.mark(stream.id, arrival));
        })
    }

    fn enqueue_wait(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        self.world.call(Call::EnqueueWait, self.hardware.calls.other, |state, interval| {
            let arrival = interval.start + state.schedule.draw(self.hardware.marker_latency);
            state.schedule.hold_until(stream.id, arrival.max(marker.get().time));
        })
    }

    fn marker_done(&self, marker: &Marker) -> Result<bool> {
        self.query(Call::Query, marker.get().time)
    }

    fn synchronize_marker(&self, marker: &Marker) -> Result<()> {
        self.wait(Call::Synchronize, marker.get().time)
    }

    fn elapsed(&self, from: &Marker, to: &Marker) -> Result<Option<Millis>> {
        for marker in [from, to] {
            assert!(marker.is_timed, "a marker without a time was read");
            assert_eq!(marker.device, self.index, "another device's marker was read");
        }
        let [from, to] = [from, to].map(Marker::get);
        let are_done = self.query(Call::Elapsed, from.time.max(to.time))?;
        Ok(are_done.then_some(Millis::from_nanos(to.stamp - from.stamp)))
    }
}

/// What a launch of the simulated kernel does, and for how long.
///
/// The kernel's first argument is its length in nanoseconds. A second one is an address.
pub(super) fn decode(launch: &Launch<'_>) -> Task {
    // SAFETY: the fixture and the runtime's calibration both pass a 64-bit integer first.
    let length = unsafe { launch.arguments[0].cast::<Nanos>().read_unaligned() };
    let memory = launch.arguments.get(1).map(|argument| {
        // SAFETY: a second argument is only ever memory, which the runtime passes as an address.
        Address(unsafe { argument.cast::<usize>().read_unaligned() })
    });
    Task { operation: Operation::Kernel { memory }, groups: launch.groups[0] as usize, length }
}

impl Kernels for Sim {
    const OFFSET_TWIN: bool = false;
    const SPIN_IMAGE: Option<&[u8]> = Some(&[]);

    type Module = ();
    type Function = ();

    fn check_image(_: &[u8]) -> Result<()> {
        Ok(())
    }

    fn load_module(&self, _: &[u8], _: &str) -> Result<()> {
        Ok(())
    }

    /// A kernel whose name is a number declares so many bytes of local memory.
    fn function(&self, (): &(), name: &CStr) -> Result<Option<((), FunctionInfo)>> {
        let mut info = FunctionInfo::default();
        info.local_memory = name.to_string_lossy().parse().unwrap_or(0);
        info.max_group_size = 1;
        Ok(Some(((), info)))
    }

    unsafe fn launch(&self, stream: &Stream, (): &(), launch: &Launch<'_>) -> Result<()> {
        self.world.enqueue(Call::Launch, stream.id, decode(launch))
    }

    fn occupancy(&self, (): &(), _: u32, _: u32) -> Result<u32> {
        if !self.hardware.has_limited_room {
            return Err(error!(Unsupported, "this simulated device has room for any kernel"));
        }
        self.plain_call(Call::Occupancy)?;
        Ok(1)
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Err(error!(Unsupported, "a simulated device has only its one kernel"))
    }
}

impl Interop for Sim {
    const HAS_NATIVE_HANDLES: bool = true;

    fn native(&self, object: Native<'_, Self>) -> Result<usize> {
        match object {
            Native::Stream(stream) => Ok(stream.id.0 + 1),
            _ => Err(error!(Unsupported, "only a simulated stream has a native handle")),
        }
    }

    fn create_shared_marker(&self) -> Result<(Marker, IpcName)> {
        Ok((self.create_marker(MarkerKind::Order)?, IpcName([0; 64])))
    }

    unsafe fn adopt_stream(&self, native: usize, _: bool) -> Result<(Stream, StreamKind)> {
        let stream = Stream { id: StreamId(native - 1), is_profiling: false };
        Ok((stream, StreamKind::Work(Default::default())))
    }

    fn as_current(&self, work: &dyn Fn()) -> Result<()> {
        work();
        Ok(())
    }
}
