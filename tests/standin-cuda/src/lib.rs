//! A stand-in for `libcuda.so.1`, for tests. It never ships.
//!
//! It checks its calls as the real driver does: contexts, handles, flags, ranges and limits. Where
//! the real one would crash or corrupt memory, it aborts with a message. Work runs on the host back
//! end's threads. It runs no GPU code: a PTX entry that has a host twin among the conformance
//! suite's kernels or the built-in ones runs as that, one that calls `__assertfail` loses the device,
//! and any other kernel does nothing.
//!
//! `STANDIN_CUDA_DEVICES` is the number of devices, by default 2.

#![allow(non_snake_case)]

mod device;
mod graph;
mod memory;
mod module;
mod state;
mod stream;
mod virtual_memory;

use std::ffi::*;

use urtick_cuda::sys::*;

/// Every function of the driver, each under its own name.
mod calls {
    pub(crate) use crate::{
        device::*, graph::*, memory::*, module::*, stream::*, virtual_memory::*,
    };
}

macro_rules! export {
    ($($_group:ident { $($name:ident($($parameter:ident: $type:ty),*);)* })*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> CUresult {
            state::count(stringify!($name));
            calls::$name($(state::Argument::from_raw($parameter)),*).err().unwrap_or(CUDA_SUCCESS)
        }
    )*)*};
}
urtick_cuda::cuda_functions!(export);

/// How often a function was called, or one of these happened: `timed event`, `blocking stream`,
/// `urgent stream`, `null stream`. Or how many there now are of `contexts`, `objects` or
/// `allocations`.
///
/// # Safety
/// `what` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn standin_count(what: *const c_char) -> usize {
    // SAFETY: as the caller promises.
    state::counted(&unsafe { CStr::from_ptr(what) }.to_string_lossy())
}
