//! Saves the end markers and the entries of commands whose events the application drops unused.
//!
//! SYCL asks for an event with every command, and most programs never look at it. So while most events
//! go unused, a command is *deferred*: it gets a point, but no end marker and no entry, for as
//! long as it is the last thing that the device has been given.
//!
//! | Next | The deferred command |
//! |---|---|
//! | any stream gets something else, and nothing refers to the point any more | is forgotten, as if it had had no event. Its number goes to the stream's next entry. |
//! | any stream gets something else, and the event still exists | gets its marker and its entry just before |
//! | somebody asks about the command, or waits for it | gets them then. A wait that finds it done leaves it deferred. |
//!
//! Other streams count because streams can share a hardware channel. A late marker would lie behind
//! their work there, and the event would complete only after that work.
//!
//! A marker that is recorded late marks the same place in the stream. But the device needs a moment
//! to reach it, so if the stream is found done, the entry is finished instead.

use std::sync::Arc;

use urtick_driver::{Driver, MarkerKind, Result};

use super::{List, NewEntry, Timeline, TimelinePoint, Waits};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use crate::sync::{BriefMutex, Rank};
use crate::timing::probe::Probe;
use crate::timing::{Marker, Need};

/// Commands are deferred while a timeline has this much [credit](EventUse::credit).
const CREDIT_TO_DEFER: u32 = 4;
/// Bounds how long commands are still deferred once the application uses every event.
const MAX_CREDIT: u32 = 8;
/// What a use of an event costs: the credit that its command earned like any other, and one more.
const COST_OF_USE: u32 = 2;
/// A marker that another stream's work forces out costs more than one that is recorded at once. After
/// such a marker, this many entries are not deferred.
const PAUSE_AFTER_FORCED_MARKER: u64 = 256;

/// How the application has lately used the events of one timeline.
#[derive(Default)]
pub(super) struct EventUse {
    /// By how many the unused events have lately outnumbered the used ones. So a solver's loop that
    /// waits for one command in three defers them all.
    ///
    /// | What happens | The credit |
    /// |---|---|
    /// | An untimed command gets its entry, or a deferred one is forgotten. | rises by one |
    /// | An event is waited for or asked about. | falls by [`COST_OF_USE`] each time |
    /// | An unfinished event still exists when the next command comes, which a late marker would delay. | becomes zero |
    credit: AtomicU32,
    /// No entry up to this one is deferred.
    paused_until: AtomicU64,
}

impl EventUse {
    /// Notes that an event is waited for or asked about.
    #[inline]
    pub fn note_use(&self) {
        self.credit.store(self.credit.load(Relaxed).saturating_sub(COST_OF_USE), Relaxed);
    }

    /// Notes an event whose marker the next command would not force out, as it is gone or finished.
    #[inline]
    fn earn_credit(&self) {
        self.credit.store((self.credit.load(Relaxed) + 1).min(MAX_CREDIT), Relaxed);
    }

    /// Notes an unfinished event that still exists when the next command comes.
    fn lose_all_credit(&self) {
        self.credit.store(0, Relaxed);
    }
}

/// The one command of a device that may be deferred.
pub(in crate::timing) struct Deferral<D: Driver> {
    /// Whether the command in `latest` is still deferred. Written under that lock, and cleared only once
    /// the command has its entry or is forgotten.
    is_deferring: AtomicBool,
    /// Locked while the command's marker is recorded. A forgotten command stays, to be used again.
    latest: BriefMutex<Option<DeferredCommand<D>>>,
}

/// What becomes of a deferred command that somebody asks about, and that is found done.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfDone {
    Complete,
    LeaveDeferred,
}

struct DeferredCommand<D: Driver> {
    point: Arc<TimelinePoint<D>>,
    /// The stream on which the command's marker would go.
    stream: Arc<D::Stream>,
}

impl<D: Driver> DeferredCommand<D> {
    fn is_at(&self, timeline: &Arc<Timeline<D>>, number: u64) -> bool {
        self.point.is_on(timeline) && self.point.number == number
    }

