//! A device: its driver, its clock and its spare markers and streams.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use urtick_driver::{
    Address, DeviceInfo, Driver, Error, ErrorKind, HostTime, MarkerKind, Native, PeerLink,
    Priority, Result, StreamKind, ensure, error,
};
use urtick_trace::record::{Memory, WaitKind, Work};

use crate::clock::{Bases, Clock, ClockStats, DeviceTime};
use crate::queue::{Keeper, Lane};
use crate::spares::{Marker, Spares};
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use crate::sync::{Mutex, OnceCell};
use crate::threads::Padded;
use crate::trace::{Blocked, DeviceTrace};
use crate::watcher::Watcher;
use crate::{Durations, QueuedTime, Settings};

/// A device. It may be used from any thread.
pub struct Device<D: Driver> {
    // Dropped in this order: markers, then streams, then the driver's context.
    pub(crate) bases: Mutex<Bases<Marker<D>>>,
    /// The kernel that markers are calibrated with.
    pub(crate) spin: OnceCell<D::Module>,
    pub(crate) spares: Spares<D>,
    pub(crate) driver: D,
    pub(crate) clock: Clock,
    pub(crate) keeper: Arc<Keeper<D>>,
    pub(crate) watcher: Watcher<D>,
    /// Those of all queues that have a stream.
    lanes: Mutex<Vec<Weak<Lane<D>>>>,
    /// What the runtime has allocated from the driver, to tell that from the application's own.
    pub(crate) blocks: Mutex<BTreeSet<Address>>,
    pub(crate) queued: QueuedTime,
    pub(crate) corrects: bool,
    pub(crate) leases: Mutex<usize>,
    /// The queue that last put work on the device, and how often that has changed.
    turns: Padded<(AtomicUsize, AtomicU64)>,
    pub(crate) trace: Option<DeviceTrace>,
    base_reach: Duration,
    opened: AtomicBool,
    timer_resolution: OnceCell<Duration>,
}

impl<D: Driver> Device<D> {
    pub(crate) fn new(driver: D, settings: &Settings, trace: Option<DeviceTrace>) -> Self {
        Self {
            bases: Mutex::new(Bases::new()),
            spares: Spares::new(),
            driver,
            clock: Clock::default(),
            keeper: Arc::new(Keeper::new(settings.keeper_thread)),
            watcher: Watcher::new(),
            lanes: Mutex::default(),
            blocks: Mutex::default(),
            queued: settings.queued,
            spin: OnceCell::new(),
            leases: Mutex::new(0),
            corrects: settings.durations == Durations::Corrected,
            turns: Padded::default(),
            trace,
            base_reach: settings.base_reach,
            opened: AtomicBool::new(false),
            timer_resolution: OnceCell::new(),
        }
    }

    /// What the device is and can do.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// The bytes of device memory that are free.
    pub fn free_memory(&self) -> Result<u64> {
        self.open()?.free_memory()
    }

    /// The present, on the timebase of this device's events. It needs no trip to the device.
    #[inline]
    pub fn now(&self) -> HostTime {
        self.driver.now()
    }

    /// Waits for all commands that were submitted to any of its queues before the call.
    pub fn wait(&self) -> Result<()> {
        let _blocked = self.blocked();
        self.lanes().iter().try_for_each(|lane| lane.wait())
    }

