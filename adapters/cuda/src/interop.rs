//! CUDA's own handles.

use std::ffi::{CStr, CString};

use urtick_driver::vendor::Owned;
use urtick_driver::{
    Address, FunctionInfo, Interop, Native, Priority, Result, StreamKind, call, ensure,
};

use crate::sys::*;
use crate::{CudaDriver, kernel};

impl Interop for CudaDriver {
    const HAS_NATIVE_HANDLES: bool = true;

    fn native(&self, object: Native<'_, Self>) -> Result<usize> {
        Ok(match object {
            Native::Device => self.device as usize,
            Native::Context => Address::of(self.context()?.raw()).0,
            Native::Stream(stream) => stream.native(),
            Native::Marker(marker) => marker.native(),
            Native::Module(module) => module.native(),
            Native::Function(function) => function.raw.0,
            Native::Graph(graph) => graph.native(),
        })
    }

    fn as_current(&self, work: &dyn Fn()) -> Result<()> {
        self.with(|_| {
            work();
            Ok(())
        })
    }

    unsafe fn adopt_stream(&self, raw: usize, owned: bool) -> Result<(Self::Stream, StreamKind)> {
        let (context, stream) = (self.context()?, Address(raw).as_ptr());
        // SAFETY: it is a stream, and `cuStreamDestroy_v2` is its destructor.
        self.with(|api| unsafe {
            let (mut owner, mut flags) = (std::ptr::null_mut(), 0);
            call!(api, cuStreamGetCtx(stream, &mut owner))?;
            call!(api, cuStreamGetFlags(stream, &mut flags))?;
            ensure!(
                owner == context.raw(),
                InvalidDevice,
                "the stream is not of the primary context of {}",
                self.info.name
            );
            let kind = match flags {
                _ if raw == 0 => StreamKind::Null,
                CU_STREAM_NON_BLOCKING => StreamKind::Work(Priority::Normal),
                _ => StreamKind::Blocking(Priority::Normal),
            };
            Ok((Owned::adopt(context, raw, api.cuStreamDestroy_v2, owned), kind))
        })
    }

    unsafe fn adopt_marker(&self, raw: usize, owned: bool) -> Result<Self::Marker> {
        // SAFETY: it is an event, and `cuEventDestroy_v2` is its destructor.
        Ok(unsafe { Owned::adopt(self.context()?, raw, self.api.cuEventDestroy_v2, owned) })
    }

    unsafe fn adopt_module(&self, raw: usize, owned: bool) -> Result<Self::Module> {
        // SAFETY: it is a module, and `cuModuleUnload` is its destructor.
        Ok(unsafe { Owned::adopt(self.context()?, raw, self.api.cuModuleUnload, owned) })
    }

    unsafe fn adopt_function(&self, raw: usize) -> Result<(Self::Function, FunctionInfo, CString)> {
        let (raw, mut name) = (Address(raw).as_ptr(), c"".as_ptr());
        // SAFETY: it is a function of this context, and its name is a C string.
        self.with(|api| unsafe {
            let (function, info) = kernel::describe(api, raw)?;
            // From CUDA 12.3.
            let _ = call!(api, cuFuncGetName?(&mut name, raw));
            Ok((function, info, CStr::from_ptr(name).into()))
        })
    }
}
