//! The markers around one piece of work.

use std::sync::Arc;

use smallvec::SmallVec;
use urtick_driver::{Driver, HostTime};

use super::hold_up::CallTimes;
use super::{Content, Demand, DeviceTiming, EventRecords, Marker, NodeProbe, TimelinePoint};

/// The markers that were recorded for one piece of work. They go back to the pool as soon as nothing
/// needs them.
pub(super) struct Probe<D: Driver> {
    /// A marker on the profiling stream, if that is where the queued time comes from.
    pub queued: Option<Arc<Marker<D>>>,
    pub start: Start<D>,
    /// `None` if the host has seen the work done without a marker: the work was deferred until after
    /// its end, or the marker could not be recorded and the host waited for the stream instead.
    pub end: Option<Arc<Marker<D>>>,
    pub content: Content,
    /// When the last driver call of the work returned. Zero if nobody wants the work's times.
    pub calls_returned: HostTime,
    pub calls: CallTimes,
    pub demand: Demand,
    /// The markers inside a graph's launch.
    pub nodes: Option<Box<NodeProbe<D>>>,
    /// Set if the work's activity records are to give its times. The markers stand in if they do not.
    pub records: Option<Arc<EventRecords<D>>>,
}

/// What marks the start of the work.
pub(super) enum Start<D: Driver> {
    /// Nothing does: the work is not timed, or is an instant that starts when it ends.
    None,
    Own(Arc<Marker<D>>),
    /// The end marker of the previous work on the stream.
    Shared(Arc<Marker<D>>),
    /// The start of an earlier entry of the same timeline. Other entries may lie in between.
    Earlier(Arc<TimelinePoint<D>>),
}

impl<D: Driver> Probe<D> {
    /// The probe of work whose times nobody wants.
    pub fn untimed(end: Option<Arc<Marker<D>>>) -> Self {
        Self {
            queued: None,
            start: Start::None,
            end,
            content: Content::Other,
            calls_returned: HostTime::default(),
            calls: CallTimes::default(),
            demand: Demand::NONE,
            nodes: None,
            records: None,
        }
    }

    pub fn start_marker(&self) -> Option<&Arc<Marker<D>>> {
        match &self.start {
            Start::Own(marker) | Start::Shared(marker) => Some(marker),
            Start::None | Start::Earlier(_) => None,
        }
    }

    /// The start marker, or the end marker of an instant.
    pub fn first_marker(&self) -> Option<&Arc<Marker<D>>> {
        self.start_marker().or(self.end.as_ref())
    }

    pub fn shares_start(&self) -> bool {
        matches!(self.start, Start::Shared(_))
    }

    /// Another probe with the same outer markers, to read them without holding the timeline's lock.
    pub fn share(&self) -> Self {
        let start = match &self.start {
            Start::None => Start::None,
            Start::Own(marker) => Start::Own(Arc::clone(marker)),
            Start::Shared(marker) => Start::Shared(Arc::clone(marker)),
            Start::Earlier(point) => Start::Earlier(Arc::clone(point)),
        };
        Self {
            queued: self.queued.clone(),
            start,
            end: self.end.clone(),
            nodes: None,
            records: None,
            ..*self
        }
    }
}

/// How many markers [`ReleasedMarkers`] holds inline: twice those of a whole step of a timeline.
const INLINE_MARKERS: usize = 256;

/// The markers of finished work, on their way back to the pool.
///
/// They are collected under a timeline's lock and returned after it is released, because returning
/// them can call the driver.
pub(super) struct ReleasedMarkers<D: Driver> {
    /// Markers that the device has reached. They are inline, so that submission allocates nothing.
    reached: SmallVec<[Arc<Marker<D>>; INLINE_MARKERS]>,
    /// Markers on the profiling stream, which the device may not have reached yet.
    queued: Vec<Arc<Marker<D>>>,
    nodes: Vec<NodeProbe<D>>,
}

impl<D: Driver> ReleasedMarkers<D> {
    pub fn new() -> Self {
        Self { reached: SmallVec::new(), queued: Vec::new(), nodes: Vec::new() }
    }

    /// Takes the markers of work that has finished.
    #[inline(always)]
    pub fn take_from(&mut self, slot: &mut Option<Probe<D>>) {
        let Some(probe) = slot else { return };
        if let Some(queued) = probe.queued.take() {
            self.queued.push(queued);
        }
        if let Start::Own(start) | Start::Shared(start) =
            std::mem::replace(&mut probe.start, Start::None)
        {
            self.reached.push(start);
        }
        if let Some(end) = probe.end.take() {
            self.reached.push(end);
        }
        if let Some(nodes) = probe.nodes.take() {
            self.nodes.push(*nodes);
        }
        *slot = None;
    }

    /// Whether the markers of one more step might not fit without an allocation.
    pub fn is_half_full(&self) -> bool {
        self.reached.len() >= INLINE_MARKERS / 2
    }

    pub fn return_to_pool(&mut self, timing: &DeviceTiming<D>) {
        while let Some(marker) = self.queued.pop() {
            if timing.driver.marker_done(&marker).unwrap_or(false) {
                self.reached.push(marker);
            }
        }
        while let Some(nodes) = self.nodes.pop() {
            nodes.release();
        }
        if !self.reached.is_empty() {
            timing.markers.give_back(self.reached.drain(..));
        }
    }
}
