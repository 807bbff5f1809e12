//! The HIP back end: AMD's HIP runtime, 6.0 or later, loaded at run time.

#![allow(non_upper_case_globals)]

#[macro_use]
#[doc(hidden)]
pub mod sys;
mod api;
mod context;
mod device;
mod image;

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use urtick_driver::vendor::{Current, Owned};
use urtick_driver::{
    Address, Advice, Backend, DeviceInfo, Discovery, Driver, Fill, FunctionInfo, Launch,
    MarkerKind, MemoryKind, Millis, Priority, Result, Rows, StreamKind, Word, ask, call, fetch,
};

use api::{Api, optional};
use context::Context;
use sys::*;

#[cfg(feature = "export")]
urtick_ffi::export_adapter!(HipDriver);

/// `hipCpuDeviceId`, which the header defines with a cast that bindgen does not follow.
const HOST: i32 = -1;
/// A wait for a marker spins for this long, and then sleeps for as long between looks.
const SPIN: Duration = Duration::from_micros(100);

/// An AMD GPU.
pub struct HipDriver {
    context: Arc<Context>,
    info: DeviceInfo,
}

/// A loaded image.
pub struct Module {
    handle: Owned<ihipModule_t, Context>,
    /// HIP keeps a pointer to it.
    _image: Vec<u64>,
}

// SAFETY: these are the semantics of HIP's streams and events, and `builtin.hip` is `saxpy`.
//
// In every method, the handles that are passed are kept alive by `Owned`, and each answer has the
// type that the function writes. A block says what it needs beyond that.
unsafe impl Driver for HipDriver {
    const BACKEND: Backend = Backend::Hip;
    const OFFSET_TWIN: bool = true;
    /// On pinned memory `hipMemset2DAsync` ignores the pitch (seen in 6.3.3).
    const STRIDED_FILL: bool = false;

    type Stream = Owned<ihipStream_t, Context>;
    type Marker = Owned<ihipEvent_t, Context>;
    type Module = Module;
    type Function = Address;

    fn discover() -> Result<Discovery<Self>> {
        let api = Api::load()?;
        let (major, minor) = api.version()?;
        let mut count = 0;
        // SAFETY: the answer is an `int`.
        unsafe { ask!(api, hipErrorNoDevice, hipGetDeviceCount(&mut count)) }?;
        let driver = |ordinal| {
            Ok(Self {
                context: Arc::new(Context { api, ordinal }),
                info: device::describe(api, ordinal)?,
            })
        };
        let devices = (0..count).map(driver).collect::<Result<_>>()?;
        Ok(Discovery { version: format!("HIP {major}.{minor}"), devices })
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// HIP has no context to create.
    fn open(&self) -> Result<()> {
        Ok(())
    }

    /// Otherwise a query from this thread would invalidate a graph that the application captures.
    fn adopt_thread(&self) {
        if let Some(exchange) = self.context.api.hipThreadExchangeStreamCaptureMode {
            // SAFETY: the mode is a valid place to read and write.
            unsafe { exchange(&mut { hipStreamCaptureModeRelaxed }) };
        }
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no argument.
        self.context.with(|api| unsafe { call!(api, hipDeviceSynchronize()) })
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream> {
        let (flags, priority) = match kind {
            StreamKind::Work(priority) => (Some(hipStreamNonBlocking), priority),
            StreamKind::Blocking(priority) => (Some(hipStreamDefault), priority),
            // Each priority has hardware queues of its own, so these seldom wait behind kernels.
            StreamKind::Profiling => (Some(hipStreamNonBlocking), Priority::High),
            StreamKind::Null => (None, Priority::Normal),
        };
        // SAFETY: the stream is new or null, and `hipStreamDestroy` is its destructor.
        self.context.with(|api| unsafe {
            let (mut low, mut high) = (0, 0);
            call!(api, hipDeviceGetStreamPriorityRange(&mut low, &mut high))?;
            let create =
                |flags| fetch!(api, hipStreamCreateWithPriority(flags, priority.within(low, high)));
            Ok(Owned::new(
                &self.context,
                flags.map_or(Ok(null_mut()), create)?,
                api.hipStreamDestroy,
            ))
        })
    }

    fn stream_done(&self, stream: &Self::Stream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.context
            .with(|api| unsafe { ask!(api, hipErrorNotReady, hipStreamQuery(stream.raw())) })
    }

    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: the stream is live.
        self.context.with(|api| unsafe { call!(api, hipStreamSynchronize(stream.raw())) })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker> {
        let flags = match kind {
            MarkerKind::Order => hipEventDisableTiming,
            MarkerKind::Time => hipEventDisableSystemFence,
            MarkerKind::TimedOrder => hipEventDefault,
        };
        // SAFETY: the event is new, and `hipEventDestroy` is its destructor.
        self.context.with(|api| unsafe {
            Ok(Owned::new(
                &self.context,
                fetch!(api, hipEventCreateWithFlags(flags))?,
                api.hipEventDestroy,
            ))
        })
    }

    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.context.with(|api| unsafe { call!(api, hipEventRecord(marker.raw(), stream.raw())) })
    }

    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.context
            .with(|api| unsafe { call!(api, hipStreamWaitEvent(stream.raw(), marker.raw(), 0)) })
    }

