//! A black-box test suite for any Unified Runtime adapter, through its C ABI.
//!
//! It knows only UR's types, so it tests another's adapter as it does ours. The cases run in a
//! worker process: an adapter that crashes or hangs fails one case, and the rest still run.

#[macro_use]
mod api;
#[macro_use]
mod handles;

mod cases;
pub mod expectations;
pub mod hiprtc;
pub mod kernels;
mod launch;
mod rig;
mod runner;
pub mod survey;
mod vendor;
mod worker;

pub use runner::Target;
pub use worker::serve_if_worker;
