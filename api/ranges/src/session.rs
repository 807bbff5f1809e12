//! The process's recording of ranges: its start, its end, and what a range's two ends do.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use urtick_driver::{HostTime, spawn_without_signals};
use urtick_runtime::TraceStacks;
use urtick_trace::range::{InstanceWithStack, RangeFact, State};
use urtick_trace::{FullLevel, Level, Options};

use crate::Scope;
use crate::gate::Gate;
use crate::names::{Name, Names};
use crate::open_range::OpenRange;
use crate::output::Output;
use crate::started::{RangeId, Started};
use crate::threads::Threads;

/// How long ranges gather in their threads before they go to the trace's writer.
const GATHER_PERIOD: Duration = Duration::from_millis(50);
/// How long an exit waits for a lock. The exiting thread itself may hold it, if a signal's handler
/// calls `exit`.
pub const LOCK_TIMEOUT: Duration = Duration::from_millis(100);
/// The most callers of a range's beginning that are recorded. Kokkos's own take up to eight, and a
/// program's wrappers a few more.
const MAX_FRAMES: usize = 16;

/// `None` if tracing is off, or could not start.
static SESSION: OnceLock<Option<Session>> = OnceLock::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Runs after the program's exit handlers and static destructors, which may still end ranges.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = close_at_exit;

pub struct Session {
    pub names: Names,
    pub gate: Gate,
    pub threads: Threads,
    started: Started,
    /// `None` for a summary, which has no source lines.
    stacks: Option<TraceStacks>,
    /// Ends that matched no open range, and are not written yet.
    stray_ends: AtomicU64,
    /// Set when there is something to write, so that an idle process has no thread that wakes up.
    has_news: AtomicBool,
    news_lock: Mutex<()>,
    news_came: Condvar,
    output: Output,
}

