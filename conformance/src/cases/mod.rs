//! The cases, one file for each topic. A case passes by returning.

/// Lists the cases of a file.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: &[(&str, fn(&Rig))] = &[$((stringify!($case), $case)),*];
    };
}

mod bad_input;
mod buffer;
mod callback;
mod graph;
mod interop;
mod kernel;
mod platform;
mod pool;
mod program;
mod queue;
mod timing;
mod usm;
mod virtual_memory;

/// What every file here uses.
mod prelude {
    pub use std::ptr::{null, null_mut};

    pub use urtick_sys::*;

    pub(crate) use crate::api;
    pub use crate::handles::{Event, Queue, Times};
    pub use crate::launch::{Argument, Kernel, Launch, first};
    pub use crate::rig::*;
}

pub struct Case {
    pub name: String,
    pub run: fn(&prelude::Rig),
}

pub fn all() -> impl Iterator<Item = Case> {
    let topics = [
        ("platform", platform::CASES),
        ("queue", queue::CASES),
        ("usm", usm::CASES),
        ("pool", pool::CASES),
        ("virtual_memory", virtual_memory::CASES),
        ("buffer", buffer::CASES),
        ("program", program::CASES),
        ("kernel", kernel::CASES),
        ("graph", graph::CASES),
        ("interop", interop::CASES),
        ("callback", callback::CASES),
        ("timing", timing::CASES),
        ("bad_input", bad_input::CASES),
    ];
    topics.into_iter().flat_map(|(topic, cases)| {
        cases.iter().map(move |&(name, run)| Case { name: format!("{topic}::{name}"), run })
    })
}
