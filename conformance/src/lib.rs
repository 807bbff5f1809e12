//! A black-box test suite for any Unified Runtime adapter, through its C ABI.
//!
//! It knows only UR's types, so it tests another's adapter as it does ours. The cases run in a
//! worker process: an adapter that crashes or hangs fails one case, and the rest still run.

// Handles are the adapter's to check, and passing it bad ones is part of the job.
#![allow(clippy::not_unsafe_ptr_arg_deref)]

// The benchmarks call adapters through these four as well.
#[macro_use]
#[doc(hidden)]
pub mod api;
#[macro_use]
#[doc(hidden)]
pub mod handles;
#[doc(hidden)]
pub mod launch;
#[doc(hidden)]
pub mod rig;

mod cases;
pub mod expectations;
pub mod hiprtc;
pub mod kernels;
mod runner;
pub mod survey;
mod vendor;
mod worker;

pub use runner::Target;
pub use worker::serve_if_worker;
