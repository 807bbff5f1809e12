//! Kernels and their launches, in whichever form the release has them.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use bytemuck::Pod;
use urtick_sys::*;

use crate::api;
use crate::handles::{Event, Queue};

#[derive(Clone)]
pub enum Argument {
    Value(Vec<u8>),
    Pointer(usize),
    Buffer(usize),
    Local(usize),
}

/// Each kernel's arguments, for the releases in which they come with the launch.
static ARGUMENTS: Mutex<BTreeMap<usize, BTreeMap<u32, Argument>>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
pub struct Kernel(pub ur_kernel_handle_t);

impl Kernel {
    /// A kernel that has just been made.
    pub fn new(handle: ur_kernel_handle_t) -> Self {
        ARGUMENTS.lock().unwrap().remove(&(handle as usize));
        Self(handle)
    }

    pub fn value<T: Pod>(self, index: u32, value: T) -> Self {
        self.set(index, Argument::Value(bytemuck::bytes_of(&value).into()))
    }

    pub fn pointer(self, index: u32, pointer: *mut c_void) -> Self {
        self.set(index, Argument::Pointer(pointer as usize))
    }

    pub fn buffer(self, index: u32, buffer: ur_mem_handle_t) -> Self {
        self.set(index, Argument::Buffer(buffer as usize))
    }

    pub fn local(self, index: u32, size: usize) -> Self {
        self.set(index, Argument::Local(size))
    }

    fn set(self, index: u32, argument: Argument) -> Self {
        match &argument {
            _ if !has!(urKernelSetArgValue) => {}
            Argument::Value(bytes) => {
                ok!(urKernelSetArgValue(self.0, index, bytes.len(), null(), bytes.as_ptr().cast()))
            }
            &Argument::Pointer(it) => ok!(urKernelSetArgPointer(self.0, index, null(), it as _)),
            &Argument::Buffer(it) => ok!(urKernelSetArgMemObj(self.0, index, null(), it as _)),
            &Argument::Local(size) => ok!(urKernelSetArgLocal(self.0, index, size, null())),
        }
        self.with_launch(index, argument)
    }

    /// Notes an argument for the calls that take their own, without setting it.
    pub fn with_launch(self, index: u32, argument: Argument) -> Self {
        ARGUMENTS.lock().unwrap().entry(self.0 as usize).or_default().insert(index, argument);
        self
    }

    /// Gives `call` the number of its arguments and their descriptions.
    pub fn describe<T>(
        self,
        call: impl FnOnce(u32, *const ur_exp_kernel_arg_properties_t) -> T,
    ) -> T {
        let all = ARGUMENTS.lock().unwrap().get(&(self.0 as usize)).cloned().unwrap_or_default();
        let describe = |(&index, argument): (&u32, &Argument)| {
            let stype = UR_STRUCTURE_TYPE_EXP_KERNEL_ARG_PROPERTIES;
            let mut it = ur_exp_kernel_arg_properties_t { stype, index, ..Default::default() };
            (it.type_, it.size) = match argument {
                Argument::Value(bytes) => {
                    it.value.value = bytes.as_ptr().cast();
                    (UR_EXP_KERNEL_ARG_TYPE_VALUE, bytes.len())
                }
                &Argument::Pointer(pointer) => {
                    it.value.pointer = pointer as _;
                    (UR_EXP_KERNEL_ARG_TYPE_POINTER, 8)
                }
                &Argument::Buffer(buffer) => {
                    it.value.memObjTuple = ur_exp_kernel_arg_mem_obj_tuple_t {
                        hMem: buffer as _,
                        flags: UR_MEM_FLAG_READ_WRITE,
                    };
                    (UR_EXP_KERNEL_ARG_TYPE_MEM_OBJ, 8)
                }
                &Argument::Local(size) => (UR_EXP_KERNEL_ARG_TYPE_LOCAL, size),
            };
            it
        };
        let described: Vec<_> = all.iter().map(describe).collect();
        call(described.len() as u32, first(&described))
    }
}

/// A list as UR wants it: null if it is empty.
pub fn first<T>(items: &[T]) -> *const T {
    if items.is_empty() { null() } else { items.as_ptr() }
}

