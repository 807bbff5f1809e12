//! A GPU's primary context, and the objects that live in it.

use std::sync::Arc;

use urtick_driver::Result;

use crate::api::Api;
use crate::sys::*;

/// A reference to the primary context, which the CUDA runtime and libraries also use.
pub(crate) struct Context {
    api: &'static Api,
    device: CUdevice,
    raw: CUcontext,
}

// SAFETY: any thread may use a context.
unsafe impl Send for Context {}
// SAFETY: and several at once.
unsafe impl Sync for Context {}

impl Context {
    pub fn retain(api: &'static Api, device: CUdevice) -> Result<Arc<Self>> {
        // SAFETY: the answer is a context handle.
        let raw = unsafe { fetch!(api, cuDevicePrimaryCtxRetain(device)) }?;
        Ok(Arc::new(Self { api, device, raw }))
    }

    /// Runs `work` with this context current. A thread that had another gets it back. One that had
    /// none keeps this one, as it would after any call of the CUDA runtime.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        let api = self.api;
        // SAFETY: the answer is a context handle.
        let before = unsafe { fetch!(api, cuCtxGetCurrent()) }?;
        if before == self.raw {
            return work(api);
        }
        // SAFETY: the context is retained.
        unsafe { call!(api, cuCtxSetCurrent(self.raw)) }?;
        let result = work(api);
        if !before.is_null() {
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

/// A stream, event or module, which keeps its context alive and is destroyed when dropped.
pub struct Owned<T> {
    /// Null for the null stream, which is not ours to destroy.
    pub(crate) raw: *mut T,
    destroy: unsafe extern "C" fn(*mut T) -> CUresult,
    context: Arc<Context>,
}

// SAFETY: the driver lets any thread use its handles.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: and it locks for itself.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `raw` is null, or a live handle of the context for `destroy` to destroy.
    pub(crate) unsafe fn new(
        context: &Arc<Context>,
        raw: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> CUresult,
    ) -> Self {
        Self { raw, destroy, context: Arc::clone(context) }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: as the caller of `new` promised. This fails only if the driver has shut
            // down or the device is lost, and then nothing is left to release.
            let _ = self.context.with(|_| Ok(unsafe { (self.destroy)(self.raw) }));
        }
    }
}
