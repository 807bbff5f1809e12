//! The commands of one stream that have markers, from submission until their times are fixed.

mod steps;

use std::collections::VecDeque;
use std::sync::Arc;

use urtick_driver::{Driver, Error, HostTime, Result, prefetch};
use urtick_trace::record::WaitKind;

use super::entry::{Entry, Legacy, Markers, Record, Stamp, Timing};
use crate::Device;
use crate::clock::{ProfilingStream, nanos};
use crate::spares::{Marker, Reached, prefetch_shared};
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::sync::{Mutex, OnceCell};
use crate::trace::{Blocked, Note, StreamTrace};

/// Submission gets markers back by asking whether the oldest `RECLAIM_BATCH` commands are done,
/// once `RECLAIM_LAG` more have followed them. A question costs up to 3 µs on a busy H200.
const RECLAIM_BATCH: u64 = 64;
const RECLAIM_LAG: u64 = 32;
pub(super) const RECLAIM_AFTER: u64 = RECLAIM_BATCH + RECLAIM_LAG;
/// The most commands that are taken from the list at once.
const SETTLE_BATCH: u64 = 64;
/// The most spare records. In a fine trace they come back only at each of the keeper's looks.
const SPARE_RECORDS: [usize; 2] = [96, 4096];

pub(crate) struct Timeline<D: Driver> {
    state: Mutex<State<D>>,
    /// Taken before `state`, or only tried.
    settling: Mutex<Settling<D>>,
    /// How many commands have taken each step. Written under the step's lock, read without.
    finished: AtomicU64,
    settled: AtomicU64,
    /// The last command whose marker went into a graph of the application's.
    captured: AtomicU64,
    /// The first command that will never finish, and why.
    failure: OnceCell<(u64, Error)>,
    pub profiling: Arc<ProfilingStream<D>>,
    pub device: Arc<Device<D>>,
    pub trace: Option<StreamTrace<D>>,
}

struct State<D: Driver> {
    entries: VecDeque<Entry<D>>,
    /// Those of the entries that are traced.
    notes: VecDeque<Note>,
    /// How many commands have left the list.
    taken: u64,
    /// When the last finished command was last seen unfinished.
    pending: HostTime,
    /// The count of commands at which submission next asks for markers back.
    reclaim_at: u64,
    /// Whether the keeper knows of this timeline.
    tracked: bool,
    /// Markers to give back before the lock is let go. It is kept for its room.
    reached: Reached<D>,
    /// Records to use again. They come free in batches, which is the allocator's slow case.
    spare: Vec<Arc<Record<D>>>,
}

impl<D: Driver> State<D> {
    /// Fetches what the next command writes to, which the thread that read times had last.
    #[inline(always)]
    fn prefetch(&self) {
        fn after<T>(last: &T) {
            prefetch(std::ptr::from_ref(last).wrapping_add(1), size_of::<T>() + 63);
        }
        self.spare.last().inspect(|record| prefetch_shared(record));
        self.entries.back().inspect(|entry| after(*entry));
        self.notes.back().inspect(|note| after(*note));
    }
}

/// Finished commands that have been taken from the list to be settled.
struct Settling<D: Driver> {
    entries: VecDeque<Entry<D>>,
    notes: VecDeque<Note>,
    /// That of the last settled command.
    legacy: Legacy,
    /// Records that have come free since the list was last locked.
    spare: Vec<Arc<Record<D>>>,
    reached: Reached<D>,
}

/// What the keeper needs to know.
pub(crate) struct Backlog {
    /// The last command that was seen finished before the given time.
    pub stale: u64,
    /// A timed command, submitted before that time, that is next to finish.
    pub running: Option<u64>,
}

impl<D: Driver> Timeline<D> {
    pub fn new(
        device: Arc<Device<D>>,
        profiling: Arc<ProfilingStream<D>>,
        trace: Option<StreamTrace<D>>,
    ) -> Self {
        let (entries, notes, taken, pending, reclaim_at, tracked, reached, spare) =
            Default::default();
        let state = Mutex::new(State {
            entries,
            notes,
            taken,
            pending,
            reclaim_at,
            tracked,
            reached,
            spare,
        });
        let (entries, notes, legacy, spare, reached) = Default::default();
        let settling = Mutex::new(Settling { entries, notes, legacy, spare, reached });
        let (finished, settled, captured, failure) = Default::default();
        Self { state, settling, finished, settled, captured, failure, profiling, device, trace }
    }

    pub fn finished(&self) -> u64 {
        self.finished.load(Acquire)
    }

    pub fn settled(&self) -> u64 {
        self.settled.load(Acquire)
    }