    /// What its kernels can do with another device's memory.
    pub fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        ensure!(!std::ptr::eq(self, peer), InvalidDevice, "a device is not its own peer");
        self.driver.peer_link(&peer.driver)
    }

    /// Lets its kernels use another device's memory, or stops them. Copies need no such leave.
    pub fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let [own, other] = [self, peer].map(|device| &device.info().name);
        ensure!(
            self.peer_link(peer)?.access,
            Unsupported,
            "{own} cannot reach the memory of {other}"
        );
        self.open()?.set_peer_access(peer.open()?, enabled)
    }

    /// The vendor's handle for it.
    pub fn native(&self) -> Result<usize> {
        self.driver.native(Native::Device)
    }

    /// The vendor's handle for the context that the runtime uses on it. This opens the device.
    pub fn native_context(&self) -> Result<usize> {
        self.open()?.native(Native::Context)
    }

    /// How well the device's clock is tied to the host's.
    pub fn clock_stats(&self) -> ClockStats {
        ClockStats { base_moves: self.bases.lock().moves(), ..self.clock.stats() }
    }

    /// Samples the clock if that is due, and reads the times of commands that have lain unread.
    /// Returns when to call again, or `None` if not before another timed command is submitted.
    ///
    /// A thread does this unless [`Settings::keeper_thread`] is off.
    pub fn tend(&self) -> Option<Duration> {
        self.keeper.tend()
    }

    /// The step in which the device's times advance.
    ///
    /// Where the driver does not say, the first call measures it, and so opens the device.
    pub fn timer_resolution(&self) -> Result<Duration> {
        let measured = || self.timer_resolution.get_or_try_init(|| self.measure_step()).copied();
        self.info().timer_resolution.map_or_else(measured, Ok)
    }

    /// The greatest common divisor of some short intervals, which an `f32` holds exactly.
    fn measure_step(&self) -> Result<Duration> {
        const EXACT_NANOS: u64 = 1_000_000;
        let markers = self.with_stream(StreamKind::Profiling, |stream| {
            (0..32).map(|_| self.record(stream, MarkerKind::Time)).collect::<Result<Vec<_>>>()
        })?;
        let mut step = 0;
        for pair in markers.windows(2) {
            let mut interval = self.between(&pair[0], &pair[1])?.unsigned_abs();
            while (1..EXACT_NANOS).contains(&interval) {
                (step, interval) = (interval, step % interval);
            }
        }
        Ok(Duration::from_nanos(step.max(1)))
    }

    /// Creates the driver's context if need be.
    pub(crate) fn open(&self) -> Result<&D> {
        self.driver.open()?;
        self.opened.store(true, Relaxed);
        Ok(&self.driver)
    }

    pub(crate) fn is_open(&self) -> bool {
        self.opened.load(Relaxed)
    }

    /// Notes that a queue is putting work on the device. The result stays the same until another does.
    #[inline]
    pub(crate) fn turn_of(&self, queue: Address) -> u64 {
        let (last, turns) = &self.turns.0;
        if last.load(Relaxed) != queue.0 {
            last.store(queue.0, Relaxed);
            turns.fetch_add(1, Relaxed);
        }
        turns.load(Relaxed)
    }

    pub(crate) fn add_lane(&self, lane: &Arc<Lane<D>>) {
        let mut lanes = self.lanes.lock();
        if lanes.len() == lanes.capacity() {
            lanes.retain(|lane| lane.strong_count() > 0);
        }
        lanes.push(Arc::downgrade(lane));
    }

    fn lanes(&self) -> Vec<Arc<Lane<D>>> {
        self.lanes.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Whether all commands of all queues are known to be done. This does not block.
    pub(crate) fn is_idle(&self) -> bool {
        let is_idle = |lane: &Arc<Lane<D>>| {
            !lane.is_captured() && lane.is_done(false).unwrap_or_else(runs_no_more)
        };
        self.driver.unobtrusively(|| self.lanes().iter().all(is_idle))
    }

    /// Waits for all work, the application's own too, if there has been a queue. Returns whether
    /// that succeeded, as it does not while the application captures a stream.
    pub(crate) fn drain(&self) -> bool {
        if self.lanes.lock().is_empty() {
            return true;
        }
        let _blocked = self.blocked();
        self.driver.synchronize().map_or_else(runs_no_more, |()| true)
    }

    fn blocked(&self) -> Option<Blocked<'_, D>> {
        Blocked::begin(self, WaitKind::Device, || {
            self.lanes().into_iter().filter_map(|it| it.timeline.last_place())
        })
    }

    /// A marker that the device has reached.
    pub(crate) fn reached_marker(&self) -> Result<Marker<D>> {
        self.with_stream(StreamKind::Profiling, |stream| {
            self.record(stream, MarkerKind::TimedOrder)
        })
    }

    /// Records a marker from the pool.
    pub(crate) fn record(&self, stream: &D::Stream, kind: MarkerKind) -> Result<Marker<D>> {
        let marker = self.spares.take_marker(&self.driver, kind)?;
        self.driver.record(stream, &marker)?;
        Ok(marker)
    }

    /// Does work outside of any queue, and waits for it.
    pub(crate) fn run_now(
        self: &Arc<Self>,
        describe: impl FnOnce() -> Option<Work>,
        work: impl FnOnce(&D::Stream) -> Result<()>,
    ) -> Result<()> {
        self.with_stream(StreamKind::Work(Priority::Normal), |stream| {
            self.run_traced(stream, describe, || work(stream))
        })
    }

    /// Copies into the device's memory, from `other` memory unless the driver knows better.
    ///
    /// # Safety
    /// Both ranges are valid during the call.
    pub(crate) unsafe fn copy_now(
        self: &Arc<Self>,
        to: Address,
        (from, other): (Address, Memory),
        bytes: usize,
    ) -> Result<()> {
        let describe = || {
            Some(Work::Copy(bytes as u64, self.memory_at(from).unwrap_or(other), Memory::Device))
        };
        // SAFETY: `run_now` waits for the copy, so the caller's promise covers all of it.
        self.run_now(describe, |stream| unsafe { self.driver.copy(stream, to, from, bytes) })
    }

    /// Lends out a stream, and waits for what was put on it.
    pub(crate) fn with_stream<T>(
        &self,
        kind: StreamKind,
        work: impl FnOnce(&D::Stream) -> Result<T>,
    ) -> Result<T> {
        let stream = self.spares.take_stream(self.open()?, kind)?;
        let result = work(&stream);
        let done = self.driver.synchronize_stream(&stream);
        self.spares.return_stream(&stream);
        done.and(result)
    }

    /// When the device reached a timed marker, waiting for it if need be.
    ///
    /// The marker is measured from a base event within reach. If there is none, it becomes one.
    pub(crate) fn elapsed_time(&self, marker: &Marker<D>) -> Result<DeviceTime> {
        let measure = |base: &Marker<D>, at: DeviceTime| {
            let nanos = if Arc::ptr_eq(base, marker) { 0 } else { self.between(base, marker)? };
            Ok((DeviceTime(at.0 + nanos), self.within_reach(nanos)))
        };
        let (base, at) = self.bases.lock().current_or_begin(marker);
        let (mut time, mut precise) = measure(&base, at)?;
        if !precise {
            let (nearest, at) = self.bases.lock().choose_nearest(time);
            if !Arc::ptr_eq(&nearest, &base) {
                (time, precise) = measure(&nearest, at)?;
            }
        }
        if !precise {
            let _destroyed_unlocked = self.bases.lock().add(Arc::clone(marker), time);
        }
        Ok(time)
    }

    /// When the device reached `end`, given that it reached `start` at `started`.
    pub(crate) fn end_time(
        &self,
        start: &Marker<D>,
        started: DeviceTime,
        end: &Marker<D>,
    ) -> Result<DeviceTime> {
        let nanos = self.between(start, end)?;
        let direct = DeviceTime(started.0 + nanos);
        if self.within_reach(nanos) {
            return Ok(direct);
        }
        // The chain of base events is finer than one long reading, unless it has a longer link
        // still, as when the clock could not be sampled. Then it lies outside that reading's step.
        let chained = self.elapsed_time(end)?;
        let step = (nanos as f64 * f64::from(f32::EPSILON)).abs() as u64;
        Ok(if chained.0.abs_diff(direct.0) <= step { chained } else { direct })
    }

    fn within_reach(&self, nanos: i64) -> bool {
        Duration::from_nanos(nanos.unsigned_abs()) <= self.base_reach
    }

    /// The one caller of the driver's elapsed-time function. Markers are nearly always done by
    /// the time they are read, so it asks first and synchronises only if told to.
    fn between(&self, from: &Marker<D>, to: &Marker<D>) -> Result<i64> {
        if let Some(elapsed) = self.driver.elapsed(from, to)? {
            return Ok(elapsed.nanos());
        }
        // A base event is nearly always done, and on HIP may be asked only while its stream lives.
        for marker in [to, from] {
            self.driver.synchronize_marker(marker)?;
            if let Some(elapsed) = self.driver.elapsed(from, to)? {
                return Ok(elapsed.nanos());
            }
        }
        Err(error!(Driver, "the driver has no time for a marker that is done"))
    }
}

fn runs_no_more(cause: Error) -> bool {
    cause.kind() == ErrorKind::DeviceLost
}

impl<D: Driver> Drop for Device<D> {
    fn drop(&mut self) {
        self.keeper.stop();
    }
}
