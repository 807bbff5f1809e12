//! The context that is current on a thread. The application relies on it too, so a guard undoes each
//! change.

use std::hint::cold_path;
use std::sync::Arc;

use urtick_driver::vendor::{Current, note_restore};
use urtick_driver::{Result, call, fetch};

use crate::api::Api;
use crate::sys::*;

/// A reference to a GPU's primary context, which the CUDA runtime and libraries also use.
///
/// The driver and each stream, event, module and graph own a share of this reference.
#[derive(Debug)]
pub struct Context {
    api: &'static Api,
    device: CUdevice,
    raw: CUcontext,
}

// SAFETY: CUDA lets any thread use and release a context.
unsafe impl Send for Context {}
// SAFETY: a CUDA context may be current on several threads at once.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) fn retain(api: &'static Api, device: CUdevice) -> Result<Arc<Self>> {
        // SAFETY: the driver only writes a context handle.
        let raw = unsafe { fetch!(api, cuDevicePrimaryCtxRetain(device)) }?;
        Ok(Arc::new(Self { api, device, raw }))
    }

    pub(crate) fn raw(&self) -> CUcontext {
        self.raw
    }

    /// Makes this context current. Returns the one that it replaces, if the thread had another.
    #[inline]
    pub(crate) fn make_current(&self) -> Result<Option<CUcontext>> {
        let api = self.api;
        // SAFETY: the driver only writes a context handle.
        let previous = unsafe { fetch!(api, cuCtxGetCurrent()) }?;
        if previous == self.raw {
            return Ok(None);
        }
        cold_path();
        // SAFETY: `self` keeps the context retained.
        unsafe { call!(api, cuCtxSetCurrent(self.raw)) }?;
        Ok((!previous.is_null()).then_some(previous))
    }
}

impl Current for Context {
    type Api = Api;

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        // A thread that had no context keeps ours, as after any call of the CUDA runtime.
        let _restore =
            self.make_current()?.map(|previous| RestoreContext { api: self.api, previous });
        work(self.api)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this call balances `retain`. Each of our objects in the context held a share of
        // `self`, so all of them are gone.
        unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device) };
    }
}

/// Makes the application's context current again when dropped.
struct RestoreContext {
    api: &'static Api,
    previous: CUcontext,
}

impl Drop for RestoreContext {
    #[cold]
    fn drop(&mut self) {
        note_restore();
        // SAFETY: `previous` was current on this thread when the guard was made.
        unsafe { (self.api.cuCtxSetCurrent)(self.previous) };
    }
}
