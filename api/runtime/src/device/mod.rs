//! A device: its driver, its timing and its queues.

mod active;
mod wait;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use urtick_driver::sensors::Sensors;
use urtick_driver::{
    Backend, DeviceInfo, Driver, Error, HostTime, Native, PeerLink, Region, Result, ensure,
    on_cold_path,
};

use crate::Allocator;
use crate::callbacks::Callbacks;
use crate::kernel::LocalMemoryCap;
use crate::memory::BlockId;
use crate::queue::observe::{CallKind, Detail, Observer, SlowCall};
use crate::queue::{Fault, QueueCore};
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{self, Mutex, OnceCell, Rank, WeakList};
use crate::timing::{
    ActivityTimer, ActivityUse, ClockStats, DeviceListener, DeviceTiming, TimingOptions,
};
use active::ActiveQueues;
use wait::AbandonedWork;
pub(crate) use wait::drop_when_idle;

/// Where a command's queued time comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueuedTime {
    /// The host's clock, on entering the enqueue call.
    #[default]
    Host,
    /// A marker on the queue's profiling stream. It costs a third marker and is late when streams
    /// share a hardware channel. It is there to cross-check the mapping between the clocks.
    Stream,
}

/// A device. It may be used from any thread.
pub struct Device<D: Driver> {
    pub(crate) driver: Arc<D>,
    pub(crate) timing: Arc<DeviceTiming<D>>,
    /// Set if an observer or events take times from activity records.
    pub(crate) activity: Option<Arc<ActivityTimer<D>>>,
    /// Why the device has no activity timer, if it was to have one.
    no_activity: Option<Error>,
    pub(crate) callbacks: Arc<Callbacks<D>>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) queued_time: QueuedTime,
    pub(crate) allocator: Allocator,
    /// The ranges that the runtime has had the driver allocate or pin, to tell that memory from
    /// the application's own allocations.
    pub(crate) own_blocks: Mutex<BTreeMap<BlockId, Region>>,
    queues: WeakList<QueueCore<D>>,
    pub(crate) active_queues: ActiveQueues<D>,
    /// The work of queues whose wait failed when they were closed. The next free waits for it.
    untracked_work: AbandonedWork,
    /// The work of queues that were closed while their stream was captured. The capture may still be
    /// under way, so a free leaves this work to the vendor's own wait.
    work_behind_capture: AbandonedWork,
    is_open: AtomicBool,
    pub(crate) local_memory_limit: Option<LocalMemoryCap>,
    /// Set once the device has been found lost.
    fault: OnceCell<Fault>,
}

impl<D: Driver> Device<D> {
    pub(crate) fn new(
        driver: D,
        timing: TimingOptions,
        queued_time: QueuedTime,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        let driver = Arc::new(driver);
        Self {
            timing: Arc::new(DeviceTiming::new(Arc::clone(&driver), timing)),
            callbacks: Arc::new(Callbacks::new(Arc::clone(&driver))),
            activity: None,
            no_activity: None,
            driver,
            observer,
            queued_time,
            allocator: Allocator::default(),
            own_blocks: Mutex::new(Rank::Leaf, BTreeMap::new()),
            queues: WeakList::new(),
            active_queues: ActiveQueues::new(),
            untracked_work: AbandonedWork::new(),
            work_behind_capture: AbandonedWork::new(),
            is_open: AtomicBool::new(false),
            local_memory_limit: None,
            fault: OnceCell::new(),
        }
    }

    /// Begins to take times from activity records, for the observer if that wants each command, and
    /// `for_events` too. The error says why there are no records.
    pub(crate) fn start_activity(&mut self, for_events: bool) -> Result<()> {
        let observer =
            self.observer.clone().filter(|observer| observer.detail() == Detail::EachCommand);
        let listener = observer.map(|observer| observer as Arc<dyn DeviceListener>);
        let started = ActivityTimer::start(&self.timing, ActivityUse { for_events, listener });
        self.no_activity = started.as_ref().err().cloned();
        self.activity = Some(started?);
        Ok(())
    }

    /// Whether the device's observer gets its times from activity records.
    pub(crate) fn observes_by_records(&self) -> bool {
        self.activity.as_ref().is_some_and(|timer| timer.serves_listeners())
    }

    /// What makes the device's activity records, such as `CUPTI 13.0`, if any are being taken.
    ///
    /// An error says why there are none, or no more, although the settings called for them.
    pub(crate) fn activity_status(&self) -> Result<Option<&str>> {
        match (&self.activity, &self.no_activity) {
            (Some(timer), _) => timer.status().map(Some).map_err(Error::clone),
            (None, Some(cause)) => Err(cause.clone()),
            (None, None) => Ok(None),
        }
    }

    /// Hands out the activity records that are left, because the process is exiting.
    pub(crate) fn close_activity(&self) {
        if let Some(timer) = &self.activity {
            sync::as_separate_thread(|| timer.close());
        }
    }

    /// What the device is and can do.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// The back end that the device belongs to.
    pub fn backend(&self) -> Backend {
        self.driver.backend()
    }

