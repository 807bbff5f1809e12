//! Program images: fat binaries, cubins and PTX.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use urtick_driver::image::{ELF_MAGIC, check_elf, integer, part, terminated_copy};
use urtick_driver::{ErrorKind, Result, call, ensure, error, fetch};

use crate::api::Api;
use crate::sys::*;

const FATBIN_MAGIC: &[u8] = &0xBA55_ED50_u32.to_le_bytes();
const LOG_SIZE: usize = 16 << 10;

pub(crate) const BUILTIN: &str = include_str!("builtin.ptx");

pub(crate) fn check(image: &[u8]) -> Result<()> {
    if image.starts_with(FATBIN_MAGIC) {
        check_fatbin(image)
    } else if image.starts_with(ELF_MAGIC) {
        check_elf(image)
    } else {
        let text = image.split(|&byte| byte == 0).next().unwrap_or_default();
        let is_ptx = text.windows(8).any(|word| word == b".version");
        ensure!(
            is_ptx,
            InvalidImage,
            "the image is neither a fat binary, a cubin nor PTX: compile with -fsycl-targets=nvptx64-nvidia-cuda"
        );
        Ok(())
    }
}

/// A header with its own size at 6 and the rest's at 8; then entries, likewise at 4 and 8.
fn check_fatbin(image: &[u8]) -> Result<()> {
    let header = |offset, length| integer(image, offset, length, "the fat binary's header");
    let mut rest = part(image, header(6, 2)?, header(8, 8)?, "the fat binary's end")?;
    while !rest.is_empty() {
        let what = "an entry of the fat binary";
        let (own, payload) = (integer(rest, 4, 4, what)?, integer(rest, 8, 8, what)?);
        ensure!(own >= 16, InvalidImage, "{what} is damaged");
        let length = part(rest, own, payload, what)?.len() + own as usize;
        rest = &rest[length..];
    }
    Ok(())
}

/// Loads an image into the current context.
pub(crate) fn load(api: &Api, image: &[u8], options: &str) -> Result<CUmodule> {
    check(image)?;
    let copy = terminated_copy(image);
    // SAFETY: the image's inner sizes are checked, and PTX ends in a zero.
    compile("cannot load the image", options, |count, names, values| unsafe {
        fetch!(api, cuModuleLoadDataEx(copy.as_ptr().cast(), count, names, values))
    })
}

/// Links images for the current context's GPU.
pub(crate) fn link(api: &Api, images: &[&[u8]], options: &str) -> Result<Vec<u8>> {
    images.iter().try_for_each(|image| check(image))?;
    // SAFETY: as for `load`. The result has the size that is given, until the linker is destroyed.
    compile("cannot link the images", options, |count, names, values| unsafe {
        let mut linker = null_mut();
        call!(api, cuLinkCreate_v2(count, names, values, &mut linker))?;
        let add = |image: &&[u8]| {
            let (kind, size) = match image {
                _ if image.starts_with(FATBIN_MAGIC) => (CU_JIT_INPUT_FATBINARY, image.len()),
                _ if image.starts_with(ELF_MAGIC) => (CU_JIT_INPUT_CUBIN, image.len()),
                _ => (CU_JIT_INPUT_PTX, image.len() + 1),
            };
            let mut copy = terminated_copy(image);
            let (data, name) = (copy.as_mut_ptr().cast(), c"image".as_ptr());
            call!(api, cuLinkAddData_v2(linker, kind, data, size, name, 0, null_mut(), null_mut()))
        };
        let (mut first, mut size) = (null_mut(), 0);
        let linked = images
            .iter()
            .try_for_each(add)
            .and_then(|()| call!(api, cuLinkComplete(linker, &mut first, &mut size)));
        let linked = linked.map(|()| std::slice::from_raw_parts(first.cast::<u8>(), size).to_vec());
        (api.cuLinkDestroy)(linker);
        linked
    })
}

/// Gives `work` a count of JIT options, their names and their values, and adds the log to its error.
fn compile<T>(
    what: &str,
    options: &str,
    work: impl FnOnce(u32, *mut CUjit_option, *mut *mut c_void) -> Result<T>,
) -> Result<T> {
    let mut log = vec![0_u8; LOG_SIZE];
    let mut names = vec![CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = vec![log.as_mut_ptr().cast::<c_void>(), without_provenance_mut(LOG_SIZE)];
    if let Some(registers) = max_registers(options)? {
        names.push(CU_JIT_MAX_REGISTERS);
        values.push(without_provenance_mut(registers));
    }
    work(names.len() as u32, names.as_mut_ptr(), values.as_mut_ptr()).map_err(|cause| {
        let log = String::from_utf8_lossy(log.split(|&byte| byte == 0).next().unwrap_or_default());
        match cause.kind() {
            ErrorKind::OutOfDeviceMemory | ErrorKind::DeviceLost => cause,
            _ if log.is_empty() => cause.explain(ErrorKind::BuildFailed, what),
            _ => cause.explain(ErrorKind::BuildFailed, log.trim_end()),
        }
    })
}

/// The one build option that applies when the driver compiles PTX. SYCL passes others, which are
/// for its own compiler.
fn max_registers(options: &str) -> Result<Option<usize>> {
    let Some((_, rest)) = options.split_once("maxrregcount=") else { return Ok(None) };
    let count = rest.split_whitespace().next().unwrap_or_default();
    let wrong = |_| error!(BuildFailed, "maxrregcount must be a number, and is {count:?}");
    count.parse().map(Some).map_err(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_fat_binary_passes_and_any_cut_of_it_fails() {
        let entry = [&[1, 0, 1, 1, 16, 0, 0, 0][..], &8_u64.to_le_bytes(), &[7; 8]].concat();
        let image = [FATBIN_MAGIC, &[1, 0, 16, 0], &48_u64.to_le_bytes(), &entry, &entry].concat();
        check(&image).unwrap();
        assert!((0..image.len()).all(|length| check(&image[..length]).is_err()));

        let mut overlong = image;
        overlong[48] = 9;
        assert!(check(&overlong).unwrap_err().to_string().contains("an entry"));
    }

    #[test]
    fn the_register_limit_is_read_from_among_other_options() {
        assert_eq!(max_registers("-O2 --maxrregcount=32 -g").unwrap(), Some(32));
        assert_eq!(max_registers("-cl-std=CL2.0").unwrap(), None);
        assert!(max_registers("--maxrregcount=many").is_err());
    }
}
