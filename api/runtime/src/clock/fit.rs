//! The map from a device's clock to the host's.
//!
//! A sample says only that the host's clock stood between two readings when the device's stood at
//! a third. So the fit works on intervals: the drift and the offset are what all recent samples
//! allow, their estimates are the midpoints, and their half-widths are the uncertainty. A sample
//! that took long can therefore add little, but cannot mislead.

use std::collections::VecDeque;
use std::time::Duration;

use super::{DeviceTime, Estimate};

/// How far the drift may be from its last estimate: the most that NTP slews a clock.
const MAX_DRIFT: f64 = 500e-6;
/// Beyond this, a clock did not drift but jumped, as on resuming from suspend.
const JUMP: f64 = 0.1;
/// How far the drift is taken to wander from its mean. This also covers the `f32` in a long link
/// between base events, which is under 0.06 ppm.
const WANDER: f64 = 1e-6;
/// The uncertainty that extrapolation may add before another sample is due, in nanoseconds.
const SLACK: f64 = 1000.0;
pub(crate) const MIN_PERIOD: Duration = Duration::from_millis(2);
pub(crate) const MAX_PERIOD: Duration = Duration::from_millis(200);
/// After a sample that leaves more uncertainty than this, in nanoseconds, the next comes sooner.
const ROUGH: i64 = 50_000;
/// A new sample moves the map. A move of up to `MAX_SEAM` is spread over `SEAM_WIDTH`, so that it
/// does not fall between two commands that are microseconds apart. Both in nanoseconds.
const MAX_SEAM: i64 = 50_000;
const SEAM_WIDTH: f64 = 100e6;
const MAX_SAMPLES: usize = 64;
const MAX_KNOTS: usize = 256;

/// Bounds on the offset, which is host time minus device time.
#[derive(Clone, Copy)]
struct Sample {
    at: i64,
    low: i64,
    high: i64,
}

/// The offset as it was estimated at a sample. The map runs straight from one to the next.
#[derive(Clone, Copy)]
struct Knot {
    at: i64,
    offset: i64,
    doubt: i64,
}

#[derive(Default)]
pub(crate) struct Fit {
    samples: VecDeque<Sample>,
    knots: VecDeque<Knot>,
    drift: f64,
    drift_doubt: f64,
    /// The latest time that was handed out.
    horizon: Option<i64>,
    /// Where the last sample would have torn the map, and by how much.
    seam: (i64, i64),
}

impl Fit {
    /// How much faster the host's clock runs than the device's.
    pub fn drift(&self) -> f64 {
        self.drift
    }

    /// The uncertainty at a host time, or `None` before the first sample.
    pub fn doubt_at(&self, host: i64) -> Option<i64> {
        let last = self.knots.back().filter(|_| self.is_sampled())?;
        Some(self.estimate(host - last.offset)?.doubt)
    }

    /// How long after a sample the next is due.
    pub fn period(&self) -> Duration {
        let is_rough = self.knots.back().is_some_and(|knot| knot.doubt > ROUGH);
        let most = if is_rough { MAX_PERIOD / 10 } else { MAX_PERIOD };
        Duration::from_nanos((SLACK / self.drift_doubt) as u64).clamp(MIN_PERIOD, most)
    }

    /// Whether the clock has ever been sampled.
    pub fn is_sampled(&self) -> bool {
        !self.samples.is_empty()
    }

    /// The host's time at a device time. With no sample yet, and no earlier guess, it is guessed
    /// from `bounds` on the offset, which is host time minus device time. The guess is the lowest,
    /// since commands that are placed too early can all be shifted, and keep their durations.
    pub fn map(&mut self, time: DeviceTime, bounds: (i64, i64)) -> Estimate {
        self.horizon = self.horizon.max(Some(time.0));
        self.estimate(time.0).unwrap_or_else(|| {
            let (offset, doubt) = (bounds.0.min(bounds.1), bounds.1.abs_diff(bounds.0) as i64);
            self.drift_doubt = MAX_DRIFT;
            self.knots.push_back(Knot { at: time.0, offset, doubt });
            Estimate { host: time.0 + offset, doubt }
        })
    }

