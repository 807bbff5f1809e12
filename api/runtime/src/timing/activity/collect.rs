//! Fetches activity records from the driver, and keeps their clock tied to the markers'.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use urtick_driver::activity::{Activity, ActivityKind, Collected, Flush, Paging};
use urtick_driver::{Driver, HostTime};

use super::ActivityTimer;
use super::claim::Recipients;
use super::deliver::{end_of, hull};
use super::inbox::Note;
use super::matching::{Match, Matcher, may_be_cut_off};
use super::paging::{self, PagingRun};
use super::tie::Tie;
use crate::process;
use crate::sync::atomic::Ordering::Relaxed;
use crate::timing::Polled;
use crate::timing::spin::SPIN_KERNEL;

/// How often the poller collects. With CUPTI 13.0 on an H100's host a flush takes 28 µs, and ends
/// the buffer that the submitting thread is filling, which stalls that thread.
///
/// A killed process loses at most 250 ms, unless a running kernel withholds records. That is two of these
/// periods, the longest wait for an anchor, and the period of the trace's writer.
const COLLECT_PERIOD: Duration = Duration::from_millis(40);
/// How soon the poller looks again while records are waiting for an anchor.
const ANCHOR_PERIOD: Duration = Duration::from_millis(2);
/// How long the last records wait for an anchor when recording ends, and how often they look.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(20);
const CLOSE_POLL_PERIOD: Duration = Duration::from_micros(100);
/// The most anchors that are tried after the application's last record. Where anchors keep failing, an
/// idle device would otherwise run their kernels for ever.
const MAX_ANCHORS_WHILE_IDLE: u32 = 8;

/// What is kept from one collection of a device's records to the next.
#[derive(Default)]
pub(super) struct Collector {
    pub matcher: Matcher<Recipients>,
    /// Paging that waits for an anchor, as the matcher's matches do.
    pub paging: VecDeque<PagingRun>,
    pub tie: Tie,
    /// How often the markers' clock had been reset when `tie` began.
    clock_resets: u64,
    /// The latest end among the records so far, on their own clock.
    latest_record: Option<HostTime>,
    /// How many anchors have begun since the last record that was not an anchor's.
    anchors_since_work: u32,
    /// When matches began to wait for an anchor.
    pub waiting_since: Option<HostTime>,
    last_collected: HostTime,
    has_withheld_records: bool,
    /// Whether the exit has forced out the withheld records. Nothing waits for an anchor after that.
    pub is_closed: bool,
    /// Whether the records are those forced out at the end, in which running work has no times.
    pub has_unfinished_work: bool,
    /// An empty list, to exchange for the inbox's.
    spare_notes: Vec<Note>,
}

impl Collector {
    pub fn has_matches(&self) -> bool {
        !self.matcher.matches.is_empty() || !self.paging.is_empty()
    }

    fn take_paging(&mut self, records: Vec<Paging>) {
        let runs = paging::merge(records);
        let latest = runs.iter().map(|run| run.span.end).max();
        self.latest_record = self.latest_record.max(latest);
        self.paging.extend(runs);
    }

    /// Whether an anchor should begin, now that the records have come as far as `latest`.
    fn is_anchor_due(&self, latest: HostTime) -> bool {
        let is_wanted = self.has_matches() || self.anchors_since_work < MAX_ANCHORS_WHILE_IDLE;
        // Records from before the first anchor need a second one, which gives the drift.
        is_wanted && (!self.tie.has_drift() || self.tie.is_anchor_due(latest))
    }

    fn next_round(&self) -> HostTime {
        self.last_collected + if self.has_matches() { ANCHOR_PERIOD } else { COLLECT_PERIOD }
    }

    fn is_idle(&self) -> bool {
        !self.has_withheld_records && !self.has_matches() && !self.matcher.has_waiting_commands()
    }
}

impl<D: Driver> Polled for ActivityTimer<D> {
    fn poll(self: Arc<Self>) -> Option<Duration> {
        let pause = self.collector.lock().next_round() - self.now();
        if !pause.is_zero() && !process::is_exiting() {
            return Some(pause);
        }
        let is_anchoring = self.round();

        let mut collector = self.collector.lock();
        if collector.is_idle() && !is_anchoring && self.inbox.try_to_rest() {
            collector.matcher.shrink();
            collector.spare_notes = Vec::new();
            collector.latest_record = None;
            drop(collector);
            if let Some(anchors) = &self.anchors {
                anchors.release_streams();
            }
            return None;
        }
        Some(collector.next_round() - self.now())
    }
}

impl<D: Driver> Drop for ActivityTimer<D> {
    fn drop(&mut self) {
        if !process::is_exiting() {
            self.close();
        }
    }
}

impl<D: Driver> ActivityTimer<D> {
    /// Delivers all records that can be had, because the process or the device is going away.
    pub fn close(&self) {
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        loop {
            self.timing.driver.with_relaxed_capture(|| self.round());
            if !self.collector.lock().has_matches() || Instant::now() > deadline {
                break;
            }
            std::thread::sleep(CLOSE_POLL_PERIOD);
        }
        let mut collector = self.collector.lock();
        collector.is_closed = true;
        // What has come so far is of finished work, so a record without times is a bad one.
        self.deliver(&mut collector);
        collector.has_unfinished_work = true;
        if collector.has_withheld_records {
            self.collect(&mut collector, Flush::Forced);
        }
        self.deliver(&mut collector);
    }

