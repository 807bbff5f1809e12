//! Programs: a compiler's images, and the modules that are built from them.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use urtick_driver::{Driver, Result, ensure, error};

use crate::{Context, Device, GroupLimits};

/// How the build for a device went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Build {
    /// The options that it was given.
    pub options: String,
    /// Why it failed, with the driver's log.
    pub failure: Option<String>,
}

/// Kernels, as an image for each of some devices of a context.
///
/// Dropping it waits for the work on the context's devices.
pub struct Program<D: Driver> {
    context: Arc<Context<D>>,
    images: Vec<Image<D>>,
    limits: HashMap<CString, GroupLimits>,
}

pub(crate) struct Image<D: Driver> {
    module: OnceCell<D::Module>,
    pub device: Arc<Device<D>>,
    bytes: Box<[u8]>,
    build: Mutex<Option<Build>>,
}

impl<D: Driver> Image<D> {
    pub fn module(&self) -> Result<&D::Module> {
        let name = &self.device.info().name;
        self.module.get().ok_or_else(|| error!(NotBuilt, "the program is not built for {name}"))
    }
}

impl<D: Driver> Program<D> {
    /// Checks and copies an image for each device. Nothing is loaded until [`build`](Self::build).
    pub fn new(context: &Arc<Context<D>>, images: &[(&Arc<Device<D>>, &[u8])]) -> Result<Self> {
        ensure!(
            !images.is_empty(),
            InvalidSize,
            "a program needs an image for at least one device"
        );
        let image = |&(device, bytes): &(&Arc<Device<D>>, &[u8])| {
            context.index_of(device)?;
            D::check_image(bytes)?;
            let (module, build) = Default::default();
            Ok(Image { module, device: Arc::clone(device), bytes: bytes.into(), build })
        };
        let images = images.iter().map(image).collect::<Result<_>>()?;
        Ok(Self { context: Arc::clone(context), images, limits: HashMap::new() })
    }

    /// What the source of the named kernel says of its work-groups, to be filled in.
    pub fn limits_mut(&mut self, kernel: &CStr) -> &mut GroupLimits {
        self.limits.entry(kernel.into()).or_default()
    }

    /// Its devices, each with its image.
    pub fn images(&self) -> impl Iterator<Item = (&Arc<Device<D>>, &[u8])> {
        self.images.iter().map(|image| (&image.device, &*image.bytes))
    }

    /// Loads the device's image. Once that has succeeded, it does nothing.
    pub fn build(&self, device: &Device<D>, options: &str) -> Result<()> {
        let image = &self.images[self.index_of(device)?];
        let load = || {
            let module = device.open().and_then(|driver| driver.load_module(&image.bytes, options));
            let failure = module.as_ref().err().map(ToString::to_string);
            *image.build.lock() = Some(Build { options: options.into(), failure });
            module
        };
        image.module.get_or_try_init(load).map(drop)
    }

    /// How the last build for the device went, if there was one.
    pub fn last_build(&self, device: &Device<D>) -> Result<Option<Build>> {
        Ok(self.images[self.index_of(device)?].build.lock().clone())
    }

    pub(crate) fn context(&self) -> &Context<D> {
        &self.context
    }

    pub(crate) fn limits(&self, kernel: &CStr) -> GroupLimits {
        self.limits.get(kernel).copied().unwrap_or_default()
    }

    pub(crate) fn all_images(&self) -> &[Image<D>] {
        &self.images
    }

    pub(crate) fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.images.iter().position(|image| std::ptr::eq(&*image.device, device));
        index.ok_or_else(|| {
            error!(InvalidDevice, "the program has no image for {}", device.info().name)
        })
    }
}

impl<D: Driver> Drop for Program<D> {
    fn drop(&mut self) {
        if self.images.iter().any(|image| image.module.get().is_some()) {
            // A device that fails to synchronise runs none of these kernels any more.
            let _ = self.context.drain();
        }
    }
}
