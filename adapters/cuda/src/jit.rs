//! Loading and linking binaries, for which the driver may have to compile PTX.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use urtick_driver::binary::terminated_copy;
use urtick_driver::vendor::as_build_failure;
use urtick_driver::{Error, Result, call, error, fetch};

use crate::api::Api;
use crate::binary::{self, Format};
use crate::sys::*;

const LOG_BYTES: usize = 16 << 10;

/// Checks a binary, and loads it into the current context. The compiler's remarks are added to `log`.
pub(crate) fn load(
    api: &Api,
    binary: &[u8],
    build_options: &str,
    log: &mut String,
) -> Result<CUmodule> {
    binary::check(binary)?;
    let copy = terminated_copy(binary);
    let mut options = JitOptions::new(build_options)?;
    let names = options.names.as_mut_ptr();
    let values = options.values.as_mut_ptr();
    // SAFETY: the sizes inside the binary are checked, and the copy ends PTX with a zero. There are
    // `count` names and values, and the logs that they point to outlive the call.
    let module = unsafe {
        fetch!(api, cuModuleLoadDataEx(copy.as_ptr().cast(), options.count(), names, values))
    };
    let module = module.map_err(|cause| options.explain(cause, "cannot load the binary"))?;
    for line in String::from_utf8_lossy(binary::until_nul(&options.remarks)).lines() {
        log.extend([line, "\n"]);
    }
    Ok(module)
}

/// Checks binaries, and links them into a cubin for the current context's GPU.
pub(crate) fn link(api: &Api, binaries: &[&[u8]], build_options: &str) -> Result<Vec<u8>> {
    for binary in binaries {
        binary::check(binary)?;
    }
    let mut options = JitOptions::new(build_options)?;
    // SAFETY: every binary has passed `binary::check`.
    let cubin = unsafe { link_checked(api, binaries, &mut options) };
    cubin.map_err(|cause| options.explain(cause, "cannot link the binaries"))
}

/// # Safety
/// Every binary has passed [`binary::check`].
unsafe fn link_checked(api: &Api, binaries: &[&[u8]], options: &mut JitOptions) -> Result<Vec<u8>> {
    let linker = Linker::new(api, options)?;
    for binary in binaries {
        // SAFETY: the caller promises that the binary has passed `binary::check`.
        unsafe { linker.add(binary) }?;
    }
    linker.complete()
}

/// A `CUlinkState`, which is destroyed when dropped. The lifetime also covers the [`JitOptions`],
/// whose logs the driver writes to for as long as the linker lives.
struct Linker<'a> {
    api: &'a Api,
    raw: CUlinkState,
}

impl<'a> Linker<'a> {
    fn new(api: &'a Api, options: &'a mut JitOptions) -> Result<Self> {
        let names = options.names.as_mut_ptr();
        let values = options.values.as_mut_ptr();
        let mut raw = null_mut();
        // SAFETY: there are `count` names and values, which stay borrowed while the linker lives.
        unsafe { call!(api, cuLinkCreate_v2(options.count(), names, values, &mut raw)) }?;
        Ok(Self { api, raw })
    }

    /// # Safety
    /// The binary has passed [`binary::check`].
    unsafe fn add(&self, binary: &[u8]) -> Result<()> {
        let kind = match Format::of(binary) {
            Format::FatBinary => CU_JIT_INPUT_FATBINARY,
            Format::Cubin => CU_JIT_INPUT_CUBIN,
            Format::Ptx => CU_JIT_INPUT_PTX,
        };
        // The size of PTX includes the zero that ends it.
        let size = if kind == CU_JIT_INPUT_PTX { binary.len() + 1 } else { binary.len() };
        let mut copy = terminated_copy(binary);
        let data = copy.as_mut_ptr().cast();
        let name = c"binary".as_ptr();
        // SAFETY: the caller has checked the sizes inside the binary, the copy has `size` bytes, and
        // no options are passed.
        unsafe {
            call!(
                self.api,
                cuLinkAddData_v2(self.raw, kind, data, size, name, 0, null_mut(), null_mut())
            )
        }
    }

