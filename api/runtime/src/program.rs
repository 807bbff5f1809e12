//! Programs: a compiler's images, and the modules that are built from them.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;

use urtick_driver::{Address, Driver, ErrorKind, Native, Result, ensure, error};

use crate::sync::{Mutex, OnceCell};
use crate::{Context, Device, GroupLimits};

/// How the build for a device went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Build {
    /// The options that it was given.
    pub options: String,
    /// Why it failed, with the driver's log.
    pub failure: Option<String>,
    /// Whether it was only compiled, to be linked.
    pub is_object: bool,
}

/// Kernels, as an image for each of some devices of a context.
///
/// Dropping it waits for the work on the context's devices.
pub struct Program<D: Driver> {
    context: Arc<Context<D>>,
    images: Vec<Image<D>>,
    limits: HashMap<CString, GroupLimits>,
    /// The symbol of each global variable that goes by another name.
    symbols: HashMap<CString, CString>,
}

pub(crate) struct Image<D: Driver> {
    modules: OnceCell<Vec<D::Module>>,
    pub device: Arc<Device<D>>,
    /// One; or several, to be linked; or none, if the module was adopted.
    parts: Vec<Arc<[u8]>>,
    linked: OnceCell<Vec<u8>>,
    build: Mutex<Option<Build>>,
}

impl<D: Driver> Image<D> {
    fn new(device: &Arc<Device<D>>, parts: Vec<Arc<[u8]>>) -> Self {
        let (modules, linked, build) = Default::default();
        Self { modules, device: Arc::clone(device), parts, linked, build }
    }

    pub fn modules(&self) -> Result<&[D::Module]> {
        let unbuilt =
            || error!(NotBuilt, "the program is not built for {}", self.device.info().name);
        Ok(self.modules.get().ok_or_else(unbuilt)?)
    }

    /// The first answer that any of its modules has.
    pub fn find<T>(&self, ask: impl Fn(&D, &D::Module) -> Result<Option<T>>) -> Result<Option<T>> {
        self.modules()?.iter().find_map(|it| ask(&self.device.driver, it).transpose()).transpose()
    }

