//! Programs: a compiler's binaries, and the modules that are built from them.

mod binary;

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, CString};
use std::fmt;
use std::sync::Arc;

use urtick_driver::{Address, Driver, ErrorKind, Native, Result, ensure, error};

use crate::device::drop_when_idle;
use crate::queue::observe::{CallKind, SlowCall};
use crate::{Context, Device, GroupLimits};
pub(crate) use binary::DeviceBinary;

/// How the build for a device went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Build {
    /// The options that the build was given.
    pub options: String,
    /// Why the build failed, with the driver's log.
    pub failure: Option<String>,
    /// Whether the binary was only compiled, to be linked later.
    pub is_object: bool,
    /// The remarks on a build that has succeeded, such as the compiler's warnings.
    pub remarks: String,
}

impl Build {
    fn new(options: &str) -> Self {
        Self { options: options.into(), failure: None, is_object: false, remarks: String::new() }
    }
}

/// Kernels, as a binary for each of some devices of a context.
///
/// Dropping it waits for the work on the context's devices.
pub struct Program<D: Driver> {
    context: Arc<Context<D>>,
    binaries: Vec<DeviceBinary<D>>,
    limits: HashMap<CString, GroupLimits>,
    /// The symbol of each global variable that the application knows by another name. The parts of
    /// a linked program may each have a symbol of their own for one name.
    symbols: HashMap<CString, BTreeSet<CString>>,
}

impl<D: Driver> Program<D> {
    /// Checks and copies a binary for each device. Nothing is loaded until [`build`](Self::build).
    pub fn new(context: &Arc<Context<D>>, binaries: &[(&Arc<Device<D>>, &[u8])]) -> Result<Self> {
        ensure!(
            !binaries.is_empty(),
            InvalidSize,
            "a program needs a binary for at least one device"
        );
        let mut program = Self::empty(context);
        for &(device, bytes) in binaries {
            context.index_of(device)?;
            let _call = SlowCall::begin(device, CallKind::Build);
            device.driver.check_binary(bytes)?;
            program.binaries.push(DeviceBinary::new(device, vec![bytes.into()]));
        }
        Ok(program)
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
        let mut combined = Self::empty(context);
        for device in devices {
            let mut all_parts = Vec::new();
            for program in programs {
                context.check_same(&program.context, "a program")?;
                let parts = &program.binary_for(device)?.parts;
                ensure!(!parts.is_empty(), InvalidValue, "a native module has no binary to link");
                all_parts.extend_from_slice(parts);
            }
            combined.binaries.push(DeviceBinary::new(device, all_parts));
        }
        for program in programs {
            combined.limits.extend(program.limits.clone());
            for (name, symbols) in &program.symbols {
                combined.symbols.entry(name.clone()).or_default().extend(symbols.clone());
            }
        }
        Ok(combined)
    }

    /// A program, already built, for one of the vendor's own modules.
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
        // SAFETY: the caller promises that `native` is the device's module, and lives for long enough.
        let module = unsafe { device.open()?.adopt_module(native, owned) }?;
        let binary = DeviceBinary::new(device, Vec::new());
        binary.modules.get_or_init(|| vec![module]);
        *binary.last_build.lock() = Some(Build::new(""));

