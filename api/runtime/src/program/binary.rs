//! A program's code for one device: its parts, and the modules that are loaded from them.

use std::sync::Arc;

use urtick_driver::{Driver, ErrorKind, Result, error};

use super::Build;
use crate::Device;
use crate::queue::observe::{CallKind, SlowCall};
use crate::sync::{Mutex, OnceCell, Rank};

/// A program's code for one device.
pub(crate) struct DeviceBinary<D: Driver> {
    /// Set once the program is built for the device.
    pub(super) modules: OnceCell<Vec<D::Module>>,
    pub device: Arc<Device<D>>,
    /// One binary; or several, to be linked; or none, if the module was adopted.
    pub(super) parts: Vec<Arc<[u8]>>,
    /// What linking several parts gave.
    linked: OnceCell<Vec<u8>>,
    pub(super) last_build: Mutex<Option<Build>>,
}

impl<D: Driver> DeviceBinary<D> {
    pub(super) fn new(device: &Arc<Device<D>>, parts: Vec<Arc<[u8]>>) -> Self {
        Self {
            modules: OnceCell::new(),
            device: Arc::clone(device),
            parts,
            linked: OnceCell::new(),
            last_build: Mutex::new(Rank::Leaf, None),
        }
    }

    pub fn is_built(&self) -> bool {
        self.modules.get().is_some()
    }

    pub(super) fn modules(&self) -> Result<&[D::Module]> {
        match self.modules.get() {
            Some(modules) => Ok(modules),
            None => {
                Err(error!(NotBuilt, "the program is not built for {}", self.device.info().name))
            }
        }
    }

    /// The first answer that `look_up` finds in any of the modules.
    pub fn find_in_modules<T>(
        &self,
        look_up: impl Fn(&D, &D::Module) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for module in self.modules()? {
            if let Some(found) = look_up(&self.device.driver, module)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Links and loads the parts, and adds the compiler's remarks to `remarks`.
    ///
    /// SYCL's GPU compilers link each binary by itself, and some drivers have no linker. So parts that
    /// cannot be linked, but that each load, are kept side by side.
    pub(super) fn load(&self, options: &str, remarks: &mut String) -> Result<Vec<D::Module>> {
        let driver = self.device.open()?;
        let _call = SlowCall::begin(&self.device, CallKind::Build);
        let parts: Vec<&[u8]> = self.parts.iter().map(Arc::as_ref).collect();
        let mut load_each = |binaries: &[&[u8]]| -> Result<Vec<D::Module>> {
            let load = |binary| driver.load_module_with_log(binary, options, remarks);
            binaries.iter().copied().map(load).collect()
        };
        if parts.len() == 1 {
            return load_each(&parts);
        }
        match self.linked.get_or_try_init(|| driver.link(&parts, options)) {
            Ok(linked) => load_each(&[linked]),
            Err(no_linker) if no_linker.kind() == ErrorKind::Unsupported => load_each(&parts),
            Err(link_error) => {
                let Ok(modules) = load_each(&parts) else { return Err(link_error) };
                *remarks += &format!("the parts are loaded side by side: {link_error}\n");
                Ok(modules)
            }
        }
    }

    /// The device's code as one binary, unless it is adopted or its parts are not linked.
    pub(super) fn as_one(&self) -> Option<&[u8]> {
        match &*self.parts {
            [only] => Some(only),
            _ => self.linked.get().map(Vec::as_slice),
        }
    }
}

impl<D: Driver> Drop for DeviceBinary<D> {
    fn drop(&mut self) {
        let _call = SlowCall::begin(&self.device, CallKind::TearDown);
        // Dropping the modules unloads them.
        self.modules = OnceCell::new();
    }
}