/// A launch. The lists that are empty are passed as null.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub queue: Queue,
    pub kernel: Kernel,
    pub dimensions: u32,
    pub offset: &'a [usize],
    pub global: &'a [usize],
    pub group: &'a [usize],
    pub cooperative: bool,
    pub cluster: Option<[u32; 3]>,
    pub scratch: usize,
    /// Whether to pass the arguments with it, even if the release can set them.
    pub with_arguments: bool,
}

impl<'a> Launch<'a> {
    pub fn new(queue: Queue, kernel: Kernel, global: &'a [usize]) -> Self {
        let (offset, group, cooperative, cluster, scratch, with_arguments) = Default::default();
        Self {
            queue,
            kernel,
            dimensions: global.len() as u32,
            offset,
            global,
            group,
            cooperative,
            cluster,
            scratch,
            with_arguments,
        }
    }

    #[track_caller]
    pub fn submit(self, after: &[&Event]) -> Event {
        let mut event = null_mut();
        api::expect_success("a launch", self.call(after, &mut event));
        Event(event)
    }

    /// Submits it without an event.
    #[track_caller]
    pub fn post(self) {
        api::expect_success("a launch", self.call(&[], null_mut()));
    }

    #[track_caller]
    pub fn refused(self, code: ur_result_t) {
        api::expect_refusal("a launch", code, || self.call(&[], &mut null_mut()));
    }

    pub fn call(self, after: &[&Event], event: *mut ur_event_handle_t) -> ur_result_t {
        let after: Vec<_> = after.iter().map(|event| event.0).collect();
        let (queue, kernel, dimensions, waits, after) =
            (self.queue.0, self.kernel.0, self.dimensions, after.len() as u32, first(&after));
        let [offset, global, group] = [self.offset, self.global, self.group].map(first);
        if has!(urEnqueueKernelLaunch) {
            let list = self.list();
            return call!(urEnqueueKernelLaunch(
                queue,
                kernel,
                dimensions,
                offset,
                global,
                group,
                list.len() as u32,
                first(&list),
                waits,
                after,
                event
            ));
        }
        self.chain(|chain| {
            if has!(urEnqueueKernelLaunch_2026_0) && !self.with_arguments {
                return call!(urEnqueueKernelLaunch_2026_0(
                    queue, kernel, dimensions, offset, global, group, chain, waits, after, event
                ));
            }
            self.kernel.describe(|count, arguments| {
                call!(urEnqueueKernelLaunchWithArgsExp(
                    queue, kernel, dimensions, offset, global, group, count, arguments, chain,
                    waits, after, event
                ))
            })
        })
    }

    /// Its properties as 2025.3 takes them.
    fn list(self) -> Vec<ur_kernel_launch_property_t> {
        type Value = ur_kernel_launch_property_value_t;
        let all = [
            self.cooperative
                .then_some((UR_KERNEL_LAUNCH_PROPERTY_ID_COOPERATIVE, Value { cooperative: 1 })),
            self.cluster.map(|it| {
                (UR_KERNEL_LAUNCH_PROPERTY_ID_CLUSTER_DIMENSION, Value { clusterDim: it })
            }),
            (self.scratch > 0).then_some((
                UR_KERNEL_LAUNCH_PROPERTY_ID_WORK_GROUP_MEMORY,
                Value { workgroup_mem_size: self.scratch },
            )),
        ];
        all.into_iter()
            .flatten()
            .map(|(id, value)| ur_kernel_launch_property_t { id, value })
            .collect()
    }

    /// And as later releases do.
    fn chain<T>(self, call: impl FnOnce(*const ur_kernel_launch_ext_properties_t) -> T) -> T {
        if self.list().is_empty() {
            return call(null());
        }
        let mut cluster = self.cluster.map(|shape| ur_kernel_launch_cluster_property_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_CLUSTER_PROPERTY,
            pNext: null_mut(),
            clusterDim: shape,
        });
        let mut scratch = ur_kernel_launch_workgroup_property_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_WORKGROUP_PROPERTY,
            pNext: cluster.as_mut().map_or(null_mut(), |it| std::ptr::from_mut(it).cast()),
            workgroup_mem_size: self.scratch,
        };
        call(&ur_kernel_launch_ext_properties_t {
            stype: UR_STRUCTURE_TYPE_KERNEL_LAUNCH_EXT_PROPERTIES,
            pNext: (&raw mut scratch).cast(),
            flags: if self.cooperative { UR_KERNEL_LAUNCH_FLAG_COOPERATIVE } else { 0 },
        })
    }
}
