//! Times and addresses, each in a type of its own.

use std::ops::{Add, Sub};
use std::time::Duration;

/// Nanoseconds on the host's `CLOCK_MONOTONIC`, the timebase of every timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostTime(pub u64);

impl HostTime {
    /// Reads the clock.
    #[inline]
    pub fn now() -> Self {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place to write to. This clock always exists.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
        Self(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

impl Add<Duration> for HostTime {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

/// The time since `earlier`, or zero if that is later.
impl Sub for HostTime {
    type Output = Duration;

    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// An interval as drivers report it. Its step grows with its size: 61 ns at a second, 4 µs at a
/// minute, 250 µs at an hour. It may be negative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Millis(pub f32);

impl Millis {
    /// Rounds as a driver does.
    pub fn from_nanos(nanos: i64) -> Self {
        Self((nanos as f64 / 1e6) as f32)
    }

    /// The nearest whole number of nanoseconds.
    #[inline]
    pub fn nanos(self) -> i64 {
        (f64::from(self.0) * 1e6).round() as i64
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

    /// A pointer, which the host may use only if the memory is of a kind that it can reach.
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
