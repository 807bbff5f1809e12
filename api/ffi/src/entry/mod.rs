//! The implemented entry points. Each is a function of `Api<D>` that has its name in UR.
//!
//! A file has one kind of object, or one family of calls. Beside its entry points it has the types
//! that take their arguments, which `take` explains. An object's `inner` is the runtime's object
//! that it wraps, and `rt` is short for `urtick_runtime`.

// The adapter, and what it offers.
mod adapter;
mod context;
mod device;
mod device_info;
mod health;
mod platform;

// Queues and events.
mod enqueue;
mod event;
mod host_task;
mod ordering;
mod queue;
mod reusable_event;

// Programs and kernels.
mod arguments;
mod diagnosis;
mod global_variable;
mod kernel;
mod launch;
mod metadata;
mod program;
mod program_info;

// Memory.
mod allocations;
mod async_alloc;
mod buffer;
mod buffer_commands;
mod buffer_map;
mod pattern;
mod pool;
mod rect;
mod usm;
mod usm_commands;
mod usm_pointer;
mod virtual_memory;

// Images.
mod image;
mod sampler;

// Command buffers, and captured graphs.
mod append;
mod capture;
mod command_buffer;
mod update;

// The vendor's own API, and other processes.
mod interop;
mod ipc;
mod native_command;

pub(crate) use platform::identity;

/// The names that the files of this module have in common.
mod prelude {
    pub(crate) use std::ffi::{CStr, c_char, c_void};
    pub(crate) use std::sync::{Arc, Weak};

    pub(crate) use parking_lot::Mutex;
    pub(crate) use urtick_runtime::{self as rt, Address, Command, Driver};

    pub(crate) use crate::dispatch::Api;
    pub(crate) use crate::failure::{Failure, Result, check_flags};
    pub(crate) use crate::handle::{Borrowed, Handle, Handles, Released, Shared, object};
    pub(crate) use crate::oneapi;
    pub(crate) use crate::reply::{Reply, UnsizedReply};
    pub(crate) use crate::take::{ListOut, Named, Out, check_array, find_in_chain, take};
    pub(crate) use crate::ur::*;

    /// A mutex that is cheap to release, for a lock that is held briefly.
    pub(crate) type BriefMutex<T> = parking_lot::lock_api::Mutex<rt::BriefLock, T>;
}
