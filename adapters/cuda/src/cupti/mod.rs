//! Activity records from CUPTI, NVIDIA's profiling library, which is loaded only when they are
//! asked for.
//!
//! CUPTI serves one client in a process, so all devices' sources share one session.
//!
//! | File | Job |
//! |---|---|
//! | `search.rs`, `library.rs` | Find CUPTI, and load it. |
//! | `session.rs`, `kinds.rs` | Turn records on and off, and flush them. |
//! | `rivals.rs` | Notice other profilers, to which we always give way. |
//! | `commands.rs` | Keep each thread's entered commands. |
//! | `callbacks.rs`, `buffers.rs` | Lend buffers to CUPTI, and know whose records they withhold. |
//! | `flow.rs` | Tells when records come fast enough for large buffers. |
//! | `records.rs`, `outboxes.rs` | Read a buffer's records, and keep them until they are collected. |
//! | `streams.rs` | Number the streams of all contexts. |

#[macro_use]
#[allow(missing_debug_implementations, reason = "bindgen derives no Debug for unions")]
pub mod sys;
mod buffers;
mod callbacks;
mod commands;
mod flow;
mod kinds;
mod library;
mod outboxes;
mod records;
mod rivals;
mod search;
mod session;
mod streams;

use std::fmt;

use urtick_driver::Result;
use urtick_driver::activity::{ActivitySource, ActivityWaker, Collected, CommandId, Flush};

use library::Cupti;
pub(crate) use rivals::has_other_profiler;
pub(crate) use streams::stream_number;

/// One device's share of the session.
pub(crate) struct Source {
    cupti: &'static Cupti,
    /// The device's ordinal, which is its id in records.
    device: u32,
    name: String,
}

impl Source {
    /// Loads a CUPTI that suits a driver of the given major version, and begins to record.
    pub(crate) fn start(device: u32, driver_major: u32, waker: ActivityWaker) -> Result<Self> {
        rivals::check_environment()?;
        let cupti = Cupti::load(driver_major)?;
        let has_paging = session::join(cupti, device, waker)?;
        let remark = if has_paging { "" } else { ", without managed memory's paging" };
        Ok(Self { cupti, device, name: format!("{}{remark}", cupti.version) })
    }
}

impl ActivitySource for Source {
    fn name(&self) -> &str {
        &self.name
    }

    /// CUPTI's times are a linear function of the GPU's, which was 22 ppm off on an H100.
    fn has_precise_clock(&self) -> bool {
        false
    }

    fn enter_command(&self, command: CommandId) {
        commands::enter(self.cupti, command);
    }

    fn leave_command(&self) {
        commands::leave(self.cupti);
    }

    fn enable_ids(&self) -> Result<()> {
        session::enable_ids(self.cupti)
    }

    fn deliver_promptly(&self) -> Result<()> {
        session::deliver_promptly(self.cupti)
    }

    fn collect(&self, flush: Flush) -> Result<Collected> {
        session::collect(self.cupti, self.device, flush)
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        session::leave(self.cupti, self.device);
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("device", &self.device)
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}
