//! A `Driver` in virtual time. Every call takes a little of it, and nothing else does.
//!
//! Work is scheduled as it is enqueued, so the true time of every marker is known at once. The
//! device's clock drifts, its stamps jitter, its streams share channels, and it reports intervals
//! as an `f32`.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use urtick_driver::*;
use urtick_runtime::Device;

const CALL: u64 = 1000;
/// From the start of a call until an idle device acts on it.
const TO_DEVICE: u64 = 3000;
/// From the device's act until the host can see it. With the call that sees it, as long again.
const TO_HOST: u64 = 2000;
/// From a submission until the keeper runs.
const WAKE_UP: u64 = 60_000;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub drift_ppm: f64,
    /// Each stamp is off by up to this many nanoseconds, either way.
    pub jitter: i64,
    /// Streams take these in turn, and work on one channel runs in order.
    pub channels: usize,
}

pub const PERFECT: Hardware = Hardware { drift_ppm: 0.0, jitter: 0, channels: 1000 };

#[derive(Default)]
pub struct State {
    pub now: u64,
    /// The true times of the marker last recorded on a stream for commands, and of the one before
    /// it on that stream or else of the launch between them, whichever is later.
    pub recorded: (u64, u64),
    pub calls: BTreeMap<&'static str, usize>,
    /// Calls that fail, each so many more times.
    pub failing: BTreeMap<&'static str, usize>,
    /// One call of any kind fails, after so many have succeeded.
    pub fuse: Option<usize>,
    /// The next such call takes this much longer, after it has had its effect.
    pub stall: Option<(&'static str, u64)>,
    /// Added to the next stamps, one each.
    pub skews: Vec<i64>,
    /// No marker on a profiling stream is reached before this.
    pub profiling_blocked_until: u64,
    /// A kernel keeps its stream for this much longer than it runs.
    pub marker_share: u64,
    /// Whether a launch returns only when its kernel is done.
    pub launches_block: bool,
    /// Whether the streams say that they are being captured. Their work runs all the same.
    pub is_capturing: bool,
    allocated: usize,
    /// When each channel of each device is next free.
    channels: BTreeMap<(usize, usize), u64>,
    streams: BTreeMap<usize, usize>,
    random: u64,
}

impl State {
    fn stall_in(&mut self, call: &str) {
        self.now += self.stall.take_if(|(name, _)| *name == call).map_or(0, |(_, nanos)| nanos);
    }
}

/// A device, and when it next wants tending unless it is asleep.
type Keeper = (Weak<Device<Sim>>, Option<u64>);

#[derive(Default)]
pub struct World {
    state: Mutex<State>,
    keepers: Mutex<Vec<Keeper>>,
    tending: AtomicBool,
}

impl World {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn now(&self) -> u64 {
        self.state().now
    }

    pub fn calls(&self, name: &str) -> usize {
        self.state().calls.get(name).copied().unwrap_or(0)
    }

    /// When all work so far is done.
    pub fn idle_at(&self) -> u64 {
        self.state().channels.values().copied().max().unwrap_or(0)
    }

    pub fn keep(&self, device: &Arc<Device<Sim>>) {
        self.keepers.lock().unwrap().push((Arc::downgrade(device), None));
    }

    pub fn sleep(&self, span: Duration) {
        self.advance_to(self.now() + span.as_nanos() as u64);
    }

    /// Lets time pass, with the keepers at work as their threads would be.
    fn advance_to(&self, end: u64) {
        if !self.tending.swap(true, SeqCst) {
            let mut keepers = self.keepers.lock().unwrap();
            keepers.iter_mut().for_each(|(_, due)| _ = due.get_or_insert(self.now() + WAKE_UP));
            while let Some((device, due)) = keepers
                .iter_mut()
                .filter(|(_, due)| due.is_some_and(|due| due <= end))
                .min_by_key(|it| it.1)
            {
                self.reach(due.unwrap());
                let pause = device.upgrade().and_then(|device| device.tend());
                *due = pause.map(|pause| self.now() + pause.as_nanos() as u64);
            }
            self.tending.store(false, SeqCst);
        }
        self.reach(end);
    }

