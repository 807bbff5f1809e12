//! Kernel launches: their ranges and properties, and the queries about those.
//!
//! A launch is the adapter's hottest call. It allocates nothing, which `bench/tests` checks.

use rt::{LaunchOptions, Range};

use super::arguments::{
    ArgumentList, GatheredArguments, GivenArguments, RuntimeArguments, StoredArguments,
};
use super::device::Device;
use super::diagnosis;
use super::enqueue::{EnqueueEvents, Submission};
use super::kernel::Kernel;
use super::prelude::*;
use super::queue::Queue;

/// A launch's number of dimensions, which is 1, 2 or 3.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Dimensions(usize);

impl Dimensions {
    #[inline]
    pub fn new(count: u32) -> Result<Self> {
        require!(
            (1..=3).contains(&count),
            UR_RESULT_ERROR_INVALID_WORK_DIMENSION,
            "a range has 1 to 3 dimensions, not {count}"
        );
        Ok(Self(count as usize))
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// Reads a size for each dimension, unless `first` is null. Unused dimensions get 1.
    ///
    /// # Safety
    /// `first` is null, or has an element for each dimension.
    #[inline]
    pub unsafe fn read_sizes(self, first: *const usize) -> Option<[usize; 3]> {
        // SAFETY: the caller promises an element for each dimension.
        unsafe { self.read(first, 1) }
    }

    /// Reads an offset for each dimension, unless `first` is null. Unused dimensions get 0.
    ///
    /// # Safety
    /// `first` is null, or has an element for each dimension.
    #[inline]
    pub unsafe fn read_offsets(self, first: *const usize) -> Option<[usize; 3]> {
        // SAFETY: the caller promises an element for each dimension.
        unsafe { self.read(first, 0) }
    }

    /// # Safety
    /// `first` is null, or has an element for each dimension.
    #[inline]
    unsafe fn read(self, first: *const usize, padding: usize) -> Option<[usize; 3]> {
        if first.is_null() {
            return None;
        }
        let element = |axis: usize| {
            if axis >= self.0 {
                return padding;
            }
            // SAFETY: the axis is one of the dimensions, for each of which there is an element.
            unsafe { first.add(axis).read() }
        };
        Some([element(0), element(1), element(2)])
    }
}

/// A launch's range, and the number of dimensions that the application gave it in.
#[derive(Clone, Copy)]
pub(crate) struct LaunchRange {
    pub dimensions: Dimensions,
    pub range: Range,
}

impl LaunchRange {
    /// # Safety
    /// Each pointer is null, or has an element for each dimension.
    #[inline]
    unsafe fn new(
        dimensions: u32,
        offset: *const usize,
        global: Named<*const usize>,
        group: *const usize,
    ) -> Result<Self> {
        let dimensions = Dimensions::new(dimensions)?;
        // SAFETY: the caller promises that each pointer is null, or has enough elements.
        let range = unsafe {
            let global_size = dimensions.read_sizes(global.value);
            Range {
                global: global_size.ok_or_else(|| Failure::null_pointer(global.name))?,
                group: dimensions.read_sizes(group),
                offset: dimensions.read_offsets(offset).unwrap_or_default(),
            }
        };
        Ok(Self { dimensions, range })
    }
}

take!([] LaunchRange = |
    dimensions: u32,
    offset: *const usize,
    global: *const usize,
    group: *const usize
| {
    // SAFETY: under UR's contract each pointer is null, or has an element for each dimension.
    unsafe { LaunchRange::new(dimensions.value, offset.value, global, group.value) }?
});

/// A launch's range without a work-group size, as the queries for one take it.
pub(crate) struct GlobalRange(LaunchRange);

take!([] GlobalRange = |dimensions: u32, offset: *const usize, global: *const usize| {
    let no_group = std::ptr::null();
    // SAFETY: under UR's contract each pointer is null, or has an element for each dimension.
    GlobalRange(unsafe { LaunchRange::new(dimensions.value, offset.value, global, no_group) }?)
});

/// A launch's properties. oneAPI 2025.2 and 2025.3 pass them as an array, and later releases as a chain.
#[derive(Clone, Copy)]
pub(crate) struct LaunchProperties(LaunchOptions);

take!([] LaunchProperties = |count: u32, first: *const ur_kernel_launch_property_t| {
    // SAFETY: under UR's contract the pointer is null, or has `count` valid properties.
    unsafe { LaunchProperties::from_array(first.slice(count.value as usize)?) }?
});
take!([] LaunchProperties = |count: u32, first: *const ur_exp_launch_property_t| {
    // SAFETY: under UR's contract the pointer is null, or has `count` valid properties. 2025.3 has
    // only renamed their struct and their ids.
    unsafe { LaunchProperties::from_array(first.cast().slice(count.value as usize)?) }?
});
take!([] LaunchProperties = |chain: *const ur_kernel_launch_ext_properties_t| {
    // SAFETY: under UR's contract the pointer is null, or begins a valid chain.
    unsafe { LaunchProperties::from_chain(chain.value.as_ref()) }?
});

impl LaunchProperties {
    /// # Safety
    /// The value of each property has the field that its id names.
    #[inline]
    unsafe fn from_array(properties: &[ur_kernel_launch_property_t]) -> Result<Self> {
        let mut options = LaunchOptions::default();
        for property in properties {
            match property.id {
                UR_KERNEL_LAUNCH_PROPERTY_ID_IGNORE => {}
                // Letting a kernel begin early is a hint, which is not taken.
                UR_KERNEL_LAUNCH_PROPERTY_ID_OPPORTUNISTIC_QUEUE_SERIALIZE => {}
                UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE => {
                    // SAFETY: the property's id says that the union holds `cooperative`.
                    options.cooperative = unsafe { property.value.cooperative } != 0;
                }
                UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY => {
                    // SAFETY: the property's id says that the union holds `workgroup_mem_size`.
                    options.scratch = unsafe { property.value.workgroup_mem_size };
                }
                UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION => {
                    // SAFETY: the property's id says that the union holds `clusterDim`.
                    options.cluster = Some(unsafe { property.value.clusterDim });
                }
                id => return Err(Failure::unknown("launch property", id)),
            }
        }
        Ok(Self(options))
    }

