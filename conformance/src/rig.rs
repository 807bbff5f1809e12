//! What a case works with: a context on the first device, and ways to make things in it.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use bytemuck::Pod;
use urtick_sys::*;

use crate::handles::Queue;
use crate::launch::Kernel;
use crate::{api, hiprtc, kernels};

pub const IN_ORDER: u32 = 0;
pub const OUT_OF_ORDER: u32 = UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE;
/// For a queue that has to run beside a gate: on HIP, each priority has its own hardware queues.
pub const APART: u32 = UR_QUEUE_FLAG_PRIORITY_HIGH;
pub const PROFILING: u32 = UR_QUEUE_FLAG_PROFILING_ENABLE;

/// What a case unwinds with when it does not apply.
pub struct Skip(pub &'static str);

pub fn skip(why: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(Skip(why)))
}

/// What a case unwinds with when it has passed, and left the device unusable.
pub struct Spent;

/// All that it makes is released when it is dropped.
pub struct Rig {
    pub platform: ur_platform_handle_t,
    /// All of the platform's devices.
    pub devices: Vec<ur_device_handle_t>,
    /// The one that this rig's queues, memory and program are for.
    pub device: ur_device_handle_t,
    pub context: ur_context_handle_t,
    program: OnceCell<ur_program_handle_t>,
    cleanups: RefCell<Vec<Box<dyn FnOnce()>>>,
}

impl Rig {
    /// Fails with the reason if the adapter has no device here.
    pub fn new() -> Result<Self, String> {
        let (mut platform, mut count) = (null_mut(), 0);
        call!(urPlatformGet(api::adapter(), 1, &mut platform, &mut count));
        if count == 0 {
            return Err(format!("no platform ({})", api::last_error()));
        }
        let count: u32 = get!(urDeviceGet(platform, UR_DEVICE_TYPE_ALL, 0, null_mut()));
        let mut devices = vec![null_mut(); count as usize];
        devices.first().ok_or("no device")?;
        ok!(urDeviceGet(platform, UR_DEVICE_TYPE_ALL, count, devices.as_mut_ptr(), null_mut()));
        let context = get!(urContextCreate(1, devices.as_ptr(), null()));
        Ok(Self::with(platform, devices[0], devices, context))
    }

    /// A rig for each of two devices, in one context.
    pub fn pair(&self) -> [Self; 2] {
        if self.devices.len() < 2 {
            skip("it needs two devices");
        }
        let context = get!(urContextCreate(2, self.devices.as_ptr(), null()));
        ok!(urContextRetain(context));
        [0, 1].map(|at| Self::with(self.platform, self.devices[at], self.devices.clone(), context))
    }

    /// A rig for the same device, in a context of its own.
    pub fn apart(&self) -> Self {
        let context = get!(urContextCreate(1, &self.device, null()));
        Self::with(self.platform, self.device, self.devices.clone(), context)
    }

    fn with(
        platform: ur_platform_handle_t,
        device: ur_device_handle_t,
        devices: Vec<ur_device_handle_t>,
        context: ur_context_handle_t,
    ) -> Self {
        let (program, cleanups) = Default::default();
        let rig = Self { platform, devices, device, context, program, cleanups };
        rig.later(move || ok!(urContextRelease(context)));
        rig
    }

    pub fn later(&self, cleanup: impl FnOnce() + 'static) {
        self.cleanups.borrow_mut().push(Box::new(cleanup));
    }

    pub fn backend(&self) -> ur_backend_t {
        info!(u32, urPlatformGetInfo(self.platform, UR_PLATFORM_INFO_BACKEND))
    }

    /// Skips the case unless the device has a feature.
    pub fn needs(&self, query: ur_device_info_t, why: &'static str) {
        if !api::supports(self.device, query) {
            skip(why);
        }
    }

    /// The present on the device's timebase.
    pub fn now(&self) -> u64 {
        let mut time = 0;
        ok!(urDeviceGetGlobalTimestamps(self.device, &mut time, null_mut()));
        time
    }

    pub fn queue(&self, flags: u32) -> Queue {
        let queue = get!(urQueueCreate(self.context, self.device, &queue_properties(flags)));
        self.later(move || ok!(urQueueRelease(queue)));
        Queue(queue)
    }

    /// USM of a `UR_USM_TYPE_*`.
    pub fn usm(&self, kind: ur_usm_type_t, size: usize) -> *mut c_void {
        let (context, device) = (self.context, self.device);
        let memory = match kind {
            UR_USM_TYPE_HOST => get!(urUSMHostAlloc(context, null(), null_mut(), size)),
            UR_USM_TYPE_SHARED => get!(urUSMSharedAlloc(context, device, null(), null_mut(), size)),
            _ => get!(urUSMDeviceAlloc(context, device, null(), null_mut(), size)),
        };
        self.later(move || ok!(urUSMFree(context, memory)));
        memory
    }

    /// Device USM that holds `data`.
    pub fn upload<T: Pod>(&self, data: &[T]) -> *mut c_void {
        let memory = self.usm(UR_USM_TYPE_DEVICE, size_of_val(data));
        let (queue, from) = (self.queue(IN_ORDER).0, data.as_ptr().cast());
        ok!(urEnqueueUSMMemcpy(
            queue,
            true,
            memory,
            from,
            size_of_val(data),
            0,
            null(),
            null_mut()
        ));
        memory
    }

    /// A buffer that begins as `data`.
    pub fn buffer<T: Pod>(&self, data: &[T]) -> ur_mem_handle_t {
        let flags = UR_MEM_FLAG_READ_WRITE | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
        let properties = buffer_properties(data.as_ptr().cast_mut().cast());
        let buffer = get!(urMemBufferCreate(self.context, flags, size_of_val(data), &properties));
        self.later(move || ok!(urMemRelease(buffer)));
        buffer
    }

