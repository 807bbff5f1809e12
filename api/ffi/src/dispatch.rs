//! The C entry points and their tables, generated from UR's list of functions.
//!
//! `urtick_sys::functions!` lists every *form* of every entry point. Most have one form. One whose
//! signature changed between releases of oneAPI has several, such as `urProgramBuildExp` and
//! `urProgramBuildExp_2026_0`. Each form becomes a C function like this:
//!
//! ```text
//! unsafe extern "C" fn urQueueFinish<D: Driver>(hQueue: ur_queue_handle_t) -> ur_result_t {
//!     // ...the check for an exiting process...
//!     let raw_arguments = (Named::new(hQueue, "hQueue"), ());
//!     guard("urQueueFinish", || Call::call(Api::<D>::urQueueFinish, raw_arguments))
//! }
//! ```
//!
//! All forms of an entry point call one Rust function, `Api::<D>::name`. To implement an entry
//! point, add a function of its name to an `impl<D: Driver> Api<D>` in `entry`; nothing here
//! changes. `take` explains how that function's parameters are matched to the C arguments.
//!
//! The forms that only oneAPI 2025.2 has are the exception. Each calls a function that has the
//! form's own name, such as `urPlatformGet_2025_2`.

use std::ffi::*;
use std::marker::PhantomData;
use std::sync::OnceLock;

use urtick_runtime::Driver;

use crate::failure::{Result, guard};
use crate::take::{Call, Named};
use crate::ur::*;
use crate::{empty_adapter, exit, oneapi};

/// The namespace of the implemented entry points. `entry` adds them as associated functions.
pub(crate) struct Api<D>(PhantomData<D>);

/// Turns parameters `a b` into the list that `take` works on: `(Named(a), (Named(b), ()))`.
macro_rules! raw_arguments {
    () => { () };
    ($first:ident $($rest:ident)*) => {
        (Named::new($first, stringify!($first)), raw_arguments!($($rest)*))
    };
}

/// Defines a form's C function, which calls `Api::<D>::$callee`.
macro_rules! c_function {
    ($form:ident = $name:ident($($parameter:ident: $type:ty),*) calls $callee:ident) => {
        unsafe extern "C" fn $form<D: Driver>($($parameter: $type),*) -> ur_result_t {
            let name = stringify!($name);
            if urtick_runtime::is_exiting() && let Some(result) = exit::answer(name) {
                return result;
            }
            let raw_arguments = raw_arguments!($($parameter)*);
            // SAFETY: whoever calls an entry point keeps UR's contract for its arguments.
            guard(name, || unsafe { Call::call(Api::<D>::$callee, raw_arguments) })
        }
    };
}

/// Receives the list of `urtick_sys::functions!`, and defines the C function of each form.
macro_rules! entry_points {
    ($($form:ident = $name:ident($($parameter:ident: $type:ty),*);)*) => {
        /// The fallback of every entry point. `Api::<D>::name` means the inherent function if
        /// `entry` has one, because Rust prefers that to a trait's, and otherwise the one here.
        #[allow(dead_code)]
        trait Unimplemented {
            $(fn $form() -> Result {
                unsupported()
            })*
        }

        $(c_function!($form = $name($($parameter: $type),*) calls $name);)*

        fn functions<D: Driver>() -> Functions {
            Functions { $($form: Some($form::<D>),)* }
        }
    };
}
urtick_sys::functions!(entry_points);

/// Receives the list of `urtick_sys::older_functions!`, and defines the C function of each form.
macro_rules! older_entry_points {
    ($($form:ident = $name:ident($($parameter:ident: $type:ty),*);)*) => {
        #[allow(dead_code)]
        trait UnimplementedOlder {
            $(fn $form() -> Result {
                unsupported()
            })*
        }

        $(c_function!($form = $name($($parameter: $type),*) calls $form);)*

        /// The C function of every form, of all releases.
        fn all_forms<D: Driver>() -> AllForms {
            let mut forms = AllForms::default();
            forms.functions = functions::<D>();
            $(forms.$form = Some($form::<D>);)*
            forms
        }
    };
}
urtick_sys::older_functions!(older_entry_points);

impl<D> Unimplemented for Api<D> {}
impl<D> UnimplementedOlder for Api<D> {}

fn unsupported() -> Result {
    Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick does not have this function"))
}

/// The served release's `ur_dditable_t`, to which the first word of every handle points.
///
/// In C that is a struct of tables. They hold only function pointers, so this flat array has the
/// same layout. The array has room for any loader, and the slots after the served one's are null.
pub(crate) type DispatchTable = [Slot; MAX_SLOTS];

/// The library's dispatch table. The `static` is one for all `D`, as a library has one driver.
#[inline]
pub(crate) fn table<D: Driver>() -> &'static DispatchTable {
    static TABLE: OnceLock<DispatchTable> = OnceLock::new();
    TABLE.get_or_init(|| {
        silence_panics();
        build_table::<D>()
    })
}

/// `guard` reports a panic as the call's error, so nothing need be printed. This library has its
/// own copy of std, so the application's panic hook is untouched.
fn silence_panics() {
    std::panic::set_hook(Box::new(|_| {}));
}

/// Picks the forms that the served release has, in the order of its tables.
fn build_table<D: Driver>() -> DispatchTable {
    let forms = all_forms::<D>().slots();
    let mut table: DispatchTable = [None; MAX_SLOTS];
    for (slot, form) in table.iter_mut().zip(oneapi::release().slots()) {
        *slot = forms[form];
    }
    table
}

/// Answers one of the loader's `urGet*ProcAddrTable` calls.
///
/// # Safety
/// `out` is null, or points to the table that `getter` fills.
pub unsafe fn fill_table<D: Driver>(getter: &str, version: u32, out: *mut c_void) -> u32 {
    guard(getter, || {
        // SAFETY: the caller promises that a table is the getter's. A loader passes no null.
        if unsafe { probe::answer_getter(getter, version, out) } {
            return Ok(());
        }
        require!(!out.is_null(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "pDdiTable is null");
        let slots = match release_for(version) {
            Ok(release) => slots_of::<D>(release, getter)?,
            Err(refusal) => empty_adapter::slots_of::<D>(getter, version).ok_or(refusal)?,
        };
        // SAFETY: the caller's table has as many slots as that table has in the caller's release.
        unsafe { out.cast::<Slot>().copy_from(slots.as_ptr(), slots.len()) };
        Ok(())
    })
}

/// The release to serve to a caller that asks for a version of UR.
fn release_for(version: u32) -> Result<&'static Release> {
    const UNSUPPORTED: ur_result_t = UR_RESULT_ERROR_UNSUPPORTED_VERSION;
    let release =
        oneapi::choose_release(version).map_err(|reason| failure!(UNSUPPORTED, "{reason}"))?;
    let major = version >> 16;
    let minor = version & 0xffff;
    require!(
        version == UR_API_VERSION_CURRENT,
        UNSUPPORTED,
        "urtick implements UR 0.12, not {major}.{minor}"
    );
    Ok(release)
}

/// The part of the dispatch table that one getter hands out.
fn slots_of<D: Driver>(release: &Release, getter: &str) -> Result<&'static [Slot]> {
    let mut start = 0;
    for part in release.tables {
        let end = start + part.slots.len();
        if part.getter == getter {
            return Ok(&table::<D>()[start..end]);
        }
        start = end;
    }
    Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_VERSION, "oneAPI {} has no such table", release.name))
}
