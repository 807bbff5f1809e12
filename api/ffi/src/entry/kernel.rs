//! Kernels.

use super::arguments::Arguments;
use super::device::Device;
use super::prelude::*;
use super::program::Program;

pub(crate) struct Kernel<D: Driver> {
    pub inner: rt::Kernel<D>,
    pub program: Shared<Program<D>>,
    /// A launch takes a reference, so that it holds no lock while the driver may block.
    pub arguments: Mutex<Option<Arc<Arguments<D>>>>,
}
object!(Kernel, ur_kernel_handle_t_, UR_RESULT_ERROR_INVALID_KERNEL);

impl<D: Driver> Kernel<D> {
    pub fn create(inner: rt::Kernel<D>, program: Shared<Program<D>>) -> ur_kernel_handle_t {
        Handle::create(Self { inner, program, arguments: Mutex::new(None) })
    }
}

impl<D: Driver> Api<D> {
    pub fn urKernelCreate(
        program: Lent<Program<D>>,
        name: &CStr,
        out: Out<ur_kernel_handle_t>,
    ) -> Result {
        out.put(Kernel::create(rt::Kernel::new(&program.inner, name)?, program.share()))
    }

    pub fn urKernelRetain(kernel: Lent<Kernel<D>>) -> Result {
        kernel.retain()
    }

    pub fn urKernelRelease(kernel: Released<Kernel<D>>) -> Result {
        kernel.release()
    }

    /// Every kernel can reach all USM, and the driver balances the cache by itself.
    pub fn urKernelSetExecInfo(
        _: Lent<Kernel<D>>,
        name: u32,
        _: usize,
        _: Option<Address>,
        _: Address,
    ) -> Result {
        if name <= UR_KERNEL_EXEC_INFO_CACHE_CONFIG {
            Ok(())
        } else {
            Err(Failure::unknown("execution setting", name))
        }
    }

    pub fn urKernelGetInfo(kernel: Lent<Kernel<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_KERNEL_INFO_FUNCTION_NAME => info.text(kernel.inner.name().to_bytes()),
            UR_KERNEL_INFO_NUM_ARGS => {
                let known = kernel.inner.parameters().map(<[_]>::len);
                info.value(
                    known.unwrap_or_else(|| kernel.arguments().map_or(0, |it| it.count())) as u32
                )
            }
            UR_KERNEL_INFO_REFERENCE_COUNT => info.value(kernel.count()),
            UR_KERNEL_INFO_CONTEXT => info.value(kernel.program.context.raw()),
            UR_KERNEL_INFO_PROGRAM => info.value(kernel.program.raw()),
            UR_KERNEL_INFO_ATTRIBUTES => info.text(""),
            UR_KERNEL_INFO_NUM_REGS => {
                let built =
                    kernel.program.inner.devices().filter_map(|it| kernel.inner.info(it).ok());
                info.value(built.map(|function| function.registers).max().unwrap_or(0))
            }
            UR_KERNEL_INFO_SPILL_MEM_SIZE => Err(Failure::unanswered("kernel query", name)),
            _ => Err(Failure::unknown("kernel query", name)),
        }
    }

    pub fn urKernelGetGroupInfo(
        kernel: Lent<Kernel<D>>,
        device: Lent<Device<D>>,
        name: u32,
        info: Info,
    ) -> Result {
        let (function, limits) = (kernel.inner.info(device.inner())?, kernel.inner.limits());
        let device = device.inner().info();
        match name {
            UR_KERNEL_GROUP_INFO_GLOBAL_WORK_SIZE => info.value(
                [0, 1, 2].map(|axis| device.max_groups[axis] * device.max_group_shape[axis]),
            ),
            UR_KERNEL_GROUP_INFO_WORK_GROUP_SIZE => info.value(function.max_group_size),
            UR_KERNEL_GROUP_INFO_COMPILE_WORK_GROUP_SIZE => {
                info.value(limits.required.unwrap_or_default())
            }
            UR_KERNEL_GROUP_INFO_COMPILE_MAX_WORK_GROUP_SIZE => {
                info.value(limits.max_shape.unwrap_or_default())
            }
            UR_KERNEL_GROUP_INFO_COMPILE_MAX_LINEAR_WORK_GROUP_SIZE => {
                info.value(limits.max_size.unwrap_or(0))
            }
            UR_KERNEL_GROUP_INFO_LOCAL_MEM_SIZE => info.value(function.local_memory),
            UR_KERNEL_GROUP_INFO_PRIVATE_MEM_SIZE => info.value(function.private_memory),
            UR_KERNEL_GROUP_INFO_PREFERRED_WORK_GROUP_SIZE_MULTIPLE => {
                info.value(device.sub_group_size)
            }
            _ => Err(Failure::unknown("work-group query", name)),
        }
    }

    pub fn urKernelGetSubGroupInfo(
        kernel: Lent<Kernel<D>>,
        device: Lent<Device<D>>,
        name: u32,
        info: Info,
    ) -> Result {
        let (function, size) =
            (kernel.inner.info(device.inner())?, device.inner().info().sub_group_size);
        info.value(match name {
            UR_KERNEL_SUB_GROUP_INFO_MAX_SUB_GROUP_SIZE => size as u32,
            UR_KERNEL_SUB_GROUP_INFO_MAX_NUM_SUB_GROUPS => {
                function.max_group_size.div_ceil(size) as u32
            }
            UR_KERNEL_SUB_GROUP_INFO_COMPILE_NUM_SUB_GROUPS => 0,
            UR_KERNEL_SUB_GROUP_INFO_SUB_GROUP_SIZE_INTEL => {
                kernel.inner.limits().sub_group_size.unwrap_or(0)
            }
            _ => return Err(Failure::unknown("sub-group query", name)),
        })
    }
}
