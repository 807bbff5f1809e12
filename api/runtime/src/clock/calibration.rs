//! Measures what markers add to a duration on the device at hand, and takes it out again.
//!
//! Two things lie between a command's markers beside the command. The device needs a steady time to
//! get from a marker to the work and from there to the next marker: the *share*. And on an idle
//! stream it reaches the first marker while the host is still launching the kernel.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use urtick_driver::{
    Driver, HostTime, Launch, MarkerKind, Priority, Result, StreamKind, error,
    spawn_without_signals,
};

use super::{Bounds, ProfilingStream, nanos};
use crate::{Device, threads};

/// How many kernels are timed in each of the two states of a stream, and how long each runs.
const KERNELS: usize = 24;
const LENGTH: i64 = 8192;
/// How long the stream is kept busy while the first lot is launched.
const HEAD_START: i64 = 400_000;
/// A measurement beyond these is not one of markers, as when every launch blocks. In nanoseconds.
const MAX_SHARE: i64 = 12_000;
const MAX_LEAD: i64 = 4000;
const MAX_SPREAD: i64 = 1500;
/// The longest that the making of a queue waits for the measurement.
const PATIENCE: Duration = Duration::from_secs(2);

/// What markers add to a duration on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Calibration {
    /// What they add on a busy stream.
    pub share: i64,
    /// A kernel on an idle stream runs as if it had followed a marker this long after its launch
    /// returned.
    pub lead: i64,
    /// The timer's resolution. Whole steps are taken out, so that durations keep it.
    pub step: i64,
}

/// What lies between a command's markers.
#[derive(Clone, Copy, Default)]
pub(crate) enum Between {
    /// Something that the calibration says nothing of, or there is none.
    #[default]
    Unknown,
    /// Copies, fills or a graph.
    Work,
    /// One kernel, whose launch returned at this time.
    Kernel(HostTime),
}

impl Calibration {
    /// How much later a command started than its first marker, which was reached at `start`, and how
    /// much earlier it ended than its second, `length` later. That marker was recorded after `recorded`.
    ///
    /// An eighth of the share stays. It varies by about that much, and so no duration comes out as
    /// zero.
    pub fn trim(self, between: Between, start: i64, length: i64, recorded: i64) -> (i64, i64) {
        let idle = match between {
            Between::Unknown => return (0, 0),
            Between::Work => 0,
            Between::Kernel(returned) => nanos(returned) + self.lead - start.max(recorded),
        };
        let share = self.share.min(length).max(0) * 7 / 8;
        let all = idle.min(length - self.share).max(0) + share;
        let all = all.saturating_add(self.step / 2).min(length - 1).max(0) / self.step * self.step;
        let early = all.min(share / 2);
        (all - early, early)
    }

    /// The share, for statistics.
    pub fn share(self) -> Duration {
        Duration::from_nanos(self.share as u64)
    }
}

/// The median, if most values are near it.
fn steady(mut values: Vec<i64>) -> Option<i64> {
    values.sort_unstable();
    let quartile = |which: usize| values[which * (values.len() - 1) / 4];
    (quartile(3) - quartile(1) <= MAX_SPREAD).then(|| quartile(2))
}

impl<D: Driver> Device<D> {
    /// Calibrates the markers, unless that is done, or the device is busy and would spoil it. It takes
    /// about a millisecond after the kernel is loaded. Without a result, durations stay raw.
    pub(crate) fn calibrate(self: &Arc<Self>) {
        let Some(image) = D::SPIN_IMAGE.filter(|_| self.corrects) else { return };
        if self.clock.calibration.get().is_some() || !self.is_idle() {
            return;
        }
        self.clock.calibration.get_or_init(|| {
            // Loading a kernel can wait for work of the application's own, so a thread does it.
            let (device, (tell, told)) = (Arc::clone(self), mpsc::channel());
            let measure = move || {
                let found = threads::unless_exiting(|| {
                    device.driver.unobtrusively(|| device.measure(image))
                });
                drop(device);
                let _ = tell.send(found);
            };
            spawn_without_signals("urtick-measure", measure).ok()?;
            told.recv_timeout(PATIENCE).ok()??.ok()?
        });
    }

    fn measure(self: &Arc<Self>, image: &[u8]) -> Result<Option<Calibration>> {
        // Unloading it would wait for the device.
        let module = self.spin.get_or_try_init(|| self.driver.load_module(image, ""))?;
        let (function, _) = self
            .driver
            .function(module, c"urtick_spin")?
            .ok_or_else(|| error!(NoSuchKernel, "there is no spin"))?;
        let step = self.timer_resolution()?.as_nanos() as i64;
        let profiling = ProfilingStream::new(Arc::clone(self));
        profiling.get()?;
        self.with_stream(StreamKind::Work(Priority::Normal), |stream| {
            let spin = |nanos: i64| {
                let arguments = [std::ptr::from_ref(&nanos).cast()];
                let launch = Launch {
                    groups: [1; 3],
                    group_shape: [1; 3],
                    arguments: &arguments,
                    ..Launch::default()
                };
                // SAFETY: the kernel takes this argument and touches no memory, as `Driver` promises.
                unsafe { self.driver.launch(stream, &function, &launch) }
            };
            let mark = || self.record(stream, MarkerKind::Time);
            let attempt = || -> Result<Option<Calibration>> {
                spin(HEAD_START)?;
                let busy = (0..=KERNELS)
                    .map(|_| spin(LENGTH).and_then(|()| mark()))
                    .collect::<Result<Vec<_>>>()?;
                self.driver.synchronize_stream(stream)?;
                let times =
                    busy.iter().map(|it| self.elapsed_time(it)).collect::<Result<Vec<_>>>()?;
                let shares = times.windows(2).map(|pair| pair[1].0 - pair[0].0 - LENGTH);
                let Some(share) = steady(shares.collect()).filter(|it| (1..MAX_SHARE).contains(it))
                else {
                    return Ok(None);
                };

                profiling.sample_if_due();
                let lead = |_| {
                    let (returned, end) = (spin(LENGTH).map(|()| nanos(self.now()))?, mark()?);
                    self.driver.synchronize_marker(&end)?;
                    let bounds = Bounds {
                        submit: returned,
                        ceiling: nanos(self.now()),
                        ..Bounds::default()
                    };
                    Ok(self.clock.map([self.elapsed_time(&end)?], bounds)[0].host
                        - LENGTH
                        - share
                        - returned)
                };
                let leads = (0..KERNELS)
                    .filter(|_| self.clock.is_sampled())
                    .map(lead)
                    .collect::<Result<Vec<_>>>()?;
                let lead = Some(leads).filter(|it| !it.is_empty()).and_then(steady);
                Ok(lead.filter(|it| it.abs() < MAX_LEAD).map(|lead| Calibration {
                    share,
                    lead,
                    step,
                }))
            };
            (0..3).map(|_| attempt()).find(|found| !matches!(found, Ok(None))).unwrap_or(Ok(None))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_duration_becomes_zero_or_longer_or_leaves_its_step(
            (share, lead, step) in (1..MAX_SHARE, -MAX_LEAD..MAX_LEAD, 1..1025_i64),
            (returned, length) in (0..2_000_000_u64, 1..100_000_i64),
        ) {
            let (late, early) = Calibration { share, lead, step }.trim(Between::Kernel(HostTime(returned)), 1_000_000, length, 0);
            prop_assert!(late >= 0 && early >= 0 && late + early < length && (late + early) % step == 0);
        }
    }
}
