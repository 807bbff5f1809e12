//! The few calls of CUDA's or HIP's own that the interop cases make, as an application would.

use libloading::os::unix::Library;
use urtick_sys::*;

use crate::rig::{Rig, skip};

/// The vendor's library that the adapter has loaded.
pub struct Vendor {
    library: Library,
    pub is_cuda: bool,
}

impl Vendor {
    /// Skips the case on other back ends. The rig's device is current afterwards.
    pub fn of(rig: &Rig) -> Self {
        let names: &[_] = match rig.backend() {
            UR_BACKEND_CUDA => &["libcuda.so.1"],
            UR_BACKEND_HIP => &["libamdhip64.so.7", "libamdhip64.so.6"],
            _ => skip("this back end has no native handles"),
        };
        // SAFETY: it is loaded already, so none of its code runs.
        let open =
            |name| unsafe { Library::open(Some(name), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.ok();
        let library = names.iter().find_map(open).expect("the adapter has loaded its driver");
        let vendor = Self { library, is_cuda: names.len() == 1 };
        let current = if vendor.is_cuda {
            get!(urContextGetNativeHandle(rig.context))
        } else {
            get!(urDeviceGetNativeHandle(rig.device))
        };
        vendor.call(["cuCtxSetCurrent", "hipSetDevice"], &[current]);
        vendor
    }

    pub fn has(&self, name: &str) -> bool {
        // SAFETY: it is not called.
        unsafe { self.library.get::<unsafe extern "C" fn()>(name.as_bytes()) }.is_ok()
    }

    /// Calls CUDA's function or HIP's, which must succeed.
    #[track_caller]
    pub fn call(&self, names: [&str; 2], arguments: &[usize]) {
        let name = names[usize::from(!self.is_cuda)];
        let [a, b, c, d, e, f] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: cases name functions of at most six integers or pointers, which go in registers.
        let result = unsafe {
            self.library
                .get::<unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> u32>(
                    name.as_bytes(),
                )
                .unwrap()(a, b, c, d, e, f)
        };
        assert_eq!(result, 0, "{name} failed");
    }

    /// Calls one whose first parameter is where it puts a handle.
    #[track_caller]
    pub fn create(&self, names: [&str; 2], arguments: &[usize]) -> usize {
        let mut handle = 0_usize;
        self.call(names, &[&[(&raw mut handle).expose_provenance()], arguments].concat());
        handle
    }

    /// A stream that is not ordered with the null stream.
    pub fn stream(&self) -> usize {
        self.create(["cuStreamCreateWithPriority", "hipStreamCreateWithPriority"], &[1, 0])
    }

    pub fn fill(&self, stream: usize, to: usize, word: u32, count: usize) {
        self.call(["cuMemsetD32Async", "hipMemsetD32Async"], &[to, word as usize, count, stream]);
    }

    /// Makes a stream wait for a UR event.
    pub fn wait(&self, stream: usize, event: ur_event_handle_t) {
        let native = get!(urEventGetNativeHandle(event));
        self.call(["cuStreamWaitEvent", "hipStreamWaitEvent"], &[stream, native, 0]);
    }
}