    fn marker_done(&self, marker: &Self::Marker) -> Result<bool> {
        // SAFETY: the event is live.
        self.context.with(|api| unsafe { ask!(api, hipErrorNotReady, hipEventQuery(marker.raw())) })
    }

    /// `hipEventSynchronize` holds the event's lock while it waits , which
    /// would block every other thread that asks about the event or enqueues a wait for it.
    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()> {
        let began = Instant::now();
        while !self.marker_done(marker)? {
            if began.elapsed() > SPIN { thread::sleep(SPIN) } else { thread::yield_now() }
        }
        Ok(())
    }

    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>> {
        let mut millis = 0.0;
        // SAFETY: both are live.
        let known = self.context.with(|api| unsafe {
            ask!(api, hipErrorNotReady, hipEventElapsedTime(&mut millis, from.raw(), to.raw()))
        })?;
        Ok(known.then_some(Millis(millis)))
    }

    fn free_memory(&self) -> Result<u64> {
        // SAFETY: both answers are sizes.
        self.context
            .with(|api| unsafe { fetch!(api, hipMemGetInfo(&mut 0)) })
            .map(|free| free as u64)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: each answer is a pointer.
        let pointer = self.context.with(|api| unsafe {
            match kind {
                MemoryKind::Device => fetch!(api, hipMalloc(bytes)),
                MemoryKind::Shared => fetch!(api, hipMallocManaged(bytes, hipMemAttachGlobal)),
                // Unless it is coherent, a running kernel need not see what the host writes.
                MemoryKind::Host => {
                    fetch!(api, hipHostMalloc(bytes, hipHostMallocPortable | hipHostMallocCoherent))
                }
            }
        });
        pointer.map(|pointer| Address::of(pointer))
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from the allocator of its kind, and nothing uses it.
        self.context.with(|api| unsafe {
            match kind {
                MemoryKind::Host => call!(api, hipHostFree(address.as_ptr())),
                _ => call!(api, hipFree(address.as_ptr())),
            }
        })
    }