    /// SYCL's GPU compilers link each image by itself, and some drivers have no linker. So parts
    /// that cannot be linked, but each load, are kept side by side.
    fn load(&self, options: &str) -> Result<Vec<D::Module>> {
        let driver = self.device.open()?;
        let parts: Vec<_> = self.parts.iter().map(|part| &**part).collect();
        let apart = || parts.iter().map(|part| driver.load_module(part, options)).collect();
        if parts.len() == 1 {
            return apart();
        }
        match self.linked.get_or_try_init(|| driver.link(&parts, options)) {
            Ok(linked) => Ok(vec![driver.load_module(linked, options)?]),
            Err(cause) if cause.kind() == ErrorKind::Unsupported => apart(),
            Err(cause) => apart().map_err(|_| cause),
        }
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
            Ok(Image::new(device, vec![bytes.into()]))
        };
        Ok(Self::of(context, images.iter().map(image).collect::<Result<_>>()?))
    }

    /// The program that others make together, for some devices. [`build`](Self::build) links it.
    pub fn combine(
        context: &Arc<Context<D>>,
        programs: &[&Self],
        devices: &[&Arc<Device<D>>],
    ) -> Result<Self> {
        ensure!(
            !programs.is_empty() && !devices.is_empty(),
            InvalidSize,
            "linking needs a program and a device"
        );
        let mut combined = Self::of(context, Vec::new());
        for device in devices {
            let mut parts = Vec::new();
            for program in programs {
                context.check_same(&program.context, "a program")?;
                let own = &program.images[program.index_of(device)?].parts;
                ensure!(!own.is_empty(), InvalidValue, "a native module has no image to link");
                parts.extend_from_slice(own);
            }
            combined.images.push(Image::new(device, parts));
        }
        combined.limits.extend(programs.iter().flat_map(|program| program.limits.clone()));
        combined.symbols.extend(programs.iter().flat_map(|program| program.symbols.clone()));
        Ok(combined)
    }

    /// A program, built, for one of the vendor's own modules.
    ///
    /// # Safety
    /// `native` is a module of the device. If it is `owned` it is unloaded with the result, and
    /// otherwise it outlives the result.
    pub unsafe fn adopt(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        native: usize,
        owned: bool,
    ) -> Result<Self> {
        context.index_of(device)?;
        // SAFETY: as the caller promises.
        let (module, image) = (
            unsafe { device.open()?.adopt_module(native, owned) }?,
            Image::new(device, Vec::new()),
        );
        image.modules.get_or_init(|| vec![module]);
        *image.build.lock() =
            Some(Build { options: String::new(), failure: None, is_object: false });
        Ok(Self::of(context, vec![image]))
    }

    fn of(context: &Arc<Context<D>>, images: Vec<Image<D>>) -> Self {
        Self {
            context: Arc::clone(context),
            images,
            limits: HashMap::new(),
            symbols: HashMap::new(),
        }
    }

    /// The vendor's handle for its module on a device.
    pub fn native(&self, device: &Device<D>) -> Result<usize> {
        match self.images[self.index_of(device)?].modules()? {
            [module] => device.driver.native(Native::Module(module)),
            _ => Err(error!(Unsupported, "the program is several modules side by side")),
        }
    }

    /// Says which symbol [`global`](Self::global) is to look for under a name.
    pub fn name_global(&mut self, name: &CStr, symbol: &CStr) {
        self.symbols.insert(name.into(), symbol.into());
    }

    /// The address and size of a global variable on a device, valid for as long as the program.
    pub fn global(&self, device: &Device<D>, name: &CStr) -> Result<(Address, usize)> {
        let symbol = self.symbols.get(name).map_or(name, CString::as_c_str);
        let found =
            self.images[self.index_of(device)?].find(|driver, it| driver.global(it, symbol))?;
        found.ok_or_else(|| error!(InvalidValue, "the program has no global variable {name:?}"))
    }

    /// What the source of the named kernel says of its work-groups, to be filled in.
    pub fn limits_mut(&mut self, kernel: &CStr) -> &mut GroupLimits {
        self.limits.entry(kernel.into()).or_default()
    }

    /// Its devices.
    pub fn devices(&self) -> impl Iterator<Item = &Arc<Device<D>>> {
        self.images.iter().map(|image| &image.device)
    }

    /// Its image for each of them, unless it is adopted, or is several that are not linked.
    pub fn images(&self) -> Option<Vec<&[u8]>> {
        let whole = self.images.iter().map(|image| match &*image.parts {
            [only] => Some(&**only),
            _ => image.linked.get().map(Vec::as_slice),
        });
        whole.collect()
    }

    /// Marks the device's image as ready to link. A GPU's images are compiled already, and one that
    /// needs another's symbols cannot be loaded yet.
    pub fn compile(&self, device: &Device<D>, options: &str) -> Result<()> {
        let build = Build { options: options.into(), failure: None, is_object: true };
        self.images[self.index_of(device)?].build.lock().get_or_insert(build);
        Ok(())
    }

    /// Links and loads the device's image. Once that has succeeded, it does nothing.
    pub fn build(&self, device: &Device<D>, options: &str) -> Result<()> {
        let image = &self.images[self.index_of(device)?];
        let load = || {
            let modules = image.load(options);
            let failure = modules.as_ref().err().map(ToString::to_string);
            *image.build.lock() =
                Some(Build { options: options.into(), failure, is_object: false });
            modules
        };
        image.modules.get_or_try_init(load).map(drop)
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

    #[inline(always)]
    pub(crate) fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.images.iter().position(|image| std::ptr::eq(&*image.device, device));
        index.ok_or_else(|| {
            error!(InvalidDevice, "the program has no image for {}", device.info().name)
        })
    }
}

impl<D: Driver> Drop for Program<D> {
    fn drop(&mut self) {
        if self.images.iter().any(|image| image.modules.get().is_some()) {
            self.context.drain();
        }
    }
}
