//! A back end's devices. This is where the three layers are joined.

mod exit_race;
mod timer;

use std::fmt;
use std::sync::Arc;

use urtick_driver::{Discovery, Driver, Result, ensure};

use crate::trace::{Beginning, Tracer};
use crate::{Device, Settings, process};
pub use timer::TimerInUse;
use timer::{start_timer, traced_timer};

/// The devices of one back end. Listing them, and reading their info, creates no GPU context.
pub struct Platform<D: Driver> {
    version: String,
    devices: Vec<Arc<Device<D>>>,
}

impl<D: Driver> Platform<D> {
    /// Loads the back end, with settings from the environment.
    ///
    /// Where the back end has no driver or no device, the error is `Unavailable` and says why.
    pub fn discover() -> Result<Self> {
        let settings = Settings::from_env()?;
        Self::discover_by(D::discover, &settings)
    }

    /// A platform of the given drivers.
    pub fn new(discovery: Discovery<D>, settings: &Settings) -> Result<Self> {
        Self::discover_by(|| Ok(discovery), settings)
    }

    /// A platform of the drivers that `discover` finds. A trace counts that call as start-up.
    pub fn discover_by(
        discover: impl FnOnce() -> Result<Discovery<D>>,
        settings: &Settings,
    ) -> Result<Self> {
        let beginning = Beginning::now(&settings.trace);
        let Discovery { version, devices: drivers } = discover()?;
        ensure!(!drivers.is_empty(), Unavailable, "{version} found no device");
        let tracer = match &beginning {
            Some(beginning) => Tracer::start(&settings.trace, beginning, drivers[0].now())?,
            None => None,
        };

        let mut devices = Vec::new();
        for (driver, id) in drivers.into_iter().zip(0..) {
            let observer = tracer.as_ref().map(|tracer| tracer.observe(id, &version, &driver));
            let mut device = Device::new(driver, settings.timing(), settings.queued, observer);
            device.allocator = settings.allocator;
            device.local_memory_limit = settings.local_memory_limit.clone();
            start_timer(&mut device, settings)?;
            if let Some(tracer) = &tracer {
                let TimerInUse { timer, detail } = traced_timer(&device, settings);
                tracer.write_timer(id, timer, detail);
            }
            devices.push(Arc::new(device));
        }

        process::watch_for_exit();
        let weak_devices: Vec<_> = devices.iter().map(Arc::downgrade).collect();
        if let Some((tracer, beginning)) = tracer.zip(beginning) {
            tracer.write_start_up(&beginning);
            tracer.close_at_exit(weak_devices.clone());
        }
        if devices[0].driver.has_exit_race() {
            exit_race::avoid_at_exit(weak_devices);
        }
        Ok(Self { version, devices })
    }

    /// The vendor library's name and version.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The devices: at least one.
    pub fn devices(&self) -> &[Arc<Device<D>>] {
        &self.devices
    }
}

impl<D: Driver> fmt::Debug for Platform<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Platform")
            .field("version", &self.version)
            .field("devices", &self.devices)
            .finish()
    }
}
