//! urtick's traces: the format, its writer, and with the `read` feature all that is made of them.
//!
//! ```text
//! Recorder -> file -> Run::walk -> Report, export::{kineto, csv, html}
//! ```
//!
//! The writer stores times as they were taken. The reader puts them on one clock, and gives every
//! consumer the same [slices](read::Slice), so that the report and the exports agree.
//! `docs/tracing.md` describes the format and the rules.

#![forbid(unsafe_code)]

pub mod frame;
pub mod options;
pub mod process;
pub mod record;
mod recorder;

#[cfg(feature = "read")]
pub mod export;
#[cfg(feature = "read")]
pub mod read;
#[cfg(feature = "read")]
pub mod report;

pub use options::{Clock, Level, Options};
pub use recorder::Recorder;

/// Why a trace cannot be written or read. The message names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A result with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
