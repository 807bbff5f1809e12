//! The adapter's link to the library that records ranges, which knows when a range or a signal has
//! the capture on.
//!
//! That library lies beside the adapter. The program may have loaded it already, or do so later.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_NOW};
use urtick_driver::{HostTime, Result, error};
use urtick_trace::Options;
use urtick_trace::range::LIBRARY;

/// Says whether a range or a signal has the capture on.
pub(super) struct Trigger(extern "C" fn(u64) -> bool);

impl Trigger {
    /// Gives `None` if nothing switches the capture.
    pub fn for_options(options: &Options) -> Result<Option<Self>> {
        if !options.has_trigger() {
            return Ok(None);
        }
        // SAFETY: the library defines the function with the signature of a `Trigger`'s.
        let Some(is_on) = (unsafe { library_function("urtick_ranges_is_switched_on") }) else {
            return Err(error!(
                InvalidSetting,
                "a capture by range or signal needs {:?}, which cannot be loaded: `urtick install` \
                 writes it beside the adapters",
                library_path()
            ));
        };
        let trigger = Self(is_on);
        // The first question starts the library's recording, which says what the capture waits for.
        trigger.is_on_at(HostTime::now());
        Ok(Some(trigger))
    }

    pub fn is_on_at(&self, time: HostTime) -> bool {
        self.0(time.0)
    }
}

/// Has ranges recorded only within the times that a delay and a duration leave. Without the library
/// there are no ranges to limit.
pub(super) fn limit_ranges_to(window: &Range<HostTime>) {
    type SetWindow = extern "C" fn(start: u64, end: u64);
    // SAFETY: the library defines the function with this signature.
    if let Some(set_window) = unsafe { library_function::<SetWindow>("urtick_ranges_set_window") } {
        set_window(window.start.0, window.end.0);
    }
}

/// Loads the library for good, and looks one of its functions up.
///
/// # Safety
/// `F` is the function's type.
unsafe fn library_function<F: Copy>(name: &str) -> Option<F> {
    // SAFETY: the library is urtick's own, and loading it runs none of its code.
    let library = unsafe { Library::open(Some(library_path()), RTLD_NOW) }.ok()?;
    let library = ManuallyDrop::new(library);
    // SAFETY: the caller promises the function's type, and the library is never unloaded.
    Some(*unsafe { library.get::<F>(name.as_bytes()) }.ok()?)
}

/// The library's path in the folder of the binary that this code is part of.
fn library_path() -> PathBuf {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` only writes `info`.
    if unsafe { libc::dladdr(library_path as *const c_void, info.as_mut_ptr()) } == 0 {
        return LIBRARY.into();
    }
    // SAFETY: `dladdr` has succeeded, so `dli_fname` is the name of a binary that is still loaded.
    let binary = unsafe { CStr::from_ptr(info.assume_init().dli_fname) };
    Path::new(OsStr::from_bytes(binary.to_bytes())).with_file_name(LIBRARY)
}
