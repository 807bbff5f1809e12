//! Waiting for all of a device's work, and finding out whether there is any.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use urtick_driver::{Driver, ErrorKind, Result, ensure};

use super::Device;
use crate::queue::observe::{Blocked, WaitKind};
use crate::queue::{QueueCore, host_task};
use crate::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Work that closed queues could not wait for, and that may run until the device is synchronised.
///
/// A flag would not do: a synchronisation would also clear it for a queue that was closed meanwhile.
pub(super) struct AbandonedWork {
    /// How often work has been abandoned.
    count: AtomicU64,
    /// What `count` was when the latest completed synchronisation began.
    synchronized: AtomicU64,
}

impl AbandonedWork {
    pub fn new() -> Self {
        Self { count: AtomicU64::new(0), synchronized: AtomicU64::new(0) }
    }

    fn note(&self) {
        self.count.fetch_add(1, Relaxed);
    }

    fn may_be_running(&self) -> bool {
        self.count.load(Relaxed) > self.synchronized.load(Relaxed)
    }

    /// Synchronises the device, which invalidates every stream capture on it.
    fn synchronize(&self, driver: &impl Driver) -> Result<()> {
        let count = self.count.load(Relaxed);
        ignore_lost_device(driver.synchronize())?;
        self.synchronized.fetch_max(count, Relaxed);
        Ok(())
    }
}

impl<D: Driver> Device<D> {
    /// Waits for all commands that were submitted to any of the device's queues before the call.
    pub fn wait(&self) -> Result<()> {
        host_task::check_may_wait_for_device(&*self.driver)?;
        let queues = self.queues.live();
        let _blocked = self.begin_wait(&queues);
        queues.iter().try_for_each(|queue| queue.wait_for_streams())
    }

    /// Like [`wait`](Self::wait), but also waits for the work that the application and its libraries
    /// have given the device through the vendor's own API. This opens the device.
    pub fn wait_for_all_work(&self) -> Result<()> {
        self.wait()?;
        let _blocked = self.begin_wait(&[]);
        self.open()?.synchronize()
    }

    pub(crate) fn note_untracked_work(&self) {
        self.untracked_work.note();
    }

    pub(crate) fn note_work_behind_capture(&self) {
        self.work_behind_capture.note();
    }

    /// Whether all commands of all queues are known to be done. This does not block.
    pub(crate) fn is_idle(&self) -> bool {
        // The queues come first, because one that is being closed looks idle once it has noted its work.
        self.are_queues_idle()
            && !self.untracked_work.may_be_running()
            && !self.work_behind_capture.may_be_running()
    }

    /// Like [`is_idle`](Self::is_idle), but leaves out work that a closed queue could not wait for.
    pub(crate) fn are_queues_idle(&self) -> bool {
        let is_idle = |queue: &Arc<QueueCore<D>>| match queue.are_streams_done() {
            Ok(is_done) => is_done,
            Err(cause) => cause.kind() == ErrorKind::DeviceLost,
        };
        self.driver.with_relaxed_capture(|| self.queues.live().iter().all(is_idle))
    }

    /// Waits for the commands of all queues. This disturbs no capture of the application's, unless a
    /// queue was closed without a wait for its commands.
    ///
    /// This fails while a stream with such commands is being captured. It succeeds on a lost device,
    /// which runs nothing any more.
    pub(crate) fn drain(&self) -> Result<()> {
        let is_all_done = self.wait_for_uncaptured_work()?;
        ensure!(
            is_all_done,
            InvalidOperation,
            "the device's work cannot be waited for while a queue's stream is being captured"
        );
        if self.work_behind_capture.may_be_running() {
            self.work_behind_capture.synchronize(&*self.driver)?;
        }
        Ok(())
    }

    /// Like [`drain`](Self::drain), but leaves captured streams out. Returns false if it has left an
    /// open queue's stream out.
    pub(crate) fn wait_for_uncaptured_work(&self) -> Result<bool> {
        host_task::check_may_wait_for_device(&*self.driver)?;
        let busy_queues = self.active_queues.with_unfinished_work();
        let _blocked = if busy_queues.is_empty() { None } else { self.begin_wait(&busy_queues) };

        let mut is_all_done = true;
        let waited = busy_queues.iter().try_for_each(|queue| -> Result<()> {
            is_all_done &=
                self.driver.with_relaxed_capture(|| queue.wait_for_uncaptured_streams())?;
            Ok(())
        });
        if ignore_lost_device(waited).is_ok() && !self.untracked_work.may_be_running() {
            return Ok(is_all_done);
        }
        self.untracked_work.synchronize(&*self.driver)?;
        Ok(true)
    }

    /// Ends the queues' batches, and tells the observer that this thread waits for all of their work.
    fn begin_wait(&self, queues: &[Arc<QueueCore<D>>]) -> Option<Blocked<'_, D>> {
        for queue in queues {
            queue.end_batch_before_wait();
        }
        Blocked::begin(self, WaitKind::Device, || {
            let busy_queues = queues.iter().filter(|queue| queue.has_unfinished_work());
            busy_queues.flat_map(|queue| queue.last_position_of_each_stream())
        })
    }
}

fn ignore_lost_device(waited: Result<()>) -> Result<()> {
    match waited {
        Err(cause) if cause.kind() == ErrorKind::DeviceLost => Ok(()),
        other => other,
    }
}

/// Drops `resources` once the work that has been submitted to `devices` is done.
///
/// This is for destructors, which have no caller to give an error to. If a wait fails twice, the resources
/// are leaked, because work may still be using them. The application's own streams, and streams that it is
/// capturing, are left to the wait that the vendor's free or unload begins with.
pub(crate) fn drop_when_idle<D: Driver>(
    devices: &[Arc<Device<D>>],
    resources: impl Send + 'static,
) {
    let devices = devices.to_vec();
    let resources = ManuallyDrop::new(resources);
    host_task::outside_of_host_task(move || {
        let wait = |device: &Arc<Device<D>>| device.wait_for_uncaptured_work().is_ok();
        if devices.iter().all(|device| wait(device) || wait(device)) {
            drop(ManuallyDrop::into_inner(resources));
        }
    });
}
