//! The few calls of the CUDA driver API or of HIP that the interop cases make, as an application
//! would. Streams, events, graphs and addresses are `usize`s, like UR's native handles.

mod image;

use std::ffi::c_void;

use libloading::os::unix::Library;
use urtick_sys::*;

pub use self::image::Texture;
use crate::handles::Event;
use crate::rig::{Rig, skip};

/// Which calls may be made during a stream capture. CUDA and HIP number the modes alike.
#[derive(Clone, Copy, Debug)]
pub enum CaptureMode {
    Global = 0,
    ThreadLocal = 1,
    Relaxed = 2,
}

/// The vendor's library that the adapter has loaded. Every call must succeed.
pub struct Vendor {
    library: Library,
    pub is_cuda: bool,
}

impl Vendor {
    /// Finds the library, and makes the rig's device current on this thread. Skips the case on a
    /// back end other than CUDA or HIP.
    pub fn of(rig: &Rig) -> Self {
        let backend = rig.backend();
        let file_names: &[&str] = match backend {
            UR_BACKEND_CUDA => &["libcuda.so.1"],
            UR_BACKEND_HIP => &["libamdhip64.so.7", "libamdhip64.so.6"],
            _ => skip("this back end has no native handles"),
        };
        let library = file_names.iter().find_map(|name| {
            // SAFETY: `RTLD_NOLOAD` opens only a library that is loaded already, so no code runs.
            unsafe { Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
        });
        let vendor = Self {
            library: library.expect("the adapter has loaded its driver"),
            is_cuda: backend == UR_BACKEND_CUDA,
        };
        vendor.make_current(rig);
        vendor
    }

    /// Makes the rig's device current on this thread.
    pub fn make_current(&self, rig: &Rig) {
        if self.is_cuda {
            self.call("cuCtxSetCurrent", &[get!(urContextGetNativeHandle(rig.context))]);
        } else {
            self.call("hipSetDevice", &[get!(urDeviceGetNativeHandle(rig.device))]);
        }
    }

    /// This thread's current CUDA context, or HIP device.
    pub fn current(&self) -> usize {
        self.get(self.name("cuCtxGetCurrent", "hipGetDevice"), &[])
    }

    /// Whether the library has a function. The stand-in for CUDA has only those that urtick calls.
    pub fn has(&self, name: &str) -> bool {
        // SAFETY: the symbol is never called, so its type does not matter.
        unsafe { self.library.get::<unsafe extern "C" fn()>(name.as_bytes()) }.is_ok()
    }

    /// Chooses between the two vendors' names for one function.
    fn name(&self, cuda: &'static str, hip: &'static str) -> &'static str {
        if self.is_cuda { cuda } else { hip }
    }

    /// Calls a function that has at most six parameters, all integers or pointers.
    #[track_caller]
    fn call(&self, name: &str, arguments: &[usize]) {
        assert_eq!(self.try_call(name, arguments), 0, "{name} failed");
    }

    /// Like [`call`](Self::call), but gives the result code.
    fn try_call(&self, name: &str, arguments: &[usize]) -> u32 {
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> u32;
        let mut padded = [0; 6];
        padded[..arguments.len()].copy_from_slice(arguments);
        // SAFETY: the C ABI passes up to six integers or pointers in registers, so a function with
        // fewer or narrower parameters ignores the rest. Callers pass what the vendor's header asks.
        unsafe {
            let function = self.library.get::<Function>(name.as_bytes()).unwrap();
            function(padded[0], padded[1], padded[2], padded[3], padded[4], padded[5])
        }
    }

    /// Calls a function that writes its result through its first parameter, and gives that result.
    /// `arguments` are the other parameters.
    #[track_caller]
    fn get(&self, name: &str, arguments: &[usize]) -> usize {
        let mut output = 0;
        let mut all_arguments = vec![address_of(&mut output)];
        all_arguments.extend(arguments);
        self.call(name, &all_arguments);
        output
    }

    /// The version of NVIDIA's driver: 12090 for CUDA 12.9.
    pub fn cuda_version(&self) -> usize {
        self.get("cuDriverGetVersion", &[])
    }

    /// Allocates `size` bytes on the current device.
    pub fn allocate(&self, size: usize) -> usize {
        self.get(self.name("cuMemAlloc_v2", "hipMalloc"), &[size])
    }

    /// Allocates `size` bytes of a `UR_USM_TYPE_*`.
    pub fn allocate_kind(&self, kind: ur_usm_type_t, size: usize) -> *mut c_void {
        const ATTACH_GLOBAL: usize = 1;
        let address = match kind {
            UR_USM_TYPE_HOST => {
                self.get(self.name("cuMemHostAlloc", "hipHostMalloc"), &[size, NO_FLAGS])
            }
            UR_USM_TYPE_SHARED => {
                self.get(self.name("cuMemAllocManaged", "hipMallocManaged"), &[size, ATTACH_GLOBAL])
            }
            _ => self.allocate(size),
        };
        address as *mut c_void
    }

