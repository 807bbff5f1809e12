//! The entry points and their tables, generated from UR's list.

use std::ffi::*;
use std::marker::PhantomData;
use std::sync::OnceLock;

use urtick_runtime::Driver;

use crate::failure::{Result, guard};
use crate::take::{Call, Named};
use crate::ur::*;

/// Has the entry points that are built, as associated functions: see `entry`.
pub(crate) struct Api<D>(PhantomData<D>);

/// `(Named(a), (Named(b), ()))`
macro_rules! named {
    () => { () };
    ($first:ident $($rest:ident)*) => { (Named($first, stringify!($first)), named!($($rest)*)) };
}

macro_rules! entry_points {
    ($($_getter:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {
        /// The fallback for each entry point. Where `Api` has a function of the same name, Rust
        /// prefers that one.
        #[allow(dead_code)]
        trait Unbuilt {
            $($(fn $name() -> Result {
                Err(failure!(UR_RESULT_ERROR_UNSUPPORTED_FEATURE, "urtick does not have this function"))
            })*)*
        }

        $($(
            unsafe extern "C" fn $name<D: Driver>($($parameter: $type),*) -> ur_result_t {
                // SAFETY: the caller keeps UR's contract for this function's arguments.
                guard(stringify!($name), || unsafe { Call::call(Api::<D>::$name, named!($($parameter)*)) })
            }
        )*)*

        fn build<D: Driver>() -> Dispatch {
            Dispatch { $($($name: Some($name::<D>),)*)* }
        }
    };
}
crate::tables!(entry_points);

impl<D> Unbuilt for Api<D> {}

/// The table that every handle of this library points to. A library has one driver.
pub(crate) fn table<D: Driver>() -> &'static Dispatch {
    static TABLE: OnceLock<Dispatch> = OnceLock::new();
    TABLE.get_or_init(|| {
        // The guard reports a panic, so nothing need be printed. This library has its own copy of
        // std, so the application's hook is untouched.
        std::panic::set_hook(Box::new(|_| {}));
        build::<D>()
    })
}

/// Answers one of the loader's `urGet*ProcAddrTable` calls.
///
/// # Safety
/// `out` is null, or points to the table that `getter` fills.
pub unsafe fn fill_table<D: Driver>(getter: &str, version: u32, out: *mut c_void) -> u32 {
    guard(getter, || {
        require!(!out.is_null(), UR_RESULT_ERROR_INVALID_NULL_POINTER, "pDdiTable is null");
        require!(
            version == UR_API_VERSION_CURRENT,
            UR_RESULT_ERROR_UNSUPPORTED_VERSION,
            "urtick implements UR 0.12, not {}.{}",
            version >> 16,
            version & 0xffff
        );
        let whole = std::ptr::from_ref(table::<D>()).cast::<*const c_void>();
        let slots = TABLES.iter().filter(|table| table.getter == getter).flat_map(|it| it.slots);
        for (index, &offset) in slots.enumerate() {
            // SAFETY: the offset is a field's, and the caller's table has a slot for each.
            unsafe { out.cast::<*const c_void>().add(index).write(whole.byte_add(offset).read()) };
        }
        Ok(())
    })
}
