//! Graphs, as lists of closures. A node is added after all that it follows, so running them in
//! that order keeps every edge.

use std::sync::Arc;

use parking_lot::Mutex;
use urtick_driver::{Graphs, Launch, Result, Work};

use crate::image::Function;
use crate::{HostDriver, Marker, Stream, memory};

/// A graph or an executable.
#[derive(Default)]
pub struct Graph(Mutex<Vec<Node>>);

type Run = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
enum Node {
    Run(Run),
    Marker(Arc<Marker>),
}

impl Graph {
    /// The nodes as they are now, to run later.
    fn snapshot(&self) -> impl Fn() + Send + Sync + use<> {
        let ready = |node: &Node| match node {
            Node::Run(run) => Arc::clone(run),
            Node::Marker(marker) => Arc::new(marker.arm()),
        };
        let nodes: Vec<Run> = self.0.lock().iter().map(ready).collect();
        move || nodes.iter().for_each(|node| node())
    }
}

impl Graphs for HostDriver {
    type Graph = Graph;
    type Node = usize;
    type Executable = Graph;

    fn create_graph(&self) -> Result<Graph> {
        Ok(Graph::default())
    }

    unsafe fn add_node(&self, graph: &Graph, _: &[usize], work: Work<'_, Self>) -> Result<usize> {
        // SAFETY: the caller promises that the work is sound whenever the graph is launched.
        let node = unsafe {
            match work {
                Work::Nothing => Node::Run(Arc::new(|| {})),
                Work::Marker(marker) => Node::Marker(marker.share().into()),
                Work::Copy(rows) => Node::Run(Arc::new(move || memory::copy(&rows))),
                Work::Fill(fill) => Node::Run(Arc::new(move || memory::fill(&fill))),
                Work::Launch(function, launch) => {
                    Node::Run(Arc::new(function.bind(&launch, self.threads())))
                }
                Work::Graph(child) => Node::Run(Arc::new(child.snapshot())),
            }
        };
        let mut nodes = graph.0.lock();
        nodes.push(node);
        Ok(nodes.len() - 1)
    }

    fn instantiate(&self, graph: &Graph) -> Result<Graph> {
        Ok(Graph(Mutex::new(graph.0.lock().clone())))
    }

    unsafe fn update_node(
        &self,
        executable: &Graph,
        node: usize,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: as for `add_node`.
        let launch = unsafe { function.bind(launch, self.threads()) };
        executable.0.lock()[node] = Node::Run(Arc::new(launch));
        Ok(())
    }

    unsafe fn update_marker(&self, executable: &Graph, node: usize, marker: &Marker) -> Result<()> {
        executable.0.lock()[node] = Node::Marker(marker.share().into());
        Ok(())
    }

    unsafe fn launch_graph(&self, stream: &Stream, executable: &Graph) -> Result<()> {
        stream.push(executable.snapshot())
    }
}
