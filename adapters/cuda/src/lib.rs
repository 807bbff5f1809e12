//! The CUDA back end: NVIDIA's driver API, loaded at run time.
//!
//! Each part of [`Driver`] has a file of its own. Where the driver does not do the obvious thing,
//! the workaround is in `quirks.rs`.

#![warn(missing_debug_implementations)]

#[macro_use]
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "bindgen derives no Debug for unions")]
pub mod sys;
mod api;
mod binary;
mod context;
#[doc(hidden)]
pub mod cupti;
mod device;
mod function;
mod graph;
mod image;
mod interop;
mod jit;
mod kernel;
mod memory;
#[doc(hidden)]
pub mod nvml;
mod placeholder;
mod quirks;
mod stream;
#[doc(hidden)]
pub mod targets;
mod virtual_memory;

use std::fmt;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use urtick_driver::bindless::ImageSupport;
use urtick_driver::sensors::Sensors;
use urtick_driver::vendor::Current;
use urtick_driver::{
    Address, Backend, DeviceInfo, Discovery, Driver, MemoryKind, Result, call, fetch,
};

use api::Api;
use context::Context;
use placeholder::Placeholder;
use sys::*;

#[cfg(feature = "export")]
urtick_ffi::export_adapter!(CudaDriver);

/// An NVIDIA GPU.
pub struct CudaDriver {
    api: &'static Api,
    device: CUdevice,
    info: DeviceInfo,
    /// Empty until a call needs the context, so that listing devices creates none.
    context: OnceCell<Arc<Context>>,
    placeholders: [Placeholder; 2],
    /// Empty until somebody asks, because it takes some forty queries.
    image_support: OnceCell<Box<ImageSupport>>,
}

impl fmt::Debug for CudaDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CudaDriver")
            .field("device", &self.device)
            .field("name", &self.info.name)
            .finish_non_exhaustive()
    }
}

impl CudaDriver {
    fn new(api: &'static Api, ordinal: i32) -> Result<Self> {
        // SAFETY: a `CUdevice` is a plain integer, and the driver only writes to it.
        let device = unsafe { fetch!(api, cuDeviceGet(ordinal)) }?;
        let info = device::describe(api, device)?;
        let placeholders = [MemoryKind::Device, MemoryKind::Host].map(Placeholder::new);
        Ok(Self {
            api,
            device,
            info,
            placeholders,
            context: OnceCell::new(),
            image_support: OnceCell::new(),
        })
    }

    /// The device's primary context, which the first call retains.
    #[inline]
    fn context(&self) -> Result<&Arc<Context>> {
        self.context.get_or_try_init(|| Context::retain(self.api, self.device))
    }

    /// Makes driver calls with the device's context current.
    #[inline]
    fn in_context<T>(&self, calls: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        self.context()?.with(calls)
    }
}

fn device_pointer(address: Address) -> CUdeviceptr {
    address.0 as CUdeviceptr
}

// SAFETY: CUDA's streams run their work in order, its events complete after all work before them,
// and its synchronize functions wait for what they name. `builtin.ptx` is `saxpy`, and `spin.ptx` is
// `urtick_spin`.
unsafe impl Driver for CudaDriver {
    const BACKEND: Backend = Backend::Cuda;

    fn discover() -> Result<Discovery<Self>> {
        let api = Api::load()?;
        let (major, minor) = api.version()?;
        // SAFETY: the driver only writes an `int`.
        let count = unsafe { fetch!(api, cuDeviceGetCount()) }?;
        let devices = (0..count).map(|ordinal| Self::new(api, ordinal)).collect::<Result<_>>()?;
        Ok(Discovery { version: format!("CUDA {major}.{minor}"), devices })
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn open(&self) -> Result<()> {
        self.context()?;
        Ok(())
    }

    fn sensors(&self) -> Option<Box<dyn Sensors>> {
        Some(Box::new(nvml::Nvml::of(&self.info)?))
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: `cuCtxSynchronize` takes no argument.
        self.in_context(|api| unsafe { call!(api, cuCtxSynchronize()) })
    }

    fn with_relaxed_capture<T>(&self, calls: impl FnOnce() -> T) -> T {
        let _relaxed = self.api.relax_capture();
        calls()
    }

    /// For callers of the deprecated name.
    fn unobtrusively<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.with_relaxed_capture(calls)
    }
}
