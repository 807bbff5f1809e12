//! Modules and kernels.

use std::ffi::CStr;
use std::ptr::null_mut;

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, FunctionInfo, Kernels, Launch, Result, ask, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::sys::*;
use crate::{CudaDriver, image};

/// A launch with more shared memory than this has to be allowed first.
const DEFAULT_SHARED_MEMORY: usize = 48 << 10;

/// A kernel.
pub struct Function {
    pub(crate) raw: Address,
    static_shared_memory: usize,
}

/// # Safety
/// `raw` is a live function of the current context.
pub(crate) unsafe fn describe(api: &Api, raw: CUfunction) -> Result<(Function, FunctionInfo)> {
    // SAFETY: as the caller promises.
    unsafe {
        let attribute = |name| fetch!(api, cuFuncGetAttribute(name, raw)).map(|n| n as usize);
        let mut info = FunctionInfo::default();
        info.max_group_size = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        info.registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
        info.local_memory = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
        info.private_memory = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
        // From CUDA 12.4. The first index that it refuses is the number of parameters.
        if let Some(describe) = api.cuFuncGetParamInfo {
            let (mut sizes, mut size) = (Vec::new(), 0);
            let end = loop {
                match describe(raw, sizes.len(), &mut 0, &mut size) {
                    CUDA_SUCCESS => sizes.push(size),
                    code => break code,
                }
            };
            info.parameters = (end == CUDA_ERROR_INVALID_VALUE).then_some(sizes);
        }
        Ok((Function { raw: Address::of(raw), static_shared_memory: info.local_memory }, info))
    }
}

impl CudaDriver {
    /// Lets a function have this much dynamic shared memory, and gives its handle. The context is
    /// current.
    #[inline]
    pub(crate) fn allow(&self, function: &Function, shared: u32) -> Result<CUfunction> {
        let raw = function.raw.as_ptr();
        if shared as usize + function.static_shared_memory > DEFAULT_SHARED_MEMORY {
            // Always all there is, so that two threads cannot lower each other's limit.
            let most = (self.info.local_memory - function.static_shared_memory) as i32;
            // SAFETY: the function is live.
            unsafe {
                call!(
                    self.api,
                    cuFuncSetAttribute(raw, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
                )
            }?;
        }
        Ok(raw)
    }
}

impl Kernels for CudaDriver {
    const OFFSET_TWIN: bool = true;
    const SPIN_IMAGE: Option<&[u8]> = Some(concat!(include_str!("spin.ptx"), "\0").as_bytes());

    type Module = Owned<CUmod_st, Context>;
    type Function = Function;

    fn check_image(image: &[u8]) -> Result<()> {
        image::check(image)
    }

    fn load_module(&self, image: &[u8], options: &str) -> Result<Self::Module> {
        let raw = self.with(|api| image::load(api, image, options))?;
        // SAFETY: the module is new, and `cuModuleUnload` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuModuleUnload) })
    }

    fn function(
        &self,
        module: &Self::Module,
        name: &CStr,
    ) -> Result<Option<(Function, FunctionInfo)>> {
        // SAFETY: the module is live, and so is the function once it is found.
        self.with(|api| unsafe {
            let mut raw = null_mut();
            if !ask!(
                api,
                CUDA_ERROR_NOT_FOUND,
                cuModuleGetFunction(&mut raw, module.raw(), name.as_ptr())
            )? {
                return Ok(None);
            }
            describe(api, raw).map(Some)
        })
    }

    #[inline(always)]
    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the caller answers for the kernel. The driver only reads the arguments.
        self.with(
            #[inline(always)]
            |api| unsafe {
                let Launch {
                    groups: [gx, gy, gz],
                    group_shape: [x, y, z],
                    local_memory: shared,
                    ..
                } = *launch;
                let (on, values) = (stream.raw(), launch.arguments.as_ptr().cast_mut().cast());
                let raw = self.allow(function, shared)?;
                match (launch.cluster, launch.cooperative) {
                    (None, false) => call!(
                        api,
                        cuLaunchKernel(raw, gx, gy, gz, x, y, z, shared, on, values, null_mut())
                    ),
                    (None, true) => call!(
                        api,
                        cuLaunchCooperativeKernel(raw, gx, gy, gz, x, y, z, shared, on, values)
                    ),
                    (Some(cluster), _) => launch_clusters(api, on, raw, launch, cluster),
                }
            },
        )
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(image::BUILTIN.into())
    }

    fn link(&self, images: &[&[u8]], options: &str) -> Result<Vec<u8>> {
        self.with(|api| image::link(api, images, options))
    }

    fn global(&self, module: &Self::Module, name: &CStr) -> Result<Option<(Address, usize)>> {
        let (mut first, mut size) = (0, 0);
        // SAFETY: the module is live.
        let found = self.with(|api| unsafe {
            ask!(
                api,
                CUDA_ERROR_NOT_FOUND,
                cuModuleGetGlobal_v2(&mut first, &mut size, module.raw(), name.as_ptr())
            )
        })?;
        Ok(found.then_some((Address(first as usize), size)))
    }

    fn occupancy(&self, function: &Function, group_size: u32, local_memory: u32) -> Result<u32> {
        // SAFETY: the function is live, and the answer is an `int`.
        let groups = self.with(|api| unsafe {
            let (raw, shared) = (self.allow(function, local_memory)?, local_memory as usize);
            fetch!(api, cuOccupancyMaxActiveBlocksPerMultiprocessor(raw, group_size as i32, shared))
        });
        groups.map(|groups| groups as u32)
    }
}

/// # Safety
/// As for [`Kernels::launch`], with the context current.
#[inline(never)]
unsafe fn launch_clusters(
    api: &Api,
    on: CUstream,
    raw: CUfunction,
    launch: &Launch<'_>,
    [x, y, z]: [u32; 3],
) -> Result<()> {
    let mut attributes = [CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, CU_LAUNCH_ATTRIBUTE_COOPERATIVE]
        .map(|id| CUlaunchAttribute { id, ..Default::default() });
    attributes[0].value.clusterDim = CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
    attributes[1].value.cooperative = launch.cooperative.into();
    let config = CUlaunchConfig {
        gridDimX: launch.groups[0],
        gridDimY: launch.groups[1],
        gridDimZ: launch.groups[2],
        blockDimX: launch.group_shape[0],
        blockDimY: launch.group_shape[1],
        blockDimZ: launch.group_shape[2],
        sharedMemBytes: launch.local_memory,
        hStream: on,
        attrs: attributes.as_mut_ptr(),
        numAttrs: 2,
    };
    // SAFETY: as the caller promises.
    unsafe {
        // Otherwise a cluster has at most 8 groups, whatever the GPU can do.
        call!(
            api,
            cuFuncSetAttribute(raw, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
        )?;
        call!(
            api,
            cuLaunchKernelEx?(
                &config,
                raw,
                launch.arguments.as_ptr().cast_mut().cast(),
                null_mut()
            )
        )
    }
}
