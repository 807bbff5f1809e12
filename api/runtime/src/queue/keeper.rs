//! Looks after a device's clock and unread commands while timed work is outstanding.
//!
//! Submission may not wait for a clock sample, and a program may read its events hours later, or
//! never. So one thread for each device takes the samples while commands run, and settles what has
//! lain unread while the base events and samples near it are still kept. With nothing outstanding
//! it sleeps without a timeout.

use std::sync::{Arc, Weak};
use std::time::Duration;

use urtick_driver::{Driver, HostTime, Result};

use super::timeline::{RECLAIM_AFTER, Timeline};
use crate::clock::{MAX_PERIOD, MIN_PERIOD};
use crate::sync::{Condvar, Mutex};
use crate::threads;
use crate::trace::TICK;

/// How long, and how many, finished commands may lie unread. Reading while another thread submits
/// slows that thread, so a program that reads each batch after waiting for it is left alone.
const PATIENCE: Duration = Duration::from_secs(2);
pub(crate) const MAX_UNREAD: u64 = 16384;

pub(crate) struct Keeper<D: Driver> {
    state: Mutex<State<D>>,
    wake: Condvar,
}

struct State<D: Driver> {
    /// Each with how many commands it had had at the last look.
    timelines: Vec<(Weak<Timeline<D>>, u64)>,
    /// Whether a thread is wanted and not yet started.
    start_thread: bool,
    stopped: bool,
    /// The pause before trying again for a sample that could not be had.
    backoff: Duration,
}

impl<D: Driver> Keeper<D> {
    pub fn new(start_thread: bool) -> Self {
        let (timelines, backoff) = (Vec::new(), MIN_PERIOD);
        let state = Mutex::new(State { timelines, start_thread, stopped: false, backoff });
        Self { state, wake: Condvar::new() }
    }

    pub fn track(self: &Arc<Self>, timeline: &Arc<Timeline<D>>) {
        let mut state = self.state.lock();
        state.timelines.push((Arc::downgrade(timeline), timeline.finished()));
        if state.start_thread {
            // Without the thread, readers take the samples. The next timeline tries again.
            let keeper = Arc::clone(self);
            state.start_thread = threads::spawn("urtick-keeper", move || keeper.run()).is_err();
        }
        if state.timelines.len() == 1 {
            self.wake.notify_one();
        }
    }

    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.wake.notify_one();
    }

    /// One look at every timeline. Returns the pause before the next, if one is needed.
    pub fn tend(&self) -> Option<Duration> {
        let mut timelines = std::mem::take(&mut self.state.lock().timelines);
        let (mut until_due, mut is_sampled, mut is_traced) = (Duration::MAX, true, false);
        timelines.retain_mut(|(timeline, seen)| {
            let Some(timeline) = timeline.upgrade() else { return false };
            // A failure is reported to whoever waits for these commands.
            let failed = timeline.device.driver.unobtrusively(|| {
                let tended = tend_timeline(&timeline, *seen);
                timeline.tend_trace();
                tended.is_err()
            });
            is_traced = timeline.trace.is_some();
            let before = std::mem::replace(seen, timeline.count());
            until_due = timeline.device.clock.due() - timeline.device.now();
            is_sampled = timeline.device.clock.is_sampled();
            let is_idle = failed || timeline.settled() == *seen;
            !(is_idle && timeline.untrack(before))
        });

        let mut state = self.state.lock();
        state.timelines.append(&mut timelines);
        let overdue = until_due.is_zero();
        let pause = if overdue { state.backoff } else { until_due.min(MAX_PERIOD) };
        // Until there is a sample, these looks are all that ties the commands to the host's clock.
        state.backoff =
            if overdue && is_sampled { (pause * 2).min(MAX_PERIOD) } else { MIN_PERIOD };
        (!state.timelines.is_empty()).then_some(if is_traced { pause.min(TICK) } else { pause })
    }

    fn run(&self) {
        while let Some(pause) = threads::unless_exiting(|| self.tend()) {
            let mut state = self.state.lock();
            match pause {
                _ if state.stopped => return,
                Some(pause) => drop(self.wake.wait_for(&mut state, pause)),
                None if state.timelines.is_empty() => self.wake.wait(&mut state),
                None => {}
            }
        }
    }
}

/// The timeline had had `seen` commands at the last look.
fn tend_timeline<D: Driver>(timeline: &Arc<Timeline<D>>, seen: u64) -> Result<()> {
    timeline.profiling.sample_if_due();

    // Bisect for the last command that is done. Most often it is the last of all.
    let mut pending = timeline.count();
    // A trace has many looks. In a burst submission asks the device itself, and they would slow it.
    let trace = timeline.device.trace.as_ref();
    let is_left_alone =
        trace.is_some_and(|it| !it.tracer.is_closing()) && pending - seen > RECLAIM_AFTER;
    if !is_left_alone && !timeline.peek(pending)? {
        while timeline.finished() + 1 < pending {
            let middle = timeline.finished().midpoint(pending);
            if !timeline.peek(middle)? {
                pending = middle;
            }
        }
    }

    let long_ago = HostTime(timeline.device.now().0.saturating_sub(PATIENCE.as_nanos() as u64));
    let backlog = timeline.backlog(long_ago);
    let unread = if timeline.trace.is_some() { 0 } else { MAX_UNREAD };
    timeline.settle(backlog.stale.max(timeline.finished().saturating_sub(unread)))?;
    match backlog.running {
        Some(number) if timeline.poll_start(number)? => timeline.read_start(number, false),
        _ => Ok(()),
    }
}
