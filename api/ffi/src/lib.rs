//! The C ABI of oneAPI's Unified Runtime (UR), over `urtick-runtime`. This crate validates and
//! converts, and holds no policy. An adapter library is one line, [`export_adapter!`].
//!
//! # The way of one call
//!
//! 1. UR's loader calls the library's exported `urGet*ProcAddrTable` functions. `oneapi` finds out
//!    which release of oneAPI is asking, and `dispatch` fills in that release's tables.
//! 2. The application calls through a table, into a C function that `dispatch` has generated.
//! 3. `take` turns the raw C arguments into checked Rust values.
//! 4. The function of the same name in `entry` does the work, by calling the runtime. An entry
//!    point that has no function there answers `UR_RESULT_ERROR_UNSUPPORTED_FEATURE`.
//! 5. `failure` turns an error or a panic into a result code, and keeps its message.
//!
//! # The other modules
//!
//! | Module | Job |
//! |---|---|
//! | `handle` | UR's reference-counted handles |
//! | `recycle` | reuses the memory of event handles |
//! | `reply` | writes the answer to a `ur*GetInfo` query |
//! | `callback`, `exception` | call the application's functions, and catch what they throw |
//! | `log` | gives failures to the application's logger |
//! | `output` | writes failures for the user, as upstream's variables choose |
//! | `symbols` | demangles the names of kernels in messages |
//! | `empty_adapter` | what an old loader gets when it is refused |
//! | `exit` | answers calls that come at exit or in a forked child |

// Entry points and their parameters have UR's names.
#![allow(non_snake_case)]

#[macro_use]
mod failure;
mod callback;
mod dispatch;
mod empty_adapter;
mod entry;
mod exception;
mod exit;
mod handle;
mod log;
mod oneapi;
mod output;
mod recycle;
mod reply;
mod symbols;
mod take;

#[doc(hidden)]
pub use dispatch::fill_table;
use urtick_sys as ur;
#[doc(hidden)]
pub use urtick_sys::{getters, probe_entry};

/// Exports UR's table getters, and nothing else, for a `Driver`. Use it once in a library.
#[macro_export]
macro_rules! export_adapter {
    ($driver:ty) => {
        type ExportedDriver = $driver;
        $crate::getters!($crate::export_getters);
        $crate::probe_entry!();
    };
}

/// Defines one exported function for each getter's name. Only [`export_adapter!`] uses this.
#[doc(hidden)]
#[macro_export]
macro_rules! export_getters {
    ($($getter:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $getter(version: u32, table: *mut ::core::ffi::c_void) -> u32 {
            // SAFETY: the loader passes null, or the table that this getter is named after.
            unsafe { $crate::fill_table::<ExportedDriver>(stringify!($getter), version, table) }
        }
    )*};
}