    /// Frees device or shared memory.
    pub fn free(&self, address: *mut c_void) {
        self.call(self.name("cuMemFree_v2", "hipFree"), &[address as usize]);
    }

    /// Whether an address lies in an allocation.
    pub fn is_allocated(&self, address: *mut c_void) -> bool {
        self.find_address_range(address).is_ok()
    }

    /// The first address and the size of the allocation that an address lies in.
    pub fn address_range(&self, address: *mut c_void) -> (*mut c_void, usize) {
        self.find_address_range(address).expect("the driver knows the address")
    }

    /// Like [`address_range`](Self::address_range), but gives the result code of a failure.
    fn find_address_range(&self, address: *mut c_void) -> Result<(*mut c_void, usize), u32> {
        let mut first = 0_usize;
        let mut size = 0_usize;
        let name = self.name("cuMemGetAddressRange_v2", "hipMemGetAddressRange");
        match self
            .try_call(name, &[address_of(&mut first), address_of(&mut size), address as usize])
        {
            0 => Ok((first as *mut c_void, size)),
            code => Err(code),
        }
    }

    /// The ordinal of the device that CUDA last prefetched a range to. It is negative for none.
    pub fn last_prefetch_location(&self, first: *mut c_void, size: usize) -> i32 {
        const LAST_PREFETCH_LOCATION: usize = 4;
        self.range_attribute(LAST_PREFETCH_LOCATION, first, size)
    }

    /// Whether CUDA has been advised that a range is mostly read.
    pub fn is_read_mostly(&self, first: *mut c_void, size: usize) -> bool {
        const READ_MOSTLY: usize = 1;
        self.range_attribute(READ_MOSTLY, first, size) != 0
    }

    fn range_attribute(&self, name: usize, first: *mut c_void, size: usize) -> i32 {
        self.get("cuMemRangeGetAttribute", &[size_of::<i32>(), name, first as usize, size]) as i32
    }

    /// Holds a stream up for 50 ms, so that a call that does not wait for it returns first.
    pub fn pause(&self, stream: usize) {
        extern "C" fn sleep(_: *mut c_void) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let function = sleep as extern "C" fn(*mut c_void);
        let name = self.name("cuLaunchHostFunc", "hipLaunchHostFunc");
        self.call(name, &[stream, function as usize, NULL]);
    }

    /// Creates a stream that is not ordered with the null stream.
    pub fn create_stream(&self) -> usize {
        const NON_BLOCKING: usize = 1;
        const DEFAULT_PRIORITY: usize = 0;
        let name = self.name("cuStreamCreateWithPriority", "hipStreamCreateWithPriority");
        self.get(name, &[NON_BLOCKING, DEFAULT_PRIORITY])
    }

    /// Whether a stream is ordered with the null stream.
    pub fn is_blocking(&self, stream: usize) -> bool {
        let mut flags = 0_u32;
        let name = self.name("cuStreamGetFlags", "hipStreamGetFlags");
        self.call(name, &[stream, address_of(&mut flags)]);
        flags == 0
    }

    pub fn destroy_stream(&self, stream: usize) {
        self.call(self.name("cuStreamDestroy_v2", "hipStreamDestroy"), &[stream]);
    }

    /// Enqueues a fill of `count` words with `value`.
    pub fn fill(&self, stream: usize, to: *mut c_void, value: u32, count: usize) {
        let name = self.name("cuMemsetD32Async", "hipMemsetD32Async");
        self.call(name, &[to as usize, value as usize, count, stream]);
    }

    /// Enqueues a host function that keeps the stream busy for 50 ms.
    pub fn delay(&self, stream: usize) {
        extern "C" fn sleep(_: *mut c_void) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        let function = (sleep as *const ()).expose_provenance();
        self.call(self.name("cuLaunchHostFunc", "hipLaunchHostFunc"), &[stream, function, NULL]);
    }

    /// Makes a stream wait for a UR event.
    pub fn wait(&self, stream: usize, event: &Event) {
        let name = self.name("cuStreamWaitEvent", "hipStreamWaitEvent");
        self.call(name, &[stream, event.native_handle(), NO_FLAGS]);
    }

    pub fn create_event(&self) -> usize {
        self.get(self.name("cuEventCreate", "hipEventCreateWithFlags"), &[NO_FLAGS])
    }

    pub fn record_event(&self, event: usize, stream: usize) {
        self.call(self.name("cuEventRecord", "hipEventRecord"), &[event, stream]);
    }

