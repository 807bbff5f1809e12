//! The stand-ins as a library or another profiler uses them: past the adapter.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use libloading::Library;
use urtick_cuda::CudaDriver;
use urtick_cuda::cupti::sys::*;
use urtick_cuda::sys::{CU_STREAM_NON_BLOCKING, CUDA_SUCCESS, CUcontext};
use urtick_driver::{Driver, Interop, Kernels, Launch, Priority, StreamKind, Streams};

/// Kernels that take exactly the nanoseconds in their argument. The stand-in CUPTI treats some of
/// them specially, by the ends of their names.
pub const MODELLED_KERNELS: &[u8] = b".version 7.0
.entry modelled(.param .u64 nanos)
.entry modelled_library(.param .u64 nanos)
.entry modelled_dropped(.param .u64 nanos)
.entry modelled_vanished(.param .u64 nanos)
.entry modelled_incomplete(.param .u64 nanos)
.entry modelled_unknown(.param .u64 nanos)
.entry modelled_paging(.param .u64 nanos)\0";

/// The length of a kernel that outlasts any test.
pub const ENDLESS: Duration = Duration::from_secs(3600);

static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the stand-in is built from this repository, and has no initialisers.
    unsafe { Library::new("libcuda.so.1") }.unwrap()
});

/// Calls one of the stand-in's functions, with the types of its parameters.
macro_rules! standin {
    ($name:ident($($argument:expr => $type:ty),*) -> $result:ty) => {{
        let symbol = stringify!($name).as_bytes();
        DRIVER.get::<unsafe extern "C" fn($($type),*) -> $result>(symbol).unwrap()($($argument),*)
    }};
}

/// One of the stand-in's counters.
pub fn count(name: &CStr) -> usize {
    // SAFETY: the stand-in defines the function with this type, and it takes a C string.
    unsafe { standin!(standin_count(name.as_ptr() => *const c_char) -> usize) }
}

pub type Stream = <CudaDriver as Streams>::Stream;

/// A device with [`MODELLED_KERNELS`] loaded, and no runtime above it.
pub struct Gpu {
    module: <CudaDriver as Kernels>::Module,
    pub driver: CudaDriver,
}

impl Gpu {
    pub fn new(ordinal: usize) -> Self {
        let driver = CudaDriver::discover().unwrap().devices.remove(ordinal);
        Self { module: driver.load_module(MODELLED_KERNELS, "").unwrap(), driver }
    }

    pub fn stream(&self) -> Stream {
        self.driver.create_stream(StreamKind::Work(Priority::Normal)).unwrap()
    }

    /// A stream that the application has made in a green context.
    pub fn green_stream(&self) -> Stream {
        self.driver.make_current().unwrap();
        let mut handle = 0;
        // SAFETY: the function has this type, ignores the green context, and only writes a handle.
        let result = unsafe {
            standin!(cuGreenCtxStreamCreate(
                &mut handle => *mut usize,
                null_mut() => *mut c_void,
                CU_STREAM_NON_BLOCKING => u32,
                0 => i32
            ) -> u32)
        };
        assert_eq!(result, CUDA_SUCCESS);
        // SAFETY: the stream is new, and of this device.
        unsafe { self.driver.adopt_stream(handle, true) }.unwrap().0
    }

    /// A queue's stream, from its native handle.
    pub fn borrow_stream(&self, handle: usize) -> Stream {
        // SAFETY: the tests pass streams of this device, whose queues outlive the borrowing.
        unsafe { self.driver.adopt_stream(handle, false) }.unwrap().0
    }

    /// Launches a kernel with 2 by 3 groups of 32 work-items, and 64 bytes of local memory.
    pub fn launch(&self, stream: &Stream, name: &CStr, length: Duration) {
        let (function, _info) = self.driver.function(&self.module, name).unwrap().unwrap();
        let nanos = length.as_nanos() as u64;
        let launch = Launch {
            groups: [2, 3, 1],
            group_shape: [32, 1, 1],
            local_memory: 64,
            arguments: &[(&raw const nanos).cast()],
            ..Launch::default()
        };
        // SAFETY: the kernel takes one `u64`, and touches no memory.
        unsafe { self.driver.launch(stream, &function, &launch) }.unwrap();
    }

