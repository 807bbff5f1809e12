//! HIP's own handles, given out and adopted.

use std::ffi::CString;

use urtick_driver::vendor::Owned;
use urtick_driver::{
    Address, FunctionInfo, Interop, Native, Priority, Result, StreamKind, call, ensure, error,
};

use crate::HipDriver;
use crate::kernel::{Module, function_info};
use crate::stream::{Stream, hipStreamLegacy};
use crate::sys::*;

impl Interop for HipDriver {
    const HAS_NATIVE_HANDLES: bool = true;

    fn native(&self, object: Native<'_, Self>) -> Result<usize> {
        match object {
            Native::Device => Ok(self.ordinal() as usize),
            Native::Context => Err(error!(Unsupported, "HIP has no contexts: use the device")),
            Native::Stream(stream) => Ok(stream.handle.native()),
            Native::Marker(marker) => Ok(marker.native()),
            Native::Module(module) => Ok(module.handle.native()),
            Native::Function(function) => Ok(function.0),
            Native::Graph(graph) => Ok(graph.native()),
        }
    }

    fn native_executable(&self, executable: &Self::Executable) -> Result<usize> {
        Ok(executable.native())
    }

    fn as_current(&self, work: &dyn Fn()) -> Result<()> {
        self.in_context(|_| {
            work();
            Ok(())
        })
    }

    fn make_current(&self) -> Result<()> {
        self.context.make_current()?;
        Ok(())
    }

    unsafe fn adopt_stream(&self, raw: usize, owned: bool) -> Result<(Stream, StreamKind)> {
        // `hipStreamLegacy` is another name for the null stream, and `hipStreamGetFlags` crashes on it.
        let raw = if Address(raw) == hipStreamLegacy { 0 } else { raw };
        let kind = self.in_context(|api| {
            let handle: hipStream_t = Address(raw).as_ptr();
            if handle.is_null() {
                return Ok(StreamKind::Null);
            }
            let mut device = self.ordinal();
            let mut flags = 0;
            // SAFETY: the caller promises a live stream, and HIP only writes two integers.
            unsafe {
                call!(api, hipStreamGetDevice(handle, &mut device))?;
                call!(api, hipStreamGetFlags(handle, &mut flags))?;
            }
            ensure!(
                device == self.ordinal(),
                InvalidDevice,
                "the stream is not of {}",
                self.info.name
            );
            if flags == hipStreamNonBlocking {
                Ok(StreamKind::Work(Priority::Normal))
            } else {
                Ok(StreamKind::Blocking(Priority::Normal))
            }
        })?;
        // SAFETY: the stream is null or of this device, the caller promises that it outlives the
        // result, and `hipStreamDestroy` is its destructor.
        let handle =
            unsafe { Owned::adopt(&self.context, raw, self.api().hipStreamDestroy, owned) };
        Ok((Stream::new(handle), kind))
    }

    /// The event is always borrowed. For HIP, `sycl::make_event` says that the event is handed over,
    /// but upstream's adapter never destroys it, so programs destroy it themselves.
    unsafe fn adopt_marker(&self, raw: usize, _owned: bool) -> Result<Self::Marker> {
        let owned = false;
        // SAFETY: the caller promises an event that outlives the result, and `hipEventDestroy` is
        // its destructor.
        Ok(unsafe { Owned::adopt(&self.context, raw, self.api().hipEventDestroy, owned) })
    }

    unsafe fn adopt_module(&self, raw: usize, owned: bool) -> Result<Module> {
        // SAFETY: the caller promises a module of this device that outlives the result, and
        // `hipModuleUnload` is its destructor.
        let handle = unsafe { Owned::adopt(&self.context, raw, self.api().hipModuleUnload, owned) };
        Ok(Module::adopted(handle))
    }

    /// The name is empty, because this back end does not ask HIP for it.
    unsafe fn adopt_function(&self, raw: usize) -> Result<(Address, FunctionInfo, CString)> {
        let function = Address(raw);
        // SAFETY: the caller promises a live kernel.
        let info = self.in_context(|api| unsafe { function_info(api, function.as_ptr()) })?;
        Ok((function, info, CString::default()))
    }
}
