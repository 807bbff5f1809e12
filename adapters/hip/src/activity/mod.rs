//! Activity records from HIP's tracer hook, the one that roctracer uses.
//!
//! While a function is in the hook, HIP gives each dispatch and copy a completion signal of its own,
//! and reports the begin and end that the GPU wrote there. No packet is added around the work.
//!
//! | File | Job |
//! |---|---|
//! | `slot` | takes the hook if it is free, and knows of other profilers |
//! | `hook` | the functions that HIP calls |
//! | `calls` | which of HIP's calls are traced, and their arguments |
//! | `record` | one of HIP's records, in our terms |
//! | `ledger` | which calls still owe records, and the records that have come |
//! | `batches` | makes HIP report on a stream that nobody waits for |
//! | `prompt` | lets a collection have the records of all finished commands |
//! | `graph_end` | tells when all of a graph's records have come |
//! | `clock` | HSA's clock against `CLOCK_MONOTONIC` |
//! | `host_copy` | records for the copies that HIP does on the host |

mod batches;
mod calls;
mod clock;
mod graph_end;
mod hook;
mod host_copy;
mod ledger;
mod prompt;
mod record;
mod slot;
mod sys;

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, process, thread};

use parking_lot::{Mutex, RwLock};
use urtick_driver::activity::{ActivitySource, ActivityWaker, Collected, CommandId, Flush};
use urtick_driver::{HostTime, Result, ensure};

use crate::api::Version;
use crate::context::Context;
use ledger::Ledger;
use prompt::BatchEnds;
use slot::Slot;

pub(crate) use slot::has_other_profiler;

/// The newest HIP whose headers were seen to lay out the hook's data as `sys.rs` does. HIP calls through
/// pointers that lie behind the largest of all calls' arguments, so a release with larger ones would
/// crash. The headers of 6.0 to 6.3 have the same largest call, and so must 6.4 and 7.0 between them.
const NEWEST_CHECKED: Version = Version::new(7, 1);

/// How long a forced collection waits for records. It cannot tell which work is finished.
const FORCED_WAIT: Duration = Duration::from_millis(100);
/// How long a collection waits for the records of work that is known to be finished. HIP's thread takes
/// microseconds, unless a host function holds it.
const PROMPT_WAIT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_micros(20);

/// The recorders of all live sources. The hook holds our function while there is one.
static RECORDERS: RwLock<Vec<Arc<Recorder>>> = RwLock::new(Vec::new());

thread_local! {
    /// The commands that this thread has entered, innermost last, each with its recorder's address.
    static COMMANDS: RefCell<Vec<(usize, CommandId)>> = const { RefCell::new(Vec::new()) };
}

/// The part of a source that the hook writes to.
struct Recorder {
    context: Arc<Context>,
    /// Never locked across a call of HIP's, which reports records under locks of its own.
    ledger: Mutex<Ledger>,
    batch_ends: BatchEnds,
    waker: ActivityWaker,
}

impl Recorder {
    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// The innermost command that this thread has entered on this recorder's source.
    fn current_command(&self) -> Option<CommandId> {
        let innermost = COMMANDS.try_with(|commands| {
            let commands = commands.borrow();
            let entered = commands.iter().rfind(|(recorder, _)| *recorder == self.address());
            entered.map(|&(_, command)| command)
        });
        innermost.ok()?
    }

    /// Changes the ledger, and wakes the runtime if that gives it something to collect.
    fn update<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        let outcome = change(&mut ledger);
        let should_wake = ledger.take_wake();
        drop(ledger);
        if should_wake {
            (self.waker)();
        }
        outcome
    }
}

/// Whether a device has a source of activity records.
pub(crate) fn is_recording(ordinal: c_int) -> bool {
    RECORDERS.read_recursive().iter().any(|recorder| recorder.context.ordinal == ordinal)
}

/// One device's activity records.
pub(crate) struct Source {
    name: String,
    slot: Slot,
    recorder: Arc<Recorder>,
    /// Set once another profiler was seen in the hook. Records have been missed since.
    is_displaced: AtomicBool,
    process_id: u32,
}

