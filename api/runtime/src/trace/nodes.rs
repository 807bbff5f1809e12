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

/// One for each point. They are dropped only when no launch has yet to reach them.
struct Markers<D: Driver>(Arc<Device<D>>, Vec<Marker<D>>);

impl<D: Driver> Drop for Markers<D> {
    fn drop(&mut self) {
        self.0
            .spares
            .return_markers(&mut self.1.drain(..).map(|it| (MarkerKind::Time, it)).collect());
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

    /// Gives the executable the markers of its next launch.
    pub fn next_lap(
        &mut self,
        device: &Arc<Device<D>>,
        executable: &D::Executable,
    ) -> Result<Lap<D>> {
        let is_read = device.trace.as_ref().is_some_and(|it| it.tracer.admits_nodes(device.now()));
        if let Some(markers) = self.bound.clone().filter(|_| self.is_shared && !is_read) {
            return Ok(Lap { markers, timed: None });
        }
        let new =
            self.points.iter().map(|_| device.spares.take_marker(&device.driver, MarkerKind::Time));
        let markers = Arc::new(Markers(Arc::clone(device), new.collect::<Result<_>>()?));
        let earlier = self.bound.replace(Arc::clone(&markers));
        self.is_shared = false;
        for (&(node, _), marker) in self.points.iter().zip(&markers.1) {
            // SAFETY: the node is the executable's, and `bound` keeps the marker.
            unsafe { device.driver.update_marker(executable, node, marker) }?;
        }
        drop(earlier);
        self.is_shared = !is_read;
        let lap = Lap { markers, timed: is_read.then(|| Arc::clone(&self.timed)) };
        lap.count(AtomicU64::fetch_add);
        Ok(lap)
    }
}

impl<D: Driver> Drop for Lap<D> {
    fn drop(&mut self) {
        self.count(AtomicU64::fetch_sub);
    }
}

impl<D: Driver> Lap<D> {
    pub fn is_read(&self) -> bool {
        self.timed.is_some()
    }

    pub(super) fn shares_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.markers, &other.markers)
    }

    fn count(&self, change: fn(&AtomicU64, u64, Ordering) -> u64) {
        let Markers(device, markers) = &*self.markers;
        if let Some(trace) = device.trace.as_ref().filter(|_| self.is_read()) {
            change(&trace.tracer.unread_nodes, markers.len() as u64, Ordering::Relaxed);
        }
    }

    /// The launch is done.
    pub(super) fn read(&self, bounds: Bounds) -> Result<Vec<(Work, Interval)>> {
        let Markers(device, markers) = &*self.markers;
        let time = |marker| Ok(device.clock.map([device.elapsed_time(marker)?], bounds)[0].host);
        let times: Vec<_> = markers.iter().map(time).collect::<Result<_>>()?;
        Ok(self
            .timed
            .iter()
            .flat_map(|it| it.iter())
            .map(|it| (it.work, interval(trimmed(device, it.work, times[it.start], times[it.end]))))
            .collect())
    }
}
