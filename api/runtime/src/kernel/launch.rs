//! Checks a kernel's launch, and lays out its arguments for the driver.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{DeviceInfo, Driver, Launch, Result, ensure, on_cold_path};

use super::local_memory::{Alignment, LocalMemory};
use super::range::GroupRules;
use super::{Argument, Function, Kernel, Range};
use crate::Device;
use crate::command::SubmitContext;
use crate::queue::KernelNames;
use crate::queue::observe::Observer;
use crate::queue::observe::facts::KernelLaunch;
use crate::timing::Demand;

/// A launch with more arguments than this allocates.
const INLINE_ARGUMENTS: usize = 32;

/// What follows the arguments of a kernel whose parameters the driver cannot tell. libsycl leaves
/// out local memory of no bytes, which goes unnoticed if it is the last. The driver then reads this.
static SPARE_ARGUMENT: u64 = 0;

/// What a launch can have beyond its range.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct LaunchOptions {
    /// Whether all work-groups run at once, so that they can wait for each other. There may be no
    /// more than [`Kernel::max_cooperative_groups`].
    pub cooperative: bool,
    /// The work-groups of a cluster in each dimension, which divide the launch's.
    pub cluster: Option<[u32; 3]>,
    /// Bytes at the start of the work-group's local memory, before any local argument.
    pub scratch: usize,
}

impl LaunchOptions {
    builder_methods! {
        with_cooperative(cooperative: bool);
        with_cluster(cluster: Option<[u32; 3]>);
        with_scratch(scratch: usize);
    }

    /// Checks that the device can make a cooperative or a cluster launch of so many work-groups.
    #[cold]
    fn check(&self, device: &DeviceInfo, groups: [usize; 3]) -> Result<()> {
        let name = &device.name;
        let is_possible = device.can.cooperative_launch || !self.cooperative;
        ensure!(is_possible, Unsupported, "{name} has no cooperative launches");
        let Some(cluster) = self.cluster else { return Ok(()) };
        ensure!(device.can.cluster_launch, Unsupported, "{name} has no cluster launches");
        let divides = (0..3).all(|axis| groups[axis].is_multiple_of(cluster[axis] as usize));
        ensure!(
            divides,
            InvalidValue,
            "clusters of {cluster:?} do not divide {groups:?} work-groups"
        );
        Ok(())
    }
}

/// A launch whose range and arguments are checked.
///
/// It borrows what it can and owns nothing, because every launch moves it several times.
pub(crate) struct PreparedLaunch<'a, D: Driver> {
    kernel: &'a Kernel<D>,
    function: &'a Function<D>,
    device: &'a Device<D>,
    range: &'a Range,
    options: &'a LaunchOptions,
    arguments: &'a [Argument<'a, D>],
    groups: [u32; 3],
    group_shape: [u32; 3],
    /// Bytes of local memory beyond what the kernel declares.
    local_memory: u32,
    local_alignment: Alignment,
    /// Whether each argument is plain bytes, which the driver reads where they lie.
    are_all_values: bool,
    /// Whether `function` is the offset variant, which takes the global offset as one more argument.
    is_offset_variant: bool,
}

