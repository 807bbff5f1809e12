//! Graphs.

use std::ptr::{null, null_mut};

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, Fill, Graphs, Launch, Result, Rows, Work, call, fetch};

use crate::context::Context;
use crate::sys::*;
use crate::{CudaDriver, pointer};

fn kernel_node(func: CUfunction, launch: &Launch<'_>) -> CUDA_KERNEL_NODE_PARAMS {
    CUDA_KERNEL_NODE_PARAMS {
        func,
        gridDimX: launch.groups[0],
        gridDimY: launch.groups[1],
        gridDimZ: launch.groups[2],
        blockDimX: launch.group_shape[0],
        blockDimY: launch.group_shape[1],
        blockDimZ: launch.group_shape[2],
        sharedMemBytes: launch.local_memory,
        kernelParams: launch.arguments.as_ptr().cast_mut().cast(),
        ..Default::default()
    }
}

fn copy_node(rows: Rows) -> CUDA_MEMCPY3D {
    // A pitch has a limit that one row's width has not.
    let pitch = |pitch| if rows.height == 1 { 0 } else { pitch };
    CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcDevice: pointer(rows.from),
        srcPitch: pitch(rows.from_pitch),
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstDevice: pointer(rows.to),
        dstPitch: pitch(rows.to_pitch),
        WidthInBytes: rows.width,
        Height: rows.height,
        Depth: 1,
        ..Default::default()
    }
}

/// A strided fill is rows of one word.
fn fill_node(Fill { to, word, stride, count }: Fill) -> CUDA_MEMSET_NODE_PARAMS {
    let (pitch, width, height) =
        if stride == word.size() { (stride * count, count, 1) } else { (stride, 1, count) };
    let (dst, value) = (pointer(to), word.value());
    CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize: word.size() as u32, width, height }
}

fn moved_graph(graph: CUgraph) -> CUgraphNodeParams {
    let mut node = CUgraphNodeParams { type_: CU_GRAPH_NODE_TYPE_GRAPH, ..Default::default() };
    node.__bindgen_anon_1.graph.graph = graph;
    node.__bindgen_anon_1.graph.ownership = CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
    node
}

impl Graphs for CudaDriver {
    type Graph = Owned<CUgraph_st, Context>;
    type Node = Address;
    type Executable = Owned<CUgraphExec_st, Context>;

    fn create_graph(&self) -> Result<Self::Graph> {
        // SAFETY: the graph is new, and `cuGraphDestroy` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(self.context()?, fetch!(api, cuGraphCreate(0))?, api.cuGraphDestroy))
        })
    }

    unsafe fn add_node(
        &self,
        graph: &Self::Graph,
        after: &[Address],
        work: Work<'_, Self>,
    ) -> Result<Address> {
        let nodes: Vec<_> = after.iter().map(|node| node.as_ptr()).collect();
        let (graph, count) = (graph.raw(), nodes.len());
        let after = if count == 0 { null() } else { nodes.as_ptr() };
        // SAFETY: the nodes are the graph's, and the caller answers for the work, which is copied.
        let node = self.with(|api| unsafe {
            let context = self.context()?.raw();
            match work {
                Work::Nothing => fetch!(api, cuGraphAddEmptyNode(graph, after, count)),
                Work::Marker(marker) => {
                    fetch!(api, cuGraphAddEventRecordNode(graph, after, count, marker.raw()))
                }
                Work::Copy(rows) => fetch!(
                    api,
                    cuGraphAddMemcpyNode(graph, after, count, &copy_node(rows), context)
                ),
                Work::Fill(fill) => fetch!(
                    api,
                    cuGraphAddMemsetNode(graph, after, count, &fill_node(fill), context)
                ),
                Work::Launch(function, launch) => {
                    let launch = kernel_node(self.allow(function, launch.local_memory)?, &launch);
                    fetch!(api, cuGraphAddKernelNode(graph, after, count, &launch))
                }
                Work::Graph(child) => {
                    let copied =
                        fetch!(api, cuGraphAddChildGraphNode(graph, after, count, child.raw()));
                    // One that allocates or has conditions cannot be copied. From CUDA 12.9 on it can be moved.
                    copied.or_else(|refusal| {
                        let (mut node, mut moved) = (null_mut(), moved_graph(child.raw()));
                        call!(
                            api,
                            cuGraphAddNode_v2?(&mut node, graph, after, null(), count, &mut moved)
                        )
                        .map_err(|_| refusal)?;
                        child.give_up();
                        Ok(node)
                    })
                }
            }
        });
        node.map(|node| Address::of(node))
    }

    fn instantiate(&self, graph: &Self::Graph) -> Result<Self::Executable> {
        // SAFETY: the graph is live. The result is new, and `cuGraphExecDestroy` is its destructor.
        self.with(|api| unsafe {
            let raw = fetch!(api, cuGraphInstantiateWithFlags(graph.raw(), 0))?;
            Ok(Owned::new(self.context()?, raw, api.cuGraphExecDestroy))
        })
    }

    unsafe fn update_node(
        &self,
        executable: &Self::Executable,
        node: Address,
        function: &Self::Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the node is the executable's, and the caller answers for the kernel.
        self.with(|api| unsafe {
            let launch = kernel_node(self.allow(function, launch.local_memory)?, launch);
            call!(api, cuGraphExecKernelNodeSetParams(executable.raw(), node.as_ptr(), &launch))
        })
    }

    unsafe fn update_marker(
        &self,
        executable: &Self::Executable,
        node: Address,
        marker: &Self::Marker,
    ) -> Result<()> {
        // SAFETY: the node is the executable's, and the caller keeps the event.
        self.with(|api| unsafe {
            call!(
                api,
                cuGraphExecEventRecordNodeSetEvent(executable.raw(), node.as_ptr(), marker.raw())
            )
        })
    }

    unsafe fn launch_graph(
        &self,
        stream: &Self::Stream,
        executable: &Self::Executable,
    ) -> Result<()> {
        // SAFETY: both are live, and the caller answers for the work.
        self.with(|api| unsafe { call!(api, cuGraphLaunch(executable.raw(), stream.raw())) })
    }
}
