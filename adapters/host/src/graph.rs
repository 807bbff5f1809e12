//! Graphs, as lists of closures. A node is added after all that it follows, so running them in
//! that order keeps every edge.

use std::sync::Arc;

use parking_lot::Mutex;
use urtick_driver::{Graphs, Launch, Result, Work};

use crate::image::Function;
use crate::{HostDriver, Stream, memory};

/// A graph or an executable.
#[derive(Default)]
pub struct Graph(Mutex<Arc<Vec<Node>>>);

type Node = Arc<dyn Fn() + Send + Sync>;

impl Graph {
    /// The nodes as they are now, to run later.
    fn snapshot(&self) -> impl Fn() + Send + Sync + use<> {
        let nodes = Arc::clone(&self.0.lock());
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
        let node: Node = unsafe {
            match work {
                Work::Nothing => Arc::new(|| {}),
                Work::Copy(rows) => Arc::new(move || memory::copy(&rows)),
                Work::Fill(fill) => Arc::new(move || memory::fill(&fill)),
                Work::Launch(function, launch) => Arc::new(function.bind(&launch, self.threads())),
                Work::Graph(child) => Arc::new(child.snapshot()),
            }
        };
        let mut nodes = graph.0.lock();
        Arc::make_mut(&mut nodes).push(node);
        Ok(nodes.len() - 1)
    }

    fn instantiate(&self, graph: &Graph) -> Result<Graph> {
        Ok(Graph(Mutex::new(Arc::clone(&graph.0.lock()))))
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
        Arc::make_mut(&mut executable.0.lock())[node] = Arc::new(launch);
        Ok(())
    }

    unsafe fn launch_graph(&self, stream: &Stream, executable: &Graph) -> Result<()> {
        stream.push(executable.snapshot())
    }
}
