//! Loads `libcuda.so.1`, and turns its result codes into errors.

use std::ffi::*;

use once_cell::sync::OnceCell;
use urtick_driver::vendor::libloading::Library;
use urtick_driver::{Error, ErrorKind, Result, call, error};

use crate::sys::*;

const LIBRARY: &str = "libcuda.so.1";

cuda_functions!(urtick_driver::functions);

impl Api {
    /// Loads and initialises the driver. It is never unloaded.
    pub fn load() -> Result<&'static Self> {
        static API: OnceCell<Api> = OnceCell::new();
        let api = API.get_or_try_init(|| {
            // SAFETY: a library of this name is the CUDA driver, whose initialisers are harmless.
            let library = unsafe { Library::new(LIBRARY) }
                .map_err(|cause| error!(Unavailable, "no NVIDIA driver: {cause}"))?;
            // SAFETY: as above.
            unsafe { Self::resolve(library) }.map_err(|cause| {
                error!(Unavailable, "the NVIDIA driver is older than CUDA 11.4: {cause}")
            })
        })?;
        // SAFETY: this takes no pointer, and may be called any number of times.
        let initialised = unsafe { call!(api, cuInit(0)) };
        let unusable = |cause: Error| cause.explain(ErrorKind::Unavailable, "no usable NVIDIA GPU");
        initialised.map(|()| api).map_err(unusable)
    }

    #[cold]
    pub fn error(&self, function: &str, code: CUresult) -> Error {
        let [name, meaning] = [self.cuGetErrorName, self.cuGetErrorString].map(|describe| {
            let mut text = std::ptr::null();
            // SAFETY: on success the driver gives a static C string.
            unsafe {
                let known = describe(code, &mut text) == CUDA_SUCCESS && !text.is_null();
                if known { CStr::from_ptr(text).to_string_lossy() } else { "unknown".into() }
            }
        });
        let message = format!("{function} failed with {name} ({code}): {meaning}");
        Error::new(kind(code), message).with_native(code as i32)
    }
}

fn kind(code: CUresult) -> ErrorKind {
    match code {
        CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_INVALID_CLUSTER_SIZE => ErrorKind::InvalidValue,
        CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfDeviceMemory,
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES | CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => {
            ErrorKind::OutOfResources
        }
        CUDA_ERROR_NOT_SUPPORTED => ErrorKind::Unsupported,
        // After any of these, every call in the context fails the same way.
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_DEINITIALIZED => ErrorKind::DeviceLost,
        _ => ErrorKind::Driver,
    }
}