    /// # Safety
    /// The `pNext` of `head` is null, or begins a valid chain.
    #[inline]
    unsafe fn from_chain(head: Option<&ur_kernel_launch_ext_properties_t>) -> Result<Self> {
        let mut options = LaunchOptions::default();
        let Some(head) = head else { return Ok(Self(options)) };
        // The other flag lets a kernel begin early. That is a hint, which is not taken.
        check_flags("launch flags", head.flags, UR_KERNEL_LAUNCH_FLAGS_MASK)?;
        options.cooperative = head.flags & UR_KERNEL_LAUNCH_FLAG_COOPERATIVE != 0;

        // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
        let cluster: Option<&ur_kernel_launch_cluster_property_t> =
            unsafe { find_in_chain(head.pNext, UR_STRUCTURE_TYPE_KERNEL_LAUNCH_CLUSTER_PROPERTY) };
        options.cluster = cluster.map(|cluster| cluster.clusterDim);

        // SAFETY: the chain is valid, and the structure's type is the one that this `stype` names.
        let scratch: Option<&ur_kernel_launch_workgroup_property_t> = unsafe {
            find_in_chain(head.pNext, UR_STRUCTURE_TYPE_KERNEL_LAUNCH_WORKGROUP_PROPERTY)
        };
        options.scratch = scratch.map_or(0, |scratch| scratch.workgroup_mem_size);
        Ok(Self(options))
    }

