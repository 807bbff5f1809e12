//! The entry points that are built, one file for each kind of object.

mod adapter;
mod append;
mod arguments;
mod buffer;
mod command_buffer;
mod context;
mod device;
mod device_info;
mod enqueue;
mod event;
mod interop;
mod kernel;
mod launch;
mod metadata;
mod platform;
mod pool;
mod program;
mod queue;
mod rect;
mod usm;
mod virtual_memory;

/// What every file here uses.
mod prelude {
    pub(crate) use std::ffi::{CStr, c_char, c_void};
    pub(crate) use std::sync::{Arc, Weak};

    pub(crate) use parking_lot::Mutex;

    pub(crate) use urtick_runtime::{self as rt, Address, Command, Driver};

    pub(crate) use crate::dispatch::Api;
    pub(crate) use crate::failure::{Failure, Result, check_flags};
    pub(crate) use crate::handle::{Handle, Lent, Released, Shared, object};
    pub(crate) use crate::info::Info;
    pub(crate) use crate::release::release;
    pub(crate) use crate::take::{
        Handles, Interop, Listing, Named, Out, Take, chained, null, slice, take,
    };
    pub(crate) use crate::ur::*;
}
