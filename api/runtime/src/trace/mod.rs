//! Makes the records of a trace.
//!
//! In a fine trace a command is timed as on a profiling queue, and its [`Note`] is written when its
//! timeline settles it. All else has markers of its own in a [`Stopwatch`]: a batch, a graph and
//! its nodes, and work outside of any queue. The keeper reads both, so submission never does.

mod batch;
mod blocked;
mod clock;
mod describe;
mod nodes;
mod stopwatch;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use urtick_driver::{Driver, HostTime, Result, error, spawn_without_signals};
use urtick_trace::record::{self, Call, Health, Process, Record, Track, Work};
use urtick_trace::{Level, Options, Recorder};

use crate::Device;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use crate::threads::{self, Padded};
pub(crate) use batch::{Adding, Batcher};
pub(crate) use blocked::Blocked;
use clock::Clock;
pub(crate) use describe::{Memories, memory_of};
pub(crate) use nodes::{Lap, NodeTimes};
pub(crate) use stopwatch::{Stopwatch, StreamTrace};

/// How often the keeper reads what has finished.
pub(crate) const TICK: Duration = Duration::from_millis(4);
/// With so many traced commands, or nodes, not yet read, further ones are dropped. This bounds the memory.
const MAX_UNREAD: u64 = 65536;
/// Names are written again once so many bytes of them have been remembered.
const MAX_NAME_BYTES: usize = 4 << 20;
/// How long an exit waits for the last markers, and for the disk.
const LAST_MARKERS: Duration = Duration::from_millis(20);
const LAST_WRITE: Duration = Duration::from_secs(2);

/// The trace of a platform.
pub(crate) struct Tracer {
    recorder: Arc<Recorder>,
    pub level: Level,
    clock: Clock,
    window: std::ops::Range<HostTime>,
    queues: AtomicU32,
    /// How many commands have been taken on, and how many written. They are apart in memory, as
    /// different threads count them.
    begun: Padded<AtomicU64>,
    ended: Padded<AtomicU64>,
    /// How many markers of graphs' nodes are still to be read.
    unread_nodes: AtomicU64,
    /// Whether the process is exiting.
    closing: AtomicBool,
    names: Mutex<Names>,
}

#[derive(Default)]
struct Names {
    known: HashMap<CString, u32>,
    bytes: usize,
    count: u32,
}

/// What a timeline keeps of a traced command until it is settled.
#[derive(Clone, Copy)]
pub(crate) struct Note {
    pub call: Call,
    pub work: Work,
}

impl Tracer {
    /// There is none if the level is off.
    pub fn start(options: &Options, now: HostTime) -> Result<Option<Arc<Self>>> {
        if options.level == Level::Off {
            return Ok(None);
        }
        let (level, clock) = (options.level, Clock::choose(options.clock));
        let process = Process {
            level,
            clock: clock.kind(),
            wanted_clock: options.clock,
            ..Process::current()
        };
        let recorder = Recorder::create(&options.dir, &process)
            .map(Arc::new)
            .map_err(|why| error!(InvalidSetting, "{why}"))?;
        let (writer, first) = (Arc::clone(&recorder), clock.sync());
        spawn_without_signals("urtick-trace", move || writer.run(process, first, || clock.sync()))
            .map_err(|cause| error!(OutOfResources, "cannot start the tracer's thread: {cause}"))?;
        let window = now + options.delay..now + options.delay + options.duration;
        let (queues, begun, ended, unread_nodes, closing, names) = Default::default();
        Ok(Some(Arc::new(Self {
            recorder,
            level,
            clock,
            window,
            queues,
            begun,
            ended,
            unread_nodes,
            closing,
            names,
        })))
    }

    /// Writes the devices, and has their last commands read when the process exits.
    pub fn watch<D: Driver>(self: &Arc<Self>, platform: &str, devices: &[Arc<Device<D>>]) {
        for info in devices.iter().map(|device| device.info()) {
            let (name, memory, compute_units) =
                (info.name.clone(), info.global_memory, info.compute_units);
            self.recorder.push(&Record::Device(
                record::Device { name, platform: platform.into(), memory, compute_units }.into(),
            ));
        }
        let (tracer, devices) =
            (Arc::downgrade(self), Vec::from_iter(devices.iter().map(Arc::downgrade)));
        threads::at_exit(move || tracer.upgrade().into_iter().for_each(|it| it.close(&devices)));
    }

