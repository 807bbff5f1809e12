//! A GPU's primary context.

use std::sync::Arc;

use urtick_driver::vendor::Current;
use urtick_driver::{Result, call, fetch};

use crate::api::Api;
use crate::sys::*;

/// A reference to the primary context, which the CUDA runtime and libraries also use.
pub struct Context {
    api: &'static Api,
    device: CUdevice,
    raw: CUcontext,
}

// SAFETY: any thread may use a context.
unsafe impl Send for Context {}
// SAFETY: and several at once.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) fn retain(api: &'static Api, device: CUdevice) -> Result<Arc<Self>> {
        // SAFETY: the answer is a context handle.
        let raw = unsafe { fetch!(api, cuDevicePrimaryCtxRetain(device)) }?;
        Ok(Arc::new(Self { api, device, raw }))
    }

    pub(crate) fn raw(&self) -> CUcontext {
        self.raw
    }
}

impl Current for Context {
    type Api = Api;

    /// A thread that had no context keeps this one, as it would after any call of the CUDA runtime.
    #[inline(always)]
    fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        let api = self.api;
        // SAFETY: the answer is a context handle.
        let before = unsafe { fetch!(api, cuCtxGetCurrent()) }?;
        let is_other = before != self.raw;
        if is_other {
            // SAFETY: the context is retained.
            unsafe { call!(api, cuCtxSetCurrent(self.raw)) }?;
        }
        let result = work(api);
        if is_other && !before.is_null() {
            // SAFETY: it was current on this thread a moment ago.
            unsafe { (api.cuCtxSetCurrent)(before) };
        }
        result
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this balances `retain`, and all of our objects in the context are gone.
        unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device) };
    }
}