    fn reach(&self, time: u64) {
        let mut state = self.state();
        state.now = state.now.max(time);
    }

    pub fn call(&self, name: &'static str) -> Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.now += CALL;
        *state.calls.entry(name).or_default() += 1;
        let fuse = state.fuse;
        state.fuse = fuse.and_then(|left| left.checked_sub(1));
        ensure!(fuse != Some(0), Driver, "{name} failed");
        for name in [name, "everything"] {
            if let Some(left) = state.failing.get_mut(name).filter(|left| **left > 0) {
                *left -= 1;
                return Err(error!(Driver, "{name} failed"));
            }
        }
        Ok(state)
    }
}

pub struct Sim {
    pub world: Arc<World>,
    pub index: usize,
    pub hardware: Hardware,
    pub info: DeviceInfo,
}

pub struct Stream {
    channel: (usize, usize),
    profiling: bool,
    /// When its last work ends.
    ends: Mutex<u64>,
    last_marker: Mutex<u64>,
}

#[derive(Clone)]
pub struct Marker {
    device: usize,
    timed: bool,
    /// Its true time, and its stamp on the device's clock.
    recording: Arc<Mutex<Option<(u64, i64)>>>,
}

impl Marker {
    pub fn is_in_flight(&self, now: u64) -> bool {
        self.recording.lock().unwrap().is_some_and(|(time, _)| time > now)
    }

    fn time(&self) -> u64 {
        self.recording.lock().unwrap().expect("the marker was never recorded").0
    }
}

impl Sim {
    /// Schedules work, and returns when it begins.
    pub fn enqueue(
        &self,
        name: &'static str,
        stream: &Stream,
        not_before: u64,
        nanos: u64,
    ) -> Result<u64> {
        let mut state = self.world.call(name)?;
        let blocked = if stream.profiling { state.profiling_blocked_until } else { 0 };
        let earliest = (state.now - CALL + TO_DEVICE).max(not_before).max(blocked);
        let free = state.channels.entry(stream.channel).or_default();
        let begin = earliest.max(*free);
        *free = begin + nanos;
        *stream.ends.lock().unwrap() = *free;
        Ok(begin)
    }

    /// Notes that a marker is reached at a true time.
    pub fn stamp(&self, stream: &Stream, marker: &Marker, time: u64) {
        let Hardware { drift_ppm, jitter, .. } = self.hardware;
        let mut state = self.world.state();
        state.random =
            state.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let mut error = (state.random >> 33) as i64 % (2 * jitter + 1) - jitter;
        if !stream.profiling {
            state.recorded =
                (std::mem::replace(&mut stream.last_marker.lock().unwrap(), time), time);
            error += if state.skews.is_empty() { 0 } else { state.skews.remove(0) };
        }
        let origin = 7_777_777_777 * (self.index as i64 + 1);
        *marker.recording.lock().unwrap() =
            Some((time, origin + time as i64 + (time as f64 * drift_ppm / 1e6) as i64 + error));
    }

    fn is_seen(&self, name: &'static str, time: u64) -> Result<bool> {
        Ok(self.world.call(name)?.now - CALL >= time + TO_HOST)
    }

    fn wait(&self, time: u64) -> Result<()> {
        drop(self.world.call("synchronize")?);
        self.world.advance_to(time + TO_HOST + CALL);
        Ok(())
    }
}

// SAFETY: it touches no memory, and its order is the one in which it schedules.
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
        HostTime(self.world.now())
    }

    fn synchronize(&self) -> Result<()> {
        self.wait(self.world.idle_at())
    }
}

