//! The installed loaders, changed copies of them, and a child process that says what one offers.

use std::ffi::{OsStr, OsString, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null_mut;
use std::{env, fs, mem};

use libloading::Library;
use urtick_sys::*;

use crate::common::{self, JOB_VARIABLE, Printed, adapter, folder, succeeds};

pub const ALL_RELEASES: &str = "2025.2, 2025.3, 2026.0, 2026.1, 2026.2";

/// Names a folder that the job changes to, once it has loaded the library.
pub const LATER_FOLDER_VARIABLE: &str = "URTICK_TEST_LATER_FOLDER";

/// The folders of the supported releases, in the order of [`Release::all`].
pub fn prefixes() -> Vec<PathBuf> {
    let prefixes: Vec<_> = env::split_paths(&folder("URTICK_TEST_RELEASES")).collect();
    assert_eq!(prefixes.len(), Release::all().count());
    prefixes
}

pub fn newest_prefix() -> PathBuf {
    prefixes().pop().unwrap()
}

pub fn newest_libsycl() -> PathBuf {
    newest_prefix().join("lib/libsycl.so.9")
}

pub fn loader_in(prefix: &Path) -> PathBuf {
    prefix.join("lib/libur_loader.so.0")
}

/// The loaders need Intel's maths libraries, and those of any release will do.
pub fn library_path(prefix: &Path) -> OsString {
    let maths_libraries = folder("URTICK_TEST_ONEAPI").join("lib");
    env::join_paths([common::standin_cuda_dir(), prefix.join("lib"), maths_libraries]).unwrap()
}

type LoaderInit = unsafe extern "C" fn(u32, *mut c_void) -> ur_result_t;

/// This program's one job: prints what a loader or an adapter has to offer.
pub fn describe_library(path: &OsStr) {
    // SAFETY: the library is a loader or an adapter, whose initialisers are sound to run.
    let library = unsafe { Library::new(path) }.unwrap();
    if let Some(folder) = env::var_os(LATER_FOLDER_VARIABLE) {
        env::set_current_dir(folder).unwrap();
    }
    // SAFETY: `urLoaderInit` has this type in every release.
    match unsafe { library.get::<LoaderInit>(b"urLoaderInit") } {
        Ok(init) => describe_loader(&library, *init),
        Err(_) => describe_adapter(&library),
    }
    // A loader that was initialised must not be unloaded.
    mem::forget(library);
}

/// Prints a loader's release, and how many platforms it has. It asks for those as libsycl does.
fn describe_loader(library: &Library, init: LoaderInit) {
    type AdapterGet = unsafe extern "C" fn(u32, *mut *mut c_void, *mut u32) -> ur_result_t;
    type PlatformGet = unsafe extern "C" fn(*mut c_void, u32, usize, &mut u32) -> ur_result_t;
    type OlderPlatformGet =
        unsafe extern "C" fn(&*mut c_void, u32, u32, usize, &mut u32) -> ur_result_t;

    let mut platform_count = 0;
    // SAFETY: the functions have these types, the older one in a loader that has a table `Global`.
    // UR allows these null pointers, and there is room for the adapters that are asked for.
    unsafe {
        assert_eq!(init(0, null_mut()), UR_RESULT_SUCCESS);
        let adapter_get = library.get::<AdapterGet>(b"urAdapterGet").unwrap();
        let mut adapter_count = 0;
        // A loader that all of its adapters have refused may answer with an error.
        adapter_get(0, null_mut(), &mut adapter_count);
        let mut adapters = vec![null_mut(); adapter_count as usize];
        adapter_get(adapter_count, adapters.as_mut_ptr(), null_mut());

        let is_older = library.get::<Getter>(b"urGetGlobalProcAddrTable").is_ok();
        for adapter in adapters {
            let mut count = 0;
            let result = if is_older {
                library.get::<OlderPlatformGet>(b"urPlatformGet").unwrap()(
                    &adapter, 1, 0, 0, &mut count,
                )
            } else {
                library.get::<PlatformGet>(b"urPlatformGet").unwrap()(adapter, 0, 0, &mut count)
            };
            assert_eq!(result, UR_RESULT_SUCCESS);
            platform_count += count;
        }
    }
    // SAFETY: `init` is a function of the loader, which stays loaded.
    let release = unsafe { Release::of_loader(init as *const c_void) };
    println!("{} with {platform_count}", release.map_or("unknown", |release| release.name));
}

/// Prints an adapter's answer when it is asked for a table, and how many slots it has filled.
fn describe_adapter(library: &Library) {
    // SAFETY: every adapter defines the getter with this type.
    let getter = unsafe { library.get::<Getter>(b"urGetAdapterProcAddrTable") }.unwrap();
    let mut table = [0_usize; 64];
    // SAFETY: the table is larger than that of any release.
    let mut ask = || unsafe { getter(UR_API_VERSION_CURRENT, table.as_mut_ptr().cast()) };
    // A loader asks many times, and the adapter must print a refusal only once.
    let result = ask();
    assert_eq!(ask(), result);
    let filled = table.iter().filter(|&&slot| slot != 0).count();
    println!("{}, {filled} slots", result_name(result).unwrap());
}

/// The command that describes a library, with `URTICK_ONEAPI` set to `release_setting`.
pub fn describing(library: &Path, release_setting: &str) -> Command {
    let mut command = Command::new(common::this_program());
    command.env(JOB_VARIABLE, library).env(RELEASE_VARIABLE, release_setting);
    command
}

/// The command that describes a loader which is given `adapters`.
pub fn describing_loader(loader: &Path, adapters: &[&str]) -> Command {
    let paths: Vec<_> = adapters.iter().map(|file| adapter(file).into_os_string()).collect();
    let mut command = describing(loader, "");
    command.env("UR_ADAPTERS_FORCE_LOAD", paths.join(OsStr::new(",")));
    command.env("LD_LIBRARY_PATH", library_path(&newest_prefix()));
    command
}

#[track_caller]
pub fn assert_printed(printed: Printed, stdout: &str, stderr: &str) {
    assert_eq!(printed.stdout, stdout);
    assert_eq!(printed.stderr, stderr);
}

/// The line that an adapter prints when it refuses a loader.
pub fn refusal(loader: &Path, cause: &str) -> String {
    format!(
        "urtick: the Unified Runtime loader {loader:?} is refused, because {cause}: \
         use that of oneAPI {ALL_RELEASES} as Intel packages it, or a newer urtick\n"
    )
}

/// Copies a library into `folder`, with each first string changed into the second, which is as long.
pub fn copy_with_changes(library: &Path, changes: &[(&str, &str)], folder: &Path) -> PathBuf {
    let mut bytes = fs::read(library).unwrap();
    let mut edits = Vec::new();
    for (old, new) in changes {
        let old = format!("{old}\0");
        // SAFETY: both pointers come with the lengths of their slices.
        let found = unsafe {
            libc::memmem(bytes.as_ptr().cast(), bytes.len(), old.as_ptr().cast(), old.len())
        };
        assert!(!found.is_null(), "{library:?} has no {old:?}");
        edits.push((found.addr() - bytes.as_ptr().addr(), new));
    }
    for (start, new) in edits {
        bytes[start..][..new.len()].copy_from_slice(new.as_bytes());
    }
    let copy = folder.join(library.file_name().unwrap());
    fs::write(&copy, bytes).unwrap();
    copy
}

/// Copies a library into `folder` without its symbol table, as distributions ship it.
pub fn copy_stripped(library: &Path, folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    let copy = folder.join(library.file_name().unwrap());
    succeeds(Command::new("strip").arg("-o").arg(&copy).arg(library));
    copy
}
