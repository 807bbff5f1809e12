//! Collects records in a bounded buffer, from which one thread appends them to a file.

mod buffer;
mod summarize;

use std::fmt;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::fact::{Fact, HardwareFact};
use crate::frame::{self, HEADER};
use crate::range::RangeFact;
use crate::record::{Process, Record, Sync};
use crate::{Error, Result};
use buffer::Buffer;
pub use buffer::CallRecord;

/// How long the writer lets records gather before it writes them.
const WRITE_PERIOD: Duration = Duration::from_millis(50);
/// How long the end of a source waits for the disk.
const END_TIMEOUT: Duration = Duration::from_secs(2);
/// With this many bytes buffered, the writer does not wait for [`WRITE_PERIOD`] to pass.
const WRITE_THRESHOLD: usize = 512 << 10;
/// With this many bytes buffered, further commands, waits and edges are dropped.
const BUFFER_LIMIT: usize = 4 << 20;
/// The buffer's limit for all other records. They get more room because later records refer to
/// them, as a command does to its device and its kernel's name.
const ESSENTIAL_BUFFER_LIMIT: usize = 2 * BUFFER_LIMIT;

/// The writer of one source of a trace.
///
/// Any thread may [`push`](Self::push) records. They reach the file only while one thread, the
/// writer thread, is in [`run`](Self::run).
pub struct Recorder {
    state: Mutex<State>,
    /// Wakes the writer thread.
    wake_writer: Condvar,
    /// Tells the threads in [`flush`](Self::flush) that the writer thread has written a chunk.
    chunk_written: Condvar,
    file: File,
    path: PathBuf,
}

/// What the writer thread shares with the threads that push records.
#[derive(Default)]
struct State {
    /// The records that the writer thread has not taken yet.
    buffer: Buffer,
    /// How many records were dropped since the writer thread last took the buffer.
    dropped: u64,
    /// How many flushes have been asked for.
    flushes_requested: u64,
    /// How many of the requested flushes have reached the file.
    flushes_done: u64,
    /// Set when the file takes no more records: after [`Recorder::stop`], or a failed write.
    stopped: bool,
}

impl State {
    /// Whether the writer thread has to act without any delay.
    fn is_urgent(&self) -> bool {
        self.stopped || self.flushes_done != self.flushes_requested
    }

    /// Whether the writer thread may wait for more records before it takes the buffer.
    fn may_gather(&mut self) -> bool {
        !self.is_urgent() && self.buffer.size() < WRITE_THRESHOLD
    }

    fn has_nothing_to_write(&self) -> bool {
        self.buffer.size() == 0 && self.dropped == 0
    }
}

impl Recorder {
    /// Opens the process's file in a folder. The folder is created if it does not exist.
    pub fn create(dir: &Path, process: &Process) -> Result<Self> {
        let cannot_write = |cause| Error(format!("cannot write a trace into {dir:?}: {cause}"));

        // A summary opens its file anew for each save, and the program may change its working folder.
        let path = std::path::absolute(dir.join(process.file_name())).map_err(cannot_write)?;
        fs::create_dir_all(dir).map_err(cannot_write)?;
        let file = File::options().append(true).create(true).open(&path).map_err(cannot_write)?;
        Ok(Self {
            state: Mutex::default(),
            wake_writer: Condvar::new(),
            chunk_written: Condvar::new(),
            file,
            path,
        })
    }

    /// Adds a record, or counts it as dropped if the buffer is full. Never waits for the disk.
    pub fn push(&self, record: &Record) {
        let limit = match record {
            Record::Command(_) | Record::Wait(_) | Record::Edge(_) => BUFFER_LIMIT,
            _ => ESSENTIAL_BUFFER_LIMIT,
        };
        self.push_within(limit, 1, |buffer| frame::encode(record, &mut buffer.encoded));
    }

