//! The writer thread of a [summary](crate::summary).

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::{Buffer, Recorder, State, new_source_id, warn};
use crate::record::{Process, Sync};
use crate::summary::Sums;

/// The longest that a record waits to be saved.
const SAVE_PERIOD: Duration = Duration::from_secs(1);

impl Recorder {
    /// Like [`run`](Self::run), but adds the records up, and keeps only their totals in the file.
    /// Host calls have to be stamped with times, not with the TSC.
    ///
    /// If the file cannot be written, this prints one warning and goes on: the next attempt lacks
    /// nothing.
    pub fn summarize(&self, process: Process, first_sync: Sync, read_clocks: impl Fn() -> Sync) {
        let source = new_source_id(first_sync);
        let mut sums = Sums::new(process, first_sync);
        let mut records = Buffer::default();
        let mut encoded = Vec::new();
        let mut has_warned = false;
        let mut next_save = Instant::now();

        let mut state = self.state.lock();
        while !state.stopped {
            std::mem::swap(&mut state.buffer, &mut records);
            let dropped = std::mem::take(&mut state.dropped);
            let flushes_covered = state.flushes_requested;
            let is_due = state.is_urgent() || Instant::now() >= next_save;

            MutexGuard::unlocked(&mut state, || {
                let too_large = records.drain_into(&mut encoded);
                sums.add(&encoded, dropped + too_large);
                encoded.clear();
                if !is_due {
                    return;
                }
                let outcome = sums.save(&self.path, source, read_clocks());
                if let Err(cause) = outcome
                    && !has_warned
                {
                    has_warned = true;
                    let path = &self.path;
                    warn(&format!(
                        "the summary {path:?} stays as it is until it can be written: {cause}"
                    ));
                }
            });

            if is_due {
                state.flushes_done = flushes_covered;
                self.chunk_written.notify_all();
                next_save = Instant::now() + SAVE_PERIOD;
                self.wait_for_next_chunk(&mut state);
            } else {
                self.wake_writer.wait_while_until(&mut state, State::may_gather, next_save);
            }
        }
        state.buffer = Buffer::default();
    }
}
