//! Notices when the host, and not the device, has set the length of an interval.
//!
//! A thread can be held up at any point of a submission, by an interrupt or by the scheduler:
//!
//! | Held up | Effect on the interval | Treatment |
//! |---|---|---|
//! | before the work's call | idle time | trimmed, on a calibrated device |
//! | in the call, before the work has left | idle time | left in, and marked |
//! | in the call, after the work has left | none, while the work outlasts it | cannot be told from the row above |
//! | before the end marker has left | idle time, if the work ended first | left in, and marked |
//!
//! So work is taken to have left by the time that its call usually returns, and a long hold-up never
//! makes a duration short. A call that blocks, as a copy of pageable memory does, looks the same but is
//! normal.

use urtick_driver::HostTime;

use super::calibration::Calibration;
use super::clock::MAX_MARKER_LATENCY;
use super::{Accuracy, Content, Nanos, host_time, nanos};

/// How much longer than usual a launch call may take before its kernel is taken to have left earlier.
/// A hold-up can make a duration short by this, and by as much as the call was faster than usual.
const LAUNCH_VARIATION: Nanos = 750;
/// The most that one launch changes the usual length of the call.
const MAX_ADJUSTMENT: Nanos = 250;
/// Launch calls that take this much longer than in the calibration are blocked, and never usual.
const MAX_USUAL_EXCESS: Nanos = 12_000;
/// The most idle time that may be left in an unmarked interval on a calibrated device.
const MAX_UNCERTAIN_IDLE: Nanos = 2000;
/// The most by which the end marker of an unmarked interval may be late on a calibrated device.
const MAX_END_DELAY: Nanos = 3000;
/// Without calibration, or around several calls, some host time in an interval is normal. More than
/// this is marked, unless it is under a [`NEGLIGIBLE_PART`] of the interval.
const MAX_HOST_TIME: Nanos = 20_000;
const NEGLIGIBLE_PART: Nanos = 50;
/// A copy's call has blocked if it goes on for this long after the start marker is reached.
const MIN_BLOCKED_TIME: Nanos = 5000;

/// When the driver calls of timed work were made. All are zero for work without a start marker.
#[derive(Clone, Copy, Default)]
pub(super) struct CallTimes {
    /// When the work's call returned, or may have if it had not taken unusually long.
    pub departure: HostTime,
    /// When the call that recorded the end marker returned.
    pub end_recorded: HostTime,
}

/// How long the launch calls on one stream usually take, relative to those of the calibration.
#[derive(Default)]
pub(super) struct UsualLaunch {
    /// One for launches after a start marker of their own, and one for launches in quick succession,
    /// which are faster.
    excess: [Nanos; 2],
}

impl UsualLaunch {
    /// The [`CallTimes::departure`] of work whose calls took from `began` to `returned`.
    pub fn departure(
        &mut self,
        calibration: Calibration,
        content: Content,
        shares_start: bool,
        [began, returned]: [HostTime; 2],
    ) -> HostTime {
        let length = nanos(returned) - nanos(began);
        let mut usual = calibration.launch_call;
        if content == Content::OneKernel {
            let excess = &mut self.excess[usize::from(shares_start)];
            usual += *excess;
            if length < calibration.launch_call + MAX_USUAL_EXCESS {
                // Small steps keep this near the median, which hold-ups do not move. It rises more slowly
                // than it falls, because a length that is too high makes a held-up kernel short.
                let step =
                    if length > usual { (length - usual) / 12 } else { (length - usual) / 4 };
                *excess += step.clamp(-MAX_ADJUSTMENT, MAX_ADJUSTMENT);
            }
        }
        // A call that was plainly held up may otherwise have been a fast one, and gets no allowance.
        let was_held_up = length - usual > LAUNCH_VARIATION + MAX_UNCERTAIN_IDLE;
        let allowance = if was_held_up { 0 } else { LAUNCH_VARIATION };
        returned.min(host_time(nanos(began) + usual + allowance))
    }
}

/// An interval between two markers before it is trimmed, and the times of its calls, on the host's clock.
#[derive(Clone, Copy)]
pub(super) struct RawInterval {
    pub content: Content,
    /// When the start marker was reached, or the submit time if that is later.
    pub start: Nanos,
    /// When the end marker was reached.
    pub end: Nanos,
    pub calls_returned: Nanos,
    pub calls: CallTimes,
}

impl RawInterval {
    /// Whether the host may have made the interval longer than the work.
    #[inline]
    pub fn accuracy(self, calibration: Option<Calibration>) -> Accuracy {
        match (self.content, calibration) {
            (Content::Nothing, _) => Accuracy::Exact,
            (Content::HostCode, _) => Accuracy::IncludesHostTime,
            (Content::OneKernel | Content::OneCopy, Some(calibration)) => {
                self.accuracy_of_one_call(calibration)
            }
            _ => self.accuracy_without_calibration(),
        }
    }

    fn accuracy_of_one_call(self, calibration: Calibration) -> Accuracy {
        let departure = nanos(self.calls.departure);
        let idle_if_left_at = |time: Nanos| (time + calibration.launch_latency - self.start).max(0);
        let uncertain_idle = idle_if_left_at(self.calls_returned) - idle_if_left_at(departure);
        let end_delay = nanos(self.calls.end_recorded) - departure - calibration.record_call;

        let call_was_long = self.calls_returned - departure > MAX_UNCERTAIN_IDLE;
        let call_set_length = self.end_was_reached_on_arrival() || self.is_mostly_in_calls();
        if self.content == Content::OneCopy && call_was_long && call_set_length {
            return Accuracy::IncludesHostTime;
        }
        let end_is_late = end_delay > MAX_END_DELAY && self.end_was_reached_on_arrival();
        if uncertain_idle > MAX_UNCERTAIN_IDLE || end_is_late {
            Accuracy::HeldUp
        } else {
            Accuracy::Exact
        }
    }

    fn accuracy_without_calibration(self) -> Accuracy {
        let mut time_on_host = self.time_in_calls();
        let may_block = self.content != Content::OneKernel;
        if may_block && time_on_host > MIN_BLOCKED_TIME && self.is_mostly_in_calls() {
            return Accuracy::IncludesHostTime;
        }
        if self.end_was_reached_on_arrival() {
            time_on_host = nanos(self.calls.end_recorded).min(self.end) - self.start;
        }
        let limit = MAX_HOST_TIME.max((self.end - self.start) / NEGLIGIBLE_PART);
        if time_on_host > limit { Accuracy::HeldUp } else { Accuracy::Exact }
    }

    /// How much of the interval had passed when the work's calls returned.
    fn time_in_calls(self) -> Nanos {
        (self.calls_returned.min(self.end) - self.start).max(0)
    }

    fn is_mostly_in_calls(self) -> bool {
        2 * self.time_in_calls() > self.end - self.start
    }

    /// Whether the end marker may have found the work done already, and so says only that the work
    /// ended at some time before.
    fn end_was_reached_on_arrival(self) -> bool {
        self.end < nanos(self.calls.end_recorded) + MAX_MARKER_LATENCY + MAX_UNCERTAIN_IDLE
    }
}