    unsafe fn copy(
        &self,
        stream: &Self::Stream,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller keeps both ranges valid.
        self.context.with(|api| unsafe {
            call!(
                api,
                hipMemcpyAsync(to.as_ptr(), from.as_ptr(), bytes, hipMemcpyDefault, stream.raw())
            )
        })
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let Rows { to, to_pitch, from, from_pitch, width, height } = *rows;
        let (to, from, on) = (to.as_ptr(), from.as_ptr(), stream.raw());
        // SAFETY: the caller keeps all rows valid.
        self.context.with(|api| unsafe {
            call!(
                api,
                hipMemcpy2DAsync(
                    to,
                    to_pitch,
                    from,
                    from_pitch,
                    width,
                    height,
                    hipMemcpyDefault,
                    on
                )
            )
        })
    }

    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        let (to, count, on) = (fill.to.as_ptr(), fill.count, stream.raw());
        // SAFETY: the caller keeps the words valid.
        self.context.with(|api| unsafe {
            match fill.word {
                Word::U8(word) => call!(api, hipMemsetD8Async(to, word, count, on)),
                Word::U16(word) => call!(api, hipMemsetD16Async(to, word, count, on)),
                Word::U32(word) => call!(api, hipMemsetD32Async(to, word as i32, count, on)),
            }
        })
    }

    fn prefetch(&self, stream: &Self::Stream, address: Address, bytes: usize) -> Result<()> {
        self.context.with(|api| {
            let prefetch = optional(api.hipMemPrefetchAsync, "hipMemPrefetchAsync")?;
            // SAFETY: HIP checks the range, and changes none of its contents.
            match unsafe { prefetch(address.as_ptr(), bytes, self.context.ordinal, stream.raw()) } {
                hipSuccess => Ok(()),
                code => Err(api.error("hipMemPrefetchAsync", code)),
            }
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let [on, off] = match advice {
            Advice::ReadMostly => [hipMemAdviseSetReadMostly, hipMemAdviseUnsetReadMostly],
            Advice::PreferDevice | Advice::PreferHost => {
                [hipMemAdviseSetPreferredLocation, hipMemAdviseUnsetPreferredLocation]
            }
            Advice::AccessedByDevice | Advice::AccessedByHost => {
                [hipMemAdviseSetAccessedBy, hipMemAdviseUnsetAccessedBy]
            }
        };
        let place = if advice.is_about_host() { HOST } else { self.context.ordinal };
        self.context.with(|api| {
            let advise = optional(api.hipMemAdvise, "hipMemAdvise")?;
            // SAFETY: HIP checks the range, and changes none of its contents.
            match unsafe { advise(address.as_ptr(), bytes, if set { on } else { off }, place) } {
                hipSuccess => Ok(()),
                code => Err(api.error("hipMemAdvise", code)),
            }
        })
    }

    fn check_image(image: &[u8]) -> Result<()> {
        image::check(image).map(drop)
    }

    fn load_module(&self, image: &[u8], _: &str) -> Result<Module> {
        let (raw, _image) =
            self.context.with(|api| image::load(api, image, &self.info.architecture))?;
        // SAFETY: the module is new, and `hipModuleUnload` is its destructor.
        let handle = unsafe { Owned::new(&self.context, raw, self.context.api.hipModuleUnload) };
        Ok(Module { handle, _image })
    }

    fn function(&self, module: &Module, name: &CStr) -> Result<Option<(Address, FunctionInfo)>> {
        // SAFETY: the module is live, and so is the function once it is found.
        self.context.with(|api| unsafe {
            let (mut raw, had_error) = (null_mut(), (api.hipPeekAtLastError)() != hipSuccess);
            if !ask!(
                api,
                hipErrorNotFound,
                hipModuleGetFunction(&mut raw, module.handle.raw(), name.as_ptr())
            )? {
                // From 7.0 the thread's last error stays set, and the application would find it.
                if !had_error {
                    (api.hipGetLastError)();
                }
                return Ok(None);
            }
            let attribute = |name| fetch!(api, hipFuncGetAttribute(name, raw)).map(|n| n as usize);
            let mut info = FunctionInfo::default();
            info.max_group_size = attribute(HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
            info.registers = attribute(HIP_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
            info.local_memory = attribute(HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            info.private_memory = attribute(HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
            Ok(Some((Address::of(raw), info)))
        })
    }

    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Address,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let Launch { groups: [gx, gy, gz], group_shape: [x, y, z], local_memory, .. } = *launch;
        let (raw, arguments) = (function.as_ptr(), launch.arguments.as_ptr().cast_mut().cast());
        // SAFETY: the caller answers for the kernel. HIP only reads the arguments.
        self.context.with(|api| unsafe {
            call!(
                api,
                hipModuleLaunchKernel(
                    raw,
                    gx,
                    gy,
                    gz,
                    x,
                    y,
                    z,
                    local_memory,
                    stream.raw(),
                    arguments,
                    null_mut()
                )
            )
        })
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        image::builtin(self.context.api, &self.info.architecture)
    }
}
