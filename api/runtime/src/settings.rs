//! What a user or an embedding runtime can choose.

use std::time::Duration;

use urtick_driver::{Result, error};
use urtick_trace::Options;
use urtick_trace::options::{Choice, setting};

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

impl Choice for QueuedTime {
    const ALL: &[(Self, &str)] = &[(Self::Host, "host"), (Self::Stream, "stream")];
}

/// What a duration is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durations {
    /// Without what its markers add, where the back end can measure that. Elsewhere it is raw.
    #[default]
    Corrected,
    /// From marker to marker.
    Raw,
}

impl Choice for Durations {
    const ALL: &[(Self, &str)] = &[(Self::Corrected, "corrected"), (Self::Raw, "raw")];
}

/// The settings of a [`Platform`](crate::Platform).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `URTICK_QUEUED`.
    pub queued: QueuedTime,
    /// `URTICK_DURATIONS`.
    pub durations: Durations,
    /// `URTICK_TRACE` and the variables that go with it.
    pub trace: Options,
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
            durations: Durations::Corrected,
            trace: Options::default(),
            keeper_thread: true,
            base_reach: Duration::from_millis(256),
        }
    }
}

impl Settings {
    /// The defaults, changed as the environment says.
    pub fn from_env() -> Result<Self> {
        let read = || {
            let default = Self::default();
            Ok(Self {
                queued: setting("URTICK_QUEUED", QueuedTime::parse)?.unwrap_or(default.queued),
                durations: setting("URTICK_DURATIONS", Durations::parse)?
                    .unwrap_or(default.durations),
                trace: Options::from_env()?,
                ..default
            })
        };
        read().map_err(|why: urtick_trace::Error| error!(InvalidSetting, "{why}"))
    }
}
