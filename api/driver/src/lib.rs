//! What urtick asks of a back end.
//!
//! A back end is a table of vendor calls with no policy in it. It does not choose streams, pool
//! markers or convert times: `urtick-runtime` does all that once, for every [`Driver`].
//!
//! [`Driver`] has a part for each topic, and a back end has a file for each part:
//!
//! | Part | Topic |
//! |---|---|
//! | [`Streams`] | ordering and timing work |
//! | [`Kernels`] | loading and running code |
//! | [`Memory`] | allocations, copies and fills |
//! | [`VirtualMemory`] | addresses apart from the memory behind them |
//! | [`Graphs`] | work that is recorded once and launched many times |
//! | [`Interop`] | the vendor's own handles, and those for other processes |
//!
//! [`Memory::images`] leads to one more part, [`bindless::Images`], which a back end may lack.
//!
//! A method that has a default is for a feature that a back end may lack.
//!
//! Some facts about a back end are both a constant and a method, such as [`Memory::STRIDED_FILL`]
//! and [`Memory::has_strided_fill`]. A back end sets the constant, which is the method's default.
//! A caller asks the method, because a driver that is chosen at run time has no constant answer.
//!
//! A *marker* is what CUDA and HIP call an event, so that "event" always means UR's.

#![warn(missing_debug_implementations)]

pub mod activity;
pub mod binary;
pub mod bindless;
mod cache;
mod error;
mod graph;
mod info;
mod interop;
mod kernel;
mod memory;
pub mod sensors;
mod stream;
mod thread;
mod units;
pub mod vendor;
mod virtual_memory;
mod work;

pub use cache::prefetch;
#[expect(deprecated)]
pub use error::rarely;
pub use error::{Error, ErrorKind, Result, on_cold_path};
pub use graph::{Graphs, Work};
pub use info::{Backend, Capabilities, DeviceInfo, FunctionInfo};
pub use interop::{Interop, IpcName, Native};
pub use kernel::Kernels;
pub use memory::{ALLOCATION_ALIGNMENT, Memory, PeerLink, Region, StridedFill};
pub use stream::Streams;
pub use thread::{is_own_thread, spawn_without_signals, thread_id};
pub use units::{Address, HostTime, Millis, read_clock};
pub use virtual_memory::{Protection, VirtualMemory};
pub use work::{Advice, Fill, Launch, MarkerKind, MemoryKind, Priority, Rows, StreamKind, Word};

/// The devices of a back end, none of them opened yet.
#[derive(Debug)]
pub struct Discovery<D> {
    /// The vendor library's name and version, such as `CUDA 13.0`.
    pub version: String,
    /// One driver for each device.
    pub devices: Vec<D>,
}

/// One device of a back end.
///
/// Every method may be called from any thread, and makes the device current for itself. Streams,
/// markers, modules and graphs release themselves when dropped, also with work pending on them.
///
/// # Safety
///
/// The runtime frees memory on the strength of these promises, which cover all parts:
///
/// - A stream runs its work in order, and a marker is done only when all work before it is.
/// - A `synchronize` method returns `Ok` only when the work it names is done.
/// - Work touches no memory but what its arguments name.
/// - [`builtin_image`](Kernels::builtin_image) and [`spin_binary`](Kernels::spin_binary) hold the
///   kernels that they document.
pub unsafe trait Driver: Memory + VirtualMemory + Interop {
    /// The default answer of [`backend`](Self::backend).
    const BACKEND: Backend;

    /// The default answer of [`has_exit_race`](Self::has_exit_race).
    #[deprecated(note = "implement and call `has_exit_race`")]
    const TIDIES_LATE: bool = false;

    /// Loads the vendor's library and lists its devices, creating no context on any.
    fn discover() -> Result<Discovery<Self>>;

    /// The back end that this device belongs to.
    fn backend(&self) -> Backend {
        Self::BACKEND
    }

    /// What the device is and can do.
    fn info(&self) -> &DeviceInfo;

    /// Creates the device's context, if no other call has yet.
    fn open(&self) -> Result<()>;

    /// Reads the host's clock. Only a simulation overrides this.
    fn now(&self) -> HostTime {
        HostTime::now()
    }

    /// The sensors for the device's power and clocks, if the back end may have any. This loads nothing.
    fn sensors(&self) -> Option<Box<dyn sensors::Sensors>> {
        None
    }

    /// Waits for all of the device's streams.
    fn synchronize(&self) -> Result<()>;

    /// Whether the driver has the *exit race*: the thread on which it runs host functions also
    /// cleans up after finished work, and crashes if the driver's exit handlers run meanwhile. The
    /// runtime then lets that thread catch up before the process exits. By default, `false`.
    #[expect(deprecated, reason = "a back end may answer through the constant")]
    fn has_exit_race(&self) -> bool {
        Self::TIDIES_LATE
    }

    /// Runs `calls` with this thread in the vendor's relaxed capture mode.
    ///
    /// Use it for driver calls that the application did not ask for. In the vendor's default mode, a
    /// query or a wait invalidates any graph that the application is capturing, on any stream and
    /// any thread. By default this only runs `calls`.
    #[expect(deprecated, reason = "a back end may implement only `unobtrusively`")]
    fn with_relaxed_capture<T>(&self, calls: impl FnOnce() -> T) -> T {
        self.unobtrusively(calls)
    }

    /// The default body of [`with_relaxed_capture`](Self::with_relaxed_capture).
    #[deprecated(note = "implement and call `with_relaxed_capture`")]
    fn unobtrusively<T>(&self, calls: impl FnOnce() -> T) -> T {
        calls()
    }
}

/// The default body of a method for a feature that the back end does not have.
fn unsupported<T>(feature: &str) -> Result<T> {
    Err(error!(Unsupported, "this back end has no {feature}"))
}

/// Another name for [`binary`].
#[deprecated(note = "use `binary`")]
pub mod image {
    pub use crate::binary::*;
}
