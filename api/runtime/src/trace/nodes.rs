//! Times the nodes of a graph, with nodes that record markers.
//!
//! Those get new markers for every launch that is read, so that any number can be in flight. Other
//! launches share theirs.

use std::sync::Arc;

use urtick_driver::{Driver, MarkerKind, Result, Work as Step};
use urtick_trace::record::{Interval, Work};

use super::stopwatch::{interval, trimmed};
use crate::Device;
use crate::clock::Bounds;
use crate::spares::Marker;
use crate::sync::atomic::{AtomicU64, Ordering};

/// The marker nodes of a graph in a fine trace.
pub(crate) struct NodeTimes<D: Driver> {
    /// Each with the marker that the graph was made with.
    points: Vec<(D::Node, Marker<D>)>,
    timed: Arc<Vec<Timed>>,
    /// The markers that the executable has now.
    bound: Option<Arc<Markers<D>>>,
    /// Whether no launch is read by them.
    is_shared: bool,
}

/// A command of the graph, and its points.
#[derive(Clone, Copy)]
struct Timed {
    node: u32,
    work: Work,
    start: usize,
    end: usize,
}

struct Markers<D: Driver> {
    device: Arc<Device<D>>,
    /// One for each point.
    each: Vec<Marker<D>>,
    /// The launches with them that have not been seen done. After a failure some never are, and the
    /// markers are then not used again.
    unreached: AtomicU64,
}

impl<D: Driver> Drop for Markers<D> {
    fn drop(&mut self) {
        if self.unreached.load(Ordering::Relaxed) == 0 {
            let reached = self.each.drain(..).map(|it| (MarkerKind::Time, it));
            self.device.spares.return_markers(&mut reached.collect());
        }
    }
}

/// The markers of one launch.
pub(crate) struct Lap<D: Driver> {
    markers: Arc<Markers<D>>,
    /// If it is to be read. It then counts among the tracer's unread nodes.
    timed: Option<Arc<Vec<Timed>>>,
}

impl<D: Driver> NodeTimes<D> {
    pub fn new() -> Self {
        Self { points: Vec::new(), timed: Arc::default(), bound: None, is_shared: false }
    }

    /// The point at which a command that follows `after` starts. That is the end of the one before
    /// it if there is just one, and otherwise a new node, which `after` becomes.
    pub fn start(
        &mut self,
        device: &Device<D>,
        graph: &D::Graph,
        after: &mut Vec<D::Node>,
        only: Option<u32>,
    ) -> Result<usize> {
        let shared =
            only.and_then(|node| self.timed.binary_search_by_key(&node, |it| it.node).ok());
        shared
            .map(|index| self.timed[index].end)
            .map_or_else(|| self.add_point(device, graph, after), Ok)
    }

    /// Adds the point at a command's end.
    pub fn end(
        &mut self,
        device: &Device<D>,
        graph: &D::Graph,
        last: D::Node,
        (node, work, start): (u32, Work, usize),
    ) -> Result<D::Node> {
        let end = self.add_point(device, graph, &mut vec![last])?;
        Arc::make_mut(&mut self.timed).push(Timed { node, work, start, end });
        Ok(self.points[end].0)
    }

    fn add_point(
        &mut self,
        device: &Device<D>,
        graph: &D::Graph,
        after: &mut Vec<D::Node>,
    ) -> Result<usize> {
        let marker = device.spares.take_marker(&device.driver, MarkerKind::Time)?;
        // SAFETY: the nodes are the graph's, and the marker is kept for as long as that is.
        *after = vec![unsafe { device.driver.add_node(graph, after, Step::Marker(&*marker)) }?];
        self.points.push((after[0], marker));
        Ok(self.points.len() - 1)
    }

    /// What a graph that takes in this one's nodes has to keep.
    pub fn markers(&self) -> Vec<Marker<D>> {
        self.points.iter().map(|point| Arc::clone(&point.1)).collect()
    }

