//! Graphs.

use std::ffi::CStr;
use std::ptr::null_mut;

use urtick_driver::vendor::{Owned, Placement};
use urtick_driver::{Address, Fill, Graphs, Launch, Result, Rows, Work, call, fetch};

use crate::context::Context;
use crate::function::Function;
use crate::sys::*;
use crate::{CudaDriver, device_pointer, quirks};

impl Graphs for CudaDriver {
    type Graph = Owned<CUgraph_st, Context>;
    /// A `CUgraphNode`, as an address so that it is `Send`.
    type Node = Address;
    type Executable = Owned<CUgraphExec_st, Context>;

    fn create_graph(&self) -> Result<Self::Graph> {
        // SAFETY: the driver only writes a graph handle.
        let raw = self.in_context(|api| unsafe { fetch!(api, cuGraphCreate(0)) })?;
        // SAFETY: the graph is new, and `cuGraphDestroy` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuGraphDestroy) })
    }

    unsafe fn add_node(
        &self,
        graph: &Self::Graph,
        after: &[Address],
        work: Work<'_, Self>,
    ) -> Result<Address> {
        let predecessors: Vec<CUgraphNode> = after.iter().map(|node| node.as_ptr()).collect();
        let placement = Placement::behind(graph.raw(), &predecessors);
        // SAFETY: the caller promises nodes of this graph, and work that is sound whenever the
        // graph is launched. `predecessors` outlives the call.
        let node = self.in_context(|_| unsafe { self.add_work(placement, work) })?;
        Ok(Address::of(node))
    }

    fn begin_capture(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe {
            call!(api, cuStreamBeginCapture_v2(stream.raw(), CU_STREAM_CAPTURE_MODE_RELAXED))
        })
    }

    fn end_capture(&self, stream: &Self::Stream) -> Result<Self::Graph> {
        let mut raw = null_mut();
        // SAFETY: `stream` keeps its handle live, and the driver only writes a graph handle.
        self.in_context(|api| unsafe { call!(api, cuStreamEndCapture(stream.raw(), &mut raw)) })?;
        // SAFETY: the graph is new, and `cuGraphDestroy` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuGraphDestroy) })
    }

    fn count_nodes(&self, graph: &Self::Graph) -> Result<usize> {
        let mut count = 0;
        // SAFETY: `graph` keeps its handle live. Given no array, the driver only writes the count.
        self.in_context(|api| unsafe {
            call!(api, cuGraphGetNodes(graph.raw(), null_mut(), &mut count))
        })?;
        Ok(count)
    }

    fn write_dot(&self, graph: &Self::Graph, path: &CStr) -> Result<()> {
        // SAFETY: `graph` keeps its handle live, and the path is a C string.
        self.in_context(|api| unsafe {
            call!(api, cuGraphDebugDotPrint(graph.raw(), path.as_ptr(), 0))
        })
    }

    fn instantiate(&self, graph: &Self::Graph) -> Result<Self::Executable> {
        // SAFETY: `graph` keeps its handle live, and the driver only writes another handle.
        let raw = self.in_context(|api| unsafe {
            fetch!(api, cuGraphInstantiateWithFlags(graph.raw(), 0))
        })?;
        // SAFETY: the executable is new, and `cuGraphExecDestroy` is its destructor.
        Ok(unsafe { Owned::new(self.context()?, raw, self.api.cuGraphExecDestroy) })
    }

    unsafe fn update_node(
        &self,
        executable: &Self::Executable,
        node: Address,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        self.in_context(|api| {
            let parameters = self.kernel_node(function, launch)?;
            let node = node.as_ptr();
            // SAFETY: the caller promises a node of the executable's graph, and a kernel that is
            // sound whenever the executable is launched. The driver copies the arguments.
            unsafe {
                call!(api, cuGraphExecKernelNodeSetParams(executable.raw(), node, &parameters))
            }
        })
    }

    unsafe fn update_marker(
        &self,
        executable: &Self::Executable,
        node: Address,
        marker: &Self::Marker,
    ) -> Result<()> {
        let node = node.as_ptr();
        // SAFETY: the caller promises a node of the executable's graph, and keeps the event alive
        // for as long as it may be recorded.
        self.in_context(|api| unsafe {
            call!(api, cuGraphExecEventRecordNodeSetEvent(executable.raw(), node, marker.raw()))
        })
    }

    unsafe fn launch_graph(
        &self,
        stream: &Self::Stream,
        executable: &Self::Executable,
    ) -> Result<()> {
        // SAFETY: the executable and the stream are live, and the caller keeps all that the nodes
        // use valid until the launch is done.
        self.in_context(|api| unsafe { call!(api, cuGraphLaunch(executable.raw(), stream.raw())) })
    }
}

