//! Compiles the suite's kernels for an AMD GPU, which has no portable format, with ROCm's hiprtc.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use libloading::Library;

/// Names a file with the code object, to be used where hiprtc is missing or broken.
pub const CODE_VARIABLE: &str = "URTICK_CONFORMANCE_HIP_CODE";

const SOURCE: &str = concat!(include_str!("kernels.hip"), "\0");

/// The code object, or `None` if that HIP has no hiprtc. `tick` is the wall clock's step.
pub fn compile(hip_major: &str, architecture: &str, tick: usize) -> Option<Vec<u8>> {
    type Program = *mut c_void;
    type Texts = *const *const c_char;
    type Create = unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> u32;

    if let Some(path) = std::env::var_os(CODE_VARIABLE) {
        return Some(std::fs::read(path).expect("the code object can be read"));
    }
    let options = [format!("--offload-arch={architecture}"), format!("-DTICK={tick}")];
    let options = options.map(|option| CString::new(option).unwrap());
    let names = ["", "/opt/rocm/lib/"].map(|folder| format!("{folder}libhiprtc.so.{hip_major}"));
    // SAFETY: it is ROCm's library, these are the types in `hiprtc.h`, and the code has its room.
    unsafe {
        let library = Box::leak(Box::new(names.iter().find_map(|name| Library::new(name).ok())?));
        let create = library.get::<Create>(b"hiprtcCreateProgram").ok()?;
        let compile = library
            .get::<unsafe extern "C" fn(Program, c_int, Texts) -> u32>(b"hiprtcCompileProgram")
            .ok()?;
        let measure = library
            .get::<unsafe extern "C" fn(Program, *mut usize) -> u32>(b"hiprtcGetCodeSize")
            .ok()?;
        let copy =
            library.get::<unsafe extern "C" fn(Program, *mut u8) -> u32>(b"hiprtcGetCode").ok()?;

        let (mut program, mut size) = (null_mut(), 0);
        assert_eq!(
            create(
                &mut program,
                SOURCE.as_ptr().cast(),
                c"kernels.hip".as_ptr(),
                0,
                null(),
                null()
            ),
            0
        );
        assert_eq!(
            compile(program, 2, options.each_ref().map(|it| it.as_ptr()).as_ptr()),
            0,
            "the kernels do not compile"
        );
        assert_eq!(measure(program, &mut size), 0);
        let mut code = vec![0; size];
        assert_eq!(copy(program, code.as_mut_ptr()), 0);
        Some(code)
    }
}
