//! Looks after a device's clock and unread work while timed work is outstanding.
//!
//! Submission may not wait for a clock sample, and a program may read its events hours later, or
//! never. So one thread for each device takes the samples while work runs, and settles unread work
//! while the base events and samples near it are still kept. With nothing outstanding the thread
//! sleeps without a timeout.

use std::sync::{Arc, Weak};
use std::time::Duration;

use urtick_driver::Driver;

use super::DeviceTiming;
use super::clock::{MAX_SAMPLE_PERIOD, MIN_SAMPLE_PERIOD};
use crate::process;
use crate::sync::{Condvar, Mutex, Rank};

/// How often work is polled if a [`Listener`](super::Listener) is waiting for its times.
pub(crate) const LISTENER_PERIOD: Duration = Duration::from_millis(4);

/// Something that needs the poller's attention for a while.
pub(crate) trait Polled: Send + Sync {
    /// Does what is due. Returns the longest pause before the next call, or `None` to be forgotten.
    fn poll(self: Arc<Self>) -> Option<Duration>;
}

pub(super) struct Poller {
    /// Held for a whole round, so that no caller takes the list of another round for an empty one.
    /// It guards the pause before the next attempt at a sample that could not be taken.
    round: Mutex<Duration>,
    state: Mutex<State>,
    wake: Condvar,
}

struct State {
    /// What is to be polled. A round takes this list, and puts back what needs polling again.
    tracked: Vec<Weak<dyn Polled>>,
    /// Whether a thread is wanted and has not been started yet.
    needs_thread: bool,
    is_stopped: bool,
}

impl Poller {
    pub fn new(needs_thread: bool) -> Self {
        let state = State { tracked: Vec::new(), needs_thread, is_stopped: false };
        Self {
            round: Mutex::new(Rank::PollRound, MIN_SAMPLE_PERIOD),
            state: Mutex::new(Rank::Leaf, state),
            wake: Condvar::new(),
        }
    }

    /// Ends the thread.
    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.wake.notify_one();
    }

    /// Adds to the list, and wakes the thread if the list was empty. Only then can it be sleeping
    /// without a timeout.
    fn add(&self, polled: impl IntoIterator<Item = Weak<dyn Polled>>) {
        let mut state = self.state.lock();
        let was_empty = state.tracked.is_empty();
        state.tracked.extend(polled);
        if was_empty && !state.tracked.is_empty() {
            self.wake.notify_one();
        }
    }

    /// The body of the thread. It holds the device only during a round, so that the device can be
    /// dropped, and ends as soon as that has begun.
    fn run<D: Driver>(&self, timing: &Weak<DeviceTiming<D>>) {
        let round = || timing.upgrade().map(|timing| timing.poll());
        while let Some(pause) = process::unless_exiting(round).flatten() {
            let mut state = self.state.lock();
            match pause {
                _ if state.is_stopped => return,
                Some(pause) => self.wake.wait_for(&mut state, pause),
                None if state.tracked.is_empty() => self.wake.wait(&mut state),
                None => {}
            }
        }
    }
}

/// A way to a device's poller that does not keep the device alive.
pub(super) struct PollerHandle<D: Driver> {
    poller: Arc<Poller>,
    timing: Weak<DeviceTiming<D>>,
}

impl<D: Driver> PollerHandle<D> {
    pub fn of(timing: &Arc<DeviceTiming<D>>) -> Self {
        Self { poller: Arc::clone(&timing.poller), timing: Arc::downgrade(timing) }
    }

    /// Has `polled` polled until it asks to be forgotten, or is dropped.
    #[inline(never)]
    pub fn track(&self, polled: Weak<dyn Polled>) {
        self.poller.add([polled]);
        let mut state = self.poller.state.lock();
        if state.needs_thread {
            let poller = Arc::clone(&self.poller);
            let timing = Weak::clone(&self.timing);
            // Without the thread, readers take the samples. The next call tries again.
            let started = process::spawn("urtick-poller", move || poller.run(&timing));
            state.needs_thread = started.is_err();
        }
    }
}

impl<D: Driver> DeviceTiming<D> {
    /// Has `polled` polled until it asks to be forgotten, or is dropped.
    pub fn track(self: &Arc<Self>, polled: Weak<dyn Polled>) {
        PollerHandle::of(self).track(polled);
    }

    /// Polls everything that is tracked once. Returns the pause before the next round, or `None` if
    /// nothing is tracked any more.
    pub fn poll(&self) -> Option<Duration> {
        let mut backoff = self.poller.round.lock();
        let mut tracked = std::mem::take(&mut self.poller.state.lock().tracked);
        let mut pause = MAX_SAMPLE_PERIOD;
        tracked.retain(|polled| {
            let Some(polled) = polled.upgrade() else { return false };
            let Some(within) = self.driver.with_relaxed_capture(|| polled.poll()) else {
                return false;
            };
            pause = pause.min(within);
            true
        });
        self.poller.add(tracked);

        let until_sample = self.clock.sample_due() - self.now();
        let sample_is_overdue = until_sample.is_zero();
        pause = pause.min(if sample_is_overdue { *backoff } else { until_sample });
        // Before the first sample there is no backing off: seeing work finish in these rounds is then
        // all that ties it to the host's clock.
        *backoff = if sample_is_overdue && self.clock.is_sampled() {
            MAX_SAMPLE_PERIOD.min(*backoff * 2)
        } else {
            MIN_SAMPLE_PERIOD
        };
        let is_idle = self.poller.state.lock().tracked.is_empty();
        if is_idle { None } else { Some(pause) }
    }
}
