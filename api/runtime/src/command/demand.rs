//! Weighs a checked command: how much of the device it takes while it runs.

use std::hint::cold_path;

use urtick_driver::{Address, Driver, MemoryKind, Rows};

use super::Job;
use crate::timing::Demand;

impl<D: Driver> Job<'_, D> {
    pub fn demand(&self, driver: &D) -> Demand {
        match *self {
            Self::Launch(ref launch) => launch.demand(),
            Self::Copy { first_slice: Rows { to, from, width, height, .. }, depth, .. } => {
                weigh_copy(width * height * depth, || {
                    is_in_device(driver, to) && is_in_device(driver, from)
                })
            }
            Self::CopyImage(copy, address) => {
                weigh_copy(copy.size(), || copy.has_no_span() || is_in_device(driver, address))
            }
            Self::Fill { width, height, .. } => Demand::of_work_in_device_memory(width * height),
            Self::Prefetch { size, .. } => Demand::of_transfer(size),
            Self::Graph(_) => Demand::WHOLE_DEVICE,
            Self::Semaphore(..) => Demand::NONE,
            // A native command is weighed when its stream is lent.
            Self::HostTask(_) | Self::Native(_) => Demand::NONE,
        }
    }
}

/// The kinds of memory are looked up only for a copy that is large enough to hold up others.
fn weigh_copy(bytes: usize, is_within_device: impl FnOnce() -> bool) -> Demand {
    let transfer = Demand::of_transfer(bytes);
    if transfer.fills_copy_engines() && is_within_device() {
        cold_path();
        // The driver may use either resource, so the copy can be kept waiting for both.
        return Demand::of_work_in_device_memory(bytes).max(Demand::of_transfer(1));
    }
    transfer
}

fn is_in_device<D: Driver>(driver: &D, address: Address) -> bool {
    matches!(driver.region(address), Ok(Some(region)) if region.kind != MemoryKind::Host)
}
