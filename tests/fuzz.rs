//! The parsers of program images, metadata and settings, on bytes that are nearly right.
//!
//! `PROPTEST_CASES` runs more. The trace reader has its own in `api/trace/tests`.

mod common;

use std::ptr::null;
use std::sync::Once;

use proptest::prelude::*;
use urtick_conformance::rig::Rig;
use urtick_conformance::{api, call, kernels, ok};
use urtick_cuda::CudaDriver;
use urtick_driver::{ErrorKind, Kernels};
use urtick_hip::HipDriver;
use urtick_host::HostDriver;
use urtick_sys::*;
use urtick_trace::options::{Choice, parse_time};

fn words(parts: &[u64]) -> Vec<u8> {
    parts.iter().flat_map(|it| it.to_le_bytes()).collect()
}

/// One whole image of each format.
fn images() -> Vec<Vec<u8>> {
    let elf = [
        b"\x7fELF\x02\x01\x01\0".to_vec(),
        words(&[0, 0, 0, 64, 120, 56 << 48, 1 | 64 << 16 | 1 << 32]),
        vec![0; 120],
    ]
    .concat();
    let fatbin = words(&[0x0010_0001_ba55_ed50, 24, 16 << 32, 8, 0]);
    let bundle = [
        b"__CLANG_OFFLOAD_BUNDLE__".to_vec(),
        words(&[1, 64, elf.len() as u64, 8]),
        b"a--gfx90".to_vec(),
        elf.clone(),
    ]
    .concat();
    vec![
        elf,
        fatbin,
        bundle,
        [b"CCOB\x03\0\0\0".to_vec(), words(&[24, 0])].concat(),
        b".version 7.0".to_vec(),
        kernels::host_image(),
    ]
}

fn check(image: &[u8]) -> [Result<(), ErrorKind>; 3] {
    [CudaDriver::check_image, HipDriver::check_image, HostDriver::check_image]
        .map(|check| check(image).map_err(|why| why.kind()))
}

/// A rig on the host adapter.
fn rig() -> Rig {
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        // SAFETY: the other tests here read the environment only through `std`, which locks it.
        unsafe {
            std::env::set_var(RELEASE_VARIABLE, RELEASES[0].name);
            std::env::set_var("ONEAPI_DEVICE_SELECTOR", "native_cpu:*");
        }
        api::load(common::adapter(common::HOST).as_os_str(), &RELEASES[0]).unwrap();
    });
    Rig::new().unwrap()
}

#[test]
fn each_of_the_images_is_whole() {
    assert!(images().iter().all(|image| check(image).contains(&Ok(()))));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases * 8, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_image_is_taken_or_called_invalid(
        mut image in prop::sample::select(images()),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), Just(255)], 1..9_usize), 0..5),
        cut in any::<Option<prop::sample::Index>>(),
    ) {
        for (at, byte, count) in changes {
            let at = at.index(image.len());
            image[at..].iter_mut().take(count).for_each(|it| *it = byte);
        }
        cut.inspect(|at| image.truncate(at.index(image.len())));
        prop_assert!(check(&image).iter().all(|it| matches!(it, Ok(()) | Err(ErrorKind::InvalidImage))));
        prop_assert!(Release::of_file(&image).is_none());
    }

    /// What is taken must not trip the launch that it describes either.
    #[test]
    fn any_metadata_is_taken_or_called_invalid(
        name in "(spin|)@?(reqd_work_group_size|max_work_group_size|max_linear_work_group_size|reqd_sub_group_size|global_id_mapping|.{0,3})",
        kind in 0..5_u32,
        values in prop::collection::vec(prop_oneof![0..3_u32, any::<u32>()], 0..7),
        odd in 0..2_usize,
    ) {
        let (rig, name) = (rig(), std::ffi::CString::new(name.replace('\0', "")).unwrap());
        let mut entry = ur_program_metadata_t { pName: name.as_ptr(), type_: kind, size: (4 * values.len()).saturating_sub(odd), ..Default::default() };
        match kind {
            UR_PROGRAM_METADATA_TYPE_BYTE_ARRAY => entry.value.pData = values.as_ptr().cast_mut().cast(),
            _ => entry.value.data64 = values.first().map_or(0, |&it| it.into()),
        }
        match rig.try_program(&rig.image(), &[entry]) {
            Err(code) => prop_assert_eq!(code, UR_RESULT_ERROR_INVALID_VALUE),
            Ok(program) => {
                ok!(urProgramBuild(rig.context, program, null()));
                let (kernel, queue) = (rig.kernel_of(program, c"spin"), rig.queue(0));
                let result = call!(urKernelGetSuggestedLocalWorkSize(kernel.0, queue.0, 3, [0; 3].as_ptr(), [64; 3].as_ptr(), [0; 3].as_mut_ptr()));
                prop_assert!(result != UR_RESULT_ERROR_ADAPTER_SPECIFIC, "{}", api::last_error());
            }
        }
    }

    #[test]
    fn any_setting_is_taken_or_gets_the_valid_ones(text in "[-+ 0-9.eE]{0,24}(ms|S|min|h|.{0,3})") {
        prop_assert!(parse_time(&text).err().is_none_or(|why| why.0.contains("ms, s, min or h")));
        prop_assert!(urtick_trace::Clock::parse(&text).err().is_none_or(|why| why.0.contains("boottime or tsc")));
    }
}
