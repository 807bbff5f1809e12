//! Modules, functions and launches.

use std::ffi::*;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use parking_lot::Mutex;
use urtick_cuda::sys::*;
use urtick_driver::{Driver, Launch};
use urtick_host::image;

use crate::device::{DEFAULT_SHARED_MEMORY, MAX_SHARED_MEMORY};
use crate::state::*;
use crate::stream::stream;

struct Module {
    /// `None` for a compiled image, in which any name is taken to be.
    ptx: Option<String>,
    functions: Mutex<Vec<usize>>,
}

struct Function {
    /// Its host twin, and the sizes of its parameters.
    twin: Option<(image::Function, Vec<usize>)>,
    takes_offset: bool,
    shared_memory_limit: AtomicI32,
}

/// The number of the first line that PTX could not begin a statement with at the top level.
fn first_bad_line(ptx: &str) -> Option<usize> {
    let is_bad = |line: &str| line.starts_with(char::is_lowercase);
    Some(ptx.lines().position(is_bad)? + 1)
}

pub fn cuModuleLoadDataEx(
    out: Out<CUmodule>,
    image: *const c_void,
    count: c_uint,
    names: *mut CUjit_option,
    values: *mut *mut c_void,
) -> Result {
    check(!image.is_null(), CUDA_ERROR_INVALID_VALUE)?;
    // SAFETY: every format has a zero byte in it, and each list has `count` options.
    let (text, option) = unsafe {
        let option = move |wanted| {
            (0..count as usize).find(|&at| *names.add(at) == wanted).map(|at| *values.add(at))
        };
        (CStr::from_ptr(image.cast()).to_string_lossy(), option)
    };
    let ptx = text.contains(".version").then(|| text.into_owned());
    if let Some(line) = ptx.as_deref().and_then(first_bad_line) {
        if let Some((log, room)) =
            option(CU_JIT_ERROR_LOG_BUFFER).zip(option(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES))
        {
            let message =
                format!("ptxas application ptx input, line {line}; fatal: syntax error\0");
            // SAFETY: the log has this much room.
            unsafe { log.copy_from(message.as_ptr().cast(), message.len().min(room as usize)) };
        }
        return Err(CUDA_ERROR_INVALID_PTX);
    }
    out.put(create(Module { ptx, functions: Mutex::default() })?)
}

pub fn cuModuleUnload(module: CUmodule) -> Result {
    let functions = destroy::<Module, _>(module)?.functions.lock().clone();
    functions.into_iter().try_for_each(|it| destroy::<Function, _>(it as CUfunction).map(drop))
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
    let function =
        create(Function { twin, takes_offset: plain.is_some(), shared_memory_limit: limit })?;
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
    let (function, stream) = (own::<Function, _>(function)?, stream(on)?);
    let (groups, group_shape) = ([gx, gy, gz], [x, y, z]);
    let within =
        |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|it| (1..=most[it]).contains(&sizes[it]));
    let valid = within(groups, [c_int::MAX as u32, 65535, 65535])
        && within(group_shape, [1024, 1024, 64])
        && x * y * z <= 1024
        && local_memory <= function.shared_memory_limit.load(SeqCst) as u32
        && extra.is_null();
    check(valid, CUDA_ERROR_INVALID_VALUE)?;
    let Some((twin, sizes)) = &function.twin else { return Ok(()) };
    // SAFETY: the driver's caller passes a pointer to each parameter, and answers for the kernel.
    unsafe {
        let arguments: &[*const c_void] = std::slice::from_raw_parts(arguments.cast(), sizes.len());
        let offset = arguments.last().filter(|_| function.takes_offset);
        let offset = offset.map_or([0; 3], |it| it.cast::<[u32; 3]>().read().map(|id| id as usize));
        ran(engine()?.launch(
            &stream,
            twin,
            &Launch { groups, group_shape, offset, local_memory, arguments },
        ))
    }
}
