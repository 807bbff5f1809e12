//! Loads `libamdhip64`, and turns its result codes into errors.

use std::ffi::*;
use std::fmt;

use once_cell::sync::OnceCell;
use urtick_driver::vendor::libloading::Library;
use urtick_driver::vendor::{RelaxedCapture, error_text};
use urtick_driver::{Address, Error, ErrorKind, Result, call, ensure, error, fetch};

use crate::library;
use crate::sys::*;

hip_functions!(urtick_driver::functions);

/// A version of HIP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    pub(crate) const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// Splits what `hipRuntimeGetVersion` gives: major × 10⁷ + minor × 10⁵ + a build number.
    fn from_number(number: c_int) -> Self {
        let number = number as u32;
        Self { major: number / 10_000_000, minor: number / 100_000 % 100 }
    }

    /// The version of a library that may be too old for the bindings, or 0.0 if it does not tell.
    fn of_library(library: &Library) -> Self {
        type GetVersion = unsafe extern "C" fn(*mut c_int) -> u32;
        let mut number = 0;
        // SAFETY: `hipRuntimeGetVersion` has this type in every release, and only writes an `int`.
        unsafe {
            if let Ok(get_version) = library.get::<GetVersion>(b"hipRuntimeGetVersion") {
                get_version(&mut number);
            }
        }
        Self::from_number(number)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl Api {
    /// Loads and initialises HIP, which is then never unloaded.
    pub(crate) fn load() -> Result<&'static Self> {
        static API: OnceCell<Api> = OnceCell::new();
        let api = API.get_or_try_init(Self::open)?;
        // SAFETY: `hipInit` takes no pointer, and may be called any number of times.
        unsafe { call!(api, hipInit(0)) }
            .map_err(|cause| cause.explain(ErrorKind::Unavailable, "no usable AMD GPU"))?;
        Ok(api)
    }

    fn open() -> Result<Self> {
        // HIP 5 is looked for only to tell the user that it is too old.
        let library = library::open("libamdhip64", &[7, 6, 5])?;
        let version = Version::of_library(&library);
        ensure!(
            version.major >= 6,
            Unavailable,
            "HIP {version} is installed, and urtick needs 6.0 or later"
        );
        // SAFETY: the library is HIP 6 or 7, whose functions have the bindings' types.
        unsafe { Self::resolve(library) }
            .map_err(|cause| error!(Unavailable, "HIP {version} lacks a function: {cause}"))
    }

    pub(crate) fn version(&self) -> Result<Version> {
        // SAFETY: HIP only writes an `int`.
        let number = unsafe { fetch!(self, hipRuntimeGetVersion()) }?;
        Ok(Version::from_number(number))
    }

    /// Puts the calling thread in relaxed capture mode, unless HIP lacks the function or refuses.
    pub(crate) fn relax_capture(&self) -> Option<RelaxedCapture> {
        let exchange_mode = self.hipThreadExchangeStreamCaptureMode?;
        // SAFETY: the function only exchanges the mode, and HIP is never unloaded.
        unsafe { RelaxedCapture::enter(exchange_mode, hipStreamCaptureModeRelaxed) }
    }

    /// The address of a function that HIP exports, but its headers do not declare.
    pub(crate) fn symbol(&self, name: &CStr) -> Result<Address> {
        // SAFETY: the symbol is taken only as an address.
        let symbol = unsafe { self._library.get::<*const c_void>(name.to_bytes_with_nul()) }
            .map_err(|_| error!(Unsupported, "this HIP has no {}", name.to_string_lossy()))?;
        Ok(Address::of(*symbol))
    }

    /// The error for a result code of `function`, under HIP's own name for the code.
    #[cold]
    pub(crate) fn error(&self, function: &str, code: hipError_t) -> Error {
        // SAFETY: `hipDrvGetErrorName` takes any code, and on success gives a static C string.
        let name = unsafe { error_text(self.hipDrvGetErrorName, code) };
        let message = format!("{function} failed with {name} ({code})");
        Error::new(error_kind(code), message).with_native(code as i32)
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

fn error_kind(code: hipError_t) -> ErrorKind {
    match code {
        // A launch of 2^32 work-items or more gets `hipErrorInvalidConfiguration`.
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
