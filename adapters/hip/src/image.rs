//! Program images: offload bundles and code objects.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use urtick_driver::image::{ELF_MAGIC, check_elf, integer, part, terminated_copy};
use urtick_driver::vendor::libloading;
use urtick_driver::{ErrorKind, Result, ensure, error, fetch};

use crate::api::{self, Api};
use crate::sys::*;

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE_MAGIC: &[u8] = b"CCOB";

/// Checks an image, and returns the targets that it names.
pub(crate) fn check(image: &[u8]) -> Result<Vec<String>> {
    if image.starts_with(BUNDLE_MAGIC) {
        return check_bundle(image);
    } else if image.starts_with(COMPRESSED_BUNDLE_MAGIC) {
        // The whole size is at 8: in 4 bytes in version 2, and in 8 from version 3.
        let header = |offset, length| integer(image, offset, length, "the bundle's header");
        let version = header(4, 2)?;
        ensure!(
            version >= 2,
            InvalidImage,
            "a compressed bundle of version {version} does not say how long it is"
        );
        part(image, 0, header(8, if version == 2 { 4 } else { 8 })?, "the bundle's end")?;
    } else {
        ensure!(
            image.starts_with(ELF_MAGIC),
            InvalidImage,
            "the image is neither an offload bundle nor a code object: compile with -fsycl-targets=amd_gpu_<architecture>"
        );
        check_elf(image)?;
    }
    Ok(Vec::new())
}

/// A count, then for each entry its offset, its size, and the length and text of its target.
fn check_bundle(image: &[u8]) -> Result<Vec<String>> {
    let number = |offset| integer(image, offset, 8, "the bundle's table");
    let (mut at, mut targets) = (32, Vec::new());
    for _ in 0..number(24)? {
        let code = part(image, number(at)?, number(at + 8)?, "an entry of the bundle")?;
        let target = part(image, at + 24, number(at + 16)?, "the bundle's table")?;
        at += 24 + target.len() as u64;
        if code.starts_with(ELF_MAGIC) {
            check_elf(code)?;
            let target = target.escape_ascii().to_string();
            targets.push(target.rsplit_once("--").map_or(&*target, |(_, name)| name).into());
        }
    }
    Ok(targets)
}

/// Loads an image on the current device. HIP takes no options and writes no log.
pub(crate) fn load(api: &Api, image: &[u8], architecture: &str) -> Result<(hipModule_t, Vec<u64>)> {
    let targets = check(image)?.join(", ");
    let copy = terminated_copy(image);
    // SAFETY: the image's inner sizes are checked.
    let module = unsafe { fetch!(api, hipModuleLoadData(copy.as_ptr().cast())) };
    module.map(|module| (module, copy)).map_err(|cause| match cause.kind() {
        ErrorKind::OutOfDeviceMemory | ErrorKind::DeviceLost => cause,
        _ => {
            let targets = if targets.is_empty() { "an unnamed target" } else { &targets };
            cause.explain(
                ErrorKind::BuildFailed,
                &format!("cannot load an image for {targets} on {architecture}"),
            )
        }
    })
}

/// The built-in kernel. AMD's GPUs have no portable format, so ROCm's run-time compiler makes it.
pub(crate) fn builtin(api: &Api, architecture: &str) -> Result<Vec<u8>> {
    type Program = *mut c_void;
    type Texts = *const *const c_char;
    let library = api::open("libhiprtc", &[api.version()?.0])?;
    let source = concat!(include_str!("builtin.hip"), "\0").as_ptr().cast::<c_char>();
    let option = CString::new(format!("--offload-arch={architecture}")).unwrap_or_default();
    // SAFETY: these are the functions' types in `hiprtc.h`. The code's room has the size it gave.
    let compiled = (|| unsafe {
        let create = library.get::<unsafe extern "C" fn(
            *mut Program,
            *const c_char,
            *const c_char,
            c_int,
            Texts,
            Texts,
        ) -> u32>(b"hiprtcCreateProgram")?;
        let compile = library
            .get::<unsafe extern "C" fn(Program, c_int, Texts) -> u32>(b"hiprtcCompileProgram")?;
        let measure = library
            .get::<unsafe extern "C" fn(Program, *mut usize) -> u32>(b"hiprtcGetCodeSize")?;
        let copy =
            library.get::<unsafe extern "C" fn(Program, *mut u8) -> u32>(b"hiprtcGetCode")?;
        let destroy =
            library.get::<unsafe extern "C" fn(*mut Program) -> u32>(b"hiprtcDestroyProgram")?;
        let (mut program, mut size, mut code) = (null_mut(), 0, Vec::new());
        if create(&mut program, source, c"builtin.hip".as_ptr(), 0, null(), null()) == 0 {
            if compile(program, 1, &option.as_ptr()) == 0 && measure(program, &mut size) == 0 {
                code.resize(size, 0);
                copy(program, code.as_mut_ptr());
            }
            destroy(&mut program);
        }
        Ok::<_, libloading::Error>(code)
    })();
    // The compiler has exit handlers of its own, so it stays loaded.
    std::mem::forget(library);
    let code = compiled.map_err(|cause| error!(Unsupported, "hiprtc lacks a function: {cause}"))?;
    ensure!(!code.is_empty(), BuildFailed, "hiprtc cannot compile for {architecture}");
    Ok(code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_bundle_names_its_targets_and_any_cut_of_it_fails() {
        let target = b"hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-";
        let numbers = [1, 56 + target.len() as u64, 64, target.len() as u64].map(u64::to_le_bytes);
        let code = [ELF_MAGIC, &[2, 1], &[0; 58]].concat();
        let image = [BUNDLE_MAGIC, &numbers.concat(), target, &code].concat();
        assert_eq!(check(&image).unwrap(), ["gfx90a:xnack-"]);
        assert!((0..image.len()).all(|length| check(&image[..length]).is_err()));
    }

    #[test]
    fn a_compressed_bundle_is_as_long_as_it_says() {
        let image = [COMPRESSED_BUNDLE_MAGIC, &[2, 0, 1, 0, 20, 0, 0, 0], &[0; 8]].concat();
        assert!(check(&image).is_ok() && check(&image[..19]).is_err());
    }
}
