//! Stands between an adapter and its driver, for tests. It never ships.
//!
//! Under the name `libcuda.so.1` or `libamdhip64.so.7` it passes every call on to the library that
//! `STANDIN_FAULTS_DRIVER` names. It can make one call fail, and it counts the driver's objects.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use libloading::Library;

/// The same number in CUDA and HIP.
const OUT_OF_MEMORY: u32 = 2;

static DRIVER: LazyLock<Library> = LazyLock::new(|| {
    let path = std::env::var_os("STANDIN_FAULTS_DRIVER").expect("the driver is named");
    // SAFETY: the test names a driver.
    unsafe { Library::new(path) }.expect("the driver loads")
});
static LIVE: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    /// How many more calls succeed before one fails.
    static FUSE: Cell<Option<usize>> = const { Cell::new(None) };
    static FAILED: Cell<&'static str> = const { Cell::new("") };
}

/// How a function changes the number of objects.
fn change(name: &str) -> isize {
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    isize::from(has(&[
        "Create",
        "MemAlloc_",
        "AllocManaged",
        "HostAlloc",
        "alloc",
        "ModuleLoad",
        "Instantiate",
        "Reserve",
    ])) - isize::from(has(&["Destroy", "Free", "Unload", "MemRelease"]))
}

fn pass(name: &'static str, change: isize, call: impl FnOnce() -> u32) -> u32 {
    let fuse = FUSE.get().filter(|_| !name.contains("Error"));
    fuse.inspect(|left| FUSE.set(left.checked_sub(1)));
    let result = if fuse == Some(0) {
        FAILED.set(name);
        OUT_OF_MEMORY
    } else {
        call()
    };
    // What could not be destroyed is no leak of the caller's.
    LIVE.fetch_add(if result == 0 { change } else { change.min(0) }, SeqCst);
    result
}

macro_rules! export {
    ($($_group:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            type Function = unsafe extern "C" fn($($type),*) -> u32;
            static OWN: std::sync::LazyLock<(Function, isize)> = std::sync::LazyLock::new(|| {
                // SAFETY: the type is generated from the driver's header.
                (unsafe { *crate::DRIVER.get(stringify!($name).as_bytes()).expect("the driver has it") }, crate::change(stringify!($name)))
            });
            // SAFETY: the caller's promise is passed on.
            crate::pass(stringify!($name), OWN.1, || unsafe { OWN.0($($parameter),*) })
        }
    )*)*};
}

mod cuda {
    use std::ffi::*;

    use urtick_cuda::sys::*;
    urtick_cuda::cuda_functions!(export);
}

mod hip {
    use std::ffi::*;

    use urtick_hip::sys::*;
    urtick_hip::hip_functions!(export);
}

/// Makes one of this thread's calls fail, after so many have succeeded. A negative count makes none.
#[unsafe(no_mangle)]
extern "C" fn standin_fail_after(count: isize) {
    FUSE.set(count.try_into().ok());
    FAILED.set("");
}

/// The name of the call that was made to fail, which is empty until one was.
#[unsafe(no_mangle)]
extern "C" fn standin_failed(length: &mut usize) -> *const u8 {
    *length = FAILED.get().len();
    FAILED.get().as_ptr()
}

/// How many events, streams, allocations, modules and graphs there are.
#[unsafe(no_mangle)]
extern "C" fn standin_live() -> isize {
    LIVE.load(SeqCst)
}
