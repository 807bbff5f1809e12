//! The CUDA back end: NVIDIA's driver API, loaded at run time.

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

use once_cell::sync::OnceCell;
use urtick_driver::vendor::{Current, Owned};
use urtick_driver::{
    Address, Advice, Backend, DeviceInfo, Discovery, Driver, Fill, FunctionInfo, Launch,
    MarkerKind, MemoryKind, Millis, Priority, Result, Rows, StreamKind, Word, ask, call, fetch,
};

use api::Api;
use context::Context;

use sys::*;

#[cfg(feature = "export")]
urtick_ffi::export_adapter!(CudaDriver);

/// `CU_DEVICE_CPU`, which the header defines with a cast that bindgen does not follow.
const HOST: CUdevice = -1;
/// A launch with more shared memory than this has to be allowed first.
const DEFAULT_SHARED_MEMORY: usize = 48 << 10;

/// An NVIDIA GPU.
pub struct CudaDriver {
    api: &'static Api,
    device: CUdevice,
    info: DeviceInfo,
    context: OnceCell<Arc<Context>>,
}

/// A kernel.
pub struct Function {
    raw: Address,
    static_shared_memory: usize,
}

impl CudaDriver {
    fn context(&self) -> Result<&Arc<Context>> {
        self.context.get_or_try_init(|| Context::retain(self.api, self.device))
    }

    #[inline]
    fn with<T>(&self, work: impl FnOnce(&'static Api) -> Result<T>) -> Result<T> {
        self.context()?.with(work)
    }
}

fn pointer(address: Address) -> CUdeviceptr {
    address.0 as CUdeviceptr
}

// SAFETY: these are the semantics of CUDA's streams and events, and `builtin.ptx` is `saxpy`.
//
// In every method, the handles that are passed are kept alive by `Owned`, and each answer has the
// type that the function writes. A block says what it needs beyond that.
unsafe impl Driver for CudaDriver {
    const BACKEND: Backend = Backend::Cuda;
    const OFFSET_TWIN: bool = true;

    type Stream = Owned<CUstream_st, Context>;
    type Marker = Owned<CUevent_st, Context>;
    type Module = Owned<CUmod_st, Context>;
    type Function = Function;

    fn discover() -> Result<Discovery<Self>> {
        let api = Api::load()?;
        // SAFETY: the answers are `int`s.
        let (version, count) =
            unsafe { (fetch!(api, cuDriverGetVersion())?, fetch!(api, cuDeviceGetCount())?) };
        let driver = |ordinal| {
            // SAFETY: so is a device.
            let device = unsafe { fetch!(api, cuDeviceGet(ordinal)) }?;
            Ok(Self { api, device, info: device::describe(api, device)?, context: OnceCell::new() })
        };
        let devices = (0..count).map(driver).collect::<Result<_>>()?;
        Ok(Discovery {
            version: format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
            devices,
        })
    }

    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn open(&self) -> Result<()> {
        self.context().map(drop)
    }

    /// Otherwise a query from this thread would invalidate a graph that the application captures.
    fn adopt_thread(&self) {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is a valid place to read and write.
        unsafe { (self.api.cuThreadExchangeStreamCaptureMode)(&mut mode) };
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no argument.
        self.with(|api| unsafe { call!(api, cuCtxSynchronize()) })
    }

    fn create_stream(&self, kind: StreamKind) -> Result<Self::Stream> {
        // SAFETY: the stream is new or null, and `cuStreamDestroy_v2` is its destructor.
        self.with(|api| unsafe {
            let (mut low, mut high) = (0, 0);
            call!(api, cuCtxGetStreamPriorityRange(&mut low, &mut high))?;
            let create = |flags, priority: Priority| {
                fetch!(api, cuStreamCreateWithPriority(flags, priority.within(low, high)))
            };
            let raw = match kind {
                StreamKind::Work(priority) => create(CU_STREAM_NON_BLOCKING, priority)?,
                StreamKind::Blocking(priority) => create(CU_STREAM_DEFAULT, priority)?,
                StreamKind::Profiling => create(CU_STREAM_NON_BLOCKING, Priority::Normal)?,
                StreamKind::Null => null_mut(),
            };
            Ok(Owned::new(self.context()?, raw, api.cuStreamDestroy_v2))
        })
    }