    /// Collects, looks after the anchors and delivers. Returns whether an anchor is under way.
    fn round(&self) -> bool {
        self.collect(&mut self.collector.lock(), Flush::Plain);
        let is_anchoring = self.keep_clocks_tied();
        self.deliver(&mut self.collector.lock());
        is_anchoring
    }

    /// Fetches records, and matches the commands that have all of theirs.
    pub(super) fn collect(&self, collector: &mut Collector, flush: Flush) {
        self.inbox.begin_collecting();
        self.forget_stale_tie(collector);
        let began = self.now();
        let mut collected = self.fetch(flush);
        collector.last_collected = self.now();
        collector.has_withheld_records = !collected.withheld.is_empty();

        // The notes are taken after the records, so that no record comes before its stream's note.
        self.take_notes(collector);
        if collected.lost > 0 {
            collector.matcher.note_loss(collected.lost, self.now());
        }
        if collected.unknown > 0 {
            collector.matcher.note_unknown(collected.unknown);
        }
        for record in collected.activities {
            self.take_record(collector, record);
        }
        if self.used.listener.is_some() {
            collector.take_paging(collected.paging);
        }

        collected.withheld.push(began..HostTime(u64::MAX));
        self.match_commands(&mut collector.matcher, &collected.withheld);
    }

    /// Tells the matcher what the submitting threads have noted.
    fn take_notes(&self, collector: &mut Collector) {
        let matcher = &mut collector.matcher;
        self.inbox.swap_notes(&mut collector.spare_notes);
        for note in collector.spare_notes.drain(..) {
            match note {
                Note::Command(command) => matcher.expect(command),
                Note::PrivateStream(stream) => matcher.note_private_stream(stream),
                Note::SharedStream(stream, id) => matcher.note_shared_stream(stream, id),
            }
        }
    }

    /// Gives a record to the anchors or to the matcher, unless nobody has a use for it.
    fn take_record(&self, collector: &mut Collector, mut record: Activity) {
        collector.latest_record = collector.latest_record.max(end_of(&record));
        if let Some(anchors) = &self.anchors
            && is_spin_kernel(&record)
        {
            anchors.offer_record(record);
            return;
        }
        collector.anchors_since_work = 0;
        // Work that was submitted within a command of another device has that command's id.
        record.command = record.command.filter(|id| self.own_ids.contains(&id.0));
        if self.used.listener.is_some() || record.command.is_some() {
            collector.matcher.add_record(record);
        }
    }

    /// Matches the commands that lie outside the `withheld` times, and gives their events the result.
    fn match_commands(&self, matcher: &mut Matcher<Recipients>, withheld: &[Range<HostTime>]) {
        let matched_before = matcher.matches.len();
        if self.failure.get().is_some() {
            matcher.abandon_all();
        } else {
            matcher.match_complete(withheld);
        }
        for found in matcher.matches.range(matched_before..) {
            if let Match::Command(command, records) = found
                && let Some(event) = &command.recipients.event
            {
                event.get_or_init(|| hull(records.as_deref().filter(|all| !may_be_cut_off(all))?));
            }
        }
        if matcher.is_any_order_lost() {
            self.enable_ids();
        }
    }

    /// Drops the anchors if the markers' clock has been reset since they were taken.
    fn forget_stale_tie(&self, collector: &mut Collector) {
        let resets = self.timing.clock_resets.load(Relaxed);
        if std::mem::replace(&mut collector.clock_resets, resets) != resets {
            collector.tie = Tie::default();
        }
    }

    fn fetch(&self, flush: Flush) -> Collected {
        if self.failure.get().is_some() {
            return Collected::default();
        }
        self.source.collect(flush).unwrap_or_else(|cause| {
            self.fail(cause);
            Collected::default()
        })
    }

    /// Finishes the anchor that is under way, and begins one if that is due. Returns whether one is
    /// under way. A launch can block, so the collector is not locked meanwhile.
    fn keep_clocks_tied(&self) -> bool {
        let Some(anchors) = &self.anchors else { return false };
        if self.failure.get().is_some() {
            return false;
        }
        let has_records = self.collector.lock().latest_record.is_some();
        // An error here is the device's, and goes to whoever waits for its work.
        if has_records && anchors.hold_streams().is_err() {
            return false;
        }
        let Ok(anchor) = anchors.finish() else { return false };

        let mut collector = self.collector.lock();
        self.forget_stale_tie(&mut collector);
        if let Some(anchor) = anchor {
            collector.tie.add(anchor);
        }
        let latest = collector.latest_record.filter(|_| !collector.is_closed);
        let is_due = latest.is_some_and(|time| collector.is_anchor_due(time));
        drop(collector);

        if latest.is_some() {
            anchors.sample_if_due();
        }
        if is_due {
            let Ok(has_begun) = anchors.begin() else { return false };
            self.collector.lock().anchors_since_work += u32::from(has_begun);
        }
        anchors.is_under_way()
    }
}

/// Whether a record is of the kernel that the runtime itself runs, to calibrate and for anchors.
fn is_spin_kernel(record: &Activity) -> bool {
    matches!(&record.kind, ActivityKind::Kernel(kernel) if *kernel.name == *SPIN_KERNEL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_that_keep_failing_end_when_the_application_is_idle() {
        let mut collector = Collector::default();
        assert!(collector.is_anchor_due(HostTime(1)));
        collector.anchors_since_work = MAX_ANCHORS_WHILE_IDLE;
        assert!(!collector.is_anchor_due(HostTime(1)));
    }
}
