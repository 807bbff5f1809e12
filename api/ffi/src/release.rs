//! Which release of oneAPI the library serves: that of the loader that first asks for a table.

use std::cell::Cell;
use std::ffi::c_void;
use std::io::Write;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use crate::ur::{RELEASE_VARIABLE, RELEASES, Release};

static RELEASE: OnceLock<Result<&'static Release, String>> = OnceLock::new();

thread_local! {
    static RECOGNISING: Cell<bool> = const { Cell::new(false) };
}

/// The release. No entry point can be reached before there is one.
#[inline]
pub(crate) fn release() -> &'static Release {
    RELEASE.get().and_then(|found| found.as_deref().ok()).expect("a table has been filled")
}

/// Whether this call comes from the loader as it answers a question of ours.
pub(crate) fn is_echo() -> bool {
    RECOGNISING.get()
}

/// Finds the release the first time, and if there is none says why on the standard error.
pub(crate) fn choose() -> Result<&'static Release, &'static str> {
    let chosen = RELEASE.get_or_init(|| {
        RECOGNISING.set(true);
        // SAFETY: a library is not unloaded while its code is on the stack.
        let recognised = caller().and_then(|code| unsafe { Release::of_loader(code) });
        RECOGNISING.set(false);
        recognised.map_or_else(from_setting, Ok).inspect_err(|why| {
            let _ = writeln!(std::io::stderr(), "urtick: {why}");
        })
    });
    chosen.as_deref().map_err(String::as_str)
}

fn from_setting() -> Result<&'static Release, String> {
    let names = Vec::from_iter(RELEASES.iter().map(|release| release.name)).join(", ");
    let Some(value) = std::env::var_os(RELEASE_VARIABLE).filter(|value| !value.is_empty()) else {
        return Err(format!(
            "this Unified Runtime loader is unknown: the supported ones are those of oneAPI {names}"
        ));
    };
    let named = value.to_str().and_then(Release::named);
    named.ok_or_else(|| format!("{RELEASE_VARIABLE} is {value:?}: use one of {names}"))
}

/// The nearest code on the stack that is not this library's.
fn caller() -> Option<*const c_void> {
    if cfg!(miri) {
        return None;
    }
    let library = |code: *const c_void| {
        let mut info = MaybeUninit::uninit();
        // SAFETY: `dladdr` takes any address, and on success fills `info`.
        unsafe {
            (libc::dladdr(code, info.as_mut_ptr()) != 0).then(|| info.assume_init().dli_fbase)
        }
    };
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: there is room for this many.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) };
    let own = library(caller as *const c_void);
    // A sanitizer that wraps `backtrace` puts a frame of its own first.
    let frames = frames[..count as usize].iter().map(|frame| frame.cast_const());
    frames.skip_while(|&code| library(code) != own).find(|&code| library(code) != own)
}
