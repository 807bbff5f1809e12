//! The second timer: the device's own records of when each kernel, copy and fill ran.
//!
//! Markers bound a piece of work from outside, and so include whatever it waited for. An activity
//! record is exact, needs nothing on the stream, and also shows work that the runtime did not submit.
//! But records come late, in batches, and on a clock of their own.
//!
//! | File | Step |
//! |---|---|
//! | [`claim`] | As a command is submitted, notes how its records will be recognised. |
//! | [`inbox`] | Takes that note from the submitting thread to the poller. |
//! | [`collect`] | Fetches records from the driver. |
//! | [`matching`] | Joins records with their commands, and sets the application's own work apart. |
//! | [`anchor`], [`tie`] | Put the records' clock on that of the markers. |
//! | [`deliver`] | Hands the times to listeners and events. |
//! | [`paging`] | Merges managed memory's many small faults and migrations. |

mod anchor;
mod claim;
mod collect;
mod deliver;
mod inbox;
mod matching;
mod paging;
mod tie;

use std::io::Write as _;
use std::ops::Range;
use std::sync::{Arc, Weak};

use urtick_driver::activity::{ActivityKind, ActivitySource, NativeStreamId};
use urtick_driver::{Driver, Error, HostTime, Result};

use super::{ClockStats, DeviceTiming, Interval, StreamId};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Mutex, OnceCell, Rank};
use anchor::Anchors;
pub(crate) use claim::{Claim, ClaimSpec, EventRecords, RecordedWork};
use collect::Collector;
use inbox::Inbox;
pub(crate) use matching::Unusable;
pub(crate) use paging::PagingRun;

/// Hears what a device does that belongs to no one stream of the runtime's. No method may block.
pub(crate) trait DeviceListener: Send + Sync {
    /// The state of the device's clock, after some work may have got its times.
    fn clock_changed(&self, stats: ClockStats);
    fn foreign_work_ran(&self, work: ForeignWork);
    fn pages_moved(&self, run: PagingRun);
    /// More records have turned out to be of no use.
    fn records_unusable(&self, counts: Unusable);
    /// There will be no more activity records, so later work is timed by markers.
    fn records_ended(&self, cause: &Error);
}

/// A kernel, copy or fill that the application or a library submitted past the runtime.
pub(crate) struct ForeignWork {
    pub kind: ActivityKind,
    pub native_stream: NativeStreamId,
    /// The same stream as one of a queue's, if it is one.
    pub stream: Option<StreamId>,
    pub ran: Interval,
}

/// What a command's records came to.
pub(crate) enum Recorded {
    /// The command ran in this interval. A graph's launch or a native command comes with its parts.
    Ran(Interval, Vec<(ActivityKind, Interval)>),
    /// The records were lost, late or incomplete, which has been counted.
    NoTimes,
    /// The process is exiting, and the command has not ended.
    Unfinished,
}

/// Who gets times from the records.
pub(crate) struct ActivityUse {
    /// Whether events get times from the records, in place of their markers' times.
    pub for_events: bool,
    /// The device's listener, if that and the listeners of all streams get times from the records.
    pub listener: Option<Arc<dyn DeviceListener>>,
}

/// One device's activity records.
pub(crate) struct ActivityTimer<D: Driver> {
    source: Box<dyn ActivitySource>,
    used: ActivityUse,
    inbox: Arc<Inbox<D>>,
    collector: Mutex<Collector>,
    /// `None` if the records' clock is precise as it is.
    anchors: Option<Arc<Anchors<D>>>,
    /// The ids of this timer's commands, which no other timer in the process gives out.
    own_ids: Range<u64>,
    last_command_id: AtomicU64,
    /// Whether the source gives records their commands' ids. It never changes back.
    has_ids: AtomicBool,
    /// Set once the source has been told to withhold nothing.
    is_prompt: OnceCell<()>,
    /// Why there are no more records.
    failure: OnceCell<Error>,
    timing: Arc<DeviceTiming<D>>,
}

impl<D: Driver> ActivityTimer<D> {
    /// Begins to record. The error says why that cannot be done.
    pub fn start(timing: &Arc<DeviceTiming<D>>, used: ActivityUse) -> Result<Arc<Self>> {
        let inbox = Arc::new(Inbox::new(timing));
        let waking = Arc::clone(&inbox);
        let source = timing.driver.start_activity(Arc::new(move || waking.wake()))?;
        let anchors = (!source.has_precise_clock()).then(|| Arc::new(Anchors::new(timing)));
        let own_ids = reserve_command_ids();
        let timer = Arc::new(Self {
            source,
            used,
            inbox,
            collector: Mutex::new(Rank::Collecting, Collector::default()),
            anchors,
            last_command_id: AtomicU64::new(own_ids.start),
            own_ids,
            has_ids: AtomicBool::new(false),
            is_prompt: OnceCell::new(),
            failure: OnceCell::new(),
            timing: Arc::clone(timing),
        });
        let polled: Weak<Self> = Arc::downgrade(&timer);
        timer.inbox.set_timer(polled);
        Ok(timer)
    }

    /// What makes the records, or why there are no more.
    pub fn status(&self) -> std::result::Result<&str, &Error> {
        match self.failure.get() {
            Some(cause) => Err(cause),
            None => Ok(self.source.name()),
        }
    }

    /// Whether the streams' listeners get their times from records.
    pub fn serves_listeners(&self) -> bool {
        self.used.listener.is_some() && self.failure.get().is_none()
    }

    /// Whether events get their times from records.
    pub fn serves_events(&self) -> bool {
        self.used.for_events && self.failure.get().is_none()
    }

    /// Gets ready to tie the clocks, so that the first records need not wait for that. The device
    /// must be open.
    pub fn prepare(&self) {
        if let Some(anchors) = &self.anchors {
            anchors.load_kernel();
        }
    }

    /// Ends the matching by order, for all commands that are submitted from now on.
    fn enable_ids(&self) {
        if self.has_ids.load(Acquire) || self.failure.get().is_some() {
            return;
        }
        match self.source.enable_ids() {
            Ok(()) => self.has_ids.store(true, Release),
            Err(cause) => self.fail(cause),
        }
    }

    fn deliver_promptly(&self) {
        self.is_prompt.get_or_init(|| {
            if let Err(cause) = self.source.deliver_promptly() {
                self.fail(cause);
            }
        });
    }

    /// Notes that there will be no more records, and says so once.
    fn fail(&self, cause: Error) {
        let mut is_first = false;
        let cause = self.failure.get_or_init(|| {
            is_first = true;
            cause
        });
        if !is_first {
            return;
        }
        match &self.used.listener {
            Some(listener) => listener.records_ended(cause),
            None => {
                // `eprintln!` would panic if the application has closed its standard error.
                let _ = writeln!(std::io::stderr(), "urtick: events now use markers: {cause}");
            }
        }
    }

    fn now(&self) -> HostTime {
        self.timing.now()
    }
}

/// Sets a range of command ids aside for one timer.
///
/// CUPTI puts a thread's id on its work on every device, and a native command may use several. If
/// two devices counted from the same number, one would take the other's record for its own command's.
fn reserve_command_ids() -> Range<u64> {
    /// Enough for nine years of a million commands a second.
    const IDS_OF_TIMER: u64 = 1 << 48;
    static TIMERS: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let first = u64::from(TIMERS.fetch_add(1, Relaxed)) * IDS_OF_TIMER;
    first..first.saturating_add(IDS_OF_TIMER)
}