    fn close<D: Driver>(&self, devices: &[Weak<Device<D>>]) {
        self.closing.store(true, Relaxed);
        let deadline = Instant::now() + LAST_MARKERS;
        loop {
            devices.iter().filter_map(Weak::upgrade).for_each(|device| _ = device.tend());
            if self.unread() == 0 || Instant::now() > deadline {
                return self.end();
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn end(&self) {
        self.recorder.push(&Record::End(self.unread()));
        self.recorder.flush(LAST_WRITE);
    }

    /// Whether the exit has begun, and with it the keeper has stopped.
    pub fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    fn unread(&self) -> u64 {
        self.begun.0.load(Relaxed).saturating_sub(self.ended.0.load(Relaxed))
    }

    /// Whether a command that is submitted now is traced. If so, it counts as unread until it is
    /// written or [withdrawn](Self::withdraw).
    pub fn admit(&self, now: HostTime) -> bool {
        let has_room = self.unread() < MAX_UNREAD;
        match self.window.contains(&now) {
            true if has_room => _ = self.begun.0.fetch_add(1, Relaxed),
            true => self.recorder.count_dropped(),
            false => return false,
        }
        has_room
    }

    /// Whether the nodes of a graph that is launched now are traced.
    fn admits_nodes(&self, now: HostTime) -> bool {
        let (is_wanted, has_room) =
            (self.window.contains(&now), self.unread_nodes.load(Relaxed) < MAX_UNREAD);
        (is_wanted && !has_room).then(|| self.recorder.count_dropped());
        is_wanted && has_room
    }

    /// For a command that was refused.
    pub fn withdraw(&self) {
        self.begun.0.fetch_sub(1, Relaxed);
    }

    /// For one whose markers could not be recorded.
    fn lose(&self) {
        self.withdraw();
        self.recorder.count_dropped();
    }

    pub fn write(&self, command: record::Command) {
        self.recorder.push(&Record::Command(command));
        self.ended.0.fetch_add(1, Relaxed);
    }

    /// One that is seen done after the capture can still be of a command within it.
    pub fn write_edge(&self, edge: record::Edge) {
        let done = HostTime(edge.done);
        if self.window.contains(&done) || (done >= self.window.start && self.unread() > 0) {
            self.recorder.push(&Record::Edge(edge));
        }
    }

    /// A call of this thread that begins now.
    #[inline]
    pub fn begin_call(&self, now: HostTime) -> Call {
        Call { thread: thread_id(), start: self.clock.stamp(now), length: 0 }
    }

    #[inline]
    pub fn end_call(&self, call: &mut Call, now: HostTime) {
        call.length = self.clock.stamp(now).saturating_sub(call.start);
    }

    /// The number of a kernel's name.
    pub fn name(&self, name: &CStr) -> u32 {
        let Names { known, bytes, count } = &mut *self.names.lock();
        if *bytes > MAX_NAME_BYTES {
            (*known, *bytes) = Default::default();
        }
        *known.entry(name.into()).or_insert_with(|| {
            (*count, *bytes) = (count.wrapping_add(1), *bytes + name.count_bytes() + 64);
            self.recorder.push(&Record::Name(*count, name.to_string_lossy().into()));
            *count
        })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if !threads::is_exiting() {
            self.end();
            self.recorder.stop();
        }
    }
}

fn thread_id() -> u32 {
    thread_local!(static ID: OnceCell<u32> = const { OnceCell::new() });
    // SAFETY: this takes nothing and cannot fail. glibc has no wrapper before 2.30.
    ID.with(|id| *id.get_or_init(|| unsafe { libc::syscall(libc::SYS_gettid) } as u32))
}

/// A device's part in a trace.
pub(crate) struct DeviceTrace {
    pub tracer: Arc<Tracer>,
    id: u32,
    /// As it was last written.
    health: Mutex<Health>,
}

impl DeviceTrace {
    pub fn new(tracer: &Arc<Tracer>, id: u32) -> Self {
        Self {
            tracer: Arc::clone(tracer),
            id,
            health: Mutex::new(Health { device: id, ..Health::default() }),
        }
    }

    /// The first stream of a new queue.
    pub fn new_queue(&self) -> Track {
        Track {
            device: self.id,
            queue: self.tracer.queues.fetch_add(1, Relaxed).wrapping_add(1),
            lane: 0,
        }
    }

    fn write_health<D: Driver>(&self, device: &Device<D>) {
        let (mut last, stats) = (self.health.lock(), device.clock.stats());
        let health = Health {
            device: self.id,
            uncertainty: stats.uncertainty.as_nanos() as u64,
            corrections: stats.corrections,
        };
        if std::mem::replace(&mut *last, health) != health {
            self.tracer.recorder.push(&Record::Health(health));
        }
    }
}
