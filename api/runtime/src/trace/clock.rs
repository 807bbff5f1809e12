//! The clock that a trace's host stamps are read from.

use urtick_driver::HostTime;
use urtick_trace::Clock as Kind;
use urtick_trace::record::Sync;

#[derive(Clone, Copy)]
pub(super) struct Clock(Kind);

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    #[inline]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has this instruction.
        unsafe { _rdtsc() }
    }

    /// Whether it runs at one rate in every state of the processor.
    pub fn is_invariant() -> bool {
        const POWER: u32 = 0x8000_0007;
        __cpuid(0x8000_0000).eax >= POWER && __cpuid(POWER).edx & 1 << 8 != 0
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub fn read() -> u64 {
        0
    }

    pub fn is_invariant() -> bool {
        false
    }
}

impl Clock {
    pub fn choose(wanted: Kind) -> Self {
        Self(if wanted == Kind::Tsc && !counter::is_invariant() { Kind::Monotonic } else { wanted })
    }

    pub fn kind(self) -> Kind {
        self.0
    }

    /// The stamp of the present, which is `now`.
    #[inline]
    pub fn stamp(self, now: HostTime) -> u64 {
        if self.0 == Kind::Tsc { counter::read() } else { now.0 }
    }

    /// The narrowest of a few brackets.
    pub fn sync(self) -> Sync {
        let bracket = || {
            let before = HostTime::now().0;
            let own = match self.0 {
                Kind::Tsc => Some(counter::read()),
                Kind::Realtime => Some(read(libc::CLOCK_REALTIME)),
                Kind::Boottime => Some(read(libc::CLOCK_BOOTTIME)),
                Kind::Monotonic => None,
            };
            let after = HostTime::now().0;
            let time = before.midpoint(after);
            Sync {
                time,
                clock: own.unwrap_or(time),
                realtime: read(libc::CLOCK_REALTIME),
                doubt: after - time,
            }
        };
        std::iter::repeat_with(bracket).take(5).min_by_key(|it| it.doubt).unwrap_or_default()
    }
}
