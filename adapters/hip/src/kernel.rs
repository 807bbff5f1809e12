//! Modules and kernels.

use std::ffi::CStr;
use std::ptr::null_mut;

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, FunctionInfo, Kernels, Launch, Result, ask, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::sys::*;
use crate::{HipDriver, image};

/// A loaded image.
pub struct Module {
    pub(crate) handle: Owned<ihipModule_t, Context>,
    /// HIP keeps a pointer to it.
    pub(crate) _image: Vec<u64>,
}

/// # Safety
/// `raw` is a live function.
pub(crate) unsafe fn describe(api: &Api, raw: hipFunction_t) -> Result<(Address, FunctionInfo)> {
    // SAFETY: as the caller promises.
    let attribute =
        |name| unsafe { fetch!(api, hipFuncGetAttribute(name, raw)) }.map(|n| n as usize);
    let mut info = FunctionInfo::default();
    info.max_group_size = attribute(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
    info.registers = attribute(HIP_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
    info.local_memory = attribute(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
    info.private_memory = attribute(HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
    Ok((Address::of(raw), info))
}

impl Kernels for HipDriver {
    const OFFSET_TWIN: bool = true;

    type Module = Module;
    type Function = Address;

    fn check_image(image: &[u8]) -> Result<()> {
        image::check(image).map(drop)
    }

    fn load_module(&self, image: &[u8], _: &str) -> Result<Module> {
        let (raw, _image) = self.with(|api| image::load(api, image, &self.info.architecture))?;
        // SAFETY: the module is new, and `hipModuleUnload` is its destructor.
        let handle = unsafe { Owned::new(&self.context, raw, self.context.api.hipModuleUnload) };
        Ok(Module { handle, _image })
    }

    fn function(&self, module: &Module, name: &CStr) -> Result<Option<(Address, FunctionInfo)>> {
        // SAFETY: the module is live, and so is the function once it is found.
        self.with(|api| unsafe {
            let (mut raw, module) = (null_mut(), module.handle.raw());
            let found = api.probe(|| {
                ask!(api, hipErrorNotFound, hipModuleGetFunction(&mut raw, module, name.as_ptr()))
            })?;
            found.then(|| describe(api, raw)).transpose()
        })
    }

    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Address,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let Launch { groups: [gx, gy, gz], group_shape: [x, y, z], local_memory: local, .. } =
            *launch;
        let (raw, on, values) =
            (function.as_ptr(), stream.for_work(), launch.arguments.as_ptr().cast_mut().cast());
        // SAFETY: the caller answers for the kernel. HIP only reads the arguments.
        self.with(|api| unsafe {
            if launch.cooperative {
                call!(
                    api,
                    hipModuleLaunchCooperativeKernel(raw, gx, gy, gz, x, y, z, local, on, values)
                )
            } else {
                call!(
                    api,
                    hipModuleLaunchKernel(raw, gx, gy, gz, x, y, z, local, on, values, null_mut())
                )
            }
        })
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        image::builtin(self.context.api, &self.info.architecture)
    }

    fn global(&self, module: &Module, name: &CStr) -> Result<Option<(Address, usize)>> {
        let (mut first, mut size, module) = (null_mut(), 0, module.handle.raw());
        // SAFETY: the module is live.
        let found = self.with(|api| unsafe {
            api.probe(|| {
                ask!(
                    api,
                    hipErrorNotFound,
                    hipModuleGetGlobal(&mut first, &mut size, module, name.as_ptr())
                )
            })
        })?;
        Ok(found.then(|| (Address::of(first), size)))
    }

    fn occupancy(&self, function: &Address, group_size: u32, local_memory: u32) -> Result<u32> {
        let (raw, size, local) = (function.as_ptr(), group_size as i32, local_memory as usize);
        // SAFETY: the function is live, and the answer is an `int`.
        let groups = self.with(|api| unsafe {
            fetch!(api, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(raw, size, local))
        });
        groups.map(|groups| groups as u32)
    }
}
