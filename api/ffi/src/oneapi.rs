//! Which release of oneAPI the library serves: that of the loader which first asks for a table.
//!
//! All releases pass the same version number, so the loader is found on the call stack, and
//! `urtick_sys::Probe` learns its layout. `URTICK_ONEAPI` names the release for any other caller.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::output;
use crate::ur::{
    Probe, RELEASE_VARIABLE, Refusal, Release, UR_API_VERSION_CURRENT, ur_api_version_t,
};

/// The served release, or the reason why there is none.
static RELEASE: OnceLock<Result<&'static Release, String>> = OnceLock::new();

/// The served release. An entry point is reached only through a table, so by then there is one.
#[inline]
pub(crate) fn release() -> &'static Release {
    let chosen = RELEASE.get().and_then(|chosen| chosen.as_deref().ok());
    chosen.expect("a table has been filled")
}

/// Chooses the release on the first call, whose caller asks for `version` of UR. If there is none,
/// says why on the standard error, once.
pub(crate) fn choose_release(version: ur_api_version_t) -> Result<&'static Release, &'static str> {
    let chosen = RELEASE
        .get_or_init(|| release_of_caller(version).inspect_err(|reason| output::to_stderr(reason)));
    chosen.as_deref().map_err(String::as_str)
}

/// The release of the calling loader, or else the one that the user has named.
fn release_of_caller(version: ur_api_version_t) -> Result<&'static Release, String> {
    let Some(code) = calling_code() else {
        return Release::from_env()?.ok_or_else(no_loader_message);
    };
    let probe = Probe::new(path_of(calling_code as *const c_void));
    // SAFETY: a library is not unloaded while its code is on the stack.
    match unsafe { probe.of_loaded(code) } {
        Ok(release) => Ok(release),
        Err(Refusal::NoLoader) => Release::from_env()?.ok_or_else(no_loader_message),
        // No release that the user could name has another version of UR.
        Err(refusal) if version != UR_API_VERSION_CURRENT => Err(refusal_message(code, &refusal)),
        Err(refusal) => Release::from_env()?.ok_or_else(|| refusal_message(code, &refusal)),
    }
}

fn no_loader_message() -> String {
    format!(
        "the adapter's caller is no Unified Runtime loader: set {RELEASE_VARIABLE} to the release \
         whose headers it was built with, one of {}",
        Release::names()
    )
}

/// Says why the loader that holds `code` is refused, and what to do.
fn refusal_message(code: *const c_void, refusal: &Refusal) -> String {
    let names = Release::names();
    let advice = match refusal {
        Refusal::Stripped => {
            format!("use it unstripped, or set {RELEASE_VARIABLE} to its release, one of {names}")
        }
        _ => format!("use that of oneAPI {names} as Intel packages it, or a newer urtick"),
    };
    let loader = path_of(code);
    format!("the Unified Runtime loader {loader:?} is refused, because {refusal}: {advice}")
}

/// The nearest return address on the stack that is not in this library.
fn calling_code() -> Option<*const c_void> {
    // Miri has neither `backtrace` nor `dladdr`.
    if cfg!(miri) {
        return None;
    }
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: `backtrace` writes at most as many addresses as it is told that there is room for.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let frames = frames[..count as usize].iter().map(|frame| frame.cast_const());

    let this_library = library_of(calling_code as *const c_void);
    let is_foreign = |code: &*const c_void| library_of(*code) != this_library;
    // A sanitizer that wraps `backtrace` puts a frame of its own before this library's.
    frames.skip_while(is_foreign).find(is_foreign)
}

/// The base address of the library that holds some code.
fn library_of(code: *const c_void) -> Option<*mut c_void> {
    Some(describe(code)?.dli_fbase)
}

/// The path of the library that holds some code.
fn path_of(code: *const c_void) -> PathBuf {
    let Some(info) = describe(code).filter(|info| !info.dli_fname.is_null()) else {
        return PathBuf::new();
    };
    // SAFETY: `dladdr` gives a C string, which lives as long as the library that is on the stack.
    OsStr::from_bytes(unsafe { CStr::from_ptr(info.dli_fname) }.to_bytes()).into()
}

fn describe(code: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and `info` is a valid place for it to write to.
    if unsafe { libc::dladdr(code, info.as_mut_ptr()) } == 0 {
        return None;
    }
    // SAFETY: `dladdr` has succeeded, and so has filled `info`.
    Some(unsafe { info.assume_init() })
}
