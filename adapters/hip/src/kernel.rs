//! Modules, and launching their kernels.

use std::ffi::CStr;
use std::fmt;
use std::ptr::null_mut;

use urtick_driver::binary::terminated_copy;
use urtick_driver::vendor::{Owned, as_build_failure};
use urtick_driver::{Address, Error, FunctionInfo, Kernels, Launch, Result, ask, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::quirks::UnreadableKernels;
use crate::sys::*;
use crate::{HipDriver, binary, hiprtc, quirks};

/// A loaded binary.
pub struct Module {
    pub(crate) handle: Owned<ihipModule_t, Context>,
    /// The copy that the module was loaded from, which HIP keeps a pointer to. It is declared after
    /// the handle so that it is dropped after the module is unloaded. An adopted module has none.
    _binary: Vec<u64>,
    unreadable: UnreadableKernels,
}

impl Module {
    pub(crate) fn adopted(handle: Owned<ihipModule_t, Context>) -> Self {
        Self { handle, _binary: Vec::new(), unreadable: UnreadableKernels::default() }
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("handle", &self.handle).finish_non_exhaustive()
    }
}

impl Kernels for HipDriver {
    /// For readers of the deprecated name.
    const OFFSET_TWIN: bool = true;

    type Module = Module;
    /// A `hipFunction_t`, as an address so that it is `Send`.
    type Function = Address;

    fn check_image(binary: &[u8]) -> Result<()> {
        binary::check(binary)?;
        Ok(())
    }

    fn select_binary(&self, binaries: &[&[u8]]) -> usize {
        let loads = |binary: &[u8]| {
            quirks::without_last_error(self.api(), || self.load_module(binary, "").is_ok())
        };
        binary::select(binaries, &self.info.architecture, loads)
    }

    fn needs_offset_variant(&self) -> bool {
        true
    }

    /// HIP takes no options, and writes no log.
    fn load_module(&self, binary: &[u8], _options: &str) -> Result<Module> {
        self.in_context(|api| {
            let targets = binary::check(binary)?;
            let copy = terminated_copy(binary);
            // SAFETY: the sizes inside the binary are checked, and the module keeps the copy.
            let raw = unsafe { fetch!(api, hipModuleLoadData(copy.as_ptr().cast())) }
                .map_err(|cause| explain_load_failure(cause, &targets, &self.info.architecture))?;
            // SAFETY: the module is new, and `hipModuleUnload` is its destructor.
            let handle = unsafe { Owned::new(&self.context, raw, api.hipModuleUnload) };
            let unreadable = UnreadableKernels::find(self.version, binary);
            Ok(Module { handle, _binary: copy, unreadable })
        })
    }

    fn function(&self, module: &Module, name: &CStr) -> Result<Option<(Address, FunctionInfo)>> {
        module.unreadable.check(name)?;
        let module = module.handle.raw();
        self.in_context(|api| {
            let mut raw = null_mut();
            // SAFETY: the module is loaded, and the name is a C string.
            let found = quirks::without_last_error(api, || unsafe {
                ask!(api, hipErrorNotFound, hipModuleGetFunction(&mut raw, module, name.as_ptr()))
            })?;
            if !found {
                return Ok(None);
            }
            // SAFETY: the kernel is of a module that is loaded.
            let info = unsafe { function_info(api, raw) }?;
            Ok(Some((Address::of(raw), info)))
        })
    }

    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Address,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let function = function.as_ptr();
        let stream = stream.raw_for_work();
        let [grid_x, grid_y, grid_z] = launch.groups;
        let [x, y, z] = launch.group_shape;
        let shared = launch.local_memory;
        let params = launch.kernel_params();
        // SAFETY: the stream is live, and the caller promises a kernel that is sound to run with
        // these arguments.
        self.in_context(|api| unsafe {
            if launch.cooperative {
                call!(
                    api,
                    hipModuleLaunchCooperativeKernel(
                        function, grid_x, grid_y, grid_z, x, y, z, shared, stream, params
                    )
                )
            } else {
                let extra = null_mut();
                call!(
                    api,
                    hipModuleLaunchKernel(
                        function, grid_x, grid_y, grid_z, x, y, z, shared, stream, params, extra
                    )
                )
            }
        })
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        hiprtc::compile_builtin(self.version.major, &self.info.architecture)
    }

    fn global(&self, module: &Module, name: &CStr) -> Result<Option<(Address, usize)>> {
        let module = module.handle.raw();
        let name = name.as_ptr();
        let mut address = null_mut();
        let mut size = 0;
        let found = self.in_context(|api| {
            // SAFETY: the module is loaded, the name is a C string, and both outputs are valid
            // places to write to.
            quirks::without_last_error(api, || unsafe {
                ask!(
                    api,
                    hipErrorNotFound,
                    hipModuleGetGlobal(&mut address, &mut size, module, name)
                )
            })
        })?;
        Ok(found.then_some((Address::of(address), size)))
    }

    fn occupancy(&self, function: &Address, group_size: u32, local_memory: u32) -> Result<u32> {
        let raw = function.as_ptr();
        let threads = group_size as i32;
        let shared = local_memory as usize;
        // SAFETY: a kernel is used only while its module is loaded, and HIP only writes an `int`.
        let groups = self.in_context(|api| unsafe {
            fetch!(api, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(raw, threads, shared))
        })?;
        Ok(groups as u32)
    }
}

/// Names both the binary's targets and the device's architecture in the message of a failure.
fn explain_load_failure(cause: Error, targets: &[String], architecture: &str) -> Error {
    let targets = targets.join(", ");
    let targets = if targets.is_empty() { "an unnamed target" } else { &targets };
    let meaning = format!("cannot load a binary for {targets} on {architecture}");
    as_build_failure(cause, &meaning)
}

/// Reads a kernel's needs and limits.
///
/// # Safety
/// `function` is a live kernel.
pub(crate) unsafe fn function_info(api: &Api, function: hipFunction_t) -> Result<FunctionInfo> {
    // SAFETY: the caller promises a live kernel, and HIP only writes an `int`.
    let attribute = |name| unsafe { fetch!(api, hipFuncGetAttribute(name, function)) };
    let mut info = FunctionInfo::default();
    info.max_group_size = attribute(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize;
    info.registers = attribute(HIP_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
    info.local_memory = attribute(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)? as usize;
    info.private_memory = attribute(HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)? as usize;
    Ok(info)
}
