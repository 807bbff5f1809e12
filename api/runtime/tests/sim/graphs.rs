//! The simulated driver's graphs, whose nodes run one after the other.

use std::sync::Mutex;

use urtick_driver::{Graphs, Result, Work};

use crate::driver::{Marker, Sim, Stream, length};

/// How long it runs, and the marker that it records.
type Node = (u64, Option<Marker>);
type Graph = Mutex<Vec<Node>>;

impl Graphs for Sim {
    type Graph = Graph;
    type Node = usize;
    type Executable = Graph;

    fn create_graph(&self) -> Result<Graph> {
        Ok(Graph::default())
    }

    unsafe fn add_node(&self, graph: &Graph, _: &[usize], work: Work<'_, Self>) -> Result<usize> {
        let mut nodes = graph.lock().unwrap();
        nodes.push(match work {
            Work::Launch((), launch) => (length(&launch), None),
            Work::Marker(marker) => (0, Some(marker.clone())),
            _ => (0, None),
        });
        Ok(nodes.len() - 1)
    }

    fn instantiate(&self, graph: &Graph) -> Result<Graph> {
        Ok(Mutex::new(graph.lock().unwrap().clone()))
    }

    unsafe fn update_marker(&self, graph: &Graph, node: usize, marker: &Marker) -> Result<()> {
        let now = self.world.call("update marker")?.now;
        assert!(!marker.is_in_flight(now), "a marker in flight was given to a graph");
        graph.lock().unwrap()[node].1 = Some(marker.clone());
        Ok(())
    }

    unsafe fn launch_graph(&self, stream: &Stream, graph: &Graph) -> Result<()> {
        let nodes = graph.lock().unwrap();
        let mut time =
            self.enqueue("launch graph", stream, 0, nodes.iter().map(|it| it.0).sum())?;
        for (nanos, marker) in nodes.iter() {
            time += nanos;
            marker.iter().for_each(|marker| self.stamp(stream, marker, time));
        }
        Ok(())
    }
}