    /// The runtime's options for a launch on a device. Fails if the device cannot launch so.
    #[inline(always)]
    fn into_options<D: Driver>(
        self,
        device: &rt::Device<D>,
        dimensions: Dimensions,
    ) -> Result<LaunchOptions> {
        let Self(mut options) = self;
        if !options.cooperative && options.cluster.is_none() {
            return Ok(options);
        }
        if let Some(cluster) = &mut options.cluster {
            // Unlike the range, a cluster comes in SYCL's order, with the fastest dimension last.
            let (used, unused) = cluster.split_at_mut(dimensions.count());
            used.reverse();
            unused.fill(1);
        }
        let lacks_cooperative = options.cooperative && !device.info().can.cooperative_launch;
        let lacks_clusters = options.cluster.is_some() && !device.info().can.cluster_launch;
        require!(
            !lacks_cooperative && !lacks_clusters,
            UR_RESULT_ERROR_INVALID_OPERATION,
            "the device has no such cooperative or cluster launch"
        );
        Ok(options)
    }
}

/// A call that launches a kernel, apart from the kernel's arguments and the events.
struct LaunchCall<'a, D: Driver> {
    submission: Submission<'a, D>,
    kernel: Borrowed<'a, Kernel<D>>,
    range: LaunchRange,
    properties: LaunchProperties,
}

impl<D: Driver> LaunchCall<'_, D> {
    /// Launches the kernel with the arguments that have been set on it.
    #[inline(never)]
    fn with_stored_arguments(&self, events: EnqueueEvents<D>) -> Result {
        let stored = self.kernel.stored_arguments();
        let none = StoredArguments::new();
        self.launch(stored.as_deref().unwrap_or(&none), events)
    }

    /// Launches the kernel with `given` laid over the arguments that have been set on it.
    #[inline(never)]
    fn with_given_arguments(&self, given: GivenArguments, events: EnqueueEvents<D>) -> Result {
        let stored = self.kernel.stored_arguments();
        let mut gathered = GatheredArguments::new();
        gathered.gather(&self.kernel.inner, stored.as_deref(), given)?;
        self.launch(&gathered, events)
    }

    #[inline(always)]
    fn launch<const INLINE: usize>(
        &self,
        argument_list: &ArgumentList<D, impl AsRef<[u8]>, INLINE>,
        events: EnqueueEvents<D>,
    ) -> Result {
        let Self { submission, kernel, range: LaunchRange { dimensions, range }, properties } =
            self;
        let options = properties.into_options(submission.queue.inner.device(), *dimensions)?;
        let mut buffers = None;
        let mut arguments = RuntimeArguments::new();
        argument_list.convert(&kernel.inner, &mut buffers, &mut arguments)?;
        // This is what `Command::calls_driver` will say of the command, which is not made yet.
        let calls_driver = !range.is_empty();

        // The command is made in the closure, where the runtime reads it, and so is never copied.
        submission.enqueue_with_inlined(
            UR_COMMAND_KERNEL_LAUNCH,
            calls_driver,
            events,
            #[inline(always)]
            |queue, request| {
                // SAFETY: under UR the application answers for the memory that its kernel touches.
                let launch =
                    unsafe { Command::launch_with(&kernel.inner, *range, options, &arguments) };
                Ok(queue.enqueue(launch, request)?)
            },
        )
    }

    /// Names the kernel in a failure, and gives it a code that libsycl can handle.
    fn diagnose(&self, failure: Failure) -> Failure {
        diagnosis::of_launch(failure, &self.kernel.inner, &self.range.range)
    }
}

impl<D: Driver> Api<D> {
    #[inline]
    pub fn urEnqueueKernelLaunch(
        submission: Submission<D>,
        kernel: Borrowed<Kernel<D>>,
        range: LaunchRange,
        properties: LaunchProperties,
        events: EnqueueEvents<D>,
    ) -> Result {
        let call = LaunchCall { submission, kernel, range, properties };
        call.with_stored_arguments(events).map_err(|failure| call.diagnose(failure))
    }

