//! An adapter with no platform, which is what a loader of oneAPI 2025.2 or before gets when it is
//! refused.
//!
//! Such a loader counts an adapter whose getters have failed, and gives libsycl a null handle for
//! it, on which libsycl crashes. Only those loaders ask for the table `Global`, and they ask for it
//! first. From UR 0.9 on it begins with the same five slots, and `Platform` with `urPlatformGet`.

use std::ffi::c_void;
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use urtick_runtime::Driver;

use crate::entry::identity;
use crate::ur::*;

/// `urAdapterGet`.
type Get = unsafe extern "C" fn(u32, *mut *const c_void, *mut u32) -> ur_result_t;
/// `urAdapterGetInfo`, for the queries whose answer is a `u32`.
type GetInfo = unsafe extern "C" fn(*mut c_void, u32, usize, *mut u32, *mut usize) -> ur_result_t;
type DoNothing = unsafe extern "C" fn() -> ur_result_t;

// SAFETY: a slot is cast back to its own signature before it is called.
const NOTHING: Slot = unsafe { transmute::<DoNothing, Slot>(succeed) };

/// `urAdapterGet`, `urAdapterRelease`, `urAdapterRetain`, `urAdapterGetLastError`, `urAdapterGetInfo`.
const fn global_table<D: Driver>() -> [Slot; 5] {
    // SAFETY: a slot is cast back to its own signature before it is called.
    let get = unsafe { transmute::<Get, Slot>(get) };
    // SAFETY: a slot is cast back to its own signature before it is called.
    let get_info = unsafe { transmute::<GetInfo, Slot>(get_info::<D>) };
    [get, NOTHING, NOTHING, NOTHING, get_info]
}

/// `urPlatformGet`. The loader and libsycl start their count of platforms at 0, and it stays so.
static PLATFORM: [Slot; 1] = [NOTHING];

/// The adapter's handle points here. The last loaders with `Global` call through a handle's first
/// word, for which any number of slots that do nothing will do.
static ADAPTER: &[Slot; MAX_SLOTS] = &[NOTHING; MAX_SLOTS];

/// The first slots of a table, or `None` if the loader can simply be refused.
pub(crate) fn slots_of<D: Driver>(
    getter: &str,
    version: ur_api_version_t,
) -> Option<&'static [Slot]> {
    static IS_OLD_LOADER: AtomicBool = AtomicBool::new(false);
    match getter {
        "urGetGlobalProcAddrTable" if version >= UR_API_VERSION_0_9 => {
            IS_OLD_LOADER.store(true, Relaxed);
            Some(const { &global_table::<D>() })
        }
        _ if !IS_OLD_LOADER.load(Relaxed) => None,
        "urGetPlatformProcAddrTable" => Some(&PLATFORM),
        _ => Some(&[]),
    }
}

extern "C" fn succeed() -> ur_result_t {
    UR_RESULT_SUCCESS
}

unsafe extern "C" fn get(room: u32, handles: *mut *const c_void, count: *mut u32) -> ur_result_t {
    if room > 0 && !handles.is_null() {
        // SAFETY: under UR's contract there is room for a handle.
        unsafe { handles.write((&raw const ADAPTER).cast()) };
    }
    if !count.is_null() {
        // SAFETY: under UR's contract a pointer that is not null is valid.
        unsafe { count.write(1) };
    }
    UR_RESULT_SUCCESS
}

/// libsycl asks for the back end, and throws if it is unknown. Any other answer is a count.
unsafe extern "C" fn get_info<D: Driver>(
    _adapter: *mut c_void,
    query: u32,
    room: usize,
    answer: *mut u32,
    size: *mut usize,
) -> ur_result_t {
    if !answer.is_null() && room >= size_of::<u32>() {
        let value = if query == UR_ADAPTER_INFO_BACKEND { identity::<D>().backend } else { 1 };
        // SAFETY: under UR's contract the answer has the room that the caller says.
        unsafe { answer.write_unaligned(value) };
    }
    if !size.is_null() {
        // SAFETY: under UR's contract a pointer that is not null is valid.
        unsafe { size.write(size_of::<u32>()) };
    }
    UR_RESULT_SUCCESS
}
