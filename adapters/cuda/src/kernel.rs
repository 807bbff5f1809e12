//! Modules, and launching their kernels.

use std::ffi::CStr;
use std::ptr::null_mut;

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, FunctionInfo, Kernels, Launch, Result, ask, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::function::Function;
use crate::sys::*;
use crate::{CudaDriver, binary, jit};

impl Kernels for CudaDriver {
    /// For readers of the deprecated name.
    const OFFSET_TWIN: bool = true;
    const SPIN_IMAGE: Option<&[u8]> = Some(concat!(include_str!("spin.ptx"), "\0").as_bytes());

    type Module = Owned<CUmod_st, Context>;
    type Function = Function;

    fn check_image(binary: &[u8]) -> Result<()> {
        binary::check(binary)
    }

    fn needs_offset_variant(&self) -> bool {
        true
    }

    /// Without concurrent managed access, as under WSL or before Pascal, the host crashes if it touches
    /// managed memory while any kernel runs. So the runtime must launch no kernel of its own there.
    fn spin_binary(&self) -> Option<&'static [u8]> {
        Self::SPIN_IMAGE.filter(|_| self.info.can.concurrent_shared_memory)
    }

    fn load_module(&self, binary: &[u8], options: &str) -> Result<Self::Module> {
        self.load_module_with_log(binary, options, &mut String::new())
    }

    fn load_module_with_log(
        &self,
        binary: &[u8],
        options: &str,
        log: &mut String,
    ) -> Result<Self::Module> {
        let raw = self.in_context(|api| jit::load(api, binary, options, log))?;
        // SAFETY: the module is new, and `cuModuleUnload` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuModuleUnload) })
    }

    fn function(
        &self,
        module: &Self::Module,
        name: &CStr,
    ) -> Result<Option<(Function, FunctionInfo)>> {
        let module = module.raw();
        self.in_context(|api| {
            let mut raw = null_mut();
            // SAFETY: the module is loaded, and the name is a C string.
            let found = unsafe {
                ask!(
                    api,
                    CUDA_ERROR_NOT_FOUND,
                    cuModuleGetFunction(&mut raw, module, name.as_ptr())
                )
            }?;
            if !found {
                return Ok(None);
            }
            // SAFETY: the kernel is of a module that is loaded in the current context.
            let described = unsafe { Function::describe(api, raw) }?;
            Ok(Some(described))
        })
    }

    #[inline]
    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        self.in_context(|api| {
            self.allow_shared_memory(function, launch.local_memory)?;
            let stream = stream.raw();
            let function = function.raw();
            // SAFETY: the stream is live and its context is current. The caller promises a kernel
            // that is sound to run with these arguments.
            unsafe {
                match launch.cluster {
                    None => launch_grid(api, stream, function, launch),
                    Some(cluster) => launch_clusters(api, stream, function, launch, cluster),
                }
            }
        })
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(include_str!("builtin.ptx").into())
    }

    fn link(&self, binaries: &[&[u8]], options: &str) -> Result<Vec<u8>> {
        self.in_context(|api| jit::link(api, binaries, options))
    }

    fn global(&self, module: &Self::Module, name: &CStr) -> Result<Option<(Address, usize)>> {
        let mut address = 0;
        let mut size = 0;
        // SAFETY: the module is loaded, the name is a C string, and both outputs are valid places to
        // write to.
        let found = self.in_context(|api| unsafe {
            ask!(
                api,
                CUDA_ERROR_NOT_FOUND,
                cuModuleGetGlobal_v2(&mut address, &mut size, module.raw(), name.as_ptr())
            )
        })?;
        Ok(found.then_some((Address(address as usize), size)))
    }

    fn occupancy(&self, function: &Function, group_size: u32, local_memory: u32) -> Result<u32> {
        let groups = self.in_context(|api| {
            self.allow_shared_memory(function, local_memory)?;
            let raw = function.raw();
            let threads = group_size as i32;
            let shared = local_memory as usize;
            // SAFETY: a `Function` is used only while its module is loaded, and the driver only
            // writes an `int`.
            unsafe {
                fetch!(api, cuOccupancyMaxActiveBlocksPerMultiprocessor(raw, threads, shared))
            }
        })?;
        Ok(groups as u32)
    }
}

/// Launches a kernel whose work-groups are not in clusters.
///
/// # Safety
/// The stream and the kernel are live, and their context is current. The kernel is sound to run
/// with this launch.
#[inline]
unsafe fn launch_grid(
    api: &Api,
    stream: CUstream,
    function: CUfunction,
    launch: &Launch<'_>,
) -> Result<()> {
    let [grid_x, grid_y, grid_z] = launch.groups;
    let [x, y, z] = launch.group_shape;
    let shared = launch.local_memory;
    let params = launch.kernel_params();
    // SAFETY: the caller promises live handles, and a kernel that is sound to run with this launch.
    unsafe {
        if launch.cooperative {
            call!(
                api,
                cuLaunchCooperativeKernel(
                    function, grid_x, grid_y, grid_z, x, y, z, shared, stream, params
                )
            )
        } else {
            let extra = null_mut();
            call!(
                api,
                cuLaunchKernel(
                    function, grid_x, grid_y, grid_z, x, y, z, shared, stream, params, extra
                )
            )
        }
    }
}

/// Launches a kernel in clusters of the given shape.
///
/// # Safety
/// The stream and the kernel are live, and their context is current. The kernel is sound to run
/// with this launch.
// Out of line, so that its large structs stay off the stack frame of an ordinary launch.
#[inline(never)]
unsafe fn launch_clusters(
    api: &Api,
    stream: CUstream,
    function: CUfunction,
    launch: &Launch<'_>,
    [x, y, z]: [u32; 3],
) -> Result<()> {
    let attribute = |id| CUlaunchAttribute { id, ..Default::default() };
    let mut cluster = attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    cluster.value.clusterDim = CUlaunchAttributeValue_union__bindgen_ty_1 { x, y, z };
    let mut cooperative = attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
    cooperative.value.cooperative = launch.cooperative.into();
    let mut attributes = [cluster, cooperative];
    let config = CUlaunchConfig {
        gridDimX: launch.groups[0],
        gridDimY: launch.groups[1],
        gridDimZ: launch.groups[2],
        blockDimX: launch.group_shape[0],
        blockDimY: launch.group_shape[1],
        blockDimZ: launch.group_shape[2],
        sharedMemBytes: launch.local_memory,
        hStream: stream,
        numAttrs: attributes.len() as u32,
        attrs: attributes.as_mut_ptr(),
    };

    // Without this attribute a cluster has at most 8 work-groups, whatever the GPU can do.
    let allow_large = CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
    // SAFETY: the caller promises a live kernel.
    unsafe { call!(api, cuFuncSetAttribute(function, allow_large, 1)) }?;
    // SAFETY: the caller promises live handles, and a kernel that is sound to run with this launch.
    // `attributes` outlives the call.
    unsafe { call!(api, cuLaunchKernelEx?(&config, function, launch.kernel_params(), null_mut())) }
}
