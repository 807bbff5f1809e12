//! What the timing layer keeps for each device.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use urtick_driver::{Address, Driver, HostTime, MarkerKind, Result, StreamKind};

use super::bases::BaseEvents;
use super::calibration::Calibration;
use super::clock::{ClockStats, DeviceClock};
use super::contention::Contention;
use super::poller::Poller;
use super::pool::{Marker, MarkerPool, PooledStream, StreamPool};
use super::timeline::Deferral;
use crate::process;
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use crate::sync::{CachePadded, Mutex, OnceCell, Rank};

#[derive(Clone, Copy)]
pub(crate) struct TimingOptions {
    /// Whether the markers' overhead is measured and taken out of durations.
    pub corrects_durations: bool,
    /// Whether a thread polls the device. Otherwise the embedding program does.
    pub has_poller_thread: bool,
    /// How far from a base event a marker may be measured.
    pub base_reach: Duration,
}

/// One device's markers, streams, clock and poller. All of the device's queues share it.
pub(crate) struct DeviceTiming<D: Driver> {
    // Fields are dropped in this order: markers, then streams, then the driver and its context.
    pub(super) base_events: Mutex<BaseEvents<Arc<Marker<D>>>>,
    pub(super) markers: MarkerPool<D>,
    /// The calibration kernel's module. It stays loaded, as unloading would wait for the device.
    pub(super) spin_module: OnceCell<D::Module>,
    pub(super) streams: StreamPool<D>,
    pub(super) driver: Arc<D>,

    pub(super) options: TimingOptions,
    pub(super) clock: DeviceClock,
    /// Empty until calibration has been tried, and `None` if it gave no steady result.
    pub(super) calibration: OnceCell<Option<Calibration>>,
    pub(super) resolution: OnceCell<Duration>,
    pub(super) poller: Arc<Poller>,
    pub(super) contention: Contention<D>,
    pub(super) deferral: Deferral<D>,
    /// How many [`TimingUser`]s there are.
    users: Mutex<usize>,
    /// How often the last user has gone. Each time, the device's time starts again from zero.
    pub(super) clock_resets: AtomicU64,
    last_submitter: CachePadded<LastSubmitter>,
    /// Whether a stream has ever been made or adopted for the device.
    has_had_stream: AtomicBool,
}

/// The stream that last got work on the device.
#[derive(Default)]
struct LastSubmitter {
    stream: AtomicUsize,
    /// Counts how often `stream` has changed.
    epoch: AtomicU64,
    /// How many streams native commands' functions have. Those can get work at any moment.
    borrowed_streams: AtomicUsize,
}

impl<D: Driver> DeviceTiming<D> {
    pub fn new(driver: Arc<D>, options: TimingOptions) -> Self {
        Self {
            base_events: Mutex::new(Rank::Leaf, BaseEvents::new()),
            markers: MarkerPool::new(),
            spin_module: OnceCell::new(),
            streams: StreamPool::new(),
            contention: Contention::new(driver.backend()),
            deferral: Deferral::new(),
            driver,
            options,
            clock: DeviceClock::new(),
            calibration: OnceCell::new(),
            resolution: OnceCell::new(),
            poller: Arc::new(Poller::new(options.has_poller_thread)),
            users: Mutex::new(Rank::UserCount, 0),
            clock_resets: AtomicU64::new(0),
            last_submitter: CachePadded::default(),
            has_had_stream: AtomicBool::new(false),
        }
    }

    pub fn now(&self) -> HostTime {
        self.driver.now()
    }

    pub fn clock_stats(&self) -> ClockStats {
        let base_moves = self.base_events.lock().moves();
        let marker_overhead = self.calibration().map(Calibration::overhead);
        self.clock.stats(base_moves, marker_overhead)
    }

