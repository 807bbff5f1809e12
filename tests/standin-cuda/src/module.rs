//! Modules, functions and launches.

use std::ffi::*;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use parking_lot::Mutex;
use urtick_cuda::sys::*;
use urtick_driver::{Kernels, Launch, MemoryKind};
use urtick_host::image;

use crate::device::{DEFAULT_SHARED_MEMORY, MAX_SHARED_MEMORY, UNITS};
use crate::memory::{allocate, cuMemFree_v2};
use crate::state::*;
use crate::stream::stream;

struct Module {
    /// `None` for a compiled image, in which any name is taken to be.
    ptx: Option<String>,
    functions: Mutex<Vec<usize>>,
    /// The one global variable that is known here, once it has been asked for.
    counter: Mutex<Option<CUdeviceptr>>,
}

/// The PTX so far, and where the log goes.
struct Linker(Mutex<String>, Log);

/// An address and its room.
#[derive(Clone, Copy)]
struct Log(Option<(usize, usize)>);

impl Log {
    fn of(count: c_uint, names: *mut CUjit_option, values: *mut *mut c_void) -> Self {
        let option = |wanted| {
            let at = (0..count as usize).find(|&at| read(names.wrapping_add(at)) == Ok(wanted))?;
            Some(read(values.wrapping_add(at)).ok()? as usize)
        };
        Self(option(CU_JIT_ERROR_LOG_BUFFER).zip(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)))
    }

    /// Refuses PTX that has a line that cannot begin a statement, or a function that is missing.
    fn check(self, ptx: &str) -> Result {
        let bad_line = ptx.lines().position(|line| line.starts_with(char::is_lowercase));
        let mut declared =
            ptx.lines().filter_map(|line| line.strip_prefix(".extern .func ")?.strip_suffix(';'));
        let missing = declared
            .find(|it| !it.starts_with("__") && !ptx.contains(&format!(".visible .func {it}")));
        let message = match (bad_line, missing) {
            (Some(index), _) => {
                format!("ptxas application ptx input, line {}; fatal: syntax error\0", index + 1)
            }
            (_, Some(function)) => format!("error: Undefined reference to {function}\0"),
            _ => return Ok(()),
        };
        if let Some((log, room)) = self.0 {
            // SAFETY: the log has this much room.
            unsafe { (log as *mut u8).copy_from(message.as_ptr(), message.len().min(room)) };
        }
        Err(CUDA_ERROR_INVALID_PTX)
    }
}

struct Function {
    /// Its host twin, and the sizes of its parameters.
    twin: Option<(image::Function, Vec<usize>)>,
    name: CString,
    takes_offset: bool,
    asserts: bool,
    shared_memory_limit: AtomicI32,
}

/// The text of an image, if it is PTX.
fn ptx_of(image: *const c_void) -> Result<Option<String>> {
    check(!image.is_null(), CUDA_ERROR_INVALID_VALUE)?;
    // SAFETY: every format has a zero byte in it.
    let text = unsafe { CStr::from_ptr(image.cast()) }.to_string_lossy();
    Ok(text.contains(".version").then(|| text.into_owned()))
}

pub fn cuModuleLoadDataEx(
    out: Out<CUmodule>,
    image: *const c_void,
    count: c_uint,
    names: *mut CUjit_option,
    values: *mut *mut c_void,
) -> Result {
    let ptx = ptx_of(image)?;
    ptx.as_deref().map_or(Ok(()), |ptx| Log::of(count, names, values).check(ptx))?;
    out.put(create(Module { ptx, functions: Mutex::default(), counter: Mutex::default() })?)
}

pub fn cuModuleUnload(module: CUmodule) -> Result {
    let module = destroy::<Module, _>(module)?;
    module.counter.lock().map_or(Ok(()), cuMemFree_v2)?;
    module
        .functions
        .lock()
        .iter()
        .try_for_each(|&it| destroy::<Function, _>(it as CUfunction).map(drop))
}

pub fn cuModuleGetGlobal_v2(
    address: Out<CUdeviceptr>,
    size: Out<usize>,
    module: CUmodule,
    name: *const c_char,
) -> Result {
    // SAFETY: the driver's caller passes a C string.
    let (module, name) = (own::<Module, _>(module)?, unsafe { CStr::from_ptr(name) });
    let has_it =
        name == c"counter" && module.ptx.as_ref().is_none_or(|ptx| ptx.contains("counter"));
    check(has_it, CUDA_ERROR_NOT_FOUND)?;
    let mut counter = module.counter.lock();
    let found = counter.map_or_else(|| allocate(MemoryKind::Device, 16), Ok)?;
    address.put(*counter.insert(found)).and(size.put(16))
}

