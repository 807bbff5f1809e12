//! Compiling the built-in kernel. AMD's GPUs have no portable format like PTX, so ROCm's run-time
//! compiler makes a code object for the device at hand.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr::null;

use urtick_driver::{Error, ErrorKind, Result, call, ensure, error, fetch};

use crate::library;

const SOURCE: &str = concat!(include_str!("builtin.hip"), "\0");

/// A `hiprtcProgram`.
type Program = *mut c_void;
/// An array of C strings.
type Strings = *const *const c_char;

urtick_driver::functions! {
    required {
        hiprtcCreateProgram(
            program: *mut Program,
            source: *const c_char,
            name: *const c_char,
            header_count: c_int,
            headers: Strings,
            header_names: Strings
        );
        hiprtcCompileProgram(program: Program, option_count: c_int, options: Strings);
        hiprtcGetCodeSize(program: Program, size: *mut usize);
        hiprtcGetCode(program: Program, code: *mut u8);
        hiprtcDestroyProgram(program: *mut Program);
    }
    optional {}
}

/// A code object with the built-in kernel for one architecture, from the hiprtc of a major version
/// of HIP.
pub(crate) fn compile_builtin(major: u32, architecture: &str) -> Result<Vec<u8>> {
    // SAFETY: the library is hiprtc, whose header gives the functions these types.
    let api = unsafe { Api::resolve(library::open("libhiprtc", &[major])?) }
        .map_err(|cause| error!(Unsupported, "hiprtc lacks a function: {cause}"))?;
    // The compiler has exit handlers of its own, so it is never unloaded.
    let api = ManuallyDrop::new(api);

    let option = CString::new(format!("--offload-arch={architecture}")).unwrap_or_default();
    api.compile(&option).map_err(|cause| {
        cause.explain(ErrorKind::BuildFailed, &format!("hiprtc cannot compile for {architecture}"))
    })
}

impl Api {
    /// Compiles [`SOURCE`] with one option.
    fn compile(&self, option: &CStr) -> Result<Vec<u8>> {
        let source = SOURCE.as_ptr().cast();
        let name = c"builtin.hip".as_ptr();
        // SAFETY: the source and its name are C strings, and no headers are passed.
        let mut program =
            unsafe { fetch!(self, hiprtcCreateProgram(source, name, 0, null(), null())) }?;
        // SAFETY: the program was just created.
        let code = unsafe { self.code_of(program, option) };
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.hiprtcDestroyProgram)(&mut program) };
        code
    }

    /// # Safety
    /// The program is live.
    unsafe fn code_of(&self, program: Program, option: &CStr) -> Result<Vec<u8>> {
        let options = [option.as_ptr()];
        // SAFETY: the caller promises a live program, and `options` is one C string.
        unsafe { call!(self, hiprtcCompileProgram(program, 1, options.as_ptr())) }?;
        let mut size = 0;
        // SAFETY: the caller promises a live program, and hiprtc only writes a size.
        unsafe { call!(self, hiprtcGetCodeSize(program, &mut size)) }?;
        ensure!(size > 0, BuildFailed, "the code object is empty");
        let mut code = vec![0; size];
        // SAFETY: the caller promises a live program, and `code` has the size that hiprtc gave.
        unsafe { call!(self, hiprtcGetCode(program, code.as_mut_ptr())) }?;
        Ok(code)
    }

    fn error(&self, function: &str, code: u32) -> Error {
        error!(BuildFailed, "{function} failed with hiprtc's error {code}")
    }
}