impl CudaDriver {
    /// Adds the node for one piece of work.
    ///
    /// # Safety
    /// The placement's graph and nodes are live, and the context is current. The work is sound
    /// whenever the graph is launched.
    unsafe fn add_work(
        &self,
        placement: Placement<CUgraph, CUgraphNode>,
        work: Work<'_, Self>,
    ) -> Result<CUgraphNode> {
        let api = self.api;
        let context = self.context()?.raw();
        let Placement { graph, after, count } = placement;
        // SAFETY: the caller promises a live graph and nodes, and sound work. The driver copies each
        // node's parameters, and a kernel's arguments, before it returns.
        unsafe {
            match work {
                Work::Nothing => fetch!(api, cuGraphAddEmptyNode(graph, after, count)),
                Work::Marker(marker) => {
                    fetch!(api, cuGraphAddEventRecordNode(graph, after, count, marker.raw()))
                }
                Work::Copy(rows) => {
                    let parameters = copy_node(rows);
                    fetch!(api, cuGraphAddMemcpyNode(graph, after, count, &parameters, context))
                }
                Work::Fill(fill) => {
                    let parameters = fill_node(fill);
                    fetch!(api, cuGraphAddMemsetNode(graph, after, count, &parameters, context))
                }
                Work::Launch(function, launch) => {
                    let parameters = self.kernel_node(function, &launch)?;
                    fetch!(api, cuGraphAddKernelNode(graph, after, count, &parameters))
                }
                Work::Graph(child) => quirks::add_child_graph(api, placement, child),
            }
        }
    }

    /// The parameters of a kernel's node. The context has to be current.
    fn kernel_node(
        &self,
        function: &Function,
        launch: &Launch<'_>,
    ) -> Result<CUDA_KERNEL_NODE_PARAMS> {
        self.allow_shared_memory(function, launch.local_memory)?;
        Ok(CUDA_KERNEL_NODE_PARAMS {
            func: function.raw(),
            gridDimX: launch.groups[0],
            gridDimY: launch.groups[1],
            gridDimZ: launch.groups[2],
            blockDimX: launch.group_shape[0],
            blockDimY: launch.group_shape[1],
            blockDimZ: launch.group_shape[2],
            sharedMemBytes: launch.local_memory,
            kernelParams: launch.kernel_params(),
            ..Default::default()
        })
    }
}

fn copy_node(rows: Rows) -> CUDA_MEMCPY3D {
    let rows = quirks::without_needless_pitches(rows);
    CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcDevice: device_pointer(rows.from),
        srcPitch: rows.from_pitch,
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstDevice: device_pointer(rows.to),
        dstPitch: rows.to_pitch,
        WidthInBytes: rows.width,
        Height: rows.height,
        Depth: 1,
        ..Default::default()
    }
}

fn fill_node(fill: Fill) -> CUDA_MEMSET_NODE_PARAMS {
    let (width, height) = fill.width_and_height();
    CUDA_MEMSET_NODE_PARAMS {
        dst: device_pointer(fill.to),
        value: fill.word.value(),
        elementSize: fill.word.size() as u32,
        pitch: fill.stride * width,
        width,
        height,
    }
}
