//! Streams as worker threads, and markers as the times at which a worker passed them.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use urtick_driver::{
    HostTime, MarkerKind, Millis, Result, StreamKind, Streams, error, spawn_without_signals,
};

use crate::HostDriver;

/// One recording of a marker. A wait holds on to it, and so is not moved by a later one.
type Recording = Arc<OnceLock<HostTime>>;

/// A point in a [`Stream`].
#[derive(Default)]
pub struct Marker(Arc<Mutex<Option<Recording>>>);

impl Marker {
    /// The same marker, for a graph to keep.
    pub(crate) fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// Makes it pending, and returns what reaches it.
    pub(crate) fn arm(&self) -> impl Fn() + Send + Sync + use<> {
        let recording = Arc::clone(self.0.lock().insert(Recording::default()));
        move || _ = recording.get_or_init(HostTime::now)
    }

    fn recording(&self) -> Option<Recording> {
        self.0.lock().clone()
    }
}

/// A worker thread ends after this long without work, and the next work starts another.
const LINGER: Duration = Duration::from_secs(2);

/// A queue of work for one thread. Work that is pending when it is dropped still runs.
pub struct Stream {
    worker: Arc<Worker>,
    /// Whether a marker is reached at once while there is no thread, rather than starting one.
    prompt: bool,
}

#[derive(Default)]
pub(crate) struct Worker {
    state: Mutex<State>,
    work_came: Condvar,
    work_done: Condvar,
}

#[derive(Default)]
struct State {
    pending: VecDeque<Work>,
    pushed: u64,
    done: u64,
    has_thread: bool,
}

enum Work {
    Run(Box<dyn FnOnce() + Send>),
    Reach(Recording),
}

impl Stream {
    fn new(prompt: bool) -> Self {
        Self { worker: Arc::default(), prompt }
    }

    fn record(&self, marker: &Marker) -> Result<()> {
        let recording = Recording::default();
        if self.prompt && !self.worker.state.lock().has_thread {
            recording.get_or_init(HostTime::now);
        } else {
            self.add(Work::Reach(Arc::clone(&recording)))?;
        }
        *marker.0.lock() = Some(recording);
        Ok(())
    }

    pub(crate) fn push(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.add(Work::Run(Box::new(work)))
    }

    fn add(&self, work: Work) -> Result<()> {
        let mut state = self.worker.state.lock();
        if !state.has_thread {
            let worker = Arc::clone(&self.worker);
            spawn_without_signals("urtick-host", move || worker.run())
                .map_err(|cause| error!(OutOfResources, "cannot start a worker thread: {cause}"))?;
            state.has_thread = true;
        }
        state.pending.push_back(work);
        state.pushed += 1;
        self.worker.work_came.notify_one();
        Ok(())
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
            self.work_came.wait_while_for(&mut state, |state| state.pending.is_empty(), LINGER);
            match state.pending.pop_front() {
                Some(Work::Run(work)) => MutexGuard::unlocked(&mut state, work),
                // Under the lock, so that whoever sees the marker reached finds it counted.
                Some(Work::Reach(recording)) => _ = recording.get_or_init(HostTime::now),
                None => return (state.has_thread, state.pending) = (false, VecDeque::new()),
            }
            state.done += 1;
            self.work_done.notify_all();
        }
    }
}

impl Streams for HostDriver {
    type Stream = Stream;
    type Marker = Marker;

    fn create_stream(&self, kind: StreamKind) -> Result<Stream> {
        let stream = Stream::new(kind == StreamKind::Profiling);
        let mut workers = self.workers.lock();
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(&stream.worker));
        Ok(stream)
    }

    fn stream_done(&self, stream: &Stream) -> Result<bool> {
        Ok(stream.worker.is_idle())
    }

    fn synchronize_stream(&self, stream: &Stream) -> Result<()> {
        stream.worker.wait();
        Ok(())
    }

    fn enqueue_call(&self, stream: &Stream, call: Box<dyn FnOnce() + Send>) -> Result<()> {
        // A panic may not end the worker.
        stream.push(|| _ = catch_unwind(AssertUnwindSafe(call)))
    }

    fn create_marker(&self, _: MarkerKind) -> Result<Marker> {
        Ok(Marker::default())
    }

    fn record(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        stream.record(marker)
    }

    fn enqueue_wait(&self, stream: &Stream, marker: &Marker) -> Result<()> {
        let Some(recording) = marker.recording() else { return Ok(()) };
        stream.push(move || _ = recording.wait())
    }

    fn marker_done(&self, marker: &Marker) -> Result<bool> {
        Ok(marker.recording().is_none_or(|recording| recording.get().is_some()))
    }

    fn synchronize_marker(&self, marker: &Marker) -> Result<()> {
        marker.recording().inspect(|recording| _ = recording.wait());
        Ok(())
    }

    fn elapsed(&self, from: &Marker, to: &Marker) -> Result<Option<Millis>> {
        let time = |marker: &Marker| Some(marker.recording()?.get()?.0 as i64);
        Ok(time(from).zip(time(to)).map(|(from, to)| Millis::from_nanos(to - from)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_worker_ends_and_the_stream_still_works() {
        let (stream, marker) = (Stream::new(false), Marker::default());
        stream.record(&marker).unwrap();
        // The thread holds the other reference.
        let ended = (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            Arc::strong_count(&stream.worker) == 1
        });
        assert!(ended);
        stream.record(&marker).unwrap();
        stream.worker.wait();
        assert!(marker.recording().unwrap().get().is_some());
    }
}
