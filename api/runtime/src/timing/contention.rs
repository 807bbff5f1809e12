//! Finds the timed work that may have waited for the device while other streams had it.
//!
//! A start marker is reached even if the kernel behind it finds no free compute unit, so that wait is
//! billed to the kernel. Markers cannot measure it, but the runtime knows when it is possible.
//!
//! Two pieces of work are *rivals* if the host had not seen the first done when the second was
//! submitted, and the second does not wait for the first. So every pair is decided at the submission of
//! its second half. A stream runs one thing at a time, and counts with its largest [`Demand`]. Work
//! is contended if its rivals' streams add up to all of a resource that it needs.
//!
//! Comparing the measured intervals afterwards would be sharper, but work without times has none.

use std::sync::{Arc, Weak};
use std::time::Duration;

use smallvec::SmallVec;
use urtick_driver::{Backend, Driver, HostTime};

use super::demand::{Demand, FULL, Resource};
use super::progress::{Progress, WorkId};
use super::{DeviceTiming, Stream, TimelinePoint, nanos};
use crate::sync::atomic::{AtomicBool, Ordering::Relaxed};
use crate::sync::{BriefMutex, Rank};

/// A stream that nobody waits for is never seen done. Before such a stream makes timed work count as
/// contended, the driver is asked about it, unless it was [heard of](BusyStream::last_heard) within
/// this time.
const ASK_AFTER: Duration = Duration::from_micros(100);

/// The work that may be on one device.
pub(super) struct Contention<D: Driver> {
    /// False on the host, which runs each stream on a thread of its own.
    is_possible: bool,
    /// Whether work is weighed. That begins with the device's first profiling queue or timed work.
    is_watching: AtomicBool,
    busy: BriefMutex<BusyStreams<D>>,
}

/// The streams that may be busy.
struct BusyStreams<D: Driver> {
    streams: Vec<BusyStream<D>>,
    /// For each [`Resource`], no less than the streams' largest shares add up to. While that leaves
    /// room, nothing is contended, and new work need not be compared with each stream's.
    most_taken: [u32; 2],
}

struct BusyStream<D: Driver> {
    progress: Arc<Progress>,
    stream: Weak<Stream<D>>,
    /// Whether the stream may have work from before the watch began.
    has_unweighed_work: bool,
    /// For each [`Resource`], the outstanding work whose share is larger than that of all later work.
    peaks: [SmallVec<[Peak; 2]>; 2],
    /// The latest entry of each other stream that this one has waited for, however indirectly.
    awaited: Vec<Awaited>,
    last_timed_entry: u64,
    /// When the stream last got work, or was asked about. Work without times that left room on the
    /// device does not count, which saves it a reading of the clock.
    last_heard: HostTime,
}

/// A piece of outstanding work, and its share of one resource.
struct Peak {
    work: WorkId,
    share: u32,
}

/// Appends a stream's newest work to its peaks, in place of those whose share is no larger.
#[inline(never)]
fn replace_lower_peaks(peaks: &mut SmallVec<[Peak; 2]>, new: Peak) {
    peaks.truncate(peaks.partition_point(|peak| peak.share > new.share));
    peaks.push(new);
}

#[derive(Clone)]
struct Awaited {
    progress: Arc<Progress>,
    entry: u64,
    /// The first entry of the waiting stream that follows the wait.
    first_behind: u64,
}

/// Work that is about to be put on a stream.
#[derive(Clone, Copy)]
pub(super) struct NewWork {
    pub demand: Demand,
    /// The number of the stream's next entry.
    pub entry: u64,
    /// The submit time, if the work is timed.
    pub submit: Option<HostTime>,
}

impl<D: Driver> Contention<D> {
    pub fn new(backend: Backend) -> Self {
        // Nothing is known of the work from before the watch begins.
        let busy = BusyStreams { streams: Vec::new(), most_taken: [FULL; 2] };
        Self {
            is_possible: backend != Backend::Host,
            is_watching: AtomicBool::new(false),
            busy: BriefMutex::new(Rank::Contention, busy),
        }
    }

