//! HIP's own handles.

use std::ffi::CString;

use urtick_driver::vendor::Owned;
use urtick_driver::{
    Address, FunctionInfo, Interop, Native, Priority, Result, StreamKind, call, ensure, error,
};

use crate::backlog::Stream;
use crate::kernel::Module;
use crate::sys::*;
use crate::{HipDriver, kernel};

impl Interop for HipDriver {
    const HAS_NATIVE_HANDLES: bool = true;

    fn native(&self, object: Native<'_, Self>) -> Result<usize> {
        Ok(match object {
            Native::Device => self.context.ordinal as usize,
            Native::Context => Err(error!(Unsupported, "HIP has no contexts: use the device"))?,
            Native::Stream(stream) => stream.handle.native(),
            Native::Marker(marker) => marker.native(),
            Native::Module(module) => module.handle.native(),
            Native::Function(function) => function.0,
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
        let stream = Address(raw).as_ptr();
        // SAFETY: it is a stream, and `hipStreamDestroy` is its destructor.
        self.with(|api| unsafe {
            let (mut owner, mut flags) = (self.context.ordinal, 0);
            if raw != 0 {
                call!(api, hipStreamGetDevice(stream, &mut owner))?;
                call!(api, hipStreamGetFlags(stream, &mut flags))?;
            }
            ensure!(
                owner == self.context.ordinal,
                InvalidDevice,
                "the stream is not of {}",
                self.info.name
            );
            let kind = match raw {
                0 => StreamKind::Null,
                _ if flags == hipStreamNonBlocking => StreamKind::Work(Priority::Normal),
                _ => StreamKind::Blocking(Priority::Normal),
            };
            Ok((Stream::new(Owned::adopt(&self.context, raw, api.hipStreamDestroy, owned)), kind))
        })
    }

    /// The event stays the application's. `sycl::make_event` says for HIP that it is handed over,
    /// but upstream's adapter never destroys it, so programs do that themselves.
    unsafe fn adopt_marker(&self, raw: usize, _owned: bool) -> Result<Self::Marker> {
        // SAFETY: it is an event, and `hipEventDestroy` is its destructor.
        Ok(unsafe { Owned::adopt(&self.context, raw, self.context.api.hipEventDestroy, false) })
    }

    unsafe fn adopt_module(&self, raw: usize, owned: bool) -> Result<Module> {
        // SAFETY: it is a module, and `hipModuleUnload` is its destructor.
        let handle =
            unsafe { Owned::adopt(&self.context, raw, self.context.api.hipModuleUnload, owned) };
        Ok(Module { handle, _image: Vec::new() })
    }

    unsafe fn adopt_function(&self, raw: usize) -> Result<(Address, FunctionInfo, CString)> {
        // SAFETY: it is a function.
        let (function, info) =
            self.with(|api| unsafe { kernel::describe(api, Address(raw).as_ptr()) })?;
        Ok((function, info, CString::default()))
    }
}
