//! Kernels, their arguments, and launches.

use std::sync::Weak;

use parking_lot::Mutex;
use rt::{Access, Argument, Range};
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::device::Device;
use super::enqueue::{Events, Target};
use super::prelude::*;
use super::program::Program;
use super::queue::Queue;

/// No kernel has more parameters than a GPU takes bytes of arguments. This is the limit where the
/// driver cannot tell their number.
const MAX_ARGUMENTS: usize = 4096;

pub(crate) struct Kernel<D: Driver> {
    inner: rt::Kernel<D>,
    program: Shared<Program<D>>,
    arguments: Mutex<Vec<Stored<D>>>,
}
object!(Kernel, ur_kernel_handle_t_, UR_RESULT_ERROR_INVALID_KERNEL);

enum Stored<D: Driver> {
    Unset,
    Value(SmallVec<[u8; 32]>),
    Local(usize),
    /// SYCL caches kernels for good, so an argument must not keep a buffer's memory.
    Buffer(Weak<Handle<Buffer<D>>>, Access),
}

impl<D: Driver> Kernel<D> {
    fn set(&self, index: u32, checked: &Argument<'_, D>, stored: Stored<D>) -> Result {
        let index = index as usize;
        self.inner.check_argument(index, checked)?;
        require!(
            index < MAX_ARGUMENTS,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX,
            "no kernel has an argument {index}"
        );
        let mut arguments = self.arguments.lock();
        if arguments.len() <= index {
            arguments.resize_with(index + 1, || Stored::Unset);
        }
        arguments[index] = stored;
        Ok(())
    }

    fn set_value(&self, index: u32, bytes: &[u8]) -> Result {
        self.set(index, &Argument::Value(bytes), Stored::Value(SmallVec::from_slice(bytes)))
    }
}

/// The dimensions, offset and size of a launch.
pub(crate) struct Global(usize, Range);

take!([] Global = |dimensions: u32, offset: *const usize, size: *const usize| {
    let dimensions = dimensions.0 as usize;
    require!((1..=3).contains(&dimensions), UR_RESULT_ERROR_INVALID_WORK_DIMENSION, "a range has 1 to 3 dimensions, not {dimensions}");
    // SAFETY: each is null, or has an element for each dimension.
    let (offset, global) = unsafe { (sizes(offset.0, dimensions, 0), sizes(size.0, dimensions, 1)) };
    let global = global.ok_or_else(|| null(size.1))?;
    Global(dimensions, Range { global, group: None, offset: offset.unwrap_or_default() })
});

/// # Safety
/// `first` is null, or has `dimensions` elements.
unsafe fn sizes(first: *const usize, dimensions: usize, unused: usize) -> Option<[usize; 3]> {
    // SAFETY: as the caller promises.
    let size = |axis| if axis < dimensions { unsafe { first.add(axis).read() } } else { unused };
    (!first.is_null()).then(|| [0, 1, 2].map(size))
}

fn check_properties(properties: &[ur_kernel_launch_property_t]) -> Result {
    for property in properties {
        // SAFETY: the id says which field is set.
        let refused = unsafe {
            match property.id {
                // Letting a kernel begin early is a hint.
                UR_KERNEL_LAUNCH_PROPERTY_ID_IGNORE
                | UR_KERNEL_LAUNCH_PROPERTY_ID_OPPORTUNISTIC_QUEUE_SERIALIZE => None,
                UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE => {
                    (property.value.cooperative != 0).then_some("cooperative launches")
                }
                UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY => {
                    (property.value.workgroup_mem_size != 0).then_some("work-group scratch memory")
                }
                UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION => Some("cluster launches"),
                id => return Err(Failure::unknown("launch property", id)),
            }
        };
        if let Some(feature) = refused {
            return Err(failure!(
                UR_RESULT_ERROR_UNSUPPORTED_FEATURE,
                "urtick does not have {feature}"
            ));
        }
    }
    Ok(())
}

impl<D: Driver> Api<D> {
    pub fn urKernelCreate(
        program: Lent<Program<D>>,
        name: &CStr,
        out: Out<ur_kernel_handle_t>,
    ) -> Result {
        let inner = rt::Kernel::new(&program.inner, name)?;
        out.put(Handle::create(Kernel {
            inner,
            program: program.share(),
            arguments: Mutex::default(),
        }))
    }

    pub fn urKernelRetain(kernel: Lent<Kernel<D>>) -> Result {
        kernel.retain()
    }

    pub fn urKernelRelease(kernel: Released<Kernel<D>>) -> Result {
        kernel.release()
    }

    pub fn urKernelSetArgValue(
        kernel: Lent<Kernel<D>>,
        index: u32,
        size: usize,
        _: Option<Address>,
        value: Address,
    ) -> Result {
        const MAX_SIZE: usize = 32 << 10;
        require!(
            size <= MAX_SIZE,
            UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE,
            "no kernel takes an argument of {size} bytes"
        );
        // SAFETY: the value has this size.
        kernel.set_value(index, unsafe { std::slice::from_raw_parts(value.as_ptr(), size) })
    }