    /// Records the command's end marker. Returns `None` if the command is found done, and needs none.
    fn mark_end(&self) -> Result<Option<Arc<Marker<D>>>> {
        let Timeline { timing, progress, .. } = &*self.point.timeline;
        let work = progress.last_work();
        if progress.is_done(work) {
            return Ok(None);
        }
        let driver = &timing.driver;
        driver.with_relaxed_capture(|| {
            if !driver.is_captured(&self.stream) && driver.stream_done(&self.stream)? {
                progress.note_drained(work);
                return Ok(None);
            }
            timing.record_marker(&self.stream, MarkerKind::Order).map(Some)
        })
    }
}

impl<D: Driver> Deferral<D> {
    pub fn new() -> Self {
        Self {
            is_deferring: AtomicBool::new(false),
            latest: BriefMutex::new(Rank::DeferredMarker, None),
        }
    }

    /// The deferred command, given what the lock guards.
    fn deferred<'a>(
        &self,
        latest: &'a Option<DeferredCommand<D>>,
    ) -> Option<&'a DeferredCommand<D>> {
        latest.as_ref().filter(|_| self.is_deferring.load(Relaxed))
    }

    /// Appends the deferred command's entry, given what [`mark_end`](DeferredCommand::mark_end) returned.
    #[cold]
    fn complete(&self, latest: &mut Option<DeferredCommand<D>>, end: Option<Arc<Marker<D>>>) {
        let Some(DeferredCommand { point, .. }) = latest else { return };
        point.timeline.append(NewEntry {
            point: Some(Arc::clone(point)),
            probe: Probe::untimed(end),
            waits: Waits::new(),
            need: Need::EventOnly,
            submit: None,
            readers: 0,
            is_captured: false,
        });
        *latest = None;
        self.is_deferring.store(false, Release);
    }
}

impl<D: Driver> Timeline<D> {
    /// Whether the next entry, which only an event needs, is to be deferred.
    #[inline]
    pub(in crate::timing) fn should_defer(&self, number: u64) -> bool {
        self.event_use.credit.load(Relaxed) >= CREDIT_TO_DEFER
            && number > self.event_use.paused_until.load(Relaxed)
    }

    /// Notes an untimed entry that is about to be appended. That earns credit, unless the event before
    /// it still exists and its work is unfinished.
    #[inline]
    pub(super) fn note_untimed_entry(&self, list: &List<D>, number: u64) {
        let is_unfinished = self.finished() + 1 < number;
        let previous = list.entries.back().filter(|_| is_unfinished);
        match previous {
            Some(entry) if is_referred_to(&entry.point) => self.event_use.lose_all_credit(),
            _ => self.event_use.earn_credit(),
        }
    }

    /// Defers the command that `stream` has just got, and returns its point. Returns `None` if another
    /// thread has deferred a command in the meantime.
    #[inline]
    pub(in crate::timing) fn defer(
        self: &Arc<Self>,
        number: u64,
        stream: &Arc<D::Stream>,
    ) -> Option<Arc<TimelinePoint<D>>> {
        let deferral = &self.timing.deferral;
        let mut latest = deferral.latest.lock();
        if deferral.deferred(&latest).is_some() {
            return None;
        }
        deferral.is_deferring.store(true, Relaxed);
        if let Some(forgotten) = latest.as_ref().filter(|old| old.is_at(self, number)) {
            return Some(Arc::clone(&forgotten.point));
        }
        let spare = match latest.take() {
            Some(forgotten) => Some(forgotten.point),
            None => self.list.lock().spare_points.pop(),
        };
        let point = TimelinePoint::new(self, number, 0, spare);
        *latest = Some(DeferredCommand { point: Arc::clone(&point), stream: Arc::clone(stream) });
        Some(point)
    }

    /// Forgets or completes the device's deferred command, because this timeline's stream is about to
    /// get something. Fails only for a command of this timeline, which then is still deferred.
    #[inline]
    pub(in crate::timing) fn end_deferral(self: &Arc<Self>) -> Result<()> {
        let is_deferring = self.timing.deferral.is_deferring.load(Acquire);
        if is_deferring { self.forget_or_complete() } else { Ok(()) }
    }