    #[track_caller]
    pub fn assert_event_is_complete(&self, event: usize) {
        self.call(self.name("cuEventQuery", "hipEventQuery"), &[event]);
    }

    pub fn synchronize_event(&self, event: usize) {
        self.call(self.name("cuEventSynchronize", "hipEventSynchronize"), &[event]);
    }

    pub fn destroy_event(&self, event: usize) {
        self.call(self.name("cuEventDestroy_v2", "hipEventDestroy"), &[event]);
    }

    /// Begins a stream capture in the global mode, which is the strictest.
    pub fn begin_capture(&self, stream: usize) {
        self.begin_capture_in(CaptureMode::Global, stream);
    }

    pub fn begin_capture_in(&self, mode: CaptureMode, stream: usize) {
        let name = self.name("cuStreamBeginCapture_v2", "hipStreamBeginCapture");
        self.call(name, &[stream, mode as usize]);
    }

    /// Waits for a stream that is being captured, which fails and invalidates the capture.
    pub fn spoil_capture(&self, stream: usize) {
        let name = self.name("cuStreamSynchronize", "hipStreamSynchronize");
        assert_ne!(self.try_call(name, &[stream]), 0, "the stream is not being captured");
    }

    /// Ends a stream capture, and gives its graph. Fails if any call has invalidated the capture.
    #[track_caller]
    pub fn end_capture(&self, stream: usize) -> usize {
        let mut graph = 0;
        let name = self.name("cuStreamEndCapture", "hipStreamEndCapture");
        self.call(name, &[stream, address_of(&mut graph)]);
        graph
    }

    pub fn count_nodes(&self, graph: usize) -> usize {
        let mut count = 0;
        let name = self.name("cuGraphGetNodes", "hipGraphGetNodes");
        self.call(name, &[graph, NULL, address_of(&mut count)]);
        count
    }

    pub fn destroy_graph(&self, graph: usize) {
        self.call(self.name("cuGraphDestroy", "hipGraphDestroy"), &[graph]);
    }

    /// Adds a node without dependencies, which sets the word at `to` to `value`.
    pub fn add_fill_node(&self, rig: &Rig, graph: usize, to: *mut c_void, value: u32) {
        if self.is_cuda {
            let mut fill =
                CudaMemsetNode { to, pitch: 4, value, element_size: 4, width: 1, height: 1 };
            let context = get!(urContextGetNativeHandle(rig.context));
            self.get("cuGraphAddMemsetNode", &[graph, NULL, 0, address_of(&mut fill), context]);
        } else {
            let mut fill =
                HipMemsetNode { to, element_size: 4, height: 1, pitch: 4, value, width: 1 };
            self.get("hipGraphAddMemsetNode", &[graph, NULL, 0, address_of(&mut fill)]);
        }
    }

    /// Adds to a CUDA graph a node that allocates `size` bytes on the rig's device, and behind it a
    /// node that frees them.
    pub fn add_allocation_nodes(&self, rig: &Rig, graph: usize, size: usize) {
        const CU_MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
        const CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1;
        let device: usize = get!(urDeviceGetNativeHandle(rig.device));
        let mut allocation = CudaAllocationNode {
            allocation_type: CU_MEM_ALLOCATION_TYPE_PINNED,
            location_type: CU_MEM_LOCATION_TYPE_DEVICE,
            device: device as u32,
            size,
            ..Default::default()
        };
        let mut node =
            self.get("cuGraphAddMemAllocNode", &[graph, NULL, 0, address_of(&mut allocation)]);
        self.get("cuGraphAddMemFreeNode", &[graph, address_of(&mut node), 1, allocation.address]);
    }
}

const NULL: usize = 0;
const NO_FLAGS: usize = 0;

/// The address of `value`, as an argument through which the vendor's library may read and write.
fn address_of<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value).expose_provenance()
}

/// `CUDA_MEMSET_NODE_PARAMS`
#[repr(C)]
struct CudaMemsetNode {
    to: *mut c_void,
    pitch: usize,
    value: u32,
    element_size: u32,
    width: usize,
    height: usize,
}

/// `hipMemsetParams`
#[repr(C)]
struct HipMemsetNode {
    to: *mut c_void,
    element_size: u32,
    height: usize,
    pitch: usize,
    value: u32,
    width: usize,
}

/// `CUDA_MEM_ALLOC_NODE_PARAMS`
#[derive(Default)]
#[repr(C)]
struct CudaAllocationNode {
    allocation_type: u32,
    handle_types: u32,
    location_type: u32,
    device: u32,
    /// The rest of the pool's properties, and the list of peers with access. All stay zero.
    unused: [usize; 11],
    size: usize,
    /// Set by the driver.
    address: usize,
}
