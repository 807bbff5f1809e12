//! The adapter under test, and the macros that call it.

use std::ffi::{CStr, OsStr, c_void};
use std::sync::OnceLock;

use libloading::Library;
use urtick_sys::v2025_3::*;

static ADAPTER: OnceLock<(Dispatch, Library)> = OnceLock::new();

type Getter = unsafe extern "C" fn(ur_api_version_t, *mut c_void) -> ur_result_t;

/// Loads the adapter and asks it for its tables, as UR's loader does.
pub fn load(path: &OsStr) -> Result<(), String> {
    // SAFETY: the user asked for this library to be run.
    let library = unsafe { Library::new(path) }.map_err(|cause| cause.to_string())?;
    let mut dispatch = Dispatch::default();
    for table in TABLES {
        // SAFETY: a getter has this type, and fills the slots of its table.
        let result = unsafe {
            let getter =
                library.get::<Getter>(table.getter.as_bytes()).map_err(|it| it.to_string())?;
            getter(UR_API_VERSION_CURRENT, (&raw mut dispatch).byte_add(table.slots[0]).cast())
        };
        if result != UR_RESULT_SUCCESS {
            return Err(format!("{} gave {}", table.getter, name(result)));
        }
    }
    ADAPTER.set((dispatch, library)).map_err(|_| "an adapter is loaded already".into())
}

pub fn dispatch() -> &'static Dispatch {
    &ADAPTER.get().expect("the adapter is loaded").0
}

pub fn name(result: ur_result_t) -> String {
    result_name(result).map_or_else(|| result.to_string(), Into::into)
}

/// Calls an entry point, and gives its result code.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {{
        let function = $crate::api::dispatch().$function.expect(concat!(stringify!($function), " is null"));
        // SAFETY: cases pass what UR asks for, or a mistake for which it specifies an error. An
        // adapter that mishandles one takes down only the worker, which is the verdict.
        #[allow(unused_unsafe)]
        unsafe { function($($argument),*) }
    }};
}

/// Calls an entry point that must succeed.
macro_rules! ok {
    ($function:ident($($argument:expr),*)) => {
        $crate::api::expect_success(stringify!($function), call!($function($($argument),*)))
    };
}

/// Calls an entry point whose last parameter is its result, and gives that.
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
        $crate::api::expect_refusal(stringify!($function($($argument),*)), $code, || call!($function($($argument),*)))
    };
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