    pub fn urKernelSetArgPointer(
        kernel: Lent<Kernel<D>>,
        index: u32,
        _: Option<Address>,
        pointer: Option<Address>,
    ) -> Result {
        kernel.set_value(index, &pointer.unwrap_or_default().0.to_ne_bytes())
    }

    pub fn urKernelSetArgLocal(
        kernel: Lent<Kernel<D>>,
        index: u32,
        size: usize,
        _: Option<Address>,
    ) -> Result {
        kernel.set(index, &Argument::Local(size), Stored::Local(size))
    }

    pub fn urKernelSetArgMemObj(
        kernel: Lent<Kernel<D>>,
        index: u32,
        properties: Option<&ur_kernel_arg_mem_obj_properties_t>,
        buffer: Option<Lent<Buffer<D>>>,
    ) -> Result {
        let flags = properties.map_or(0, |properties| properties.memoryAccess);
        check_flags("memory flags", flags, UR_MEM_FLAGS_MASK)?;
        let Some(buffer) = buffer else {
            return Self::urKernelSetArgPointer(kernel, index, None, None);
        };
        let access = if flags == UR_MEM_FLAG_READ_ONLY { Access::Read } else { Access::ReadWrite };
        let stored = Stored::Buffer(Arc::downgrade(&buffer), access);
        kernel.set(index, &Argument::Memory(buffer.span()?, access), stored)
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

    pub fn urEnqueueKernelLaunch(
        target: Target<D>,
        kernel: Lent<Kernel<D>>,
        Global(dimensions, range): Global,
        group: Option<Address>,
        properties: &[ur_kernel_launch_property_t],
        events: Events<D>,
    ) -> Result {
        check_properties(properties)?;
        // SAFETY: it is null, or has an element for each dimension.
        let group = unsafe { sizes(group.unwrap_or_default().as_ptr(), dimensions, 1) };

        // Declared first, so that a last reference is not dropped under the lock.
        let mut buffers = SmallVec::<[_; 8]>::new();
        let stored = kernel.arguments.lock();
        buffers.extend(stored.iter().filter_map(|argument| match argument {
            Stored::Buffer(buffer, _) => Some(buffer.upgrade()),
            _ => None,
        }));
        let mut buffers = buffers.iter();
        let mut arguments = SmallVec::<[_; 16]>::new();
        for (index, argument) in stored.iter().enumerate() {
            let refuse =
                |code, why| failure!(code, "argument {index} of {:?} {why}", kernel.inner.name());
            arguments.push(match argument {
                Stored::Unset => {
                    Err(refuse(UR_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX, "is not set"))?
                }
                Stored::Value(bytes) => Argument::Value(bytes),
                Stored::Local(size) => Argument::Local(*size),
                Stored::Buffer(_, access) => match buffers.next() {
                    Some(Some(buffer)) => Argument::Memory(buffer.span()?, *access),
                    _ => Err(refuse(
                        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
                        "is a buffer that was released",
                    ))?,
                },
            });
        }
        // SAFETY: under UR the application answers for what its kernel does.
        let launch =
            unsafe { Command::launch(&kernel.inner, Range { group, ..range }, &arguments) };
        target.enqueue(UR_COMMAND_KERNEL_LAUNCH, launch, events)
    }

    pub fn urKernelGetSuggestedLocalWorkSize(
        kernel: Lent<Kernel<D>>,
        queue: Lent<Queue<D>>,
        Global(dimensions, range): Global,
        out: Address,
    ) -> Result {
        let group = kernel.inner.default_group(queue.inner.device(), range.global)?;
        // SAFETY: it has an element for each dimension.
        unsafe { out.as_ptr::<usize>().copy_from_nonoverlapping(group.as_ptr(), dimensions) };
        Ok(())
    }

    pub fn urKernelGetInfo(kernel: Lent<Kernel<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_KERNEL_INFO_FUNCTION_NAME => info.text(kernel.inner.name().to_bytes()),
            UR_KERNEL_INFO_NUM_ARGS => {
                let known = kernel.inner.parameters().map(<[_]>::len);
                info.value(known.unwrap_or_else(|| kernel.arguments.lock().len()) as u32)
            }
            UR_KERNEL_INFO_REFERENCE_COUNT => info.value(kernel.count()),
            UR_KERNEL_INFO_CONTEXT => info.value(kernel.program.context.raw()),
            UR_KERNEL_INFO_PROGRAM => info.value(kernel.program.raw()),
            UR_KERNEL_INFO_ATTRIBUTES => info.text(""),
            UR_KERNEL_INFO_NUM_REGS => {
                let built =
                    kernel.program.inner.images().filter_map(|(it, _)| kernel.inner.info(it).ok());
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