    #[inline]
    pub fn is_watching(&self) -> bool {
        self.is_watching.load(Relaxed)
    }

    /// Lists a new stream, whose work will not be weighed until the watch begins.
    pub fn add_stream(&self, stream: &Arc<Stream<D>>) {
        if !self.is_possible || self.is_watching() {
            return;
        }
        let mut busy = self.busy.lock();
        let index = busy.find_or_insert(stream);
        busy.streams[index].has_unweighed_work = true;
        busy.most_taken = [FULL; 2];
    }

    /// Notes that a stream's work from the entry `first_behind` on follows `point`.
    pub fn note_wait(&self, stream: &Arc<Stream<D>>, first_behind: u64, point: &TimelinePoint<D>) {
        if !self.is_watching() {
            return;
        }
        let progress = &point.timeline.progress;
        let mut busy = self.busy.lock();
        let mut followed = SmallVec::<[Awaited; 4]>::new();
        followed.push(Awaited {
            progress: Arc::clone(progress),
            entry: point.number,
            first_behind,
        });
        if let Some(other) = busy.streams.iter().find(|other| other.is_of(progress)) {
            let inherited = other.awaited.iter().filter(|wait| wait.first_behind <= point.number);
            followed.extend(inherited.map(|wait| Awaited { first_behind, ..wait.clone() }));
        }
        let own = busy.find_or_insert(stream);
        for wait in followed {
            busy.streams[own].follow(wait);
        }
    }

    /// Notes new work, and marks it and its rivals as far as they are contended.
    pub fn note_work(&self, stream: &Arc<Stream<D>>, work: NewWork) {
        let mut busy = self.busy.lock();
        let own = busy.find_or_insert(stream);
        if busy.try_to_repeat(own, work) {
            return;
        }
        if busy.has_room_for(own, work.demand) {
            busy.add(own, work);
        } else {
            drop(busy);
            self.note_work_among_rivals(stream, work);
        }
    }

    /// Like [`note_work`](Self::note_work), when the streams' work may fill the device.
    #[inline(never)]
    fn note_work_among_rivals(&self, stream: &Arc<Stream<D>>, work: NewWork) {
        let now = work.submit.unwrap_or_else(|| stream.now());
        let mut busy = self.busy.lock();
        let mut own = busy.refresh(stream);
        if work.submit.is_some() && busy.streams.len() > 1 {
            let silent = silent_rivals(&mut busy.streams, own, work.demand, now);
            if !silent.is_empty() {
                drop(busy);
                for rival in silent.iter().filter_map(Weak::upgrade) {
                    rival.poll_last_work();
                }
                busy = self.busy.lock();
                own = busy.refresh(stream);
            }
        }

        busy.add(own, work);
        busy.streams[own].last_heard = now;
        if busy.streams.len() > 1 {
            for resource in Resource::ALL {
                mark_contended(&busy.streams, own, work, resource, now);
            }
        }
    }
}

impl<D: Driver> DeviceTiming<D> {
    /// Has all later work on the device weighed.
    #[inline]
    pub fn watch_for_contention(&self) {
        if self.contention.is_possible && !self.contention.is_watching() {
            self.contention.is_watching.store(true, Relaxed);
        }
    }

    /// Whether work has to come with its [`Demand`].
    #[inline]
    pub fn weighs_work(&self) -> bool {
        self.contention.is_watching()
    }
}

impl<D: Driver> BusyStreams<D> {
    fn find_or_insert(&mut self, stream: &Arc<Stream<D>>) -> usize {
        let index = self.streams.iter().position(|busy| busy.is_of(&stream.timeline.progress));
        index.unwrap_or_else(|| self.insert(stream))
    }

    /// Adds a stream to the list, and returns its index.
    #[inline(never)]
    fn insert(&mut self, stream: &Arc<Stream<D>>) -> usize {
        let streams = &mut self.streams;
        if streams.len() == streams.capacity() {
            streams.retain(|busy| !busy.progress.is_closed());
        }
        streams.push(BusyStream::new(stream));
        streams.len() - 1
    }