    /// Notes that a stream is getting work.
    #[inline]
    pub(super) fn note_submission(&self, stream: Address) {
        if !self.weighs_work() {
            // No work is timed by markers, or the streams are threads that cannot hold each other up.
            return;
        }
        let last = &self.last_submitter.0;
        if last.stream.load(Relaxed) != stream.0 {
            last.stream.store(stream.0, Relaxed);
            last.epoch.fetch_add(1, Relaxed);
        }
    }

    /// A count that stays the same for as long as only one stream can have got work.
    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        let last = &self.last_submitter.0;
        if last.borrowed_streams.load(Relaxed) > 0 {
            last.epoch.fetch_add(1, Relaxed);
        }
        last.epoch.load(Relaxed)
    }

    pub(super) fn note_borrowed_stream(&self) {
        self.last_submitter.0.borrowed_streams.fetch_add(1, Relaxed);
    }

    pub(super) fn note_returned_stream(&self) {
        let last = &self.last_submitter.0;
        last.epoch.fetch_add(1, Relaxed);
        last.borrowed_streams.fetch_sub(1, Relaxed);
    }

    pub(super) fn take_marker(&self, kind: MarkerKind) -> Result<Arc<Marker<D>>> {
        self.markers.take(&self.driver, kind)
    }

    /// Takes a marker from the pool and records it.
    pub(super) fn record_marker(
        &self,
        stream: &D::Stream,
        kind: MarkerKind,
    ) -> Result<Arc<Marker<D>>> {
        let marker = self.take_marker(kind)?;
        self.driver.record(stream, &marker)?;
        Ok(marker)
    }

    /// A marker that the device has already reached.
    pub fn reached_marker(self: &Arc<Self>) -> Result<Arc<Marker<D>>> {
        self.on_private_stream(StreamKind::Profiling, |stream| {
            self.record_marker(stream, MarkerKind::TimedOrder)
        })
    }

    /// Takes a stream from the pool. The device must be open.
    pub fn take_stream(self: &Arc<Self>, kind: StreamKind) -> Result<PooledStream<D>> {
        let stream = PooledStream::take(TimingUser::new(self), kind)?;
        self.note_stream();
        Ok(stream)
    }

    pub(super) fn note_stream(&self) {
        self.has_had_stream.store(true, Relaxed);
    }

    /// Whether the runtime may have given the device any work.
    pub fn has_had_stream(&self) -> bool {
        self.has_had_stream.load(Relaxed)
    }

    /// Runs `work` with a stream that belongs to no queue, and waits for that stream.
    pub(super) fn on_private_stream<T>(
        self: &Arc<Self>,
        kind: StreamKind,
        work: impl FnOnce(&D::Stream) -> Result<T>,
    ) -> Result<T> {
        let stream = self.take_stream(kind)?;
        let result = work(&stream);
        self.driver.synchronize_stream(&stream)?;
        result
    }
}

impl<D: Driver> Drop for DeviceTiming<D> {
    fn drop(&mut self) {
        self.poller.stop();
    }
}

/// Keeps a device's pooled markers and streams, and its clock's samples.
///
/// Everything that can have or use a marker holds one: contexts, streams and reusable events. When
/// the last is dropped, the device's native objects go back to the driver.
pub(crate) struct TimingUser<D: Driver>(Arc<DeviceTiming<D>>);

impl<D: Driver> TimingUser<D> {
    pub fn new(timing: &Arc<DeviceTiming<D>>) -> Self {
        *timing.users.lock() += 1;
        Self(Arc::clone(timing))
    }
}

impl<D: Driver> Deref for TimingUser<D> {
    type Target = Arc<DeviceTiming<D>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<D: Driver> Drop for TimingUser<D> {
    fn drop(&mut self) {
        let mut users = self.users.lock();
        *users -= 1;
        if *users == 0 && !process::is_exiting() {
            // The count stays locked, so that no new user finds samples without their base events.
            self.base_events.lock().clear();
            self.clock.forget_samples();
            self.clock_resets.fetch_add(1, Relaxed);
            self.markers.clear();
            self.streams.clear();
        }
    }
}
