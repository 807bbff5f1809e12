//! What the dispatch of a kernel does here.

use std::ffi::{CString, c_void};
use std::thread;
use std::time::Duration;

use urtick_driver::{Address, FunctionInfo, Kernels, Launch, StreamKind, Streams};
use urtick_host::binary::{Function, Module};
use urtick_host::{HostDriver, Stream};

use crate::symbol::Symbol;
use crate::sys::*;
use crate::{blit, new_host_driver, setting};

/// What ends the name of a kernel's offset variant, which takes the global offset as a last
/// argument.
const OFFSET_SUFFIX: &str = "_with_offset";

/// A dispatch's arguments, laid out as a C struct of them would be.
#[derive(Clone, Copy)]
pub struct Arguments(Address);

impl Arguments {
    fn pointer_to(self, offset: usize) -> *const c_void {
        (self.0 + offset).as_ptr::<c_void>().cast_const()
    }

    /// Reads integers at an offset in bytes.
    pub fn read<T>(self, offset: usize) -> T {
        // SAFETY: callers read only integers, at most some 150 bytes in. HIP takes the arguments
        // from a large buffer, which goes on beyond the kernel's own parameters.
        unsafe { self.pointer_to(offset).cast::<T>().read_unaligned() }
    }
}

/// What a dispatch packet says.
pub struct Dispatch<'a> {
    pub name: &'a str,
    /// The number of work-items in each dimension.
    pub grid: [u32; 3],
    pub group: [u32; 3],
    pub local_memory: u32,
    pub arguments: Arguments,
}

impl<'a> Dispatch<'a> {
    pub fn of(packet: &'a hsa_kernel_dispatch_packet_t) -> Self {
        let group = [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z];
        Self {
            name: Symbol::kernel_name(packet),
            grid: [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z],
            group: group.map(u32::from),
            local_memory: packet.group_segment_size,
            arguments: Arguments(Address::of(packet.kernarg_address)),
        }
    }
}

/// Runs the dispatches of one queue.
pub struct Dispatcher {
    host: HostDriver,
    stream: Stream,
    /// The host functions that run in place of the GPU kernels of the same names.
    modules: [Module; 2],
}

impl Dispatcher {
    pub fn new() -> Self {
        let host = new_host_driver();
        let builtin = host.builtin_image().expect("the host has a built-in kernel");
        let binaries = [urtick_conformance::kernels::host_image(), builtin];
        let modules = binaries
            .map(|binary| host.load_module(&binary, "").expect("the host loads its binaries"));
        let stream = host.create_stream(StreamKind::Null).expect("a host stream is only memory");
        Self { host, stream, modules }
    }

    /// Runs a kernel to its end.
    pub fn run(&self, dispatch: &Dispatch<'_>) {
        if let Some(name) = dispatch.name.strip_prefix(blit::PREFIX) {
            return blit::run(name, dispatch.arguments);
        }
        match self.host_function(dispatch.name) {
            Some((function, info)) => self.run_on_host(&function, info, dispatch),
            None => thread::sleep(Duration::from_micros(setting("STANDIN_HSA_KERNEL_US", 0))),
        }
    }

    fn host_function(&self, kernel_name: &str) -> Option<(Function, FunctionInfo)> {
        let plain_name = kernel_name.strip_suffix(OFFSET_SUFFIX).unwrap_or(kernel_name);
        let plain_name = CString::new(plain_name).expect("the name came from a C string");
        self.modules.iter().find_map(|module| self.host.function(module, &plain_name).ok()?)
    }

    fn run_on_host(&self, function: &Function, info: FunctionInfo, dispatch: &Dispatch<'_>) {
        // Each of these kernels' parameters is aligned to its size.
        let mut arguments = Vec::new();
        let mut arguments_end = 0_usize;
        for size in info.parameters.unwrap_or_default() {
            let start = arguments_end.next_multiple_of(size);
            arguments.push(dispatch.arguments.pointer_to(start));
            arguments_end = start + size;
        }
        let offset: [u32; 3] = if dispatch.name.ends_with(OFFSET_SUFFIX) {
            dispatch.arguments.read(arguments_end)
        } else {
            [0; 3]
        };

        let launch = Launch {
            groups: [0, 1, 2].map(|axis| dispatch.grid[axis] / dispatch.group[axis]),
            group_shape: dispatch.group,
            offset: offset.map(|id| id as usize),
            local_memory: dispatch.local_memory,
            arguments: &arguments,
            ..Launch::default()
        };
        // SAFETY: the host function has the GPU kernel's parameters, and the application answers
        // for the values of the arguments.
        unsafe { self.host.launch(&self.stream, function, &launch) }.expect("the host launches");
        self.host.synchronize_stream(&self.stream).expect("the host function runs");
    }
}
