//! A back end's devices.

use std::sync::{Arc, Weak};

use urtick_driver::{Discovery, Driver, Result, ensure};

use crate::trace::{DeviceTrace, Tracer};
use crate::{Device, Settings, threads};

/// The devices of one back end. Listing them, and reading their info, creates no GPU context.
pub struct Platform<D: Driver> {
    version: String,
    devices: Vec<Arc<Device<D>>>,
}

impl<D: Driver> Platform<D> {
    /// Loads the back end, with settings from the environment.
    ///
    /// Where it has no driver or no device, the error is `Unavailable` and says why.
    pub fn discover() -> Result<Self> {
        let settings = Settings::from_env()?;
        Self::new(D::discover()?, &settings)
    }

    /// A platform of the given drivers.
    pub fn new(discovery: Discovery<D>, settings: &Settings) -> Result<Self> {
        let Discovery { version, devices } = discovery;
        ensure!(!devices.is_empty(), Unavailable, "{version} found no device");
        threads::watch_for_exit();
        let tracer = Tracer::start(&settings.trace, devices[0].now())?;
        let device = |(driver, id)| {
            Arc::new(Device::new(
                driver,
                settings,
                tracer.as_ref().map(|it| DeviceTrace::new(it, id)),
            ))
        };
        let devices = Vec::from_iter(devices.into_iter().zip(0..).map(device));
        tracer.inspect(|tracer| tracer.watch(&version, &devices));
        if D::TIDIES_LATE {
            let devices = Vec::from_iter(devices.iter().map(Arc::downgrade));
            let open = move || devices.iter().filter_map(Weak::upgrade).find(|it| it.is_open());
            threads::at_exit(move || open().into_iter().for_each(threads::let_driver_catch_up));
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
