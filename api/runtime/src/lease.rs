//! What keeps a device's spare markers and streams, and its clock, from being given back.

use std::sync::Arc;

use urtick_driver::Driver;

use crate::{Device, threads};

/// Held by all that can have or use a marker: contexts, queues' timelines and reusable events.
pub(crate) struct Lease<D: Driver>(pub Arc<Device<D>>);

impl<D: Driver> Lease<D> {
    pub fn new(device: &Arc<Device<D>>) -> Self {
        *device.leases.lock() += 1;
        Self(Arc::clone(device))
    }
}

impl<D: Driver> std::ops::Deref for Lease<D> {
    type Target = Device<D>;

    fn deref(&self) -> &Device<D> {
        &self.0
    }
}

impl<D: Driver> Drop for Lease<D> {
    fn drop(&mut self) {
        let mut leases = self.leases.lock();
        *leases -= 1;
        if *leases == 0 && !threads::is_exiting() {
            // Under the lock, so that no new user finds half a clock. Markers go before streams.
            self.bases.lock().clear();
            self.clock.restart();
            self.spares.clear();
        }
    }
}
