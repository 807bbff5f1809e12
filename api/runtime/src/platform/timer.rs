//! The choice of a device's timer: markers, or activity records.

use urtick_driver::{Driver, ErrorKind, Result};
use urtick_trace::{Level, Timer};

use crate::{Device, Settings};

/// Where a device's times come from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimerInUse {
    /// [`Timer::Activity`] if activity records are being taken, and otherwise [`Timer::Markers`].
    pub timer: Timer,
    /// What makes the activity records, such as `CUPTI 13.0`. With markers, why there are no records
    /// although the settings called for them, or else nothing.
    pub detail: String,
}

impl<D: Driver> Device<D> {
    /// Where the device's times come from. With [`Timer::Auto`], activity records serve only the trace.
    pub fn timer(&self) -> TimerInUse {
        match self.activity_status() {
            Ok(Some(source)) => TimerInUse { timer: Timer::Activity, detail: source.into() },
            Ok(None) => TimerInUse { timer: Timer::Markers, detail: String::new() },
            Err(cause) => TimerInUse { timer: Timer::Markers, detail: cause.to_string() },
        }
    }
}

/// Begins to take a device's activity records, if the settings call for them.
pub(super) fn start_timer<D: Driver>(device: &mut Device<D>, settings: &Settings) -> Result<()> {
    match settings.timer {
        Timer::Activity => device.start_activity(true).map_err(|cause| {
            cause.explain(ErrorKind::InvalidSetting, "the activity timer cannot be used")
        }),
        Timer::Auto if settings.trace.level == Level::Fine => {
            // The device keeps the reason for a failure, and uses markers.
            let _ = device.start_activity(false);
            Ok(())
        }
        Timer::Auto | Timer::Markers => Ok(()),
    }
}

/// The timer that a device's commands are traced with.
pub(super) fn traced_timer<D: Driver>(device: &Device<D>, settings: &Settings) -> TimerInUse {
    if settings.trace.level == Level::Coarse && settings.timer != Timer::Markers {
        let detail = "a coarse trace times whole batches, and activity records need a fine one";
        return TimerInUse { timer: Timer::Markers, detail: detail.into() };
    }
    device.timer()
}
