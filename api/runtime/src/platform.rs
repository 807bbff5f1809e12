//! A back end's devices.

use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use urtick_driver::{Discovery, Driver, Result, StreamKind, ensure, spawn_without_signals};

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
            threads::at_exit(move || open().into_iter().for_each(let_driver_catch_up));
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

/// Waits, for a second at most, until the driver's thread has come to a host task on an idle stream.
/// A program that destroys its streams waits for that thread too, but ours are kept for use again.
fn let_driver_catch_up<D: Driver>(device: Arc<Device<D>>) {
    let (tell, told) = mpsc::channel();
    let ask = move || {
        let stream = device.spares.take_stream(&device.driver, StreamKind::Profiling);
        let task = Box::new(move || _ = tell.send(()));
        let _ = stream.as_ref().map(|stream| device.driver.enqueue_call(stream, task));
        // The end of a thread calls the driver.
        loop {
            thread::park();
        }
    };
    if spawn_without_signals("urtick-exit", ask).is_ok()
        && told.recv_timeout(Duration::from_secs(1)).is_ok()
    {
        // For the task's own end.
        thread::sleep(Duration::from_millis(2));
    }
}
