//! Ties a device's clock to the host's.
//!
//! The [`sampler`] brackets moments of the device's clock between readings of the host's. The
//! [`fit`] turns those samples into a map from device time to host time. [`place`](mod@place) makes a
//! mapped interval agree with what is known for certain.

mod fit;
mod place;
mod sampler;

use std::time::Duration;

use urtick_driver::HostTime;

use super::Nanos;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Mutex, Rank};
use fit::{Fit, OffsetRange};
pub(super) use fit::{MAX_SAMPLE_PERIOD, MIN_SAMPLE_PERIOD};
pub(super) use place::{Bounds, Floor, Placed, place};
pub(crate) use sampler::ProfilingStream;

/// The longest that a marker is taken to need to reach an idle device.
pub(super) const MAX_MARKER_LATENCY: Nanos = 5000;

/// Nanoseconds on a device's clock, counted from the first marker that was read.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeviceTime(pub Nanos);

/// A time on the host's clock, and how far from it the truth may lie.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub host: Nanos,
    pub uncertainty: Nanos,
}

/// How well a device's clock is tied to the host's, and what had to be corrected.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ClockStats {
    /// Samples that went into the fit.
    pub samples: u64,
    /// Samples that took too long to be of use.
    pub discarded_samples: u64,
    /// How many times a new base event was needed.
    pub base_moves: u64,
    /// How much faster the host's clock runs than the device's, in parts per million.
    pub drift_ppm: f64,
    /// The largest uncertainty that any start or end time has had.
    pub uncertainty: Duration,
    /// Commands whose times were moved to keep them in order.
    pub corrections: u64,
    /// The farthest that a command's time was moved.
    pub largest_correction: Duration,
    /// Corrections beyond the uncertainty at that time. Each means that a clock was wrong.
    pub unexplained_corrections: u64,
    /// What markers were found to add to a duration, if that is taken out.
    pub marker_overhead: Option<Duration>,
    /// The same as [`marker_overhead`](Self::marker_overhead).
    #[deprecated(note = "use `marker_overhead`")]
    pub marker_share: Option<Duration>,
}

/// One device's clock, as the host knows it.
pub(super) struct DeviceClock {
    state: Mutex<State>,
    /// The host time at which the next sample is due.
    sample_due: AtomicU64,
    /// How long a marker takes to reach an idle device, in nanoseconds. Zero until the first sample.
    marker_latency: AtomicU64,
    /// Held while a sample is taken, so that a reader who needs the sample waits for it.
    sampling: Mutex<()>,
}

#[derive(Default)]
struct State {
    fit: Fit,
    stats: ClockStats,
}

impl DeviceClock {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(Rank::Leaf, State::default()),
            sample_due: AtomicU64::new(0),
            marker_latency: AtomicU64::new(0),
            sampling: Mutex::new(Rank::Sampling, ()),
        }
    }

    pub fn sample_due(&self) -> HostTime {
        HostTime(self.sample_due.load(Acquire))
    }

    fn set_sample_due(&self, time: HostTime) {
        self.sample_due.store(time.0, Release);
    }

    pub fn marker_latency(&self) -> Duration {
        Duration::from_nanos(self.marker_latency.load(Acquire))
    }

    pub fn is_sampled(&self) -> bool {
        self.state.lock().fit.is_sampled()
    }

    /// Starts the fit afresh, because the device's time zero is about to change.
    pub fn forget_samples(&self) {
        self.state.lock().fit = Fit::default();
        self.set_sample_due(HostTime(0));
    }

    /// The clock's statistics, completed with two figures that are kept elsewhere.
    #[allow(deprecated)]
    pub fn stats(&self, base_moves: u64, marker_overhead: Option<Duration>) -> ClockStats {
        let state = self.state.lock();
        ClockStats {
            base_moves,
            drift_ppm: state.fit.drift() * 1e6,
            marker_overhead,
            marker_share: marker_overhead,
            ..state.stats
        }
    }

    /// Maps the device times of one piece of work, earliest first, all by the same fit.
    ///
    /// `bounds` matters only before the first sample, when it is all that there is to go by.
    pub fn map<const N: usize>(&self, times: [DeviceTime; N], bounds: &Bounds) -> [Estimate; N] {
        let DeviceTime(first) = times[0];
        let DeviceTime(last) = times[N - 1];
        let possible = OffsetRange {
            low: (bounds.earliest_start() - first).max(bounds.seen_pending - last),
            high: bounds.seen_done - last,
        };
        let State { fit, stats } = &mut *self.state.lock();
        times.map(|time| {
            let estimate = fit.map(time, possible);
            let uncertainty = Duration::from_nanos(estimate.uncertainty as u64);
            stats.uncertainty = stats.uncertainty.max(uncertainty);
            estimate
        })
    }

    /// Adds the uncertainty of another clock to estimates, and counts it in the statistics.
    pub fn widen<const N: usize>(&self, estimates: [Estimate; N], added: Nanos) -> [Estimate; N] {
        let stats = &mut self.state.lock().stats;
        estimates.map(|Estimate { host, uncertainty }| {
            let uncertainty = uncertainty + added;
            stats.uncertainty = stats.uncertainty.max(Duration::from_nanos(uncertainty as u64));
            Estimate { host, uncertainty }
        })
    }

    /// Counts a correction, if placing had to move the interval. A correction that the uncertainty
    /// does not explain makes a sample due at once.
    pub fn count_correction(&self, placed: &Placed) {
        if placed.correction == 0 {
            return;
        }
        let stats = &mut self.state.lock().stats;
        stats.corrections += 1;
        let correction = Duration::from_nanos(placed.correction as u64);
        stats.largest_correction = stats.largest_correction.max(correction);
        if !placed.is_explained {
            stats.unexplained_corrections += 1;
            self.set_sample_due(HostTime(0));
        }
    }
}