    fn complete(self) -> Result<Vec<u8>> {
        let mut cubin = null_mut();
        let mut size = 0;
        // SAFETY: the linker is live, and both outputs are valid places to write to.
        unsafe { call!(self.api, cuLinkComplete(self.raw, &mut cubin, &mut size)) }?;
        // SAFETY: the cubin has `size` bytes until the linker is destroyed, which is after the copy.
        Ok(unsafe { std::slice::from_raw_parts(cubin.cast::<u8>(), size) }.to_vec())
    }
}

impl Drop for Linker<'_> {
    fn drop(&mut self) {
        // SAFETY: the linker is live, and is not used again.
        unsafe { (self.api.cuLinkDestroy)(self.raw) };
    }
}

/// Options for the driver's compiler, as the two parallel arrays that it takes.
struct JitOptions {
    names: Vec<CUjit_option>,
    /// A pointer or an integer for each name.
    values: Vec<*mut c_void>,
    /// Where the driver writes its errors, through a pointer in `values`.
    errors: Vec<u8>,
    /// Where the driver writes its warnings and other remarks, through a pointer in `values`.
    remarks: Vec<u8>,
}

impl JitOptions {
    /// The options for those of `urProgramBuild`.
    fn new(build_options: &str) -> Result<Self> {
        let mut options = Self {
            names: Vec::new(),
            values: Vec::new(),
            errors: vec![0; LOG_BYTES],
            remarks: vec![0; LOG_BYTES],
        };
        let errors = options.errors.as_mut_ptr().cast();
        options.push(CU_JIT_ERROR_LOG_BUFFER, errors);
        options.push(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, without_provenance_mut(LOG_BYTES));
        let remarks = options.remarks.as_mut_ptr().cast();
        options.push(CU_JIT_INFO_LOG_BUFFER, remarks);
        options.push(CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, without_provenance_mut(LOG_BYTES));
        if let Some(registers) = max_registers(build_options)? {
            options.push(CU_JIT_MAX_REGISTERS, without_provenance_mut(registers));
        }
        Ok(options)
    }

    fn push(&mut self, name: CUjit_option, value: *mut c_void) {
        self.names.push(name);
        self.values.push(value);
    }

    fn count(&self) -> u32 {
        self.names.len() as u32
    }

    /// Begins a failure's message with the compiler's log, or with `fallback` if the log is empty.
    fn explain(&self, cause: Error, fallback: &str) -> Error {
        let log = String::from_utf8_lossy(binary::until_nul(&self.errors));
        let meaning = if log.is_empty() { fallback } else { log.trim_end() };
        as_build_failure(cause, meaning)
    }
}

/// Reads `maxrregcount`, the one build option that applies when the driver compiles PTX. SYCL also
/// passes options that are meant for its own compiler. The value ends with its digits, because a
/// quote or a comma may follow it.
fn max_registers(build_options: &str) -> Result<Option<usize>> {
    let Some((_, rest)) = build_options.split_once("maxrregcount=") else { return Ok(None) };
    let value = rest.split_whitespace().next().unwrap_or_default();
    let digits = value.split(|character: char| !character.is_ascii_digit()).next();
    match digits.unwrap_or_default().parse() {
        Ok(registers) => Ok(Some(registers)),
        Err(_) => Err(error!(BuildFailed, "maxrregcount must be a number, and is {value:?}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_register_limit_is_read_from_among_other_options() {
        assert_eq!(max_registers("-O2 --maxrregcount=32 -g").unwrap(), Some(32));
        assert_eq!(max_registers("'--maxrregcount=32,-O2'").unwrap(), Some(32));
        assert_eq!(max_registers("-cl-std=CL2.0").unwrap(), None);
        assert!(max_registers("--maxrregcount=many").is_err());
    }
}
