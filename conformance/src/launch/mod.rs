//! Kernel launches, in whichever form the release has them.

mod arguments;

use std::ptr::{self, null, null_mut};

pub use arguments::{Argument, Kernel};
use urtick_sys::*;

use crate::api;
use crate::handles::{self, Event, Queue};

/// The pointer that UR takes for a list: to the first item, or null if the list is empty.
pub fn first<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}

/// The description of a launch. An empty `offset`, `global` or `group` is passed as null.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// The queue to submit to.
    pub queue: Queue,
    /// The kernel, with its arguments.
    pub kernel: Kernel,
    /// The number of dimensions, which a case may set apart from the lists' lengths.
    pub dimensions: u32,
    /// The global id of the first work-item.
    pub offset: &'a [usize],
    /// The number of work-items in each dimension.
    pub global: &'a [usize],
    /// The shape of a work-group. If empty, the adapter chooses.
    pub group: &'a [usize],
    /// Whether all work-groups must run at once.
    pub cooperative: bool,
    /// The shape of a cluster of work-groups.
    pub cluster: Option<[u32; 3]>,
    /// The bytes of work-group scratch memory.
    pub scratch: usize,
    /// Whether to pass the arguments with the launch, even if the release can set them beforehand.
    pub with_arguments: bool,
}

impl<'a> Launch<'a> {
    /// A plain launch on the range `global`.
    pub fn new(queue: Queue, kernel: Kernel, global: &'a [usize]) -> Self {
        Self {
            queue,
            kernel,
            dimensions: global.len() as u32,
            offset: &[],
            global,
            group: &[],
            cooperative: false,
            cluster: None,
            scratch: 0,
            with_arguments: false,
        }
    }

    /// Submits the launch, which must succeed, with the wait list `after`.
    #[track_caller]
    pub fn submit(self, after: &[&Event]) -> Event {
        let mut event = null_mut();
        api::expect_success("a launch", self.call(after, &mut event));
        Event(event)
    }

    /// Submits the launch, which must succeed, and asks for no event.
    #[track_caller]
    pub fn post(self) {
        api::expect_success("a launch", self.call(&[], null_mut()));
    }

    /// Submits the launch, which must fail with `code` and leave a message.
    #[track_caller]
    pub fn refused(self, code: ur_result_t) {
        api::expect_refusal("a launch", code, || self.call(&[], &mut null_mut()));
    }

    /// Submits the launch through the release's entry point, and gives the result code.
    pub fn call(self, after: &[&Event], event: *mut ur_event_handle_t) -> ur_result_t {
        let wait_list = &handles::wait_list(after)[..];
        // The entry points differ only in what comes between the range and the wait list.
        macro_rules! launch {
            ($function:ident($($between:expr),*)) => {
                call!($function(
                    self.queue.0,
                    self.kernel.0,
                    self.dimensions,
                    first(self.offset),
                    first(self.global),
                    first(self.group),
                    $($between,)*
                    wait_list.len() as u32,
                    first(wait_list),
                    event
                ))
            };
        }
        if has!(urEnqueueKernelLaunch_2025_2) {
            // The properties have other names in 2025.2, and the same layout.
            let properties = self.property_list();
            match properties.len() as u32 {
                0 => launch!(urEnqueueKernelLaunch_2025_2()),
                1 if self.cooperative => launch!(urEnqueueCooperativeKernelLaunchExp()),
                count => launch!(urEnqueueKernelLaunchCustomExp(count, first(&properties).cast())),
            }
        } else if has!(urEnqueueKernelLaunch) {
            let properties = self.property_list();
            launch!(urEnqueueKernelLaunch(properties.len() as u32, first(&properties)))
        } else if has!(urEnqueueKernelLaunch_2026_0) && !self.with_arguments {
            self.with_property_chain(|properties| launch!(urEnqueueKernelLaunch_2026_0(properties)))
        } else {
            self.with_property_chain(|properties| {
                self.kernel.describe(|count, arguments| {
                    launch!(urEnqueueKernelLaunchWithArgsExp(count, arguments, properties))
                })
            })
        }
    }

    /// The launch's properties as an array, which is how 2025.3 takes them.
    fn property_list(self) -> Vec<ur_kernel_launch_property_t> {
        let mut properties = Vec::new();
        if self.cooperative {
            properties.push(ur_kernel_launch_property_t {
                id: UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE,
                value: ur_kernel_launch_property_value_t { cooperative: 1 },
            });
        }
        if let Some(shape) = self.cluster {
            properties.push(ur_kernel_launch_property_t {
                id: UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION,
                value: ur_kernel_launch_property_value_t { clusterDim: shape },
            });
        }
        if self.scratch > 0 {
            properties.push(ur_kernel_launch_property_t {
                id: UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY,
                value: ur_kernel_launch_property_value_t { workgroup_mem_size: self.scratch },
            });
        }
        properties
    }

    /// Gives `call` the launch's properties as a chain of structures, which is how releases after
    /// 2025.3 take them. A launch without properties has a null chain.
    fn with_property_chain<T>(
        self,
        call: impl FnOnce(*const ur_kernel_launch_ext_properties_t) -> T,
    ) -> T {
        let has_properties = self.cooperative || self.cluster.is_some() || self.scratch > 0;
        if !has_properties {
            return call(null());
        }
        let mut cluster = self.cluster.map(|shape| ur_kernel_launch_cluster_property_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_CLUSTER_PROPERTY,
            pNext: null_mut(),
            clusterDim: shape,
        });
        let mut scratch = ur_kernel_launch_workgroup_property_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_WORKGROUP_PROPERTY,
            pNext: cluster.as_mut().map_or(null_mut(), |cluster| ptr::from_mut(cluster).cast()),
            workgroup_mem_size: self.scratch,
        };
        let head = ur_kernel_launch_ext_properties_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_EXT_PROPERTIES,
            pNext: (&raw mut scratch).cast(),
            flags: if self.cooperative { UR_KERNEL_LAUNCH_FLAG_COOPERATIVE } else { 0 },
        };
        call(&head)
    }
}