    /// Adds a fact, as [`push`](Self::push) does a record.
    pub fn push_fact(&self, fact: &Fact) {
        let limit = match fact {
            Fact::Command(..) | Fact::Foreign(_) | Fact::Paging(_) => BUFFER_LIMIT,
            Fact::Timer(_) | Fact::Unusable(_) | Fact::Exposed(_) => ESSENTIAL_BUFFER_LIMIT,
            Fact::AdapterCall(..) | Fact::Semaphore(_) => BUFFER_LIMIT,
            Fact::Hardware(HardwareFact::Reading(..)) => BUFFER_LIMIT,
            Fact::Hardware(_) | Fact::Totals(_) => ESSENTIAL_BUFFER_LIMIT,
            Fact::Milestone(..) => ESSENTIAL_BUFFER_LIMIT,
            Fact::Range(RangeFact::Instances(..) | RangeFact::InstancesWithStacks(..)) => {
                BUFFER_LIMIT
            }
            Fact::Range(_) => ESSENTIAL_BUFFER_LIMIT,
            Fact::Allocation(_) | Fact::Free(..) => BUFFER_LIMIT,
            Fact::Module(_) | Fact::Stack(_) | Fact::CalledWith(_) => ESSENTIAL_BUFFER_LIMIT,
        };
        self.push_within(limit, count_in(fact), |buffer| {
            frame::encode_fact(fact, &mut buffer.encoded)
        });
    }

    /// Adds the record of a call, as [`push`](Self::push) does, at less cost to the calling thread.
    pub fn push_call(&self, record: CallRecord) {
        self.push_within(BUFFER_LIMIT, 1, |buffer| {
            buffer.push_call(record);
            true
        });
    }

    /// Adds a [`Fact::Command`] and, right before it, the number of the stack that it was called with.
    pub fn push_command(&self, command: &Fact, stack: u32) {
        self.push_command_after([Fact::CalledWith(stack)], command);
    }

    /// Adds a [`Fact::Command`] and, right before it, facts about it. All are kept, or none.
    pub fn push_command_after(&self, about: impl IntoIterator<Item = Fact>, command: &Fact) {
        self.push_within(BUFFER_LIMIT, count_in(command), |Buffer { encoded, .. }| {
            let old_length = encoded.len();
            let was_encoded = about.into_iter().all(|fact| frame::encode_fact(&fact, encoded))
                && frame::encode_fact(command, encoded);
            if !was_encoded {
                encoded.truncate(old_length);
            }
            was_encoded
        });
    }

    /// Calls `add`, which returns whether it has added to the buffer. If it has not, or the buffer is
    /// full, `count` records are counted as dropped.
    fn push_within(&self, limit: usize, count: u64, add: impl FnOnce(&mut Buffer) -> bool) {
        let mut state = self.state.lock();
        let old_size = state.buffer.size();
        if state.stopped || old_size >= limit {
            state.dropped += count;
        } else {
            let was_added = add(&mut state.buffer);
            if !was_added {
                state.dropped += count;
            }
        }

        // The writer thread sleeps without a timeout while the buffer is empty.
        let was_empty = old_size == 0;
        let crossed_threshold =
            old_size < WRITE_THRESHOLD && state.buffer.size() >= WRITE_THRESHOLD;
        if was_empty || crossed_threshold {
            self.wake_writer.notify_one();
        }
    }

    /// Counts, as dropped, a record that the caller could not make.
    pub fn count_dropped(&self) {
        self.count_many_dropped(1);
    }

    /// Counts, as dropped, several commands or nodes that the caller could not record.
    pub fn count_many_dropped(&self, count: u64) {
        self.state.lock().dropped += count;
        self.wake_writer.notify_one();
    }

    /// Waits until the records pushed so far are written, but no longer than `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let mut state = self.state.lock();
        state.flushes_requested += 1;
        let ticket = state.flushes_requested;
        self.wake_writer.notify_one();

