//! A graph's part in the submission of its launch.

use urtick_driver::{Driver, Result};

use super::{Graph, State};
use crate::Event;
use crate::command::SubmitContext;
use crate::memory::BufferUses;
use crate::queue::observe::Report;
use crate::queue::{Dependencies, SubmittedCommand};
use crate::sync::MutexGuard;
use crate::timing::NodeProbe;

impl<D: Driver> Graph<D> {
    /// Checks that the graph is for the context and the device of a submission.
    pub(crate) fn check_launch(&self, submit_context: &SubmitContext<'_, D>) -> Result<()> {
        submit_context.context.check_same(&self.context, "the graph")?;
        submit_context.device.check_same(&self.device, "the graph")
    }
}

/// A finalized graph, locked until its launch is on a stream.
pub(crate) struct LockedGraph<'a, D: Driver> {
    driver: &'a D,
    state: MutexGuard<'a, State<D>>,
}

impl<'a, D: Driver> LockedGraph<'a, D> {
    pub fn new(graph: &'a Graph<D>) -> Result<Self> {
        let state = graph.state.lock();
        state.executable()?;
        Ok(Self { driver: &graph.device.driver, state })
    }

    /// Adds what the launch waits for, and the buffers that it uses.
    ///
    /// Launches of one graph run one after another. That also covers a node that waits for the signal
    /// of another node, which stands for the previous launch here.
    pub fn add_needs(&self, dependencies: &mut Dependencies<D>, buffers: &mut BufferUses<D>) {
        for node in self.state.nodes_with_needs() {
            dependencies.extend(node.waits.iter().filter_map(Event::dependency));
            buffers.add_all(&node.uses.buffers);
        }
        if let Some(captured) = &self.state.captured {
            dependencies.extend(captured.needs.waits.iter().filter_map(Event::dependency));
            buffers.add_all(&captured.needs.buffers);
        }
        dependencies.extend(self.state.last_launch.as_ref().map(SubmittedCommand::as_dependency));
    }

    /// Gives a graph with marker nodes the markers of this launch, and offers their times to the
    /// observer. A launch that the application captures has no probe.
    pub fn bind_node_markers(
        &mut self,
        is_captured: bool,
        report: &mut Report<'_, D>,
    ) -> Result<Option<Box<NodeProbe<D>>>> {
        let State { node_timing: Some(timed), executable: Some(executable), .. } = &mut *self.state
        else {
            return Ok(None);
        };
        if is_captured {
            timed.markers.bind_for_capture(executable)?;
            return Ok(None);
        }
        let is_wanted = report.offer_nodes(&timed.operations, timed.markers.marker_count());
        timed.markers.bind_for_launch(executable, is_wanted).map(Some)
    }

    pub fn launch(&self, stream: &D::Stream) -> Result<()> {
        // SAFETY: the graph keeps all that its nodes use, and waits for its last launch when dropped.
        unsafe { self.driver.launch_graph(stream, self.state.executable()?) }
    }

    /// Makes `launch` the graph's last launch, for which its nodes' signals now stand, and unlocks it.
    pub fn note_launch(mut self, launch: &SubmittedCommand<D>) -> Result<()> {
        self.state.last_launch = Some(launch.clone());
        for signal in self.state.nodes_with_needs().filter_map(|node| node.signal.as_ref()) {
            signal.bind(Event::without_times(launch.clone()))?;
        }
        Ok(())
    }
}