    /// Takes in that the host's clock was between `earliest` and `latest` at a device time.
    pub fn add(&mut self, time: DeviceTime, earliest: i64, latest: i64) {
        let new = Sample { at: time.0, low: earliest - time.0, high: latest - time.0 };
        let handed_out = self.horizon.and_then(|at| Some((at, self.estimate(at)?.host)));
        if self.samples.back().is_none_or(|last| new.at <= last.at) {
            // All that came before was a guess, or the device's clock has started again.
            self.samples.clear();
            self.knots.clear();
        }

        let (slowest, fastest) = self.bound_drift(new);
        (self.drift, self.drift_doubt) = ((slowest + fastest) / 2.0, (fastest - slowest) / 2.0);
        let (mut low, mut high) = (new.low, new.high);
        for old in self.samples.iter().rev() {
            let span = (new.at - old.at) as f64;
            let from = low.max(old.low + (slowest * span) as i64);
            let to = high.min(old.high + (fastest * span) as i64);
            if from > to {
                break;
            }
            (low, high) = (from, to);
        }
        push_bounded(&mut self.samples, new, MAX_SAMPLES);
        let knot = Knot { at: new.at, offset: low.midpoint(high), doubt: (high - low + 1) / 2 };
        // Where the new knot tells more of an earlier time than that time's own sample did, the
        // map would otherwise run from a poor knot to a good one, and stretch durations on the way.
        for old in self.knots.iter_mut().rev() {
            let span = (knot.at - old.at) as f64;
            let doubt = knot.doubt + (self.drift_doubt * span) as i64;
            // So it would from one rough knot to another.
            if doubt > if old.doubt > ROUGH { 2 * old.doubt } else { old.doubt / 2 } {
                break;
            }
            (old.offset, old.doubt) = (knot.offset - (self.drift * span) as i64, doubt);
        }
        push_bounded(&mut self.knots, knot, MAX_KNOTS);

        self.seam = (0, 0);
        let tear = handed_out.and_then(|(at, host)| Some((at, host - self.estimate(at)?.host)));
        self.seam = tear.filter(|(_, by)| by.abs() <= MAX_SEAM).unwrap_or_default();
    }

    /// The drifts that the new sample and the old ones allow. Old ones that allow none of them are
    /// from before the drift changed, and are forgotten.
    fn bound_drift(&mut self, new: Sample) -> (f64, f64) {
        let mut bounds = (self.drift - MAX_DRIFT, self.drift + MAX_DRIFT);
        let mut agreeing = 0;
        for old in self.samples.iter().rev() {
            let span = (new.at - old.at) as f64;
            let slowest = (new.low - old.high) as f64 / span - WANDER;
            let fastest = (new.high - old.low) as f64 / span + WANDER;
            if slowest > bounds.1 || fastest < bounds.0 {
                if agreeing == 0 && slowest > -JUMP && fastest < JUMP {
                    (bounds, agreeing) = ((slowest, fastest), 1);
                }
                break;
            }
            bounds = (bounds.0.max(slowest), bounds.1.min(fastest));
            agreeing += 1;
        }
        if agreeing > 0 && agreeing == self.samples.len() {
            // What the old samples allowed among themselves still holds, and keeps a wide sample
            // from pulling the midpoint its way.
            let reach = self.drift_doubt + WANDER;
            let both = (bounds.0.max(self.drift - reach), bounds.1.min(self.drift + reach));
            bounds = if both.0 <= both.1 { both } else { bounds };
        }
        self.samples.drain(..self.samples.len() - agreeing);
        bounds
    }