    fn stream_done(&self, stream: &Self::Stream) -> Result<bool> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { ask!(api, CUDA_ERROR_NOT_READY, cuStreamQuery(stream.raw())) })
    }

    fn synchronize_stream(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: the stream is live.
        self.with(|api| unsafe { call!(api, cuStreamSynchronize(stream.raw())) })
    }

    fn create_marker(&self, kind: MarkerKind) -> Result<Self::Marker> {
        let timed = kind != MarkerKind::Order;
        let flags = if timed { CU_EVENT_DEFAULT } else { CU_EVENT_DISABLE_TIMING };
        // SAFETY: the event is new, and `cuEventDestroy_v2` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(
                self.context()?,
                fetch!(api, cuEventCreate(flags))?,
                api.cuEventDestroy_v2,
            ))
        })
    }

    fn record(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.with(|api| unsafe { call!(api, cuEventRecord(marker.raw(), stream.raw())) })
    }

    fn enqueue_wait(&self, stream: &Self::Stream, marker: &Self::Marker) -> Result<()> {
        // SAFETY: both are live.
        self.with(|api| unsafe { call!(api, cuStreamWaitEvent(stream.raw(), marker.raw(), 0)) })
    }

    fn marker_done(&self, marker: &Self::Marker) -> Result<bool> {
        // SAFETY: the event is live.
        self.with(|api| unsafe { ask!(api, CUDA_ERROR_NOT_READY, cuEventQuery(marker.raw())) })
    }

    fn synchronize_marker(&self, marker: &Self::Marker) -> Result<()> {
        // SAFETY: the event is live.
        self.with(|api| unsafe { call!(api, cuEventSynchronize(marker.raw())) })
    }

    fn elapsed(&self, from: &Self::Marker, to: &Self::Marker) -> Result<Option<Millis>> {
        let mut millis = 0.0;
        // SAFETY: both are live.
        let known = self.with(|api| unsafe {
            ask!(api, CUDA_ERROR_NOT_READY, cuEventElapsedTime(&mut millis, from.raw(), to.raw()))
        })?;
        Ok(known.then_some(Millis(millis)))
    }

    fn free_memory(&self) -> Result<u64> {
        // SAFETY: both answers are sizes.
        self.with(|api| unsafe { fetch!(api, cuMemGetInfo_v2(&mut 0)) }).map(|free| free as u64)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: each answer is an address.
        let address = self.with(|api| unsafe {
            Ok(match kind {
                MemoryKind::Device => fetch!(api, cuMemAlloc_v2(bytes))? as usize,
                MemoryKind::Shared => {
                    fetch!(api, cuMemAllocManaged(bytes, CU_MEM_ATTACH_GLOBAL))? as usize
                }
                MemoryKind::Host => {
                    fetch!(api, cuMemHostAlloc(bytes, CU_MEMHOSTALLOC_PORTABLE))? as usize
                }
            })
        });
        address.map(Address)
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from the allocator of its kind, and nothing uses it.
        self.with(|api| unsafe {
            match kind {
                MemoryKind::Host => call!(api, cuMemFreeHost(address.as_ptr())),
                _ => call!(api, cuMemFree_v2(pointer(address))),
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
        self.with(|api| unsafe {
            call!(api, cuMemcpyAsync(pointer(to), pointer(from), bytes, stream.raw()))
        })
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: pointer(rows.from),
            srcPitch: rows.from_pitch,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: pointer(rows.to),
            dstPitch: rows.to_pitch,
            WidthInBytes: rows.width,
            Height: rows.height,
            ..Default::default()
        };
        // SAFETY: the caller keeps all rows valid.
        self.with(|api| unsafe { call!(api, cuMemcpy2DAsync_v2(&copy, stream.raw())) })
    }

    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        let (to, pitch, n, on) = (pointer(fill.to), fill.stride, fill.count, stream.raw());
        // SAFETY: the caller keeps the words valid. A strided fill is `n` rows of one word.
        self.with(|api| unsafe {
            match (fill.word, pitch == fill.word.size()) {
                (Word::U8(word), true) => call!(api, cuMemsetD8Async(to, word, n, on)),
                (Word::U16(word), true) => call!(api, cuMemsetD16Async(to, word, n, on)),
                (Word::U32(word), true) => call!(api, cuMemsetD32Async(to, word, n, on)),
                (Word::U8(word), _) => call!(api, cuMemsetD2D8Async(to, pitch, word, 1, n, on)),
                (Word::U16(word), _) => call!(api, cuMemsetD2D16Async(to, pitch, word, 1, n, on)),
                (Word::U32(word), _) => call!(api, cuMemsetD2D32Async(to, pitch, word, 1, n, on)),
            }
        })
    }

    fn prefetch(&self, stream: &Self::Stream, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.with(|api| unsafe {
            call!(api, cuMemPrefetchAsync(pointer(address), bytes, self.device, stream.raw()))
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let [on, off] = match advice {
            Advice::ReadMostly => [CU_MEM_ADVISE_SET_READ_MOSTLY, CU_MEM_ADVISE_UNSET_READ_MOSTLY],
            Advice::PreferDevice | Advice::PreferHost => {
                [CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION]
            }
            Advice::AccessedByDevice | Advice::AccessedByHost => {
                [CU_MEM_ADVISE_SET_ACCESSED_BY, CU_MEM_ADVISE_UNSET_ACCESSED_BY]
            }
        };
        let (advice, place) =
            (if set { on } else { off }, if advice.is_about_host() { HOST } else { self.device });
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.with(|api| unsafe { call!(api, cuMemAdvise(pointer(address), bytes, advice, place)) })
    }

    fn check_image(image: &[u8]) -> Result<()> {
        image::check(image)
    }

    fn load_module(&self, image: &[u8], options: &str) -> Result<Self::Module> {
        let raw = self.with(|api| image::load(api, image, options))?;
        // SAFETY: the module is new, and `cuModuleUnload` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuModuleUnload) })
    }

    fn function(
        &self,
        module: &Self::Module,
        name: &CStr,
    ) -> Result<Option<(Function, FunctionInfo)>> {
        // SAFETY: the module is live, and so is the function once it is found.
        self.with(|api| unsafe {
            let mut raw = null_mut();
            if !ask!(
                api,
                CUDA_ERROR_NOT_FOUND,
                cuModuleGetFunction(&mut raw, module.raw(), name.as_ptr())
            )? {
                return Ok(None);
            }
            let attribute = |name| fetch!(api, cuFuncGetAttribute(name, raw)).map(|n| n as usize);
            let mut info = FunctionInfo::default();
            info.max_group_size = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
            info.registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)? as u32;
            info.local_memory = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?;
            info.private_memory = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)?;
            // From CUDA 12.4. The first index that it refuses is the number of parameters.
            if let Some(describe) = api.cuFuncGetParamInfo {
                let (mut sizes, mut size) = (Vec::new(), 0);
                let end = loop {
                    match describe(raw, sizes.len(), &mut 0, &mut size) {
                        CUDA_SUCCESS => sizes.push(size),
                        code => break code,
                    }
                };
                info.parameters = (end == CUDA_ERROR_INVALID_VALUE).then_some(sizes);
            }
            Ok(Some((
                Function { raw: Address::of(raw), static_shared_memory: info.local_memory },
                info,
            )))
        })
    }

    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let Launch { groups: [gx, gy, gz], group_shape: [x, y, z], local_memory: shared, .. } =
            *launch;
        let (raw, arguments) = (function.raw.as_ptr(), launch.arguments.as_ptr().cast_mut().cast());
        // SAFETY: the caller answers for the kernel. The driver only reads the arguments.
        self.with(|api| unsafe {
            if shared as usize + function.static_shared_memory > DEFAULT_SHARED_MEMORY {
                // Always all there is, so that two threads cannot lower each other's limit.
                let most = (self.info.local_memory - function.static_shared_memory) as i32;
                call!(
                    api,
                    cuFuncSetAttribute(raw, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
                )?;
            }
            call!(
                api,
                cuLaunchKernel(
                    raw,
                    gx,
                    gy,
                    gz,
                    x,
                    y,
                    z,
                    shared,
                    stream.raw(),
                    arguments,
                    null_mut()
                )
            )
        })
    }

    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(image::BUILTIN.into())
    }
}