/// Runs `work` with the session, which is started if need be. Gives `None` if nothing is recorded.
pub fn with<T>(work: impl FnOnce(&'static Session) -> T) -> Option<T> {
    if is_forked() {
        return None;
    }
    // A panic may not unwind into the program.
    let guarded = AssertUnwindSafe(|| SESSION.get_or_init(start).as_ref().map(work));
    catch_unwind(guarded).ok().flatten()
}

/// Whether this is a forked child of a process that records. The child has none of the library's
/// threads and may find its locks held, so it records nothing.
pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

fn start() -> Option<Session> {
    // A wrong setting is the adapters' to report.
    let options = Options::from_env().ok().filter(|options| options.level != Level::Off)?;
    match Session::new(&options) {
        Ok(session) => Some(session),
        Err(cause) => {
            // `eprintln!` would panic if the program has closed its standard error.
            let _ = writeln!(io::stderr(), "urtick: ranges are not recorded: {cause}");
            None
        }
    }
}

extern "C" fn note_fork() {
    IS_FORKED.store(true, Relaxed);
}

extern "C" fn close_at_exit() {
    if SESSION.get().is_some() {
        with(|session| {
            session.write_news();
            session.output.end();
        });
    }
}

impl Session {
    fn new(options: &Options) -> Result<Self, Box<dyn std::error::Error>> {
        // SAFETY: the handler only stores to an atomic, and the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
        let output = Output::start(options)?;
        let has_lines = options.full_level() != FullLevel::Summary;
        let session = Self {
            names: Names::new(options.range.clone(), output.clone()),
            gate: Gate::new(options, output.clone())?,
            threads: Threads::new(output.clone())?,
            started: Started::default(),
            stacks: has_lines.then(|| TraceStacks::of_innermost(MAX_FRAMES)),
            stray_ends: AtomicU64::new(0),
            has_news: AtomicBool::new(false),
            news_lock: Mutex::new(()),
            news_came: Condvar::new(),
            output,
        };
        // The thread's `with` waits until this function has returned.
        spawn_without_signals("urtick-ranges", || _ = with(Self::write_news_for_ever))?;
        Ok(session)
    }

    /// Begins a range on the calling thread's stack. Returns how many of the scope's enclose it.
    pub fn push(&self, scope: Scope, name: &Name) -> u32 {
        let stack = self.call_stack();
        let mut log = self.threads.current();
        let range = self.begin(name, stack);
        let is_captured = range.is_captured;
        let level = log.push(scope, range, &self.output);
        drop(log);
        if is_captured {
            self.note_news();
        }
        level
    }

    /// Ends the calling thread's innermost range of a scope. Returns what [`push`](Self::push) did
    /// for that range, or `None` if there is none.
    pub fn pop(&self, scope: Scope) -> Option<u32> {
        let now = HostTime::now();
        let mut log = self.threads.current();
        let Some((level, range)) = log.pop(scope) else {
            self.count_stray_end(now);
            return None;
        };
        if let Some(instance) = self.end(&range, now, State::Ended) {
            log.add(instance, &self.output);
            self.note_news();
        }
        Some(level)
    }

    /// Begins a range that any thread may [`stop`](Self::stop).
    pub fn start(&self, id: RangeId, name: &Name) {
        let range = self.begin(name, self.call_stack());
        self.started.insert(id, urtick_driver::thread_id(), range, &self.output);
        self.note_news();
    }

    /// Ends a range that [`start`](Self::start) began.
    pub fn stop(&self, id: RangeId) {
        let now = HostTime::now();
        let Some((thread, range)) = self.started.remove(id) else {
            self.count_stray_end(now);
            return;
        };
        let is_same_thread = thread == urtick_driver::thread_id();
        let state = if is_same_thread { State::Ended } else { State::EndedOnOtherThread };
        match self.end(&range, now, state) {
            Some(instance) if is_same_thread => {
                self.threads.current().add(instance, &self.output);
                self.note_news();
            }
            Some(instance) => self.output.write_instances(thread, vec![instance]),
            None => {}
        }
    }

    /// The number of the calling thread's call stack. Unwinding a new one takes the dynamic linker's
    /// lock, so the caller holds none.
    fn call_stack(&self) -> Option<NonZeroU32> {
        self.output.current_stack(self.stacks.as_ref()?)
    }

    fn begin(&self, name: &Name, stack: Option<NonZeroU32>) -> OpenRange {
        let number = name.next_number();
        let is_trigger = name.triggers(number);
        let start = if is_trigger { self.gate.enter_trigger() } else { HostTime::now() };
        let is_captured = self.gate.records_range_at(start);
        OpenRange {
            name: name.id,
            number,
            start,
            stack,
            is_captured,
            is_trigger,
            is_announced: false,
        }
    }

    fn end(&self, range: &OpenRange, now: HostTime, state: State) -> Option<InstanceWithStack> {
        if range.is_trigger {
            self.gate.leave_trigger();
        }
        range.instance(now, state)
    }

    fn count_stray_end(&self, now: HostTime) {
        if self.gate.records_range_at(now) {
            self.stray_ends.fetch_add(1, Relaxed);
            self.note_news();
        }
    }

    /// Wakes the writing thread, after the caller has left something to write under a lock.
    ///
    /// The writing thread clears `has_news` before it takes that lock. So if it has missed what the
    /// caller left, the caller finds `has_news` clear, and wakes it again.
    fn note_news(&self) {
        if !self.has_news.load(Relaxed) {
            let _lock = self.news_lock.lock();
            self.has_news.store(true, Relaxed);
            self.news_came.notify_one();
        }
    }

    fn write_news_for_ever(&self) {
        loop {
            let has_none = |_: &mut ()| !self.has_news.load(Relaxed);
            self.news_came.wait_while(&mut self.news_lock.lock(), has_none);
            std::thread::sleep(GATHER_PERIOD);
            self.has_news.store(false, Relaxed);
            self.write_news();
        }
    }

    fn write_news(&self) {
        self.threads.write_all();
        self.started.announce_all(&self.output);
        self.gate.write_switches();
        let stray_ends = self.stray_ends.swap(0, Relaxed);
        if stray_ends > 0 {
            self.output.write(RangeFact::StrayEnds(stray_ends));
        }
    }
}