impl Streams for Sim {
    type Stream = Stream;
    type Marker = Marker;

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        let profiling = kind == StreamKind::Profiling;
        let mut state =
            self.world.call(if profiling { "create profiling stream" } else { "create stream" })?;
        let count = state.streams.entry(self.index).or_default();
        *count += 1;
        Ok(Stream {
            channel: (self.index, *count % self.hardware.channels),
            profiling,
            ends: Mutex::new(0),
            last_marker: Mutex::new(0),
        })
    }

    fn stream_done(&self, stream: &Stream) -> Result<bool> {
        self.is_seen("query", *stream.ends.lock().unwrap())
    }

    fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        let ends = *stream.ends.lock().unwrap();
        self.wait(ends)
    }

    fn is_captured(&self, _: &Stream) -> bool {
        self.world.state().is_capturing
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Marker> {
        self.world.call("create marker")?.stall_in("create marker");
        Ok(Marker {
            device: self.index,
            timed: kind != MarkerKind::Order,
            recording: Arc::default(),
        })
    }

    fn record(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        assert_eq!(marker.device, self.index, "a marker was recorded on another device");
        assert!(!marker.is_in_flight(self.world.now()), "a marker in flight was used again");
        let time =
            self.enqueue(if stream.profiling { "record sample" } else { "record" }, stream, 0, 0)?;
        self.stamp(stream, marker, time);
        self.world.state().stall_in("record");
        Ok(())
    }

    fn enqueue_wait(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        self.enqueue("enqueue wait", stream, marker.time(), 0).map(drop)
    }

    fn marker_done(&self, marker: &Marker) -> Result<bool> {
        self.is_seen("query", marker.time())
    }

    fn synchronize_marker(&self, marker: &Marker) -> Result<()> {
        self.wait(marker.time())
    }

    fn elapsed(&self, from: &Marker, to: &Marker) -> Result<Option<Millis>> {
        assert!(
            [from, to].iter().all(|it| it.timed && it.device == self.index),
            "these markers have no interval"
        );
        let [from, to] = [from, to].map(|marker| marker.recording.lock().unwrap().unwrap());
        Ok(self.is_seen("elapsed", from.0.max(to.0))?.then(|| Millis::from_nanos(to.1 - from.1)))
    }
}

/// The one kernel runs for as many nanoseconds as its argument says.
pub fn length(launch: &Launch<'_>) -> u64 {
    // SAFETY: that argument is a `u64`.
    unsafe { launch.arguments[0].cast::<u64>().read_unaligned() }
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

    fn function(&self, (): &(), _: &CStr) -> Result<Option<((), FunctionInfo)>> {
        let mut info = FunctionInfo::default();
        info.max_group_size = 1;
        Ok(Some(((), info)))
    }

    unsafe fn launch(&self, stream: &Stream, (): &(), launch: &Launch<'_>) -> Result<()> {
        let mut last = stream.last_marker.lock().unwrap();
        *last = self.world.now().max(*last);
        let nanos = length(launch) + self.world.state().marker_share;
        let end = self.enqueue("launch", stream, 0, nanos)? + nanos;
        let mut state = self.world.state();
        state.stall_in("launch");
        if state.launches_block {
            state.now = end + TO_HOST;
        }
        Ok(())
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Err(error!(Unsupported, "a simulated device has only its one kernel"))
    }
}

impl VirtualMemory for Sim {
    type Physical = ();
}

impl Interop for Sim {
    fn native(&self, _: Native<'_, Self>) -> Result<usize> {
        Ok(1)
    }
}

/// Its memory is only addresses.
impl Memory for Sim {
    fn allocate(&self, _: MemoryKind, bytes: usize) -> Result<Address> {
        let mut state = self.world.call("allocate")?;
        state.allocated += bytes.next_multiple_of(ALLOCATION_ALIGNMENT);
        Ok(Address((1 << 40) - state.allocated))
    }

    unsafe fn free(&self, _: MemoryKind, _: Address) -> Result<()> {
        self.world.call("free").map(drop)
    }
}
