//! A queue's profiling stream, and the clock samples that are taken on it.

use std::sync::Arc;

use urtick_driver::{Driver, MarkerKind, Result, StreamKind};

use super::{MAX_MARKER_LATENCY, MIN_PERIOD, nanos};
use crate::Device;
use crate::lease::Lease;
use crate::spares::{Loan, Marker};
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Mutex, Once, OnceCell};

/// The narrowest of this many brackets is kept. On an H200 the first after a pause is 50 µs wide,
/// and the rest 7 µs.
const TRIES: usize = 4;
/// A bracket wider than this is discarded, unless the clock is more uncertain still. In
/// nanoseconds, as is the most that a sample is ever waited for.
const WIDE: i64 = 100_000;
const MAX_PATIENCE: i64 = 2_000_000;

pub(crate) struct ProfilingStream<D: Driver> {
    once: Once,
    stream: OnceCell<Loan<D>>,
    /// A sample that is stuck behind busy streams on the same hardware channel. Until the device
    /// reaches it, another would be too.
    held_up: Mutex<Option<Marker<D>>>,
    device: Lease<D>,
}

struct Bracket<D: Driver> {
    marker: Marker<D>,
    earliest: i64,
    latest: i64,
}

impl<D: Driver> Bracket<D> {
    fn width(&self) -> i64 {
        self.latest - self.earliest
    }
}

impl<D: Driver> ProfilingStream<D> {
    pub fn new(device: Arc<Device<D>>) -> Self {
        Self {
            device: Lease::new(&device),
            once: Once::new(),
            stream: OnceCell::new(),
            held_up: Mutex::new(None),
        }
    }

    /// The stream, made on first need. A failure is the caller's error and poisons nothing: the
    /// next caller tries again.
    #[inline(always)]
    pub fn get(&self) -> Result<&D::Stream> {
        self.stream.get().map_or_else(|| self.create(), Ok).map(|loan| &**loan)
    }

    #[cold]
    fn create(&self) -> Result<&Loan<D>> {
        let Device { spares, driver, .. } = &*self.device;
        let create =
            || self.stream.get_or_try_init(|| spares.take_stream(driver, StreamKind::Profiling));
        let mut first = None;
        self.once.call_once_force(|_| first = Some(create()));
        first.unwrap_or_else(create)
    }

    /// Lets other queues have the stream. A late sample on it does no harm, as it carries no work.
    pub fn give_back(&self) {
        self.stream.get().inspect(|loan| self.device.spares.return_stream(loan));
    }

    /// Samples the device's clock, if that is due and this queue has ever profiled. It waits for
    /// the device for a bounded time, so the submitting path never calls it.
    ///
    /// A sample that fails is one fewer. If the device has failed, the reading will say so.
    pub fn sample_if_due(&self) {
        if self.try_sample().is_err() {
            let clock = &self.device.clock;
            clock.state.lock().stats.discarded_samples += 1;
            clock.due.store((self.device.now() + MIN_PERIOD).0, Release);
        }
    }

    fn try_sample(&self) -> Result<()> {
        let (device, clock) = (&*self.device, &self.device.clock);
        let is_due = || device.now().0 >= clock.due.load(Acquire);
        let Some(stream) = self.stream.get().filter(|_| is_due()) else { return Ok(()) };
        let _only_sampler = clock.sampling.lock();
        let mut held_up = self.held_up.lock();
        if !is_due() || !held_up.as_ref().map_or(Ok(true), |it| device.driver.marker_done(it))? {
            return Ok(());
        }
        *held_up = None;

        let doubt = clock.state.lock().fit.doubt_at(nanos(device.now()));
        let widest = doubt.map_or(MAX_PATIENCE, |doubt| (2 * doubt).clamp(WIDE, MAX_PATIENCE));
        let mut brackets = Vec::with_capacity(TRIES);
        while brackets.len() < TRIES && held_up.is_none() {
            match self.bracket(stream, widest)? {
                Ok(bracket) => brackets.push(bracket),
                Err(marker) => *held_up = Some(marker),
            }
        }
        let best = brackets.iter().min_by_key(|it| it.width()).filter(|it| it.width() <= widest);
        let time = best.map(|best| device.elapsed_time(&best.marker)).transpose()?;

        let mut state = clock.state.lock();
        if let Some((best, time)) = best.zip(time) {
            state.fit.add(time, best.earliest, best.latest);
            state.stats.samples += 1;
            clock.marker_latency.store((best.width() / 2).min(MAX_MARKER_LATENCY) as u64, Release);
            clock.due.store((device.now() + state.fit.period()).0, Release);
        } else {
            state.stats.discarded_samples += 1;
            // If this stream is held up, the sample stays due: another queue's may be free.
            if held_up.is_none() {
                clock.due.store((device.now() + MIN_PERIOD).0, Release);
            }
        }
        drop(state);
        let reached = brackets.into_iter().map(|it| (MarkerKind::Time, it.marker));
        device.spares.return_markers(&mut reached.collect());
        Ok(())
    }

    /// Records a marker and watches for it. Gives the bare marker if the device is slow to come.
    fn bracket(
        &self,
        stream: &D::Stream,
        patience: i64,
    ) -> Result<std::result::Result<Bracket<D>, Marker<D>>> {
        let Device { spares, driver, .. } = &*self.device;
        let marker = spares.take_marker(driver, MarkerKind::Time)?;
        let earliest = nanos(driver.now());
        driver.record(stream, &marker)?;
        let deadline = nanos(driver.now()) + patience;
        let mut asked = earliest;
        loop {
            let done = driver.marker_done(&marker)?;
            let latest = nanos(driver.now());
            if done {
                return Ok(Ok(Bracket { marker, earliest, latest }));
            } else if asked > deadline {
                return Ok(Err(marker));
            }
            asked = latest;
        }
    }
}

impl<D: Driver> Drop for ProfilingStream<D> {
    fn drop(&mut self) {
        self.give_back();
    }
}