    /// Launches a kernel, and waits for it.
    pub fn run(&self, stream: &Stream, name: &CStr, length: Duration) {
        self.launch(stream, name, length);
        self.driver.synchronize_stream(stream).unwrap();
    }
}

/// A profiler such as PyTorch's, which subscribes and takes kernels' records.
pub struct OtherProfiler;

/// How many records of kernels with times the other profiler has been given in its own buffers.
static KERNELS_SEEN: AtomicUsize = AtomicUsize::new(0);

/// Tells the other profiler's buffers from the adapter's.
const OTHER_BUFFER_BYTES: usize = 40_000;

impl OtherProfiler {
    pub fn start() -> Self {
        extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
        let mut subscriber = null_mut();
        // The adapter's probe holds the subscription for an instant.
        let has_subscribed = crate::common::eventually(|| {
            // SAFETY: the function has this type, and only writes a handle.
            let result = unsafe {
                standin!(cuptiSubscribe(
                    &mut subscriber => *mut CUpti_SubscriberHandle,
                    Some(ignore) => CUpti_CallbackFunc,
                    null_mut() => *mut c_void
                ) -> u32)
            };
            result == CUPTI_SUCCESS
        });
        assert!(has_subscribed, "the adapter holds the subscription");
        Self::start_without_subscribing()
    }

    pub fn start_without_subscribing() -> Self {
        // SAFETY: the functions have these types, and the callbacks keep CUPTI's contract.
        let results = unsafe {
            [
                standin!(cuptiActivityRegisterCallbacks(
                    Some(lend) => CUpti_BuffersCallbackRequestFunc,
                    Some(take_back) => CUpti_BuffersCallbackCompleteFunc
                ) -> u32),
                standin!(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => u32) -> u32),
            ]
        };
        assert_eq!(results, [CUPTI_SUCCESS; 2]);
        Self
    }

    /// Flushes, and gives the number of kernels that this profiler has seen so far.
    pub fn kernels_seen(&self) -> usize {
        // SAFETY: the function has this type, and takes no pointer.
        assert_eq!(unsafe { standin!(cuptiActivityFlushAll(0 => u32) -> u32) }, CUPTI_SUCCESS);
        KERNELS_SEEN.load(SeqCst)
    }
}

unsafe extern "C" fn lend(start: *mut *mut u8, bytes: *mut usize, max_records: *mut usize) {
    let buffer = vec![0_u64; OTHER_BUFFER_BYTES / 8].leak();
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        start.write(buffer.as_mut_ptr().cast());
        bytes.write(OTHER_BUFFER_BYTES);
        max_records.write(0);
    }
}

unsafe extern "C" fn take_back(_: CUcontext, _: u32, start: *mut u8, bytes: usize, valid: usize) {
    if bytes != OTHER_BUFFER_BYTES {
        return;
    }
    let mut record = null_mut();
    // SAFETY: the function has this type, and steps through the records that CUPTI has written.
    // A kernel's record is a `CUpti_ActivityKernel9`.
    unsafe {
        while standin!(cuptiActivityGetNextRecord(
            start => *mut u8,
            valid => usize,
            &mut record => *mut *mut CUpti_Activity
        ) -> u32)
            == CUPTI_SUCCESS
        {
            if (*record).kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
                continue;
            }
            let kernel = &*record.cast::<CUpti_ActivityKernel9>();
            // The adapter's own kernel may have been under way.
            let is_the_programs = CStr::from_ptr(kernel.name).to_bytes().starts_with(b"modelled");
            if is_the_programs && kernel.end > 0 {
                KERNELS_SEEN.fetch_add(1, SeqCst);
            }
        }
    }
}