    #[inline]
    pub fn urEnqueueKernelLaunchWithArgsExp(
        submission: Submission<D>,
        kernel: Borrowed<Kernel<D>>,
        range: LaunchRange,
        given: GivenArguments,
        properties: LaunchProperties,
        events: EnqueueEvents<D>,
    ) -> Result {
        let call = LaunchCall { submission, kernel, range, properties };
        call.with_given_arguments(given, events).map_err(|failure| call.diagnose(failure))
    }

    pub fn urKernelGetSuggestedLocalWorkSize(
        kernel: Borrowed<Kernel<D>>,
        queue: Borrowed<Queue<D>>,
        GlobalRange(LaunchRange { dimensions, range }): GlobalRange,
        sizes_out: Address,
    ) -> Result {
        let group = kernel.inner.default_group(queue.inner.device(), range.global)?;
        let sizes_out = sizes_out.as_ptr::<usize>();
        // SAFETY: under UR's contract the output has an element for each dimension.
        unsafe { sizes_out.copy_from_nonoverlapping(group.as_ptr(), dimensions.count()) };
        Ok(())
    }

    /// The default work-group does not depend on the arguments, so they are only checked.
    pub fn urKernelGetSuggestedLocalWorkSizeWithArgs(
        kernel: Borrowed<Kernel<D>>,
        queue: Borrowed<Queue<D>>,
        range: GlobalRange,
        given: GivenArguments,
        sizes_out: Address,
    ) -> Result {
        StoredArguments::snapshot(&kernel, given)?;
        Self::urKernelGetSuggestedLocalWorkSize(kernel, queue, range, sizes_out)
    }

    pub fn urKernelSuggestMaxCooperativeGroupCount(
        kernel: Borrowed<Kernel<D>>,
        device: Borrowed<Device<D>>,
        dimensions: u32,
        group: Address,
        local_memory: usize,
        out: Out<u32>,
    ) -> Result {
        let dimensions = Dimensions::new(dimensions)?;
        // SAFETY: under UR's contract the group has an element for each dimension.
        let group = unsafe { dimensions.read_sizes(group.as_ptr()) };
        let group_size = group.into_iter().flatten().fold(1, usize::saturating_mul);
        out.put(kernel.inner.max_cooperative_groups(&device.inner, group_size, local_memory)?);
        Ok(())
    }
}

/// The launches of oneAPI 2025.2, which has an entry point for each kind.
impl<D: Driver> Api<D> {
    pub fn urEnqueueKernelLaunch_2025_2(
        submission: Submission<D>,
        kernel: Borrowed<Kernel<D>>,
        range: LaunchRange,
        events: EnqueueEvents<D>,
    ) -> Result {
        let properties = LaunchProperties(LaunchOptions::default());
        Self::urEnqueueKernelLaunch(submission, kernel, range, properties, events)
    }

    pub fn urEnqueueCooperativeKernelLaunchExp(
        submission: Submission<D>,
        kernel: Borrowed<Kernel<D>>,
        range: LaunchRange,
        events: EnqueueEvents<D>,
    ) -> Result {
        let mut options = LaunchOptions::default();
        options.cooperative = true;
        let properties = LaunchProperties(options);
        Self::urEnqueueKernelLaunch(submission, kernel, range, properties, events)
    }

    pub fn urEnqueueKernelLaunchCustomExp(
        submission: Submission<D>,
        kernel: Borrowed<Kernel<D>>,
        range: LaunchRange,
        properties: LaunchProperties,
        events: EnqueueEvents<D>,
    ) -> Result {
        Self::urEnqueueKernelLaunch(submission, kernel, range, properties, events)
    }

    pub fn urKernelSuggestMaxCooperativeGroupCountExp(
        kernel: Borrowed<Kernel<D>>,
        device: Borrowed<Device<D>>,
        dimensions: u32,
        group: Address,
        local_memory: usize,
        out: Out<u32>,
    ) -> Result {
        Self::urKernelSuggestMaxCooperativeGroupCount(
            kernel,
            device,
            dimensions,
            group,
            local_memory,
            out,
        )
    }
}
