//! The adapter under test, and the macros that call it.

use std::ffi::{CStr, OsStr, c_void};
use std::sync::OnceLock;

use libloading::Library;
use urtick_sys::*;

/// A variable and its value. urtick's host adapter offers its device only when it is asked for.
pub const EVERY_DEVICE: (&str, &str) = ("ONEAPI_DEVICE_SELECTOR", "native_cpu:*;*:*");

static LOADED: OnceLock<Loaded> = OnceLock::new();

pub struct Loaded {
    pub release: &'static Release,
    /// The adapter's slots, in the release's order.
    pub table: Vec<Slot>,
    /// What cases call: the loader's functions, if there is one.
    pub functions: Functions,
    /// The adapter's own. Mistakes go to these, since a loader follows handles unchecked.
    pub direct: Functions,
    _library: Option<Library>,
}

fn open(path: &OsStr) -> Result<Library, String> {
    // SAFETY: the user asked for this library to be run.
    unsafe { Library::new(path) }.map_err(|cause| cause.to_string())
}

fn succeeded(function: &str, result: ur_result_t) -> Result<(), String> {
    (result == UR_RESULT_SUCCESS)
        .then_some(())
        .ok_or_else(|| format!("{function} gave {}", name(result)))
}

/// Loads the adapter and asks it for its tables, as a release's loader does.
pub fn load(path: &OsStr, release: &'static Release) -> Result<(), String> {
    let library = open(path)?;
    // SAFETY: a getter has this type.
    let getter = |name: &str| unsafe { library.get::<Getter>(name.as_bytes()).map(|it| *it) };
    let loaded = ask(release, |name, slots| {
        let getter = getter(name).map_err(|it| it.to_string())?;
        // SAFETY: it fills the slots of its table.
        Ok(unsafe { getter(UR_API_VERSION_CURRENT, slots) })
    })?;
    keep(Loaded { _library: Some(library), ..loaded })
}

/// The tables of an adapter, given what calls the getter of each name with room for its slots.
pub fn ask(
    release: &'static Release,
    fill: impl Fn(&str, *mut c_void) -> Result<ur_result_t, String>,
) -> Result<Loaded, String> {
    let mut table = Vec::new();
    for part in release.tables {
        let mut slots: Vec<Slot> = vec![None; part.slots.len()];
        succeeded(part.getter, fill(part.getter, slots.as_mut_ptr().cast())?)?;
        table.append(&mut slots);
    }
    let functions = release.functions(table.iter().copied());
    Ok(Loaded { release, table, functions, direct: functions, _library: None })
}

/// Starts a real loader. The first adapter that it finds is the one under test.
pub fn load_through(path: &OsStr) -> Result<(), String> {
    type Init = unsafe extern "C" fn(u32, *mut c_void) -> ur_result_t;
    let library = open(path)?;
    // SAFETY: it is a loader, whose functions have their release's types. Every handle begins with
    // a pointer to its adapter's table.
    unsafe {
        let init = *library.get::<Init>(b"urLoaderInit").map_err(|it| it.to_string())?;
        succeeded("urLoaderInit", init(0, std::ptr::null_mut()))?;
        let release =
            Release::of_loader(init as *const c_void).ok_or("the loader's release is unknown")?;
        let exported =
            |index: usize| library.get(FUNCTION_NAMES[index].as_bytes()).ok().map(|it| *it);
        let functions = release.functions(release.slots().map(exported));
        let (list, mut adapter, mut count) =
            (functions.urAdapterGet.ok_or("no urAdapterGet")?, std::ptr::null_mut(), 0);
        succeeded("urAdapterGet", list(0, std::ptr::null_mut(), &mut count))?;
        let given = std::env::var("UR_ADAPTERS_FORCE_LOAD").map_or(1, |it| it.split(',').count());
        if count as usize != given {
            return Err(format!("the loader took {count} of {given} adapters"));
        }
        succeeded("urAdapterGet", list(1, &mut adapter, std::ptr::null_mut()))?;
        let table = std::slice::from_raw_parts(
            adapter.cast::<*const Slot>().read(),
            release.slots().count(),
        )
        .to_vec();
        let direct = release.functions(table.iter().copied());
        keep(Loaded { release, table, functions, direct, _library: Some(library) })
    }
}

/// Makes it the adapter that the macros call.
pub fn keep(loaded: Loaded) -> Result<(), String> {
    LOADED.set(loaded).map_err(|_| "an adapter is loaded already".into())
}

pub fn loaded() -> &'static Loaded {
    LOADED.get().expect("the adapter is loaded")
}

/// Whether the release has an entry point, in this form.
macro_rules! has {
    ($function:ident) => {
        $crate::api::loaded().functions.$function.is_some()
    };
}

