//! Streams as worker threads, and markers as the times at which a worker passed them.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex, MutexGuard};
use urtick_driver::{HostTime, Result, error, spawn_without_signals};

/// One recording of a marker. A wait holds on to it, and so is not moved by a later one.
type Recording = Arc<OnceLock<HostTime>>;

/// A point in a [`Stream`].
#[derive(Default)]
pub struct Marker(Mutex<Option<Recording>>);

impl Marker {
    pub(crate) fn recording(&self) -> Option<Recording> {
        self.0.lock().clone()
    }
}

/// A queue of work for one thread. Work that is pending when it is dropped still runs.
pub struct Stream(Arc<Worker>);

#[derive(Default)]
pub(crate) struct Worker {
    state: Mutex<State>,
    work_came: Condvar,
    work_done: Condvar,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Box<dyn FnOnce() + Send>>,
    pushed: u64,
    done: u64,
    has_thread: bool,
    closed: bool,
}

impl Stream {
    /// A stream that does not `start` its thread now does so with its first work. Until then its
    /// markers are reached at once.
    pub(crate) fn new(start: bool) -> Result<Self> {
        let stream = Self(Arc::default());
        if start {
            stream.start(&mut stream.0.state.lock())?;
        }
        Ok(stream)
    }

    pub(crate) fn worker(&self) -> &Arc<Worker> {
        &self.0
    }

    pub(crate) fn record(&self, marker: &Marker) -> Result<()> {
        let recording = Recording::default();
        *marker.0.lock() = Some(Arc::clone(&recording));
        let reach = move || _ = recording.set(HostTime::now());
        if self.0.state.lock().has_thread {
            return self.push(reach);
        }
        reach();
        Ok(())
    }

    pub(crate) fn push(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut state = self.0.state.lock();
        self.start(&mut state)?;
        state.pending.push_back(Box::new(work));
        state.pushed += 1;
        self.0.work_came.notify_one();
        Ok(())
    }

    fn start(&self, state: &mut State) -> Result<()> {
        if !state.has_thread {
            let worker = Arc::clone(&self.0);
            spawn_without_signals("urtick-host", move || worker.run())
                .map_err(|cause| error!(OutOfResources, "cannot start a worker thread: {cause}"))?;
            state.has_thread = true;
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.0.state.lock().closed = true;
        self.0.work_came.notify_one();
    }
}

impl Worker {
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        state.done == state.pushed
    }

    /// Waits for the work that was pushed before the call.
    pub fn wait(&self) {
        let mut state = self.state.lock();
        let pushed = state.pushed;
        self.work_done.wait_while(&mut state, |state| state.done < pushed);
    }

    fn run(&self) {
        let mut state = self.state.lock();
        loop {
            self.work_came
                .wait_while(&mut state, |state| state.pending.is_empty() && !state.closed);
            let Some(work) = state.pending.pop_front() else { return };
            MutexGuard::unlocked(&mut state, work);
            state.done += 1;
            self.work_done.notify_all();
        }
    }
}