impl<'a, D: Driver> PreparedLaunch<'a, D> {
    /// Checks a launch whose range is not empty.
    #[inline(always)]
    pub fn new(
        submit_context: &mut SubmitContext<'a, D>,
        kernel: &'a Kernel<D>,
        range: &'a Range,
        options: &'a LaunchOptions,
        arguments: &'a [Argument<'a, D>],
    ) -> Result<Self> {
        let device_index = kernel.check_launch(submit_context, arguments.len())?;
        let device = submit_context.device.info();

        let mut offset_variant = None;
        if range.offset != [0; 3] && submit_context.device.driver.needs_offset_variant() {
            offset_variant = kernel.offset_variant(device_index)?;
        }
        let function = match offset_variant {
            Some(variant) => {
                let offset = range.offset;
                let fits = offset.iter().all(|&id| u32::try_from(id).is_ok());
                ensure!(fits, InvalidValue, "the global offset {offset:?} does not fit in 32 bits");
                variant
            }
            None => kernel.function(device_index)?,
        };

        let grid = GroupRules::new(device, &kernel.limits, &function.info).grid(range)?;
        if options.cooperative || options.cluster.is_some() {
            options.check(device, grid.groups)?;
        }

        // Only a launch of plain values that is sure to fit skips the layout of its local memory.
        let mut is_plain = function.fits_device;
        for (index, argument) in arguments.iter().enumerate() {
            kernel.check_argument(index, argument)?;
            is_plain &= matches!(argument, Argument::Value(_));
        }
        let mut local = LocalMemory::new(0, Alignment::Widest);
        if !is_plain || options.scratch > 0 {
            note_memory_arguments(submit_context, arguments)?;
            local = kernel.fit_local_memory(submit_context.device, function, options, arguments)?;
        }

        Ok(Self {
            kernel,
            function,
            device: submit_context.device,
            range,
            options,
            arguments,
            groups: grid.groups.map(|count| count as u32),
            group_shape: grid.group_shape.map(|size| size as u32),
            local_memory: local.used as u32,
            local_alignment: local.alignment,
            are_all_values: is_plain,
            is_offset_variant: offset_variant.is_some(),
        })
    }

    /// Calls `take` with the driver's function and the launch, whose pointers to the arguments are
    /// valid during that call.
    #[inline(always)]
    pub fn with_arguments(
        &self,
        take: impl FnOnce(&D::Function, Launch<'_>) -> Result<()>,
    ) -> Result<()> {
        // The last pointer is for the offset or the spare argument.
        let count = self.arguments.len();
        let mut on_stack = [std::ptr::null::<c_void>(); INLINE_ARGUMENTS + 1];
        let mut on_heap;
        let pointers = if count <= INLINE_ARGUMENTS {
            &mut on_stack[..count + 1]
        } else {
            on_heap = on_cold_path(|| vec![std::ptr::null(); count + 1]);
            &mut on_heap[..]
        };
        for (pointer, argument) in pointers.iter_mut().zip(self.arguments) {
            if let Argument::Value(bytes) = argument {
                *pointer = bytes.as_ptr().cast();
            }
        }
        // The driver reads `addresses` and `offset` through the pointers, so both outlive `take`.
        let addresses;
        let offset;
        if !self.are_all_values {
            addresses = self.memory_addresses()?;
            let unfilled = pointers.iter_mut().filter(|pointer| pointer.is_null());
            for (pointer, address) in unfilled.zip(&addresses) {
                *pointer = std::ptr::from_ref(address).cast();
            }
        }
        let mut pointer_count = count + 1;
        if self.is_offset_variant {
            offset = self.range.offset.map(|id| id as u32);
            pointers[count] = offset.as_ptr().cast();
        } else if self.kernel.parameter_sizes.is_none() {
            pointers[count] = std::ptr::from_ref(&SPARE_ARGUMENT).cast();
        } else {
            pointer_count = count;
        }
        let launch = Launch {
            groups: self.groups,
            group_shape: self.group_shape,
            offset: self.range.offset,
            local_memory: self.local_memory,
            cooperative: self.options.cooperative,
            cluster: self.options.cluster,
            arguments: &pointers[..pointer_count],
        };
        take(&self.function.native, launch)
    }

    /// The address of each memory argument and the offset of each local one, in the arguments' order.
    /// The host and all devices are little-endian, so a parameter of 4 bytes gets the low half.
    #[inline(never)]
    fn memory_addresses(&self) -> Result<SmallVec<[u64; 8]>> {
        let mut addresses = SmallVec::new();
        let mut local_memory = LocalMemory::new(self.options.scratch, self.local_alignment);
        for argument in self.arguments {
            match *argument {
                Argument::Value(_) => {}
                Argument::Memory(span, _) => addresses.push(span.address_on(self.device)?.0 as u64),
                Argument::Local(size) => addresses.push(local_memory.add_argument(size) as u64),
            }
        }
        Ok(addresses)
    }

    pub fn kernel_name(&self) -> &CStr {
        &self.kernel.name
    }

    pub fn kernel_names(&self) -> &Arc<KernelNames> {
        &self.kernel.names
    }

    /// How much of the device the kernel takes. It is none if the driver cannot tell.
    pub fn demand(&self) -> Demand {
        let Self { function, device, local_memory, .. } = *self;
        let group_size = self.group_shape.iter().product();
        let ask = || device.driver.occupancy(&function.native, group_size, local_memory);
        let per_unit = function.occupancy.get(group_size, local_memory, || ask().unwrap_or(0));
        let capacity = u64::from(per_unit) * u64::from(device.info().compute_units);
        let groups = self.groups.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        if capacity == 0 { Demand::NONE } else { Demand::of_kernel(groups, capacity) }
    }

    pub fn describe(&self, observer: &dyn Observer) -> KernelLaunch {
        let Self { kernel, function, .. } = self;
        let introduce = || {
            let name = observer.name_id(&kernel.name);
            observer.kernel_introduced(name, function.info.private_memory);
            name
        };
        KernelLaunch {
            name: *kernel.name_id.get_or_init(introduce),
            groups: self.groups,
            group_shape: self.group_shape,
            registers: function.info.registers,
            local_memory: self.local_memory + function.info.local_memory as u32,
        }
    }
}

/// Notes the memory that a launch's arguments use, and allocates their buffers on its device.
#[inline(never)]
fn note_memory_arguments<D: Driver>(
    submit_context: &mut SubmitContext<'_, D>,
    arguments: &[Argument<'_, D>],
) -> Result<()> {
    for argument in arguments {
        if let Argument::Memory(span, access) = *argument {
            span.note_use(submit_context, access)?;
        }
    }
    Ok(())
}
