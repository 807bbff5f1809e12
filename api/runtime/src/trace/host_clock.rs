//! The clock that a trace's host calls are stamped with.

use urtick_driver::{HostTime, read_clock};
use urtick_trace::Clock;
use urtick_trace::record::Sync;

use crate::queue::observe::facts::Stamp;

/// The clocks are read together this many times, and the narrowest bracket is kept.
const SYNC_BRACKETS: usize = 5;

#[derive(Clone, Copy)]
pub(super) struct HostClock(Clock);

impl HostClock {
    /// The clock that the user asked for, or the monotonic one if the TSC cannot be relied on.
    pub fn choose(wanted: Clock) -> Self {
        let is_usable = wanted != Clock::Tsc || tsc::is_invariant();
        Self(if is_usable { wanted } else { Clock::Monotonic })
    }

    pub fn kind(self) -> Clock {
        self.0
    }

    /// The stamp of the present, which is `now`. Only the TSC is stored raw: the reader works out the
    /// other clocks from the monotonic one.
    pub fn stamp(self, now: HostTime) -> Stamp {
        Stamp(if self.0 == Clock::Tsc { tsc::read() } else { now.0 })
    }

    /// Reads this clock, the monotonic clock and the wall clock at one moment.
    pub fn sync(self) -> Sync {
        let brackets = (0..SYNC_BRACKETS).map(|_| self.bracket());
        brackets.min_by_key(|sync| sync.doubt).unwrap_or_default()
    }

    /// Reads this clock between two readings of the monotonic clock.
    fn bracket(self) -> Sync {
        let before = HostTime::now().0;
        let reading = match self.0 {
            Clock::Tsc => Some(tsc::read()),
            Clock::Realtime => Some(read_clock(libc::CLOCK_REALTIME)),
            Clock::Boottime => Some(read_clock(libc::CLOCK_BOOTTIME)),
            Clock::Monotonic => None,
        };
        let after = HostTime::now().0;
        let time = before.midpoint(after);
        Sync {
            time,
            clock: reading.unwrap_or(time),
            realtime: read_clock(libc::CLOCK_REALTIME),
            doubt: after - time,
        }
    }
}

/// The processor's time-stamp counter.
#[cfg(target_arch = "x86_64")]
mod tsc {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    const HIGHEST_EXTENDED_LEAF: u32 = 0x8000_0000;
    const POWER_MANAGEMENT_LEAF: u32 = 0x8000_0007;
    const INVARIANT_TSC: u32 = 1 << 8;

    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has the `rdtsc` instruction.
        unsafe { _rdtsc() }
    }

    /// Whether the counter runs at one rate in every power state of the processor.
    pub fn is_invariant() -> bool {
        let has_leaf = __cpuid(HIGHEST_EXTENDED_LEAF).eax >= POWER_MANAGEMENT_LEAF;
        has_leaf && __cpuid(POWER_MANAGEMENT_LEAF).edx & INVARIANT_TSC != 0
    }
}

/// Other processors have no time-stamp counter, so `read` is never called.
#[cfg(not(target_arch = "x86_64"))]
mod tsc {
    pub fn read() -> u64 {
        0
    }

    pub fn is_invariant() -> bool {
        false
    }
}