/// Skips the case unless it has.
macro_rules! needs {
    ($function:ident) => {
        if !has!($function) {
            $crate::rig::skip(concat!("this release has no ", stringify!($function)));
        }
    };
}

pub fn name(result: ur_result_t) -> String {
    result_name(result).map_or_else(|| result.to_string(), Into::into)
}

/// Calls an entry point, and gives its result code.
#[macro_export]
#[doc(hidden)]
macro_rules! call {
    ($function:ident $arguments:tt) => {
        call!(functions.$function $arguments)
    };
    ($way:ident.$function:ident($($argument:expr),*)) => {{
        let function = $crate::api::loaded().$way.$function.expect(concat!(stringify!($function), " is null"));
        // SAFETY: cases pass what UR asks for, or a mistake for which it specifies an error. An
        // adapter that mishandles one takes down only the worker, which is the verdict.
        #[allow(unused_unsafe)]
        unsafe { function($($argument),*) }
    }};
}

/// Calls an entry point that must succeed.
#[macro_export]
#[doc(hidden)]
macro_rules! ok {
    ($function:ident($($argument:expr),*)) => {
        $crate::api::expect_success(stringify!($function), call!($function($($argument),*)))
    };
}

/// Calls an entry point whose last parameter is its result, and gives that.
#[macro_export]
#[doc(hidden)]
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        ok!($function($($argument,)* &mut result));
        result
    }};
}

/// The answer to an info query, as a list of `$type`.
macro_rules! list {
    ($type:ty, $function:ident($($argument:expr),*)) => {{
        let size: usize = get!($function($($argument,)* 0, std::ptr::null_mut()));
        assert_eq!(size % size_of::<$type>(), 0, "{} has {size} bytes", stringify!($($argument),*));
        let mut answer: Vec<$type> = vec![Default::default(); size / size_of::<$type>()];
        if size > 0 {
            ok!($function($($argument,)* size, answer.as_mut_ptr().cast(), std::ptr::null_mut()));
        }
        answer
    }};
}

/// The answer to an info query, which must be exactly one `$type`.
macro_rules! info {
    ($type:ty, $function:ident($($argument:expr),*)) => {{
        let answer = list!($type, $function($($argument),*));
        assert_eq!(answer.len(), 1, "{} is no {}", stringify!($($argument),*), stringify!($type));
        answer[0]
    }};
}

/// The answer to an info query, which must be a C string.
macro_rules! text {
    ($($query:tt)*) => {
        std::ffi::CString::from_vec_with_nul(list!(u8, $($query)*)).expect("a C string").to_string_lossy().into_owned()
    };
}

/// Calls an entry point that must fail with a code, and leave a message of its own.
macro_rules! refused {
    ($code:expr, $function:ident($($argument:expr),*)) => {
        $crate::api::expect_refusal(stringify!($function($($argument),*)), $code, || call!(direct.$function($($argument),*)))
    };
}

/// Whether the device answers a query with `true`.
pub fn supports(device: ur_device_handle_t, query: ur_device_info_t) -> bool {
    let mut answer = 0_u8;
    let result =
        call!(urDeviceGetInfo(device, query, 1, (&raw mut answer).cast(), std::ptr::null_mut()));
    result == UR_RESULT_SUCCESS && answer != 0
}

pub fn adapter() -> ur_adapter_handle_t {
    static HANDLE: OnceLock<usize> = OnceLock::new();
    *HANDLE.get_or_init(|| {
        let mut adapter = std::ptr::null_mut();
        assert_eq!(call!(urAdapterGet(1, &mut adapter, &mut 0)), UR_RESULT_SUCCESS);
        adapter as usize
    }) as ur_adapter_handle_t
}

/// The adapter's message about this thread's last failure.
pub fn last_error() -> String {
    let mut message = std::ptr::null();
    call!(urAdapterGetLastError(adapter(), &mut message, &mut 0));
    if message.is_null() {
        return String::new();
    }
    // SAFETY: it is a C string, until the next call.
    unsafe { CStr::from_ptr(message) }.to_string_lossy().into()
}

#[track_caller]
pub fn expect_success(function: &str, result: ur_result_t) {
    assert!(result == UR_RESULT_SUCCESS, "{function} gave {}: {}", name(result), last_error());
}

#[track_caller]
pub fn expect_refusal(call: &str, code: ur_result_t, attempt: impl FnOnce() -> ur_result_t) {
    // Another mistake first, so that an old message cannot pass for this one's.
    call!(urAdapterGetInfo(adapter(), 12345, 0, std::ptr::null_mut(), &mut 0));
    let stale = last_error();
    let result = attempt();
    assert!(result == code, "{call} gave {}, not {}", name(result), name(code));
    assert!(![&*stale, ""].contains(&&*last_error()), "{call} left no message");
}
