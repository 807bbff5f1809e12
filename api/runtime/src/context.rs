//! A set of devices that share memory and programs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::{Mutex, MutexGuard};
use urtick_driver::{Driver, Result, ensure, error};

use crate::Device;

/// A set of devices. Memory and programs are used only on queues of their own context.
///
/// Making one opens no device, since SYCL puts all of a platform's devices in its default context.
pub struct Context<D: Driver> {
    devices: Vec<Arc<Device<D>>>,
    /// Which of them have had a queue.
    used: Vec<AtomicBool>,
    migration: Mutex<()>,
}

impl<D: Driver> Context<D> {
    /// A context of one device or more.
    pub fn new(devices: &[Arc<Device<D>>]) -> Result<Arc<Self>> {
        ensure!(!devices.is_empty(), InvalidValue, "a context needs at least one device");
        let used = devices.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Arc::new(Self { devices: devices.to_vec(), used, migration: Mutex::new(()) }))
    }

    /// Its devices.
    pub fn devices(&self) -> &[Arc<Device<D>>] {
        &self.devices
    }

    /// A device for memory that belongs to none: if possible, one that is open already.
    pub fn any_device(&self) -> &Arc<Device<D>> {
        self.devices.iter().find(|device| device.is_open()).unwrap_or(&self.devices[0])
    }

    pub(crate) fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.devices.iter().position(|own| std::ptr::eq(&**own, device));
        index.ok_or_else(|| error!(InvalidDevice, "{} is not in the context", device.info().name))
    }

    pub(crate) fn check_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(std::ptr::eq(self, other), InvalidContext, "{what} is of another context");
        Ok(())
    }

    pub(crate) fn begin_using(&self, device: &Device<D>) -> Result<()> {
        self.used[self.index_of(device)?].store(true, SeqCst);
        device.open().map(drop)
    }

    /// Keeps buffers where they are from when a command finds them until it is on its stream,
    /// where a migration will wait for it. With one device they never move.
    pub(crate) fn pin_buffers(
        &self,
        uses_any: impl FnOnce() -> bool,
    ) -> Option<MutexGuard<'_, ()>> {
        (self.devices.len() > 1 && uses_any()).then(|| self.migration.lock())
    }

    /// Waits for all work that could use the context's memory or programs. A device that fails
    /// to synchronise runs nothing more, so the others are still waited for.
    pub(crate) fn drain(&self) -> Result<()> {
        let used = self.devices.iter().zip(&self.used).filter(|(_, used)| used.load(SeqCst));
        used.map(|(device, _)| device.driver.synchronize()).fold(Ok(()), Result::and)
    }
}