    /// How many commands there have been.
    pub fn count(&self) -> u64 {
        self.count_of(&self.state.lock())
    }

    /// Adds a command whose markers are recorded.
    #[inline(always)]
    pub fn push(
        self: &Arc<Self>,
        markers: Markers<D>,
        waits: Vec<Arc<Record<D>>>,
        timing: Option<Timing>,
    ) -> Arc<Record<D>> {
        let mut state = self.state.lock();
        let number = self.count_of(&state) + 1;
        let Timing { queued, submit, is_profiled, note, between } = timing.unwrap_or_default();
        let renew = |mut spare: Arc<Record<D>>| {
            Arc::get_mut(&mut spare)?.renew(number, is_profiled);
            Some(spare)
        };
        let new = || Arc::new(Record::new(Arc::clone(self), number, is_profiled));
        let record = state.spare.pop().and_then(renew).unwrap_or_else(new);

        if markers.queued.is_none() {
            record.set_stamp(Stamp::Queued, nanos(queued));
            record.set_stamp(Stamp::Submit, nanos(submit));
        }
        state.entries.push_back(Entry {
            record: Arc::clone(&record),
            markers: Some(markers),
            waits,
            submit,
            is_traced: note.is_some(),
            between,
            pending: HostTime::default(),
            ceiling: None,
            started: None,
        });
        if let Some(note) = note {
            state.notes.push_back(note);
        }
        if timing.is_some() {
            state.prefetch();
            self.track(&mut state);
        }
        let reclaim = number >= state.reclaim_at.max(self.finished() + RECLAIM_AFTER);
        if reclaim {
            state.reclaim_at = number + RECLAIM_LAG;
            drop(state);
            // The command is submitted whatever this finds. A fault will come up at a wait.
            let _ = self.device.driver.unobtrusively(|| self.reclaim(number - RECLAIM_LAG));
        }
        record
    }

    #[inline(never)]
    fn reclaim(self: &Arc<Self>, through: u64) -> Result<()> {
        loop {
            let number = self.finished().max(self.captured.load(Acquire)) + RECLAIM_BATCH;
            if number > through || !self.poll(number)? {
                return Ok(());
            }
        }
    }

    /// The marker at a command's end, unless the command is finished.
    pub fn end_marker(&self, number: u64) -> Result<Option<Marker<D>>> {
        self.marker(number, |markers| &markers.end)
    }

    /// A command that is still on the list.
    pub fn record(&self, number: u64) -> Option<Arc<Record<D>>> {
        Some(Arc::clone(&self.entry(&mut self.state.lock(), number)?.record))
    }

    /// Fails if the timeline was closed before the command could be seen done.
    pub fn check(&self, number: u64) -> Result<()> {
        self.failure.get().filter(|it| number >= it.0).map_or(Ok(()), |it| Err(it.1.clone()))
    }

    /// Whether a command is finished. This does not block.
    pub fn poll(self: &Arc<Self>, number: u64) -> Result<bool> {
        let Some(marker) = self.end_marker(number)? else { return Ok(true) };
        let (asked, done) = (self.device.now(), self.device.driver.marker_done(&marker)?);
        drop(marker);
        if done {
            self.finish(number)?;
        } else if let Some(entry) = self.entry(&mut self.state.lock(), number) {
            entry.pending = asked;
        }
        Ok(done)
    }

    /// The same, unasked. A question about a captured marker would spoil the capture.
    pub fn peek(self: &Arc<Self>, number: u64) -> Result<bool> {
        if number > self.captured.load(Acquire) {
            self.poll(number)
        } else {
            Ok(number <= self.finished())
        }
    }

    /// Notes that the next command's marker is going to be captured.
    pub fn capture_next(&self) {
        self.captured.store(self.count() + 1, Release);
    }

    /// Whether the device is known to have begun a command. This does not block. Without a start
    /// marker, that is known only once the command is finished.
    pub fn poll_start(&self, number: u64) -> Result<bool> {
        let mut state = self.state.lock();
        let markers = self.entry(&mut state, number).and_then(|entry| entry.markers.as_ref());
        let start = markers.and_then(|markers| markers.start.clone());
        drop(state);
        start
            .map_or(Ok(number <= self.finished()), |marker| self.device.driver.marker_done(&marker))
    }

    /// The marker at a command's end, if the command still has it.
    pub fn kept_marker(&self, number: u64) -> Option<Marker<D>> {
        Some(Arc::clone(&self.entry(&mut self.state.lock(), number)?.markers.as_ref()?.end))
    }

    /// Waits until a command is finished.
    pub fn wait(self: &Arc<Self>, number: u64) -> Result<()> {
        self.end_batch();
        let Some(marker) = self.end_marker(number)? else { return Ok(()) };
        let blocked = self.blocked(number);
        self.device.driver.synchronize_marker(&marker)?;
        drop((marker, blocked));
        self.finish(number)
    }

