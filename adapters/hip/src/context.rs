//! The current device, which HIP keeps for each thread in place of a context.

use std::ffi::c_int;

use urtick_driver::vendor::Current;
use urtick_driver::{Result, call, fetch};

use crate::api::Api;

/// A device, as something to make current.
pub struct Context {
    pub(crate) api: &'static Api,
    pub(crate) ordinal: c_int,
}

impl Current for Context {
    type Api = Api;

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        let api = self.api;
        // SAFETY: the answer is an `int`.
        let before = unsafe { fetch!(api, hipGetDevice()) }?;
        if before == self.ordinal {
            return work(api);
        }
        // SAFETY: this takes no pointer.
        unsafe { call!(api, hipSetDevice(self.ordinal)) }?;
        let result = work(api);
        // SAFETY: nor does this.
        unsafe { (api.hipSetDevice)(before) };
        result
    }
}