impl Source {
    pub(crate) fn start(context: &Arc<Context>, waker: ActivityWaker) -> Result<Self> {
        let api = context.api;
        let version = api.version()?;
        ensure!(
            version <= NEWEST_CHECKED,
            Unsupported,
            "urtick knows the tracer hook of HIP 6.0 to {NEWEST_CHECKED}, and this is HIP {version}"
        );
        slot::refuse_loaded_profilers()?;
        let slot = Slot::find(api)?;
        hook::prepare(api)?;

        let recorder = Arc::new(Recorder {
            context: context.clone(),
            ledger: Mutex::default(),
            batch_ends: BatchEnds::default(),
            waker,
        });
        let mut recorders = RECORDERS.write();
        slot.take()?;
        recorders.push(recorder.clone());
        Ok(Self {
            name: format!("HIP {version}'s tracer hook"),
            slot,
            recorder,
            is_displaced: AtomicBool::new(false),
            process_id: process::id(),
        })
    }

    fn is_displaced(&self) -> bool {
        if !self.slot.is_ours() {
            self.is_displaced.store(true, Relaxed);
        }
        self.is_displaced.load(Relaxed)
    }

    /// Gives HIP's thread time to report, until `is_enough` or for `longest`.
    fn await_reports(&self, longest: Duration, mut is_enough: impl FnMut(&Ledger) -> bool) {
        let deadline = HostTime::now() + longest;
        loop {
            let mut ledger = self.recorder.ledger.lock();
            let now = HostTime::now();
            ledger.close_calls(now);
            if is_enough(&ledger) || now >= deadline {
                return;
            }
            drop(ledger);
            thread::sleep(POLL_INTERVAL);
        }
    }
}

impl ActivitySource for Source {
    fn name(&self) -> &str {
        &self.name
    }

    fn has_precise_clock(&self) -> bool {
        true
    }

    fn enter_command(&self, command: CommandId) {
        // A thread that is being torn down has no commands, and its records then get no id.
        let entered = (self.recorder.address(), command);
        let _ = COMMANDS.try_with(|commands| commands.borrow_mut().push(entered));
        // The hook calls us no more, so nothing else would bring the runtime to learn of this.
        if self.is_displaced() {
            (self.recorder.waker)();
        }
    }

    fn leave_command(&self) {
        let _ = COMMANDS.try_with(|commands| {
            let mut commands = commands.borrow_mut();
            let own = self.recorder.address();
            if let Some(index) = commands.iter().rposition(|(recorder, _)| *recorder == own) {
                commands.remove(index);
            }
        });
    }

    fn deliver_promptly(&self) -> Result<()> {
        self.recorder.ledger.lock().is_prompt = true;
        Ok(())
    }

    fn collect(&self, flush: Flush) -> Result<Collected> {
        if self.is_displaced() {
            let collected = self.recorder.ledger.lock().collect(HostTime::now());
            ensure!(
                !collected.activities.is_empty(),
                Unsupported,
                "another profiler has taken HIP's tracer hook"
            );
            return Ok(collected);
        }

        let Recorder { context, ledger, batch_ends, .. } = &*self.recorder;
        batches::prod_streams(context, ledger);
        let finished = batch_ends.take_finished(context, ledger);
        if !finished.is_empty() {
            self.await_reports(PROMPT_WAIT, |ledger| {
                !finished.iter().any(|&id| ledger.is_open(id))
            });
        }
        if flush == Flush::Forced {
            self.await_reports(FORCED_WAIT, Ledger::is_empty);
            ledger.lock().cut_calls_short();
        }
        let mut ledger = ledger.lock();
        Ok(ledger.collect(HostTime::now()))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name)
            .field("ordinal", &self.recorder.context.ordinal)
            .finish_non_exhaustive()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // In a forked child the lock may be held by a thread that the child does not have.
        if process::id() != self.process_id {
            return;
        }
        let mut recorders = RECORDERS.write();
        recorders.retain(|recorder| !Arc::ptr_eq(recorder, &self.recorder));
        if recorders.is_empty() {
            self.slot.release();
        }
    }
}