        let mut program = Self::empty(context);
        program.binaries.push(binary);
        Ok(program)
    }

    fn empty(context: &Arc<Context<D>>) -> Self {
        Self {
            context: Arc::clone(context),
            binaries: Vec::new(),
            limits: HashMap::new(),
            symbols: HashMap::new(),
        }
    }

    /// The vendor's handle for the program's module on a device.
    pub fn native(&self, device: &Device<D>) -> Result<usize> {
        match self.binary_for(device)?.modules()? {
            [module] => device.driver.native(Native::Module(module)),
            _ => Err(error!(Unsupported, "the program is several modules side by side")),
        }
    }

    /// Says which symbol [`global`](Self::global) is to look for under a name.
    pub fn name_global(&mut self, name: &CStr, symbol: &CStr) {
        self.symbols.insert(name.into(), BTreeSet::from([symbol.into()]));
    }

    /// The address and size of a global variable on a device, valid for as long as the program.
    pub fn global(&self, device: &Device<D>, name: &CStr) -> Result<(Address, usize)> {
        let found = self.find_global(&device.driver, self.binary_for(device)?.modules()?, name)?;
        found.ok_or_else(|| error!(InvalidValue, "the program has no global variable {name:?}"))
    }

    /// The definition of a global variable among `modules`. Several are an error, because a write
    /// would reach only one of them.
    fn find_global(
        &self,
        driver: &D,
        modules: &[D::Module],
        name: &CStr,
    ) -> Result<Option<(Address, usize)>> {
        let symbols = match self.symbols.get(name) {
            Some(symbols) => symbols.iter().map(CString::as_c_str).collect(),
            None => vec![name],
        };
        let mut definitions = Vec::new();
        for module in modules {
            for symbol in &symbols {
                definitions.extend(driver.global(module, symbol)?);
            }
        }
        let count = definitions.len();
        let symbol = symbols[0];
        ensure!(
            count <= 1,
            InvalidValue,
            "{count} of the linked programs define the global variable {symbol:?}: only one may"
        );
        Ok(definitions.pop())
    }

    /// What the source of the named kernel says of its work-groups, for the caller to fill in.
    pub fn limits_mut(&mut self, kernel: &CStr) -> &mut GroupLimits {
        self.limits.entry(kernel.into()).or_default()
    }

    /// The devices that the program has a binary for.
    pub fn devices(&self) -> impl Iterator<Item = &Arc<Device<D>>> {
        self.binaries.iter().map(|binary| &binary.device)
    }

    /// The binary for each of the program's [`devices`](Self::devices). There is none if the program
    /// was adopted, or consists of several that are not linked.
    pub fn images(&self) -> Option<Vec<&[u8]>> {
        self.binaries.iter().map(DeviceBinary::as_one).collect()
    }

    /// Marks the device's binary as ready to link. A GPU's binaries are compiled already, and one that
    /// needs another's symbols cannot be loaded yet.
    pub fn compile(&self, device: &Device<D>, options: &str) -> Result<()> {
        let build = Build { is_object: true, ..Build::new(options) };
        self.binary_for(device)?.last_build.lock().get_or_insert(build);
        Ok(())
    }

    /// Links and loads the device's binary. Once that has succeeded, this does nothing.
    pub fn build(&self, device: &Device<D>, options: &str) -> Result<()> {
        let binary = self.binary_for(device)?;
        binary.modules.get_or_try_init(|| {
            let mut build = Build::new(options);
            let modules = self.load(binary, &mut build);
            build.failure = modules.as_ref().err().map(ToString::to_string);
            *binary.last_build.lock() = Some(build);
            modules
        })?;
        Ok(())
    }

    /// Loads a device's binary, and fails if its parts define one of the named variables twice.
    fn load(&self, binary: &DeviceBinary<D>, build: &mut Build) -> Result<Vec<D::Module>> {
        let modules = binary.load(&build.options, &mut build.remarks)?;
        if binary.parts.len() > 1 {
            for name in self.symbols.keys() {
                self.find_global(&binary.device.driver, &modules, name)
                    .map_err(|cause| cause.explain(ErrorKind::BuildFailed, "cannot link"))?;
            }
        }
        Ok(modules)
    }

    /// How the last build for the device went, if there was one.
    pub fn last_build(&self, device: &Device<D>) -> Result<Option<Build>> {
        Ok(self.binary_for(device)?.last_build.lock().clone())
    }

    pub(crate) fn context(&self) -> &Context<D> {
        &self.context
    }

    pub(crate) fn limits(&self, kernel: &CStr) -> GroupLimits {
        self.limits.get(kernel).copied().unwrap_or_default()
    }

    pub(crate) fn binaries(&self) -> &[DeviceBinary<D>] {
        &self.binaries
    }

    /// The index of a device's binary among the program's.
    pub(crate) fn index_of(&self, device: &Device<D>) -> Result<usize> {
        let index = self.binaries.iter().position(|binary| std::ptr::eq(&*binary.device, device));
        index.ok_or_else(|| {
            error!(InvalidDevice, "the program has no binary for {}", device.info().name)
        })
    }

    fn binary_for(&self, device: &Device<D>) -> Result<&DeviceBinary<D>> {
        Ok(&self.binaries[self.index_of(device)?])
    }
}

impl<D: Driver> Drop for Program<D> {
    fn drop(&mut self) {
        if self.binaries.iter().any(DeviceBinary::is_built) {
            drop_when_idle(self.context.devices(), std::mem::take(&mut self.binaries));
        }
    }
}

impl<D: Driver> fmt::Debug for Program<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices: Vec<_> = self.devices().collect();
        f.debug_struct("Program").field("devices", &devices).finish_non_exhaustive()
    }
}