pub fn cuLinkCreate_v2(
    count: c_uint,
    names: *mut CUjit_option,
    values: *mut *mut c_void,
    out: Out<CUlinkState>,
) -> Result {
    out.put(create(Linker(Mutex::default(), Log::of(count, names, values)))?)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the driver's")]
pub fn cuLinkAddData_v2(
    linker: CUlinkState,
    kind: CUjitInputType,
    image: *mut c_void,
    _: usize,
    _: *const c_char,
    _: c_uint,
    _: *mut CUjit_option,
    _: *mut *mut c_void,
) -> Result {
    let ptx =
        ptx_of(image)?.filter(|_| kind == CU_JIT_INPUT_PTX).ok_or(CUDA_ERROR_NOT_SUPPORTED)?;
    own::<Linker, _>(linker).map(|linker| linker.0.lock().push_str(&ptx))
}

pub fn cuLinkComplete(linker: CUlinkState, image: Out<*mut c_void>, size: Out<usize>) -> Result {
    let linker = own::<Linker, _>(linker)?;
    let ptx = linker.0.lock();
    linker.1.check(&ptx)?;
    image.put(ptx.as_ptr().cast_mut().cast()).and(size.put(ptx.len()))
}

pub fn cuLinkDestroy(linker: CUlinkState) -> Result {
    destroy::<Linker, _>(linker).map(drop)
}

pub fn cuModuleGetFunction(out: Out<CUfunction>, module: CUmodule, name: *const c_char) -> Result {
    // SAFETY: the driver's caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let (module, engine) = (own::<Module, _>(module)?, engine()?);
    let plain = name.strip_suffix("_with_offset");
    let mut twin = None;
    if let Some(ptx) = &module.ptx {
        check(ptx.contains(&format!(".entry {name}(")), CUDA_ERROR_NOT_FOUND)?;
        let wanted = CString::new(plain.unwrap_or(&name)).expect("it was a C string");
        for image in [urtick_conformance::kernels::host_image(), ran(engine.builtin_image())?] {
            let found = ran(engine.function(&ran(engine.load_module(&image, ""))?, &wanted))?;
            twin = twin.or(found.map(|(function, info)| {
                (function, info.parameters.into_iter().flatten().chain(plain.map(|_| 12)).collect())
            }));
        }
    }
    let limit = AtomicI32::new(DEFAULT_SHARED_MEMORY);
    let function = create(Function {
        twin,
        name: CString::new(&*name).expect("it was a C string"),
        takes_offset: plain.is_some(),
        asserts: module.ptx.as_ref().is_some_and(|ptx| ptx.contains("call __assertfail")),
        shared_memory_limit: limit,
    })?;
    module.functions.lock().push(function as usize);
    out.put(function)
}

pub fn cuFuncGetAttribute(
    out: Out<c_int>,
    name: CUfunction_attribute,
    function: CUfunction,
) -> Result {
    own::<Function, _>(function)?;
    out.put(match name {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
        CU_FUNC_ATTRIBUTE_NUM_REGS => 16,
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES | CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES => 0,
        _ => return Err(CUDA_ERROR_NOT_SUPPORTED),
    })
}

pub fn cuFuncSetAttribute(
    function: CUfunction,
    name: CUfunction_attribute,
    value: c_int,
) -> Result {
    if name == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED {
        return own::<Function, _>(function).map(drop);
    }
    check(name == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED)?;
    check(value <= MAX_SHARED_MEMORY, CUDA_ERROR_INVALID_VALUE)?;
    own::<Function, _>(function).map(|function| function.shared_memory_limit.store(value, SeqCst))
}

pub fn cuFuncGetParamInfo(
    function: CUfunction,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let function = own::<Function, _>(function)?;
    let (_, sizes) = function.twin.as_ref().ok_or(CUDA_ERROR_NOT_SUPPORTED)?;
    size.put(*sizes.get(index).ok_or(CUDA_ERROR_INVALID_VALUE)?)?;
    offset.put(sizes[..index].iter().sum())
}

#[expect(clippy::too_many_arguments, reason = "the signature is the driver's")]
pub fn cuLaunchKernel(
    function: CUfunction,
    gx: c_uint,
    gy: c_uint,
    gz: c_uint,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    local_memory: c_uint,
    on: CUstream,
    arguments: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> Result {
    check(extra.is_null(), CUDA_ERROR_INVALID_VALUE)?;
    let shape =
        Launch { groups: [gx, gy, gz], group_shape: [x, y, z], local_memory, ..Launch::default() };
    launch(function, shape, on, arguments)
}

#[expect(clippy::too_many_arguments, reason = "the signature is the driver's")]
pub fn cuLaunchCooperativeKernel(
    function: CUfunction,
    gx: c_uint,
    gy: c_uint,
    gz: c_uint,
    x: c_uint,
    y: c_uint,
    z: c_uint,
    local_memory: c_uint,
    on: CUstream,
    arguments: *mut *mut c_void,
) -> Result {
    let most = UNITS * resident_groups((x * y * z) as c_int, local_memory as usize);
    check(gx * gy * gz <= most as u32, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)?;
    cuLaunchKernel(function, gx, gy, gz, x, y, z, local_memory, on, arguments, std::ptr::null_mut())
}

pub fn cuLaunchKernelEx(
    config: *const CUlaunchConfig,
    function: CUfunction,
    arguments: *mut *mut c_void,
    _: *mut *mut c_void,
) -> Result {
    let it = read(config)?;
    let (groups, group_shape) =
        ([it.gridDimX, it.gridDimY, it.gridDimZ], [it.blockDimX, it.blockDimY, it.blockDimZ]);
    for index in 0..it.numAttrs as usize {
        let attribute = read(it.attrs.wrapping_add(index))?;
        if attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION {
            // SAFETY: the id says that this field is set.
            let cluster = unsafe { attribute.value.clusterDim };
            let divides = groups
                .iter()
                .zip([cluster.x, cluster.y, cluster.z])
                .all(|(all, size)| all.is_multiple_of(size));
            check(divides, CUDA_ERROR_INVALID_CLUSTER_SIZE)?;
        }
    }
    launch(
        function,
        Launch { groups, group_shape, local_memory: it.sharedMemBytes, ..Launch::default() },
        it.hStream,
        arguments,
    )
}

fn resident_groups(size: c_int, shared: usize) -> c_int {
    (2048 / size).min(MAX_SHARED_MEMORY / shared.max(1) as c_int)
}

pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    out: Out<c_int>,
    function: CUfunction,
    size: c_int,
    shared: usize,
) -> Result {
    own::<Function, _>(function).and_then(|_| out.put(resident_groups(size, shared)))
}

pub fn cuFuncGetName(out: Out<*const c_char>, function: CUfunction) -> Result {
    out.put(own::<Function, _>(function)?.name.as_ptr())
}

fn launch(
    function: CUfunction,
    shape: Launch<'_>,
    on: CUstream,
    arguments: *mut *mut c_void,
) -> Result {
    current()?.1.asserted.fetch_or(own::<Function, _>(function)?.asserts, SeqCst);
    with_twin(function, shape, arguments, |twin, launch| {
        // SAFETY: the driver's caller answers for the kernel.
        ran(unsafe { engine()?.launch(&*stream(on)?, twin, &launch) })
    })
}

/// Checks a launch, and gives it to `take` as one of the kernel's twin, or of one that does nothing.
pub fn with_twin(
    function: CUfunction,
    shape: Launch<'_>,
    arguments: *mut *mut c_void,
    take: impl FnOnce(&image::Function, Launch<'_>) -> Result,
) -> Result {
    extern "C" fn nothing(_: &image::WorkGroup, _: *const *const c_void) {}
    static IDLE: OnceLock<image::Function> = OnceLock::new();

    let function = own::<Function, _>(function)?;
    let within =
        |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|it| (1..=most[it]).contains(&sizes[it]));
    let valid = within(shape.groups, [c_int::MAX as u32, 65535, 65535])
        && within(shape.group_shape, [1024, 1024, 64])
        && shape.group_shape.iter().product::<u32>() <= 1024
        && shape.local_memory <= function.shared_memory_limit.load(SeqCst) as u32;
    check(valid, CUDA_ERROR_INVALID_VALUE)?;
    // Threads have no steady markers, and a calibration that worked by chance would be wrong.
    check(function.name.as_c_str() != c"urtick_spin", CUDA_ERROR_NOT_SUPPORTED)?;
    let Some((twin, sizes)) = &function.twin else {
        let engine = engine()?;
        let idle = IDLE.get_or_init(|| {
            let module = engine
                .load_module(&image::build(&[("idle", &[], nothing)]), "")
                .expect("it is ours");
            engine.function(&module, c"idle").ok().flatten().expect("it is there").0
        });
        return take(idle, Launch { groups: [1; 3], ..Launch::default() });
    };
    // SAFETY: the driver's caller passes a pointer to each parameter.
    let arguments: &[*const c_void] =
        unsafe { std::slice::from_raw_parts(arguments.cast(), sizes.len()) };
    let offset = arguments
        .last()
        .filter(|_| function.takes_offset)
        .map_or(Ok([0; 3]), |it| read(it.cast::<[u32; 3]>()))?;
    take(twin, Launch { offset: offset.map(|id| id as usize), arguments, ..shape })
}
