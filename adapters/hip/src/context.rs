//! The device that is current on a thread, which stands in for CUDA's context. The application relies
//! on it too, so a guard undoes each change.

use std::ffi::c_int;

use urtick_driver::vendor::{Current, note_restore};
use urtick_driver::{Result, call, fetch};

use crate::api::Api;

/// A device, as something to make current.
#[derive(Debug)]
pub struct Context {
    pub(crate) api: &'static Api,
    pub(crate) ordinal: c_int,
}

impl Context {
    /// Makes this device current. Returns the one that it replaces, if the thread had another.
    #[inline]
    pub(crate) fn make_current(&self) -> Result<Option<c_int>> {
        let api = self.api;
        // SAFETY: HIP only writes an `int`.
        let previous = unsafe { fetch!(api, hipGetDevice()) }?;
        if previous == self.ordinal {
            return Ok(None);
        }
        // SAFETY: `hipSetDevice` takes no pointer.
        unsafe { call!(api, hipSetDevice(self.ordinal)) }?;
        Ok(Some(previous))
    }
}

impl Current for Context {
    type Api = Api;

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        let _restore =
            self.make_current()?.map(|previous| RestoreDevice { api: self.api, previous });
        work(self.api)
    }
}

/// Makes the application's device current again when dropped.
struct RestoreDevice {
    api: &'static Api,
    previous: c_int,
}

impl Drop for RestoreDevice {
    fn drop(&mut self) {
        note_restore();
        // SAFETY: `hipSetDevice` takes no pointer.
        unsafe { (self.api.hipSetDevice)(self.previous) };
    }
}