    /// Whether all streams together would leave some of each resource that new work on `own` needs.
    fn has_room_for(&self, own: usize, demand: Demand) -> bool {
        Resource::ALL.into_iter().filter(|&resource| demand.of(resource) > 0).all(|resource| {
            self.most_taken[resource as usize] + self.streams[own].growth(demand, resource) < FULL
        })
    }

    /// Counts new work on stream `own` and returns true, if the work has the same share as the stream's
    /// last peak and the device has room. That is the usual case of [`add`](Self::add), in two thirds of
    /// its instructions.
    #[inline(always)]
    fn try_to_repeat(&mut self, own: usize, work: NewWork) -> bool {
        let Some(resource) = work.demand.only_resource() else { return false };
        let stream = &mut self.streams[own];
        let serial = stream.progress.last_work().serial + 1;
        let Some(last) = stream.peaks[resource as usize].last_mut() else { return false };
        if last.share != work.demand.of(resource) || self.most_taken[resource as usize] >= FULL {
            return false;
        }
        last.work = WorkId { serial, entry: work.entry };
        stream.note_times(work);
        true
    }

    /// Counts new work on stream `own`.
    #[inline(always)]
    fn add(&mut self, own: usize, work: NewWork) {
        let stream = &mut self.streams[own];
        for resource in Resource::ALL {
            self.most_taken[resource as usize] += stream.growth(work.demand, resource);
        }
        stream.add(work);
    }

    /// Forgets the work that has been seen done, and returns the index of `stream`.
    fn refresh(&mut self, stream: &Arc<Stream<D>>) -> usize {
        self.streams.retain_mut(|busy| {
            busy.forget_done_work();
            !busy.is_idle() || busy.is_of(&stream.timeline.progress)
        });
        self.most_taken = Resource::ALL.map(|resource| {
            let taken = |busy: &BusyStream<D>| {
                if busy.progress.is_borrowed() { FULL } else { busy.peak(resource) }
            };
            self.streams.iter().map(taken).sum()
        });
        self.find_or_insert(stream)
    }
}

/// What the rivals of the next work on stream `own` may take of a resource together.
fn rivals_share<D: Driver>(streams: &[BusyStream<D>], own: usize, resource: Resource) -> u32 {
    streams.iter().map(|other| other.share_beside(&streams[own], resource)).sum()
}

/// The streams that would make new work contended, but may have been done for a long time.
fn silent_rivals<D: Driver>(
    streams: &mut [BusyStream<D>],
    own: usize,
    demand: Demand,
    now: HostTime,
) -> Vec<Weak<Stream<D>>> {
    let mut silent = Vec::new();
    for resource in Resource::ALL {
        if demand.of(resource) == 0 || rivals_share(streams, own, resource) < FULL {
            continue;
        }
        for index in 0..streams.len() {
            let is_rival = streams[index].share_beside(&streams[own], resource) > 0;
            let other = &mut streams[index];
            if is_rival && now > other.last_heard + ASK_AFTER {
                other.last_heard = now;
                silent.push(Weak::clone(&other.stream));
            }
        }
    }
    silent
}

/// Marks the new work on stream `own`, and its rivals, if the others leave them none of a resource.
fn mark_contended<D: Driver>(
    streams: &[BusyStream<D>],
    own: usize,
    work: NewWork,
    resource: Resource,
    now: HostTime,
) {
    let own_share = work.demand.of(resource);
    if own_share == 0 {
        return;
    }
    let rivals = rivals_share(streams, own, resource);
    let own = &streams[own];
    if work.submit.is_some() && rivals >= FULL {
        own.progress.note_contention(resource, work.entry..=work.entry, 0);
    }
    for other in streams {
        let share = other.share_beside(own, resource);
        if share == 0 || rivals + own_share - share < FULL {
            continue;
        }
        let first = own.awaited_entry(other).max(other.progress.finished()) + 1;
        if first <= other.last_timed_entry {
            other.progress.note_contention(resource, first..=other.last_timed_entry, nanos(now));
        }
    }
}

