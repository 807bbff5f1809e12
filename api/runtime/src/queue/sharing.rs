//! When a command may start at the end marker of the one before it, which halves its markers.
//!
//! The interval must then hold nothing that a start marker of its own would have left out: a wait,
//! untimed work, the application's own work, or an idle gap that cannot be taken out again. The
//! first three are for the caller to see to, by forgetting the [`Heel`].

use std::time::Duration;

use urtick_driver::{Driver, HostTime};

use crate::Device;

/// With a calibration, the time that the device idled before a kernel is known, up to the error of
/// the clock. This is as much as is left to that.
const MAX_GAP: Duration = Duration::from_micros(200);
/// The clock is not relied on for it if its next sample is this late.
const OVERDUE: Duration = Duration::from_millis(50);
/// With more streams than CUDA has hardware channels, work on one can hold up that on another.
const CHANNELS: usize = 8;

/// A timed end marker that is the last thing on its stream.
#[derive(Clone, Copy)]
pub(super) struct Heel {
    /// Until when it is on its way to even an idle device.
    in_flight_until: HostTime,
    /// The device's turn, if no other queue or lane can have work on it without changing that.
    turn: Option<u64>,
}

impl Heel {
    /// For a marker that was recorded between two times.
    #[inline]
    pub fn new<D: Driver>(
        device: &Device<D>,
        began: HostTime,
        ended: Option<HostTime>,
        turn: Option<u64>,
    ) -> Self {
        // It may have left at the call's end, unless the thread was held up after that.
        let latency = device.clock.marker_latency();
        Self {
            in_flight_until: ended.unwrap_or(HostTime(u64::MAX)).min(began + latency) + latency,
            turn,
        }
    }

    /// Whether it can start a command that is submitted at `time`.
    #[inline]
    pub fn starts<D: Driver>(
        self,
        device: &Device<D>,
        time: HostTime,
        is_lone_kernel: bool,
        turn: Option<u64>,
    ) -> bool {
        // A marker of its own would be reached hardly later.
        time < self.in_flight_until
            || (is_lone_kernel
                && time < self.in_flight_until + MAX_GAP
                && time < device.clock.due() + OVERDUE
                && ((turn.is_some() && turn == self.turn)
                    || device.spares.streams_made() <= CHANNELS))
    }
}
