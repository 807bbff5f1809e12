//! Graphs, which are the host back end's. A node's handle is its index there, plus one.

use std::ffi::*;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use urtick_cuda::sys::*;
use urtick_driver::{Address, Graphs, Launch, Rows, Word, Work};
use urtick_host::HostDriver;

use crate::memory::{check_copy, check_fill};
use crate::module::with_twin;
use crate::state::*;
use crate::stream::{stream, with_marker};

struct Graph {
    inner: urtick_host::Graph,
    nodes: AtomicUsize,
}

/// Where a node goes, its graph, and the nodes that it follows.
struct Place(Out<CUgraphNode>, CUgraph, *const CUgraphNode, usize);

impl Place {
    fn add(self, work: Work<'_, HostDriver>) -> Result {
        let Self(out, graph, after, count) = self;
        let graph = own::<Graph, _>(graph)?;
        let after: Vec<_> = (0..count)
            .map(|index| Ok(read(after.wrapping_add(index))? as usize))
            .collect::<Result<_>>()?;
        let is_valid = |(index, node)| {
            (1..=graph.nodes.load(SeqCst)).contains(node) && !after[..index].contains(node)
        };
        check(after.iter().enumerate().all(is_valid), CUDA_ERROR_INVALID_VALUE)?;
        graph.nodes.fetch_add(1, SeqCst);
        // SAFETY: the work is checked as far as it can be, and the driver's caller answers for the rest.
        out.put((ran(unsafe { engine()?.add_node(&graph.inner, &[], work) })? + 1) as CUgraphNode)
    }
}

pub fn cuGraphCreate(out: Out<CUgraph>, flags: c_uint) -> Result {
    check(flags == 0, CUDA_ERROR_INVALID_VALUE)?;
    out.put(create(Graph { inner: ran(engine()?.create_graph())?, nodes: AtomicUsize::new(0) })?)
}

pub fn cuGraphDestroy(graph: CUgraph) -> Result {
    destroy::<Graph, _>(graph).map(drop)
}

pub fn cuGraphAddEmptyNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
) -> Result {
    Place(out, graph, after, count).add(Work::Nothing)
}

fn launch_of(it: &CUDA_KERNEL_NODE_PARAMS) -> Launch<'static> {
    let (groups, group_shape) =
        ([it.gridDimX, it.gridDimY, it.gridDimZ], [it.blockDimX, it.blockDimY, it.blockDimZ]);
    Launch { groups, group_shape, local_memory: it.sharedMemBytes, ..Launch::default() }
}

pub fn cuGraphAddKernelNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    launch: *const CUDA_KERNEL_NODE_PARAMS,
) -> Result {
    let it = read(launch)?;
    with_twin(it.func, launch_of(&it), it.kernelParams, |twin, launch| {
        Place(out, graph, after, count).add(Work::Launch(twin, launch))
    })
}

pub fn cuGraphAddMemcpyNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    copy: *const CUDA_MEMCPY3D,
    _: CUcontext,
) -> Result {
    let it = read(copy)?;
    check(
        [it.srcMemoryType, it.dstMemoryType] == [CU_MEMORYTYPE_UNIFIED; 2] && it.Depth == 1,
        CUDA_ERROR_NOT_SUPPORTED,
    )?;
    let (to, from, width) =
        (Address(it.dstDevice as usize), Address(it.srcDevice as usize), it.WidthInBytes);
    let pitch = |pitch| if pitch == 0 { width } else { pitch };
    let rows = Rows {
        to,
        to_pitch: pitch(it.dstPitch),
        from,
        from_pitch: pitch(it.srcPitch),
        width,
        height: it.Height,
    };
    check_copy(rows)?;
    Place(out, graph, after, count).add(Work::Copy(rows))
}

pub fn cuGraphAddMemsetNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    fill: *const CUDA_MEMSET_NODE_PARAMS,
    _: CUcontext,
) -> Result {
    let it = read(fill)?;
    let word = match it.elementSize {
        1 => Word::U8(it.value as u8),
        2 => Word::U16(it.value as u16),
        4 => Word::U32(it.value),
        _ => return Err(CUDA_ERROR_INVALID_VALUE),
    };
    Place(out, graph, after, count)
        .add(Work::Fill(check_fill(it.dst, it.pitch, word, it.width, it.height)?))
}

pub fn cuGraphAddChildGraphNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    child: CUgraph,
) -> Result {
    Place(out, graph, after, count).add(Work::Graph(&own::<Graph, _>(child)?.inner))
}

pub fn cuGraphAddEventRecordNode(
    out: Out<CUgraphNode>,
    graph: CUgraph,
    after: *const CUgraphNode,
    count: usize,
    event: CUevent,
) -> Result {
    with_marker(event, |marker| Place(out, graph, after, count).add(Work::Marker(marker)))
}

pub fn cuGraphExecEventRecordNodeSetEvent(
    executable: CUgraphExec,
    node: CUgraphNode,
    event: CUevent,
) -> Result {
    with_marker(event, |marker| {
        // SAFETY: the driver's caller passes a node of the graph, which keeps its own share of the marker.
        ran(unsafe { engine()?.update_marker(&*own(executable)?, node as usize - 1, marker) })
    })
}

pub fn cuGraphInstantiateWithFlags(out: Out<CUgraphExec>, graph: CUgraph, _: u64) -> Result {
    out.put(create(ran(engine()?.instantiate(&own::<Graph, _>(graph)?.inner))?)?)
}

pub fn cuGraphExecDestroy(executable: CUgraphExec) -> Result {
    destroy::<urtick_host::Graph, _>(executable).map(drop)
}

pub fn cuGraphExecKernelNodeSetParams(
    executable: CUgraphExec,
    node: CUgraphNode,
    launch: *const CUDA_KERNEL_NODE_PARAMS,
) -> Result {
    let (it, executable) = (read(launch)?, own(executable)?);
    with_twin(it.func, launch_of(&it), it.kernelParams, |twin, launch| {
        // SAFETY: the driver's caller passes a node of the graph, and answers for the kernel.
        ran(unsafe { engine()?.update_node(&executable, node as usize - 1, twin, &launch) })
    })
}

pub fn cuGraphLaunch(executable: CUgraphExec, on: CUstream) -> Result {
    // SAFETY: the driver's caller keeps what the nodes use.
    ran(unsafe { engine()?.launch_graph(&*stream(on)?, &*own(executable)?) })
}

/// The adapter calls this only for a child that cannot be copied, and here each one can.
pub fn cuGraphAddNode_v2(
    _: *mut CUgraphNode,
    _: CUgraph,
    _: *const CUgraphNode,
    _: *const CUgraphEdgeData,
    _: usize,
    _: *mut CUgraphNodeParams,
) -> Result {
    Err(CUDA_ERROR_NOT_SUPPORTED)
}