    /// The rest of [`end_deferral`](Self::end_deferral), when a command seems to be deferred.
    #[inline(never)]
    fn forget_or_complete(self: &Arc<Self>) -> Result<()> {
        let deferral = &self.timing.deferral;
        let mut latest = deferral.latest.lock();
        let Some(command) = deferral.deferred(&latest) else { return Ok(()) };
        if !is_referred_to(&command.point) {
            let timeline = &command.point.timeline;
            timeline.event_use.earn_credit();
            // The number goes to another command.
            timeline.found_done.store(0, Relaxed);
            deferral.is_deferring.store(false, Release);
            return Ok(());
        }
        self.force_marker(&mut latest)
    }

    /// Completes the deferred command, whose event still exists.
    #[cold]
    fn force_marker(self: &Arc<Self>, latest: &mut Option<DeferredCommand<D>>) -> Result<()> {
        let Some(command) = latest else { return Ok(()) };
        let is_own = command.point.is_on(self);
        let end = match command.mark_end() {
            Ok(end) => end,
            Err(cause) if is_own => return Err(cause),
            // The error goes to the call that needs the marker.
            Err(_) => return Ok(()),
        };
        let has_marker = end.is_some();
        let point = Arc::clone(&command.point);
        self.timing.deferral.complete(latest, end);

        let event_use = &point.timeline.event_use;
        if has_marker {
            event_use.lose_all_credit();
        }
        if has_marker && !is_own {
            event_use.paused_until.store(point.number + PAUSE_AFTER_FORCED_MARKER, Relaxed);
        }
        Ok(())
    }

    /// Makes sure that a point of this timeline has its entry. After an error it is still deferred.
    #[inline]
    pub(super) fn need_entry(self: &Arc<Self>, number: u64) -> Result<()> {
        self.complete_deferred(number, IfDone::Complete).map(drop)
    }

    /// Like [`need_entry`](Self::need_entry), but a command that is found done stays deferred, and then
    /// this returns true. Its event is most likely dropped next, and the entry is never made.
    #[inline]
    pub(super) fn need_entry_unless_done(self: &Arc<Self>, number: u64) -> Result<bool> {
        self.complete_deferred(number, IfDone::LeaveDeferred)
    }

    /// Gives the command at a point its entry, if it is deferred. Returns whether it is left deferred.
    #[inline]
    fn complete_deferred(self: &Arc<Self>, number: u64, if_done: IfDone) -> Result<bool> {
        if number <= self.count() {
            return Ok(false);
        }
        let deferral = &self.timing.deferral;
        let mut latest = deferral.latest.lock();
        if let Some(command) = deferral.deferred(&latest).filter(|it| it.is_at(self, number)) {
            let end = command.mark_end()?;
            if end.is_none() && if_done == IfDone::LeaveDeferred {
                self.found_done.store(number, Release);
                return Ok(true);
            }
            deferral.complete(&mut latest, end);
        }
        Ok(false)
    }

    /// Whether a wait has found the command at a point done, while that command was deferred.
    #[inline]
    pub(super) fn was_found_done(&self, number: u64) -> bool {
        self.found_done.load(Acquire) == number
    }

    /// Makes the device let go of this timeline. `close` gets the point of its deferred command, if it
    /// has one, and nobody can ask about that command meanwhile.
    pub(super) fn leave_deferral<T>(
        self: &Arc<Self>,
        close: impl FnOnce(Option<&TimelinePoint<D>>) -> T,
    ) -> T {
        let deferral = &self.timing.deferral;
        let mut latest = deferral.latest.lock();
        let own = latest.take_if(|command| command.point.is_on(self));
        let closed = close(deferral.deferred(&own).map(|command| &*command.point));
        if own.is_some() {
            deferral.is_deferring.store(false, Release);
        }
        closed
    }
}

/// Whether an event, a later command or anything else holds a point, apart from the timeline.
fn is_referred_to<D: Driver>(point: &Arc<TimelinePoint<D>>) -> bool {
    Arc::strong_count(point) > 1
}
