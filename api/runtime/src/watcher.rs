//! Calls back when events reach a status.
//!
//! The vendors' own callbacks hold up their stream and may not call the driver. So one thread for
//! each device polls the events that have a callback, and exists only while there are any. Another
//! calls them, so that one may call `exit`: HIP 6.3 crashes if a thread that has used it does.

use std::sync::Arc;
use std::time::Duration;

use urtick_driver::{Driver, Result, error};

use crate::sync::{Condvar, Mutex, mpsc};
use crate::{Device, Event, Status, threads};

/// The pause between looks doubles from the first to the second while nothing happens.
const PAUSES: [Duration; 2] = [Duration::from_micros(20), Duration::from_millis(1)];
/// The thread ends after this long without a callback to wait for.
const LINGER: Duration = Duration::from_secs(1);

type Callback = Box<dyn FnOnce() + Send>;

pub(crate) struct Watch<D: Driver> {
    pub event: Event<D>,
    pub status: Status,
    pub callback: Callback,
}

pub(crate) struct Watcher<D: Driver> {
    /// Watches that the thread has yet to take, and whether there is a thread.
    state: Mutex<(Vec<Watch<D>>, bool)>,
    added: Condvar,
}

impl<D: Driver> Watcher<D> {
    pub fn new() -> Self {
        Self { state: Mutex::default(), added: Condvar::new() }
    }

    pub fn add(device: &Arc<Device<D>>, watch: Watch<D>) -> Result<()> {
        let (fresh, has_thread) = &mut *device.watcher.state.lock();
        if !*has_thread {
            let (device, (due, callbacks)) = (Arc::clone(device), mpsc::channel::<Callback>());
            // One callback's panic may not keep the others from being called.
            let call = move || {
                callbacks
                    .iter()
                    .for_each(|it| _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(it)))
            };
            threads::spawn("urtick-callback", call)
                .and_then(|()| {
                    threads::spawn("urtick-watcher", move || {
                        device.watcher.run(&device.driver, &due)
                    })
                })
                .map_err(|cause| error!(OutOfResources, "cannot start a thread: {cause}"))?;
            *has_thread = true;
        }
        fresh.push(watch);
        device.watcher.added.notify_one();
        Ok(())
    }

    fn run(&self, driver: &D, callbacks: &mpsc::Sender<Callback>) {
        let (mut watches, mut pause) = (Vec::new(), PAUSES[0]);
        loop {
            let mut state = self.state.lock();
            if state.0.is_empty() {
                self.added.wait_for(&mut state, if watches.is_empty() { LINGER } else { pause });
            }
            let is_quiet = state.0.is_empty();
            if is_quiet && watches.is_empty() {
                return state.1 = false;
            }
            watches.append(&mut state.0);
            drop(state);

            let look = || driver.unobtrusively(|| take_due(&mut watches));
            let Some(due) = threads::unless_exiting(look) else {
                // Dropping them would call the driver.
                return std::mem::forget(watches);
            };
            pause = if is_quiet && due.is_empty() { PAUSES[1].min(2 * pause) } else { PAUSES[0] };
            due.into_iter().for_each(|watch| _ = callbacks.send(watch.callback));
        }
    }
}

/// A stream is asked only up to its first command that has not begun or ended, as those behind it
/// cannot have begun.
fn take_due<D: Driver>(watches: &mut Vec<Watch<D>>) -> Vec<Watch<D>> {
    let mut unfinished = Vec::new();
    let is_due = |watch: &mut Watch<D>| {
        let place = watch.event.record().map(|it| (Arc::as_ptr(&it.timeline), it.number));
        let is_behind = |(timeline, number)| {
            unfinished.iter().any(|&(other, first)| other == timeline && first < number)
        };
        if place.is_some_and(is_behind) {
            return false;
        }
        let is_due = watch.event.has_reached(watch.status);
        unfinished.extend(place.filter(|_| !is_due));
        is_due
    };
    watches.extract_if(.., is_due).collect()
}
