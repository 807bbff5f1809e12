//! Turns a device's readings into host times.
//!
//! Three steps, each with a file: [`bases`] gives a marker's exact place on the device's clock,
//! [`fit`] maps that to the host's clock from the samples of [`sampler`], and [`place`] makes the
//! result agree with what is known for certain. [`calibration`] takes out what markers add.
//! Inside, times are signed nanoseconds.

mod bases;
mod calibration;
mod fit;
mod place;
mod sampler;

use std::time::Duration;

use urtick_driver::HostTime;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Mutex, OnceCell};

pub(crate) use bases::Bases;
pub(crate) use calibration::{Between, Calibration};
pub(crate) use fit::{MAX_PERIOD, MIN_PERIOD};
pub(crate) use place::{Bounds, Floor, Placed, place};
pub(crate) use sampler::ProfilingStream;

/// The most that a marker is taken to need to reach an idle device, in nanoseconds.
pub(crate) const MAX_MARKER_LATENCY: i64 = 5000;

/// Nanoseconds on a device's clock, from the first marker that was read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DeviceTime(pub i64);

/// A host time, and how far from it the truth may lie.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Estimate {
    pub host: i64,
    pub doubt: i64,
}

pub(crate) fn nanos(time: HostTime) -> i64 {
    time.0 as i64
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
    /// The farthest that one was moved.
    pub largest_correction: Duration,
    /// Corrections beyond the uncertainty at that time. Each means that a clock was wrong.
    pub unexplained_corrections: u64,
    /// What markers were found to add to a duration, if that is taken out.
    pub marker_share: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Clock {
    state: Mutex<State>,
    /// The host time at which the next sample is due.
    due: AtomicU64,
    /// How long a marker takes to reach an idle device, in nanoseconds. Zero until it is known.
    marker_latency: AtomicU64,
    /// Held while a sample is taken, so that a reader who needs it waits for it.
    sampling: Mutex<()>,
    /// Empty until it has been tried.
    calibration: OnceCell<Option<Calibration>>,
}

#[derive(Default)]
struct State {
    fit: fit::Fit,
    stats: ClockStats,
}

impl Clock {
    pub fn due(&self) -> HostTime {
        HostTime(self.due.load(Acquire))
    }

    pub fn marker_latency(&self) -> Duration {
        Duration::from_nanos(self.marker_latency.load(Acquire))
    }

    #[inline]
    pub fn calibration(&self) -> Option<Calibration> {
        *self.calibration.get()?
    }

    /// Forgets the samples, as the device's time zero is about to change.
    pub fn restart(&self) {
        self.state.lock().fit = fit::Fit::default();
        self.due.store(0, Release);
    }

    pub fn is_sampled(&self) -> bool {
        self.state.lock().fit.is_sampled()
    }

    pub fn stats(&self) -> ClockStats {
        let state = self.state.lock();
        ClockStats {
            drift_ppm: state.fit.drift() * 1e6,
            marker_share: self.calibration().map(Calibration::share),
            ..state.stats
        }
    }

    /// The host's times at the device times of one command, earliest first, all by the same fit.
    pub fn map<const N: usize>(&self, times: [DeviceTime; N], bounds: Bounds) -> [Estimate; N] {
        let State { fit, stats } = &mut *self.state.lock();
        let (first, last) = (times[0].0, times[N - 1].0);
        let lowest = (bounds.submit.max(bounds.floor.host) - first).max(bounds.pending - last);
        times.map(|time| {
            let estimate = fit.map(time, (lowest, bounds.ceiling - last));
            stats.uncertainty = stats.uncertainty.max(Duration::from_nanos(estimate.doubt as u64));
            estimate
        })
    }

    /// Counts a correction. One that the uncertainty does not explain makes a sample due at once.
    pub fn count(&self, placed: &Placed) {
        if placed.correction > 0 {
            let stats = &mut self.state.lock().stats;
            stats.corrections += 1;
            let correction = Duration::from_nanos(placed.correction as u64);
            stats.largest_correction = stats.largest_correction.max(correction);
            if !placed.explained {
                stats.unexplained_corrections += 1;
                self.due.store(0, Release);
            }
        }
    }
}
