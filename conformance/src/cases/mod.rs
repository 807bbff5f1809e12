//! The cases, by topic. A case is a function that is given a [`Rig`], and passes by returning.

/// Defines a file's `CASES`: the name and function of each case, in the order in which they run.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: $crate::cases::CaseList = &[$((stringify!($case), $case)),*];
    };
}

mod amd;
mod arguments;
mod bad_input;
mod buffer;
mod callback;
mod capture;
mod common;
mod graph;
mod image;
mod interop;
mod ipc;
mod kernel;
mod platform;
mod pool;
mod program;
mod queue;
mod timing;
mod transfer;
mod usm;
mod usm_pointers;
mod virtual_memory;

pub use ipc::PEERS;

use crate::rig::Rig;

/// What most files of cases use.
mod prelude {
    pub use std::ffi::c_void;
    pub use std::ptr::{null, null_mut};

    pub use urtick_sys::*;

    pub use super::common::*;
    pub(crate) use crate::api;
    pub use crate::handles::{Event, Queue, Times};
    pub use crate::launch::{Argument, Kernel, Launch};
    pub use crate::rig::*;
}

type CaseList = &'static [(&'static str, fn(&Rig))];

/// The topic of each file's cases. A case's full name is `topic::function`.
const TOPICS: &[(&str, CaseList)] = &[
    ("platform", platform::CASES),
    ("queue", queue::CASES),
    ("usm", usm::CASES),
    ("usm", transfer::CASES),
    ("usm", usm_pointers::CASES),
    ("pool", pool::CASES),
    ("virtual_memory", virtual_memory::CASES),
    ("buffer", buffer::CASES),
    ("image", image::copies::CASES),
    ("image", image::handles::CASES),
    ("image", image::mistakes::CASES),
    ("image", image::external::CASES),
    ("program", program::CASES),
    ("kernel", kernel::CASES),
    ("kernel", arguments::CASES),
    ("graph", graph::CASES),
    ("capture", capture::CASES),
    ("ipc", ipc::CASES),
    ("interop", interop::native_commands::CASES),
    ("interop", interop::reentrancy::CASES),
    ("interop", interop::native_handles::CASES),
    ("interop", interop::memory::CASES),
    ("interop", interop::capture::CASES),
    ("interop", interop::current::CASES),
    ("callback", callback::event_callbacks::CASES),
    ("callback", callback::host_tasks::CASES),
    ("callback", callback::waits::CASES),
    ("amd", amd::CASES),
    ("timing", timing::CASES),
    ("bad_input", bad_input::CASES),
];

pub struct Case {
    pub name: String,
    pub run: fn(&Rig),
}

/// Every case, in the order in which they run.
pub fn all() -> impl Iterator<Item = Case> {
    TOPICS.iter().flat_map(|&(topic, cases)| {
        cases.iter().map(move |&(name, run)| Case { name: format!("{topic}::{name}"), run })
    })
}