    /// Of binaries that hold one program for several architectures, the index of the one to build for
    /// this device. If none suits, that is 0, and the build says what is wrong.
    pub fn select_binary(&self, binaries: &[&[u8]]) -> usize {
        self.driver.select_binary(binaries)
    }

    /// The most local memory that a launch may ask for: all that the device has, or a setting's limit.
    #[inline]
    pub fn local_memory(&self) -> usize {
        let limit = self.local_memory_limit.as_ref().map_or(usize::MAX, |limit| limit.bytes);
        limit.min(self.info().local_memory)
    }

    /// Asks the driver whether the device is lost, and if so says which kernels may be at fault. Call
    /// this after an error of the kind [`DeviceLost`](crate::ErrorKind::DeviceLost). Later
    /// calls give the first answer.
    pub fn find_fault(&self) -> Option<&Fault> {
        if let Some(fault) = self.fault.get() {
            return Some(fault);
        }
        let fault = self.driver.with_relaxed_capture(|| Fault::find(&self.queues.live()))?;
        Some(self.fault.get_or_init(|| fault))
    }

    /// The fault that [`find_fault`](Self::find_fault), or the closing of a queue, has found.
    pub fn known_fault(&self) -> Option<&Fault> {
        self.fault.get()
    }

    /// The device's sensors, if its back end reads any. Their first use may load a library.
    pub fn sensors(&self) -> Option<Box<dyn Sensors>> {
        self.driver.sensors()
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

    /// What the device's kernels can do with another device's memory.
    pub fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        ensure!(!std::ptr::eq(self, peer), InvalidDevice, "a device is not its own peer");
        self.driver.peer_link(&peer.driver)
    }

    /// Lets the device's kernels use another device's memory, or stops them. Copies work either way.
    pub fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let name = &self.info().name;
        let peer_name = &peer.info().name;
        let is_reachable = self.peer_link(peer)?.access;
        ensure!(is_reachable, Unsupported, "{name} cannot reach the memory of {peer_name}");
        let _call = SlowCall::begin(self, CallKind::SetUp);
        self.open()?.set_peer_access(peer.open()?, enabled)
    }

    /// The vendor's handle for the device.
    pub fn native(&self) -> Result<usize> {
        self.driver.native(Native::Device)
    }

    /// The vendor's handle for the context that the runtime uses on the device. This opens the device.
    pub fn native_context(&self) -> Result<usize> {
        self.open()?.native(Native::Context)
    }

    /// Makes the device's CUDA context, or the HIP device, current on this thread for the caller's own
    /// use of the vendor's library. This opens the device. Other calls put back what the thread had.
    pub fn make_current(&self) -> Result<()> {
        self.open()?.make_current()
    }

    /// Like [`make_current`](Self::make_current), just after this thread has made a driver call for the
    /// device. Unless some thread has had another device current, this makes no driver call.
    #[inline]
    pub fn keep_current(&self) -> Result<()> {
        if urtick_driver::vendor::has_restored() {
            on_cold_path(|| self.driver.make_current())
        } else {
            Ok(())
        }
    }

    /// How well the device's clock is tied to the host's.
    pub fn clock_stats(&self) -> ClockStats {
        self.timing.clock_stats()
    }

    /// Samples the clock if that is due, and reads the times of commands that have lain unread.
    /// Returns when to call again, or `None` if not before another timed command is submitted.
    ///
    /// A thread does this unless [`Settings::with_poller_thread`](crate::Settings::with_poller_thread)
    /// turned that off.
    pub fn poll(&self) -> Option<Duration> {
        // A simulated driver stands in for that thread by calling this from within its waits.
        sync::as_separate_thread(|| self.timing.poll())
    }

    /// Another name for [`poll`](Self::poll).
    #[deprecated(note = "use `poll`")]
    pub fn tend(&self) -> Option<Duration> {
        self.poll()
    }

    /// The step in which the device's times advance.
    ///
    /// Where the driver does not say, the first call measures it, and so opens the device.
    pub fn timer_resolution(&self) -> Result<Duration> {
        if self.info().timer_resolution.is_none() {
            self.open()?;
        }
        self.timing.resolution()
    }

    /// Creates the driver's context if need be, and returns the driver.
    pub(crate) fn open(&self) -> Result<&D> {
        let _call = if self.is_open() { None } else { SlowCall::begin(self, CallKind::SetUp) };
        self.driver.open()?;
        self.is_open.store(true, Relaxed);
        Ok(&self.driver)
    }

    /// Checks that an object, which `what` names, belongs to this device and not to `other`.
    pub(crate) fn check_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(std::ptr::eq(self, other), InvalidDevice, "{what} is of another device");
        Ok(())
    }

    pub(crate) fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Calibrates the markers, unless that is done, or the device is busy and would spoil it.
    pub(crate) fn calibrate_if_idle(&self) {
        if self.timing.needs_calibration() && self.is_idle() {
            self.timing.calibrate();
        }
    }

    pub(crate) fn add_queue(&self, queue: &Arc<QueueCore<D>>) {
        self.active_queues.insert(queue);
        self.queues.add(queue);
    }
}

impl<D: Driver> fmt::Debug for Device<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("backend", &self.backend())
            .field("name", &self.info().name)
            .finish_non_exhaustive()
    }
}