    pub fn update(&mut self, node: u32, work: Work) {
        if let Ok(index) = self.timed.binary_search_by_key(&node, |it| it.node) {
            Arc::make_mut(&mut self.timed)[index].work = work;
        }
    }

    /// Gives the executable the markers that the graph was made with, for a launch that the
    /// application captures. It may record them at any time, so they are never read or pooled.
    pub fn unbind(&mut self, device: &Device<D>, executable: &D::Executable) -> Result<()> {
        self.is_shared = false;
        if self.bound.is_some() {
            self.bind(device, executable, self.points.iter().map(|point| &point.1))?;
        }
        self.bound = None;
        Ok(())
    }

    /// The markers are kept in `self`.
    fn bind<'a>(
        &'a self,
        device: &Device<D>,
        executable: &D::Executable,
        markers: impl Iterator<Item = &'a Marker<D>>,
    ) -> Result<()> {
        self.points.iter().zip(markers).try_for_each(|(&(node, _), marker)| {
            // SAFETY: the node is the executable's, and `points` or `bound` keeps the marker.
            unsafe { device.driver.update_marker(executable, node, marker) }
        })
    }

    /// Gives the executable the markers of its next launch.
    pub fn next_lap(
        &mut self,
        device: &Arc<Device<D>>,
        executable: &D::Executable,
    ) -> Result<Lap<D>> {
        let is_read = device.trace.as_ref().is_some_and(|it| it.tracer.admits_nodes(device.now()));
        if let Some(markers) = self.bound.clone().filter(|_| self.is_shared && !is_read) {
            return Ok(Lap::new(markers, None));
        }
        let new =
            self.points.iter().map(|_| device.spares.take_marker(&device.driver, MarkerKind::Time));
        let each = new.collect::<Result<_>>()?;
        let markers =
            Arc::new(Markers { device: Arc::clone(device), each, unreached: AtomicU64::new(0) });
        let earlier = self.bound.replace(Arc::clone(&markers));
        self.is_shared = false;
        self.bind(device, executable, markers.each.iter())?;
        drop(earlier);
        self.is_shared = !is_read;
        Ok(Lap::new(markers, is_read.then(|| Arc::clone(&self.timed))))
    }
}

impl<D: Driver> Drop for Lap<D> {
    fn drop(&mut self) {
        self.count(AtomicU64::fetch_sub);
    }
}

impl<D: Driver> Lap<D> {
    fn new(markers: Arc<Markers<D>>, timed: Option<Arc<Vec<Timed>>>) -> Self {
        markers.unreached.fetch_add(1, Ordering::Relaxed);
        let lap = Self { markers, timed };
        lap.count(AtomicU64::fetch_add);
        lap
    }

    /// The launch is done, or a later one with the same markers stands for it.
    pub(super) fn release(self) {
        self.markers.unreached.fetch_sub(1, Ordering::Relaxed);
    }

    pub fn is_read(&self) -> bool {
        self.timed.is_some()
    }

    pub(super) fn shares_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.markers, &other.markers)
    }

    fn count(&self, change: fn(&AtomicU64, u64, Ordering) -> u64) {
        let Markers { device, each: markers, .. } = &*self.markers;
        if let Some(trace) = device.trace.as_ref().filter(|_| self.is_read()) {
            change(&trace.tracer.unread_nodes, markers.len() as u64, Ordering::Relaxed);
        }
    }

    /// The launch is done.
    pub(super) fn read(self, bounds: Bounds) -> Result<Vec<(Work, Interval)>> {
        let Markers { device, each: markers, .. } = &*self.markers;
        let time = |marker| Ok(device.clock.map([device.elapsed_time(marker)?], bounds)[0].host);
        let times: Vec<_> = markers.iter().map(time).collect::<Result<_>>()?;
        let node = |it: &Timed| {
            (it.work, interval(trimmed(device, it.work, times[it.start], times[it.end])))
        };
        let nodes = self.timed.iter().flat_map(|it| it.iter()).map(node).collect();
        self.release();
        Ok(nodes)
    }
}
