//! The entry points and their tables, generated from UR's list.

use std::ffi::*;
use std::marker::PhantomData;
use std::sync::OnceLock;

use urtick_runtime::Driver;

use crate::failure::{Result, guard, report};
use crate::release;
use crate::take::{Call, Named};
use crate::ur::*;

/// Has the entry points that are built, as associated functions: see `entry`.
pub(crate) struct Api<D>(PhantomData<D>);

/// `(Named(a), (Named(b), ()))`
macro_rules! named {
    () => { () };
    ($first:ident $($rest:ident)*) => { (Named($first, stringify!($first)), named!($($rest)*)) };
}

/// Whether all that an entry point does is to give something back. At exit, and in a forked child,
/// that is left to the system: the driver may be gone, and nobody needs the work that it would wait for.
fn only_releases(name: &str) -> bool {
    matches!(
        name.as_bytes(),
        [.., b'R', b'e', b'l', b'e', b'a', b's', b'e']
            | b"urCommandBufferReleaseExp"
            | b"urUSMReleaseExp"
            | b"urUSMPoolDestroyExp"
            | b"urUSMFree"
            | b"urVirtualMemFree"
            | b"urVirtualMemUnmap"
    )
}

/// The result of a call that is not made, at exit or in a forked child.
#[cold]
fn answer_at_exit(name: &str) -> Option<ur_result_t> {
    let refuse = || {
        let why = "a forked child cannot use the devices of its parent";
        report(name, failure!(UR_RESULT_ERROR_DEVICE_NOT_AVAILABLE, "{why}"))
    };
    let is_refused = urtick_runtime::is_forked() && name != "urAdapterGetLastError";
    if only_releases(name) { Some(UR_RESULT_SUCCESS) } else { is_refused.then(refuse) }
}

macro_rules! entry_points {
    ($($form:ident = $name:ident($($parameter:ident: $type:ty),*);)*) => {
        /// The fallback for each form of an entry point. Where `Api` has a function of its name,
        /// Rust prefers that one.
        #[allow(dead_code)]
        trait Unbuilt {
            $(fn $form() -> Result {
                Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick does not have this function"))
            })*
        }

        $(unsafe extern "C" fn $form<D: Driver>($($parameter: $type),*) -> ur_result_t {
            if urtick_runtime::is_exiting() && let Some(result) = answer_at_exit(stringify!($name)) {
                return result;
            }
            // SAFETY: the caller keeps UR's contract for this function's arguments.
            guard(stringify!($name), || unsafe { Call::call(Api::<D>::$name, named!($($parameter)*)) })
        })*

        fn functions<D: Driver>() -> Functions {
            Functions { $($form: Some($form::<D>),)* }
        }
    };
}
urtick_sys::functions!(entry_points);

impl<D> Unbuilt for Api<D> {}

/// UR's `ur_dditable_t` of the release that is served, to which every handle points. In C it is a
/// struct of tables; as they hold only pointers, this flat form has the same layout.
pub(crate) type Dispatch = [Slot; FUNCTION_NAMES.len()];

/// A library has one driver, and so one table.
#[inline]
pub(crate) fn table<D: Driver>() -> &'static Dispatch {
    static TABLE: OnceLock<Dispatch> = OnceLock::new();
    TABLE.get_or_init(|| {
        // The guard reports a panic, so nothing need be printed. This library has its own copy of
        // std, so the application's hook is untouched.
        std::panic::set_hook(Box::new(|_| {}));
        let (functions, mut slots) = (functions::<D>().slots(), release::release().slots());
        std::array::from_fn(|_| functions[slots.next()?])
    })
}

/// Answers one of the loader's `urGet*ProcAddrTable` calls.
///
/// # Safety
/// `out` is null, or points to the table that `getter` fills.
pub unsafe fn fill_table<D: Driver>(getter: &str, version: u32, out: *mut c_void) -> u32 {
    const UNSUPPORTED: ur_result_t = UR_RESULT_ERROR_UNSUPPORTED_VERSION;
    guard(getter, || {
        require!(!out.is_null(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "pDdiTable is null");
        if release::is_echo() {
            return Ok(());
        }
        let release = release::choose().map_err(|why| failure!(UNSUPPORTED, "{why}"))?;
        let (major, minor) = (version >> 16, version & 0xffff);
        require!(
            version == UR_API_VERSION_CURRENT,
            UNSUPPORTED,
            "urtick implements UR 0.12, not {major}.{minor}"
        );
        let mut first = 0;
        for Table { getter: own, slots } in release.tables {
            if *own == getter {
                // SAFETY: the caller's table has as many slots as its release's.
                unsafe {
                    out.cast::<Slot>().copy_from(table::<D>()[first..].as_ptr(), slots.len())
                };
                return Ok(());
            }
            first += slots.len();
        }
        Err(failure!(UNSUPPORTED, "oneAPI {} has no such table", release.name))
    })
}
