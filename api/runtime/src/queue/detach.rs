//! Closing a queue without waiting for the application's stream that it runs on.
//!
//! A library that is called with a stream often wraps it in a queue for that one call. Its caller
//! expects the call to return while the stream is still busy, and may be capturing the stream.

use std::sync::Arc;

use urtick_driver::{Driver, error};

use super::{Queue, QueueCore, SubmittedCommand};
use crate::{Event, Status, process};

impl<D: Driver> Queue<D> {
    /// Closes a queue that has [adopted](Self::adopt) a stream, and leaves its commands running. The
    /// application may destroy the stream at once, and the queue's events stay valid.
    ///
    /// If the stream is being captured, the capture goes on, and the events of unfinished commands
    /// give an error from now on.
    ///
    /// Otherwise, this is the same as [`close`](Self::close) for a queue with streams of its own, and
    /// on HIP, whose events cannot be asked about once their stream is destroyed.
    pub fn detach(&self) {
        let core = &self.core;
        let driver = &core.device.driver;
        if self.adopted_stream.is_none() {
            return self.close();
        }
        if self.close_in_capture() {
            return;
        }
        let is_captured = core.streams[0].is_captured();
        let can_finish_later = driver.markers_outlive_streams() && !process::is_exiting();
        if !is_captured && !can_finish_later {
            return self.close();
        }
        // The application may be capturing another stream, which a query would invalidate.
        driver.with_relaxed_capture(|| {
            if !core.begin_close() {
                return;
            }
            if is_captured { core.abandon_captured_stream() } else { core.close_when_done() }
        });
    }
}

impl<D: Driver> QueueCore<D> {
    /// Completes the close without a wait or a query, either of which would invalidate the capture.
    pub(super) fn abandon_captured_stream(&self) {
        let mut state = self.state.lock();
        if state.has_uncaptured_commands {
            // Commands from before the capture may still be running.
            self.device.note_work_behind_capture();
        }
        state.order.release_streams();
        drop(state);
        let cause = error!(InvalidOperation, "the queue was closed while its stream was captured");
        self.close_timelines(&[Err(cause)]);
    }

    /// Gives the stream up now, and completes the close once the work on it is done.
    fn close_when_done(self: &Arc<Self>) {
        // If a wait fails, the events of the unfinished commands give its error.
        let end = if self.is_idle().unwrap_or(false) {
            self.state.lock().order.release_streams();
            None
        } else {
            self.let_go_of_streams().pop()
        };
        let Some(end) = end else {
            let _ = self.complete_close();
            return;
        };

        let core = Arc::clone(self);
        let complete_close = move || {
            let close = || core.device.driver.with_relaxed_capture(|| drop(core.complete_close()));
            process::unless_exiting(close);
        };
        let end = Event::without_times(SubmittedCommand::new(self, end, false));
        if self.device.callbacks.add(end, Status::Complete, Box::new(complete_close)).is_err() {
            drop(self.complete_close());
        }
    }
}
