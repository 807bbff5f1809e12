//! Loads `libcuda.so.1`, and turns its result codes into errors.

use std::ffi::*;
use std::fmt;

use once_cell::sync::OnceCell;
use urtick_driver::vendor::libloading::Library;
use urtick_driver::vendor::{RelaxedCapture, error_text};
use urtick_driver::{Error, ErrorKind, Result, call, error, fetch};

use crate::sys::*;

const LIBRARY: &str = "libcuda.so.1";

cuda_functions!(urtick_driver::functions);

impl Api {
    /// Loads and initialises the driver, which is then never unloaded.
    pub(crate) fn load() -> Result<&'static Self> {
        static API: OnceCell<Api> = OnceCell::new();
        let api = API.get_or_try_init(Self::open)?;
        // SAFETY: `cuInit` takes no pointer, and may be called any number of times.
        unsafe { call!(api, cuInit(0)) }
            .map_err(|cause| cause.explain(ErrorKind::Unavailable, "no usable NVIDIA GPU"))?;
        Ok(api)
    }

    fn open() -> Result<Self> {
        // SAFETY: `libcuda.so.1` is the CUDA driver, whose initialisers are harmless.
        let library = unsafe { Library::new(LIBRARY) }
            .map_err(|cause| error!(Unavailable, "no NVIDIA driver: {cause}"))?;
        // SAFETY: the bindings were generated for the CUDA driver, which this library is.
        unsafe { Self::resolve(library) }.map_err(|cause| {
            error!(Unavailable, "the NVIDIA driver is older than CUDA 11.4: {cause}")
        })
    }

    /// The major and minor version of CUDA that the driver is for.
    pub(crate) fn version(&self) -> Result<(u32, u32)> {
        // SAFETY: the driver only writes an `int`.
        let number = unsafe { fetch!(self, cuDriverGetVersion()) }? as u32;
        Ok((number / 1000, number % 1000 / 10))
    }

    /// Puts the calling thread in relaxed capture mode, unless the driver refuses.
    pub(crate) fn relax_capture(&self) -> Option<RelaxedCapture> {
        let exchange_mode = self.cuThreadExchangeStreamCaptureMode;
        // SAFETY: the function only exchanges the mode, and the driver is never unloaded.
        unsafe { RelaxedCapture::enter(exchange_mode, CU_STREAM_CAPTURE_MODE_RELAXED) }
    }

    /// The error for a result code of `function`, in the driver's own words.
    #[cold]
    pub(crate) fn error(&self, function: &str, code: CUresult) -> Error {
        // SAFETY: on success `cuGetErrorName` gives a static C string.
        let name = unsafe { error_text(self.cuGetErrorName, code) };
        // SAFETY: on success `cuGetErrorString` gives a static C string.
        let meaning = unsafe { error_text(self.cuGetErrorString, code) };
        let message = format!("{function} failed with {name} ({code}): {meaning}");
        Error::new(error_kind(code), message).with_native(code as i32)
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

fn error_kind(code: CUresult) -> ErrorKind {
    match code {
        CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_INVALID_CLUSTER_SIZE => ErrorKind::InvalidValue,
        CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfDeviceMemory,
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES | CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => {
            ErrorKind::OutOfResources
        }
        CUDA_ERROR_NOT_SUPPORTED => ErrorKind::Unsupported,
        // These errors are sticky: every later call in the context fails with the same code.
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_LAUNCH_TIMEOUT
        | CUDA_ERROR_ASSERT
        | CUDA_ERROR_HARDWARE_STACK_ERROR
        | CUDA_ERROR_ILLEGAL_INSTRUCTION
        | CUDA_ERROR_MISALIGNED_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED
        | CUDA_ERROR_CONTAINED
        | CUDA_ERROR_TENSOR_MEMORY_LEAK
        | CUDA_ERROR_MPS_CLIENT_TERMINATED
        | CUDA_ERROR_EXTERNAL_DEVICE
        | CUDA_ERROR_ECC_UNCORRECTABLE
        | CUDA_ERROR_DEINITIALIZED => ErrorKind::DeviceLost,
        _ => ErrorKind::Driver,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The codes are those of which CUDA 12.9's `cuda.h` says that the process must be relaunched.
    #[test]
    fn every_error_that_ends_the_context_loses_the_device() {
        for code in [226, 700, 702, 714, 715, 716, 717, 718, 719, 721, 810, 911] {
            assert_eq!(error_kind(code), ErrorKind::DeviceLost, "{code}");
        }
    }
}