    /// The suite's kernels, in this back end's format.
    pub fn image(&self) -> Vec<u8> {
        match self.backend() {
            UR_BACKEND_CUDA => kernels::PTX.into(),
            UR_BACKEND_HIP => {
                static COMPILED: Mutex<BTreeMap<String, Option<Vec<u8>>>> =
                    Mutex::new(BTreeMap::new());
                let architecture = text!(urDeviceGetInfo(self.device, UR_DEVICE_INFO_VERSION));
                let tick = info!(
                    usize,
                    urDeviceGetInfo(self.device, UR_DEVICE_INFO_PROFILING_TIMER_RESOLUTION)
                );
                let version = text!(urPlatformGetInfo(self.platform, UR_PLATFORM_INFO_VERSION));
                let major = version.split([' ', '.']).nth(1).unwrap_or_default();
                let compile = |architecture: &String| hiprtc::compile(major, architecture, tick);
                let code = COMPILED
                    .lock()
                    .unwrap()
                    .entry(architecture)
                    .or_insert_with_key(compile)
                    .clone();
                code.unwrap_or_else(|| skip("there is no hiprtc to compile its kernels"))
            }
            UR_BACKEND_NATIVE_CPU => kernels::host_image(),
            _ => skip("the suite has no kernels for this back end"),
        }
    }

    /// Creates a program, or gives the error.
    pub fn try_program(
        &self,
        image: &[u8],
        metadata: &[ur_program_metadata_t],
    ) -> Result<ur_program_handle_t, ur_result_t> {
        // An adapter may keep a pointer to the image.
        let image = Box::<[u8]>::from(image);
        let properties = ur_program_properties_t {
            stype: UR_STRUCTURE_TYPE_PROGRAM_PROPERTIES,
            count: metadata.len() as u32,
            pMetadatas: if metadata.is_empty() { null() } else { metadata.as_ptr() },
            ..Default::default()
        };
        let (mut device, mut size, mut bytes) = (self.device, image.len(), image.as_ptr());
        let mut program = null_mut();
        match call!(urProgramCreateWithBinary(
            self.context,
            1,
            &mut device,
            &mut size,
            &mut bytes,
            &properties,
            &mut program
        )) {
            UR_RESULT_SUCCESS => self.later(move || {
                ok!(urProgramRelease(program));
                drop(image);
            }),
            error => return Err(error),
        }
        Ok(program)
    }

    /// The suite's program, built.
    pub fn build(&self, metadata: &[ur_program_metadata_t]) -> ur_program_handle_t {
        let program = self.try_program(&self.image(), metadata).map_err(api::name).unwrap();
        ok!(urProgramBuild(self.context, program, null()));
        program
    }

    pub fn program(&self) -> ur_program_handle_t {
        *self.program.get_or_init(|| self.build(&[]))
    }

    pub fn kernel(&self, name: &CStr) -> Kernel {
        self.kernel_of(self.program(), name)
    }

    pub fn kernel_of(&self, program: ur_program_handle_t, name: &CStr) -> Kernel {
        let kernel = get!(urKernelCreate(program, name.as_ptr()));
        self.later(move || ok!(urKernelRelease(kernel)));
        Kernel::new(kernel)
    }

    /// A kernel that runs for `nanos`, and where it writes how long it did.
    pub fn spin(&self, nanos: u64) -> (Kernel, *mut c_void) {
        let took = self.usm(UR_USM_TYPE_DEVICE, 8);
        (self.kernel(c"spin").value(0, nanos).pointer(1, took), took)
    }

    /// Gives an adapter time to tie the device's clock to the host's, for a case that leans on that.
    pub fn warm_clock(&self) {
        self.queue(PROFILING).launch(self.spin(200_000_000).0, 1, &[]).end();
    }

    pub fn gate(&self) -> Gate {
        let flags = self.usm(UR_USM_TYPE_HOST, 8);
        // SAFETY: host USM is the host's to use, and the rig outlives the case's gates.
        unsafe {
            flags.write_bytes(0, 8);
            Gate { kernel: self.kernel(c"gate").pointer(0, flags), flags: &*flags.cast() }
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // After a failure the worker is ended anyway.
        if !std::thread::panicking() {
            self.cleanups.take().into_iter().rev().for_each(|cleanup| cleanup());
        }
    }
}

pub fn queue_properties(flags: u32) -> ur_queue_properties_t {
    ur_queue_properties_t { stype: UR_STRUCTURE_TYPE_QUEUE_PROPERTIES, pNext: null_mut(), flags }
}

pub fn buffer_properties(host: *mut c_void) -> ur_buffer_properties_t {
    let stype = UR_STRUCTURE_TYPE_BUFFER_PROPERTIES;
    ur_buffer_properties_t { stype, pNext: null_mut(), pHost: host }
}

/// A kernel that runs until the case lets it end. With it a case can tell that a call did not
/// block without timing anything.
pub struct Gate {
    pub kernel: Kernel,
    flags: &'static [AtomicU32; 2],
}

impl Gate {
    /// Whether the case has yet to open it, and it still runs.
    pub fn is_shut(&self) -> bool {
        self.flags.iter().all(|flag| flag.load(SeqCst) == 0)
    }

    #[track_caller]
    pub fn open(&self) {
        assert!(self.flags[1].load(SeqCst) == 0, "a call blocked until the running kernel gave up");
        self.flags[0].store(1, SeqCst);
    }
}
