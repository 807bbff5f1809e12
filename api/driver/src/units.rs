//! Times and addresses, each in a type of its own.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Reads one of the system's clocks, in nanoseconds. A clock that the system lacks reads 0.
#[inline]
pub fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

/// Nanoseconds on the host's `CLOCK_MONOTONIC`, the timebase of every timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostTime(pub u64);

impl HostTime {
    /// Reads `CLOCK_MONOTONIC`.
    #[inline]
    pub fn now() -> Self {
        Self(read_clock(libc::CLOCK_MONOTONIC))
    }
}

/// A later time, or the latest there is if the sum overflows.
impl Add<Duration> for HostTime {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

/// The time since `earlier`, or zero if `earlier` is the later of the two.
impl Sub for HostTime {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// An interval in milliseconds, as drivers report it. The interval may be negative.
///
/// An `f32` gets coarser as it grows: its step is 61 ns at a second, 4 µs at a minute and 250 µs at
/// an hour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Millis(pub f32);

impl Millis {
    /// Converts nanoseconds, and rounds them to an `f32` as a driver does.
    pub fn from_nanos(nanos: i64) -> Self {
        Self((nanos as f64 / 1e6) as f32)
    }

    /// The nearest whole number of nanoseconds.
    #[inline]
    pub fn nanos(self) -> i64 {
        // `f64::round` is a call into libm on x86-64, and every reading of a time comes through here.
        let nanos = f64::from(self.0) * 1e6;
        (nanos + 0.5_f64.copysign(nanos)) as i64
    }
}

/// An address in the space that the host and all devices share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub usize);

impl Address {
    /// The address that a pointer holds.
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.expose_provenance())
    }

    /// The address as a pointer. The host may dereference it only if the memory is of a kind that
    /// the host can reach.
    pub fn as_ptr<T>(self) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline]
    fn add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}