        let is_pending = |state: &mut State| state.flushes_done < ticket && !state.stopped;
        self.chunk_written.wait_while_for(&mut state, is_pending, timeout);
    }

    /// Marks the source as ended in good order with `unfinished` commands not done, and waits for the
    /// disk.
    pub fn end(&self, unfinished: u64) {
        self.push(&Record::End(unfinished));
        self.flush(END_TIMEOUT);
    }

    /// Makes [`run`](Self::run) return. Records that are still buffered are not written.
    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.wake_writer.notify_one();
    }

    /// Writes the process's record, and then the pushed records as they come, until
    /// [`stop`](Self::stop) is called. If a write fails, prints one warning and returns.
    ///
    /// `first_sync` is a reading of the clocks from before any record was made. `read_clocks` is
    /// called for each chunk, to take a new reading.
    pub fn run(&self, process: Process, first_sync: Sync, read_clocks: impl Fn() -> Sync) {
        let mut chunk = Chunk::new(new_source_id(first_sync));
        chunk.push(&Record::Process(Box::new(process)));
        chunk.push(&Record::Sync(first_sync));

        // Swapping two buffers keeps the capacity of both, so that `push` seldom allocates.
        let mut records = Buffer::default();
        let mut state = self.state.lock();
        while !state.stopped {
            std::mem::swap(&mut state.buffer, &mut records);
            let dropped = std::mem::take(&mut state.dropped);
            let flushes_covered = state.flushes_requested;

            let was_written = MutexGuard::unlocked(&mut state, || {
                chunk.push(&Record::Sync(read_clocks()));
                if dropped > 0 {
                    chunk.push(&Record::Dropped(dropped));
                }
                chunk.append(&mut records);
                self.write_or_warn(&mut chunk)
            });

            state.flushes_done = flushes_covered;
            if !was_written {
                state.stopped = true;
            }
            self.chunk_written.notify_all();
            self.wait_for_next_chunk(&mut state);
        }
        // Nothing is pushed once the recorder has stopped, so the buffer's memory can go.
        state.buffer = Buffer::default();
    }

    /// Writes a chunk to the file, and returns whether that succeeded.
    fn write_or_warn(&self, chunk: &mut Chunk) -> bool {
        let Err(cause) = chunk.write_to(&self.file) else {
            return true;
        };
        warn(&format!("tracing stops, as {:?} cannot be written: {cause}", self.path));
        false
    }

    fn wait_for_next_chunk(&self, state: &mut MutexGuard<'_, State>) {
        // An idle process must not wake up, so the wait for a first record has no timeout.
        let is_idle = |state: &mut State| !state.is_urgent() && state.has_nothing_to_write();
        self.wake_writer.wait_while(state, is_idle);
        self.wake_writer.wait_while_for(state, State::may_gather, WRITE_PERIOD);
    }
}

fn warn(message: &str) {
    // `eprintln!` would panic if the application has closed its standard error.
    let _ = writeln!(io::stderr(), "urtick: {message}");
}

/// A source's id is random, so that the libraries that share a file need not agree on ids.
fn new_source_id(first_sync: Sync) -> u32 {
    RandomState::new().hash_one(first_sync.time) as u32
}

/// How many things are missing from a trace without this fact: itself, and each of its nodes.
fn count_in(fact: &Fact) -> u64 {
    match fact {
        Fact::Command(command, ..) => 1 + command.nodes.len() as u64,
        _ => 1,
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &self.path).finish_non_exhaustive()
    }
}

/// The chunk that the writer thread is putting together.
struct Chunk {
    source: u32,
    /// Room for the header, followed by the encoded records.
    bytes: Vec<u8>,
}

impl Chunk {
    fn new(source: u32) -> Self {
        Self { source, bytes: vec![0; HEADER] }
    }

    /// Adds one of the writer's own records, which are all far smaller than the largest allowed.
    fn push(&mut self, record: &Record) {
        frame::encode(record, &mut self.bytes);
    }

    /// Moves a buffer's records into the chunk.
    fn append(&mut self, records: &mut Buffer) {
        let too_large = records.drain_into(&mut self.bytes);
        if too_large > 0 {
            self.push(&Record::Dropped(too_large));
        }
    }

    /// Appends the header and the records to a file in one piece, and empties the chunk.
    fn write_to(&mut self, mut file: &File) -> io::Result<()> {
        let header = frame::header(self.source, self.bytes.len() - HEADER);
        self.bytes[..HEADER].copy_from_slice(&header);
        let outcome = file.write_all(&self.bytes);
        self.bytes.truncate(HEADER);
        outcome
    }
}
