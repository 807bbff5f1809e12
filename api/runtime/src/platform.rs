//! A back end's devices.

use std::sync::Arc;

use urtick_driver::{Discovery, Driver, Result, ensure};

use crate::{Device, Settings};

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
        let devices = devices.into_iter().map(|driver| Arc::new(Device::new(driver, settings)));
        Ok(Self { version, devices: devices.collect() })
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
