//! Collects records in a bounded buffer, and appends them to a file from a thread of its own.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::frame::{self, HEADER};
use crate::record::{Process, Record, Sync};
use crate::{Error, Result};

/// How long a record may wait to be written, unless this many bytes wait with it.
const PERIOD: Duration = Duration::from_millis(50);
const PLENTY: usize = 512 << 10;
/// With this many bytes waiting for the disk, further commands and waits are dropped. The records
/// that others refer to have twice the room.
const ROOM: usize = 4 << 20;

/// The writer of one source of a trace. One thread has to call [`run`](Self::run).
pub struct Recorder {
    state: Mutex<State>,
    wake: Condvar,
    written: Condvar,
    file: File,
    path: PathBuf,
}

#[derive(Default)]
struct State {
    bytes: Vec<u8>,
    dropped: u64,
    /// How many flushes have been asked for, and how many of them are done.
    asked: u64,
    done: u64,
    /// Whether the file takes no more.
    stopped: bool,
}

impl Recorder {
    /// Opens the process's file in a folder, which is created if need be.
    pub fn create(dir: &Path, process: &Process) -> Result<Self> {
        let path = dir.join(process.file_name());
        let file = fs::create_dir_all(dir)
            .and_then(|()| File::options().append(true).create(true).open(&path));
        let file =
            file.map_err(|cause| Error(format!("cannot write a trace into {dir:?}: {cause}")))?;
        let (state, wake, written) = Default::default();
        Ok(Self { state, wake, written, file, path })
    }

    /// Adds a record, or counts it as dropped. This never waits for the disk.
    pub fn push(&self, record: &Record) {
        let is_common = matches!(record, Record::Command(_) | Record::Wait(_) | Record::Edge(_));
        let mut state = self.state.lock();
        let before = state.bytes.len();
        let fits = !state.stopped && before < if is_common { ROOM } else { 2 * ROOM };
        if !(fits && frame::encode(record, &mut state.bytes)) {
            state.dropped += 1;
        }
        if before == 0 || (before < PLENTY && state.bytes.len() >= PLENTY) {
            self.wake.notify_one();
        }
    }

    /// Counts a record that could not be made.
    pub fn count_dropped(&self) {
        self.state.lock().dropped += 1;
        self.wake.notify_one();
    }

    /// Waits until the records so far are written, or for `patience`.
    pub fn flush(&self, patience: Duration) {
        let mut state = self.state.lock();
        state.asked += 1;
        let asked = state.asked;
        self.wake.notify_one();
        self.written.wait_while_for(&mut state, |it| it.done < asked && !it.stopped, patience);
    }

    /// Makes [`run`](Self::run) return.
    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.wake.notify_one();
    }

    /// Writes the process, and then the records as they come. With nothing to write it sleeps
    /// without a timeout. If a write fails it prints one warning and returns.
    ///
    /// `first` is the clocks from before any record was made, and `sync` reads them.
    pub fn run(&self, process: Process, first: Sync, sync: impl Fn() -> Sync) {
        let source = RandomState::new().hash_one(first.time) as u32;
        let (mut chunk, mut taken) = (vec![0; HEADER], Vec::new());
        frame::encode(&Record::Process(process.into()), &mut chunk);
        frame::encode(&Record::Sync(first), &mut chunk);
        let mut state = self.state.lock();
        while !state.stopped {
            std::mem::swap(&mut state.bytes, &mut taken);
            let (asked, dropped) = (state.asked, std::mem::take(&mut state.dropped));
            let outcome = MutexGuard::unlocked(&mut state, || {
                frame::encode(&Record::Sync(sync()), &mut chunk);
                if dropped > 0 {
                    frame::encode(&Record::Dropped(dropped), &mut chunk);
                }
                chunk.append(&mut taken);
                let header = frame::header(source, chunk.len() - HEADER);
                chunk[..HEADER].copy_from_slice(&header);
                (&self.file).write_all(&chunk).inspect_err(|cause| {
                    let _ = writeln!(
                        std::io::stderr(),
                        "urtick: tracing stops, as {:?} cannot be written: {cause}",
                        self.path
                    );
                })
            });
            chunk.truncate(HEADER);
            (state.done, state.stopped) = (asked, state.stopped || outcome.is_err());
            self.written.notify_all();

            let is_calm = |it: &State| !it.stopped && it.asked == it.done;
            self.wake
                .wait_while(&mut state, |it| is_calm(it) && it.bytes.is_empty() && it.dropped == 0);
            self.wake.wait_while_for(
                &mut state,
                |it| is_calm(it) && it.bytes.len() < PLENTY,
                PERIOD,
            );
        }
        state.bytes = Vec::new();
    }
}
