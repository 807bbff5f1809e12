//! What a user or an embedding runtime can choose.

use std::time::Duration;

use urtick_driver::{Result, error};

/// Where a command's queued time comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueuedTime {
    /// The host's clock, on entering the enqueue call.
    #[default]
    Host,
    /// A marker on the queue's profiling stream. It costs a third marker and is late when streams
    /// share a hardware channel; it is there to cross-check the mapping between the clocks.
    Stream,
}

/// The settings of a [`Platform`](crate::Platform).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `URTICK_QUEUED`.
    pub queued: QueuedTime,
    /// Whether each device that profiles has a thread that calls
    /// [`Device::tend`](crate::Device::tend). Without it, that is the caller's job.
    pub keeper_thread: bool,
    /// How far from a base event a marker may be measured. Within the default, 256 ms, the
    /// driver's `f32` rounds by at most 8 ns. `Duration::MAX` never moves the base event.
    pub base_reach: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            queued: QueuedTime::Host,
            keeper_thread: true,
            base_reach: Duration::from_millis(256),
        }
    }
}

impl Settings {
    /// The defaults, changed as the environment says.
    pub fn from_env() -> Result<Self> {
        let value = std::env::var_os("URTICK_QUEUED").unwrap_or_default();
        let queued = match value.to_str() {
            Some("" | "host") => QueuedTime::Host,
            Some("stream") => QueuedTime::Stream,
            _ => Err(error!(InvalidSetting, "URTICK_QUEUED is {value:?}: use host or stream"))?,
        };
        Ok(Self { queued, ..Self::default() })
    }
}
