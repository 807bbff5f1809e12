//! The HIP back end: AMD's HIP runtime, 6.0 or later, loaded at run time.
//!
//! Each part of [`Driver`] has a file of its own. Where HIP does not do the obvious thing, the
//! workaround is in `quirks/`.

#![warn(missing_debug_implementations)]
#![allow(non_upper_case_globals, reason = "HIP's constants are matched by their own names")]

#[macro_use]
#[doc(hidden)]
#[allow(missing_debug_implementations, reason = "bindgen derives no Debug for unions")]
pub mod sys;
mod activity;
mod api;
#[doc(hidden)]
pub mod binary;
mod context;
mod device;
mod graph;
mod hiprtc;
mod image;
mod interop;
mod kernel;
mod library;
mod memory;
mod quirks;
mod stream;
mod virtual_memory;

use std::ffi::c_int;
use std::fmt;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use urtick_driver::bindless::ImageSupport;
use urtick_driver::vendor::Current;
use urtick_driver::{Backend, DeviceInfo, Discovery, Driver, Result, ask, call};

use api::{Api, Version};
use context::Context;
use sys::*;

#[cfg(feature = "export")]
urtick_ffi::export_adapter!(HipDriver);

/// An AMD GPU.
pub struct HipDriver {
    context: Arc<Context>,
    info: DeviceInfo,
    /// Empty until somebody asks for it.
    image_support: OnceCell<Box<ImageSupport>>,
    version: Version,
    /// Set once [`quirks::set_device_up`] has run.
    is_set_up: OnceCell<()>,
}

impl fmt::Debug for HipDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HipDriver")
            .field("ordinal", &self.ordinal())
            .field("name", &self.info.name)
            .finish_non_exhaustive()
    }
}

impl HipDriver {
    fn api(&self) -> &'static Api {
        self.context.api
    }

    /// The device's number, which is also its `hipDevice_t`.
    fn ordinal(&self) -> c_int {
        self.context.ordinal
    }

    /// Makes HIP calls with the device current.
    #[inline]
    fn in_context<T>(&self, calls: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        self.context.with(calls)
    }
}

// SAFETY: HIP's streams run their work in order, its events complete after all work before them, and
// its synchronize functions wait for what they name. `builtin.hip` is `saxpy`.
unsafe impl Driver for HipDriver {
    const BACKEND: Backend = Backend::Hip;
    /// For readers of the deprecated name.
    const TIDIES_LATE: bool = quirks::HAS_EXIT_RACE;

    fn discover() -> Result<Discovery<Self>> {
        let api = Api::load()?;
        let version = api.version()?;
        let mut count = 0;
        // SAFETY: HIP only writes an `int`.
        let _has_devices = unsafe { ask!(api, hipErrorNoDevice, hipGetDeviceCount(&mut count)) }?;

        let mut devices = Vec::new();
        for ordinal in 0..count {
            let info = device::describe(api, version, ordinal)?;
            let context = Arc::new(Context { api, ordinal });
            devices.push(Self {
                context,
                info,
                version,
                image_support: OnceCell::new(),
                is_set_up: OnceCell::new(),
            });
        }
        Ok(Discovery { version: format!("HIP {version}"), devices })
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// HIP has no context to create, but sets a device up when it gets its first stream.
    fn open(&self) -> Result<()> {
        self.is_set_up.get_or_try_init(|| quirks::set_device_up(self))?;
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: `hipDeviceSynchronize` takes no argument.
        self.in_context(|api| unsafe { call!(api, hipDeviceSynchronize()) })
    }

    fn has_exit_race(&self) -> bool {
        quirks::HAS_EXIT_RACE
    }

    fn with_relaxed_capture<T>(&self, calls: impl FnOnce() -> T) -> T {
        let _relaxed = self.api().relax_capture();
        calls()
    }

    /// For callers of the deprecated name.
    fn unobtrusively<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.with_relaxed_capture(calls)
    }
}
