//! HSA's clock against `CLOCK_MONOTONIC`.
//!
//! HSA converts the GPU's ticks to `CLOCK_BOOTTIME`. That runs in step with `CLOCK_MONOTONIC`, but is
//! ahead by the time that the machine has spent suspended.

use std::ops::Range;
use std::time::Duration;

use urtick_driver::{HostTime, read_clock};

/// The best of this many readings of the two clocks is used, as the thread may be held up in one.
const READINGS: usize = 3;
/// Work that seems to lie further than this before its call or after its record has wrong times.
const MAX_MISFIT: Duration = Duration::from_millis(1);

/// How far `CLOCK_BOOTTIME` is ahead of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClockOffset {
    nanos: u64,
}

impl ClockOffset {
    pub(super) fn measure() -> Self {
        let mut least = 0;
        let mut most = u64::MAX;
        for _ in 0..READINGS {
            let before = HostTime::now();
            let boot = read_clock(libc::CLOCK_BOOTTIME);
            let after = HostTime::now();
            least = least.max(boot.saturating_sub(after.0));
            most = most.min(boot.saturating_sub(before.0));
        }
        // A machine that was never suspended has no offset at all.
        Self { nanos: if least == 0 { 0 } else { least.midpoint(most) } }
    }

    /// When a record's work ran, or `None` if its times cannot be right. The work's call began at
    /// `called`, and its record came at `reported`.
    ///
    /// What HIP does on the host, such as a small write to mapped device memory, it times on
    /// `CLOCK_MONOTONIC`, and the record does not say so. The clock that counts is the one by which
    /// the work fits better between the call and the record.
    pub(super) fn convert(
        self,
        nanos: Range<u64>,
        called: HostTime,
        reported: HostTime,
    ) -> Option<Range<HostTime>> {
        if nanos.start == 0 || nanos.end < nanos.start {
            return None;
        }
        let shifted = |offset| {
            let time = |nanos: u64| HostTime(nanos.saturating_sub(offset));
            time(nanos.start)..time(nanos.end)
        };
        let misfit = |ran: &Range<HostTime>| (called - ran.start).max(ran.end - reported);
        let ran = [shifted(self.nanos), shifted(0)].into_iter().min_by_key(misfit)?;
        (misfit(&ran) <= MAX_MISFIT).then_some(ran)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn convert(nanos: Range<u64>) -> Option<Range<HostTime>> {
        let offset = ClockOffset { nanos: 60 * SECOND };
        offset.convert(nanos, HostTime(100 * SECOND), HostTime(103 * SECOND))
    }

    #[test]
    fn times_of_either_clock_come_out_monotonic() {
        let ran = Some(HostTime(101 * SECOND)..HostTime(102 * SECOND));
        assert_eq!(convert(161 * SECOND..162 * SECOND), ran);
        assert_eq!(convert(101 * SECOND..102 * SECOND), ran);
    }

    #[test]
    fn times_that_cannot_be_right_are_no_times() {
        let reversed = Range { start: 162 * SECOND, end: 161 * SECOND };
        let unset = Range { start: u64::MAX, end: 0 };
        let before_the_call = 159 * SECOND..161 * SECOND;
        let after_the_record = 161 * SECOND..164 * SECOND;
        for nanos in [0..0, reversed, unset, before_the_call, after_the_record] {
            assert_eq!(convert(nanos), None);
        }
    }
}