impl<D: Driver> BusyStream<D> {
    fn new(stream: &Arc<Stream<D>>) -> Self {
        Self {
            progress: Arc::clone(&stream.timeline.progress),
            stream: Arc::downgrade(stream),
            has_unweighed_work: false,
            peaks: Default::default(),
            awaited: Vec::new(),
            last_timed_entry: 0,
            last_heard: HostTime::default(),
        }
    }

    fn is_of(&self, progress: &Arc<Progress>) -> bool {
        Arc::ptr_eq(&self.progress, progress)
    }

    /// The largest share of a resource among the work that may be outstanding.
    fn peak(&self, resource: Resource) -> u32 {
        self.peaks[resource as usize].first().map_or(0, |peak| peak.share)
    }

    /// By how much new work raises the stream's [`peak`](Self::peak).
    fn growth(&self, demand: Demand, resource: Resource) -> u32 {
        demand.of(resource).saturating_sub(self.peak(resource))
    }

    #[inline(always)]
    fn add(&mut self, work: NewWork) {
        let serial = self.progress.last_work().serial + 1;
        self.add_peaks(WorkId { serial, entry: work.entry }, work.demand);
        self.note_times(work);
    }

    #[inline(always)]
    fn note_times(&mut self, work: NewWork) {
        if let Some(submit) = work.submit {
            self.last_timed_entry = work.entry;
            self.last_heard = submit;
        }
    }

    #[inline(always)]
    fn add_peaks(&mut self, work: WorkId, demand: Demand) {
        for resource in Resource::ALL.into_iter().filter(|&resource| demand.of(resource) > 0) {
            let peak = Peak { work, share: demand.of(resource) };
            let peaks = &mut self.peaks[resource as usize];
            match peaks.last_mut() {
                Some(last) if last.share == peak.share => *last = peak,
                _ => replace_lower_peaks(peaks, peak),
            }
        }
    }

    fn follow(&mut self, new: Awaited) {
        self.forget_done_waits();
        match self.awaited.iter_mut().find(|wait| Arc::ptr_eq(&wait.progress, &new.progress)) {
            Some(wait) if wait.entry >= new.entry => {}
            Some(wait) => *wait = new,
            None => self.awaited.push(new),
        }
    }

    fn forget_done_work(&mut self) {
        if std::mem::take(&mut self.has_unweighed_work) {
            self.add_peaks(self.progress.last_work(), Demand::WHOLE_DEVICE);
        }
        for peaks in &mut self.peaks {
            while peaks.first().is_some_and(|peak| self.progress.is_done(peak.work)) {
                peaks.remove(0);
            }
        }
        self.forget_done_waits();
    }

    fn forget_done_waits(&mut self) {
        self.awaited
            .retain(|wait| wait.entry > wait.progress.finished() && !wait.progress.is_closed());
    }

    fn is_idle(&self) -> bool {
        let has_work = self.peaks.iter().any(|peaks| !peaks.is_empty());
        let is_waiting = !self.awaited.is_empty() && !self.progress.is_closed();
        !has_work && !is_waiting && !self.progress.is_borrowed()
    }

    /// The last entry of `other` that this stream's next work follows, or zero.
    fn awaited_entry(&self, other: &Self) -> u64 {
        let wait = self.awaited.iter().find(|wait| Arc::ptr_eq(&wait.progress, &other.progress));
        wait.map_or(0, |wait| wait.entry)
    }

    /// The most that this stream may take of a resource while the next work of `other` wants it.
    fn share_beside(&self, other: &Self, resource: Resource) -> u32 {
        if std::ptr::eq(self, other) {
            return 0;
        }
        if self.progress.is_borrowed() {
            return FULL;
        }
        let awaited = other.awaited_entry(self);
        let peak = self.peaks[resource as usize].iter().find(|peak| peak.work.entry > awaited);
        peak.map_or(0, |peak| peak.share)
    }
}