    /// Notes in the trace that the thread waits for a command, unless that is finished.
    pub fn blocked(&self, number: u64) -> Option<Blocked<'_, D>> {
        (number > self.finished())
            .then(|| Blocked::begin(&self.device, WaitKind::Event, || self.place(number)))?
    }

    /// Waits until a timed command has begun and reads its start, which with `publish` is fixed.
    pub fn read_start(self: &Arc<Self>, number: u64, publish: bool) -> Result<()> {
        if let Some(marker) = self.marker(number, Markers::first)? {
            self.device.driver.synchronize_marker(&marker)?;
        }
        if self.poll(number)? {
            return self.settle(number);
        }
        let waits = self.entry(&mut self.state.lock(), number).map(|entry| entry.waits.clone());
        let waits = waits.iter().flatten().map(|record| (&record.timeline, record.number));
        for (timeline, number) in waits.chain([(self, number - 1)]) {
            timeline.finish(number)?;
            timeline.settle(number)?;
        }
        self.profiling.sample_if_due();
        let (settling, mut state) = (self.settling.lock(), self.state.lock());
        if let Some(entry) = self.entry(&mut state, number) {
            return entry.read_start(&self.device, settling.legacy, publish);
        }
        drop((settling, state));
        self.settle(number)
    }

    /// Lets go of all that refers back to the timeline. If the device has failed, that includes
    /// commands that are not settled, and `failure` is what their events will say.
    pub fn close(&self, failure: Option<Error>) {
        let (mut settling, mut state) = (self.settling.lock(), self.state.lock());
        let count = self.count_of(&state);
        if let Some(cause) = failure {
            let _ = self.failure.set((self.finished() + 1, cause));
        }
        let [first, last] = [&mut settling.entries, &mut state.entries].map(std::mem::take);
        first.iter().chain(&last).for_each(|entry| entry.record.set_floor(settling.legacy.floor));
        (state.spare, state.notes, settling.spare, settling.notes) = Default::default();
        state.taken = count;
        self.finished.store(count, Release);
        self.settled.store(count, Release);
    }

    pub fn backlog(&self, before: HostTime) -> Backlog {
        let mut state = self.state.lock();
        let finished = self.finished();
        let is_stale = |entry: &Entry<D>| entry.ceiling.is_some_and(|ceiling| ceiling < before);
        let stale = state.taken + state.entries.partition_point(is_stale) as u64;
        let running = self
            .entry(&mut state, finished + 1)
            .filter(|entry| entry.is_wanted() && entry.started.is_none() && entry.submit < before);
        Backlog { running: running.map(|_| finished + 1), stale }
    }

    /// Lets the keeper forget this timeline, if it has not had more than `count` commands.
    pub fn untrack(&self, count: u64) -> bool {
        let mut state = self.state.lock();
        state.tracked =
            self.count_of(&state) > count || self.trace.as_ref().is_some_and(StreamTrace::is_busy);
        if !state.tracked {
            // The room that a burst took goes back.
            state.entries.shrink_to(SETTLE_BATCH as usize * 4);
            state.notes.shrink_to(SETTLE_BATCH as usize * 4);
            state.reached.shrink_to(SETTLE_BATCH as usize * 4);
            state.spare.truncate(SPARE_RECORDS[0]);
        }
        !state.tracked
    }

    /// Has the keeper look at this timeline, though it may have no timed command.
    pub fn attend(self: &Arc<Self>) {
        self.track(&mut self.state.lock());
    }

    fn track(self: &Arc<Self>, state: &mut State<D>) {
        if !std::mem::replace(&mut state.tracked, true) {
            self.device.keeper.track(self);
        }
    }

    fn count_of(&self, state: &State<D>) -> u64 {
        state.taken + state.entries.len() as u64
    }

    fn entry<'a>(&self, state: &'a mut State<D>, number: u64) -> Option<&'a mut Entry<D>> {
        state.entries.get_mut(number.checked_sub(state.taken + 1)? as usize)
    }

    fn marker(
        &self,
        number: u64,
        which: impl Fn(&Markers<D>) -> &Marker<D>,
    ) -> Result<Option<Marker<D>>> {
        if number > self.finished() {
            let mut state = self.state.lock();
            let entry = self.entry(&mut state, number).filter(|_| number > self.finished());
            if let Some(markers) = entry.and_then(|entry| entry.markers.as_ref()) {
                return Ok(Some(Arc::clone(which(markers))));
            }
        }
        self.check(number).map(|()| None)
    }
}
