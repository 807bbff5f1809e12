//! Loads `libamdhip64`, and turns its result codes into errors.

use std::ffi::*;

use once_cell::sync::OnceCell;
use urtick_driver::vendor::libloading::Library;
use urtick_driver::vendor::libloading::os::unix;
use urtick_driver::{Error, ErrorKind, Result, call, ensure, error, fetch};

use crate::sys::*;

hip_functions!(urtick_driver::functions);

/// Opens one of ROCm's libraries. A copy that is in the process already comes first, so that the
/// application and the adapter share one runtime. Then each version in turn is looked for on the
/// library path and in ROCm's usual place.
pub(crate) fn open(stem: &str, majors: &[u32]) -> Result<Library> {
    let loaded = majors.iter().map(|major| ("", major, libc::RTLD_NOLOAD));
    let stored = majors.iter().flat_map(|major| ["", "/opt/rocm/lib/"].map(|it| (it, major, 0)));
    let mut causes = Vec::new();
    for (folder, major, flags) in loaded.chain(stored) {
        let name = format!("{folder}{stem}.so.{major}");
        // SAFETY: a library of this name is ROCm's, whose initialisers are harmless.
        match unsafe { unix::Library::open(Some(name), libc::RTLD_LAZY | flags) } {
            Ok(library) => return Ok(library.into()),
            Err(cause) if flags == 0 => causes.push(cause.to_string()),
            Err(_) => {}
        }
    }
    // A library that is there but does not load is the more telling.
    let is_absence = |cause: &str| cause.contains(stem) && cause.contains("No such file");
    let telling = causes.iter().find(|cause| !is_absence(cause)).or(causes.first());
    Err(error!(Unavailable, "no ROCm: {}", telling.map_or("", |it| it)))
}

/// The major and minor version in the answer of `hipRuntimeGetVersion`.
fn split(version: c_int) -> (u32, u32) {
    (version as u32 / 10_000_000, version as u32 / 100_000 % 100)
}

impl Api {
    /// Loads and initialises HIP. It is never unloaded.
    pub(crate) fn load() -> Result<&'static Self> {
        static API: OnceCell<Api> = OnceCell::new();
        let api = API.get_or_try_init(|| {
            // HIP 5 is looked for only to say that it is too old.
            let library = open("libamdhip64", &[7, 6, 5])?;
            let mut version = 0;
            // SAFETY: every release has this function, with this type.
            unsafe {
                let ask =
                    library.get::<unsafe extern "C" fn(*mut c_int) -> u32>(b"hipRuntimeGetVersion");
                let _ = ask.map(|ask| ask(&mut version));
            }
            let (major, minor) = split(version);
            ensure!(
                major >= 6,
                Unavailable,
                "HIP {major}.{minor} is installed, and urtick needs 6.0 or later"
            );
            // SAFETY: it is HIP, of a version with the bindings' types.
            unsafe { Self::resolve(library) }.map_err(|cause| {
                error!(Unavailable, "HIP {major}.{minor} lacks a function: {cause}")
            })
        })?;
        // SAFETY: this takes no pointer, and may be called any number of times.
        let initialised = unsafe { call!(api, hipInit(0)) };
        let unusable = |cause: Error| cause.explain(ErrorKind::Unavailable, "no usable AMD GPU");
        initialised.map(|()| api).map_err(unusable)
    }

    pub(crate) fn version(&self) -> Result<(u32, u32)> {
        // SAFETY: the answer is an `int`.
        unsafe { fetch!(self, hipRuntimeGetVersion()) }.map(split)
    }

    /// Makes calls that may be answered with an error. From 7.0 the thread's last error stays set,
    /// and the application would find it.
    pub(crate) fn probe<T>(&self, calls: impl FnOnce() -> T) -> T {
        // SAFETY: neither takes an argument.
        unsafe {
            let had_error = (self.hipPeekAtLastError)() != hipSuccess;
            let answer = calls();
            if !had_error {
                (self.hipGetLastError)();
            }
            answer
        }
    }

    #[cold]
    pub(crate) fn error(&self, function: &str, code: hipError_t) -> Error {
        let mut text = std::ptr::null();
        // SAFETY: on success HIP gives a static C string.
        let name = unsafe {
            let known = (self.hipDrvGetErrorName)(code, &mut text) == hipSuccess && !text.is_null();
            if known { CStr::from_ptr(text) } else { c"an unknown error" }.to_string_lossy()
        };
        let message = format!("{function} failed with {name} ({code})");
        Error::new(kind(code), message).with_native(code as i32)
    }
}

#[allow(non_upper_case_globals)]
fn kind(code: hipError_t) -> ErrorKind {
    match code {
        // The second is for a range of 2^32 work-items or more.
        hipErrorInvalidValue | hipErrorInvalidConfiguration => ErrorKind::InvalidValue,
        hipErrorOutOfMemory => ErrorKind::OutOfDeviceMemory,
        hipErrorLaunchOutOfResources | hipErrorCooperativeLaunchTooLarge => {
            ErrorKind::OutOfResources
        }
        hipErrorNotSupported => ErrorKind::Unsupported,
        hipErrorLaunchFailure
        | hipErrorIllegalAddress
        | hipErrorAssert
        | hipErrorECCNotCorrectable
        | hipErrorDeinitialized => ErrorKind::DeviceLost,
        _ => ErrorKind::Driver,
    }
}
