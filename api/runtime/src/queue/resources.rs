//! What a command keeps locked from before it is ordered until it is on a stream, so that the next
//! command to use the same graph or buffers finds this one.

use urtick_driver::{Driver, Result, Rows};

use super::{Dependencies, SubmittedCommand};
use crate::graph::LockedGraph;
use crate::memory::{BufferUses, Migration};
use crate::{Device, Graph};

/// The locked graph and buffers of a command that has either.
pub(super) struct LockedResources<'a, D: Driver> {
    pub graph: Option<LockedGraph<'a, D>>,
    pub migration: Option<Migration<'a, D>>,
}

impl<'a, D: Driver> LockedResources<'a, D> {
    /// Locks a graph and the buffers, and adds what the command has to wait for on their account. The
    /// result is boxed so that a command with neither carries only a null pointer.
    #[cold]
    pub fn lock(
        device: &Device<D>,
        graph: Option<&'a Graph<D>>,
        buffers: &'a mut BufferUses<D>,
        dependencies: &mut Dependencies<D>,
    ) -> Result<Box<Self>> {
        let graph = graph.map(LockedGraph::new).transpose()?;
        if let Some(graph) = &graph {
            graph.add_needs(dependencies, buffers);
        }
        let migration = Migration::plan(device, buffers)?;
        if let Some(migration) = &migration {
            dependencies.extend(migration.awaited().iter().map(SubmittedCommand::as_dependency));
        }
        Ok(Box::new(Self { graph, migration }))
    }

    /// The graph, and the transfers of buffers from other devices that the command begins with.
    #[cold]
    pub fn graph_and_transfers(&mut self) -> (Option<&mut LockedGraph<'a, D>>, &[Rows]) {
        (self.graph.as_mut(), self.migration.as_ref().map_or(&[], Migration::transfers))
    }

    /// Tells the buffers and the graph which command used them last, and unlocks them.
    #[cold]
    #[expect(
        clippy::boxed_local,
        reason = "unboxing in the caller would lengthen every submission"
    )]
    pub fn commit(self: Box<Self>, command: Option<&SubmittedCommand<D>>) -> Result<()> {
        if let Some(migration) = self.migration {
            migration.commit(command);
        }
        match (self.graph, command) {
            (Some(graph), Some(launch)) => graph.note_launch(launch),
            _ => Ok(()),
        }
    }
}