    fn estimate(&self, at: i64) -> Option<Estimate> {
        let next = self.knots.partition_point(|knot| knot.at <= at);
        let before = next.checked_sub(1).map(|index| &self.knots[index]);
        let (knot, slope, doubt) = match (before, self.knots.get(next)) {
            (Some(before), Some(after)) => {
                let slope = (after.offset - before.offset) as f64 / (after.at - before.at) as f64;
                let wander = WANDER * (at - before.at).min(after.at - at) as f64;
                (before, slope, before.doubt.max(after.doubt) + wander as i64)
            }
            (Some(knot), None) | (None, Some(knot)) => {
                let drift = self.drift_doubt * at.abs_diff(knot.at) as f64;
                (knot, self.drift, knot.doubt + drift as i64)
            }
            (None, None) => return None,
        };
        let share = (1.0 - at.abs_diff(self.seam.0) as f64 / SEAM_WIDTH).max(0.0);
        let seam = self.seam.1 as f64 * share;
        let host = at + knot.offset + (slope * (at - knot.at) as f64 + seam).round() as i64;
        Some(Estimate { host, doubt: doubt + seam.abs() as i64 })
    }
}

fn push_bounded<T>(list: &mut VecDeque<T>, item: T, most: usize) {
    if list.len() == most {
        list.pop_front();
    }
    list.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = 1_000_000;

    fn sample(fit: &mut Fit, at: i64, host: i64) {
        fit.add(DeviceTime(at), host - 3000, host + 3000);
    }

    fn host(fit: &mut Fit, at: i64) -> i64 {
        fit.map(DeviceTime(at), (0, 0)).host
    }

    #[test]
    fn the_drift_is_found_and_found_again_after_it_changes() {
        let mut fit = Fit::default();
        let mut offset = 0;
        for (steps, ppm) in [(0..50, 100), (50..100, -40), (100..150, 3000)] {
            for step in steps {
                offset += 200 * ppm;
                sample(&mut fit, step * 200 * MS, step * 200 * MS + offset);
            }
            assert!((fit.drift() * 1e6 - ppm as f64).abs() < 1.0, "{ppm}: {}", fit.drift());
        }
    }

    #[test]
    fn a_new_sample_does_not_tear_the_map_where_it_was_last_read() {
        let mut fit = Fit::default();
        sample(&mut fit, 0, 0);
        let before = host(&mut fit, 100 * MS);
        sample(&mut fit, 100 * MS + 10, 100 * MS + 10 + 2500);
        assert!((host(&mut fit, 100 * MS + 1000) - before - 1000).abs() <= 1);
        assert!(host(&mut fit, 250 * MS) >= 250 * MS + 2500);
    }

    #[test]
    fn a_jump_of_the_clock_is_not_taken_for_drift() {
        let mut fit = Fit::default();
        sample(&mut fit, 0, 0);
        sample(&mut fit, 200 * MS, 200 * MS);
        sample(&mut fit, 400 * MS, 60_400 * MS);
        assert_eq!(host(&mut fit, 500 * MS), 60_500 * MS);
    }

    #[test]
    fn a_narrow_sample_mends_a_wide_one_before_it() {
        let mut fit = Fit::default();
        fit.add(DeviceTime(0), -1_490_000, 10_000);
        sample(&mut fit, 2 * MS, 2 * MS);
        assert!((host(&mut fit, MS + 10_000) - host(&mut fit, MS) - 10_000).abs() < 10);
    }

    #[test]
    fn a_wide_sample_does_not_move_a_good_estimate() {
        let mut fit = Fit::default();
        (0..20).for_each(|step| sample(&mut fit, step * 200 * MS, step * 200 * MS));
        fit.add(DeviceTime(4000 * MS), 4000 * MS - 3000, 4000 * MS + 90_000);
        assert!((host(&mut fit, 4000 * MS) - 4000 * MS).abs() < 1000);
    }

    /// As on a GPU that another process has most of the time.
    #[test]
    fn rough_samples_do_not_stretch_durations() {
        let mut fit = Fit::default();
        for (at, early, late) in [(0, 900, 600), (4000, 1100, 10), (8000, 1000, 10)] {
            fit.add(DeviceTime(at * 1000), (at - early) * 1000, (at + late) * 1000);
        }
        for at in (0..8_000_000).step_by(200_000) {
            let [start, end] = [at, at + 200_000].map(|it| fit.map(DeviceTime(it), (0, 0)));
            assert!((end.host - start.host).abs_diff(200_000) < 200, "{start:?} to {end:?}");
            assert!(start.host.abs_diff(at) <= start.doubt as u64, "{start:?} for {at}");
        }
    }
}
