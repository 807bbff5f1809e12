//! urtick's traces: the format, its writer, and, with the `read` feature, the reader, the report
//! and the exports.
//!
//! ```text
//! Recorder -> file -> read::File::walk -> report::Report, export::{perfetto, kineto, csv, html}
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`options`] | what the user asks to be traced, from the environment |
//! | [`process`] | which run and rank a process belongs to, and the name of its file |
//! | [`record`], [`fact`], [`range`] | the records that a trace holds |
//! | [`switches`] | when a range or a signal had the capture on |
//! | [`summary`] | the totals that a summary holds in place of commands |
//! | [`frame`] | how records lie in a file |
//! | `read` | opens a run's files, and puts their records on one time axis |
//! | `report` | where the time went |
//! | `diff` | what changed between runs, and a gate on that |
//! | `export` | the run as CSV, as Perfetto's protobuf, as Kineto's JSON, or as a page |
//!
//! The writer stores times as they were taken. The reader puts them on one clock, and gives every
//! consumer the same slices, so that the report and the exports agree. `docs/trace-format.md`
//! describes the format, and `docs/report.md` the report.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

mod append;
pub mod fact;
pub mod frame;
pub mod options;
pub mod process;
pub mod range;
pub mod record;
mod recorder;
pub mod summary;
pub mod switches;

#[cfg(feature = "read")]
pub mod diff;
#[cfg(feature = "read")]
pub mod export;
#[cfg(feature = "read")]
pub mod read;
#[cfg(feature = "read")]
pub mod report;

pub use append::append_facts;
pub use options::{Clock, FullLevel, Level, Options, Timer};
pub use recorder::{CallRecord, Recorder};

/// Why a trace cannot be written or read. The message names the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// A result with an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;
